"""The sweep over leak and coupling, with the search moving across it."""

from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, Qt

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.jobs.specs import SweepSpec
from dendrotune.jobs.sweep import PAPER_STEPS
from dendrotune.results import Sweep
from dendrotune_desktop.pages.measuring import SolutionPage
from dendrotune_desktop.pages.moment import moment_of
from dendrotune_desktop.plots.landscape import Landscape, LandscapeFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import Label, SpinBox
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView

_INVITATION = "Point at a map to read it; click to see that point's traces."


class LandscapePage(SolutionPage):
    """Sweeps the grid, and reads out or loads the point under the pointer."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Sweep")
        self.view = PlotView(session.services, LandscapeFigure)
        self.steps = SpinBox("Grid steps", 2, limits.GRID_STEPS, PAPER_STEPS)
        self.steps.valueChanged.connect(self.refresh)
        self.readout = Label(wrap=True)
        controls = row(self.start_button, "Steps", self.steps)
        controls.addWidget(self.cost, 1)
        column(controls, self.notices, self.view, self.readout, parent=self, margin=6).setStretch(
            2, 1
        )
        self.view.built.connect(self._watch_mouse)
        for changed in (session.results.sweep_changed, session.results.run_changed):
            changed.connect(self._draw)
            changed.connect(self.refresh)
        self._draw()

    def spec(self) -> SweepSpec:
        point = self.point()
        experiment, around = self.session.document.experiment, point if point.solution else None
        return SweepSpec(experiment, self.steps.value(), point=around)

    def receive(self, snapshot: Sweep) -> None:
        self.session.results.show(snapshot)
        self.displacement.tell(snapshot.displacement)

    def difference(self) -> str:
        return self.differs(self.session.results.sweep)

    def _draw(self) -> None:
        results = self.session.results
        if results.sweep:
            self.readout.setText(self.readout.text() or _INVITATION)
            moment = moment_of(results) if results.run and results.run.generations else None
            self.view.show_data(Landscape(results.sweep, moment, results.earlier))

    def _watch_mouse(self) -> None:
        assert self.view.figure is not None
        scene = self.view.figure.widget.scene()
        scene.sigMouseMoved.connect(self._read_out)
        scene.sigMouseClicked.connect(self._load_point)

    def _reading(self, position: QPointF) -> tuple[int, int, Floats] | None:
        figure = self.view.figure
        assert isinstance(figure, LandscapeFigure)
        for panel in figure.panels:
            if panel.view.sceneBoundingRect().contains(position):
                point = panel.view.mapSceneToView(position)
                return figure.reading_at(point.x(), point.y())
        return None

    def _read_out(self, position: QPointF) -> None:
        text = _INVITATION if self.view.data else ""
        if reading := self._reading(position):
            leak, coupling, found = reading
            assert isinstance(self.view.figure, LandscapeFigure)
            is_known = np.isfinite(found).any()
            values = self.view.figure.reading_in_words(found) if is_known else "not measured"
            text = f"Leak {leak}, coupling {coupling}: {values}"
        self.readout.setText(text)

    def _load_point(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (
            reading := self._reading(event.scenePos())
        ):
            assert self.view.data is not None
            self.session.drawn.take_from(self.view.data.sweep, *reading[:2])
            self.session.navigation.show_page("Traces")
