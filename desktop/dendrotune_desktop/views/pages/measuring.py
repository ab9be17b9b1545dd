"""The pages that start a measurement and plot it: Variation, Validation, Landscape and Study."""

from dataclasses import replace
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.jobs.costs import Cost
from dendrotune.jobs.specs import JobSpec, Point, SweepSpec, ValidationSpec, VariationSpec
from dendrotune.jobs.study import StudySpec
from dendrotune.jobs.sweep import PAPER_STEPS
from dendrotune.registry import STRATEGIES
from dendrotune.results import Run, Samples, Snapshot, Study, Sweep
from dendrotune.text import capitalised
from dendrotune.validation.verdict import Validation
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.histograms import ValidationFigure, VariationFigure
from dendrotune_desktop.plots.landscape import Landscape, LandscapeFigure
from dendrotune_desktop.plots.search import ErrorFigure, Moment, RepeatedRunsFigure
from dendrotune_desktop.state.readiness import BUSY
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    BAD,
    GOOD,
    MUTED,
    PLAIN,
    CheckBox,
    ComboBox,
    Label,
    SpinBox,
    button,
    commit_typing,
    enable_unless,
)
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording import cost_text


def moment_of(results: ShownResults) -> Moment | None:
    return Moment(results.run, results.step, results.others) if results.run else None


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
        """Why the plot is out of date, or an empty text."""
        raise NotImplementedError

    def differs(self, shown: Snapshot | None, with_target: bool = True) -> str:
        """How a result differs from the chosen back end, the experiment or the shown run."""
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
        if self.isVisible() and not self.session.readiness.is_building:
            self._show_cost()
            self._show_difference()

    def _show_cost(self) -> None:
        readiness = self.session.readiness
        obstacle = readiness.obstacle
        try:
            self.cost.setText(capitalised(obstacle) or cost_text(self.expected()))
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
        """Whether to measure where the solution was found. A hidden check box is ignored."""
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


class _RepeatsPage(SolutionPage):
    """The base of the pages that repeat a measurement and plot histograms of it."""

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
    """Validates the latest study's solutions, or else those of the shown runs."""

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
        samples = self.view.data.solutions if self.view.data else ()
        checked = [tuple(each.settings.tolist()) for each in samples]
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


_INVITATION = "Point at a map to read it; click to see that point's traces."


class LandscapePage(SolutionPage):
    """Sweeps the grid, and reads out or loads the point under the pointer."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Sweep")
        self.view = PlotView(session.services, LandscapeFigure)
        self.steps = SpinBox("Grid steps", 2, limits.GRID_STEPS, PAPER_STEPS)
        self.steps.valueChanged.connect(self.refresh)
        self.readout = Label(wrap=True)
        controls = row(self.start_button, "Steps", self.steps)
        controls.addWidget(self.cost, 1)
        column(controls, self.notices, self.view, self.readout, parent=self, margin=6).setStretch(
            2, 1
        )
        self.view.built.connect(self._watch_mouse)
        for changed in (session.results.sweep_changed, session.results.run_changed):
            changed.connect(self._draw)
            changed.connect(self.refresh)
        self._draw()

    def spec(self) -> SweepSpec:
        point = self.point()
        experiment, around = self.session.document.experiment, point if point.solution else None
        return SweepSpec(experiment, self.steps.value(), point=around)

    def receive(self, snapshot: Sweep) -> None:
        self.session.results.show(snapshot)
        self.displacement.tell(snapshot.displacement)

    def difference(self) -> str:
        return self.differs(self.session.results.sweep)

    def _draw(self) -> None:
        results = self.session.results
        if results.sweep:
            self.readout.setText(self.readout.text() or _INVITATION)
            moment = moment_of(results) if results.run and results.run.generations else None
            self.view.show_data(Landscape(results.sweep, moment, results.earlier))

    def _watch_mouse(self) -> None:
        assert self.view.figure is not None
        scene = self.view.figure.widget.scene()
        scene.sigMouseMoved.connect(self._read_out)
        scene.sigMouseClicked.connect(self._load_point)

    def _reading(self, position: QPointF) -> tuple[int, int, Floats] | None:
        figure = self.view.figure
        assert isinstance(figure, LandscapeFigure)
        for panel in figure.panels:
            if panel.view.sceneBoundingRect().contains(position):
                point = panel.view.mapSceneToView(position)
                return figure.reading_at(point.x(), point.y())
        return None

    def _read_out(self, position: QPointF) -> None:
        text = _INVITATION if self.view.data else ""
        if reading := self._reading(position):
            leak, coupling, found = reading
            assert isinstance(self.view.figure, LandscapeFigure)
            is_known = np.isfinite(found).any()
            values = self.view.figure.reading_in_words(found) if is_known else "not measured"
            text = f"Leak {leak}, coupling {coupling}: {values}"
        self.readout.setText(text)

    def _load_point(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (
            reading := self._reading(event.scenePos())
        ):
            assert self.view.data is not None
            self.session.drawn.take_from(self.view.data.sweep, *reading[:2])
            self.session.navigation.show_page("Traces")


class StudyPage(MeasuringPage):
    """Runs a study, and plots its runs' fitness or their errors."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Start")
        self.fitness = PlotView(session.services, RepeatedRunsFigure)
        self.errors = PlotView(session.services, ErrorFigure)
        self.seeds = SpinBox("Seeds", 1, limits.STUDY_RUNS, 10)
        self.chips = SpinBox("Virtual chips", 1, limits.STUDY_RUNS, 1)
        self.random_targets = CheckBox("Random targets")
        self.random_targets.setToolTip("Each run aims at what its chip does at random DAC values")
        self.strategies = {name: CheckBox(entry.label) for name, entry in STRATEGIES.items()}
        self._followed = ""
        self._are_comparable = True
        """Whether the runs of the study that was started last share a chip and a target."""
        self.shown = ComboBox(
            "Plot", {view.kind.name: None for view in (self.fitness, self.errors)}
        )
        views = QStackedWidget()
        views.addWidget(self.fitness)
        views.addWidget(self.errors)
        self.shown.currentIndexChanged.connect(views.setCurrentIndex)
        for box in (self.seeds, self.chips):
            box.valueChanged.connect(self.refresh)
        for check in (self.random_targets, *self.strategies.values()):
            check.clicked.connect(self.refresh)
        first = row(self.start_button, "Seeds", self.seeds, "Chips", self.chips)
        first.addWidget(self.random_targets)
        first.addWidget(self.cost, 1)
        second = row(*self.strategies.values(), None, self.shown)
        column(first, second, self.outdated, views, parent=self, margin=6).setStretch(3, 1)

    def refresh(self) -> None:
        strategy = self.session.document.experiment.search.strategy
        if strategy != self._followed:
            self._followed = strategy
            for name, check in self.strategies.items():
                check.setChecked(name == strategy)
        self.chips.setEnabled(self.session.backend.entry.numbered_chips)
        self.chips.setToolTip(
            "How many virtual chips" if self.chips.isEnabled() else "This back end has one chip"
        )
        super().refresh()

    def spec(self) -> StudySpec:
        return StudySpec(
            self.session.document.experiment,
            strategies=tuple(self._ticked()),
            seeds=self.seeds.value(),
            chips=self._chips(),
            random_targets=self.random_targets.isChecked(),
        )

    def expected(self) -> Cost:
        """Extrapolates from two rounds, since listing thousands of runs would stall the window."""
        if not self._ticked():
            raise InputError("tick at least one strategy")
        if self.session.document.experiment.search.budget == 0:
            raise InputError("repeated runs use no chip model, so they need a budget above 0")
        spec, choice = self.spec(), self.session.backend.choice
        one, two = (Cost.of(replace(spec, seeds=seeds, chips=1).build(choice)) for seeds in (1, 2))
        later = self.seeds.value() * self._chips() - 1
        return Cost._make(a + later * (b - a) for a, b in zip(one, two, strict=True))

    def start(self) -> None:
        self.shown.setCurrentIndex(int(len(self._ticked()) > 1))
        commit_typing()
        if self.session.readiness.can_start:
            self._are_comparable = self._chips() == 1 and not self.random_targets.isChecked()
        super().start()

    def receive(self, snapshot: Study) -> None:
        shown = self.fitness.data
        if shown is not None and shown.runs is snapshot.runs:
            return
        self.fitness.show_data(snapshot)
        self.errors.show_data(snapshot)
        runs = [each.run for each in snapshot.runs]
        self.session.results.add_repeated(runs, self._are_comparable)

    def difference(self) -> str:
        return self.differs(self.fitness.data)

    def _ticked(self) -> list[str]:
        return [name for name, check in self.strategies.items() if check.isChecked()]

    def _chips(self) -> int:
        return self.chips.value() if self.chips.isEnabled() else 1
