"""The dialog that previews how a table was read, and asks about ambiguous columns."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTableWidget, QTableWidgetItem, QWidget

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.kinds import TABLE_SUFFIXES
from dendrotune.registry import COLUMN_ROLES, TRACE_ROLES
from dendrotune.targets.tables import (
    ALL,
    UNITS,
    AmplitudeTable,
    Choices,
    DistanceTable,
    NoEpsp,
    Question,
    Reading,
    Table,
    TraceTable,
    examine,
    is_against_current,
    is_long,
    is_over_time,
)
from dendrotune.targets.tables.applying import with_suited_search
from dendrotune.text import capitalised
from dendrotune_desktop.plots.targets import Binned, TableFigure
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.views.dialogs.target import (
    Destination,
    TargetDialog,
    number_field,
    typed_number,
)
from dendrotune_desktop.widgets.controls import (
    BAD,
    PLAIN,
    CheckBox,
    ComboBox,
    Label,
    button,
)
from dendrotune_desktop.widgets.file_dialogs import ask_to_open
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.turns import PAUSE_MS, NextTurn
from dendrotune_desktop.wording import choice_name, target_in_words

_MOST_COLUMNS, _MOST_ROWS = 32, 100
_ROWS_THAT_SET_WIDTHS = 12
_ROLE_ROW, _UNIT_ROW, _FIRST_CELL_ROW = range(3)


class TableColumns(QTableWidget):
    """Shows the first rows of a table, and tells which role or unit the user picks."""

    picked = Signal(int, str)
    """The column's place, and ROLE:UNIT."""

    def __init__(self) -> None:
        super().__init__()
        self.roles: list[ComboBox] = []
        self.units: list[ComboBox] = []
        self.setAccessibleName("The table's columns")
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setResizeContentsPrecision(_ROWS_THAT_SET_WIDTHS)
        self.horizontalHeader().setMaximumSectionSize(220)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)

    def show_reading(self, reading: Reading) -> None:
        columns = reading.columns[:_MOST_COLUMNS]
        rows = reading.frame.body[:_MOST_ROWS] if reading.frame else []
        self.setRowCount(_FIRST_CELL_ROW + len(rows) if columns else 0)
        self._keep_pickers(len(columns))
        self.setHorizontalHeaderLabels([column.heading or column.name for column in columns])
        self.setVerticalHeaderLabels(["Role", "Unit", *(str(row.line) for row in rows)])
        for source, roles, units in zip(columns, self.roles, self.units, strict=True):
            role, unit = reading.part_of(source)
            roles.select(role)
            units.set_items({each or "–": each for each in ("", *UNITS.get(role, ()))})
            units.select(unit)
            units.setEnabled(role in UNITS)
            for place, line in enumerate(rows, start=_FIRST_CELL_ROW):
                self.setItem(place, source.place, QTableWidgetItem(line.cell(source.place)[:80]))
        self.resizeColumnsToContents()
        self.resizeRowToContents(_ROLE_ROW)
        self.resizeRowToContents(_UNIT_ROW)

    def _keep_pickers(self, count: int) -> None:
        """Adds or removes role and unit boxes. Existing ones are reused, so they keep the focus."""
        self.setColumnCount(count)
        del self.roles[count:], self.units[count:]
        for place in range(len(self.roles), count):
            roles = ComboBox(
                f"Role of column {place + 1}",
                {choice_name("role", role): role for role in COLUMN_ROLES},
            )
            roles.setPlaceholderText("Choose…")
            units = ComboBox(f"Unit of column {place + 1}")
            roles.activated.connect(partial(self._pick, place, False))
            units.activated.connect(partial(self._pick, place, True))
            self.setCellWidget(_ROLE_ROW, place, roles)
            self.setCellWidget(_UNIT_ROW, place, units)
            self.roles.append(roles)
            self.units.append(units)

    def _pick(self, place: int, with_unit: bool, _index: int) -> None:
        unit = self.units[place].currentData() if with_unit else ""
        self.picked.emit(place, f"{self.roles[place].currentData()}:{unit}")


_EVERY = -1


class TableDialog(TargetDialog):
    """Reads a table anew after each choice, and shows the experiment that it would give."""

    def __init__(
        self, destination: Destination, services: Services, parent: QWidget, source: Path | str
    ) -> None:
        """`source` is a file, or pasted text."""
        super().__init__(services, parent, "Table", source)
        self._destination, self._source = destination, source
        self._choices = Choices()
        self._picked: dict[int, str] = {}
        self._reading: Reading | None = None
        self._result: Experiment | None = None
        self.resize(960, 540)

        self.description = Label("Reading…", wrap=True)
        self.cells = TableColumns()
        self.plot = PlotView(services, TableFigure, caption=False)
        self.parts: list[ComboBox] = []
        self._parts_row = row(None)
        self.spacing = number_field("µm per compartment")
        if (spacing := destination.base.target.um_per_compartment) is not None:
            self.spacing.setText(f"{spacing:g}")
        self.divide = button("Divide by a File…", self._divide, "Amplitudes at the same distances")
        self.divide.setCheckable(True)
        self.shape_only = CheckBox("Compare shapes only")
        self.shape_only.setToolTip("Relative to the EPSP at the input, as data in mV need")
        self.features = CheckBox("Match the features")
        self.features.setChecked(True)
        self.speed_up = number_field("Speed-up", "automatic")
        self.step_ms = number_field("Each step's duration in ms", "as stated")
        self.as_recording = button(
            "Open as a Recording…", self._open_recording, "Choose channels, sweeps and the stimulus"
        )
        self.outcome = Label(wrap=True)
        self._distance_controls, self._time_controls = QWidget(), QWidget()
        self._step_controls = QWidget()
        self._retiming = NextTurn(self, self._read_with_duration, PAUSE_MS)
        self._trial = NextTurn(self, self._preview, PAUSE_MS)
        self._lay_out()

        self.cells.picked.connect(self._pick_role)
        self.spacing.textEdited.connect(self._preview)
        self.shape_only.clicked.connect(self._preview)
        self.features.clicked.connect(self._preview)
        self.speed_up.textEdited.connect(self._preview)
        self.step_ms.textEdited.connect(self._duration_edited)
        self._read(self._choices)

    def _lay_out(self) -> None:
        column(row(self.spacing, "µm per compartment", self.divide), parent=self._distance_controls)
        column(row("Speed-up", self.speed_up), parent=self._time_controls)
        column(row("Each step lasts", self.step_ms, "ms"), parent=self._step_controls)
        views = row(self.cells, self.plot)
        views.setStretch(0, 5)
        views.setStretch(1, 4)
        optional = [
            self._distance_controls,
            self.shape_only,
            self.features,
            self._time_controls,
            self._step_controls,
        ]
        layout = column(
            self.description,
            self._parts_row,
            views,
            row(*optional, None),
            self.outcome,
            self.problem,
            row(self.as_recording, None, self.buttons),
            parent=self,
            margin=12,
        )
        layout.setStretchFactor(views, 1)
        for each in (*optional, self.as_recording):
            each.hide()

    def _pick_role(self, place: int, part: str) -> None:
        assert self._reading is not None
        # One half of a division must stay while the other is changed.
        halves = (c for c in self._reading.used.values() if c.role in ("numerator", "denominator"))
        self._picked = {c.place: f"{c.role}:{c.unit}" for c in halves} | self._picked
        self._picked[place] = part
        # A wide table may have hundreds of traces, so one pick holds for all.
        if part.partition(":")[0] in TRACE_ROLES and not is_long(self._reading):
            self._picked[_EVERY] = self._picked.pop(place)
        typed = [f"{'*' if k == _EVERY else k + 1}={x}" for k, x in self._picked.items()]
        self._read(self._choices._replace(columns=typed))

    def _pick_part(self, level: int, _index: int) -> None:
        """Reads another sheet or data set. Another sheet drops the columns' roles."""
        assert self._reading is not None
        select = [box.currentData() for box in self.parts[: level + 1] if box.currentData()]
        if self._reading.parts[level].noun == "sheet":
            self._picked, self._choices = {}, self._choices._replace(columns=())
        self._read(self._choices._replace(select=select))

    def _divide(self) -> None:
        path = None
        if self.divide.isChecked():
            kinds = {"Tables": list(TABLE_SUFFIXES)}
            path = ask_to_open(self, self._services.preferences, "Divide by", kinds)
        self.divide.setChecked(path is not None)
        self._read(self._choices._replace(divide_by=path))

    def _duration_edited(self) -> None:
        self.buttons.set_ready(False)
        self._retiming.start()

    def _read_with_duration(self) -> None:
        try:
            self._read(self._choices._replace(step_ms=typed_number(self.step_ms)))
        except InputError as error:
            self.problem.tell(capitalised(error.reason))

    def _open_recording(self) -> None:
        from dendrotune.targets import recordings
        from dendrotune_desktop.views.dialogs.recording import RecordingDialog

        choices = recordings.Choices(columns=self._choices.columns, select=self._choices.select)
        parent = self.parentWidget()
        self.reject()
        RecordingDialog(self._destination, self._services, parent, self._source, choices).open()

    def _read(self, choices: Choices) -> None:
        self._choices = choices
        self.buttons.set_ready(False)
        self._services.tasks.run(partial(examine, self._source, choices), self._show)

    def _show(self, reading: Reading) -> None:
        if reading.choices != self._choices:
            return
        is_first, self._reading = self._reading is None, reading
        has_current = any(each.is_current for each in reading.columns)
        if is_first and has_current and isinstance(reading.problem, NoEpsp):
            self._open_recording()
            return
        self._describe(reading)
        self.cells.show_reading(reading)
        self._show_parts(reading)
        self.as_recording.setVisible(is_over_time(reading))
        self._step_controls.setVisible(is_against_current(reading))
        self._show_options(reading.table)
        self._trial.start()

    def _describe(self, reading: Reading) -> None:
        if isinstance(reading.problem, Question):
            self.description.tell(capitalised(reading.problem.question), PLAIN)
        elif isinstance(reading.problem, NoEpsp):
            self.description.tell(f"{reading.problem}. Or open it as a recording.", BAD)
        elif reading.table:
            self.description.tell(reading.table.description, PLAIN)
        else:
            self.description.tell(str(reading.problem), BAD)

    def _show_options(self, table: Table | None) -> None:
        """Shows the options that apply to this kind of table."""
        has_features = isinstance(table, AmplitudeTable | DistanceTable) and bool(table.features)
        is_cell = isinstance(table, TraceTable) and table.needs_shape_only
        self._distance_controls.setVisible(
            isinstance(table, DistanceTable) or self.divide.isChecked()
        )
        self.features.setVisible(has_features)
        self._time_controls.setVisible(has_features or is_cell)
        self.shape_only.setVisible(isinstance(table, AmplitudeTable | TraceTable))
        self.shape_only.setEnabled(not is_cell)
        if isinstance(table, AmplitudeTable | TraceTable):
            self.shape_only.setChecked(table.needs_shape_only)
        elif isinstance(table, DistanceTable) and not self.spacing.text():
            # Then the chain is as long as the stretch that was measured.
            step = table.distances_um.max() / (self._destination.base.neuron.compartments - 1)
            self.spacing.setText(f"{step:.3g}")
            self.spacing.selectAll()
            self.spacing.setFocus()

    def _show_parts(self, reading: Reading) -> None:
        while len(self.parts) < len(reading.parts):
            box = ComboBox("")
            self.parts.append(box)
            box.activated.connect(partial(self._pick_part, len(self.parts) - 1))
            self._parts_row.insertWidget(len(self.parts) - 1, box)
        for box in self.parts:
            box.clear()
        for box, (noun, names, chosen) in zip(self.parts, reading.parts, strict=False):
            if len(names) > 1:
                box.setAccessibleName(noun.capitalize())
                box.setPlaceholderText(f"Choose the {noun}…")
                for name in names[:200]:
                    box.addItem(f"{noun.capitalize()}: {name}", name)
                if noun != "sheet":
                    box.addItem(f"All {noun}s, pooled", ALL)
                box.select(ALL if len(chosen) > 1 else next(iter(chosen), None))
        for box in self.parts:
            box.setVisible(box.count() > 0)

    def _preview(self) -> None:
        """Works out the experiment that the table and the options give, and shows it."""
        if self._reading is None or self._reading.choices != self._choices:
            return
        table = self._reading.table
        self._result = None
        try:
            self._result = with_suited_search(self._applied(table)) if table else None
            self.problem.tell("")
        except InputError as error:
            self.problem.tell(capitalised(error.reason))
        self.buttons.set_ready(self._result is not None)
        self.outcome.tell(_plan(self._result) if self._result else "", PLAIN)
        if self._result:
            self.speed_up.setPlaceholderText(f"{self._result.speed_up:g}")
        if isinstance(table, TraceTable):
            self.plot.show_data(
                Binned(table, self._result.target.speed_up if self._result else None)
            )
        else:
            self.plot.show_data(table)

    def _applied(self, table: Table) -> Experiment:
        apply = partial(
            table.applied_to,
            self._destination.base,
            speed_up=None if self._time_controls.isHidden() else typed_number(self.speed_up),
            features=self.features.isChecked(),
        )
        if not isinstance(table, DistanceTable):
            return apply(shape_only=self.shape_only.isChecked())
        if (spacing := typed_number(self.spacing)) is None:
            raise InputError("Say how many µm of the dendrite one compartment stands for.")
        return apply(spacing)

    def _use(self, run: bool) -> None:
        if self._result and self._destination.take(self._result, run):
            self.accept()


def _plan(experiment: Experiment) -> str:
    neuron = experiment.neuron
    strategy = choice_name("strategy", experiment.search.strategy)
    if experiment.target.aim.fires:
        return f"{strategy} will tune one compartment to fire as this model does."
    *kinds, last = (choice_name("tune", kind).lower() for kind in neuron.tune)
    tuned = f"{', '.join(kinds)} and {last}" if kinds else last
    return (
        f"{strategy} will tune the {tuned} of {neuron.compartments} compartments "
        f"to match {target_in_words(experiment)}."
    )
