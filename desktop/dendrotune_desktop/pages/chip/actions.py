"""The buttons that start the chip's jobs, each with its cost or with why it is off."""

import html
from collections.abc import Callable
from contextlib import suppress

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.text import capitalised
from dendrotune_desktop.state.costs import ChipCost
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import MUTED, Label, SpinBox, button, commit_typing, row

_PURPOSES = {
    "Survey": "Measure these neurons' circuits across their ranges, for the chip model (Ctrl+M)",
    "Replicate": "Tune so many copies of the neuron together, with the guided search",
    "Check and Touch Up": "Measure the shown solution, report its drift, and correct it",
}


class ChipActions(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.copies = SpinBox("Copies", 1, limits.COPIES, 1)
        self.room = Label(tone=MUTED, wrap=True)
        starts = (self._survey, self._replicate, self._touch_up)
        self.survey, self.replicate, self.touch_up = buttons = [
            button(text, start) for text, start in zip(_PURPOSES, starts, strict=True)
        ]
        self.notes = {each: Label(tone=MUTED, wrap=True) for each in buttons}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.addLayout(row("Copies", self.copies, None), 0, 0)
        grid.addWidget(self.room, 1, 0)
        for place, (start, note) in enumerate(self.notes.items(), start=1):
            grid.addWidget(start, 0, place)
            grid.addWidget(note, 1, place)
            grid.setColumnStretch(place, 1)
            note.setToolTip("Expected by an assumed cost model")
        for label in (self.room, *self.notes.values()):
            label.setAlignment(Qt.AlignmentFlag.AlignTop)
        # Working out three costs takes a frame's time, so it gets a turn of its own.
        self._next_turn = QTimer(self, singleShot=True, interval=5)
        self._next_turn.timeout.connect(self._refresh)
        self.copies.valueChanged.connect(self._refresh)
        session.readiness.changed.connect(self._follow_readiness)
        session.results.run_changed.connect(self._offer_touch_up)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _follow_readiness(self) -> None:
        if self._session.readiness.busy:
            self._refresh()
        else:
            self._next_turn.start()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        costs, experiment = self._session.costs, self._session.document.experiment
        with suppress(InputError):
            self._show_room(*costs.room(experiment))
        self.copies.setEnabled(not self._session.readiness.busy)
        copies = self.copies.value()
        self._offer(self.survey, lambda: costs.survey(experiment, copies))
        self._offer(self.replicate, lambda: costs.replicate(experiment, copies))
        self._offer_touch_up()

    def _show_room(self, places: int, sound: int) -> None:
        first = self._session.backend.choice.first_circuit
        fit = f"room for {places}" + f" from circuit {first}" * bool(first)
        self.room.setText(fit + f", {sound} on sound circuits" * (sound < places))
        self.copies.setToolTip(f"Copies: 1 to {places}")

    def _offer_touch_up(self) -> None:
        if self.isVisible():
            self._offer(self.touch_up, self._cost_of_touch_up)

    def _cost_of_touch_up(self) -> ChipCost:
        run = self._session.results.run
        if run is None or run.estimate is None:
            raise InputError("needs a solution")
        if not self._session.backend.matches(run.backend):
            raise InputError(f"the solution is for {run.backend.identity}")
        return self._session.costs.touch_up(run)

    def _offer(self, start: QPushButton, cost: Callable[[], ChipCost]) -> None:
        readiness, note = self._session.readiness, self.notes[start]
        problem = "another job is running" if readiness.busy else readiness.obstacle
        if not readiness.busy:
            try:
                note.setText("Cannot run; see the status bar" if problem else str(cost()))
            except InputError as error:
                note.setText(capitalised(problem := str(error)))
        start.setEnabled(not problem)
        start.setToolTip(html.escape(capitalised(problem) or _PURPOSES[start.text()]))

    def _survey(self) -> None:
        if self._begin(self.survey):
            self._session.chip_jobs.survey(self.copies.value())

    def _replicate(self) -> None:
        if self._begin(self.replicate):
            self._session.chip_jobs.replicate(self.copies.value())

    def _touch_up(self) -> None:
        if self._begin(self.touch_up) and (run := self._session.results.run):
            self._session.chip_jobs.touch_up(run)

    def _begin(self, start: QPushButton) -> bool:
        """What was still being typed may turn the button off."""
        commit_typing()
        return start.isEnabled()
