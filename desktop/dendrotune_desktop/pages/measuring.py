"""What the pages that measure have in common: a start button with the expected time beside it."""

from typing import Any

from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import QWidget

from dendrotune.errors import InputError
from dendrotune.results import Snapshot
from dendrotune.runs.specs import JobSpec, Point
from dendrotune.text import capitalised
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    CheckBox,
    Label,
    button,
    column,
    commit_typing,
    plain_tip,
)
from dendrotune_desktop.wording.costs import Cost

_AHEAD_OF_THE_RUN = "it has your changes, which the shown run has not"
OTHER_VALUES = "it was measured at other DAC values than those on the neuron"


class MeasuringPage(QWidget):
    def __init__(self, session: Session, verb: str) -> None:
        super().__init__()
        self.session = session
        self._is_measuring = False
        self.start_button = button(verb, self.start)
        self.cost = Label(tone=MUTED, wrap=True)
        self.outdated = Label(wrap=True)
        self.outdated.setBackgroundRole(QPalette.ColorRole.ToolTipBase)
        self.outdated.setAutoFillBackground(True)
        self.outdated.setMargin(5)
        self.outdated.hide()
        session.readiness.changed.connect(self.refresh)

    def spec(self) -> JobSpec[Any]:
        """The job that the controls describe now."""
        raise NotImplementedError

    def receive(self, snapshot: Any) -> None:
        raise NotImplementedError

    def difference(self) -> str:
        """How what the plot shows departs from the window's subject, if it does."""
        raise NotImplementedError

    def differs(self, shown: Snapshot | None, with_target: bool = True) -> str:
        if shown is None:
            return ""
        if not self.session.backend.matches(shown.backend):
            return f"it was measured on {shown.backend.label}"
        if shown.experiment.asks_the_same(self.session.document.experiment, with_target):
            run = self.session.results.run
            is_like_run = run is None or (
                run.backend.label == shown.backend.label
                and shown.experiment.asks_the_same(run.experiment, with_target)
            )
            return "" if is_like_run else _AHEAD_OF_THE_RUN
        name = shown.experiment.name
        if name and name != self.session.document.experiment.name:
            return f"it belongs to the experiment “{name}”"
        return "it is from before your last changes"

    def remedy(self) -> str:
        can_renew = self.start_button.isEnabled()
        return f" Press {self.start_button.text()} to renew it." * can_renew

    def expected(self) -> Cost:
        return Cost.of(self.spec().build(self.session.backend.choice))

    def start(self) -> None:
        commit_typing()
        if self.session.readiness.can_start:
            self.session.jobs.start(self.spec(), self.receive, self.start)
            self._is_measuring = True
            self.refresh()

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
        difference = "" if self._is_measuring and self.session.runner.busy else self.difference()
        self._is_measuring &= self.session.runner.busy
        remedy = "" if difference == _AHEAD_OF_THE_RUN else self.remedy()
        notice = f"This is not what the rest of the window shows: {difference}.{remedy}"
        self.outdated.tell(notice if difference else "")
        self.cost.setText(capitalised(problem) or text)
        is_waiting = self.session.runner.busy and not problem
        self.start_button.setToolTip(
            "A job is running" if is_waiting else plain_tip(self.cost.text()) if problem else ""
        )
        self.cost.setForegroundRole(BAD if self.session.readiness.obstacle else MUTED)


class SolutionPage(MeasuringPage):
    """Measures a solution where it was found, or elsewhere on request, and then says so."""

    def __init__(self, session: Session, verb: str) -> None:
        super().__init__(session, verb)
        self.elsewhere = CheckBox("On the circuits and calibration that are set under Hardware")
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
