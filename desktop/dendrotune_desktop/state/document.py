"""The experiment being edited, with undo, and the entries that are not valid yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.storage.experiment import preset
from dendrotune_desktop.wording import field_title


@dataclass(eq=False)
class _File:
    """Where a document is saved. All its versions share this, so Undo does not undo Save As."""

    path: Path | None = None


kept_preset = cache(preset)
"""Loading one may reduce a cell, so the window does that once, where it can on a thread."""


class _Version(NamedTuple):
    experiment: Experiment
    file: _File


class _Edit(QUndoCommand):
    """One undoable edit. Successive edits of the field with that `key` are merged."""

    def __init__(self, document: "Document", after: _Version, text: str, key: str = "") -> None:
        super().__init__(text)
        self._document, self._key = document, key
        self.before, self.after = document.version, after

    def id(self) -> int:
        return 1 if self._key else -1

    def mergeWith(self, other: QUndoCommand) -> bool:
        if not isinstance(other, _Edit) or other._key != self._key:
            return False
        self.after = other.after
        self.setObsolete(self.after == self.before)
        return True

    def redo(self) -> None:
        self._document.version = self.after

    def undo(self) -> None:
        self._document.version = self.before


class Document(QObject):
    """Holds the edited experiment, which is always valid, and its undo history.

    An invalid entry is kept aside and tried again with the next, which may make it valid.
    """

    changed = Signal()

    def __init__(self, parent: QObject, experiment: Experiment) -> None:
        super().__init__(parent)
        self.version = _Version(experiment, _File())
        self.history = QUndoStack(self)
        self.problems: dict[str, str] = {}
        """For each field with a refused entry, the reason."""
        self._waiting: dict[str, Any] = {}

    @property
    def experiment(self) -> Experiment:
        return self.version.experiment

    @property
    def path(self) -> Path | None:
        return self.version.file.path

    def value(self, key: str) -> Any:
        return self._waiting.get(key, self.experiment.value(key))

    def enter(self, key: str, value: Any, title: str) -> None:
        """Enters the value of one field. Successive entries in it are undone together."""
        self.problems.pop(key, None)
        self._waiting.pop(key, None)
        waiting, problems = dict(self._waiting), dict(self.problems)
        try:
            edited = self.experiment.edited(waiting | {key: value})
            problems = {field: why for field, why in problems.items() if field not in waiting}
            waiting = {}
        except InputError:
            try:
                edited = self.experiment.edited({key: value})
            except InputError as error:
                edited = self.experiment
                waiting[key] = value
                blamed = "" if error.field == key else f"{field_title(error.field)} "
                problems[key] = blamed.lower() + error.reason
        self._push(edited, f"Change {title}", key)
        self._waiting, self.problems = waiting, problems
        self.changed.emit()

    def refuse(self, key: str, reason: str) -> None:
        """Marks a field whose text cannot even be read as a value."""
        self._waiting.pop(key, None)
        self.problems[key] = reason
        self.changed.emit()

    def edit(self, changes: Mapping[str, Any], text: str) -> None:
        self.apply(lambda experiment: experiment.edited(changes), text)

    def apply(self, change: Callable[[Experiment], Experiment], text: str) -> None:
        """Makes one undoable edit. Raises InputError, and changes nothing, if it is not valid."""
        self._push(change(self.experiment), text)
        self._settle()

    def replace(self, experiment: Experiment, path: Path | None) -> None:
        """Begins another document, which counts as unmodified."""
        # It belongs to one touch-up, and would refuse every edit that drops the start settings.
        if experiment.search.earlier_miss is not None:
            experiment = experiment.edited({"search.earlier_miss": None})
        if (experiment, path) != (self.experiment, self.path):
            self.history.push(_Edit(self, _Version(experiment, _File(path)), "Open"))
        self.history.setClean()
        self._settle()

    def saved_as(self, path: Path) -> None:
        self.version.file.path = path
        self.history.setClean()
        self.changed.emit()

    def undo(self) -> None:
        """Drops the refused entries if there are any, and else undoes the last edit."""
        if not self.problems:
            self.history.undo()
        self._settle()

    def redo(self) -> None:
        self.history.redo()
        self._settle()

    def _settle(self) -> None:
        self._waiting, self.problems = {}, {}
        self.changed.emit()

    def _push(self, after: Experiment, text: str, key: str = "") -> None:
        if after != self.experiment:
            self.history.push(_Edit(self, _Version(after, self.version.file), text, key))
