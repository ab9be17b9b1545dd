"""From the CADC's few samples to binned traces and peaks, in its own steps."""

from functools import lru_cache

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.chip.cadc import RELIABLE_CODES, Sweeps
from dendrotune.observe.observation import PEAK, TRACE
from dendrotune.waveform.bins import EDGES, WIDTHS
from dendrotune.waveform.features import smooth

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
