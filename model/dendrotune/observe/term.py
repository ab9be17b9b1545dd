"""One part of an objective: some values of a measurement, and what they should be."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from dendrotune.arrays import Floats, Ints
from dendrotune.observe.observation import Observation


class Term(ABC):
    """Some values of a measurement, with what they should be.

    Its residuals are (value - wanted) / scale. A `relative` term's scale is what is wanted.
    """

    title = ""
    """What it judges, in a researcher's words."""
    follows_input = True
    """Whether its values change with the strength of the input."""
    allowance = 1.0
    """By this factor a single part may be further off than a single value of another term."""

    def __init__(
        self,
        symbol: str,
        unit: str,
        wanted: ArrayLike,
        sd: ArrayLike | None = None,
        relative: bool = False,
    ) -> None:
        """`sd` is the trial-to-trial SD of the values, where the target knows it."""
        self.symbol, self.unit, self.relative = symbol, unit, relative
        self.wanted: Floats = np.atleast_1d(np.asarray(wanted, dtype=float))
        self.scale: Floats = self.wanted if relative else np.ones_like(self.wanted)
        self.sd: Floats | None = None if sd is None else np.atleast_1d(np.asarray(sd, dtype=float))

    @property
    def part_sizes(self) -> Ints:
        """How many values make each part that the verdict also judges singly; by default one."""
        return np.ones(len(self.wanted), dtype=np.int64)

    @abstractmethod
    def read(self, observed: Observation) -> Floats:
        """Its values, as (measurement, value)."""

    def name_of(self, index: int) -> str:
        return self.symbol if len(self.wanted) == 1 else f"{self.symbol} {index}"

    def flaw(self, mean: Observation) -> str:
        """Why its values mean nothing for this mean of repeats, if they do not."""
        return ""

    def doubt(self, mean: Floats, noise: float) -> str:
        """Why the EPSPs may be too faint for it, given their means and their usual SD."""
        return ""
