"""How measurements depart from the model.

Noise, jitter and surges are new in each measurement. The misfit changes slowly with the settings.
It is a Gaussian process for each cell, and so corrects a prediction by the residuals seen nearby.
"""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats

_MISFIT_REACH = 0.6
"""The RMS change of log conductance over which the misfit stays alike."""
_MISFIT_OFFSET = 10.0
"""In ADC steps. It leaves room for a misfit of the smallest amplitudes."""


class Scatter(NamedTuple):
    """Standard deviations."""

    noise: float
    """In ADC steps."""
    jitter: float
    """As a share of the amplitude, like the next two."""
    misfit: float
    surge: float
    """Scales all amplitudes of a measurement alike."""

    @classmethod
    def usual(cls, spikes: int) -> "Scatter":
        """A first guess, which the data soon replace."""
        return cls(3 / spikes**0.5, 0.007 / spikes**0.5, 0.003, 0.007 / spikes**0.5)

    def trial_sd(self, amplitudes: Floats) -> Floats:
        return np.hypot(self.noise, self.jitter * amplitudes)

    def misfit_sd(self, amplitudes: Floats) -> Floats:
        return self.misfit * (np.abs(amplitudes) + _MISFIT_OFFSET)


def misfit_correlation(these: Floats, those: Floats) -> Floats:
    """A Matérn 3/2 kernel between two batches of nominal log conductances."""
    distance = np.sqrt(3 * ((these[:, None] - those) ** 2).mean(axis=2)) / _MISFIT_REACH
    return np.asarray((1 + distance) * np.exp(-distance))
