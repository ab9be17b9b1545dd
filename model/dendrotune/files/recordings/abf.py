"""Axon's binary files, through neo."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from neo.rawio.axonrawio import AxonRawIO
from numpy.typing import NDArray

from dendrotune.files.recordings.signal import Series, Signal, check_count, converted


def read(path: Path) -> Iterator[Series]:
    reader = AxonRawIO(str(path))
    reader.parse_header()
    channels = reader.header["signal_channels"]
    sweeps = reader.segment_count(0)
    check_count(len(channels) * sweeps)
    names = [str(name) for name in channels["name"]]

    def stored(sweep: int, place: int, span: slice) -> NDArray[Any]:
        chunk: NDArray[Any] = reader.get_analogsignal_chunk(0, sweep, span.start, span.stop, 0)
        return chunk[:, place]

    for sweep in range(sweeps):
        for place, (name, channel) in enumerate(zip(names, channels, strict=True)):
            unit = str(channel["units"])
            factor = converted(unit)[1]
            signal = Signal(
                partial(stored, sweep, place),
                int(reader.get_signal_size(0, sweep, 0)),
                1000 / float(channel["sampling_rate"]),
                gain=factor * float(channel["gain"]),
                offset=factor * float(channel["offset"]),
            )
            is_telling = name and names.count(name) == 1
            yield Series(name if is_telling else f"channel {place + 1}", unit, sweep, signal)
