"""Keys, numbers, runs, targets and costs as the text that the user reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from dendrotune.chip_model import KeptModel
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.neuron import Neuron
from dendrotune.features.shape import Feature
from dendrotune.neuron.kinds import ParameterKind
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.paper_terms import Height, Length
from dendrotune.objectives.trace_terms import LinearRange, Traces
from dendrotune.observe.term import Term
from dendrotune.registry import STRATEGIES
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.report.responses import (
    compared_sites,
    shown_input,
    target_features,
    winner_responses,
)
from dendrotune.report.scaling import input_currents
from dendrotune.report.spikes import KeyFigure
from dendrotune.report.tables import parameters_of
from dendrotune.results import Estimate, Neurons, Progress, Run, Snapshot
from dendrotune.sentences import in_plain_words
from dendrotune.text import counted, listed
from dendrotune.units import Unit, Units, is_recording
from dendrotune.validation.verdict import Validation

if TYPE_CHECKING:
    from dendrotune.jobs.costs import Cost

_MODES = {
    "division": "Low (division)",
    "normal": "Normal",
    "multiplication": "High (multiplied)",
    "auto": "Automatic",
}
_NAMES = {
    "strategy": {name: entry.label for name, entry in STRATEGIES.items()},
    "objective": {
        "length": "Length constant",
        "length-amplitude": "Length constant and EPSP at the input",
        "amplitudes": "Peaks of all EPSPs",
        "traces": "Whole traces",
        "firing": "Firing",
    },
    "fit": {"offset": "With an offset", "amplitude": "Falling amplitude"},
    "genes": {"shared": "Same everywhere", "individual": "Each on its own"},
    "leak_mode": _MODES,
    "coupling_mode": _MODES,
    "crossover": {"one-point": "At one point", "two-point": "At two points"},
    "mutation": {"uniform": "Drawn anew"},
    "scheme": {"elitist": "Keep the elites", "mu-plus-lambda": "Parents compete"},
    "tune": {"synapse": "Synaptic decay", "weight": "Synaptic weight"},
    "role": {"sd": "Standard deviation", "half-width": "Half-width", "log-ratio": "Log of a ratio"},
}


def choice_name(field: str, choice: str) -> str:
    """What the forms call a choice. `field` may be a whole key, such as "search.strategy"."""
    named = _NAMES.get(field.rpartition(".")[2], {})
    return named.get(choice) or choice.replace("-", " ").capitalize()


def field_title(key: str) -> str:
    """What the forms call a key of the experiment, such as "search.gene_probability"."""
    section, _, name = key.rpartition(".")
    holder = Experiment.model_fields.get(section)
    field = getattr(holder.annotation if holder else Experiment, "model_fields", {}).get(name)
    return (field and field.title) or name.replace("_", " ").capitalize()


UNKNOWN = "–"


def number(value: float | None) -> str:
    """Three digits for a table, and a dash for what is not known."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def plus_minus(mean: float, sd: float | None, digits: int = 3) -> str:
    text = f"{mean:.{digits}g}"
    return f"{text} ± {sd:.2g}" if sd is not None and sd > 1e-9 else text


def amount(value: float, unit: Unit, sd: float | None = None, digits: int = 4) -> str:
    """A value and its spread, converted from the chip's unit to `unit`."""
    spread = None if sd is None else sd * unit.factor
    return f"{plus_minus(value * unit.factor, spread, digits)} {in_plain_words(unit.name)}"


def length_text(experiment: Experiment, length: float, sd: float | None, units: Units) -> str:
    """A length constant, which names its fit unless that is the paper's."""
    text, fit = amount(length, units.length, sd), experiment.target.fit
    return text if fit == "offset" else f"{text} ({fit} fit)"


def fading_text(experiment: Experiment, length: float, sd: float | None, units: Units) -> str:
    """A length constant as `PathAttenuation` counts it, with the path that it holds for."""
    fading = PathAttenuation(experiment)
    return length_text(experiment, length, sd, fading.shown_in(units)) + fading.along


def objective_units(experiment: Experiment, units: Units) -> Units:
    """The units for an objective's length constant, which counts links and so may have no µm."""
    return (
        units
        if PathAttenuation(experiment).link_um is None
        else replace(units, length=Units().length)
    )


def unbroken(text: str) -> str:
    """Puts a non-breaking space before each per cent sign."""
    return text.replace(" %", "\N{NO-BREAK SPACE}%")


LENGTH_CONSTANT = "Length constant"
"""The paper's λ."""
INPUT_EPSP = "EPSP at the input"
"""The paper's h_00."""
FEATURE_NAMES: dict[Feature, str] = {
    "peak": "Peak",
    "time_to_peak": "Time to peak",
    "rise_time": "Rise time",
    "half_width": "Half-width",
    "decay": "Decay",
}
_SYMBOLS = {
    "capacitance": "C",
    "synapse": "τ exc.",
    "inhibition": "τ inh.",
    "threshold": "spike at",
    "refractory": "t ref.",
    "holdoff": "hold-off",
    "onset": "V_T",
    "sharpness": "Δ_T",
    "adaptation_a": "a",
    "adaptation_b": "b",
    "adaptation_tau": "τ_w",
}
_NAME_LETTERS = 20


def model_label(model: KeptModel) -> str:
    return f"Chip model of {model.chip} ({'simulated' if model.simulated else 'measured'})"


def kind_name(kind: ParameterKind, is_brief: bool = False) -> str:
    name = kind.name.replace("_tau", " τ").replace("_", " ")
    return _SYMBOLS.get(kind.name, name) if is_brief else name


def numbered_name(neuron: Neuron, compartment: int) -> str:
    """A compartment's number and name, short enough for a legend or a list."""
    name = " ".join(neuron.names[compartment].split()) if neuron.names else ""
    short = name if len(name) <= _NAME_LETTERS else f"{name[: _NAME_LETTERS - 1]}…"
    return f"{compartment}: {short}" if short else str(compartment)


def compartment_text(neuron: Neuron, compartment: int, has_sizes: bool) -> str:
    """A compartment's name, and its size where the back end gives compartments one."""
    name = neuron.name_of(compartment)
    return f"{name}, {counted(neuron.space.sizes[compartment], 'circuit')}" if has_sizes else name


def has_generations(run: Run) -> bool:
    return run.experiment.search.reads("generations")


def step_name(run: Run) -> str:
    return "Generation" if has_generations(run) else "Step"


def start_time(run: Run) -> str:
    return f"{run.started.astimezone():%H:%M:%S}"


def run_name(run: Run) -> str:
    name = run.experiment.name or STRATEGIES[run.experiment.search.strategy].label
    return f"{name[:18]}, {start_time(run)}"


def step_number(run: Run, step: int) -> int:
    """The paper counts generations from 0, and other steps count as their measurements do."""
    return step if has_generations(run) else step + 1


def wanted_name(experiment: Experiment) -> str:
    """What the wanted EPSPs are called. A reduced model's are those of its cell."""
    return "cell" if experiment.target.detailed_cell else "target"


def target_in_words(experiment: Experiment) -> str:
    def in_words(term: Term) -> str:
        value = float(term.wanted[0])
        if isinstance(term, Length):
            length = length_text(experiment, value, None, Units.of(experiment, "chip"))
            return f"a length constant of {length}"
        if isinstance(term, Height):
            return f"an EPSP at the input of {value:.4g} {term.unit}"
        return counted_values(term)

    if experiment.assays:
        return "what a dendrite answers to single inputs, to pairs and to inhibition"
    if experiment.target.aim.fires:
        return f"a model's spikes for a barrage and {counted(len(experiment.steps_pa), 'step')}"
    terms = Objective(experiment).terms
    return " and ".join(in_words(each) for each in terms if not isinstance(each, LinearRange))


def counted_values(term: Term) -> str:
    """How many values a term wants, such as "25 peaks"."""
    count = int(term.known.any(axis=2).sum()) if isinstance(term, Traces) else len(term.wanted)
    plural = term.symbol.replace("amplitude", "peak")
    return counted(count, plural.removesuffix("s"), plural)


_MOST_LISTED = 8


def strengths(result: Snapshot, step: int = -1) -> dict[int, str]:
    """Each measured input's current as text, if the target defines its units.

    A recorded EPSP's current is unknown, so inputs are then described relative to it.
    """
    experiment = result.experiment
    is_model = isinstance(experiment.target.basis, CellModel)
    if experiment.target.aim.fires or not (is_model or is_recording(experiment)):
        return {}
    currents = input_currents(result, step)
    measured = {i: x for i, x in enumerate(currents.test_pa.tolist()) if currents.is_measured[i]}
    if is_model:
        return {site: f"{number(pa)} pA" for site, pa in measured.items()}
    factors = {site: round(pa / currents.usual_pa, 2) for site, pa in measured.items()}
    return {site: f"{x:g} × the recorded one" for site, x in factors.items() if x != 1}


def with_strength(title: str, result: Snapshot, site: int, step: int = -1) -> str:
    """A title for one input's EPSPs, followed by that input's current."""
    return ", ".join(filter(None, [title, strengths(result, step).get(site)]))


def inputs_text(result: Snapshot, step: int = -1) -> str:
    """The currents of all test inputs, by their compartments."""
    each = [f"{words} at {site}" for site, words in strengths(result, step).items()]
    return listed(each, _MOST_LISTED) if each else ""


def counts_text(cost: Cost) -> str:
    """The measurements and hardware runs, with their limit if the job may take more."""
    most = cost.most_hardware_runs
    limit = f", {most:,} at most" if most > cost.hardware_runs else ""
    runs = counted(cost.hardware_runs, "hardware run")
    return f"{counted(cost.measurements, 'measurement')} ({runs} on the chip{limit})"


def cost_text(cost: Cost) -> str:
    return f"{counts_text(cost)}, about {duration(cost.seconds)}"


def unsolved(neurons: Neurons) -> list[str]:
    return [f"neuron {n} of {neurons.folder}" for n, x in enumerate(neurons.runs) if not x.estimate]


def left_out(lacking: Sequence[str]) -> str:
    return f"Left out, for lack of a solution: {', '.join(lacking)}." if lacking else ""


def chip_time_text(cost: Cost) -> str:
    """The hardware runs and the time of a cost on the real chip."""
    if not cost.hardware_runs:
        return "No chip time"
    runs = counted(cost.hardware_runs, "hardware run")
    usual = f"{runs}, {duration(cost.seconds)} on chip" if cost.seconds else runs
    if cost.most_hardware_runs > cost.hardware_runs:
        return f"Usually {usual}; {cost.most_hardware_runs:,} runs at most"
    return usual


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def time_left(progress: Progress) -> str:
    return "" if progress.seconds_left is None else f"{duration(progress.seconds_left)} left"


def hardware_text(result: Snapshot) -> str:
    """The hardware runs that a result took, or that a simulated one would take."""
    if result.hardware_runs is None:
        return ""
    runs = counted(result.hardware_runs, "hardware run")
    return f"the chip would take {runs}" if result.backend.simulated else runs


class FeatureLine(NamedTuple):
    """One feature, for each compartment."""

    name: str
    unit: str
    found: list[str]
    wanted: list[str] | None


def validation_facts(
    experiment: Experiment, validation: Validation | None, units: Units
) -> list[tuple[str, str]]:
    """The fresh measurements of the winner, beside the target."""
    if validation is None:
        return []
    if validation.features:
        return [("Validation", counted(validation.repeats, "fresh measurement"))]
    objective = Objective(experiment)
    unit = units.instead_of(objective.unit)
    fitness = amount(validation.fitness_mean, unit, validation.fitness_sd, 3)
    if len(objective.terms[0].wanted) > 1:
        fitness += f" over {counted_values(objective.terms[0])}"
    facts = [("Fitness", f"{fitness}, measured afresh {validation.repeats}×")]
    if (length := validation.length_constant) is not None and objective.term(Length):
        own = objective_units(experiment, units)
        found = length_text(experiment, length, validation.length_constant_sd, own)
        text = f"{found}; target {objective.length * own.length.factor:.4g}"
        if PathAttenuation(experiment).has_branches:
            facts.append(("Objective", f"a fit by links over all branches: {text}"))
        else:
            facts.append((LENGTH_CONSTANT, text))
    if objective.term(Height):
        site = experiment.neuron.input_site
        column = objective.inputs.index(site)
        sd = validation.amplitude_sd[site][column] if validation.amplitude_sd else None
        found = amount(validation.amplitudes[site][column] or 0, units.voltage, sd)
        wanted = objective.height * units.voltage.factor
        facts.append((INPUT_EPSP, f"{found}; target {wanted:.4g}"))
    return facts


def feature_lines(
    run: Run, units: Units, step: int = -1, site: int | None = None
) -> list[FeatureLine]:
    """The features of the winner's EPSPs for one input, without those that are all unknown."""
    if (responses := winner_responses(run, step)) is None:
        return []
    column = responses.inputs.index(shown_input(run.experiment) if site is None else site)
    all_found, all_wanted = responses.features(), target_features(run.experiment, responses)
    lines = []
    for feature, name in FEATURE_NAMES.items():
        unit = units.voltage if feature == "peak" else units.time
        found = [number(x * unit.factor) for x in all_found[feature][:, column]]
        wanted = [number(x * unit.factor) for x in all_wanted[feature][:, column]]
        if set(wanted) != {UNKNOWN}:
            lines.append(FeatureLine(name, unit.name, found, wanted))
        elif set(found) != {UNKNOWN}:
            lines.append(FeatureLine(name, unit.name, found, None))
    return lines


Table = tuple[list[str], list[Sequence[str]]]
"""The titles of the columns, and the rows."""


def _table(columns: dict[str, list[str]]) -> Table:
    """Leaves out the columns that are empty."""
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    return list(filled), list(zip(*filled.values(), strict=True))


def parameter_table(run: Run, units: Units, step: int = -1) -> Table:
    rows, neuron = parameters_of(run, step).values(), run.experiment.neuron
    columns = {"Parameter": [x.label.replace("_", " ") for x in neuron.space.parameters]}
    columns["Compartment"] = [x.compartment if neuron.names else "" for x in rows]
    if units.scaling:
        columns["In the cell"] = [
            f"{number(x.value)} {x.unit}" * (x.value is not None) for x in rows
        ]
        columns["Wanted"] = [number(x.wanted) * (x.wanted is not None) for x in rows]
    else:
        columns["τ (µs)"] = [number(x.time_constant_us) * bool(x.time_constant_us) for x in rows]
    columns["Code"] = [str(x.code) for x in rows]
    columns["90 % interval"] = [f"{x.low} to {x.high}" * (x.low is not None) for x in rows]
    columns["Mode"] = [x.mode for x in rows]
    columns["Circuit"] = [str(x.circuit) * (x.circuit is not None) for x in rows]
    return _table(columns)


def feature_table(run: Run, units: Units, sites: Sequence[int], step: int = -1) -> Table:
    """What the verdict has judged one by one, or else the EPSPs' features for these inputs."""
    if run.experiment.target.aim.fires:
        rows: list[Sequence[str]] = [
            [x.name.removeprefix("the "), *map(number, (x.found, x.wanted, x.tolerance)), x.unit]
            for x in (run.validation.features if run.validation else ())
        ]
        return ["Feature", "Chip", "Wanted", "Within", "Unit"], rows
    name_of, shown = run.experiment.neuron.name_of, compared_sites(run.experiment)
    columns = {"Input at": [name_of(x) * (len(sites) > 1) for x in sites for _ in shown]}
    columns[f"Chip ({wanted_name(run.experiment)}) at"] = [name_of(x) for _ in sites for x in shown]
    for place, site in enumerate(sites):
        for line in feature_lines(run, units, step, site):
            title = f"{line.name}, {line.unit.removeprefix('ADC ')}"
            cells = columns.setdefault(title, [""] * len(sites) * len(shown))
            for row, at in enumerate(shown, start=place * len(shown)):
                cells[row] = line.found[at] + (f" ({line.wanted[at]})" if line.wanted else "")
    return _table(columns)


def values_origin(estimate: Estimate) -> str:
    """Where a solution's values in nS and pF come from."""
    if estimate.values:
        return "The cell's values are from a fit to this chip's measurements"
    if estimate.time_constants:
        return "Conductances are from the fitted time constants; capacitances are nominal"
    return "The cell's values are from the nominal curves, not from a fit of this chip"


def with_wanted(figure: KeyFigure) -> str:
    return unbroken(f"{figure.found} ({figure.wanted})" if figure.wanted else figure.found)
