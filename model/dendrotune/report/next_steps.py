"""What may be done about a run that is no match, as data. `jobs.specs` carries it out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dendrotune import limits, notes
from dendrotune.neuron.kinds import KINDS
from dendrotune.results import Run
from dendrotune.sentences import sentence
from dendrotune.text import counted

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
    if (more := min(_MORE_VALIDATIONS * spikes, limits.SPIKES)) == spikes:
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
    purpose = f"Measures the winner {counted(total - done, times)}."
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
                label, changes = "Run with All Kinds Tuned", {"neuron.tune": tuple(KINDS)}
            case notes.Hint("wider ranges"):
                label, changes = "Run with Full Ranges", {"neuron.ranges": {}}
            case _:
                continue
        yield NextStep("edit", label, sentence(note, run.experiment), changes)
