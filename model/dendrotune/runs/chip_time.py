"""What work would take on the real chip, whichever back end is chosen. Nothing is measured."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dendrotune.backends.base import BackendChoice, Request
from dendrotune.chip.cost import chip_seconds
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.observe.tolerance import COARSE_LOOKS
from dendrotune.registry import backend_entry
from dendrotune.runs.epsp_check import MOST_PROBES
from dendrotune.runs.job import Job
from dendrotune.runs.readout import planned_readouts
from dendrotune.runs.search import SearchJob
from dendrotune.runs.shared.folder_job import FolderJob
from dendrotune.search.base import (
    most_measurements,
    planned_measurements,
    reference_repeats,
    strategy_class,
)


def search_seconds(experiment: Experiment, strategy: str) -> float:
    """The time of that strategy's own measurements, taken one after another."""
    count = planned_measurements(experiment.search.with_strategy(strategy))
    return count * _measurement_seconds(experiment)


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
    as_needed = COARSE_LOOKS[-1]
    validations = as_needed * (search.budget != 0)
    if search.validations is not None:
        validations = search.validations
    checks = 0 if search.earlier_miss is None else max(as_needed, validations)
    most = job.target_repeats + most_measurements(search) + validations + checks + MOST_PROBES
    every = Request.of(
        experiment.neuron.space.untuned,
        range(experiment.neuron.compartments),
        experiment.protocol.spikes,
    )
    readouts = planned_readouts(experiment, backend)
    each = job.planned_hardware_runs // job.planned
    return most * each + readouts * backend.hardware_runs(replace(every, unbiased=True))


def runs_and_seconds(
    build: Callable[[BackendChoice], Job[Any]], choice: BackendChoice
) -> tuple[int, int, float | None]:
    """A job's usual and most hardware runs, and its seconds if the real chip can hold the neuron.

    The job is built for the chip too, since a simulation's seconds say nothing of a chip's.
    """
    entry = backend_entry(choice.name)
    job = build(choice.model_copy(update={"chip_model": ""}))
    seconds = job.seconds if entry.users_code else None
    if seconds is None:
        with suppress(InputError):
            chip = BackendChoice(name="bss2", first_circuit=choice.first_circuit)
            seconds = (job if entry.real_chip else build(chip)).seconds
    return job.planned_hardware_runs, most_hardware_runs(job), seconds


def _measurement_seconds(experiment: Experiment) -> float:
    size = experiment.neuron.compartments, len(experiment.inputs), experiment.protocol.spikes
    return chip_seconds(*size, spacious=experiment.target.basis.from_outside)
