"""Traces as text, so that the channel survives any launcher."""

import base64
import zlib

import numpy as np

from dendrotune.hardware.cadc import SAMPLES, Sweeps
from dendrotune.observe.traces import TIMES, Traces


def pack(traces: Traces) -> list[str]:
    """For each compartment: its average, then its trials."""
    rows = np.concatenate([traces.averages[:, None], traces.trials], axis=1).astype("<f4")
    return [base64.b64encode(compartment.tobytes()).decode() for compartment in rows]


def unpack(packed: list[str]) -> Traces:
    rows = np.array([np.frombuffer(base64.b64decode(text), "<f4") for text in packed], dtype=float)
    rows = rows.reshape(len(packed), -1, len(TIMES))
    return Traces(rows[:, 0], rows[:, 1:])


def pack_sweeps(sweeps: Sweeps) -> str:
    return base64.b64encode(zlib.compress(np.array(sweeps, "<f4").tobytes(), 1)).decode()


def unpack_sweeps(packed: str, inputs: int, spikes: int) -> Sweeps:
    values = np.frombuffer(zlib.decompress(base64.b64decode(packed)), "<f4").astype(float)
    return Sweeps(*values.reshape(2, -1, inputs, spikes, SAMPLES))
