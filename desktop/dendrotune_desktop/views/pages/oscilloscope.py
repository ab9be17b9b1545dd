"""The oscilloscope: its traces, its two cursors, and the mouse and keys that move them."""

import math
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QGraphicsWidget, QStyleOptionGraphicsItem, QWidget

from dendrotune.observe.traces import TIMES
from dendrotune.report.responses import Interval, Reading, Shapes
from dendrotune.report.scaling import units_of
from dendrotune.results import Recording
from dendrotune.units import Units
from dendrotune_desktop.plots.axes import round_step
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.traces import ShownRecording, TracesFigure
from dendrotune_desktop.state.services import Appearance, Services
from dendrotune_desktop.theme import plot_font, translucent
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording import number, numbered_name

CURSORS = ("A", "B")
NAMES: dict[Reading, str] = {
    "peak": "Peak",
    "rise_time": "Rise time",
    "half_width": "Half-width",
    "delay": "Delay",
}
EARLIEST, LATEST = float(np.ceil(TIMES[0])), float(np.floor(TIMES[-1]))


class ScopeState(QObject):
    """Owns the measured shapes, the selected trace and the cursors' times."""

    measured = Signal()
    """The recording is new, or the units are."""
    selection_changed = Signal()
    moved = Signal()

    def __init__(self, parent: QObject, appearance: Appearance) -> None:
        super().__init__(parent)
        self._appearance = appearance
        self.shapes: Shapes | None = None
        self.units = Units()
        self.selected = 0
        self.times = [0.0, 70.0]
        """Of the cursors, in µs."""
        self.active = 1
        """The cursor that the keys move."""
        appearance.changed.connect(self._follow_units)

    @property
    def has_traces(self) -> bool:
        return self.shapes is not None and self.shapes.recording.traces is not None

    def measure(self, recording: Recording) -> None:
        """Takes a new recording. The selection goes to the input if that or the size is new."""
        neuron = recording.experiment.neuron
        before = self.shapes.recording.experiment.neuron if self.shapes else None
        if before is None or (before.input_site, before.compartments) != (
            neuron.input_site,
            neuron.compartments,
        ):
            self.selected = neuron.input_site
        self.shapes = Shapes.of(recording)
        self._announce()

    def select(self, compartment: int) -> None:
        count = len(self.shapes.found["peak"]) if self.shapes else 0
        if compartment != self.selected and 0 <= compartment < count:
            self.selected = compartment
            self.selection_changed.emit()

    def move(self, cursor: int, time: float) -> None:
        self.active, self.times[cursor] = cursor, min(max(time, EARLIEST), LATEST)
        self.moved.emit()

    def voltage(self, cursor: int) -> float:
        """The selected trace's voltage at a cursor, in ADC steps."""
        if self.shapes is None:
            return np.nan
        return float(self.shapes.voltages_at(self.times[cursor])[self.selected])

    def _follow_units(self) -> None:
        if self.units.system != self._appearance.units:
            self._announce()

    def _announce(self) -> None:
        if self.shapes:
            self.units = units_of(self.shapes.recording, self._appearance.units)
            self.measured.emit()


_FLAG = 16


class Overlay(QGraphicsWidget):
    """Paints over the traces in the view's pixels. It is no part of an export."""

    def __init__(self, panel: Panel, probes: ScopeState) -> None:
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


KEYS = (
    "Drag a cursor, or click a trace to measure it. In the plot, A and B choose a cursor, "
    "← and → move it (with Shift ten times as far), and ↑ and ↓ choose the trace."
)
_REACH_PIXELS = 8
_STEPS_ACROSS = 250
_SIDEWAYS: dict[int, int] = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
_THROUGH_TRACES: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
_CURSOR_KEYS: dict[int, int] = {Qt.Key.Key_A: 0, Qt.Key.Key_B: 1}


class Screen(PlotView[ShownRecording]):
    """The plot of the traces, which passes pointer and keys on to the probes."""

    def __init__(self, services: Services, probes: ScopeState) -> None:
        super().__init__(services, TracesFigure)
        self._probes = probes
        self._dragged: int | None = None
        self.overlay: Overlay | None = None
        self.built.connect(self._equip)
        for signal in (probes.measured, probes.selection_changed, probes.moved):
            signal.connect(self._repaint_overlay)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent | QMouseEvent) and event.type() != QEvent.Type.Leave:
            return False
        if self.figure is None or self.overlay is None or not self._probes.has_traces:
            return False
        if isinstance(event, QKeyEvent):
            return event.type() == QEvent.Type.KeyPress and self._press_key(event)
        if isinstance(event, QMouseEvent):
            return watched is self.figure.widget.viewport() and self._use_mouse(event)
        self.overlay.point_at(None)
        return False

    @property
    def _panel(self) -> Panel:
        assert isinstance(self.figure, TracesFigure)
        return self.figure.traces

    def _equip(self) -> None:
        assert self.figure is not None
        self.overlay = Overlay(self._panel, self._probes)
        widget = self.figure.widget
        widget.setAccessibleDescription(KEYS)
        widget.installEventFilter(self)
        widget.viewport().installEventFilter(self)
        widget.scene().sigMouseClicked.connect(self._select_trace)

    def _repaint_overlay(self) -> None:
        if self.figure and self.overlay:
            self.overlay.update()

    def _press_key(self, event: QKeyEvent) -> bool:
        probes, key = self._probes, event.key()
        if key in _SIDEWAYS:
            low, high = self._panel.view.viewRange()[0]
            factor = probes.units.time.factor
            step = round_step((high - low) * factor, _STEPS_ACROSS) / factor
            steps = 10 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1
            place = round(probes.times[probes.active] / step) + steps * _SIDEWAYS[key]
            probes.move(probes.active, min(max(place * step, low), high))
        elif key in _THROUGH_TRACES:
            probes.select(probes.selected + _THROUGH_TRACES[key])
        elif key in _CURSOR_KEYS:
            probes.move(_CURSOR_KEYS[key], probes.times[_CURSOR_KEYS[key]])
        else:
            return False
        return True

    def _use_mouse(self, event: QMouseEvent) -> bool:
        """Drags a cursor or moves the read-out. Returns False to let the plot pan and zoom."""
        assert self.figure is not None and self.overlay is not None
        position, view = self.figure.widget.mapToScene(event.position().toPoint()), self._panel.view
        cursor = self._cursor_at(position)
        if event.type() == QEvent.Type.MouseButtonPress:
            self._dragged = cursor if event.button() == Qt.MouseButton.LeftButton else None
        if self._dragged is not None:
            low, high = view.viewRange()[0]
            time = min(max(view.mapSceneToView(position).x(), low), high)
            is_move = event.type() == QEvent.Type.MouseMove
            self._probes.move(self._dragged, time if is_move else self._probes.times[self._dragged])
            self.overlay.point_at(None)
            if event.type() == QEvent.Type.MouseButtonRelease:
                self._dragged = None
            return True
        shape = Qt.CursorShape.ArrowCursor if cursor is None else Qt.CursorShape.SplitHCursor
        self.figure.widget.viewport().setCursor(shape)
        self.overlay.point_at(self._trace_at(position))
        return False

    def _select_trace(self, click: Any) -> None:
        pointed = self._trace_at(click.scenePos())
        if pointed and click.button() == Qt.MouseButton.LeftButton:
            self._probes.select(pointed[0])

    def _cursor_at(self, position: QPointF) -> int | None:
        view = self._panel.view
        if not view.sceneBoundingRect().contains(position):
            return None
        gaps = np.abs(np.array(self._probes.times) - view.mapSceneToView(position).x())
        return int(gaps.argmin()) if gaps.min() <= _REACH_PIXELS * view.viewPixelSize()[0] else None

    def _trace_at(self, position: QPointF) -> tuple[int, float] | None:
        """The compartment whose trace is nearest, and the time."""
        view, shapes = self._panel.view, self._probes.shapes
        if shapes is None or not view.sceneBoundingRect().contains(position):
            return None
        point = view.mapSceneToView(position)
        gaps = np.abs(shapes.voltages_at(point.x()) - point.y())
        return (int(np.nanargmin(gaps)), point.x()) if np.isfinite(gaps).any() else None
