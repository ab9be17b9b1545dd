"""Learns from a posterior how noisy the chip is, how its parts differ, and what is an outlier."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.chip_model.noise import GROSS_GAIN_ERROR, NoiseModel
from dendrotune.chip_model.posterior import Hyperparameters, Posterior

_OUTLIER_SDS = 2.8
_NOISE_SCALE_RANGE = np.array([[1e-4, 1e-4, 1e-3, 1e-4], [1e6, 100, 1e4, 100]])
"""The least and the most variance, as multiples of the nominal one."""
_SCALED_BLOCKS = ("individual", "readout", "synapse", "untuned", "drift")
_LEAST_PRIOR_SCALE = 1e-3
_HYPERPRIOR_VARIANCE = 3.0
"""Of the log of each scale."""


def reestimated(posterior: Posterior) -> Hyperparameters:
    """One fixed-point update of every hyperparameter."""
    return Hyperparameters(_noise(posterior), _prior_scales(posterior), _outlier_weights(posterior))


def converged(old: Hyperparameters, new: Hyperparameters) -> bool:
    """Whether an update changed the noise and the outlier weights too little to matter."""
    additive, *others = np.abs(np.log(np.divide(old.noise, new.noise)))
    weights = np.abs(np.log(old.outlier_weights / new.outlier_weights)).max()
    return bool(additive < 0.1 and max(others) < 0.2 and weights < 0.8)


def _noise(posterior: Posterior) -> NoiseModel:
    noise, data, weighted = posterior.noise, posterior.data, posterior.weighted_residuals
    jacobian, sd = posterior.weighted_jacobian, posterior.discrepancy_sd
    # The precision of the residuals once the parameters are integrated out.
    marginal = posterior.residual_precision - jacobian @ jacobian.swapaxes(1, 2)
    independent = [
        each**2 / data.repeats
        for each in (noise.additive, noise.proportional * posterior.response.amplitudes.T)
    ]
    discrepancy = sd[:, :, None] * sd[:, None] * posterior.own_correlation
    statistics = [
        ((weighted**2 * variance).sum(), (np.einsum("ctt->ct", marginal) * variance).sum())
        for variance in independent
    ]
    statistics += [
        (np.einsum("ct,ctu,cu->", weighted, discrepancy, weighted), (marginal * discrepancy).sum()),
        _block_statistics(posterior, "gain_errors"),
    ]
    nominal = np.array(posterior.model.nominal_noise)
    pairs = zip((noise / nominal) ** 2, statistics, strict=True)
    scales = np.array([_mackay_update(scale, *each) for scale, each in pairs])
    return NoiseModel(*(nominal * np.sqrt(scales.clip(*_NOISE_SCALE_RANGE))).tolist())


def _prior_scales(posterior: Posterior) -> dict[str | int, float]:
    scales = posterior.hyperparameters.prior_scales
    return {
        name: max(
            _mackay_update(scales.get(name, 1.0), *_block_statistics(posterior, name)),
            _LEAST_PRIOR_SCALE,
        )
        for name in _SCALED_BLOCKS
        if len(posterior.parameters[name]) and (name == "drift" or not posterior.model.is_informed)
    }


def _block_statistics(posterior: Posterior, block: str) -> tuple[float, float]:
    """A block's sum of squares in prior SDs, and its effective number of parameters."""
    prior = posterior.blocks(posterior.prior_variances)[block]
    variances = (posterior.blocks(posterior.covariance_factor)[block] ** 2).sum(axis=1)
    return (posterior.parameters[block] ** 2 / prior).sum(), (1 - variances / prior).sum()


def _outlier_weights(posterior: Posterior) -> Floats:
    """Weights that are low for an amplitude that is far off, or whose measurement is."""
    sd, weights = posterior.noise.trial_sd, posterior.hyperparameters.outlier_weights
    variance = sd(posterior.response.amplitudes.T) ** 2 / posterior.data.repeats
    squares = (
        posterior.weighted_residuals / weights / posterior.model.outputs.weights[:, None]
    ) ** 2 * variance
    each = squares / _OUTLIER_SDS**2
    # Traces tell a wrong gain from all else, so it takes nothing from what they show.
    gain_errors = np.abs(posterior.gain_errors).max(axis=1) * (not posterior.model.outputs.bins)
    whole = [np.ones_like(gain_errors), (gain_errors / GROSS_GAIN_ERROR) ** 2]
    if len(each) >= 4:
        whole += [np.median(squares, axis=0) / 2, np.sort(each, axis=0)[-2 - len(each) // 30]]
    return np.asarray(1 / np.maximum(each, np.max(whole, axis=0)))


def _mackay_update(scale: float, sum_of_squares: float, degrees_of_freedom: float) -> float:
    """The next scale of a variance, shrunk towards 1 by a log-normal hyperprior."""
    information = max(degrees_of_freedom, 1e-9) / 2
    unshrunk = np.log(scale * np.clip(sum_of_squares / (2 * information), 1e-2, 1e3))
    return float(np.exp(unshrunk * information / (information + 1 / _HYPERPRIOR_VARIANCE)))
