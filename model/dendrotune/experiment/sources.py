"""Where a target's values come from. Every source ends in the same `Wanted`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from dendrotune.arrays import Cube, Floats, Table, from_table
from dendrotune.experiment.fields import Section
from dendrotune.experiment.neuron import Neuron
from dendrotune.features.shape import features
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.registry import OBJECTIVES

Fit = Literal["offset", "amplitude", "falling-ratio", "rising-ratio"]


class RepeatFit(Section):
    """The length constant of repeats that were fitted one by one, and how they were fitted."""

    mean: float = Field(gt=0)
    sd: float = Field(ge=0)
    fit: Fit
    input_site: int
    shape_only: bool


class Wanted(NamedTuple):
    """The values that a source asks for. A number that is NaN follows from the amplitudes."""

    length: float = math.nan
    height: float = math.nan
    amplitudes: Floats | None = None
    """(compartment, input), with NaN where nothing is wanted."""
    sd: Floats | None = None
    repeat_fit: RepeatFit | None = None
    traces: Floats | None = None
    """(compartment, input, bin), in the unit of the amplitudes."""


class Source(ABC):
    """One origin of a target's values, which some of the keys under [target] select."""

    tag: ClassVar[str]
    label: ClassVar[str]
    cleared: ClassVar[Mapping[str, Any]] = {}
    """What the keys under [target] that select it hold, once another source is chosen."""

    @classmethod
    @abstractmethod
    def of(cls, keys: Mapping[str, Any]) -> Self | None:
        """Makes the source of the keys under [target], or gives None if they do not select it."""

    @abstractmethod
    def wanted(self, neuron: Neuron) -> Wanted | None:
        """The wanted values, or None if they have yet to be measured."""

    @property
    def from_outside(self) -> bool:
        """Whether the values were not read from a chip with the paper's estimator of a peak."""
        return True

    @property
    def is_shape(self) -> bool:
        """Whether its voltages are in a unit of their own, whatever `shape_only` says."""
        return False

    def speed_up(self, neuron: Neuron) -> float | None:
        """How many times faster than the cell the chip should be, if the source can tell."""
        return None


class SourceTable(Section, Source):
    """The base of a source that has a table of its own, [target.TAG], with its fields as keys."""

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self | None:
        found: Self | None = keys.get(cls.tag)
        return found


@dataclass(frozen=True)
class Numbers(Source):
    """A typed length constant, in compartments, and the peak at the input."""

    tag, label = "numbers", "Typed numbers"
    length_constant: float
    amplitude: float
    fit: Fit

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        return cls(keys["length_constant"], keys["amplitude"], keys["fit"])

    def wanted(self, neuron: Neuron) -> Wanted:
        return Wanted(self.length_constant, self.amplitude)

    @property
    def from_outside(self) -> bool:
        return self.fit != "offset"


@dataclass(frozen=True)
class Dendrite(Source):
    """The length constant of a real dendrite, in µm."""

    tag, label = "distances", "A dendrite in µm"
    cleared: ClassVar[Mapping[str, Any]] = {"length_constant_um": None}
    length_constant_um: float
    um_per_compartment: float
    amplitude: float

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self | None:
        if keys["length_constant_um"] is None:
            return None
        return cls(keys["length_constant_um"], keys["um_per_compartment"], keys["amplitude"])

    def wanted(self, neuron: Neuron) -> Wanted:
        return Wanted(self.length_constant_um / self.um_per_compartment, self.amplitude)


@dataclass(frozen=True)
class Amplitudes(Source):
    """A table of peaks, of binned traces, or of both."""

    tag, label = "table", "A table…"
    cleared: ClassVar[Mapping[str, Any]] = {
        "amplitudes": None,
        "amplitude_sd": None,
        "trace_uncertainty": None,
        "traces": None,
        "repeat_fit": None,
        "measured_on": "",
    }
    amplitudes: Table | None
    amplitude_sd: Table | None
    repeat_fit: RepeatFit | None
    shape_only: bool
    traces: Cube | None

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self | None:
        if keys["amplitudes"] is None and keys["traces"] is None:
            return None
        return cls(*(keys[each.name] for each in fields(cls)))

    def wanted(self, neuron: Neuron) -> Wanted:
        sd = None if self.amplitude_sd is None else _square(self.amplitude_sd)
        traces = None if self.traces is None else _square(self.traces)
        if self.amplitudes is None:
            assert traces is not None
            return Wanted(amplitudes=features(traces)["peak"], traces=traces)
        return Wanted(
            amplitudes=_square(self.amplitudes), sd=sd, repeat_fit=self.repeat_fit, traces=traces
        )

    @property
    def from_outside(self) -> bool:
        return self.shape_only or self.amplitudes is None


@dataclass(frozen=True)
class Reference(Source):
    """What the chip itself does at some settings."""

    tag, label = "reference", "A reference, measured first"
    cleared: ClassVar[Mapping[str, Any]] = {"reference": None}
    settings: tuple[int, ...]
    repeats: int | None
    measured: Amplitudes | None
    measured_on: str

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self | None:
        if measured := Amplitudes.of(keys):
            is_selected = keys["reference"] and keys["measured_on"]
        else:
            is_selected = keys["reference"] or OBJECTIVES[keys["objective"]].needs_table
        if not is_selected:
            return None
        settings = keys["reference"] or (DAC_MIDDLE,)
        return cls(settings, keys["repeats"], measured, keys["measured_on"])

    def wanted(self, neuron: Neuron) -> Wanted | None:
        return self.measured.wanted(neuron) if self.measured else None

    @property
    def from_outside(self) -> bool:
        return False


def _square(table: Table | Cube) -> Floats:
    """The table as an array with a column for every input, padded with NaN."""
    return _square_of(_Same(table)).copy()


@dataclass(frozen=True, eq=False)
class _Same:
    """Stands for a table by its identity, since hashing a large one costs as much as reading it."""

    table: Table | Cube

    def __hash__(self) -> int:
        return id(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.table is other.table


@lru_cache(maxsize=12)
def _square_of(same: _Same) -> Floats:
    table = same.table
    values = from_table(table)
    square = np.full((len(table), len(table), *values.shape[2:]), np.nan)
    square[:, : len(table[0])] = values
    return square
