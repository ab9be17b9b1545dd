"""Past runs: select one to restore it, several to compare them."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PySide6.QtCore import QFile, QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import QMessageBox, QTreeWidget, QTreeWidgetItem

from dendrotune.errors import StorageError
from dendrotune.files import history
from dendrotune.files.history import PastRun
from dendrotune.files.journal.writer import is_being_written
from dendrotune.results import Run, Samples, Sweep
from dendrotune.runs.loading import load_result
from dendrotune_desktop.state.jobs import Jobs
from dendrotune_desktop.state.navigation import Navigation
from dendrotune_desktop.state.notice import Notice
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.services import Services

_COLUMNS = {"Name": 20, "Date": 15, "Objective": 15, "Search": 7, "Back end": 22, "Verdict": 30}
_PATH = Qt.ItemDataRole.UserRole
_MOST_COMPARED = 20


class RunsPanel(QTreeWidget):
    export_wanted = Signal(object)

    def __init__(
        self,
        jobs: Jobs,
        results: ShownResults,
        navigation: Navigation,
        services: Services,
        may_discard: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._jobs, self._results, self._navigation = jobs, results, navigation
        self._services, self._may_discard = services, may_discard
        self._items: dict[Path, QTreeWidgetItem] = {}
        self._offered = self._loading = self.closing = False
        self.setAccessibleName("Past runs")
        self.setHeaderLabels(list(_COLUMNS))
        for place, characters in enumerate(_COLUMNS.values()):
            self.setColumnWidth(place, self.fontMetrics().horizontalAdvance("0" * characters) + 8)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        self.setMinimumHeight(3 * self.fontMetrics().height() + 12)
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        for text, key, slot in (
            ("Rename", "F2", self._edit_name),
            ("Resume", "", self._resume),
            ("Export…", "", self._export),
            ("Move to Trash…", "Del", self._delete),
        ):
            action = QAction(text, self)
            action.setShortcut(QKeySequence(key))
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            action.triggered.connect(slot)
            self.addAction(action)
        self.itemDoubleClicked.connect(self._edit_name)
        self.itemChanged.connect(self._rename)
        self.itemSelectionChanged.connect(self._load_selection)
        self._jobs.journal_changed.connect(self._list_journal)
        QTimer.singleShot(100, self, self._list_all)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._items:
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                text = "Every run is kept, and listed here."
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, text)

    def _list_all(self) -> None:
        def batches() -> Iterator[list[PastRun]]:
            described = map(history.describe, history.journal_paths())
            while not self.closing and (batch := list(itertools.islice(described, 40))):
                yield batch

        if not self.closing:
            self._services.tasks.stream(batches, self._add_older)

    def _add_older(self, batch: list[PastRun]) -> None:
        for past in batch:
            if past.path not in self._items:
                self._show(past, self.topLevelItemCount())
        if not self._offered:
            self._offered = True
            self._offer_unfinished(batch)

    def _list_journal(self, path: Path) -> None:
        with QSignalBlocker(self):
            self.clearSelection()
        self._services.tasks.run(partial(history.describe, path), partial(self._show, place=0))

    def _show(self, past: PastRun, place: int) -> None:
        with QSignalBlocker(self):
            if (item := self._items.get(past.path)) is None:
                item = self._items[past.path] = QTreeWidgetItem()
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
                item.setData(0, _PATH, str(past.path))
                self.insertTopLevelItem(place, item)
            date = f"{past.started.astimezone():%Y-%m-%d %H:%M}" if past.started else ""
            texts = (past.name, date, past.objective, past.strategy, past.backend, past.verdict)
            for column, text in enumerate(texts):
                item.setText(column, text)

    def _offer_unfinished(self, newest: list[PastRun]) -> None:
        """A killed run, or the very last one if it was stopped; each is offered until declined."""
        declined = str(self._services.preferences.value("declined", ""))
        for past in newest:
            unfinished = (
                ("interrupted", "stopped", "failed") if past is newest[0] else ("interrupted",)
            )
            if past.status in unfinished and past.path.name > declined and not self._jobs.busy:
                when = self._items[past.path].text(1)
                self._services.messages.show(
                    Notice(
                        f"The run ‘{past.name or past.objective}’ of {when} "
                        f"on {past.backend} did not finish.",
                        {"Resume": partial(self._restore_and_resume, past.path)},
                        dismissed=partial(
                            self._services.preferences.setValue, "declined", past.path.name
                        ),
                    )
                )
                return

    def _restore_and_resume(self, path: Path) -> None:
        def go_on(result: Run | Sweep | Samples) -> None:
            self._navigation.restore(result)
            self._jobs.resume(path)

        if not self._jobs.busy and self._may_discard():
            self._services.tasks.run(partial(load_result, path), go_on)

    def _selected(self) -> list[Path]:
        return [Path(item.data(0, _PATH)) for item in self.selectedItems()]

    def _load_selection(self) -> None:
        """In a burst of selections, only the latest is shown."""
        paths = self._selected()[:_MOST_COMPARED]
        if self._jobs.busy:
            self._services.messages.say("Past runs can be shown once this job has ended")
        elif paths and not self._loading:
            self._loading = True
            work = partial(lambda: [load_result(path) for path in paths])
            self._services.tasks.run(work, partial(self._loaded, paths), self._not_loaded)

    def _loaded(self, paths: list[Path], results: list[Run | Sweep | Samples]) -> None:
        self._loading = False
        if paths != self._selected()[:_MOST_COMPARED]:
            self._load_selection()
        elif self._jobs.busy or not self._may_discard():
            with QSignalBlocker(self):
                self.clearSelection()
        else:
            runs = [result for result in results if isinstance(result, Run)]
            sweep = next((result for result in results if isinstance(result, Sweep)), None)
            if runs:
                self._navigation.restore(runs[0], runs[1:])
            if sweep and runs:
                self._results.show(sweep)
                self._navigation.show_page("Landscape")
            elif not runs:
                self._navigation.restore(sweep or results[0])

    def _not_loaded(self, error: BaseException) -> None:
        self._loading = False
        self._services.messages.report(error)

    def _edit_name(self) -> None:
        if item := self.currentItem():
            self.editItem(item, 0)

    def _rename(self, item: QTreeWidgetItem) -> None:
        self._services.tasks.run(partial(history.rename, Path(item.data(0, _PATH)), item.text(0)))

    def _resume(self) -> None:
        for path in self._selected()[:1]:
            self._restore_and_resume(path)

    def _export(self) -> None:
        if paths := self._selected():
            self._services.tasks.run(lambda: list(map(load_result, paths)), self.export_wanted.emit)

    def _delete(self) -> None:
        paths = self._selected()
        question = (
            f"Move {len(paths)} run{'s' * (len(paths) > 1)}, with all measurements, to the trash?"
        )
        answers = QMessageBox.StandardButton
        if (
            not paths
            or QMessageBox.question(
                self, "Delete", question, answers.Yes | answers.Cancel, answers.Cancel
            )
            != answers.Yes
        ):
            return
        for path in paths:
            if path.exists() and (is_being_written(path) or not QFile(path).moveToTrash()):
                self._services.messages.report(
                    StorageError(f"{path.name} is in use, or there is no trash for it")
                )
                continue
            QFile(history.name_file(path)).moveToTrash()
            with QSignalBlocker(self):
                self.takeTopLevelItem(self.indexOfTopLevelItem(self._items.pop(path)))
            if self._results.run and self._results.run.journal == path:
                self._results.show_run(None)
