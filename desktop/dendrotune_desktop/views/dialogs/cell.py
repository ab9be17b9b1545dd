"""The dialog that previews a cell and its reduction before they become the experiment."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.neuron.cell import Cell
from dendrotune.reduction.detailed import Membrane
from dendrotune.reduction.reduce import Reduction
from dendrotune.storage.reductions import CellKeys
from dendrotune.targets.morphology.sizes import Sizes
from dendrotune.text import capitalised
from dendrotune_desktop.plots.targets import Reduced, ReductionFigure
from dendrotune_desktop.state.reduction import CellChoice, CellReducer
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.views.dialogs.cell_canvas import CellCanvas
from dendrotune_desktop.views.dialogs.target import TargetDialog
from dendrotune_desktop.widgets.controls import (
    MUTED,
    PLAIN,
    CheckBox,
    ComboBox,
    Label,
    SpinBox,
    button,
)
from dendrotune_desktop.widgets.form import ValueEdit, tooltip, unit_of
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording import number

_SPREADS: dict[str, object] = {"along the longest dendrite": "dendrite", "over the tree": "tree"}
_FIELDS = CellKeys.model_fields


class CellForm(QWidget):
    """Mirrors the choices about a cell, and passes each valid entry on to the reduction."""

    refused = Signal()

    def __init__(self, reducing: CellReducer) -> None:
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
        for index, (key, field) in enumerate(numbers.items()):
            parts = Label(field.title or key), self.editors[key], Label(unit_of(field), MUTED)
            for place, part in enumerate(parts):
                grid.addWidget(part, 2 + index // 2, 3 * (index % 2) + place)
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


_HINT = "Click a site on or off. A square is an added fork.\nScroll to zoom, drag to move."
_TITLES = (
    "",
    "Compartment",
    "Parent",
    "Circuits",
    "Capacitance (pF)",
    "Leak (nS)",
    "Coupling (nS)",
)
_TABLE_ROWS = 7


class CellDialog(TargetDialog):
    """Lets the user choose a cell's sites and membrane, and shows the reduction as it follows."""

    def __init__(
        self,
        services: Services,
        parent: QWidget,
        take: Callable[[CellChoice, Reduction, bool], bool],
        choice: CellChoice,
        cell: Cell | None = None,
    ) -> None:
        """`take` is also told whether to run at once, and says whether it took the reduction."""
        super().__init__(services, parent, "Cell", choice.path)
        self._take = take
        self._input_point = 0
        self.reducing = reducing = CellReducer(self, services.tasks, choice, cell)
        self.resize(1120, 680)
        self.summary = Label(wrap=True)
        self.repairs = Label(wrap=True).highlighted()
        self.canvas = CellCanvas(services.appearance)
        self.fit = button("Show All", self.canvas.fit, "Show the whole cell (Ctrl+0)")
        self.fit.setShortcut(QKeySequence("Ctrl+0"))
        self.form = CellForm(reducing)
        self.table = self._table()
        self.plot = PlotView(services, ReductionFigure, caption=False)
        self.loss, self.advice = Label().bold(), Label()
        self.follow = button(
            "Take These Sites", reducing.follow_advice, "Take the sites that lose less"
        )
        self.fires = CheckBox("Let the soma fire")
        self.fires.setToolTip("As a regular-spiking neuron, whose values the Target tab then shows")
        self.fires.setChecked(choice.fires)
        self._lay_out()
        self.canvas.clicked.connect(reducing.toggle)
        self.table.selectionModel().currentRowChanged.connect(self._choose_input)
        self.form.refused.connect(self._refresh)
        reducing.changed.connect(self._refresh)
        self._refresh()
        self.canvas.setFocus()

    def _table(self) -> TextTable:
        table = TextTable("Compartments; the selected one gets the input")
        table.setToolTip("Select a compartment to see the EPSPs of an input there")
        table.setSelectionBehavior(TextTable.SelectionBehavior.SelectRows)
        table.setSelectionMode(TextTable.SelectionMode.SingleSelection)
        table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        table.setFixedHeight((_TABLE_ROWS + 1) * table.verticalHeader().defaultSectionSize() + 8)
        return table

    def _lay_out(self) -> None:
        under = row(Label(_HINT, MUTED, wrap=True), self.fit)
        under.setStretch(0, 1)
        right = column(self.form, Label("Compartments").bold(), self.table, self.plot)
        right.setStretch(3, 1)
        sides = row(column(self.summary, self.repairs, self.canvas, under), right)
        sides.setSpacing(12)
        for side in range(2):
            sides.setStretch(side, 1)
        bottom = row(
            self.loss, self.advice, self.follow, self.problem, None, self.fires, self.buttons
        )
        bottom.setStretchFactor(self.problem, 100)
        column(sides, bottom, parent=self, margin=12).setStretch(0, 1)

    def _refresh(self) -> None:
        reducing = self.reducing
        sites, reduction = reducing.sites, reducing.reduction
        problem = next(iter(self.form.problems.values()), capitalised(reducing.refusal))
        self.summary.tell(f"{sites.cell.name}: {sites.cell.summary}." if sites else "")
        self.repairs.tell(" ".join(sites.cell.repairs) if sites else "")
        self.problem.tell(problem)
        if problem:
            self.loss.tell("")
        elif reduction and reducing.settled:
            self.loss.tell(
                f"The reduction loses {100 * reduction.error:.1f} % of the traces.", PLAIN
            )
        else:
            self.loss.tell("Reducing…" if sites else "Reading…", MUTED)
        self.advice.tell("" if problem else reducing.advice)
        self.follow.setVisible(bool(self.advice.text() and reduction and reduction.better))
        self.buttons.set_ready(reducing.settled and not problem)
        self._show_compartments(reduction)

    def _show_compartments(self, reduction: Reduction | None) -> None:
        sites = self.reducing.sites
        if reduction is None or sites is None:
            self.table.show_rows(_TITLES, [])
        elif self.reducing.settled:
            self.table.show_rows(_TITLES, _rows(reduction, sites.forks))
            is_kept = self._input_point in reduction.sites
            self.table.selectRow(reduction.sites.index(self._input_point) if is_kept else 0)
        self._choose_input()

    def _choose_input(self) -> None:
        reduction, site = self.reducing.reduction, max(0, self.table.currentIndex().row())
        if reduction:
            self._input_point = reduction.sites[site]
        self.plot.show_data(Reduced(reduction.experiment, site) if reduction else None)
        if sites := self.reducing.sites:
            self.canvas.show_sites(sites, self._input_point if reduction else None)
        else:
            self.canvas.clear()

    def _use(self, run: bool) -> None:
        reduction = self.reducing.reduction
        choice = self.reducing.choice._replace(fires=self.fires.isChecked())
        if reduction and choice.fires:
            reduction = reduction.firing([{}], _FIELDS["rest_mv"].default)
        if reduction and self._take(choice, reduction, run):
            self.accept()


def _rows(reduction: Reduction, forks: tuple[int, ...]) -> list[list[str]]:
    neuron, model = reduction.experiment.neuron, reduction.model
    parents, couplings = ("", *neuron.tree.parents), (None, *model.coupling_ns)
    return [
        [
            str(i),
            f"{neuron.name_of(i)} (fork)" if site in forks else neuron.name_of(i),
            str(parents[i]),
            str(neuron.space.sizes[i]),
            *map(number, (model.capacitance_pf[i], model.leak_ns[i], couplings[i])),
        ]
        for i, site in enumerate(reduction.sites)
    ]
