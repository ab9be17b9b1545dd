"""The main window's bars: the toolbar, the line that says what is shown, and the status bar."""

from collections.abc import Mapping

from PySide6.QtCore import QSettings, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar, QTabWidget, QToolBar, QWidget

from dendrotune.registry import backend_entry
from dendrotune.results import Progress
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.navigation import subject_of
from dendrotune_desktop.state.readiness import BUSY, Readiness
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.runner import Runner, State
from dendrotune_desktop.state.services import Appearance, Messages
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    PLAIN,
    ComboBox,
    Label,
    Slider,
    button,
    enable_unless,
    main_action_style,
    plain_tip,
)
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.wording import cost_text, step_name, step_number, time_left

_SECONDS = {"Full speed": 0, "To watch": 3, "Slow": 30}


class PaceBox(ComboBox):
    """Sets the least time that a search of 30 steps or more takes, and remembers it."""

    def __init__(self, runner: Runner, preferences: QSettings) -> None:
        super().__init__("Pace", _SECONDS)
        self._runner, self._preferences = runner, preferences
        self.setToolTip("Slows a search that would be over sooner. The result is the same.")
        self.setFrame(False)
        self.setFixedHeight(self.fontMetrics().height() + 4)
        paced = str(preferences.value("pace"))
        self.currentIndexChanged.connect(self._apply)
        self.setCurrentText("To watch")
        self.setCurrentText(paced)

    def _apply(self) -> None:
        self._runner.pace_seconds = self.currentData()
        self._preferences.setValue("pace", self.currentText())


_GROUPS = (
    {"New": "file-plus-outline", "Open": "folder-open-outline"},
    {"Run": "play", "Pause": "pause", "Stop": "stop", "Add to Queue": "playlist-plus"},
    {"Export": "export-variant", "Report": "file-chart-outline"},
    {"Runs": "history"},
    {"Cell Units": "ruler", "Cell's Sites": "family-tree"},
    {"Manual": "help-circle-outline"},
)
"""The commands, with their icons."""
_MAIN = "Run"


class Toolbar(QToolBar):
    """Shows some of the menus' actions as buttons, with icons in the theme's colours."""

    def __init__(self, commands: Mapping[str, QAction], appearance: Appearance) -> None:
        super().__init__("Toolbar", movable=False)
        self._commands, self._appearance = commands, appearance
        self.setObjectName("toolbar")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setIconSize(QSize(18, 18))
        self.toggleViewAction().setVisible(False)
        for group in _GROUPS:
            if self.actions():
                self.addSeparator()
            for name in group:
                self._add(name)
        if layout := self.layout():
            layout.setSpacing(4)
        appearance.changed.connect(self._draw_icons)
        self._draw_icons()

    def _add(self, name: str) -> None:
        action = self._commands[name]
        action.setIconVisibleInMenu(False)
        self.addAction(action)
        if button := self.widgetForAction(action):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setAccessibleName(name)
            if name == _MAIN:
                button.setStyleSheet(main_action_style("QToolButton"))

    def _draw_icons(self) -> None:
        for group in _GROUPS:
            for name, picture in group.items():
                colour = "white" if name == _MAIN else None
                self._commands[name].setIcon(icon(picture, self._appearance.theme, colour))


class _ElidedLabel(Label):
    """A label that ends in an ellipsis where it lacks room. Its tooltip has the whole text."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.whole = ""
        self.setAccessibleName(name)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Preferred)

    def say(self, text: str) -> None:
        if text != self.whole:
            self.whole = text
            self.setToolTip(plain_tip(text))
            self.setAccessibleDescription(text)
            self.updateGeometry()
            self._elide()

    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        return QSize(metrics.horizontalAdvance(self.whole) + 4, metrics.height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint().boundedTo(QSize(60, 100))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._elide()

    def _elide(self) -> None:
        elide = Qt.TextElideMode.ElideRight
        self.setText(self.fontMetrics().elidedText(self.whole, elide, self.contentsRect().width()))


class StepSlider(QWidget):
    """Goes back to any step of the shown run."""

    def __init__(self, results: ShownResults) -> None:
        super().__init__()
        self._results = results
        self.slider, self.step = Slider("Generation"), Label()
        self.slider.setFixedWidth(170)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        column(row(self.step, self.slider), parent=self)
        self.slider.valueChanged.connect(results.select_step)
        results.run_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        run, step = self._results.run, self._results.step
        last = len(run.generations) - 1 if run else -1
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(max(last, 0))
            self.slider.setValue(step)
        self.slider.setVisible(last > 0)
        self.step.tell(
            f"{step_name(run)} {step_number(run, step)} of {step_number(run, last)}"
            if run and last > 0
            else ""
        )


class SubjectLine(QWidget):
    """Shows the window's subject beside the tabs, with the button that closes a run."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.what, self.where = _ElidedLabel("What is shown"), _ElidedLabel("Where it is measured")
        self.remark = _ElidedLabel("What differs")
        self.what.bold()
        self.remark.setForegroundRole(BAD)
        self.where.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.close_run = button("Close Run", session.navigation.close_run)
        parts = row(self.what, self.where, self.remark, self.close_run)
        parts.setStretch(1, 1)
        parts.setSpacing(12)
        column(parts, parent=self).setContentsMargins(18, 0, 4, 0)
        self.close_run.setFixedHeight(self.fontMetrics().height() + 6)
        # The chip's map follows the shown run, so its signal stands for both.
        for changed in (
            session.results.sweep_changed,
            session.document.changed,
            session.backend.changed,
            session.drawn.changed,
            session.chip.changed,
        ):
            changed.connect(self._refresh)
        session.runner.state_changed.connect(self._enable)
        self._refresh()

    def sizeHint(self) -> QSize:
        """All that the tabs leave, since a corner widget gets just what it asks for."""
        tabs = self.parentWidget()
        room = (
            tabs.width() - tabs.tabBar().sizeHint().width() if isinstance(tabs, QTabWidget) else 0
        )
        return QSize(max(0, room - 8), self.close_run.maximumHeight())

    def _refresh(self) -> None:
        session = self._session
        subject = subject_of(
            session.document, session.backend, session.results, session.chip, session.drawn
        )
        for label, text in zip((self.what, self.where, self.remark), subject, strict=True):
            label.say(text)
        self.close_run.setVisible(session.results.run is not None)
        self._enable()

    def _enable(self) -> None:
        obstacle = BUSY if self._session.runner.busy else ""
        enable_unless(
            self.close_run, obstacle, "Show the experiment alone. The run stays under Runs."
        )


class StatusBar(QStatusBar):
    """Shows the runner's state and progress, and brief messages."""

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
        document.changed.connect(self._forget_progress)
        self.text, self.count, self.connection = _ElidedLabel("Status"), Label(), Label(tone=MUTED)
        self.text.setContentsMargins(6, 0, 0, 0)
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
        self._refresh()

    def _say(self, text: str) -> None:
        self.showMessage(text, 6000)

    def _forget_progress(self) -> None:
        if not self._runner.busy:
            self._show_progress(Progress())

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
        self.text.say(self._activity())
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
        if self._readiness.is_building:
            return "Working out the stimuli…"
        if (cost := self._readiness.search_cost) is None:
            return f"Cannot run: {self._readiness.search_obstacle}"
        outcome = progress.activity if state is State.FINISHED else state.value
        outcome = outcome if progress.total or state is State.FAILED else State.IDLE.value
        seed = self._document.experiment.search.seed
        fixed = "" if seed is None else f" The seed is fixed at {seed}."
        return f"{outcome}. In all, a run takes {cost_text(cost)}.{fixed}"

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
