"""Finds action potentials by their shape, since an amplifier's offset may hide their level."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dendrotune.arrays import Floats
from dendrotune.targets.recordings.signal import Envelope, Signal
from dendrotune.targets.tables.epsp import SD_PER_MAD

_SHAPES = ((2.0, 30.0), (10.0, 50.0))
"""Within so many ms a spike rises by so many mV, and within twice that time it loses half."""
_GLITCH_MS = 0.15
"""One sample that is briefer than this is no spike."""
APPROACH_MS = 5.0
"""For so long before a spike, the membrane is already active."""
_SAME_SPIKE_MS = 3.0
_LONGEST_RECOVERY_MS = 300.0
_RECOVERED_MV = 0.3
_RECOVERY_BLOCKS = 30
_PROMINENCE_MV, _PROMINENCE_MS = 25.0, 16.0
"""In a train, a peak is a spike if it stands out by so much, within a window of that width."""


def first_spike(
    signal: Signal, envelope: Envelope, ignored: Sequence[tuple[float, float]]
) -> float | None:
    """The time of a sweep's first sharp spike in ms, or else of its first broad one."""
    return next(spike_times(signal, envelope, ignored), None)


def spike_times(
    signal: Signal, envelope: Envelope, ignored: Sequence[tuple[float, float]]
) -> Iterator[float]:
    """The sharp spikes in ms, and then the broad ones. Only blocks with room for one are read."""
    spread = np.fmax.reduce(envelope.highs) - np.fmin.reduce(envelope.lows)
    found = np.empty(0)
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
            for time in times[np.diff(times, prepend=-np.inf) > _SAME_SPIKE_MS]:
                if not (np.abs(found - time) < max(_SAME_SPIKE_MS, rise_ms)).any():
                    found = np.append(found, time)
                    yield float(time)


def peak_times(signal: Signal, ignored: Sequence[tuple[float, float]] = ()) -> Floats:
    """When each spike of a sweep peaks, in ms. It resolves bursts, and spikes that shrink."""
    from scipy.signal import find_peaks

    values, step = signal.values(0, signal.length), signal.step_ms
    peaks, _ = find_peaks(
        values,
        height=np.nanmin(values) + _PROMINENCE_MV,
        distance=max(1, 1 / step),
        prominence=_PROMINENCE_MV,
        wlen=max(3, round(_PROMINENCE_MS / step)),
        width=_GLITCH_MS / step,
    )
    times = signal.start_ms + step * peaks
    for start, end in ignored:
        times = times[(times < start) | (times > end)]
    return np.asarray(times)


def recovery(signal: Signal, spike_ms: float, until_ms: float) -> float:
    """When a spike's after-potential is over. That is `until_ms` if the voltage does not settle."""
    until_ms = min(until_ms, spike_ms + _LONGEST_RECOVERY_MS)
    first, end = (round((x - signal.start_ms) / signal.step_ms) for x in (spike_ms, until_ms))
    block = (end - first) // _RECOVERY_BLOCKS
    if block < 1:
        return float(until_ms)
    first = end - block * _RECOVERY_BLOCKS
    means = signal.values(first, end).reshape(-1, block).mean(axis=1)
    last = means[-_RECOVERY_BLOCKS // 3 :]
    noise = SD_PER_MAD * np.median(np.abs(np.diff(last, 2))) / np.sqrt(6)
    is_off = np.abs(means - np.median(last[-3:])) > max(_RECOVERED_MV, 5 * noise)
    unsettled = int(np.flatnonzero(is_off).max(initial=0)) + 1
    if unsettled > len(means) - len(last):
        return float(until_ms)
    return signal.time_of(first + unsettled * block)


def _possible_blocks(envelope: Envelope, rise: int, height: float) -> list[int]:
    count = len(envelope.lows)
    reach = min(-(-2 * rise // envelope.block), count)
    lowest = sliding_window_view(np.pad(envelope.lows, reach, "edge"), reach + 1).min(axis=1)
    rises, falls = envelope.highs - lowest[:count], envelope.highs - lowest[reach:]
    return np.flatnonzero((rises > height) & (falls > height / 2)).tolist()
