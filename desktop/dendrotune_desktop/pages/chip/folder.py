"""Where the neurons are saved, and going on with those that are unfinished or undecided."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from dendrotune.errors import InputError
from dendrotune.results import Neurons
from dendrotune.text import counted
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import Label, LineEdit, button, enable_unless, wrapped_tip
from dendrotune_desktop.widgets.file_dialogs import ask_for_folder
from dendrotune_desktop.widgets.layout import row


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
            obstacle = self._session.why_not.measure(finished.runs[finished.undecided[0]])
            purpose = f"Measure {counted(len(finished.undecided), 'neuron')} until decided"
            try:
                purpose += "" if obstacle else f". {self._session.costs.validate(finished)}"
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
