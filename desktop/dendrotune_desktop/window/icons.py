"""The program's icon, and the toolbar's, drawn in the theme's colours."""

from importlib.resources import files

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap

_SHAPES = {
    "run": [[(14, 8), (14, 56), (54, 32)]],
    "pause": [[(x, 10), (x + 14, 10), (x + 14, 54), (x, 54)] for x in (12, 38)],
    "stop": [[(12, 12), (52, 12), (52, 52), (12, 52)]],
}


def program_icon() -> QIcon:
    return QIcon(str(files("dendrotune_resources") / "dendrotune.svg"))


def shape_icon(name: str, colour: str) -> QIcon:
    pixmap = QPixmap(64, 64)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour))
        for corners in _SHAPES[name]:
            painter.drawPolygon([QPointF(*corner) for corner in corners])
    return QIcon(pixmap)
