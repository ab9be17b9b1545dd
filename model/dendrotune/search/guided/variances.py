"""Learns from a fit how noisy the chip is, how much its parts differ, and what is an outlier."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.search.guided.fit import Fit, Guess
from dendrotune.search.guided.scatter import Scatter

GROSS_SURGE = 0.04
_OUTLIER_SDS = 2.8
_SCATTER_RANGE = np.array([[1e-4, 1e-4, 1e-3, 1e-4], [1e6, 100, 1e4, 100]])
"""The least and the most variance, as multiples of the usual one."""
_LEARNT_WIDTHS = ("own", "readout", "synapse", "drift")
_LEAST_WIDTH = 1e-3
_LOG_PRIOR_VARIANCE = 3.0


def relearnt(fit: Fit) -> Guess:
    return Guess(
        fit.model,
        fit.visits,
        fit.suspects,
        fit.parameters,
        _scatter(fit),
        _widths(fit),
        _inflation(fit),
    )


def alike(one: Guess, other: Guess) -> bool:
    """Whether their variances differ too little to matter."""
    noise, *others = np.abs(np.log(np.divide(one.scatter, other.scatter)))
    inflation = np.abs(np.log(one.inflation / other.inflation)).max()
    return bool(noise < 0.1 and max(others) < 0.2 and inflation < 0.8)


def _scatter(fit: Fit) -> Scatter:
    scatter, pulls = fit.scatter, fit.pulls
    freedom = fit.precision - fit.leverage @ fit.leverage.swapaxes(1, 2)
    independent = [
        sd**2 / fit.visits.repeats
        for sd in (scatter.noise, scatter.jitter * fit.response.amplitudes.T)
    ]
    misfit = fit.misfit_sd[:, :, None] * fit.misfit_sd[:, None] * fit.nearness(fit.visits.settings)
    seen = [(pulls**2 * variance).sum() for variance in independent]
    seen.append(np.einsum("ct,ctu,cu->", pulls, misfit, pulls))
    expected = [(np.einsum("ctt->ct", freedom) * variance).sum() for variance in independent]
    expected.append((freedom * misfit).sum())
    seen_in_surges, expected_in_surges = _evidence(fit, "surges")
    seen.append(seen_in_surges)
    expected.append(expected_in_surges)
    usual = np.array(fit.model.usual_scatter)
    scales = np.array(list(map(_rescaled, (scatter / usual) ** 2, seen, expected)))
    return Scatter(*(usual * np.sqrt(scales.clip(*_SCATTER_RANGE))).tolist())


def _widths(fit: Fit) -> dict[str | int, float]:
    return {
        name: max(_rescaled(fit.widths.get(name, 1.0), *_evidence(fit, name)), _LEAST_WIDTH)
        for name in _LEARNT_WIDTHS
    }


def _evidence(fit: Fit, block: str) -> tuple[float, float]:
    """The squared size of some parameters in prior SDs, and what the prior would expect of it."""
    prior, root = fit.blocks(fit.prior)[block], fit.blocks(fit.root)[block]
    return (fit.parameters[block] ** 2 / prior).sum(), (1 - (root**2).sum(axis=1) / prior).sum()


def _inflation(fit: Fit) -> Floats:
    """An amplitude counts for less if it is far off, or if its visit is doubtful as a whole."""
    variance = fit.scatter.trial_sd(fit.response.amplitudes.T) ** 2 / fit.visits.repeats
    squares = (fit.pulls * fit.inflation) ** 2 * variance
    own = squares / _OUTLIER_SDS**2
    whole_visit = [np.ones(own.shape[1]), (fit.parameters["surges"] / GROSS_SURGE) ** 2]
    if len(own) >= 4:
        whole_visit += [np.median(squares, axis=0) / 2, np.sort(own, axis=0)[-2 - len(own) // 30]]
    return np.asarray(np.maximum(own, np.max(whole_visit, axis=0)))


def _rescaled(scale: float, seen: float, expected: float) -> float:
    """MacKay's update of a variance's scale, drawn towards 1 by a log-normal prior."""
    weight = max(expected, 1e-9) / 2
    wanted = np.log(scale * np.clip(seen / (2 * weight), 1e-2, 1e3))
    return float(np.exp(wanted * weight / (weight + 1 / _LOG_PRIOR_VARIANCE)))
