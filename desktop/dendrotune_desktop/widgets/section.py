"""Headings that fold away what is rarely needed."""

from PySide6.QtCore import QPointF, QSettings, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import QAbstractButton, QWidget

from dendrotune_desktop.widgets.controls import MUTED, Label
from dendrotune_desktop.widgets.layout import Part, column, row

_INDENT = 16


class Fold(QAbstractButton):
    """A heading with an arrow. It is checked while what it heads is shown."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setText(title)
        self.setAccessibleName(title)
        self.setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFixedHeight(self.fontMetrics().height() + 12)

    def paintEvent(self, event: QPaintEvent) -> None:
        colour = self.palette().color(QPalette.ColorRole.Link if self.hasFocus() else MUTED)
        corners = [(-4, -2), (0, 2), (4, -2)] if self.isChecked() else [(-2, -4), (2, 0), (-2, 4)]
        font = self.font()
        font.setBold(True)
        font.setUnderline(self.hasFocus())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour, 1.6))
            painter.drawPolyline([QPointF(5 + x, self.height() / 2 + y) for x, y in corners])
            painter.setFont(font)
            place = self.rect().adjusted(_INDENT, 0, 0, 0)
            painter.drawText(place, Qt.AlignmentFlag.AlignVCenter, self.text())


class Section(QWidget):
    """A fold with its contents."""

    opened = Signal()

    def __init__(
        self, title: str, preferences: QSettings, *parts: Part, is_open: bool = False
    ) -> None:
        super().__init__()
        self._preferences, self._key = preferences, f"unfolded/{title}"
        self.title, self._body = Fold(title), QWidget()
        self.remark = Label(tone=MUTED)
        """Stands beside the title, to tell what is inside."""
        heading = row(self.title, self.remark)
        heading.setStretch(0, 1)
        column(*parts, parent=self._body).setContentsMargins(0, 2, 0, 8)
        column(heading, self._body, parent=self).setSpacing(0)
        self.title.setChecked(bool(preferences.value(self._key, is_open, bool)))
        self._body.setVisible(self.is_open)
        self.title.toggled.connect(self._toggle)

    @property
    def is_open(self) -> bool:
        return self.title.isChecked()

    def _toggle(self, is_open: bool) -> None:
        self._preferences.setValue(self._key, is_open)
        self._body.setVisible(is_open)
        if is_open:
            self.opened.emit()
