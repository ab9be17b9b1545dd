"""What work would take on the real chip, whichever back end is chosen. Nothing is measured."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dendrotune.backends.base import BackendChoice
from dendrotune.chip.cost import chip_seconds
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.registry import backend_entry
from dendrotune.runs.job import Job
from dendrotune.search.base import planned_measurements, reference_repeats


def search_seconds(experiment: Experiment, strategy: str) -> float:
    """The time of that strategy's own measurements, taken one after another."""
    count = planned_measurements(experiment.search.with_strategy(strategy))
    return count * _measurement_seconds(experiment)


def reference_seconds(experiment: Experiment) -> float:
    """The time of measuring the reference before the search."""
    return reference_repeats(experiment) * _measurement_seconds(experiment)


def runs_and_seconds(
    build: Callable[[BackendChoice], Job[Any]], choice: BackendChoice
) -> tuple[int, float | None]:
    """A job's hardware runs, and its seconds unless the real chip cannot hold the neuron.

    The job is built for the chip too, since a simulation's seconds say nothing of a chip's.
    """
    entry = backend_entry(choice.name)
    job = build(choice.model_copy(update={"chip_model": ""}))
    seconds = job.seconds if entry.users_code else None
    if seconds is None:
        with suppress(InputError):
            chip = BackendChoice(name="bss2", first_circuit=choice.first_circuit)
            seconds = (job if entry.real_chip else build(chip)).seconds
    return job.planned_hardware_runs, seconds


def _measurement_seconds(experiment: Experiment) -> float:
    size = experiment.neuron.compartments, len(experiment.inputs), experiment.protocol.spikes
    return chip_seconds(*size, spacious=experiment.target.basis.from_outside)
