"""The axes of a plot: their ticks, labels and units, and round ranges for them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter
from PySide6.QtWidgets import (
    QGraphicsSceneWheelEvent,
    QGraphicsWidget,
    QSizePolicy,
    QStyleOptionGraphicsItem,
    QWidget,
)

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
"""With a unit, the ticks show in that one what is drawn in the chip's."""
_TICK_LENGTH, _LABEL_ROOM, _OVERHANG = 4, 18, 15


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
    """A unit's name without the paper's symbol, which only files keep."""
    return unit.name.replace("h_00", "the input's")


class Axis(QGraphicsWidget):
    def __init__(self, side: Side, view: Any, theme: Theme, kind: Scale = "linear") -> None:
        super().__init__()
        self.kind = kind
        self.label = ""
        self.factor = 1.0
        """From what is drawn to what the ticks say."""
        self.named_ticks: Callable[[float, float, float], Ticks] | None = None
        """Takes the visible bounds and the pixels between them."""
        self.is_bare = False
        """Only a line, above another plot whose axis has the ticks and the label."""
        self.column = [self]
        """Vertical axes above each other take the same width, so that their plots line up."""
        self._side, self._view, self._theme = side, view, theme
        self._is_vertical = side == "left"
        self._font = plot_font()
        self._metrics = QFontMetricsF(self._font)
        self._ticks: Ticks = []
        self._span: Span = (0, 1)
        self._is_shown = True
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self._make_room()

    def set_label(self, label: AxisLabel) -> None:
        self.factor = 1.0
        if not isinstance(label, str):
            name, unit = label
            label, self.factor = f"{name} ({unit_name(unit)})", unit.factor
        if label != self.label:
            self.label = label
            self._make_room()

    def set_visible(self, visible: bool) -> None:
        """A hidden axis takes no room."""
        if visible != self._is_shown:
            self._is_shown = visible
            self.setVisible(visible)
            self._make_room()

    def position(self, values: Any) -> Any:
        """Where values lie in the view's coordinates."""
        values = np.array(values, dtype=float)
        return np.log10(np.maximum(values, LOG_FLOOR)) if self.kind == "log" else values

    def retick(self, *_: object) -> None:
        low, high = self._view.viewRange()[self._is_vertical]
        ticks = [] if self.is_bare else self._ticks_between(low, high)
        if (ticks, (low, high)) != (self._ticks, self._span):
            self._ticks, self._span = ticks, (low, high)
            self._make_room()

    def wheelEvent(self, event: QGraphicsSceneWheelEvent) -> None:
        self._view.wheelEvent(event, axis=int(self._is_vertical))

    def mouseDragEvent(self, event: Any) -> None:
        """pyqtgraph's scene calls this on any item that has it."""
        self._view.mouseDragEvent(event, axis=int(self._is_vertical))

    def boundingRect(self) -> QRectF:
        across, down = (1, _OVERHANG) if self._is_vertical else (_OVERHANG, 1)
        return self.rect().adjusted(-across, -down, across, down)

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        lines, texts = self._layout()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setPen(QColor(self._theme.muted))
        painter.drawLines(lines)
        painter.setPen(QColor(self._theme.text))
        painter.setFont(self._font)
        for baseline, text in texts:
            painter.drawText(baseline, text)
        if self.label and not self.is_bare:
            self._paint_label(painter)

    def _ticks_between(self, low: float, high: float) -> Ticks:
        pixels = max(1, self._view.height() if self._is_vertical else self._view.width())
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
        if not self._is_shown:
            return 0
        if self.is_bare:
            return 2
        label = _LABEL_ROOM if self.label else 0
        if not self._is_vertical:
            further_lines = max((text.count("\n") for _, text in self._ticks), default=0)
            return label + 19 + round(further_lines * self._metrics.height())
        return label + 11 + 7 * max([3, *(len(text) for _, text in self._ticks)])

    def _make_room(self) -> None:
        self.update()
        thickness = max(axis._thickness() for axis in self.column)
        for axis in self.column:
            if self._is_vertical:
                axis.setMinimumWidth(thickness)
                axis.setMaximumWidth(thickness)
            else:
                axis.setMinimumHeight(thickness)
                axis.setMaximumHeight(thickness)

    def _layout(self) -> tuple[list[QLineF], list[tuple[QPointF, str]]]:
        """The axis's line with its ticks, and where each tick's text begins."""
        view = self.mapRectFromItem(self._view, self._view.rect())
        (low, high), metrics, texts = self._span, self._metrics, []
        shares = [((at - low) / (high - low), text) for at, text in self._ticks]
        shares = [(share, text) for share, text in shares if -1e-6 <= share <= 1 + 1e-6]
        if self._is_vertical:
            x = self.size().width() - 1
            lines = [QLineF(x, view.top(), x, view.bottom())]
            for share, text in shares:
                y = view.top() + view.height() * (share if self._view.yInverted() else 1 - share)
                lines.append(QLineF(x - _TICK_LENGTH, y, x, y))
                left = x - _TICK_LENGTH - 4 - metrics.horizontalAdvance(text)
                texts.append((QPointF(left, y + metrics.capHeight() / 2), text))
            return lines, texts
        if self._side == "bottom":
            y, end, baseline = 0.0, float(_TICK_LENGTH), _TICK_LENGTH + 3 + metrics.ascent()
        else:
            y = self.size().height() - 1
            end, baseline = y - _TICK_LENGTH, y - _TICK_LENGTH - 2 - metrics.descent()
        lines = [QLineF(view.left() - 1, y, view.right(), y)]
        for share, text in shares:
            x = view.left() + view.width() * share
            lines.append(QLineF(x, y, x, end))
            for row, part in enumerate(text.splitlines()):
                half = metrics.horizontalAdvance(part) / 2
                if view.left() - _OVERHANG <= x - half and x + half <= view.right() + _OVERHANG:
                    texts.append((QPointF(x - half, baseline + row * metrics.height()), part))
        return lines, texts

    def _paint_label(self, painter: QPainter) -> None:
        area, edge = self.rect(), Qt.AlignmentFlag.AlignTop
        if self._is_vertical:
            painter.rotate(-90)
            area = QRectF(-area.height(), 0, area.height(), area.width())
        elif self._side == "bottom":
            edge = Qt.AlignmentFlag.AlignBottom
        flags = edge | Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextDontClip
        painter.drawText(area, flags, self.label)
