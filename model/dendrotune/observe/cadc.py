"""The CADC's few samples as binned traces and peaks, and on the scale of the fast ADC."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.features.bins import EDGES, WIDTHS
from dendrotune.features.shape import smooth
from dendrotune.hardware.cadc import RELIABLE_CODES, Sweeps
from dendrotune.hardware.floorplan import CIRCUITS_PER_QUADRANT
from dendrotune.observe.observation import PEAK, TRACE
from dendrotune.observe.outliers import SD_PER_MAD
from dendrotune.observe.traces import bin_cholesky

_SHORTEST_BASELINE_US = 20.0
_LONGEST_GAP_US = 6.0
_TOO_NEAR_THE_SPIKE_US = 0.5
_LATEST_PEAK_US = 110.0
"""The end of a smooth curve is so noisy that it would outdo a faint EPSP."""


def is_reliable(sweeps: Sweeps) -> bool:
    """Whether every sweep is there, and stays within the reliable range."""
    (lowest, highest), codes = RELIABLE_CODES, sweeps.codes
    is_there = np.isfinite(codes).any(axis=-1).all()
    return bool(is_there and not ((codes < lowest) | (codes > highest)).any())


def read_sweeps(sweeps: Sweeps, rows: int, lag: float = 0) -> dict[str, Floats]:
    """Peaks and traces of `rows` measurements, which share the spikes; NaN where samples lack.

    Each spike's peak is read where the others peak, so that no noise picks itself.
    """
    shape = sweeps.codes.shape[:3]
    times = np.ascontiguousarray(sweeps.times - lag, dtype=float).reshape(
        -1, sweeps.times.shape[-1]
    )
    codes = np.nan_to_num(sweeps.codes).reshape(times.shape)
    pairs = zip(times, codes, strict=True)
    traces = np.array([values @ _binning(at.tobytes()) for at, values in pairs]).reshape(*shape, -1)
    at, curves = smooth(traces)
    curves = curves[..., at <= _LATEST_PEAK_US]
    tops = np.nan_to_num(curves.sum(axis=2, keepdims=True) - curves).argmax(axis=3)
    peaks = np.take_along_axis(curves, tops[..., None], axis=3)[..., 0]

    def by_row(values: Floats) -> Floats:
        dealt = values.reshape(*shape[:2], rows, -1, *values.shape[3:]).mean(axis=3)
        return np.asarray(np.moveaxis(dealt, 2, 0))

    return {PEAK: by_row(peaks), TRACE: by_row(traces)}


@lru_cache(maxsize=256)
def _binning(packed_times: bytes) -> Floats:
    """The (sample, bin) weights of a spline from the spike on. Lines would cut its corner."""
    from scipy.interpolate import CubicSpline

    times = np.frombuffer(packed_times)
    before, after = times <= 0, times > _TOO_NEAR_THE_SPIKE_US
    knots = np.r_[0, times[after]]
    gaps = np.diff(np.r_[knots, max(knots[-1], EDGES[-1]) + 1e-9])
    if (
        not (times < -_SHORTEST_BASELINE_US).any()
        or gaps.min() <= 0
        or gaps.max() > _LONGEST_GAP_US
    ):
        return np.full((len(times), len(WIDTHS)), np.nan)
    above_rest = np.eye(len(times))[after] - before / before.sum()
    spline = CubicSpline(knots, np.vstack([np.zeros_like(times), above_rest]))
    return np.asarray(np.diff(spline.antiderivative()(EDGES), axis=0).T / WIDTHS)


Features = Mapping[str, Floats]
_RESOLVED = slice(3, None)
"""The bins that are wider than the CADC's samples are apart."""
_SHARED_JITTER = 0.005
_OWN_GAIN_SDS = 3.5
_LARGEST_DEPARTURE = 0.25
_LARGEST_MISFIT = 3.0
_FAINT_STEPS = 15.0
_LONGEST_LAG_US, _COPIES_FOR_THE_LAG = 5.0, 12


class Channels(NamedTuple):
    """The CADC channels of one neuron."""

    gains: tuple[float, ...]
    """For each compartment, the steps of the fast ADC in one of the CADC."""
    gain_sd: float
    """Of all its sites together, as a share."""


class Conversion(NamedTuple):
    """What turns the CADC's sweeps into readings in steps of the fast ADC."""

    channels: dict[int, Channels]
    """By copy. One that is missing must be read with the fast ADC."""
    peak_terms: tuple[float, ...]
    """Of the difference between the two estimators of a peak, against its height."""
    lag: float = 0.0
    """By how many µs the CADC's times are late. They come from another clock."""

    @property
    def gain(self) -> float | None:
        gains = [each.gains for each in self.channels.values()]
        return round(float(np.median(gains)), 4) if gains else None

    def applied(self, copy: int, sweeps: Sweeps, rows: int) -> dict[str, Floats]:
        found = read_sweeps(sweeps, rows, self.lag)
        gains = np.array(self.channels[copy].gains)[:, None]
        peaks = gains * found[PEAK]
        return {
            PEAK: (peaks + _peak_basis(peaks) @ self.peak_terms).round(3),
            TRACE: (gains[..., None] * found[TRACE]).round(2),
        }

    def extended(
        self, circuits: Mapping[int, Sequence[int]], others: Mapping[int, Sequence[int]]
    ) -> "Conversion":
        """Adds the `others`, at the gain of the channels in their quadrants."""
        channels, gains = dict(self.channels), defaultdict(list)
        for copy, known in self.channels.items():
            for circuit, gain in zip(circuits[copy], known.gains, strict=True):
                gains[circuit // CIRCUITS_PER_QUADRANT].append(gain)
        for copy, own in others.items():
            near = [gains[circuit // CIRCUITS_PER_QUADRANT] for circuit in own]
            if all(near):
                channels[copy] = Channels(tuple(float(np.median(each)) for each in near), 0)
        return self._replace(channels=channels)

    @classmethod
    def measured(
        cls,
        fast: Mapping[int, Features],
        sweeps: Mapping[int, Sequence[Sweeps]],
        circuits: Mapping[int, Sequence[int]],
    ) -> "Conversion":
        """Fits it to one `fast` row of each copy, and to `sweeps` at the same settings."""
        copies, lag = list(sweeps), _lag(fast, sweeps)
        slow = {copy: _mean_of(passes, lag) for copy, passes in sweeps.items()}
        peaks, traces = (
            np.array([[each[copy][name][0] for copy in copies] for each in (fast, slow)])
            for name in (PEAK, TRACE)
        )
        quadrants = np.array([circuits[copy] for copy in copies]) // CIRCUITS_PER_QUADRANT
        slopes, sds, misfit = _slopes(*traces)
        shares, share_sds, is_usual = _pooled(slopes, sds, quadrants)
        usable = np.flatnonzero((is_usual & (misfit < _LARGEST_MISFIT)).all(axis=1))
        if not len(usable):
            return cls({}, ())
        gains = 1 / shares[usable]
        channels = {
            copies[i]: Channels(tuple(own.round(4).tolist()), round(float(sd), 5))
            for i, own, sd in zip(usable, gains, share_sds[usable].mean(axis=1), strict=True)
        }
        terms = _peak_terms(peaks[0, usable], gains[..., None] * peaks[1, usable])
        return cls(channels, terms, lag)


def _mean_of(passes: Sequence[Sweeps], lag: float) -> Features:
    found = [read_sweeps(each, 1, lag) for each in passes]
    return {
        name: np.nan_to_num(np.mean([x[name] for x in found], axis=0)) for name in (PEAK, TRACE)
    }


def _lag(fast: Mapping[int, Features], sweeps: Mapping[int, Sequence[Sweeps]]) -> float:
    """The shift at which the traces of both converters have most nearly the same shape."""
    from scipy.optimize import minimize_scalar

    def unlikeness(lag: float) -> float:
        off = []
        for copy in list(sweeps)[:_COPIES_FOR_THE_LAG]:
            x, y = fast[copy][TRACE][0], _mean_of(sweeps[copy], lag)[TRACE][0]
            scale = (x * y).sum(axis=(1, 2)) / (y * y).sum(axis=(1, 2)).clip(1e-9)
            off.append(np.abs(x - scale[:, None, None] * y).mean())
        return float(np.mean(off))

    bounds = -_LONGEST_LAG_US, _LONGEST_LAG_US
    return round(float(minimize_scalar(unlikeness, bounds=bounds, options={"xatol": 0.01}).x), 2)


def _slopes(fast: Floats, slow: Floats) -> tuple[Floats, Floats, Floats]:
    """Each site's slope between (copy, site, input, bin) traces, its SD, and its misfit.

    Both are noisy, so both are projected on the mean of all copies, which hardly is.
    """
    factor = bin_cholesky(EDGES)[_RESOLVED]
    whitening = np.linalg.inv(np.linalg.cholesky(factor @ factor.T)).T
    x, y = (
        (each[..., _RESOLVED] @ whitening).reshape(*fast.shape[:2], -1) for each in (fast, slow)
    )
    direction = x.mean(axis=0) / np.linalg.norm(x.mean(axis=0), axis=1, keepdims=True).clip(1e-9)
    signal = (direction * x).sum(axis=2).clip(1e-9)
    slopes = (direction * y).sum(axis=2) / signal
    usual = np.median(slopes[signal >= np.median(signal)])
    left = np.sqrt(((y - slopes[..., None] * x) ** 2).mean(axis=2))
    noise = max(float(np.median(left)), 1e-9)
    sds = np.hypot(noise / signal, _SHARED_JITTER * usual)
    return slopes, sds, np.where(sds < _LARGEST_DEPARTURE * usual, left / noise, 0)


def _pooled(
    slopes: Floats, sds: Floats, quadrants: Ints
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Shrinks each channel's slope towards that of its quadrant, whose channels share one ramp.

    Returns the slopes, the relative SD that they give a neuron, and which of them are usual.
    """
    centre, centre_variance = np.zeros_like(slopes), np.zeros_like(slopes)
    for quadrant in np.unique(quadrants):
        own = quadrants == quadrant
        median = np.median(slopes[own & (sds <= np.median(sds[own]))])
        near = own & (np.abs(slopes - median) <= _OWN_GAIN_SDS * sds + 0.02 * abs(median))
        weights = sds[near] ** -2
        centre[own] = np.average(slopes[near], weights=weights) if near.any() else median
        centre_variance[own] = 1 / max(weights.sum(), sds[own].max() ** -2)
    off, is_clear = slopes - centre, sds <= np.median(sds)
    spread = (SD_PER_MAD * np.median(np.abs(off[is_clear]))) ** 2 - np.median(sds[is_clear]) ** 2
    share = max(spread, 0) / (max(spread, 0) + sds**2)
    share[np.abs(off) > _OWN_GAIN_SDS * np.sqrt(max(spread, 0) + sds**2)] = 1
    pooled = centre + share * off
    neuron_sd = np.sqrt(centre_variance + share * sds**2 / slopes.shape[1])
    relative = neuron_sd / np.abs(centre).clip(1e-9)
    return pooled, relative, np.abs(pooled - centre) < _LARGEST_DEPARTURE * centre


def _peak_basis(heights: Floats) -> Floats:
    heights = heights.clip(0)
    return np.stack([heights**0, heights / 100, _FAINT_STEPS / (_FAINT_STEPS + heights)], axis=-1)


def _peak_terms(fast: Floats, slow: Floats) -> tuple[float, ...]:
    basis, differences = _peak_basis((fast + slow).ravel() / 2), (fast - slow).ravel()
    left = np.abs(differences - np.median(differences))
    inliers = left <= 5 * SD_PER_MAD * np.median(left)
    # The last two stay small where the heights span too little to tell them apart.
    ridge = basis[inliers].T @ basis[inliers] + np.diag([0, 1, 0.3])
    return tuple(np.linalg.solve(ridge, differences[inliers] @ basis[inliers]).round(4).tolist())
