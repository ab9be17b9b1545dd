"""Asks where a report should go, and writes it in stages that leave the window live."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QApplication

from dendrotune.errors import DendrotuneError
from dendrotune.results import Run
from dendrotune_desktop.plots.export import Write
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.file_dialogs import ask_to_save


class Reports(QObject):
    def __init__(self, parent: QObject, services: Services) -> None:
        super().__init__(parent)
        self._services = services

    def ask(self, runs: Sequence[Run]) -> None:
        from dendrotune_desktop.plots.report import report_steps

        window, services = QApplication.activeWindow(), self._services
        title = "Report" if len(runs) == 1 else f"Report of {len(runs)} Solutions"
        if window and (
            path := ask_to_save(window, services.preferences, title, "report", {"PDF": ".pdf"})
        ):
            services.messages.say("Writing the report…")
            self._advance(report_steps(runs, path, services.appearance.units), path)

    def _advance(self, steps: Iterator[Write | None], path: Path) -> None:
        messages = self._services.messages
        try:
            write = next(steps)
        except DendrotuneError as error:
            messages.report(error)
            return
        if write:
            self._services.tasks.run(write, lambda _: messages.say(f"Saved {path}"))
        else:
            QTimer.singleShot(0, self, partial(self._advance, steps, path))
