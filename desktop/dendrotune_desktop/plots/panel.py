"""One plot. Drawing calls reuse the items of the last frame, and record the data for export."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainterPath, QTextOption
from PySide6.QtWidgets import QGraphicsPathItem, QGraphicsTextItem

from dendrotune.arrays import Floats
from dendrotune_desktop.plots.axes import Axes, Measure, Scale
from dendrotune_desktop.plots.header import LINE_STYLES, Key, Mark, plot_font
from dendrotune_desktop.plots.labels import Labels, Text
from dendrotune_desktop.theme import Theme

Colour = str | QColor
Series = tuple[str, Floats, Floats]
_NO_PEN, _NO_BRUSH = pg.mkPen(None), pg.mkBrush(None)


class Panel(Axes):
    def __init__(self, theme: Theme, pen_scale: float, x_scale: Scale, y_scale: Scale) -> None:
        super().__init__(theme, pen_scale, x_scale, y_scale)
        self.title = ""
        self.series: list[Series] = []
        self.for_print = False
        self._keys: list[Key] = []
        self._items: dict[str, list[Any]] = defaultdict(list)
        self._used: dict[str, int] = defaultdict(int)
        self.hinted = ""
        self._texts: list[Text] = []
        self._labels: Labels | None = None
        self._hint: QGraphicsTextItem | None = None

    @contextmanager
    def frame(self, title: str, x_label: Measure, y_label: Measure) -> Iterator[None]:
        """What is not drawn again inside disappears."""
        self.title, self.series, self._keys, self._texts = title, [], [], []
        self._used.clear()
        self.hinted = ""
        self.x.set_label(x_label)
        self.y.set_label(y_label)
        yield
        for kind, items in self._items.items():
            for item in items[self._used[kind] :]:
                item.hide()
        is_empty = bool(self.hinted) and not any(self._used.values())
        for axis in self.axes:
            axis.set_visible(not is_empty)
        self._show_texts()
        self._show_hint()
        self.header.set(title, self._keys)
        self.retick()

    def key(self, text: str, colour: Colour, mark: Mark) -> None:
        self._keys.append(Key(text, colour, mark))

    def record(self, name: str, x: ArrayLike, y: ArrayLike) -> None:
        self.series.append(
            (
                name,
                self.x.factor * np.asarray(x, dtype=float),
                self.y.factor * np.asarray(y, dtype=float),
            )
        )

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        colour: Colour,
        *,
        width: float = 1.0,
        mark: Mark = "line",
        smooth: bool = True,
    ) -> None:
        """NaN breaks the line."""
        if not np.isfinite(y).any():
            return
        width *= self.pen_scale if smooth else 1
        pen = _pen(QColor(colour).rgba(), width, mark)
        curve = self._item("line", pg.PlotCurveItem)
        # Qt strokes a wide path slowly, but its segments quickly.
        is_vector = self.for_print and self.pen_scale == 1
        quick = width > 1 and mark == "line" and not is_vector
        curve.setSegmentedLineMode("on" if quick else "off")
        x, y = self.x.position(x), self.y.position(y)
        curve.setData(x, y, pen=pen, connect="finite", antialias=smooth or self.for_print)

    def lines(self, x: ArrayLike, y: ArrayLike, colour: Colour, **style: Any) -> None:
        """A line for each row, as one item."""
        rows = np.broadcast_arrays(np.asarray(x, dtype=float), np.asarray(y, dtype=float))
        gap = np.full((len(rows[0]), 1), np.nan)
        self.line(
            np.hstack([rows[0], gap]).ravel(), np.hstack([rows[1], gap]).ravel(), colour, **style
        )

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        colour: Colour,
        mark: Mark = "o",
        size: float = 7,
        outline: Colour | None = None,
    ) -> None:
        x, y = self.x.position(x), self.y.position(y)
        known, hollow = np.isfinite(x) & np.isfinite(y), mark == "d"
        edge, width = colour if hollow else outline, self.pen_scale * (1.3 if hollow else 0.6)
        self._item("points", lambda: pg.ScatterPlotItem(antialias=True)).setData(
            x=x[known],
            y=y[known],
            symbol=mark,
            size=size,
            pen=_NO_PEN if edge is None else _pen(QColor(edge).rgba(), width),
            brush=_NO_BRUSH if hollow else _brush(QColor(colour).rgba()),
        )

    def series_points(self, x: ArrayLike, y: ArrayLike, size: float = 7) -> None:
        """A dot for each column, in the colour of the series with its number."""
        x, y = np.broadcast_arrays(self.x.position(x), self.y.position(y))
        known = np.isfinite(x) & np.isfinite(y)
        own = [_brush(QColor(self.theme.series(index)).rgba()) for index in range(x.shape[-1])]
        brushes = [own[index] for index in np.nonzero(known)[-1].tolist()]
        self._item("points", lambda: pg.ScatterPlotItem(antialias=True)).setData(
            x=x[known], y=y[known], symbol="o", size=size, pen=_NO_PEN, brush=brushes or None
        )

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: Colour) -> None:
        x, low, high = self.x.position(x), self.y.position(low), self.y.position(high)
        known = np.isfinite(low) & np.isfinite(high)
        outline = np.r_[x[known], x[known][::-1]], np.r_[low[known], high[known][::-1]]
        self._fill(pg.arrayToQPath(*outline), colour)

    def shapes(self, x: Floats, y: Floats, colour: Colour) -> None:
        """A filled outline for each row."""
        joined = np.ones(x.shape, dtype=np.int32)
        joined[:, -1] = 0
        self._fill(pg.arrayToQPath(x.ravel(), y.ravel(), joined.ravel()), colour)

    def boxes(
        self, left: ArrayLike, right: ArrayLike, bottom: ArrayLike, top: ArrayLike, colour: Colour
    ) -> None:
        path = QPainterPath()
        for x0, x1, y0, y1 in np.column_stack(
            np.broadcast_arrays(left, right, bottom, top)
        ).tolist():
            path.addRect(QRectF(x0, y0, x1 - x0, y1 - y0))
        self._fill(path, colour)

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
        behind = None if fill is None else QColor(fill)
        self._texts.append(Text(at, text, QColor(colour), anchor, behind))

    def image(self, values: Floats, area: QRectF, levels: tuple[float, float], lookup: Any) -> None:
        """`values` is (x, y); NaN is clear."""
        item = self._item("image", pg.ImageItem)
        item.setImage(values, levels=levels, lut=lookup, autoLevels=False)
        item.setRect(area)

    def hint(self, text: str) -> None:
        """Says what to do, in the middle. If nothing else is drawn, the axes are hidden."""
        self.hinted = " ".join(text.split())

    def _show_texts(self) -> None:
        if self._texts and self._labels is None:
            self._labels = Labels(self.view)
        if self._labels and self._texts != self._labels.texts:
            self._labels.texts = self._texts
            self._labels.update()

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

    def _fill(self, path: QPainterPath, colour: Colour) -> None:
        item = self._item("fill", QGraphicsPathItem)
        item.setPen(_NO_PEN)
        item.setBrush(QColor(colour))
        item.setPath(path)

    def _item(self, kind: str, create: Callable[[], Any]) -> Any:
        items, index = self._items[kind], self._used[kind]
        if index == len(items):
            items.append(create())
            self.view.addItem(items[-1], ignoreBounds=True)
        self._used[kind] += 1
        items[index].setZValue(sum(self._used.values()))
        items[index].show()
        return items[index]


@lru_cache(maxsize=1024)
def _brush(rgba: int) -> Any:
    """pyqtgraph renders a marker anew for every brush and pen that it has not seen."""
    return pg.mkBrush(QColor.fromRgba(rgba))


@lru_cache(maxsize=1024)
def _pen(rgba: int, width: float, mark: Mark = "line") -> Any:
    style = LINE_STYLES.get(mark, Qt.PenStyle.SolidLine)
    return pg.mkPen(QColor.fromRgba(rgba), width=width, style=style)
