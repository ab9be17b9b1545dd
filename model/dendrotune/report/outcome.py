"""How a run came out: its verdict, one error figure, and what to do next."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from dendrotune import limits, notes
from dendrotune.experiment import Experiment
from dendrotune.experiment.whole import TUNED_FOR_FIRING
from dendrotune.hardware.placement import Placement
from dendrotune.neuron.kinds import KINDS
from dendrotune.objectives.goal import SHAPE_UNIT
from dendrotune.objectives.objective import Objective
from dendrotune.report.responses import estimated_overall
from dendrotune.report.scaling import units_of
from dendrotune.results import Neurons, Run, SharedResult, Survey
from dendrotune.sentences import NOT_VALIDATED, in_plain_words, sentence
from dendrotune.text import capitalised, counted, two_digits
from dendrotune.units import System, Units
from dendrotune.validation.overall import Overall
from dendrotune.validation.reasons import Verdict
from dendrotune.validation.verdict import FeatureResult, Validation

_MORE_VALIDATIONS = 4
"""So many times the repeats halve the doubt."""
_LEAST_VALIDATIONS = 10


@dataclass(frozen=True)
class NextStep:
    """One thing that the user may do about a run, with the words for its button."""

    action: Literal["refine", "edit", "validate", "resume"]
    """To refine is a guided search from the winner; to edit is a new search with `changes`."""
    label: str
    purpose: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    """At the experiment's dotted keys."""


def next_steps(run: Run) -> tuple[NextStep, ...]:
    """What may be done about a run, the most promising first. A match needs nothing."""
    validation = run.validation
    if run.status not in ("finished", "running"):
        return (NextStep("resume", "Resume", "Goes on where it ended."),)
    if run.status != "finished" or run.estimate is None:
        return ()
    if run.is_proven_match:
        return ()
    steps = [*_wider_limit(run), *_edits(run)]
    if validation and validation.wants_more_spikes and (more := _more_spikes(run)):
        steps.append(more)
    if validation and run.experiment.search.strategy != "guided":
        purpose = "Same target, from this winner, in far fewer measurements."
        steps.append(NextStep("refine", "Refine with Guided Search", purpose))
    elif validation and run.experiment.target.aim.fires and run.experiment.search.start:
        purpose = "Forgets the starting point, which may have misled the search."
        steps.append(NextStep("edit", "Search Afresh", purpose))
    if further := _further_validation(run):
        steps.append(further)
    return tuple(steps)


def _wider_limit(run: Run) -> Iterator[NextStep]:
    for note in run.findings:
        if isinstance(note, notes.BeyondLimit):
            purpose = "Runs again, and counts that much as a match."
            changes = {"target.error_limit": note.enough}
            yield NextStep("edit", f"Allow {note.enough:g} % and Run", purpose, changes)


def _more_spikes(run: Run) -> NextStep | None:
    spikes = run.experiment.protocol.spikes
    more = min(_MORE_VALIDATIONS * spikes, limits.SPIKES)
    if more == spikes or not run.experiment.inputs:
        return None
    purpose = f"Averages {more} EPSPs in each measurement, which lowers the noise."
    return NextStep("edit", "Run with More Spikes", purpose, {"protocol.spikes": more})


def _further_validation(run: Run) -> NextStep | None:
    validation = run.validation
    if validation and not (validation.wants_more or validation.tolerance is None):
        return None
    done = validation.repeats if validation else 0
    most = min(limits.REPEATS, run.experiment.most_repeats(len(run.experiment.inputs)))
    total = min(max(_LEAST_VALIDATIONS, _MORE_VALIDATIONS * done), most)
    if total <= done:
        return None
    label, times = ("Validate Further", "more time") if done else ("Validate", "time")
    up_to = "up to " if run.experiment.target.aim.fires else ""
    purpose = f"Measures the winner {up_to}{counted(total - done, times)}."
    return NextStep("validate", label, purpose, {"search.validations": total})


def _edits(run: Run) -> Iterator[NextStep]:
    for note in run.findings:
        changes: Mapping[str, Any]
        match note:
            case notes.Advice() if note.changes:
                label, changes = "Apply the Advice and Run", note.changes
            case notes.Hint("individual genes"):
                label, changes = "Run with Individual Genes", {"neuron.genes": "individual"}
            case notes.Hint("more kinds"):
                kinds = TUNED_FOR_FIRING if run.experiment.target.aim.fires else tuple(KINDS)
                label, changes = "Run with All Kinds Tuned", {"neuron.tune": kinds}
            case notes.Hint("wider ranges"):
                label, changes = "Run with Full Ranges", {"neuron.ranges": {}}
            case _:
                continue
        yield NextStep("edit", label, sentence(note, run.experiment), changes)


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
    state, reason = validation.verdict, validation.cause
    if state == "match" and not validation.is_proven_match:
        state, reason = "undecided", "an earlier, laxer rule called this a match"
    if worst := deciding_feature(validation):
        return _feature_outcome(state, worst, _as_sentence(reason))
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
    objective = Objective(experiment, with_features=False)
    units = units or Units.of(experiment, "chip")
    return Outcome(
        state,
        _distance(validation.miss, objective, units),
        at_most=_distance(validation.miss_at_most, objective, units),
        tolerance=_distance(validation.tolerance, objective, units),
        judged=_judged(objective),
        reason=_as_sentence(reason),
    )


def deciding_feature(validation: Validation) -> FeatureResult | None:
    """Of features that are judged one by one, that which fares worst against its tolerance."""

    def badness(each: FeatureResult) -> tuple[int, float]:
        # A match with a leeway is shown without its margin, so that must not choose it.
        margin = 0 if each.leeway and each.state == "match" else each.margin or 0
        off = abs(each.found - each.wanted) + margin
        return ("match", "undecided", "miss").index(each.state), off / (each.tolerance or 1)

    return max((x for x in validation.features if x.tolerance), key=badness, default=None)


def _feature_outcome(state: State, feature: FeatureResult, reason: str) -> Outcome:
    """A sum over the features could lie within its tolerance while one of them misses."""
    allowed, off = feature.tolerance or 0, abs(feature.found - feature.wanted)

    def distance(amount: float) -> Distance:
        percent = 100 * amount / max(abs(feature.wanted), allowed)
        return Distance(percent, amount, feature.unit) if feature.unit else Distance(percent)

    # With a leeway, the bound of a match may lie beyond the tolerance that is shown.
    at_most = None if feature.margin is None or feature.leeway else distance(off + feature.margin)
    return Outcome(state, distance(off), False, at_most, distance(allowed), feature.name, reason)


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


NeuronState = (
    Verdict | Literal["failed", "tuning", "not validated", "surveying", "surveyed", "stopped"]
)


class Standing(NamedTuple):
    """One neuron's state and error."""

    circuits: Sequence[int]
    """Empty on a back end that has none."""
    state: NeuronState
    summary: str = ""
    percent: float | None = None
    """Its error as a share of the target: measured once it is validated, and else estimated."""
    tolerance: float | None = None
    """In percent too."""
    share: str = ""
    """The error in words, which begin with ≈ where it is an estimate."""
    amount: str = ""
    unit: str = ""
    """The target's own, in which the amount is."""


def standings(result: SharedResult | Run) -> list[Standing]:
    if isinstance(result, Run):
        return _of_runs([result], [result.placement], {})
    if isinstance(result, Neurons) and result.runs:
        failures = {copy: result.verdict_of(copy) for copy in result.problems}
        return _of_runs(result.runs, result.placements, failures)
    state: NeuronState = "surveying" if isinstance(result, Survey) else "tuning"
    if result.status != "running":
        state = "surveyed" if result.status == "finished" else "stopped"
    found = [Standing(_circuits(each), state) for each in result.placements]
    if state != "surveyed":
        return found
    bad = result.faults.keys()
    return [x if bad.isdisjoint(x.circuits) else x._replace(state="failed") for x in found]


def _of_runs(
    runs: Sequence[Run], placements: Sequence[Placement | None], failures: dict[int, str]
) -> list[Standing]:
    """The standings of runs that share their target."""
    solved = next((run for run in runs if run.estimate), None)
    objective = Objective(solved.experiment, with_features=False) if solved else None
    found = []
    for copy, (run, placement) in enumerate(zip(runs, placements, strict=True)):
        state = "failed" if copy in failures else _state(run)
        standing = Standing(_circuits(placement), state, failures.get(copy, run.verdict))
        about = "" if run.validation else "≈ "
        if overall := run.validation.overall if run.validation else estimated_overall(run):
            figure = about + two_digits(overall.error)
            standing = standing._replace(
                percent=overall.error,
                tolerance=overall.limit if run.validation else None,
                share=f"{figure} %",
                amount=figure,
                unit="%",
            )
        elif objective and (miss := run.miss) is not None:
            allowed = run.validation.tolerance if run.validation else None
            amount, unit = objective.in_own_unit(miss)
            standing = standing._replace(
                percent=objective.in_percent(miss),
                tolerance=None if allowed is None else objective.in_percent(allowed),
                share=about + objective.percent(miss),
                amount=about + two_digits(amount),
                unit=unit,
            )
        found.append(standing)
    return found


def _circuits(placement: Placement | None) -> list[int]:
    return placement.circuits if placement else []


def _state(run: Run) -> NeuronState:
    if run.status == "running":
        return "tuning"
    if (validation := run.validation) is None:
        return "not validated" if run.status == "finished" else "stopped"
    is_unproven = validation.verdict == "match" and not validation.is_proven_match
    return "undecided" if is_unproven else validation.verdict
