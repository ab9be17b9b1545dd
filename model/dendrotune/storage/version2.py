"""Reads what journals and solutions of versions 1 and 2 held only as sentences, or left unsaid.

The wording is that of those releases, so this must never change.
"""

import re
from dataclasses import replace

from dendrotune.arrays import from_table
from dendrotune.experiment import Experiment
from dendrotune.failures import CLIPPED, NOT_A_NUMBER, Failure
from dendrotune.objectives.objective import Objective
from dendrotune.validation.overall import overall_error
from dendrotune.validation.reasons import Reason, Remedy
from dendrotune.validation.verdict import Validation

_CAUSE = re.compile(
    r"(?:Misses|Undecided): (?:(?:off by .*?|no offset shows), but )?(.*?)\.?"
    r"(?: The worst amplitude| The traces differ| This judges|$)"
)
_REMEDIES: dict[str, Remedy] = {
    "More validations or spikes would tell": "repeats",
    "more spikes or sources": "signal",
}
_PLAIN_REASONS: dict[str, Reason] = {"match": "within-tolerance", "miss": "beyond-tolerance"}
_FAILURES = {
    "the EPSP is clipped by the ADC; lower the weight or the number of sources": CLIPPED,
    "the reading was NaN": NOT_A_NUMBER,
}


def failure(words: str) -> Failure:
    """Why a measurement in a journal failed."""
    return _FAILURES.get(words) or Failure("exception", words)


def completed(old: Validation, experiment: Experiment) -> Validation:
    """The validation with its reason, its remedy, and its error against the user's cell."""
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
    reason = None if cause else _PLAIN_REASONS.get(old.verdict)
    return replace(old, reason=reason, cause=cause, remedy=remedy, overall=overall)
