"""Opening a cell, and coming back to its sites."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from dendrotune.reduction.reduce import Reduction
from dendrotune_desktop.dialogs.cell.dialog import CellDialog
from dendrotune_desktop.state.reducing import CellChoice
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.file_dialogs import ask_to_open

CELL_SUFFIXES = [".swc", ".asc", ".h5"]


class Cells(QObject):
    """Opens the cell dialog, and remembers the choices behind each experiment that it gave."""

    taken = Signal(Path)
    run_wanted = Signal()

    def __init__(self, session: Session, window: QWidget, may_discard: Callable[[], bool]) -> None:
        super().__init__(window)
        self._session, self._window, self._may_discard = session, window, may_discard
        self._taken: list[tuple[CellChoice, Reduction]] = []

    @property
    def can_reopen(self) -> bool:
        return self._last_fitting() is not None

    def ask_and_open(self) -> None:
        kinds = {"SWC, Neurolucida and Blue Brain files": CELL_SUFFIXES}
        if path := ask_to_open(self._window, self._session.preferences, "Open a Cell", kinds):
            self.open(path)

    def open(self, path: Path) -> None:
        CellDialog(self._session.services, self._window, self._take, CellChoice(path)).open()

    def reopen(self) -> None:
        if found := self._last_fitting():
            choice, reduction = found
            CellDialog(
                self._session.services, self._window, self._take, choice, reduction.cell
            ).open()

    def _last_fitting(self) -> tuple[CellChoice, Reduction] | None:
        """The reduction that gave the experiment, to which Undo may have led."""
        shown = self._session.document.experiment.target.detailed_cell
        for choice, reduction in reversed(self._taken):
            if reduction.model.cell == shown:
                return choice, reduction
        return None

    def _take(self, choice: CellChoice, reduction: Reduction, run: bool) -> bool:
        if not self._may_discard():
            return False
        self._taken.append((choice, reduction))
        self._session.navigation.begin(reduction.experiment, None)
        self._session.navigation.show_page("Result")
        self.taken.emit(choice.path)
        if run:
            self.run_wanted.emit()
        return True
