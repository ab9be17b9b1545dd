"""The column-parallel ADC, which reads every circuit at once. docs/hardware.md has the sources.

The PyNN process runs this module too, on Python 3.10 and with NumPy alone.
"""

from typing import NamedTuple

from dendrotune.arrays import Floats

HIGHEST_CODE = 255
RELIABLE_CODES = (30, 210)
SAMPLES = 100
"""In one run, which is why a run holds one EPSP."""
SAMPLE_US = 1.7
BASELINE_US = 42.5
"""From the first sample to the spike."""
NOMINAL_GAIN = 2.4
"""Steps of the fast ADC in one of its own. It is assumed, and only simulations rely on it."""


class Sweeps(NamedTuple):
    """The raw samples of one neuron. Both are NaN where a run gave fewer samples."""

    times: Floats
    """(compartment, input, spike, sample), in µs after the spike"""
    codes: Floats
    """Likewise, with the resting level."""
