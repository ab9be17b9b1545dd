"""The chip's map, the list of its neurons, and the curves of the selected circuit."""

import html
import math
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QEvent, QItemSelection, QObject, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QToolTip, QWidget

from dendrotune.chip_model import KeptModel
from dendrotune.chip_model.curves import Curve, curve, measured_curves
from dendrotune.errors import InputError
from dendrotune.hardware.placement import spans_in_words
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import CIRCUITS, DAC_MIDDLE
from dendrotune.neuron.kinds import KINDS
from dendrotune.report.outcome import Standing
from dendrotune.targets.tables import parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.plots.chip import (
    COLUMNS,
    ChipMapFigure,
    ChipView,
    CircuitCurves,
    CurvesFigure,
    ErrorsFigure,
)
from dendrotune_desktop.state.results import ShownChip
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import BAD, MUTED, ComboBox, Label, LineEdit, SpinBox
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording import model_label, number

_ARROWS = (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Up, Qt.Key.Key_Down)
_REACH_PIXELS = 4
_WIDEST = {"No.": "No.00", "Circuits": "000–000", "Verdict": "undecided", "Error": "≈ 0.00 %"}


class ChipMap(PlotView[ChipView]):
    """Shows the chip's circuits, and selects a neuron or a circuit by pointer or keys."""

    def __init__(self, chip: ShownChip, services: Services) -> None:
        super().__init__(services, ChipMapFigure)
        self._chip = chip
        self.errors = PlotView(services, ErrorsFigure, caption=False)
        self.setMinimumHeight(150)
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
            for each in (self, self.errors):
                each.show_in_turn(view if view.result or view.model else None)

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


class NeuronList(TextTable):
    """Lists each neuron's verdict and error, and mirrors the map's selection."""

    def __init__(self, chip: ShownChip) -> None:
        super().__init__("Neurons")
        self._chip = chip
        self.placeholder = "The neurons on the map will be listed here."
        self._order: list[int] = []
        self._mirroring = False
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        header = self.horizontalHeader()
        header.setSortIndicatorShown(True)
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        header.sectionPressed.disconnect()
        header.sortIndicatorChanged.connect(self._refresh)
        self.selectionModel().selectionChanged.connect(self._select)
        chip.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        standings, header = self._chip.standings, self.horizontalHeader()
        self._order = sorted(
            range(len(standings)),
            key=lambda number: _sort_keys(number, standings[number])[header.sortIndicatorSection()],
            reverse=header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder,
        )
        self._mirroring = True
        unit = next((each.unit for each in standings if each.unit), "")
        titles = [*_WIDEST, unit] if unit not in ("", "%") else list(_WIDEST)
        self.show_rows(titles, [_cells(n, standings[n])[: len(titles)] for n in self._order])
        for place, widest in enumerate(_WIDEST.values()):
            self.setColumnWidth(place, self.fontMetrics().horizontalAdvance(widest) + 10)
        if self._chip.selected is None:
            self.clearSelection()
        elif not self.selectionModel().isRowSelected(row := self._order.index(self._chip.selected)):
            self.selectRow(row)
        self._mirroring = False

    def _select(self, selected: QItemSelection) -> None:
        if not self._mirroring and selected.indexes():
            self._chip.select(self._order[selected.indexes()[0].row()])


def _cells(number: int, standing: Standing) -> list[str]:
    where = spans_in_words(standing.circuits)
    return [str(number), where, standing.state, standing.share, standing.amount]


def _sort_keys(number: int, standing: Standing) -> list[float | str]:
    """A neuron's key for each column. Neurons are numbered in the order of their circuits."""
    error = math.inf if standing.percent is None else standing.percent
    return [number, number, standing.state, error, error]


class CircuitPane(QWidget):
    """Plots what the chip model knows of one circuit, over the converter."""

    def __init__(self, chip: ShownChip, services: Services) -> None:
        super().__init__()
        self._chip = chip
        self._shown: tuple[KeptModel | None, int | None] = None, None
        self._modes: dict[str, str] = {}
        self.view = PlotView(services, CurvesFigure)
        self.dac = ComboBox("Curve to convert by")
        self.dac.let_shrink()
        self.code = SpinBox("DAC value", 0, DAC_MAX, DAC_MIDDLE)
        self.tau = LineEdit()
        self.tau.setAccessibleName("Time constant in µs")
        self.tau.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 7))
        self.interval = Label(tone=MUTED, wrap=True)
        self._converter = QWidget()
        controls = row(self.dac, self.code, "↔", self.tau, "µs")
        controls.setStretch(0, 1)
        column(controls, self.interval, parent=self._converter).setSpacing(2)
        self._converter.hide()
        column(self.view, self._converter, parent=self).setStretch(0, 1)
        self.dac.activated.connect(self._from_code)
        self.code.valueChanged.connect(self._from_code)
        self.tau.editingFinished.connect(self._from_time_constant)
        chip.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        model = self._chip.model
        measured = measured_curves(model) if model else []
        circuit = self._nearest([own for own, _ in measured])
        if (model, circuit) == self._shown:
            return
        self._shown = model, circuit
        before = self.dac.currentText()
        self.dac.clear()
        for kind in (kind for own, kind in measured if own == circuit):
            for mode in KINDS[kind].modes or [""]:
                self.dac.addItem(", ".join(filter(None, (kind, mode))), f"{kind}/{mode}")
        self.dac.setCurrentText(before)
        self._converter.setVisible(circuit is not None)
        self._from_code()

    def _nearest(self, measured: list[int]) -> int | None:
        """The measured circuit to show. Not every circuit holds a DAC, so a near one stands in."""
        pointed, own = self._chip.circuit, self._chip.selected_circuits
        if pointed is None:
            return min((each for each in measured if each in own or not own), default=None)
        around = own if pointed in own else (pointed - 1, pointed, pointed + 1)
        near = (each for each in measured if each in around)
        return min(near, key=lambda each: abs(each - pointed), default=None)

    def _draw(self) -> Curve | None:
        """Draws the circuit's curves, and returns the one that the converter uses."""
        model, circuit = self._shown
        if model is None or circuit is None:
            self.view.show_data(None)
            return None
        chosen, mode = self.dac.currentData().split("/")
        self._modes[chosen] = mode
        curves = {
            kind: curve(model, circuit, kind, self._modes.get(kind, ""))
            for own, kind in measured_curves(model)
            if own == circuit
        }
        converted = curves[chosen], self.code.value()
        self.view.show_data(CircuitCurves(list(curves.values()), model_label(model), converted))
        return curves[chosen]

    def _from_code(self) -> None:
        if chosen := self._draw():
            value, low, high = map(number, chosen.time_constant(self.code.value()))
            self.tau.setText(value)
            self.interval.tell(f"90 % interval: {low} to {high} µs", MUTED)

    def _from_time_constant(self) -> None:
        if not (self.tau.isModified() and self.view.data):
            return
        self.tau.setModified(False)
        try:
            code, low, high = self.view.data.converted[0].code(parse_number(self.tau.text()))
        except InputError as error:
            self.interval.tell(capitalised(error.reason), BAD)
            return
        self.code.show_value(int(code))
        self.interval.tell(f"90 % interval: DAC values {low} to {high}", MUTED)
        self._draw()
