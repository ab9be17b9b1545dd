"""The DAC values on the drawn neuron: the shown run's best, or the user's."""

import numpy as np
from PySide6.QtCore import QObject, Signal

from dendrotune.arrays import Ints
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.runs.specs import Point
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.results import ShownResults


class DrawnSettings(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, document: Document, results: ShownResults) -> None:
        super().__init__(parent)
        self._document, self._results = document, results
        self.settings: Ints = document.experiment.neuron.tree.settings(DAC_MIDDLE)
        document.changed.connect(self._follow_document)
        results.run_changed.connect(self._follow_run)

    def point(self, in_place: bool) -> Point:
        """These values for a job, with the place where the shown run found them."""
        run = self._results.run
        found_on = run.backend if run and self._best_of_run() is not None else None
        return Point.at(self.settings, found_on, in_place)

    def set_settings(self, settings: Ints) -> None:
        if not np.array_equal(settings, self.settings):
            self.settings = settings
            self.changed.emit()

    def _follow_run(self) -> None:
        if (best := self._best_of_run()) is not None:
            self.set_settings(best)

    def _follow_document(self) -> None:
        neuron = self._document.experiment.neuron
        settings = self.settings
        if len(settings) != neuron.tree.dacs:
            best = self._best_of_run()
            settings = neuron.tree.settings(DAC_MIDDLE) if best is None else best
        self.set_settings(neuron.genome().within_ranges(settings))

    def _best_of_run(self) -> Ints | None:
        run, tree = self._results.run, self._document.experiment.neuron.tree
        estimate = run.estimate_at(self._results.step) if run else None
        fits = run is not None and run.experiment.neuron.tree == tree
        return np.array(estimate.settings) if estimate and fits else None
