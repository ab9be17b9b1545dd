"""The Result page: the neuron, its EPSPs or spikes, the search's progress and its Pareto front."""

from functools import partial
from typing import Any

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QHideEvent, QPalette, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from dendrotune.experiment import Experiment
from dendrotune.jobs.tuning.front import MemberSpec
from dendrotune.report.responses import comparison, shown_input
from dendrotune.report.spikes import Spiking, spiking_of
from dendrotune.results import BackendInfo, Run
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.firing import BarrageFigure, StepsFigure, TrialsFigure
from dendrotune_desktop.plots.genes import GenesFigure
from dendrotune_desktop.plots.search import FitnessFigure, FrontFigure, Moment, has_trade_offs
from dendrotune_desktop.plots.traces import Courses, TimeCoursesFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.views.pages.measuring import moment_of
from dendrotune_desktop.views.pages.neuron import NeuronPanel
from dendrotune_desktop.widgets.controls import (
    CheckBox,
    ComboBox,
    add_command,
    enable_unless,
    plain_tip,
)
from dendrotune_desktop.widgets.layout import column, row, splitter
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.turns import NextTurn
from dendrotune_desktop.wording import numbered_name

_INVITATION = "Click a member to make it the solution and validate it."
_LOWER = {"Steps of current": "steps", "Search": "search", "Steps and search": "steps and search"}
_LOWER_OF_A_DENDRITE = {"Curves": "trials", "Curves and search": "trials and search"}
_ROOM_FOR_THREE_ROWS = 680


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
        super().__init__()
        self._session, services = session, session.services
        self.neuron = NeuronPanel(session.document, session.drawn, session.backend, services)
        self.courses = PlotView(services, TimeCoursesFigure, caption=False)
        self.attenuation = PlotView(services, AttenuationFigure, caption=False)
        self.barrage = PlotView(services, BarrageFigure, caption=False)
        self.steps = PlotView(services, StepsFigure, caption=False)
        self.trials = PlotView(services, TrialsFigure, caption=False)
        self.lower_plots = ComboBox("What the lower plots show", dict(_LOWER))
        self.lower_plots.setToolTip(self.lower_plots.accessibleName())
        self._chosen_lower = ""
        self.fires = False
        """Whether what is shown is a neuron that fires."""
        self._has_trials = False
        self._spiking = LatestTask(services.tasks, services.messages.report)
        self.fitness = PlotView(services, FitnessFigure, caption=False)
        self.genes = PlotView(services, GenesFigure, caption=False)
        self.front = FrontView(session)
        self.shown = ComboBox("Show the EPSPs as", {"Traces": True, "Peaks": False})
        self.site = ComboBox("Input whose EPSPs are shown")
        self.site.let_shrink(12)
        self.close_up = CheckBox("Zoom bars")
        self.close_up.setToolTip("Show only the span in which the values differ")
        self._prefers_traces = True
        self._listed: tuple[dict[int, str], int] | None = None
        self._listed_for: Experiment | None = None
        self._views = QStackedWidget()
        self._lay_out()
        # Each row of plots gets a turn of the event loop of its own, so that no turn is long.
        self._response_turn = NextTurn(self, self._catch_up)
        self._search_turn = NextTurn(self, self._show_search)
        self._is_response_stale = self._is_search_stale = True
        self.shown.activated.connect(self._choose_view)
        self.lower_plots.activated.connect(self._choose_lower)
        self.site.activated.connect(self._show_response)
        self.close_up.toggled.connect(self._show_search)
        self.neuron.canvas.pointed.connect(self._choose_input)
        session.results.run_changed.connect(self._follow_run)
        session.document.changed.connect(self._follow_document)

    def showEvent(self, event: QShowEvent) -> None:
        self._arrange()
        self._response_turn.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self.lower_plots.hide()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _follow_run(self) -> None:
        self._is_search_stale = True
        self._follow_document()

    def _follow_document(self) -> None:
        self._is_response_stale = True
        self._response_turn.start()

    def _catch_up(self) -> None:
        if not self.isVisible():
            return
        if self._is_response_stale:
            self._show_response()
        if self._is_search_stale:
            self._search_turn.start()

    def _lay_out(self) -> None:
        response = QWidget(autoFillBackground=True)
        response.setBackgroundRole(QPalette.ColorRole.Base)
        for view in (self.courses, self.attenuation, self.barrage):
            self._views.addWidget(view)
        choices = row(self.shown, self.site, None)
        choices.setContentsMargins(6, 6, 6, 0)
        layout = column(choices, self._views, parent=response)
        layout.setSpacing(0)
        layout.setStretch(1, 1)
        self._top = splitter({self.neuron: 1, response: 1})
        self._search = splitter({self.front: 1, self.fitness: 1, self.genes: 1})
        rows = self._top, self.trials, self.steps, self._search
        self._rows = splitter(dict.fromkeys(rows, 1), vertical=True)
        column(self._rows, parent=self)
        self.trials.hide()
        self._share_room()

    def _share_room(self) -> None:
        self._top.setSizes([2500, 7500] if self.fires else [4800, 5200])
        self._search.setSizes([3000, 3000, 7000] if self.fires else [5000, 4200, 5800])
        self._rows.setSizes([4700, 5300, 5300, 4300] if self.fires else [6300, 0, 0, 3700])

    def _arrange(self) -> None:
        """Shows the rows that apply. Unless the user has chosen, a low page has one lower row."""
        run, lower = self._session.results.run, "trials" if self._has_trials else "steps"
        if self.height() >= _ROOM_FOR_THREE_ROWS:
            lower += " and search"
        elif run and (run.status == "running" or has_trade_offs(run)):
            lower = "search"
        lower = (self._chosen_lower or lower) if self.fires else "search"
        self.lower_plots.select(lower)
        self.lower_plots.setVisible(self.fires and self.isVisible())
        for name, view in ("trials", self.trials), ("steps", self.steps), ("search", self._search):
            view.setVisible(name in lower)
        for choice in (self.shown, self.site):
            choice.setVisible(not self.fires)

    def _choose_lower(self) -> None:
        self._chosen_lower = self.lower_plots.currentData()
        self._arrange()

    def _choose_view(self) -> None:
        self._prefers_traces = self.shown.currentData()
        self._show_response()

    def _choose_input(self, site: int) -> None:
        if self.site.findData(site) >= 0 and site != self.site.currentData():
            self.site.select(site)
            self._show_response()

    def _show_response(self) -> None:
        self._is_response_stale = False
        edited = self._session.document.experiment
        moment = moment_of(self._session.results) or Moment(_empty_run(edited), 0)
        run = moment.run
        if run.experiment.target.aim.fires != self.fires:
            self.fires = not self.fires
            self._share_room()
            self._show_spiking(None)
        if bool(run.experiment.assays) != self._has_trials:
            self._has_trials, self._chosen_lower = not self._has_trials, ""
            self.lower_plots.set_items(
                _LOWER_OF_A_DENDRITE | _LOWER if self._has_trials else _LOWER
            )
        self._arrange()
        if self.fires:
            self._views.setCurrentWidget(self.barrage)
            self.neuron.canvas.show_epsps(None, None)
            self._spiking.run(partial(spiking_of, run, moment.step), self._show_spiking)
        else:
            self._show_epsps(moment, edited)

    def _show_spiking(self, spiking: Spiking | None) -> None:
        self.barrage.show_data(spiking)
        self.steps.show_data(spiking)
        self.trials.show_data(spiking)

    def _show_epsps(self, moment: Moment, edited: Experiment) -> None:
        run = moment.run
        self._list_inputs(run.experiment)
        site = self.site.currentData()
        pair = comparison(run, moment.step, site)
        shows_traces = self._prefers_traces and pair.has_traces
        self.shown.select(shows_traces)
        enable_unless(self.shown, "" if pair.has_traces else "No traces are known here yet")
        self._views.setCurrentWidget(self.courses if shows_traces else self.attenuation)
        self.courses.show_data(Courses(moment, site, pair))
        self.attenuation.show_data(moment)
        is_drawn = run.experiment.neuron.tree == edited.neuron.tree
        self.neuron.canvas.show_epsps(
            pair if is_drawn and not pair.is_empty else None, site if is_drawn else None
        )

    def _show_search(self) -> None:
        self._is_search_stale = False
        moment = moment_of(self._session.results)
        self.front.show_run(self._session.results.run)
        self.fitness.show_data(moment)
        self.genes.show_data(moment and moment._replace(close_up=self.close_up.isChecked()))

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
            obstacle = "" if len(names) > 1 else "The target has only this input"
            enable_unless(self.site, obstacle, "Or click a compartment")


def _empty_run(experiment: Experiment) -> Run:
    """A run without measurements, so that the plots show only the target."""
    return Run(experiment=experiment, backend=BackendInfo("", True), status="stopped")
