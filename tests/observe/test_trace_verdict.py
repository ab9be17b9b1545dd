"""Traces and features are judged on chips that are built to fool the verdict."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import dendrotune
from dendrotune import BackendChoice, Experiment, InputError
from dendrotune.backends.base import Request
from dendrotune.backends.virtual import VirtualChip
from dendrotune.features.bins import EDGES
from dendrotune.features.shape import features
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import Observation
from dendrotune.validation.verdict import judge

MODEL = {
    "capacitance_pf": [20, 12, 8],
    "leak_ns": [1.2, 0.8, 0.5],
    "coupling_ns": [2.0, 1.1],
    "tau_syn_ms": 3,
}
CHIP = VirtualChip(Experiment(), BackendChoice())
MIDDLE = np.full((1, 9), 511)


def repeats(count=24, seed=0):
    request = Request.of(np.tile(MIDDLE, (count, 1)), range(5), seed=seed)
    return CHIP.observe(replace(request, features=CHIP.features))


def own_traces(**changes):
    traces = CHIP.noise_free_traces(MIDDLE, range(5))[0].tolist()
    return Objective(
        Experiment().edited({"target.objective": "traces", "target.traces": traces} | changes)
    )


def spoilt(observed, change):
    return Observation(
        observed.inputs, {**observed.features, "trace": change(observed.features["trace"].copy())}
    )


def silence(traces):
    traces[:, 2, 0] = 0
    return traces


SPOILERS = {
    "a bin late": lambda traces: np.concatenate([0 * traces[..., :1], traces[..., :-1]], axis=-1),
    "a slower tail": lambda traces: traces * (1 + 0.3 * (EDGES[1:] > 40)),
    "an offset": lambda traces: traces + 3,
    "one silent trace": silence,
}


@pytest.mark.parametrize("shape_only", [False, True])
def test_the_right_traces_match_and_the_right_peaks_alone_do_not(shape_only):
    objective = own_traces(**{"target.shape_only": shape_only})
    count = 200 if shape_only else 24
    assert judge(objective, repeats(count)).verdict == "match"
    for change in SPOILERS.values():
        assert judge(objective, spoilt(repeats(count), change)).verdict == "miss"


@pytest.mark.parametrize(
    ("off", "verdicts"), [(1, {"match"}), (1.1, {"undecided", "miss"}), (1.3, {"miss"})]
)
def test_a_feature_matches_only_within_its_tolerance(off, verdicts):
    true = features(CHIP.noise_free_traces(MIDDLE, [0])[0, 1, 0])["half_width"]
    wanted = {
        "feature": "half_width",
        "compartment": 1,
        "value": off * true,
        "tolerance": 0.1 * true,
    }
    objective = own_traces(**{"target.features": [wanted]})
    assert {
        judge(objective, repeats(seed=seed), is_look=True).verdict for seed in range(20)
    } <= verdicts


def test_a_model_gives_the_traces_of_its_differential_equation():
    target = {"objective": "traces", "model": MODEL, "speed_up": 500}
    wanted = Experiment.parse({"neuron": {"compartments": 3}, "target": target}).wanted
    conductance = np.array([[3.2, -2, 0], [-2, 3.9, -1.1], [0, -1.1, 1.6]])

    def slopes(ms, state):
        picoamperes = 1000 * np.exp(-ms / 3) * np.array([0, 0, 1]) - conductance @ state[:3]
        return np.r_[picoamperes / MODEL["capacitance_pf"], state[:3]]

    areas = solve_ivp(slopes, (0, 60), np.zeros(6), t_eval=EDGES / 2, rtol=1e-9, atol=1e-9).y[3:]
    np.testing.assert_allclose(wanted.traces[:, 2], np.diff(areas) / np.diff(EDGES / 2), rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({"model": MODEL | {"leak_ns": [1, 1]}}, "has 2 values, but a neuron of 3"),
        ({"model": MODEL, "speed_up": 20}, "800 would fit"),
        ({"model": MODEL | {"leak_ns": [1, -1, 1]}}, "model.leak_ns"),
        ({"objective": "traces", "amplitudes": [[9]] * 5}, "only peaks"),
        ({"traces": [[[1, 2]]] * 5}, "14 bins"),
        ({"features": [{"feature": "decay", "value": 9, "compartment": 5}]}, "0 to 4"),
        ({"features": [{"feature": "decay", "value": 9, "input": 2}]}, "does not stimulate"),
    ],
)
def test_a_target_that_cannot_be_meant_is_refused(target, cause):
    with pytest.raises(InputError, match=cause):
        Experiment.parse({"target": target})


@pytest.mark.parametrize("strategy", ["ga", "cma-es", "random", "guided"])
def test_every_strategy_searches_five_kinds_and_resumes(strategy, tmp_path):
    neuron = dendrotune.load_experiment("traces").neuron.model_dump() | {"compartments": 3}
    budget = 3 if strategy == "guided" else 150
    search = {"strategy": strategy, "seed": 1, "budget": budget, "validations": 2}
    experiment = Experiment.parse(
        {"neuron": neuron, "search": search, "target": {"objective": "traces", "model": MODEL}}
    )
    first = dendrotune.run(experiment, journal=tmp_path / "run.jsonl")
    longer = dendrotune.resume(first.journal, budget=2 * budget)
    straight = dendrotune.run(experiment.edited({"search.budget": 2 * budget}), journal=False)
    assert longer.estimate.settings == straight.estimate.settings
    assert len(set(np.vstack(straight.populations)[:, 5:].ravel())) > 9
