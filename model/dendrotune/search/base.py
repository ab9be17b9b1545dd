"""What a strategy must offer."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats, Ints, to_table
from dendrotune.chip_model import ModelUpdate, PriorKnowledge
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.experiment.firing import wanted_values
from dendrotune.neuron.genome import Genome
from dendrotune.neuron.kinds import INPUT_EXPONENTS
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.observe.observation import Observation
from dendrotune.protocols import Protocol
from dendrotune.registry import STRATEGIES
from dendrotune.results import Estimate, Member

PAPER_MEASUREMENTS, PAPER_REPEATS = 1550, 1000
_FEWEST_REPEATS = 20
_PLAUSIBLE_STEPS = 150.0
_SCATTER = 5
"""In codes, to either side. Cells of the analog memory that share a code disturb each other."""


@dataclass(frozen=True)
class Evaluations:
    """What one step of a search gave, with a row for each measurement. Failed rows are NaN."""

    genes: Ints
    """What was measured. The budget may have cut the last step short, and a journal from another
    machine may differ from what was asked."""
    observed: Observation
    residuals: Floats
    """As (measurement, value), each on its own scale."""
    groups: Mapping[str, Ints]
    """The columns of the residuals that make each group of features."""

    @classmethod
    def of(cls, genes: Ints, observed: Observation, objective: Objective) -> Self:
        return cls(genes, observed, objective.compare(observed), objective.groups)

    @cached_property
    def fitness(self) -> Floats:
        """The length of all of a row's residuals. Lower is better."""
        return fitness_of(self.residuals)

    @property
    def failed(self) -> NDArray[np.bool_]:
        return ~np.isfinite(self.fitness)


class Strategy(ABC):
    """A way of searching: it is asked for genes, and told what they gave.

    Given the same seed and evaluations it asks the same, which is how a run resumes. The run
    loop enforces the budget. What is asked must not depend on it, so that a run can be extended.
    """

    kinds: tuple[str, ...] | None = None
    """The kinds of parameter that it can tune; None for all."""
    features: tuple[str, ...] | None = None
    """The features that an objective may read; None for all."""
    learns_from: tuple[str, ...] = ()
    """Features that it wants to be told wherever the back end has them."""
    has_modes = True
    """Whether the back end has any. The run loop sets it."""
    validates_as_needed = False
    """Whether its few measurements call for a validation that stops once it has a verdict."""
    front: tuple[Member, ...] = ()
    """The Pareto front so far, for a strategy that keeps one."""

    @classmethod
    def suited_to(cls, experiment: Experiment) -> type["Strategy"]:
        """The class that searches such an experiment under this one's name."""
        return cls

    @classmethod
    def check(cls, experiment: Experiment) -> None:
        """Refuse an experiment that it cannot search, before anything is measured."""
        label = STRATEGIES[experiment.search.strategy].label
        for verb, asked, able in (
            ("tune", experiment.neuron.tune, cls.kinds),
            ("match", experiment.target.needed_features, cls.features),
        ):
            if able is not None and (beyond := [each for each in asked if each not in able]):
                raise InputError(f"{label} cannot {verb} {', '.join(beyond)}", "search.strategy")

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        self.experiment = experiment
        self.search = experiment.search
        self.objective = objective
        """Says what is measured at the genes that it asks. `ask` may put another in its place."""
        self.genome = self._searched_genome()
        self.modes: Mapping[str, str] = experiment.neuron.modes
        """Of what it asks. If it changes them when it is told, they hold for its answer."""
        start = np.array(self.search.start, dtype=np.int64)
        self.start = self.genome.genes(start.reshape(-1, len(experiment.neuron.space)))
        """Genes to begin from, as (k, genes); k may be 0."""
        self.largest_step = min(
            limits.POPULATION, experiment.most_repeats(len(objective.inputs)) // 2
        )
        """For strategies whose steps grow as a large budget is spent."""

    def _searched_genome(self) -> Genome:
        """Of a neuron that fires, few settings fire at all, so the ranges are those that may."""
        experiment = self.experiment
        return (
            plausible_genome(experiment) if experiment.neuron.parts else experiment.neuron.genome()
        )

    @staticmethod
    @abstractmethod
    def planned(search: Search) -> int:
        """The measurements that it expects to ask for."""

    @classmethod
    def most(cls, search: Search) -> int:
        """The measurements that it may ask for without a budget. The run loop holds it to them."""
        return cls.planned(search)

    @classmethod
    def usual_protocols(cls, experiment: Experiment) -> tuple[Protocol, ...]:
        """For estimates of cost: protocols as long as those that each measurement plays."""
        return Objective(experiment).protocols

    def recall(self, knowledge: PriorKnowledge, bins: int) -> None:  # noqa: B027 - most need no model
        """Takes a kept chip model, before the first `ask`. The back end's traces have `bins`."""

    def answer(self) -> Estimate:
        """The best settings by the chip model alone, for a strategy that is registered as able."""
        raise NotImplementedError

    def model_update(self) -> ModelUpdate | None:
        """What it has to add to the chip model."""
        return None

    @abstractmethod
    def ask(self) -> Ints | None:
        """The next (batch, genes) to measure, or None when the search is over."""

    def update(self, step: Evaluations) -> Estimate | None:
        """Learn from a step, and answer with the best settings so far, if there are any.

        This is all that the run loop calls. A strategy that needs only one number for each
        measurement may override `learn` or `tell` instead.
        """
        return self.learn(step.genes, step.observed, step.fitness)

    def learn(self, genes: Ints, observed: Observation, fitness: Floats) -> Estimate | None:
        """A short form of `update`, without the residuals."""
        return self.tell(genes, observed.peaks, fitness)

    def tell(self, genes: Ints, amplitudes: Floats, fitness: Floats) -> Estimate | None:
        """The shortest form of `update`, with the peaks alone."""
        raise NotImplementedError("a strategy must override update, learn or tell")

    def estimate(self, genes: Ints, amplitudes: Floats) -> Estimate:
        return Estimate(tuple(self.genome.settings(genes).tolist()), to_table(amplitudes))


def plausible_genome(experiment: Experiment) -> Genome:
    """The genome with each range narrowed to what mismatch could make of the nominal solution."""
    neuron, model = experiment.neuron, experiment.target.firing_model
    assert model is not None
    wanted, ranges = wanted_values(neuron.space, experiment.scale.on_chip(model.compartments())), {}
    for each, value in zip(neuron.space.parameters, wanted / neuron.space.mode_gains, strict=True):
        if each.kind.quantity == "voltage":
            ends = value + np.array([-_PLAUSIBLE_STEPS, _PLAUSIBLE_STEPS])
        else:
            is_exact = each.kind.quantity in ("time", "capacitance") or each.kind in INPUT_EXPONENTS
            ends = value / each.scale * (1.15 if is_exact else 2.0) ** np.array([-1, 1])
        codes = np.sort(each.kind.curve.code_for(ends)).clip(each.lower, each.upper)
        ranges[each.name] = int(np.floor(codes[0])), int(np.ceil(codes[1]))
    return neuron.model_copy(update={"ranges": ranges | neuron.ranges}).genome()


def scattered(genome: Genome, settings: Ints, seed: int) -> Ints:
    """The settings with each analog DAC moved by a few codes, for one of several copies."""
    is_analog = np.array([kind.highest == limits.DAC_MAX for kind in genome.kinds])
    lower, upper = (
        (genome.genes(settings) + side * _SCATTER * is_analog).clip(genome.lower, genome.upper)
        for side in (-1, 1)
    )
    genes: Ints = np.random.default_rng(seed).integers(lower, upper, endpoint=True)
    return genome.settings(genes)


def strategy_class(name: str) -> type[Strategy]:
    found: type[Strategy] = pkgutil.resolve_name(STRATEGIES[name].factory)
    return found


def planned_measurements(search: Search, suited: type[Strategy] | None = None) -> int:
    """`suited` is the strategy's class for the experiment, which differs for one that fires."""
    planned = (suited or strategy_class(search.strategy)).planned(search)
    return planned if search.budget is None else min(planned, search.budget)


def most_measurements(search: Search, suited: type[Strategy] | None = None) -> int:
    if search.budget is None:
        return (suited or strategy_class(search.strategy)).most(search)
    return planned_measurements(search, suited)


def reference_repeats(experiment: Experiment) -> int:
    """How often a reference is measured: as stated, or as often as the search can make use of."""
    search = experiment.search
    steps = search.generations + 1 if search.is_parallel else planned_measurements(search)
    useful = math.ceil(1.5 * steps)
    return experiment.target.repeats or min(max(useful, _FEWEST_REPEATS), PAPER_REPEATS)
