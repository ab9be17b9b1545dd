"""The buttons for what to do next with the shown run. One that is off says why."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from dendrotune import limits
from dendrotune.report.outcome import NextStep
from dendrotune.results import Run
from dendrotune_desktop.state.follow_ups import FollowUps
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    MUTED,
    Label,
    SpinBox,
    button,
    commit_typing,
    enable_unless,
    main_action_style,
)
from dendrotune_desktop.widgets.layout import column
from dendrotune_desktop.widgets.section import Section
from dendrotune_desktop.wording.names import has_generations

_MOST_STEPS = 5


class AdvisedSteps(QWidget):
    """The buttons for the steps that the outcome calls for. The first stands out."""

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
                step = steps[place]
                each.setText(step.label)
                enable_unless(each, self._session.why_not.take(run, step), step.purpose)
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
    """The buttons for the steps that are open to any run."""

    def __init__(self, session: Session, follow_ups: FollowUps) -> None:
        grid = QGridLayout()
        super().__init__("Go on", session.preferences, grid, is_open=True)
        self._results, self._why_not = session.results, session.why_not
        self.extend = self._button(
            "Extend by", lambda run: follow_ups.extend(run, self.more.value())
        )
        self.more = SpinBox("How much further", 1, limits.GENERATIONS, 15)
        self.reuse = self._button("Start from It", follow_ups.start_from)
        self.check = self._button("Check in NEURON", follow_ups.check_in_neuron)
        self.touch_up = self._button("Check and Touch Up", session.chip_jobs.touch_up)
        for place, widget in enumerate((self.extend, self.more, self.reuse, self.check)):
            grid.addWidget(widget, *divmod(place, 2))
        grid.addWidget(self.touch_up, 2, 0, 1, 2)
        grid.setSpacing(4)

    def show_run(self, run: Run | None) -> None:
        why_not = self._why_not
        self.more.setSuffix(" gen." if run is None or has_generations(run) else " meas.")
        for control, obstacle, purpose in (
            (self.extend, why_not.extend(run), "Take this run further, from its journal"),
            (self.more, why_not.extend(run), "How much further"),
            (
                self.reuse,
                why_not.start_from(run),
                "Begin the next run from this one's last population",
            ),
            (self.check, why_not.check_in_neuron(run), "Run this simulated solution in NEURON"),
            (
                self.touch_up,
                why_not.measure(run),
                "Measure the solution again, report its drift, and correct it",
            ),
        ):
            enable_unless(control, obstacle, purpose)

    def _button(self, text: str, action: Callable[[Run], None]) -> QPushButton:
        def act() -> None:
            commit_typing()
            if run := self._results.run:
                action(run)

        return button(text, act)
