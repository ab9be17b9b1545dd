"""Traces for the estimate of a strategy that gives none, so that a search can be watched."""

from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats, to_cube
from dendrotune.observe.observation import TRACE
from dendrotune.results import Estimate
from dendrotune.runs.batch import Batch


def with_traces(
    estimate: Estimate | None, before: Estimate | None, batch: Batch, fitness: Floats
) -> Estimate | None:
    """The estimate with the traces of its own row, or else with those of the step's fittest."""
    if estimate is None or estimate.traces or TRACE not in batch.readout.features:
        return estimate
    rows = np.flatnonzero(batch.good & (batch.settings == estimate.settings).all(axis=1))
    if not len(rows) and before and before.settings == estimate.settings:
        return replace(estimate, traces=before.traces)
    if not np.isfinite(fitness).any():
        return estimate
    row = rows[0] if len(rows) else np.nanargmin(fitness)
    return replace(estimate, traces=to_cube(batch.observed.features[TRACE][row]))
