"""Notices the journals that appear, change and go in the folder of runs."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from dendrotune.storage import history
from dendrotune.storage.history import PastRun
from dendrotune_desktop.state.worker import LatestTask, Tasks

_BATCH = 20


class PastRuns(QObject):
    """Looks through the history in the background, and announces its changes in batches."""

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
        """Ends a look early, and begins no other."""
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
