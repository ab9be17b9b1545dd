"""What a strategy must offer."""

import pkgutil
from abc import ABC, abstractmethod

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints, to_table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.observe.objective import Objective
from dendrotune.registry import STRATEGIES
from dendrotune.results import Estimate

PAPER_MEASUREMENTS = 1550


class Strategy(ABC):
    """Given the same seed and the same tells it asks the same, which is how a run resumes.

    The run loop enforces the budget, and what is asked must not depend on it, so that a run can
    be extended.
    """

    kinds: tuple[str, ...] | None = None
    """The kinds of parameter that it can tune; None for all."""
    features: tuple[str, ...] | None = None
    """The features that an objective may read; None for all."""

    @classmethod
    def check(cls, experiment: Experiment) -> None:
        """Refuse an experiment that it cannot search, before anything is measured."""
        label = STRATEGIES[experiment.search.strategy].label
        for verb, asked, able in (
            ("tune", experiment.neuron.tune, cls.kinds),
            ("match", experiment.target.aim.features, cls.features),
        ):
            if able is not None and (beyond := [each for each in asked if each not in able]):
                raise InputError(f"{label} cannot {verb} {', '.join(beyond)}", "search.strategy")

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        self.experiment = experiment
        self.search = experiment.search
        self.objective = objective
        self.genome = experiment.neuron.genome()
        start = np.array(self.search.start, dtype=np.int64)
        self.start = self.genome.genes(start.reshape(-1, len(experiment.neuron.space)))
        """Genes to begin from, as (k, genes); k may be 0."""
        cells = experiment.neuron.compartments * len(objective.inputs)
        self.largest_step = min(limits.POPULATION, limits.AMPLITUDES_AT_ONCE // (2 * cells))
        """For strategies whose steps grow as a large budget is spent."""

    @staticmethod
    @abstractmethod
    def planned(search: Search) -> int:
        """The measurements that it expects to ask for."""

    @abstractmethod
    def ask(self) -> Ints | None:
        """The next (batch, genes) to measure, or None when the search is over."""

    @abstractmethod
    def tell(self, genes: Ints, amplitudes: Floats, fitness: Floats) -> Estimate | None:
        """Learn from a step, and answer with the best settings so far, if there are any.

        Failed rows are NaN. `genes` is what was measured: in the last step the budget may have cut
        it short, and a journal from another machine may differ from what was asked.
        """

    def estimate(self, genes: Ints, amplitudes: Floats) -> Estimate:
        return Estimate(tuple(self.genome.settings(genes).tolist()), to_table(amplitudes))


def strategy_class(name: str) -> type[Strategy]:
    found: type[Strategy] = pkgutil.resolve_name(STRATEGIES[name].factory)
    return found


def planned_measurements(search: Search) -> int:
    planned = strategy_class(search.strategy).planned(search)
    return min(planned, search.budget or planned)
