"""The noise of a binned voltage trace: white, correlated at several time scales, and drifting.

The size of each part is learnt from a fit's residuals, by restricted maximum likelihood. What the
model cannot explain counts as noise too, and so widens the uncertainty of its values.
"""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.targets.recordings.choices import Span
from dendrotune.targets.recordings.step_response import Bins

_CORRELATION_MS = (1.5, 12.0, 100.0)
_OUTLIER_SDS, _BLIP_MS = 3.5, 2.0
_QUIETEST = 2e-4
"""Of the response. No amplifier is quieter, and a simulated trace is not solved more exactly."""
_DRIFT = 3.0
"""The prior SD of the baseline's level and of its drift, as multiples of the response."""


class TraceNoise:
    """The covariance of one site's bins. A bin that holds a blip gets a variance of its own."""

    def __init__(self, bins: Bins, size: float, white_sd: float, baseline: Span) -> None:
        self._parts = np.array(
            [np.diag(1 / bins.counts), *(_correlated(bins, ms) for ms in _CORRELATION_MS)]
        )
        self._least = (_QUIETEST * size) ** 2 * np.array([1, *[0.01] * len(_CORRELATION_MS)])
        # At first the fit is far off, so it begins by allowing much correlated noise.
        self._variances = np.r_[white_sd**2, [(0.003 * size) ** 2] * len(_CORRELATION_MS)]
        self._variances += self._least
        self._blips = np.zeros(len(bins.counts))
        # The baseline has lost its blips, and without it nothing would fix the resting level.
        at_rest = (bins.centres > baseline[0]) & (bins.centres < baseline[1])
        self._may_blip = ~at_rest | (bins.widths < min(_BLIP_MS, np.ptp(baseline) / 10))
        span = bins.centres - bins.centres.mean()
        line = _DRIFT * size * np.column_stack([np.ones_like(span), span / np.ptp(span)])
        self._drift = line @ line.T
        self._factorise()

    def drift(self, residuals: Floats) -> Floats:
        """The straight baseline that lies beneath these residuals."""
        return np.asarray(self._drift @ self.whitening.T @ (self.whitening @ residuals))

    def learn(self, residuals: Floats, uncertainty: Floats, iterations: int = 4) -> None:
        """Updates the variances. `uncertainty` is a (bin, k) factor of the fit's own covariance."""
        for _ in range(iterations):
            precision = self.whitening.T @ self.whitening
            weighted, explained = precision @ residuals, precision @ uncertainty
            free = precision - explained @ explained.T
            expected = (self._parts * free).sum(axis=(1, 2))
            found = weighted @ self._parts @ weighted
            factors = np.divide(found, expected, out=np.ones_like(found), where=expected > 0)
            # How far each bin is from what the others predict, and how far it may be.
            left_out = weighted / precision.diagonal()
            usual = (1 / precision.diagonal() - self._blips).clip(0)
            is_blip = self._may_blip & (left_out**2 > _OUTLIER_SDS**2 * usual)
            self._blips = np.where(is_blip, left_out**2, 0)
            self._variances = np.maximum(self._variances * factors.clip(0.05, 20), self._least)
            self._factorise()

    def _factorise(self) -> None:
        from scipy.linalg import lapack

        covariance = np.tensordot(self._variances, self._parts, 1) + self._drift
        covariance += np.diag(self._blips + 1e-13 * covariance.diagonal())
        self.whitening: Floats = lapack.dtrtri(np.linalg.cholesky(covariance), lower=1)[0]


def _correlated(bins: Bins, ms: float) -> Floats:
    """The covariance of the bins' means of an Ornstein-Uhlenbeck process of unit variance."""
    widths = bins.widths / ms
    gaps = np.abs(bins.centres[:, None] - bins.centres) / ms - (widths[:, None] + widths) / 2
    means = -np.expm1(-widths) / widths
    covariance = np.outer(means, means) * np.exp(-gaps.clip(0))
    np.fill_diagonal(covariance, 2 * (1 - means) / widths)
    return np.asarray(covariance)
