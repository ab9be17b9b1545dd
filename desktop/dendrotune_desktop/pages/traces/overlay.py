"""What the oscilloscope paints over its traces: cursors, measured intervals and the read-out."""

import math

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QGraphicsWidget, QStyleOptionGraphicsItem, QWidget

from dendrotune.report.responses import Interval
from dendrotune_desktop.pages.traces.probes import CURSORS, NAMES, Probes
from dendrotune_desktop.plots.fonts import plot_font
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording.names import numbered_name
from dendrotune_desktop.wording.quantities import number

_FLAG = 16


class Overlay(QGraphicsWidget):
    """Paints over the traces in the view's pixels. It is no part of an export."""

    def __init__(self, panel: Panel, probes: Probes) -> None:
        super().__init__(panel.view)
        self._view, self._theme, self._probes = panel.view, panel.theme, probes
        self._pointed: tuple[int, float] | None = None
        self.setZValue(1000)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        self._view.sigResized.connect(self._fit)
        self._fit()

    def point_at(self, pointed: tuple[int, float] | None) -> None:
        """Moves the read-out to a compartment and a time, or takes it away."""
        if pointed != self._pointed:
            self._pointed = pointed
            self.update()

    @property
    def readout(self) -> str:
        shapes, units = self._probes.shapes, self._probes.units
        if shapes is None or self._pointed is None or self._pointed[0] >= len(shapes.found["peak"]):
            return ""
        compartment, time = self._pointed
        voltage, factor = shapes.voltages_at(time)[compartment], units.voltage.factor
        text = (
            f"Compartment {numbered_name(shapes.recording.experiment.neuron, compartment)}\n"
            f"{number(voltage * factor)} {units.voltage.name} "
            f"at {number(time * units.time.factor)} {units.time.name}"
        )
        wanted = shapes.wanted_at(compartment, time) * factor
        if math.isfinite(wanted):
            text += f"\nTarget {number(wanted)} {units.voltage.name}"
        return text

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        probes = self._probes
        if probes.shapes is None or not probes.has_traces:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setFont(plot_font())
        for cursor in range(len(CURSORS)):
            self._paint_cursor(painter, cursor)
        taken: list[QRectF] = []
        for interval in probes.shapes.intervals(probes.selected):
            self._paint_interval(painter, interval, taken)
        if self._pointed and (text := self.readout):
            compartment, time = self._pointed
            spot = self._pixel(time, probes.shapes.voltages_at(time)[compartment])
            self._paint_dot(painter, spot, compartment)
            box = self._box(painter, text, spot + QPointF(14, -34)).adjusted(-2, -2, 2, 2)
            if box.contains(spot):
                box.moveRight(spot.x() - 12)
            painter.setPen(QColor(self._theme.series(compartment)))
            painter.setBrush(QColor(self._theme.base))
            painter.drawRoundedRect(box, 3, 3)
            painter.setPen(QColor(self._theme.text))
            painter.drawText(box.adjusted(5, 2, 0, 0), 0, text)

    def _paint_cursor(self, painter: QPainter, cursor: int) -> None:
        probes, theme = self._probes, self._theme
        colour = QColor(theme.text if cursor == probes.active else theme.muted)
        x = round(self._pixel(probes.times[cursor], 0).x()) + 0.5
        painter.setPen(QPen(colour, 1, Qt.PenStyle.DashLine))
        painter.drawLine(QLineF(x, _FLAG, x, self.size().height()))
        flag = QRectF(x - _FLAG / 2, 0.5, _FLAG, _FLAG)
        painter.setPen(colour)
        painter.setBrush(colour if cursor == probes.active else QColor(theme.base))
        painter.drawRoundedRect(flag, 3, 3)
        painter.setPen(QColor(theme.base if cursor == probes.active else theme.text))
        painter.drawText(flag, Qt.AlignmentFlag.AlignCenter, CURSORS[cursor])
        if math.isfinite(voltage := probes.voltage(cursor)):
            self._paint_dot(painter, self._pixel(probes.times[cursor], voltage), probes.selected)

    def _paint_interval(self, painter: QPainter, interval: Interval, taken: list[QRectF]) -> None:
        """Paints a bar as long as the interval. Its label moves down until it covers no other."""
        start, end = self._pixel(*interval.start), self._pixel(*interval.end)
        if not self.rect().intersects(QRectF(start, end).normalized().adjusted(-1, -1, 1, 1)):
            return
        corner = QPointF(end.x(), start.y())
        painter.setPen(QPen(QColor(self._theme.text), 1, Qt.PenStyle.DotLine))
        painter.drawLine(corner, end)
        painter.setPen(QPen(QColor(self._theme.text), 1.3))
        painter.drawLine(start, corner)
        for each in (start, corner):
            painter.drawLine(each - QPointF(0, 4), each + QPointF(0, 4))
        unit, length = self._probes.units.time, interval.end[0] - interval.start[0]
        text = f"{NAMES[interval.reading]} {number(length * unit.factor)} {unit.name}"
        lift = -16 if interval.reading == "delay" else -8
        box = self._box(painter, text, corner + QPointF(5, lift))
        if interval.reading == "rise_time":
            # Before the rise, it covers no trace.
            text = text.replace("time ", "time\n")
            size = self._box(painter, text, start).size()
            box = self._box(painter, text, start - QPointF(size.width() + 4, size.height()))
        while any(box.intersects(other) for other in taken):
            box.translate(0, 4)
        taken.append(box)
        painter.fillRect(box, translucent(self._theme.base, 0.8))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

    def _paint_dot(self, painter: QPainter, spot: QPointF, compartment: int) -> None:
        painter.setPen(QPen(QColor(self._theme.base), 1.5))
        painter.setBrush(QColor(self._theme.series(compartment)))
        painter.drawEllipse(spot, 4, 4)

    def _box(self, painter: QPainter, text: str, corner: QPointF) -> QRectF:
        """Room for the text, as near to the corner as the view allows."""
        size = painter.fontMetrics().size(0, text)
        width, height = size.width() + 6, size.height() + 1
        x = max(2, min(corner.x(), self.size().width() - width - 3))
        return QRectF(x, max(3, min(corner.y(), self.size().height() - height - 3)), width, height)

    def _pixel(self, time: float, voltage: float) -> QPointF:
        return QPointF(self._view.mapFromView(QPointF(time, voltage)))

    def _fit(self, *_: object) -> None:
        self.setGeometry(self._view.rect())
