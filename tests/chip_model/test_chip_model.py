"""The chip model: its slopes against finite differences, its data, and what it learns."""

import numpy as np
import pytest

from dendrotune import Experiment, epsp_peaks
from dendrotune.backends.base import Request
from dendrotune.chip_model import ChipModel, Measurements, diagnose, update
from dendrotune.chip_model.basis import FreeCurve, interpolate
from dendrotune.chip_model.slopes import peak_slopes
from dendrotune.neuron import cable
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.tree import Tree
from tests.benchmarks._chips import ForeignChip, virtual


def model_of(experiment):
    n = experiment.neuron.compartments
    return ChipModel(experiment.neuron, experiment.protocol, range(n), np.ones((n, n), dtype=bool))


def differences(function, at, step):
    nudges = step * np.eye(len(at))
    return np.stack([function(at + n) - function(at - n) for n in nudges], axis=-1) / (2 * step)


@pytest.mark.parametrize("parents", [(0,), (0, 1, 2, 3), (0, 0, 0, 0), (0, 0, 1, 1, 2, 2)])
@pytest.mark.parametrize("mismatch", [0, 0.5], ids=["equal rates", "mismatched"])
def test_peak_slopes(parents, mismatch):
    tree, n = Tree(parents), len(parents) + 1
    g = np.exp(mismatch * np.random.default_rng(0).standard_normal(2 * tree.size - 1)) / TAU_SYN
    inputs = [0, n - 1]
    system = cable.modes(tree, g[None, :n], g[None, n:])
    incidence = model_of(Experiment().edited({"neuron.parents": parents})).incidence
    slopes = peak_slopes(incidence, system, cable.peaks(system, inputs, TAU_SYN).time, inputs)[0]

    def peaks(g):
        return epsp_peaks(parents, g[None, :n], g[None, n:], TAU_SYN)[0][:, inputs]

    expected = differences(peaks, g, 1e-3)
    np.testing.assert_allclose(slopes, expected, atol=2e-3 * np.abs(expected).max())


def test_the_jacobian_of_every_parameter():
    changes = {"neuron.compartments": 3, "target.objective": "amplitudes", "protocol.sources": 22}
    model, random = model_of(Experiment().edited(changes)), np.random.default_rng(0)
    settings, age = random.integers(1023, size=(4, 5)), np.array([12, 5, 1, 0])
    suspects = {3: FreeCurve.of(model.nominal[3], settings[:, 3])}
    sds = model.prior_sd | {"gain_errors": np.full(4, 0.1), 3: np.full(6, 0.1)}
    ends = np.cumsum([len(sd) for sd in sds.values()])[:-1]

    def respond(vector):
        parameters = dict(zip(sds, np.split(vector, ends), strict=True))
        drift, gain = model.drifted(parameters, age)
        logs = interpolate(model.curves(parameters, suspects), settings) + drift
        return model.respond(parameters, logs, gain + parameters["gain_errors"], slopes=True)

    vector = np.concatenate([random.normal(0, sd / 4) for sd in sds.values()])
    slopes = model.jacobian(respond(vector), settings, age, np.arange(9), suspects, np.eye(4))
    expected = differences(lambda vector: respond(vector).amplitudes.T, vector, 1e-3)
    scale = np.abs(expected).max(axis=(0, 1))
    np.testing.assert_allclose(slopes / scale, expected / scale, atol=0.01)


def test_a_row_averages_its_repeats_without_their_outliers():
    amplitudes = np.random.default_rng(0).normal(100, 1, (50, 2, 1))
    spoilt = np.vstack([amplitudes, [[[500], [100]]]])
    row = Measurements.of(np.zeros((51, 3), dtype=int), spoilt, step=1)
    assert row.amplitudes[0] == pytest.approx(amplitudes.mean(axis=0)[:, 0], abs=0.1)


def test_a_full_log_forgets_a_row_that_was_repeated_and_keeps_the_distant_one():
    def row(value, step):
        return Measurements.of(np.full((1, 3), value), np.ones((1, 2, 1)), step)

    data = row(900, 0)
    for step, value in enumerate([300, 200, 301], start=1):
        data = data.joined(row(value, step), capacity=3)
    assert data.settings[:, 0].tolist() == [900, 200, 301]


def learnt(chip, settings, spoilt_step=None):
    posterior = model_of(Experiment())
    for step, row in enumerate(settings[:, None]):
        amplitudes = chip.measure(Request.of(row, range(5), step=step))
        gain = 1.3 if step == spoilt_step else 1
        posterior = update(posterior, Measurements.of(row, gain * amplitudes, step))
    return posterior


@pytest.mark.parametrize("spoilt_step", [None, 6])
def test_updates_alone_predict_settings_that_were_not_measured(spoilt_step):
    chip = virtual(Experiment(), 3)
    measured, unseen = np.split(np.random.default_rng(0).integers(200, 800, (24, 9)), 2)
    posterior = learnt(chip, measured, spoilt_step)
    predicted = posterior.corrected(posterior.respond(unseen).amplitudes, unseen)
    errors = predicted - chip.noise_free(unseen, range(5)).reshape(predicted.shape)
    assert errors.std() < 0.85, "the noise of one measurement"
    assert posterior.outliers == (spoilt_step is not None)
    assert not diagnose(posterior)


def test_updates_alone_find_a_reversed_dac():
    chip = ForeignChip(Experiment(), 201, fault="reversed")
    posterior = learnt(chip, np.random.default_rng(0).integers(200, 800, (12, 9)))
    assert diagnose(posterior) == {chip.faulty: "reversed"}
