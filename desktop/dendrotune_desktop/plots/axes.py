"""The axes of a plot: their ticks, labels and units, and round ranges for them."""

import html
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from dendrotune.arrays import Floats
from dendrotune.units import Unit
from dendrotune_desktop.theme import Theme, plot_font

Ticks = list[tuple[float, str]]
Span = tuple[float, float]
LOG_FLOOR = 1e-6
"""Where a logarithmic axis shows zero."""
Side = Literal["left", "bottom", "top"]
Scale = Literal["linear", "whole", "log"]
AxisLabel = str | tuple[str, Unit]
"""A text, or a name and the unit into which the ticks convert the chip's values."""
_TICK_LENGTH, _OVERHANG = 5, 15
_LABEL_ROOM, _LINE_HEIGHT, _DIGIT_WIDTH = 18, 13, 7
_TOWARDS_VIEW = {"left": QPointF(0.5, 0), "bottom": QPointF(0, -0.5), "top": QPointF(0, 0.5)}


def round_step(span: float, most: float) -> float:
    """The least 1, 2 or 5 times a power of ten that cuts `span` into `most` parts or fewer."""
    least = max(span, 1e-12) / max(most, 1)
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)


def linear_ticks(low: float, high: float, most: float, whole: bool = False) -> Ticks:
    step = max(round_step(high - low, most), 1 if whole else 0)
    values = (step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1))
    return [(value, f"{value:.8g}") for value in values]


def log_ticks(low: float, high: float, most: float) -> Ticks:
    """Ticks for a logarithmic axis, whose bounds and positions are base-10 logarithms."""
    low, high = max(low, -30), min(high, 30)
    if high - low < 0.7:
        found = linear_ticks(10**low, 10**high, most)
        return [(math.log10(value), text) for value, text in found if value > 0]
    per_decade = most / (high - low)
    factors = next((each for each in ((1, 2, 5), (1, 3)) if len(each) <= per_decade), (1,))
    stride = math.ceil((high - low) / max(most, 1))
    decades = (d for d in range(math.floor(low), math.ceil(high) + 1) if d % stride == 0)
    values = (factor * 10.0**decade for decade in decades for factor in factors)
    return [(math.log10(v), _short(v)) for v in values if low <= math.log10(v) <= high]


def _short(value: float) -> str:
    return f"{value:g}" if value >= 1e-3 else f"{value:.0e}".replace("e-0", "e-")


def rounded_up(value: float, most_steps: int) -> float:
    """The next multiple of a round step, of which it takes no more than `most_steps`."""
    step = round_step(value, most_steps)
    return float(np.ceil(value / step) * step)


def rounded_top(*heights: Floats | float) -> float:
    """The end of a linear axis, a little above all heights and above 1."""
    highest = np.nanmax(np.concatenate([np.ravel(each) for each in (*heights, 1.0)]))
    return rounded_up(1.04 * float(highest), 8)


def log_span(values: Sequence[Floats | float]) -> Span:
    """The half decades that hold all values."""
    known = np.concatenate([np.ravel(each) for each in [*values, np.nan]])
    logs = np.log10(np.maximum(known[np.isfinite(known)], LOG_FLOOR))
    if not len(logs):
        return 0.01, 100
    return 10 ** (math.floor(2 * logs.min() - 0.1) / 2), 10 ** (math.ceil(2 * logs.max() + 0.1) / 2)


def unit_name(unit: Unit) -> str:
    """A unit's name for display, with words in place of the paper's symbol h_00."""
    return unit.name.replace("h_00", "the input's")


class Axis(pg.AxisItem):  # type: ignore[misc]
    """A pyqtgraph axis with round or named ticks, in the unit that its title names.

    It takes its size as soon as its ticks change. A plain AxisItem does so only once it is
    painted, which is too late for an export.
    """

    def __init__(
        self, side: Side, view: Any, theme: Theme, for_print: bool, kind: Scale = "linear"
    ) -> None:
        pen = QPen(QColor(theme.muted), 1, c=Qt.PenCapStyle.FlatCap)
        super().__init__(side, pen, theme.text, linkView=view, maxTickLength=_TICK_LENGTH)
        self.enableAutoSIPrefix(False)
        self.setStyle(
            tickFont=plot_font(),
            tickTextOffset=2,
            hideOverlappingLabels=_OVERHANG,
            autoExpandTextSpace=False,
        )
        self.kind = kind
        self.title = ""
        self.factor = 1.0
        """Converts the drawn values into the unit of the ticks."""
        self.named_ticks: Callable[[float, float, float], Ticks] | None = None
        """Makes the ticks from the visible bounds and the number of pixels between them."""
        self.is_bare = False
        """Whether it is only a line, because the plot below has the ticks and the title."""
        self.column = [self]
        """Vertical axes that take the same width, so that their plots line up."""
        self._theme, self._for_print, self._is_vertical = theme, for_print, side == "left"
        self._ticks: Ticks = []
        self.setTicks([])
        self._make_room()

    def set_title(self, label: AxisLabel) -> None:
        self.factor = 1.0
        if not isinstance(label, str):
            name, unit = label
            label, self.factor = f"{name} ({unit_name(unit)})", unit.factor
        if label != self.title:
            self.title = label
            style = {"color": self._theme.text, "font-size": f"{plot_font().pixelSize()}px"}
            self.setLabel("" if self.is_bare else html.escape(label), **style)
            self._make_room()
            self.resizeEvent()  # Centres the new title.

    def set_visible(self, visible: bool) -> None:
        """Shows or hides the axis. A hidden one takes no room."""
        if visible != self.isVisible():
            self.setVisible(visible)
            self._make_room()

    def position(self, values: Any) -> Any:
        """Converts values into the view's coordinates, which are logarithms on a log axis."""
        values = np.array(values, dtype=float)
        return np.log10(np.maximum(values, LOG_FLOOR)) if self.kind == "log" else values

    def update_ticks(self, *_: object) -> None:
        low, high = self.linkedView().viewRange()[self._is_vertical]
        slack = 1e-6 * (high - low)
        # Rounding must not lose a tick that lies on the very end.
        ticks = [
            (min(max(at, low), high), text)
            for at, text in ([] if self.is_bare else self._ticks_between(low, high))
            if low - slack <= at <= high + slack
        ]
        if ticks != self._ticks:
            self._ticks = ticks
            self.setTicks([ticks])
            self._make_room()

    def paint(self, painter: QPainter, *arguments: object) -> None:
        if not self._for_print:
            # Until the layout has made room, the ticks lie outside, where nothing would erase them.
            painter.setClipRect(self.boundingRect(), Qt.ClipOperation.IntersectClip)
            super().paint(painter, *arguments)
        elif specs := self.generateDrawSpecs(painter):
            # AxisItem replays a QPicture, which Qt would scale by the screen's resolution.
            self.drawPicture(painter, *specs)

    def drawPicture(self, painter: QPainter, line: Any, ticks: Any, texts: Any) -> None:
        """Moves the line onto the ticks' inner ends, which would otherwise poke through it."""
        (pen, start, end), shift = line, _TOWARDS_VIEW[self.orientation]
        super().drawPicture(painter, (pen, start + shift, end + shift), ticks, texts)

    def _ticks_between(self, low: float, high: float) -> Ticks:
        view = self.linkedView()
        pixels = max(1, view.height() if self._is_vertical else view.width())
        if self.named_ticks:
            return self.named_ticks(low, high, pixels)
        most = max(2.5, pixels / (26 if self._is_vertical else 46))
        if self.kind == "log":
            shift = float(np.log10(self.factor))
            return [(at - shift, text) for at, text in log_ticks(low + shift, high + shift, most)]
        whole = self.kind == "whole" and self.factor == 1
        found = linear_ticks(low * self.factor, high * self.factor, most, whole)
        return [(at / self.factor, text) for at, text in found]

    def _thickness(self) -> int:
        if self.is_bare:
            return 1
        room, texts = _LABEL_ROOM if self.title else 0, [text for _, text in self._ticks]
        if self._is_vertical:
            return room + 11 + _DIGIT_WIDTH * max([3, *map(len, texts)])
        return room + 20 + _LINE_HEIGHT * max((text.count("\n") for text in texts), default=0)

    def _make_room(self) -> None:
        thickness = max(axis._thickness() for axis in self.column)
        for axis in self.column:
            (axis.setWidth if self._is_vertical else axis.setHeight)(thickness)


def block_means(rows: Floats, most: int) -> Floats:
    """Averages neighbouring columns, so that at most so many points are drawn."""
    starts = np.arange(0, rows.shape[1], 1 + rows.shape[1] // most)
    return np.asarray(np.add.reduceat(rows, starts, axis=1) / np.diff(starts, append=rows.shape[1]))
