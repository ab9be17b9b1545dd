"""The status bar: what is happening, how far it is, and why Run is off."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar

from dendrotune.registry import backend_entry
from dendrotune.results import Progress
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.state.runner import Runner, State
from dendrotune_desktop.widgets.controls import BAD, MUTED, PLAIN, Label, plain_tip
from dendrotune_desktop.wording.costs import time_left


class StatusBar(QStatusBar):
    """Mirrors the runner's state and progress, and shows passing remarks."""

    def __init__(
        self,
        document: Document,
        runner: Runner,
        readiness: Readiness,
        messages: Messages,
    ) -> None:
        super().__init__()
        self._document = document
        self._runner, self._readiness = runner, readiness
        self._progress = Progress()
        self.text, self.count, self.connection = Label(), Label(), Label(tone=MUTED)
        self.text.setIndent(6)
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setAccessibleName("Progress")
        self.bar.setFixedSize(160, 12)
        self.addWidget(self.text, 1)
        self.addPermanentWidget(self.count)
        self.addPermanentWidget(self.bar)
        self.addPermanentWidget(self.connection)
        self.connection.setContentsMargins(8, 0, 2, 0)
        messages.said.connect(self._say)
        self._readiness.changed.connect(self._refresh)
        self._runner.progressed.connect(self._show_progress)
        # The text is cut to the width, which is known only once the window is laid out.
        QTimer.singleShot(0, self, self._refresh)

    def _say(self, text: str) -> None:
        self.showMessage(text, 6000)

    def _show_progress(self, progress: Progress) -> None:
        self._progress = progress
        self._refresh()

    def _refresh(self) -> None:
        busy = self._runner.busy
        is_blocked = not busy and bool(self._readiness.search_obstacle)
        if self._runner.state is State.STARTING:
            self._progress = Progress()
            self.clearMessage()
        elif is_blocked:
            self.clearMessage()
        self._move_bar()
        self.count.setText(self._count())
        self.connection.setText(self._cut(self._connection(), self.width() // 3))
        beside = (self.count, self.connection, self.bar) if busy else (self.count, self.connection)
        room = self.width() - 60 - sum(max(x.sizeHint().width(), x.minimumWidth()) for x in beside)
        text = self._activity()
        self.text.setText(self._cut(text, room))
        self.text.setToolTip(plain_tip(text))
        self.text.setForegroundRole(BAD if is_blocked else PLAIN)

    def _move_bar(self) -> None:
        is_starting = self._runner.state is State.STARTING
        self.bar.setVisible(self._runner.busy)
        # A progress bar repaints at once, and with it all else that waits to be painted.
        self.bar.setUpdatesEnabled(False)
        self.bar.setRange(0, 0 if is_starting else max(1, self._progress.total))
        self.bar.setValue(self._progress.done)
        self.bar.setUpdatesEnabled(True)

    def _activity(self) -> str:
        state, progress = self._runner.state, self._progress
        if state is State.PAUSED:
            return State.PAUSED.value
        if self._runner.busy:
            return f"{progress.activity if state is State.RUNNING else state.value}…"
        if obstacle := self._readiness.search_obstacle:
            return f"Cannot run: {obstacle}"
        outcome = progress.activity if state is State.FINISHED and progress.total else state.value
        seed = self._document.experiment.search.seed
        fixed = "" if seed is None else f" The seed is fixed at {seed}."
        return f"{outcome}. In all, a run takes {self._readiness.search_cost}.{fixed}"

    def _count(self) -> str:
        progress = self._progress
        parts = []
        if self._runner.busy and progress.total:
            parts.append(f"{progress.done:,} of {progress.total:,} measurements")
        if self._runner.state is State.RUNNING:
            parts.append(time_left(progress))
        return ", ".join(filter(None, parts))

    def _cut(self, text: str, pixels: int) -> str:
        return self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, pixels)

    def _connection(self) -> str:
        """Says which back end is connected. A chip is held only while a job runs."""
        runner = self._runner
        if not runner.busy:
            entry = self._readiness.backend
            return f"{entry.label}: not connected" if entry.real_chip or entry.users_code else ""
        if (reached := runner.reached) is None:
            return f"Waiting for {backend_entry(runner.choice.name).label}"
        return reached.label if reached.simulated else f"Connected to {reached.label}"
