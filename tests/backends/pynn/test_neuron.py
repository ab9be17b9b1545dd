"""The real pyNN.neuron, against the closed-form solver."""

from dataclasses import replace

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn import neuron
from dendrotune.errors import InputError
from dendrotune.jobs.spot_checks import CrossCheckJob
from dendrotune.neuron.kinds import KINDS
from dendrotune.observe.observation import LATE, PEAK, TRACE
from dendrotune.results import BackendInfo

NEURON = BackendChoice(name="neuron")
pytestmark = pytest.mark.usefixtures("compiler")


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"compartments": 2, "leak_mode": "normal"},
        {"parents": [3, 0, 0, 1, 1, 2], "coupling_mode": "multiplication"},
        {"parents": [0, 0, 0, 1], "leak_mode": "multiplication", "coupling_mode": "normal"},
    ],
)
def test_neuron_agrees_with_ideal(connect, shape):
    theirs, ours = connect(NEURON, neuron=shape), connect(BackendChoice(name="ideal"), neuron=shape)
    tree = ours.neuron.tree
    settings = np.random.default_rng(0).integers(0, 1023, (5, 2 * tree.size - 1))
    settings[1], settings[2], settings[4] = 0, 1022, settings[0]
    request = Request.of(settings, range(tree.size))
    amplitudes = theirs.measure(request)
    np.testing.assert_allclose(amplitudes, ours.measure(request), rtol=0.01)
    np.testing.assert_array_equal(amplitudes[4], amplitudes[0], "an earlier run left a trace")
    request = Request.of(settings[0], [1])
    traces, expected = theirs.record(request).averages, ours.record(request).averages
    assert np.sqrt(np.mean((traces - expected) ** 2)) < 0.005 * expected.max()


def test_five_kinds_and_a_mode_for_each_dac_agree_with_ideal(connect):
    shape = {"parents": [0, 0], "tune": list(KINDS), "leak_mode": "auto", "coupling_mode": "auto"}
    theirs, ours = connect(NEURON, neuron=shape), connect(BackendChoice(name="ideal"), neuron=shape)
    space = ours.neuron.space
    settings = np.random.default_rng(0).integers(space.lower, space.upper + 1, (2, len(space)))
    settings[1] = space.settings([1022, 1022, 0, 1022, 63])
    request = replace(Request.of(settings, [2, 0]), features=(PEAK, TRACE, LATE))
    for modes in {}, {"leak_1": "normal", "coupling_2": "multiplication"}:
        theirs.set_modes(modes)
        ours.set_modes(modes)
        found, expected = theirs.read(request), ours.read(request)
        np.testing.assert_allclose(found[PEAK], expected[PEAK], rtol=0.01)
        for bins in TRACE, LATE:
            assert (abs(found[bins] - expected[bins]) < 0.01 * expected[PEAK][..., None]).all()
    drawn = theirs.record(Request.of(settings[0], [2]))
    np.testing.assert_allclose(drawn.amplitudes, expected[PEAK][0, :, 0], rtol=0.01)


@pytest.fixture
def solution():
    experiment = dendrotune.load_experiment("amplitudes").edited(
        {"target.repeats": 2, "search.strategy": "ga", "search.budget": 50}
    )
    return dendrotune.run(experiment, chip=3, seed=1, journal=False)


def test_the_check_command_confirms_a_virtual_chips_solution(solution, cli):
    dendrotune.save(solution, "solution.json")
    assert "NEURON agrees with Virtual chip 3 (simulated)" in cli("check", "solution.json").stdout


def test_the_check_confirms_five_kinds_and_chosen_modes():
    edits = {"neuron.tune": list(KINDS), "neuron.leak_mode": "auto", "neuron.compartments": 3}
    edits |= {"neuron.modes": {"leak_1": "normal"}, "search.strategy": "random", "search.budget": 5}
    run = dendrotune.run(dendrotune.Experiment().edited(edits), chip=3, seed=1, journal=False)
    assert CrossCheckJob(run, NEURON).result().passed


def test_the_check_notices_a_wrong_conductance(solution, monkeypatch):
    right = neuron.cable_values

    def wrong(cable, settings):
        values = right(cable, settings)
        values["coupling"][2] *= 1.05
        return values

    monkeypatch.setattr(neuron, "cable_values", wrong)
    check = CrossCheckJob(solution, NEURON).result()
    assert not check.passed
    assert "DISAGREES" in check.summary


def test_a_measured_solution_cannot_be_checked(solution):
    measured = replace(solution, backend=BackendInfo("bss2", simulated=False, chip="hxcube9"))
    with pytest.raises(InputError, match="conductances of BrainScaleS-2 hxcube9"):
        CrossCheckJob(measured, NEURON)
