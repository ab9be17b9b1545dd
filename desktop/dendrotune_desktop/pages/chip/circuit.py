"""The curves of the selected circuit, and a converter between its codes and time constants."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from dendrotune.chip_model import KeptModel
from dendrotune.chip_model.curves import Curve, curve, measured_curves
from dendrotune.errors import InputError
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.neuron.kinds import KINDS
from dendrotune.targets.tables import parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.plots.curves import CircuitCurves, CurvesFigure
from dendrotune_desktop.state.chip import ShownChip
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import BAD, MUTED, ComboBox, Label, LineEdit, SpinBox
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording.names import model_label
from dendrotune_desktop.wording.quantities import number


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
