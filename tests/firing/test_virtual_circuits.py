"""The virtual chip's neuron that fires, against what real BrainScaleS-2 chips have shown."""

import csv

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment
from dendrotune.backends.base import Trial
from dendrotune.backends.select import create_backend
from dendrotune.backends.virtual_firing import READOUT_PIVOT, SETTLING_US
from dendrotune.features.spikes import coincidence_factor
from dendrotune.objectives.stimuli import ScaledModel
from dendrotune.protocols import CurrentStep, Protocol
from dendrotune.simulators.spiking import Stimuli, simulate

LIF = {"compartment": 0, "threshold_mv": -50, "reset_mv": -58, "refractory_ms": 2}
ADEX = LIF | {"slope_mv": 2, "a_ns": 2, "b_pa": 60, "tau_w_ms": 300}
CODES = ("leak", "capacitance", "rest", "threshold", "reset", "refractory", "onset", "sharpness")
CODES += ("adaptation_a", "adaptation_b", "adaptation_tau", "current")
FITTED = {
    "subthreshold": (817, 64, 562, 603, 559, 15, 938, 534, 99, 0, 118, 436),
    "transient": (676, 65, 552, 601, 587, 15, 673, 972, 118, 147, 130, 525),
    "adaptation": (642, 67, 624, 605, 598, 15, 635, 334, 9, 167, 143, 510),
    "bursting": (658, 63, 580, 572, 691, 15, 619, 227, -1, 174, 139, 477),
}
"""Our fits by CMA-ES, as codes of the first circuit of virtual chip 0."""


def one_circuit(firing, chip=0):
    model = {"capacitance_pf": [200], "leak_ns": [12], "coupling_ns": [], "firing": [firing]}
    given = {"neuron": {"compartments": 1}, "target": {"objective": "firing", "model": model}}
    return create_backend(Experiment.parse(given), BackendChoice(chip=chip))


def settings(chip, **codes):
    space = chip.neuron.space
    row = space.untuned.copy()
    for name, code in codes.items():
        row[space.blocks[name]] = code
    return row


def physical(chip, *rows):
    return chip.active.compartments(chip.neuron.space, np.array(rows), chip.curves)


def real_trace(folder, pattern):
    """The times and voltages, without 3.5 µs on either side of a spike, and the spikes."""

    def columns(name, *wanted):
        rows = csv.DictReader((folder / "chip" / name).read_text().splitlines())
        own = [[x[k] or "nan" for k in wanted] for x in rows if x["pattern"] == pattern]
        return np.array(own, float).reshape(-1, len(wanted)).T

    times, voltages = columns("bss2_adex_traces.csv", "time_us", "v_madc")
    (spikes,) = columns("bss2_adex_spikes.csv", "time_us")
    apart = np.abs(times[:, None] - spikes).min(axis=1, initial=np.inf)
    kept = np.isfinite(voltages) & (apart > 3.5)
    return times[kept], voltages[kept], spikes


@pytest.mark.parametrize("pattern", FITTED)
def test_its_codes_can_give_the_real_adex_traces(reference_data, pattern):
    """The real trace has its own noise, so the virtual chip adds none."""
    chip, codes = one_circuit(ADEX), dict(zip(CODES, FITTED[pattern], strict=True))
    protocol = Protocol(1000, (0,), steps=(CurrentStep(0, 100, 700, codes.pop("current")),))
    neurons = physical(chip, settings(chip, **codes))
    found = simulate(chip.neuron.tree, neurons, Stimuli.of(protocol), 1000, 1, settling=SETTLING_US)
    read = READOUT_PIVOT + chip.readout_gains[0] * (found.voltages[0, 0] - READOUT_PIVOT)
    times, voltages, spikes = real_trace(reference_data, pattern)
    assert len(times) > 500
    assert np.sqrt(np.mean((np.interp(times, protocol.bin_centres, read) - voltages) ** 2)) < 3
    assert found.spikes[0][0] == pytest.approx(spikes, abs=2)


def test_intervals_jitter_about_as_those_of_real_circuits():
    """Ten real ones, with the rest far above the threshold, had 6 µs and 0.2 to 0.3 %."""
    intervals, jitters = [], []
    for number in range(10):
        chip = one_circuit(LIF, number)
        codes = settings(chip, rest=1000, leak=1000, threshold=300, reset=490)
        found = np.diff(chip.play(codes, Protocol(1500, (0,)), Trial(1, 0, 0)).spikes[0][0])
        intervals.append(found.mean())
        jitters.append(100 * found.std() / found.mean())
    assert 5 < np.median(intervals) < 7
    assert 0.2 < np.median(jitters) < 0.4


def test_a_repeat_is_close_but_not_the_same():
    run = dendrotune.run(dendrotune.load_experiment("firing"), seed=1)
    chip, codes = create_backend(run.experiment, BackendChoice()), np.array(run.estimate.settings)
    model = ScaledModel.of(run.experiment)
    protocol = Protocol(10_000, (0,), model.barrage((5,), 10_000), repeats=2)
    first, second = chip.play(codes, chip.calibrated(protocol, codes), Trial(1, 0, 0)).spikes
    window = 2 / model.scale.ms_per_us
    assert 0.85 < coincidence_factor(first[0], second[0], window, protocol.duration) < 0.99


@pytest.fixture(scope="module")
def circuits():
    """The values at equal codes, as (chip, quadrant, circuit)."""
    found = []
    for number in range(12):
        chip = one_circuit(ADEX, number)
        for first in range(0, 512, 16):
            chip.place(chip.layout(first))
            found.append(physical(chip, settings(chip))[0, 0])
    return np.array(found).reshape(12, 4, 8)


@pytest.mark.parametrize(
    ("name", "within", "between"),
    [
        ("rest", (29, 39), (21, 39)),
        ("reset", (25, 28), (26, 42)),
        ("threshold", (14, 16), (24, 29)),
        ("leak", (11, 13), (6, 10)),
        ("synapse", (17, 21), (6, 17)),
        ("inhibition", (17, 21), (6, 17)),
        ("excitation_gain", (5, 6), (6, 23)),
    ],
)
def test_the_mismatch_is_that_of_real_calibrations(circuits, name, within, between):
    """Their SDs are in codes or in per cent. A sample of this size may be off by a quarter."""
    is_voltage = name in ("rest", "reset", "threshold")
    values = circuits[name] / 1.14 if is_voltage else 100 * np.log(circuits[name])
    own = values.var(axis=2, ddof=1).mean()
    shared = values.mean(axis=2).var(axis=1, ddof=1).mean() - own / 8
    for variance, (low, high) in ((own, within), (shared, between)):
        assert 0.75 * low < np.sqrt(variance) < 1.25 * high


def test_rest_and_reset_err_alike(circuits):
    rest, reset = (circuits[x] - circuits[x].mean(axis=2, keepdims=True) for x in ("rest", "reset"))
    assert 0.55 < np.corrcoef(rest.ravel(), reset.ravel())[0, 1] < 0.74


@pytest.mark.parametrize(
    ("code", "value"), [("leak", "rest"), ("sharpness", "onset"), ("onset", "sharpness")]
)
def test_a_code_moves_another_value_too(code, value):
    chip = one_circuit(ADEX)
    low, high = physical(chip, settings(chip, **{code: 400}), settings(chip, **{code: 800}))[value]
    assert 0.01 < abs(high / low - 1) < 0.1


def test_the_leak_saturates():
    chip = one_circuit(LIF)
    codes, rises = settings(chip, rest=400, leak=1000, threshold=1022), []
    for code in (200, 800):
        protocol = Protocol(600, (0,), steps=(CurrentStep(0, 200, 600, code),), repeats=4)
        response = chip.play(codes, protocol, Trial(1, 0, 0))
        mean, times = response.voltages.mean(axis=(0, 1)), response.times
        rises.append((mean[times > 400].mean() - mean[times < 200].mean()) / code)
    assert 1.05 < rises[1] / rises[0] < 1.5
