import re
import subprocess
import sys
import threading
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from PySide6.QtGui import QImage

import dendrotune
from dendrotune.report.spikes import spiking_of
from dendrotune_desktop.plots.export import finish, save_figure
from dendrotune_desktop.plots.firing import DendriteFigure, FiringFigure
from dendrotune_desktop.plots.report import report_steps
from dendrotune_desktop.views.dialogs.cell import CellDialog
from dendrotune_desktop.views.dialogs.recording import RecordingDialog
from dendrotune_desktop.views.dialogs.table import TableDialog
from tests.files import recorded

CURRENTS = (-60, -30, 30, 120, 160, 200, 240)


def leaky_cell(pa):
    """The voltage and the spike times of a textbook neuron: 100 MΩ, 15 ms, 10 mV to threshold."""
    voltage, spikes, v, free_at = [], [], 0.0, 0.0
    for time, current in zip(recorded.TIMES, recorded.pulse(40, 260, pa), strict=True):
        v += (0.1 * current - v) * recorded.STEP / 15 * (time >= free_at)
        if v >= 10:
            spikes.append(time)
            v, free_at = 0.0, time + 4
        voltage.append(recorded.REST + v)
    for time in spikes:
        voltage = recorded.with_spike(voltage, time)
    return recorded.noisy(voltage), np.array(spikes) - 40


def made_up_family(tmp_path):
    sweeps = [[leaky_cell(pa)[0], recorded.pulse(40, 260, pa)] for pa in CURRENTS]
    channels = [("IN 0", "mV", 200), ("IN 1", "pA", 1000)]
    return recorded.write_abf(tmp_path / "cell.abf", channels, sweeps)


def series(panel):
    return {name: (x, y) for name, x, y in panel.series}


def trains(user, name):
    """The plotted spike times of that name, by current."""
    panel, found = user.plot(FiringFigure).figure.trains, {}
    for each, times, currents in panel.series:
        if each == name and len(times):
            found[currents[0]] = times
    return found


def card(user):
    """The verdict's figures, each as what was found and what is wanted."""
    return {name: re.findall(r"[-\d.]+", text) for name, text in user.verdict.figures.items()}


@pytest.fixture
def firing(user):
    user.begin("A neuron that fires")
    user.type("search.seed", 1)
    user.wait()
    return user


@pytest.fixture
def solver_threads(monkeypatch):
    from dendrotune.objectives import stimuli

    threads, simulate = set(), stimuli.simulate

    def watched(*arguments):
        threads.add(threading.current_thread())
        return simulate(*arguments)

    monkeypatch.setattr(stimuli, "simulate", watched)
    return threads


def test_one_click_sets_the_chips_spikes_over_a_dropped_recordings(user, tmp_path, solver_threads):
    user.drop(made_up_family(tmp_path))
    dialog = user.window.findChild(RecordingDialog)
    assert dialog.aim.currentText() == "Its spikes" and dialog.spikes.isVisible()
    user.click(dialog.buttons.tune)
    user.wait()

    theirs, ours = trains(user, "recorded"), trains(user, "chip, repeat 1")
    assert list(theirs) == pytest.approx(CURRENTS[3:], abs=1)
    for pa, shown in zip(CURRENTS[3:], theirs, strict=True):
        assert theirs[shown] == pytest.approx(leaky_cell(pa)[1], abs=0.3)
        assert abs(len(ours[shown]) - len(theirs[shown])) <= 2
    curves = series(user.plot(FiringFigure).figure.curves)
    rates = [len(leaky_cell(pa)[1]) / 0.22 for pa in CURRENTS[2:]]
    assert curves["recorded"][1] == pytest.approx(rates, rel=0.01)
    error = np.sqrt(np.mean((0.22 * (curves["chip"][1] - rates)) ** 2))
    assert float(card(user)["f-I error (spikes)"][0]) == pytest.approx(error, abs=0.06)
    assert solver_threads and threading.main_thread() not in solver_threads


def test_the_preview_offers_the_passive_fit_as_the_other_choice(user, tmp_path):
    user.drop(made_up_family(tmp_path))
    dialog = user.window.findChild(RecordingDialog)
    user.choose(dialog.aim, False)
    user.wait()
    assert dialog.response.isVisible() and not dialog.spikes.isVisible()
    user.click(dialog.buttons.use)
    assert not user.experiment.target.aim.fires
    assert sum(user.experiment.target.basis.leak_ns) == pytest.approx(10, rel=0.05)


def test_a_table_of_counts_asks_how_long_the_steps_last(user, tmp_path, solver_threads):
    (path := tmp_path / "fi.csv").write_text("Current (pA),Spikes\n50,0\n100,2\n150,6\n200,9\n")
    user.drop(path)
    dialog = user.window.findChild(TableDialog)
    assert "How long" in dialog.description.text() and not dialog.buttons.use.isEnabled()
    user.type(dialog.step_ms, 500, enter=False)
    user.until(dialog.buttons.tune.isEnabled)
    user.click(dialog.buttons.tune)
    user.wait()
    curves = series(user.plot(FiringFigure).figure.curves)
    assert curves["recorded"][1].tolist() == [0, 4, 12, 18]
    assert curves["chip"][1] == pytest.approx([0, 4, 12, 18], abs=4)
    assert threading.main_thread() not in solver_threads


def test_a_cells_soma_may_fire_and_new_lists_the_patterns(user):
    user.drop(str(files("dendrotune_resources") / "presets/cell.swc"))
    dialog = user.window.findChild(CellDialog)
    user.tick(dialog.fires)
    user.wait()
    user.click(dialog.buttons.use)
    user.wait()
    assert user.experiment.neuron.parts["threshold"] == (0,) and trains(user, "model")
    user.begin("Initial burst")
    intervals = np.diff([*trains(user, "model").values()][-1])
    assert intervals[0] < 0.3 * intervals[-1]


@pytest.mark.parametrize("strategy", ["ga", "cma-es", "nsga-ii"])
def test_a_blind_search_shows_its_spikes_at_every_step(firing, strategy, solver_threads):
    user, page = firing, firing.window.centre.result
    user.choose("search.strategy", strategy)
    user.type("search.budget", 110)
    run = user.run()
    assert run.status == "finished" and not user.banner
    assert page.front.isVisible() == (strategy == "nsga-ii")
    user.window.commands.steps.slider.setValue(0)
    user.wait()
    assert user.plot(FiringFigure).figure.barrage.title == "Barrage"
    assert {"chip", "model"} <= series(user.plot(FiringFigure).figure.barrage).keys()
    assert "chip" in series(user.plot(FiringFigure).figure.curves)
    assert threading.main_thread() not in solver_threads


def test_the_result_is_in_the_cells_units_and_can_be_exported(firing, tmp_path):
    user = firing
    user.type("search.budget", 2)
    run = user.run()
    panel = user.plot(FiringFigure).figure.barrage
    times, millivolts = series(panel)["model"]
    assert panel.title == "Unseen barrage"
    assert times[-1] == pytest.approx(10 * run.experiment.speed_up, rel=0.01)
    assert millivolts[0] == pytest.approx(-70, abs=0.1)
    assert {"Coincidence factor", "Chip with itself", "Rate (Hz)"} <= card(user).keys()
    assert user.details.features.content.rows and len(user.details.parameters.content.rows) > 30

    user.window.commands.steps.slider.setValue(0)
    user.wait()
    assert panel.title == "Barrage" and "Coincidence factor" not in card(user)
    searching = spiking_of(replace(run, validation=None))
    assert [bool(step.found_ms) for step in searching.steps] == [False, True]

    save_figure(FiringFigure, spiking_of(run), tmp_path / "firing.png")
    assert QImage(tmp_path / "firing.png").width() > 2000
    finish(report_steps([run], tmp_path / "report.pdf", "cell"))
    assert (tmp_path / "report.pdf").stat().st_size > 20_000

    dendrotune.save(run, tmp_path / "solution.json")
    user.begin("All amplitudes")
    assert not user.window.centre.result.views[FiringFigure].isVisible() and not card(user)
    user.drop(tmp_path / "solution.json")
    assert "Coincidence factor" in card(user)
    assert list(trains(user, "model")) == [400, 600]


def test_the_card_says_what_is_out_of_reach(firing):
    user = firing
    user.session.document.edit({"neuron.ranges": {"adaptation_b_0": (0, 5)}}, "Narrow")
    user.type("search.budget", 4)
    user.run()
    assert "adaptation b 0 below" in " ".join(user.verdict.reason.text().split())


def test_the_models_firing_and_the_steps_are_edited(firing):
    user, editor = firing, firing.window.experiment.target.firing
    before = len(trains(user, "model")[600])
    editor.table.item(0, 0).setText("-55")
    user.type("target.steps_pa", "250,5; 600")
    user.wait()
    assert user.experiment.target.firing_model.firing[0].threshold_mv == -55
    assert user.experiment.steps_pa == (250.5, 600)
    assert len(trains(user, "model")[600]) > before

    editor.table.item(1, 0).setText("-1")
    assert editor.problem.isVisible() and editor.table.item(1, 0).text() == "-1"
    assert not user.window.experiment.target.model.problem.isVisible()
    assert not user.window.commands.actions["Run"].isEnabled()


def test_every_kind_can_be_selected_and_a_signed_one_locked_below_zero(firing):
    user, neuron = firing, firing.neuron
    user.click(neuron.canvas, neuron.canvas.centre_of(1).toPoint())
    for _ in range(neuron.kind.count()):
        user.keys("K")
        neuron.canvas.repaint()
    user.choose(neuron.kind, "adaptation_a")
    user.type(neuron.value, -200)
    user.tick(neuron.lock)
    assert user.experiment.neuron.ranges == {"adaptation_a_0": (-200, -200)}
    # This neuron may run away, and a guided search would then have nothing to show.
    user.choose("search.strategy", "random")
    user.type("search.budget", 1)
    user.run()
    user.wait()
    user.until(lambda: (figure := user.window.centre.result.genes.figure) and figure.data)
    assert user.window.centre.result.genes.figure.panel.view.viewRange()[1][0] < 0


def test_pages_of_single_epsps_are_off_and_say_why(user):
    centre = user.window.centre
    user.page("Traces")
    user.choose(user.window.experiment.presets, "firing")
    assert centre.page_name == "Result"
    for name in centre.pages:
        is_open = user.page(name).isVisible()
        assert is_open == (name in ("Result", "Play", "Repeated runs", "Chip"))
        assert is_open or "fir" in user.window.status.currentMessage()
    user.choose(user.window.experiment.presets, "length")
    assert user.page("Traces").isVisible()


def test_a_passive_session_does_not_load_numba():
    script = """
import sys
from dendrotune_desktop.qt import application
app = application(offscreen=True)
from PySide6.QtCore import QTimer
from dendrotune_desktop.window.main import MainWindow
import dendrotune_desktop.plots.report, dendrotune_desktop.views.dialogs.recording
window = MainWindow()
window.show()
QTimer.singleShot(200, window.close)
app.exec()
assert "numba" not in sys.modules and "scipy.ndimage" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_a_dendrites_behaviour_is_typed_and_its_curves_stand_over_the_wanted_ones(user, tmp_path):
    user.begin("Coincidence detection")
    editor = user.window.experiment.target.behaviour
    user.type_cell(editor.table, 3, 0, "16")
    user.until(lambda: user.experiment.target.behaviour.window_ms == 16, 5)
    assert float(editor.table.item(3, 1).text()) == pytest.approx(16, rel=0.02)
    user.type("search.seed", 1)
    user.run()
    view = user.plot(DendriteFigure)
    user.until(lambda: view.data and view.data.is_unseen)
    found = series(view.figure.curves[1])
    for name in "dendrite, model", "dendrite, chip":
        delays, plateaus = found[name]
        assert np.trapezoid(plateaus, delays) == pytest.approx(16, rel=0.15)
    assert view.isVisible() and card(user)["Window (ms)"][1] == "16.0"
    finish(report_steps([user.session.results.run], tmp_path / "report.pdf", "cell"))
    assert (tmp_path / "report.pdf").stat().st_size > 10_000
