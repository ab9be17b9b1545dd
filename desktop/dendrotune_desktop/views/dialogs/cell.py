"""The dialog that previews a cell and its reduction before they become the experiment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QGridLayout, QTabWidget, QWidget

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.kinds import RECORDING_SUFFIXES, TABLE_SUFFIXES
from dendrotune.reduction.membrane import REGIONS, USUAL, Membrane, Region, profile_text
from dendrotune.reduction.reduce import Reduction
from dendrotune.storage.reductions import CellKeys
from dendrotune.targets.morphology.sizes import Sizes
from dendrotune.text import capitalised
from dendrotune_desktop.plots.targets import Reduced, ReductionFigure, TradeoffFigure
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
    LineEdit,
    SpinBox,
    button,
)
from dendrotune_desktop.widgets.file_dialogs import ask_to_open
from dendrotune_desktop.widgets.form import ValueEdit, tooltip, unit_of
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording import number

_SPREADS: dict[str, object] = {"along the longest dendrite": "dendrite", "over the tree": "tree"}
_FIELDS = CellKeys.model_fields
_EMPTY = {"error": "any", "circuits": "any", "points": "", "tau_syn": ""}
_FILES = {
    "passive": ("Take an Allen Fit…", {"Allen fits": [".json"]}),
    "recording": ("Fit to a Recording…", {"Recordings": [*RECORDING_SUFFIXES, *TABLE_SUFFIXES]}),
}
_HOW = "Empty regions follow the whole cell. For values by distance, type 0: 30000, 800: 9000."


class CellForm(QTabWidget):
    """Mirrors the choices about a cell, and passes each valid entry on to the reduction."""

    refused = Signal()

    def __init__(self, reducing: CellReducer, services: Services, table: QWidget) -> None:
        super().__init__()
        self._reducing, self._preferences = reducing, services.preferences
        self.problems: dict[str, str] = {}
        """For each field with a refused entry, a sentence."""
        self.sites = SpinBox("Sites to propose", 2, limits.REDUCED_COMPARTMENTS)
        self.along = ComboBox("Where to propose them", _SPREADS)
        self.along.setPlaceholderText("of your own choice")
        self.axon = CheckBox("Keep the axon")
        self.editors = {key: self._editor(key) for key in (*_EMPTY, *Sizes.model_fields)}
        self.values = {(x, key): self._value(x, key) for x in ("", *REGIONS) for key in USUAL}
        """The membrane's fields by region, where "" is the whole cell."""
        self.files = {key: button("", partial(self._take_file, key)) for key in _FILES}
        self.membrane = Label(tone=MUTED, wrap=True)
        self._add_tab(
            "Sites",
            row("Sites", self.sites, self.along, None, self.axon),
            row(*self._labelled("points")),
            row(*self._labelled("error", "Error at most"), *self._labelled("circuits"), None),
            table,
        )
        self._add_tab(
            "Membrane",
            self._membrane_grid(),
            Label(_HOW, MUTED, wrap=True),
            row(*self._labelled("tau_syn"), None, *self.files.values()),
            self.membrane,
            None,
        )
        self._add_tab("Sizes", *(row(*self._labelled(x), None) for x in Sizes.model_fields), None)
        self.sites.valueChanged.connect(self._propose)
        self.along.activated.connect(self._propose)
        self.axon.clicked.connect(lambda axon: self._enter("axon", axon))
        reducing.changed.connect(self._refresh)
        self._refresh()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Keeps the Enter that ends an entry from going on to close the dialog."""
        super().keyPressEvent(event)
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            event.accept()

    def _add_tab(self, title: str, *parts: Any) -> None:
        column(*parts, parent=(page := QWidget()), margin=8)
        self.addTab(page, title)

    def _labelled(self, key: str, title: str = "") -> tuple[Any, ...]:
        return title or _FIELDS[key].title, self.editors[key], Label(unit_of(_FIELDS[key]), MUTED)

    def _membrane_grid(self) -> QGridLayout:
        grid = QGridLayout()
        for place, key in enumerate(USUAL, start=1):
            unit = unit_of(_FIELDS[key])
            grid.addWidget(Label(f"{_FIELDS[key].title}" + f" ({unit})" * bool(unit)), 0, place)
            for line, region in enumerate(("", *REGIONS), start=1):
                grid.addWidget(self.values[region, key], line, place)
        for line, region in enumerate(("Whole cell", *REGIONS), start=1):
            grid.addWidget(Label(capitalised(region)), line, 0)
        return grid

    def _editor(self, key: str) -> ValueEdit:
        refuse = partial(self._refuse, key)
        if key == "points":
            refuse_ids = partial(refuse, "must be ids, such as 1 840 950")
            editor = ValueEdit(_FIELDS[key], self._enter_points, lambda _: refuse_ids())
        else:
            editor = ValueEdit(_FIELDS[key], partial(self._enter, key), refuse)
            editor.setMaximumWidth(100)
        editor.setPlaceholderText(_EMPTY.get(key, "from the file"))
        editor.setAccessibleName(_FIELDS[key].title or key)
        editor.setToolTip(tooltip(_FIELDS[key]))
        return editor

    def _value(self, region: str, key: str) -> LineEdit:
        keys = self._reducing.keys
        given = keys.regions.get(region, Region()) if region else keys
        editor = LineEdit(profile_text(getattr(given, key)))
        editor.setAccessibleName(f"{_FIELDS[key].title}, {region or 'whole cell'}")
        editor.setToolTip(tooltip(_FIELDS[key]))
        editor.editingFinished.connect(partial(self._enter_membrane, editor, region))
        return editor

    def _enter_membrane(self, editor: LineEdit, region: str) -> None:
        if editor.isModified():
            editor.setModified(False)
            values = {key: self.values[region, key].text().strip() or None for key in USUAL}
            name = Membrane.key_of(region) or "rm"
            self._edit(name, {name: values} if region else values)

    def _take_file(self, key: str) -> None:
        if getattr(self._reducing.keys, key):
            self._enter(key, None)
        elif path := ask_to_open(self, self._preferences, *_FILES[key]):
            self._enter(key, path)

    def _propose(self) -> None:
        along = self.along.currentData() or self._reducing.keys.along
        self._edit("points", {"compartments": self.sites.value(), "along": along, "points": None})

    def _enter_points(self, ids: tuple[int, ...] | None) -> None:
        self._edit("points", {"compartments": None, "points": ids})

    def _enter(self, key: str, value: Any) -> None:
        self._edit(key, {key: value})

    def _edit(self, key: str, changes: dict[str, Any]) -> None:
        self.problems.pop(key, None)
        try:
            self._reducing.edit(**changes)
        except InputError as error:
            self._refuse(key, error.reason, error.field)

    def _refuse(self, key: str, reason: str, field: str = "") -> None:
        titles = (_FIELDS[x].title or x for x in (field or key).split(".") if x in _FIELDS)
        self.problems[key] = f"{' '.join(titles)}: {reason}"
        self.refused.emit()

    def _refresh(self) -> None:
        keys, sites = self._reducing.keys, self._reducing.sites
        proposed = tuple(sites.cell.ids[list(sites.chosen)].tolist()) if sites else ()
        self.sites.show_value(keys.compartments or len(keys.points or proposed))
        self.along.select(None if keys.points else keys.along)
        self.axon.setChecked(keys.axon)
        for key, editor in self.editors.items():
            if key not in self.problems:
                editor.show_value(
                    keys.points or proposed if key == "points" else getattr(keys, key)
                )
        for key, usual in USUAL.items():
            is_known = sites and len(sites.cell.specific) and key != "spine_factor"
            self.values["", key].setPlaceholderText("from the file" if is_known else f"{usual:g}")
        for key, each in self.files.items():
            title = _FIELDS[key].title
            each.setText(f"Leave Out the {title}" if getattr(keys, key) else _FILES[key][0])
            each.setToolTip(tooltip(_FIELDS[key]))
        self.membrane.tell(self._reducing.membrane and f"In use: {self._reducing.membrane}.")


_HINT = "Click a site on or off. A square is an added fork.\nScroll to zoom, drag to move."
_TITLES = (
    "",
    "Compartment",
    "Parent",
    "Circuits",
    "C (pF)",
    "Leak (nS)",
    "Link (nS)",
    "τ syn (ms)",
)


class CellDialog(TargetDialog):
    """Lets the user choose a cell's sites and membrane, and shows the reduction as it follows."""

    def __init__(
        self,
        services: Services,
        parent: QWidget,
        take: Callable[[CellChoice, Reduction, bool], bool],
        choice: CellChoice,
    ) -> None:
        """`take` is also told whether to run at once, and says whether it took the reduction."""
        super().__init__(services, parent, "Cell", choice.path)
        self._take = take
        self._input_point = 0
        self.reducing = reducing = CellReducer(self, services.tasks, choice)
        self.resize(1200, 690)
        self.summary = Label(wrap=True)
        self.repairs = Label(wrap=True).highlighted()
        self.canvas = CellCanvas(services.appearance)
        self.fit = button("Show All", self.canvas.fit, "Show the whole cell (Ctrl+0)")
        self.fit.setShortcut(QKeySequence("Ctrl+0"))
        self.table = TextTable("Compartments; the selected one gets the input")
        self.table.setToolTip("Select a site to see the EPSPs of an input there")
        self.table.setSelectionBehavior(TextTable.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(TextTable.SelectionMode.SingleSelection)
        self.form = CellForm(reducing, services, self.table)
        self.plot = PlotView(services, ReductionFigure, caption=False)
        self.tradeoffs = PlotView(services, TradeoffFigure, caption=False)
        self.loss, self.advice = Label().bold(), Label(wrap=True)
        self.follow = button(
            "Take These Sites", reducing.follow_advice, "Take the sites that lose less"
        )
        self.fires = CheckBox("Let the soma fire")
        self.fires.setToolTip("As a regular-spiking neuron, whose values the Target tab then shows")
        self.fires.setChecked(bool(choice.keys.firing))
        self._lay_out()
        self.canvas.clicked.connect(reducing.toggle)
        self.fires.clicked.connect(lambda fires: reducing.edit(firing=fires))
        self.table.selectionModel().currentRowChanged.connect(self._choose_input)
        self.form.refused.connect(self._refresh)
        reducing.changed.connect(self._refresh)
        self._refresh()
        self.canvas.setFocus()

    def _lay_out(self) -> None:
        under = row(Label(_HINT, MUTED, wrap=True), self.fit)
        under.setStretch(0, 1)
        right = column(self.form, row(self.plot, self.tradeoffs))
        sides = row(column(self.summary, self.repairs, self.canvas, under), right)
        sides.setSpacing(12)
        for layout, stretches in ((sides, (2, 3)), (right, (1, 1))):
            for place, stretch in enumerate(stretches):
                layout.setStretch(place, stretch)
        bottom = row(
            self.loss, self.advice, self.follow, self.problem, None, self.fires, self.buttons
        )
        for each in (self.problem, self.advice):
            bottom.setStretchFactor(each, 100)
        column(sides, bottom, parent=self, margin=12).setStretch(0, 1)

    def _refresh(self) -> None:
        reducing = self.reducing
        sites, reduction = reducing.sites, reducing.reduction
        problem = next(iter(self.form.problems.values()), capitalised(reducing.refusal))
        if reducing.refusal and not sites and not reducing.keys.passive:
            self.form.setCurrentIndex(self.form.count() - 1)
        self.summary.tell(f"{sites.cell.name}: {sites.cell.summary}." if sites else "")
        self.repairs.tell(" ".join((reduction or sites).cell.repairs) if sites else "")
        self.problem.tell(problem)
        done = reduction if reducing.settled and not problem else None
        if done:
            circuits, error, copies = done.size
            size = f"{circuits} circuits, so {copies} copies fit."
            self.loss.tell(f"{100 * error:.1f} % from the cell's EPSPs. {size}", PLAIN)
            self.tradeoffs.show_data((done.size, reducing.tradeoffs))
        else:
            self.loss.tell("" if problem else "Reducing…" if sites else "Reading…", MUTED)
        self.advice.tell(" ".join([*done.remarks, done.advice]).strip() if done else "")
        self.follow.setVisible(bool(done and done.better))
        self.buttons.set_ready(bool(done))
        if reduction is None or sites is None:
            self.table.show_rows(_TITLES, [])
        elif reducing.settled:
            self.table.show_rows(_TITLES, _rows(reduction, sites.forks))
            is_kept = self._input_point in reduction.sites
            self.table.selectRow(reduction.sites.index(self._input_point) if is_kept else 0)
        self._choose_input()

    def _choose_input(self) -> None:
        reduction, site = self.reducing.reduction, max(0, self.table.currentIndex().row())
        if reduction and site < len(reduction.sites):
            self._input_point = reduction.sites[site]
            self.plot.show_data(Reduced(reduction.passive, site))
        elif not reduction:
            self.plot.show_data(None)
        if sites := self.reducing.sites:
            self.canvas.show_sites(sites, self._input_point if reduction else None)
        else:
            self.canvas.clear()

    def _use(self, run: bool) -> None:
        reducing = self.reducing
        choice = CellChoice(reducing.path, reducing.keys)
        if reducing.reduction and self._take(choice, reducing.reduction, run):
            self.accept()


def _rows(reduction: Reduction, forks: tuple[int, ...]) -> list[list[str]]:
    neuron, model, sites = reduction.experiment.neuron, reduction.model, reduction.sites
    parents, couplings = ("", *neuron.tree.parents), (None, *model.coupling_ns)
    taus = np.broadcast_to(model.tau_syn_ms, neuron.compartments).tolist()
    return [
        [
            str(i),
            neuron.name_of(i) + " (fork)" * (i < len(sites) and sites[i] in forks),
            str(parents[i]),
            str(neuron.space.sizes[i]),
            *map(number, (model.capacitance_pf[i], model.leak_ns[i], couplings[i])),
            number(taus[i]) if i < len(sites) else "hidden",
        ]
        for i in range(neuron.compartments)
    ]
