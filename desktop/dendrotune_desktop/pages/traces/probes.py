"""What the oscilloscope measures: the selected trace, and where its two cursors stand."""

import numpy as np
from PySide6.QtCore import QObject, Signal

from dendrotune.observe.traces import TIMES
from dendrotune.report.responses import Reading, Shapes
from dendrotune.report.scaling import units_of
from dendrotune.results import Recording
from dendrotune.units import Units
from dendrotune_desktop.state.appearance import Appearance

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
