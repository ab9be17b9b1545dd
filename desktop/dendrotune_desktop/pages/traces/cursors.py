"""The cursors' times and voltages, and their differences. A time can be typed too."""

import math
from functools import partial

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune.units import Unit
from dendrotune_desktop.pages.traces.probes import CURSORS, EARLIEST, LATEST, Probes
from dendrotune_desktop.pages.traces.screen import KEYS
from dendrotune_desktop.plots.spans import round_step
from dendrotune_desktop.widgets.controls import MUTED, DecimalBox, Label, wrapped_tip
from dendrotune_desktop.widgets.listing import RIGHT


class CursorReadings(QWidget):
    """Mirrors the two cursors as numbers, in the chosen units."""

    def __init__(self, probes: Probes) -> None:
        super().__init__()
        self._probes = probes
        self.times = [DecimalBox(f"Time of cursor {name}") for name in CURSORS]
        self.voltages = [Label() for _ in CURSORS]
        self.time_difference, self.voltage_difference = Label().bold(), Label().bold()
        self._title, self._time_unit, self._voltage_unit = (Label(tone=MUTED) for _ in range(3))
        for cursor, box in enumerate(self.times):
            box.valueChanged.connect(partial(self._enter, cursor))
        grid = QGridLayout(self)
        grid.setContentsMargins(8, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.addWidget(self._title, 0, 0, 1, 3)
        lines = (
            (Label(), self._time_unit, self._voltage_unit),
            *zip(map(Label, CURSORS), self.times, self.voltages, strict=True),
            (Label("B − A").bold(), self.time_difference, self.voltage_difference),
        )
        for line, widgets in enumerate(lines, start=1):
            for place, widget in enumerate(widgets):
                grid.addWidget(widget, line, place)
            widgets[2].setAlignment(RIGHT)
        for label in (self._time_unit, self.time_difference):
            label.setIndent(3)
        grid.setColumnMinimumWidth(2, self.fontMetrics().horizontalAdvance("ADC steps"))
        grid.setRowStretch(len(lines) + 1, 1)
        self.setToolTip(wrapped_tip(KEYS))
        for signal in (probes.measured, probes.selection_changed, probes.moved):
            signal.connect(self._refresh)
        self._refresh()

    def _enter(self, cursor: int, time: float) -> None:
        self._probes.move(cursor, time / self._probes.units.time.factor)

    def _refresh(self) -> None:
        probes, time, voltage = self._probes, self._probes.units.time, self._probes.units.voltage
        self.setEnabled(probes.has_traces)
        self._title.setText(
            f"Cursors on compartment {probes.selected}"
            if probes.has_traces
            else "Cursors need a trace"
        )
        self._time_unit.setText(time.name)
        self._voltage_unit.setText(voltage.name)
        decimals = _decimals(time)
        for cursor, box in enumerate(self.times):
            with QSignalBlocker(box):
                if box.maximum() != round(LATEST * time.factor, decimals):
                    box.setDecimals(decimals)
                    box.setRange(EARLIEST * time.factor, LATEST * time.factor)
                    box.setSingleStep(round_step(time.factor, 1))
                if box.value() != round(probes.times[cursor] * time.factor, decimals):
                    box.setValue(probes.times[cursor] * time.factor)
            self.voltages[cursor].setText(_text(probes.voltage(cursor), voltage))
        self.time_difference.setText(_text(probes.times[1] - probes.times[0], time))
        self.voltage_difference.setText(_text(probes.voltage(1) - probes.voltage(0), voltage))


def _decimals(unit: Unit) -> int:
    """How many decimals show a tenth of the chip's unit."""
    return max(0, 1 - math.floor(math.log10(unit.factor)))


def _text(value: float, unit: Unit) -> str:
    return f"{value * unit.factor:z.{_decimals(unit)}f}" if math.isfinite(value) else "–"
