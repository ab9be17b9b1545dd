"""The genetic algorithm of Stock et al., with the variants that its authors' scripts offer."""

import math
import random
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from deap import tools

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import PriorKnowledge
from dendrotune.chip_model.kept import family_of
from dendrotune.experiment import Experiment, Search
from dendrotune.objectives.objective import Objective
from dendrotune.results import Estimate
from dendrotune.search.base import Evaluations, Strategy
from dendrotune.search.model_units import ModelUnitGenome, curves_of
from dendrotune.search.operators import operators_drawing_from

_STEPS = [sign * 2**power for power in range(10) for sign in (-1, 1)]


class _Unscored:
    """Stands in for DEAP's fitness, which its operators delete. Every child is measured anew."""

    def __delattr__(self, name: str) -> None:
        pass


class _Individual(list[int]):
    fitness = _Unscored()
    merit = -math.inf
    """The fitness negated, as a plain number, which DEAP's selections compare much faster."""
    amplitudes: Floats | None = None


class GeneticAlgorithm(Strategy):
    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._random = random.Random(self.search.seed)
        self._deap = operators_drawing_from(self._random)
        self._lower: list[int] = self.genome.lower.tolist()
        self._upper: list[int] = self.genome.upper.tolist()
        self._toolbox = SimpleNamespace(clone=_Individual, mate=self._mate, mutate=self._mutate)
        self._population: list[_Individual] = []
        self._generation = 0

    @staticmethod
    def planned(search: Search) -> int:
        each = search.population if search.scheme == "elitist" else search.offspring
        return search.population + search.generations * each

    def recall(self, knowledge: PriorKnowledge, bins: int) -> None:
        if not self.search.parallel:
            return
        codes, placement = self.genome, knowledge.placement
        fit = knowledge.kept.fit_of(placement.circuits, family_of(codes.space, has_traces=True))
        assert fit is not None
        self.genome = ModelUnitGenome(codes, curves_of(fit, codes.space, placement))
        self.start = self.genome.genes(codes.settings(self.start))
        self._lower, self._upper = self.genome.lower.tolist(), self.genome.upper.tolist()

    def ask(self) -> Ints | None:
        search, deap = self.search, self._deap
        if self._generation > search.generations:
            return None
        if not self._population:
            return self._first_generation()
        chances = (search.crossover_probability, search.mutation_probability)
        if search.scheme == "mu-plus-lambda":
            return np.array(deap.varOr(self._population, self._toolbox, search.offspring, *chances))
        places = search.population - search.elites
        chosen = deap.selTournament(self._population, places, search.tournament, "merit")
        elites = tools.selBest(self._population, search.elites, "merit")
        return np.array(elites + deap.varAnd(chosen, self._toolbox, *chances))

    def update(self, step: Evaluations) -> Estimate | None:
        genes, amplitudes, fitness = step.genes, step.observed.peaks, step.fitness
        measured = [_Individual(row) for row in genes.tolist()]
        for individual, score, heights in zip(measured, fitness.tolist(), amplitudes, strict=True):
            if not math.isnan(score):
                individual.merit, individual.amplitudes = -score, heights.copy()
        # A generation that the budget cut short competes with the one before it.
        parents_compete = self.search.scheme == "mu-plus-lambda" and self._population
        if parents_compete or len(measured) < len(self._population):
            measured += self._population
        self._population = measured
        if parents_compete:
            size, tournament = self.search.population, self.search.tournament
            self._population = self._deap.selTournament(measured, size, tournament, "merit")
        self._generation += 1
        best = max(measured, key=attrgetter("merit"))
        return None if best.amplitudes is None else self.estimate(np.array(best), best.amplitudes)

    def _first_generation(self) -> Ints:
        rows: list[list[int]] = self.start[: self.search.population].tolist()
        while len(rows) < self.search.population:
            rows.append(list(map(self._random.randint, self._lower, self._upper)))
        return np.array(rows)

    def _mate(self, one: _Individual, other: _Individual) -> Any:
        if len(one) < 2:
            return one, other
        one_point = self.search.crossover == "one-point"
        return (self._deap.cxOnePoint if one_point else self._deap.cxTwoPoint)(one, other)

    def _mutate(self, individual: _Individual) -> Any:
        chance = self.search.gene_probability
        if self.search.mutation == "uniform":
            return self._deap.mutUniformInt(individual, self._lower, self._upper, chance)
        for gene, value in enumerate(individual):
            if self._random.random() < chance:
                lower, upper = self._lower[gene], self._upper[gene]
                allowed = [value + step for step in _STEPS if lower <= value + step <= upper]
                individual[gene] = self._random.choice(allowed)
        return (individual,)
