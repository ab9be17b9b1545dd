"""Turns the whole window to another experiment, a stored result or a page."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.select import backend_class
from dendrotune.experiment import Experiment
from dendrotune.results import Run, Samples, Sweep
from dendrotune.runs.origin import choice_for
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.state.notice import Notice
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.state.results import ShownResults


class Navigation(QObject):
    page_wanted = Signal(str)

    def __init__(
        self,
        parent: QObject,
        document: Document,
        backend: ChosenBackend,
        readiness: Readiness,
        results: ShownResults,
        messages: Messages,
    ) -> None:
        super().__init__(parent)
        self._document, self._backend, self._readiness = document, backend, readiness
        self._results, self._messages = results, messages

    def show_page(self, name: str) -> None:
        self.page_wanted.emit(name)

    def begin(self, experiment: Experiment, path: Path | None) -> None:
        self._document.replace(experiment, path)
        if not self._readiness.busy:
            self._results.forget_repeated()
            self._results.show_run(None)
            self._messages.show(None)

    def restore(self, result: Run | Sweep | Samples, others: Sequence[Run] = ()) -> None:
        """Every panel as it was. A file never moves the window to or from real hardware."""
        self._document.replace(result.experiment, None)
        if self._readiness.instant and backend_class(result.backend.name).instant:
            self._backend.choose(choice_for(result.backend))
        self._results.forget_repeated()
        if isinstance(result, Run):
            self._results.show_run(result, others)
        else:
            self._results.show(result)
        self.show_page(_page_of(result))
        self._messages.show(Notice(result.damage) if result.damage else None)


def _page_of(result: Run | Sweep | Samples) -> str:
    if isinstance(result, Samples):
        return "Validation" if result.validates else "Variation"
    return "Search" if isinstance(result, Run) else "Landscape"
