"""NSGA-II (Deb et al. 2002) from DEAP's operators, for noisy measurements of integer genes."""

import math
import random

import numpy as np
from deap import base, tools

from dendrotune.arrays import Floats, Ints, to_table
from dendrotune.experiment import Experiment, Search
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.results import Estimate, Member
from dendrotune.search.base import Evaluations, Strategy
from dendrotune.search.operators import operators_drawing_from
from dendrotune.threads import one_blas_thread

_CROSSOVER_RATE = 0.9
_CROSSOVER_ETA, _MUTATION_ETA = 15, 20
"""The distribution indices: the larger they are, the nearer children stay to their parents."""
_MUTATED_GENES = 0.5
"""In each child, on average."""
_REPEATED_SHARE = 0.2
"""At most so much of a generation measures the front again."""
_CONFIRMED = 2
"""The measurements that a member of the front needs."""
_ENOUGH = 3
"""With so many, a member is not measured again."""
_NEIGHBOURS_PER_SLOPE = 40
_REMEMBERED, _REMEMBERED_VALUES = 2000, 4_000_000
"""The most measurements, and values in all, among which neighbours are sought."""


class _Individual:
    """Genes, with the means of all their measurements."""

    fitness: base.Fitness

    def __init__(self, genes: tuple[int, ...], residuals: Floats, peaks: Floats) -> None:
        self.genes, self.residuals, self.peaks = genes, residuals.copy(), peaks.copy()
        self.count = 1
        self.expected = self.residuals
        """The best guess at its noise-free residuals."""

    def add(self, residuals: Floats, peaks: Floats) -> None:
        self.count += 1
        self.residuals += (residuals - self.residuals) / self.count
        self.peaks += (peaks - self.peaks) / self.count

    @property
    def total(self) -> float:
        return float(fitness_of(self.expected))


class _Smoother:
    """Lowers the noise of an individual's residuals by a plane through the nearest measurements.

    The plane counts only as far as it fits them to within the noise, which repeats tell.
    """

    def __init__(self, span: Ints, values: int) -> None:
        self._span = span
        self._places: Floats = np.empty((0, len(span)))
        self._residuals: Floats = np.empty((0, values))
        self._capacity = min(_REMEMBERED, _REMEMBERED_VALUES // values)
        self._squares, self._repeats = np.zeros(values), 0

    def remember(self, genes: Ints, residuals: Floats) -> None:
        self._places = np.vstack([self._places, genes / self._span])[-self._capacity :]
        self._residuals = np.vstack([self._residuals, residuals])[-self._capacity :]

    def note_repeat(self, known: _Individual, residuals: Floats) -> None:
        self._squares += (residuals - known.residuals) ** 2 * known.count / (known.count + 1)
        self._repeats += 1

    def expected(self, each: _Individual) -> Floats:
        count = _NEIGHBOURS_PER_SLOPE * len(self._span)
        if len(self._places) < count or not self._squares.any():
            return each.residuals
        offsets = self._places - each.genes / self._span
        near = np.argsort((offsets**2).sum(axis=1), kind="stable")[:count]
        design = np.column_stack([np.ones(count), offsets[near]])
        inverse = np.linalg.pinv(design.T @ design, hermitian=True)
        plane = inverse @ design.T @ self._residuals[near]
        noise = self._squares / self._repeats
        scatter = ((self._residuals[near] - design @ plane) ** 2).sum(axis=0) / (count - len(plane))
        # Chance alone lets the scatter exceed the noise by up to two of its standard errors.
        misfit = np.maximum(scatter - noise * (1 + 2 * math.sqrt(2 / count)), 0)
        of_own, of_plane = noise / each.count, misfit + noise * inverse[0, 0]
        weight = np.divide(of_own, of_own + of_plane, out=np.zeros_like(noise), where=noise > 0)
        return np.asarray(each.residuals + weight * (plane[0] - each.residuals))


class Nsga2(Strategy):
    """Keeps the settings that no others beat in every group of features.

    Plain NSGA-II would keep a lucky measurement for ever. Here, part of each generation measures
    the leaders again, and each individual is judged by its mean and by its neighbours.
    """

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._random = random.Random(self.search.seed)
        self._deap = operators_drawing_from(self._random)
        self._bounds = self.genome.lower.tolist(), self.genome.upper.tolist()
        self._fitness = type("Errors", (base.Fitness,), {"weights": (-1,) * len(objective.groups)})
        self._population: list[_Individual] = []
        self._generation = 0
        self._smoother = _Smoother(self.genome.upper - self.genome.lower, len(objective.target))

    @staticmethod
    def planned(search: Search) -> int:
        return search.population * (search.generations + 1)

    def ask(self) -> Ints | None:
        size = self.search.population
        if self._generation > self.search.generations:
            return None
        if not self._population:
            rows = [] if self._generation else self.start[:size].tolist()
            while len(rows) < size:
                rows.append(list(map(self._random.randint, *self._bounds)))
            return np.array(rows)
        doubtful = [each for each in _nondominated(self._population) if each.count < _ENOUGH]
        doubtful.sort(key=lambda each: (each.count, each.total))
        again = [each.genes for each in doubtful[: math.ceil(_REPEATED_SHARE * size)]]
        return np.array([*again, *self._children(size - len(again))])

    def update(self, step: Evaluations) -> Estimate | None:
        self._generation += 1
        pool = {each.genes: each for each in self._population}
        for row in np.flatnonzero(~step.failed):
            genes = tuple(step.genes[row].tolist())
            if genes in pool:
                self._smoother.note_repeat(pool[genes], step.residuals[row])
                pool[genes].add(step.residuals[row], step.observed.peaks[row])
            else:
                pool[genes] = _Individual(genes, step.residuals[row], step.observed.peaks[row])
        if not pool:
            return None
        self._smoother.remember(step.genes[~step.failed], step.residuals[~step.failed])
        with one_blas_thread():
            for each in pool.values():
                each.expected = self._smoother.expected(each)
        self._population = self._survivors(list(pool.values()))
        needed = min(_CONFIRMED, max(each.count for each in self._population))
        members = _nondominated([each for each in self._population if each.count >= needed])
        members.sort(key=lambda each: each.fitness.values)
        self.front = tuple(map(self._member, members))
        return min(self.front, key=lambda member: member.fitness).estimate

    def _survivors(self, pool: list[_Individual]) -> list[_Individual]:
        errors = self.objective.group_errors(np.array([each.expected for each in pool]))
        for each, own in zip(pool, errors.tolist(), strict=True):
            each.fitness = self._fitness(own)
        survivors: list[_Individual] = tools.selNSGA2(pool, self.search.population)
        # With many groups nearly all are undominated, and crowding would drop the best compromise.
        if (best := min(pool, key=lambda each: each.total)) not in survivors:
            survivors[-1] = best
        return survivors

    def _children(self, count: int) -> list[list[int]]:
        deap, places = self._deap, 4 * math.ceil(count / 4)
        # DEAP's tournament takes them in fours, and needs as many entrants as places.
        entrants = self._population * math.ceil(places / len(self._population))
        children = [list(each.genes) for each in deap.selTournamentDCD(entrants, places)]
        for one, other in zip(children[::2], children[1::2], strict=True):
            if self._random.random() < _CROSSOVER_RATE:
                deap.cxSimulatedBinaryBounded(one, other, _CROSSOVER_ETA, *self._bounds)
        for child in children:
            deap.mutPolynomialBounded(
                child, _MUTATION_ETA, *self._bounds, _MUTATED_GENES / len(child)
            )
        return [list(map(round, child)) for child in children[:count]]

    def _member(self, each: _Individual) -> Member:
        return Member(
            settings=tuple(self.genome.settings(np.array(each.genes)).tolist()),
            errors=dict(zip(self.objective.groups, each.fitness.values, strict=True)),
            fitness=each.total,
            measurements=each.count,
            amplitudes=to_table(each.peaks),
        )


def _nondominated(individuals: list[_Individual]) -> list[_Individual]:
    return list(tools.sortNondominated(individuals, len(individuals), first_front_only=True)[0])
