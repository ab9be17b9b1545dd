"""The queue: what waits, what it will cost, and how each job ended."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QDockWidget, QSizePolicy, QTreeWidgetItem, QWidget

from dendrotune.files.queue import QueuedJob
from dendrotune.registry import backend_entry
from dendrotune.results import Progress
from dendrotune.text import capitalised
from dendrotune_desktop.state.queue import cost_of
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import MUTED, Label, column, plain_tip, row
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.listing import (
    KEY,
    RIGHT,
    Listing,
    offer,
    strategy_label,
    tool_button,
)
from dendrotune_desktop.wording.costs import duration, time_left

_WIDTHS = {
    "Name": 14,
    "State": 9,
    "Strategy": 15,
    "Back end": 13,
    "Measurements": 8,
    "Time": 8,
    "Outcome": 12,
}
_COSTS, _OUTCOME = (4, 5), 6
_LOOK_MS = 2000
_EMPTY = "Add to Queue puts the experiment here, also while a job runs."


class QueuePanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._queue = session, session.queue
        self.table = table = Listing("Queue", _WIDTHS)
        for place in _COSTS:
            table.headerItem().setTextAlignment(place, RIGHT)
        self.start = table.command("Start Queue", self._start_or_hold)
        self.up = table.command("Earlier", partial(self._move, -1), "Ctrl+Up")
        self.down = table.command("Later", partial(self._move, 1), "Ctrl+Down")
        self.cancel = table.command("Cancel", lambda: self._queue.cancel(self._ids()), "Del")
        self.retry = table.command("Retry", lambda: self._queue.retry(self._ids()))
        self.clear = table.command("Clear Ended", self._clear)
        self.buttons = {action: tool_button(action) for action in table.actions()}
        self.total = Label(tone=MUTED)
        self.total.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.total.setAlignment(RIGHT)
        bar = row(*self.buttons.values())
        bar.addWidget(self.total, 1)
        bar.setContentsMargins(2, 0, 6, 0)
        column(bar, table, parent=self).setSpacing(1)
        self._looks = QTimer(self, interval=_LOOK_MS)
        self._looks.timeout.connect(self._look)
        table.itemSelectionChanged.connect(self._enable)
        self._queue.changed.connect(self._show)
        self._queue.added.connect(self._come_forward)
        session.runner.progressed.connect(self._show_progress)
        session.appearance.changed.connect(self._show_icons)
        self._show()

    def showEvent(self, event: QShowEvent) -> None:
        self._looks.start()
        QTimer.singleShot(0, self, self._show_icons)

    def hideEvent(self, event: QHideEvent) -> None:
        self._looks.stop()

    def _look(self) -> None:
        if not self.visibleRegion().isEmpty():
            self._queue.refresh()

    def _come_forward(self) -> None:
        if isinstance(dock := self.parentWidget(), QDockWidget):
            dock.show()
            dock.raise_()
        self.table.scrollToBottom()

    def _show_icons(self) -> None:
        if self.isVisible():
            first = "pause" if self._queue.is_active else "playlist-play"
            names = (first, "arrow-up", "arrow-down", "close", "refresh", "broom")
            for action, name in zip(self.buttons, names, strict=True):
                action.setIcon(icon(name, self._session.appearance.theme))

    def _show(self) -> None:
        table, jobs, selected = self.table, self._queue.jobs, self._ids()
        with QSignalBlocker(table):
            while table.topLevelItemCount() > len(jobs):
                table.takeTopLevelItem(len(jobs))
            for place, job in enumerate(jobs):
                item = table.topLevelItem(place) or QTreeWidgetItem(table)
                self._fill(item, job)
                if selected == [job.id]:
                    table.setCurrentItem(item)
                item.setSelected(job.id in selected)
        table.show_hint("" if jobs else _EMPTY)
        pending = self._queue.pending
        count = f"{len(pending)} job{'s' * (len(pending) > 1)}"
        time = f", about {duration(cost_of(pending).seconds)}" * all(map(_is_timed, pending))
        self.total.setText(f"{count} to run{time}" if pending else "")
        self._show_icons()
        self._enable()

    def _fill(self, item: QTreeWidgetItem, job: QueuedJob) -> None:
        entry = backend_entry(job.backend.name)
        outcome = capitalised(job.note)
        if job.is_pending and not self._queue.may_run(job):
            outcome = "It waits until you choose this function as the back end, under Hardware."
        elif job.is_pending and job.done:
            outcome = "It will go on where it left off."
        texts = (
            job.name or "Untitled",
            job.state.capitalize(),
            strategy_label(job.strategy),
            f"{entry.label} {job.backend.chip}" if entry.numbered_chips else entry.label,
            f"{job.measurements:,}",
            duration(job.seconds) if _is_timed(job) else "unknown",
            outcome,
        )
        item.setData(0, KEY, job.id)
        for place, text in enumerate(texts):
            item.setText(place, text)
            if place in _COSTS:
                item.setTextAlignment(place, RIGHT)
                item.setToolTip(place, f"{job.hardware_runs:,} hardware runs on the chip")
            else:
                item.setToolTip(place, plain_tip(text) if text else "")

    def _show_progress(self, progress: Progress) -> None:
        running = self._queue.running
        for place, job in enumerate(self._queue.jobs):
            item = self.table.topLevelItem(place)
            if item and running and job.id == running.id:
                parts = (f"{progress.done:,} of {progress.total:,}", time_left(progress))
                item.setText(_OUTCOME, ", ".join(filter(None, parts)))

    def _ids(self) -> list[str]:
        return [item.data(0, KEY) for item in self.table.selectedItems()]

    def _enable(self) -> None:
        queue, ids = self._queue, self._ids()
        chosen = [job for job in queue.jobs if job.id in ids]
        self.start.setText("Hold Queue" if queue.is_active else "Start Queue")
        if queue.is_active:
            offer(self.start, "", "Let the running job finish, and start no other")
        elif queue.runs_elsewhere:
            offer(self.start, "Another window is running the queue", "")
        else:
            offer(self.start, "No job is waiting" * (not queue.pending), "Run the jobs in turn")
        is_movable = len(chosen) == 1 and chosen[0].is_pending
        for action, end, word in ((self.up, 0, "first"), (self.down, -1, "last")):
            at_end = is_movable and chosen[0] is queue.jobs[end]
            obstacle = f"It is the {word}" * at_end if is_movable else "Select one waiting job"
            offer(action, obstacle, f"Run it {action.text().lower()}")
        running = queue.running.id if queue.running else None
        may_cancel = any(job.is_pending or job.id == running for job in chosen)
        obstacle = "Select a waiting or running job" * (not may_cancel)
        offer(self.cancel, obstacle, "Skip it. What it has measured is kept")
        may_retry = any(job.state in ("failed", "cancelled") for job in chosen)
        obstacle = "Select a failed or cancelled job" * (not may_retry)
        offer(self.retry, obstacle, "Let it wait again, and go on where it left off")
        obstacle = "No job has ended" * (not self._ended())
        offer(self.clear, obstacle, "Take ended jobs off this list. They stay under Runs")

    def _ended(self) -> list[str]:
        return [x.id for x in self._queue.jobs if not x.is_pending and x.state != "running"]

    def _clear(self) -> None:
        self._queue.remove(self._ended())

    def _move(self, places: int) -> None:
        self._queue.move(self._ids()[0], places)

    def _start_or_hold(self) -> None:
        self._queue.hold() if self._queue.is_active else self._queue.start()


def _is_timed(job: QueuedJob) -> bool:
    """Nothing is known about the speed of a lab's own function."""
    return not backend_entry(job.backend.name).users_code
