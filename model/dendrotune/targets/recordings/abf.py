"""Axon's binary files: their recorded channels, and the current that their protocol commands."""

import struct
from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from neo.rawio.axonrawio import AxonRawIO, safe_decode_units
from numpy.typing import NDArray

from dendrotune.targets.recordings.signal import (
    Found,
    Polyline,
    Series,
    Signal,
    check_count,
    converted,
)

_FROM_EPOCHS = 1
_HOLDING_SHARE = 64
"""The first epoch begins after a 64th of the sweep."""
_V1_HEADER_BYTES = 6144
_V1_EPOCHS = 10
_EPOCH_KEYS = (
    "nEpochType",
    "fEpochInitLevel",
    "fEpochLevelInc",
    "lEpochInitDuration",
    "lEpochDurationInc",
)
_MOST_CYCLES = 1000
_EPISODIC = 5


class _Shape(IntEnum):
    OFF = 0
    STEP = 1
    RAMP = 2
    PULSES = 3
    TRIANGLES = 4
    COSINE = 5
    BIPHASIC = 7


class _Output(NamedTuple):
    """One of the digitiser's analog outputs. `settings` and `epochs` have neo's keys."""

    number: int
    settings: Mapping[str, Any]
    epochs: list[Mapping[str, Any]]
    has_user_list: bool
    alternates: bool = False


def _commands(
    path: Path, header: Mapping[str, Any], lengths: list[int], step_ms: float
) -> Iterator[Found]:
    """A channel for each output that commands a current, or a remark on why there is none.

    neo parses the table of epochs. Its own waveforms are all held in memory, take ramps and trains
    for steps, and include outputs that are switched off.
    """
    is_first_version = header["fFileVersionNumber"] < 2
    for output in _outputs_v1(path, header) if is_first_version else _outputs_v2(header):
        settings = output.settings
        unit = safe_decode_units(settings["DACChUnits"].strip(b"\0"))
        is_on = settings["nWaveformEnable"] and settings["nWaveformSource"]
        if converted(unit)[0] != "pA" or not is_on:
            continue
        label = settings["DACChNames"].decode("latin-1").strip("\0 ") or f"output {output.number}"
        if obstacle := _obstacle(output):
            yield f"The command of {label!r} is not read, since it {obstacle}."
            continue
        level = holding = settings["fDACHoldingLevel"]
        signals = []
        for sweep, length in enumerate(lengths):
            corners = _corners(output, sweep, length, level)
            level = corners[-1][1] if settings["nInterEpisodeLevel"] else holding
            places, levels = np.array([*corners, (corners[-1][0] + 1, level)]).T
            signals.append(Polyline.through(places, levels * converted(unit)[1], length, step_ms))
        if any(np.ptp(signal.levels) for signal in signals):
            for sweep, signal in enumerate(signals):
                yield Series(f"{label} command", unit, sweep, signal, is_command=True)


def _outputs_v2(header: Mapping[str, Any]) -> Iterator[_Output]:
    has_user_list = header["sections"]["UserListSection"]["llNumEntries"] > 0
    alternates = bool(header["protocol"]["nAlternateDACOutputState"])
    for k, settings in enumerate(header["listDACInfo"]):
        epochs = list(header["dictEpochInfoPerDAC"].get(k, {}).values())
        yield _Output(k, settings, epochs, has_user_list, alternates and k < 2)


def _outputs_v1(path: Path, header: Mapping[str, Any]) -> Iterator[_Output]:
    """neo leaves out the outputs' names and units, and the short header before version 1.6."""
    with path.open("rb") as file:
        raw = file.read(_V1_HEADER_BYTES).ljust(_V1_HEADER_BYTES, b"\0")
    is_extended = header["lDataSectionPtr"] * 512 > 2048
    for k in range(2):
        settings = {
            "DACChNames": struct.unpack_from("10s", raw, 1306 + 10 * k)[0],
            "DACChUnits": struct.unpack_from("8s", raw, 1346 + 8 * k)[0],
            "fDACHoldingLevel": struct.unpack_from("<f", raw, 1394 + 4 * k)[0],
        }
        if is_extended:
            keys = "nWaveformEnable", "nWaveformSource", "nInterEpisodeLevel"
            settings |= {key: header[key][k] for key in keys}
            table = [header[key].reshape(2, _V1_EPOCHS)[k].tolist() for key in _EPOCH_KEYS]
            has_user_list = any(struct.unpack_from("<4h", raw, 3360))
        else:
            source, active, keeps_level, *fields = struct.unpack_from("<3h10h20f20h", raw, 1438)
            settings |= {"nWaveformEnable": active == k, "nWaveformSource": source}
            settings["nInterEpisodeLevel"] = keeps_level
            table = [fields[x : x + _V1_EPOCHS] for x in range(0, len(fields), _V1_EPOCHS)]
            has_user_list = any(struct.unpack_from("<h", raw, 1966))
        epochs = [dict(zip(_EPOCH_KEYS, row, strict=True)) for row in zip(*table, strict=True)]
        yield _Output(k, settings, list(epochs), has_user_list)


def _obstacle(output: _Output) -> str:
    if output.settings["nWaveformSource"] != _FROM_EPOCHS:
        return "comes from a separate stimulus file"
    if output.has_user_list:
        return "may be changed by a user list"
    for epoch in output.epochs:
        shape, period = epoch["nEpochType"], epoch.get("lEpochPulsePeriod", 0)
        if shape not in list(_Shape):
            return "has an epoch of an unknown shape"
        if shape > _Shape.RAMP and not 0 <= epoch["lEpochInitDuration"] <= _MOST_CYCLES * period:
            return f"has a train without a period, or of more than {_MOST_CYCLES:,} cycles"
    return ""


def _corners(output: _Output, sweep: int, length: int, level: float) -> list[tuple[float, float]]:
    """The samples and levels between which a sweep's command is straight, until its epochs end."""
    first = length // _HOLDING_SHARE
    corners: list[tuple[float, float]] = [(-2, level), (first - 1, level)]
    if output.alternates:
        if sweep % 2 != output.number:
            return corners
        sweep //= 2
    for epoch in output.epochs:
        duration = epoch["lEpochInitDuration"] + sweep * epoch["lEpochDurationInc"]
        duration = min(duration, _MOST_CYCLES * length)
        if epoch["nEpochType"] == _Shape.OFF or duration <= 0 or first >= length:
            continue
        before, level = corners[-1][1], epoch["fEpochInitLevel"] + sweep * epoch["fEpochLevelInc"]
        corners += [(first + k, y) for k, y in _epoch_corners(epoch, duration, before, level)]
        first += duration
    return corners


def _epoch_corners(
    epoch: Mapping[str, Any], duration: int, before: float, level: float
) -> list[tuple[float, float]]:
    shape = epoch["nEpochType"]
    if shape in (_Shape.STEP, _Shape.RAMP):
        return [(0, level if shape == _Shape.STEP else before), (duration - 1, level)]
    period = max(epoch["lEpochPulsePeriod"], 1)
    width = min(epoch["lEpochPulseWidth"], period)
    half = width // 2
    phases = np.linspace(0, 1, 64, endpoint=False)
    cycle = {
        _Shape.PULSES: [(0, 1), (width - 1, 1), (width, 0)],
        _Shape.TRIANGLES: [(0, 0), (width - 1, 1), (width, 1)],
        _Shape.COSINE: list(zip((period - 1) * phases, np.sin(np.pi * phases) ** 2, strict=True)),
        _Shape.BIPHASIC: [(0, 1), (half - 1, 1), (half, -1), (width - 1, -1), (width, 0)],
    }[shape]
    starts = range(0, min(duration, _MOST_CYCLES * period), period)
    train = [(start + k, y) for start in starts for k, y in [*cycle, (period - 1, 0)]]
    within = [(k, before + y * (level - before)) for k, y in train if k < duration - 1]
    return [*within, (duration - 1, before)]


def read(path: Path) -> Iterator[Found]:
    reader = AxonRawIO(str(path))
    reader.parse_header()
    header, channels = reader._axon_info, reader.header["signal_channels"]
    is_episodic = header.get("protocol", header)["nOperationMode"] == _EPISODIC
    lengths = [int(reader.get_signal_size(0, k, 0)) for k in range(reader.segment_count(0))]
    episodes = int(header["lActualEpisodes"]) if is_episodic else 1
    check_count(len(channels) * max(len(lengths), episodes))
    # neo sees one long sweep in a file that has no table of its episodes.
    if len(lengths) == 1 and episodes > 1 and lengths[0] % episodes == 0:
        lengths = [lengths[0] // episodes] * episodes
    layout = reader.get_analogsignal_buffer_description(0, 0, "0")
    row = np.dtype((layout["dtype"], (len(channels),)))
    names = [str(name) for name in channels["name"]]
    step_ms = 1000 / float(channels["sampling_rate"][0])

    def stored(rows: range, place: int, span: slice) -> NDArray[Any]:
        """Reads past neo, which would keep the file open once for each sweep."""
        wanted = rows[span]
        offset = int(layout["file_offset"]) + wanted.start * row.itemsize
        return np.fromfile(path, row, len(wanted), offset=offset)[:, place]

    for sweep, (length, end) in enumerate(zip(lengths, np.cumsum(lengths).tolist(), strict=True)):
        for place, (name, channel) in enumerate(zip(names, channels, strict=True)):
            unit = str(channel["units"])
            factor = converted(unit)[1]
            signal = Signal(
                partial(stored, range(end - length, end), place),
                length,
                step_ms,
                gain=factor * float(channel["gain"]),
                offset=factor * float(channel["offset"]),
            )
            is_telling = name and names.count(name) == 1
            yield Series(name if is_telling else f"channel {place + 1}", unit, sweep, signal)
    if is_episodic:
        yield from _commands(path, header, lengths, step_ms)
