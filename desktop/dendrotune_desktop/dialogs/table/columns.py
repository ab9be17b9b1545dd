"""A table's cells as the file has them, with a role and a unit to pick above each column."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTableWidget, QTableWidgetItem

from dendrotune.registry import COLUMN_ROLES
from dendrotune.targets.tables import UNITS, Reading
from dendrotune_desktop.choices import choice_name
from dendrotune_desktop.widgets.controls import ComboBox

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
        for column, roles, units in zip(columns, self.roles, self.units, strict=True):
            role, unit = reading.part_of(column)
            roles.select(role)
            units.set_items({each or "–": each for each in ("", *UNITS.get(role, ()))})
            units.select(unit)
            units.setEnabled(role in UNITS)
            for place, row in enumerate(rows, start=_FIRST_CELL_ROW):
                self.setItem(place, column.place, QTableWidgetItem(row.cell(column.place)[:80]))
        self.resizeColumnsToContents()
        self.resizeRowToContents(_ROLE_ROW)
        self.resizeRowToContents(_UNIT_ROW)

    def _keep_pickers(self, count: int) -> None:
        """Adds or drops pickers. The others outlive a new reading, and so keep the focus."""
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
