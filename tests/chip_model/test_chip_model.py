"""The chip model: its slopes against finite differences, its data, and what it learns."""

from dataclasses import replace

import numpy as np
import pytest

from dendrotune import Experiment
from dendrotune.backends.base import Request
from dendrotune.chip_model import ChipModel, Measurements, Outputs, diagnose, update
from dendrotune.chip_model.cables import Cables
from dendrotune.chip_model.forward import CableForwardModel
from dendrotune.chip_model.measurements import Conditions
from dendrotune.chip_model.prior import FreeCurve
from dendrotune.features.bins import BINS
from dendrotune.neuron.tree import Tree
from tests.benchmarks._chips import ForeignChip, virtual

KINDS = ["leak", "coupling", "capacitance", "synapse", "weight"]
DIVISION = np.zeros(9, dtype=int)


def outputs_of(tree, inputs, bins):
    return Outputs(tree, inputs, np.ones((tree.size, len(inputs)), dtype=bool), bins)


def model_of(experiment, bins=0):
    tree = experiment.neuron.tree
    return ChipModel(
        experiment.neuron, experiment.protocol, outputs_of(tree, range(tree.size), bins)
    )


def differences(function, at, step):
    nudges = step * np.eye(len(at))
    return np.stack([function(at + n) - function(at - n) for n in nudges], axis=-1) / (2 * step)


@pytest.mark.parametrize("parents", [(0,), (0, 1, 2, 3), (0, 0, 0, 0), (0, 0, 1, 1, 2, 2)])
@pytest.mark.parametrize("mismatch", [0, 0.5], ids=["equal rates", "mismatched"])
def test_slopes_of_peaks_and_bins(parents, mismatch):
    tree, n = Tree(parents), len(parents) + 1
    usual = np.repeat([0.1, 0.1, 1, 0.13], [n, n - 1, n, n])
    logs = np.log(usual) + mismatch * np.random.default_rng(0).standard_normal(4 * n - 1)

    def circuit(logs):
        parts = np.split(np.exp(logs)[None], [n, 2 * n - 1, 3 * n - 1], axis=1)
        return Cables(
            tree, outputs_of(tree, [0, n - 1], BINS), dict(zip(KINDS, parts, strict=False))
        )

    expected = differences(lambda logs: circuit(logs).responses, logs, 1e-2)
    np.testing.assert_allclose(circuit(logs).slopes(), expected, atol=3e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("size", "bins", "kinds"), [(22, 0, 2), (20, 0, 5), (10, 4, 5)])
def test_a_large_neurons_fitted_outputs_are_those_of_the_whole(size, bins, kinds):
    random = np.random.default_rng(0)
    parents = random.integers(np.arange(1, size)).tolist()
    changes = {"neuron.parents": parents, "neuron.tune": KINDS[:kinds]}
    model = model_of(Experiment().edited(changes), bins)
    parameters = {name: random.normal(0, sd / 4) for name, sd in model.prior.sds.items()}
    settings = random.integers(model.space.upper // 8, model.space.upper, (3, model.dacs))
    logs, outputs = model.nominal_values(settings, 0 * settings), model.outputs
    whole = model.respond(parameters, logs, np.zeros((3, 1)), True)
    nearest = model.respond(parameters, logs, np.zeros((3, 1)), True, outputs.nearest)
    assert nearest.amplitudes.size < whole.amplitudes.size
    for part, every in zip(nearest, whole, strict=True):
        found, expected = part[:, outputs.fitted_in_nearest], every[:, outputs.fitted]
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("bins", "kinds"), [(0, 2), (BINS, 2), (9, 5)])
def test_the_jacobian_of_every_parameter(bins, kinds):
    changes = {"neuron.compartments": 3, "neuron.tune": KINDS[:kinds], "protocol.sources": 22}
    model = model_of(Experiment().edited(changes | {"neuron.coupling_mode": "auto"}), bins)
    random, space = np.random.default_rng(0), model.space
    settings = random.integers(space.upper // 8, space.upper, (4, len(space)))
    modes = random.integers(3, size=settings.shape) * (model.kind == 1)
    conditions = Conditions(settings, modes, np.array([12, 5, 1, 0]), np.eye(4))
    suspects = {3: FreeCurve.of(model.nominal[3], settings[:, 3])}
    sds = model.prior.sds | {"gain_errors": np.full(4 * model.gains, 0.1), 3: np.full(6, 0.1)}
    ends = np.cumsum([len(sd) for sd in sds.values()])[:-1]
    forward, outputs = CableForwardModel(model, suspects), model.outputs.fitted

    def named(vector):
        return dict(zip(sds, np.split(vector, ends), strict=True))

    vector = np.concatenate([random.normal(0, sd / 4) for sd in sds.values()])
    slopes = forward.linearise(named(vector), conditions).jacobian
    expected = differences(lambda x: forward.predict(named(x), conditions).T, vector, 1e-5)
    scale = np.abs(expected).max(axis=(0, 1)).clip(0.1)
    # A peak is interpolated on a grid, so its finite differences are a little rough.
    is_peak = outputs % (1 + bins) == 0
    off = np.abs(slopes - expected) / scale
    assert off[is_peak].max() < (0.01 if kinds == 2 else 0.04)
    assert off[~is_peak].max(initial=0) < 0.001


def test_whitened_bins_have_the_independent_noise_of_a_peak():
    chip, outputs = virtual(Experiment(), 3), outputs_of(Tree.chain(5), [0], BINS)
    request = replace(Request.of(np.full((4000, 9), 511), [0]), features=("peak", "trace"))
    observed = chip.observe(request)
    farthest = outputs.of(observed)[:, -BINS:]
    np.testing.assert_allclose(np.cov(farthest.T), 0.9 * np.eye(BINS), atol=0.08)
    back = outputs.observation(outputs.of(observed))
    np.testing.assert_allclose(back.features["trace"], observed.features["trace"], atol=1e-9)


def test_a_row_averages_its_repeats_without_their_outliers():
    amplitudes = np.random.default_rng(0).normal(100, 1, (50, 2, 1))
    spoilt = np.vstack([amplitudes, [[[500], [100]]]])
    row = Measurements.of(np.zeros((51, 3), dtype=int), DIVISION[:3], spoilt, step=1)
    assert row.amplitudes[0] == pytest.approx(amplitudes.mean(axis=0)[:, 0], abs=0.1)


def test_a_full_log_forgets_a_row_that_was_repeated_and_keeps_the_distant_one():
    def row(value, step):
        return Measurements.of(np.full((1, 3), value), DIVISION[:3], np.ones((1, 2, 1)), step)

    data = row(900, 0)
    for step, value in enumerate([300, 200, 301], start=1):
        data = data.joined(row(value, step), capacity=3)
    assert data.settings[:, 0].tolist() == [900, 200, 301]


def learnt(chip, settings, spoilt_step=None):
    posterior = model_of(Experiment())
    for step, row in enumerate(settings[:, None]):
        amplitudes = chip.measure(Request.of(row, range(5), step=step))
        gain = 1.3 if step == spoilt_step else 1
        posterior = update(posterior, Measurements.of(row, DIVISION, gain * amplitudes, step))
    return posterior


@pytest.mark.parametrize("spoilt_step", [None, 6])
def test_updates_alone_predict_settings_that_were_not_measured(spoilt_step):
    chip = virtual(Experiment(), 3)
    measured, unseen = np.split(np.random.default_rng(0).integers(200, 800, (24, 9)), 2)
    posterior = learnt(chip, measured, spoilt_step)
    predicted = posterior.corrected(
        posterior.respond(unseen, DIVISION).amplitudes, unseen, DIVISION
    )
    errors = predicted - chip.noise_free(unseen, range(5)).reshape(predicted.shape)
    assert errors.std() < 0.85, "the noise of one measurement"
    assert posterior.laplace.outliers == (spoilt_step is not None)
    assert not diagnose(posterior)


def test_updates_alone_find_a_reversed_dac():
    chip = ForeignChip(Experiment(), 201, fault="reversed")
    posterior = learnt(chip, np.random.default_rng(0).integers(200, 800, (12, 9)))
    assert diagnose(posterior) == {chip.faulty: "reversed"}
