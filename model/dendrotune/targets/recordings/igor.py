"""Igor's waves and packed experiments. neo's reader refuses ms, and takes no unit for seconds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from igor2 import binarywave, packed
from igor2.record.wave import WaveRecord

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import check_size
from dendrotune.targets.recordings.choices import TIME, Choices, NoInterval, time_unit
from dendrotune.targets.recordings.signal import (
    Series,
    Signal,
    channels_and_sweeps,
    check_count,
    converted,
)

_Wave = dict[str, Any]


def read(path: Path, choices: Choices) -> Iterator[Series]:
    """Reads the waves over time. Columns are sweeps, as are names that differ in a number."""
    check_size(path.stat().st_size, limits.IGOR_BYTES)
    if path.suffix.lower() == ".pxp":
        waves = dict(_waves_in(packed.load(str(path))[1]["root"], ()))
    else:
        wave = binarywave.load(str(path))["wave"]
        waves = {(_text(wave["wave_header"]["bname"]),): wave}
    traces = {place: wave for place, wave in waves.items() if _is_trace(wave)}
    timed = {place: wave for place, wave in traces.items() if _x_axis(wave)[0]}
    if timed and not (choices.interval_ms or choices.unit_of(TIME)):
        traces = timed
    if not traces:
        raise InputError("holds no wave of numbers over time")
    # The folders that all waves share tell none of them apart.
    while len({place[0] for place in traces}) == 1 and min(map(len, traces)) > 1:
        traces = {place[1:]: wave for place, wave in traces.items()}
    names = [" ".join(place) for place in traces]
    parts = channels_and_sweeps(names) if len(names) > 1 else [(names[0], 0)]
    for (channel, sweep), wave in sorted(
        zip(parts, traces.values(), strict=True), key=lambda x: (len(x[0][0]), x[0])
    ):
        columns = np.atleast_2d(wave["wData"].T)
        check_count(len(columns))
        unit = _text(wave["wave_header"]["dataUnits"]) or _text(wave.get("data_units", b""))
        step, start = _times_ms(wave, choices)
        for k, values in enumerate(columns):
            signal = Signal(values.__getitem__, len(values), step, start, converted(unit)[1])
            yield Series(channel or "wave", unit, sweep + k, signal)


def _waves_in(
    folder: dict[Any, Any], place: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], _Wave]]:
    """Each wave, after the names of its data folders and its own."""
    for name, member in folder.items():
        if isinstance(member, WaveRecord):
            yield (*place, _text(name)), member.wave["wave"]
        elif isinstance(member, dict):
            yield from _waves_in(member, (*place, _text(name)))


def _is_trace(wave: _Wave) -> bool:
    values = np.asarray(wave["wData"])
    return (
        values.dtype.kind in "iuf"
        and values.ndim in (1, 2)
        and len(values) >= limits.FEWEST_SAMPLES
        and converted(_x_axis(wave)[0])[0] in ("ms", "")
    )


def _times_ms(wave: _Wave, choices: Choices) -> tuple[float, float]:
    """The step and the start of a wave. One that was never scaled has a step of 1."""
    unit, step, start = _x_axis(wave)
    if not unit and choices.interval_ms:
        return choices.interval_ms, 0.0
    if not unit and step == 1 and not choices.unit_of(TIME):
        raise NoInterval
    to_ms = converted(unit or time_unit(choices, f"the samples are {step:g} apart"))[1]
    return step * to_ms, start * to_ms


def _x_axis(wave: _Wave) -> tuple[str, float, float]:
    """The unit, step and start. Version 5 keeps units of more than three letters apart."""
    header = wave["wave_header"]
    if "xUnits" in header:
        return _text(header["xUnits"]), float(header["hsA"]), float(header["hsB"])
    long_unit = wave["dimension_units"][: wave["bin_header"]["dimEUnitsSize"][0]]
    unit = _text(long_unit) or _text(header["dimUnits"][0])
    return unit, float(header["sfA"][0]), float(header["sfB"][0])


def _text(characters: Any) -> str:
    joined = characters if isinstance(characters, bytes) else b"".join(characters)
    return joined.decode(errors="replace")
