"""Rows, columns, splitters and sections that fold."""

from collections.abc import Mapping

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QSizePolicy,
    QSplitter,
    QSplitterHandle,
    QVBoxLayout,
    QWidget,
)

from dendrotune_desktop.widgets.controls import MUTED, Label

Part = QWidget | QLayout | str | None


def row(*parts: Part) -> QHBoxLayout:
    """Lays parts out from left to right. A text becomes a label, and None a stretch."""
    layout = QHBoxLayout()
    _fill(layout, parts)
    return layout


def column(*parts: Part, parent: QWidget | None = None, margin: int = 0) -> QVBoxLayout:
    """Lays parts out from top to bottom, as `row` does, and fills `parent` with them."""
    layout = QVBoxLayout(parent) if parent else QVBoxLayout()
    layout.setContentsMargins(margin, margin, margin, margin)
    _fill(layout, parts)
    return layout


def _fill(layout: QBoxLayout, parts: tuple[Part, ...]) -> None:
    layout.setSpacing(5)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(Label(part) if isinstance(part, str) else part)


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
    return area


class _PlainHandle(QSplitterHandle):
    def paintEvent(self, event: QPaintEvent) -> None:
        """Fusion's grip would look like a stray tick of the plots beside it."""


class _Splitter(QSplitter):
    def createHandle(self) -> QSplitterHandle:
        return _PlainHandle(self.orientation(), self)


def splitter(sizes: Mapping[QWidget, int], vertical: bool = False) -> QSplitter:
    """Puts widgets side by side, or above each other, in the proportion of their sizes."""
    made = _Splitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    for part in sizes:
        made.addWidget(part)
    made.setSizes(list(sizes.values()))
    made.setChildrenCollapsible(False)
    return made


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
