"""The oscilloscope's screen: the traces, with the mouse and the keys that work its cursors."""

from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent

from dendrotune_desktop.pages.traces.overlay import Overlay
from dendrotune_desktop.pages.traces.probes import Probes
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.spans import round_step
from dendrotune_desktop.plots.traces import ShownRecording, TracesFigure
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.plot_view import PlotView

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

    def __init__(self, services: Services, probes: Probes) -> None:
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
