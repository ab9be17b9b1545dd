"""Look at the neuron: set DACs, and measure its EPSPs on an oscilloscope."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QGridLayout, QSplitter, QWidget

from dendrotune.jobs.specs import RecordSpec
from dendrotune.jobs.spot_checks import with_recording_as_target
from dendrotune.neuron.kinds import KINDS
from dendrotune.results import Recording
from dendrotune_desktop.pages.measuring import OTHER_VALUES, SolutionPage
from dendrotune_desktop.pages.traces.cursors import CursorReadings
from dendrotune_desktop.pages.traces.probes import Probes
from dendrotune_desktop.pages.traces.screen import Screen
from dendrotune_desktop.pages.traces.shape_table import ShapeTable
from dendrotune_desktop.plots.traces import ShownRecording
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.why_not import BUSY
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.widgets.controls import (
    CheckBox,
    ComboBox,
    Label,
    Slider,
    SpinBox,
    button,
    enable_unless,
)
from dendrotune_desktop.widgets.layout import column, row, splitter
from dendrotune_desktop.wording.names import numbered_name


class TracesPage(SolutionPage):
    """Records the EPSPs at the drawn DAC values. On an instant back end they follow each edit."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Measure")
        self.probes = Probes(self, session.services.appearance)
        self.view = Screen(session.services, self.probes)
        self.shapes = ShapeTable(self.probes, session.services.appearance)
        self.cursors = CursorReadings(self.probes)
        self.probes.selection_changed.connect(self._draw)
        self.recording: Recording | None = None
        self._kept: Recording | None = None
        self._following = LatestTask(session.tasks, session.messages.report)
        self._recorded_for: tuple[object, ...] = ()

        self.site = ComboBox("Input site")
        self.site.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.site.activated.connect(
            lambda site: session.document.enter("neuron.input_site", site, "input site")
        )
        self.trials = CheckBox("Single trials")
        self.trials.toggled.connect(self._draw)
        self.target = CheckBox("Target")
        self.target.setChecked(True)
        self.target.toggled.connect(self._draw)
        self.keep = button("Keep", self._keep, "Keep this curve for comparison")
        self.keep.setCheckable(True)
        self.use = button(
            "Use as Target", self._use_as_target, "Take these amplitudes as the target"
        )
        self.rows: dict[str, tuple[Label, Slider, SpinBox]] = {}
        controls = row(self.start_button, "Input at", self.site, self.target, self.trials)
        controls.addWidget(self.cost, 1)
        controls.addLayout(row(self.keep, self.use))
        column(
            controls, self._sliders(), self.notices, self._oscilloscope(), parent=self, margin=6
        ).setStretch(3, 1)
        session.drawn.changed.connect(self.refresh)

    def _sliders(self) -> QGridLayout:
        """Makes a slider and a field for each kind of parameter, which set all its DACs."""
        grid = QGridLayout()
        for number, kind in enumerate(KINDS.values()):
            name = f"All {kind.name}s"
            slider, box = Slider(name, kind.highest), SpinBox(name, 0, kind.highest)
            slider.setPageStep((kind.highest + 2) // 16)
            self.rows[kind.name] = Label(name), slider, box
            for place, widget in enumerate(self.rows[kind.name]):
                grid.addWidget(widget, number // 3, 3 * (number % 3) + place)
            slider.valueChanged.connect(partial(self._set_all, kind.name))
            box.valueChanged.connect(partial(self._set_all, kind.name))
        return grid

    def _oscilloscope(self) -> QSplitter:
        readings = QWidget()
        column(row(self.shapes, self.cursors), parent=readings)
        both = splitter({self.view: 300, readings: 132}, vertical=True)
        both.setStretchFactor(0, 1)
        return both

    def spec(self) -> RecordSpec:
        # Each look has noise of its own, whatever seed the search has.
        experiment = self.session.document.experiment.edited({"search.seed": None})
        return RecordSpec(experiment, self.point())

    def receive(self, snapshot: Recording) -> None:
        if snapshot.amplitudes is not None:
            self.recording = snapshot
            self.displacement.tell(snapshot.displacement)
            self.probes.measure(self._with_target(snapshot))
            self._draw()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        self._show_input()
        self._show_sliders()
        self._follow_target()
        self._enable()
        readiness = self.session.readiness
        if not readiness.instant or readiness.obstacle:
            super().refresh()
            return
        enable_unless(self.start_button, BUSY if readiness.busy else "")
        self.cost.clear()
        self.outdated.hide()
        self.elsewhere.hide()
        self._follow_edits()

    def _show_input(self) -> None:
        neuron = self.session.document.experiment.neuron
        sites = {numbered_name(neuron, site): site for site in range(neuron.compartments)}
        if list(sites) != [self.site.itemText(site) for site in range(self.site.count())]:
            self.site.set_items(sites)
        self.site.setCurrentIndex(neuron.input_site)

    def _show_sliders(self) -> None:
        space = self.session.document.experiment.neuron.space
        blocks = {kind.name: space.blocks[kind.name] for kind in space.kinds_in_use}
        for kind, (label, slider, box) in self.rows.items():
            for widget in (label, slider, box):
                widget.setVisible(kind in blocks)
            if kind in blocks and not slider.isSliderDown():
                with QSignalBlocker(slider):
                    slider.setValue(round(self.session.drawn.settings[blocks[kind]].mean()))
            box.show_value(slider.value())

    def difference(self) -> str:
        shown = self.recording
        moved = (
            shown is not None and shown.settings.tolist() != self.session.drawn.settings.tolist()
        )
        return self.differs(shown, with_target=False) or (OTHER_VALUES if moved else "")

    def _follow_edits(self) -> None:
        """Measures anew if anything has changed that the traces depend on."""
        session, experiment = self.session, self.session.document.experiment
        choice = session.backend.choice
        wanted = (
            experiment.neuron,
            experiment.protocol,
            experiment.target,
            choice,
            session.drawn.settings.tolist(),
            session.drawn.modes,
        )
        if wanted != self._recorded_for:
            self._recorded_for = wanted
            spec = self.spec()
            # An instant back end occupies no device, so this need not wait for its turn.
            self._following.run(lambda: spec.build(choice).result(), self.receive)

    def _set_all(self, kind: str, value: int) -> None:
        space, drawn = self.session.document.experiment.neuron.space, self.session.drawn
        settings = drawn.settings.copy()
        settings[space.blocks[kind]] = value
        drawn.set_settings(space.within_ranges(settings))

    def _keep(self) -> None:
        self._kept = self.recording if self.keep.isChecked() else None
        self._draw()

    def _use_as_target(self) -> None:
        session, recording = self.session, self.recording
        if recording:
            change = partial(with_recording_as_target, recording=recording)
            if session.messages.attempt(lambda: session.document.apply(change, "Use as target")):
                session.messages.say("The shown amplitudes are now the target")

    def _enable(self) -> None:
        space = self.session.document.experiment.neuron.space
        has_target = self.probes.shapes is not None and self.probes.shapes.has_target
        obstacle = "" if has_target else self._why_no_target()
        enable_unless(self.target, obstacle, "Lay the target under the traces")
        obstacle = "" if self.probes.has_traces else "Needs traces"
        enable_unless(self.trials, obstacle, "Show the trials behind each average")
        self.keep.setEnabled(self.recording is not None)
        self.use.setEnabled(
            self.recording is not None and self.recording.experiment.neuron.space.has_rows_of(space)
        )

    def _why_no_target(self) -> str:
        if self.recording is None:
            return "Nothing is measured yet"
        if self._with_target(self.recording).experiment.target.needs_measuring:
            return "The target is known once a run has measured its reference"
        return "The target has no EPSPs for this input"

    def _draw(self) -> None:
        self._enable()
        if shapes := self.probes.shapes:
            trials, target = self.trials.isChecked(), self.target.isChecked()
            self.view.show_data(
                ShownRecording(shapes.recording, self._kept, trials, target, self.probes.selected)
            )

    def _follow_target(self) -> None:
        recording, shapes = self.recording, self.probes.shapes
        if recording is None or shapes is None:
            return
        if self._with_target(recording).experiment is not shapes.recording.experiment:
            self.receive(recording)

    def _with_target(self, recording: Recording) -> Recording:
        """The recording with the shown run's target, since only a run measures a reference."""
        own, run = recording.experiment, self.session.results.run
        if run and own.target.needs_measuring and run.experiment.asks_the_same(own):
            return replace(recording, experiment=run.experiment)
        return recording
