"""The steps of the guided search, and when it is done."""

import itertools
from dataclasses import replace

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment, Search
from dendrotune.observe.objective import Objective, fitness_of
from dendrotune.results import Estimate
from dendrotune.search.base import Strategy
from dendrotune.search.guided import curves, faults
from dendrotune.search.guided.fit import Fit
from dendrotune.search.guided.model import ChipModel
from dendrotune.search.guided.outlook import Outlook, assess
from dendrotune.search.guided.solve import Point, Solver
from dendrotune.search.guided.visits import Visits
from dendrotune.search.threads import one_blas_thread

_USUAL_MEASUREMENTS = 12
_FEWEST_MEASUREMENTS = 6
_STARTS = 3
_PROBE_SHARES = (0.3, 0.7)
_MOST_CELLS = 640
_MOST_VALUES = 7_000
_MOST_VISITS = 28
_FIRST_ROUNDS, _ROUNDS = 12, 5


class Guided(Strategy):
    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._random = np.random.default_rng(self.search.seed)
        self._model = ChipModel(experiment)
        self._cells = _telling_cells(self._model)
        self._capacity = min(_MOST_VISITS, _MOST_VALUES // len(self._cells))
        self._anchor: Floats = (self.genome.lower + self.genome.upper) / 2
        self._queue: list[Ints] = [*self.start[:_STARTS], *self._probes()]
        if len(self.start):
            self._anchor = self.start[0].astype(float)
        self._next: Floats = self._anchor
        self._fit: Fit | None = None
        self._blur = 0.0
        self._steps = self._spent = self._succeeded = 0
        self._over = False

    @staticmethod
    def planned(search: Search) -> int:
        return search.budget or _USUAL_MEASUREMENTS

    def ask(self) -> Ints | None:
        if self._over:
            return None
        genes = self._queue[0] if self._queue else self._next.astype(np.int64)
        # Later steps repeat their measurement, so that a large budget takes few of them.
        repeats = min(max(1, 2 * self._spent // self._capacity - 1), limits.POPULATION)
        return np.tile(genes, (repeats, 1))

    def tell(self, genes: Ints, amplitudes: Floats, fitness: Floats) -> Estimate | None:
        good = np.isfinite(amplitudes).all(axis=(1, 2))
        self._steps, self._spent = self._steps + 1, self._spent + len(genes)
        self._succeeded += int(good.sum())
        del self._queue[:1]
        if not good.any():
            return None
        with one_blas_thread():
            fit = self._refit(
                Visits.of(self.genome.settings(genes[good]), amplitudes[good], self._steps)
            )
            solver, point = self._solve(fit)
            outlook = assess(solver, point, self._target_repeats())
            self._blur = outlook.blur / np.sqrt(len(point.residuals))
            self._next = (solver.solve(point.genes, hopeful=True) if fit.suspects else point).genes
            self._over = (
                self.search.budget is None
                and self._succeeded >= _FEWEST_MEASUREMENTS
                and (
                    outlook.error < self.search.precision * outlook.noise
                    or outlook.doubt < outlook.miss / 4
                    or self._spent > 60
                )
            )
            return self._estimate(fit, point, outlook)

    def _probes(self) -> list[Ints]:
        """Two opposite settings, which show how steep every DAC is and whether it works."""
        high = self._random.permutation(len(self.genome)) % 2
        span = self.genome.upper - self.genome.lower
        shares = np.array(_PROBE_SHARES)[[high, 1 - high]]
        return list(np.rint(self.genome.lower + shares * span).astype(np.int64))

    def _refit(self, visits: Visits) -> Fit:
        earlier, model, cells = self._fit, self._model, self._cells
        if earlier is None:
            fit = Fit(model, visits, cells).converge(_FIRST_ROUNDS)
        else:
            visits = earlier.visits.joined(visits, self._capacity)
            rounds = _FIRST_ROUNDS if len(visits.step) < 5 else _ROUNDS
            fit = Fit(model, visits, cells, faults.still_suspected(earlier), earlier)
            fit.converge(rounds)
        if (dac := faults.new_suspect(fit)) is not None:
            fit = Fit(model, visits, cells, [*fit.suspects, dac], fit).converge(_FIRST_ROUNDS)
        self._fit = fit
        return fit

    def _solve(self, fit: Fit) -> tuple[Solver, Point]:
        objective, genome = self.objective, self.genome
        size = float(fitness_of(objective.target / objective.scale)) / np.sqrt(
            len(objective.target)
        )
        blur = float(np.clip(self._blur, 1e-5 * size, 2e-3 * size)) if self._blur else 2e-3 * size
        solver = Solver(fit, genome, objective, self._anchor, blur)
        kinds = self._model.kind[[dacs[0] for dacs in genome.dacs]]
        grid = np.array(list(itertools.product((0.1, 0.5, 0.9), repeat=2)))[:, kinds]
        starts = np.vstack([self._next, genome.lower + grid * (genome.upper - genome.lower)])
        return solver, solver.solve(solver.best_of(starts))

    def _target_repeats(self) -> float:
        target = self.experiment.target
        return target.repeats if target.kind == "reference" else np.inf

    def _estimate(self, fit: Fit, point: Point, outlook: Outlook) -> Estimate:
        genes = point.genes.astype(np.int64)
        low, high = self.genome.settings(outlook.intervals.T).tolist()
        log_conductances = curves.read(fit.curves, self.genome.settings(genes))
        return replace(
            self.estimate(genes, point.amplitudes.reshape(self._model.tree.size, -1)),
            intervals=tuple(zip(low, high, strict=True)),
            time_constants=tuple(np.exp(-log_conductances).tolist()),
            error=outlook.error,
            notes=tuple(f"{k} {v}" for k, v in faults.plain_faults(fit).items()),
        )


def _telling_cells(model: ChipModel) -> Ints:
    """In a large neuron, only the cells nearest to their input are fitted. They tell the most."""
    distances = np.column_stack([model.tree.distances(site) for site in model.inputs])
    rank = distances.argsort(axis=0, kind="stable").argsort(axis=0)
    return np.flatnonzero(rank.ravel() < _MOST_CELLS // len(model.inputs))
