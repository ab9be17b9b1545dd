"""The bins of a trace: narrow where an EPSP rises, wide where it decays.

The PyNN process runs this module too, on Python 3.10 and with NumPy alone.
"""

import numpy as np

from dendrotune.arrays import Floats

EDGES: Floats = np.array([0, 1, 2, 4, 6, 9, 13, 18, 24, 32, 42, 55, 72, 93, 120], dtype=float)
"""In µs after the spike. Stored traces rely on them."""
WIDTHS: Floats = np.diff(EDGES)
BINS = len(WIDTHS)
_OVERHANG = 0.1
"""The share of a bin that may lie outside the samples."""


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
