"""Igor's waves and packed experiments. neo's reader refuses ms, and takes no unit for seconds."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from igor2 import binarywave, packed
from igor2.record.wave import WaveRecord

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import check_size
from dendrotune.files.recordings.signal import (
    Series,
    Signal,
    check_count,
    converted,
)


def read(path: Path) -> Iterator[Series]:
    """Reads the waves over time. Columns are sweeps, as are names that differ in a last number."""
    check_size(path.stat().st_size, limits.IGOR_BYTES)
    if path.suffix.lower() == ".pxp":
        records = packed.load(str(path))[0]
        waves = [each.wave["wave"] for each in records if isinstance(each, WaveRecord)]
    else:
        waves = [binarywave.load(str(path))["wave"]]
    timed = [wave for wave in waves if _is_over_time(wave)]
    if not timed:
        raise InputError("no wave has a unit of time; give its x axis one with Igor's SetScale")
    names = [_text(wave["wave_header"]["bname"]) for wave in timed]
    seen: Counter[str] = Counter()
    for name, wave in sorted(zip(names, timed, strict=True), key=lambda x: (len(x[0]), x[0])):
        header = wave["wave_header"]
        columns = np.atleast_2d(wave["wData"].T)
        check_count(len(columns))
        unit = _text(header["dataUnits"]) or _text(wave.get("data_units", b""))
        time_unit, step, start = _x_axis(header)
        to_ms, gain = converted(time_unit)[1], converted(unit)[1]
        channel = re.sub(r"(?<=\D)_?\d+$", "", name) if len(timed) > 1 else name
        for values in columns:
            signal = Signal(values.__getitem__, len(values), step * to_ms, start * to_ms, gain)
            yield Series(channel, unit, seen[channel], signal)
            seen[channel] += 1


def _is_over_time(wave: dict[str, Any]) -> bool:
    values = np.asarray(wave["wData"])
    is_trace = (
        values.dtype.kind in "iuf"
        and values.ndim in (1, 2)
        and len(values) >= limits.FEWEST_SAMPLES
    )
    return is_trace and converted(_x_axis(wave["wave_header"])[0])[0] == "ms"


def _x_axis(header: dict[str, Any]) -> tuple[str, float, float]:
    """The unit, step and start of a wave's x axis. Version 5 has them for each dimension."""
    if "xUnits" in header:
        return _text(header["xUnits"]), float(header["hsA"]), float(header["hsB"])
    return _text(header["dimUnits"][0]), float(header["sfA"][0]), float(header["sfB"][0])


def _text(characters: Any) -> str:
    joined = characters if isinstance(characters, bytes) else b"".join(characters)
    # The µ of UTF-8, of Windows and of the classic Mac all end in this byte.
    return joined.replace(b"\xc2\xb5", b"\xb5").decode("latin-1")
