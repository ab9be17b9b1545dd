"""What a search found, as lines for a summary or a table."""

from typing import NamedTuple

from dendrotune.experiment import Experiment
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.paper_terms import Height, Length
from dendrotune.report.attenuation import Fading
from dendrotune.report.responses import shown_input, target_features, winner_responses
from dendrotune.results import Estimate, Run
from dendrotune.units import Units
from dendrotune.validation.verdict import Validation
from dendrotune_desktop.wording.names import FEATURE_NAMES, INPUT_EPSP, LENGTH_CONSTANT
from dendrotune_desktop.wording.quantities import (
    UNKNOWN,
    amount,
    length_text,
    number,
    objective_units,
)
from dendrotune_desktop.wording.targets import counted_values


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
        if Fading(experiment).has_branches:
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
    """The features of the winner's EPSPs for one input, but for wholly unknown ones."""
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


def values_origin(estimate: Estimate) -> str:
    """Where a solution's values in nS and pF come from."""
    if estimate.time_constants:
        return "Conductances are from the fitted time constants; capacitances are nominal"
    return "The cell's values are from the nominal curves, not from a fit of this chip"
