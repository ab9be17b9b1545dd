"""One plot, with its title, legend and colour bar, and the calls that draw in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPainterPath, QTextOption
from PySide6.QtWidgets import (
    QGraphicsGridLayout,
    QGraphicsSceneResizeEvent,
    QGraphicsTextItem,
    QGraphicsWidget,
    QStyleOptionGraphicsItem,
    QWidget,
)

from dendrotune.arrays import Floats
from dendrotune_desktop.plots.axes import Axis, AxisLabel, Scale, Span
from dendrotune_desktop.plots.marks import (
    Canvas,
    Colour,
    Fill,
    Image,
    Line,
    Mark,
    Points,
    Style,
    Symbol,
    Text,
    line_pen,
)
from dendrotune_desktop.theme import Theme, plot_font

_SAMPLE_WIDTH, _GAP = 17, 9
_NOTE_FLAGS = int(Qt.AlignmentFlag.AlignRight) | int(Qt.TextFlag.TextWordWrap)
_HEADER_ROW, _TOP_AXIS_ROW, _VIEW_ROW, _AXIS_ROW, _BAR_ROW, _BAR_AXIS_ROW, _SPARE_ROW = range(7)
_RIGHT_MARGIN, _UNBOUNDED = 12, 100_000
Series = tuple[str, Floats, Floats]
_COLOURS = 256


class Key(NamedTuple):
    """An entry of a legend."""

    text: str
    colour: Colour
    style: Style


class Header(QGraphicsWidget):
    """A title with a legend, or else a note such as a figure's caption.

    It stands outside the view and wraps, where pyqtgraph's LegendItem would cover the data.
    """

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
        self.needed = y + self._line + 8 if self._title or self._keys else self._note_height()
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
    if key.style == "block":
        painter.fillRect(QRectF(centre.x() - 6, centre.y() - 4, 12, 8), colour)
    elif key.style in ("line", "dash", "dots"):
        painter.setPen(line_pen(colour, 1.6, key.style))
        painter.drawLine(centre - QPointF(7, 0), centre + QPointF(7, 0))
    else:
        symbol = Symbol(key.style, 7 if key.style in ("o", "t") else 9, colour.rgba(), None)
        symbol.paint(painter, [(centre.x(), centre.y())])


class Panel:
    """One plot: a view that can be zoomed, its axes and header, and the calls that draw in it.

    Draw inside `frame`. Values are in the chip's units; the axes convert them for display.
    """

    def __init__(self, theme: Theme, for_print: bool, x_scale: Scale, y_scale: Scale) -> None:
        self.theme, self.for_print = theme, for_print
        self.title = self.hinted = self.letter = ""
        self.has_axes = True
        self.series: list[Series] = []
        self.item = pg.GraphicsWidget()
        self.view = pg.ViewBox(enableMenu=False, defaultPadding=0)
        self.view.disableAutoRange()
        self.header = Header(theme)
        self.x = Axis("bottom", self.view, theme, for_print, x_scale)
        self.y = Axis("left", self.view, theme, for_print, y_scale)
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
        self._keys: list[Key] = []
        self._marks: list[Mark] = []
        self._texts: list[Text] = []
        self._canvas = Canvas(self.view, for_print)
        self._hint: QGraphicsTextItem | None = None
        self.view.sigRangeChangedManually.connect(self._hold_zoom)
        self.view.sigRangeChanged.connect(self._update_axes)
        self.view.sigResized.connect(self._update_axes)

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
        top = Axis("top", self.view, self.theme, self.for_print)
        self._grid.addItem(top, _TOP_AXIS_ROW, 1)
        self.axes.append(top)
        return top

    def add_below(self, bar: QGraphicsWidget, axis: Axis) -> None:
        """Puts a colour bar and its axis under the view."""
        self._grid.setRowSpacing(_AXIS_ROW, 7)
        self._grid.addItem(bar, _BAR_ROW, 1)
        self._grid.addItem(axis, _BAR_AXIS_ROW, 1)

    def _update_axes(self, *_: object) -> None:
        for axis in self.axes:
            axis.update_ticks()
        self._bound_view()

    def _hold_zoom(self, *_: object) -> None:
        self._zoomed = True

    @contextmanager
    def frame(self, title: str, x_label: AxisLabel, y_label: AxisLabel) -> Iterator[None]:
        """Redraws the panel: what is drawn inside this block replaces what it showed."""
        self.title, self.hinted = title, ""
        self.series, self._keys, self._marks, self._texts = [], [], [], []
        self.x.set_title(x_label)
        self.y.set_title(y_label)
        yield
        self._canvas.show_marks([*self._marks, *self._texts])
        for axis in self.axes:
            axis.set_visible(self.has_axes and (bool(self._marks) or not self.hinted))
        self._show_hint()
        self.header.set(f"{self.letter}   {title}".strip(), self._keys)
        self._update_axes()

    def give_up_keys(self) -> list[Key]:
        """Takes the legend out of the panel, for one that several share."""
        self.header.set(f"{self.letter}   {self.title}".strip(), [])
        return self._keys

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
        """Shows advice in the middle of the view. With nothing else drawn, the axes are hidden."""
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


class ColourBar:
    """A colour scale under a panel, linear or logarithmic, which also colours its map."""

    def __init__(self, panel: Panel, colour_map: str, scale: Scale = "linear") -> None:
        self._colours = pg.colormap.get(colour_map).getLookupTable(nPts=_COLOURS, alpha=True)
        self._view = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
        self._canvas = Canvas(self._view, panel.for_print)
        self._axis = Axis("bottom", self._view, panel.theme, panel.for_print, scale)
        panel.add_below(self._view, self._axis)
        self._view.sigResized.connect(self._axis.update_ticks)
        self._levels: Span | None = None
        self.set_visible(True)

    def set(self, levels: Span, label: str) -> None:
        """Sets the title, and the values of the first colour and the last."""
        self._axis.set_title(label)
        if levels != self._levels:
            self._levels = levels
            low, high = self._axis.position(levels).tolist()
            ramp = np.linspace(0, 1, _COLOURS)[:, None]
            self._canvas.show_marks([Image.of(ramp, self._colours, QRectF(low, 0, high - low, 1))])
            self._view.setRange(xRange=(low, high), yRange=(0, 1), padding=0)
            self._axis.update_ticks()

    def image(self, values: Floats, area: QRectF) -> Image:
        """Colours an (x, y) array by the levels that were last set, for `Panel.add`."""
        low, high = self._axis.position(self._levels)
        return Image.of((self._axis.position(values) - low) / (high - low), self._colours, area)

    def set_visible(self, visible: bool) -> None:
        self._view.setFixedHeight(11 if visible else 0)
        self._view.setVisible(visible)
        self._axis.set_visible(visible)
