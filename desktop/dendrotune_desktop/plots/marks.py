"""The lines, points, fills, images and texts of a plot, and the canvas that paints them.

A mark holds the view's coordinates and paints in pixels, so it serves any resolution. One canvas
paints all marks of a plot, because a pyqtgraph item for each makes a live update much slower.
"""

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QImage,
    QPaintEngine,
    QPainter,
    QPainterPath,
    QPen,
    QPolygonF,
    QTransform,
)
from PySide6.QtWidgets import QGraphicsWidget, QStyleOptionGraphicsItem, QWidget

from dendrotune.arrays import Floats
from dendrotune_desktop.theme import plot_font

Style = Literal["line", "dash", "dots", "block", "o", "x", "+", "d", "t"]
"""A kind of line, a filled block, or a symbol: a dot, a cross, a hollow diamond or a triangle."""
Colour = str | QColor
_LINE_STYLES = {"dash": Qt.PenStyle.DashLine, "dots": Qt.PenStyle.DotLine}
_CORNERS = {
    "d": ((0, -0.5), (-0.4, 0), (0, 0.5), (0.4, 0)),
    "t": ((-0.5, -0.5), (0, 0.5), (0.5, -0.5)),
}
_ANTIALIASING = QPainter.RenderHint.Antialiasing


class Surface(NamedTuple):
    """Where marks are painted."""

    painter: QPainter
    to_pixels: QTransform
    for_print: bool
    curve: Any
    """A PlotCurveItem outside the scene, which paints wide lines quickly."""

    def pixels(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        matrix = self.to_pixels
        return x * matrix.m11() + matrix.dx(), y * matrix.m22() + matrix.dy()


class Mark(Protocol):
    def paint(self, surface: Surface) -> None: ...


def line_pen(colour: Colour, width: float, style: Style) -> QPen:
    return QPen(QColor(colour), width, _LINE_STYLES.get(style, Qt.PenStyle.SolidLine))


class Line(NamedTuple):
    """A line through points, which NaN breaks."""

    x: Floats
    y: Floats
    colour: Colour
    width: float
    style: Style
    is_hairline: bool
    """Whether it is one device pixel wide and not smoothed, which is the quickest to paint."""

    def paint(self, surface: Surface) -> None:
        painter, (x, y) = surface.painter, surface.pixels(self.x, self.y)
        ratio = painter.device().devicePixelRatioF()
        width = 0.99 / ratio if self.is_hairline else self.width
        pen = line_pen(self.colour, width, self.style)
        is_smooth = surface.for_print or not self.is_hairline
        is_raster = painter.paintEngine().type() == QPaintEngine.Type.Raster
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if is_raster and self.style == "line" and width * ratio > 1:
            surface.curve.setData(x, y, pen=pen, antialias=is_smooth, connect="finite")
            surface.curve.paint(painter, None, None)
        else:
            painter.setRenderHint(_ANTIALIASING, is_smooth)
            painter.setPen(pen)
            painter.drawPath(pg.arrayToQPath(x, y, "finite"))


def _symbol_path(style: Style, size: float) -> QPainterPath:
    path = QPainterPath()
    if style == "o":
        path.addEllipse(QPointF(), 0.5, 0.5)
    elif style in ("+", "x"):
        path.setFillRule(Qt.FillRule.WindingFill)
        path.addRect(-0.5, -0.1, 1, 0.2)
        path.addRect(-0.1, -0.5, 0.2, 1)
        path = path.simplified()
    else:
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in _CORNERS[style]]))
        path.closeSubpath()
    return QTransform.fromScale(size, size).rotate(45 if style == "x" else 0).map(path)


class Symbol(NamedTuple):
    """The look of a point. Its colours are RGBA numbers, so that it can be hashed."""

    style: Style
    size: float
    fill: int
    outline: int | None

    def paint(self, painter: QPainter, places: list[tuple[float, float]]) -> None:
        path = _symbol_path(self.style, self.size)
        painter.setRenderHint(_ANTIALIASING)
        painter.setPen(Qt.PenStyle.NoPen)
        if self.style == "d":
            painter.setPen(QPen(QColor.fromRgba(self.fill), 1.3))
            painter.setBrush(Qt.BrushStyle.NoBrush)
        else:
            painter.setBrush(QColor.fromRgba(self.fill))
            if self.outline is not None:
                painter.setPen(QPen(QColor.fromRgba(self.outline), 0.6))
        for x, y in places:
            painter.drawPath(path.translated(x, y))


@lru_cache(maxsize=512)
def _stamp(symbol: Symbol, ratio: float) -> QImage:
    """A symbol as an image, which is quicker to paste on the screen than to draw."""
    side = math.ceil((symbol.size + 3) * ratio)
    image = QImage(side, side, QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(ratio)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        symbol.paint(painter, [(side / ratio / 2, side / ratio / 2)])
    return image


class Points(NamedTuple):
    x: Floats
    y: Floats
    symbol: Symbol

    def paint(self, surface: Surface) -> None:
        painter, (x, y) = surface.painter, surface.pixels(self.x, self.y)
        is_known = np.isfinite(x + y)
        places = list(zip(x[is_known].tolist(), y[is_known].tolist(), strict=True))
        if surface.for_print:
            self.symbol.paint(painter, places)
            return
        stamp = _stamp(self.symbol, painter.device().devicePixelRatioF())
        half = stamp.deviceIndependentSize().width() / 2
        for across, down in places:
            painter.drawImage(QPointF(across - half, down - half), stamp)


class Fill(NamedTuple):
    path: QPainterPath
    colour: Colour

    def paint(self, surface: Surface) -> None:
        surface.painter.setRenderHint(_ANTIALIASING, surface.for_print)
        surface.painter.fillPath(surface.to_pixels.map(self.path), QColor(self.colour))


class Image(NamedTuple):
    picture: QImage
    area: QRectF

    @classmethod
    def of(cls, shares: Floats, colours: NDArray[np.uint8], area: QRectF) -> "Image":
        """`shares` is (x, y), from 0 for the first of the RGBA `colours` to 1. NaN is clear."""
        places = np.nan_to_num(shares.T * len(colours)).clip(0, len(colours) - 1).astype(int)
        rgba = colours[places]
        rgba[np.isnan(shares.T)] = 0
        width, height = shares.shape
        picture = QImage(rgba.tobytes(), width, height, QImage.Format.Format_RGBA8888)
        return cls(picture.copy(), area)

    def paint(self, surface: Surface) -> None:
        # An image's rows run downwards, and most views' y upwards.
        is_flipped = surface.to_pixels.m22() < 0
        picture = self.picture.flipped() if is_flipped else self.picture
        surface.painter.drawImage(surface.to_pixels.mapRect(self.area), picture)


class Text(NamedTuple):
    at: QPointF
    text: str
    colour: Colour
    anchor: tuple[float, float]
    """The point of its box that lies there, as shares of the width and the height."""
    fill: Colour | None

    def paint(self, surface: Surface) -> None:
        painter, spot = surface.painter, surface.to_pixels.map(self.at)
        size = painter.fontMetrics().size(0, self.text)
        box = QRectF(0, 0, size.width() + 2, size.height() + 2)
        box.moveTo(spot - QPointF(self.anchor[0] * box.width(), self.anchor[1] * box.height()))
        if self.fill is not None:
            painter.fillRect(box, QColor(self.fill))
        painter.setPen(QColor(self.colour))
        side = Qt.AlignmentFlag.AlignRight if self.anchor[0] == 1 else Qt.AlignmentFlag.AlignLeft
        flags = int(side) | int(Qt.TextFlag.TextDontClip)
        painter.drawText(box.adjusted(1, 1, -1, 1), flags, self.text)


class Canvas(QGraphicsWidget):
    """Paints marks over a pyqtgraph ViewBox, following its size and range."""

    def __init__(self, view: Any, for_print: bool) -> None:
        super().__init__(view)
        self._view, self._for_print, self._font = view, for_print, plot_font()
        self._marks: list[Mark] = []
        self._curve = pg.PlotCurveItem()
        self._curve.setSegmentedLineMode("on")
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        self.setZValue(-1)
        view.sigResized.connect(self._follow_view)
        view.sigRangeChanged.connect(self._follow_view)
        self._follow_view()

    def show_marks(self, marks: list[Mark]) -> None:
        """Replaces the marks. Later ones cover earlier ones."""
        self._marks = marks
        self.update()

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        painter.setFont(self._font)
        surface = Surface(painter, self._view.childTransform(), self._for_print, self._curve)
        for mark in self._marks:
            mark.paint(surface)

    def _follow_view(self, *_: object) -> None:
        self.setGeometry(self._view.rect())
        self.update()
