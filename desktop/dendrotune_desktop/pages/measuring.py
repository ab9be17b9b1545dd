"""What the pages that measure have in common: a start button with the expected time beside it."""

from typing import Any

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from dendrotune.errors import InputError
from dendrotune.jobs.specs import JobSpec, Point
from dendrotune.results import Snapshot
from dendrotune.text import capitalised
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.state.why_not import BUSY
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    CheckBox,
    Label,
    button,
    commit_typing,
    enable_unless,
)
from dendrotune_desktop.widgets.layout import column
from dendrotune_desktop.wording.costs import Cost

_AHEAD_OF_THE_RUN = "it has your changes, which the shown run has not"
OTHER_VALUES = "it was measured at other DAC values than those on the neuron"


class MeasuringPage(QWidget):
    """The base of the pages that start a job of their own, and show its result."""

    def __init__(self, session: Session, verb: str) -> None:
        super().__init__()
        self.session = session
        self._is_measuring = False
        self.start_button = button(verb, self.start)
        self.cost = Label(tone=MUTED, wrap=True)
        self.outdated = Label(wrap=True).highlighted()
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
        """How a result departs from the chosen back end, the experiment or the shown run."""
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
        """What the user can do about a difference."""
        can_renew = self.start_button.isEnabled()
        return f" Press {self.start_button.text()} to renew it." if can_renew else ""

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
        if self.isVisible():
            self._show_cost()
            self._show_difference()

    def _show_cost(self) -> None:
        readiness = self.session.readiness
        obstacle = readiness.obstacle
        try:
            self.cost.setText(capitalised(obstacle) or str(self.expected()))
        except InputError as error:
            obstacle = str(error)
            self.cost.setText(capitalised(obstacle))
        self.cost.setForegroundRole(BAD if readiness.obstacle else MUTED)
        enable_unless(self.start_button, obstacle or (BUSY if readiness.busy else ""))

    def _show_difference(self) -> None:
        if not self.session.runner.busy:
            self._is_measuring = False
        difference = "" if self._is_measuring else self.difference()
        remedy = "" if difference == _AHEAD_OF_THE_RUN else self.remedy()
        notice = f"This is not what the rest of the window shows: {difference}.{remedy}"
        self.outdated.tell(notice if difference else "")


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

    @property
    def in_place(self) -> bool:
        """Whether to measure where the solution was found. A hidden tick does not count."""
        return self.elsewhere.isHidden() or not self.elsewhere.isChecked()

    def point(self) -> Point:
        return self.session.drawn.point(self.in_place)

    def refresh(self) -> None:
        run = self.session.results.run
        self.elsewhere.setVisible(
            run is not None
            and run.backend.circuits is not None
            and self.session.backend.matches(run.backend)
        )
        super().refresh()
