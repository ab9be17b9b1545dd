"""The landscape: a grid over one leak and one coupling value (Fig. 5 and 8)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Reference
from dendrotune.jobs.job import BackendSource, check_is_passive
from dendrotune.jobs.journalled import JournalChoice, JournalledJob
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.neuron.genome import Genome
from dendrotune.neuron.kinds import COUPLING, LEAK
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.results import Snapshot, Sweep
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.journal.records import Header
from dendrotune.threads import one_blas_thread


def tunes_other_kinds(experiment: Experiment) -> bool:
    """Whether a search may change more than leaks and couplings."""
    return not experiment.neuron.genome().is_conductance.all()


def suited_point(experiment: Experiment) -> tuple[Experiment, Ints]:
    """The experiment in the modes, and the settings, that meet its target on the nominal chip.

    They are the untuned ones unless it tunes other kinds to EPSPs from outside the chip.
    """
    space = experiment.neuron.space
    is_reference = isinstance(experiment.target.basis, Reference)
    if is_reference or experiment.wanted.amplitudes is None or not tunes_other_kinds(experiment):
        return experiment, space.within_ranges(space.untuned)
    from dendrotune.search.guided.modes import nominal_solution

    with one_blas_thread():
        genes, modes = nominal_solution(Objective(experiment))
    settings = np.rint(experiment.neuron.genome().settings(genes)).astype(np.int64)
    return experiment.with_modes(space.chosen_modes(modes)), settings


def leaves_kinds_open(experiment: Experiment, values: float | Sequence[float]) -> bool:
    """Whether these are values for leak and coupling, and the neuron has other kinds to set."""
    return np.size(values) <= 2 and tunes_other_kinds(experiment)


def completed_point(
    experiment: Experiment, values: float | Sequence[float] | None, found: Ints | None = None
) -> tuple[Experiment, Ints]:
    """Takes what `values` leave open from the settings that were `found`, or else suited ones."""
    space = experiment.neuron.space
    if values is not None and not leaves_kinds_open(experiment, values):
        return experiment, space.settings(values)
    if found is None:
        experiment, found = suited_point(experiment)
    if values is None:
        return experiment, found
    return experiment, np.where(space.is_conductance, space.settings(values), found)


def with_other_kinds_locked(experiment: Experiment, settings: Ints) -> Experiment:
    """The experiment with all but its leaks and couplings locked at these settings."""
    space = experiment.neuron.space
    pairs = zip(space.parameters, space.within_ranges(settings).tolist(), strict=True)
    locks = {each.name: (code, code) for each, code in pairs if not each.kind.is_conductance}
    return experiment.edited({"neuron.ranges": experiment.neuron.ranges | locks})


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


def _row_of_maps(batch: Batch, objective: Objective, fading: PathAttenuation) -> Floats:
    """λ, h_00 and the fitness of each setting."""
    heights = batch.observed.at([fading.site]).peaks[:, :, 0]
    fitness = fitness_of(objective.compare(batch.observed))
    return np.stack([fading.decay(heights).length, heights[:, fading.site], fitness])


class SweepJob(JournalledJob[Sweep]):
    """Measures a grid, one value of the leak after the other.

    The other kinds are locked in its experiment, and so in its journal: at the `settings` of a
    `solution`, whose modes and circuits it takes too, or else at values that suit the target.
    """

    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        steps: int = PAPER_STEPS,
        journal: JournalChoice = True,
        settings: Ints | None = None,
        solution: Snapshot | None = None,
    ) -> None:
        check_is_passive(experiment)
        holds_values = settings is not None and tunes_other_kinds(experiment)
        if settings is not None and holds_values:
            experiment = with_other_kinds_locked(experiment, settings)
        self._grid = Grid(experiment, steps)
        self._steps = steps
        super().__init__(experiment, backend, journal)
        self._adopt_solution(solution)
        if not holds_values:
            self.found_on = None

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
        if tunes_other_kinds(self.experiment) and not (
            self.past and ("sweep", 0) in self.past.steps
        ):
            self._lock_other_kinds()
        objective, fading = Objective(self.experiment), PathAttenuation(self.experiment)
        for row in range(len(self._grid.leak)):
            batch, earlier = self._grid.batch(row), self.state.rows
            for _ in self._fill_checked(batch):
                self._update(rows=(*earlier, _row_of_maps(batch, objective, fading)))
                yield "Sweeping"
            self._update(rows=(*earlier, _row_of_maps(batch, objective, fading)))
            yield "Sweeping"
        if np.isnan(self.state.maps()[1]).all():
            raise self.acquisition.failure("every point of the sweep failed")

    def _lock_other_kinds(self) -> None:
        experiment, settings = suited_point(self.experiment)
        if isinstance(reference := experiment.target.basis, Reference):
            settings = experiment.neuron.space.settings(reference.settings)
        self._revise(with_other_kinds_locked(experiment, settings))
        self._grid = Grid(self.experiment, self._steps)


def stored_sweep(journal: Journal, steps: int) -> dict[str, Any]:
    """The fields of a Sweep that its journal holds."""
    grid, rows = Grid(journal.experiment, steps), []
    if not journal.experiment.target.needs_measuring:
        objective, fading = Objective(journal.experiment), PathAttenuation(journal.experiment)
        for row in range(len(grid.leak)):
            if ("sweep", row) not in journal.steps:
                break
            batch = grid.batch(row)
            batch.restore(journal)
            rows.append(_row_of_maps(batch, objective, fading))
    return {"leak": grid.leak, "coupling": grid.coupling, "rows": tuple(rows)}
