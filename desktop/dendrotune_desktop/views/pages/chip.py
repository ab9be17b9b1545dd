"""The Chip page, with the buttons that survey the chip and fill it with neurons."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.jobs.costs import Cost
from dendrotune.results import Neurons, Run
from dendrotune.text import capitalised
from dendrotune_desktop.state.backend import to_validate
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
    "Validate All": "Measure the undecided neurons until they are decided, or else all afresh",
    "Touch Up All": "Measure all neurons, report their drift, and correct them in a new folder",
}


class ChipActions(QWidget):
    """The jobs on many neurons, beside the number of copies."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._neurons: Neurons | None = None
        self.copies = SpinBox("Copies", 1, limits.COPIES, 1)
        self.room = Label(tone=MUTED, wrap=True)
        starts = (self._survey, self._replicate, self._validate, self._touch_up)
        self.survey, self.replicate, self.validate, self.touch_up = buttons = [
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
        # Working out the costs takes a frame's time, so it gets a turn of its own.
        self._next_turn = NextTurn(self, self._refresh, delay_ms=5)
        self.copies.valueChanged.connect(self._refresh)
        session.readiness.changed.connect(self._follow_readiness)
        session.chip.changed.connect(self._follow_neurons)

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_readiness()

    def _follow_readiness(self) -> None:
        if self._session.readiness.busy:
            self._refresh()
        else:
            self._next_turn.start()

    def _follow_neurons(self) -> None:
        before, self._neurons = self._neurons, self._session.chip.neurons
        if self._neurons is not before and not self._session.readiness.busy:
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
        is_undecided = (
            self._neurons and self._neurons.status == "finished" and self._neurons.undecided
        )
        self.validate.setText("Validate Undecided" if is_undecided else "Validate All")
        obstacles = self._session.obstacles
        self._enable(self.validate, lambda: costs.validate(self._finished(obstacles.measure)))
        self._enable(self.touch_up, lambda: costs.touch_up(self._finished(obstacles.touch_up)))

    def _show_room(self, places: int, sound: int) -> None:
        first = self._session.backend.choice.first_circuit
        text = f"room for {places}"
        if first:
            text += f" from circuit {first}"
        if sound < places:
            text += f", {sound} on sound circuits"
        self.room.setText(text)
        self.copies.setToolTip(f"Copies: 1 to {places}")

    def _finished(self, obstacle_to: Callable[[Run | None], str]) -> Neurons:
        """The shown neurons, or an InputError that says why no job can be done on them."""
        if self._neurons is None:
            raise InputError("needs a set of neurons")
        if self._neurons.status != "finished":
            raise InputError("resume the neurons first")
        if obstacle := obstacle_to(next((x for x in self._neurons.runs if x.estimate), None)):
            raise InputError(obstacle)
        return self._neurons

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

    def _validate(self) -> None:
        if self._begin(self.validate) and self._neurons:
            self._session.chip_jobs.validate(self._neurons, to_validate(self._neurons))

    def _touch_up(self) -> None:
        if self._begin(self.touch_up) and self._neurons:
            self._session.chip_jobs.touch_up_all(self._neurons)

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
        self.choose = button("Save Next in…", self._choose)
        layout = row(self.caption, self.path, self.resume, self.choose)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)
        session.chip.changed.connect(self._refresh)
        session.chip_jobs.destination_changed.connect(self._refresh)
        session.runner.state_changed.connect(self._refresh)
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
        self.choose.setToolTip(
            wrapped_tip(f"Each set of neurons gets a folder of its own, now in {destination}")
        )

    def _resume(self) -> None:
        self._session.chip_jobs.resume(self._folder)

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
        below = splitter({self.neurons: 1050, self.map.errors: 1000, self.circuit: 1000})
        both = splitter({self.map: 800, below: 1200}, vertical=True)
        column(self.jobs, both, self.folder, parent=self, margin=6).setStretch(1, 1)
