"""A panel's title and legend. They stand above the data, and wrap instead of covering it."""

from typing import Literal, NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen
from PySide6.QtWidgets import (
    QGraphicsSceneResizeEvent,
    QGraphicsWidget,
    QStyleOptionGraphicsItem,
    QWidget,
)

from dendrotune_desktop.theme import Theme

Mark = Literal["line", "dash", "dots", "block", "o", "x", "+", "d", "t"]
_MARK_WIDTH, _GAP = 17, 9
_NOTE_FLAGS = int(Qt.AlignmentFlag.AlignRight) | int(Qt.TextFlag.TextWordWrap)
LINE_STYLES = {"dash": Qt.PenStyle.DashLine, "dots": Qt.PenStyle.DotLine}


class Key(NamedTuple):
    text: str
    colour: str | QColor
    mark: Mark


def plot_font(bold: bool = False, size: int = 0) -> QFont:
    font = QFont()
    font.setPixelSize(size or (12 if bold else 11))
    font.setBold(bold)
    return font


class Header(QGraphicsWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._title = self._note = ""
        self._keys: list[Key] = []
        self._places: list[QPointF] = []
        self._metrics = QFontMetricsF(plot_font())
        self._title_metrics = QFontMetricsF(plot_font(bold=True))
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

    def retitle(self, title: str) -> None:
        self.set(title, self._keys, self._note)

    def resizeEvent(self, event: QGraphicsSceneResizeEvent) -> None:
        self._flow()

    def _flow(self) -> None:
        x = self._title_metrics.horizontalAdvance(self._title) + 1.5 * _GAP if self._title else 0
        y, self._places = 0.0, []
        for key in self._keys:
            width = _MARK_WIDTH + self._metrics.horizontalAdvance(key.text)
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
        room = QRectF(0, 0, max(self.size().width() - 8, 200), 1000)
        return (
            self._metrics.boundingRect(room, _NOTE_FLAGS, self._note).height() + 2
            if self._note
            else 0
        )

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        baseline = self._title_metrics.ascent()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(self._theme.text))
        painter.setFont(plot_font(bold=True))
        elide = Qt.TextElideMode.ElideRight
        title = self._title_metrics.elidedText(self._title, elide, self.size().width())
        painter.drawText(QPointF(0, baseline), title)
        painter.setFont(plot_font())
        painter.setPen(QColor(self._theme.muted))
        painter.drawText(self.rect().adjusted(0, 0, -8, 0), _NOTE_FLAGS, self._note)
        for key, place in zip(self._keys, self._places, strict=True):
            _paint_mark(painter, key, place + QPointF(7, baseline - 4))
            painter.setPen(QColor(self._theme.text))
            painter.drawText(place + QPointF(_MARK_WIDTH, baseline), key.text)


def _paint_mark(painter: QPainter, key: Key, centre: QPointF) -> None:
    colour = QColor(key.colour)
    painter.setPen(QPen(colour, 1.6, LINE_STYLES.get(key.mark, Qt.PenStyle.SolidLine)))
    if key.mark == "block":
        painter.fillRect(QRectF(centre.x() - 6, centre.y() - 4, 12, 8), colour)
    elif key.mark == "o":
        painter.setBrush(colour)
        painter.drawEllipse(centre, 2.5, 2.5)
    elif key.mark == "d":
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawPolygon([centre + QPointF(*p) for p in ((-4, 0), (0, 5), (4, 0), (0, -5))])
    elif key.mark == "t":
        painter.setBrush(colour)
        painter.drawPolygon([centre + QPointF(*p) for p in ((-3, -3), (3, -3), (0, 3))])
    else:
        arms = {"x": ((3, 3), (3, -3)), "+": ((4, 0), (0, 4))}.get(key.mark, ((7, 0),))
        for arm in arms:
            painter.drawLine(centre - QPointF(*arm), centre + QPointF(*arm))
