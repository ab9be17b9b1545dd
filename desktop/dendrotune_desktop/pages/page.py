"""What the pages that measure have in common: a start button with the expected time beside it."""

from typing import Any

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from dendrotune.errors import InputError
from dendrotune.results import Snapshot
from dendrotune.runs.specs import JobSpec, Point
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    CheckBox,
    Label,
    button,
    column,
    commit_typing,
)
from dendrotune_desktop.wording import Cost, capitalised


class MeasuringPage(QWidget):
    def __init__(self, session: Session, verb: str) -> None:
        super().__init__()
        self.session = session
        self.start_button = button(verb, self.start)
        self.cost = Label(tone=MUTED, wrap=True)
        self.outdated = Label(tone=BAD, wrap=True)
        self.outdated.hide()
        session.readiness.changed.connect(self.refresh)

    def spec(self) -> JobSpec[Any]:
        """The job that the controls describe now."""
        raise NotImplementedError

    def receive(self, snapshot: Any) -> None:
        raise NotImplementedError

    def is_outdated(self) -> bool:
        """Whether the plot shows something other than the controls would now give."""
        raise NotImplementedError

    def differs(self, shown: Snapshot | None, with_target: bool = True) -> bool:
        if shown is None:
            return False
        same = shown.experiment.asks_the_same(self.session.document.experiment, with_target)
        return not (same and self.session.backend.matches(shown.backend))

    def expected(self) -> Cost:
        return Cost.of(self.spec().build(self.session.backend.choice))

    def start(self) -> None:
        commit_typing()
        if self.session.readiness.can_start:
            self.session.jobs.start(self.spec(), self.receive, self.start)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        problem, text = self.session.readiness.obstacle, ""
        try:
            text = "" if problem else str(self.expected())
        except InputError as error:
            problem = str(error)
        self.start_button.setEnabled(self.session.readiness.can_start and not problem)
        again = (
            f"This is from before your last changes. Press {self.start_button.text()} to renew it."
        )
        self.outdated.tell(again if self.is_outdated() and not self.session.runner.busy else "")
        self.cost.setText(capitalised(problem) or text)
        self.cost.setForegroundRole(BAD if self.session.readiness.obstacle else MUTED)


class SolutionPage(MeasuringPage):
    """Measures a solution where it was found, or elsewhere on request, and then says so."""

    def __init__(self, session: Session, verb: str) -> None:
        super().__init__(session, verb)
        self.elsewhere = CheckBox("On the circuits and calibration that are set under Chip")
        self.elsewhere.setToolTip("Otherwise a solution is measured on those it was found on")
        self.elsewhere.hide()
        self.displacement = Label(tone=BAD, wrap=True)
        self.displacement.hide()
        self.notices = column(self.elsewhere, self.outdated, self.displacement)
        session.results.run_changed.connect(self.refresh)

    def point(self) -> Point:
        return self.session.drawn.point(in_place=not self.elsewhere.isChecked())

    def refresh(self) -> None:
        run = self.session.results.run
        placed = run is not None and run.backend.circuits is not None
        self.elsewhere.setVisible(
            placed and run is not None and self.session.backend.matches(run.backend)
        )
        super().refresh()
