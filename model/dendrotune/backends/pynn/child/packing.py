"""Traces as text, so that the channel survives any launcher."""

import base64
import math
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.hardware.cadc import SAMPLES, Sweeps
from dendrotune.observe.traces import TIMES, Traces

Repeat = tuple[list[str], list[list[float]]]
"""One repeat of a protocol, as it travels."""
Played = tuple[Floats, tuple[tuple[Floats, ...], ...]]
"""Voltages as (repeat, recorded site, time), and spike times by repeat and compartment."""
_RESPONSE_SAMPLES_PER_US = 10
"""The fast ADC gives each of two sites 14.5."""


def response_times(duration: float) -> Floats:
    """The even grid on which the voltages of a protocol travel."""
    return np.linspace(0, duration, math.ceil(duration * _RESPONSE_SAMPLES_PER_US) + 1)


def pack_array(values: Floats) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def unpack_arrays(packed: list[str]) -> Floats:
    """One flat row for each."""
    return np.array([np.frombuffer(base64.b64decode(text), "<f4") for text in packed], dtype=float)


def pack_repeat(voltages: Iterable[Floats], spikes: Iterable[Floats]) -> Repeat:
    """From each recorded site's voltage at `response_times`, and each compartment's spike times."""
    return list(map(pack_array, voltages)), [times.tolist() for times in spikes]


def unpack_repeats(repeats: Sequence[Repeat]) -> Played:
    voltages = np.array([unpack_arrays(packed) for packed, _ in repeats])
    return voltages, tuple(tuple(np.array(x, float) for x in spikes) for _, spikes in repeats)


def pack(traces: Traces) -> list[str]:
    """For each compartment: its average, then its trials."""
    return list(map(pack_array, np.concatenate([traces.averages[:, None], traces.trials], axis=1)))


def unpack(packed: list[str]) -> Traces:
    rows = unpack_arrays(packed).reshape(len(packed), -1, len(TIMES))
    return Traces(rows[:, 0], rows[:, 1:])


def pack_sweeps(sweeps: Sweeps) -> str:
    return base64.b64encode(zlib.compress(np.array(sweeps, "<f4").tobytes(), 1)).decode()


def unpack_sweeps(packed: str, inputs: int, spikes: int) -> Sweeps:
    values = np.frombuffer(zlib.decompress(base64.b64decode(packed)), "<f4").astype(float)
    return Sweeps(*values.reshape(2, -1, inputs, spikes, SAMPLES))
