"""The noise of one trial on the nominal chip: white, plus an Ornstein-Uhlenbeck process."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.observe.traces import BASELINE_US, SAMPLES_PER_US

WHITE_SD = 1.5
SLOW_SD = 2.6
SLOW_TAU_US = 10.0
JITTER = 0.01
"""Scales all of one spike's EPSPs alike."""
ROUNDING_VARIANCE = 1 / 12


def bin_cholesky(edges: Floats, slow_tau: float = SLOW_TAU_US) -> Floats:
    """The Cholesky factor of the covariance of one trial's bins, less its baseline."""
    start, end = np.r_[-BASELINE_US, edges[:-1]], np.r_[0, edges[1:]]
    width = end - start
    fading = -np.expm1(-width / slow_tau) * slow_tau / width
    gap = np.maximum(start[:, None] - end, start - end[:, None]).clip(0)
    covariance = SLOW_SD**2 * np.outer(fading, fading) * np.exp(-gap / slow_tau)
    white = (WHITE_SD**2 + ROUNDING_VARIANCE) / (width * SAMPLES_PER_US)
    np.fill_diagonal(covariance, SLOW_SD**2 * variance_of_mean(width, slow_tau) + white)
    less_baseline = np.eye(len(width))[1:] - np.eye(len(width))[0]
    return np.asarray(np.linalg.cholesky(less_baseline @ covariance @ less_baseline.T))


def variance_of_mean(duration: Floats, slow_tau: float = SLOW_TAU_US) -> Floats:
    """The variance of unit slow noise, once it is averaged over `duration` µs."""
    u = duration / slow_tau
    return np.asarray(2 * (u + np.expm1(-u)) / u**2)
