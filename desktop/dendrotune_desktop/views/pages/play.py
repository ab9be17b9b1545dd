"""The Play page: give the solution an input, a pair or a step, and see it answer."""

from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker

from dendrotune.jobs.play import Gesture, model_response
from dendrotune.jobs.stimulate import StimulateSpec, Worths
from dendrotune.results import Run
from dendrotune.storage.stimulation import Stimulation
from dendrotune_desktop.plots.play import Played, PlayFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.views.pages.measuring import MeasuringPage
from dendrotune_desktop.widgets.controls import ComboBox, DecimalBox, Label, confirm, enable_unless
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording import chip_time_text, numbered_name

_SHAPES = {"One input": "input", "A pair of inputs": "pair", "A step of current": "step"}
_REACH = 2.5
"""Times the usual current."""


class PlayPage(MeasuringPage):
    """On an instant back end the response follows each change. Any other waits for Send."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Send")
        self.view = PlotView(session.services, PlayFigure)
        self.shape = ComboBox("Stimulus", _SHAPES)
        self.sites = ComboBox("Site of the input"), ComboBox("Site of the second input")
        self.pa, self.later, self._later = DecimalBox("Current"), DecimalBox("Time"), Label()
        self.pa.setRange(-1e6, 1e6)
        self._run: Run | None = None
        self._usual: Gesture | None = None
        self._worths: Worths = {}
        self._following = LatestTask(session.tasks, session.messages.report)
        for box in (self.shape, *self.sites):
            box.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
            box.activated.connect(self._start_afresh)
        for field, unit in ((self.pa, " pA"), (self.later, " ms")):
            field.setSuffix(unit)
            field.setDecimals(1)
            field.valueChanged.connect(self._play)
        parts = self.shape, "at", *self.sites, self.pa, self._later, self.later, self.start_button
        controls = row(*parts)
        controls.addWidget(self.cost, 1)
        column(controls, self.view, parent=self, margin=6).setStretch(1, 1)
        self.view.built.connect(self._watch_handle)
        session.drawn.pointed.connect(self._point_at)
        session.results.run_changed.connect(self.refresh)

    @property
    def gesture(self) -> Gesture:
        assert self._usual is not None
        return self._usual._replace(pa=self.pa.value(), later_ms=self.later.value())

    def spec(self) -> StimulateSpec:
        assert self._run is not None
        return StimulateSpec(self._run, self.gesture.protocol, None, True, self._worths)

    def start(self) -> None:
        question = f"Send this to the chip? It takes {chip_time_text(self.expected())}."
        if not self.session.readiness.backend.real_chip or confirm(self, "Chip Time", question):
            super().start()

    def receive(self, snapshot: Stimulation) -> None:
        if snapshot.spikes_ms and self._usual:
            work = partial(_with_model, self._played, snapshot)
            self._following.run(work, self.view.show_data)

    def difference(self) -> str:
        return ""

    def refresh(self) -> None:
        if not self.isVisible():
            return
        run = self.session.results.run
        obstacle = self.session.obstacles.measure(run)
        for control in (self.shape, *self.sites, self.pa, self.later, self.start_button):
            enable_unless(control, obstacle)
        self.cost.setText(obstacle or "Click a compartment, or drag the stimulus by its dot.")
        if run is None or (obstacle and run is not self._run):
            self._run = self._usual = None
            self.view.show_data(None)
        elif run is not self._run:
            self._run, self._worths, neuron = run, {}, run.experiment.neuron
            names = {numbered_name(neuron, at): at for at in range(neuron.compartments)}
            for box in self.sites:
                box.set_items(names)
                box.select(neuron.input_site)
            self._start_afresh()

    def _point_at(self, site: int) -> None:
        """A pair keeps its first input, and takes the second from the click."""
        if self.isVisible() and self._run and self.shape.isEnabled():
            self.sites[self.shape.currentData() == "pair"].select(site)
            self._start_afresh()

    def _start_afresh(self) -> None:
        assert self._run is not None
        shape, (first, second) = self.shape.currentData(), self.sites
        sites = first.currentData(), second.currentData()
        self._usual = usual = Gesture.usual(self._run, shape, sites)
        second.setVisible(shape == "pair")
        self._later.tell({"pair": "apart by", "step": "for"}.get(shape, ""))
        self.later.setVisible(shape != "input")
        with QSignalBlocker(self.later):
            earliest = -usual.onset_ms if shape == "pair" else 0
            self.later.setRange(earliest, usual.duration_ms - usual.onset_ms)
        self.pa.setSingleStep(usual.pa / 10)
        self._enter(usual.pa, usual.later_ms)

    def _watch_handle(self) -> None:
        assert isinstance(self.view.figure, PlayFigure)
        self.view.figure.handle.sigPositionChanged.connect(self._follow_handle)

    def _follow_handle(self, handle: Any) -> None:
        if handle.moving and self._usual and self.shape.isEnabled():
            self._enter(handle.pos().y(), handle.pos().x() - self._usual.onset_ms)

    def _enter(self, pa: float, later_ms: float) -> None:
        with QSignalBlocker(self.pa), QSignalBlocker(self.later):
            self.pa.setValue(pa)
            self.later.setValue(later_ms)
        self._play()

    @property
    def _played(self) -> Played:
        assert self._usual is not None
        return Played(self.gesture, _REACH * self._usual.pa)

    def _play(self) -> None:
        if not self.session.readiness.instant:
            self.view.show_data(self._played)
            return
        played, spec, choice = self._played, self.spec(), self.session.backend.choice
        self._following.run(
            lambda: _with_model(played, spec.build(choice).result()), self.view.show_data
        )


def _with_model(played: Played, response: Stimulation) -> Played:
    return played._replace(response=response, model=model_response(response))
