"""Round ranges and ticks for axes. Round ones seldom move while a search goes on."""

import math
from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Floats

Ticks = list[tuple[float, str]]
Span = tuple[float, float]
LOG_FLOOR = 1e-6
"""Where a logarithmic axis shows zero."""


def round_step(span: float, most: float) -> float:
    """The least 1, 2 or 5 times a power of ten that cuts `span` into `most` parts or fewer."""
    least = max(span, 1e-12) / max(most, 1)
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)


def linear_ticks(low: float, high: float, most: float, whole: bool = False) -> Ticks:
    step = max(round_step(high - low, most), 1 if whole else 0)
    values = (step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1))
    return [(value, f"{value:.8g}") for value in values]


def log_ticks(low: float, high: float, most: float) -> Ticks:
    """Ticks for a logarithmic axis, whose bounds and positions are base-10 logarithms."""
    low, high = max(low, -30), min(high, 30)
    if high - low < 0.7:
        found = linear_ticks(10**low, 10**high, most)
        return [(math.log10(value), text) for value, text in found if value > 0]
    per_decade = most / (high - low)
    factors = next((each for each in ((1, 2, 5), (1, 3)) if len(each) <= per_decade), (1,))
    stride = math.ceil((high - low) / max(most, 1))
    decades = (d for d in range(math.floor(low), math.ceil(high) + 1) if d % stride == 0)
    values = (factor * 10.0**decade for decade in decades for factor in factors)
    return [(math.log10(v), _short(v)) for v in values if low <= math.log10(v) <= high]


def _short(value: float) -> str:
    return f"{value:g}" if value >= 1e-3 else f"{value:.0e}".replace("e-0", "e-")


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
