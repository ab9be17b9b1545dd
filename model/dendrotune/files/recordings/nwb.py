"""NWB 2 files, as HDF5. neo's reader cannot leave samples in the file, and ignores sweeps."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.recordings.signal import (
    FEWEST_SAMPLES,
    Series,
    Signal,
    check_count,
    converted,
)


def read(path: Path) -> Iterator[Series]:
    file = h5py.File(path, "r")
    if not _text(file.attrs.get("nwb_version", "")).startswith("2"):
        raise InputError("is an HDF5 file, but not of NWB version 2")
    folders = [file[name] for name in ("acquisition", "stimulus/presentation") if name in file]
    check_count(sum(map(len, folders)))
    seen: Counter[str] = Counter()
    clamped = 0
    for folder in folders:
        for name in sorted(folder, key=_natural):
            group = folder[name]
            if not isinstance(group, h5py.Group) or "data" not in group:
                continue
            if _text(group.attrs.get("neurodata_type", "")).startswith("VoltageClamp"):
                clamped += 1
                continue
            unit = _text(group["data"].attrs.get("unit", ""))
            signals = _signals(group, converted(unit)[1])
            for column, signal in enumerate(signals, start=1):
                channel = _channel(group, name, unit) + f" {column}" * (len(signals) > 1)
                sweep = int(group.attrs.get("sweep_number", seen[channel]))
                seen[channel] += 1
                yield Series(channel, unit, sweep, signal)
    if clamped and not seen:
        raise InputError("was recorded in voltage clamp; a target needs voltages in current clamp")


def _channel(group: Any, name: str, unit: str) -> str:
    """The series of one electrode are its sweeps."""
    link = group.get("electrode", getlink=True)
    if not isinstance(link, h5py.SoftLink):
        return name
    return str(link.path).rpartition("/")[2] + " current" * (converted(unit)[0] == "pA")


def _signals(group: Any, factor: float) -> list[Signal]:
    data = group["data"]
    if data.dtype.kind not in "iuf" or data.ndim not in (1, 2) or len(data) < FEWEST_SAMPLES:
        return []
    check_count(width := data.shape[1] if data.ndim == 2 else 1)
    gain = factor * float(data.attrs.get("conversion", 1))
    offset = factor * float(data.attrs.get("offset", 0))
    columns = [partial(_stored, data, column) for column in range(width)]
    if "starting_time" in group:
        step = 1000 / float(group["starting_time"].attrs["rate"])
        return [Signal(each, len(data), step, gain=gain, offset=offset) for each in columns]
    if data.size > limits.AVERAGED_SAMPLES:
        raise InputError(
            f"{group.name} has time stamps in place of a rate, and more than "
            f"{limits.AVERAGED_SAMPLES:,} samples"
        )
    times = 1000 * (group["timestamps"][:] - group["timestamps"][0])
    return [Signal.of_samples(times, gain * each(slice(None)) + offset) for each in columns]


def _stored(data: Any, column: int, span: slice) -> NDArray[Any]:
    return np.asarray(data[span] if data.ndim == 1 else data[span, column])


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
