"""The map of the chip, with its clicks, keys and tooltips."""

import html
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QEvent, QObject, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QToolTip

from dendrotune.chip_model.curves import measured_curves
from dendrotune.neuron.circuit import CIRCUITS
from dendrotune.text import capitalised
from dendrotune_desktop.plots.chip_map import COLUMNS, ChipMapFigure, ChipView
from dendrotune_desktop.state.chip import ShownChip
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.plot_view import PlotView

_ARROWS = (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Up, Qt.Key.Key_Down)
_REACH_PIXELS = 4


class ChipMap(PlotView[ChipView]):
    """Shows the chip's circuits, and selects a neuron or a circuit by pointer or keys."""

    def __init__(self, chip: ShownChip, services: Services) -> None:
        super().__init__(services, ChipMapFigure)
        self._chip = chip
        self.setMinimumHeight(170)
        self.built.connect(self._watch)
        chip.changed.connect(self._draw)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._draw()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.figure:
            circuit = self._circuit_at(self.figure.widget.mapToScene(event.pos()))
            QToolTip.showText(event.globalPos(), "" if circuit is None else self._about(circuit))
            return True
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            if event.key() in _ARROWS:
                self._move(event)
            return event.key() in _ARROWS
        return False

    @property
    def _view(self) -> ChipView:
        chip = self._chip
        return ChipView(
            chip.result, chip.standings, chip.model, chip.selected_circuits, chip.circuit
        )

    def _draw(self) -> None:
        if self.isVisible():
            view = self._view
            self.show_data(view if view.result or view.model else None)

    def _watch(self) -> None:
        assert self.figure is not None
        widget = self.figure.widget
        widget.scene().sigMouseClicked.connect(self._click)
        widget.installEventFilter(self)
        widget.viewport().installEventFilter(self)

    def _circuit_at(self, position: QPointF) -> int | None:
        """The circuit at a position. Each is only a few pixels wide, so a bad one nearby wins."""
        assert isinstance(self.figure, ChipMapFigure)
        if (circuit := self.figure.circuit_at(position)) is None:
            return None
        nearest = min(self._view.faults, key=lambda bad: abs(bad - circuit), default=circuit)
        is_near = abs(nearest - circuit) <= _REACH_PIXELS * self.figure.circuits_per_pixel
        return nearest if is_near else circuit

    def _about(self, circuit: int) -> str:
        view, lines = self._view, [f"Circuit {circuit}"]
        if fault := view.faults.get(circuit):
            lines.append(f"Bad: {fault}.")
        if view.model:
            is_known = circuit in view.model.circuits
            lines.append("In the chip model." if is_known else "Not in the chip model.")
        if (neuron := view.neuron_at(circuit)) is not None:
            standing = view.standings[neuron]
            lines.append(f"Neuron {neuron}. {standing.summary or capitalised(standing.state)}")
        return "".join(f"<div>{html.escape(line)}</div>" for line in lines)

    def _click(self, event: Any) -> None:
        circuit = self._circuit_at(event.scenePos())
        if event.button() == Qt.MouseButton.LeftButton and circuit is not None:
            self._chip.select(self._view.neuron_at(circuit), circuit)

    def _move(self, event: QKeyEvent) -> None:
        """Steps to the next neuron. With Shift, or without many neurons, to a measured circuit."""
        view, key = self._view, Qt.Key(event.key())
        first = view.selected[0] if view.selected else None
        if self._chip.together and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            starts = [each.circuits[0] for each in view.standings if each.circuits]
            if (start := _neighbour(starts, first, key)) is not None:
                self._chip.select(view.neuron_at(start))
        elif view.model:
            measured = sorted({circuit for circuit, _ in measured_curves(view.model)})
            here = first if view.circuit is None else view.circuit
            if (circuit := _neighbour(measured, here, key)) is not None:
                self._chip.select(view.neuron_at(circuit), circuit)


def _neighbour(circuits: Sequence[int], here: int | None, key: Qt.Key) -> int | None:
    if here is None:
        return min(circuits, default=None)
    if key == Qt.Key.Key_Left:
        return max((each for each in circuits if each < here), default=None)
    if key == Qt.Key.Key_Right:
        return min((each for each in circuits if each > here), default=None)
    row = range(COLUMNS) if key == Qt.Key.Key_Up else range(COLUMNS, CIRCUITS)
    beside = row[here % COLUMNS]
    return min((x for x in circuits if x in row), key=lambda x: abs(x - beside), default=None)
