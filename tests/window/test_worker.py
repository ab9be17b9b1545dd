import pytest

from dendrotune_desktop.state.worker import LatestTask, OrderedTasks, Tasks


def broken():
    raise OSError("no disk")


@pytest.mark.parametrize(
    ("kind", "results", "failures"), [(LatestTask, [3], 0), (OrderedTasks, [1, 2, 3], 1)]
)
def test_what_is_asked_for_behind_a_failing_task_still_runs(qtbot, qapp, kind, results, failures):
    tasks, received, errors = Tasks(qapp), [], []
    runner = kind(tasks, errors.append)
    runner.run(broken, received.append)
    for number in (1, 2, 3):
        runner.run(lambda number=number: number, received.append)
    qtbot.waitUntil(lambda: not tasks.pending)
    assert (received, len(errors), runner.is_running) == (results, failures, False)
