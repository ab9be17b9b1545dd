"""The parts of an objective: some values of a measurement, and what they should be."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dendrotune.arrays import Floats, Ints
from dendrotune.observe.observation import Observation
from dendrotune.protocols import Protocol, Response

DEFAULT_TOLERANCE = 0.1
"""As a share of what is wanted."""


class Term(ABC):
    """Some values of a measurement, with what they should be.

    Its residuals are (value - wanted) / scale. A `relative` term's scale is what is wanted, or 1
    where that is zero.
    """

    title = ""
    """What it judges, in a researcher's words."""
    follows_input = True
    """Whether its values change with the strength of the input."""
    allowance = 1.0
    """By this factor a single part may be further off than a single value of another term."""
    protocols: tuple[Protocol, ...] = ()
    """Those whose responses it reads. A term without any reads single EPSPs."""
    expected: Response | None = None
    """The response that would be just right, if a model gives one. It is only shown."""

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
        magnitude = np.where(self.wanted == 0, 1, np.abs(self.wanted))
        self.scale: Floats = magnitude if relative else np.ones_like(self.wanted)
        self.tolerance: Floats = DEFAULT_TOLERANCE * magnitude
        """How far each value may be off, where a verdict judges the values one by one."""
        self.sd: Floats | None = None if sd is None else np.atleast_1d(np.asarray(sd, dtype=float))

    @property
    def sizes(self) -> Floats:
        """For each value, the residual that counts as an error of 100 %."""
        return self.wanted / self.scale if self.wanted.any() else np.ones_like(self.wanted)

    @property
    def part_sizes(self) -> Ints:
        """How many values make each part that the verdict also judges singly; by default one."""
        return np.ones(len(self.wanted), dtype=np.int64)

    @abstractmethod
    def read(self, observed: Observation) -> Floats:
        """Its values, as (measurement, value)."""

    def name_of(self, index: int) -> str:
        return self.symbol if len(self.wanted) == 1 else f"{self.symbol} {index}"

    def unit_of(self, index: int) -> str:
        return self.unit

    def flaw(self, mean: Observation) -> str:
        """Why its values mean nothing for this mean of repeats, if they do not."""
        return ""

    def doubt(self, mean: Floats, noise: float) -> str:
        """Why the EPSPs may be too faint for it, given their means and their usual SD."""
        return ""


class Feature(Term):
    """Values that are read from the response to one protocol, such as a spike count.

    A search minimises (value - wanted) / `scale`, and the verdict asks for each value to be within
    `tolerance`. Both are in `unit`. Features with the same `group` make one axis of a Pareto front.
    """

    def __init__(
        self,
        name: str,
        protocol: Protocol,
        reader: Callable[[Response], ArrayLike],
        wanted: ArrayLike,
        scale: ArrayLike,
        tolerance: ArrayLike = np.inf,
        unit: str = "",
        group: str = "",
        expected: Response | None = None,
    ) -> None:
        super().__init__(name, unit, wanted, relative=True)
        self.title, self.protocols, self.reader = group or name, (protocol,), reader
        self.expected = expected
        self.scale, self.tolerance = (
            np.broadcast_to(np.asarray(x, dtype=float), self.wanted.shape)
            for x in (scale, tolerance)
        )

    @property
    def sizes(self) -> Floats:
        return np.ones_like(self.wanted)

    def read(self, observed: Observation) -> Floats:
        name, values = self.protocols[0].name, np.full((len(observed), len(self.wanted)), np.nan)
        for row, responses in zip(values, observed.responses, strict=True):
            if name in responses:
                row[:] = self.reader(responses[name])
        return values
