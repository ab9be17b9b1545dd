"""Repeated runs: several seeds of the experiment, and of other strategies or chips."""

from dataclasses import replace

from PySide6.QtWidgets import QStackedWidget

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.jobs.study import StudySpec
from dendrotune.registry import STRATEGIES
from dendrotune.results import Study
from dendrotune_desktop.pages.measuring import MeasuringPage
from dendrotune_desktop.plots.study import ErrorFigure, RepeatedRunsFigure
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import CheckBox, ComboBox, SpinBox, commit_typing
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording.costs import Cost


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
