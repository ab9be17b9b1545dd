"""The shown run's card, the steps that may follow it, and its details."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from dendrotune.report.outcome import NextStep, outcome_of
from dendrotune_desktop.panels.solution.card import SolutionCard
from dendrotune_desktop.panels.solution.details import SolutionDetails
from dendrotune_desktop.panels.solution.steps import AdvisedSteps, OtherSteps
from dendrotune_desktop.state.follow_ups import FollowUps
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import button, enable_unless
from dendrotune_desktop.widgets.layout import column, row, scrolling


class SolutionPanel(QWidget):
    """Mirrors the shown run at the selected step."""

    export_wanted = Signal(object)
    report_wanted = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._follow_ups = FollowUps(session)
        self._steps: tuple[NextStep, ...] = ()
        self.card = SolutionCard()
        self.advised = AdvisedSteps(session, self._follow_ups)
        self.other = OtherSteps(session, self._follow_ups)
        self.details = SolutionDetails(session.preferences)
        self.export = button("Export…", lambda: self.export_wanted.emit([session.results.run]))
        self.report = button("Report…", lambda: self.report_wanted.emit([session.results.run]))
        self.area = scrolling(self._content())
        self.area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        bar = self.area.verticalScrollBar().sizeHint().width()
        self.area.setMinimumWidth(self.other.minimumSizeHint().width() + 16 + bar)
        footer = row(self.export, self.report)
        footer.setContentsMargins(8, 0, 8, 6)
        column(self.area, footer, parent=self)

        session.results.run_changed.connect(self._refresh)
        session.appearance.changed.connect(self._refresh)
        self.advised.taken.connect(self.card.setFocus)
        session.chip.changed.connect(self._name_copy)
        session.readiness.changed.connect(self._enable)
        self._name_copy()
        self._refresh()

    def _content(self) -> QWidget:
        content = QWidget()
        folds = column(self.details, self.other)
        folds.setSpacing(0)
        column(self.card, self.advised, folds, None, parent=content, margin=8).setSpacing(8)
        return content

    def _name_copy(self) -> None:
        chip = self._session.chip
        text = f"Neuron {chip.selected} on the chip's map" if chip.selected_copy else ""
        self.card.copy.tell(text)

    def _refresh(self) -> None:
        run, step = self._session.results.run, self._session.results.step
        system = self._session.appearance.units
        earlier = None
        if run is None:
            self._steps = ()
            self.card.show_nothing()
        else:
            outcome = outcome_of(run, system, step)
            self._steps = outcome.steps
            self.card.show_run(run, step, outcome)
            self.details.show_run(run, step, system)
            if earlier := self._follow_ups.refined_by(run):
                self.card.comparison.show_runs(earlier, run, system)
        self.card.comparison.setVisible(earlier is not None)
        self.details.setVisible(run is not None)
        self.other.setVisible(run is not None)
        self._enable()

    def _enable(self) -> None:
        run, why_not = self._session.results.run, self._session.why_not
        self.advised.show_steps(run, self._steps)
        self.other.show_run(run)
        enable_unless(self.export, why_not.export(run), "JSON, CSV or a PyNN script (Ctrl+E)")
        purpose = "A PDF with the neuron, its traces, its values and the methods"
        enable_unless(self.report, why_not.report(run), purpose)
