"""The oscilloscope's cursors: where they stand, and the times and voltages that they read."""

import math
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QSignalBlocker, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune.observe.traces import TIMES
from dendrotune.report.scaling import units_of
from dendrotune.report.shapes import Reading, Shapes
from dendrotune.results import Recording
from dendrotune.units import Unit, Units
from dendrotune_desktop.pages.traces.screen import KEYS
from dendrotune_desktop.plots.axis import round_step
from dendrotune_desktop.state.appearance import Appearance
from dendrotune_desktop.widgets.controls import MUTED, DecimalBox, Label, wrapped_tip
from dendrotune_desktop.widgets.listing import RIGHT

CURSORS = ("A", "B")
NAMES: dict[Reading, str] = {
    "peak": "Peak",
    "rise_time": "Rise time",
    "half_width": "Half-width",
    "delay": "Delay",
}
EARLIEST, LATEST = float(np.ceil(TIMES[0])), float(np.floor(TIMES[-1]))


class Probes(QObject):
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
