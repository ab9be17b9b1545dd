"""One plot. Its drawing calls collect the marks of a frame, and record the data for export."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainterPath, QTextOption
from PySide6.QtWidgets import QGraphicsTextItem

from dendrotune.arrays import Floats
from dendrotune_desktop.plots.axes import Axes
from dendrotune_desktop.plots.axis import AxisLabel, Scale
from dendrotune_desktop.plots.canvas import Canvas
from dendrotune_desktop.plots.fonts import plot_font
from dendrotune_desktop.plots.header import Key
from dendrotune_desktop.plots.marks import Colour, Fill, Line, Mark, Points, Style, Symbol, Text
from dendrotune_desktop.theme import Theme

Series = tuple[str, Floats, Floats]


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
