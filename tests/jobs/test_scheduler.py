import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from dendrotune import BackendChoice, InputError, SearchJob
from dendrotune.jobs.scheduler import Scheduler
from dendrotune.jobs.specs import JobSpec, SearchSpec
from tests.jobs.rigs import VIRTUAL, Rig, small


@dataclass(frozen=True)
class OnRig(JobSpec):
    rig: Rig

    def build(self, choice):
        return SearchJob(small(), self.rig, False)


@pytest.fixture
def scheduler():
    return Scheduler()


@pytest.fixture
def in_thread(scheduler):
    with ThreadPoolExecutor(3) as pool:
        yield lambda booking: pool.submit(list, booking.snapshots())
        scheduler.stop()


def test_jobs_take_turns_in_the_order_of_their_submission(scheduler, in_thread):
    order = []
    rigs = [Rig(small(), lambda *_, number=number: order.append(number)) for number in range(3)]
    bookings = [scheduler.submit(OnRig(rig), VIRTUAL) for rig in rigs]
    for future in [in_thread(booking) for booking in reversed(bookings)]:
        assert future.result(30)[-1].status == "finished"
    assert order == sorted(order)


def test_nothing_is_measured_during_a_pause(scheduler, in_thread):
    rig = Rig(small())
    booking = scheduler.submit(OnRig(rig), VIRTUAL)
    scheduler.pause()
    future = in_thread(booking)
    time.sleep(0.2)
    assert not rig.measured
    scheduler.proceed()
    assert future.result(30)[-1].status == "finished"


def test_stop_ends_the_running_job_and_the_waiting_ones_but_no_later_one(scheduler):
    running, waiting = Rig(small(), lambda *_: scheduler.stop()), Rig(small())
    first, second = (scheduler.submit(OnRig(rig), VIRTUAL) for rig in (running, waiting))
    assert list(first.snapshots())[-1].status == "stopped"
    assert running.closed
    assert (list(second.snapshots()), waiting.closed) == ([], False)
    later = scheduler.submit(SearchSpec(small()), VIRTUAL)
    assert list(later.snapshots())[-1].status == "finished"


def test_a_refused_or_abandoned_job_gives_up_its_turn(scheduler, in_thread):
    rig = Rig(small())
    refused = scheduler.submit(SearchSpec(small()), BackendChoice(name="unknown"))
    abandoned = scheduler.submit(OnRig(rig), VIRTUAL).snapshots()
    last = in_thread(scheduler.submit(SearchSpec(small()), VIRTUAL))
    with pytest.raises(InputError):
        list(refused.snapshots())
    next(abandoned)
    abandoned.close()
    assert rig.closed
    assert last.result(30)[-1].status == "finished"
