"""Which jobs hold a real chip for long, and how they could do with less."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.registry import backend_entry
from dendrotune.runs.job import Job
from dendrotune.runs.specs import JobSpec, MeasureSpec, SearchSpec, SweepSpec, ValidationSpec
from dendrotune.runs.study.spec import StudySpec

LONG_SECONDS = 120
_FEW_REPEATS, _FEW_STEPS = 30, 8
_WORTH_OFFERING = 0.8
"""As a share of the time."""


class Cheaper(NamedTuple):
    """Another job that serves the same end in less time, with its name for the user."""

    name: str
    spec: JobSpec[Any]
    job: Job[Any]


def is_long_on_a_chip(job: Job[Any]) -> bool:
    """Whether it holds a real chip for long. The speed of a lab's own function is unknown."""
    return backend_entry(job.backend.choice.name).real_chip and job.seconds > LONG_SECONDS


def cheaper_way(spec: JobSpec[Any], choice: BackendChoice, seconds: float) -> Cheaper | None:
    """The first other way that is possible and takes clearly less than those seconds."""
    for name, other in _other_ways(spec):
        with suppress(InputError):
            if (job := other.build(choice)).seconds < _WORTH_OFFERING * seconds:
                return Cheaper(name, other, job)
    return None


def _other_ways(spec: JobSpec[Any]) -> Iterator[tuple[str, JobSpec[Any]]]:
    if isinstance(spec, SearchSpec):
        if spec.experiment.search.strategy != "guided":
            with suppress(InputError):
                guided = spec.experiment.edited({"search.strategy": "guided"})
                yield "Guided search", replace(spec, experiment=_with_reference(guided, None))
        fewer = _with_reference(spec.experiment, _FEW_REPEATS)
        yield f"{_FEW_REPEATS} repeats of the reference", replace(spec, experiment=fewer)
    elif isinstance(spec, StudySpec):
        fewer = _with_reference(spec.experiment, _FEW_REPEATS)
        yield "Guided search", replace(spec, experiment=fewer, strategies=("guided",))
    elif isinstance(spec, SweepSpec):
        steps = min(spec.steps, _FEW_STEPS)
        fewer = _with_reference(spec.experiment, _FEW_REPEATS)
        yield f"Quick grid of {steps} by {steps}", replace(spec, experiment=fewer, steps=steps)
    elif isinstance(spec, ValidationSpec):
        repeats = min(spec.repeats, _FEW_REPEATS)
        yield f"{repeats} repeats", replace(spec, repeats=repeats, target_repeats=repeats)
    elif isinstance(spec, MeasureSpec):
        yield f"{_FEW_REPEATS} repeats", replace(spec, repeats=_FEW_REPEATS)


def _with_reference(experiment: Experiment, repeats: int | None) -> Experiment:
    """The experiment with so many repeats of its reference. None leaves them to the strategy."""
    is_measured = not experiment.target.needs_measuring
    return experiment if is_measured else experiment.edited({"target.repeats": repeats})
