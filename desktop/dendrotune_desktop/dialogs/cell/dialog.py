"""Shows a cell and what its reduction loses, before it becomes the experiment."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from dendrotune.neuron.cell import Cell
from dendrotune.reduction.reduce import Reduction
from dendrotune.text import capitalised
from dendrotune_desktop.dialogs.cell.canvas import CellCanvas
from dendrotune_desktop.dialogs.cell.form import CellForm
from dendrotune_desktop.dialogs.target import TargetDialog
from dendrotune_desktop.plots.reduction import Reduced, ReductionFigure
from dendrotune_desktop.state.reducing import CellChoice, Reducing
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import MUTED, PLAIN, Label, button
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording.quantities import number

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
        self.reducing = reducing = Reducing(self, services.tasks, choice, cell)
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
        bottom = row(self.loss, self.advice, self.follow, self.problem, None, self.buttons)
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
        if reduction and self._take(self.reducing.choice, reduction, run):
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
