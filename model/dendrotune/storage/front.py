"""A Pareto front as journals and solutions hold it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dendrotune import results
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.limits import DAC_MAX


@dataclass(frozen=True)
class Member:
    """A point of the front. Its errors are in % of what each group of features wants."""

    settings: tuple[int, ...]
    errors: dict[str, float]
    fitness: float
    measurements: int
    amplitudes: tuple[tuple[float | None, ...], ...]


def stored_front(front: Sequence[results.Member]) -> tuple[Member, ...]:
    return tuple(Member(**vars(each)) for each in front)


def live_front(front: Sequence[Member], experiment: Experiment) -> tuple[results.Member, ...]:
    for number, each in enumerate(front):
        shape = [len(experiment.inputs)] * experiment.neuron.compartments
        if not (
            len(each.settings) == len(experiment.neuron.space)
            and all(abs(value) <= DAC_MAX for value in each.settings)
            and list(map(len, each.amplitudes)) == shape
            and each.errors
            and list(each.errors) == list(front[0].errors)
        ):
            raise InputError(f"member {number} of the front does not fit the experiment")
    return tuple(results.Member(**vars(each)) for each in front)
