"""Two pages of repeated measurements: variation, and the validation of solutions."""

from collections.abc import Callable
from functools import partial

from dendrotune import limits
from dendrotune.results import Run, Samples
from dendrotune.runs.repeats import TARGET, RepeatsJob, ValidationJob, variation_job
from dendrotune_desktop.pages.page import SolutionPage
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.histograms import ValidationFigure, VariationFigure
from dendrotune_desktop.state.session import Session, choice_matching
from dendrotune_desktop.widgets.controls import MUTED, Label, SpinBox, column, row, verdict_tone
from dendrotune_desktop.widgets.plot_view import PlotView


class _RepeatsPage(SolutionPage):
    def __init__(self, session: Session, figure: type[Figure[Samples]], repeats: int) -> None:
        super().__init__(session, "Measure")
        self.view = PlotView(session, figure)
        self.repeats = SpinBox("Repeats", 2, limits.REPEATS // 2, repeats)
        self.repeats.valueChanged.connect(self.refresh)
        self.subject = Label(tone=MUTED)
        controls = row(self.start_button, "Repeats", self.repeats, self.subject)
        controls.addWidget(self.cost, 1)
        column(controls, self.notices, self.view, parent=self, margin=6).setStretch(2, 1)
        session.settings_changed.connect(self.refresh)
        session.samples_arrived.connect(self.receive)

    def receive(self, snapshot: Samples) -> None:
        if snapshot.validates == isinstance(self, ValidationPage):
            self.view.show_data(snapshot)
            self.displacement.tell(snapshot.displacement)


class VariationPage(_RepeatsPage):
    def __init__(self, session: Session) -> None:
        super().__init__(session, VariationFigure, 1000)
        self.subject.setText("at the values on the neuron:")

    def is_outdated(self) -> bool:
        shown = self.view.data
        measured_at = [sample.settings.tolist() for sample in shown.samples] if shown else []
        moved = any(settings != self.session.settings.tolist() for settings in measured_at)
        return moved or self.differs(shown, with_target=False)

    def job(self) -> Callable[[], RepeatsJob]:
        session, repeats = self.session, self.repeats.value()
        experiment, (choice, found_on) = session.document.experiment, self.place()
        return partial(
            variation_job, experiment, choice, session.settings, repeats, found_on=found_on
        )


class ValidationPage(_RepeatsPage):
    """Checks the repeated runs if they are the latest, and else the runs that are shown."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, ValidationFigure, 100)
        self.verdict = Label(wrap=True).bold()
        self.verdict.hide()
        self.notices.addWidget(self.verdict)

    def receive(self, snapshot: Samples) -> None:
        super().receive(snapshot)
        if not snapshot.validates:
            return
        found = [sample.validation for sample in snapshot.samples if sample.validation]
        doubted = [each for each in found if not each.is_proven_match]
        shown = next(iter(doubted or found), None)
        count = f"{len(found) - len(doubted)} of {len(found)} match. " * (len(found) > 1)
        self.verdict.tell(count + shown.summary if shown else "", verdict_tone(shown))

    def job(self) -> Callable[[], RepeatsJob]:
        session, runs = self.session, self._runs()
        self.subject.setText(f"of {len(runs)} solution{'s' * (len(runs) > 1)}:" if runs else "")
        same = runs and runs[0].backend.name == session.choice.name
        same = same and not (self.elsewhere.isVisible() and self.elsewhere.isChecked())
        choice = choice_matching(runs[0].backend, session.choice) if same else session.choice
        return partial(ValidationJob, runs, choice, self.repeats.value())

    def is_outdated(self) -> bool:
        winners = [run.estimate.settings for run in self._runs() if run.estimate]
        samples = self.view.data.samples if self.view.data else ()
        return any(s.label != TARGET and tuple(s.settings.tolist()) not in winners for s in samples)

    def _runs(self) -> tuple[Run, ...]:
        session = self.session
        return session.repeated or ((session.run, *session.others) if session.run else ())
