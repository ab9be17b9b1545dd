"""The live search: fitness, attenuation and the DAC values."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.fitness import FitnessFigure, Moment
from dendrotune_desktop.plots.genes import GenesFigure
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import column
from dendrotune_desktop.widgets.plot_view import PlotView


def moment_of(results: ShownResults) -> Moment | None:
    return Moment(results.run, results.step, results.others) if results.run else None


class SearchPage(QWidget):
    def __init__(self, results: ShownResults, services: Services) -> None:
        super().__init__()
        self._results = results
        self.fitness = PlotView(services, FitnessFigure, caption=False)
        self.attenuation = PlotView(services, AttenuationFigure, caption=False)
        self.genes = PlotView(services, GenesFigure, caption=False)
        top, both = QSplitter(), QSplitter(Qt.Orientation.Vertical)
        for splitter, parts, sizes in (
            (top, (self.fitness, self.attenuation), [1000, 1000]),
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
        for view in (self.fitness, self.attenuation, self.genes):
            view.show_data(moment_of(self._results))
