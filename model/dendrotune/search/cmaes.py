"""CMA-ES (Hansen), from the `cma` package, set up for noisy measurements of integer genes."""

import warnings
from typing import Any

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment, Search
from dendrotune.objectives.objective import Objective
from dendrotune.results import Estimate
from dendrotune.search.base import PAPER_MEASUREMENTS, Evaluations, Strategy
from dendrotune.threads import one_blas_thread

_GENERATIONS_PER_RESTART = 80
_SMALLEST_SD = 0.5
"""In DAC steps. Below it, all samples would round to the same settings."""


class CmaEs(Strategy):
    """CMA-ES, which answers with the centre of its distribution and so averages over the noise.

    It restarts there at intervals with twice the population, which lowers the floor that noise
    sets, and keeps the steps of a large budget few.
    """

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._random = np.random.default_rng(self.search.seed)
        self._span = self.genome.upper - self.genome.lower
        self._spent = 0
        self._starts_pending = len(self.start) > 0
        self._asked: Floats = np.empty((0, 0))
        self._answer: Estimate | None = None
        self._cma = self._started(np.full(len(self.genome), 0.5), self.search.samples)

    @staticmethod
    def planned(search: Search) -> int:
        return search.budget or PAPER_MEASUREMENTS

    def ask(self) -> Ints | None:
        left = PAPER_MEASUREMENTS - self._spent if self.search.budget is None else None
        if left is not None and left <= 0:
            return None
        if self._starts_pending:
            return self.start[:left]
        with one_blas_thread():
            self._asked = np.array(self._cma.ask())
        return self._genes(self._asked)[:left]

    def update(self, step: Evaluations) -> Estimate | None:
        genes, amplitudes, fitness = step.genes, step.observed.peaks, step.fitness
        self._spent += len(genes)
        ranking = np.argsort(fitness, kind="stable")[: np.isfinite(fitness).sum()]
        were_starts, self._starts_pending = self._starts_pending, False
        if not len(ranking):
            return self._answer
        if were_starts:
            self._cma = self._started(self._shares(genes[ranking[0]]), self.search.samples)
        if were_starts or len(genes) < len(self._asked):
            self._answer = self._answer or self.estimate(genes[ranking[0]], amplitudes[ranking[0]])
            return self._answer

        differ = (genes != self._genes(self._asked)).any(axis=1)
        self._asked[differ, : len(self.genome)] = self._shares(genes[differ])
        failed = 2 * fitness[ranking[-1]] + 1
        with one_blas_thread():
            self._cma.tell(list(self._asked), np.nan_to_num(fitness, nan=failed).tolist())
        centre = np.asarray(self._cma.result.xfavorite)
        weights = np.array(self._cma.sp.weights.positive_weights[: len(ranking)])
        expected = np.average(amplitudes[ranking[: len(weights)]], axis=0, weights=weights)
        if self._cma.countiter >= _GENERATIONS_PER_RESTART:
            self._cma = self._started(centre, 2 * len(genes), 2 * np.asarray(self._cma.stds))
        self._answer = self.estimate(self._genes(centre), expected)
        return self._answer

    def _started(self, centre: Floats, population: int, sd: Floats | None = None) -> Any:
        """A new optimiser over shares of each range. `cma` needs two genes, so one gets a twin."""
        warnings.filterwarnings("ignore", "Could not import matplotlib", module="cma")
        import cma

        size = max(2, len(self.genome))
        smallest = np.resize(np.minimum(_SMALLEST_SD / self._span, 0.25), size)
        sd = np.full(size, self.search.spread) if sd is None else sd
        options = {
            "bounds": [0, 1],
            "popsize": min(population, self.largest_step),
            "CMA_stds": sd.clip(smallest, 0.3),
            "minstd": smallest,
            "CMA_mirrors": 0,
            "randn": lambda *shape: self._random.standard_normal(shape),
            "seed": np.nan,
            "verbose": -9,
            "verb_log": 0,
            "signals_filename": "",
        }
        return cma.CMAEvolutionStrategy(np.resize(centre, size), 1.0, options)

    def _shares(self, genes: Ints) -> Floats:
        return (genes - self.genome.lower) / self._span

    def _genes(self, shares: Floats) -> Ints:
        steps = np.rint(shares[..., : len(self.genome)].clip(0, 1) * self._span)
        return np.asarray(self.genome.lower + steps, dtype=np.int64)
