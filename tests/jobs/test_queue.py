import json
import shutil
from pathlib import Path

import pytest

from dendrotune import BackendChoice, SearchJob
from dendrotune.errors import InputError
from dendrotune.jobs.queue import JobQueue, QueuedSpec, cost_left, planned_job
from dendrotune.storage.queue import UnreadableQueue
from tests.jobs.rigs import VIRTUAL, outcome, small, stop_after

PATH = Path("queue.json")
SAMPLE = Path(__file__).parent.parent / "files" / "samples" / "queue-1.json"


def test_two_windows_lose_no_change_and_one_takes_over_from_the_other():
    one, other = JobQueue(PATH), JobQueue(PATH)
    for queue, name in ((one, "a"), (other, "b"), (one, "c")):
        queue.add(planned_job(small(), VIRTUAL, name), VIRTUAL)
    job = one.take(VIRTUAL)
    stop_after(QueuedSpec(job).build(VIRTUAL), 12)
    assert [x.state for x in other.file.read()] == ["running", "waiting", "waiting"]
    with pytest.raises(InputError, match="another window"):
        other.take(VIRTUAL)

    one.file.release()
    assert other.file.read()[0].state == "interrupted"
    again = other.take(VIRTUAL)
    run = QueuedSpec(again).build(other.choice_for(again, VIRTUAL)).result()
    assert str(run.journal) == job.journal
    assert outcome(run) == outcome(SearchJob(small(), VIRTUAL, False).result())
    assert other.settle(again, run)[0].state == "finished"
    other.file.release()


def test_a_launcher_is_never_stored():
    choice = BackendChoice(name="bss2", launcher="srun python", first_circuit=8)
    (job,) = JobQueue(PATH).add(planned_job(small(), choice), choice)
    assert "srun" not in PATH.read_text()
    later = JobQueue(PATH).choice_for(job, VIRTUAL)
    assert (later.name, later.launcher, later.first_circuit) == ("bss2", "", 8)


@pytest.mark.parametrize(("version", "limit"), [(1, 0), (2, 297)])
def test_the_samples_state_their_limit_of_hardware_runs(version, limit):
    jobs = JobQueue(Path(shutil.copy(SAMPLE.with_stem(f"queue-{version}"), PATH))).file.read()
    assert cost_left(jobs)[-1] == limit


def test_the_sample_runs_but_not_the_function_that_it_names():
    queue = JobQueue(Path(shutil.copy(SAMPLE, PATH)))
    function, virtual = queue.file.read()
    with pytest.raises(InputError, match="never runs code"):
        queue.choice_for(function, VIRTUAL)
    job = queue.take(VIRTUAL)
    assert job.id == virtual.id
    run = QueuedSpec(job).build(queue.choice_for(job, VIRTUAL)).result()
    queue.settle(job, run)
    assert (run.status, run.backend.chip, queue.take(VIRTUAL)) == ("finished", 3, None)


@pytest.mark.parametrize(
    ("content", "reason"),
    [("{", "damaged"), (json.dumps({"format": "dendrotune-queue", "version": 3}), "newer")],
)
def test_a_file_that_cannot_be_read_is_not_overwritten(content, reason):
    PATH.write_text(content)
    with pytest.raises(UnreadableQueue, match=f"^{PATH}: .*{reason}"):
        JobQueue(PATH).add(planned_job(small(), VIRTUAL), VIRTUAL)
    assert JobQueue(PATH).file.set_aside().read_text() == content


def test_the_latest_measurement_is_in_the_snapshots_of_every_phase():
    *running, last = SearchJob(small(), VIRTUAL, False).snapshots()
    seen = {each.progress.activity: each.latest for each in running}
    assert seen["Starting"] is None and last.latest is None
    assert seen["Searching"].peaks.shape == (1, 3, 3)
    assert "trace" not in seen["Searching"].features
