"""The frame of one plot: a header, a view and its axes, with round ticks."""

import pyqtgraph as pg
from PySide6.QtWidgets import QGraphicsGridLayout, QGraphicsWidget

from dendrotune_desktop.plots.axis import Axis, Scale
from dendrotune_desktop.plots.header import Header
from dendrotune_desktop.plots.spans import Span
from dendrotune_desktop.theme import Theme

_HEADER_ROW, _TOP_AXIS_ROW, _VIEW_ROW, _AXIS_ROW, _BAR_ROW, _BAR_AXIS_ROW, _SPARE_ROW = range(7)
_RIGHT_MARGIN, _UNBOUNDED = 12, 100_000


class Axes:
    """A view that can be zoomed, with its axes and header.

    It is lighter than pyqtgraph's PlotItem, whose menus take most of the time to build one.
    """

    def __init__(self, theme: Theme, x_scale: Scale, y_scale: Scale) -> None:
        self.theme = theme
        self.item = pg.GraphicsWidget()
        self.view = pg.ViewBox(enableMenu=False, defaultPadding=0)
        self.view.disableAutoRange()
        self.header = Header(theme)
        self.x = Axis("bottom", self.view, theme, x_scale)
        self.y = Axis("left", self.view, theme, y_scale)
        self.axes = [self.x, self.y]
        self._grid = QGraphicsGridLayout(self.item)
        self._grid.setContentsMargins(0, 0, _RIGHT_MARGIN, 0)
        self._grid.setSpacing(0)
        self._grid.addItem(self.header, _HEADER_ROW, 0, 1, 2)
        self._grid.addItem(self.y, _VIEW_ROW, 0)
        self._grid.addItem(self.view, _VIEW_ROW, 1)
        self._grid.addItem(self.x, _AXIS_ROW, 1)
        self._grid.setRowStretchFactor(_VIEW_ROW, 100)
        self._grid.setColumnStretchFactor(1, 100)
        self._wanted: tuple[Span, Span] = ((0, 1), (0, 1))
        self._zoomed = False
        self._is_square = False
        self._side: float = _UNBOUNDED
        self.view.sigRangeChangedManually.connect(self._hold_zoom)
        self.view.sigRangeChanged.connect(self.retick)
        self.view.sigResized.connect(self.retick)

    def set_range(self, x: Span, y: Span) -> None:
        """Sets what `fit` shows, and shows it unless the user has zoomed in."""
        wanted = tuple(self.x.position(x).tolist()), tuple(self.y.position(y).tolist())
        if wanted != self._wanted:
            self._wanted = wanted
            if not self._zoomed:
                self.fit()

    def fit(self) -> None:
        self._zoomed = False
        self.view.setRange(xRange=self._wanted[0], yRange=self._wanted[1], padding=0)

    def set_square(self, is_square: bool) -> None:
        """Keeps the view square, for a map. The rest of the panel's room stays empty."""
        if is_square and self._grid.columnCount() == 2:
            rest = pg.GraphicsWidget()
            rest.setPreferredSize(0, 0)
            self._grid.addItem(rest, _SPARE_ROW, 2)
            self._grid.removeItem(self.header)
            self._grid.addItem(self.header, _HEADER_ROW, 0, 1, 3)
            self._grid.setColumnStretchFactor(1, _UNBOUNDED)
            self._grid.setRowStretchFactor(_VIEW_ROW, _UNBOUNDED)
            self.item.geometryChanged.connect(self._bound_view)
            self.header.geometryChanged.connect(self._bound_view)
        self._is_square = is_square
        self._bound_view()

    def _bound_view(self) -> None:
        side: float = _UNBOUNDED
        if self._is_square:
            parts = (
                self._grid.itemAt(row, 1) for row in (_HEADER_ROW, *range(_AXIS_ROW, _SPARE_ROW))
            )
            around = sum(part.minimumHeight() for part in parts if part) + self._grid.rowSpacing(
                _AXIS_ROW
            )
            across = self.item.width() - self.y.minimumWidth() - _RIGHT_MARGIN
            side = max(20, int(min(across, self.item.height() - around)))
        if side != self._side:
            self._side = side
            self._grid.setColumnMaximumWidth(1, side)
            self._grid.setRowMaximumHeight(_VIEW_ROW, side)
            self.view.setMaximumSize(side, side)

    def add_top_axis(self) -> Axis:
        top = Axis("top", self.view, self.theme)
        self._grid.addItem(top, _TOP_AXIS_ROW, 1)
        self.axes.append(top)
        return top

    def add_below(self, bar: QGraphicsWidget, axis: Axis) -> None:
        """Puts a colour bar and its axis under the view."""
        self._grid.setRowSpacing(_AXIS_ROW, 7)
        self._grid.addItem(bar, _BAR_ROW, 1)
        self._grid.addItem(axis, _BAR_AXIS_ROW, 1)

    def retick(self, *_: object) -> None:
        for axis in self.axes:
            axis.retick()
        self._bound_view()

    def _hold_zoom(self, *_: object) -> None:
        self._zoomed = True
