"""The bins of a trace: narrow where an EPSP rises, wide where it decays.

The PyNN process runs this module too, on Python 3.10 and with NumPy alone.
"""

import numpy as np

from dendrotune.arrays import Floats

EDGES: Floats = np.array([0, 1, 2, 4, 6, 9, 13, 18, 24, 32, 42, 55, 72, 93, 120], dtype=float)
"""In µs after the spike. Stored traces rely on them."""
WIDTHS: Floats = np.diff(EDGES)
BINS = len(WIDTHS)
_LATE_WIDTH_US, _EVEN_LATE_BINS, _LATE_GROWTH = 10.0, 8, 1.05
_OVERHANG = 0.1
"""The share of a bin that may lie outside the samples."""


def late_edges(count: int = _EVEN_LATE_BINS) -> Floats:
    """Of so many bins after the trace's: 10 µs wide to the end of the chip's window, then 5 %."""
    places = np.arange(count + 1)
    even = EDGES[-1] + _LATE_WIDTH_US * np.minimum(places, _EVEN_LATE_BINS)
    return np.asarray(even * _LATE_GROWTH ** np.maximum(places - _EVEN_LATE_BINS, 0))


def whole_window(times: Floats, values: Floats) -> Floats:
    """The bins of the trace, followed by the late ones of the chip's window."""
    return binned(times, values, np.r_[EDGES[:-1], late_edges()])


def binned(times: Floats, values: Floats, edges: Floats = EDGES) -> Floats:
    """The mean of (..., sample) in each bin, for ascending times; NaN where they do not reach."""
    steps = np.diff(times)
    areas = np.cumsum((values[..., 1:] + values[..., :-1]) * (steps / 2), axis=-1)
    areas = np.concatenate([np.zeros_like(areas[..., :1]), areas], axis=-1)
    reached = edges.clip(times[0], times[-1])
    left = (np.searchsorted(times, reached) - 1).clip(0, len(steps) - 1)
    beyond = reached - times[left]
    slopes = (values[..., left + 1] - values[..., left]) / np.maximum(steps[left], 1e-12)
    until = areas[..., left] + beyond * (values[..., left] + slopes * beyond / 2)
    covered = np.diff(reached)
    is_covered = covered >= (1 - _OVERHANG) * np.diff(edges)
    return np.asarray(np.diff(until) / np.where(is_covered, covered, np.nan))
