"""The fields of the cell's dialog: which sites, which membrane, and what of the file."""

from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.reduction.detailed import Membrane
from dendrotune.storage.reductions import CellKeys
from dendrotune.targets.morphology.sizes import Sizes
from dendrotune_desktop.state.reducing import Reducing
from dendrotune_desktop.widgets.controls import MUTED, CheckBox, ComboBox, Label, SpinBox
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.value_edit import ValueEdit, tooltip, unit_of

_SPREADS: dict[str, object] = {"along the longest dendrite": "dendrite", "over the tree": "tree"}
_FIELDS = CellKeys.model_fields


class CellForm(QWidget):
    """Mirrors the choices about a cell, and passes each valid entry on to the reduction."""

    refused = Signal()

    def __init__(self, reducing: Reducing) -> None:
        super().__init__()
        self._reducing = reducing
        self.problems: dict[str, str] = {}
        """For each field with a refused entry, a sentence."""
        self.count = SpinBox("Sites to propose", 2, limits.REDUCED_COMPARTMENTS)
        self.along = ComboBox("Where to propose them", _SPREADS)
        self.along.setPlaceholderText("of your own choice")
        self.axon = CheckBox("Keep the axon")
        numbers = Membrane.model_fields | Sizes.model_fields
        self.editors = {key: self._editor(key) for key in ("points", *numbers)}
        for key in Sizes.model_fields:
            self.editors[key].setPlaceholderText("from the file")
        grid = QGridLayout()
        grid.addWidget(Label("Sites"), 0, 0)
        grid.addLayout(row(self.count, self.along, None, self.axon), 0, 1, 1, 5)
        grid.addWidget(Label("At points"), 1, 0)
        grid.addWidget(self.editors["points"], 1, 1, 1, 5)
        for number, (key, field) in enumerate(numbers.items()):
            parts = Label(field.title or key), self.editors[key], Label(unit_of(field), MUTED)
            for place, part in enumerate(parts):
                grid.addWidget(part, 2 + number // 2, 3 * (number % 2) + place)
        grid.setColumnMinimumWidth(2, 50)
        column(Label("Sites, membrane and size").bold(), grid, parent=self)
        self.count.valueChanged.connect(self._propose)
        self.along.activated.connect(self._propose)
        self.axon.clicked.connect(self._keep_axon)
        reducing.changed.connect(self._refresh)
        self._shown_points: tuple[int, ...] = ()
        self._refresh()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Keeps the Enter that ends an entry from going on to close the dialog."""
        event.setAccepted(event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter))

    def _editor(self, key: str) -> ValueEdit:
        if key == "points":
            refuse = partial(self._refuse, key, "must be ids, such as 1 840 950")
            editor = ValueEdit(_FIELDS[key], self._enter_points, lambda _: refuse())
        else:
            editor = ValueEdit(_FIELDS[key], partial(self._enter, key), partial(self._refuse, key))
        editor.setAccessibleName(_FIELDS[key].title or key)
        editor.setToolTip(tooltip(_FIELDS[key]))
        return editor

    def _propose(self) -> None:
        choice = self._reducing.choice
        along = self.along.currentData() or choice.along
        self.problems.pop("points", None)
        self._reducing.choose(
            choice._replace(compartments=self.count.value(), along=along, own=None)
        )

    def _keep_axon(self, axon: bool) -> None:
        self._reducing.choose(self._reducing.choice._replace(axon=axon))

    def _enter_points(self, ids: tuple[int, ...] | None) -> None:
        if ids is None or (sites := self._reducing.sites) is None:
            self._propose()
            return
        try:
            chosen = [sites.cell.point_of(each) for each in ids]
        except InputError as error:
            self._refuse("points", error.reason)
        else:
            self.problems.pop("points", None)
            self._reducing.choose_sites(chosen)

    def _enter(self, key: str, value: Any) -> None:
        choice = self._reducing.choice
        try:
            if key in Sizes.model_fields:
                choice = choice._replace(sizes=Sizes.parse(dict(choice.sizes) | {key: value}))
            else:
                membrane = Membrane.parse(dict(choice.membrane) | {key: value})
                choice = choice._replace(membrane=membrane)
        except InputError as error:
            self._refuse(key, error.reason)
        else:
            self.problems.pop(key, None)
            self._reducing.choose(choice)

    def _refuse(self, key: str, reason: str) -> None:
        self.problems[key] = f"{_FIELDS[key].title}: {reason}"
        self.refused.emit()

    def _refresh(self) -> None:
        choice, sites = self._reducing.choice, self._reducing.sites
        self.count.show_value(len(sites.chosen) if sites and choice.own else choice.compartments)
        self.along.select(None if choice.own else choice.along)
        self.axon.setChecked(choice.axon)
        points = tuple(sites.cell.ids[list(sites.chosen)].tolist()) if sites else ()
        if points != self._shown_points:
            self._shown_points = points
            self.problems.pop("points", None)
        for key, value in (dict(choice.membrane) | dict(choice.sizes) | {"points": points}).items():
            if key not in self.problems:
                self.editors[key].show_value(value)
