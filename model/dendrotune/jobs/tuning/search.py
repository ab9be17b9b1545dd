"""The run loop: ask, measure, tell, and at last measure the winner afresh."""

import itertools
import pkgutil
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dendrotune.arguments import checked
from dendrotune.arrays import Ints
from dendrotune.backends.base import Request
from dendrotune.chip_model import KeptModel, ModelUpdate, PriorKnowledge
from dendrotune.errors import Declined, InputError
from dendrotune.experiment import Experiment
from dendrotune.failures import CLIPPED
from dendrotune.jobs.job import BackendSource, check_is_passive
from dendrotune.jobs.journalled import JournalChoice, JournalledJob
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.jobs.measuring.firing import usual_protocols, usual_runs
from dendrotune.jobs.measuring.readout import has_unknown_gains, planned_readouts, remembered_gains
from dendrotune.jobs.sharing.chip import CopyBackend
from dendrotune.jobs.sharing.job import placements_for
from dendrotune.jobs.tuning.faults import faults_of_run
from dendrotune.jobs.tuning.generations import predicted, stored_history, summary_of, with_traces
from dendrotune.jobs.tuning.keeper import (
    NEEDS_A_MODEL,
    ModelKeeper,
    ModelSource,
    circuits_of,
    model_source,
)
from dendrotune.jobs.tuning.touch_up import (
    CHECK_STEP,
    is_better,
    is_good_enough,
    is_kept,
    kept_estimate,
)
from dendrotune.jobs.tuning.validation import FEATURE_LOOKS, evidence_of, validator_class
from dendrotune.notes import Drift
from dendrotune.objectives.goal import check_length_is_defined
from dendrotune.objectives.objective import Objective
from dendrotune.results import Estimate, Generation, Run
from dendrotune.search.base import (
    Evaluations,
    Strategy,
    most_measurements,
    planned_measurements,
    reference_repeats,
    strategy_class,
)
from dendrotune.storage.chip_model import StoredModel
from dendrotune.storage.journal import records
from dendrotune.storage.journal.reader import Journal
from dendrotune.validation.steadiness import SteadinessEvidence
from dendrotune.validation.tolerance import LOOKS
from dendrotune.validation.verdict import Validation

VALIDATING = "Validating the winner"
CHECKING = "Checking the earlier settings"
_VALIDATIONS = 10


class SearchJob(JournalledJob[Run]):
    """One run: it measures the target if need be, searches, and validates the winner.

    `snapshots()` yields its state as a `Run` after each step, and `control` pauses or stops it.

    Parameters
    ----------
    experiment : Experiment
    backend : BackendChoice

    Examples
    --------
    >>> job = dendrotune.SearchJob(dendrotune.load_experiment("length"), dendrotune.BackendChoice())
    >>> [run.measurements for run in job.snapshots()]
    """

    _needs_a_model = False

    def __new__(cls, experiment: Experiment, *args: Any, **options: Any) -> "SearchJob":
        if isinstance(experiment, Experiment) and experiment.search.is_parallel:
            check_is_passive(experiment, "the parallel genetic algorithm reads only EPSPs")
            cls = pkgutil.resolve_name("dendrotune.jobs.tuning.parallel:ParallelSearchJob")
        return super().__new__(cls)

    @checked
    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        journal: JournalChoice = True,
        chip_model: ModelSource = None,
        touches_up: Run | None = None,
    ) -> None:
        """Without a `chip_model` it takes that of the back end's settings."""
        if experiment.target.scale and not (
            experiment.search.start or isinstance(journal, Journal)
        ):
            # A file may have been edited since an earlier run chose its scale.
            experiment = experiment.edited({"target.scale": None})
        is_alone = not isinstance(backend, CopyBackend) and not isinstance(journal, Journal)
        if is_alone and experiment.search.copy_number is not None:
            experiment = experiment.edited({"search.copy_number": None})
        super().__init__(experiment, backend, journal)
        self._adopt_solution(touches_up)
        self._earlier = touches_up.estimate if touches_up else None
        self._strategy = strategy_class(experiment.search.strategy).suited_to(experiment)
        self._strategy.check(experiment)
        if not self.past:
            check_length_is_defined(experiment)
            self.experiment = self.experiment.with_readout(None)
        search = experiment.search
        source = model_source(chip_model, self.backend)
        self._keeper = ModelKeeper(source, adds=search.budget != 0)
        self.kept: KeptModel | None = None
        self._last_step: Batch | None = None
        self.model_update: ModelUpdate | None = None
        """What the search has learnt about the chip, once it is over."""
        if search.budget == 0 and not (source or (self.past and self.past.chip_model)):
            raise InputError(NEEDS_A_MODEL, "search.budget")
        began_with = self.past.chip_model if self.past else None
        self._place(
            set(began_with.faults) if began_with else self._keeper.bad_circuits(self.backend)
        )

    def _place(self, bad: set[int]) -> None:
        """Moves a new search off bad circuits.

        Settings to start from, and a journal's, belong to the circuits that they have.
        """
        if bad and not (self.past or self.experiment.search.start):
            (free,) = placements_for(self.backend, 1, bad)
            if free:
                self.backend.place(free)

    @property
    def planned(self) -> int:
        return (
            self.target_repeats
            + planned_readouts(self.experiment, self.backend)
            + planned_measurements(self.experiment.search, self._strategy)
            + self._planned_validations
        )

    @property
    def planned_requests(self) -> list[tuple[int, Request]]:
        experiment = self.experiment
        if not experiment.target.aim.fires:
            return super().planned_requests
        search = self._playing(*self._strategy.usual_protocols(experiment))
        verdict = usual_protocols(experiment, self._planned_validations)
        searches = planned_measurements(experiment.search, self._strategy)
        return [(searches, search), *((1, self._playing(x)) for x in verdict)]

    @property
    def _validations(self) -> int | None:
        """How often the winner is measured afresh, or None for as often as its verdict needs."""
        if (stated := self.experiment.search.validations) is not None:
            return stated
        if self.experiment.search.budget == 0:
            return 0
        return None if self._strategy.validates_as_needed else _VALIDATIONS

    @property
    def _planned_validations(self) -> int:
        if self.experiment.target.aim.fires:
            usual, stated = usual_runs(self.experiment), self.experiment.search.validations
            return 0 if self._validations == 0 else min(usual, stated or usual)
        if self._validations is not None:
            return self._validations
        if not self.inputs:
            return FEATURE_LOOKS[0]
        # Without a reference's repeats, the validation has to show that the neuron is steady.
        return LOOKS[0] if self.backend.is_steady or self.target_repeats else LOOKS[2]

    @property
    def _useful_repeats(self) -> int:
        return reference_repeats(self.experiment)

    @property
    def _needed_features(self) -> tuple[str, ...]:
        return self.experiment.target.needed_features

    @property
    def _is_bound_to_its_model(self) -> bool:
        """Whether it must go on with its journal's chip model.

        Until it has begun to search, a run may take a model that knows more.
        """
        if not (past := self.past):
            return False
        has_begun = bool(past.generations) or ("search", 0) in past.steps
        is_kept = self._needs_a_model or not self._keeper.is_given
        return has_begun or (is_kept and past.chip_model is not None)

    def _first_state(self) -> Run:
        if self._keeper.is_given or self._needs_a_model:
            self.kept = self._keeper.open(self.backend.info)
        if self.past and self._is_bound_to_its_model:
            self.kept = self.past.chip_model
        history = stored_history(self.past) if self.past else {}
        return Run(experiment=self.experiment, backend=self.backend.info, **history)

    def _work(self) -> Iterator[str]:
        yield from self._measure_target(self.experiment.inputs)
        yield from self._find_readout_gains()
        self.acquisition.reset_clock()
        objective = Objective(self._searched_experiment)
        self._choose_first_modes(objective)
        if self._checks_first:
            yield from self._touch_up(objective)
        else:
            winner = yield from self._find_winner(objective)
            yield from self._validate(Objective(self.experiment), winner)

    def _find_winner(self, objective: Objective) -> Generator[str, None, Ints]:
        strategy = self._strategy(self.experiment, objective)
        strategy.has_modes = self.backend.has_modes
        yield from self._recall(strategy)
        try:
            with suppress(Declined):
                yield from self._search(strategy)
        finally:
            self._teach(strategy)
        if self.state.estimate is None:
            if self.acquisition.last_failure == CLIPPED:
                raise self.acquisition.failure("every measurement failed")
            raise self.acquisition.failure(
                "the search needs a larger budget, since all its measurements failed"
            )
        if self._validations != 0:
            yield from self._measure_readout()
        return np.array(self.state.estimate.settings)

    @property
    def _began_without_gains(self) -> bool:
        """Whether an earlier release began this search, which must then go on as it began.

        A strategy with a model can use its measurements for the membrane just as well.
        """
        is_earlier = self.past and self.past.header.version < 3 and self.past.generations
        return bool(is_earlier) and not self._strategy.validates_as_needed

    @property
    def _searched_experiment(self) -> Experiment:
        return self.experiment.with_readout(None) if self._began_without_gains else self.experiment

    def _find_readout_gains(self) -> Iterator[str]:
        """Measures the gains, or takes them from the chip model if nothing is to be measured."""
        experiment, backend = self.experiment, self.backend
        if self._began_without_gains:
            return
        if planned_readouts(experiment, backend):
            yield from self._measure_readout()
        elif self.kept and has_unknown_gains(experiment, backend) and not experiment.target.readout:
            knowledge = PriorKnowledge(self.kept, circuits_of(backend), unbiased=True)
            self._revise(experiment.with_readout(remembered_gains(experiment, backend, knowledge)))

    @property
    def _checks_first(self) -> bool:
        """Whether it is a touch-up. One in a journal of version 2 began with its search."""
        steps = self.past.steps if self.past else {}
        began_unchecked = ("search", 0) in steps and ("validation", CHECK_STEP) not in steps
        return self.experiment.search.earlier_miss is not None and not began_unchecked

    def _touch_up(self, objective: Objective) -> Iterator[str]:
        """Searches only if the earlier settings fail their check, and keeps the better ones."""
        checked = self.past.steps.get(("validation", CHECK_STEP)) if self.past else None
        modes = checked.modes if checked else self.experiment.neuron.modes
        check = yield from self._check(objective)
        if not (check and is_good_enough(self.experiment, check)):
            winner = yield from self._find_winner(objective)
            if not is_kept(self.state.estimate):
                yield from self._validate(objective, winner)
                if check and is_better(self.state, check):
                    self._note_drift(check)
                    return
        if check is None:
            return
        if modes != self.experiment.neuron.modes:
            self._revise(self.experiment.with_modes(modes))
        self._keep(check)

    def _note_drift(self, check: Validation) -> None:
        """Says how the earlier settings fared, unless the strategy has said so."""
        state, estimate = self.state, self.state.estimate
        if estimate and not any(isinstance(note, Drift) for note in estimate.findings):
            drift = Drift(self.experiment.search.earlier_miss or 0, check.miss)
            noted = replace(estimate, findings=(drift, *estimate.findings))
            last = replace(state.generations[-1], estimate=noted)
            self._close_step(last, state.populations[-1].astype(np.int64))

    def _check(self, objective: Objective) -> Generator[str, None, Validation | None]:
        """Validates the earlier settings. Too few stated repeats would not show that they match."""
        stated, earlier = self._validations, np.array(self.experiment.search.start[0])
        if self.past and not is_kept(self.state.estimate):
            stated = Experiment.parse(self.past.header.experiment).search.validations
        validator = validator_class(objective)(
            objective,
            self.acquisition,
            self.backend,
            self._epsp_check,
            self._usual_request,
            SteadinessEvidence(),
        )
        if stated is None and self.experiment.search.copy_number is not None:
            # Copies are corrected in fewer runs than it would take to settle a doubt.
            measuring = validator.fixed(earlier, CHECK_STEP, usual_runs(self.experiment), True)
        elif stated is None or stated < LOOKS[0]:
            measuring = validator.as_needed(earlier, CHECK_STEP)
        elif self.experiment.search.validations is None:
            measuring = validator.at_least(earlier, CHECK_STEP, stated)
        else:
            measuring = validator.fixed(earlier, CHECK_STEP, stated, self._validates_further)
        for _ in measuring:
            yield CHECKING
        return validator.validation

    def _keep(self, check: Validation) -> None:
        """Makes the earlier settings the answer of the last step, or of the only one."""
        state = self.state
        if not is_kept(state.estimate) or (self.past and check != self.past.validation):
            earlier = state.estimate if is_kept(state.estimate) else self._earlier
            kept = kept_estimate(self.experiment, check, earlier, state.estimate)
            if state.generations:
                last = replace(state.generations[-1], estimate=kept)
                self._close_step(last, state.populations[-1].astype(np.int64))
            else:
                self._close_step(predicted(kept), np.array([kept.settings]))
        self._update(validation=check)

    def _choose_first_modes(self, objective: Objective) -> None:
        """Sets the "auto" modes as they suit the nominal chip.

        Settings to start from, or a journal's, hold only in their own modes, and keep those.
        """
        experiment, has_begun = self.experiment, self.past and ("search", 0) in self.past.steps
        is_open = objective.inputs and experiment.neuron.space.automatic
        if is_open and not (has_begun or experiment.search.start):
            from dendrotune.search.guided.modes import nominal_solution

            modes = experiment.neuron.space.chosen_modes(nominal_solution(objective)[1])
            if modes != experiment.neuron.modes:
                self._revise(experiment.with_modes(modes))

    def _recall(self, strategy: Strategy) -> Iterator[str]:
        """Gives the strategy the chip model, and journals that unless the journal has it."""
        if self.kept is None:
            return
        backend, placement = self.backend, circuits_of(self.backend)
        if not self._is_bound_to_its_model:
            self.kept = yield from self._starting_model(self.kept)
            self._append(records.Prior(StoredModel.of(self.kept)))
        knowledge = PriorKnowledge(self.kept, placement, self.experiment.target.basis.from_outside)
        strategy.recall(knowledge, backend.trace_bins)

    def _starting_model(self, kept: KeptModel) -> Generator[str, None, KeptModel]:
        """What the chip model knows that bears on this search."""
        yield from ()
        return kept.around(circuits_of(self.backend).circuits)

    def _teach(self, strategy: Strategy) -> None:
        """Adds what the search has learnt to the chip model's file."""
        self.model_update = strategy.model_update()
        if self.kept and self._keeper.path:
            faults = faults_of_run(self.state, circuits_of(self.backend))
            self._keeper.add(
                self.kept, [self.model_update] if self.model_update else [], self._name, faults
            )

    def _validate(self, objective: Objective, winner: Ints) -> Iterator[str]:
        if self.past and self.past.header.version == 1:
            self.acquisition.past = None  # Version 1 kept clipped and biased readings as good ones.
        step, repeats = self._validation_step(winner), self._validations
        is_modelled, has_traces = self._strategy.validates_as_needed, self.backend.trace_bins > 0
        earlier = evidence_of(
            self.state, self.acquisition, self._last_step, is_modelled, has_traces
        )
        validator = validator_class(objective)(
            objective,
            self.acquisition,
            self.backend,
            self._epsp_check,
            self._usual_request,
            earlier,
        )
        if repeats is None:
            measuring = validator.as_needed(winner, step)
        elif repeats and self.experiment.search.validations is None:
            measuring = validator.at_least(winner, step, repeats)
        else:
            measuring = validator.fixed(winner, step, repeats, self._validates_further)
        try:
            for _ in measuring:
                self._update(validation=validator.validation)
                yield VALIDATING
        finally:
            self._update(validation=validator.validation)

    def _validation_step(self, winner: Ints) -> int:
        """The step under which the winner's repeats are journalled.

        Once another member of a front has been chosen, the usual step holds the wrong repeats.
        """
        step = self.state.measurements
        if self.past and self.state.front:
            steps = self.past.steps
            while (taken := steps.get(("validation", step))) and (
                taken.all_settings() != winner
            ).any():
                step += 1
        return step

    @property
    def _validates_further(self) -> bool:
        """Whether the validations were changed after the run began, so that this is a new look."""
        if self.past is None:
            return False
        at_first = Experiment.parse(self.past.header.experiment).search.validations
        return self.experiment.search.validations != at_first

    def _search(self, strategy: Strategy) -> Iterator[str]:
        experiment = self.experiment
        if experiment.search.budget == 0:
            answer = self._in_its_modes(strategy.answer(), strategy)
            self._close_step(predicted(answer), np.array([answer.settings]))
            return
        genome = strategy.genome
        budget, spent = experiment.search.budget or np.inf, 0
        unasked = most_measurements(experiment.search, self._strategy)
        for index in itertools.count():
            journalled = self.past.steps.get(("search", index)) if self.past else None
            strategy.modes = self.experiment.neuron.modes
            if spent >= budget or not unasked or (genes := strategy.ask()) is None:
                return
            objective = strategy.objective
            if journalled:
                strategy.modes = journalled.modes
            elif strategy.modes != self.experiment.neuron.modes:
                self._revise(self.experiment.with_modes(strategy.modes))
            genes = genes[: int(min(budget - spent, unasked, len(genes)))]
            unasked -= len(genes)
            readout = Readout.for_objective(objective)._replace(extras=strategy.learns_from)
            batch = Batch("search", index, genome.settings(genes), readout)
            self._last_step = batch
            known = self.state.generations[index : index + 1]
            for _ in self._fill_checked(batch, budget - spent, settled=bool(known)):
                yield "Searching"
            if index == 0:
                self._epsp_check.look_for_plateau(batch)
            spent += int(batch.attempts.sum())
            if self.past and (batch.settings != genome.settings(genes)).any():
                genes = genome.genes(batch.settings)
            step = Evaluations.of(genes, batch.observed, objective)
            estimate = strategy.update(step)
            if known and known[0].measurements >= spent:
                continue  # The journal holds this step's summary already.
            estimate = with_traces(estimate, self.state.estimate, batch, step.fitness)
            estimate = self._in_its_modes(estimate, strategy) if estimate else self.state.estimate
            if estimate and estimate.responses and not estimate.expected:
                estimate = replace(estimate, expected=objective.expected)
            self._update(front=strategy.front)
            summary = summary_of(index, spent, batch, step.residuals, estimate)
            self._close_step(summary, batch.settings)
            yield "Searching"

    def _in_its_modes(self, estimate: Estimate, strategy: Strategy) -> Estimate:
        """The estimate with the strategy's modes, which the job adopts."""
        if not self.experiment.neuron.space.automatic:
            return estimate
        self._adopt(self.experiment.with_modes(strategy.modes))
        return replace(estimate, modes=dict(strategy.modes))

    def _close_step(self, generation: Generation, population: Ints) -> None:
        index = generation.index
        self._update(
            generations=(*self.state.generations[:index], generation),
            populations=(*self.state.populations[:index], population.astype(np.int16)),
        )
        self._append(records.Step.of(generation, self.state))
