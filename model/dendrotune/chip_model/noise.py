"""How measurements depart from the forward model.

Noise and the gain error are new in each measurement. The model discrepancy changes slowly with the
settings. It is a Gaussian process for each output, so residuals nearby correct a prediction.
"""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats

GROSS_GAIN_ERROR = 0.04
"""A measurement whose log gain is off by more is an outlier as a whole."""
_LENGTH_SCALE = 0.6
"""Of the discrepancy, as an RMS change of log conductance."""
_DISCREPANCY_OFFSET = 10.0
"""In ADC steps. It leaves room for a discrepancy in the smallest amplitudes."""


class NoiseModel(NamedTuple):
    """The standard deviations of the four ways in which an amplitude departs."""

    additive: float
    """In ADC steps."""
    proportional: float
    """As a share of the amplitude, like the next two."""
    discrepancy: float
    gain_error: float
    """Scales all amplitudes of a measurement alike."""

    @classmethod
    def nominal(cls, spikes: int) -> "NoiseModel":
        """The starting values, which the data soon replace."""
        return cls(3 / spikes**0.5, 0.007 / spikes**0.5, 0.003, 0.007 / spikes**0.5)

    def trial_sd(self, amplitudes: Floats) -> Floats:
        return np.hypot(self.additive, self.proportional * amplitudes)

    def discrepancy_sd(self, amplitudes: Floats) -> Floats:
        return self.discrepancy * (np.abs(amplitudes) + _DISCREPANCY_OFFSET)


def discrepancy_kernel(these: Floats, those: Floats) -> Floats:
    """The Matérn 3/2 correlation between two batches of nominal log conductances."""
    distance = np.sqrt(3 * ((these[:, None] - those) ** 2).mean(axis=2)) / _LENGTH_SCALE
    return np.asarray((1 + distance) * np.exp(-distance))
