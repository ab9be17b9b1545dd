"""The queue: what waits, what it will cost, and how each job ended."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QTreeWidgetItem, QWidget

from dendrotune.jobs.queue import cost_left
from dendrotune.registry import backend_entry
from dendrotune.results import Progress
from dendrotune.storage.queue import QueuedJob
from dendrotune.text import capitalised, counted
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import MUTED, Label, enable_unless, plain_tip
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.listing import KEY, LOOK_MS, RIGHT, Listing, strategy_label
from dendrotune_desktop.wording import duration, time_left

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
_EMPTY = "Add to Queue puts the experiment here, also while a job runs."


class QueuePanel(QWidget):
    """Lists the queued jobs, with the commands to order, cancel and retry them."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._queue = queue = session.queue
        self._results = session.results
        self.table = table = Listing("Queue", _WIDTHS, session.appearance)
        for place in _COSTS:
            table.headerItem().setTextAlignment(place, RIGHT)
        self.start = table.command("Start Queue", "playlist-play", self._start_or_hold)
        self.up = table.command("Earlier", "arrow-up", partial(self._move, -1), "Ctrl+Up")
        self.down = table.command("Later", "arrow-down", partial(self._move, 1), "Ctrl+Down")
        self.cancel = table.command("Cancel", "close", lambda: queue.cancel(self._ids()), "Del")
        self.retry = table.command("Retry", "refresh", lambda: queue.retry(self._ids()))
        self.clear = table.command("Clear Ended", "broom", self._clear)
        self.total = Label(tone=MUTED)
        self.total.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.total.setAlignment(RIGHT)
        bar = row(*table.buttons.values())
        bar.addWidget(self.total, 1)
        bar.setContentsMargins(2, 0, 6, 0)
        column(bar, table, parent=self).setSpacing(1)
        self._looks = QTimer(self, interval=LOOK_MS)
        self._looks.timeout.connect(self._look)
        table.itemSelectionChanged.connect(self._enable)
        self._queue.changed.connect(self._show)
        self._queue.added.connect(table.scrollToBottom)
        session.runner.progressed.connect(self._show_progress)
        self._show()

    def showEvent(self, event: QShowEvent) -> None:
        self._looks.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._looks.stop()

    def _look(self) -> None:
        if not self.visibleRegion().isEmpty():
            self._queue.refresh()

    @property
    def journals(self) -> list[Path]:
        """Those of the selected jobs, or else of all that have ended if the shown run is one."""
        ids, run = self._ended(), self._results.run
        ended = {x.id: Path(x.journal) for x in self._queue.jobs if x.journal and x.id in ids}
        chosen = [ended[each] for each in self._ids() if each in ended]
        return chosen or ([*ended.values()] if run is None or run.journal in ended.values() else [])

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
        total = f"{counted(len(pending), 'job')} to run"
        if all(map(_is_timed, pending)):
            total += f", about {duration(cost_left(pending).seconds)}"
        self.total.setText(total if pending else "")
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
        self._enable_start()
        enable_unless(self.up, self._why_not_move(chosen, 0, "first"), "Run it earlier")
        enable_unless(self.down, self._why_not_move(chosen, -1, "last"), "Run it later")
        running = queue.running.id if queue.running else None
        may_cancel = any(job.is_pending or job.id == running for job in chosen)
        obstacle = "" if may_cancel else "Select a waiting or running job"
        enable_unless(self.cancel, obstacle, "Skip it. What it has measured is kept")
        may_retry = any(job.state in ("failed", "cancelled") for job in chosen)
        obstacle = "" if may_retry else "Select a failed or cancelled job"
        enable_unless(self.retry, obstacle, "Let it wait again, and go on where it left off")
        obstacle = "" if self._ended() else "No job has ended"
        enable_unless(self.clear, obstacle, "Take ended jobs off this list. They stay under Runs")

    def _enable_start(self) -> None:
        queue = self._queue
        self.start.setText("Hold Queue" if queue.is_active else "Start Queue")
        self.table.change_icon(self.start, "pause" if queue.is_active else "playlist-play")
        if queue.is_active:
            enable_unless(self.start, "", "Let the running job finish, and start no other")
        elif queue.runs_elsewhere:
            enable_unless(self.start, "Another window is running the queue")
        else:
            obstacle = "" if queue.pending else "No job is waiting"
            enable_unless(self.start, obstacle, "Run the jobs in turn")

    def _why_not_move(self, chosen: list[QueuedJob], end: int, end_name: str) -> str:
        if len(chosen) != 1 or not chosen[0].is_pending:
            return "Select one waiting job"
        return f"It is the {end_name}" if chosen[0] is self._queue.jobs[end] else ""

    def _ended(self) -> list[str]:
        return [x.id for x in self._queue.jobs if not x.is_pending and x.state != "running"]

    def _clear(self) -> None:
        self._queue.remove(self._ended())

    def _move(self, places: int) -> None:
        self._queue.move(self._ids()[0], places)

    def _start_or_hold(self) -> None:
        if self._queue.is_active:
            self._queue.hold()
        else:
            self._queue.start()


def _is_timed(job: QueuedJob) -> bool:
    """Whether the job's time is known, which it is not for a lab's own function."""
    return not backend_entry(job.backend.name).users_code
