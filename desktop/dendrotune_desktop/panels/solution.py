"""The shown run's DAC values, its verdict, and what can be done with it."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune import limits
from dendrotune.backends.select import backend_class
from dendrotune.experiment import Experiment
from dendrotune.notes import Advice
from dendrotune.registry import STRATEGIES, backend_entry
from dendrotune.report.responses import shown_input
from dendrotune.report.scaling import units_of
from dendrotune.report.steady_state import steady_state_facts
from dendrotune.results import Estimate, Run
from dendrotune.runs.connection import Check
from dendrotune.runs.specs import CrossCheckSpec
from dendrotune.runs.warm_start import starting_from
from dendrotune.units import CELL_UNITS, Units
from dendrotune_desktop.state.chip import ShownChip
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.jobs import Jobs
from dendrotune_desktop.state.notice import Notice
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import (
    MUTED,
    PLAIN,
    Label,
    SpinBox,
    button,
    column,
    commit_typing,
    scrolling,
    verdict_tone,
)
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording import (
    compartment_text,
    feature_lines,
    hardware_text,
    number,
    numbered_name,
    short_label,
    step_name,
    validation_facts,
    values_origin,
)

_MODES = {"division": "div.", "normal": "norm.", "multiplication": "mult."}


class SolutionPanel(QWidget):
    export_wanted = Signal()

    def __init__(
        self,
        results: ShownResults,
        chip: ShownChip,
        document: Document,
        jobs: Jobs,
        readiness: Readiness,
        services: Services,
    ) -> None:
        super().__init__()
        self._results, self._chip, self._document = results, chip, document
        self._jobs, self._messages, self._appearance = jobs, services.messages, services.appearance
        self.copy = Label(tone=MUTED)
        self.verdict = Label(wrap=True).bold()
        self.facts, self.origin = Label(wrap=True), Label(tone=MUTED, wrap=True)
        for label in (self.verdict, self.facts, self.origin):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.table = TextTable("DAC values of the solution")
        self.features = TextTable("Features of the solution's EPSPs")
        self.scaling = Label(tone=MUTED, wrap=True)
        for table in (self.table, self.features):
            table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.export = button(
            "Export…", self.export_wanted.emit, "JSON, CSV or a PyNN script (Ctrl+E)"
        )
        self.check = button("Check in NEURON", self._check, "Run this simulated solution in NEURON")
        self.go_on = button("Extend by", self._go_on, "Go on with this run, from its journal")
        self.more = SpinBox("How much further", 1, limits.GENERATIONS, 15)
        self.reuse = button(
            "Start from It", self._start_from, "Begin the next run from this one's last population"
        )
        self.apply = button("Apply the Advice", self._apply, "Make these changes to the experiment")
        buttons = QGridLayout()
        for place, widget in enumerate((self.export, self.reuse, self.go_on, self.more)):
            buttons.addWidget(widget, *divmod(place, 2))
        buttons.addWidget(self.check, 2, 0, 1, 2)
        buttons.setContentsMargins(8, 0, 8, 6)
        buttons.setSpacing(4)
        content = QWidget()
        parts = (
            self.copy,
            self.verdict,
            self.facts,
            self.origin,
            self.apply,
            self.table,
            self.scaling,
            self.features,
            None,
        )
        column(*parts, parent=content, margin=8)
        column(scrolling(content), buttons, parent=self)
        self._results.run_changed.connect(self._refresh)
        chip.changed.connect(self._name_copy)
        self._appearance.changed.connect(self._refresh)
        readiness.changed.connect(self._enable)
        self._name_copy()
        self._refresh()

    def _name_copy(self) -> None:
        chip = self._chip
        self.copy.tell(f"Neuron {chip.selected} on the chip's map" if chip.selected_copy else "")

    def _refresh(self) -> None:
        run, step = self._results.run, self._results.step
        estimate = run.estimate_at(step) if run else None
        self._enable()
        self.table.setVisible(estimate is not None)
        self.features.setVisible(
            estimate is not None and run is not None and run.status != "running"
        )
        self.scaling.tell("")
        if run is None:
            self.verdict.tell("No solution yet", PLAIN)
            self.facts.tell("Press Run (Ctrl+R), or select a past run.")
            self.origin.tell("")
            return
        search = run.experiment.search
        units = units_of(run, self._appearance.units, step, shown_input(run.experiment))
        if step < len(run.generations) - 1:
            self.verdict.tell(f"{step_name(run)} {step}: its best, not validated.", PLAIN)
            self.facts.tell("")
        else:
            self.verdict.tell(run.verdict, verdict_tone(run.validation))
            named = validation_facts(run.experiment, run.validation, units)
            facts = [f"{name} {text}." for name, text in named + steady_state_facts(run)]
            self.facts.tell("\n".join([*facts, *run.notes]) if run.status != "running" else "")
        measured = f"{run.measurements:,} measurement{'s' * (run.measurements != 1)}"
        spent = "; ".join(filter(None, [measured, hardware_text(run)]))
        self.origin.tell(
            f"{run.backend.origin}. {STRATEGIES[search.strategy].label}, seed {search.seed}, "
            f"{spent}."
        )
        if estimate:
            has_sizes = backend_class(run.backend.name).has_sizes
            self._fill_table(run.experiment_at(step), estimate, units, has_sizes)
            if units.scaling:
                self.scaling.tell(f"{units.scaling.statement}. {values_origin(estimate)}.")
            if run.status != "running":
                self._fill_features(run, units, step)

    def _fill_table(
        self, experiment: Experiment, estimate: Estimate, units: Units, has_sizes: bool
    ) -> None:
        space, taus = experiment.neuron.space, estimate.time_constants
        columns = {"DAC": [short_label(each) for each in space.parameters]}
        columns["Value"] = [
            f"{value} {_MODES[each.mode]}" if each.kind in space.automatic else str(value)
            for value, each in zip(estimate.settings, space.parameters, strict=True)
        ]
        if units.scaling:
            values = units.scaling.cell_values(experiment, estimate.settings, taus)
            names = (CELL_UNITS[each.kind.quantity] for each in space.parameters)
            columns["Cell"] = [
                f"{number(x)} {unit}" if unit else "" for x, unit in zip(values, names, strict=True)
            ]
        if estimate.intervals:
            columns["90 %"] = [f"{low}–{high}" for low, high in estimate.intervals]
        if taus and not units.scaling:
            columns["τ (µs)"] = [number(tau) if tau else "" for tau in taus]
        if (neuron := experiment.neuron).names or (neuron.circuits and has_sizes):
            columns["At"] = [
                "" if each.kind.is_of_links else compartment_text(neuron, each.site, has_sizes)
                for each in space.parameters
            ]
        order = space.along if len(space.kinds) == 2 else range(len(space))
        _fill(self.table, list(columns), [[x[dac] for x in columns.values()] for dac in order])

    def _fill_features(self, run: Run, units: Units, step: int) -> None:
        lines, rows = feature_lines(run, units, step), []
        neuron = run.experiment.neuron
        places = [f"  at {numbered_name(neuron, i)}" for i in range(neuron.compartments)]
        for line in lines:
            rows.append([line.name, line.unit.removeprefix("ADC "), ""])
            wanted = line.wanted or [""] * len(line.found)
            rows += [list(each) for each in zip(places, line.found, wanted, strict=True)]
        titles = [f"Input {shown_input(run.experiment)}", "Found", "Target"]
        shown = 3 if any(line.wanted for line in lines) else 2
        _fill(self.features, titles[:shown], [each[:shown] for each in rows])

    def _enable(self) -> None:
        run, idle = self._results.run, not self._jobs.busy
        solved = run is not None and run.estimate is not None
        extends = run is None or run.status in ("finished", "running")
        self.export.setEnabled(run is not None and (solved or run.journal is not None))
        self.reuse.setEnabled(solved and idle)
        self.apply.setVisible(idle and bool(self._advised()))
        self.check.setEnabled(
            solved
            and idle
            and run is not None
            and run.backend.simulated
            and not backend_entry(run.backend.name).users_code
        )
        # A copy goes on only with the others, or its folder would no longer describe it.
        is_own = run is not None and run is not self._chip.selected_copy
        self.go_on.setEnabled(idle and is_own and run is not None and run.journal is not None)
        self.go_on.setText("Extend by" if extends else "Resume")
        self.more.setEnabled(self.go_on.isEnabled() and extends)
        self.more.setSuffix(" gen." if run is None or step_name(run) == "Generation" else " meas.")

    def _advised(self) -> dict[str, str | int]:
        """The advised changes, as long as the experiment is the one that they are meant for."""
        run = self._results.run
        if run is None or not run.experiment.asks_the_same(self._document.experiment):
            return {}
        return next((note.changes for note in run.findings if isinstance(note, Advice)), {})

    def _apply(self) -> None:
        self._messages.attempt(partial(self._document.edit, self._advised(), "Apply the advice"))

    def _go_on(self) -> None:
        commit_typing()
        run, more = self._results.run, self.more.value()
        if run is None or run.journal is None:
            return
        search = run.experiment.search
        if run.status != "finished":
            self._jobs.resume(run.journal)
        elif search.reads("generations"):
            budget = limits.MEASUREMENTS if search.budget else None
            self._jobs.resume(run.journal, len(run.generations) - 1 + more, budget)
        else:
            self._jobs.resume(run.journal, budget=run.measurements + more)

    def _start_from(self) -> None:
        if self._results.run:
            change = partial(starting_from, earlier=self._results.run)
            if self._messages.attempt(partial(self._document.apply, change, "Start from a run")):
                self._messages.say(
                    "The next run starts from this one's last population, measured anew"
                )

    def _check(self) -> None:
        if run := self._results.run:
            self._jobs.start(CrossCheckSpec(run), self._show_check, self._check)

    def _show_check(self, check: Check) -> None:
        self._messages.show(Notice(check.summary) if check.summary else None)


def _fill(table: TextTable, titles: list[str], rows: list[list[str]]) -> None:
    table.show_rows(titles, rows)
    table.setFixedHeight(table.full_height())
