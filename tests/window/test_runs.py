import csv

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox

import dendrotune
from dendrotune.report.outcome import outcome_of
from dendrotune_desktop.views.panels.runs import COLUMNS
from tests.journals import journal_paths


def past_run(preset, seed=1):
    experiment = dendrotune.load_experiment(preset).edited({"search.generations": 6})
    return dendrotune.run(experiment, seed=seed, chip=seed)


def listing(start, count):
    user = start()
    user.until(lambda: user.window.runs.table.topLevelItemCount() == count)
    return user


def test_selecting_restores_every_panel_and_several_are_overlaid(start):
    two, nine = past_run("length", 1), past_run("amplitudes", 2)
    user = listing(start, 2)
    row = user.window.runs.table.topLevelItem(1)
    texts = {name: row.text(place) for place, name in enumerate(COLUMNS)}
    assert texts["Strategy"] == "Genetic algorithm" and texts["Seed"] == "1"
    assert texts["Back end"] == "Virtual chip 1 (simulated)"
    assert texts["Verdict"] == outcome_of(two).word
    assert f"{texts['Error, %']} %" == outcome_of(two).shown_error[0].percent_text
    for place, run in ((1, two), (0, nine), (1, two)):
        user.select_run(place)
        assert user.experiment == run.experiment
        assert user.session.backend.choice.chip == run.backend.chip
        assert user.session.results.run.validation == run.validation
    user.select_run(0, Qt.KeyboardModifier.ControlModifier)
    user.click(user.window.runs.table.buttons[user.window.runs.overlay])
    user.wait()
    drawn = user.window.centre.pages["Result"].fitness.figure.panel.series
    bests = [y.tolist() for name, _, y in drawn if name.endswith("best")]
    sizes = 1.07, np.linalg.norm(nine.experiment.wanted.amplitudes)
    for shown, run, size in zip(bests, (two, nine), sizes, strict=True):
        assert shown == pytest.approx([100 * g.best / size for g in run.generations])


def test_a_name_is_kept_and_stays_text_in_the_export(start, tmp_path):
    past_run("length")
    user = listing(start, 1)
    user.select_run(0)
    user.keys("F2")
    editor = QApplication.focusWidget()
    QTest.keyClicks(editor, "=SUM(A1) <i>")
    QTest.keyClick(editor, Qt.Key.Key_Return)
    user.wait()

    user = listing(start, 1)
    assert user.window.runs.table.topLevelItem(0).text(0) == "=SUM(A1) <i>"
    user.select_run(0)
    user.will_name(tmp_path / "all.csv")
    user.keys("Ctrl+E")
    user.wait()
    assert (tmp_path / "all.csv").read_text().splitlines()[1].endswith(",'=SUM(A1) <i>")


def test_deleting_asks_first_and_uses_the_trash(start, tmp_path):
    journal = past_run("length").journal
    user = listing(start, 1)
    user.select_run(0)
    user.will_answer(QMessageBox.StandardButton.Cancel)
    user.keys("Del")
    assert journal.exists()
    user.will_answer(QMessageBox.StandardButton.Yes)
    user.keys("Del")
    assert (journal_paths(), user.window.runs.table.topLevelItemCount()) == ([], 0)
    assert (tmp_path / ".data" / "Trash" / "files" / journal.name).exists()


def test_an_interrupted_run_is_offered_at_the_next_start(start):
    whole = past_run("length", 3)
    whole.journal.write_bytes(whole.journal.read_bytes()[:30_000])
    user = start()
    user.until(lambda: "did not finish" in user.banner)
    user.click(user.window.centre.banner.buttons["Resume"])
    user.until(lambda: user.session.results.run and user.session.results.run.status == "finished")
    assert user.session.results.run.generations == whole.generations
    user.wait()
    assert user.window.runs.table.topLevelItem(0).text(2) == outcome_of(whole).word


def test_a_declined_offer_is_not_repeated_and_damage_is_named(start):
    journal = past_run("length").journal
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join([*lines[:119], b"nonsense\n", *lines[120:-1]]))
    user = start()
    user.until(lambda: user.banner)
    user.click(user.window.centre.banner.buttons["Dismiss"])
    user = listing(start, 1)
    assert not user.banner
    user.select_run(0)
    assert "Line 120" in user.banner
    assert len(user.session.results.run.generations) == 2


def test_unsaved_edits_are_asked_about_before_a_past_run_replaces_them(start):
    run = past_run("length")
    user = listing(start, 1)
    user.click(user.neuron.buttons["Branch"])
    design = user.experiment
    user.will_answer(QMessageBox.StandardButton.Cancel)
    user.select_run(0)
    assert (user.experiment, user.session.results.run) == (design, None)
    user.will_answer(QMessageBox.StandardButton.Discard)
    user.select_run(0)
    assert user.experiment == run.experiment
    assert "seed is fixed at 1" in user.window.status.text.text()


def test_several_selected_runs_are_all_exported(start, tmp_path):
    runs = [past_run("length", seed) for seed in (1, 2)]
    user = listing(start, 2)
    user.select_run(1)
    user.select_run(0, Qt.KeyboardModifier.ControlModifier)
    (tmp_path / "run-1.json").write_text("mine")
    user.will_name(tmp_path / "run.json")
    user.tool("Export")
    user.until((tmp_path / "run-3.json").exists)
    exported = [dendrotune.load_result(tmp_path / f"run-{i}.json").estimate for i in (2, 3)]
    assert exported == [run.estimate for run in runs]
    assert (tmp_path / "run-1.json").read_text() == "mine"


def test_journalled_repeats_are_listed_and_shown(start):
    dendrotune.measure(dendrotune.load_experiment("length"), repeats=7, journal=True)
    user = listing(start, 1)
    assert user.window.runs.table.topLevelItem(0).text(8) == "Repeats"
    user.select_run(0)
    assert user.window.centre.page_name == "Variation"
    assert len(user.window.centre.pages["Variation"].view.data.samples[0].lengths) == 7


def test_runs_appear_by_themselves_and_are_sorted_filtered_and_written(user, tmp_path):
    panel, table = user.window.runs, user.window.runs.table
    user.tool("Runs")
    panel.looks.setInterval(20)
    runs = {seed: past_run("length", seed) for seed in (9, 100, 20)}
    user.until(lambda: table.topLevelItemCount() == 3)
    panel.looks.stop()
    place = list(COLUMNS).index("Seed")
    table.scrollTo(table.model().index(0, place))
    at = QPoint(table.header().sectionViewportPosition(place) + 12, 8)
    user.click(table.header().viewport(), at)
    assert [past.seed for past in table.shown_runs()] == [9, 20, 100]
    user.session.results.show_run(runs[20])
    assert table.selected() == [runs[20].journal]

    user.type(panel.filter, "GENETIC 100")
    assert panel.count.text() == "1 of 3 runs"
    user.will_name(tmp_path / "runs.csv")
    user.click(panel.table.buttons[panel.save_table])
    user.wait()
    (row,) = csv.DictReader((tmp_path / "runs.csv").read_text().splitlines())
    assert float(row["Error, %"]) == outcome_of(runs[100]).shown_error[0].percent
    assert int(row["Hardware runs"]) == runs[100].hardware_runs


def test_only_runs_of_one_target_are_overlaid_unasked(start):
    for name, seed in (("amplitudes", 1), ("amplitudes", 2), ("length", 3)):
        past_run(name, seed)
    user = listing(start, 3)
    for place in (2, 1, 0):
        user.select_run(place, Qt.KeyboardModifier.ControlModifier)
    results, panel = user.session.results, user.window.runs
    assert [run.experiment.search.seed for run in (results.run, *results.others)] == [1, 2]
    user.click(panel.table.buttons[panel.overlay])
    user.wait()
    assert len(results.others) == 2
