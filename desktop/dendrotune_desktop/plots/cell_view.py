"""A cell seen from its broadest side: where its points lie on the screen, and its picture."""

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from dendrotune.arrays import Floats
from dendrotune.neuron.cell import AXON, Cell
from dendrotune_desktop.theme import Theme

_MARGIN = 30
_CLOSEST_PIXELS_PER_UM = 50.0
_LEAST_SOMA_PIXELS = 4.0


class CellView:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        axes = np.sort(np.argsort(-np.ptp(cell.positions, axis=0), kind="stable")[:2])
        self._places = cell.positions[:, axes] * (1, -1)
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
