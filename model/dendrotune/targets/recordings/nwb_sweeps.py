"""Sorts the series of an NWB file into sweeps, each of which counts time from its response."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.recordings.signal import Series, Signal, converted


@dataclass(frozen=True, eq=False)
class Trace:
    """A series whose signal counts time from the start of the session."""

    channel: str
    stated_unit: str
    signal: Signal
    number: int | None
    """What the file calls its sweep. Several protocols may each count from 0."""
    electrode: str
    is_in_table: bool = False
    stimulus: "Trace | None" = None
    """What the table of recordings pairs it with."""

    @property
    def unit(self) -> str:
        return converted(self.stated_unit)[0]

    @property
    def is_stimulus(self) -> bool:
        return bool(self.electrode) and self.unit == "pA"


def in_sweeps(traces: Sequence[Trace]) -> Iterator[Series]:
    pools: dict[int | None, list[Trace]] = defaultdict(list)
    for trace in traces:
        pools[trace.number].append(trace)
    sweeps = [sweep for key in sorted(pools, key=lambda x: x or 0) for sweep in _sweeps(pools[key])]
    if len(sweeps) > len(pools) and None not in pools:
        sweeps.sort(key=lambda sweep: sweep[0].signal.start_ms)
    for sweep in sweeps:
        sweep += [each.stimulus for each in sweep if each.stimulus]
    # A stimulus that is used again keeps its time, which then says nothing of this sweep.
    origins = defaultdict(set)
    for sweep in sweeps:
        for each in sweep:
            origins[each.channel, each.signal.start_ms].add(sweep[0].signal.start_ms)
    for k, sweep in enumerate(sweeps):
        response = replace(sweep[0].signal, start_ms=0.0)
        for each in sweep:
            start = each.signal.start_ms
            signal = replace(each.signal, start_ms=round(start - sweep[0].signal.start_ms, 6))
            if len(origins[each.channel, start]) > 1 or _overlap(signal, response) <= 0:
                signal = replace(signal, start_ms=0.0)
            if each.is_stimulus:
                signal = _throughout(signal, response)
            yield Series(each.channel, each.stated_unit, k, signal)


def _sweeps(pool: list[Trace]) -> list[list[Trace]]:
    """The sweeps among traces of one number. Each begins with its response."""
    channels: dict[str, list[Trace]] = defaultdict(list)
    for trace in pool:
        channels[trace.channel].append(trace)
    leading, *others = sorted(channels.values(), key=lambda x: (x[0].unit != "mV", -len(x)))
    sweeps = [[each] for each in leading]
    for traces in others:
        is_stimulus = traces[0].is_stimulus
        free = [x for x in sweeps if not (is_stimulus and x[0].is_in_table)]
        if not free:
            continue
        places = _by_time(traces, [x[0] for x in free])
        if places is None and is_stimulus and len(traces) != len(free):
            raise InputError(
                f"the stimuli ({len(traces)}) and responses ({len(free)}) of "
                f"{traces[0].electrode!r:.40} cannot be paired: no table of recordings, sweep "
                "number or starting time tells which belong together"
            )
        for trace, place in zip(traces, places or range(len(traces)), strict=True):
            if place is not None and place < len(free):
                free[place].append(trace)
            elif not is_stimulus:
                sweeps.append([trace])
    return sweeps


def _by_time(traces: list[Trace], responses: list[Trace]) -> list[int | None] | None:
    """The response during which each trace runs, unless the times do not tell."""
    if len(traces) == len(responses) == 1:
        return [0]
    starts, ends = np.array([(x.signal.start_ms, x.signal.end_ms) for x in responses]).T
    if len(set(starts)) < len(starts):
        return None
    places: list[int | None] = []
    for trace in traces:
        first, last = trace.signal.start_ms, trace.signal.end_ms
        overlaps = np.minimum(ends, last) - np.maximum(starts, first)
        places.append(int(overlaps.argmax()) if overlaps.max() > 0 else None)
    uses = Counter(place for place in places if place is not None)
    return places if set(uses.values()) == {1} else None


def _overlap(a: Signal, b: Signal) -> float:
    return min(a.end_ms, b.end_ms) - max(a.start_ms, b.start_ms)


def _throughout(stimulus: Signal, response: Signal) -> Signal:
    """Continues a stimulus that is shorter than its response, at its level of rest."""
    before = max(round(stimulus.start_ms / stimulus.step_ms), 0)
    after = max(int((response.end_ms - stimulus.end_ms) / stimulus.step_ms + 1e-6), 0)
    if not (before or after):
        return stimulus
    _, _, lows, highs = stimulus.envelope(1)
    edges = [stimulus.values(k, k + 1)[0] for k in (0, stimulus.length - 1)]
    rest = min(edges, key=abs) if highs[0] > lows[0] else 0.0
    length = before + stimulus.length + after

    def stored(span: slice) -> Floats:
        first, end, _ = span.indices(length)
        values = np.full(end - first, rest)
        low, high = max(first, before), min(end, before + stimulus.length)
        if low < high:
            values[low - first : high - first] = stimulus.values(low - before, high - before)
        return values

    return Signal(stored, length, stimulus.step_ms, stimulus.time_of(-before))
