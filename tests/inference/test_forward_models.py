"""The inference on models that are no cable: a LIF neuron behind a DAC, and a straight line."""

import numpy as np
import pytest

from dendrotune.inference import (
    Z_90,
    Data,
    ForwardModel,
    Linearisation,
    NoiseModel,
    PointEstimate,
    Prior,
    fit,
    warm_start,
)

SDS = np.array([0.3, 0.3, 0.15, 0.1])
CODES, UNSEEN = np.linspace(300, 1000, 16), np.array([350, 620, 930])


class FiringRate(ForwardModel):
    """A LIF neuron's rate in Hz. Its current, in rheobases, is an unknown power of a DAC's code."""

    prior = Prior({"log_times": SDS[:2], "dac": SDS[2:]}, np.log([10, 2, 3, np.e]))
    nominal_noise = NoiseModel(additive=1, proportional=0.002)

    def coordinates(self, codes):
        return np.log(codes / 512)[:, None]

    def predict(self, parameters, codes):
        return self.linearise(parameters, codes).values

    def linearise(self, parameters, codes):
        (tau, refractory), (level, power) = np.exp(parameters["log_times"]), parameters["dac"]
        x = self.coordinates(codes)
        current = np.exp(level + power * x)
        rise, by_level = tau * np.log(current / (current - 1)), tau / (1 - current)
        rate = 1000 / (rise + refractory)
        of_interval = np.hstack([rise, refractory + 0 * x, by_level, by_level * x])
        return Linearisation(rate, (-(rate**2) / 1000 * of_interval)[None])


def integrated(truths, codes):
    """(neuron, code) rates, from the time that dt/dV = τ / (I - V) gives up to the threshold."""
    log_tau, log_refractory, level, power = truths.T[:, :, None, None]
    current, voltages = np.exp(level) * (codes[:, None] / 512) ** power, np.arange(0.5, 500) / 500
    return 1000 / (np.exp(log_tau) / (current - voltages) + np.exp(log_refractory)).mean(axis=2)


def measured(codes, values):
    return Data(codes, values[:, None], np.ones(len(codes), dtype=int), np.arange(len(codes)))


@pytest.mark.parametrize("noise", [0.5, 3])
def test_a_lif_neuron_is_recovered_with_honest_intervals_whatever_its_noise(noise):
    random, model = np.random.default_rng(0), FiringRate()
    truths = random.normal(model.prior.mean, SDS, (100, 4))
    rates = random.normal(integrated(truths, CODES), noise)
    fits = [fit(PointEstimate.initial(model, measured(CODES, each))) for each in rates]

    errors = [each.vector[:4] for each in fits] - truths
    sds = np.array([np.r_[each.sd("log_times"), each.sd("dac")] for each in fits])
    assert (np.abs(errors) < Z_90 * sds).mean(axis=0) == pytest.approx([0.9] * 4, abs=0.1)
    assert (errors.std(axis=0) < 0.9 * SDS).all()
    assert np.median([each.noise.additive for each in fits]) == pytest.approx(noise, rel=0.25)

    means, sds = np.array([each.predict(UNSEEN) for each in fits])[..., 0].swapaxes(0, 1)
    errors = means - integrated(truths, UNSEEN)
    assert 0.83 < (np.abs(errors) < Z_90 * sds).mean() < 0.97
    assert errors.std() < 0.7 * noise


def test_a_later_outlier_is_counted_and_hardly_moves_a_prediction():
    model, truth = FiringRate(), np.log([[12, 1.5, 2.7, 2.5]])
    rates = np.random.default_rng(0).normal(integrated(truth, CODES)[0], 1)
    earlier = fit(PointEstimate.initial(model, measured(CODES, rates)))
    later = fit(warm_start(earlier, model, measured(np.r_[CODES, 620], np.r_[rates, 20])))
    assert (earlier.outliers, later.outliers) == (0, 1)
    assert pytest.approx(integrated(truth, UNSEEN), abs=1.5) == later.predict(UNSEEN)[0].T


class Line(ForwardModel):
    prior = Prior({"line": np.array([0.5, 0.3])}, np.array([1.0, 0.2]))
    nominal_noise = NoiseModel(additive=0.02, proportional=0.001, discrepancy=0.05)

    def coordinates(self, x):
        return x[:, None]

    def predict(self, parameters, x):
        return self.linearise(parameters, x).values

    def linearise(self, parameters, x):
        design = np.vander(x, 2, increasing=True)
        return Linearisation(design @ parameters["line"][:, None], design[None])


def test_a_linear_models_predictions_are_those_of_gaussian_process_regression():
    model, x = Line(), np.r_[np.linspace(-1, 1, 12), 0.3, 1.6]
    values = 1.2 + 0.3 * x[:12] + 0.05 * np.sin(4 * x[:12])
    found = fit(PointEstimate.initial(model, measured(x[:12], values)))

    design, noise = np.vander(x, 2, increasing=True), found.noise
    line, z = design @ found.parameters["line"], np.sqrt(3) * np.abs(x[:, None] - x) / 0.6
    kernel = design * [0.5**2, 0.3**2] @ design.T
    kernel += noise.discrepancy**2 * np.outer(line, line) * (1 + z) * np.exp(-z)
    white = noise.additive**2 + (noise.proportional * line[:12]) ** 2
    gain = np.linalg.solve(kernel[:12, :12] + np.diag(white), kernel[:12, 12:]).T
    prior = design @ [1, 0.2]
    mean, sd = np.array(found.predict(x[12:]))[..., 0]
    assert mean == pytest.approx(prior[12:] + gain @ (values - prior[:12]), rel=1e-3)
    assert sd**2 == pytest.approx((kernel[12:, 12:] - gain @ kernel[:12, 12:]).diagonal(), rel=0.01)
