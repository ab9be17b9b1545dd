"""The status bar: what is happening, how far it is, and why Run is off."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar

from dendrotune.results import Progress
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.state.runner import Runner, State
from dendrotune_desktop.widgets.controls import BAD, PLAIN, Label
from dendrotune_desktop.wording import time_left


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
        self.text, self.count = Label(), Label()
        self.text.setIndent(6)
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setAccessibleName("Progress")
        self.bar.setFixedSize(220, 12)
        self.addWidget(self.text, 1)
        self.addPermanentWidget(self.count)
        self.addPermanentWidget(self.bar)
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
        elif obstacle := self._readiness.search_obstacle:
            text, tone = f"Cannot run: {obstacle}", BAD
            self.clearMessage()
        else:
            outcome = (
                progress.activity if state is State.FINISHED and progress.total else state.value
            )
            seed = self._document.experiment.search.seed
            fixed = "" if seed is None else f" The seed is fixed at {seed}."
            text = f"{outcome}. A run takes {self._readiness.search_cost}.{fixed}"
        self.text.setText(
            self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, self.width() - 380)
        )
        self.text.setForegroundRole(tone)
        self.bar.setRange(0, max(1, progress.total))
        self.bar.setValue(progress.done)
        left = time_left(progress) if state is State.RUNNING else ""
        counted = f"{progress.done:,} of {progress.total:,}" if progress.total else ""
        self.count.setText(", ".join(filter(None, [counted, left])))
