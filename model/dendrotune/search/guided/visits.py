"""The measurements that the model is fitted to. Their number is bounded, and so is a fit's cost."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.observe.outliers import without_outliers


class Visits(NamedTuple):
    """A visit is the mean of one step's measurements at one setting."""

    settings: Ints
    """(visit, DAC)"""
    amplitudes: Floats
    """(visit, cell), where a cell is a pair of compartment and input"""
    repeats: Ints
    step: Ints

    @classmethod
    def of(cls, settings: Ints, amplitudes: Floats, step: int) -> "Visits":
        """A step repeats one setting. Should a foreign journal mix several, the first counts."""
        same = (settings == settings[0]).all(axis=1)
        mean = without_outliers(amplitudes[same].reshape(same.sum(), -1)).mean(axis=0)
        return cls(settings[:1], mean[None], np.array([same.sum()]), np.array([step]))

    def joined(self, later: "Visits", capacity: int) -> "Visits":
        """Beyond `capacity`, forgets those visits that a later one nearby makes redundant."""
        visits = Visits._make(map(np.concatenate, zip(self, later, strict=True)))
        while len(visits.step) > capacity:
            apart = np.abs(visits.settings[:, None] - visits.settings).max(axis=2).astype(float)
            apart[np.tril_indices(len(apart))] = np.inf
            worth = visits.repeats + apart.min(axis=1)
            visits = Visits._make(np.delete(part, worth.argmin(), axis=0) for part in visits)
        return visits

    @property
    def age(self) -> Ints:
        return np.asarray(self.step.max() - self.step)
