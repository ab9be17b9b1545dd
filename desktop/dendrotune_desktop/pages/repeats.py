"""Two pages of repeated measurements: variation, and the validation of solutions."""

from PySide6.QtGui import QPalette

from dendrotune import limits
from dendrotune.jobs.specs import ValidationSpec, VariationSpec
from dendrotune.results import TARGET, Run, Samples
from dendrotune.validation.verdict import Validation
from dendrotune_desktop.pages.measuring import OTHER_VALUES, SolutionPage
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.histograms import ValidationFigure, VariationFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import BAD, GOOD, MUTED, PLAIN, Label, SpinBox
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView


class _RepeatsPage(SolutionPage):
    """Measures so many times, and shows the samples as histograms."""

    def __init__(self, session: Session, figure: type[Figure[Samples]], repeats: int) -> None:
        super().__init__(session, "Measure")
        self.view = PlotView(session.services, figure)
        self.repeats = SpinBox("Repeats", 2, limits.REPEATS // 2, repeats)
        self.repeats.valueChanged.connect(self.refresh)
        self.subject = Label(tone=MUTED)
        controls = row(self.start_button, "Repeats", self.repeats, self.subject)
        controls.addWidget(self.cost, 1)
        column(controls, self.notices, self.view, parent=self, margin=6).setStretch(2, 1)
        session.drawn.changed.connect(self.refresh)
        session.results.samples_arrived.connect(self.receive)

    def receive(self, snapshot: Samples) -> None:
        if snapshot.validates == isinstance(self, ValidationPage):
            self.view.show_data(snapshot)
            self.displacement.tell(snapshot.displacement)
            if not self.session.runner.busy:
                self.refresh()


class VariationPage(_RepeatsPage):
    """Shows how much the measurements at the drawn DAC values vary."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, VariationFigure, 1000)
        self.subject.setText("at the values on the neuron:")

    def difference(self) -> str:
        shown = self.view.data
        measured_at = [sample.settings.tolist() for sample in shown.samples] if shown else []
        moved = any(settings != self.session.drawn.settings.tolist() for settings in measured_at)
        return self.differs(shown, with_target=False) or (OTHER_VALUES if moved else "")

    def spec(self) -> VariationSpec:
        return VariationSpec(self.session.document.experiment, self.point(), self.repeats.value())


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
        count = f"{len(found) - len(doubted)} of {len(found)} match. " if len(found) > 1 else ""
        self.verdict.tell(count + shown.summary if shown else "", _verdict_tone(shown))

    def spec(self) -> ValidationSpec:
        return ValidationSpec(self._runs(), self.repeats.value(), in_place=self.in_place)

    def refresh(self) -> None:
        runs = self._runs()
        whose = " from Repeated runs" if self.session.results.repeated else ""
        solutions = f"{len(runs)} solutions" if len(runs) > 1 else "the solution"
        self.subject.setText(f"of {solutions}{whose}:" if runs else "")
        super().refresh()

    def difference(self) -> str:
        winners = [run.estimate.settings for run in self._runs() if run.estimate]
        samples = self.view.data.samples if self.view.data else ()
        checked = [tuple(each.settings.tolist()) for each in samples if each.label != TARGET]
        if any(settings not in winners for settings in checked):
            return self.differs(self.view.data) or "it checks another solution"
        return (
            "it checks the solutions of Repeated runs" if checked and self._is_of_others() else ""
        )

    def remedy(self) -> str:
        return " Select a run to check that instead." if self._is_of_others() else super().remedy()

    def _is_of_others(self) -> bool:
        return bool(self.session.results.repeated and self.session.results.run)

    def _runs(self) -> tuple[Run, ...]:
        results = self.session.results
        return results.repeated or ((results.run, *results.others) if results.run else ())


def _verdict_tone(validation: Validation | None) -> QPalette.ColorRole:
    if validation and validation.is_proven_match:
        return GOOD
    return BAD if validation and validation.verdict == "miss" else PLAIN
