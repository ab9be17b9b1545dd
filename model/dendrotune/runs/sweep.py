"""The landscape: a grid over one leak and one coupling value (Fig. 5 and 8)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.journal.reader import Journal
from dendrotune.files.journal.records import Header
from dendrotune.neuron.genome import Genome
from dendrotune.neuron.kinds import COUPLING, LEAK
from dendrotune.observe.objective import Objective, fitness_of
from dendrotune.results import Sweep
from dendrotune.runs.batch import Batch, Readout
from dendrotune.runs.job import BackendSource
from dendrotune.runs.journalled import JournalChoice, JournalledJob

PAPER_STEPS = 102


class Grid:
    """The leak and coupling values of a sweep.

    Locked DACs keep their value, and the axes cover what the ranges allow.
    """

    def __init__(self, experiment: Experiment, steps: int) -> None:
        if not 2 <= steps <= limits.GRID_STEPS:
            raise InputError(f"must be from 2 to {limits.GRID_STEPS}, not {steps}", "steps")
        self._readout = Readout.of(experiment, experiment.inputs_with_site)
        self._genome = Genome(experiment.neuron.space, shared=True)
        if self._genome.kinds[:2] != (LEAK, COUPLING):
            raise InputError("a sweep needs a leak and a coupling that are not locked")
        self.leak, self.coupling = (
            np.unique(np.rint(np.linspace(lower, upper, steps)).astype(np.int64))
            for lower, upper in zip(self._genome.lower[:2], self._genome.upper[:2], strict=True)
        )

    def batch(self, row: int) -> Batch:
        genes = np.tile(self._genome.genes(self._genome.space.untuned), (len(self.coupling), 1))
        genes[:, 0], genes[:, 1] = self.leak[row], self.coupling
        return Batch("sweep", row, self._genome.settings(genes), self._readout)


def _row_of_maps(batch: Batch, objective: Objective) -> Floats:
    """λ, h_00 and the fitness of each setting."""
    attenuation = objective.attenuation
    heights = batch.observed.at([attenuation.site]).peaks[:, :, 0]
    fitness = fitness_of(objective.compare(batch.observed))
    return np.stack([attenuation.decay(heights).length, heights[:, attenuation.site], fitness])


class SweepJob(JournalledJob[Sweep]):
    """Measures a grid, one value of the leak after the other."""

    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        steps: int = PAPER_STEPS,
        journal: JournalChoice = True,
    ) -> None:
        self._grid = Grid(experiment, steps)
        self._steps = steps
        super().__init__(experiment, backend, journal)

    @property
    def planned(self) -> int:
        return self.target_repeats + len(self._grid.leak) * len(self._grid.coupling)

    def _header(self) -> Header:
        return structs.replace(super()._header(), sweep_steps=self._steps)

    @property
    def _needed_features(self) -> tuple[str, ...]:
        return self.experiment.target.needed_features

    def _first_state(self) -> Sweep:
        return Sweep(
            experiment=self.experiment,
            backend=self.backend.info,
            leak=self._grid.leak,
            coupling=self._grid.coupling,
        )

    def _work(self) -> Iterator[str]:
        yield from self._measure_target(self.experiment.inputs_with_site)
        objective = Objective(self.experiment)
        for row in range(len(self._grid.leak)):
            batch, earlier = self._grid.batch(row), self.state.rows
            for _ in self._fill_checked(batch):
                self._update(rows=(*earlier, _row_of_maps(batch, objective)))
                yield "Sweeping"
            self._update(rows=(*earlier, _row_of_maps(batch, objective)))
            yield "Sweeping"


def stored_sweep(journal: Journal, steps: int) -> dict[str, Any]:
    """The fields of a Sweep that its journal holds."""
    grid, rows = Grid(journal.experiment, steps), []
    if not journal.experiment.target.needs_measuring:
        objective = Objective(journal.experiment)
        for row in range(len(grid.leak)):
            if ("sweep", row) not in journal.steps:
                break
            batch = grid.batch(row)
            batch.restore(journal)
            rows.append(_row_of_maps(batch, objective))
    return {"leak": grid.leak, "coupling": grid.coupling, "rows": tuple(rows)}
