"""What a back end is asked to play, and what it gives back. Times are in µs of the chip."""

from dataclasses import dataclass
from typing import NamedTuple

from dendrotune.arrays import Floats


class SpikeTrain(NamedTuple):
    """Synaptic input to one compartment."""

    site: int
    times: tuple[float, ...]
    weight: int
    """The sum over the sources that fire together. Below zero, it inhibits."""


class CurrentStep(NamedTuple):
    """A constant current into one compartment."""

    site: int
    start: float
    stop: float
    code: int
    """The current source's DAC value. Below zero, it is a sink."""


@dataclass(frozen=True)
class Protocol:
    """Stimuli that begin from rest, and the compartments that are recorded meanwhile."""

    duration: float
    recorded: tuple[int, ...]
    trains: tuple[SpikeTrain, ...] = ()
    steps: tuple[CurrentStep, ...] = ()
    repeats: int = 1


@dataclass(frozen=True)
class Response:
    """What each repeat of a protocol gave."""

    times: Floats
    """From zero to the protocol's duration."""
    voltages: Floats
    """In ADC steps as they were read, and not above rest, as (repeat, recorded site, time)."""
    spikes: tuple[tuple[Floats, ...], ...]
    """The times, by repeat and compartment."""
