"""The Pareto front in the window, where a click chooses a member and validates it."""

from functools import partial
from typing import Any

from PySide6.QtCore import QPointF, Qt

from dendrotune.jobs.tuning.front import MemberSpec
from dendrotune.results import Run
from dendrotune_desktop.plots.front import FrontFigure, has_trade_offs
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import add_command, plain_tip
from dendrotune_desktop.widgets.plot_view import PlotView

_INVITATION = "Click a member to make it the solution and validate it."


class FrontView(PlotView[Run]):
    """In sight only while the shown run has a front."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.services, FrontFigure, caption=False)
        self._session = session
        add_command(self, "Choose the Next Member", partial(self._choose_neighbour, 1))
        add_command(self, "Choose the Previous Member", partial(self._choose_neighbour, -1))
        self.built.connect(self._watch_mouse)
        self.hide()

    def show_run(self, run: Run | None) -> None:
        self.setVisible(has_trade_offs(run))
        self.show_data(run if has_trade_offs(run) else None)

    def _watch_mouse(self) -> None:
        assert self.figure is not None
        scene = self.figure.widget.scene()
        scene.sigMouseMoved.connect(self._describe)
        scene.sigMouseClicked.connect(self._click)

    def _member_at(self, position: QPointF) -> int | None:
        return self.figure.member_at(position) if isinstance(self.figure, FrontFigure) else None

    def _describe(self, position: QPointF) -> None:
        lines = [_INVITATION]
        if self.data and (number := self._member_at(position)) is not None:
            errors = self.data.front[number].errors.items()
            lines[:0] = [f"Member {number}", *(f"{name}: {x:.2f} %" for name, x in errors)]
        self.setToolTip(plain_tip("\n".join(lines)))

    def _click(self, event: Any) -> None:
        number = self._member_at(event.scenePos())
        if self.data and number is not None and event.button() == Qt.MouseButton.LeftButton:
            self._choose(self.data, number)

    def _choose_neighbour(self, offset: int) -> None:
        if run := self.data:
            self._choose(run, ((run.chosen or 0) + offset) % len(run.front))

    def _choose(self, run: Run, number: int) -> None:
        session = self._session
        if obstacle := session.why_not.measure(run):
            session.messages.say(obstacle)
            return
        session.results.select_step(len(run.generations) - 1)
        again = partial(self._choose, run, number)
        session.jobs.start(MemberSpec(run, number, in_place=True), session.results.show, again)
