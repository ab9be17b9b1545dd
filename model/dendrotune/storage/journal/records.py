"""The lines of a journal."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from dendrotune import limits, results
from dendrotune.failures import Failure, FailureKind
from dendrotune.storage import version2
from dendrotune.storage.chip_model import StoredModel
from dendrotune.storage.front import Member, stored_front
from dendrotune.storage.stored import (
    Backend,
    Cadc,
    Generation,
    Placement,
    Response,
    Status,
    Validation,
)

VERSION = 3
SUFFIX = ".jsonl"
Phase = Literal["target", "search", "validation", "sweep", "repeats", "probe", "traces", "readout"]
_Count = Annotated[int, msgspec.Meta(ge=0, le=limits.MEASUREMENTS)]
_Dacs = list[Annotated[int, msgspec.Meta(ge=-limits.DAC_MAX, le=limits.DAC_MAX)]]


class PlannedSample(msgspec.Struct):
    label: str
    settings: _Dacs
    repeats: _Count
    spikes: int
    unbiased: bool
    judged_by: dict[str, Any] | None


class Plan(msgspec.Struct):
    """What a job of repeated measurements set out to do."""

    samples: list[PlannedSample]
    inputs: list[int]
    found_on: Backend | None


class _Record(msgspec.Struct, tag_field="record", tag=str.lower, omit_defaults=True, gc=False):
    pass


class Header(_Record):
    format: Literal["dendrotune-journal"]
    version: int
    started: datetime
    backend: Backend
    experiment: dict[str, Any]
    packages: dict[str, str]
    placement: Placement | None = None
    sweep_steps: Annotated[int, msgspec.Meta(ge=2, le=limits.GRID_STEPS)] | None = None
    """Only in the journal of a sweep."""
    plan: Plan | None = None
    """Only in the journal of repeats."""

    @property
    def job(self) -> Literal["search", "sweep", "repeats"]:
        if self.sweep_steps:
            return "sweep"
        return "repeats" if self.plan else "search"


class Revision(_Record):
    """The experiment from here on: its target was measured, or the run was extended."""

    experiment: dict[str, Any]


class Measurement(_Record):
    """Holds either what was found or the reason for the failure."""

    phase: Phase
    step: _Count
    row: _Count
    settings: _Dacs
    amplitudes: list[list[float | None]] | None = None
    failure: str | None = None
    features: dict[str, Any] | None = None
    """What was observed beside the amplitudes, each as [site][input]."""
    failure_kind: FailureKind | None = None
    """As data, what `failure` has in words. Versions 1 and 2 have only the words."""
    responses: dict[str, Response] | None = None
    """By the name of their protocol."""

    def live_failure(self) -> Failure | None:
        if self.failure is None:
            return None
        if self.failure_kind is None:
            return version2.failure(self.failure)
        return Failure(self.failure_kind, self.failure if self.failure_kind == "exception" else "")


class Step(_Record):
    """Closes a step of the search, so that opening a journal need not replay it."""

    generation: Generation
    front: tuple[Member, ...] = ()

    @classmethod
    def of(cls, generation: results.Generation, run: results.Run) -> "Step":
        return cls(Generation.of(generation, run.experiment), stored_front(run.front))


class Prior(_Record):
    """The chip model that the search began with, as far as it bears on the run's circuits."""

    chip_model: StoredModel


class Gains(_Record):
    """What the parallel GA has measured of the CADC."""

    cadc: Cadc


class End(_Record):
    """A resumed run goes on after this line."""

    status: Status
    validation: Validation | None = None
    hardware_runs: int | None = None


Record = Header | Prior | Gains | Revision | Measurement | Step | End
ENCODER = msgspec.json.Encoder()
DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
