import csv
from dataclasses import replace
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication


def enter(user, table, line, place, text):
    user.wait()
    user.click(table.viewport(), table.visualRect(table.model().index(line, place)).center())
    table.setFocus()
    QTest.keyClick(table, Qt.Key.Key_F2)
    QTest.keyClicks(editor := QApplication.focusWidget(), text)
    QTest.keyClick(editor, Qt.Key.Key_Return)
    user.wait()


@pytest.fixture
def model(user):
    user.choose("search.strategy", "cma-es")
    user.choose(user.window.experiment.target.source, "model")
    for kind in ("capacitance", "synapse", "weight"):
        user.tick(user.window.experiment.target.tuned.boxes[kind])
    user.type("search.budget", 40)
    return user


def test_a_model_and_its_features_are_edited_in_tables(model):
    user, panel = model, model.window.experiment.target
    assert user.experiment.target.objective == "traces" and len(user.experiment.neuron.space) == 24
    enter(user, panel.model.table, 1, 1, "-2")
    assert panel.model.problem.isVisible() and not user.session.readiness.can_start
    enter(user, panel.model.table, 1, 1, "2,5")
    assert user.experiment.target.basis.leak_ns[1] == 2.5 and user.session.readiness.can_start
    user.click(user.neuron.buttons["Branch"])
    assert panel.model.table.rowCount() == 6

    user.click(panel.features.add)
    user.choose(panel.features.table.cellWidget(0, 0), "rise_time ms")
    enter(user, panel.features.table, 0, 3, "3")
    (wanted,) = user.experiment.target.features
    assert (wanted.feature, wanted.value, wanted.time_unit) == ("rise_time", 3, "ms")
    user.click(panel.features.remove)
    assert not user.experiment.target.features


def test_a_new_kind_is_set_narrowed_and_locked(model):
    user, neuron = model, model.neuron
    user.choose(neuron.kind, "weight")
    user.click(neuron.canvas, neuron.canvas.centre_of(2).toPoint())
    assert neuron.name.text() == "Weight 2" and neuron.value.maximum() == 63
    user.type(neuron.highest, 40)
    user.type(neuron.value, 30)
    assert user.experiment.neuron.ranges == {"weight_2": (1, 40)}
    user.tick(neuron.lock)
    assert user.experiment.neuron.ranges == {"weight_2": (30, 30)}
    user.tick(user.window.experiment.target.tuned.boxes["weight"])
    assert not user.experiment.neuron.ranges and neuron.name.text().startswith("Leak")


def test_every_page_draws_and_exports_a_model_in_cell_units(model, start):
    user = model
    user.choose("neuron.leak_mode", "auto")
    run = user.run()
    assert f"the chip would take {run.hardware_runs:,} hardware runs" in user.notes
    for unit in ("µs", "ms"):
        user.tool("Cell Units")
        assert f"Half-width, {unit}" in user.details.features.content.titles
    assert any(x.endswith("nS") for x in user.details.parameters.content.rows[0])
    assert "nominal" in user.notes

    for name, page in user.window.centre.pages.items():
        user.page(name)
        if name != "Result":
            for small in filter(
                None, (getattr(page, x, None) for x in ("steps", "seeds", "repeats"))
            ):
                user.type(small, 2)
            user.click(page.start_button)
            user.wait()
        for view in user.window.centre.plots():
            for suffix in ("csv", "svg"):
                view.export_to(path := Path(f"{view.kind.name}.{suffix}"))
                user.until(path.exists)
        if user.banner.startswith("The survey is in"):
            user.click(user.window.centre.banner.buttons["Dismiss"])
        assert not user.banner
    for name in ("Time courses", "Traces"):
        rows = list(csv.DictReader(Path(f"{name}.csv").read_text("utf-8-sig").splitlines()))
        target = [row for row in rows if row["series"] == "target, compartment 0"]
        assert target[0]["y_axis"] == "EPSP (mV)"
        named_pa = float(target[0]["plot"].removesuffix(" pA").rpartition(", ")[2])
        peak = run.experiment.wanted.amplitudes[0, 0] * named_pa / 1000
        # The oscilloscope shows the target as the read-out would.
        peak *= run.experiment.target.readout.gains[0] if name == "Traces" else 1
        assert max(float(row["y"]) for row in target) == pytest.approx(peak, rel=0.02)
    user.click(user.page("Traces").use)
    assert user.experiment.target.traces and not user.banner
    assert start().window.commands.actions["Cell Units"].isChecked()


def test_a_runs_values_are_traced_with_its_modes_over_its_reference(user):
    user.choose("target.objective", "traces")
    user.choose("neuron.leak_mode", "auto")
    user.type("target.repeats", 4)
    user.type("search.budget", 50)
    run = user.run()
    chosen = replace(run.estimate, modes={"leak_0": "normal"})
    last = replace(run.generations[-1], estimate=chosen)
    user.session.results.show_run(replace(run, generations=(*run.generations[:-1], last)))
    page = user.page("Traces")
    user.until(lambda: page.view.figure.traces.series)
    assert page.recording.experiment.neuron.modes == {"leak_0": "normal"}
    assert page.view.figure.traces.series[0][0] == "target, compartment 0"
