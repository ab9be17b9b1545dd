"""When the chip's inputs fire. Times are in µs."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.observe.traces import BASELINE_US, WINDOW_US

_FEWEST_SLOTS = 5
"""An input fires once a millisecond at most, as in the paper, so that its EPSP can fade."""
_LONGEST_RUN_US = 64_000
"""Sample times are float32 milliseconds, which blur in long runs."""


class Run(NamedTuple):
    spike_times: Floats
    """(input, spike)"""
    duration: float


def runs(inputs: int, spikes: int) -> list[Run]:
    """The inputs take turns, a window apart. Many spikes are spread over several runs."""
    period = WINDOW_US * max(inputs, _FEWEST_SLOTS)
    slots = BASELINE_US + WINDOW_US * np.arange(inputs, dtype=float)[:, None]
    most = _LONGEST_RUN_US // period
    counts = [min(most, spikes - done) for done in range(0, spikes, most)]
    spike_times = [slots + period * np.arange(count) for count in counts]
    return [Run(times, float(times.max()) + WINDOW_US) for times in spike_times]
