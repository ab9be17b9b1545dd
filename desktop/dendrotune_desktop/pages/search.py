"""The live search: fitness, attenuation and the DAC values."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.fitness import FitnessFigure, Moment
from dendrotune_desktop.plots.genes import GenesFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import column
from dendrotune_desktop.widgets.plot_view import PlotView


def moment_of(session: Session) -> Moment | None:
    return Moment(session.run, session.step, session.others) if session.run else None


class SearchPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.fitness = PlotView(session, FitnessFigure, caption=False)
        self.attenuation = PlotView(session, AttenuationFigure, caption=False)
        self.genes = PlotView(session, GenesFigure, caption=False)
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
        session.run_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for view in (self.fitness, self.attenuation, self.genes):
            view.show_data(moment_of(self._session))
