"""NWB 2 files, as HDF5. neo's reader cannot leave samples in the file, and ignores sweeps.

A file may hold thousands of series, and h5py's low-level calls open them twice as fast.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5r, h5s, h5t
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.recordings.signal import (
    Series,
    Signal,
    check_count,
    converted,
)

_RECORDINGS = "general/intracellular_ephys/intracellular_recordings"
_SWEEPS = "general/intracellular_ephys/simultaneous_recordings"
_IN_VOLTAGE_CLAMP = {"acquisition": "pA", "stimulus/presentation": "mV"}
"""The unit that an electrode's series has in voltage clamp, by its folder."""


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


def read(path: Path) -> Iterator[Series]:
    file = h5py.File(path, "r")
    if not re.match("(NWB-)?2", _text(file.attrs.get("nwb_version", ""))):
        raise InputError("is an HDF5 file, but not of NWB version 2")
    folders = {name: file[name] for name in _IN_VOLTAGE_CLAMP if name in file}
    check_count(sum(map(len, folders.values())))
    found = {
        group: (place, _traces(name, group))
        for place, folder in folders.items()
        for name, group in _series_in(folder)
    }
    paired, listed = _in_table(file, {group: own for group, (_, own) in found.items()})
    placed = [("acquisition", trace) for trace in paired]
    placed += [
        (place, x) for group, (place, own) in found.items() if group not in listed for x in own
    ]
    traces = [x for place, x in placed if not (x.electrode and x.unit == _IN_VOLTAGE_CLAMP[place])]
    if placed and not traces:
        raise InputError("was recorded in voltage clamp; a target needs voltages in current clamp")
    return in_sweeps(traces)


def _in_table(file: Any, known: dict[Any, list[Trace]]) -> tuple[list[Trace], set[Any]]:
    """The responses in the table of recordings, with their stimuli, and the groups of both."""
    if f"{_RECORDINGS}/responses/response" not in file:
        return [], set()
    rows = [file[f"{_RECORDINGS}/{x}"] for x in ("responses/response", "stimuli/stimulus")]
    check_count(len(rows[0]))
    listed = set()

    def part(first: int, count: int, reference: Any) -> Trace | None:
        """The stretch of a series that a cell of the table names. -1 stands for none."""
        if first < 0:
            return None
        listed.add(group := h5r.dereference(reference, file.id))
        traces = known[group] if group in known else _traces("stimulus", group)
        if not traces or count < limits.FEWEST_SAMPLES:
            return None
        signal = traces[0].signal
        if count < signal.length and group.links.exists(b"starting_time"):
            signal = signal.part(int(first), min(int(first + count), signal.length))
        return replace(traces[0], signal=signal, is_in_table=True)

    responses = []
    numbers = _simultaneous(file)
    for row, cells in enumerate(zip(rows[0][:], rows[1][:], strict=True)):
        response, stimulus = (part(*cell) for cell in cells)
        if response:
            if stimulus and stimulus.unit == "pA":
                stimulus = replace(stimulus, channel=f"{response.channel} current")
                response = replace(response, stimulus=stimulus)
            responses.append(replace(response, number=numbers.get(row, response.number)))
    return responses, listed


def _simultaneous(file: Any) -> dict[int, int]:
    """The sweep of each row of the recordings, if a table groups all of them into sweeps."""
    if f"{_SWEEPS}/recordings_index" not in file:
        return {}
    rows, ends = file[f"{_SWEEPS}/recordings"][:], file[f"{_SWEEPS}/recordings_index"][:]
    sweeps = np.searchsorted(ends, np.arange(len(rows)), side="right")
    numbers = dict(zip(rows.tolist(), sweeps.tolist(), strict=True))
    return numbers if len(numbers) == len(file[f"{_RECORDINGS}/id"]) else {}


def _traces(name: str, group: Any) -> list[Trace]:
    """A series, or each of its columns."""
    data = h5py.Dataset(h5d.open(group, b"data"), readonly=True)
    stated = _text(data.attrs.get("unit", ""))
    unit, factor = converted(stated)
    electrode = _electrode(group)
    stem = f"{electrode} current" if electrode and unit == "pA" else electrode or name
    number = _number(group, b".", b"sweep_number", np.nan)
    sweep = None if np.isnan(number) else int(number)
    signals = _signals(group, data, factor)
    return [
        Trace(f"{stem} {column}" if len(signals) > 1 else stem, stated, signal, sweep, electrode)
        for column, signal in enumerate(signals, start=1)
    ]


def _series_in(folder: Any) -> Iterator[tuple[str, Any]]:
    """The groups that hold data, with their names, in the order of the numbers in these."""
    for name in sorted(folder, key=_natural):
        group = h5o.open(folder.id, name.encode())
        if isinstance(group, h5g.GroupID) and group.links.exists(b"data"):
            yield name, group


def _electrode(group: Any) -> str:
    """The name of a series' electrode, if it has one. An electrode's series are its sweeps."""
    links = group.links
    if links.exists(b"electrode") and links.get_info(b"electrode").type == h5l.TYPE_SOFT:
        return _text(links.get_val(b"electrode")).rpartition("/")[2]
    return ""


def _signals(group: Any, data: Any, factor: float) -> list[Signal]:
    length, *widths = data.shape or (0,)
    if data.dtype.kind not in "iuf" or widths[1:] or length < limits.FEWEST_SAMPLES:
        return []
    check_count(sum(widths))
    gain = factor * _number(data.id, b".", b"conversion", 1)
    offset = factor * _number(data.id, b".", b"offset", 0)
    columns = (
        [partial(_column, data, k) for k in range(widths[0])] if widths else [data.__getitem__]
    )
    if group.links.exists(b"starting_time"):
        step = 1000 / _number(group, b"starting_time", b"rate", np.nan)
        start = np.empty((stored := h5d.open(group, b"starting_time")).shape)
        stored.read(h5s.ALL, h5s.ALL, start, h5t.NATIVE_DOUBLE)
        start_ms = 1000 * float(np.nan_to_num(start).item())
        return [Signal(each, length, step, start_ms, gain, offset) for each in columns]
    if data.size > limits.AVERAGED_SAMPLES:
        raise InputError(
            f"{data.name} has time stamps in place of a rate, and more than "
            f"{limits.AVERAGED_SAMPLES:,} samples"
        )
    times = 1000 * h5py.Group(group)["timestamps"][:]
    return [Signal.of_samples(times, gain * x(slice(None)) + offset) for x in columns]


def _column(data: Any, column: int, span: slice) -> NDArray[Any]:
    return np.asarray(data[span, column])


def _number(place: Any, member: bytes, name: bytes, default: float) -> float:
    """An attribute of a member of `place`, or with "." its own. The member is not opened."""
    if not h5a.exists(place, name, obj_name=member):
        return default
    attribute = h5a.open(place, name, obj_name=member)
    value = np.empty(attribute.shape)
    attribute.read(value, h5t.NATIVE_DOUBLE)
    return float(value.item())


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
