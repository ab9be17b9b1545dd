"""The column-parallel ADC, which reads every circuit at once.

docs/reference/bss2.md has the sources.

The PyNN process runs this module too, on Python 3.10 and with NumPy alone.
"""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats

HIGHEST_CODE = 255
RELIABLE_CODES = (30, 210)
SAMPLES = 100
"""In one run, which is why a run holds one EPSP. About three precede the run, and are lost."""
SAMPLE_US = 1.7
BASELINE_US = 42.5
"""From the start of a run to the spike, at most."""
RUN_US = SAMPLES * SAMPLE_US
NOMINAL_GAIN = 2.4
"""Steps of the fast ADC in one of its own. It is assumed, and only simulations rely on it."""


class Sweeps(NamedTuple):
    """The raw samples of one neuron. Both are NaN where a run gave fewer samples."""

    times: Floats
    """(compartment, input, spike, sample), in µs after the spike"""
    codes: Floats
    """Likewise, with the resting level."""


def spike_times(spikes: int) -> Floats:
    """The time of each run's spike, in µs. Together they cover the gap between samples evenly."""
    return BASELINE_US - SAMPLE_US * np.arange(spikes, dtype=float) / spikes
