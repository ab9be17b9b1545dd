"""The stage: the neuron beside its EPSPs and the wanted ones, over the fitness and the bars."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from dendrotune.experiment import Experiment
from dendrotune.report.comparison import comparison
from dendrotune.report.responses import shown_input
from dendrotune.results import BackendInfo, Run
from dendrotune_desktop.pages.moment import moment_of
from dendrotune_desktop.pages.result.neuron import NeuronPanel
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.fitness import FitnessFigure
from dendrotune_desktop.plots.genes import GenesFigure
from dendrotune_desktop.plots.moment import Moment
from dendrotune_desktop.plots.time_courses import Courses, TimeCoursesFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import CheckBox, ComboBox, column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording.names import numbered_name


class ResultPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, services = session, session.services
        self.neuron = NeuronPanel(session.document, session.drawn, session.backend, services)
        self.courses = PlotView(services, TimeCoursesFigure, caption=False)
        self.attenuation = PlotView(services, AttenuationFigure, caption=False)
        self.fitness = PlotView(services, FitnessFigure, caption=False)
        self.genes = PlotView(services, GenesFigure, caption=False)
        self.shown = ComboBox("Show the EPSPs as", {"Traces": True, "Peaks": False})
        self.site = ComboBox("Input whose EPSPs are shown")
        self.site.setSizeAdjustPolicy(
            ComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.site.setMinimumContentsLength(12)
        self.close_up = CheckBox("Zoom bars")
        self.close_up.setToolTip("Show only the span in which the values differ")
        self._prefers_traces = True
        self._offered: tuple[dict[int, str], int] | None = None
        self._offered_for: Experiment | None = None
        self._views = QStackedWidget()
        self._lay_out()
        # Each row of plots gets a turn of the event loop of its own, so that no turn is long.
        upper, lower = self._turns = tuple(
            QTimer(self, singleShot=True, interval=1) for _ in range(2)
        )
        upper.timeout.connect(self._show_response)
        upper.timeout.connect(lower.start)
        lower.timeout.connect(self._show_search)
        self.shown.activated.connect(self._choose_view)
        self.site.activated.connect(self._show_response)
        self.close_up.toggled.connect(self._show_search)
        self.neuron.canvas.pointed.connect(self._choose_input)
        session.results.run_changed.connect(upper.start)
        session.document.changed.connect(upper.start)

    def showEvent(self, event: QShowEvent) -> None:
        self._turns[0].start()

    def _lay_out(self) -> None:
        response = QWidget(autoFillBackground=True)
        response.setBackgroundRole(QPalette.ColorRole.Base)
        for view in (self.courses, self.attenuation):
            self._views.addWidget(view)
        choices = row(self.shown, self.site, None)
        choices.setContentsMargins(6, 6, 6, 0)
        layout = column(choices, self._views, parent=response)
        layout.setSpacing(0)
        layout.setStretch(1, 1)
        top, bottom, both = QSplitter(), QSplitter(), QSplitter(Qt.Orientation.Vertical)
        for splitter, parts, sizes in (
            (top, (self.neuron, response), [4800, 5200]),
            (bottom, (self.fitness, self.genes), [4200, 5800]),
            (both, (top, bottom), [6300, 3700]),
        ):
            for part in parts:
                splitter.addWidget(part)
            splitter.setSizes(sizes)
            splitter.setChildrenCollapsible(False)
        column(both, parent=self)

    def _choose_view(self) -> None:
        self._prefers_traces = self.shown.currentData()
        self._show_response()

    def _choose_input(self, site: int) -> None:
        if self.site.findData(site) >= 0 and site != self.site.currentData():
            self.site.select(site)
            self._show_response()

    def _show_response(self) -> None:
        if not self.isVisible():
            return
        edited = self._session.document.experiment
        moment = moment_of(self._session.results) or Moment(_not_begun(edited), 0)
        run = moment.run
        self._offer_inputs(run.experiment)
        site = self.site.currentData()
        pair = comparison(run, moment.step, site)
        shows_traces = self._prefers_traces and pair.has_traces
        self.shown.select(shows_traces)
        self.shown.setEnabled(pair.has_traces)
        self.shown.setToolTip("" if pair.has_traces else "No traces are known here yet")
        self._views.setCurrentWidget(self.courses if shows_traces else self.attenuation)
        self.courses.show_data(Courses(moment, site, pair))
        self.attenuation.show_data(moment)
        is_drawn = run.experiment.neuron.tree == edited.neuron.tree
        self.neuron.canvas.show_epsps(
            pair if is_drawn and not pair.is_empty else None, site if is_drawn else None
        )

    def _show_search(self) -> None:
        moment = moment_of(self._session.results)
        self.fitness.show_data(moment)
        self.genes.show_data(moment and moment._replace(close_up=self.close_up.isChecked()))

    def _offer_inputs(self, experiment: Experiment) -> None:
        """The user's choice outlasts a run."""
        if experiment is self._offered_for:
            return
        self._offered_for = experiment
        names = {site: numbered_name(experiment.neuron, site) for site in experiment.inputs}
        if (offered := (names, shown_input(experiment))) != self._offered:
            self._offered = offered
            self.site.clear()
            for site, name in names.items():
                self.site.addItem(f"Input at {name}", site)
            self.site.select(offered[1])
            self.site.setEnabled(len(names) > 1)
            self.site.setToolTip(
                "Or click a compartment" if len(names) > 1 else "The target has only this input"
            )


def _not_begun(experiment: Experiment) -> Run:
    """With nothing measured, the plots show only what is wanted, and name no back end."""
    return Run(experiment=experiment, backend=BackendInfo("", True), status="stopped")
