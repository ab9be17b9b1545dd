"""Cuts off the zeros with which programs fill a sweep that ended early."""

from collections.abc import Sequence

import numpy as np

from dendrotune import limits
from dendrotune.targets.recordings.signal import SAMPLES_AT_ONCE, Series, Signal, converted
from dendrotune.text import listed

_SAME_MV = 1e-4
_JUMP_MV = (3, 250)
"""A membrane does not fall to zero by more than the first in a sample; a trigger by the second."""


def without_padding(series: Sequence[Series]) -> tuple[list[Series], list[str]]:
    """The series up to where their sweep's voltage ends, and a remark on any that were cut."""
    kept = list(series)
    ends: dict[int, float] = {}
    for k, each in enumerate(series):
        is_voltage = converted(each.stated_unit)[0] == "mV"
        if is_voltage and (length := _recorded_length(each.signal)) < each.signal.length:
            kept[k] = each._replace(signal=each.signal.part(0, length))
            ends[each.sweep] = max(each.signal.time_of(length), ends.get(each.sweep, -np.inf))
    for k, each in enumerate(series):
        if each.sweep in ends and converted(each.stated_unit)[0] == "pA":
            length = round((ends[each.sweep] - each.signal.start_ms) / each.signal.step_ms)
            if limits.FEWEST_SAMPLES <= length < each.signal.length:
                kept[k] = each._replace(signal=each.signal.part(0, length))
    sweeps = sorted({each.sweep for each in series})
    places = [
        f"from {ends[sweep]:.7g} ms" + (f" in sweep {number}" if len(sweeps) > 1 else "")
        for number, sweep in enumerate(sweeps, start=1)
        if sweep in ends
    ]
    return kept, [f"Cut off the zeros at the end, {listed(places, 4)}."] if places else []


def _recorded_length(signal: Signal) -> int:
    filler = signal.values(signal.length - 1, signal.length)[0]
    if not min(abs(filler), abs(filler - signal.offset)) < _SAME_MV:
        return signal.length
    if abs(signal.values(0, 1)[0] - filler) < _SAME_MV:
        return signal.length
    for end in range(signal.length, 0, -SAMPLES_AT_ONCE):
        first = max(end - SAMPLES_AT_ONCE, 0)
        sizes = np.abs(signal.values(first, end) - filler)
        if len(recorded := np.flatnonzero(sizes > _SAME_MV)):
            length = first + int(recorded[-1]) + 1
            is_cut = _JUMP_MV[0] < sizes[recorded[-1]] < _JUMP_MV[1]
            return length if is_cut and length >= limits.FEWEST_SAMPLES else signal.length
    return signal.length
