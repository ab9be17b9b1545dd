"""The line that says what the window shows, where it was measured, and what was edited since."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QToolBar, QWidget

from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.subject import subject_of
from dendrotune_desktop.state.why_not import BUSY
from dendrotune_desktop.widgets.controls import BAD, Label, button, enable_unless, plain_tip
from dendrotune_desktop.widgets.layout import column, row


class _Shrinking(Label):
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
        self.setText(self.fontMetrics().elidedText(self.whole, elide, self.width()))


class SubjectLine(QToolBar):
    """Shows the window's subject under the toolbar, with the button that closes a run."""

    def __init__(self, session: Session) -> None:
        super().__init__("Subject", movable=False)
        self._session = session
        self.setObjectName("subject")
        self.toggleViewAction().setVisible(False)
        self.what, self.where = _Shrinking("What is shown"), _Shrinking("Where it is measured")
        self.remark = _Shrinking("What differs")
        self.what.bold()
        self.remark.setForegroundRole(BAD)
        self.close_run = button("Close Run", session.navigation.close_run)
        line = QWidget()
        parts = row(self.what, self.where, None, self.remark, self.close_run)
        parts.setSpacing(12)
        column(parts, parent=line).setContentsMargins(6, 0, 4, 0)
        self.close_run.setFixedHeight(self.fontMetrics().height() + 6)
        line.setFixedHeight(self.close_run.maximumHeight())
        line.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.addWidget(line)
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
