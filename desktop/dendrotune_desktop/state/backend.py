"""The back end on which the next job measures."""

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.base import BackendChoice
from dendrotune.files.workstation import backend_choice
from dendrotune.registry import Entry, backend_entry
from dendrotune.results import BackendInfo


class ChosenBackend(QObject):
    chosen = Signal()
    changed = Signal()
    """Another one is chosen, or more is known about it."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.choice = BackendChoice()
        self.reached: BackendInfo | None = None
        """What it turned out to be, once a job has connected."""

    @property
    def entry(self) -> Entry:
        return backend_entry(self.choice.name)

    def choose(self, choice: BackendChoice) -> None:
        self.choice, self.reached = choice, None
        self.chosen.emit()
        self.changed.emit()

    def follow(self, backend: BackendInfo) -> None:
        """Chooses the back end that a job is at work on."""
        if not self.matches(backend):
            chip = backend.chip if isinstance(backend.chip, int) else None
            self.choose(backend_choice(backend.name, chip=chip))

    def note_reached(self, backend: BackendInfo) -> None:
        if backend != self.reached and self.matches(backend):
            self.reached = backend
            self.changed.emit()

    def matches(self, backend: BackendInfo) -> bool:
        same_chip = not isinstance(backend.chip, int) or backend.chip == self.choice.chip
        return same_chip and backend.name == self.choice.name
