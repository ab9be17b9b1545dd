"""Shows a recording's sweeps, takes the choices about them, and offers the experiment."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from dendrotune.errors import InputError
from dendrotune.targets import recordings
from dendrotune.targets.recordings import Analysis, CellRecording, Choices
from dendrotune.targets.recordings.choices import NoInterval, NoUnit
from dendrotune.targets.recordings.opening import Source
from dendrotune.targets.tables import Question, parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.dialogs.recording.lists import (
    MARKS,
    Answers,
    ChannelList,
    MarkTable,
    SweepList,
)
from dendrotune_desktop.dialogs.target import Destination, TargetDialog, number_field, typed_number
from dendrotune_desktop.plots.recording import ResponseFigure, Sweeps, SweepsFigure
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.state.worker import LatestTask
from dendrotune_desktop.widgets.controls import BAD, MUTED, PLAIN, ComboBox, Label, button
from dendrotune_desktop.widgets.layout import column, row, scrolling
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.widgets.text_table import TextTable

_SIDE_WIDTH, _PROPERTIES_WIDTH = 350, 330


class RecordingDialog(TargetDialog):
    """Analyses a recording anew after each choice, and shows the fit that results."""

    def __init__(
        self,
        destination: Destination,
        services: Services,
        parent: QWidget | None,
        source: Source,
        choices: Choices | None = None,
    ) -> None:
        place = source[0].parent if isinstance(source, tuple) else source
        super().__init__(services, parent, "Recording", place)
        self._source = source
        self._destination = destination
        self._choices = self._taken = choices or Choices()
        self._recording: CellRecording | None = None
        self._analysis: Analysis | None = None
        self._analysing = LatestTask(services.tasks, self._fail)
        self._opening = LatestTask(services.tasks, self._fail)
        self._clicked: bool | None = None
        """Whether to run, if a button was clicked before the analysis had caught up."""
        self._mistyped: InputError | None = None
        """Why the typed numbers are not among the choices, for as long as that is so."""
        self.resize(1120, 660)
        self.channels, self.sweeps, self.marks = ChannelList(), SweepList(), MarkTable()
        self.answers = Answers()
        self.input = ComboBox("Input site")
        self.tool = ComboBox("What a drag marks", {name: key for key, name in MARKS.items()})
        self.remove = button("Remove", partial(self._edit_mark, True), "Remove the selected mark")
        self.tau_syn = number_field("Synaptic decay", "automatic")
        self.speed_up = number_field("Speed-up", "automatic")
        self.distances = number_field("Distances from the soma", "such as 0 168")
        self.distances.setMaximumWidth(_SIDE_WIDTH)
        self.plot = PlotView(services, SweepsFigure, caption=False)
        self.response = PlotView(services, ResponseFigure, caption=False)
        self.properties = TextTable("The cell's properties")
        self.properties.setFixedWidth(_PROPERTIES_WIDTH)
        self.properties.hide()
        self.description = Label("Reading…", wrap=True)
        self._lay_out()
        self.sweeps.setFocus()

        for field in (self.tau_syn, self.speed_up, self.distances):
            field.textEdited.connect(self._type_numbers)
        self.channels.chosen.connect(self._change)
        self.sweeps.chosen.connect(self._change)
        self.sweeps.itemSelectionChanged.connect(self._draw_sweeps)
        self.marks.edited.connect(partial(self._edit_mark, False))
        self.input.activated.connect(self._pick_input)
        self.plot.built.connect(self._watch_drags)
        self.marks.editing.connect(partial(self.buttons.set_ready, True))
        self.answers.interval.textEdited.connect(self._answer)
        self.answers.unit_chosen.connect(self._answer)
        self._open()

    def done(self, result: int) -> None:
        self._recording = None
        super().done(result)

    def _lay_out(self) -> None:
        side = QWidget()
        side.setFixedWidth(_SIDE_WIDTH)
        column(
            self.answers,
            Label("Channels").bold(),
            scrolling(self.channels),
            row("Stimulus enters at", self.input),
            row("Distances from the soma (µm)", self.distances),
            Label("Sweeps").bold(),
            self.sweeps,
            row(Label("Marks").bold(), None, self.remove),
            self.marks,
            parent=side,
        )
        hint = Label("The wheel zooms. Double-click a mark's number to type it.", tone=MUTED)
        fitted = row(self.response, self.properties)
        plots = column(row("A drag marks:", self.tool, hint, None), self.plot, fitted)
        plots.setStretch(1, 1)
        plots.setStretch(2, 1)
        views = row(side, plots)
        views.setStretch(1, 1)
        numbers = "Synaptic decay (ms)", self.tau_syn, "Speed-up", self.speed_up
        parts = views, self.description, self.problem, row(*numbers, None, self.buttons)
        column(*parts, parent=self, margin=12).setStretch(0, 1)

    def _open(self) -> None:
        source, choices = self._source, self._choices
        self._opening.run(
            partial(recordings.open_recording, source, choices),
            partial(self._show_recording, choices),
        )

    def _answer(self) -> None:
        """Reads the file anew, with the interval and the units that it lacks."""
        self._recording = self._analysis = None
        try:
            interval = typed_number(self.answers.interval)
            self._choices = self._choices.changed(interval_ms=interval, units=self.answers.units)
        except InputError as error:
            self._fail(error)
        else:
            self._taken = self._choices
            self.buttons.set_ready(True)
            self._open()

    def _watch_drags(self) -> None:
        assert isinstance(self.plot.figure, SweepsFigure)
        self.plot.figure.marked = self._mark

    def _mark(self, start: float, end: float) -> None:
        """Marks a dragged span. A pulse replaces those that it touches; an event is its start."""
        digits = 2 - math.floor(math.log10(max(end - start, 1e-3)))
        span = round(start, digits), round(end, digits)
        others = [x for x in self._taken.pulses if x.end_ms <= span[0] or x.start_ms >= span[1]]
        changes: dict[str, dict[str, Any]] = {
            "pulses": {"pulses": sorted([*others, span], key=lambda x: x[0]), "event_ms": None},
            "event_ms": {"event_ms": span[0], "pulses": ()},
            "baseline_ms": {"baseline_ms": span},
            "ignore_ms": {"ignore_ms": [*self._taken.ignore_ms, span]},
        }
        self._change(changes[self.tool.currentData()])

    def _edit_mark(self, removed: bool) -> None:
        try:
            self._change(self.marks.current_choice(removed))
        except InputError as error:
            self._fail(error)

    def _pick_input(self) -> None:
        self._change({"input": self.input.currentData()})

    def _type_numbers(self) -> None:
        # A comma before a space parts two numbers, and any other is a decimal one.
        distances = [x.rstrip(",;") for x in self.distances.text().replace(";", " ").split()]
        self._mistyped = None
        try:
            self._apply(
                {
                    "tau_syn_ms": typed_number(self.tau_syn),
                    "speed_up": typed_number(self.speed_up),
                    "distances_um": list(map(parse_number, distances)),
                }
            )
        except InputError as error:
            self._mistyped = error
            self._fail(error)

    def _change(self, changes: Mapping[str, Any]) -> None:
        try:
            self._apply(changes)
        except InputError as error:
            self._fail(error)

    def _apply(self, changes: Mapping[str, Any]) -> None:
        self._choices = self._choices.changed(**changes)
        self._taken = self._taken.model_copy(update={x: getattr(self._choices, x) for x in changes})
        # A disabled button would swallow the click that ends the typing, so `_use` waits instead.
        self.buttons.set_ready(self._recording is not None)
        self._analyse()

    def _analyse(self) -> None:
        if self._recording:
            work = partial(recordings.analyse, self._recording, self._choices)
            self._analysing.run(work, self._show_analysis)

    def _show_recording(self, read_with: Choices, recording: CellRecording) -> None:
        answers = {(x.interval_ms, x.units) for x in (read_with, self._choices)}
        if self.isVisible() and len(answers) == 1:
            self.problem.tell("")
            self._recording = recording
            self.channels.fill(recording)
            self.sweeps.fill(recording)
            self.description.tell("Looking for the response…")
            self._draw_sweeps()
            self._analyse()

    def _show_analysis(self, analysis: Analysis) -> None:
        if analysis.choices != self._choices or self._recording is None:
            return
        self._analysis, self._taken = analysis, analysis.taken
        self.channels.show_taken(analysis.taken)
        self.sweeps.show_analysis(analysis)
        self.marks.show_taken(analysis.taken)
        self.input.set_items({name: name for name in analysis.taken.channels})
        self.input.select(analysis.taken.input)
        self._draw_sweeps()
        self.response.show_data(analysis)
        rows = [(x.name, x.measured_text, x.fitted_text) for x in analysis.properties]
        self.properties.show_rows(("", "Read off", "Passive fit"), rows)
        self.properties.setVisible(bool(rows))
        self.description.tell(analysis.description)
        self.problem.tell("")
        self.buttons.set_ready(analysis.result is not None)
        if problem := self._mistyped or analysis.problem:
            self._fail(problem)
        elif self._clicked is not None:
            run, self._clicked = self._clicked, None
            self._take(analysis, run)

    def _draw_sweeps(self) -> None:
        if self._recording:
            left_out = frozenset(self._analysis.left_out if self._analysis else ())
            self.plot.show_data(
                Sweeps(self._recording, self._taken, left_out, self.sweeps.selected)
            )

    def _fail(self, error: BaseException) -> None:
        self.buttons.set_ready(False)
        self._clicked = None
        if self._recording is None:
            self.description.tell("")
        if isinstance(error, NoInterval | NoUnit):
            self.answers.ask(error)
        if not isinstance(error, InputError):
            self._services.tasks.failed.emit(error)
        elif isinstance(error, Question):
            self.problem.tell(capitalised(error.question), PLAIN)
        elif field := Choices.model_fields.get(error.field.removeprefix("target.")):
            self.problem.tell(f"{field.title}: {error.reason}", BAD)
        else:
            self.problem.tell(capitalised(str(error)), BAD)

    def _use(self, run: bool) -> None:
        """Takes the target as soon as it follows all that has been typed."""
        self._clicked = run
        # Where buttons take no focus, a mark that is being typed has not been entered yet.
        self.sweeps.setFocus()
        if self._analysis and self._clicked is not None:
            self._show_analysis(self._analysis)

    def _take(self, analysis: Analysis, run: bool) -> None:
        try:
            experiment = analysis.applied_to(self._destination.base)
        except InputError as error:
            self._fail(error)
        else:
            if self._destination.take(experiment, run):
                self.accept()
