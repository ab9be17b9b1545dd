"""Shows what was understood of a table before it becomes the target."""

import math
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.tables import (
    VALUE_KINDS,
    AmplitudeTable,
    DistanceTable,
    ValuesNeeded,
    parse_number,
)
from dendrotune_desktop.plots.table import TableFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    BAD,
    PLAIN,
    CheckBox,
    ComboBox,
    Label,
    LineEdit,
    column,
    row,
)
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.text_table import TextTable

Table = AmplitudeTable | DistanceTable
_MOST_ROWS = 2000


class TableDialog(QDialog):
    def __init__(
        self, session: Session, parent: QWidget, read: Callable[[str | None], Table]
    ) -> None:
        """`read` takes the kind of value, and is called in a worker."""
        super().__init__(parent)
        self._session, self._read = session, read
        self._table: Table | None = None
        self._result: Experiment | None = None
        self.setWindowTitle("Target from a Table")
        self.resize(820, 470)
        self.description, self.problem = Label("Reading…", wrap=True), Label(tone=BAD, wrap=True)
        self.cells = TextTable("The table as understood")
        self.plot = PlotView(session, TableFigure, caption=False)
        self.values = ComboBox("The values are", {kind: kind for kind in VALUE_KINDS})
        self.values.setPlaceholderText("as the header says")
        self.values.setCurrentIndex(-1)
        spacing = session.document.experiment.target.um_per_compartment
        self.spacing = LineEdit("" if spacing is None else f"{spacing:g}")
        self.spacing.setAccessibleName("µm per compartment")
        self.spacing.setMaximumWidth(80)
        self.shape_only = CheckBox("Shape only: compare relative to h_00, as for data in mV")
        self._distance_controls = QWidget()
        controls = row("The values are", self.values, "with", self.spacing, "µm per compartment")
        column(controls, parent=self._distance_controls)
        standard = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard.Ok | standard.Cancel)
        self.use = buttons.button(standard.Ok)
        self.use.setText("Use as Target")
        views = row(self.cells, self.plot)
        views.setStretch(0, 1)
        views.setStretch(1, 1)
        bottom = row(self._distance_controls, self.shape_only, None, buttons)
        column(self.description, views, self.problem, bottom, parent=self, margin=10).setStretch(
            1, 1
        )
        self._distance_controls.hide()
        self.shape_only.hide()
        buttons.accepted.connect(self._use)
        buttons.rejected.connect(self.reject)
        self.values.activated.connect(self._load)
        self.spacing.textEdited.connect(self._try_out)
        self.shape_only.clicked.connect(self._try_out)
        self._load()

    def done(self, result: int) -> None:
        super().done(result)
        if not self._session.tasks.pending:
            self.deleteLater()

    def _load(self) -> None:
        self.use.setEnabled(False)
        self._session.tasks.run(
            partial(self._read, self.values.currentData()), self._show, self._refuse
        )

    def _show(self, table: Table) -> None:
        self._table = table
        self.description.tell(table.description, PLAIN)
        self.plot.show_data(table)
        self._distance_controls.setVisible(isinstance(table, DistanceTable))
        self.shape_only.setVisible(isinstance(table, AmplitudeTable))
        if isinstance(table, DistanceTable):
            self._list_points(table, "Amplitude" if table.fit == "amplitude" else "Ratio")
            self.spacing.setFocus()
        else:
            self.shape_only.setChecked(table.unit.lower().endswith("v"))
            rows = [
                [str(i), *("" if math.isnan(h) else f"{h:.4g}" for h in heights)]
                for i, heights in enumerate(table.amplitudes.tolist())
            ]
            self.cells.show_rows(
                ["Recorded", *(f"Input {j}" for j in range(len(rows[0]) - 1))], rows
            )
        self._try_out()

    def _refuse(self, error: BaseException) -> None:
        self._table = None
        self.plot.show_data(None)
        self.cells.show_rows([], [])
        self.problem.tell("")
        if isinstance(error, ValuesNeeded):
            self.description.tell(
                "Values against distance. No header says what kind they are: choose it below.",
                PLAIN,
            )
            self._session.tasks.run(partial(self._read, "ratio"), self._show_raw, lambda _: None)
            self._distance_controls.show()
            self.values.setPlaceholderText("choose…")
            self.values.setFocus(Qt.FocusReason.OtherFocusReason)
        else:
            self.description.tell(str(error), BAD)

    def _show_raw(self, table: Table) -> None:
        """Read as ratios, the values are as the file has them."""
        if self._table is None and isinstance(table, DistanceTable):
            self._list_points(table, "Value")

    def _list_points(self, table: DistanceTable, title: str) -> None:
        points = zip(table.distances_um[:_MOST_ROWS], table.values, strict=False)
        self.cells.show_rows(["Distance (µm)", title], [[f"{x:g}", f"{y:.4g}"] for x, y in points])

    def _try_out(self) -> None:
        table, experiment, self._result = self._table, self._session.document.experiment, None
        try:
            if isinstance(table, AmplitudeTable):
                self._result = table.applied_to(experiment, shape_only=self.shape_only.isChecked())
            elif table and not self.spacing.text().strip():
                raise InputError("Say how many µm of the dendrite one compartment stands for.")
            elif table:
                self._result = table.applied_to(experiment, parse_number(self.spacing.text()))
            self.problem.tell("")
        except InputError as error:
            self.problem.tell(error.reason)
        self.use.setEnabled(self._result is not None)

    def _use(self) -> None:
        if result := self._result:
            self._session.document.apply(lambda _: result, "Use table as target")
            self.accept()
