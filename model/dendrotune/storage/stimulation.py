"""A protocol in the cell's units, as its TOML file has it, and the file of the response."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import ValidationInfo, field_validator, model_validator

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment.fields import Section, setting
from dendrotune.experiment.neuron import Neuron
from dendrotune.files.disk import json_document, package_versions, reading, write_whole
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.files.toml import parse_toml
from dendrotune.results import Snapshot
from dendrotune.storage import stored
from dendrotune.storage.export import check_destination
from dendrotune.units import Scaling

OUTPUTS = {".json": Kind.RESPONSE}


class Stimulus(Section):
    """A current into one compartment."""

    compartment: int | str = setting(..., "Compartment", "Its number or its name.")
    pa: float = setting(..., "Current", "Its first value; below zero, it inhibits.", unit="pA")

    @field_validator("compartment", mode="before")
    @classmethod
    def _number_or_name(cls, given: object) -> object:
        if not isinstance(given, int | np.integer | str):
            raise InputError(f"must be a whole number or a name, not {given!r:.40}")
        return given

    def site(self, neuron: Neuron) -> int:
        names = [name.casefold() for name in neuron.names or ()]
        if self.compartment in (neuron.names or ()):
            return (neuron.names or ()).index(self.compartment)
        typed = str(self.compartment).strip().casefold()
        for known in ([str(x) for x in range(neuron.compartments)], names):
            if typed in known:
                return known.index(typed)
        named = f", or {', '.join(neuron.names)}" if neuron.names else ""
        raise InputError(
            f"there is no compartment {self.compartment!r:.40}: "
            f"use 0 to {neuron.compartments - 1}{named}"
        )


class Current(Stimulus):
    """A step of current."""

    start_ms: float = setting(..., "Start", "When it is switched on.", unit="ms", ge=0)
    stop_ms: float = setting(..., "Stop", "When it is switched off.", unit="ms")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stop_ms <= self.start_ms:
            raise InputError(f"must be after start_ms, which is {self.start_ms:g}", "stop_ms")
        return self


class Input(Stimulus):
    """A train of synaptic inputs."""

    times_ms: tuple[float, ...] = setting(
        ..., "Times", "Of its spikes.", unit="ms", max_length=limits.PROTOCOL_EVENTS
    )

    @field_validator("times_ms", mode="before")
    @classmethod
    def _listed(cls, times: object) -> object:
        return times if isinstance(times, list | tuple | range | np.ndarray) else [times]

    @field_validator("times_ms")
    @classmethod
    def _ascending(cls, times: tuple[float, ...]) -> tuple[float, ...]:
        if min(times, default=0) < 0:
            raise InputError(f"cannot be negative, as {min(times):g} is")
        if len(set(times)) < len(times):
            raise InputError("has a time twice; for a stronger input, raise pa")
        return tuple(sorted(times))


class CellProtocol(Section):
    """Stimuli that begin from rest."""

    duration_ms: float = setting(..., "Duration", "How long is recorded.", unit="ms", gt=0)
    repeats: int = setting(1, "Repeats", "How many are averaged.", ge=1, le=limits.PROTOCOL_REPEATS)
    current: tuple[Current, ...] = ()
    input: tuple[Input, ...] = ()

    @field_validator("current", "input", mode="before")
    @classmethod
    def _tables(cls, tables: object, info: ValidationInfo) -> object:
        """Parses each by itself, so that an error can say which one it is."""
        kind = Current if info.field_name == "current" else Input
        listed = tables if isinstance(tables, list | tuple) else [tables]
        return [kind.parse_under(str(at), x or {}) for at, x in enumerate(listed, start=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        events = len(self.current) + sum(len(each.times_ms) for each in self.input)
        if events > limits.PROTOCOL_EVENTS:
            raise InputError(
                f"has {events:,} spikes and steps; {limits.PROTOCOL_EVENTS:,} is the limit"
            )
        for key, each in self.stimuli():
            last = each.stop_ms if isinstance(each, Current) else max(each.times_ms, default=0)
            if last > self.duration_ms:
                raise InputError(f"{last:g} ms is after the end, at {self.duration_ms:g} ms", key)
        return self

    def stimuli(self) -> Iterator[tuple[str, Current | Input]]:
        """Each with its key in messages, which counts from 1."""
        yield from ((f"current.{at}", x) for at, x in enumerate(self.current, start=1))
        yield from ((f"input.{at}", x) for at, x in enumerate(self.input, start=1))

    def check_on(self, neuron: Neuron) -> None:
        """Refuses unknown compartments, and currents that one source cannot give in one run."""
        steps = []
        for key, each in self.stimuli():
            try:
                site = each.site(neuron)
            except InputError as error:
                raise InputError(error.reason, key) from None
            if isinstance(each, Current) and each.pa:
                steps.append((site, each.start_ms, each.stop_ms, each.pa, key))
        pairs = itertools.pairwise(sorted(steps))
        for (site, _, stop, pa, other), (next_site, start, _, next_pa, key) in pairs:
            if site == next_site and (pa != next_pa or start < stop):
                clash = f"overlaps {other}" if start < stop else f"differs from {other}'s {pa:g} pA"
                raise InputError(
                    f"{clash}. The chip gives {neuron.name_of(site)} one size of current in a run, "
                    "which it switches on and off, so play each size as a protocol of its own",
                    key,
                )


def read_protocol(source: str | Path | Mapping[str, Any]) -> CellProtocol:
    if isinstance(source, Mapping):
        return CellProtocol.parse(dict(source))
    with reading(path := Path(source)):
        kind = identify(path, limits.EXPERIMENT_BYTES)
        if kind not in (Kind.PROTOCOL, Kind.EXPERIMENT, Kind.TOML, Kind.OTHER):
            raise refusal(path, kind, Kind.PROTOCOL.value)
        data = parse_toml(path.read_text(encoding="utf-8-sig"))
        if "duration_ms" not in map(str.lower, data) and data.keys() & {"neuron", "target"}:
            raise refusal(path, Kind.EXPERIMENT, Kind.PROTOCOL.value)
        return CellProtocol.parse(data)


class Given(NamedTuple):
    """How the chip gave one stimulus."""

    stimulus: Current | Input
    compartment: int
    code: float
    """The signed code of the current source, or the summed weight. A dithered one is a mean."""
    pa: float
    """What that code was measured to be worth."""
    is_measured: bool
    """False where the tuning had no input, so that its synapse is taken to be like the others."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Stimulation(Snapshot):
    """A solution's response to a protocol, in the cell's units. `stimulate` gives it.

    Attributes
    ----------
    times_ms, voltages_mv : array
        The mean of the repeats, as (compartment, time). A passive neuron's are above rest.
    spikes_ms : tuple
        The spike times, by repeat and compartment.

    Examples
    --------
    >>> step = {"compartment": 0, "start_ms": 20, "stop_ms": 180, "pa": 500}
    >>> run = dendrotune.run("firing")
    >>> response = dendrotune.stimulate(run, {"duration_ms": 200, "current": step})
    >>> response.to_neo(), response.to_pandas(), response.save("response.json")
    """

    settings: tuple[int, ...]
    protocol: CellProtocol
    scaling: Scaling
    given: tuple[Given, ...] = ()
    """The protocol's currents, and then its inputs."""
    times_ms: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    voltages_mv: Floats = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    """The mean of the repeats so far, as (compartment, time). A passive one's are above rest."""
    repeats_mv: tuple[Floats, ...] = field(default=(), repr=False)
    """The same for each repeat. No file holds them."""
    spikes_ms: tuple[tuple[Floats, ...], ...] = field(default=(), repr=False)
    """By repeat and compartment."""

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(map(self.experiment.neuron.name_of, range(len(self.voltages_mv))))

    def to_pandas(self) -> Any:
        """A DataFrame of the mV, with a row for each time and a column for each compartment."""
        import pandas

        times = pandas.Index(self.times_ms, name="time (ms)")
        return pandas.DataFrame(self.voltages_mv.T, times, list(self._names))

    def to_neo(self) -> Any:
        """A Neo block, as Elephant and eFEL take it, with a segment for each repeat.

        Each has the repeat's spike trains, and its voltages at even times. A spike on the chip
        rises only to its threshold, so set eFEL's `Threshold` below that.
        """
        import neo
        import quantities

        if not len(self.times_ms):
            raise InputError("nothing was recorded")
        end, step = self.protocol.duration_ms, float(np.median(np.diff(self.times_ms)))
        times, ms = np.arange(0, end + step / 2, step), quantities.ms
        where = {"backend": self.backend.label, "simulated": self.backend.simulated}
        block = neo.Block(name=self.experiment.name, **where)
        for voltages, trains in zip(self.repeats_mv, self.spikes_ms, strict=True):
            block.segments.append(segment := neo.Segment())
            for name, voltage, train in zip(self._names, voltages, trains, strict=True):
                even = np.interp(times, self.times_ms, voltage)
                signal = neo.AnalogSignal(even, "mV", sampling_period=step * ms, name=name)
                segment.analogsignals.append(signal)
                segment.spiketrains.append(
                    neo.SpikeTrain(train[train <= end], end, "ms", name=name)
                )
        return block

    @checked
    def save(self, path: str | Path) -> None:
        """Writes the response as JSON."""
        check_destination(Path(path), OUTPUTS)

        def given(kind: type[Stimulus]) -> list[dict[str, Any]]:
            return [
                x.stimulus.model_dump()
                | {"compartment": x.compartment, "given_pa": x.pa, "code": x.code}
                | {"is_measured": x.is_measured}
                for x in self.given
                if isinstance(x.stimulus, kind)
            ]

        neuron = self.experiment.neuron
        fields = {
            "format": "dendrotune-response",
            "version": 1,
            "simulated": self.backend.simulated,
            "backend": stored.Backend.of(self.backend),
            "status": self.status,
            "failures": self.failures,
            "hardware_runs": self.hardware_runs,
            "started": self.started,
            "packages": package_versions(),
            "settings": neuron.space.by_site(self.settings),
            "speed_up": 1000 * self.scaling.ms_per_us.value,
            "mv_per_step": self.scaling.mv_per_step.value,
            "scaling": self.scaling.statement,
            "names": tuple(map(neuron.name_of, range(neuron.compartments))),
            "rest_mv": self.scaling.firing.rest_mv if self.scaling.firing else 0,
            "duration_ms": self.protocol.duration_ms,
            "repeats": len(self.spikes_ms),
            "current": given(Current),
            "input": given(Input),
            "spikes_ms": [[x.round(6).tolist() for x in each] for each in self.spikes_ms],
            "times_ms": tuple(self.times_ms.round(9).tolist()),
            "voltages_mv": self.voltages_mv.round(6).tolist(),
        }
        write_whole(Path(path), json_document(fields))
