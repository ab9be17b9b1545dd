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
    def __init__(
        self,
        document: Document,
        runner: Runner,
        readiness: Readiness,
        messages: Messages,
    ) -> None:
        super().__init__()
        self._document = document
        self._runner, self._readiness, self._progress = runner, readiness, Progress()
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
        state = self._runner.state
        if state is State.STARTING:
            self._progress = Progress()
            self.clearMessage()
        progress, tone = self._progress, PLAIN
        if self._runner.busy:
            text = progress.activity if state is State.RUNNING else state.value
            text += "…" * (state is not State.PAUSED)
        elif obstacle := self._readiness.search_obstacle:
            text, tone = f"Cannot run: {obstacle}", BAD
            self.clearMessage()
        else:
            outcome = (
                progress.activity if state is State.FINISHED and progress.total else state.value
            )
            seed = self._document.experiment.search.seed
            fixed = "" if seed is None else f" The seed is fixed at {seed}."
            text = f"{outcome}. In all, a run takes {self._readiness.search_cost}.{fixed}"
        self.text.setForegroundRole(tone)
        self.bar.setVisible(self._runner.busy)
        self.bar.setRange(0, 0 if state is State.STARTING else max(1, progress.total))
        self.bar.setValue(progress.done)
        left = time_left(progress) if state is State.RUNNING else ""
        is_counting = self._runner.busy and progress.total
        counted = f"{progress.done:,} of {progress.total:,} measurements" if is_counting else ""
        self.count.setText(", ".join(filter(None, [counted, left])))
        self.connection.setText(self._cut(self._connection(), self.width() // 3))
        beside = (self.count, self.connection, *[self.bar] * self._runner.busy)
        room = self.width() - 60 - sum(max(x.sizeHint().width(), x.minimumWidth()) for x in beside)
        self.text.setText(self._cut(text, room))
        self.text.setToolTip(plain_tip(text))

    def _cut(self, text: str, pixels: int) -> str:
        return self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, pixels)

    def _connection(self) -> str:
        """A chip is held only while a job runs."""
        runner = self._runner
        if not runner.busy:
            entry = self._readiness.backend
            return f"{entry.label}: not connected" if entry.real_chip or entry.users_code else ""
        if (reached := runner.reached) is None:
            return f"Waiting for {backend_entry(runner.choice.name).label}"
        return reached.label if reached.simulated else f"Connected to {reached.label}"
