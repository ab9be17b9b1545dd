"""The run loop: ask, measure, tell, and at last measure the winner afresh."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats, Ints, to_table
from dendrotune.experiment import Experiment
from dendrotune.files import stored
from dendrotune.files.journal import records
from dendrotune.files.journal.reader import Journal
from dendrotune.observe.goal import check_length_is_defined
from dendrotune.observe.objective import Objective, fitness_of
from dendrotune.observe.observation import TRACE, Observation
from dendrotune.observe.tolerance import LOOKS
from dendrotune.observe.verdict import judge
from dendrotune.results import Estimate, Generation, Run
from dendrotune.runs.batch import Batch, Readout
from dendrotune.runs.job import Source
from dendrotune.runs.journalled import JournalChoice, JournalledJob
from dendrotune.runs.winner_traces import with_traces
from dendrotune.search.base import planned_measurements, reference_repeats, strategy_class
from dendrotune.waveform.bins import BINS

_VALIDATIONS = 10


class SearchJob(JournalledJob[Run]):
    @checked
    def __init__(
        self, experiment: Experiment, backend: Source, journal: JournalChoice = True
    ) -> None:
        super().__init__(experiment, backend, journal)
        self._strategy = strategy_class(experiment.search.strategy)
        self._strategy.check(experiment)
        if not self.past:
            check_length_is_defined(experiment)

    @property
    def planned(self) -> int:
        return self._target_repeats + planned_measurements(self.experiment.search) + self._looks[0]

    @property
    def _looks(self) -> tuple[int, ...]:
        """The numbers of validations after which the winner is judged."""
        if (stated := self.experiment.search.validations) is not None:
            return (stated,)
        return LOOKS if self._strategy.validates_as_needed else (_VALIDATIONS,)

    @property
    def _useful_repeats(self) -> int:
        return reference_repeats(self.experiment)

    @property
    def _needed_features(self) -> tuple[str, ...]:
        return self.experiment.target.needed_features

    def _first_state(self) -> Run:
        history = stored_history(self.past) if self.past else {}
        return Run(experiment=self.experiment, backend=self.backend.info, **history)

    def _work(self) -> Iterator[str]:
        yield from self._measure_target(self.experiment.inputs)
        self.meter.reset_clock()
        objective = Objective(self.experiment)
        self._choose_first_modes(objective)
        yield from self._search(objective)
        if self.state.estimate is None:
            raise self.meter.failure(
                "the search needs a larger budget, since all its measurements failed"
            )
        yield from self._validate(objective, np.array(self.state.estimate.settings))

    def _choose_first_modes(self, objective: Objective) -> None:
        """By the nominal chip. Settings to start from, or a journal's, hold only in their own."""
        experiment, has_begun = self.experiment, self.past and ("search", 0) in self.past.steps
        if experiment.neuron.space.automatic and not (has_begun or experiment.search.start):
            from dendrotune.search.guided.modes import nominal_solution

            modes = experiment.neuron.space.chosen_modes(nominal_solution(objective)[1])
            if modes != experiment.neuron.modes:
                self._revise(experiment.with_modes(modes))

    def _validate(self, objective: Objective, winner: Ints) -> Iterator[str]:
        looks, readout, step = self._looks, Readout.of(self.experiment), self.state.measurements
        if looks[-1] * readout.needed.size * BINS <= limits.AMPLITUDES_AT_ONCE:
            readout = readout._replace(extras=(TRACE,))
        if self.past and self.past.header.version == 1:
            self.meter.past = None  # Version 1 kept clipped and biased readings as good ones.
        found: Observation | None = None
        for taken, until in itertools.pairwise((0, *looks)):
            self.meter.planned = self.meter.done + until - taken
            batch = Batch.repeating("validation", step, winner, until - taken, readout, taken)
            for _ in self.meter.fill(batch):
                yield "Validating the winner"
            if not batch.good.any():
                return
            self._listener.look_above(batch)
            new = batch.observed.rows(batch.good)
            found = new if found is None else found.joined(new)
            ceiling = min(self.backend.doubtful_from, self._listener.plateau)
            self._update(
                validation=(validation := judge(objective, found, ceiling, len(looks) > 1))
            )
            if not validation.wants_more:
                return

    def _search(self, objective: Objective) -> Iterator[str]:
        experiment = self.experiment
        strategy = self._strategy(experiment, objective)
        strategy.has_modes = self.backend.has_modes
        genome, budget, spent = strategy.genome, experiment.search.budget or np.inf, 0
        readout = Readout.of(experiment)._replace(extras=strategy.learns_from)
        for index in itertools.count():
            measured = self.past.steps.get(("search", index)) if self.past else None
            strategy.modes = measured.modes if measured else self.experiment.neuron.modes
            if spent >= budget or (genes := strategy.ask()) is None:
                return
            genes = genes[: int(min(budget - spent, len(genes)))]
            batch = Batch("search", index, genome.settings(genes), readout)
            known = self.state.generations[index : index + 1]
            for _ in self._fill_listening(batch, budget - spent, settled=bool(known)):
                yield "Searching"
            if not index:
                self._listener.look_for_plateau(batch)
            spent += int(batch.attempts.sum())
            residuals = objective.compare(batch.observed)
            genes = genome.genes(batch.settings) if self.past else genes
            fitness = fitness_of(residuals)
            estimate = strategy.learn(genes, batch.observed, fitness)
            if known and known[0].measurements >= spent:
                continue
            estimate = with_traces(estimate, self.state.estimate, batch, fitness)
            if estimate and experiment.neuron.space.automatic:
                estimate = replace(estimate, modes=dict(strategy.modes))
                self._adopt(self.experiment.with_modes(strategy.modes))
            generation = _summary(index, spent, batch, residuals, estimate or self.state.estimate)
            self._update(
                generations=(*self.state.generations[:index], generation),
                populations=(*self.state.populations[:index], batch.settings.astype(np.int16)),
            )
            self._append(records.Step(stored.Generation.of(generation, experiment)))
            yield "Searching"


def stored_history(journal: Journal) -> dict[str, Any]:
    steps = (journal.steps["search", generation.index] for generation in journal.generations)
    return {
        "generations": tuple(journal.generations),
        "populations": tuple(step.all_settings().astype(np.int16) for step in steps),
    }


def provisional_history(journal: Journal) -> dict[str, Any]:
    """For a run that ended within its first step: the best of what it measured until then."""
    first, experiment = journal.steps.get(("search", 0)), journal.experiment
    if journal.generations or first is None or not first.offsets:
        return stored_history(journal)
    blank = np.zeros((max(first.settings) + 1, len(experiment.neuron.space)), dtype=np.int64)
    batch = Batch("search", 0, blank, Readout.of(experiment))
    batch.restore(journal)
    residuals = Objective(experiment).compare(batch.observed)
    best = np.nanargmin(fitness_of(residuals))
    estimate = Estimate(tuple(batch.settings[best].tolist()), to_table(batch.amplitudes[best]))
    return {
        "generations": (_summary(0, int(batch.attempts.sum()), batch, residuals, estimate),),
        "populations": (batch.settings.astype(np.int16),),
    }


def _summary(
    index: int, spent: int, batch: Batch, residuals: Floats, estimate: Estimate | None
) -> Generation:
    residuals = residuals[batch.good]
    fitness = np.sort(fitness_of(residuals)).tolist()
    low, high = _deciles(np.sort(batch.settings, axis=0).tolist())
    return Generation(
        index=index,
        measurements=spent,
        best=fitness[0] if fitness else None,
        mean=sum(fitness) / len(fitness) if fitness else None,
        fitness_spread=_deciles(fitness) if fitness else None,
        settings_spread=(tuple(low), tuple(high)),
        noise=_noise_of_twins(batch.settings[batch.good], residuals),
        estimate=estimate,
    )


def _deciles(ascending: list[Any]) -> tuple[Any, Any]:
    tenth = len(ascending) // 10
    return ascending[tenth], ascending[-1 - tenth]


def _noise_of_twins(settings: Ints, residuals: Floats) -> float | None:
    """From the differences between measurements of equal settings."""
    order = np.lexsort(settings.T)
    twins = (settings[order[1:]] == settings[order[:-1]]).all(axis=1)
    if twins.sum() < 4:
        return None
    differences = np.diff(residuals[order], axis=0)[twins]
    return float(np.sqrt((differences**2).sum() / (2 * len(differences)))) or None
