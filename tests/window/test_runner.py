"""Runners that share a device take turns."""

from PySide6.QtCore import QObject

from dendrotune.jobs.specs import SearchSpec
from dendrotune_desktop.state.runner import Runner, State
from tests.jobs.rigs import VIRTUAL, small


def test_a_waiting_job_stops_alone_and_a_later_one_gets_its_turn(qtbot):
    parent, spec, seen = QObject(), SearchSpec(small(), journal=False), []
    first = Runner(parent)
    second = Runner(parent, first.device)
    first.pace_seconds = 600
    first.start(spec, VIRTUAL, lambda _: None)
    qtbot.waitUntil(lambda: first.state is State.RUNNING)
    second.start(spec, VIRTUAL, seen.append)
    with qtbot.waitSignal(second.ended):
        second.stop()
    assert (seen, first.state) == ([], State.RUNNING)
    second.start(spec, VIRTUAL, seen.append)
    with qtbot.waitSignal(second.ended):
        first.stop()
    qtbot.waitUntil(lambda: not first.busy)
    assert seen[-1].status == "finished"
