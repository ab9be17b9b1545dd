"""NWB 2 files, as HDF5. neo's reader cannot leave samples in the file, and ignores sweeps.

A file may hold thousands of series, and h5py's low-level calls open them twice as fast.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5r, h5s, h5t
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.targets.recordings.nwb_sweeps import Trace, in_sweeps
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
