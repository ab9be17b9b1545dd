"""The chosen chip model, and one that is only looked at. Each is read when its file has changed."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from dendrotune.chip_model import KeptModel
from dendrotune.storage.chip_model import stored_or_none
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.state.worker import Tasks

Stamp = tuple[Path, int, int] | None


class ChipModels(QObject):
    """Owns the chip models that have been read, and reads one again when its file changes."""

    changed = Signal()

    def __init__(
        self, parent: QObject, backend: ChosenBackend, runner: Runner, tasks: Tasks
    ) -> None:
        super().__init__(parent)
        self._backend, self._tasks = backend, tasks
        self.chosen: KeptModel | None = None
        """None while there is none, its file is new, or it is being read."""
        self._opened: KeptModel | None = None
        self._unreadable = ""
        self._stamp: Stamp = None
        backend.chosen.connect(self._close_opened)
        runner.state_changed.connect(self._close_opened)
        backend.changed.connect(self._renew)
        runner.ended.connect(self._renew)
        self._renew()

    @property
    def shown(self) -> KeptModel | None:
        return self._opened or self.chosen

    @property
    def problem(self) -> str:
        """Why a job would refuse the chosen model."""
        chip, model = self._backend.identity, self.chosen
        if model and chip and model.chip != chip:
            return f"the chip model is that of {model.chip}, but this is {chip}"
        return self._unreadable

    def show_opened(self, model: KeptModel) -> None:
        """Shows a model until a job starts, or another back end or model is chosen."""
        self._opened = model
        self.changed.emit()

    def _close_opened(self) -> None:
        if self._opened:
            self._opened = None
            self.changed.emit()

    def _renew(self) -> None:
        before = self._stamp
        stamp = self._stamp = stamp_of(self._backend.model_path)
        if stamp == before:
            return
        if not (stamp and before and stamp[0] == before[0]):
            self._take(stamp, None)
        if stamp:
            read = partial(stored_or_none, stamp[0])
            self._tasks.run(read, partial(self._take, stamp), partial(self._take, stamp, None))

    def _take(
        self, stamp: Stamp, model: KeptModel | None, error: BaseException | None = None
    ) -> None:
        if stamp == self._stamp:
            self.chosen, self._unreadable = model, str(error or "")
            self.changed.emit()


def stamp_of(path: Path | None) -> Stamp:
    """What changes whenever the file does. It is None if there is no such file."""
    if path is None:
        return None
    try:
        status = path.stat()
    except OSError:
        return None
    return path, status.st_mtime_ns, status.st_size
