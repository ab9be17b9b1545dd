"""Shows a recording's sweeps, takes the choices about them, and offers the experiment."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from dendrotune.errors import InputError
from dendrotune.files import recordings
from dendrotune.files.recordings import Analysis, CellRecording, Choices
from dendrotune.files.tables import Question, parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.dialogs.recording.lists import MARKS, ChannelList, MarkTable, SweepList
from dendrotune_desktop.dialogs.target import Destination, OfferButtons
from dendrotune_desktop.plots.recording import ResponseFigure, Sweeps, SweepsFigure
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    PLAIN,
    ComboBox,
    Label,
    LineEdit,
    button,
    column,
    row,
    scrolling,
)
from dendrotune_desktop.widgets.plot_view import PlotView

_SIDE_WIDTH = 350


class RecordingDialog(QDialog):
    def __init__(
        self,
        destination: Destination,
        services: Services,
        parent: QWidget | None,
        source: Path | str,
        choices: Choices | None = None,
    ) -> None:
        """`source` is a file, or pasted text."""
        super().__init__(parent)
        self._destination, self._services = destination, services
        self._choices = self._taken = choices or Choices()
        self._recording: CellRecording | None = None
        self._analysis: Analysis | None = None
        self._is_analysing = False
        self.setWindowTitle(
            "Target from a Recording" + (f": {source.name}" if isinstance(source, Path) else "")
        )
        self.resize(1120, 660)
        self.channels, self.sweeps, self.marks = ChannelList(), SweepList(), MarkTable()
        self.input = ComboBox("Input site")
        self.tool = ComboBox("What a drag marks", {name: key for key, name in MARKS.items()})
        self.remove = button("Remove", partial(self._edit_mark, True), "Remove the selected mark")
        self.tau_syn, self.speed_up = self._number("Synaptic decay"), self._number("Speed-up")
        self.distances = self._number("Distances from the soma")
        self.distances.setPlaceholderText("such as 0 168")
        self.distances.setMaximumWidth(_SIDE_WIDTH)
        self.plot = PlotView(services, SweepsFigure, caption=False)
        self.response = PlotView(services, ResponseFigure, caption=False)
        self.description, self.problem = Label("Reading…", wrap=True), Label(tone=BAD, wrap=True)
        buttons = self.buttons = OfferButtons(self)
        self.use, self.tune = buttons.use, buttons.tune
        self._lay_out(buttons)
        self.sweeps.setFocus()
        buttons.chosen.connect(self._use)
        self.channels.chosen.connect(self._change)
        self.sweeps.chosen.connect(self._change)
        self.sweeps.itemSelectionChanged.connect(self._draw_sweeps)
        self.marks.edited.connect(partial(self._edit_mark, False))
        self.input.activated.connect(self._pick_input)
        self.plot.built.connect(self._watch_drags)
        opening = partial(
            recordings.open_recording, source, self._choices.columns, self._choices.select
        )
        services.tasks.run(opening, self._show_recording, self._fail)

    def done(self, result: int) -> None:
        super().done(result)
        self._recording = None
        if not self._services.tasks.pending:
            self.deleteLater()

    def _number(self, name: str) -> LineEdit:
        field = LineEdit("")
        field.setAccessibleName(name)
        field.setPlaceholderText("automatic")
        field.setMaximumWidth(80)
        field.textEdited.connect(self._type_numbers)
        return field

    def _lay_out(self, buttons: QDialogButtonBox) -> None:
        side = QWidget()
        side.setFixedWidth(_SIDE_WIDTH)
        column(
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
        plots = column(row("A drag marks:", self.tool, hint, None), self.plot, self.response)
        plots.setStretch(1, 1)
        plots.setStretch(2, 1)
        views = row(side, plots)
        views.setStretch(1, 1)
        numbers = "Synaptic decay (ms)", self.tau_syn, "Speed-up", self.speed_up
        parts = views, self.description, self.problem, row(*numbers, None, buttons)
        column(*parts, parent=self, margin=12).setStretch(0, 1)

    def _watch_drags(self) -> None:
        assert isinstance(self.plot.figure, SweepsFigure)
        self.plot.figure.marked = self._mark

    def _mark(self, start: float, end: float) -> None:
        """A new pulse replaces those that it touches, and an event is where the span begins."""
        digits = 2 - math.floor(math.log10(max(end - start, 1e-3)))
        span, key = (round(start, digits), round(end, digits)), self.tool.currentData()
        others = [x for x in self._taken.pulses if x.end_ms <= span[0] or x.start_ms >= span[1]]
        changes: dict[str, dict[str, Any]] = {
            "pulses": {"pulses": sorted([*others, span], key=lambda x: x[0]), "event_ms": None},
            "event_ms": {"event_ms": span[0], "pulses": ()},
            "baseline_ms": {"baseline_ms": span},
            "ignore_ms": {"ignore_ms": [*self._taken.ignore_ms, span]},
        }
        self._change(changes[key])

    def _edit_mark(self, removed: bool) -> None:
        try:
            self._change(self.marks.current_choice(removed))
        except InputError as error:
            self._fail(error)

    def _pick_input(self) -> None:
        self._change({"input": self.input.currentData()})

    def _type_numbers(self) -> None:
        typed = {
            "tau_syn_ms": self.tau_syn.text().strip(),
            "speed_up": self.speed_up.text().strip(),
        }
        # A comma before a space parts two numbers, and any other is a decimal one.
        distances = [x.rstrip(",;") for x in self.distances.text().replace(";", " ").split()]
        try:
            numbers = {key: parse_number(x) if x else None for key, x in typed.items()}
            self._change(numbers | {"distances_um": list(map(parse_number, distances))})
        except InputError as error:
            self._fail(error)

    def _change(self, changes: Mapping[str, Any]) -> None:
        try:
            self._choices = self._choices.changed(**changes)
        except InputError as error:
            self._fail(error)
            return
        self._taken = self._taken.model_copy(update={x: getattr(self._choices, x) for x in changes})
        self._analyse()

    def _analyse(self) -> None:
        """One at a time: of a burst of changes, only the last is worked out."""
        self.buttons.offer(False)
        if self._recording and not self._is_analysing:
            self._is_analysing = True
            work = partial(recordings.analyse, self._recording, self._choices)
            self._services.tasks.run(work, self._show_analysis, self._fail_analysis)

    def _show_recording(self, recording: CellRecording) -> None:
        if self.isVisible():
            self._recording = recording
            self.channels.fill(recording)
            self.sweeps.fill(recording)
            self.description.tell("Looking for the response…")
            self._draw_sweeps()
            self._analyse()

    def _show_analysis(self, analysis: Analysis) -> None:
        self._is_analysing = False
        if analysis.choices != self._choices or self._recording is None:
            self._analyse()
            return
        self._analysis, self._taken = analysis, analysis.taken
        self.channels.show_taken(analysis.taken)
        self.sweeps.show_analysis(analysis)
        self.marks.show_taken(analysis.taken)
        self.input.clear()
        for name in analysis.taken.channels:
            self.input.addItem(name, name)
        self.input.select(analysis.taken.input)
        self._draw_sweeps()
        self.response.show_data(analysis)
        self.description.tell(analysis.description)
        self.problem.tell("")
        self.buttons.offer(analysis.result is not None)
        if analysis.problem:
            self._fail(analysis.problem)

    def _draw_sweeps(self) -> None:
        if self._recording:
            left_out = frozenset(self._analysis.left_out if self._analysis else ())
            self.plot.show_data(
                Sweeps(self._recording, self._taken, left_out, self.sweeps.selected)
            )

    def _fail_analysis(self, error: BaseException) -> None:
        self._is_analysing = False
        self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self.buttons.offer(False)
        if self._recording is None:
            self.description.tell("")
        if not isinstance(error, InputError):
            self._services.tasks.failed.emit(error)
        elif isinstance(error, Question):
            self.problem.tell(error.question, PLAIN)
        elif field := Choices.model_fields.get(error.field.removeprefix("target.")):
            self.problem.tell(f"{field.title}: {error.reason}", BAD)
        else:
            self.problem.tell(capitalised(str(error)), BAD)

    def _use(self, run: bool) -> None:
        if self._analysis and self._analysis.result:
            try:
                experiment = self._analysis.applied_to(self._destination.base)
            except InputError as error:
                self._fail(error)
            else:
                if self._destination.take(experiment, run):
                    self.accept()
