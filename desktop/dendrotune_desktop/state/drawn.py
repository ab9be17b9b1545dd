"""The DAC values on the drawn neuron: the shown run's best, or the user's."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QObject, Signal

from dendrotune.arrays import Ints
from dendrotune.experiment.neuron import Mode
from dendrotune.jobs.specs import Point
from dendrotune.results import Snapshot, Sweep
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.results import ShownResults


class DrawnSettings(QObject):
    """Owns the DAC values on the drawn neuron, which follow the shown run until they are edited."""

    changed = Signal()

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

    def point(self, in_place: bool) -> Point:
        """These values for a job, with the place where the shown run found them."""
        return Point.at(self.settings, self._solution(), in_place)

    def set_settings(self, settings: Ints) -> None:
        if not np.array_equal(settings, self.settings):
            self.settings = settings
            self.changed.emit()

    def take_from(self, sweep: Sweep, leak: int, coupling: int) -> None:
        """Draws a point of a sweep, with the other kinds and the modes that it was measured in."""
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
            self.set_settings(best)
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
