"""Axon's binary files. neo parses their headers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from neo.rawio.axonrawio import AxonRawIO
from numpy.typing import NDArray

from dendrotune.targets.recordings.abf_command import commands
from dendrotune.targets.recordings.signal import Found, Series, Signal, check_count, converted

_EPISODIC = 5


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
        yield from commands(path, header, lengths, step_ms)
