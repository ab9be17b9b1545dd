"""Searches that begin where an earlier one ended. A touch-up keeps what it cannot better."""

from dataclasses import replace
from typing import Any

import numpy as np

from dendrotune import limits, notes
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.reshape import with_tuned
from dendrotune.experiment.sources import Amplitudes
from dendrotune.report.outcome import NextStep
from dendrotune.results import Estimate, Run
from dendrotune.validation.verdict import Validation

CHECK_STEP = 0
"""The step of the earlier settings' validation. That of a search's winner is never so low."""
_SLIGHT_LOSS = 0.15
"""As a share of the tolerance."""


def is_good_enough(experiment: Experiment, check: Validation) -> bool:
    """Whether the earlier settings need no search.

    A match leaves spike times much room, so a copy that fires must also be about as good as then.
    """
    then = (experiment.search.earlier_miss or 0) + _SLIGHT_LOSS * (check.tolerance or 0)
    return check.is_proven_match and (experiment.search.copy_number is None or check.miss <= then)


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


@checked
def starting_from(experiment: Experiment, earlier: Run, population: bool = True) -> Experiment:
    """Makes an experiment begin from an earlier winner. No score is carried over.

    A reference that the earlier run measured keeps its values, so that the target stays the same.

    Parameters
    ----------
    experiment : Experiment
    earlier : Run
    population : bool
        Whether to take its last population too.

    Examples
    --------
    >>> earlier = dendrotune.run("length")
    >>> dendrotune.starting_from(earlier.experiment, earlier)
    """
    if earlier.estimate is None:
        raise InputError("the earlier run has no solution to start from")
    if "neuron.tune" in experiment.suggested:
        experiment = with_tuned(experiment, earlier.experiment.neuron.tune)
    if not earlier.experiment.neuron.space.has_rows_of(experiment.neuron.space):
        raise InputError("the earlier run tuned a neuron of another shape, or other parameters")
    winner = earlier.estimate.settings
    others = [tuple(row) for row in earlier.populations[-1].tolist()] if population else []
    if winner in others:
        others.remove(winner)
    changes: dict[str, Any] = {"search.start": (winner, *others)[: limits.POPULATION]}
    changes["search.earlier_miss"] = None
    measured = earlier.experiment
    if scale := measured.target.scale:
        assert experiment.target.firing_model is not None
        rest_mv = experiment.target.firing_model.rest_mv
        rest_steps = float(scale.to_steps(np.array(rest_mv)))
        changes["target.scale"] = dict(scale) | {"rest_mv": rest_mv, "rest_steps": rest_steps}
    is_covered = set(experiment.inputs) <= set(measured.inputs)
    if experiment.target.needs_measuring and is_covered and experiment.asks_the_same(measured):
        keys = (*Amplitudes.cleared, "source", "reference", "repeats")
        changes |= {f"target.{key}": getattr(measured.target, key) for key in keys}
    return experiment.edited(changes).with_modes(measured.neuron.modes)


def refining(earlier: Run, budget: int | None = None, seed: int | None = None) -> Experiment:
    """A guided search from an earlier winner, for the very target that it had."""
    afresh = {"strategy": "guided", "seed": seed, "budget": budget, "validations": None}
    experiment = earlier.experiment.edited({f"search.{key}": x for key, x in afresh.items()})
    return starting_from(experiment, earlier, population=False)


def following(earlier: Run, step: NextStep, seed: int | None = None) -> Experiment:
    """The search that one of a run's next steps asks for."""
    if step.action == "refine":
        return refining(earlier, seed=seed)
    afresh = {"search.seed": seed, "search.start": (), "search.earlier_miss": None}
    experiment, changes = earlier.experiment.edited(afresh), dict(step.changes)
    if kinds := changes.pop("neuron.tune", None):
        experiment = with_tuned(experiment, kinds)
    return experiment.edited(changes)


def touching_up(earlier: Run, budget: int | None = None) -> Experiment:
    """A guided search that first measures an earlier solution, and reports how that has drifted."""
    if budget == 0:
        raise InputError("must be at least 1, since a touch-up measures the solution", "budget")
    experiment = refining(earlier, budget)
    # A search for spikes scores in other terms than the verdict.
    is_known = earlier.validation or not experiment.target.aim.fires
    return experiment.edited({"search.earlier_miss": (earlier.miss or 0) if is_known else 0})
