"""The buttons for what to do next with the shown run. One that is off says why."""

import html
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from dendrotune import limits
from dendrotune.report.next_steps import NextStep
from dendrotune.results import Run
from dendrotune.text import capitalised
from dendrotune_desktop.state.follow_ups import FollowUps
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    MUTED,
    Label,
    SpinBox,
    button,
    column,
    commit_typing,
    main_action_style,
)
from dendrotune_desktop.widgets.section import Section
from dendrotune_desktop.wording.names import step_name

_MOST_STEPS = 5


def offer(widget: QWidget, purpose: str, problem: str) -> None:
    told = capitalised(problem) or purpose
    widget.setEnabled(not problem)
    widget.setToolTip(f"<p>{html.escape(told)}</p>")
    widget.setAccessibleDescription(told)


class AdvisedSteps(QWidget):
    """Those that the outcome calls for. The first stands out."""

    taken = Signal()

    def __init__(self, session: Session, follow_ups: FollowUps) -> None:
        super().__init__()
        self._session, self._follow_ups = session, follow_ups
        self._steps: tuple[NextStep, ...] = ()
        self.buttons = [button("", partial(self._take, i)) for i in range(_MOST_STEPS)]
        self.purposes = [Label(tone=MUTED, wrap=True) for _ in self.buttons]
        layout = column(parent=self)
        layout.setSpacing(3)
        for each, purpose in zip(self.buttons, self.purposes, strict=True):
            purpose.setContentsMargins(2, 0, 0, 3)
            layout.addWidget(each)
            layout.addWidget(purpose)
        self.buttons[0].setStyleSheet(main_action_style("QPushButton"))

    def show_steps(self, run: Run | None, steps: tuple[NextStep, ...]) -> None:
        self._steps = steps
        self.setVisible(bool(steps))
        for place, (each, purpose) in enumerate(zip(self.buttons, self.purposes, strict=True)):
            each.setVisible(place < len(steps))
            if run and place < len(steps):
                problem = self._follow_ups.why_not_take(run, step := steps[place])
                each.setText(step.label)
                offer(each, step.purpose, problem)
                purpose.tell(each.accessibleDescription())
            else:
                purpose.tell("")

    def _take(self, place: int) -> None:
        commit_typing()
        if (run := self._session.results.run) and self.buttons[place].isEnabled():
            # The button is about to vanish, and would hand the focus to whatever comes next.
            self.taken.emit()
            self._session.messages.attempt(partial(self._follow_ups.take, run, self._steps[place]))


class OtherSteps(Section):
    """Those that are open to any run."""

    def __init__(self, session: Session, follow_ups: FollowUps) -> None:
        grid = QGridLayout()
        super().__init__("Go on", session.preferences, grid, is_open=True)
        self._results, self._follow_ups = session.results, follow_ups
        self.go_on = self._button(
            "Extend by", lambda run: follow_ups.extend(run, self.more.value())
        )
        self.more = SpinBox("How much further", 1, limits.GENERATIONS, 15)
        self.reuse = self._button("Start from It", follow_ups.start_from)
        self.check = self._button("Check in NEURON", follow_ups.check)
        self.touch_up = self._button("Check and Touch Up", session.chip_jobs.touch_up)
        for place, widget in enumerate((self.go_on, self.more, self.reuse, self.check)):
            grid.addWidget(widget, *divmod(place, 2))
        grid.addWidget(self.touch_up, 2, 0, 1, 2)
        grid.setSpacing(4)

    def show_run(self, run: Run | None) -> None:
        can, is_unfinished = self._follow_ups, run is not None and run.status != "finished"
        problem = can.why_not_go_on(run) or "Resume the run first." * is_unfinished
        offer(self.go_on, "Take this run further, from its journal", problem)
        offer(self.more, "How much further", problem)
        self.more.setSuffix(" gen." if run is None or step_name(run) == "Generation" else " meas.")
        offer(
            self.reuse, "Begin the next run from this one's last population", can.why_not_use(run)
        )
        offer(self.check, "Run this simulated solution in NEURON", can.why_not_check(run))
        purpose = "Measure the solution again, report its drift, and correct it"
        offer(self.touch_up, purpose, can.why_not_measure(run))

    def _button(self, text: str, action: Callable[[Run], None]) -> QPushButton:
        def act() -> None:
            commit_typing()
            if run := self._results.run:
                action(run)

        return button(text, act)
