from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import Control, Experiment, SearchJob, load_result
from dendrotune.errors import BackendError
from dendrotune.failures import CLIPPED
from dendrotune.registry import STRATEGIES
from dendrotune.storage.journal.reader import Journal
from tests.jobs.rigs import Rig, dead_after, one_in_twenty, outcome, small

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def sometimes_raises(count, settings):
    if count % 20 == 0:
        raise OSError("packet\nlost")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (one_in_twenty(np.nan), "the reading was NaN"),
        (one_in_twenty(-np.inf), str(CLIPPED)),
        (one_in_twenty(65535), str(CLIPPED)),
        (sometimes_raises, "OSError: packet lost"),
    ],
    ids=["nan", "infinity", "overload", "exception"],
)
def test_with_five_percent_failures_a_run_completes_and_counts_them(fault, reason):
    experiment = small(population=30)
    run = dendrotune.run(experiment, rig := Rig(experiment, fault))
    failed = [line.failure for line in Journal(run.journal).measurements() if line.failure]
    assert failed == [reason] * (len(rig.measured) // 20)
    assert run.failures == load_result(run.journal).failures == len(failed)
    assert f"Failed measurements, left out: {len(failed)}." in run.notes
    sound = dendrotune.run(experiment)
    assert [g.mean for g in run.generations] == [g.mean for g in sound.generations]
    assert (run.estimate, run.validation.repeats) == (sound.estimate, 3)


@every_strategy
def test_retries_are_paid_from_the_budget(strategy):
    experiment = small(strategy, budget=14, validations=0)
    rig = Rig(experiment, lambda count, settings: np.nan if count > 4 and count % 3 == 0 else None)
    run = dendrotune.run(experiment, rig)
    assert run.measurements == len(rig.measured) - 4 == 14
    assert outcome(dendrotune.resume(run.journal, rig)) == outcome(run)
    assert len(rig.measured) == 18


def test_settings_that_always_fail_are_tried_three_times_and_never_win():
    experiment = Experiment.parse({"search": {"seed": 0, "generations": 3}})
    rig = Rig(experiment, lambda count, settings: np.nan if settings[0] > 520 else None)
    run = dendrotune.run(experiment, rig)
    hopeless = sum((population[:, 0] > 520).sum() for population in run.populations)
    assert run.failures == 3 * hopeless > 60
    assert all(g.estimate.settings[0] <= 520 and g.mean < 1 for g in run.generations)
    assert outcome(dendrotune.resume(run.journal, silent := Rig(experiment))) == outcome(run)
    assert not silent.measured


@pytest.mark.parametrize("sound", [0, 11, 34], ids=["target", "search", "validation"])
def test_persistent_failure_ends_the_run_and_resuming_makes_it_good(sound):
    experiment, rig = small(), Rig(small(), dead_after(sound))
    job = SearchJob(experiment, rig)
    with pytest.raises(BackendError, match="in a row: TimeoutError: the link is down"):
        job.result()
    assert len(rig.measured) == sound + 10 and rig.closed
    assert job.state.status == load_result(job.state.journal).status == "failed"
    resumed, whole = dendrotune.resume(job.state.journal), dendrotune.run(experiment)
    assert (resumed.estimate, resumed.validation.repeats) == (whole.estimate, 3)


@every_strategy
def test_every_strategy_goes_on_after_an_outage(strategy):
    experiment = small(strategy, budget=60 if strategy != "guided" else 20)
    job = SearchJob(experiment, Rig(experiment, dead_after(6)))
    with pytest.raises(BackendError):
        job.result()
    assert dendrotune.resume(job.state.journal).validation.repeats == 3


def test_a_validation_that_failed_says_so_and_can_be_made_up_for():
    def only_the_probes_work(count, settings):
        return np.nan if count > 34 and (count - 34) % 4 else None

    experiment = small(validations=2)
    run = dendrotune.run(experiment, Rig(experiment, only_the_probes_work))
    assert run.verdict == "Not validated: every fresh measurement of the winner failed."
    assert dendrotune.resume(run.journal).validation.repeats == 2


def test_a_budget_that_failures_used_up_ends_with_their_reason():
    with pytest.raises(BackendError, match="measurements failed: TimeoutError: the link is down"):
        dendrotune.run(small(budget=2), Rig(small(), dead_after(4)))


def test_trouble_pauses_and_retry_loses_no_individual():
    rig, messages = Rig(small(), dead_after(11)), []

    def retry_twice(message):
        messages.append(message)
        if len(messages) == 2:
            rig.fault = dead_after(np.inf)
        control.proceed()

    control = Control(retry_twice)
    snapshots = list(SearchJob(small(), rig).snapshots(control))
    whole = dendrotune.run(small())
    assert messages == ["The back end failed 10 times in a row: TimeoutError: the link is down"] * 2
    assert [g.mean for g in snapshots[-1].generations] == [g.mean for g in whole.generations]
    assert snapshots[-1].progress.done == whole.progress.done


def test_stop_is_the_other_answer_to_trouble():
    control = Control(lambda message: control.stop())
    *_, last = SearchJob(small(), Rig(small(), dead_after(11))).snapshots(control)
    assert (last.status, len(last.generations)) == ("stopped", 1)


def test_the_probe_of_a_dead_back_end_keeps_to_the_ranges():
    experiment = Experiment.parse({"neuron": {"ranges": {"leak_0": 40, "leak_1": [0, 100]}}})
    with pytest.raises(BackendError):
        dendrotune.run(experiment, rig := Rig(experiment, dead_after(0)))
    assert all(settings[0] == 40 and settings[1] <= 100 for settings in rig.measured)


def test_a_slow_back_end_is_synced_before_each_measurement(monkeypatch):
    synced, on_disk = [b""], []
    monkeypatch.setattr(
        "os.fsync", lambda _: synced.extend(map(Path.read_bytes, Path().glob("*.jsonl")))
    )
    rig = Rig(small(), lambda *_: on_disk.append(synced[-1].count(b'"record":"measurement"')))
    rig.costly, rig.vectorised = True, False
    monkeypatch.setattr("dendrotune.jobs.measuring.acquisition._BATCH_SECONDS", 0)
    SearchJob(small(), rig, "named as text.jsonl").result()
    assert on_disk == list(range(37))


def test_an_outage_costs_a_small_budget_three_measurements_however_often_it_is_resumed():
    experiment = small("guided", budget=10)
    job = SearchJob(experiment, Rig(experiment, dead_after(4)))
    with pytest.raises(BackendError):
        job.result()
    for _ in range(3):
        with pytest.raises(BackendError, match="in a row"):
            dendrotune.resume(job.state.journal, Rig(experiment, dead_after(0)))
    resumed, sound = dendrotune.resume(job.state.journal), dendrotune.run(small("guided", budget=7))
    assert (resumed.measurements, resumed.estimate) == (10, sound.estimate)
