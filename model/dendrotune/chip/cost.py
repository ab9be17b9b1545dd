"""What a measurement costs on BrainScaleS-2."""

import math

SITES_PER_RUN = 2
"""The fast ADC reads so many compartments at once."""
_SPIKES_PER_RUN = 78


def hardware_runs(compartments: int, inputs: int, spikes: int) -> int:
    return math.ceil(compartments / SITES_PER_RUN) * math.ceil(spikes / (_SPIKES_PER_RUN // inputs))
