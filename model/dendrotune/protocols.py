"""What a back end is asked to play, and what it gives back. Times are in µs of the chip.

A back end is given whole weights and codes. Only before `neuron.inputs` may they be fractions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats


class SpikeTrain(NamedTuple):
    """Synaptic input to one compartment."""

    site: int
    times: tuple[float, ...]
    weight: float
    """The sum over the sources that fire together. Below zero, it inhibits."""


class CurrentStep(NamedTuple):
    """A constant current into one compartment."""

    site: int
    start: float
    stop: float
    code: float
    """The current source's DAC value. Below zero, it is a sink."""


@dataclass(frozen=True)
class Protocol:
    """Stimuli that begin from rest, and the compartments that are recorded meanwhile."""

    duration: float
    recorded: tuple[int, ...]
    trains: tuple[SpikeTrain, ...] = ()
    steps: tuple[CurrentStep, ...] = ()
    repeats: int = 1
    name: str = ""
    """Under which a measurement keeps the response."""
    bin_us: float = 1.0
    """A measurement keeps the voltage's mean over bins of this width."""

    @property
    def for_spikes(self) -> "Protocol":
        """The same stimuli, with no voltage recorded."""
        return replace(self, recorded=(), bin_us=self.duration)

    @property
    def bin_edges(self) -> Floats:
        return np.arange(int(self.duration / self.bin_us + 1e-9) + 1, dtype=float) * self.bin_us

    @property
    def bin_centres(self) -> Floats:
        return self.bin_edges[1:] - self.bin_us / 2


@dataclass(frozen=True)
class Response:
    """What each repeat of a protocol gave."""

    times: Floats
    """From zero to the protocol's duration. In a measurement, the centres of its bins."""
    voltages: Floats
    """In ADC steps as they were read, and not above rest, as (repeat, recorded site, time)."""
    spikes: tuple[tuple[Floats, ...], ...]
    """The times, by repeat and compartment."""


Responses = Mapping[str, Response]
"""One measurement: a response to each of its protocols, by name."""
