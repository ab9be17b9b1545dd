"""The verdict on the shown run, what may be done next, and the tables behind it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import (
    QGridLayout,
    QInputDialog,
    QMenu,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from dendrotune import limits, notes
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Reference
from dendrotune.registry import STRATEGIES
from dendrotune.report.attenuation import steady_state_facts
from dendrotune.report.outcome import NextStep, Outcome, is_usual_shortfall, outcome_of
from dendrotune.report.scaling import units_of
from dendrotune.report.spikes import KeyFigure
from dendrotune.report.tables import verdict_figures
from dendrotune.results import Run
from dendrotune.sentences import in_plain_words, sentence
from dendrotune.units import System
from dendrotune_desktop.state.follow_ups import FollowUps
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    BAD,
    GOOD,
    MUTED,
    PLAIN,
    Label,
    button,
    commit_typing,
    enable_unless,
    main_action_style,
)
from dendrotune_desktop.widgets.layout import column, row, scrolling, splitter
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording import (
    feature_table,
    hardware_text,
    has_generations,
    inputs_text,
    parameter_table,
    step_name,
    step_number,
    target_in_words,
    unbroken,
    validation_facts,
    values_origin,
    with_wanted,
)

_TONES = {"match": GOOD, "miss": BAD, "failed": BAD}
_PRESSING = (
    notes.BeyondLimit,
    notes.OutOfReach,
    notes.BeyondRange,
    notes.FaultyDac,
    notes.Unrepeatable,
    notes.Drift,
    notes.Remark,
)
_MOST_FIGURES = 7
_USUAL_EXTENSION = 15


def _task(experiment: Experiment) -> str:
    if isinstance(experiment.target.basis, Reference):
        return (
            "Run measures the neuron's response at known settings, and then searches to find those "
            "settings again from the response alone."
        )
    return f"Run searches for the settings that give {target_in_words(experiment)}."


class NextSteps(QWidget):
    """A button for the most promising step, and a menu of all others."""

    def __init__(self, session: Session, follow_ups: FollowUps) -> None:
        super().__init__()
        self._session, self._follow_ups = session, follow_ups
        self.steps: tuple[NextStep, ...] = ()
        self.advised = button("", lambda: self._take(self.steps[0]))
        self.advised.setStyleSheet(main_action_style("QPushButton"))
        self.more, self.menu = QPushButton("More"), QMenu(self, toolTipsVisible=True)
        self.more.setMenu(self.menu)
        column(row(self.advised, self.more), parent=self)
        self.menu.aboutToShow.connect(self._fill_menu)
        session.readiness.changed.connect(self.enable)

    def enable(self) -> None:
        run = self._session.results.run
        self.setVisible(run is not None)
        self.advised.setVisible(bool(self.steps))
        if run and self.steps:
            step = self.steps[0]
            self.advised.setText(step.label)
            enable_unless(self.advised, self._session.obstacles.take(run, step), step.purpose)

    def _fill_menu(self) -> None:
        commit_typing()
        session, follow_ups, why_not = self._session, self._follow_ups, self._session.obstacles
        self.menu.clear()
        if (run := session.results.run) is None:
            return

        def add(text: str, act: Callable[[], object], obstacle: str, purpose: str) -> None:
            enable_unless(self.menu.addAction(text, act), obstacle, purpose)

        for step in self.steps[1:]:
            add(step.label, partial(self._take, step), why_not.take(run, step), step.purpose)
        self.menu.addSeparator()
        add("Search Longer…", partial(self._extend, run), why_not.extend(run), "From its journal")
        add(
            "Start the Next Run from This Result",
            partial(follow_ups.start_from, run),
            why_not.start_from(run),
            "It begins with this run's last population",
        )
        add(
            "Check in NEURON",
            partial(follow_ups.check_in_neuron, run),
            why_not.check_in_neuron(run),
            "Run this simulated solution in NEURON",
        )
        add(
            "Check and Touch Up",
            partial(session.chip_jobs.touch_up, run),
            why_not.touch_up(run),
            "Measure the solution again, report its drift, and correct it",
        )

    def _take(self, step: NextStep) -> None:
        commit_typing()
        if (run := self._session.results.run) and not self._session.obstacles.take(run, step):
            # The button is about to vanish, and would hand the focus to whatever comes next.
            self.more.setFocus()
            self._session.messages.attempt(partial(self._follow_ups.take, run, step))

    def _extend(self, run: Run) -> None:
        label = f"Further {'generations' if has_generations(run) else 'measurements'}"
        more, is_wanted = QInputDialog.getInt(
            self, "Search Longer", label, _USUAL_EXTENSION, 1, limits.GENERATIONS
        )
        if is_wanted:
            self._follow_ups.extend(run, more)


class VerdictStrip(QWidget):
    """The verdict and its figures in one line, over the reason and the next steps."""

    def __init__(self, session: Session, *controls: QWidget) -> None:
        super().__init__()
        self._session, self._follow_ups = session, FollowUps(session)
        self.word, self.reason = Label().bold().scaled(1.45), Label(wrap=True)
        self.next = NextSteps(session, self._follow_ups)
        self._figures = [
            (Label(tone=MUTED).scaled(0.9), Label().bold()) for _ in range(_MOST_FIGURES)
        ]
        figures = QWidget()
        figures.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        grid = QGridLayout(figures)
        grid.setContentsMargins(14, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(18)
        grid.setColumnStretch(_MOST_FIGURES, 1)
        for place, (name, value) in enumerate(self._figures):
            grid.addWidget(name, 0, place)
            grid.addWidget(value, 1, place)
        first, second = row(self.word, figures), row(self.reason, self.next, *controls)
        first.setStretch(1, 1)
        second.setStretch(0, 1)
        column(first, second, parent=self).setContentsMargins(10, 4, 6, 0)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        for changed in (session.results.run_changed, session.appearance.changed):
            changed.connect(self._refresh)
        session.document.changed.connect(self._refresh)

    @property
    def figures(self) -> dict[str, str]:
        return {name.text(): value.text() for name, value in self._figures if name.text()}

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        run, step = self._session.results.run, self._session.results.step
        system, figures = self._session.appearance.units, list[KeyFigure]()
        if run is None:
            self.next.steps = ()
            self.word.tell("")
            self.reason.setText(_task(self._session.document.experiment))
        else:
            outcome = outcome_of(run, system, step)
            self.next.steps = outcome.steps
            self._tell_verdict(run, step, outcome)
            figures = [*verdict_figures(run, outcome), *self._costs(run, system)]
        while len(figures) > _MOST_FIGURES:
            figures.remove(min(figures[::-1], key=lambda x: x.state in ("miss", "undecided")))
        figures += [KeyFigure("", "")] * (_MOST_FIGURES - len(figures))
        for (name, value), figure in zip(self._figures, figures, strict=True):
            name.tell(figure.name)
            value.tell(with_wanted(figure), _TONES.get(figure.state or "", PLAIN))
            value.setToolTip("The wanted value is in brackets" if figure.wanted else "")
        self.setAccessibleName(f"Solution: {self.word.text() or 'none yet'}")
        self.next.enable()

    def _tell_verdict(self, run: Run, step: int, outcome: Outcome) -> None:
        if not run.is_last_step(step):
            self.word.tell(f"{step_name(run)} {step_number(run, step)}", MUTED)
            self.reason.setText("This is the best at that point, which was not validated.")
            return
        is_usual = is_usual_shortfall(run, outcome)
        tone = QPalette.ColorRole.Link if is_usual else _TONES.get(outcome.state, PLAIN)
        self.word.tell(outcome.word, tone)
        told = ["A genetic algorithm often ends a little short." * is_usual, outcome.reason]
        if run.status != "running":
            told += [sentence(x, run.experiment) for x in run.findings if isinstance(x, _PRESSING)]
        self.reason.setText(unbroken(" ".join(filter(None, told))))

    def _costs(self, run: Run, system: System) -> list[KeyFigure]:
        costs = [KeyFigure("Measurements", f"{run.measurements:,}")]
        if earlier := self._follow_ups.refined_by(run):
            error, sign = outcome_of(earlier, system).shown_error
            before = f"{sign}{error.percent_text}" if error else "unknown"
            costs.append(KeyFigure("Before refining", f"{before} after {earlier.measurements:,}"))
        return costs


class SolutionTables(QWidget):
    """The shown run's parameters, its measured features, and its notes."""

    def __init__(self) -> None:
        super().__init__()
        self.parameters, self.features = TextTable("Parameters"), TextTable("Features")
        self.notes = Label(wrap=True)
        self.notes.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.notes.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.notes.setMargin(6)
        right = splitter({self.features: 1000, scrolling(self.notes): 1000}, vertical=True)
        column(splitter({self.parameters: 1050, right: 1000}), parent=self, margin=4)

    def show_run(self, run: Run, step: int, site: int | None, system: System) -> None:
        units, estimate, search = (
            units_of(run, system, step),
            run.estimate_at(step),
            run.experiment.search,
        )
        sites = [] if site is None else [site]
        self.parameters.show_rows(*(parameter_table(run, units, step) if estimate else ([], [])))
        self.features.show_rows(*feature_table(run, units, sites, step))
        facts = [("Where", run.backend.origin), ("Cost", hardware_text(run))]
        facts.append(("Search", f"{STRATEGIES[search.strategy].label}, seed {search.seed}"))
        facts.append(("Test inputs", inputs_text(run, step)))
        facts.append(("Target", run.experiment.target.source.rstrip(".")))
        if units.scaling and estimate:
            facts.append(("Scaling", f"{units.scaling.statement}. {values_origin(estimate)}"))
        told = []
        if run.status != "running" and run.is_last_step(step):
            told = [run.verdict, *run.notes]
            facts[:0] = validation_facts(run.experiment, run.validation, units)
            facts += steady_state_facts(run)
        told += [f"{name}: {text}." for name, text in facts if text]
        self.notes.setText(unbroken(in_plain_words("\n".join(told))))
