"""Uniform random search: the baseline that any strategy must beat."""

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.experiment import Experiment, Search
from dendrotune.objectives.objective import Objective
from dendrotune.results import Estimate
from dendrotune.search.base import PAPER_MEASUREMENTS, Evaluations, Strategy

_SMALLEST_STEP = 50
_GROWTH = 30
"""A step holds one in this many of the measurements so far, so a large budget takes few steps."""


class RandomSearch(Strategy):
    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._random = np.random.default_rng(self.search.seed)
        self._spent = 0
        self._best: Estimate | None = None
        self._best_fitness = np.inf

    @staticmethod
    def planned(search: Search) -> int:
        return search.budget or PAPER_MEASUREMENTS

    def ask(self) -> Ints | None:
        if self.search.budget is None and self._spent >= PAPER_MEASUREMENTS:
            return None
        size = min(max(_SMALLEST_STEP, self._spent // _GROWTH), self.largest_step)
        lower, upper = self.genome.lower, self.genome.upper
        genes = self._random.integers(lower, upper, (size, len(lower)), endpoint=True)
        return genes if self._spent else np.vstack([self.start, genes[len(self.start) :]])

    def update(self, step: Evaluations) -> Estimate | None:
        genes, amplitudes, fitness = step.genes, step.observed.peaks, step.fitness
        self._spent += len(genes)
        best = np.argsort(fitness)[0]
        if fitness[best] < self._best_fitness:
            self._best_fitness = fitness[best]
            self._best = self.estimate(genes[best], amplitudes[best])
        return self._best
