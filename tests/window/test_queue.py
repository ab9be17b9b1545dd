import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import dendrotune
from dendrotune.experiment.reshape import with_size
from dendrotune.jobs.specs import SweepSpec
from dendrotune.storage.queue import usual_queue_path
from dendrotune.storage.workstation import remember
from tests.cli.test_report import pages_of
from tests.jobs.rigs import small
from tests.journals import journal_paths
from tests.standin.rig import Rig

RIG = dendrotune.BackendChoice(name="tests.window.rig:measure")


def add(user, name, choice=None, **search):
    user.session.backend.choose(choice or dendrotune.BackendChoice())
    user.session.document.replace(small(**search).edited({"name": name}), None)
    count = len(user.session.queue.jobs)
    user.tool("Add to Queue")
    user.until(lambda: len(user.session.queue.jobs) > count)


def press(user, action, row=None):
    panel = user.window.queue
    panel.parentWidget().raise_()
    if row is not None:
        table = panel.table
        user.click(table.viewport(), table.visualRect(table.model().index(row, 0)).center())
    user.click(panel.table.buttons[getattr(panel, action)])


def states(user):
    table = user.window.queue.table
    rows = map(table.topLevelItem, range(table.topLevelItemCount()))
    return [(row.text(0), row.text(1)) for row in rows]


def worked_off(user):
    user.until(lambda: not user.session.queue.is_active)
    user.wait()
    return states(user)


def test_jobs_follow_a_run_in_their_order_and_past_a_back_end_that_keeps_failing(user, rig):
    rig["seconds"] = 0.02
    user.tool("Run")
    user.tool("Pause")
    for name, choice in (("a", RIG), ("b", None), ("c", None), ("d", None)):
        add(user, name, choice)
    press(user, "cancel", row=1)
    press(user, "up", row=3)
    rig.update(broken=True, seconds=0)
    user.session.runner.proceed()
    ended = [("a", "Failed"), ("b", "Cancelled"), ("d", "Finished"), ("c", "Finished")]
    assert worked_off(user) == ended
    assert user.session.results.run.experiment.name == "c"
    assert "1 of the queue's 3 jobs failed" in user.banner

    rig["broken"] = False
    user.click(user.window.centre.banner.buttons["Retry"])
    user.until(lambda: states(user)[0] == ("a", "Finished"))
    user.wait()
    press(user, "clear")
    user.wait()
    assert states(user) == [] and len(journal_paths()) == 4


def test_a_stopped_queue_waits_in_the_next_window_until_its_function_is_chosen(user, rig, start):
    rig["seconds"] = 0.02
    add(user, "a", RIG)
    press(user, "start")
    user.until(lambda: rig["measured"] > 5)
    user.tool("Stop")
    assert worked_off(user) == [("a", "Interrupted")]

    rig["seconds"], later = 0, start()
    later.until(lambda: states(later) == [("a", "Interrupted")])
    assert not (later.window.queue.start.isEnabled() or later.session.runner.busy)
    later.session.backend.choose(RIG)
    press(later, "start")
    later.until(lambda: states(later) == [("a", "Finished")])
    assert rig["measured"] == dendrotune.SearchJob(small(), RIG).planned


def answer(user, press_it):
    texts = []

    def read(box):
        texts.extend([box.text(), box.defaultButton().text()])
        QTest.keyClick(box, press_it)

    user._on_next_dialog(read)
    return texts


@pytest.fixture
def chip(user, tmp_path):
    chip = Rig(tmp_path / "rig")
    remember(chip.choice())
    user.session.backend.choose(chip.choice())
    return chip


def test_a_long_job_on_a_chip_asks_first_and_offers_the_cheaper_way(user, chip):
    asked = answer(user, Qt.Key.Key_Escape)
    user.tool("Run")
    user.until(lambda: asked)
    assert "hold the chip for about" in asked[0] and asked[1].startswith("Guided search")
    asked = answer(user, Qt.Key.Key_Escape)
    user.session.jobs.start(SweepSpec(user.experiment), print, print)
    user.until(lambda: asked)
    assert asked[1].startswith("Quick grid")
    user.tool("Add to Queue")
    user.wait()
    asked = answer(user, Qt.Key.Key_Escape)
    press(user, "start")
    user.until(lambda: asked)
    user.wait()
    assert asked[0].startswith("The queue") and states(user)[0][1] == "Waiting"
    assert not journal_paths() and not chip.events("run")

    asked = answer(user, Qt.Key.Key_Return)
    user.tool("Run")
    user.until(lambda: user.session.results.run and user.session.results.run.latest)
    assert user.experiment.search.strategy == "guided"
    assert "trace" in user.session.results.run.latest.features
    assert "BrainScaleS-2" in user.window.status.connection.text()
    assert user.window.status.text.text().startswith("Measuring the target")


def test_after_the_queue_the_form_shows_the_last_run(user):
    add(user, "three")
    user.session.document.apply(lambda x: with_size(x, 4), "Grow")
    user.tool("Add to Queue")
    user.until(lambda: len(user.session.queue.jobs) == 2)
    press(user, "up", row=1)
    user.session.queue.start()
    user.until(lambda: [state for _, state in states(user)] == ["Finished"] * 2)
    user.until(lambda: user.experiment.neuron.compartments == 3)
    assert user.session.results.run.experiment.neuron.compartments == 3


def test_edits_are_asked_about_if_the_job_that_would_have_stored_them_is_cancelled(user, chip):
    user.type("search.elites", 3)
    edited = user.experiment
    asked = answer(user, Qt.Key.Key_Escape)
    user.tool("Run")
    user.until(lambda: asked)
    user.wait()

    asked = answer(user, Qt.Key.Key_Escape)
    user.window.files.open("length")
    user.wait()
    assert user.experiment == edited and asked[0].startswith("Save the changes")


def test_a_damaged_queue_is_set_aside_with_one_click(user):
    path = usual_queue_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{")
    user.tool("Add to Queue")
    user.until(lambda: "damaged" in user.banner)
    user.click(user.window.centre.banner.buttons["Set It Aside"])
    add(user, "a")
    assert states(user) == [("a", "Waiting")]
    assert path.with_suffix(".1.unreadable").read_text() == "{"


def test_report_covers_the_queue_until_another_run_is_shown(user, tmp_path):
    user.type("search.generations", 1)
    for seed in (71, 72):
        user.type("search.seed", seed)
        user.tool("Add to Queue")
        user.wait()
    user.click(user.window.queue.table.buttons[user.window.queue.start])
    user.until(lambda: [job.state for job in user.session.queue.jobs] == ["finished"] * 2)
    user.wait()

    def reported(name):
        user.will_name(path := tmp_path / name)
        user.tool("Report")
        user.until(path.exists)
        return re.findall(r"the seed (\d+)", " ".join(pages_of(path)))

    assert reported("queue.pdf") == ["71", "72"]
    user.type("search.seed", 73)
    user.run()
    assert user.window.queue.isVisible() and reported("own.pdf") == ["73"]
