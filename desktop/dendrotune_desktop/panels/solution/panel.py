"""The shown run's card, the steps that may follow it, and its details."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from dendrotune.report.next_steps import NextStep
from dendrotune.report.outcome import outcome_of
from dendrotune_desktop.panels.solution.card import SolutionCard
from dendrotune_desktop.panels.solution.details import SolutionDetails
from dendrotune_desktop.panels.solution.steps import AdvisedSteps, OtherSteps, offer
from dendrotune_desktop.state.follow_ups import FollowUps
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import button, column, row, scrolling


class SolutionPanel(QWidget):
    export_wanted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._follow_ups = session, FollowUps(session)
        self._steps: tuple[NextStep, ...] = ()
        self.card = SolutionCard()
        self.advised = AdvisedSteps(session, self._follow_ups)
        self.other = other = OtherSteps(session, self._follow_ups)
        self.details = details = SolutionDetails(session.preferences)
        self.copy, self.verdict, self.facts = self.card.copy, details.verdict, details.facts
        self.table, self.features = details.table, details.features
        self.origin, self.scaling = details.origin, details.scaling
        self.go_on, self.reuse, self.check = other.go_on, other.reuse, other.check
        self.export = button("Export…", self.export_wanted.emit)
        self.report = button("Report…", self._report)
        content, folds, footer = QWidget(), column(details, other), row(self.export, self.report)
        folds.setSpacing(0)
        footer.setContentsMargins(8, 0, 8, 6)
        column(self.card, self.advised, folds, None, parent=content, margin=8).setSpacing(8)
        self.area = scrolling(content)
        self.area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        bar = self.area.verticalScrollBar().sizeHint().width()
        self.area.setMinimumWidth(other.minimumSizeHint().width() + 16 + bar)
        column(self.area, footer, parent=self)
        session.results.run_changed.connect(self._refresh)
        session.appearance.changed.connect(self._refresh)
        details.folds["DAC values"].opened.connect(self._refresh)
        self.advised.taken.connect(self.card.setFocus)
        session.chip.changed.connect(self._name_copy)
        session.readiness.changed.connect(self._enable)
        self._name_copy()
        self._refresh()

    def _name_copy(self) -> None:
        chip = self._session.chip
        self.copy.tell(f"Neuron {chip.selected} on the chip's map" if chip.selected_copy else "")

    def _refresh(self) -> None:
        results, system = self._session.results, self._session.appearance.units
        run, earlier, self._steps = results.run, None, ()
        if run is None:
            self.card.show_nothing()
        else:
            outcome = outcome_of(run, system, results.step)
            self._steps = outcome.steps
            self.card.show_run(run, results.step, outcome)
            self.details.show_run(run, results.step, system)
            if earlier := self._follow_ups.refined_by(run):
                self.card.comparison.show_runs(earlier, run, system)
        self.card.comparison.setVisible(earlier is not None)
        self.details.setVisible(run is not None)
        self.other.setVisible(run is not None)
        self._enable()

    def _enable(self) -> None:
        run = self._session.results.run
        self.advised.show_steps(run, self._steps)
        self.other.show_run(run)
        unsolved = "" if run and run.estimate else "There is no solution yet."
        unfinished = "The run is not over yet." if run and run.status == "running" else unsolved
        offer(
            self.export,
            "JSON, CSV or a PyNN script (Ctrl+E)",
            "" if run and run.journal else unsolved,
        )
        offer(
            self.report, "A PDF with the neuron, its traces, its values and the methods", unfinished
        )

    def _report(self) -> None:
        if run := self._session.results.run:
            self._session.reports.ask([run])
