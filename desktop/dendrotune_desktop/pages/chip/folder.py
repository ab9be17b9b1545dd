"""Where the neurons are saved, and going on with a folder that is not finished."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from dendrotune.results import Neurons
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import Label, LineEdit, button, wrapped_tip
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
        self.reveal = button("Show", self._reveal, "Open this folder in the file manager")
        self.choose = button("Save Next in…", self._choose)
        layout = row(self.caption, self.path, self.resume, self.reveal, self.choose)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)
        session.chip.changed.connect(self._refresh)
        session.chip_jobs.destination_changed.connect(self._refresh)
        session.runner.state_changed.connect(self._refresh)
        self._refresh()

    @property
    def _neurons(self) -> Neurons | None:
        shown = self._session.chip.together
        return shown if isinstance(shown, Neurons) else None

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
        self.reveal.setEnabled(self._folder.is_dir())
        self.choose.setToolTip(
            wrapped_tip(f"Each Replicate gets a folder of its own, now in {destination}")
        )

    def _resume(self) -> None:
        self._session.chip_jobs.resume(self._folder)

    def _reveal(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._folder))

    def _choose(self) -> None:
        jobs = self._session.chip_jobs
        if folder := ask_for_folder(self, "Folder for the Neurons", jobs.destination):
            jobs.choose_destination(folder)
            self._session.messages.say(f"The next neurons will be saved in {folder}")
