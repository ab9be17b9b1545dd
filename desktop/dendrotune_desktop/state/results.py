"""The results on show: runs, the drawn neuron's DAC values, the chip's neurons and past runs."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PySide6.QtCore import QObject, Signal

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import KeptModel
from dendrotune.experiment.neuron import Mode
from dendrotune.jobs.specs import Point
from dendrotune.objectives.objective import Objective
from dendrotune.report.outcome import Standing, standings
from dendrotune.report.scaling import cell_values, scaling_of
from dendrotune.results import Neurons, Run, Samples, SharedResult, Snapshot, Survey, Sweep
from dendrotune.storage import history
from dendrotune.storage.history import PastRun
from dendrotune.units import Scaling
from dendrotune_desktop.state.backend import ChipModels
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.worker import LatestTask, Tasks

_EARLIER_RUNS = 200
T = TypeVar("T")


def ready_to_show(loaded: T) -> T:
    """Works out a firing run's stimuli, which the panels then find cached. Call it on a thread."""
    if isinstance(loaded, Run) and loaded.experiment.target.aim.fires:
        Objective(loaded.experiment)
    return loaded


class ShownResults(QObject):
    """Owns the run and the sweep in view, the runs laid over them, and the selected step."""

    run_changed = Signal()
    sweep_changed = Signal()
    """The sweep is new, or the earlier runs that are marked on it."""
    samples_arrived = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.run: Run | None = None
        self.step = 0
        self.others: tuple[Run, ...] = ()
        self.repeated: tuple[Run, ...] = ()
        """The runs of the latest study, if they can be validated together."""
        self.earlier: tuple[Run, ...] = ()
        self.sweep: Sweep | None = None
        self.opened: Sweep | Samples | None = None
        """The stored result that the window was turned to, if that is no run."""
        self.aside: tuple[Run, ...] = ()
        """The shown runs, while the neuron is edited into a shape that is not theirs."""

    def show(self, result: Run | Sweep | Samples) -> None:
        if isinstance(result, Run):
            self.show_run(result)
        elif isinstance(result, Samples):
            self.samples_arrived.emit(result)
        else:
            self.sweep = result
            self.sweep_changed.emit()

    def show_run(self, run: Run | None, others: Sequence[Run] = ()) -> None:
        """Shows a run at its last step, unless the user has gone back within the same run."""
        before = self.run
        held = (
            before is not None
            and run is not None
            and before.started == run.started
            and self.step < min(len(before.generations), len(run.generations)) - 1
        )
        self._replace(run, others)
        if run and run.status != "running":
            self._remember([run, *others])
        last = max(0, len(run.generations) - 1) if run else 0
        self.select_step(self.step if held else last)

    def show_opened(self, result: Sweep | Samples) -> None:
        self._replace(None, ())
        self.opened = result
        self.select_step(0)
        self.show(result)

    def set_aside(self) -> None:
        if self.run:
            self.aside = (self.run, *self.others)
            self.run, self.others = None, ()
            self.select_step(0)

    def select_step(self, step: int) -> None:
        self.step = step
        self.run_changed.emit()

    def add_repeated(self, runs: Sequence[Run], comparable: bool) -> None:
        self.repeated = tuple(runs) if comparable else ()
        self._remember(runs)
        self.sweep_changed.emit()

    def forget_repeated(self) -> None:
        self.repeated = ()

    def _replace(self, run: Run | None, others: Sequence[Run]) -> None:
        self.run = run
        self.others = tuple(others)
        self.opened = None
        self.aside = ()

    def _remember(self, runs: Sequence[Run]) -> None:
        """Keeps the last generation of each run, for the landscape's markers."""
        ends = (
            Run(
                experiment=r.experiment,
                backend=r.backend,
                generations=r.generations[-1:],
                started=r.started,
            )
            for r in runs
        )
        unique = {run.started: run for run in (*self.earlier, *ends) if run.estimate}
        self.earlier = tuple(unique.values())[-_EARLIER_RUNS:]


class DrawnSettings(QObject):
    """Owns the DAC values on the drawn neuron, which follow the shown run until they are edited."""

    changed = Signal()
    pointed = Signal(int)
    """The user has clicked a compartment, or walked to it with the keys."""

    def __init__(self, parent: QObject, document: Document, results: ShownResults) -> None:
        super().__init__(parent)
        self._document, self._results = document, results
        self.settings: Ints = document.experiment.neuron.space.untuned
        self._names = document.experiment.neuron.space.names
        self._come_from_run = False
        self._sweep: Sweep | None = None
        document.changed.connect(self._follow_document)
        results.run_changed.connect(self._follow_run)

    @property
    def modes(self) -> dict[str, Mode]:
        """The modes for these values: those of the result that they come from, else the form's."""
        return (self._solution() or self._document).experiment.neuron.modes

    @property
    def in_cell(self) -> Floats:
        """The values in the cell's units: as they were fitted, or else by the nominal curves."""
        run, step = self._results.run, self._results.step
        estimate = run.estimate_at(step) if run else None
        if not (run and estimate and self._best_of_run() is not None):
            edited = self._document.experiment
            return Scaling.of(edited).cell_values(edited, self.settings)
        experiment, scaling = run.experiment_at(step), scaling_of(run, step)
        nominal = scaling.cell_values(experiment, self.settings)
        is_kept = self.settings == estimate.settings
        return np.where(is_kept, cell_values(scaling, experiment, estimate), nominal)

    def point(self, in_place: bool) -> Point:
        """These values as a job's settings, with the back end on which they were found."""
        return Point.at(self.settings, self._solution(), in_place)

    def set_settings(self, settings: Ints) -> None:
        if not np.array_equal(settings, self.settings):
            self.settings = settings
            self.changed.emit()

    def take_from(self, sweep: Sweep, leak: int, coupling: int) -> None:
        """Takes the values and modes of one point of a sweep."""
        space, swept = self._document.experiment.neuron.space, sweep.experiment.neuron.space
        if swept.has_rows_of(space):
            space = swept  # Its ranges lock the kinds that were not swept.
            self._sweep = sweep if swept.automatic else None
        self.set_settings(space.within_ranges(space.settings((leak, coupling))))

    def _solution(self) -> Snapshot | None:
        if self._sweep:
            return self._sweep
        if (run := self._results.run) is None or self._best_of_run() is None:
            return None
        return replace(run, experiment=run.experiment_at(self._results.step))

    def _follow_run(self) -> None:
        best, self._sweep = self._best_of_run(), None
        came_from_run, self._come_from_run = self._come_from_run, best is not None
        if best is not None:
            self.settings = best
            self.changed.emit()
        elif came_from_run:
            # A run's values leave with it, since they mean nothing on another chip.
            space = self._document.experiment.neuron.space
            self.set_settings(space.within_ranges(space.untuned))

    def _follow_document(self) -> None:
        space, settings = self._document.experiment.neuron.space, self.settings
        if self._sweep and self._sweep.experiment.neuron.space.meaning != space.meaning:
            self._sweep = None
        if self._names != space.names:
            self._names = space.names
            best = self._best_of_run()
            settings = space.untuned if best is None else best
        self.set_settings(space.within_ranges(settings))

    def _best_of_run(self) -> Ints | None:
        run, neuron = self._results.run, self._document.experiment.neuron
        estimate = run.estimate_at(self._results.step) if run else None
        fits = run is not None and run.experiment.neuron.space.has_rows_of(neuron.space)
        return np.array(estimate.settings) if estimate and fits else None


class ShownChip(QObject):
    """Owns what the chip's map shows, and what is selected on it.

    The selected copy is the shown run. Without a job on many neurons, the map shows that run.
    """

    changed = Signal()

    def __init__(self, parent: QObject, results: ShownResults, models: ChipModels) -> None:
        super().__init__(parent)
        self._results, self._models = results, models
        self.together: SharedResult | None = None
        self.selected: int | None = None
        self.circuit: int | None = None
        """Where the user has pointed; None for the selected neuron as a whole."""
        self._standings: tuple[SharedResult | Run | None, list[Standing]] = None, []
        results.run_changed.connect(self._follow_run)
        models.changed.connect(self.changed)

    @property
    def result(self) -> SharedResult | Run | None:
        """The neurons on the map. A run on another chip than the shown model's is left out."""
        run, model = self._results.run, self._models.shown
        is_elsewhere = run and model and model.chip != run.backend.identity
        return self.together or (None if is_elsewhere else run)

    @property
    def model(self) -> KeptModel | None:
        """The shown chip model, if it is of the chip that the neurons are on."""
        model, result = self._models.shown, self.result
        return None if model and result and model.chip != result.backend.identity else model

    @property
    def standings(self) -> list[Standing]:
        if (result := self.result) is not self._standings[0]:
            self._standings = result, standings(result) if result else []
        return self._standings[1]

    @property
    def neurons(self) -> Neurons | None:
        return self.together if isinstance(self.together, Neurons) else None

    @property
    def selected_copy(self) -> Run | None:
        runs = self.neurons.runs if self.neurons else ()
        return runs[self.selected] if runs and self.selected is not None else None

    @property
    def selected_circuits(self) -> list[int]:
        """The circuits of the selected neuron, or else of the shown run if it is on this chip."""
        run, result = self._results.run, self.result
        if self.selected is not None:
            return list(self.standings[self.selected].circuits)
        if run and run.placement and result and run.backend.identity == result.backend.identity:
            return run.placement.circuits
        return []

    def show(self, together: SharedResult | None) -> None:
        before, self.together = self.together, together
        if not (before and together and before.started == together.started):
            self.selected = 0 if together else None
            self.circuit = None
        self._show_selected()

    def select(self, neuron: int | None, circuit: int | None = None) -> None:
        if self.together and neuron is not None:
            self.selected = neuron
        self.circuit = circuit
        self._show_selected()

    def _show_selected(self) -> None:
        if (copy := self.selected_copy) and copy is not self._results.run:
            self._results.show_run(copy)
        else:
            self.changed.emit()

    def _follow_run(self) -> None:
        run = self._results.run
        if run and isinstance(self.together, Survey) and run.started > self.together.started:
            self.together = None
        if run is not self.selected_copy:
            self.selected = None
        self.changed.emit()


_BATCH = 20


class PastRuns(QObject):
    """Scans the folder of past runs in the background, and signals its changes in batches."""

    changed = Signal(object, object)
    """The runs that are new or different, and the paths of those that are gone."""
    looked = Signal()
    """A look has reached the end of the history."""
    failed = Signal(object)

    def __init__(self, parent: QObject, tasks: Tasks) -> None:
        super().__init__(parent)
        self._watch = history.Watch()
        self._task = LatestTask(tasks, self.failed.emit)
        self._is_closed = False

    @property
    def is_looking(self) -> bool:
        return self._task.is_running

    def look(self) -> None:
        if not self._is_closed:
            self._task.stream(self._batches, self._announce)

    def close(self) -> None:
        """Stops the scan in progress, and starts no other."""
        self._is_closed = True

    def _batches(self) -> Iterator[list[PastRun | Path]]:
        """Yields the changes, and then an empty batch."""
        changes = self._watch.changes()
        while not self._is_closed and (batch := list(itertools.islice(changes, _BATCH))):
            yield batch
            time.sleep(0.002)  # The window's turn to have the GIL.
        yield []

    def _announce(self, batch: list[PastRun | Path]) -> None:
        if batch:
            runs = [each for each in batch if isinstance(each, PastRun)]
            self.changed.emit(runs, [each for each in batch if isinstance(each, Path)])
        else:
            self.looked.emit()
