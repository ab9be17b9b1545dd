"""How far slow, autocorrelated noise may have moved the mean of some repeats.

The repeats are fitted by restricted maximum likelihood, as independent noise and as mixtures of
that with first-order autoregressive noise.
"""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats

_LAG_ONE_CORRELATIONS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
"""The candidate correlations of the autoregressive noise between successive repeats."""
_AUTOREGRESSIVE_SHARES = (1.0, 0.8, 0.5)
"""The candidate shares of the variance that are autoregressive."""
_SHOWN_ODDS = 100.0
_POSSIBLE_ODDS = 30.0
_FEWEST_REPEATS = 4
_MOST_BLOCKS = 96


class Autocorrelation(NamedTuple):
    """The factors by which autocorrelation inflates the standard error of a mean."""

    shown: float = 1.0
    """Under the best fit, if that is far better than independent noise."""
    possible: float = 1.0
    """Under the slowest noise that the repeats do not rule out."""

    @classmethod
    def of(cls, repeats: Floats, among_many: bool = False) -> "Autocorrelation":
        """Estimates them from (repeat, value), in the order of measurement.

        `among_many` neurons, some would seem to drift by chance, so stronger evidence is required.
        """
        size = -(-len(repeats) // _MOST_BLOCKS)
        count = len(repeats) // size
        centred = repeats - repeats.mean(axis=0)
        if count < _FEWEST_REPEATS or not np.ptp(repeats, axis=0).any():
            return cls()
        blocks = centred[: count * size].reshape(count, size, -1).mean(axis=1)
        products = (blocks := blocks - blocks.mean(axis=0)) @ blocks.T
        if not products.any():
            return cls()
        precisions, log_determinants, mean_variances, is_pure = _noise_models(count)
        variances = (precisions * products).sum(axis=(1, 2)) / (count - 1)
        fits = -(log_determinants + (count - 1) * np.log(variances)) / 2
        fits *= min(_effective_dimensions(products), repeats.shape[1])
        factors = np.sqrt(variances * mean_variances * len(repeats) / centred.var(0, ddof=1).sum())
        is_shown = fits.max() - fits[0] > np.log(_SHOWN_ODDS) * (2 if among_many else 1)
        is_possible = (fits > fits.max() - np.log(_POSSIBLE_ODDS)) & (is_pure | is_shown)
        shown = max(1.0, float(factors[fits.argmax()])) if is_shown else 1.0
        return cls(shown, float(factors[is_possible].max(initial=shown)))

    def elementwise_max(self, other: "Autocorrelation") -> "Autocorrelation":
        return Autocorrelation(max(self.shown, other.shown), max(self.possible, other.possible))


def _effective_dimensions(products: Floats) -> float:
    """The noise's effective number of independent dimensions, corrected for the sample size."""
    freedom, total = len(products) - 1, np.trace(products)
    squares = ((products**2).sum() - total**2 / freedom) * freedom / (freedom + 2)
    return float(max(1, total**2 * (freedom - 1) / freedom / max(squares, 1e-9 * total**2)))


def _noise_models(count: int) -> tuple[Floats, Floats, Floats, Floats]:
    """The candidate noise models for so many repeats. The first is independent noise.

    For each, it returns the precision of the centred repeats, the log determinant of their
    covariance, the variance of their mean, and whether the model is unmixed.
    """
    lags = np.abs(np.arange(count)[:, None] - np.arange(count))
    kinds = [
        (0.0, 1.0),
        *((rho, share) for rho in _LAG_ONE_CORRELATIONS for share in _AUTOREGRESSIVE_SHARES),
    ]
    covariances = np.array([w * rho**lags + (1 - w) * np.eye(count) for rho, w in kinds])
    steps = np.diff(np.eye(count), axis=0)
    of_steps = steps @ covariances @ steps.T
    return (
        steps.T @ np.linalg.solve(of_steps, steps[None]),
        np.linalg.slogdet(of_steps)[1],
        covariances.mean(axis=(1, 2)),
        np.array([share == 1 for _, share in kinds]),
    )
