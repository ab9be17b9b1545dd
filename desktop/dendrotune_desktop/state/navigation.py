"""Turns the whole window to another experiment, a stored result or a page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.select import backend_class
from dendrotune.chip_model import KeptModel
from dendrotune.experiment import Experiment
from dendrotune.jobs.loading import choice_for
from dendrotune.results import BackendInfo, Neurons, Run, Samples, Sweep
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip import ShownChip
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.state.notice import Notice
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.state.results import ShownResults


class Navigation(QObject):
    """Changes the document, the results and the page together, so that they show one subject."""

    page_wanted = Signal(str)

    def __init__(
        self,
        parent: QObject,
        document: Document,
        backend: ChosenBackend,
        readiness: Readiness,
        results: ShownResults,
        chip: ShownChip,
        models: ChipModels,
        messages: Messages,
    ) -> None:
        super().__init__(parent)
        self._document, self._backend, self._readiness = document, backend, readiness
        self._results, self._messages = results, messages
        self._chip, self._models = chip, models
        document.changed.connect(self._follow_shape)

    def show_page(self, name: str) -> None:
        self.page_wanted.emit(name)

    def begin(self, experiment: Experiment, path: Path | None) -> None:
        """Turns to another experiment, and closes the shown run unless a job is running."""
        self._document.replace(experiment, path)
        if not self._readiness.busy:
            self.close_run()
            self._messages.show(None)

    def restore(self, result: Run | Sweep | Samples, others: Sequence[Run] = ()) -> None:
        """Turns every panel to a stored result."""
        self._turn_to(result.experiment, result.backend)
        if isinstance(result, Run):
            self._results.show_run(result, others)
        else:
            self._results.show_opened(result)
        self.show_page(_page_of(result))
        self._messages.show(Notice(result.damage) if result.damage else None)

    def restore_neurons(self, neurons: Neurons, asked: Experiment) -> None:
        self._turn_to(asked, neurons.backend)
        self._chip.show(None)
        self._chip.show(neurons)
        self.show_page("Chip")
        self._messages.show(None)

    def show_model(self, model: KeptModel, path: Path) -> None:
        """Shows a chip model on the Chip page. Jobs use it only once the user says so."""
        if (shown := self._chip.together) and shown.backend.identity != model.chip:
            self._chip.show(None)
        self._models.show_opened(model)
        self.show_page("Chip")
        use = partial(self._messages.attempt, partial(self._backend.choose_model, str(path)))
        text = f"This shows {path.name}, a model of {model.chip}. Runs do not use it."
        fits = self._backend.identity in (None, model.chip)
        is_chosen = path == self._backend.model_path
        self._messages.show(None if is_chosen else Notice(text, {"Use It": use} if fits else {}))

    def close_run(self) -> None:
        """Leaves only the edited experiment in view. The run stays in the history."""
        self._results.forget_repeated()
        self._chip.show(None)
        self._results.show_run(None)

    def _follow_shape(self) -> None:
        """Sets the run aside while the neuron has another shape, and brings it back on Undo."""
        results, space = self._results, self._document.experiment.neuron.space
        if self._readiness.busy:
            return
        if results.run and not results.run.experiment.neuron.space.has_rows_of(space):
            results.set_aside()
        elif results.aside and results.aside[0].experiment.neuron.space.has_rows_of(space):
            results.show_run(results.aside[0], results.aside[1:])

    def _turn_to(self, experiment: Experiment, backend: BackendInfo) -> None:
        """Adopts a result's experiment and back end, but never moves to or from real hardware."""
        self._document.replace(experiment, None)
        if self._readiness.instant and backend_class(backend.name).instant:
            self._backend.choose(choice_for(backend))
        self._results.forget_repeated()


def _page_of(result: Run | Sweep | Samples) -> str:
    if isinstance(result, Samples):
        return "Validation" if result.validates else "Variation"
    return "Result" if isinstance(result, Run) else "Landscape"
