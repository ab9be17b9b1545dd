"""How a run came out, in brief: a verdict, one error figure, and what to do next."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dendrotune.experiment import Experiment
from dendrotune.objectives.goal import SHAPE_UNIT
from dendrotune.objectives.objective import Objective
from dendrotune.report.next_steps import NextStep, next_steps
from dendrotune.report.responses import estimated_overall
from dendrotune.report.scaling import units_of
from dendrotune.results import Run
from dendrotune.sentences import NOT_VALIDATED, in_plain_words
from dendrotune.text import capitalised, two_digits
from dendrotune.units import System, Units
from dendrotune.validation.overall import Overall
from dendrotune.validation.reasons import Verdict
from dendrotune.validation.verdict import Validation

State = Verdict | Literal["searching", "not validated", "stopped", "failed", "interrupted"]
_USUAL_SHORTFALL_PERCENT = 10
"""Further off, a genetic algorithm has more against it than its slowness."""


class Distance(NamedTuple):
    """A distance from the target. Its text is like "1.9 ADC steps RMS (2.8 %)"."""

    percent: float
    amount: float | None = None
    """In `unit`. None where the target is a shape, or has several units."""
    unit: str = ""
    is_rms: bool = False

    @property
    def percent_text(self) -> str:
        return f"{two_digits(self.percent)} %"

    @property
    def unit_text(self) -> str:
        return f"{self.unit} RMS" if self.is_rms else self.unit

    @property
    def amount_text(self) -> str:
        return "" if self.amount is None else f"{two_digits(self.amount)} {self.unit_text}"

    def __str__(self) -> str:
        return f"{self.amount_text} ({self.percent_text})" if self.unit else self.percent_text


@dataclass(frozen=True)
class Outcome:
    """A run's state and error, as a card or a table shows them."""

    state: State
    """Only a proven match is a match."""
    error: Distance | None = None
    is_estimate: bool = False
    """Whether the error is the search's own score, which no fresh measurement has confirmed."""
    at_most: Distance | None = None
    """The upper bound of the error, at 99 %."""
    tolerance: Distance | None = None
    judged: str = ""
    """What the error is of, such as "the length constant"."""
    reason: str = ""
    """Why this is the verdict, where the error and the tolerance do not tell."""
    overall: Overall | None = None
    """Where a model stands for the user's cell or recording. The error is then against those."""
    steps: tuple[NextStep, ...] = ()
    """The most promising first."""

    @property
    def word(self) -> str:
        return self.state.capitalize()

    @property
    def shows_bound(self) -> bool:
        """Whether no offset shows, so that its upper bound stands for the error."""
        return bool(self.error and not self.error.percent and self.at_most and self.at_most.percent)

    @property
    def shown_error(self) -> tuple[Distance | None, str]:
        """The error to show, and the sign before it."""
        if self.shows_bound:
            return self.at_most, "< "
        return self.error, "≈ " if self.is_estimate else ""


def outcome_of(run: Run, system: System = "chip", step: int = -1) -> Outcome:
    """The outcome of a run. At an earlier step, it is that of the search's best so far."""
    is_last = run.is_last_step(step)
    units = units_of(run, system, step)
    if is_last and run.validation and run.status != "running":
        found = validated_outcome(run.experiment, run.validation, units)
        return replace(found, steps=next_steps(run))
    state: State = "not validated"
    reason = ""
    if is_last and run.status == "finished":
        reason = _as_sentence(NOT_VALIDATED[run.why_not_validated])
    elif is_last and run.status != "finished":
        state = "searching" if run.status == "running" else run.status
    steps = next_steps(run) if is_last else ()
    if run.estimate_at(step) is None:
        return Outcome(state, reason=reason, steps=steps)
    objective = Objective(run.experiment, with_features=False)
    overall = estimated_overall(run, step)
    return Outcome(
        state,
        Distance(overall.error) if overall else _distance(run.score_at(step), objective, units),
        is_estimate=True,
        reason=reason,
        overall=overall,
        steps=steps,
    )


def validated_outcome(
    experiment: Experiment, validation: Validation, units: Units | None = None
) -> Outcome:
    """The outcome from a validation alone, and so without next steps.

    The experiment's target must have been measured.
    """
    objective = Objective(experiment, with_features=False)
    units = units or Units.of(experiment, "chip")
    state, reason = validation.verdict, validation.cause
    if state == "match" and not validation.is_proven_match:
        state, reason = "undecided", "an earlier, laxer rule called this a match"
    if overall := validation.overall:
        return Outcome(
            state,
            Distance(overall.error),
            at_most=None if overall.at_most is None else Distance(overall.at_most),
            tolerance=Distance(overall.limit),
            judged=f"your {overall.against}",
            reason=_as_sentence(reason),
            overall=overall,
        )
    return Outcome(
        state,
        _distance(validation.miss, objective, units),
        at_most=_distance(validation.miss_at_most, objective, units),
        tolerance=_distance(validation.tolerance, objective, units),
        judged=_judged(objective),
        reason=_as_sentence(reason),
    )


def is_usual_shortfall(run: Run, outcome: Outcome) -> bool:
    """Whether a genetic algorithm has missed by no more than it often does."""
    if run.experiment.search.strategy != "ga" or (error := outcome.error) is None:
        return False
    reason = run.validation.reason if run.validation else None
    is_plain = outcome.state == "miss" and reason in ("beyond-tolerance", "beyond-limit")
    is_close = outcome.state == "undecided" and run.validation and run.validation.wants_more
    return bool(is_plain or is_close) and error.percent < _USUAL_SHORTFALL_PERCENT


def _judged(objective: Objective) -> str:
    return " and ".join(f"the {term.title}" for term in objective.terms if term.title)


def _distance(fitness: float | None, objective: Objective, units: Units) -> Distance | None:
    if fitness is None or not math.isfinite(fitness):
        return None
    percent, count = objective.in_percent(fitness), len(objective.target)
    if objective.unit in ("relative", SHAPE_UNIT):
        return Distance(percent)
    name, factor = units.instead_of(objective.unit)
    return Distance(percent, factor * fitness / math.sqrt(count), name, is_rms=count > 1)


def _as_sentence(text: str) -> str:
    return capitalised(in_plain_words(text)).removesuffix(".") + "." if text else ""
