"""The guided strategy: it learns from each step, solves for the target, and knows when to stop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints, to_cube, to_table
from dendrotune.chip_model import (
    MIN_MEASUREMENTS_TO_DIAGNOSE,
    ChipModel,
    Learner,
    Measurements,
    ModelUpdate,
    Outputs,
    Posterior,
    PriorKnowledge,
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
from dendrotune.search.guided import diagnostics
from dendrotune.search.guided.diagnostics import Change, advise
from dendrotune.search.guided.modes import (
    may_choose_modes,
    nominal_solution,
    usual_genes,
    with_better_modes,
)
from dendrotune.search.guided.phases import FaultCheck, Schedule
from dendrotune.search.guided.solve import ErrorBudget, Point, Solver, assess
from dendrotune.threads import one_blas_thread

_FEWEST_TO_STOP, _FEWEST_IF_INFORMED = 6, 3
"""The fewest measurements. Known circuits, or traces at a coarse precision, need the second."""
_FEWEST_TO_STOP_WITH_A_SUSPECT = 28
_PATIENCE = 8
"""Without a budget, it gives up after this many times the measurements that noise calls for."""
_MOST_OPTIONAL_TRACES = 400
"""A larger neuron is fitted by its peaks where these are the target, which is much quicker."""
_RESIDUAL_SD_SHARES = (1e-5, 2e-3)
"""The range of the solver's tolerance, as shares of the target's size."""


@dataclass
class _Tally:
    """Counts the measurements so far. A step may hold several."""

    spent: int = 0
    succeeded: int = 0
    first_fitness: float = 0.0
    """The best of the first step."""

    def add(self, fitness: Floats) -> None:
        good = fitness[np.isfinite(fitness)]
        if len(good) and not self.spent:
            self.first_fitness = float(good.min())
        self.spent += len(fitness)
        self.succeeded += len(good)


class _Solution(NamedTuple):
    """The latest solution, from which the next one starts."""

    genes: Floats
    prediction_sd: float = np.inf
    tolerance: float = np.inf


class Guided(Strategy):
    """Fits a model of the chip to every measurement, and measures where that meets the target."""

    kinds = tuple(kind.name for kind in (LEAK, COUPLING, CAPACITANCE, SYNAPSE, WEIGHT))
    features = (PEAK, TRACE)
    validates_as_needed = True

    @classmethod
    def check(cls, experiment: Experiment) -> None:
        super().check(experiment)
        if (
            TRACE in experiment.target.needed_features
            and _response_count(experiment) > limits.GUIDED_TRACES
        ):
            raise InputError(
                f"Guided matches at most {limits.GUIDED_TRACES:,} traces; try CMA-ES",
                "search.strategy",
            )

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        if (
            TRACE in experiment.target.needed_features
            or _response_count(experiment) <= _MOST_OPTIONAL_TRACES
        ):
            self.learns_from = (TRACE,)
        self._anchor = self.start[0].astype(float) if len(self.start) else usual_genes(self.genome)
        is_anchored = len(self.start) or self.genome.is_conductance.all()
        self._solution = _Solution(self._anchor if is_anchored else nominal_solution(objective)[0])
        self._schedule = Schedule(self.genome, self.start, self.search.seed)
        self._tally = _Tally()
        self._knowledge: PriorKnowledge | None = None
        self._learner: Learner | None = None
        self._traces_set_aside = False
        self._advice: tuple[int, Change] | None = None
        self._ending: Ended | None = None

    @classmethod
    def suited_to(cls, experiment: Experiment) -> type[Strategy]:
        if not experiment.target.aim.fires:
            return cls
        from dendrotune.search.firing.copies import GuidedCopy
        from dendrotune.search.firing.strategy import GuidedFiring

        return GuidedFiring if experiment.search.copy_number is None else GuidedCopy

    @staticmethod
    def planned(search: Search) -> int:
        return (
            _FEWEST_TO_STOP + _measurements_for_precision(search)
            if search.budget is None
            else search.budget
        )

    @classmethod
    def most(cls, search: Search) -> int:
        return _PATIENCE * max(_measurements_for_precision(search), _FEWEST_TO_STOP)

    def recall(self, knowledge: PriorKnowledge, bins: int) -> None:
        self._knowledge = knowledge
        learner = Learner(self._model(bins if self.learns_from else 0), knowledge)
        if learner.knows_the_circuits or self.search.budget == 0:
            self._learner = learner
            self._schedule.skip_exploration()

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
            # The first solution's uncertainty sets the solver's tolerance for the second.
            for _ in range(2):
                self._schedule.phases.clear()
                estimate = self._conclude(prior)
        return replace(estimate, findings=(Predicted(estimate.error or 0), *estimate.findings))

    def model_update(self) -> ModelUpdate | None:
        return self._learner.model_update() if self._learner else None

    @property
    def _posterior(self) -> Posterior | None:
        return self._learner.posterior if self._learner else None

    def ask(self) -> Ints | None:
        if self.search.budget is None and (self._ending or self._out_of_patience):
            return None
        if not self._schedule.phases:
            self.answer()
        genes = self._schedule.next_genes(self._solution.genes)
        return np.tile(genes, (min(self._repeats, self.largest_step), 1))

    @property
    def _repeats(self) -> int:
        """Later steps repeat their measurement, so that a large budget takes few of them."""
        if self._posterior is None:
            return 1
        model = self._posterior.model
        # A budget is spent in any case, so a costly fit may as well be made less often.
        pace = 4 if model.is_large and self.search.budget else 2
        return max(1, pace * self._tally.spent // model.capacity - 1)

    def tell(self, genes: Ints, amplitudes: Floats, fitness: Floats) -> Estimate | None:
        return self.learn(genes, Observation.of_peaks(self.objective.inputs, amplitudes), fitness)

    def learn(self, genes: Ints, observed: Observation, fitness: Floats) -> Estimate | None:
        good = np.isfinite(fitness)
        self._tally.add(fitness)
        self._schedule.advance(genes[good.argmax()], bool(good.any()))
        with one_blas_thread():
            if good.any():
                self._update_model(self.genome.settings(genes[good]), observed.rows(good))
            if self._posterior is not None:
                return self._conclude(self._posterior)
        self._schedule.add_probe()
        return None

    def _update_model(self, settings: Ints, observed: Observation) -> None:
        learner = self._learner = self._learner or self._learner_for(observed)
        outputs, knew = learner.model.outputs.of(observed), learner.knows_the_circuits
        latest = Measurements.of(settings, self._mode_places, outputs, self._schedule.steps)
        posterior = learner.learn(latest)
        if knew and not (learner.knows_the_circuits or learner.model.outputs.bins):
            self._schedule.add_survey()
        self._schedule.fault_check.compare(posterior, latest)
        self._set_misleading_traces_aside(posterior)

    def _learner_for(self, first: Observation) -> Learner:
        """A learner for as much of the traces as the back end gives."""
        objective, bins = self.objective, 0
        if TRACE in first.features:
            known = np.isfinite(first.features[TRACE][:, objective.used]).all(axis=(0, 1))
            bins = int(known.cumprod().sum())
        if bins:
            # Traces tell so much that the rest of the first survey is not needed.
            self._schedule.skip_exploration()
        return Learner(self._model(bins), self._knowledge)

    def _model(self, bins: int) -> ChipModel:
        objective = self.objective
        outputs = Outputs(self.genome.space.tree, objective.inputs, objective.used, bins)
        return ChipModel(self.experiment.neuron, self.experiment.protocol, outputs)

    def _set_misleading_traces_aside(self, posterior: Posterior) -> None:
        """Goes on with peaks alone, if only these are wanted and no cable explains the traces."""
        bins = posterior.model.outputs.bins
        is_needed = TRACE in self.experiment.target.needed_features
        if not bins or is_needed or self._tally.succeeded < 2 or not posterior.misfit:
            return
        self._traces_set_aside, self._schedule.fault_check = True, FaultCheck()
        self._schedule.add_survey()
        self._learner = Learner(self._model(0), self._knowledge)
        data = posterior.data
        self._learner.learn(data._replace(amplitudes=data.amplitudes[:, :: 1 + bins]))

    @property
    def _mode_places(self) -> Ints:
        return self.experiment.with_modes(self.modes).neuron.space.mode_places

    def _conclude(self, posterior: Posterior) -> Estimate:
        """Solves for the target, plans the next phase, and returns the estimate with its notes."""
        objective, earlier = self.objective, self._solution
        least, most = (objective.size * share for share in _RESIDUAL_SD_SHARES)
        residual_sd = float(
            np.clip(earlier.prediction_sd, least, most) / len(objective.target) ** 0.5
        )
        solver = Solver(
            posterior, self.genome, objective, self._anchor, residual_sd, self._mode_places
        )
        point = solver.solve(solver.best_start(earlier.genes))
        if may_choose_modes(self.experiment) and not self._schedule.phases:
            enough = max(earlier.prediction_sd, earlier.tolerance / 2)
            solver, point = with_better_modes(solver, point, enough)
            self.modes = self.genome.space.chosen_modes(solver.modes)
        safer = self._schedule.attempts.nearest_working(point.genes)
        answer, blocked = (point, False) if safer is None else (solver.at(safer), True)
        basis = self.experiment.target.basis
        errors = assess(solver, answer, (isinstance(basis, Reference) and basis.repeats) or np.inf)
        self._solution = _Solution(point.genes, errors.prediction_sd, errors.tolerance)
        self._schedule.plan(solver, point, errors)
        if self.search.budget is None:
            self._ending = self._reason_to_stop(posterior, errors, blocked)

        genes = answer.genes.astype(np.int64)
        low, high = self.genome.settings(errors.intervals.T).tolist()
        taus, log_sds = time_constants(posterior, self.genome.settings(genes), solver.modes)
        values = np.exp(posterior.log_values(self.genome.settings(genes), solver.modes))
        predicted = posterior.model.outputs.observation(answer.amplitudes[None])
        matches_traces = TRACE in self.experiment.target.needed_features
        found = self._notes(solver, answer, errors, blocked)
        return replace(
            self.estimate(genes, predicted.peaks[0]),
            intervals=tuple(zip(low, high, strict=True)),
            time_constants=to_table(taus[None])[0],
            values=tuple(values.tolist()) if CAPACITANCE in self.genome.space.kinds else None,
            error=errors.error,
            traces=to_cube(predicted.features[TRACE][0]) if matches_traces else None,
            findings=(*found, diagnostics.time_constant_note(solver, log_sds)),
        )

    @property
    def _out_of_patience(self) -> bool:
        return self._tally.spent >= self.most(self.search)

    def _fewest(self, posterior: Posterior) -> int:
        if self._learner and self._learner.knows_the_circuits:
            return _FEWEST_IF_INFORMED
        enough = (
            _measurements_for_precision(self.search) + 1
            if posterior.model.outputs.bins
            else _FEWEST_TO_STOP
        )
        return min(max(enough, _FEWEST_IF_INFORMED), _FEWEST_TO_STOP)

    def _reason_to_stop(
        self, posterior: Posterior, errors: ErrorBudget, blocked: bool
    ) -> Ended | None:
        if self._out_of_patience:
            return Ended("patience")
        if self._tally.succeeded < self._fewest(posterior) or not self._schedule.may_stop:
            return None
        wanted = self.search.precision * min(errors.noise, errors.tolerance)
        if errors.error < wanted and not errors.noise_free:
            return Ended("precise")
        exploring = blocked or (
            posterior.suspects and self._tally.succeeded < _FEWEST_TO_STOP_WITH_A_SUSPECT
        )
        if not exploring and errors.settled:
            return Ended("settled")
        return None

    def _notes(
        self, solver: Solver[Posterior], point: Point, errors: ErrorBudget, blocked: bool
    ) -> Iterator[Note]:
        if blocked:
            yield Blocked()
        if self._traces_set_aside:
            yield TracesSetAside()
        if self._learner and (drift := self._learner.moved):
            yield Widened(drift if drift < np.inf else None)
        if (then := self.search.earlier_miss) is not None and self._tally.succeeded:
            earlier = replace(solver, modes=solver.chip.data.modes[0])
            # The model estimates a small miss better, but a large measured one stands.
            measured = np.sqrt(max(0, self._tally.first_fitness**2 - (2 * errors.noise) ** 2))
            yield Drift(then, max(earlier.at(self.start[0].astype(float)).miss, float(measured)))
        if self._tally.succeeded >= MIN_MEASUREMENTS_TO_DIAGNOSE or self.search.budget == 0:
            is_misled = solver.chip.misfit and solver.chip.model.outputs.bins
            if errors.out_of_reach and not (blocked or is_misled):
                # Advice takes many solutions and changes little, so it is renewed seldom.
                if self._advice is None or self._tally.succeeded >= 2 * self._advice[0]:
                    advice = advise(
                        self.experiment, solver, point, errors.tolerance, self.has_modes
                    )
                    self._advice = self._tally.succeeded, advice
                yield from diagnostics.out_of_reach(self.objective, point, errors, self._advice[1])
            else:
                yield from diagnostics.open_direction(solver, errors)
        if self._tally.succeeded >= MIN_MEASUREMENTS_TO_DIAGNOSE:
            yield from diagnostics.chip_notes(solver.chip, self._schedule.fault_check)
        if self._ending:
            yield self._ending


def _measurements_for_precision(search: Search) -> int:
    """How many measurements reduce the noise of their mean to `search.precision`."""
    return round(search.precision**-2)


def _response_count(experiment: Experiment) -> int:
    return experiment.neuron.compartments * len(experiment.inputs)
