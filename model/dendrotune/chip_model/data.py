"""The measurements that the model is fitted to. Their number is bounded, and so is a fit's cost."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.forward import Conditions
from dendrotune.observe.outliers import without_outliers


class Measurements(NamedTuple):
    """The model's data. Each row is the mean of one step's repeats at one setting."""

    settings: Ints
    """(measurement, DAC)"""
    modes: Ints
    """Likewise: each DAC's place among the modes of its kind."""
    amplitudes: Floats
    """(measurement, output)"""
    repeats: Ints
    step: Ints

    @classmethod
    def of(cls, settings: Ints, modes: Ints, amplitudes: Floats, step: int) -> "Measurements":
        """One row from a step's repeats. Should they mix several settings, the first counts."""
        same = (settings == settings[0]).all(axis=1)
        mean = without_outliers(amplitudes[same].reshape(same.sum(), -1)).mean(axis=0)
        return cls(settings[:1], modes[None], mean[None], np.array([same.sum()]), np.array([step]))

    def joined(self, later: "Measurements", capacity: int) -> "Measurements":
        """Appends rows. Beyond `capacity`, drops those that a later one nearby makes redundant."""
        data = Measurements._make(map(np.concatenate, zip(self, later, strict=True)))
        while len(data.step) > capacity:
            apart = np.abs(data.settings[:, None] - data.settings).max(axis=2).astype(float)
            apart[np.tril_indices(len(apart))] = np.inf
            worth = data.repeats + apart.min(axis=1)
            data = Measurements._make(np.delete(part, worth.argmin(), axis=0) for part in data)
        return data

    @property
    def age(self) -> Ints:
        """For each row, how many steps ago it was measured."""
        return np.asarray(self.step.max(initial=0) - self.step)

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.settings, self.modes, self.age)
