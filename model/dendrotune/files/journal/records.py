"""The lines of a journal."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from dendrotune import limits
from dendrotune.observe.verdict import Validation
from dendrotune.results import BackendInfo, Generation, Status

VERSION = 1
SUFFIX = ".jsonl"
Phase = Literal["target", "search", "validation", "sweep", "repeats", "probe"]
_Count = Annotated[int, msgspec.Meta(ge=0, le=limits.MEASUREMENTS)]


class _Record(msgspec.Struct, tag_field="record", tag=str.lower, omit_defaults=True, gc=False):
    pass


class Header(_Record):
    format: Literal["dendrotune-journal"]
    version: int
    started: datetime
    backend: BackendInfo
    experiment: dict[str, Any]
    packages: dict[str, str]
    sweep_steps: Annotated[int, msgspec.Meta(ge=2, le=limits.GRID_STEPS)] | None = None
    """Absent in the journal of a search."""


class Revision(_Record):
    """The experiment from here on: its target was measured, or the run was extended."""

    experiment: dict[str, Any]


class Measurement(_Record):
    """Holds either the amplitudes or the reason for the failure."""

    phase: Phase
    step: _Count
    row: _Count
    settings: list[Annotated[int, msgspec.Meta(ge=0, le=limits.DAC_MAX)]]
    amplitudes: list[list[float]] | None = None
    failure: str | None = None


class Step(_Record):
    """Closes a step of the search, so that opening a journal need not replay it."""

    generation: Generation


class End(_Record):
    """A resumed run goes on after this line."""

    status: Status
    validation: Validation | None = None


Record = Header | Revision | Measurement | Step | End
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
ENCODER = msgspec.json.Encoder()
DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
