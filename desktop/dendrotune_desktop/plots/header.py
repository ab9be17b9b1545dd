"""A panel's title and legend. They stand above the data, and wrap instead of covering it."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter
from PySide6.QtWidgets import (
    QGraphicsSceneResizeEvent,
    QGraphicsWidget,
    QStyleOptionGraphicsItem,
    QWidget,
)

from dendrotune_desktop.plots.fonts import plot_font
from dendrotune_desktop.plots.marks import Colour, Style, line_pen
from dendrotune_desktop.theme import Theme

_SAMPLE_WIDTH, _GAP = 17, 9
_NOTE_FLAGS = int(Qt.AlignmentFlag.AlignRight) | int(Qt.TextFlag.TextWordWrap)


class Key(NamedTuple):
    """An entry of a legend."""

    text: str
    colour: Colour
    style: Style


class Header(QGraphicsWidget):
    """A title with a legend, or else a note such as a figure's caption."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._title = self._note = ""
        self._keys: list[Key] = []
        self._places: list[QPointF] = []
        self._font, self._title_font = plot_font(), plot_font(bold=True)
        self._metrics = QFontMetricsF(self._font)
        self._title_metrics = QFontMetricsF(self._title_font)
        self._line = self._title_metrics.height() + 1
        self.needed = 0.0
        self.row = [self]
        """Headers side by side take the same height, so that their plots line up."""
        self.setMinimumWidth(10)

    def set(self, title: str, keys: list[Key], note: str = "") -> None:
        if (title, keys, note) != (self._title, self._keys, self._note):
            self._title, self._keys, self._note = title, keys, note
            self._flow()
            self.update()

    def resizeEvent(self, event: QGraphicsSceneResizeEvent) -> None:
        self._flow()

    def _flow(self) -> None:
        """Places the keys in lines after the title, and takes the height that they need."""
        x = self._title_metrics.horizontalAdvance(self._title) + 1.5 * _GAP if self._title else 0
        y, self._places = 0.0, []
        for key in self._keys:
            width = _SAMPLE_WIDTH + self._metrics.horizontalAdvance(key.text)
            if x > 0 and x + width > self.size().width():
                x, y = 0, y + self._line
            self._places.append(QPointF(x, y))
            x += width + _GAP
        self.needed = y + self._line + 8 if self._title else self._note_height()
        height = max(header.needed for header in self.row)
        for header in self.row:
            header.setMinimumHeight(height)
            header.setMaximumHeight(height)

    def _note_height(self) -> float:
        if not self._note:
            return 0
        room = QRectF(0, 0, max(self.size().width() - 8, 200), 1000)
        return self._metrics.boundingRect(room, _NOTE_FLAGS, self._note).height() + 2

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        baseline = self._title_metrics.ascent()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(self._theme.text))
        painter.setFont(self._title_font)
        elide = Qt.TextElideMode.ElideRight
        title = self._title_metrics.elidedText(self._title, elide, self.size().width())
        painter.drawText(QPointF(0, baseline), title)
        painter.setFont(self._font)
        if self._note:
            painter.setPen(QColor(self._theme.muted))
            painter.drawText(self.rect().adjusted(0, 0, -8, 0), _NOTE_FLAGS, self._note)
        for key, place in zip(self._keys, self._places, strict=True):
            _paint_sample(painter, key, place + QPointF(7, baseline - 4))
            painter.setPen(QColor(self._theme.text))
            painter.drawText(place + QPointF(_SAMPLE_WIDTH, baseline), key.text)


def _paint_sample(painter: QPainter, key: Key, centre: QPointF) -> None:
    colour = QColor(key.colour)
    painter.setPen(line_pen(colour, 1.6, key.style))
    if key.style == "block":
        painter.fillRect(QRectF(centre.x() - 6, centre.y() - 4, 12, 8), colour)
    elif key.style == "o":
        painter.setBrush(colour)
        painter.drawEllipse(centre, 2.5, 2.5)
    elif key.style == "d":
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawPolygon([centre + QPointF(*p) for p in ((-4, 0), (0, 5), (4, 0), (0, -5))])
    elif key.style == "t":
        painter.setBrush(colour)
        painter.drawPolygon([centre + QPointF(*p) for p in ((-3, -3), (3, -3), (0, 3))])
    else:
        arms = {"x": ((3, 3), (3, -3)), "+": ((4, 0), (0, 4))}.get(key.style, ((7, 0),))
        for arm in arms:
            painter.drawLine(centre - QPointF(*arm), centre + QPointF(*arm))
