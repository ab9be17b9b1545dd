"""Binned traces, the five kinds and the count of runs, against the stand-in."""

from dataclasses import replace

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import Request
from dendrotune.hardware.cost import hardware_runs
from dendrotune.hardware.wiring import wire
from dendrotune.neuron.kinds import KINDS
from dendrotune.observe.observation import LATE, PEAK, TRACE
from dendrotune.validation.afterpotentials import departure
from tests.standin.rig import true_traces

MODEL = {"capacitance_pf": [20, 12], "leak_ns": [2.2, 1.8], "coupling_ns": [2], "tau_syn_ms": 3}


def assert_is_true(backend, settings, inputs, active, holders):
    found = backend.read(replace(Request.of(np.array(settings), inputs), features=(PEAK, TRACE)))
    peaks, traces = true_traces(backend.neuron, settings, active, holders)
    np.testing.assert_allclose(found[PEAK][0], peaks[:, inputs], rtol=0.005, atol=1)
    np.testing.assert_allclose(found[TRACE][0], traces[:, inputs], rtol=0.005, atol=0.7)


@pytest.mark.parametrize("api", ["old", "new"])
def test_the_papers_measurement_takes_three_runs_with_its_traces(rig, connect, api):
    rig.configure(api=api)
    backend, active = connect(rig.choice(first_circuit=7)), [7, 9, 11, 13, 15]
    rig.forget()
    assert_is_true(backend, [700] * 9, range(5), active, active[1:])
    assert [run["recorded"] for run in rig.events("run")] == [[7, 10], [11, 14], [15]]
    assert hardware_runs(5, 5, 10) == 3
    assert not rig.events("weight")


@pytest.mark.parametrize("unbiased", [False, True])
def test_the_tails_of_a_slow_neuron_are_no_afterpotentials(rig, connect, unbiased):
    """They reach into the next input's baseline."""
    backend = connect(rig.choice(), neuron={"compartments": 3})
    request = Request.of(np.tile([30, 30, 30, 200, 200], (3, 1)), range(3))
    found = backend.observe(replace(request, unbiased=unbiased, features=(PEAK, TRACE, LATE)))
    late, used = found.features[LATE], np.ones((3, 3), dtype=bool)
    assert late.shape == (3, 3, 3, 8) and (np.diff(late[:, 0, 0].mean(axis=0)[::2]) < 0).all()
    assert departure(found, used, unbiased) is None
    late[:, 0, 0, 4] += 20
    assert departure(found, used, unbiased)[:5] == (True, 0, 0, 160, 170)


def test_five_kinds_and_a_mode_for_each_dac_reach_a_tree(rig, connect):
    neuron = {"parents": [3, 0, 0], "tune": list(KINDS), "leak_mode": "auto"}
    backend = connect(rig.choice(), neuron=neuron | {"coupling_mode": "auto"})
    # From left to right: compartments 1, 3, 0, 2.
    active, holders = [4, 0, 6, 2], [2, 6, 4]
    conductances = [900, 1000, 700, 800, 300, 500, 700]
    first = [*conductances, 0, 63, 64, 126, 80, 200, 120, 1022, 20, 63, 35, 50]
    assert_is_true(backend, first, range(4), active, holders)
    backend.set_modes({"leak_2": "normal", "coupling_1": "multiplication"})
    second = [*conductances, 100, 20, 5, 63, 300, 90, 120, 70, 20, 30, 35, 50]
    rig.forget()
    assert_is_true(backend, second, [3, 1], active, holders)
    assert [(each["circuits"], *each["weights"]) for each in rig.events("weight")] == [([0], 30)]


def test_auto_modes_and_five_kinds_are_searched_and_validated(rig):
    ranges = {f"leak_{i}": [500, 1022] for i in range(2)} | {
        f"weight_{i}": [5, 25] for i in range(2)
    }
    experiment = dendrotune.Experiment.parse(
        {
            "neuron": {
                "compartments": 2,
                "tune": list(KINDS),
                "leak_mode": "auto",
                "ranges": ranges,
            },
            "protocol": {"spikes": 2, "sources": 5},
            "target": {"objective": "traces", "model": MODEL},
            "search": {"strategy": "cma-es", "budget": 20, "validations": 2},
        }
    )
    run = dendrotune.run(experiment, rig.choice(), seed=1)
    peaks, _ = true_traces(run.experiment.neuron, run.estimate.settings, [0, 2], [2])
    np.testing.assert_allclose(run.validation.amplitudes, peaks, atol=3)
    assert run.hardware_runs == len(rig.events("run"))


def test_a_compartments_first_circuit_is_filled_before_its_second():
    space = dendrotune.Experiment.parse({"neuron": {"tune": ["capacitance"]}}).neuron.space
    circuits = wire(space).configuration(space, [511] * 9 + [0, 40, 63, 64, 126])
    found = [each["membrane_capacitance_capacitance"] for each in circuits]
    assert found == [0, 0, 40, 0, 63, 0, 63, 1, 63, 63]


def test_a_result_counts_every_run_that_the_chip_made(rig):
    experiment = dendrotune.Experiment.parse(
        {
            "neuron": {"compartments": 3, "ranges": {"leak_0": [600, 1022]}},
            "protocol": {"spikes": 2},
            "target": {"objective": "traces", "reference": 600, "repeats": 2},
            "search": {"strategy": "random", "budget": 2, "validations": 2},
        }
    )
    run = dendrotune.run(experiment, rig.choice(), seed=1)
    assert run.hardware_runs == len(rig.events("run"))


def test_a_lone_input_needs_a_second_run_from_53_spikes_on(rig, connect):
    backend = connect(rig.choice(), neuron={"compartments": 2})
    for spikes, expected in (52, 1), (53, 2):
        rig.forget()
        backend.measure(request := Request.of(np.full(3, 511), [0], spikes))
        assert backend.hardware_runs(request) == len(rig.events("run")) == expected
