"""What a finished command prints."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.notes import BeyondLimit
from dendrotune.registry import STRATEGIES
from dendrotune.report.attenuation import PathAttenuation, statistics, steady_state_facts
from dendrotune.report.outcome import next_steps
from dendrotune.report.responses import shown_input
from dendrotune.report.scaling import cell_values, units_of
from dendrotune.results import Estimate, Run, Samples, Snapshot, Sweep
from dendrotune.sentences import in_plain_words
from dendrotune.text import counted
from dendrotune.units import CELL_UNITS, Units
from dendrotune.validation.verdict import FeatureResult
from dendrotune_desktop.cli.options import chosen_units
from dendrotune_desktop.cli.outputs import Facts, printed_afterwards, write_outputs
from dendrotune_desktop.wording import (
    INPUT_EPSP,
    LENGTH_CONSTANT,
    UNKNOWN,
    amount,
    fading_text,
    feature_lines,
    hardware_text,
    inputs_text,
    number,
    target_in_words,
    validation_facts,
    values_origin,
    wanted_name,
    with_strength,
)

_SHOWN_MEMBERS = 5


def conclude(result: Run | Sweep | Samples, outs: Sequence[Path]) -> None:
    """Saves a result and prints its summary."""
    facts, units = origin_facts(result), units_of(result, chosen_units(result))
    if isinstance(result, Run):
        facts += _run_facts(result, units)
    elif isinstance(result, Sweep):
        facts += _sweep_facts(result, units)
    else:
        facts += _sample_facts(result, units)
    facts += closing_facts(result, units)
    if not isinstance(result, Run):
        facts.append(("Failed", result.shortfall))
    if result.journal:
        facts.append(("Journal", str(result.journal)))
    with printed_afterwards(facts, outs):
        write_outputs(result, outs)


def origin_facts(result: Snapshot) -> Facts:
    return [("Back end", result.backend.origin), ("Note", result.displacement)]


def closing_facts(result: Snapshot, units: Units) -> Facts:
    scaling = units.scaling.statement if units.scaling else ""
    return [("Cost", hardware_text(result)), ("Scaling", scaling)]


def peaks_fact(peaks: Floats, units: Units) -> tuple[str, str]:
    """The peak in each compartment, for one input."""
    name, factor = units.voltage
    form = ".3g" if units.scaling else ".1f"
    return "Peaks", f"{' '.join(format(each * factor, form) for each in peaks)} {name}"


def _columns(values: Iterable[object]) -> str:
    return " ".join(f"{value:>9}" for value in values)


def _run_facts(run: Run, units: Units) -> Facts:
    search = run.experiment.search
    label = STRATEGIES[search.strategy].label
    facts = [("Search", f"{label}, seed {search.seed}, {counted(run.measurements, 'measurement')}")]
    if run.experiment.target.detailed_cell:
        facts.append(("Cell", run.experiment.target.source))
    if (names := run.experiment.neuron.names) and not run.experiment.neuron.parts:
        facts.append(("Sites", ", ".join(names)))
    if estimate := run.estimate:
        facts += _kind_facts(run.experiment, estimate, units)
    if estimate and run.experiment.inputs:
        site = shown_input(run.experiment)
        facts.append(("Inputs", inputs_text(run)))
        facts.append(("EPSPs", with_strength(f"in each compartment, for input {site}", run, site)))
    for line in feature_lines(run, units):
        facts.append((line.name, f"{_columns(line.found)}  {line.unit}"))
        if line.wanted:
            facts.append((f"  {wanted_name(run.experiment)}", _columns(line.wanted)))
    return [
        *facts,
        *_front_facts(run),
        *validation_facts(run.experiment, run.validation, units),
        *_feature_facts(run.validation.features if run.validation else (), units),
        *steady_state_facts(run),
        ("Verdict", in_plain_words(run.verdict)),
        *(
            ("Next" if isinstance(finding, BeyondLimit) else "Note", note)
            for finding, note in zip(run.findings, run.notes, strict=True)
        ),
        ("Next", _refining_advice(run)),
    ]


def _feature_facts(features: Sequence[FeatureResult], units: Units) -> Facts:
    """A table of the values that were judged one by one."""
    facts = [("Features", _columns(["found", "wanted", "within", ""]).rstrip())] if features else []
    for each in features:
        unit, factor = units.instead_of(each.unit)
        values = (each.found, each.wanted, each.tolerance)
        cells = [number(None if x is None else x * factor) for x in values]
        state = "" if each.tolerance is None else each.state
        facts.append(
            ("", f"{_columns([*cells, state])}  {each.name}" + f", in {unit}" * bool(unit))
        )
    return facts


def _front_facts(run: Run) -> Facts:
    """The chosen member of a Pareto front, and a few that are spread along it."""
    if len(run.front) < 2:
        return []
    names = ", ".join(run.front[0].errors)
    facts = [("Front", f"{len(run.front)} members, with their errors in % for {names}")]
    spread = np.linspace(0, len(run.front) - 1, _SHOWN_MEMBERS).round().astype(int).tolist()
    for place in sorted({*spread, run.chosen or 0}):
        errors = _columns(f"{error:.2f}" for error in run.front[place].errors.values())
        facts.append((f"  member {place}", errors + ("  chosen" if place == run.chosen else "")))
    return facts


def _refining_advice(run: Run) -> str:
    """How to refine a run that fell short, or nothing."""
    can_refine = any(step.action == "refine" for step in next_steps(run))
    if not (can_refine and run.journal):
        return ""
    start = shlex.quote(str(run.journal))
    return f"to refine this winner, run it again with --strategy guided --start {start}"


def _kind_facts(experiment: Experiment, estimate: Estimate, units: Units) -> Facts:
    """For each kind of parameter, its DAC values and what is known of them."""
    space, taus = experiment.neuron.space, estimate.time_constants
    facts: Facts = []
    in_cell = cell_values(units.scaling, experiment, estimate) if units.scaling else None
    if space.parts:
        return _firing_facts(experiment, estimate, in_cell)
    for kind in space.kinds_in_use:
        dacs = space.blocks[kind.name]
        facts.append((kind.name.capitalize(), _columns(estimate.settings[dacs])))
        if estimate.intervals:
            facts.append(
                ("  90 % interval", _columns(f"{a}–{b}" for a, b in estimate.intervals[dacs]))
            )
        if kind in space.automatic:
            modes = (
                each.mode.replace("multiplication", "multipl.") for each in space.parameters[dacs]
            )
            facts.append(("  mode", _columns(modes)))
        if in_cell is not None and (unit := CELL_UNITS[kind.quantity]):
            facts.append((f"  in {unit}", _columns(map(number, in_cell[dacs]))))
        elif taus and any(taus[dacs]):
            facts.append(("  τ in µs", _columns(map(number, taus[dacs]))))
    if units.scaling:
        facts.append(("Values", values_origin(estimate)))
    return facts


def _firing_facts(experiment: Experiment, estimate: Estimate, in_cell: Floats | None) -> Facts:
    """A line for each kind: its code in each compartment, and what that is in the cell."""
    neuron, space = experiment.neuron, experiment.neuron.space
    sites = range(neuron.compartments)
    cells = [str(code) for code in estimate.settings]
    for index, each in enumerate(space.parameters):
        if each.kind in space.automatic:
            cells[index] += f" ({each.mode.replace('multiplication', 'multipl.')})"
        if in_cell is not None and np.isfinite(in_cell[index]):
            cells[index] += f" = {number(in_cell[index])} {CELL_UNITS[each.kind.quantity]}".rstrip()
    by_name = dict(zip(space.names, cells, strict=True))
    rows = {"Settings": [neuron.name_of(site) for site in sites]} | {
        kind.name.replace("_", " ").capitalize(): [
            by_name.get(f"{kind.name}_{site}", UNKNOWN) for site in sites
        ]
        for kind in space.kinds_in_use
    }
    width = max(len(cell) for row in rows.values() for cell in row)
    facts = [(name, "  ".join(x.ljust(width) for x in row).rstrip()) for name, row in rows.items()]
    return [*facts, ("Values", "" if in_cell is None else values_origin(estimate))]


def _sweep_facts(sweep: Sweep, units: Units) -> Facts:
    facts = [("Grid", f"{len(sweep.leak)} leaks × {len(sweep.coupling)} couplings")]
    lengths, heights, fitness = sweep.maps()
    fading = PathAttenuation(sweep.experiment)
    units = fading.shown_in(units)
    lengths, heights = lengths * units.length.factor, heights * units.voltage.factor
    if np.isfinite(fitness).any():
        row, column = np.unravel_index(np.nanargmin(fitness), fitness.shape)
        facts += [
            (
                LENGTH_CONSTANT,
                f"{number(np.nanmin(lengths))} to {number(np.nanmax(lengths))} {units.length.name}"
                f"{fading.along}",
            ),
            (
                INPUT_EPSP,
                f"{np.nanmin(heights):.4g} to {np.nanmax(heights):.4g} {units.voltage.name}",
            ),
            ("Best point", f"leak {sweep.leak[row]}, coupling {sweep.coupling[column]}"),
        ]
    return facts


def _sample_facts(result: Samples, units: Units) -> Facts:
    facts: Facts = []
    site, space = result.experiment.neuron.input_site, result.experiment.neuron.space
    for sample in result.samples:
        facts.append(("Sample", f"{sample.label}, measured {len(sample.lengths):,}×"))
        facts.append(("Settings", " ".join(map(str, sample.settings))))
        if units.scaling or space.automatic or len(space.kinds) > 2:
            given = Estimate(tuple(sample.settings.tolist()), ())
            facts += _kind_facts(sample.judged_by or result.experiment, given, units)
        if not sample.inputs:
            if judged := sample.validation:
                facts += [*_feature_facts(judged.features, units), ("Verdict", judged.summary)]
            continue
        found = statistics(result.experiment, sample)
        if sample.validation and sample.judged_by:
            facts += [("Target", target_in_words(sample.judged_by))]
        facts += [
            (LENGTH_CONSTANT, fading_text(result.experiment, found.length, found.length_sd, units)),
            (INPUT_EPSP, amount(found.heights[site], units.voltage, found.height_sd)),
            peaks_fact(found.heights, units),
        ]
        if found.outliers:
            facts.append(
                ("Outliers", f"{counted(found.outliers, 'peak')}, left out of these figures")
            )
        if sample.validation:
            facts.append(("Verdict", in_plain_words(sample.validation.summary)))
    return facts
