"""NSGA-II's front against a noise-free grid and pymoo, on simulated chips.

Every front is scored by the hypervolume of its members' noise-free errors, in two senses. The
paper's estimator reads peaks a little high, which moves λ by about 3 %, and its target has the same
bias. So the search aims at the mean reading, and the bare cable's errors are shown beside that.
"""

import importlib.util
from dataclasses import replace

import numpy as np

import dendrotune
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.virtual import VirtualChip
from dendrotune.objectives.objective import Objective
from tests import scoring
from tests.benchmarks.harness import Figure, fresh_seeds

CHIPS = fresh_seeds(10)
TARGETS = {
    "The preset": {},
    "A higher EPSP": {"target.amplitude": 250},
    "Read without the bias": {"target.amplitude": 250, "target.fit": "amplitude"},
}
GRID = np.mgrid[0:1023:7, 0:1023:7].reshape(2, -1).T
CORNER = 10.0
"""The reference point lies so many % beyond the worst error on the grid's front, in each group."""


def hypervolume(errors, corner):
    """The area that two-dimensional points dominate, up to the corner."""
    x, y = np.minimum(errors[np.argsort(errors[:, 0])], corner).T
    return float(np.diff([*x, corner[0]]) @ (corner[1] - np.minimum.accumulate(y)))


def nondominated(errors):
    """The rows of the two-dimensional points that no other beats."""
    order = np.lexsort(errors.T[::-1])
    lowest = np.minimum.accumulate(errors[order, 1])
    return order[np.r_[True, lowest[1:] < lowest[:-1]]]


def coarse(front):
    """To 0.1 %, which drops the long tails that gain less than that."""
    rounded = front.round(1)
    return rounded[nondominated(rounded)]


class Problem:
    """A run's target on its chip, with the same read-out gains for every method."""

    def __init__(self, run):
        self.experiment, self.objective = run.experiment, Objective(run.experiment)
        self.chip = VirtualChip(run.experiment, BackendChoice(chip=run.backend.chip))
        self.genome, self.steps = run.experiment.neuron.genome(), 0
        self._fit_bias()

    def cable_errors(self, genes):
        return self._errors(self._cable(genes))

    def mean_errors(self, genes):
        """Those of the mean of endless measurements. Far from the front, the cable's stand in."""
        residuals = self._cable(genes)
        is_near = self._gap(self._errors(residuals)) < 8
        return self._errors(residuals + is_near[:, None] * (self._basis(genes) @ self._bias))

    def measured_errors(self, genes):
        return self._errors(self._measured(genes))

    def _fit_bias(self):
        """The estimator's bias, as a polynomial through 60,000 measurements around the front."""
        self._cable_front = coarse(self.grid_front(self.cable_errors))
        weights = np.exp(-self._gap(self.cable_errors(GRID)) / 2)
        genes = np.random.default_rng(0).choice(GRID, 60_000, p=weights / weights.sum())
        differences = np.nan_to_num(self._measured(genes) - self._cable(genes))
        self._bias = np.linalg.lstsq(self._basis(genes), differences)[0]

    def _gap(self, errors):
        """By how many % they lie behind the cable's front."""
        return (errors[:, None] - self._cable_front).max(axis=2).min(axis=1)

    def _basis(self, genes):
        return np.polynomial.legendre.legvander2d(*(np.sqrt(genes / 1022) * 2 - 1).T, (4, 4))

    def doubt(self, genes):
        """How far `mean_errors` is from the mean of 4,000 measurements at one setting."""
        direct = self._errors(self._measured(np.tile(genes, (4000, 1))).mean(axis=0))
        return np.abs(direct - self.mean_errors(genes[None])).max()

    def _cable(self, genes):
        peaks = self.chip.noise_free(self.genome.settings(genes), self.objective.inputs)
        return scoring.residuals(self.objective, peaks)

    def _measured(self, genes):
        self.steps += 1
        settings = self.genome.settings(genes.astype(int))
        request = Request.of(settings, self.objective.inputs, step=self.steps)
        request = replace(request, unbiased=self.experiment.target.basis.from_outside)
        return scoring.residuals(self.objective, self.chip.measure(request))

    def _errors(self, residuals):
        return np.nan_to_num(self.objective.group_errors(residuals), nan=1e3)

    def grid_front(self, errors_of):
        """Every seventh code, and then every code around that grid's front, twice."""
        near = np.mgrid[-7:8, -7:8].reshape(2, -1).T
        genes = GRID
        for _ in range(3):
            errors = errors_of(genes)
            front = nondominated(errors)
            genes = np.unique((genes[front, None] + near).clip(0, 1022).reshape(-1, 2), axis=0)
        return errors[front]


def pymoo_front(problem, search):
    """With the operators that pymoo's manual gives for integers, and its defaults otherwise."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem as Base
    from pymoo.operators.crossover.sbx import SBX
    from pymoo.operators.mutation.pm import PM
    from pymoo.operators.repair.rounding import RoundingRepair
    from pymoo.operators.sampling.rnd import IntegerRandomSampling
    from pymoo.optimize import minimize

    class Measured(Base):
        def _evaluate(self, genes, out):
            out["F"] = problem.measured_errors(genes)

    algorithm = NSGA2(
        search.population,
        sampling=IntegerRandomSampling(),
        crossover=SBX(eta=15, prob=0.9, vtype=float, repair=RoundingRepair()),
        mutation=PM(eta=20, vtype=float, repair=RoundingRepair()),
    )
    measured = Measured(n_var=2, n_obj=2, xl=0, xu=1022, vtype=int)
    found = minimize(measured, algorithm, ("n_gen", search.generations + 1), seed=search.seed)
    return np.atleast_2d(found.X).astype(int)


def scores(changes, chip):
    """Our hypervolume and pymoo's in % of the grid's, by the mean reading and then by the cable.

    Last come by how much our members' stated errors flatter them, and the reference's own error.
    """
    changes = changes | {"search.strategy": "nsga-ii", "search.validations": 0}
    experiment = dendrotune.load_experiment("length-amplitude").edited(changes)
    run = dendrotune.run(experiment, chip=chip, seed=chip, journal=False)
    problem, found = Problem(run), []
    ours = problem.genome.genes(np.array([each.settings for each in run.front]))
    has_pymoo = importlib.util.find_spec("pymoo")
    theirs = pymoo_front(problem, run.experiment.search) if has_pymoo else None
    for errors_of in (problem.mean_errors, problem.cable_errors):
        grid = problem.grid_front(errors_of)
        corner = coarse(grid).max(axis=0) + CORNER
        for genes in (ours, theirs):
            volume = np.nan if genes is None else hypervolume(errors_of(genes), corner)
            found.append(100 * volume / hypervolume(grid, corner))
    stated = np.array([list(each.errors.values()) for each in run.front])
    return *found, (problem.mean_errors(ours) - stated).mean(), problem.doubt(ours[run.chosen])


def figures():
    share = "% of the grid's"
    for name, changes in TARGETS.items():
        *volumes, luck, doubt = np.array([scores(changes, chip) for chip in CHIPS]).T
        senses = ("mean reading", *volumes[:2], 98), ("bare cable", *volumes[2:], None)
        for sense, ours, theirs, goal in senses:
            what, worst = f"{name}, {sense}", f"worst of {len(CHIPS)} chips: {ours.min():.1f} %"
            yield Figure(f"{what}: hypervolume", ours.mean(), share, goal, detail=worst)
            if np.isfinite(theirs).all():
                detail = f"pymoo: {theirs.mean():.1f} %; ahead on {(ours >= theirs).sum()} chips"
                lead, least = (ours - theirs).mean(), 0 if goal else None
                yield Figure(f"{what}: lead over pymoo", lead, "points", least, detail=detail)
        yield Figure(f"{name}: true less stated errors", luck.mean(), "% of the target")
        yield Figure(f"{name}: worst error of the reference", doubt.max(), "% of the target")
