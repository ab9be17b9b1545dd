"""One item that paints all the marks of a view. pyqtgraph's item for each costs far more."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QGraphicsWidget, QStyleOptionGraphicsItem, QWidget

from dendrotune_desktop.plots.fonts import plot_font
from dendrotune_desktop.plots.marks import Mark, Surface


class Canvas(QGraphicsWidget):
    """Covers a pyqtgraph ViewBox, and follows its size and range."""

    def __init__(self, view: Any, for_print: bool) -> None:
        super().__init__(view)
        self._view, self._for_print, self._font = view, for_print, plot_font()
        self._marks: list[Mark] = []
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        self.setZValue(-1)
        view.sigResized.connect(self._follow_view)
        view.sigRangeChanged.connect(self._follow_view)
        self._follow_view()

    def show_marks(self, marks: list[Mark]) -> None:
        """Later marks cover earlier ones."""
        self._marks = marks
        self.update()

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        painter.setFont(self._font)
        surface = Surface(painter, self._view.childTransform(), self._for_print)
        for mark in self._marks:
            mark.paint(surface)

    def _follow_view(self, *_: object) -> None:
        self.setGeometry(self._view.rect())
        self.update()
