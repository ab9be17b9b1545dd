"""The user's options for a recording, and the questions for those that a file leaves open.

The options are the keys under [recording]. Times are in ms.
"""

import json
import shlex
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from dendrotune import limits
from dendrotune.errors import InputError, Question
from dendrotune.experiment.fields import Root, setting
from dendrotune.targets.recordings.signal import Series, converted

Span = tuple[float, float]
TIME, NO_UNIT = "time", "none"
_Name = Annotated[str, BeforeValidator(lambda x: str(x) if isinstance(x, int) else x)]


class Pulse(NamedTuple):
    """A square pulse of current, whose amplitude may be unknown."""

    start_ms: float
    end_ms: float
    amplitude_pa: float | None = None

    @property
    def span(self) -> Span:
        return self.start_ms, self.end_ms

    def __str__(self) -> str:
        amplitude = f" at {self.amplitude_pa:.4g} pA" if self.amplitude_pa else ""
        return span_text(self.span) + amplitude


def span_text(span: Span) -> str:
    return f"{span[0]:.7g} to {span[1]:.7g} ms"


def _name_and_unit(typed: str) -> tuple[str, str]:
    """A bare unit is that of the time, or else of all channels that lack one."""
    name, _, unit = (part.strip() for part in typed.rpartition("="))
    return name.casefold() or (TIME if converted(unit)[0] == "ms" else ""), unit


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | int) else given


_Names = Annotated[tuple[_Name, ...], BeforeValidator(_as_list)]
_Sweeps = Annotated[tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(_as_list)]


class Choices(Root):
    """Which parts of a recording to use, and how the cell was stimulated."""

    file_keys = ("file",)

    channels: _Names = setting(
        (), "Channels", "Of compartments 0, 1, ... of a chain.", max_length=limits.RECORDING_SITES
    )
    distances_um: tuple[Annotated[float, Field(ge=0, le=1e6)], ...] = setting(
        (), "Distances", "Of each channel's site from the soma.", unit="µm"
    )
    current: _Name | None = setting(
        None, "Current", "The channel or the file of the injected current, or none."
    )
    input: _Name | None = setting(None, "Input", "The channel at whose site the stimulus enters.")
    baseline_ms: Span | None = setting(None, "Baseline", "Where the cell is at rest.")
    event_ms: float | None = setting(None, "Event", "When the synaptic event begins.")
    pulses: tuple[Pulse, ...] = setting(
        (), "Pulses", "Start and end in ms, and pA if known.", max_length=limits.PULSES
    )
    drop_sweeps: _Sweeps = setting((), "Dropped sweeps", "By their numbers, from 1.")
    firing: bool = setting(False, "Firing", "Match the cell's spikes, in place of its EPSPs.")
    held_out: _Sweeps = setting((), "Held out", "Sweeps that test a model which fires, unfitted.")
    steps_pa: tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...] = setting(
        (), "Steps", "For firing, each sweep's current, if no channel has it.", unit="pA"
    )
    ignore_ms: tuple[Span, ...] = setting((), "Artefacts", "Spans to leave out.", max_length=100)
    tau_syn_ms: float | None = setting(
        None, "Synaptic τ", "Of the EPSPs that a fitted model is to show.", ge=0.01, le=1000
    )
    speed_up: float | None = setting(None, "Speed-up", "Chosen if absent.", ge=1, le=1e6)
    interval_ms: float | None = setting(
        None, "Sampling interval", "For a file without times.", ge=1e-4, le=1000
    )
    units: _Names = setting((), "Units", "Those that the file lacks, as NAME=UNIT or UNIT.")
    columns: _Names = setting((), "Columns", "What a table's columns are.")
    select: _Names = setting((), "Select", "A table's sheet, data set or group.")

    @field_validator("pulses", "ignore_ms", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        is_one = isinstance(given, list | tuple) and given and isinstance(given[0], int | float)
        return [given] if is_one else given

    @field_validator("units")
    @classmethod
    def _known_units(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        for name, unit in map(_name_and_unit, given):
            kinds = ("ms",) if name == TIME else ("mV", "pA", NO_UNIT)
            if converted(unit)[0] not in kinds:
                known = "s, ms or µs" if name == TIME else f"mV, V, pA, nA, A or {NO_UNIT}"
                raise ValueError(f"must be {known}, not {unit!r:.20}")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        spans = {
            "baseline_ms": [self.baseline_ms] if self.baseline_ms else [],
            "pulses": [pulse.span for pulse in self.pulses],
            "ignore_ms": list(self.ignore_ms),
        }
        for key, given in spans.items():
            for span in given:
                if span[1] <= span[0]:
                    raise InputError(f"must end after it starts, unlike {span_text(span)}", key)
        for first, second in pairwise(sorted(spans["pulses"])):
            if second[0] < first[1]:
                raise InputError(f"{span_text(first)} and {span_text(second)} overlap", "pulses")
        if any(pulse.amplitude_pa == 0 for pulse in self.pulses):
            raise InputError("an amplitude cannot be 0; leave it out if it is unknown", "pulses")
        for key in ("held_out", "steps_pa"):
            if getattr(self, key) and not self.firing:
                raise InputError("is for a target that fires", key)
        if self.pulses and self.event_ms is not None:
            raise InputError(
                "the stimulus is a synaptic event or current pulses, not both", "pulses"
            )
        return self

    def unit_of(self, name: str) -> str:
        """The unit that was given for a channel, or for `TIME`; empty if none was."""
        given = dict(map(_name_and_unit, self.units))
        return given.get(name.casefold(), "" if name == TIME else given.get("", ""))

    def changed(self, **changes: Any) -> Self:
        return self.parse(dict(self) | changes)


class NoInterval(Question):
    """The file does not say how far apart its samples are."""

    def __init__(self) -> None:
        question = "there are no times. What is the sampling interval, in ms?"
        super().__init__(question, "--interval 0.1", "interval_ms = 0.1")


class NoUnit(Question):
    """The file gives no unit for a channel, or for the time."""

    def __init__(self, name: str, question: str, example: str) -> None:
        answer = f"{name}={example}"
        written = f"units = {json.dumps([answer], ensure_ascii=False)}"
        super().__init__(question, shlex.join(["--unit", answer]), written)
        self.name = name


def time_unit(choices: Choices, evidence: str) -> str:
    """The unit of time that the user has given. Asks if there is none."""
    if unit := choices.unit_of(TIME):
        return unit
    raise NoUnit(TIME, f"there is no unit of time, and {evidence}. Is that in s, ms or µs?", "s")


def unit_question(channel: str, example: str) -> NoUnit:
    question = f"{channel!r:.40} states no unit. Is it in mV, V, pA, nA or A?"
    return NoUnit(channel, f"{question} With {NO_UNIT}, it is passed over.", example)


def with_unit(series: Series, choices: Choices) -> Series:
    """The series with the unit that the user has given it, if it has none of its own."""
    unit = choices.unit_of(series.channel)
    if series.stated_unit or unit in ("", NO_UNIT):
        return series
    signal, factor = series.signal, converted(unit)[1]
    scaled = replace(signal, gain=factor * signal.gain, offset=factor * signal.offset)
    return series._replace(stated_unit=unit, signal=scaled)
