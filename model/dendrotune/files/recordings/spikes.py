"""Finds action potentials by their shape, since an amplifier's offset may hide their level."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dendrotune.files.recordings.signal import Envelope, Signal

_SHAPES = ((2.0, 30.0), (10.0, 50.0))
"""Within so many ms a spike rises by so many mV, and within twice that time it loses half."""
_GLITCH_MS = 0.15
"""One sample that is briefer than this is no spike."""


def first_spike(
    signal: Signal, envelope: Envelope, ignored: Sequence[tuple[float, float]]
) -> float | None:
    """The time of the first spike in ms. Only blocks that have room for one are read."""
    spread = np.fmax.reduce(envelope.highs) - np.fmin.reduce(envelope.lows)
    for rise_ms, height in _SHAPES:
        if not spread > height:
            break
        rise = max(1, round(rise_ms / signal.step_ms))
        for block in _possible_blocks(envelope, rise, height):
            first = max(block * envelope.block - rise, 0)
            values = signal.values(
                first, min((block + 1) * envelope.block + 2 * rise, signal.length)
            )
            before, top, after = values[: -3 * rise], values[rise : -2 * rise], values[3 * rise :]
            if signal.step_ms < _GLITCH_MS:
                top = np.minimum(top, values[rise + 1 :][: len(top)])
            is_top = (top - before > height) & (top - after > height / 2)
            tops = first + rise + np.flatnonzero(is_top)
            times = signal.start_ms + signal.step_ms * tops
            for start, end in ignored:
                times = times[(times < start) | (times > end)]
            if len(times):
                return float(times[0])
    return None


def _possible_blocks(envelope: Envelope, rise: int, height: float) -> list[int]:
    count = len(envelope.lows)
    reach = min(-(-2 * rise // envelope.block), count)
    lowest = sliding_window_view(np.pad(envelope.lows, reach, "edge"), reach + 1).min(axis=1)
    rises, falls = envelope.highs - lowest[:count], envelope.highs - lowest[reach:]
    return np.flatnonzero((rises > height) & (falls > height / 2)).tolist()
