"""The Solution dock: the shown run's card, the next steps, and the details."""

import math
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSettings, Qt, Signal
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from dendrotune import limits
from dendrotune.backends.select import backend_class
from dendrotune.experiment import Experiment
from dendrotune.registry import STRATEGIES
from dendrotune.report.attenuation import steady_state_facts
from dendrotune.report.outcome import NextStep, outcome_of
from dendrotune.report.responses import shown_input
from dendrotune.report.scaling import cell_values, units_of
from dendrotune.results import Estimate, Run
from dendrotune.sentences import in_plain_words
from dendrotune.text import capitalised, counted
from dendrotune.units import CELL_UNITS, System, Units
from dendrotune_desktop.state.follow_ups import FollowUps
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.panels.solution_card import SolutionCard
from dendrotune_desktop.widgets.controls import (
    MUTED,
    Label,
    SpinBox,
    button,
    commit_typing,
    enable_unless,
    main_action_style,
)
from dendrotune_desktop.widgets.layout import Section, column, row, scrolling
from dendrotune_desktop.widgets.text_table import NarrowTable
from dendrotune_desktop.wording import (
    compartment_text,
    feature_lines,
    feature_table,
    hardware_text,
    has_generations,
    number,
    numbered_name,
    short_label,
    unbroken,
    validation_facts,
    values_origin,
    wanted_name,
    with_strength,
)

_MOST_STEPS = 5


class AdvisedSteps(QWidget):
    """The buttons for the recommended next steps. The first is highlighted."""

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
                enable_unless(each, self._session.obstacles.take(run, step), step.purpose)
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
    """The buttons for the steps that any run allows."""

    def __init__(self, session: Session, follow_ups: FollowUps) -> None:
        grid = QGridLayout()
        super().__init__("Go on", session.preferences, grid, is_open=True)
        self._results, self._why_not = session.results, session.obstacles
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
        obstacles = self._why_not
        self.more.setSuffix(" gen." if run is None or has_generations(run) else " meas.")
        for control, obstacle, purpose in (
            (self.extend, obstacles.extend(run), "Take this run further, from its journal"),
            (self.more, obstacles.extend(run), "How much further"),
            (
                self.reuse,
                obstacles.start_from(run),
                "Begin the next run from this one's last population",
            ),
            (self.check, obstacles.check_in_neuron(run), "Run this simulated solution in NEURON"),
            (
                self.touch_up,
                obstacles.touch_up(run),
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


_MODES = {"division": "div.", "normal": "norm.", "multiplication": "mult."}
_BESIDE_THE_CELL = "These differences include what the reduction loses."
_Table = tuple[list[str], list[list[str]]]


class SolutionDetails(QWidget):
    """Four collapsible sections on the shown run. Each is filled only while it is open."""

    def __init__(self, preferences: QSettings) -> None:
        super().__init__()
        self._shown: tuple[Run, int, System] | None = None
        self.table = NarrowTable("DAC values of the solution")
        self.features = NarrowTable("Features of the solution")
        self.judged = Label(tone=MUTED, wrap=True)
        self.scaling = Label(tone=MUTED, wrap=True)
        self.verdict, self.facts, self.origin = (Label(wrap=True) for _ in range(3))
        for label in (self.verdict, self.facts, self.origin):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.folds = {
            title: Section(title, preferences, *parts)
            for title, parts in (
                ("DAC values", (self.table, self.scaling)),
                ("Features", (self.features, self.judged)),
                ("Notes", (self.verdict, self.facts)),
                ("Origin", (self.origin,)),
            )
        }
        self._values, self._features, self._notes, self._origin = self.folds.values()
        column(*self.folds.values(), parent=self).setSpacing(0)
        for fold in self.folds.values():
            fold.opened.connect(self._fill_open_folds)

    def show_run(self, run: Run, step: int, system: System) -> None:
        self._shown = run, step, system
        estimate = run.estimate_at(step)
        is_over = run.status != "running"
        is_judged = is_over and run.is_last_step(step)
        has_features = bool(run.experiment.inputs or (is_judged and run.validation))
        self._values.setVisible(estimate is not None)
        self._features.setVisible(estimate is not None and is_over and has_features)
        self._notes.setVisible(is_judged)
        if estimate:
            self._values.remark.setText(str(len(estimate.settings)))
        if is_judged:
            self._notes.remark.setText(str(len(run.notes) or ""))
        self._origin.remark.setText(counted(run.measurements, "measurement"))
        self._fill_open_folds()

    def _fill_open_folds(self) -> None:
        in_sight = [fold for fold in self.folds.values() if fold.is_open and not fold.isHidden()]
        if self._shown is None or not in_sight:
            return
        run, step, system = self._shown
        units = units_of(run, system, step)
        if self._values in in_sight:
            self._tell_values(run, step, units)
        if self._features in in_sight:
            fires = run.experiment.target.aim.fires
            self.features.show_rows(*(feature_table(run) if fires else _features(run, units, step)))
            self.judged.tell(_BESIDE_THE_CELL if run.experiment.target.detailed_cell else "")
        if self._notes in in_sight:
            self._tell_notes(run, units)
        if self._origin in in_sight:
            self._tell_origin(run)

    def _tell_values(self, run: Run, step: int, units: Units) -> None:
        if estimate := run.estimate_at(step):
            has_sizes = backend_class(run.backend.name).has_sizes
            self.table.show_rows(*_values(run.experiment_at(step), estimate, units, has_sizes))
            scaling = units.scaling
            self.scaling.tell(f"{scaling.statement}. {values_origin(estimate)}." if scaling else "")

    def _tell_notes(self, run: Run, units: Units) -> None:
        named = validation_facts(run.experiment, run.validation, units) + steady_state_facts(run)
        facts = [f"{name}: {in_plain_words(text)}." for name, text in named]
        self.verdict.tell(unbroken(in_plain_words(run.verdict)))
        self.facts.tell(unbroken("\n\n".join([*facts, *run.notes])))

    def _tell_origin(self, run: Run) -> None:
        search = run.experiment.search
        measured = counted(run.measurements, "measurement")
        in_all = f"{runs} in all" if (runs := hardware_text(run)) else ""
        spent = "; ".join(filter(None, [f"{measured} in the search", in_all]))
        label = STRATEGIES[search.strategy].label
        self.origin.tell(
            f"{run.backend.origin}.\n{label}, seed {search.seed}.\n{capitalised(spent)}."
        )


def _values(experiment: Experiment, estimate: Estimate, units: Units, has_sizes: bool) -> _Table:
    space, taus = experiment.neuron.space, estimate.time_constants
    columns = {"DAC": [short_label(each) for each in space.parameters]}
    columns["Value"] = [
        f"{value} {_MODES[each.mode]}" if each.kind in space.automatic else str(value)
        for value, each in zip(estimate.settings, space.parameters, strict=True)
    ]
    if units.scaling:
        values = cell_values(units.scaling, experiment, estimate)
        names = (CELL_UNITS[each.kind.quantity] for each in space.parameters)
        columns["Cell"] = [
            f"{number(x)} {unit}" if unit and math.isfinite(x) else ""
            for x, unit in zip(values, names, strict=True)
        ]
    if estimate.intervals:
        columns["90 %"] = [f"{low}–{high}" for low, high in estimate.intervals]
    if taus and not units.scaling:
        columns["τ (µs)"] = [number(tau) if tau else "" for tau in taus]
    if (neuron := experiment.neuron).names or (neuron.circuits and has_sizes):
        first = next((kind for kind in space.kinds if not kind.is_of_links), None)
        columns["At"] = [
            compartment_text(neuron, each.site, has_sizes) if each.kind == first else ""
            for each in space.parameters
        ]
    order = space.along if len(space.kinds) == 2 else range(len(space))
    return list(columns), [[x[dac] for x in columns.values()] for dac in order]


def _features(run: Run, units: Units, step: int) -> _Table:
    lines = feature_lines(run, units, step)
    neuron = run.experiment.neuron
    rows = []
    places = [f"  at {numbered_name(neuron, i)}" for i in range(neuron.compartments)]
    for line in lines:
        rows.append([line.name, line.unit.removeprefix("ADC "), ""])
        wanted = line.wanted or [""] * len(line.found)
        rows += [list(each) for each in zip(places, line.found, wanted, strict=True)]
    whose = wanted_name(run.experiment).capitalize()
    site = shown_input(run.experiment)
    titles = [with_strength(f"Input {site}", run, site, step), "Found", whose]
    shown = 3 if any(line.wanted for line in lines) else 2
    return titles[:shown], [each[:shown] for each in rows]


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
        run, obstacles = self._session.results.run, self._session.obstacles
        self.advised.show_steps(run, self._steps)
        self.other.show_run(run)
        enable_unless(self.export, obstacles.export(run), "JSON, CSV or a PyNN script (Ctrl+E)")
        purpose = "A PDF with the neuron, its traces, its values and the methods"
        enable_unless(self.report, obstacles.report(run), purpose)
