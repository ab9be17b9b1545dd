import json
from itertools import product

import numpy as np
import pytest
from PySide6.QtCore import Qt, QThread
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

import dendrotune
from dendrotune.registry import STRATEGIES
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.state.runner import State
from dendrotune_desktop.views.dialogs.table import TableDialog


def series(view, name):
    return next(y for each, _, y in view.figure.panels[0].series if each == name)


def test_a_newcomer_runs_nine_genes_exports_and_opens_the_solution(start, tmp_path):
    user = start()
    run = user.run()
    assert run.measurements == 1550
    assert "simulated" in user.window.subject.where.text()
    assert user.notes.startswith(run.validation.summary)
    assert len(user.details.parameters.content.rows) == 9

    user.will_name(tmp_path / "mine")
    user.keys("Ctrl+E")
    user.wait()
    written = json.loads((tmp_path / "mine.json").read_text())
    assert (*written["settings"]["leak"], *written["settings"]["coupling"]) == run.estimate.settings

    later = start()
    later.will_name(tmp_path / "mine.json")
    later.keys("Ctrl+O")
    later.wait()
    assert later.details.parameters.content.rows == user.details.parameters.content.rows
    assert later.window.commands.steps.step.text() == "Generation 30 of 30"


def test_a_seed_gives_the_run_that_python_gives_even_if_it_was_only_typed(user):
    user.type("search.seed", 12, enter=False)
    user.keys("Ctrl+R")
    expected = dendrotune.run(dendrotune.load_experiment("amplitudes"), seed=12, journal=False)
    user.wait()
    assert user.session.results.run.generations == expected.generations
    assert user.session.results.run.validation == expected.validation


def test_the_slider_moves_every_panel(user):
    run, window = user.run(), user.window
    QTest.keyClick(window.commands.steps.slider, Qt.Key.Key_Home)
    QTest.keyClick(window.commands.steps.slider, Qt.Key.Key_Right)
    early, page = run.generations[1].estimate, window.centre.result
    assert window.commands.steps.step.text() == "Generation 1 of 30"
    assert user.details.parameters.content.rows[0][:2] == ("leak 0", str(early.settings[0]))
    assert user.neuron.value.value() == early.settings[0]
    peaks = user.plot(AttenuationFigure)
    assert series(peaks, "input 0").tolist() == [row[0] for row in early.amplitudes]
    bars = list(page.genes.figure.rows())[1:]
    assert [row[0] for row in bars[:3]] == ["leak_0", "coupling_1", "leak_1"]
    assert (bars[1][1], bars[1][6]) == (early.settings[5], 511)
    percent = 100 / np.linalg.norm(run.experiment.wanted.amplitudes)
    assert np.allclose(series(page.fitness, "best"), [percent * g.best for g in run.generations])
    assert series(page.fitness, "noise")[0] == pytest.approx(5 * 0.87 * percent, rel=0.15)


def test_pause_holds_stop_keeps_and_resume_ends_as_if_uninterrupted(user):
    user.type("search.seed", 3)
    user.choose(user.window.commands.pace, 30)
    user.tool("Run")
    user.until(lambda: user.session.results.run and user.session.results.run.generations)
    assert "left" in user.window.status.count.text()
    user.tool("Pause")
    assert user.session.runner.state is State.PAUSED
    user.choose(user.window.commands.pace, 0)
    user.qtbot.wait(1300)
    assert len(user.session.results.run.generations) < 4
    user.keys("Ctrl+.")
    user.wait()
    assert user.session.results.run.status == "stopped"
    user.take("Resume")
    user.wait()
    whole = dendrotune.run(user.experiment, journal=False)
    assert user.session.results.run.generations == whole.generations


def test_extending_and_starting_from_a_run(user):
    user.type("search.generations", 15)
    user.type("search.seed", 2)
    first = user.run()
    user.will_accept()
    user.take("Search Longer…")
    user.wait()
    thirty = dendrotune.run(first.experiment.edited({"search.generations": 30}), journal=False)
    assert user.session.results.run.estimate == thirty.estimate

    user.take("Start the Next Run from This Result")
    user.type("target.reference", "100, 900")
    again = user.run()
    assert sorted(again.populations[0].tolist()) == sorted(thirty.populations[-1].tolist())
    assert again.generations[0].best > 2 * thirty.generations[-1].best


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_runs_and_shows_only_its_own_settings(user, strategy):
    user.choose("search.strategy", strategy)
    assert user.field("search.elites").isVisible() == (strategy == "ga")
    assert "chip time" in user.window.experiment.search.advice.text()
    user.type("search.budget", 12)
    assert user.run().measurements == 12
    titles = user.details.parameters.content.titles
    assert ("90 % interval" in titles and "τ (µs)" in titles) == (strategy == "guided")


def test_a_failing_back_end_pauses_with_retry_and_stop(user, rig):
    rig["broken"] = True
    user.tool("Run")
    user.until(lambda: user.banner)
    assert "the cable is <b>loose</b>" in user.banner
    assert user.session.runner.state is State.PAUSED
    assert "Stop" in user.window.centre.banner.buttons
    rig["broken"] = False
    user.click(user.window.centre.banner.buttons["Retry"])
    user.wait()
    assert user.session.results.run.status == "finished"
    assert "Failed measurements" in user.notes


def test_a_missing_function_is_named_and_nothing_falls_back(user):
    user.use_function("no_such_module:measure")
    assert user.run() is None
    assert "no_such_module" in user.banner
    user.type(user.window.experiment.hardware.function, "tests.window.rig:measure")
    user.type("search.generations", 1)
    user.click(user.window.centre.banner.buttons["Retry"])
    user.wait()
    assert user.session.results.run.backend.name == "tests.window.rig:measure"


def test_an_asymmetric_table_is_reported_as_a_miss(user):
    """Conductances alone give symmetric peaks, so the asymmetric part is what must remain."""
    chain = dendrotune.epsp_peaks([0, 1, 2], [[0.04] * 4], [[0.1] * 3], 10)[0]
    table = 45 * chain * [1.2, 0.85, 1.1, 0.8]
    np.savetxt("peaks.csv", table, "%.1f", ",")
    user.choose("neuron.coupling_mode", "normal")
    user.type("search.seed", 1)
    user.will_name("peaks.csv")
    user.keys("Ctrl+T")
    user.wait()
    user.click(user.window.findChild(TableDialog).buttons.use)
    run = user.run()
    assert user.notes.startswith("Misses by")
    asymmetry = np.linalg.norm(table - table.T) / 2
    assert 0.8 * asymmetry < run.validation.miss < 1.5 * asymmetry


def test_closing_during_a_run_asks_and_then_stops_cleanly(user, rig):
    rig["seconds"] = 0.2
    user.tool("Run")
    user.until(lambda: user.session.results.run)
    user.will_answer(QMessageBox.StandardButton.Cancel)
    user.keys("Ctrl+Q")
    assert user.window.isVisible() and user.session.runner.state is State.RUNNING
    user.will_answer(QMessageBox.StandardButton.Yes)
    user.keys("Ctrl+Q")
    user.until(lambda: not user.window.isVisible())
    assert dendrotune.load_result(user.session.results.run.journal).status == "stopped"


def test_cycles_of_start_stop_and_close_leave_no_thread(start):
    for milliseconds, stops_first in product(range(0, 35, 10), (False, True)):
        user = start()
        user.session.runner.pace_seconds = 600
        user.tool("Run")
        user.qtbot.wait(milliseconds)
        if stops_first:
            user.tool("Stop")
            user.wait()
        else:
            user.will_answer(QMessageBox.StandardButton.Yes)
        user.window.close()
        user.until(lambda window=user.window: not window.isVisible())
        assert not any(thread.isRunning() for thread in user.window.findChildren(QThread))
        user.window.deleteLater()


def test_export_shows_the_step_that_it_writes_and_completes_a_dotted_name(user, tmp_path):
    user.run()
    QTest.keyClick(user.window.commands.steps.slider, Qt.Key.Key_Home)
    user.will_name(tmp_path / "run_0.5mV")
    user.keys("Ctrl+E")
    user.wait()
    written = json.loads((tmp_path / "run_0.5mV.json").read_text())
    assert user.details.parameters.content.rows[0][1] == str(written["settings"]["leak"][0])


def test_resuming_a_functions_run_needs_it_named_and_retry_then_works(user, rig):
    rig["seconds"], rows = 0.2, user.window.experiment.hardware
    user.tool("Run")
    user.until(lambda: user.session.results.run)
    assert not rows.names.isEnabled()
    user.tool("Stop")
    user.wait()
    rig["seconds"] = 0
    user.choose(rows.names, "virtual")
    user.take("Resume")
    user.wait()
    assert "never runs code" in user.banner
    user.choose(rows.names, "function")
    user.click(user.window.centre.banner.buttons["Retry"])
    user.wait()
    assert (user.session.results.run.status, user.banner) == ("finished", "")
