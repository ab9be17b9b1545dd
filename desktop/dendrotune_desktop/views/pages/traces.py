"""The Traces page: set DACs, and measure the EPSPs on the oscilloscope."""

import math
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QItemSelection, QSignalBlocker
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QGridLayout, QSplitter, QWidget

from dendrotune.jobs.specs import RecordSpec
from dendrotune.jobs.spot_checks import with_recording_as_target
from dendrotune.neuron.kinds import KINDS
from dendrotune.report.responses import READINGS, Shapes
from dendrotune.results import Recording
from dendrotune.units import Unit
from dendrotune_desktop.plots.axes import round_step
from dendrotune_desktop.plots.traces import ShownRecording
from dendrotune_desktop.state.readiness import BUSY
from dendrotune_desktop.state.services import Appearance
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.views.pages.measuring import OTHER_VALUES, SolutionPage
from dendrotune_desktop.views.pages.oscilloscope import (
    CURSORS,
    EARLIEST,
    KEYS,
    LATEST,
    NAMES,
    ScopeState,
    Screen,
)
from dendrotune_desktop.widgets.controls import (
    MUTED,
    CheckBox,
    ComboBox,
    DecimalBox,
    Label,
    Slider,
    SpinBox,
    button,
    enable_unless,
    wrapped_tip,
)
from dendrotune_desktop.widgets.layout import column, row, splitter
from dendrotune_desktop.widgets.listing import RIGHT
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording import number, numbered_name


class CursorReadings(QWidget):
    """Mirrors the two cursors as numbers, in the chosen units."""

    def __init__(self, probes: ScopeState) -> None:
        super().__init__()
        self._probes = probes
        self.times = [DecimalBox(f"Time of cursor {name}") for name in CURSORS]
        self.voltages = [Label() for _ in CURSORS]
        self.time_difference, self.voltage_difference = Label().bold(), Label().bold()
        self._title, self._time_unit, self._voltage_unit = (Label(tone=MUTED) for _ in range(3))
        for cursor, box in enumerate(self.times):
            box.valueChanged.connect(partial(self._enter, cursor))
        grid = QGridLayout(self)
        grid.setContentsMargins(8, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.addWidget(self._title, 0, 0, 1, 3)
        lines = (
            (Label(), self._time_unit, self._voltage_unit),
            *zip(map(Label, CURSORS), self.times, self.voltages, strict=True),
            (Label("B − A").bold(), self.time_difference, self.voltage_difference),
        )
        for line, widgets in enumerate(lines, start=1):
            for place, widget in enumerate(widgets):
                grid.addWidget(widget, line, place)
            widgets[2].setAlignment(RIGHT)
        for label in (self._time_unit, self.time_difference):
            label.setIndent(3)
        grid.setColumnMinimumWidth(2, self.fontMetrics().horizontalAdvance("ADC steps"))
        grid.setRowStretch(len(lines) + 1, 1)
        self.setToolTip(wrapped_tip(KEYS))
        for signal in (probes.measured, probes.selection_changed, probes.moved):
            signal.connect(self._refresh)
        self._refresh()

    def _enter(self, cursor: int, time: float) -> None:
        self._probes.move(cursor, time / self._probes.units.time.factor)

    def _refresh(self) -> None:
        probes, time, voltage = self._probes, self._probes.units.time, self._probes.units.voltage
        self.setEnabled(probes.has_traces)
        self._title.setText(
            f"Cursors on compartment {probes.selected}"
            if probes.has_traces
            else "Cursors need a trace"
        )
        self._time_unit.setText(time.name)
        self._voltage_unit.setText(voltage.name)
        decimals = _decimals(time)
        for cursor, box in enumerate(self.times):
            with QSignalBlocker(box):
                if box.maximum() != round(LATEST * time.factor, decimals):
                    box.setDecimals(decimals)
                    box.setRange(EARLIEST * time.factor, LATEST * time.factor)
                    box.setSingleStep(round_step(time.factor, 1))
                if box.value() != round(probes.times[cursor] * time.factor, decimals):
                    box.setValue(probes.times[cursor] * time.factor)
            self.voltages[cursor].setText(_text(probes.voltage(cursor), voltage))
        self.time_difference.setText(_text(probes.times[1] - probes.times[0], time))
        self.voltage_difference.setText(_text(probes.voltage(1) - probes.voltage(0), voltage))


def _decimals(unit: Unit) -> int:
    """How many decimals show a tenth of the chip's unit."""
    return max(0, 1 - math.floor(math.log10(unit.factor)))


def _text(value: float, unit: Unit) -> str:
    return f"{value * unit.factor:z.{_decimals(unit)}f}" if math.isfinite(value) else "–"


_MEANINGS = (
    "Select a compartment to mark these on its trace",
    "The highest voltage above rest. The target's is in brackets",
    "From 10 to 90 % of the peak. The target's is in brackets",
    "The time above half of the peak. The target's is in brackets",
    "How much later than at the input the peak comes. The target's is in brackets",
)


class ShapeTable(TextTable):
    """Lists the shape of each compartment's EPSP, and mirrors the selected trace."""

    def __init__(self, probes: ScopeState, appearance: Appearance) -> None:
        super().__init__("Shapes of the EPSPs")
        self._probes, self._appearance = probes, appearance
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.horizontalHeader().sectionPressed.disconnect()
        self.content.title_tips = _MEANINGS
        self.selectionModel().selectionChanged.connect(self._select)
        self.placeholder = "The shape of each EPSP will be listed here."
        appearance.changed.connect(self._follow_theme)
        self._follow_theme()
        probes.measured.connect(self._refresh)
        probes.selection_changed.connect(self._mirror_selection)
        self._refresh()

    def _refresh(self) -> None:
        shapes, units = self._probes.shapes, self._probes.units
        chosen = [units.voltage if each == "peak" else units.time for each in READINGS]
        beside = " (target)" if shapes and shapes.has_target else ""
        titles = [
            f"{NAMES[each]}\n{unit.name.removeprefix('ADC ')}{beside}"
            for each, unit in zip(READINGS, chosen, strict=True)
        ]
        rows = _rows(shapes, [unit.factor for unit in chosen]) if shapes else []
        self.show_rows(["Compartment\n", *titles], rows)
        self._mirror_selection()

    def _follow_theme(self) -> None:
        """Makes the selection grey, since its usual blue would swallow the first swatch."""
        palette, theme = QPalette(), self._appearance.theme
        palette.setColor(QPalette.ColorRole.Highlight, QColor(theme.faint))
        palette.setColor(QPalette.ColorRole.HighlightedText, QColor(theme.text))
        self.setPalette(palette)
        self.content.swatch = theme.series

    def _mirror_selection(self) -> None:
        if self.content.rows and not self.selectionModel().isRowSelected(self._probes.selected):
            self.selectRow(self._probes.selected)

    def _select(self, selected: QItemSelection) -> None:
        if selected.indexes():
            self._probes.select(selected.indexes()[0].row())


def _rows(shapes: Shapes, factors: list[float]) -> list[list[str]]:
    neuron = shapes.recording.experiment.neuron
    rows = [[numbered_name(neuron, each)] for each in range(neuron.compartments)]
    for reading, factor in zip(READINGS, factors, strict=True):
        found, wanted = ((x[reading] * factor).tolist() for x in (shapes.found, shapes.wanted))
        for cells, ours, theirs in zip(rows, found, wanted, strict=True):
            beside = f" ({number(theirs)})" if math.isfinite(theirs) else ""
            cells.append(number(ours) + beside)
    return rows


class TracesPage(SolutionPage):
    """Records the EPSPs at the drawn DAC values. On an instant back end they follow each edit."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Measure")
        self.probes = ScopeState(self, session.services.appearance)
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
        for index, kind in enumerate(KINDS.values()):
            name = f"All {kind.name}s"
            slider, box = Slider(name, kind.highest), SpinBox(name, 0, kind.highest)
            slider.setPageStep((kind.highest + 2) // 16)
            self.rows[kind.name] = Label(name), slider, box
            for place, widget in enumerate(self.rows[kind.name]):
                grid.addWidget(widget, index // 3, 3 * (index % 3) + place)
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
