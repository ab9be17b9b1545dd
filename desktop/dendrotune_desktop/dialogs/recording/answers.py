"""The controls for what a recording's file does not state. Each appears once it is asked for."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QWidget

from dendrotune.targets.recordings.choices import NO_UNIT, TIME
from dendrotune.targets.recordings.unstated import NoInterval, NoUnit
from dendrotune_desktop.dialogs.target import number_field
from dendrotune_desktop.widgets.controls import ComboBox, Label

_OF_TIME = {unit: unit for unit in ("s", "ms", "µs")}
_OF_CHANNELS = {unit: unit for unit in ("mV", "V", "pA", "nA", "A")} | {"Pass it over": NO_UNIT}


class Answers(QWidget):
    """A field for the sampling interval, and a box for each missing unit."""

    unit_chosen = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.interval = number_field("Sampling interval")
        self.boxes: dict[str, ComboBox] = {}
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow("Sampling interval (ms)", self.interval)
        self._form.setRowVisible(self.interval, False)
        self.hide()

    @property
    def units(self) -> list[str]:
        return [f"{name}={x}" for name, box in self.boxes.items() if (x := box.currentData())]

    def ask(self, question: NoInterval | NoUnit) -> None:
        self.show()
        if isinstance(question, NoInterval):
            self._form.setRowVisible(self.interval, True)
            self.interval.setFocus()
        elif question.name not in self.boxes:
            title = f"Unit of {question.name[:22]}"
            box = ComboBox(title, _OF_TIME if question.name == TIME else _OF_CHANNELS)
            box.setPlaceholderText("Choose…")
            box.setCurrentIndex(-1)
            box.activated.connect(self.unit_chosen)
            self.boxes[question.name] = box
            self._form.addRow(Label(title), box)
