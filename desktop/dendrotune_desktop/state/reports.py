"""Passes on the wish for a report, since dialogs and figures lie above the state."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal

from dendrotune.results import Run


class ReportRequests(QObject):
    wanted = Signal(object)

    def ask(self, runs: Sequence[Run]) -> None:
        self.wanted.emit(runs)
