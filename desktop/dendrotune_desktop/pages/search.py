"""The live search: fitness, the response beside its target, and the DAC values."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from dendrotune.experiment import Experiment
from dendrotune.observe.observation import TRACE
from dendrotune.report.responses import shown_input
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.fitness import FitnessFigure, Moment
from dendrotune_desktop.plots.genes import GenesFigure
from dendrotune_desktop.plots.time_courses import Courses, TimeCoursesFigure
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import ComboBox, Label, column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording import numbered_name, two_errors


def moment_of(results: ShownResults) -> Moment | None:
    return Moment(results.run, results.step, results.others) if results.run else None


class SearchPage(QWidget):
    def __init__(self, results: ShownResults, services: Services) -> None:
        super().__init__()
        self._results = results
        self.fitness = PlotView(services, FitnessFigure, caption=False)
        self.attenuation = PlotView(services, AttenuationFigure, caption=False)
        self.genes = PlotView(services, GenesFigure)
        self.courses = PlotView(services, TimeCoursesFigure, caption=False)
        self.shown = ComboBox(
            "Response",
            {view.kind.name: view.kind.name for view in (self.attenuation, self.courses)},
        )
        self.site = ComboBox("Input of the time courses")
        self.site.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.errors = Label(wrap=True)
        self._choices, response, views = QWidget(), QWidget(), QStackedWidget()
        self._offered: tuple[bool, dict[int, str], int] | None = None
        for view in (self.attenuation, self.courses):
            views.addWidget(view)
        self.shown.currentIndexChanged.connect(views.setCurrentIndex)
        self.shown.currentIndexChanged.connect(self.site.setEnabled)
        self.site.setEnabled(False)
        self.site.activated.connect(self._refresh)
        column(row(self.shown, self.site, None), self.errors, parent=self._choices, margin=2)
        column(self._choices, views, parent=response).setSpacing(0)
        top, both = QSplitter(), QSplitter(Qt.Orientation.Vertical)
        for splitter, parts, sizes in (
            (top, (self.fitness, response), [1000, 1000]),
            (both, (top, self.genes), [1150, 850]),
        ):
            for part in parts:
                splitter.addWidget(part)
            splitter.setSizes(sizes)
            splitter.setChildrenCollapsible(False)
        column(both, parent=self)
        self._results.run_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        moment = moment_of(self._results)
        self._offer(moment.run.experiment if moment else None)
        self.errors.tell(two_errors(moment.run) if moment else "")
        for view in (self.fitness, self.attenuation, self.genes):
            view.show_data(moment)
        site = self.site.currentData()
        self.courses.show_data(Courses(moment, site) if moment and site is not None else None)

    def _offer(self, experiment: Experiment | None) -> None:
        """The time courses come first where they are matched; the user's choice outlasts a run."""
        offered = None
        if experiment and experiment.wanted.traces is not None:
            is_matched = TRACE in experiment.target.needed_features
            names = {site: numbered_name(experiment.neuron, site) for site in experiment.inputs}
            offered = is_matched, names, shown_input(experiment)
        self._choices.setVisible(offered is not None)
        if offered != self._offered:
            self._offered = offered
            is_matched, names, first = offered or (False, {}, 0)
            self.site.clear()
            for site, name in names.items():
                self.site.addItem(f"Input {name}", site)
            self.site.select(first)
            self.shown.setCurrentIndex(int(is_matched))
