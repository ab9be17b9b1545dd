from dataclasses import replace

import numpy as np
import pytest

from dendrotune.arrays import from_table
from dendrotune.features.shape import smooth
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.storage.experiment import preset
from dendrotune_desktop.plots.traces import TimeCoursesFigure

SMALL = {"search.generations": 2, "search.population": 10, "search.seed": 1, "target.repeats": 5}


@pytest.fixture
def run(user):
    user.session.navigation.begin(preset("amplitudes").edited(SMALL), None)
    return user.run()


def drawn(user, panel=0):
    view = user.plot(TimeCoursesFigure)
    return {name: y for name, _, y in view.figure.panels[panel].series}


def test_a_click_chooses_the_input_whose_traces_and_residual_are_shown(user, run):
    page, canvas = user.window.centre.result, user.neuron.canvas
    user.click(canvas, canvas.centre_of(3).toPoint())
    assert page.site.currentText() == "Input at 3"
    found, wanted = from_table(run.validation.traces)[1, 3], run.experiment.wanted.traces[1, 3]
    name = run.experiment.neuron.name_of(1)
    assert drawn(user)[name] == pytest.approx(smooth(found)[1])
    assert drawn(user)[f"target, {name}"] == pytest.approx(smooth(wanted)[1])
    assert drawn(user, 1)[name] == pytest.approx(smooth(found - wanted)[1])

    other = replace(run, experiment=run.experiment.edited({"name": "Other"}))
    user.session.results.show_run(run, [other])
    assert any(name.startswith("Other") for name in drawn(user))
    assert "with 1 other" in user.window.subject.what.whole


def test_the_line_names_the_run_and_what_was_edited_since(user, run):
    line, results = user.window.subject, user.session.results
    assert line.what.text().startswith("Run “All amplitudes”") and not line.remark.whole
    assert "chip 0 (simulated) · circuits 0 to 9" in line.where.text()
    user.type("search.elites", 2)
    user.type("target.reference", 400)
    assert line.remark.whole == "Changed for the next run: target, strategy."
    assert results.run is run

    user.click(user.neuron.buttons["Add"])
    assert results.run is None and "Undo" in line.remark.whole
    assert line.what.whole == "Experiment “All amplitudes”, unsaved"
    user.keys("Ctrl+Z")
    assert results.run is run
    assert tuple(user.session.drawn.settings) == run.estimate.settings

    user.click(line.close_run)
    assert results.run is None and set(user.session.drawn.settings) == {511}


def test_the_wanted_traces_show_before_a_run_and_the_first_measurement_joins_them(user, run):
    cell = preset("cell")
    user.session.appearance.choose_units("chip")
    user.session.navigation.begin(cell, None)
    wanted = drawn(user)
    assert "soma" not in wanted and wanted["cell, soma"].max() == pytest.approx(100, rel=0.03)

    traces = run.experiment.wanted.traces[None]
    latest = Observation(cell.inputs, {PEAK: np.nanmax(traces, axis=-1), TRACE: traces})
    begun = replace(run, status="running", generations=(), validation=None, latest=latest)
    for experiment in (preset("amplitudes"), cell):
        user.session.results.show_run(replace(begun, experiment=experiment))
        shown = drawn(user)[experiment.neuron.name_of(0)]
        assert shown == pytest.approx(smooth(traces[0, 0, 0])[1])
