"""Words and numbers that the window and the command line share."""

import math
from typing import Any, NamedTuple

from dendrotune.chip_model import KeptModel
from dendrotune.experiment import Experiment
from dendrotune.experiment.neuron import Neuron
from dendrotune.experiment.passive_model import DetailedCell, PassiveModel
from dendrotune.neuron.parameters import Parameter
from dendrotune.observe.objective import Objective
from dendrotune.observe.paper_terms import Height, Length
from dendrotune.observe.term import Term
from dendrotune.observe.trace_terms import Features, LinearRange, Traces
from dendrotune.observe.verdict import Validation
from dendrotune.registry import STRATEGIES
from dendrotune.report.responses import shown_input, target_features, winner_responses
from dendrotune.results import Estimate, Progress, Run, Snapshot
from dendrotune.runs.job import Job
from dendrotune.units import Unit, Units
from dendrotune.waveform.features import Feature

FEATURE_NAMES: dict[Feature, str] = {
    "peak": "Peak",
    "time_to_peak": "Time to peak",
    "rise_time": "Rise time",
    "half_width": "Half-width",
    "decay": "Decay",
}
SHORT_KINDS = {"capacitance": "cap.", "synapse": "syn."}
_NAME_LETTERS = 20
SLOW_SECONDS = 20
"""A job that is expected to take longer says so before it starts."""


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def unbroken(text: str) -> str:
    """Keeps each per cent sign on the line of its number."""
    return text.replace(" %", "\N{NO-BREAK SPACE}%")


def model_label(model: KeptModel) -> str:
    return f"Chip model of {model.chip} ({'simulated' if model.simulated else 'measured'})"


def time_left(progress: Progress) -> str:
    return "" if progress.seconds_left is None else f"{duration(progress.seconds_left)} left"


def plus_minus(mean: float, sd: float | None, digits: int = 3) -> str:
    return f"{mean:.{digits}g}" + (f" ± {sd:.2g}" if sd is not None and sd > 1e-9 else "")


def amount(value: float, unit: Unit, sd: float | None = None, digits: int = 4) -> str:
    """`value` and `sd` are in the chip's unit."""
    spread = None if sd is None else sd * unit.factor
    return f"{plus_minus(value * unit.factor, spread, digits)} {unit.name}"


def length_text(
    experiment: Experiment, length: float, sd: float | None = None, units: Units | None = None
) -> str:
    unit, fit = (units or Units.of(experiment, "chip")).length, experiment.target.fit
    return amount(length, unit, sd) + ("" if fit == "offset" else f" ({fit} fit)")


def validation_facts(
    experiment: Experiment, validation: Validation | None, units: Units
) -> list[tuple[str, str]]:
    """The fresh measurements of the winner, beside the target."""
    if validation is None:
        return []
    objective = Objective(experiment)
    unit = units.instead_of(objective.unit)
    fitness = amount(validation.fitness_mean, unit, validation.fitness_sd, 3)
    over = "".join(f" over {_values(x)}" for x in objective.terms[:1] if len(x.wanted) > 1)
    facts = [("Fitness", f"{fitness}{over}, measured afresh {validation.repeats}×")]
    if (length := validation.length_constant) is not None and objective.term(Length):
        found = length_text(experiment, length, validation.length_constant_sd, units)
        facts.append(("λ", f"{found}; target {objective.length * units.length.factor:.4g}"))
    if objective.term(Height):
        site = experiment.neuron.input_site
        column = objective.inputs.index(site)
        sd = validation.amplitude_sd[site][column] if validation.amplitude_sd else None
        height = amount(validation.amplitudes[site][column] or 0, units.voltage, sd)
        facts.append(("h_00", f"{height}; target {objective.height * units.voltage.factor:.4g}"))
    return facts


def _values(term: Term) -> str:
    count = int(term.known.any(axis=2).sum()) if isinstance(term, Traces) else len(term.wanted)
    return f"{count} {term.symbol.removesuffix('s') if count == 1 else term.symbol}"


def target_text(experiment: Experiment) -> str:
    def in_words(term: Term) -> str:
        if len(term.wanted) > 1 or isinstance(term, Features):
            return _values(term)
        is_length, value = isinstance(term, Length), float(term.wanted[0])
        return f"{term.symbol} = {length_text(experiment, value) if is_length else f'{value:.4g}'}"

    terms = Objective(experiment).terms
    return ", ".join(in_words(each) for each in terms if not isinstance(each, LinearRange))


def target_in_words(experiment: Experiment) -> str:
    """For the window, which keeps symbols out of its sentences."""

    def in_words(term: Term) -> str:
        value = float(term.wanted[0])
        if isinstance(term, Length):
            return f"a length constant of {amount(value, Units.of(experiment, 'chip').length)}"
        if isinstance(term, Height):
            return f"an EPSP at the input of {value:.4g} {term.unit}"
        return _values(term).replace("amplitude", "peak")

    terms = Objective(experiment).terms
    return " and ".join(in_words(each) for each in terms if not isinstance(each, LinearRange))


def number(value: float | None) -> str:
    """Three digits for a table, and a dash for what is not known."""
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


class FeatureLine(NamedTuple):
    """One feature, for each compartment."""

    name: str
    unit: str
    found: list[str]
    wanted: list[str] | None


def feature_lines(run: Run, units: Units, step: int = -1) -> list[FeatureLine]:
    """Of the winner's EPSPs for the shown input, leaving out what nothing is known of."""
    if (responses := winner_responses(run, step)) is None:
        return []
    column = responses.inputs.index(shown_input(run.experiment))
    found, wanted, lines = responses.features(), target_features(run.experiment, responses), []
    for feature, name in FEATURE_NAMES.items():
        unit = units.voltage if feature == "peak" else units.time
        ours, theirs = (
            [number(x * unit.factor) for x in each[feature][:, column]] for each in (found, wanted)
        )
        if set(ours + theirs) != {"–"}:
            lines.append(
                FeatureLine(name, unit.name, ours, None if set(theirs) == {"–"} else theirs)
            )
    return lines


def values_origin(estimate: Estimate) -> str:
    if estimate.time_constants:
        return "Conductances are from the fitted time constants; capacitances are nominal"
    return "The cell's values are from the nominal curves, not from a fit of this chip"


def hardware_text(result: Snapshot) -> str:
    if (count := result.hardware_runs) is None:
        return ""
    runs = f"{count:,} hardware run{'s' * (count != 1)}"
    return f"the chip would take {runs}" if result.backend.simulated else runs


def short_label(parameter: Parameter) -> str:
    kind, _, site = parameter.label.partition(" ")
    return f"{SHORT_KINDS.get(kind, kind)} {site}"


def numbered_name(neuron: Neuron, compartment: int) -> str:
    """Short enough for a legend or a list."""
    name = " ".join(neuron.names[compartment].split()) if neuron.names else ""
    short = name if len(name) <= _NAME_LETTERS else f"{name[: _NAME_LETTERS - 1]}…"
    return f"{compartment}: {short}" if short else str(compartment)


def compartment_text(neuron: Neuron, compartment: int, has_sizes: bool) -> str:
    return neuron.name_of(compartment) + f", {neuron.space.sizes[compartment]} circuits" * has_sizes


def detailed_cell(experiment: Experiment) -> DetailedCell | None:
    model = experiment.target.basis
    return model.cell if isinstance(model, PassiveModel) else None


def step_name(run: Run) -> str:
    return "Generation" if run.experiment.search.reads("generations") else "Step"


def run_name(run: Run) -> str:
    name = run.experiment.name or STRATEGIES[run.experiment.search.strategy].label
    return f"{name[:18]}, {run.started.astimezone():%H:%M:%S}"


class Cost(NamedTuple):
    measurements: int
    hardware_runs: int
    seconds: float

    @classmethod
    def of(cls, job: Job[Any]) -> "Cost":
        return cls(job.planned, job.planned_hardware_runs, job.seconds)

    def __str__(self) -> str:
        count, runs = self.measurements, self.hardware_runs
        return (
            f"{count:,} measurement{'s' * (count != 1)} "
            f"({runs:,} hardware run{'s' * (runs != 1)} on the chip), "
            f"about {duration(self.seconds)}"
        )
