"""What work would take on the real chip, and how it could do with less. Nothing is measured."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from dendrotune.backends.base import BackendChoice, Request
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.hardware.cost import chip_seconds, protocol_seconds
from dendrotune.jobs.job import Job
from dendrotune.jobs.measuring.epsp_check import MOST_PROBES
from dendrotune.jobs.measuring.firing import USUAL_MOST_RUNS
from dendrotune.jobs.measuring.readout import planned_readouts
from dendrotune.jobs.sharing.folder import FolderJob
from dendrotune.jobs.specs import JobSpec, MeasureSpec, SearchSpec, SweepSpec, ValidationSpec
from dendrotune.jobs.study import StudySpec
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.registry import backend_entry
from dendrotune.search.base import (
    most_measurements,
    planned_measurements,
    reference_repeats,
    strategy_class,
)
from dendrotune.validation.tolerance import COARSE_LOOKS


class Cost(NamedTuple):
    """What a job is expected to take."""

    measurements: int
    hardware_runs: int
    seconds: float
    """0 where the time is not known."""
    most_hardware_runs: int
    """0 for a job without such a limit."""

    @classmethod
    def of(cls, job: Job[Any]) -> "Cost":
        return cls(job.planned, job.planned_hardware_runs, job.seconds, most_hardware_runs(job))


def search_seconds(experiment: Experiment, strategy: str) -> float:
    """The time of that strategy's own measurements, taken one after another."""
    suited = strategy_class(strategy).suited_to(experiment)
    count = planned_measurements(experiment.search.with_strategy(strategy), suited)
    if experiment.inputs:
        return count * _measurement_seconds(experiment)
    return count * sum(map(protocol_seconds, suited.usual_protocols(experiment)))


def reference_seconds(experiment: Experiment) -> float:
    """The time of measuring the reference before the search."""
    return reference_repeats(experiment) * _measurement_seconds(experiment)


def most_hardware_runs(job: Job[Any]) -> int:
    """The limit of a guided search or a job on a folder of neurons, and 0 for any other job."""
    if isinstance(job, FolderJob):
        return job.most_hardware_runs
    strategy = strategy_class(job.experiment.search.strategy)
    if isinstance(job, SearchJob) and job.planned and strategy.validates_as_needed:
        return _most_of_a_search(job)
    return 0


def _most_of_a_search(job: SearchJob) -> int:
    """Only measurements that fail, and are taken again, come on top."""
    experiment, search, backend = job.experiment, job.experiment.search, job.backend
    # A neuron whose steadiness is in doubt gets as many repeats as the coarse converter would.
    as_needed = USUAL_MOST_RUNS if experiment.target.aim.fires else COARSE_LOOKS[-1]
    validations = as_needed * (search.budget != 0)
    if search.validations is not None:
        validations = search.validations
    checks = 0 if search.earlier_miss is None else max(as_needed, validations)
    if experiment.target.aim.fires:
        suited = strategy_class(search.strategy).suited_to(experiment)
        return most_measurements(search, suited) + validations + checks
    most = job.target_repeats + most_measurements(search) + validations + checks + MOST_PROBES
    every = Request.of(
        experiment.neuron.space.untuned,
        range(experiment.neuron.compartments),
        experiment.protocol.spikes,
    )
    readouts = planned_readouts(experiment, backend)
    each = job.planned_hardware_runs // job.planned
    return most * each + readouts * backend.hardware_runs(replace(every, unbiased=True))


def cost_on_chip(spec: JobSpec[Any], choice: BackendChoice) -> Cost:
    """A job's cost with the real chip's seconds, which are 0 if it cannot hold the neuron.

    A simulated job is built for the chip too, since its own seconds say nothing of a chip's.
    """
    entry, cost = backend_entry(choice.name), Cost.of(spec.build(choice))
    if entry.users_code or entry.real_chip:
        return cost
    chip = BackendChoice(name="bss2", first_circuit=choice.first_circuit)
    try:
        return cost._replace(seconds=spec.build(chip).seconds)
    except InputError:
        return cost._replace(seconds=0)


def _measurement_seconds(experiment: Experiment) -> float:
    size = experiment.neuron.compartments, len(experiment.inputs), experiment.protocol.spikes
    return chip_seconds(*size, spacious=experiment.target.basis.from_outside)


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
