"""The parts of the experiment's forms that are lists: kinds, a passive model, wanted features."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QGridLayout,
    QHeaderView,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from dendrotune.errors import InputError
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.experiment.reshape import with_tuned
from dendrotune.neuron.kinds import KINDS
from dendrotune.report.responses import shown_input
from dendrotune.targets.tables import parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.choices import choice_name
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.widgets.controls import BAD, CheckBox, ComboBox, Label, button, plain_tip
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.wording.names import FEATURE_NAMES

_MOST_ROWS = 64


class TunedKinds(QWidget):
    """A tick for each kind of parameter that the search may change."""

    def __init__(self, document: Document, messages: Messages) -> None:
        super().__init__()
        self._document, self._messages = document, messages
        self.boxes = {name: CheckBox(choice_name("tune", name)) for name in KINDS}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        for place, box in enumerate(self.boxes.values()):
            box.setToolTip(f"Let the search change each {box.text().lower()}")
            box.clicked.connect(self._enter)
            grid.addWidget(box, *divmod(place, 2))
        document.changed.connect(self._refresh)
        self._refresh()

    def _enter(self) -> None:
        change = partial(with_tuned, kinds=[k for k, box in self.boxes.items() if box.isChecked()])
        self._messages.attempt(partial(self._document.apply, change, "Change what is tuned"))
        self._refresh()

    def _refresh(self) -> None:
        for name, box in self.boxes.items():
            box.setChecked(name in self._document.experiment.neuron.tune)


class _TableEditor(QWidget):
    """A table that is one field of the experiment. A refused entry stays, with its reason."""

    _DIGITS = 4

    def __init__(self, document: Document, key: str, name: str, titles: Sequence[str]) -> None:
        super().__init__()
        self._document, self._key, self._name = document, key, name
        self.table = table = QTableWidget(0, len(titles))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        table.setAccessibleName(name)
        table.setTabKeyNavigation(False)
        table.setHorizontalHeaderLabels(list(titles))
        table.horizontalHeader().setMinimumSectionSize(16)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        table.itemChanged.connect(self._enter)
        self.problem = Label(tone=BAD, wrap=True)
        document.changed.connect(self._refresh)

    def _value(self) -> Any:
        """The field's value as the cells give it. Raises InputError."""
        raise NotImplementedError

    def _fill(self) -> None:
        raise NotImplementedError

    def _enter(self) -> None:
        try:
            value = self._value()
        except InputError as error:
            self._document.refuse(self._key, error.reason)
        else:
            self._document.enter(self._key, value, self._name.lower())

    def _refresh(self) -> None:
        problem, table = self._document.problems.get(self._key, ""), self.table
        self.problem.tell(capitalised(problem))
        if not problem:
            with QSignalBlocker(table):
                self._fill()
        rows = min(table.rowCount(), _MOST_ROWS) * table.verticalHeader().defaultSectionSize()
        table.setFixedHeight(table.horizontalHeader().sizeHint().height() + rows + 2)
        table.setVisible(table.rowCount() > 0)

    def _show(self, line: int, place: int, value: float | None) -> QTableWidgetItem:
        if (item := self.table.item(line, place)) is None:
            item = QTableWidgetItem()
            self.table.setItem(line, place, item)
        item.setText("" if value is None else f"{value:.{self._DIGITS}g}")
        item.setData(Qt.ItemDataRole.UserRole, value)
        return item

    def _number(self, line: int, place: int) -> float | None:
        """A cell's number. One that was not edited keeps the digits that it does not show."""
        if (item := self.table.item(line, place)) is None or not (text := item.text().strip()):
            return None
        exact: float | None = item.data(Qt.ItemDataRole.UserRole)
        is_unedited = exact is not None and text == f"{exact:.{self._DIGITS}g}"
        return exact if is_unedited else parse_number(text)


class ModelEditor(_TableEditor):
    """Edits the passive model, with a row for each compartment."""

    def __init__(self, document: Document) -> None:
        titles = ("Capac.\n(pF)", "Leak\n(nS)", "Coupling\n(nS)", "Synapse\n(ms)")
        super().__init__(document, "target.model", "Passive model", titles)
        self.table.setToolTip(
            "A row for each compartment: its capacitance, its leak, "
            "the coupling to its parent, and the decay of its synapse."
        )
        column(self.table, self.problem, parent=self)
        self._refresh()

    def _value(self) -> dict[str, object]:
        lines = range(self.table.rowCount())
        c, leak, coupling, tau = ([self._number(line, at) for line in lines] for at in range(4))
        if None in (*c, *leak, *coupling[1:], *tau):
            raise InputError("every cell needs a number")
        model = self._document.experiment.target.basis
        return (dict(model) if isinstance(model, PassiveModel) else {}) | {
            "capacitance_pf": c,
            "leak_ns": leak,
            "coupling_ns": coupling[1:],
            "tau_syn_ms": tau[0] if len(set(tau)) == 1 else tau,
            "recording_error": None,
        }

    def _fill(self) -> None:
        if not isinstance(model := self._document.experiment.target.basis, PassiveModel):
            return
        n, tau = len(model.leak_ns), model.tau_syn_ms
        self.table.setRowCount(n)
        self.table.setVerticalHeaderLabels([str(line) for line in range(n)])
        for line in range(n):
            if heading := self.table.verticalHeaderItem(line):
                heading.setToolTip(plain_tip(self._document.experiment.neuron.name_of(line)))
        taus = tau if isinstance(tau, tuple) else (tau,) * n
        columns = model.capacitance_pf, model.leak_ns, (None, *model.coupling_ns), taus
        for place, values in enumerate(columns):
            for line, value in enumerate(values):
                item = self._show(line, place, value)
                if value is None:
                    item.setFlags(Qt.ItemFlag.NoItemFlags)


class FeaturesEditor(_TableEditor):
    """Edits the wanted features of single EPSPs, with a row for each."""

    _DIGITS = 3
    _KEYS = ("compartment", "input", "value", "tolerance")

    def __init__(self, document: Document) -> None:
        titles = ("Feature", "At", "In", "Value", "±")
        super().__init__(document, "target.features", "Wanted features", titles)
        self.table.setToolTip(
            "At: where the EPSP is recorded. In: where it is evoked. A blank tolerance is 10 %."
        )
        self.table.verticalHeader().hide()
        for place in range(1, len(titles)):
            self.table.horizontalHeader().setSectionResizeMode(
                place, QHeaderView.ResizeMode.ResizeToContents
            )
        self.add = button("Add Feature", self._add, "Ask for one feature of one EPSP")
        self.remove = button("Remove", self._remove, "Remove the selected feature, or the last")
        column(self.table, self.problem, row(self.add, self.remove), parent=self)
        self._refresh()

    def _value(self) -> list[dict[str, object]]:
        wanted: list[dict[str, object]] = []
        for line in range(self.table.rowCount()):
            feature, unit = self._chooser(line).currentData().split()
            numbers = {key: self._number(line, at) for at, key in enumerate(self._KEYS, start=1)}
            wanted.append({"feature": feature, "time_unit": unit, **numbers})
        return wanted

    def _fill(self) -> None:
        wanted = self._document.experiment.target.features
        self.table.setRowCount(len(wanted))
        self.remove.setEnabled(bool(wanted))
        for line, each in enumerate(wanted):
            unit = "µs" if each.feature == "peak" else each.time_unit
            self._chooser(line).select(f"{each.feature} {unit}")
            for place, key in enumerate(self._KEYS, start=1):
                self._show(line, place, getattr(each, key))

    def _chooser(self, line: int) -> ComboBox:
        if not isinstance(box := self.table.cellWidget(line, 0), ComboBox):
            items: dict[str, object] = {"Peak": "peak µs"}
            for unit in ("µs", "ms"):
                items |= {
                    f"{name}, {unit}": f"{feature} {unit}"
                    for feature, name in FEATURE_NAMES.items()
                    if feature != "peak"
                }
            box = ComboBox("Feature", items)
            box.activated.connect(self._enter)
            self.table.setCellWidget(line, 0, box)
        return box

    def _add(self) -> None:
        experiment = self._document.experiment
        site = shown_input(experiment)
        new = {"feature": "half_width", "compartment": site, "input": site, "value": 25}
        self._document.enter(self._key, [*experiment.target.features, new], "the list of features")

    def _remove(self) -> None:
        wanted = list(self._document.experiment.target.features)
        del wanted[min(self.table.currentRow(), len(wanted) - 1)]
        self._document.edit({self._key: wanted}, "Remove a feature")
