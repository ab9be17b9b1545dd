"""Spike-triggered averaging and amplitudes, for every back end that records voltage.

The PyNN process runs this module too, on Python 3.10 and with NumPy alone.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dendrotune.arrays import Floats
from dendrotune.hardware.schedule import BASELINE_US as BASELINE_US
from dendrotune.hardware.schedule import WINDOW_US as WINDOW_US

SAMPLES_PER_US = 29
SPIKE_SAMPLE = BASELINE_US * SAMPLES_PER_US
TIMES: Floats = np.arange(-SPIKE_SAMPLE, WINDOW_US * SAMPLES_PER_US) / SAMPLES_PER_US
"""The samples of one trial, in µs after the spike."""
BIN_EDGES = np.rint(np.geomspace(0.25, WINDOW_US, 49) * SAMPLES_PER_US).astype(np.intp)
"""In samples after the spike. A bin is 15 % wide, which lowers a peak by about 0.3 %."""
_TRIALS_KEPT = 10


def cut_trials(times: Floats, voltage: Floats, spike_times: Floats) -> Floats:
    """A long recording, in µs, as (..., spike, sample) on TIMES; NaN where it does not reach.

    Each point takes the nearest sample: interpolation would smooth the noise, and so lower the
    maximum that the paper measures. Spike times are rounded to that grid.
    """
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        times, voltage = times[order], voltage[order]
    starts = np.rint(spike_times * SAMPLES_PER_US).astype(np.intp) - SPIKE_SAMPLE
    origin, points = starts.min(), np.ptp(starts) + len(TIMES)

    # The nearest sample changes halfway between two. Counting those places needs no search.
    halfway = times[1:] + times[:-1]
    halfway *= SAMPLES_PER_US / 2
    halfway += 1 - origin
    changes = np.bincount(halfway.clip(0, points, out=halfway).astype(np.intp), minlength=points)
    grid = voltage.take(changes[:points].cumsum())
    grid = grid.astype(np.result_type(grid, np.float32), copy=False)
    first, last = times[[0, -1]] * SAMPLES_PER_US - origin
    grid[: max(0, math.ceil(first))] = grid[max(0, math.floor(last) + 1) :] = np.nan
    return np.asarray(sliding_window_view(grid, len(TIMES))[starts - origin])


def spike_triggered_average(trials: Floats) -> Floats:
    """(..., spike, sample) -> (..., sample), with the resting potential at zero."""
    return _above_baseline(trials.mean(axis=-2, dtype=float))


def amplitude(average: Floats) -> Floats:
    """The paper's estimator. Noise raises a maximum, so it reads high."""
    return np.asarray(np.fmax.reduce(average[..., SPIKE_SAMPLE:], axis=-1))


def unbiased_amplitude(halves: Floats) -> Floats:
    """The amplitude from (2, ..., sample): the averages of the even and of the odd spikes."""
    sums = np.add.reduceat(halves[..., SPIKE_SAMPLE:], BIN_EDGES[:-1], axis=-1)
    return cross_validated_peak(sums / np.diff(BIN_EDGES))


def cross_validated_peak(halves: Floats) -> Floats:
    """Each half of (2, ..., bin) is read where the other peaks, so no noise picks itself."""
    tops = np.nan_to_num(halves, nan=-np.inf).argmax(axis=-1)[::-1, ..., None]
    return np.asarray(np.take_along_axis(halves, tops, axis=-1).mean(axis=(0, -1)))


def _above_baseline(traces: Floats) -> Floats:
    return np.asarray(traces - np.nanmean(traces[..., :SPIKE_SAMPLE], axis=-1, keepdims=True))


@dataclass(frozen=True)
class Traces:
    """The response of every compartment to one input, on TIMES, in ADC steps above rest."""

    averages: Floats
    """(compartment, sample)"""
    trials: Floats
    """(compartment, trial, sample): the first few"""

    @classmethod
    def of(cls, trials_by_compartment: Iterable[Floats]) -> "Traces":
        averages, kept = [], []
        for trials in trials_by_compartment:
            averages.append(spike_triggered_average(trials))
            kept.append(_above_baseline(trials[:_TRIALS_KEPT]))
        return cls(np.array(averages), np.array(kept))

    @property
    def amplitudes(self) -> Floats:
        return amplitude(self.averages)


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
