import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import dendrotune
from dendrotune import BackendChoice, StudyJob
from dendrotune.backends.select import create_backend
from dendrotune.errors import BackendError
from dendrotune.jobs.study import true_errors
from dendrotune.registry import STRATEGIES
from dendrotune.storage.journal.reader import Journal
from tests.jobs.rigs import VIRTUAL, small, stop_after

EXPERIMENT = small(budget=12)
LONGER = small(generations=60)


def study(folder, experiment=EXPERIMENT, **options):
    options = {"seeds": 2, "chips": 2, "processes": 1} | options
    return StudyJob(experiment, VIRTUAL, folder=Path(folder), **options)


def results(finished):
    assert finished.status == "finished"
    return [
        (each.run.backend, each.run.generations, each.run.validation, each.errors.tolist())
        for each in finished.runs
    ]


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("runs/*.json")}


@pytest.fixture(scope="module")
def longer_results(tmp_path_factory):
    """From this process, with more BLAS threads than a worker has."""
    with threadpool_limits(2):
        return results(study(tmp_path_factory.mktemp("here"), LONGER, seeds=6).result())


def test_a_study_is_the_single_runs_of_its_strategies_chips_and_seeds():
    finished = study("here", small(budget=8), strategies=list(STRATEGIES)).result()
    cases = [(chip, seed, name) for chip in (0, 1) for seed in (1, 2) for name in STRATEGIES]
    for (chip, seed, name), each in zip(cases, finished.runs, strict=True):
        alone = dendrotune.run(small(name, budget=8), chip=chip, seed=seed, journal=False)
        assert (each.run.generations, each.run.validation) == (alone.generations, alone.validation)


def test_errors_are_noise_free_and_targets_random_on_request():
    finished = study("here", random_targets=True).result()
    assert len({each.run.experiment.target.reference for each in finished.runs}) == 4
    run = finished.runs[-1].run
    settings = np.array([run.estimate.settings, run.experiment.target.reference])
    found, wanted = create_backend(EXPERIMENT, BackendChoice(chip=1)).noise_free(settings, range(3))
    assert finished.runs[-1].errors[-1] == pytest.approx(np.sqrt(np.mean((found - wanted) ** 2)))


def test_a_stopped_study_goes_on_and_repeats_nothing():
    stopped = stop_after(study("stopped"), 30)
    before = stamps("stopped")
    assert (stopped.status, len(stopped.runs), len(before)) == ("stopped", 1, 1)
    assert results(study("stopped").result()) == results(study("whole").result())
    assert before.items() <= stamps("stopped").items()
    journals = Path("stopped").glob("runs/*.jsonl")
    assert [len(list(Journal(path).measurements())) for path in journals] == [4 + 12 + 3] * 4


def test_runs_of_another_experiment_are_not_reused():
    first = study("shared").result()
    second = study("shared", EXPERIMENT.edited({"protocol.spikes": 3})).result()
    assert len(stamps("shared")) == 8
    assert results(first) != results(second)


def test_processes_give_the_same_results_also_after_one_is_killed(longer_results, capfd):
    others = set(multiprocessing.active_children())
    with pytest.raises(BackendError, match="Start the same study again"):
        for state in study("apart", LONGER, seeds=6, processes=2).snapshots():
            if state.status == "running" and len(state.runs) == 1:
                (set(multiprocessing.active_children()) - others).pop().kill()
    finished = study("apart", LONGER, seeds=6, processes=2).result()
    assert results(finished) == longer_results
    assert set(multiprocessing.active_children()) <= others
    assert "Traceback" not in capfd.readouterr().err


def test_stopping_ends_the_processes_quietly(capfd):
    others = set(multiprocessing.active_children())
    stopped = stop_after(study("apart", LONGER, seeds=20, processes=2), 1)
    assert stopped.status == "stopped" and len(stopped.runs) < 40
    assert not list(Path("apart/runs").glob(".*"))
    assert set(multiprocessing.active_children()) <= others
    assert "Traceback" not in capfd.readouterr().err


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(longer_results):
    import distributed  # Slow to import, and only this test needs it.

    on_loopback = {"host": "127.0.0.1", "dashboard_address": None}
    on_loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster:
        victim = cluster.workers[0].pid
        job = study("cluster", LONGER, seeds=6, scheduler=cluster.scheduler_address)
        for state in job.snapshots():
            if len(state.runs) == 1:
                os.kill(victim, signal.SIGKILL)
        before = stamps("cluster")
    assert results(state) == longer_results
    # With the cluster gone, only stored runs can answer.
    again = study("cluster", LONGER, seeds=6, scheduler=cluster.scheduler_address).result()
    assert results(again) == results(state) and stamps("cluster") == before


def test_the_error_of_a_shape_is_the_relative_one_that_the_verdict_gives():
    experiment = dendrotune.load_experiment("traces").edited({"search.budget": 2})
    run = dendrotune.run(experiment, "ideal", seed=1, journal=False)
    errors = true_errors(run, dendrotune.BackendChoice(name="ideal"))
    assert errors[-1] == pytest.approx(run.validation.miss, rel=0.01)
