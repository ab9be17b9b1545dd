"""A touch-up judges the earlier settings first, and gives them up only for better ones."""

from dataclasses import replace

from dendrotune import notes
from dendrotune.experiment import Experiment
from dendrotune.observe.verdict import Validation
from dendrotune.results import Estimate, Run

CHECK_STEP = 0
"""The step of the earlier settings' validation. That of a search's winner is never so low."""


def is_better(found: Run, check: Validation) -> bool:
    """Whether a search's winner is shown to be better than settings with this validation.

    A winner that the user did not want validated has only the search's own score.
    """
    if (fresh := found.validation) is None or fresh.miss_at_most is None:
        is_unasked = found.experiment.search.validations in (0, 1)
        return is_unasked and check.verdict == "miss" and (found.miss or 0) < check.miss
    if fresh.is_proven_match:
        return check.verdict == "miss" or fresh.miss < check.miss
    return fresh.miss_at_most < check.miss


def is_kept(estimate: Estimate | None) -> bool:
    return estimate is not None and any(isinstance(x, notes.Kept) for x in estimate.findings)


def kept_estimate(
    experiment: Experiment, check: Validation, earlier: Estimate | None, rival: Estimate | None
) -> Estimate:
    """The earlier settings as measured today. What a search for a `rival` found out still holds."""
    search = experiment.search
    of_the_rival = (notes.Drift, notes.Kept, notes.Ended, notes.TimeConstantSd)
    learnt = [x for x in (rival.findings if rival else ()) if not isinstance(x, of_the_rival)]
    drift = notes.Drift(search.earlier_miss or 0, check.miss)
    return replace(
        earlier or Estimate(search.start[0], check.amplitudes),
        amplitudes=check.amplitudes,
        traces=check.traces,
        error=check.miss,
        modes=dict(experiment.neuron.modes) if experiment.neuron.space.automatic else None,
        findings=(drift, notes.Kept(still_matches=check.is_proven_match), *learnt),
    )
