"""The guided search on traces, with five kinds of parameter and modes of its own choice."""

from dataclasses import replace

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, InputError
from dendrotune.backends.base import Request
from dendrotune.backends.virtual import VirtualChip
from dendrotune.features.bins import EDGES, binned
from dendrotune.jobs.repeats import ValidationJob
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.observe.traces import TIMES
from tests.benchmarks._chips import (
    QUIRKS,
    ForeignChip,
    random_model,
    random_target,
    score,
    time_constants,
    trace_error,
    virtual,
)
from tests.jobs.rigs import stop_after

AUTO = {"neuron.leak_mode": "auto", "neuron.coupling_mode": "auto"}


def needing_other_modes(strategy):
    """Peaks that three compartments give with their couplings four times as strong as usual."""
    shape = {"neuron.compartments": 3, "neuron.genes": "individual", "search.seed": 1}
    source = Experiment().edited(shape | {"neuron.coupling_mode": "normal"})
    peaks = virtual(source, 0).noise_free(np.array([[400, 500, 600, 600, 700]]), range(3))[0]
    target = {"target.objective": "amplitudes", "target.amplitudes": peaks.tolist()}
    return Experiment().edited(shape | target | AUTO | {"search.strategy": strategy})


def test_three_measurements_of_traces_beat_those_of_peaks():
    errors = {}
    for traces in (True, False):
        experiments = {number: random_target(number, budget=3) for number in range(201, 207)}
        chips = (ForeignChip(each, number, traces=traces) for number, each in experiments.items())
        errors[traces] = np.median([each.error for each in map(score, experiments.values(), chips)])
    assert errors[True] < min(0.4, errors[False])


def test_traces_give_time_constants_without_assuming_the_synapses():
    experiment = random_target(201, budget=6)
    estimate = score(experiment, chip := virtual(experiment, 201)).run.estimate
    off = np.log(estimate.time_constants / time_constants(chip, estimate))
    assert np.sqrt(np.mean(off**2)) < 0.06


@pytest.mark.parametrize("number", [201, 202])
def test_24_parameters_follow_a_model_on_a_troubled_chip(number):
    experiment = random_model(number, budget=8)
    chip = ForeignChip(experiment, number, QUIRKS, traces=True)
    run = dendrotune.run(experiment, chip, journal=False)
    assert len(run.estimate.settings) == 24
    assert trace_error(run, chip) < 0.04
    assert 30 < np.diagonal(run.estimate.amplitudes).min() < np.max(run.estimate.amplitudes) < 240


def test_a_dead_dac_is_named_from_traces():
    # Its value suits the target, so nothing is amiss until the second survey moves it.
    experiment = random_target(201, budget=24)
    chip = ForeignChip(experiment, 201, fault="dead", traces=True)
    assert score(experiment, chip).says(f"fails for {experiment.neuron.space.labels[chip.faulty]}.")


@pytest.mark.parametrize("strategy", ["guided", "cma-es"])
def test_modes_are_chosen_and_hold_wherever_the_solution_is_measured(strategy, tmp_path):
    run = dendrotune.run(needing_other_modes(strategy), journal=tmp_path / "run.jsonl")
    assert run.experiment.neuron.modes == {"coupling_1": "normal", "coupling_2": "normal"}
    assert run.validation.verdict == "match"
    dendrotune.save(run, tmp_path / "run.json")
    for name in ("run.json", "run.jsonl"):
        again = ValidationJob([dendrotune.load_result(tmp_path / name)], BackendChoice(), 20)
        assert again.result().samples[0].validation.verdict == "match"


class WeakCouplings(VirtualChip):
    """Its couplings are a third of the nominal ones, which only measuring shows."""

    def _cable(self, settings, inputs):
        self.curves["coupling"] = replace(self.curves["coupling"], middle=0.1 / 3)
        return super()._cable(settings, inputs)


def test_modes_change_during_a_search_and_it_resumes_as_if_never_stopped(tmp_path):
    peaks = virtual(Experiment(), 0).noise_free(np.full((1, 9), 511), range(5))[0]
    target = {"target.objective": "amplitudes", "target.amplitudes": peaks.tolist()}
    search = {"search.strategy": "guided", "search.seed": 1, "neuron.genes": "individual"}
    experiment, journal = Experiment().edited(target | search | AUTO), tmp_path / "run.jsonl"

    def chip():
        return WeakCouplings(experiment, BackendChoice())

    straight = dendrotune.run(experiment, chip(), journal=False)
    assert straight.validation.verdict == "match"
    assert set(straight.experiment.neuron.modes.values()) == {"normal"}
    stop_after(SearchJob(experiment, chip(), journal), 4)
    assert dendrotune.load_result(journal).experiment.neuron.modes
    resumed = dendrotune.resume(journal, chip())
    assert (resumed.estimate, resumed.experiment) == (straight.estimate, straight.experiment)
    assert resumed.hardware_runs == straight.hardware_runs


def test_reference_and_validation_cost_no_more_than_the_search_needs():
    paper = dendrotune.load_experiment("amplitudes")
    run = dendrotune.run(paper.edited({"search.strategy": "guided"}), seed=1, journal=False)
    measurements = run.experiment.target.repeats + run.measurements + run.validation.repeats
    assert run.validation.verdict == "match"
    assert run.hardware_runs == 3 * measurements <= 150
    assert dendrotune.run(paper, seed=1, journal=False).hardware_runs == 3 * (1000 + 1550 + 10)


def test_too_many_traces_are_refused_at_once():
    large = {"neuron.compartments": 33, "target.objective": "traces", "search.strategy": "guided"}
    with pytest.raises(InputError, match="at most 1,024 traces"):
        dendrotune.run(Experiment().edited(large))


def test_a_real_chips_traces_are_matched_within_three_steps(reference_data):
    table = dendrotune.read_table(reference_data / "bss2_chain4_traces.csv")
    experiment = table.applied_to(Experiment().edited({"search.strategy": "guided"}))
    run = dendrotune.run(experiment, seed=1, journal=False)
    chip, settings = VirtualChip(run.experiment, BackendChoice()), np.array(run.estimate.settings)
    recorded = [chip.record(Request.of(settings, [site], spikes=100)).averages for site in range(4)]
    edges = np.arange(60.0)
    off = binned(TIMES, np.stack(recorded, axis=1), edges) - table.binned(edges=edges)
    assert np.sqrt(np.nanmean(off**2)) < 3


class Distorted(VirtualChip):
    """A cable's peaks, with traces that are changed by `distort`."""

    def __init__(self, experiment, distort):
        super().__init__(experiment, BackendChoice())
        self._distort = distort

    def noise_free_traces(self, settings, inputs):
        return self._distort(self, settings, inputs)


def square(chip, settings, inputs):
    return chip.noise_free(settings, inputs)[..., None] * (EDGES[1:] < 30)


def late(chip, settings, inputs):
    times = np.arange(0, 121, 0.1)
    return binned(times + 0.6, chip.sampled(Request.of(settings, inputs), times), EDGES.clip(0.6))


def test_traces_that_no_cable_gives_are_set_aside_where_peaks_are_the_target():
    experiment = random_target(201, changes={"target.repeats": 50})
    found = score(experiment, Distorted(experiment, square))
    assert found.says("only their peaks") and not found.says("out of reach")
    assert found.error < 0.5


def test_a_latency_of_the_input_does_not_mislead_the_fit():
    experiment = random_target(201, budget=5)
    covered = np.diff(EDGES.clip(0.6)) / np.diff(EDGES)
    chip = Distorted(experiment, lambda *arguments: covered * late(*arguments))
    found = score(experiment, chip)
    assert found.error < 0.35 and not found.says("only their peaks")
    off = np.log(found.run.estimate.time_constants / time_constants(chip, found.run.estimate))
    assert np.sqrt(np.mean(off**2)) < 0.06
