"""The summary of each step of a search, from its batch or from a journal."""

from dataclasses import replace
from typing import Any

import numpy as np

from dendrotune.arrays import Floats, Ints, to_cube, to_table
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.observe.observation import TRACE
from dendrotune.results import Estimate, Generation
from dendrotune.storage.journal.reader import Journal


def stored_history(journal: Journal) -> dict[str, Any]:
    """The `generations`, `populations` and `front` of a Run, from its journal."""

    def population(generation: Generation) -> Ints:
        step = journal.steps.get(("search", generation.index))
        return step.all_settings() if step else np.array(generation.settings_spread[:1])

    return {
        "generations": tuple(journal.generations),
        "populations": tuple(population(each).astype(np.int16) for each in journal.generations),
        "front": journal.front,
    }


def provisional_history(journal: Journal) -> dict[str, Any]:
    """As `stored_history`, but a run that ended within its first step gets its best so far."""
    first, experiment = journal.steps.get(("search", 0)), journal.experiment
    if journal.generations or first is None or not first.offsets:
        return stored_history(journal)
    blank = np.zeros((max(first.settings) + 1, len(experiment.neuron.space)), dtype=np.int64)
    batch = Batch("search", 0, blank, Readout.for_objective(Objective(experiment)))
    batch.restore(journal)
    residuals = Objective(experiment).compare(batch.observed)
    best = np.nanargmin(fitness_of(residuals))
    estimate = Estimate(tuple(batch.settings[best].tolist()), to_table(batch.amplitudes[best]))
    return {
        "generations": (summary_of(0, int(batch.attempts.sum()), batch, residuals, estimate),),
        "populations": (batch.settings.astype(np.int16),),
    }


def summary_of(
    index: int, spent: int, batch: Batch, residuals: Floats, estimate: Estimate | None
) -> Generation:
    """Sums up a step that has been measured."""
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
    """The RMS fitness of noise alone, from the differences between equal settings."""
    order = np.lexsort(settings.T)
    twins = (settings[order[1:]] == settings[order[:-1]]).all(axis=1)
    if twins.sum() < 4:
        return None
    differences = np.diff(residuals[order], axis=0)[twins]
    return float(np.sqrt((differences**2).sum() / (2 * len(differences)))) or None


def predicted(estimate: Estimate) -> Generation:
    """The only step of a search that measures nothing."""
    return Generation(0, 0, None, None, None, (estimate.settings,) * 2, None, estimate)


def with_traces(
    estimate: Estimate | None, before: Estimate | None, batch: Batch, fitness: Floats
) -> Estimate | None:
    """The estimate with the voltages of its own row, or else with those of the step's fittest."""
    has_voltages = TRACE in batch.readout.features or batch.readout.protocols
    if estimate is None or estimate.traces or estimate.responses or not has_voltages:
        return estimate
    rows = np.flatnonzero(batch.good & (batch.settings == estimate.settings).all(axis=1))
    played = batch.readout.protocols
    is_blind = played and not any(each.recorded for each in played)
    if before and (is_blind or (not len(rows) and before.settings == estimate.settings)):
        return replace(
            estimate,
            traces=before.traces,
            responses=before.responses,
            expected=before.expected,
            protocols=before.protocols,
        )
    if not np.isfinite(fitness).any():
        return estimate
    row = int(rows[0] if len(rows) else np.nanargmin(fitness))
    if batch.readout.protocols:
        return replace(
            estimate, responses=batch.observed.responses[row], protocols=batch.readout.protocols
        )
    return replace(estimate, traces=to_cube(batch.observed.features[TRACE][row]))
