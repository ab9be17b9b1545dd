"""The steps of the guided search, and when it is done."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import FEWEST_TO_JUDGE, ChipModel, Measurements, Posterior, update
from dendrotune.experiment import Experiment, Search
from dendrotune.experiment.sources import Reference
from dendrotune.neuron.kinds import COUPLING, LEAK
from dendrotune.notes import Blocked, Ended, Note
from dendrotune.observe.objective import Objective
from dendrotune.observe.observation import PEAK
from dendrotune.results import Estimate
from dendrotune.search.base import Strategy
from dendrotune.search.guided import findings
from dendrotune.search.guided.advice import Change, advise
from dendrotune.search.guided.failures import Failures
from dendrotune.search.guided.inquiry import Inquiry
from dendrotune.search.guided.outlook import Outlook, assess
from dendrotune.search.guided.solve import Point, Solver
from dendrotune.search.threads import one_blas_thread

_FEWEST_TO_STOP = 6
_FEWEST_TO_STOP_WITH_A_SUSPECT = 28
_PATIENCE = 8
"""Without a budget, it gives up after this many times the measurements that noise calls for."""
_STARTS = 3
_FIRST_SURVEY = (0.3, 0.7)
"""Shows how steep every DAC is, and whether it works at all."""
_SECOND_SURVEY = (0.43, 0.57, 0.85)
"""Exposes an outlier in the first survey, or a jump that lies away from the solution."""
_SECOND_SURVEY_FROM, _SECOND_SURVEY_BY = 5, 16
_RESIDUAL_SD_SHARES = (1e-5, 2e-3)
"""Of the target's size: the least and the most that the solver may stay short of it."""


class Guided(Strategy):
    kinds, features = (LEAK.name, COUPLING.name), (PEAK,)

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._random = np.random.default_rng(self.search.seed)
        self._model = ChipModel(
            experiment.neuron, experiment.protocol, objective.inputs, objective.used
        )
        middle = (self.genome.lower + self.genome.upper) / 2
        self._anchor: Floats = self.start[0].astype(float) if len(self.start) else middle
        self._solution = self._anchor
        self._queue: list[Ints] = [*self.start[:_STARTS], *self._survey(_FIRST_SURVEY)]
        self._second_survey = self._survey(_SECOND_SURVEY)
        self._surveyed_by = len(self._queue)
        self._failures, self._inquiry = Failures(), Inquiry()
        self._posterior: Posterior | None = None
        self._residual_sd = np.inf
        self._advice: tuple[int, Change] | None = None
        self._steps = self._spent = self._succeeded = 0
        self._ending: Ended | None = None

    @staticmethod
    def planned(search: Search) -> int:
        return search.budget or _FEWEST_TO_STOP + _needed(search)

    def ask(self) -> Ints | None:
        if self.search.budget is None and (self._ending or self._out_of_patience):
            return None
        # Later steps repeat their measurement, so that a large budget takes few of them.
        repeats = min(max(1, 2 * self._spent // self._model.capacity - 1), self.largest_step)
        return np.tile(self._queue[0], (repeats, 1))

    def tell(self, genes: Ints, amplitudes: Floats, fitness: Floats) -> Estimate | None:
        good = np.isfinite(fitness)
        self._steps, self._spent = self._steps + 1, self._spent + len(genes)
        self._succeeded += int(good.sum())
        self._failures.add(genes[good.argmax()], bool(good.any()))
        del self._queue[0]
        with one_blas_thread():
            if good.any():
                settings = self.genome.settings(genes[good])
                latest = Measurements.of(settings, amplitudes[good], self._steps)
                self._posterior = update(self._posterior or self._model, latest)
                self._inquiry.compare(self._posterior, latest)
            if self._posterior is not None:
                return self._conclude(self._posterior)
        self._queue += self._survey(self._random.random(len(self.genome)))[:1]
        return None

    def _survey(self, shares: Sequence[float] | Floats) -> list[Ints]:
        """Settings that take every gene to each of these shares of its range, out of step."""
        places = self._random.permutation(len(self.genome)) + np.arange(len(shares))[:, None]
        span = self.genome.upper - self.genome.lower
        steps = np.rint(np.array(shares)[places % len(shares)] * span)
        return list(self.genome.lower + steps.astype(np.int64))

    def _conclude(self, posterior: Posterior) -> Estimate:
        """Solves for the target, queues the next measurement, and sums up."""
        objective = self.objective
        size = np.sqrt(np.mean((objective.target / objective.scale) ** 2))
        residual_sd = float(
            np.clip(self._residual_sd, *(size * share for share in _RESIDUAL_SD_SHARES))
        )
        solver = Solver(posterior, self.genome, objective, self._anchor, residual_sd)
        point = solver.solve(solver.best_start(self._solution))
        self._solution = point.genes
        safer = self._failures.safer_than(point.genes)
        answer, blocked = (point, False) if safer is None else (solver.at(safer), True)
        basis = self.experiment.target.basis
        outlook = assess(solver, answer, (isinstance(basis, Reference) and basis.repeats) or np.inf)
        self._residual_sd = outlook.prediction_sd / np.sqrt(len(point.residuals))
        self._plan(solver, point, outlook)
        if self.search.budget is None:
            self._ending = self._reason_to_stop(posterior, outlook, blocked)

        genes = answer.genes.astype(np.int64)
        low, high = self.genome.settings(outlook.intervals.T).tolist()
        log_conductances = posterior.log_conductances(self.genome.settings(genes))
        return replace(
            self.estimate(genes, answer.amplitudes.reshape(self._model.tree.size, -1)),
            intervals=tuple(zip(low, high, strict=True)),
            time_constants=tuple(np.exp(-log_conductances).tolist()),
            error=outlook.error,
            findings=tuple(self._findings(solver, answer, outlook, blocked)),
        )

    def _plan(self, solver: Solver, point: Point, outlook: Outlook) -> None:
        if self._queue:
            return
        amiss = solver.posterior.suspects or outlook.miss > max(
            outlook.prediction_sd, outlook.tolerance / 2
        )
        due = self._steps >= (_SECOND_SURVEY_FROM if amiss else _SECOND_SURVEY_BY)
        if due and self._second_survey:
            self._queue, self._second_survey = self._second_survey, []
            self._surveyed_by = self._steps + len(self._queue)
            return
        if self._steps >= _SECOND_SURVEY_FROM and (repeats := self._inquiry.open(solver.posterior)):
            self._queue = list(self.genome.genes(np.array(repeats)))
            self._surveyed_by = self._steps + len(self._queue) - 1
            return
        exploring = solver.posterior.suspects and self._steps % 3
        trial = solver.solve(point.genes, explore=True).genes if exploring else point.genes
        if (safer := self._failures.safer_than(trial)) is not None:
            trial = np.rint((trial + safer) / 2)
        self._queue = [trial.astype(np.int64)]

    @property
    def _out_of_patience(self) -> bool:
        return self._spent >= _PATIENCE * max(_needed(self.search), _FEWEST_TO_STOP)

    def _reason_to_stop(
        self, posterior: Posterior, outlook: Outlook, blocked: bool
    ) -> Ended | None:
        if self._out_of_patience:
            return Ended("patience")
        if self._succeeded < _FEWEST_TO_STOP or self._steps <= self._surveyed_by:
            return None
        wanted = self.search.precision * min(outlook.noise, outlook.tolerance)
        if outlook.error < wanted and not outlook.noise_free:
            return Ended("precise")
        exploring = blocked or (
            posterior.suspects and self._succeeded < _FEWEST_TO_STOP_WITH_A_SUSPECT
        )
        if not exploring and outlook.settled:
            return Ended("settled")
        return None

    def _findings(
        self, solver: Solver, point: Point, outlook: Outlook, blocked: bool
    ) -> Iterator[Note]:
        if blocked:
            yield Blocked()
        if self._succeeded >= FEWEST_TO_JUDGE:
            if outlook.out_of_reach and not blocked:
                # Advice takes many solutions and changes little, so it is renewed seldom.
                if self._advice is None or self._succeeded >= 2 * self._advice[0]:
                    advice = advise(self.experiment, solver, point, outlook.tolerance)
                    self._advice = self._succeeded, advice
                yield from findings.out_of_reach(self.objective, point, outlook, self._advice[1])
            else:
                yield from findings.open_direction(solver, outlook)
            yield from findings.on_the_chip(solver.posterior, self._inquiry)
        if self._ending:
            yield self._ending
        yield findings.on_time_constants(solver, point)


def _needed(search: Search) -> int:
    """The measurements whose mean has the wanted share of one measurement's noise."""
    return round(search.precision**-2)
