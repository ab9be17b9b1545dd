"""Ranges for axes. Round ones seldom move while a search goes on."""

import math
from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Floats
from dendrotune_desktop.plots.axis import round_step

Span = tuple[float, float]
LOG_FLOOR = 1e-6
"""Where a logarithmic axis shows zero."""


def rounded_up(value: float, most_steps: int) -> float:
    """The next multiple of a round step, of which it takes no more than `most_steps`."""
    step = round_step(value, most_steps)
    return float(np.ceil(value / step) * step)


def rounded_top(*heights: Floats | float) -> float:
    """The end of a linear axis, a little above all heights and above 1."""
    highest = np.nanmax(np.concatenate([np.ravel(each) for each in (*heights, 1.0)]))
    return rounded_up(1.04 * float(highest), 8)


def log_span(values: Sequence[Floats | float]) -> Span:
    """The half decades that hold all values."""
    known = np.concatenate([np.ravel(each) for each in [*values, np.nan]])
    logs = np.log10(np.maximum(known[np.isfinite(known)], LOG_FLOOR))
    if not len(logs):
        return 0.01, 100
    return 10 ** (math.floor(2 * logs.min() - 0.1) / 2), 10 ** (math.ceil(2 * logs.max() + 0.1) / 2)
