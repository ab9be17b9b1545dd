"""Opening a table or a recording as the target."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from dendrotune.experiment import Experiment
from dendrotune.files.kinds import RECORDING_SUFFIXES, TABLE_SUFFIXES
from dendrotune.storage.experiment import preset
from dendrotune_desktop.dialogs.table.dialog import TableDialog
from dendrotune_desktop.dialogs.target import Destination
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.file_dialogs import ask_to_open


class Targets(QObject):
    """Opens the dialogs for a table and for a recording.

    With `afresh`, their target begins a new experiment. Without, it is an edit of the open one.
    """

    run_wanted = Signal()

    def __init__(self, session: Session, window: QWidget, may_discard: Callable[[], bool]) -> None:
        super().__init__(window)
        self._session, self._window, self._may_discard = session, window, may_discard

    def ask_for_table(self, afresh: bool = False) -> None:
        kinds = {"Tables": list(TABLE_SUFFIXES)}
        if path := ask_to_open(self._window, self._session.preferences, "Open a Table", kinds):
            self.open_table(path, afresh)

    def ask_for_recording(self, afresh: bool = False) -> None:
        kinds = {"Recordings": [*RECORDING_SUFFIXES, *TABLE_SUFFIXES]}
        if path := ask_to_open(self._window, self._session.preferences, "Open a Recording", kinds):
            self.open_recording(path, afresh)

    def open_table(self, source: Path | str, afresh: bool = False) -> None:
        TableDialog(self._destination(afresh), self._session.services, self._window, source).open()

    def open_recording(self, path: Path | tuple[Path, ...], afresh: bool = False) -> None:
        from dendrotune_desktop.dialogs.recording.dialog import RecordingDialog

        destination = self._destination(afresh)
        RecordingDialog(destination, self._session.services, self._window, path).open()

    def _destination(self, afresh: bool) -> Destination:
        document, navigation = self._session.document, self._session.navigation

        def take(experiment: Experiment, run: bool) -> bool:
            if not afresh:
                document.apply(lambda _: experiment, "Change the target")
            elif self._may_discard():
                navigation.begin(experiment, None)
            else:
                return False
            navigation.show_page("Result")
            if run:
                self.run_wanted.emit()
            return True

        return Destination(preset("amplitudes") if afresh else document.experiment, take)
