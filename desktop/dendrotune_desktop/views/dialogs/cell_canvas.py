"""The drawn cell with its sites, to be zoomed, dragged and clicked."""

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QSizePolicy, QWidget

from dendrotune.arrays import Floats
from dendrotune.neuron.cell import AXON, Cell
from dendrotune.reduction.sites import names_of
from dendrotune_desktop.plots.axes import round_step
from dendrotune_desktop.state.reduction import Sites
from dendrotune_desktop.state.services import Appearance
from dendrotune_desktop.theme import Theme, plot_font

_MARGIN = 30
_CLOSEST_PIXELS_PER_UM = 50.0
_LEAST_SOMA_PIXELS = 4.0
_RADIUS, _REACH, _EDGE = 9, 14, 12
_ZOOM_STEP, _KEY_PIXELS = 1.3, 40
_Key = Qt.Key
_ZOOMS = {_Key.Key_Plus: _ZOOM_STEP, _Key.Key_Equal: _ZOOM_STEP, _Key.Key_Minus: 1 / _ZOOM_STEP}
_MOVES = {
    _Key.Key_Left: (1, 0),
    _Key.Key_Right: (-1, 0),
    _Key.Key_Up: (0, 1),
    _Key.Key_Down: (0, -1),
}


class CellView:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self._places = cell.flat * (1, -1)
        self._parents = cell.parents.clip(0)
        self.pixels_per_um = self._fitting = 1.0
        self._origin = np.zeros(2)

    def fit(self, size: QSize) -> None:
        room = np.array([size.width(), size.height()])
        low, high = self._places.min(axis=0), self._places.max(axis=0)
        self._fitting = float(((room - 2 * _MARGIN).clip(1) / (high - low).clip(1)).min())
        self.pixels_per_um = self._fitting
        self._origin = room / 2 - self._fitting * (low + high) / 2

    def zoom(self, factor: float, around: QPointF) -> None:
        before, fixed = self.pixels_per_um, np.array([around.x(), around.y()])
        self.pixels_per_um = max(self._fitting / 2, min(before * factor, _CLOSEST_PIXELS_PER_UM))
        self._origin = fixed + (self._origin - fixed) * self.pixels_per_um / before

    def move(self, by: QPointF) -> None:
        self._origin = self._origin + np.array([by.x(), by.y()])

    def place_of(self, point: int) -> QPointF:
        return QPointF(*(self._origin + self.pixels_per_um * self._places[point]))

    def point_near(self, place: QPointF, reach: float) -> int | None:
        """The nearer end of the nearest frustum."""
        ends = self._pixels() - (place.x(), place.y())
        if np.hypot(*ends[0]) < self._soma_pixels():
            return 0
        along = ends[self._parents] - ends
        shares = (-(ends * along).sum(axis=1) / (along**2).sum(axis=1).clip(1e-12)).clip(0, 1)
        gaps = np.hypot(*(ends + shares[:, None] * along).T)
        if gaps[nearest := int(gaps.argmin())] > reach:
            return None
        point = nearest if shares[nearest] < 0.5 else int(self._parents[nearest])
        return point if self.cell.distances[point] else 0

    def paint(self, painter: QPainter, size: QSize, theme: Theme) -> None:
        # On a grid of half pixels, most frusta of a finely traced cell have no length to draw.
        ends = (2 * self._pixels()).round() / 2
        starts, widths = ends[self._parents], self.cell.diameters[:, 1] * self.pixels_per_um
        low, high = np.minimum(starts, ends), np.maximum(starts, ends)
        is_seen = ((low < (size.width(), size.height())) & (high > 0)).all(axis=1)
        is_seen &= (starts != ends).any(axis=1)
        lines, widths = np.hstack([starts, ends]), (2 * widths).round().clip(2) / 2
        is_axon = self.cell.types == AXON
        for part, colour in ((is_seen & is_axon, theme.faint), (is_seen & ~is_axon, theme.muted)):
            for width in np.unique(widths[part]).tolist():
                painter.setPen(QPen(QColor(colour), width, c=Qt.PenCapStyle.RoundCap))
                painter.drawLines([QLineF(*x) for x in lines[part & (widths == width)].tolist()])
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme.muted))
        painter.drawEllipse(self.place_of(0), self._soma_pixels(), self._soma_pixels())

    def _pixels(self) -> Floats:
        return np.asarray(self._origin + self.pixels_per_um * self._places)

    def _soma_pixels(self) -> float:
        return max(_LEAST_SOMA_PIXELS, float(self.cell.diameters[0, 1]) / 2 * self.pixels_per_um)


class CellCanvas(QWidget):
    """Draws a cell with a numbered marker on each site, and tells which point was clicked."""

    clicked = Signal(int)
    """A point of the cell."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        self.view: CellView | None = None
        self._appearance = appearance
        self._sites: tuple[int, ...] = ()
        self._forks: tuple[int, ...] = ()
        self._input: int | None = None
        self._hovered: int | None = None
        self._picture: QPixmap | None = None
        self._held_at: QPointF | None = None
        self._dragged = False
        self.setAccessibleName("Cell")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumSize(260, 220)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        appearance.changed.connect(self._redraw)

    def show_sites(self, sites: Sites, input_point: int | None) -> None:
        if self.view is None or self.view.cell is not sites.cell:
            self.view, self._hovered = CellView(sites.cell), None
            self.fit()
        self._sites, self._forks = sites.chosen + sites.forks, sites.forks
        self._input = input_point
        self.update()

    def clear(self) -> None:
        self.view, self._sites = None, ()
        self._redraw()

    def fit(self) -> None:
        if self.view:
            self.view.fit(self.size())
        self._redraw()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.view:
            self.view.zoom(_ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())
            self._redraw()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.view and (factor := _ZOOMS.get(_Key(event.key()))):
            self.view.zoom(factor, QRectF(self.rect()).center())
        elif self.view and (way := _MOVES.get(_Key(event.key()))):
            self.view.move(QPointF(*way) * _KEY_PIXELS)
        else:
            super().keyPressEvent(event)
        self._redraw()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._held_at, self._dragged = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.view is None or self._held_at is None:
            self._hover(self._point_at(event.position()))
            return
        way = event.position() - self._held_at
        if self._dragged or way.manhattanLength() >= QApplication.startDragDistance():
            self._held_at, self._dragged = event.position(), True
            self.view.move(way)
            self._redraw()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        is_click = self._held_at is not None and not self._dragged
        self._held_at = None
        if is_click and (point := self._point_at(event.position())) is not None:
            self.clicked.emit(point)

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self._appearance.theme.base)
            if view := self.view:
                self._picture = self._picture or self._picture_of(view)
                painter.drawPixmap(0, 0, self._picture)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self._paint_scale_bar(painter, view)
                for compartment, point in enumerate(self._sites):
                    self._paint_site(painter, compartment, view.place_of(point))
                if self._hovered is not None:
                    self._paint_hovered(painter, view, self._hovered)

    def _redraw(self) -> None:
        self._picture = None
        self.update()

    def _hover(self, point: int | None) -> None:
        if point != self._hovered:
            self._hovered = point
            self.update()

    def _point_at(self, place: QPointF) -> int | None:
        """The cell's point at a place. A site's marker hides the points under it."""
        if (view := self.view) is None:
            return None
        gaps = {site: QLineF(view.place_of(site), place).length() for site in self._sites}
        covering = [site for site, gap in gaps.items() if gap <= _RADIUS + 2]
        return min(covering, key=gaps.__getitem__) if covering else view.point_near(place, _REACH)

    def _picture_of(self, view: CellView) -> QPixmap:
        picture = QPixmap(self.size() * self.devicePixelRatio())
        picture.setDevicePixelRatio(self.devicePixelRatio())
        picture.fill(self._appearance.theme.base)
        with QPainter(picture) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            view.paint(painter, self.size(), self._appearance.theme)
        return picture

    def _paint_scale_bar(self, painter: QPainter, view: CellView) -> None:
        micrometres = round_step(self.width() / view.pixels_per_um, 10)
        start = QPointF(_EDGE, self.height() - _EDGE)
        painter.setPen(QPen(QColor(self._appearance.theme.text), 2, c=Qt.PenCapStyle.FlatCap))
        painter.drawLine(start, start + QPointF(micrometres * view.pixels_per_um, 0))
        painter.setFont(plot_font())
        painter.drawText(start - QPointF(0, 6), f"{micrometres:g} µm")

    def _paint_site(self, painter: QPainter, compartment: int, centre: QPointF) -> None:
        """Paints a site as a circle, and a fork that had to be added as a square."""
        theme, point = self._appearance.theme, self._sites[compartment]
        box = QRectF(centre - QPointF(_RADIUS, _RADIUS), centre + QPointF(_RADIUS, _RADIUS))
        painter.setPen(QPen(QColor(theme.series(compartment)), 2))
        painter.setBrush(theme.pale(compartment))
        if point in self._forks:
            painter.drawRect(box)
        else:
            painter.drawEllipse(box)
        painter.setPen(QColor(theme.text))
        painter.setFont(plot_font(bold=True))
        painter.drawText(box.adjusted(-4, 0, 4, 0), Qt.AlignmentFlag.AlignCenter, str(compartment))
        if point == self._input:
            tip = centre - QPointF(_RADIUS + 3, 0)
            painter.setBrush(QColor(theme.text))
            painter.drawPolygon([tip, tip + QPointF(-7, -5), tip + QPointF(-7, 5)])

    def _paint_hovered(self, painter: QPainter, view: CellView, point: int) -> None:
        radius = _RADIUS + 3 if point in self._sites else _RADIUS - 3
        painter.setPen(QPen(QColor(self._appearance.theme.text), 1.2))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawEllipse(view.place_of(point), radius, radius)
        painter.setFont(plot_font())
        text = f"{names_of(view.cell, [point])[0]}, point {view.cell.ids[point]}"
        if where := view.cell.whereabouts(point):
            text += f" ({where})"
        painter.drawText(QPointF(_EDGE, _EDGE + 8), text)
