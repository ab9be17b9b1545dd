"""One plot. Its drawing calls collect the marks of a frame, and record the data for export."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainterPath, QTextOption
from PySide6.QtWidgets import QGraphicsGridLayout, QGraphicsTextItem, QGraphicsWidget

from dendrotune.arrays import Floats
from dendrotune_desktop.plots.axis import Axis, AxisLabel, Scale
from dendrotune_desktop.plots.fonts import plot_font
from dendrotune_desktop.plots.header import Header, Key
from dendrotune_desktop.plots.marks import (
    Canvas,
    Colour,
    Fill,
    Line,
    Mark,
    Points,
    Style,
    Symbol,
    Text,
)
from dendrotune_desktop.plots.spans import Span
from dendrotune_desktop.theme import Theme

_HEADER_ROW, _TOP_AXIS_ROW, _VIEW_ROW, _AXIS_ROW, _BAR_ROW, _BAR_AXIS_ROW, _SPARE_ROW = range(7)
_RIGHT_MARGIN, _UNBOUNDED = 12, 100_000
Series = tuple[str, Floats, Floats]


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


class Panel(Axes):
    """Axes to draw in. Values are in the chip's units; the axes' labels say how to show them."""

    def __init__(self, theme: Theme, for_print: bool, x_scale: Scale, y_scale: Scale) -> None:
        super().__init__(theme, x_scale, y_scale)
        self.for_print = for_print
        self.title = ""
        self.hinted = ""
        self.series: list[Series] = []
        self._keys: list[Key] = []
        self._marks: list[Mark] = []
        self._texts: list[Text] = []
        self._canvas = Canvas(self.view, for_print)
        self._hint: QGraphicsTextItem | None = None

    @contextmanager
    def frame(self, title: str, x_label: AxisLabel, y_label: AxisLabel) -> Iterator[None]:
        """What is drawn inside this block replaces all that the panel showed."""
        self.title, self.hinted = title, ""
        self.series, self._keys, self._marks, self._texts = [], [], [], []
        self.x.set_label(x_label)
        self.y.set_label(y_label)
        yield
        self._canvas.show_marks([*self._marks, *self._texts])
        for axis in self.axes:
            axis.set_visible(bool(self._marks) or not self.hinted)
        self._show_hint()
        self.header.set(title, self._keys)
        self.retick()

    def add(self, mark: Mark) -> None:
        self._marks.append(mark)

    def key(self, text: str, colour: Colour, style: Style) -> None:
        """Adds an entry to the legend."""
        self._keys.append(Key(text, colour, style))

    def record(self, name: str, x: ArrayLike, y: ArrayLike) -> None:
        """Keeps a series for Copy Data and CSV, in the units that the axes show."""
        across, up = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
        self.series.append((name, self.x.factor * across, self.y.factor * up))

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        colour: Colour,
        *,
        width: float = 1.0,
        style: Style = "line",
        hairline: bool = False,
    ) -> None:
        """Draws a line, which NaN breaks."""
        if np.isfinite(y).any():
            self.add(Line(self.x.position(x), self.y.position(y), colour, width, style, hairline))

    def lines(self, x: ArrayLike, y: ArrayLike, colour: Colour, **look: Any) -> None:
        """Draws a line for each row."""
        rows = np.broadcast_arrays(np.asarray(x, dtype=float), np.asarray(y, dtype=float))
        gap = np.full((len(rows[0]), 1), np.nan)
        self.line(
            np.hstack([rows[0], gap]).ravel(), np.hstack([rows[1], gap]).ravel(), colour, **look
        )

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        colour: Colour,
        style: Style = "o",
        size: float = 7,
        outline: Colour | None = None,
    ) -> None:
        edge = None if outline is None else QColor(outline).rgba()
        symbol = Symbol(style, size, QColor(colour).rgba(), edge)
        self.add(Points(self.x.position(x).ravel(), self.y.position(y).ravel(), symbol))

    def series_points(self, x: ArrayLike, y: ArrayLike, size: float = 7) -> None:
        """Draws the dots of each column in the colour of the series with its number."""
        across, up = np.broadcast_arrays(x, y)
        for index in range(across.shape[-1]):
            self.points(across[..., index], up[..., index], self.theme.series(index), size=size)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: Colour) -> None:
        x, low, high = self.x.position(x), self.y.position(low), self.y.position(high)
        known = np.isfinite(low) & np.isfinite(high)
        outline = np.r_[x[known], x[known][::-1]], np.r_[low[known], high[known][::-1]]
        self.add(Fill(pg.arrayToQPath(*outline), colour))

    def shapes(self, x: Floats, y: Floats, colour: Colour) -> None:
        """Fills the outline in each row."""
        joined = np.ones(x.shape, dtype=np.int32)
        joined[:, -1] = 0
        self.add(Fill(pg.arrayToQPath(x.ravel(), y.ravel(), joined.ravel()), colour))

    def boxes(
        self, left: ArrayLike, right: ArrayLike, bottom: ArrayLike, top: ArrayLike, colour: Colour
    ) -> None:
        path = QPainterPath()
        edges = np.column_stack(np.broadcast_arrays(left, right, bottom, top))
        for x0, x1, y0, y1 in edges.tolist():
            path.addRect(QRectF(x0, y0, x1 - x0, y1 - y0))
        self.add(Fill(path, colour))

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: Colour,
        anchor: tuple[float, float] = (0.5, 0.5),
        fill: Colour | None = None,
    ) -> None:
        at = QPointF(float(self.x.position(x)), float(self.y.position(y)))
        self._texts.append(Text(at, text, colour, anchor, fill))

    def hint(self, text: str) -> None:
        """Says what to do, in the middle. If nothing else is drawn, the axes are hidden."""
        self.hinted = " ".join(text.split())

    def _show_hint(self, *_: object) -> None:
        if self._hint is None:
            if not self.hinted:
                return
            self._hint = QGraphicsTextItem(self.view)
            self._hint.setFont(plot_font(size=13))
            self._hint.setDefaultTextColor(QColor(self.theme.muted))
            self._hint.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
            self._hint.document().setDefaultTextOption(QTextOption(Qt.AlignmentFlag.AlignCenter))
            self.view.sigResized.connect(self._show_hint)
        if self._hint.toPlainText() != self.hinted:
            self._hint.setPlainText(self.hinted)
        if self.hinted:
            self._hint.setTextWidth(min(self.view.width(), 340))
            self._hint.setPos(self.view.rect().center() - self._hint.boundingRect().center())
