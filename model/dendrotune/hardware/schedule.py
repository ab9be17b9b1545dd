"""When the chip's inputs fire, and which compartments are read in one run. Times are in µs.

The PyNN process runs this module too, on Python 3.10 and with NumPy alone.
"""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats

BASELINE_US = 100
WINDOW_US = 200
LEAD_IN_US = 200
"""Since March 2026, every neuron is reset just before a run. This lets the membrane recover."""
_SPACIOUS_SLOT_US = 310
"""The longest at which ten spikes of five inputs fit one run."""
_LONGEST_RUN_US = 16_000
"""Since June 2026, PyNN needs about 16 MB for each recorded millisecond."""
PROTOCOL_START_US = LEAD_IN_US + BASELINE_US
PROTOCOL_TAIL_US = 10
"""A run goes on for this long after its protocol, so that the samples cover the end."""
LONGEST_PROTOCOL_US = _LONGEST_RUN_US - PROTOCOL_START_US - PROTOCOL_TAIL_US
LONGEST_LEAD_IN_US = 4000
"""Of a neuron that fires, whose adaptation has to recover too."""
LONGEST_FIRING_PROTOCOL_US = _LONGEST_RUN_US - LONGEST_LEAD_IN_US - PROTOCOL_TAIL_US


class HardwareRun(NamedTuple):
    """The stimulus of one execution on the chip."""

    spike_times: Floats
    """(input, spike)"""
    duration: float


def read_together(circuits: Sequence[int]) -> list[list[int]]:
    """Groups circuits by the run that reads them: the fast ADC takes an even and an odd column.

    To count runs, all of a neuron's compartments may stand for their circuits, since
    `Placement.recorded` balances them.
    """
    even, odd = ([each for each in circuits if each % 2 == parity] for parity in (0, 1))
    return [[each for each in pair if each is not None] for pair in zip_longest(even, odd)]


def recording_turns(neurons: Iterable[Sequence[int]]) -> list[list[int]]:
    """The circuits that each run reads, given those of each neuron. There is at least one run.

    A neuron's voltages belong to one trial, so only those with a single one share a run.
    """
    own = list(neurons)
    lone = read_together([each[0] for each in own if len(each) == 1])
    return lone + [turn for each in own if len(each) > 1 for turn in read_together(each)] or [[]]


def runs(inputs: int, spikes: int, spacious: bool = False) -> list[HardwareRun]:
    """The hardware runs in which so many inputs get so many spikes each.

    The inputs take turns, a window apart, and a lone one waits for its own baseline. So every
    sample after the lead-in is used. Many spikes are spread over several runs.

    A `spacious` run, for a target from outside the chip, keeps each EPSP out of the next baseline.
    """
    slot = _SPACIOUS_SLOT_US if spacious else WINDOW_US
    period = max(slot * inputs, BASELINE_US + WINDOW_US)
    first = LEAD_IN_US + BASELINE_US
    slots = first + slot * np.arange(inputs, dtype=float)[:, None]
    most = max(1, (_LONGEST_RUN_US - first) // period)
    counts = [min(most, spikes - done) for done in range(0, spikes, most)]
    spike_times = [slots + period * np.arange(count) for count in counts]
    return [HardwareRun(times, float(times.max()) + WINDOW_US) for times in spike_times]
