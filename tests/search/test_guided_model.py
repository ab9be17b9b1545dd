"""The guided search's closed-form slopes, against finite differences."""

import numpy as np
import pytest

from dendrotune import Experiment, epsp_peaks
from dendrotune.neuron import cable
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.tree import Tree
from dendrotune.search.guided.curves import Suspect, read
from dendrotune.search.guided.model import ChipModel
from dendrotune.search.guided.slopes import peak_slopes
from dendrotune.search.guided.visits import Visits


def differences(function, at, step):
    nudges = step * np.eye(len(at))
    return np.stack([function(at + n) - function(at - n) for n in nudges], axis=-1) / (2 * step)


@pytest.mark.parametrize("parents", [(0,), (0, 1, 2, 3), (0, 0, 0, 0), (0, 0, 1, 1, 2, 2)])
@pytest.mark.parametrize("mismatch", [0, 0.5], ids=["equal rates", "mismatched"])
def test_peak_slopes(parents, mismatch):
    tree, n = Tree(parents), len(parents) + 1
    g = np.exp(mismatch * np.random.default_rng(0).standard_normal(tree.dacs)) / TAU_SYN
    inputs = [0, n - 1]
    system = cable.modes(tree, g[None, :n], g[None, n:])
    slopes = peak_slopes(tree, system, cable.peaks(system, inputs, TAU_SYN).time, inputs)[0]

    def peaks(g):
        return epsp_peaks(parents, g[None, :n], g[None, n:], TAU_SYN)[0][:, inputs]

    expected = differences(peaks, g, 1e-3)
    np.testing.assert_allclose(slopes, expected, atol=2e-3 * np.abs(expected).max())


def test_the_jacobian_of_every_parameter():
    changes = {"neuron.compartments": 3, "target.objective": "amplitudes", "protocol.sources": 22}
    model, random = ChipModel(Experiment().edited(changes)), np.random.default_rng(0)
    settings, age = random.integers(1023, size=(4, 5)), np.array([12, 5, 1, 0])
    suspects = {3: Suspect.of(model.nominal[3], settings[:, 3])}
    sds = model.prior_sd | {"surges": np.full(4, 0.1), 3: np.full(6, 0.1)}
    ends = np.cumsum([len(sd) for sd in sds.values()])[:-1]

    def respond(vector):
        parameters = dict(zip(sds, np.split(vector, ends), strict=True))
        drift, gain = model.drifted(parameters, age)
        logs = read(model.curves(parameters, suspects), settings) + drift
        return model.respond(parameters, logs, gain + parameters["surges"], slopes=True)

    vector = np.concatenate([random.normal(0, sd / 4) for sd in sds.values()])
    slopes = model.jacobian(respond(vector), settings, age, np.arange(9), suspects, np.eye(4))
    expected = differences(lambda vector: respond(vector).amplitudes.T, vector, 1e-3)
    scale = np.abs(expected).max(axis=(0, 1))
    np.testing.assert_allclose(slopes / scale, expected / scale, atol=0.01)


def test_a_visit_averages_its_repeats_without_their_outliers():
    amplitudes = np.random.default_rng(0).normal(100, 1, (50, 2, 1))
    spoilt = np.vstack([amplitudes, [[[500], [100]]]])
    visit = Visits.of(np.zeros((51, 3), dtype=int), spoilt, step=1)
    assert visit.amplitudes[0] == pytest.approx(amplitudes.mean(axis=0)[:, 0], abs=0.1)


def test_a_full_log_forgets_a_visit_that_was_repeated_and_keeps_the_distant_one():
    def visit(value, step):
        return Visits.of(np.full((1, 3), value), np.ones((1, 2, 1)), step)

    visits = visit(900, 0)
    for step, value in enumerate([300, 200, 301], start=1):
        visits = visits.joined(visit(value, step), capacity=3)
    assert visits.settings[:, 0].tolist() == [900, 200, 301]
