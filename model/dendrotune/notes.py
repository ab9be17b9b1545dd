"""What there is to know beside a verdict, as data that a front end can word and act on."""

from typing import Literal

import msgspec


class _Note(msgspec.Struct, frozen=True, tag_field="note"):
    """Files hold each note's tag and fields. A class may be renamed, but those may not."""


class Shortfall(msgspec.Struct, frozen=True):
    """One value of an objective's term."""

    term: int
    index: int
    reached: float


class OutOfReach(_Note, frozen=True, tag="OutOfReach"):
    """No settings meet the target."""

    miss: float
    closest: tuple[Shortfall, ...]
    """The worst value of each term."""


class BeyondRange(_Note, frozen=True, tag="BeyondRange"):
    """These parameters of a neuron that fires cannot reach the model's values."""

    too_high: tuple[str, ...]
    too_low: tuple[str, ...]


class Advice(_Note, frozen=True, tag="Advice"):
    """An edit of the experiment that would bring its target nearer."""

    changes: dict[str, str | int]
    """For `Experiment.edited`. Empty if no mode or weight would help."""
    miss: float | None = None
    """What would be left; None if the target would be within reach."""


class Hint(_Note, frozen=True, tag="Hint"):
    """Something that may help, though nothing was worked out."""

    towards: Literal["individual genes", "wider ranges", "another mode", "more kinds"]


class OpenDirection(_Note, frozen=True, tag="OpenDirection"):
    """Other values of these genes would meet the target as well."""

    genes: tuple[str, ...]


class FaultyDac(_Note, frozen=True, tag="FaultyDac"):
    """A DAC does not behave as the chip model expects."""

    label: str
    fault: Literal["dead", "reversed", "jumping", "odd"]


class Unrepeatable(_Note, frozen=True, tag="Unrepeatable"):
    """Earlier measurements came out differently when they were taken again."""


class Misfit(_Note, frozen=True, tag="Misfit"):
    """The cable model is off by this share on this chip."""

    share: float


class TracesSetAside(_Note, frozen=True, tag="TracesSetAside"):
    """The traces are not those of a cable, so only the peaks are fitted."""


class Outliers(_Note, frozen=True, tag="Outliers"):
    """So many readings were far from the others."""

    count: int
    among: Literal["search", "validation"]


class Blocked(_Note, frozen=True, tag="Blocked"):
    """Measurements fail at the best settings."""


class Ended(_Note, frozen=True, tag="Ended"):
    """Why a search ended by itself."""

    reason: Literal["precise", "settled", "patience"]


class TimeConstantSd(_Note, frozen=True, tag="TimeConstantSd"):
    """How well the time constants are known."""

    percent: dict[str, float]
    """By kind."""
    from_traces: bool = False
    """Without traces, τ_syn is assumed, and all others scale with it."""


class Predicted(_Note, frozen=True, tag="Predicted"):
    """The settings come from a chip model alone."""

    error: float


class Widened(_Note, frozen=True, tag="Widened"):
    """The data disagreed with the chip model."""

    drift: float | None
    """As a share of a conductance; None if the model was set aside."""


class Drift(_Note, frozen=True, tag="Drift"):
    """The miss of an earlier solution, when it was found and today."""

    then: float
    now: float


class Kept(_Note, frozen=True, tag="Kept"):
    """A touch-up left the earlier settings as they were."""

    still_matches: bool


class AtLimit(_Note, frozen=True, tag="AtLimit"):
    """These genes ended at a limit of their range, with these values."""

    genes: tuple[tuple[str, int], ...]


class TargetFromElsewhere(_Note, frozen=True, tag="TargetFromElsewhere"):
    """The target was measured on another chip, or on other circuits."""

    origin: str


class Failures(_Note, frozen=True, tag="Failures"):
    """So many measurements failed."""

    count: int


class BeyondLimit(_Note, frozen=True, tag="BeyondLimit"):
    """The model that stands for the user's cell or recording leaves no room for a match."""

    enough: float
    """An error limit that would, in per cent."""


class UnprovenMatch(_Note, frozen=True, tag="UnprovenMatch"):
    """The laxer rule of version 1 called this a match."""


class Remark(_Note, frozen=True, tag="Remark"):
    """Words alone, as a file of version 1 or a damaged journal gives them."""

    text: str


Note = (
    OutOfReach
    | BeyondRange
    | Advice
    | Hint
    | OpenDirection
    | FaultyDac
    | Unrepeatable
    | Misfit
    | TracesSetAside
    | Outliers
    | Blocked
    | Ended
    | TimeConstantSd
    | Predicted
    | Widened
    | Drift
    | Kept
    | AtLimit
    | TargetFromElsewhere
    | Failures
    | BeyondLimit
    | UnprovenMatch
    | Remark
)
