"""The Runs dock: a filtered table of past runs, to restore one or compare several."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QFile, QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from dendrotune.errors import StorageError
from dendrotune.files.disk import write_csv
from dendrotune.jobs.loading import load_result
from dendrotune.results import Run, Samples, Sweep
from dendrotune.sentences import in_plain_words
from dendrotune.storage import history
from dendrotune.storage.history import PastRun
from dendrotune.storage.journal.writer import is_being_written
from dendrotune.text import counted
from dendrotune_desktop.state.readiness import BUSY
from dendrotune_desktop.state.results import PastRuns, ready_to_show
from dendrotune_desktop.state.services import Appearance, Notice
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.widgets.controls import (
    MUTED,
    Label,
    LineEdit,
    confirm,
    enable_unless,
    plain_tip,
)
from dendrotune_desktop.widgets.file_dialogs import ask_to_save
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.listing import KEY, LOOK_MS, RIGHT, Listing, strategy_label

_OBJECTIVES = {"length": "Length constant", "length-amplitude": "Length and amplitude"}


class _Column(NamedTuple):
    digits: int
    read: Callable[[PastRun], str | float | None]
    is_number: bool = False
    tip: str = ""


def date_of(past: PastRun) -> str:
    return f"{past.started.astimezone():%Y-%m-%d %H:%M:%S}" if past.started else ""


_FRESH = "From fresh measurements"
COLUMNS = {
    "Name": _Column(15, lambda x: x.name),
    "Date": _Column(17, date_of),
    "Verdict": _Column(10, lambda x: x.word),
    "Bound": _Column(
        1, lambda x: "<" if x.is_bound else "", tip="Marks an error that is an upper bound"
    ),
    "Error, %": _Column(5, lambda x: x.error and x.error.percent, True, _FRESH),
    "Error": _Column(6, lambda x: x.error and x.error.amount, True, _FRESH),
    "Unit": _Column(13, lambda x: x.error.unit_text if x.error else ""),
    "Compartments": _Column(3, lambda x: x.compartments, True),
    "Strategy": _Column(15, lambda x: strategy_label(x.strategy)),
    "Measurements": _Column(
        7, lambda x: x.measurements, True, "Without those of the target and of the validation"
    ),
    "Hardware runs": _Column(
        7, lambda x: x.hardware_runs, True, "In all, as the chip takes them or would take them"
    ),
    "Back end": _Column(22, lambda x: x.backend),
    "Seed": _Column(7, lambda x: x.seed, True),
    "Objective": _Column(18, lambda x: _OBJECTIVES.get(x.objective, x.objective.capitalize())),
}
_DATE, _VERDICT = 1, 2
_WIDEST_NAME = 480


class RunsTable(Listing):
    """Lists the past runs, sorted by any column and filtered by words."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__(
            "Past runs", {name: each.digits for name, each in COLUMNS.items()}, appearance
        )
        self.runs: dict[Path, PastRun] = {}
        self._items: dict[Path, QTreeWidgetItem] = {}
        self._paths: dict[str, Path] = {}
        """By key, since a new path is slow to make and to hash."""
        self._words: dict[Path, str] = {}
        self._wanted: list[str] = []
        self._hidden: set[Path] = set()
        self._newest = ""
        for place, each in enumerate(COLUMNS.values()):
            self.headerItem().setToolTip(place, each.tip)
        self.header().setSectionsClickable(True)
        self.header().setSortIndicatorShown(True)
        self.header().setSortIndicator(_DATE, Qt.SortOrder.DescendingOrder)
        self.header().sortIndicatorChanged.connect(self._sort)
        self._show_hint()

    @property
    def shown_count(self) -> int:
        return len(self.runs) - len(self._hidden)

    def selected(self) -> list[Path]:
        return [self._paths[item.data(0, KEY)] for item in self.selectedItems()]

    def select(self, paths: list[Path]) -> None:
        """Selects the rows of runs that the window shows already, and so sends no signal."""
        items = [self._items[path] for path in paths if path in self._items]
        if {*self.selected()} == {path for path in paths if path in self._items}:
            return
        with QSignalBlocker(self):
            self.clearSelection()
            if items:
                sideways = self.horizontalScrollBar().value()
                self.setCurrentItem(items[0])
                self.horizontalScrollBar().setValue(sideways)
            for item in items:
                item.setSelected(True)

    def put(self, runs: list[PastRun]) -> None:
        """Adds or renews the rows of these runs."""
        with QSignalBlocker(self):
            for past in runs:
                self._fill(past)
        self._sort()
        self._show_hint()

    def drop(self, path: Path) -> None:
        if item := self._items.pop(path, None):
            del self.runs[path], self._words[path]
            self._hidden.discard(path)
            with QSignalBlocker(self):
                self.takeTopLevelItem(self.indexOfTopLevelItem(item))
        self._show_hint()

    def filter(self, text: str) -> None:
        """Hides the rows that lack any word of the text."""
        self._wanted = text.casefold().split()
        with QSignalBlocker(self):
            for path in self._items:
                self._apply_filter(path)
        self._show_hint()

    def shown_runs(self) -> list[PastRun]:
        """The runs that the filter leaves, in the table's order."""
        by_key = {str(path): x for path, x in self.runs.items() if path not in self._hidden}
        items = map(self.topLevelItem, range(self.topLevelItemCount()))
        return [by_key[key] for item in items if item and (key := item.data(0, KEY)) in by_key]

    def _fill(self, past: PastRun) -> None:
        item = self._items.get(past.path) or QTreeWidgetItem()
        values = [each.read(past) for each in COLUMNS.values()]
        for place, (value, each) in enumerate(zip(values, COLUMNS.values(), strict=True)):
            shown = float(f"{value:.2g}") if isinstance(value, float) else value
            item.setData(place, Qt.ItemDataRole.DisplayRole, shown)
            if each.is_number:
                item.setTextAlignment(place, RIGHT)
        item.setToolTip(0, plain_tip(past.name))
        needed = min(self.fontMetrics().horizontalAdvance(past.name) + 16, _WIDEST_NAME)
        self.setColumnWidth(0, max(self.columnWidth(0), needed))
        item.setToolTip(_VERDICT, plain_tip(in_plain_words(past.verdict)))
        if past.path not in self._items:
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            key = str(past.path)
            item.setData(0, KEY, key)
            self._paths[key] = past.path
            is_newest = past.path.name > self._newest
            self.insertTopLevelItem(0 if is_newest else len(self._items), item)
            self._newest = max(self._newest, past.path.name)
        self._items[past.path], self.runs[past.path] = item, past
        texts = (str(x) for x in values if isinstance(x, str | int))
        self._words[past.path] = " ".join(texts).casefold()
        self._apply_filter(past.path)

    def _apply_filter(self, path: Path) -> None:
        hides = not all(word in self._words[path] for word in self._wanted)
        if hides != (path in self._hidden):
            self._hidden ^= {path}
            self._items[path].setHidden(hides)

    def _sort(self) -> None:
        """Sorts the rows. The sort is stable, so the runs of one second stay newest first."""
        self.model().sort(self.sortColumn(), self.header().sortIndicatorOrder())

    def _show_hint(self) -> None:
        hint = "No run holds these words." if self.runs else "Every run is kept, and listed here."
        self.show_hint("" if self.shown_count else hint)


def csv_rows(runs: list[PastRun]) -> list[list[object]]:
    """The table as data: unrounded, and with the journal that each row comes from."""
    rows = ([*(each.read(past) for each in COLUMNS.values()), str(past.path)] for past in runs)
    return [[*COLUMNS, "Journal"], *map(list[object], rows)]


_MOST_COMPARED = 20
_UNFINISHED = ("interrupted", "stopped", "failed")


class RunsPanel(QWidget):
    """Lists past runs, shows the selected ones, and has the commands that act on them."""

    def __init__(self, session: Session, may_discard: Callable[[], bool]) -> None:
        super().__init__()
        self._jobs, self._results, self._queue = session.jobs, session.results, session.queue
        self._navigation, self._services = session.navigation, session.services
        self._may_discard = may_discard
        self.past = PastRuns(self, session.tasks)
        self._loading = LatestTask(session.tasks, session.messages.report)
        self._is_restoring = False
        self._followed: list[Path] = []
        """The journals of the runs that the window shows."""
        self._is_only_followed = False
        """Whether the selection is the window's doing, so that no experiment came with it."""
        self._may_offer_unfinished = True

        self.table = table = RunsTable(session.appearance)
        self.resume = table.command("Resume", "play-outline", self._resume)
        self.overlay = table.command("Overlay", "layers-outline", self._overlay)
        self.rename = table.command("Rename", "pencil-outline", self._edit_name, "F2")
        self.trash = table.command("Move to Trash…", "delete-outline", self._delete, "Del")
        self.save_table = table.command("Table as CSV…", "table-arrow-right", self._save_table)
        self.filter = LineEdit(placeholderText="Filter", clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter the runs")
        self.filter.setMaximumWidth(220)
        self.count = Label(tone=MUTED)
        bar = row(self.filter, self.count, None, *table.buttons.values())
        bar.setContentsMargins(2, 1, 2, 0)
        column(bar, table, parent=self).setSpacing(1)

        self.filter.textChanged.connect(self._filter)
        table.itemDoubleClicked.connect(self._edit_name)
        table.itemClicked.connect(self._load_followed)
        table.itemActivated.connect(self._load_followed)
        table.itemChanged.connect(self._rename)
        table.itemSelectionChanged.connect(self._load_selection)
        self.past.changed.connect(self._take_changes)
        self.past.looked.connect(self._end_offers)
        self.past.failed.connect(self._give_up_looking)
        self._jobs.journal_changed.connect(self.past.look)
        self._results.run_changed.connect(self._follow_shown_run)
        session.runner.state_changed.connect(self._enable)
        self.looks = QTimer(self, interval=LOOK_MS)
        self.looks.timeout.connect(self._look_if_in_sight)
        self.looks.start()
        QTimer.singleShot(100, self, self.past.look)
        self._enable()

    def _look_if_in_sight(self) -> None:
        if not (self.past.is_looking or self.visibleRegion().isEmpty()):
            self.past.look()

    def _give_up_looking(self, error: BaseException) -> None:
        self.looks.stop()
        self._services.messages.report(error)

    def _take_changes(self, runs: list[PastRun], gone: list[Path]) -> None:
        table = self.table
        is_shown = any(x.path in self._followed and x.path not in table.runs for x in runs)
        table.put([past for past in runs if past != table.runs.get(past.path)])
        for path in gone:
            table.drop(path)
        if is_shown:
            table.select(self._followed)
        self._enable()
        if self._may_offer_unfinished:
            self._end_offers()
            self._offer_unfinished(runs)

    def _end_offers(self) -> None:
        """Stops offering to resume runs. Only those found at start-up are offered."""
        self._may_offer_unfinished = False

    def _follow_shown_run(self) -> None:
        shown = (self._results.run, *self._results.others)
        paths = [run.journal for run in shown if run and run.journal]
        if paths != self._followed:
            self._followed = paths
            if not (self._loading.is_running or self._is_restoring):
                self._is_only_followed = True
                self.table.select(paths)
                self._enable()

    def _filter(self, text: str) -> None:
        self.table.filter(text)
        self._enable()

    def _chosen(self) -> list[PastRun]:
        return [self.table.runs[path] for path in self.table.selected()]

    def _enable(self) -> None:
        chosen = self._chosen()
        shown, total = self.table.shown_count, len(self.table.runs)
        share = f"{shown:,} of " if shown < total else ""
        self.count.setText(share + counted(total, "run") if total else "")
        none = "" if chosen else "Select a run"
        not_one = "" if len(chosen) == 1 else "Select one run"
        not_several = "" if len(chosen) > 1 else "Select several runs"
        no_rows = "" if shown else "There is no row to write"
        cannot_resume = not_one or self._why_not_resume(chosen[0])
        enable_unless(self.resume, cannot_resume, "Continue where it left off")
        enable_unless(self.overlay, not_several, "Plot them together, even if their targets differ")
        enable_unless(self.rename, not_one, "Give it another name (F2)")
        enable_unless(self.trash, none, "With all its measurements (Del)")
        enable_unless(self.save_table, no_rows, "Write the rows that are listed, in this order")

    def _why_not_resume(self, past: PastRun) -> str:
        if past.status not in _UNFINISHED:
            return "It has nothing left to do"
        return BUSY if self._jobs.busy else ""

    def _save_table(self) -> None:
        services, runs = self._services, self.table.shown_runs()
        if path := ask_to_save(self, services.preferences, "Save Table", "runs", {"CSV": ".csv"}):
            services.save(lambda: write_csv(path, csv_rows(runs)), path)

    def _offer_unfinished(self, newest: list[PastRun]) -> None:
        """Offers to resume a killed run, or the very last one if it was stopped, until declined."""
        preferences = self._services.preferences
        declined = str(preferences.value("declined", ""))
        queued = {job.journal for job in self._queue.jobs}
        for past in newest:
            unfinished = _UNFINISHED if past is newest[0] else ("interrupted",)
            is_open = past.path.name > declined and str(past.path) not in queued
            if past.status in unfinished and is_open and not self._jobs.busy:
                text = (
                    f"The run ‘{past.name or past.objective}’ of {date_of(past)} "
                    f"on {past.backend} did not finish."
                )
                resume = partial(self._restore_and_resume, past.path)
                decline = partial(preferences.setValue, "declined", past.path.name)
                self._services.messages.show(Notice(text, {"Resume": resume}, dismissed=decline))
                return

    def _restore_and_resume(self, path: Path) -> None:
        def go_on(result: Run | Sweep | Samples) -> None:
            self._navigation.restore(result)
            self._jobs.resume(path)

        if not self._jobs.busy and self._may_discard():
            self._services.tasks.run(lambda: ready_to_show(load_result(path)), go_on)

    def _load_followed(self) -> None:
        if self._is_only_followed and not self._jobs.busy:
            self._load_selection()

    def _overlay(self) -> None:
        self._load_selection(overlays_all=True)

    def _load_selection(self, overlays_all: bool = False) -> None:
        self._is_only_followed = False
        paths = self.table.selected()[:_MOST_COMPARED]
        self._enable()
        if self._jobs.busy:
            self._services.messages.say("Past runs can be shown once this job has ended")
        elif paths:
            show = partial(self._loaded, paths, overlays_all)
            self._loading.run(lambda: [ready_to_show(load_result(x)) for x in paths], show)

    def _loaded(
        self, paths: list[Path], overlays_all: bool, results: list[Run | Sweep | Samples]
    ) -> None:
        if paths != self.table.selected()[:_MOST_COMPARED]:
            return
        if not overlays_all:
            asked = results[0].experiment
            results = [
                x
                for x in results
                if not isinstance(x, Run)
                or x.experiment.asks_the_same(asked)
                or isinstance(results[0], Sweep)
            ]
        self._is_restoring = True
        try:
            self._restore(results)
        finally:
            self._is_restoring = False

    def _restore(self, results: list[Run | Sweep | Samples]) -> None:
        if self._jobs.busy or not self._may_discard():
            self.table.select(self._followed)
            self._enable()
            return
        runs = [result for result in results if isinstance(result, Run)]
        sweep = next((result for result in results if isinstance(result, Sweep)), None)
        if runs:
            self._navigation.restore(runs[0], runs[1:])
        if sweep and runs:
            self._results.show(sweep)
            self._navigation.show_page("Landscape")
        elif not runs:
            self._navigation.restore(sweep or results[0])

    def _edit_name(self) -> None:
        if item := self.table.currentItem():
            self.table.editItem(item, 0)

    def _rename(self, item: QTreeWidgetItem) -> None:
        rename = partial(history.rename, Path(item.data(0, KEY)), item.text(0))
        self._services.tasks.run(rename, lambda _: self.past.look())

    def _resume(self) -> None:
        for path in self.table.selected()[:1]:
            self._restore_and_resume(path)

    def _delete(self) -> None:
        paths = self.table.selected()
        question = f"Move {counted(len(paths), 'run')}, with all measurements, to the trash?"
        if not (paths and confirm(self, "Delete", question)):
            return
        for path in paths:
            if path.exists() and (is_being_written(path) or not QFile(path).moveToTrash()):
                self._services.messages.report(
                    StorageError(f"{path.name} is in use, or there is no trash for it")
                )
                continue
            QFile(history.name_file(path)).moveToTrash()
            self.table.drop(path)
            if self._results.run and self._results.run.journal == path:
                self._results.show_run(None)
        self._enable()
