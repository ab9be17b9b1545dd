"""The back end on which the next job measures."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.jobs.tuning.keeper import AUTO
from dendrotune.registry import Entry, backend_entry
from dendrotune.results import BackendInfo
from dendrotune.storage.chip_model import remembered_path
from dendrotune.storage.workstation import backend_choice, remember


class ChosenBackend(QObject):
    """Owns the choice of back end and chip model, and what that back end turned out to be."""

    chosen = Signal()
    changed = Signal()
    """Another one is chosen, or more is known about it."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.choice = BackendChoice()
        # Damaged settings are reported once the user chooses a back end.
        with suppress(InputError):
            self.choice = backend_choice(None)
        self.reached: BackendInfo | None = None
        """What it turned out to be, once a job has connected."""

    @property
    def entry(self) -> Entry:
        return backend_entry(self.choice.name)

    @property
    def identity(self) -> str | None:
        """The chip's name in a chip model. A real chip or a rig tells it only once connected."""
        if self.entry.real_chip or self.entry.users_code:
            return self.reached.identity if self.reached else None
        chip = self.choice.chip if self.entry.numbered_chips else None
        return BackendInfo(self.choice.name, simulated=True, chip=chip).identity

    @property
    def model_path(self) -> Path | None:
        source = self.choice.chip_model
        if source.strip().lower() == AUTO:
            return remembered_path(self.identity) if self.identity else None
        return Path(source).expanduser() if source else None

    def choose_model(self, source: str) -> None:
        """Chooses the chip model, and remembers that for the workstation.

        The other settings are not remembered with it, since they may be those of a past run.
        """
        self.choice = self.choice.model_copy(update={"chip_model": source})
        self.chosen.emit()
        self.changed.emit()
        remember(backend_choice(self.choice.name, chip_model=source))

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
        """Whether a result from that back end comes from the chosen one."""
        same_chip = not isinstance(backend.chip, int) or backend.chip == self.choice.chip
        return same_chip and backend.name == self.choice.name
