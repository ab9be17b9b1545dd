"""The steps of the guided search, and when it is done."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints, to_cube, to_table
from dendrotune.chip_model import (
    FEWEST_TO_JUDGE,
    ChipModel,
    Learner,
    Lesson,
    Measurements,
    Memory,
    Outputs,
    Posterior,
    time_constants,
)
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.experiment.sources import Reference
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, LEAK, SYNAPSE, WEIGHT
from dendrotune.notes import Blocked, Drift, Ended, Note, Predicted, TracesSetAside, Widened
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.results import Estimate
from dendrotune.search.base import Strategy
from dendrotune.search.guided import findings
from dendrotune.search.guided.advice import Change, advise
from dendrotune.search.guided.failures import Failures
from dendrotune.search.guided.inquiry import Inquiry
from dendrotune.search.guided.modes import (
    may_choose_modes,
    nominal_solution,
    usual_genes,
    with_better_modes,
)
from dendrotune.search.guided.outlook import Outlook, assess
from dendrotune.search.guided.solve import Point, Solver
from dendrotune.threads import one_blas_thread

_FEWEST_TO_STOP, _FEWEST_WITH_HELP = 6, 3
"""The second holds for circuits that are known, and for traces at a coarse precision."""
_FEWEST_TO_STOP_WITH_A_SUSPECT = 28
_PATIENCE = 8
"""Without a budget, it gives up after this many times the measurements that noise calls for."""
_STARTS = 3
_MOST_SPARE_TRACES = 400
"""A larger neuron is fitted by its peaks where these are the target, which is much quicker."""
_FIRST_SURVEY = (0.3, 0.7)
"""Shows how steep every DAC is, and whether it works at all."""
_SECOND_SURVEY = (0.43, 0.57, 0.85)
"""Exposes an outlier in the first survey, or a jump that lies away from the solution."""
_SECOND_SURVEY_FROM, _SECOND_SURVEY_BY = 5, 16
_RESIDUAL_SD_SHARES = (1e-5, 2e-3)
"""Of the target's size: the least and the most that the solver may stay short of it."""


class Guided(Strategy):
    """Fits a model of the chip to every measurement, and measures where that meets the target."""

    kinds = tuple(kind.name for kind in (LEAK, COUPLING, CAPACITANCE, SYNAPSE, WEIGHT))
    features = (PEAK, TRACE)
    validates_as_needed = True

    @classmethod
    def check(cls, experiment: Experiment) -> None:
        super().check(experiment)
        if TRACE in experiment.target.needed_features and _pairs(experiment) > limits.GUIDED_TRACES:
            raise InputError(
                f"Guided matches at most {limits.GUIDED_TRACES:,} traces; try CMA-ES",
                "search.strategy",
            )

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        if TRACE in experiment.target.needed_features or _pairs(experiment) <= _MOST_SPARE_TRACES:
            self.learns_from = (TRACE,)
        self._random = np.random.default_rng(self.search.seed)
        self._anchor = self.start[0].astype(float) if len(self.start) else usual_genes(self.genome)
        self._solution = self._anchor
        self._surveyed = self.genome.is_conductance
        if not (len(self.start) or self._surveyed.all()):
            self._solution = nominal_solution(objective)[0]
        self._queue: list[Ints] = [*self.start[:_STARTS], *self._survey(_FIRST_SURVEY)]
        self._second_survey = self._survey(_SECOND_SURVEY)
        self._surveyed_by = len(self._queue)
        self._failures, self._inquiry = Failures(), Inquiry()
        self._memory: Memory | None = None
        self._learner: Learner | None = None
        self._prediction_sd = self._tolerance = np.inf
        self._advice: tuple[int, Change] | None = None
        self._steps = self._spent = self._succeeded = 0
        self._ending: Ended | None = None
        self._set_aside, self._first_fitness = False, 0.0

    @staticmethod
    def planned(search: Search) -> int:
        return _FEWEST_TO_STOP + _needed(search) if search.budget is None else search.budget

    @classmethod
    def most(cls, search: Search) -> int:
        return _PATIENCE * max(_needed(search), _FEWEST_TO_STOP)

    def recall(self, memory: Memory, bins: int) -> None:
        self._memory = memory
        learner = Learner(self._model(bins if self.learns_from else 0), memory)
        if learner.knows_the_circuits or self.search.budget == 0:
            self._learner, self._queue = learner, list(self.start[:_STARTS])
            self._surveyed_by = len(self._queue)

    def answer(self) -> Estimate:
        assert self._learner is not None
        if unknown := self._learner.unknown:
            kind, circuit = unknown[0].split("/")
            raise InputError(
                f"the chip model has not measured the {kind} of circuit {circuit} in this way. "
                "Survey these circuits first, or allow some measurements"
            )
        if may_choose_modes(self.experiment) and not len(self.start):
            # A resumed run has later modes, but must answer as it did.
            self.modes = self.genome.space.chosen_modes(nominal_solution(self.objective)[1])
        with one_blas_thread():
            prior = self._learner.before_data()
            # The first solution shows how well it is known, which sets how hard the second tries.
            for _ in range(2):
                self._queue = []
                estimate = self._conclude(prior)
        return replace(estimate, findings=(Predicted(estimate.error or 0), *estimate.findings))

    def lesson(self) -> Lesson | None:
        return self._learner.lesson() if self._learner else None

    @property
    def _posterior(self) -> Posterior | None:
        return self._learner.posterior if self._learner else None

    def ask(self) -> Ints | None:
        if self.search.budget is None and (self._ending or self._out_of_patience):
            return None
        if not self._queue:
            self.answer()
        genes = np.where(self._queue[0] < 0, np.rint(self._solution), self._queue[0])
        return np.tile(genes.astype(np.int64), (min(self._repeats, self.largest_step), 1))

    @property
    def _repeats(self) -> int:
        """Later steps repeat their measurement, so that a large budget takes few of them."""
        if self._posterior is None:
            return 1
        model = self._posterior.model
        # A budget is spent in any case, so a costly fit may as well be made less often.
        pace = 4 if model.is_large and self.search.budget else 2
        return max(1, pace * self._spent // model.capacity - 1)

    def tell(self, genes: Ints, amplitudes: Floats, fitness: Floats) -> Estimate | None:
        return self.learn(genes, Observation.of_peaks(self.objective.inputs, amplitudes), fitness)

    def learn(self, genes: Ints, observed: Observation, fitness: Floats) -> Estimate | None:
        good = np.isfinite(fitness)
        self._steps, self._spent = self._steps + 1, self._spent + len(genes)
        self._succeeded += int(good.sum())
        if self._steps == 1 and good.any():
            self._first_fitness = float(fitness[good].min())
        self._failures.add(genes[good.argmax()], bool(good.any()))
        del self._queue[0]
        with one_blas_thread():
            if good.any():
                observed, settings = observed.rows(good), self.genome.settings(genes[good])
                learner = self._learner = self._learner or self._learner_for(observed)
                outputs, knew = learner.model.outputs.of(observed), learner.knows_the_circuits
                latest = Measurements.of(settings, self._mode_places, outputs, self._steps)
                posterior = learner.learn(latest)
                if knew and not (learner.knows_the_circuits or learner.model.outputs.bins):
                    self._survey_again()
                self._inquiry.compare(posterior, latest)
                self._set_misleading_traces_aside(posterior)
            if self._posterior is not None:
                return self._conclude(self._posterior)
        self._queue += self._survey(self._random.random(len(self.genome)))[:1]
        return None

    def _learner_for(self, first: Observation) -> Learner:
        """A learner for as much of the traces as the back end gives."""
        objective, bins = self.objective, 0
        if TRACE in first.features:
            known = np.isfinite(first.features[TRACE][:, objective.used]).all(axis=(0, 1))
            bins = int(known.cumprod().sum())
        if bins:
            # Traces tell so much that the rest of the first survey is not needed.
            del self._queue[max(0, min(len(self.start), _STARTS) - self._steps) :]
            self._surveyed_by = min(self._surveyed_by, max(self._steps + len(self._queue), 2))
        return Learner(self._model(bins), self._memory)

    def _model(self, bins: int) -> ChipModel:
        objective = self.objective
        outputs = Outputs(self.genome.space.tree, objective.inputs, objective.used, bins)
        return ChipModel(self.experiment.neuron, self.experiment.protocol, outputs)

    def _set_misleading_traces_aside(self, posterior: Posterior) -> None:
        """Goes on with peaks alone, if only these are wanted and no cable explains the traces."""
        bins = posterior.model.outputs.bins
        is_needed = TRACE in self.experiment.target.needed_features
        if not bins or is_needed or self._succeeded < 2 or not posterior.misfit:
            return
        self._set_aside, self._inquiry = True, Inquiry()
        self._survey_again()
        self._learner = Learner(self._model(0), self._memory)
        data = posterior.data
        self._learner.learn(data._replace(amplitudes=data.amplitudes[:, :: 1 + bins]))

    def _survey_again(self) -> None:
        self._queue += self._survey(_FIRST_SURVEY)
        self._surveyed_by = self._steps + len(self._queue)

    @property
    def _mode_places(self) -> Ints:
        return self.experiment.with_modes(self.modes).neuron.space.mode_places

    def _survey(self, shares: Sequence[float] | Floats) -> list[Ints]:
        """Takes every conductance to each of these shares of its range, out of step.

        The other genes are -1, which stands for the solution of the moment.
        """
        places = self._random.permutation(len(self.genome)) + np.arange(len(shares))[:, None]
        span = self.genome.upper - self.genome.lower
        steps = np.rint(np.array(shares)[places % len(shares)] * span)
        return list(np.where(self._surveyed, self.genome.lower + steps.astype(np.int64), -1))

    def _conclude(self, posterior: Posterior) -> Estimate:
        """Solves for the target, queues the next measurement, and sums up."""
        objective = self.objective
        least, most = (objective.size * share for share in _RESIDUAL_SD_SHARES)
        residual_sd = float(
            np.clip(self._prediction_sd, least, most) / len(objective.target) ** 0.5
        )
        solver = Solver(
            posterior, self.genome, objective, self._anchor, residual_sd, self._mode_places
        )
        point = solver.solve(solver.best_start(self._solution))
        if may_choose_modes(self.experiment) and not self._queue:
            enough = max(self._prediction_sd, self._tolerance / 2)
            solver, point = with_better_modes(solver, point, enough)
            self.modes = self.genome.space.chosen_modes(solver.modes)
        self._solution = point.genes
        safer = self._failures.safer_than(point.genes)
        answer, blocked = (point, False) if safer is None else (solver.at(safer), True)
        basis = self.experiment.target.basis
        outlook = assess(solver, answer, (isinstance(basis, Reference) and basis.repeats) or np.inf)
        self._prediction_sd, self._tolerance = outlook.prediction_sd, outlook.tolerance
        self._plan(solver, point, outlook)
        if self.search.budget is None:
            self._ending = self._reason_to_stop(posterior, outlook, blocked)

        genes = answer.genes.astype(np.int64)
        low, high = self.genome.settings(outlook.intervals.T).tolist()
        taus, log_sds = time_constants(posterior, self.genome.settings(genes), solver.modes)
        predicted = posterior.model.outputs.observation(answer.amplitudes[None])
        matches_traces = TRACE in self.experiment.target.needed_features
        found = self._findings(solver, answer, outlook, blocked)
        return replace(
            self.estimate(genes, predicted.peaks[0]),
            intervals=tuple(zip(low, high, strict=True)),
            time_constants=to_table(taus[None])[0],
            error=outlook.error,
            traces=to_cube(predicted.features[TRACE][0]) if matches_traces else None,
            findings=(*found, findings.on_time_constants(solver, log_sds)),
        )

    def _plan(self, solver: Solver[Posterior], point: Point, outlook: Outlook) -> None:
        if self._queue:
            return
        # Traces show by themselves whether a small miss is a DAC's fault.
        harmless = outlook.tolerance / (1 if solver.chip.model.outputs.bins else 2)
        amiss = solver.chip.suspects or outlook.miss > max(outlook.prediction_sd, harmless)
        due = self._steps >= (_SECOND_SURVEY_FROM if amiss else _SECOND_SURVEY_BY)
        if due and self._second_survey:
            self._queue, self._second_survey = self._second_survey, []
            self._surveyed_by = self._steps + len(self._queue)
            return
        if self._steps >= _SECOND_SURVEY_FROM and (repeats := self._inquiry.open(solver.chip)):
            self._queue = list(self.genome.genes(np.array(repeats)))
            self._surveyed_by = self._steps + len(self._queue) - 1
            return
        exploring = solver.chip.suspects and self._steps % 3
        trial = solver.solve(point.genes, explore=True).genes if exploring else point.genes
        if (safer := self._failures.safer_than(trial)) is not None:
            trial = np.rint((trial + safer) / 2)
        self._queue = [trial.astype(np.int64)]

    @property
    def _out_of_patience(self) -> bool:
        return self._spent >= self.most(self.search)

    def _fewest(self, posterior: Posterior) -> int:
        if self._learner and self._learner.knows_the_circuits:
            return _FEWEST_WITH_HELP
        enough = _needed(self.search) + 1 if posterior.model.outputs.bins else _FEWEST_TO_STOP
        return min(max(enough, _FEWEST_WITH_HELP), _FEWEST_TO_STOP)

    def _reason_to_stop(
        self, posterior: Posterior, outlook: Outlook, blocked: bool
    ) -> Ended | None:
        if self._out_of_patience:
            return Ended("patience")
        if self._succeeded < self._fewest(posterior) or self._steps <= self._surveyed_by:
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
        self, solver: Solver[Posterior], point: Point, outlook: Outlook, blocked: bool
    ) -> Iterator[Note]:
        if blocked:
            yield Blocked()
        if self._set_aside:
            yield TracesSetAside()
        if self._learner and (drift := self._learner.moved):
            yield Widened(drift if drift < np.inf else None)
        if (then := self.search.earlier_miss) is not None and self._succeeded:
            earlier = replace(solver, modes=solver.chip.data.modes[0])
            # The model tells a small miss better, but must not talk a large one away.
            measured = np.sqrt(max(0, self._first_fitness**2 - (2 * outlook.noise) ** 2))
            yield Drift(then, max(earlier.at(self.start[0].astype(float)).miss, float(measured)))
        if self._succeeded >= FEWEST_TO_JUDGE or self.search.budget == 0:
            is_misled = solver.chip.misfit and solver.chip.model.outputs.bins
            if outlook.out_of_reach and not (blocked or is_misled):
                # Advice takes many solutions and changes little, so it is renewed seldom.
                if self._advice is None or self._succeeded >= 2 * self._advice[0]:
                    advice = advise(
                        self.experiment, solver, point, outlook.tolerance, self.has_modes
                    )
                    self._advice = self._succeeded, advice
                yield from findings.out_of_reach(self.objective, point, outlook, self._advice[1])
            else:
                yield from findings.open_direction(solver, outlook)
        if self._succeeded >= FEWEST_TO_JUDGE:
            yield from findings.on_the_chip(solver.chip, self._inquiry)
        if self._ending:
            yield self._ending


def _needed(search: Search) -> int:
    """The measurements whose mean has the wanted share of one measurement's noise."""
    return round(search.precision**-2)


def _pairs(experiment: Experiment) -> int:
    return experiment.neuron.compartments * len(experiment.inputs)
