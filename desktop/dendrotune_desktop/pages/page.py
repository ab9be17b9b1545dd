"""What the pages that measure have in common: a start button with the expected time beside it."""

from collections.abc import Callable
from typing import Any

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from dendrotune.errors import InputError
from dendrotune.runs.job import Job
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import BAD, MUTED, Label, button, commit_typing
from dendrotune_desktop.wording import cost


class MeasuringPage(QWidget):
    def __init__(self, session: Session, verb: str) -> None:
        super().__init__()
        self.session = session
        self.start_button = button(verb, self.start)
        self.cost = Label(tone=MUTED, wrap=True)
        session.readiness_changed.connect(self.refresh)

    def job(self) -> Callable[[], Job[Any]]:
        """Reads the controls now; the job is made later, in the worker."""
        raise NotImplementedError

    def receive(self, snapshot: Any) -> None:
        raise NotImplementedError

    def expected(self) -> tuple[int, float]:
        """Measurements and seconds."""
        job = self.job()()
        return job.planned, job.seconds

    def start(self) -> None:
        commit_typing()
        if self.session.can_start:
            self.session.start(self.job(), self.receive)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        problem, text = self.session.obstacle, ""
        try:
            text = "" if problem else cost(*self.expected())
        except InputError as error:
            problem = str(error)
        self.start_button.setEnabled(self.session.can_start and not problem)
        self.cost.setText(problem[:1].upper() + problem[1:] or text)
        self.cost.setForegroundRole(BAD if self.session.obstacle else MUTED)
