"""Saturated and floating membranes are failed readings, and healthy ones never are."""

import itertools

import numpy as np
import pytest

from dendrotune.backends import noise
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn.child.chip import Clipped, check_trials
from dendrotune.backends.pynn.process import ChildFailed
from dendrotune.backends.virtual import IdealChip
from dendrotune.errors import BackendError
from dendrotune.experiment import Experiment
from dendrotune.observe.traces import TIMES, cut_trials

PAIR = {"compartments": 2}
MODES = ["division", "normal", "multiplication"]


def epsps(leak_mode, coupling_mode, leak, coupling):
    neuron = {"leak_mode": leak_mode, "coupling_mode": coupling_mode}
    chip = IdealChip(Experiment.parse({"neuron": neuron}), BackendChoice())
    return chip.record(Request.of(np.array([leak] * 5 + [coupling] * 4), [0])).averages


def noisy(epsp, spikes, seed=0):
    generator = np.random.default_rng(seed)
    return 255 + noise.noisy_trials(epsp, generator.standard_normal(spikes), generator)[None]


def assert_only_its_flattened_top_is_clipping(epsp):
    tall = epsp * (330 / epsp.max())
    check_trials(0, noisy(tall, 10))
    with pytest.raises(Clipped, match="is clipped: its EPSP levels off at 28"):
        check_trials(0, noisy(np.minimum(tall, 280), 10))


@pytest.mark.parametrize("leak_mode", MODES)
@pytest.mark.parametrize("coupling_mode", MODES)
def test_height_alone_is_no_clipping(leak_mode, coupling_mode):
    for seed, (leak, coupling) in enumerate([(0, 0), (0, 1022), (511, 511), (1022, 0)]):
        shapes = epsps(leak_mode, coupling_mode, leak, coupling)
        for epsp, spikes in itertools.product(shapes * (600 / shapes.max()), [1, 10]):
            check_trials(0, noisy(epsp, spikes, seed))
        if leak_mode != "multiplication":  # there, the whole top lasts a microsecond
            assert_only_its_flattened_top_is_clipping(shapes[0])


def test_the_shapes_of_a_real_chips_epsps(reference_data):
    rows = np.loadtxt(reference_data / "bss2_chain4_traces.csv", delimiter=",", skiprows=1)
    for recorded, injected in np.ndindex(4, 4):
        _, _, times, voltage = rows[(rows[:, 0] == injected) & (rows[:, 1] == recorded)].T
        trial = np.nan_to_num(cut_trials(times, voltage, np.zeros(1))[0])
        smooth = np.convolve(trial, np.ones(58), "same")
        assert_only_its_flattened_top_is_clipping(smooth * (TIMES > 0))


@pytest.mark.parametrize("spikes", [1, 10])
@pytest.mark.parametrize("steps_per_us", [-0.1, 0.1])
def test_a_drifting_rest_floats(spikes, steps_per_us):
    times = TIMES + 300 * np.arange(spikes)[:, None]
    with pytest.raises(Clipped, match="floats"):
        check_trials(0, 400 + steps_per_us * times[None])


@pytest.mark.parametrize(
    ("analog", "leak", "cause"),
    [
        ({"ceiling": 370}, 511, "is clipped: its EPSP levels off"),
        ({}, 0, "floats"),
        ({"rest": 60}, 511, "rests at 115 ADC steps, outside"),
        ({"rest": 690}, 511, "rests at 690 ADC steps, outside"),
    ],
)
def test_the_cause_is_named_and_the_connection_stays(rig, connect, analog, leak, cause):
    backend = connect(rig.choice(), neuron=PAIR)
    rig.configure(analog=analog)
    with pytest.raises(ChildFailed, match=f"compartment 0 {cause}") as failure:
        backend.measure(Request.of(np.array([leak, leak, 511]), [0]))
    assert ("clipped" in str(failure.value)) == ("clipped" in cause)
    rig.configure(analog={})
    assert backend.measure(Request.of(np.full(3, 511), [0]))[0, 0, 0] > 130
    assert len(rig.events("setup")) == 1


def test_a_calibration_that_rests_out_of_range_fails_the_first_contact(rig, connect):
    rig.configure(analog={"rest": 60})
    with pytest.raises(BackendError, match="check the calibration"):
        connect(rig.choice(), neuron=PAIR)
