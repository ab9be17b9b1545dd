"""NWB 2 files, as HDF5. neo's reader cannot leave samples in the file, and ignores sweeps.

A file may hold thousands of series, and h5py's low-level calls open them twice as fast.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5t
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.recordings.signal import (
    Series,
    Signal,
    check_count,
    converted,
)

_IN_VOLTAGE_CLAMP = {"acquisition": "pA", "stimulus/presentation": "mV"}
"""The unit that an electrode's series has in voltage clamp, by its folder."""


def read(path: Path) -> Iterator[Series]:
    file = h5py.File(path, "r")
    if not _text(file.attrs.get("nwb_version", "")).startswith("2"):
        raise InputError("is an HDF5 file, but not of NWB version 2")
    folders = {name: file[name] for name in _IN_VOLTAGE_CLAMP if name in file}
    check_count(sum(map(len, folders.values())))
    seen: Counter[str] = Counter()
    is_clamped = False
    for place, folder in folders.items():
        for name, group in _series_in(folder):
            data = h5py.Dataset(h5d.open(group, b"data"), readonly=True)
            stated = _text(data.attrs.get("unit", ""))
            unit, factor = converted(stated)
            electrode = _electrode(group)
            if electrode and unit == _IN_VOLTAGE_CLAMP[place]:
                is_clamped = True
                continue
            stem = f"{electrode} current" if electrode and unit == "pA" else electrode or name
            signals = _signals(group, data, factor)
            for column, signal in enumerate(signals, start=1):
                channel = f"{stem} {column}" if len(signals) > 1 else stem
                sweep = int(_number(group, b".", b"sweep_number", seen[channel]))
                seen[channel] += 1
                yield Series(channel, stated, sweep, signal)
    if is_clamped and not seen:
        raise InputError("was recorded in voltage clamp; a target needs voltages in current clamp")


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
        return [Signal(each, length, step, gain=gain, offset=offset) for each in columns]
    if data.size > limits.AVERAGED_SAMPLES:
        raise InputError(
            f"{data.name} has time stamps in place of a rate, and more than "
            f"{limits.AVERAGED_SAMPLES:,} samples"
        )
    times = 1000 * h5py.Group(group)["timestamps"][:]
    return [Signal.of_samples(times - times[0], gain * x(slice(None)) + offset) for x in columns]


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
