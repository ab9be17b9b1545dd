"""Prepares sweeps of fluctuating current for a fit, and tells how well the cell repeats itself."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.features.spikes import coincidence_factor
from dendrotune.targets.firing.trace_fit import BIN_MS, WINDOW_MS, Traces
from dendrotune.targets.recordings.choices import Choices
from dendrotune.targets.recordings.recording import Channel
from dendrotune.targets.recordings.signal import Signal

_LONGEST_MS = 20_000.0
"""Of all sweeps together. The rest of a longer recording is not read."""
_LEAD_IN_MS, _TAIL_MS = 300.0, 20.0
_TESTED_SHARE = 0.3
_FEWEST_SPIKES = (25, 10)
"""To fit, and to test."""
_SAME_CURRENT = 0.98


def joined(
    site: Channel, current: Channel, spikes: Mapping[int, Floats], choices: Choices
) -> Traces:
    """The sweeps that are held out test the fit, or else the end of every sweep does."""
    held = spikes.keys() & choices.held_out
    parts, start = [], 0.0
    for k in sorted(spikes, key=lambda k: k not in held):
        voltage, injected = site.signals[k], current.signals[k]
        room = _LONGEST_MS / 2 if k in held else _LONGEST_MS
        first = max(voltage.start_ms, injected.start_ms, spikes[k][0] - _LEAD_IN_MS)
        end = min(voltage.end_ms, injected.end_ms, spikes[k][-1] + _TAIL_MS, first + room - start)
        if end - first < 2 * _TAIL_MS or end < spikes[k][0] + _TAIL_MS:
            continue
        edges = np.arange(first, end, BIN_MS)
        pa, mv, times = _binned(injected, edges), _binned(voltage, edges), edges[1:]
        is_used = (times > spikes[k][0] - _TAIL_MS) & np.isfinite(pa + mv)
        for since, until in choices.ignore_ms:
            is_used &= (times < since) | (times > until)
        is_late = times > end - _TESTED_SHARE * (end - spikes[k][0])
        is_tested = np.full(len(times), k in held) if held else is_late
        own = spikes[k][(spikes[k] >= first) & (spikes[k] < edges[-1])] - first + start
        mv = np.nan_to_num(mv, nan=np.nanmedian(mv))
        parts.append((np.nan_to_num(pa), mv, own, is_used & ~is_tested, is_used & is_tested))
        start += BIN_MS * len(times)
    counts = [0, 0]
    if parts:
        traces = Traces(*map(np.concatenate, zip(*parts, strict=True)))
        counts = [len(traces.within(traces.spikes_ms, x)) for x in traces[-2:]]
    if counts[0] < _FEWEST_SPIKES[0] or counts[1] < _FEWEST_SPIKES[1]:
        raise InputError(
            f"the fluctuating current gives {counts[0]} spikes to fit and {counts[1]} to test the "
            f"fit, which needs {_FEWEST_SPIKES[0]} and {_FEWEST_SPIKES[1]}"
        )
    return traces


def repeatability(current: Channel, spikes: Mapping[int, Floats]) -> float | None:
    """The mean coincidence factor of successive sweeps that have the same current, if any do."""
    factors = []
    for one, other in pairwise(spikes):
        first, end = min(spikes[one][0], spikes[other][0]), max(spikes[one][-1], spikes[other][-1])
        edges = np.arange(first, min(end, first + _LONGEST_MS), BIN_MS)
        a, b = (_binned(current.signals[k], edges) for k in (one, other))
        if np.mean((a - b) ** 2) < 2 * (1 - _SAME_CURRENT) * np.var(a):
            factors.append(coincidence_factor(spikes[one], spikes[other], WINDOW_MS, end - first))
    return float(np.mean(factors)) if factors else None


def _binned(signal: Signal, edges: Floats) -> Floats:
    """The means between the edges."""
    each = max(1, round(BIN_MS / signal.step_ms))
    times = edges[0] + BIN_MS / each * np.arange(each * (len(edges) - 1))
    return np.asarray(signal.at(times).reshape(-1, each).mean(axis=1))
