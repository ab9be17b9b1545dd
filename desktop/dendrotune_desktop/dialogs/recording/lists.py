"""The controls beside a recording: its channels, sweeps and marks, and what its file lacks."""

from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QFormLayout,
    QHeaderView,
    QListWidget,
    QListWidgetItem,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from dendrotune import limits
from dendrotune.targets.recordings import Analysis, CellRecording, Choices
from dendrotune.targets.recordings.choices import NO_UNIT, TIME, NoInterval, NoUnit
from dendrotune.targets.recordings.recording import NO_CURRENT
from dendrotune.targets.tables import parse_number
from dendrotune_desktop.dialogs.target import number_field
from dendrotune_desktop.widgets.controls import ComboBox, Label

MARKS = {
    "pulses": "Current pulse",
    "event_ms": "Synaptic event",
    "baseline_ms": "Baseline",
    "ignore_ms": "Artefact",
}
_UNUSED, _CURRENT = -1, -2
_CHANNELS_LISTED = 64
_OF_TIME = {unit: unit for unit in ("s", "ms", "µs")}
_OF_CHANNELS = {unit: unit for unit in ("mV", "V", "pA", "nA", "A")} | {"Pass it over": NO_UNIT}


class ChannelList(QWidget):
    """A box for each channel, which says what part it plays: a compartment, the current or none."""

    chosen = Signal(object)
    """The changed choices, by their keys."""

    def __init__(self) -> None:
        super().__init__()
        self.boxes: dict[str, ComboBox] = {}
        self._form = QFormLayout(self)
        self._form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
        self._form.setContentsMargins(0, 0, 0, 0)

    def fill(self, recording: CellRecording) -> None:
        while self._form.rowCount():
            self._form.removeRow(0)
        self.boxes.clear()
        possible = sum(not each.why_no_voltage for each in recording.channels)
        sites = {f"Compartment {k}": k for k in range(min(possible, limits.RECORDING_SITES))}
        for channel in recording.channels[:_CHANNELS_LISTED]:
            parts: dict[str, object] = {"Not used": _UNUSED}
            if channel.kind == "current":
                parts["Injected current"] = _CURRENT
            elif not channel.why_no_voltage:
                parts |= sites
            box = self.boxes[channel.name] = ComboBox(channel.name, parts)
            if len(parts) == 1:
                box.setEnabled(False)
                box.setToolTip(f"It {channel.why_no_voltage}")
            box.activated.connect(self._choose)
            self._form.addRow(Label(f"{channel.name[:22]} ({channel.stated_unit or '?'})"), box)

    def show_taken(self, taken: Choices) -> None:
        parts = {name: k for k, name in enumerate(taken.channels)} | {taken.current: _CURRENT}
        for name, box in self.boxes.items():
            box.select(parts.get(name, _UNUSED))

    def _choose(self) -> None:
        """Announces the channels' new parts. The one just placed pushes the others along."""
        moved = next(name for name, box in self.boxes.items() if box is self.sender())
        parts = {name: box.currentData() for name, box in self.boxes.items()}
        part = parts.pop(moved)
        if self.boxes[moved].findData(_CURRENT) >= 0:
            self.chosen.emit({"current": moved if part == _CURRENT else NO_CURRENT})
            return
        sites = sorted((name for name in parts if parts[name] >= 0), key=parts.__getitem__)
        if part >= 0:
            sites.insert(part, moved)
        self.chosen.emit({"channels": sites, "input": None})


class SweepList(QListWidget):
    """A tick for each sweep, with the reason where the analysis left one out."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Sweeps")
        self.setUniformItemSizes(True)
        # Fusion's own outline all but vanishes on a dark list.
        self.setStyleSheet("QListView::indicator:unchecked { border: 1px solid gray }")
        self._dropped: set[int] = set()
        self.itemChanged.connect(self._choose)

    @property
    def selected(self) -> int | None:
        return self.currentRow() + 1 if self.selectedItems() else None

    def fill(self, recording: CellRecording) -> None:
        with QSignalBlocker(self):
            self.clear()
            for sweep in recording.sweeps:
                QListWidgetItem(f"Sweep {sweep}", self).setCheckState(Qt.CheckState.Checked)

    def show_analysis(self, analysis: Analysis) -> None:
        self._dropped = set(analysis.choices.drop_sweeps)
        with QSignalBlocker(self):
            for sweep in analysis.recording.sweeps:
                item, cause = self.item(sweep - 1), analysis.left_out.get(sweep, "")
                is_out = bool(cause) or sweep in self._dropped
                item.setText(f"Sweep {sweep}: {cause}" if cause else f"Sweep {sweep}")
                item.setCheckState(Qt.CheckState.Unchecked if is_out else Qt.CheckState.Checked)

    def _choose(self, item: QListWidgetItem) -> None:
        sweep = self.row(item) + 1
        if item.checkState() == Qt.CheckState.Checked:
            self._dropped.discard(sweep)
        else:
            self._dropped.add(sweep)
        self.chosen.emit({"drop_sweeps": sorted(self._dropped)})


class MarkTable(QTableWidget):
    """A row for each mark, whose numbers can be typed over."""

    edited = Signal()
    editing = Signal()
    """A number is about to be typed."""

    def __init__(self) -> None:
        super().__init__(0, 4)
        self.setAccessibleName("Marks")
        self.setHorizontalHeaderLabels(["Mark", "From (ms)", "To (ms)", "Size (pA)"])
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self._marks: list[tuple[str, tuple[float | None, ...]]] = []
        self.itemChanged.connect(self.edited)
        self.setItemDelegate(_Announcing(self))

    def show_taken(self, taken: Choices) -> None:
        self._marks = [("baseline_ms", taken.baseline_ms)] if taken.baseline_ms else []
        if taken.event_ms is not None:
            self._marks.append(("event_ms", (taken.event_ms,)))
        self._marks += [("pulses", pulse) for pulse in taken.pulses]
        self._marks += [("ignore_ms", span) for span in taken.ignore_ms]
        with QSignalBlocker(self):
            self.setRowCount(len(self._marks))
            for row, (key, numbers) in enumerate(self._marks):
                texts = [MARKS[key], *("" if x is None else f"{x:.10g}" for x in numbers), "", ""]
                for column, text in enumerate(texts[:4]):
                    item = QTableWidgetItem(text)
                    if not 0 < column <= len(numbers):
                        item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                    self.setItem(row, column, item)

    def current_choice(self, removed: bool) -> dict[str, Any]:
        """All marks of the current row's kind, as they are typed. Raises InputError."""
        if not 0 <= (current := self.currentRow()) < len(self._marks):
            return {}
        key, count = self._marks[current][0], len(self._marks[current][1])
        rows = [k for k, mark in enumerate(self._marks) if mark[0] == key]
        marks = [self._typed(row, count) for row in rows if not (removed and row == current)]
        if key in ("pulses", "ignore_ms"):
            return {key: marks}
        if removed:
            return {key: None}
        return {key: marks[0] if count > 1 else marks[0][0]}

    def _typed(self, row: int, count: int) -> list[float]:
        texts = [x.text().strip() for k in range(count) if (x := self.item(row, k + 1))]
        return [parse_number(text) for k, text in enumerate(texts) if text or k < 2]


class _Announcing(QStyledItemDelegate):
    """Has its table say when an editor opens."""

    def __init__(self, table: MarkTable) -> None:
        super().__init__(table)
        self._table = table

    def createEditor(self, parent: QWidget, option: Any, index: Any) -> QWidget:
        self._table.editing.emit()
        return super().createEditor(parent, option, index)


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
