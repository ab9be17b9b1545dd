"""Past runs: select one to restore it, several to compare them."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PySide6.QtCore import QFile, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMessageBox, QTreeWidgetItem, QWidget

from dendrotune.errors import StorageError
from dendrotune.files import history
from dendrotune.files.disk import write_csv
from dendrotune.files.history import PastRun
from dendrotune.files.journal.writer import is_being_written
from dendrotune.results import Run, Samples, Sweep
from dendrotune.runs.loading import load_result, load_run
from dendrotune_desktop.panels.runs.table import RunsTable, csv_rows, date_of
from dendrotune_desktop.state.notice import Notice
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import MUTED, Label, LineEdit, column, row
from dendrotune_desktop.widgets.file_dialogs import ask_to_save
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.listing import KEY, offer, tool_button

_MOST_COMPARED = 20
_BATCH = 20
_LOOK_MS = 2000
"""Looking again works on a network's disks too, which tell of no change."""
_UNFINISHED = ("interrupted", "stopped", "failed")


class RunsPanel(QWidget):
    export_wanted = Signal(object)

    def __init__(self, session: Session, may_discard: Callable[[], bool]) -> None:
        super().__init__()
        self._jobs, self._results = session.jobs, session.results
        self._navigation, self._services = session.navigation, session.services
        self._queue, self._reports, self._may_discard = session.queue, session.reports, may_discard
        self._watch = history.Watch()
        self._followed: list[Path] = []
        self._is_only_followed = False
        """Whether the selection is the window's doing, so that no experiment came with it."""
        self._offered = self._loading = self._looking = self._is_behind = self.closing = False
        self.table = table = RunsTable()
        self.resume = table.command("Resume", self._resume)
        self.report = table.command("Report…", self._report)
        self.export = table.command("Export…", self._export)
        self.rename = table.command("Rename", self._edit_name, "F2")
        self.trash = table.command("Move to Trash…", self._delete, "Del")
        self.save_table = table.command("Table as CSV…", self._save_table)
        self.addActions(table.actions())
        self.buttons = {action: tool_button(action) for action in table.actions()}
        self.filter = LineEdit(placeholderText="Filter", clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter the runs")
        self.filter.setMaximumWidth(220)
        self.count = Label(tone=MUTED)
        bar = row(self.filter, self.count, None, *self.buttons.values())
        bar.setContentsMargins(2, 1, 2, 0)
        column(bar, table, parent=self).setSpacing(1)
        self.filter.textChanged.connect(self._filter)
        table.itemDoubleClicked.connect(self._edit_name)
        table.itemClicked.connect(self._load_followed)
        table.itemActivated.connect(self._load_followed)
        table.itemChanged.connect(self._rename)
        table.itemSelectionChanged.connect(self._load_selection)
        self._jobs.journal_changed.connect(self._look)
        self._results.run_changed.connect(self._follow_shown_run)
        session.runner.state_changed.connect(self._enable)
        session.appearance.changed.connect(self._show_icons)
        self.looks = QTimer(self, interval=_LOOK_MS)
        self.looks.timeout.connect(self._look_if_in_sight)
        self.looks.start()
        QTimer.singleShot(100, self, self._look)
        self._enable()

    def showEvent(self, event: QShowEvent) -> None:
        QTimer.singleShot(0, self, self._show_icons)

    def _show_icons(self) -> None:
        names = ("play-outline", "file-pdf-box", "export", "pencil-outline", "delete-outline")
        for action, name in zip(self.buttons, (*names, "table-arrow-right"), strict=True):
            action.setIcon(icon(name, self._services.appearance.theme))

    def _look_if_in_sight(self) -> None:
        if not (self._looking or self.visibleRegion().isEmpty()):
            self._look()

    def _look(self) -> None:
        def batches() -> Iterator[list[PastRun | Path] | None]:
            changes = self._watch.changes()
            while not self.closing and (batch := list(itertools.islice(changes, _BATCH))):
                yield batch
                time.sleep(0.002)  # The window's turn to have the GIL.
            yield None

        self._is_behind = self._looking
        if not (self.closing or self._looking):
            self._looking = True
            self._services.tasks.stream(batches, self._take_changes, self._give_up_looking)

    def _give_up_looking(self, error: BaseException) -> None:
        self._looking = False
        self.looks.stop()
        self._services.messages.report(error)

    def _take_changes(self, batch: list[PastRun | Path] | None) -> None:
        if batch is None:
            self._looking, self._offered = False, True
            if self._is_behind:
                self._look()
            return
        runs = [each for each in batch if isinstance(each, PastRun)]
        is_shown = any(x.path in self._followed and x.path not in self.table.runs for x in runs)
        self.table.put([past for past in runs if past != self.table.runs.get(past.path)])
        for gone in (each for each in batch if isinstance(each, Path)):
            self.table.drop(gone)
        if is_shown:
            self.table.select(self._followed)
        self._enable()
        if not self._offered:
            self._offered = True
            self._offer_unfinished(runs)

    def _follow_shown_run(self) -> None:
        shown = (self._results.run, *self._results.others)
        paths = [run.journal for run in shown if run and run.journal]
        if paths != self._followed:
            self._followed = paths
            if not self._loading:
                self._is_only_followed = True
                self.table.select(paths)
                self._enable()

    def _filter(self, text: str) -> None:
        self.table.filter(text)
        self._enable()

    def _enable(self) -> None:
        table = self.table
        chosen, total = [table.runs[path] for path in table.selected()], len(table.runs)
        share = f"{table.shown_count:,} of " * (table.shown_count < total)
        self.count.setText(f"{share}{total:,} run{'s' * (total != 1)}" * bool(total))
        none, not_one = "Select a run" * (not chosen), "Select one run" * (len(chosen) != 1)
        cannot_go_on = not_one or "It has nothing left to do" * (
            chosen[0].status not in _UNFINISHED
        )
        busy = "A job is running" * self._jobs.busy
        offer(self.resume, cannot_go_on or busy, "Go on where it left off")
        no_solution = "Select a search that has a solution" * (not _solutions(chosen))
        offer(self.report, no_solution, "One PDF of the selected solutions")
        offer(self.export, none, "Write each selected run to a file")
        offer(self.rename, not_one, "Give it another name (F2)")
        offer(self.trash, none, "With all its measurements (Del)")
        no_rows = "There is no row to write" * (not table.shown_count)
        offer(self.save_table, no_rows, "Write the rows that are listed, in this order")

    def _report(self) -> None:
        paths = _solutions([self.table.runs[path] for path in self.table.selected()])
        self._services.tasks.run(lambda: list(map(load_run, paths)), self._reports.ask)

    def _save_table(self) -> None:
        services, runs = self._services, self.table.shown_runs()
        if path := ask_to_save(self, services.preferences, "Save Table", "runs", {"CSV": ".csv"}):
            services.tasks.run(
                lambda: write_csv(path, csv_rows(runs)),
                lambda _: services.messages.say(f"Saved {path}"),
            )

    def _offer_unfinished(self, newest: list[PastRun]) -> None:
        """A killed run, or the very last one if it was stopped; each is offered until declined."""
        declined = str(self._services.preferences.value("declined", ""))
        queued = {job.journal for job in self._queue.jobs}
        for past in newest:
            unfinished = _UNFINISHED if past is newest[0] else ("interrupted",)
            is_open = past.path.name > declined and str(past.path) not in queued
            if past.status in unfinished and is_open and not self._jobs.busy:
                self._services.messages.show(
                    Notice(
                        f"The run ‘{past.name or past.objective}’ of {date_of(past)} "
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

    def _load_followed(self) -> None:
        if self._is_only_followed and not self._jobs.busy:
            self._load_selection()

    def _load_selection(self) -> None:
        """In a burst of selections, only the latest is shown."""
        self._is_only_followed = False
        paths = self.table.selected()[:_MOST_COMPARED]
        self._enable()
        if self._jobs.busy:
            self._services.messages.say("Past runs can be shown once this job has ended")
        elif paths and not self._loading:
            self._loading = True
            work = partial(lambda: [load_result(path) for path in paths])
            self._services.tasks.run(work, partial(self._loaded, paths), self._not_loaded)

    def _loaded(self, paths: list[Path], results: list[Run | Sweep | Samples]) -> None:
        is_stale = paths != self.table.selected()[:_MOST_COMPARED]
        try:
            if not is_stale:
                self._restore(results)
        finally:
            self._loading = False
        if is_stale:
            self._load_selection()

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

    def _not_loaded(self, error: BaseException) -> None:
        self._loading = False
        self._services.messages.report(error)

    def _edit_name(self) -> None:
        if item := self.table.currentItem():
            self.table.editItem(item, 0)

    def _rename(self, item: QTreeWidgetItem) -> None:
        rename = partial(history.rename, Path(item.data(0, KEY)), item.text(0))
        self._services.tasks.run(rename, lambda _: self._look())

    def _resume(self) -> None:
        for path in self.table.selected()[:1]:
            self._restore_and_resume(path)

    def _export(self) -> None:
        if paths := self.table.selected():
            self._services.tasks.run(lambda: list(map(load_result, paths)), self.export_wanted.emit)

    def _delete(self) -> None:
        paths = self.table.selected()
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
            self.table.drop(path)
            if self._results.run and self._results.run.journal == path:
                self._results.show_run(None)
        self._enable()


def _solutions(runs: list[PastRun]) -> list[Path]:
    searches = (past for past in runs if past.strategy not in ("sweep", "repeats"))
    return [past.path for past in searches if past.measurements is not None]
