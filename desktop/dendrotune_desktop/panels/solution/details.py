"""What unfolds under the solution's card: DAC values, features, notes and origin."""

from PySide6.QtCore import QSettings, Qt
from PySide6.QtWidgets import QWidget

from dendrotune.backends.select import backend_class
from dendrotune.experiment import Experiment
from dendrotune.registry import STRATEGIES
from dendrotune.report.attenuation import steady_state_facts
from dendrotune.report.responses import shown_input
from dendrotune.report.scaling import units_of
from dendrotune.results import Estimate, Run
from dendrotune.sentences import in_plain_words
from dendrotune.text import capitalised, counted
from dendrotune.units import CELL_UNITS, System, Units
from dendrotune_desktop.widgets.controls import MUTED, Label
from dendrotune_desktop.widgets.layout import column
from dendrotune_desktop.widgets.narrow_table import NarrowTable
from dendrotune_desktop.widgets.section import Section
from dendrotune_desktop.wording.costs import hardware_text
from dendrotune_desktop.wording.currents import with_strength
from dendrotune_desktop.wording.names import (
    compartment_text,
    numbered_name,
    short_label,
    wanted_name,
)
from dendrotune_desktop.wording.quantities import number, unbroken
from dendrotune_desktop.wording.solutions import feature_lines, validation_facts, values_origin

_MODES = {"division": "div.", "normal": "norm.", "multiplication": "mult."}
_BESIDE_THE_CELL = "These differences include what the reduction loses."
_Table = tuple[list[str], list[list[str]]]


class SolutionDetails(QWidget):
    """Four folds about the shown run. Each is filled only while it is open."""

    def __init__(self, preferences: QSettings) -> None:
        super().__init__()
        self._shown: tuple[Run, int, System] | None = None
        self.table = NarrowTable("DAC values of the solution")
        self.features = NarrowTable("Features of the solution's EPSPs")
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
        self._values.setVisible(estimate is not None)
        self._features.setVisible(estimate is not None and is_over)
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
            self.features.show_rows(*_features(run, units, step))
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
