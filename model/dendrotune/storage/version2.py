"""Reads what validations of versions 1 and 2 held only in their summary, or left unsaid.

The wording is that of those releases, so this must never change.
"""

import re
from dataclasses import replace

from dendrotune.arrays import from_table
from dendrotune.experiment import Experiment
from dendrotune.objectives.objective import Objective
from dendrotune.validation.overall import overall_error
from dendrotune.validation.verdict import Remedy, Validation

_CAUSE = re.compile(
    r"(?:Misses|Undecided): (?:(?:off by .*?|no offset shows), but )?(.*?)\.?"
    r"(?: The worst amplitude| The traces differ| This judges|$)"
)
_REMEDIES: dict[str, Remedy] = {
    "More validations or spikes would tell": "repeats",
    "more spikes or sources": "signal",
}


def completed(old: Validation, experiment: Experiment) -> Validation:
    """The validation with its cause, its remedy, and its error against the user's cell."""
    cause = found[1] if (found := _CAUSE.match(old.summary)) else ""
    remedy = next((x for words, x in _REMEDIES.items() if words in cause), None)
    if old.verdict == "match" and experiment.target.basis.from_outside:
        remedy = "repeats"  # It was judged through the read-out's gains.
    overall = None
    if experiment.target.detailed_cell:
        objective = Objective(experiment, with_features=False)
        traces = None if old.traces is None else from_table(old.traces)
        peaks = from_table(old.amplitudes)
        overall = overall_error(objective, peaks, traces, old.miss, old.miss_at_most)
    return replace(old, cause=cause, remedy=remedy, overall=overall)
