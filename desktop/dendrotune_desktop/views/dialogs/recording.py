"""The dialog that previews a recording's channels and sweeps and makes a target of them."""

import math
from collections.abc import Mapping
from functools import partial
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
from dendrotune.errors import InputError
from dendrotune.report.spikes import Spiking, wanted_spiking
from dendrotune.targets import recordings
from dendrotune.targets.recordings import Analysis, CellRecording, Choices
from dendrotune.targets.recordings.choices import NO_UNIT, TIME, NoInterval, NoUnit
from dendrotune.targets.recordings.opening import Source
from dendrotune.targets.recordings.recording import NO_CURRENT
from dendrotune.targets.tables import Question, parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.plots.firing import StepsFigure
from dendrotune_desktop.plots.targets import ResponseFigure, Sweeps, SweepsFigure
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.views.dialogs.target import (
    Destination,
    TargetDialog,
    number_field,
    typed_number,
)
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    PLAIN,
    ComboBox,
    Label,
    button,
    enable_unless,
)
from dendrotune_desktop.widgets.form import parse_numbers
from dendrotune_desktop.widgets.layout import column, row, scrolling
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.text_table import TextTable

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
        """Signals the channels' new roles. The one just placed moves the others along."""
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
        self.setItemDelegate(_EditorDelegate(self))

    def show_taken(self, taken: Choices) -> None:
        self._marks = [("baseline_ms", taken.baseline_ms)] if taken.baseline_ms else []
        if taken.event_ms is not None:
            self._marks.append(("event_ms", (taken.event_ms,)))
        self._marks += [("pulses", pulse) for pulse in taken.pulses]
        self._marks += [("ignore_ms", span) for span in taken.ignore_ms]
        with QSignalBlocker(self):
            self.setRowCount(len(self._marks))
            for line, (key, numbers) in enumerate(self._marks):
                texts = [MARKS[key], *("" if x is None else f"{x:.10g}" for x in numbers), "", ""]
                for place, text in enumerate(texts[:4]):
                    item = QTableWidgetItem(text)
                    if not 0 < place <= len(numbers):
                        item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                    self.setItem(line, place, item)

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


class _EditorDelegate(QStyledItemDelegate):
    """Tells its table when a cell's editor opens."""

    def __init__(self, table: MarkTable) -> None:
        super().__init__(table)
        self._table = table

    def createEditor(self, parent: QWidget, option: Any, index: Any) -> QWidget:
        self._table.editing.emit()
        return super().createEditor(parent, option, index)


class MissingMetadata(QWidget):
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


_SIDE_WIDTH, _PROPERTIES_WIDTH = 350, 330


def _opened(source: Source, choices: Choices) -> tuple[CellRecording, bool]:
    """The recording, and whether a known current makes its cell fire."""
    recording = recordings.open_recording(source, choices)
    return recording, Analysis(recording, choices, choices).fires


def _analysed(recording: CellRecording, choices: Choices) -> tuple[Analysis, Spiking | None]:
    analysis = recordings.analyse(recording, choices)
    fitted = analysis.result if choices.firing else None
    return analysis, wanted_spiking(fitted) if fitted else None


class RecordingDialog(TargetDialog):
    """Analyses a recording anew after each choice, and shows the fit that results."""

    def __init__(
        self,
        destination: Destination,
        services: Services,
        parent: QWidget | None,
        source: Source,
        choices: Choices | None = None,
    ) -> None:
        place = source[0].parent if isinstance(source, tuple) else source
        super().__init__(services, parent, "Recording", place)
        self._source = source
        self._destination = destination
        self._choices = self._taken = choices or Choices()
        self._recording: CellRecording | None = None
        self._analysis: Analysis | None = None
        self._analysing = LatestTask(services.tasks, self._fail)
        self._opening = LatestTask(services.tasks, self._fail)
        self._clicked: bool | None = None
        """Whether to run, if a button was clicked before the analysis had caught up."""
        self._mistyped: InputError | None = None
        """Why the typed numbers are not among the choices, for as long as that is so."""
        self.resize(1120, 660)
        self.channels, self.sweeps, self.marks = ChannelList(), SweepList(), MarkTable()
        self.answers = MissingMetadata()
        self.aim = ComboBox("What to match", {"Its spikes": True, "Its passive response": False})
        self.aim.select(self._choices.firing)
        self.steps_pa = number_field("Current of each sweep", "as recorded")
        self.steps_pa.setMaximumWidth(_SIDE_WIDTH)
        self.spikes = PlotView(services, StepsFigure, caption=False)
        self._for_firing, self._for_epsps = QWidget(), QWidget()
        self.input = ComboBox("Input site")
        self.tool = ComboBox("What a drag marks", {name: key for key, name in MARKS.items()})
        self.remove = button("Remove", partial(self._edit_mark, True), "Remove the selected mark")
        self.tau_syn = number_field("Synaptic decay", "automatic")
        self.speed_up = number_field("Speed-up", "automatic")
        self.distances = number_field("Distances from the soma", "such as 0 168")
        self.distances.setMaximumWidth(_SIDE_WIDTH)
        self.plot = PlotView(services, SweepsFigure, caption=False)
        self.response = PlotView(services, ResponseFigure, caption=False)
        self.properties = TextTable("The cell's properties")
        self.properties.setFixedWidth(_PROPERTIES_WIDTH)
        self.properties.hide()
        self.description = Label("Reading…", wrap=True)
        self._lay_out()
        self.sweeps.setFocus()

        for field in (self.tau_syn, self.speed_up, self.distances, self.steps_pa):
            field.textEdited.connect(self._type_numbers)
        self.aim.activated.connect(self._type_numbers)
        self.channels.chosen.connect(self._change)
        self.sweeps.chosen.connect(self._change)
        self.sweeps.itemSelectionChanged.connect(self._draw_sweeps)
        self.marks.edited.connect(partial(self._edit_mark, False))
        self.input.activated.connect(self._pick_input)
        self.plot.built.connect(self._watch_drags)
        self.marks.editing.connect(partial(self.buttons.set_ready, True))
        self.answers.interval.textEdited.connect(self._answer)
        self.answers.unit_chosen.connect(self._answer)
        self._open()

    def done(self, result: int) -> None:
        self._recording = None
        super().done(result)

    def _lay_out(self) -> None:
        side = QWidget()
        side.setFixedWidth(_SIDE_WIDTH)
        column(row("Current of each sweep (pA)", self.steps_pa), parent=self._for_firing)
        column(row("Distances from the soma (µm)", self.distances), parent=self._for_epsps)
        column(
            self.answers,
            row(Label("What to match").bold(), self.aim),
            Label("Channels").bold(),
            scrolling(self.channels),
            row("Stimulus enters at", self.input),
            self._for_firing,
            self._for_epsps,
            Label("Sweeps").bold(),
            self.sweeps,
            row(Label("Marks").bold(), None, self.remove),
            self.marks,
            parent=side,
        )
        hint = Label("The wheel zooms. Double-click a mark's number to type it.", tone=MUTED)
        fitted = row(self.response, self.spikes, self.properties)
        plots = column(row("A drag marks:", self.tool, hint, None), self.plot, fitted)
        plots.setStretch(1, 1)
        plots.setStretch(2, 1)
        views = row(side, plots)
        views.setStretch(1, 1)
        numbers = "Synaptic decay (ms)", self.tau_syn, "Speed-up", self.speed_up
        parts = views, self.description, self.problem, row(*numbers, None, self.buttons)
        column(*parts, parent=self, margin=12).setStretch(0, 1)
        self._show_aim()

    def _show_aim(self) -> None:
        fires = self._choices.firing
        self.aim.select(fires)
        enable_unless(self.tau_syn, "It is not fitted to spikes; set it on the Target tab" * fires)
        for widget in (self._for_firing, self.spikes):
            widget.setVisible(fires)
        for widget in (self._for_epsps, self.response):
            widget.setVisible(not fires)
        if fires:
            self.properties.hide()

    def _open(self) -> None:
        source, choices = self._source, self._choices
        self._opening.run(
            partial(_opened, source, choices),
            partial(self._show_recording, choices),
        )

    def _answer(self) -> None:
        """Reads the file again with the sampling interval and units that the user gave."""
        self._recording = self._analysis = None
        try:
            interval = typed_number(self.answers.interval)
            self._choices = self._choices.changed(interval_ms=interval, units=self.answers.units)
        except InputError as error:
            self._fail(error)
        else:
            self._taken = self._choices
            self.buttons.set_ready(True)
            self._open()

    def _watch_drags(self) -> None:
        assert isinstance(self.plot.figure, SweepsFigure)
        self.plot.figure.marked = self._mark

    def _mark(self, start: float, end: float) -> None:
        """Marks a dragged span. A pulse replaces those that it touches; an event is its start."""
        digits = 2 - math.floor(math.log10(max(end - start, 1e-3)))
        span = round(start, digits), round(end, digits)
        others = [x for x in self._taken.pulses if x.end_ms <= span[0] or x.start_ms >= span[1]]
        changes: dict[str, dict[str, Any]] = {
            "pulses": {"pulses": sorted([*others, span], key=lambda x: x[0]), "event_ms": None},
            "event_ms": {"event_ms": span[0], "pulses": ()},
            "baseline_ms": {"baseline_ms": span},
            "ignore_ms": {"ignore_ms": [*self._taken.ignore_ms, span]},
        }
        self._change(changes[self.tool.currentData()])

    def _edit_mark(self, removed: bool) -> None:
        try:
            self._change(self.marks.current_choice(removed))
        except InputError as error:
            self._fail(error)

    def _pick_input(self) -> None:
        self._change({"input": self.input.currentData()})

    def _type_numbers(self) -> None:
        self._mistyped, fires = None, self.aim.currentData()
        try:
            self._apply(
                {
                    "tau_syn_ms": typed_number(self.tau_syn),
                    "speed_up": typed_number(self.speed_up),
                    "distances_um": () if fires else parse_numbers(self.distances.text()),
                    "firing": fires,
                    "steps_pa": parse_numbers(self.steps_pa.text()) if fires else (),
                }
            )
        except InputError as error:
            self._mistyped = error
            self._fail(error)

    def _change(self, changes: Mapping[str, Any]) -> None:
        try:
            self._apply(changes)
        except InputError as error:
            self._fail(error)

    def _apply(self, changes: Mapping[str, Any]) -> None:
        self._choices = self._choices.changed(**changes)
        self._taken = self._taken.model_copy(update={x: getattr(self._choices, x) for x in changes})
        # A disabled button would swallow the click that ends the typing, so `_use` waits instead.
        self.buttons.set_ready(self._recording is not None)
        self._analyse()

    def _analyse(self) -> None:
        self._show_aim()
        if self._recording:
            if self._choices.firing:
                self.description.tell("Fitting a model to the spikes…")
            work = partial(_analysed, self._recording, self._choices)
            self._analysing.run(work, self._show_fit)

    def _show_fit(self, found: tuple[Analysis, Spiking | None]) -> None:
        analysis, spiking = found
        self.spikes.show_data(spiking)
        self._show_analysis(analysis)

    def _show_recording(self, read_with: Choices, opened: tuple[CellRecording, bool]) -> None:
        recording, fires = opened
        answers = {(x.interval_ms, x.units) for x in (read_with, self._choices)}
        if self.isVisible() and len(answers) == 1:
            self.problem.tell("")
            self._recording = recording
            if fires:
                self._choices = self._choices.changed(firing=True)
            self.channels.fill(recording)
            self.sweeps.fill(recording)
            self.description.tell("Looking for the response…")
            self._draw_sweeps()
            self._analyse()

    def _show_analysis(self, analysis: Analysis) -> None:
        if analysis.choices != self._choices or self._recording is None:
            return
        self._analysis, self._taken = analysis, analysis.taken
        self.channels.show_taken(analysis.taken)
        self.sweeps.show_analysis(analysis)
        self.marks.show_taken(analysis.taken)
        self.input.set_items({name: name for name in analysis.taken.channels})
        self.input.select(analysis.taken.input or next(iter(analysis.taken.channels), None))
        self._draw_sweeps()
        self.response.show_data(analysis)
        rows = [(x.name, x.measured_text, x.fitted_text) for x in analysis.properties]
        self.properties.show_rows(("", "Read off", "Passive fit"), rows)
        self.properties.setVisible(bool(rows))
        self.description.tell(analysis.description)
        self.problem.tell("")
        self.buttons.set_ready(analysis.result is not None)
        if problem := self._mistyped or analysis.problem:
            self._fail(problem)
        elif self._clicked is not None:
            run, self._clicked = self._clicked, None
            self._take(analysis, run)

    def _draw_sweeps(self) -> None:
        if self._recording:
            left_out = frozenset(self._analysis.left_out if self._analysis else ())
            self.plot.show_data(
                Sweeps(self._recording, self._taken, left_out, self.sweeps.selected)
            )

    def _fail(self, error: BaseException) -> None:
        self.buttons.set_ready(False)
        self._clicked = None
        if self._recording is None:
            self.description.tell("")
        if isinstance(error, NoInterval | NoUnit):
            self.answers.ask(error)
        if not isinstance(error, InputError):
            self._services.tasks.failed.emit(error)
        elif isinstance(error, Question):
            self.problem.tell(capitalised(error.question), PLAIN)
        elif field := Choices.model_fields.get(error.field.removeprefix("target.")):
            self.problem.tell(f"{field.title}: {error.reason}", BAD)
        else:
            self.problem.tell(capitalised(str(error)), BAD)

    def _use(self, run: bool) -> None:
        """Accepts the target once the analysis has caught up with the user's entries."""
        self._clicked = run
        # Where buttons take no focus, a mark that is being typed has not been entered yet.
        self.sweeps.setFocus()
        if self._analysis and self._clicked is not None:
            self._show_analysis(self._analysis)

    def _take(self, analysis: Analysis, run: bool) -> None:
        try:
            experiment = analysis.applied_to(self._destination.base)
        except InputError as error:
            self._fail(error)
        else:
            if self._destination.take(experiment, run):
                self.accept()
