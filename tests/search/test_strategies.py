"""What the guided search, CMA-ES and random search all promise."""

import dataclasses
import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import dendrotune
from dendrotune import BackendChoice, Experiment, limits
from dendrotune.backends.virtual import VirtualChip
from dendrotune.objectives.objective import Objective
from dendrotune.search.base import planned_measurements, strategy_class
from dendrotune.storage import stored
from tests import scoring
from tests.benchmarks._chips import random_target, score, virtual
from tests.search.test_ga import scored

every_strategy = pytest.mark.parametrize("strategy", ["guided", "cma-es", "random"])
BUDGETS = {"guided": (8, 15), "cma-es": (70, 130), "random": (70, 130)}
ONE_GENE = {"leak_0": 400, "leak_1": 600, "coupling_1": (200, 900)}
ODD_EXPERIMENTS = {
    "one gene": {"neuron.compartments": 2, "neuron.ranges": ONE_GENE},
    "two values": {"neuron.ranges": {"leak_2": (500, 501), "coupling_1": 7}},
    "tree": {"neuron.parents": [0, 0, 0, 1, 1], "neuron.input_site": 4, "protocol.spikes": 1},
    "fast": {"neuron.leak_mode": "multiplication", "neuron.coupling_mode": "multiplication"},
    "faint": {"protocol.weight": 16, "protocol.sources": 1},
    "partly clipped": {"protocol.sources": 20},
    "shape": {"target.shape_only": True},
    "ratio": {"target.objective": "length", "target.fit": "rising-ratio"},
}


def experiment_with(strategy, budget, changes=None):
    return random_target(1, strategy, budget, {"target.repeats": 20} | (changes or {}))


@every_strategy
@pytest.mark.parametrize("changes", ODD_EXPERIMENTS.values(), ids=ODD_EXPERIMENTS)
def test_spends_its_budget_within_the_ranges_and_stores_finite_numbers(strategy, changes):
    budget = BUDGETS[strategy][0]
    run = dendrotune.run(experiment_with(strategy, budget, changes), journal=False)
    genome = run.experiment.neuron.genome()
    settings = np.vstack([*run.populations, run.estimate.settings])
    assert run.measurements == budget == planned_measurements(run.experiment.search)
    assert ((genome.space.lower <= settings) & (settings <= genome.space.upper)).all()
    for generation in run.generations:
        written = stored.Generation.of(generation, run.experiment)
        json.dumps(dataclasses.asdict(written), allow_nan=False)
        assert written.live(run.experiment) == generation


@every_strategy
def test_an_extended_run_equals_one_that_had_the_larger_budget(strategy):
    small, large = BUDGETS[strategy]
    dendrotune.run(experiment_with(strategy, small), journal="run.jsonl")
    extended = dendrotune.resume("run.jsonl", budget=large)
    whole = dendrotune.run(experiment_with(strategy, large), journal=False)
    assert extended.generations == whole.generations


@every_strategy
def test_runs_in_threads_disturb_neither_each_other_nor_the_process(strategy, tmp_path):
    def generations(seed):
        experiment = experiment_with(strategy, BUDGETS[strategy][0])
        return dendrotune.run(experiment, seed=seed, journal=False).generations

    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    alone = [generations(seed) for seed in (0, 1)]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(generations, (0, 1))) == alone
    assert alone[0] != alone[1]
    assert random.getstate() == python_state
    np.testing.assert_equal(np.random.get_state(), numpy_state)  # noqa: NPY002
    assert not list(tmp_path.iterdir())


@every_strategy
def test_the_start_is_measured_first(strategy):
    start = list(range(100, 1000, 100))
    run = dendrotune.run(experiment_with(strategy, 1, {"search.start": [start]}), journal=False)
    assert run.populations[0].tolist() == [start]


class FailsAtLowLeak(VirtualChip):
    def measure(self, request):
        amplitudes = super().measure(request)
        amplitudes[request.settings[:, 0] < 450] = np.nan
        return amplitudes


@every_strategy
@pytest.mark.parametrize("amplitude", [135, 165], ids=["beside it", "inside it"])
def test_the_winner_avoids_a_region_where_measurements_fail(strategy, amplitude):
    experiment = Experiment().edited(
        {"target.objective": "length-amplitude", "target.amplitude": amplitude}
        | {"search.strategy": strategy, "search.budget": 40 if strategy == "guided" else 900}
    )
    chip = FailsAtLowLeak(experiment, BackendChoice())
    run = dendrotune.run(experiment, chip, seed=1, journal=False)
    assert run.failures > 0
    assert run.estimate.settings[0] >= 450
    assert run.validation.miss < (0.04 if amplitude == 135 else 0.12)


@pytest.mark.parametrize("strategy", ["cma-es", "random"])
def test_a_large_budget_takes_few_steps(strategy):
    experiment = Experiment().edited({"search.strategy": strategy, "search.budget": 40_000})
    search = strategy_class(strategy)(experiment.seeded(), Objective(experiment))
    sizes = []
    while sum(sizes) < 40_000:
        genes = search.ask()
        search.update(scored(genes, np.abs(genes - 300.0).sum(axis=1)))
        sizes.append(len(genes))
    assert len(sizes) < 400
    assert max(sizes) <= limits.POPULATION


@pytest.mark.parametrize("strategy", ["cma-es", "random"])
def test_without_a_budget_the_peers_spend_as_much_as_the_paper(strategy):
    run = dendrotune.run(experiment_with(strategy, None), journal=False)
    assert run.measurements == planned_measurements(run.experiment.search) == 1550


def test_cma_es_averages_the_noise_away():
    experiment = random_target(1, "cma-es")
    assert score(experiment, virtual(experiment, 1)).in_noise_sds < 0.6


def test_cma_es_finds_a_single_gene_exactly_without_noise():
    experiment = experiment_with("cma-es", 400, ODD_EXPERIMENTS["one gene"])
    run = dendrotune.run(experiment, "ideal", journal=False)
    assert run.estimate.settings == experiment.target.reference


def test_random_search_draws_uniformly_and_keeps_the_best():
    run = dendrotune.run(experiment_with("random", None), journal=False)
    assert stats.kstest(np.vstack(run.populations).ravel() / 1022, "uniform").pvalue > 0.01
    kept = scoring.fitness(Objective(run.experiment), np.array([run.estimate.amplitudes]))[0]
    assert kept == pytest.approx(min(generation.best for generation in run.generations))


def test_planning_loads_no_heavy_library():
    script = """
import sys
from dendrotune.experiment import Search
from dendrotune.search.base import planned_measurements
for name in ("guided", "cma-es", "random"):
    planned_measurements(Search(strategy=name))
print(sorted({"cma", "scipy"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


def test_cma_es_prints_no_warning(cli):
    done = cli("run", "length", "--strategy", "cma-es", "--budget", 40, env=os.environ)
    assert "Warning" not in done.stdout + done.stderr
