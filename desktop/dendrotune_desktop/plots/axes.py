"""The frame of one plot: a header, a view and its axes, with round ticks."""

import html
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QGraphicsGridLayout

from dendrotune.units import Unit
from dendrotune_desktop.plots.header import Header, plot_font
from dendrotune_desktop.plots.ticks import Ticks, linear_ticks, log_ticks
from dendrotune_desktop.theme import Theme

Scale = Literal["linear", "whole", "log"]
Span = tuple[float, float]
Measure = str | tuple[str, Unit]
"""An axis's label. With a unit, it shows in that one what is drawn in the chip's."""
LOG_FLOOR = 1e-6
"""Where a logarithmic axis shows zero."""
_RIGHT_MARGIN, _LAST_ROW, _UNBOUNDED = 12, 6, 100_000


def unit_name(unit: Unit) -> str:
    """Without the paper's symbol, which only files keep."""
    return unit.name.replace("h_00", "the input's")


class Axis:
    def __init__(self, side: str, view: Any, axes: "Axes", scale: Scale = "linear") -> None:
        theme, pen_scale = axes.theme, axes.pen_scale
        self.scale = scale
        self.factor = 1.0
        """From what is drawn to what the ticks say."""
        self.named_ticks: Callable[[float, float, float], Ticks] | None = None
        """Takes the visible bounds and the pixels between them."""
        self._theme, self._view, self._vertical = theme, view, side == "left"
        self.label = " "
        self._ticks: Ticks | None = None
        self.item = pg.AxisItem(
            side, pen=pg.mkPen(theme.muted, width=pen_scale), textPen=theme.text, maxTickLength=4
        )
        self.item.enableAutoSIPrefix(False)
        self.item.setStyle(tickFont=plot_font(), hideOverlappingLabels=False, tickAlpha=255)
        self.item.label.setFont(plot_font())
        self.item.linkToView(view)

    def set_label(self, measure: Measure) -> None:
        label, self.factor = (
            (measure, 1.0)
            if isinstance(measure, str)
            else (f"{measure[0]} ({unit_name(measure[1])})", measure[1].factor)
        )
        if label != self.label:
            self.label = label
            self.item.setLabel(html.escape(label), color=self._theme.text)
            self._make_room()
            self.item.resizeEvent()

    def set_visible(self, visible: bool) -> None:
        if visible != self.item.isVisibleTo(self.item.parentItem()):
            self.item.setVisible(visible)
            self._make_room()

    def _make_room(self) -> None:
        label = 18 if self.label else 0
        if not self.item.isVisibleTo(self.item.parentItem()):
            (self.item.setWidth if self._vertical else self.item.setHeight)(0)
        elif self._vertical:
            longest = max([3, *(len(text) for _, text in self._ticks or ())])
            self.item.setWidth(label + 11 + 7 * longest)
        else:
            self.item.setHeight(label + 19)

    def position(self, values: Any) -> Any:
        values = np.asarray(values, dtype=float)
        return np.log10(np.maximum(values, LOG_FLOOR)) if self.scale == "log" else values

    def retick(self) -> None:
        low, high = self._view.viewRange()[self._vertical]
        pixels = max(1, self._view.height() if self._vertical else self._view.width())
        most = max(2.5, pixels / (26 if self._vertical else 46))
        ticks: Ticks
        if self.named_ticks:
            ticks = self.named_ticks(low, high, pixels)
        elif self.scale == "log":
            shift = float(np.log10(self.factor))
            ticks = [(at - shift, text) for at, text in log_ticks(low + shift, high + shift, most)]
        else:
            whole = self.scale == "whole" and self.factor == 1
            found = linear_ticks(low * self.factor, high * self.factor, most, whole)
            ticks = [(at / self.factor, text) for at, text in found]
        if ticks != self._ticks:
            self._ticks = ticks
            self.item.setTicks([ticks])
            self._make_room()


class Axes:
    """Lighter than pyqtgraph's PlotItem, whose menus take most of the time to build one."""

    def __init__(self, theme: Theme, pen_scale: float, x_scale: Scale, y_scale: Scale) -> None:
        self.theme = theme
        self.pen_scale = pen_scale
        """pyqtgraph's pens count device pixels, of which a fine screen or print has more."""
        self.item = pg.GraphicsWidget()
        self.view = pg.ViewBox(enableMenu=False, defaultPadding=0)
        self.view.disableAutoRange()
        self.header = Header(theme)
        self.x = Axis("bottom", self.view, self, x_scale)
        self.y = Axis("left", self.view, self, y_scale)
        self.axes = [self.x, self.y]
        self.grid = QGraphicsGridLayout(self.item)
        self.grid.setContentsMargins(0, 0, _RIGHT_MARGIN, 0)
        self.grid.setSpacing(0)
        self.grid.addItem(self.header, 0, 0, 1, 2)
        self.grid.addItem(self.y.item, 2, 0)
        self.grid.addItem(self.view, 2, 1)
        self.grid.addItem(self.x.item, 3, 1)
        self.grid.setRowStretchFactor(2, 100)
        self.grid.setColumnStretchFactor(1, 100)
        self._wanted: tuple[Span, Span] = ((0, 1), (0, 1))
        self._zoomed = False
        self._is_square = False
        self._side: float = _UNBOUNDED
        self.view.sigRangeChangedManually.connect(self._hold_zoom)
        self.view.sigRangeChanged.connect(self.retick)
        self.view.sigResized.connect(self.retick)

    def set_range(self, x: Span, y: Span) -> None:
        """Has no effect while the user is zoomed in."""
        wanted = tuple(self.x.position(x).tolist()), tuple(self.y.position(y).tolist())
        if wanted != self._wanted:
            self._wanted = wanted
            if not self._zoomed:
                self.fit()

    def fit(self) -> None:
        self._zoomed = False
        self.view.setRange(xRange=self._wanted[0], yRange=self._wanted[1], padding=0)

    def set_square(self, is_square: bool) -> None:
        """For a map. Its other parts stay with it, and the rest of the panel's room stays empty."""
        if is_square and self.grid.columnCount() == 2:
            rest = pg.GraphicsWidget()
            rest.setPreferredSize(0, 0)
            self.grid.addItem(rest, _LAST_ROW, 2)
            self.grid.removeItem(self.header)
            self.grid.addItem(self.header, 0, 0, 1, 3)
            self.grid.setColumnStretchFactor(1, _UNBOUNDED)
            self.grid.setRowStretchFactor(2, _UNBOUNDED)
            self.item.geometryChanged.connect(self._bound_view)
            self.header.geometryChanged.connect(self._bound_view)
        self._is_square = is_square
        self._bound_view()

    def _bound_view(self) -> None:
        side: float = _UNBOUNDED
        if self._is_square:
            parts = (self.grid.itemAt(row, 1) for row in (0, *range(3, _LAST_ROW)))
            around = sum(part.minimumHeight() for part in parts if part) + self.grid.rowSpacing(3)
            across = self.item.width() - self.y.item.minimumWidth() - _RIGHT_MARGIN
            side = max(20, int(min(across, self.item.height() - around)))
        if side != self._side:
            self._side = side
            self.grid.setColumnMaximumWidth(1, side)
            self.grid.setRowMaximumHeight(2, side)
            self.view.setMaximumSize(side, side)

    def add_top_axis(self) -> Axis:
        top = Axis("top", self.view, self)
        self.grid.addItem(top.item, 1, 1)
        self.axes.append(top)
        return top

    def retick(self, *_: object) -> None:
        for axis in self.axes:
            axis.retick()
        self._bound_view()

    def _hold_zoom(self, *_: object) -> None:
        self._zoomed = True
