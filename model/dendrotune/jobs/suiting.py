"""Suits what the user left unsaid to what a back end declares.

What the user stated stays, so that the job refuses it with the cause.
"""

from collections.abc import Mapping
from contextlib import closing, suppress
from threading import Event

import numpy as np

from dendrotune.backends.base import Backend, BackendChoice
from dendrotune.backends.function import DISPENSABLE
from dendrotune.backends.select import create_backend
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.reshape import with_tuned
from dendrotune.neuron.kinds import HOLDOFF
from dendrotune.observe.observation import TRACE
from dendrotune.registry import backend_entry
from dendrotune.search.base import strategy_class

_SETTINGS = {"neuron.tune": "tunes", "target.objective": "matches", "search.strategy": "uses"}


def suited(experiment: Experiment, choice: BackendChoice) -> Experiment:
    """The experiment with those suggestions replaced that cannot be followed there.

    This loads a lab's function, which declares what it can do only then. It measures nothing.
    """
    unsaid = experiment.suggested
    has_other_kinds = not experiment.neuron.space.is_conductance.all()
    may_be_too_much = "target.objective" in unsaid or ("neuron.tune" in unsaid and has_other_kinds)
    is_rig = backend_entry(choice.name).users_code
    if is_rig and experiment.neuron.space.parts:
        rig = _opened(_holding(experiment, DISPENSABLE), choice)
        experiment = _holding(experiment, rig.fixed_codes)
    elif is_rig and may_be_too_much:
        rig = _opened(Experiment(), choice)
        experiment = within_limits(experiment, rig)
        if "neuron.tune" in unsaid:
            kinds = [kind for kind in experiment.neuron.tune if _can_set(kind, choice)]
            experiment = with_tuned(experiment, kinds)
        if "target.objective" in unsaid and not rig.trace_bins:
            experiment = _by_its_peaks(experiment)
    if "search.strategy" in unsaid:
        try:
            strategy_class(experiment.search.strategy).check(experiment)
        except InputError:
            experiment = experiment.edited({"search.strategy": "cma-es"})
    return experiment


def changes_in_words(asked: Experiment, run: Experiment) -> str:
    """Tells the user what `suited` has changed, if anything."""
    parts = [
        f"{verb} {', '.join(np.atleast_1d(run.value(key)))}"
        for key, verb in _SETTINGS.items()
        if key in asked.suggested and asked.value(key) != run.value(key)
    ]
    space, before = run.neuron.space, asked.neuron.ranges
    fixed = (x for x in space.parameters if x.lower == x.upper and x.name in run.neuron.ranges)
    if kinds := dict.fromkeys(x.kind.name for x in fixed if x.name not in before):
        parts.append(f"does without {', '.join(kinds)}")
    return f"Within what is possible here, the job {'; it '.join(parts)}." if parts else ""


def within_limits(experiment: Experiment, backend: Backend) -> Experiment:
    """Narrows the ranges, modes and sizes to those that the back end takes."""
    if not backend.has_modes and (automatic := experiment.neuron.space.automatic):
        firsts = {f"neuron.{kind.name}_mode": next(iter(kind.modes)) for kind in automatic}
        experiment = experiment.edited(firsts | {"neuron.modes": {}})
    if experiment.neuron.circuits and not backend.has_sizes:
        experiment = experiment.edited({"neuron.circuits": None})
    narrowed = {
        each.name: (min(each.lower, highest), highest)
        for each in experiment.neuron.space.parameters
        if each.upper > (highest := backend.highest_codes.get(each.kind.name, each.upper))
    }
    ranges = {"neuron.ranges": experiment.neuron.ranges | narrowed}
    return experiment.edited(ranges) if narrowed else experiment


def _holding(experiment: Experiment, codes: Mapping[str, int]) -> Experiment:
    """Holds these kinds still, so that the scale and the others make up for them."""
    fixed, model = dict(codes), experiment.target.firing_model
    if model and any(each.needs_holdoff for each in model.firing):
        fixed.pop(HOLDOFF.name, None)  # without it, a plateau would never end
    ranges = {
        each.name: (fixed[each.kind.name],) * 2
        for each in experiment.neuron.space.parameters
        if each.kind.name in fixed
    } | experiment.neuron.ranges
    return experiment.edited({"neuron.ranges": ranges}) if fixed else experiment


def _opened(experiment: Experiment, choice: BackendChoice) -> Backend:
    with closing(create_backend(experiment, choice)) as backend:
        backend.open(Event())
    return backend


def _can_set(kind: str, choice: BackendChoice) -> bool:
    with suppress(InputError):
        return bool(_opened(with_tuned(Experiment(), [kind]), choice))
    return False


def _by_its_peaks(experiment: Experiment) -> Experiment:
    """Matches the peaks of a target's traces, unless that would leave little of it to match."""
    target, peaks = experiment.target, experiment.wanted.amplitudes
    has_attenuation = peaks is not None and np.isfinite(peaks).sum(axis=0).max() > 1
    if target.features or TRACE not in target.needed_features or not has_attenuation:
        return experiment
    source = f"{(target.source or experiment.name)[:150]}, peaks only"
    return experiment.edited({"target.objective": "amplitudes", "target.source": source})
