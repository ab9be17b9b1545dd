"""The Chip page, with the buttons that survey the chip and fill it with neurons."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QShowEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.jobs.costs import Cost
from dendrotune.results import Neurons
from dendrotune.text import capitalised, counted
from dendrotune_desktop.state.readiness import BUSY
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.pages.chip_map import ChipMap, CircuitPane, NeuronList
from dendrotune_desktop.widgets.controls import (
    MUTED,
    Label,
    LineEdit,
    SpinBox,
    button,
    commit_typing,
    enable_unless,
    wrapped_tip,
)
from dendrotune_desktop.widgets.file_dialogs import ask_for_folder
from dendrotune_desktop.widgets.layout import column, row, splitter
from dendrotune_desktop.widgets.turns import NextTurn
from dendrotune_desktop.wording import chip_time_text

_PURPOSES = {
    "Survey": "Measure these neurons' circuits across their ranges, for the chip model (Ctrl+M)",
    "Replicate": "Tune so many copies of the neuron together, with the guided search",
    "Check and Touch Up": "Measure the shown solution, report its drift, and correct it",
}


class ChipActions(QWidget):
    """Survey, Replicate, and Check and Touch Up, beside the number of copies."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.copies = SpinBox("Copies", 1, limits.COPIES, 1)
        self.room = Label(tone=MUTED, wrap=True)
        starts = (self._survey, self._replicate, self._touch_up)
        self.survey, self.replicate, self.touch_up = buttons = [
            button(text, start) for text, start in zip(_PURPOSES, starts, strict=True)
        ]
        self._purposes = dict(zip(buttons, _PURPOSES.values(), strict=True))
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
        self._next_turn = NextTurn(self, self._refresh, delay_ms=5)
        self.copies.valueChanged.connect(self._refresh)
        session.readiness.changed.connect(self._follow_readiness)
        session.results.run_changed.connect(self._enable_touch_up)

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_readiness()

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
        self._enable(self.survey, lambda: costs.survey(experiment, copies))
        self._enable(self.replicate, lambda: costs.replicate(experiment, copies))
        self._enable_touch_up()

    def _show_room(self, places: int, sound: int) -> None:
        first = self._session.backend.choice.first_circuit
        text = f"room for {places}"
        if first:
            text += f" from circuit {first}"
        if sound < places:
            text += f", {sound} on sound circuits"
        self.room.setText(text)
        self.copies.setToolTip(f"Copies: 1 to {places}")

    def _enable_touch_up(self) -> None:
        if self.isVisible():
            self._enable(self.touch_up, self._cost_of_touch_up)

    def _cost_of_touch_up(self) -> Cost:
        run = self._session.results.run
        if (obstacle := self._session.obstacles.measure(run)) or run is None:
            raise InputError(obstacle)
        return self._session.costs.touch_up(run)

    def _enable(self, start: QPushButton, cost: Callable[[], Cost]) -> None:
        """Enables a button, and puts its job's cost under it, or why there can be no such job."""
        readiness, note = self._session.readiness, self.notes[start]
        obstacle = BUSY if readiness.busy else readiness.obstacle
        if not readiness.busy:
            try:
                note.setText(
                    "Cannot run; see the status bar" if obstacle else chip_time_text(cost())
                )
            except InputError as error:
                obstacle = str(error)
                note.setText(capitalised(obstacle))
        enable_unless(start, obstacle, self._purposes[start])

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
        """Commits any entry being typed, and returns whether the button is still enabled."""
        commit_typing()
        return start.isEnabled()


class FolderRow(QWidget):
    """Names the folder of the shown neurons, or else where the next ones will go."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.caption, self.path = Label(), LineEdit(readOnly=True)
        self.path.setAccessibleName("Folder of the neurons")
        self.resume = button("Resume", self._resume, "Go on with these neurons where they stopped")
        self.validate = button("Validate Undecided", self._validate)
        self.reveal = button("Show", self._reveal, "Open this folder in the file manager")
        self.choose = button("Save Next in…", self._choose)
        layout = row(self.caption, self.path, self.resume, self.validate, self.reveal, self.choose)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)
        session.chip.changed.connect(self._refresh)
        session.chip_jobs.destination_changed.connect(self._refresh)
        session.runner.state_changed.connect(self._refresh)
        session.readiness.changed.connect(self._refresh)
        self._refresh()

    @property
    def _neurons(self) -> Neurons | None:
        return self._session.chip.neurons

    @property
    def _folder(self) -> Path:
        return (self._neurons and self._neurons.folder) or self._session.chip_jobs.destination

    def _refresh(self) -> None:
        neurons, destination = self._neurons, self._session.chip_jobs.destination
        self.caption.setText("Saved in" if neurons else "Replicate saves in")
        if self.path.text() != str(self._folder):
            self.path.setText(str(self._folder))
        is_unfinished = neurons is not None and neurons.status != "finished"
        self.resume.setVisible(is_unfinished and not self._session.runner.busy)
        self._offer_validation(None if is_unfinished or self._session.runner.busy else neurons)
        self.reveal.setEnabled(self._folder.is_dir())
        self.choose.setToolTip(
            wrapped_tip(f"Each Replicate gets a folder of its own, now in {destination}")
        )

    def _offer_validation(self, finished: Neurons | None) -> None:
        self.validate.setVisible(bool(finished and finished.undecided))
        if finished and finished.undecided:
            obstacle = self._session.obstacles.measure(finished.runs[finished.undecided[0]])
            purpose = f"Measure {counted(len(finished.undecided), 'neuron')} until decided"
            try:
                purpose += (
                    ""
                    if obstacle
                    else f". {chip_time_text(self._session.costs.validate(finished))}"
                )
            except InputError as error:
                obstacle = str(error)
            enable_unless(self.validate, obstacle, purpose)

    def _validate(self) -> None:
        if self._neurons:
            self._session.chip_jobs.validate(self._neurons)

    def _resume(self) -> None:
        self._session.chip_jobs.resume(self._folder)

    def _reveal(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._folder))

    def _choose(self) -> None:
        jobs = self._session.chip_jobs
        if folder := ask_for_folder(self, "Folder for the Neurons", jobs.destination):
            jobs.choose_destination(folder)
            self._session.messages.say(f"The next neurons will be saved in {folder}")


class ChipPage(QWidget):
    """Lays out the parts of the Chip tab."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.jobs = ChipActions(session)
        self.start_button = self.jobs.survey
        self.map = ChipMap(session.chip, session.services)
        self.neurons = NeuronList(session.chip)
        self.circuit = CircuitPane(session.chip, session.services)
        self.folder = FolderRow(session)
        below = splitter({self.neurons: 1000, self.circuit: 1000})
        both = splitter({self.map: 960, below: 1040}, vertical=True)
        column(self.jobs, both, self.folder, parent=self, margin=6).setStretch(1, 1)
