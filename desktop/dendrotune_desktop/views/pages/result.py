"""The Result page: the verdict, the chip over what the user brought, and the search."""

from functools import partial
from typing import Any

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import QWidget

from dendrotune.experiment import Experiment
from dendrotune.jobs.tuning.front import MemberSpec
from dendrotune.report.responses import shown_input
from dendrotune.report.spikes import spiking_of
from dendrotune.results import BackendInfo, Run
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.firing import DendriteFigure, FiringFigure
from dendrotune_desktop.plots.genes import GenesFigure
from dendrotune_desktop.plots.result import CellFigure, Part, RecordedFigure, passive_parts
from dendrotune_desktop.plots.search import FitnessFigure, FrontFigure, Moment, has_trade_offs
from dendrotune_desktop.plots.traces import LanesFigure, TimeCoursesFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.views.pages.measuring import moment_of
from dendrotune_desktop.views.pages.verdict import SolutionTables, VerdictStrip
from dendrotune_desktop.widgets.controls import (
    ComboBox,
    add_command,
    button,
    plain_tip,
)
from dendrotune_desktop.widgets.layout import column, splitter
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.turns import NextTurn
from dendrotune_desktop.wording import numbered_name

_INVITATION = "Click a member to make it the solution and validate it."
_SHARES: dict[type[Figure[Any]], int] = {
    CellFigure: 2200,
    RecordedFigure: 4200,
    TimeCoursesFigure: 4600,
    LanesFigure: 3200,
    AttenuationFigure: 3600,
    FiringFigure: 1,
    DendriteFigure: 1,
}
"""Of the result's width, for those that are shown."""


class FrontView(PlotView[Run]):
    """Plots the shown run's Pareto front, and is hidden if it has none."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.services, FrontFigure, caption=False)
        self._session = session
        add_command(self, "Choose the Next Member", partial(self._choose_neighbour, 1))
        add_command(self, "Choose the Previous Member", partial(self._choose_neighbour, -1))
        self.built.connect(self._watch_mouse)
        self.hide()

    def show_run(self, run: Run | None) -> None:
        self.setVisible(has_trade_offs(run))
        self.show_data(run if has_trade_offs(run) else None)

    def _watch_mouse(self) -> None:
        assert self.figure is not None
        scene = self.figure.widget.scene()
        scene.sigMouseMoved.connect(self._describe)
        scene.sigMouseClicked.connect(self._click)

    def _member_at(self, position: QPointF) -> int | None:
        return self.figure.member_at(position) if isinstance(self.figure, FrontFigure) else None

    def _describe(self, position: QPointF) -> None:
        lines = [_INVITATION]
        if self.data and (number := self._member_at(position)) is not None:
            errors = self.data.front[number].errors.items()
            lines[:0] = [f"Member {number}", *(f"{name}: {x:.2f} %" for name, x in errors)]
        self.setToolTip(plain_tip("\n".join(lines)))

    def _click(self, event: Any) -> None:
        number = self._member_at(event.scenePos())
        if self.data and number is not None and event.button() == Qt.MouseButton.LeftButton:
            self._choose(self.data, number)

    def _choose_neighbour(self, offset: int) -> None:
        if run := self.data:
            self._choose(run, ((run.chosen or 0) + offset) % len(run.front))

    def _choose(self, run: Run, number: int) -> None:
        session = self._session
        if obstacle := session.obstacles.measure(run):
            session.messages.say(obstacle)
            return
        session.results.select_step(len(run.generations) - 1)
        again = partial(self._choose, run, number)
        session.jobs.start(MemberSpec(run, number, in_place=True), session.results.show, again)


class ResultPage(QWidget):
    """Shows the run at the selected step, or only the target while there is no run."""

    def __init__(self, session: Session) -> None:
        super().__init__(autoFillBackground=True)
        self._session, services = session, session.services
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.views: dict[type[Figure[Any]], PlotView[Any]] = {
            kind: PlotView(services, kind, caption=False) for kind in _SHARES
        }
        self.fitness = PlotView(services, FitnessFigure, caption=False)
        self.genes = PlotView(services, GenesFigure, caption=False)
        self.front = FrontView(session)
        self.site = ComboBox("Input whose EPSPs are shown")
        self.site.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.tables = SolutionTables()
        self.as_tables = button("Tables", self._show_response, "Parameters, features and notes")
        self.as_tables.setCheckable(True)
        self.verdict = VerdictStrip(session, self.site, self.as_tables)
        self._spiking = LatestTask(services.tasks, services.messages.report)
        self._listed: tuple[dict[int, str], int] | None = None
        self._listed_for: Experiment | None = None
        for each in (self.tables, *self.views.values()):
            each.hide()
        self._plots = splitter({self.views[kind]: x for kind, x in _SHARES.items()})
        self._shown_kinds: list[type[Figure[Any]]] = []
        self.upper = QWidget()
        column(self.verdict, self._plots, self.tables, parent=self.upper).setSpacing(0)
        search = splitter({self.front: 3000, self.fitness: 3400, self.genes: 6600})
        column(splitter({self.upper: 7700, search: 2300}, vertical=True), parent=self)
        self._next_turn = NextTurn(self, self._catch_up)
        self._is_stale = True
        self.site.activated.connect(self._show_response)
        self.views[CellFigure].built.connect(self._watch_the_cell)
        session.drawn.pointed.connect(self._choose_input)
        session.results.run_changed.connect(self._follow)
        session.document.changed.connect(self._follow)
        session.appearance.changed.connect(self._follow)

    def showEvent(self, event: QShowEvent) -> None:
        self._next_turn.start()

    def _follow(self) -> None:
        self._is_stale = True
        self._next_turn.start()

    def _catch_up(self) -> None:
        if self.isVisible() and self._is_stale:
            self._is_stale, results = False, self._session.results
            self._show_response()
            self.front.show_run(results.run)
            for view in (self.fitness, self.genes):
                view.show_in_turn(moment_of(results))

    def _watch_the_cell(self) -> None:
        figure = self.views[CellFigure].figure
        assert isinstance(figure, CellFigure)

        def point(click: Any) -> None:
            if (site := figure.site_at(click.scenePos())) is not None:
                self._session.drawn.pointed.emit(site)

        figure.widget.scene().sigMouseClicked.connect(point)

    def _choose_input(self, site: int) -> None:
        if self.site.findData(site) >= 0 and site != self.site.currentData():
            self.site.select(site)
            self._follow()

    def _show_response(self) -> None:
        session = self._session
        moment = moment_of(session.results) or Moment(_empty_run(session.document.experiment), 0)
        run, step, _ = moment
        self._list_inputs(run.experiment)
        self.as_tables.setVisible(session.results.run is not None)
        has_tables = self.as_tables.isChecked() and session.results.run is not None
        self._plots.setVisible(not has_tables)
        self.tables.setVisible(has_tables)
        if has_tables:
            self.tables.show_run(run, step, self.site.currentData(), session.appearance.units)
        elif run.experiment.target.aim.fires:
            view = self.views[DendriteFigure if run.experiment.assays else FiringFigure]
            if view.kind not in self._shown_kinds:
                self._show_parts([Part(view.kind, None)])
            self._spiking.run(partial(spiking_of, run, step), view.show_data)
        else:
            self._show_parts(passive_parts(moment, self.site.currentData()))

    def _show_parts(self, parts: list[Part]) -> None:
        if (kinds := [each.kind for each in parts]) != self._shown_kinds:
            self._shown_kinds = kinds
            for kind, view in self.views.items():
                view.setVisible(kind in kinds)
            self._plots.setSizes(list(_SHARES.values()))
        for kind, data in parts:
            self.views[kind].show_in_turn(data)

    def _list_inputs(self, experiment: Experiment) -> None:
        """Lists the experiment's inputs. While they stay the same, so does the user's choice."""
        if experiment is self._listed_for:
            return
        self._listed_for = experiment
        names = {site: numbered_name(experiment.neuron, site) for site in experiment.inputs}
        if (listed := (names, shown_input(experiment))) != self._listed:
            self._listed = listed
            self.site.set_items({f"Input at {name}": site for site, name in names.items()})
            self.site.select(shown_input(experiment))
            self.site.setVisible(len(names) > 1)
            self.site.setToolTip("Or click a compartment")


def _empty_run(experiment: Experiment) -> Run:
    """A run without measurements, so that the plots show only the target."""
    return Run(experiment=experiment, backend=BackendInfo("", True), status="stopped")
