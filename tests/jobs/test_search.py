import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dendrotune
from dendrotune import Control, Experiment, InputError, SearchJob, starting_from
from dendrotune.registry import STRATEGIES
from dendrotune.storage.journal.reader import Journal
from tests.jobs.rigs import VIRTUAL, Rig, outcome, small

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@every_strategy
def test_batch_size_never_changes_a_result(strategy):
    experiment = small(strategy)
    at_once = outcome(dendrotune.run(experiment))
    assert outcome(dendrotune.run(experiment, Rig(experiment))) == at_once
    timed = Rig(experiment)
    timed.vectorised = False
    assert outcome(dendrotune.run(experiment, timed)) == at_once


@every_strategy
def test_two_runs_at_once_are_those_of_their_seeds(strategy):
    def finish(seed):
        job = SearchJob(small(strategy, seed=seed), VIRTUAL)
        for _ in job.snapshots():
            random.random(), np.random.rand()  # noqa: NPY002
        return outcome(job.state)

    alone = [outcome(dendrotune.run(small(strategy), seed=seed)) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(finish, (1, 2))) == alone
    assert alone[0][2] != alone[1][2]


def test_a_drawn_seed_is_recorded_and_repeats_the_run():
    run, other = (dendrotune.run(small(seed=None)) for _ in range(2))
    assert run.experiment.search.seed != other.experiment.search.seed
    assert outcome(dendrotune.run(small(seed=run.experiment.search.seed))) == outcome(run)


@every_strategy
@pytest.mark.parametrize("budget", [1, 8])
def test_the_budget_caps_the_search(strategy, budget):
    experiment = small(strategy, budget=budget)
    run = dendrotune.run(experiment, rig := Rig(experiment))
    assert run.measurements == budget
    assert len(rig.measured) == run.progress.done == 4 + budget + 3
    assert rig.measured[-3:] == [list(run.estimate.settings)] * 3


def test_the_history_summarises_the_measurements():
    run = dendrotune.run(small(population=20))
    target, lines = (
        np.array(run.experiment.target.amplitudes),
        list(Journal(run.journal).measurements()),
    )
    repeats = [line.amplitudes for line in lines if line.phase == "target"]
    np.testing.assert_allclose(target, np.mean(repeats, axis=0))
    for generation in run.generations:
        step = [line for line in lines if (line.phase, line.step) == ("search", generation.index)]
        scores = [np.linalg.norm(line.amplitudes - target) for line in step]
        assert (generation.best, generation.mean) == pytest.approx((min(scores), np.mean(scores)))
        assert list(generation.estimate.settings) == step[np.argmin(scores)].settings
        assert generation.measurements == 20 * (generation.index + 1)


def test_the_noise_floor_is_the_trial_to_trial_spread():
    run = dendrotune.run(Experiment(), seed=0, journal=False)
    spread = dendrotune.measure(Experiment(), run.estimate.settings, repeats=500, seed=0)
    floors = [generation.noise for generation in run.generations[-10:]]
    assert np.mean(floors) == pytest.approx(spread.samples[0].lengths.std(), rel=0.2)


def test_validation_can_be_skipped():
    run = dendrotune.run(small(validations=0))
    assert run.validation is None
    assert "lucky" in run.verdict


def test_a_paused_job_measures_nothing_until_it_goes_on():
    control, rig = Control(), Rig(small())
    snapshots = SearchJob(small(), rig).snapshots(control)
    next(snapshots)
    control.pause()
    worker = threading.Thread(target=list, args=[snapshots])
    worker.start()
    worker.join(0.05)
    assert worker.is_alive() and not rig.measured
    control.proceed()
    worker.join()
    assert len(rig.measured) == 37 and rig.closed


def test_an_abandoned_job_frees_its_back_end_and_journal():
    snapshots = SearchJob(small(), rig := Rig(small())).snapshots()
    journal = next(snapshots).journal
    snapshots.close()
    assert rig.closed and Journal(journal).status == "stopped"
    assert dendrotune.resume(journal).status == "finished"


@every_strategy
def test_a_run_can_start_from_an_earlier_one_with_a_new_target(strategy):
    earlier = dendrotune.run(small())
    dendrotune.save(earlier, "earlier.json")
    experiment = small(strategy).edited({"target.reference": 900})
    experiment = starting_from(experiment, dendrotune.load_result("earlier.json"))
    later = dendrotune.run(experiment)
    assert sorted(experiment.search.start) == sorted(map(tuple, earlier.populations[-1].tolist()))
    assert later.status == "finished"
    if strategy == "ga":
        assert later.populations[0].tolist() == list(map(list, experiment.search.start))
        first, target = later.generations[0], np.array(later.experiment.target.amplitudes)
        assert first.best == pytest.approx(np.linalg.norm(first.estimate.amplitudes - target))
        assert first.measurements == 6


def test_a_start_needs_the_same_shape_but_not_the_same_genes():
    earlier = dendrotune.run(small())
    shared = starting_from(small().edited({"neuron.genes": "shared"}), earlier, population=False)
    leaks = dendrotune.run(shared).populations[0][0, :3]
    assert (leaks == round(np.mean(earlier.estimate.settings[:3]))).all()
    with pytest.raises(InputError, match="another shape"):
        starting_from(Experiment(), earlier)


def test_starting_from_a_run_keeps_the_target_that_it_measured():
    experiment = dendrotune.load_experiment("amplitudes").edited({"search.generations": 1})
    first = dendrotune.run(experiment, chip=1)
    second = dendrotune.run(dendrotune.starting_from(experiment, first), chip=2)
    assert second.experiment.target == first.experiment.target
    assert "The target was measured on Virtual chip 1 (simulated)." in second.notes
    other = experiment.edited({"target.reference": 300})
    assert dendrotune.starting_from(other, first).target == other.target
