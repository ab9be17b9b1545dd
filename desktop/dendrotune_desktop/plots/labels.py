"""All texts of a panel as one item, since pyqtgraph's own take a millisecond each to make."""

from typing import Any, NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter
from PySide6.QtWidgets import QGraphicsWidget, QStyleOptionGraphicsItem, QWidget

from dendrotune_desktop.plots.header import plot_font


class Text(NamedTuple):
    at: QPointF
    text: str
    colour: QColor
    anchor: tuple[float, float]
    """The point of its box that lies there, as shares of the width and the height."""
    fill: QColor | None


class Labels(QGraphicsWidget):
    def __init__(self, view: Any) -> None:
        super().__init__(view)
        self._view, self._font = view, plot_font()
        self._metrics = QFontMetricsF(self._font)
        self.texts: list[Text] = []
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        view.sigResized.connect(self._fit)
        self._fit()

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        painter.setFont(self._font)
        to_pixels = self._view.childTransform()
        for at, text, colour, (across, down), fill in self.texts:
            size, spot = self._metrics.size(0, text), to_pixels.map(at)
            width, height = size.width() + 2, size.height() + 2
            box = QRectF(spot.x() - across * width, spot.y() - down * height, width, height)
            if fill is not None:
                painter.fillRect(box, fill)
            painter.setPen(colour)
            painter.drawText(box.translated(1, 1), Qt.TextFlag.TextDontClip, text)

    def _fit(self, *_: object) -> None:
        self.setGeometry(self._view.rect())
