"""When the chip's inputs fire. Times are in µs."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.observe.traces import BASELINE_US, WINDOW_US

LEAD_IN_US = 200
"""Since March 2026, every neuron is reset just before a run. This lets the membrane recover."""
_LONGEST_RUN_US = 16_000
"""Since June 2026, PyNN needs about 16 MB for each recorded millisecond."""


class Run(NamedTuple):
    spike_times: Floats
    """(input, spike)"""
    duration: float


def runs(inputs: int, spikes: int) -> list[Run]:
    """The inputs take turns, a window apart, and a lone one waits for its own baseline. So every
    sample after the lead-in is used. Many spikes are spread over several runs."""
    period = max(WINDOW_US * inputs, BASELINE_US + WINDOW_US)
    first = LEAD_IN_US + BASELINE_US
    slots = first + WINDOW_US * np.arange(inputs, dtype=float)[:, None]
    most = (_LONGEST_RUN_US - first) // period
    counts = [min(most, spikes - done) for done in range(0, spikes, most)]
    spike_times = [slots + period * np.arange(count) for count in counts]
    return [Run(times, float(times.max()) + WINDOW_US) for times in spike_times]
