"""The Chip page, the chip model's setting, and the searches that depend on it."""

import csv
import json

import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QToolTip

from dendrotune.backends.base import BackendChoice
from dendrotune.chip_model import KeptModel
from dendrotune.failures import CircuitFault
from dendrotune.jobs.loading import load_neurons
from dendrotune.jobs.specs import SurveySpec
from dendrotune.report.outcome import outcome_of
from dendrotune.storage.chip_model import change_chip_model
from dendrotune.storage.experiment import preset

SMALL = {"neuron.compartments": 2, "search.seed": 1, "search.validations": 4}


@pytest.fixture
def page(user):
    user.session.document.replace(preset("amplitudes").edited(SMALL), None)
    return user.page("Chip")


@pytest.fixture
def surveyed(tmp_path):
    """A chip model of the first neuron's circuits, which also knows of a bad one."""
    path = tmp_path / "chip.json"
    choice = BackendChoice(chip_model=str(path))
    SurveySpec(preset("amplitudes").edited(SMALL)).build(choice).result()
    change_chip_model(path, lambda kept: kept.with_faults({300: CircuitFault("dead", "leak")}))
    return path


def spot(page, circuit):
    figure = page.map.figure
    point = QPointF(circuit % 256 + 0.5, 1.5 - circuit // 256)
    return figure.widget.mapFromScene(figure.panel.view.mapViewToScene(point))


def choose_file(user, path):
    user.will_name(path)
    user.choose(user.window.experiment.hardware.model, "?")
    user.wait()


def test_copies_are_tuned_selected_sorted_and_opened_again(user, page, start, tmp_path):
    user.type(page.jobs.copies, 3)
    assert page.jobs.room.text() == "room for 128" and not page.jobs.touch_up.isEnabled()
    assert "hardware runs" in page.jobs.notes[page.jobs.replicate].text()
    (folder := tmp_path / "three").mkdir()
    user.will_name(folder)
    user.click(page.folder.choose)
    user.click(page.jobs.replicate)
    assert not page.jobs.survey.isEnabled()
    user.wait()
    runs, results = user.session.chip.together.runs, user.session.results
    assert (folder / "neurons.py").exists() and page.folder.path.text() == str(folder)
    assert results.run is runs[0] and "simulated" in page.map.figure.source

    user.click(page.map.figure.widget.viewport(), spot(page, runs[2].placement.circuits[1]))
    assert results.run is runs[2] and "Neuron 2" in user.window.subject.what.whole
    assert tuple(user.session.drawn.settings) == runs[2].estimate.settings
    QTest.keyClick(page.map.figure.widget, Qt.Key.Key_Left)
    assert results.run is runs[1] and page.neurons.currentIndex().row() == 1

    header = page.neurons.horizontalHeader()
    user.click(header.viewport(), QPoint(header.sectionPosition(3) + 15, 8))
    by_error = sorted(range(3), key=lambda copy: runs[copy].validation.miss)
    assert [int(row[0]) for row in page.neurons.content.rows] == by_error
    user.click(page.neurons.viewport(), QPoint(10, page.neurons.rowViewportPosition(2) + 4))
    assert results.run is runs[by_error[2]]

    (shown,) = {name: y for name, _, y in page.map.errors.figure.panel.series}.values()
    assert shown == pytest.approx([outcome_of(run).error.percent for run in runs])
    page.map.export_to(table := tmp_path / "map.csv")
    user.until(table.exists)
    rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
    assert len(rows) == 3 and all("simulated" in row["backend"] for row in rows)

    later = start()
    for path in (folder, folder / "summary.json"):
        later.drop(path)
        assert later.window.centre.page_name == "Chip" and later.experiment == user.experiment
        assert later.session.results.run.estimate.settings == runs[0].estimate.settings
    later.drop(tmp_path)
    assert "no folder of neurons" in later.banner


def test_undecided_copies_are_validated_further_and_their_folder_follows(user, page):
    user.type("search.validations", 1)
    user.type(page.jobs.copies, 3)
    user.click(page.jobs.replicate)
    user.wait()
    summary = user.session.chip.together.folder / "summary.json"

    def verdicts():
        return [each["verdict"] for each in json.loads(summary.read_text())["neurons"]]

    user.until(lambda: "runs at most" in page.jobs.notes[page.jobs.validate].text())
    assert verdicts() == ["undecided"] * 3 and page.jobs.validate.text() == "Validate Undecided"
    user.click(page.neurons.viewport(), QPoint(10, page.neurons.rowViewportPosition(2) + 4))
    user.take("Validate Further")
    user.page("Chip")
    assert [run.validation.repeats > 1 for run in load_neurons(summary).runs] == [
        False,
        False,
        True,
    ]
    assert user.session.chip.selected == 2
    user.until(page.jobs.validate.isEnabled)
    user.click(page.jobs.validate)
    user.wait()
    assert verdicts() == [row[2] for row in page.neurons.content.rows]
    assert "undecided" not in verdicts()
    user.until(lambda: page.jobs.validate.text() == "Validate All")
    assert user.session.chip_jobs.unfinished is None


def test_a_set_is_touched_up_validated_and_exported_on_another_day(user, page, tmp_path):
    user.type(page.jobs.copies, 2)
    user.click(page.jobs.replicate)
    user.wait()
    first = user.session.chip.neurons
    summary = (first.folder / "summary.json").read_bytes()
    user.type(user.window.experiment.hardware.day, 1)
    user.until(lambda: "for day 0" in page.jobs.notes[page.jobs.validate].text())
    assert not page.jobs.validate.isEnabled()

    user.click(page.jobs.touch_up)
    user.wait()
    touched = load_neurons(page.folder.path.text())
    assert touched.backend.day == 1 and touched.placements == first.placements
    assert all(run.experiment.search.earlier_miss is not None for run in touched.runs)
    assert (first.folder / "summary.json").read_bytes() == summary

    user.until(page.jobs.validate.isEnabled)
    user.click(page.jobs.validate)
    user.wait()
    assert load_neurons(touched.folder).hardware_runs > touched.hardware_runs

    for command, path in (("Export", tmp_path / "mine.py"), ("Report", tmp_path / "all.pdf")):
        user.will_name(path)
        user.tool(command)
        user.until(path.exists)
    assert (tmp_path / "mine.py").read_bytes() == (touched.folder / "neurons.py").read_bytes()
    assert (tmp_path / "all.pdf").read_bytes().startswith(b"%PDF")


def test_stopped_copies_are_offered_again_and_resumed(user, page, start):
    user.type(page.jobs.copies, 2)
    user.click(page.jobs.replicate)
    user.tool("Pause")
    user.until(lambda: user.session.chip.together)
    user.tool("Stop")
    user.wait()
    summary = user.session.chip.together.folder / "summary.json"
    assert page.folder.resume.isVisible() and page.neurons.content.rows[0][2] == "stopped"

    later = start()
    later.click(later.window.centre.banner.buttons["Resume"])
    later.wait()
    assert json.loads(summary.read_text())["status"] == "finished"
    assert later.session.chip_jobs.unfinished is None
    user.click(page.folder.resume)
    user.wait()
    assert not page.folder.resume.isVisible() and user.session.results.run.validation


def test_a_survey_is_remembered_and_converts_both_ways(user, page, start):
    user.keys("Ctrl+M")
    user.wait()
    assert "now ‘Remembered’" in user.banner
    assert user.window.experiment.hardware.model.currentText() == "Remembered"
    pane = page.circuit
    user.type(pane.code, 300)
    user.type(pane.tau, tau := pane.tau.text())
    assert pane.code.value() == pytest.approx(300, abs=5) and "DAC values" in pane.interval.text()
    user.choose(pane.dac, "leak/normal")
    assert float(pane.tau.text()) < float(tau) / 2
    user.type(pane.tau, "1e6")
    assert "reaches" in pane.interval.text()
    assert start().session.backend.choice.chip_model == "auto"


def test_an_opened_model_shows_its_faults_and_is_used_only_on_request(user, page, surveyed):
    user.drop(surveyed)
    assert user.session.backend.choice.chip_model == "" and page.circuit.view.data
    viewport, at = page.map.figure.widget.viewport(), spot(page, 301)
    QApplication.sendEvent(viewport, QHelpEvent(QEvent.Type.ToolTip, at, viewport.mapToGlobal(at)))
    assert "Circuit 300" in QToolTip.text() and "its leak DAC is dead" in QToolTip.text()
    QToolTip.hideText()

    user.click(user.window.centre.banner.buttons["Use It"])
    user.wait()
    user.type(page.jobs.copies, 128)
    assert page.jobs.survey.isEnabled() and not page.jobs.replicate.isEnabled()
    assert "room for 127" in page.jobs.notes[page.jobs.replicate].text()
    user.type(user.window.experiment.hardware.chip, 5)
    user.wait()
    assert not page.jobs.survey.isEnabled()
    assert "that of Virtual chip 0" in user.window.status.text.text()


def test_a_damaged_model_keeps_jobs_off_until_another_is_chosen(user, page, tmp_path):
    change_chip_model(path := tmp_path / "chip.json", lambda _: KeptModel("Virtual chip 0", True))
    path.write_text(path.read_text()[:-9])
    choose_file(user, path)
    assert "damaged" in user.window.status.text.text() and not page.jobs.replicate.isEnabled()
    user.choose(user.window.experiment.hardware.model, "")
    user.wait()
    assert page.jobs.replicate.isEnabled() and user.window.commands.actions["Run"].isEnabled()


def test_an_answer_without_measurements_is_shown_touched_up_and_edited(user, page, surveyed):
    user.choose("search.strategy", "guided")
    user.type("search.validations", "")
    user.type("search.budget", 0)
    assert "needs a chip model" in user.window.status.text.text()
    choose_file(user, surveyed)
    assert (
        user.run().measurements == 0 and "nothing was measured" in user.session.results.run.verdict
    )
    user.click(user.window.subject.close_run)
    user.select_run(0)
    assert "a run takes 0 measurements" in user.window.status.text.text()
    user.tool("Cell Units")
    for name in user.window.centre.pages:
        user.page(name)
    assert page.neurons.content.rows[0][2] == "not validated"

    user.take("Check and Touch Up")
    user.wait()
    assert user.session.results.run.experiment.search.earlier_miss is not None
    user.click(user.window.subject.close_run)
    user.select_run(0)
    assert (
        user.experiment.search.start
        and "search.earlier_miss" not in user.window.experiment.search.editors
    )
    user.click(user.window.experiment.search.forget_start)
    assert not (user.experiment.search.start or user.banner)


def test_the_parallel_ga_states_its_own_cost(user):
    panel = user.window.experiment
    alone = user.session.readiness.search_cost.hardware_runs
    user.tick(user.field("search.parallel"))
    together = user.session.readiness.search_cost.hardware_runs
    assert together < alone / 3 and f"{together:,} hardware runs" in panel.search.advice.text()
    user.choose(panel.hardware.names, "ideal")
    assert "Measure many at once needs a chip with circuits" in user.window.status.text.text()


def test_a_tooltip_shows_its_apostrophe(page):
    tip = QLabel(page.jobs.survey.toolTip())
    tip.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    tip.setSelection(0, 30)
    assert tip.selectedText().startswith("Measure these neurons' ")
