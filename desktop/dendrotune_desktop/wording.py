"""Words and numbers that the window and the command line share."""

from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Dendrite
from dendrotune.observe.objective import Objective
from dendrotune.observe.paper_terms import Height, Length
from dendrotune.observe.term import Term
from dendrotune.observe.verdict import Validation
from dendrotune.results import Progress, Run

SLOW_SECONDS = 20
"""A job that is expected to take longer says so before it starts."""


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def time_left(progress: Progress) -> str:
    return "" if progress.seconds_left is None else f"{duration(progress.seconds_left)} left"


def plus_minus(mean: float, sd: float | None, digits: int = 3) -> str:
    return f"{mean:.{digits}g}" + (f" ± {sd:.2g}" if sd is not None and sd > 1e-9 else "")


def length_text(experiment: Experiment, length: float, sd: float | None = None) -> str:
    """In µm too, where the target is a real dendrite."""
    target = experiment.target
    text = f"{plus_minus(length, sd, 4)} compartments"
    if isinstance(basis := target.basis, Dendrite):
        text += f" = {length * basis.um_per_compartment:.1f} µm"
    return text if target.fit == "offset" else f"{text} ({target.fit} fit)"


def validation_facts(
    experiment: Experiment, validation: Validation | None
) -> list[tuple[str, str]]:
    """The fresh measurements of the winner, beside the target."""
    if validation is None:
        return []
    objective = Objective(experiment)
    fitness = plus_minus(validation.fitness_mean, validation.fitness_sd)
    over = "".join(
        f" over {len(x.wanted)} {x.symbol}" for x in objective.terms if len(x.wanted) > 1
    )
    facts = [
        ("Fitness", f"{fitness} {objective.unit}{over}, measured afresh {validation.repeats}×")
    ]
    if validation.length_constant is not None and objective.term(Length):
        found = length_text(experiment, validation.length_constant, validation.length_constant_sd)
        facts.append(("λ", f"{found}; target {objective.length:.4g}"))
    if objective.term(Height):
        site = experiment.neuron.input_site
        column = objective.inputs.index(site)
        sd = validation.amplitude_sd[site][column] if validation.amplitude_sd else None
        height = plus_minus(validation.amplitudes[site][column] or 0, sd, 4)
        facts.append(("h_00", f"{height} ADC steps; target {objective.height:.4g}"))
    return facts


def target_text(experiment: Experiment) -> str:
    def in_words(term: Term) -> str:
        if len(term.wanted) > 1:
            return f"{len(term.wanted)} {term.symbol}"
        is_length, value = isinstance(term, Length), float(term.wanted[0])
        return f"{term.symbol} = {length_text(experiment, value) if is_length else f'{value:.4g}'}"

    return ", ".join(map(in_words, Objective(experiment).terms))


def step_name(run: Run) -> str:
    return "Generation" if run.experiment.search.reads("generations") else "Step"


def run_name(run: Run) -> str:
    name = run.experiment.name or run.experiment.search.strategy
    return f"{name[:18]}, {run.started.astimezone():%H:%M:%S}"


def cost(measurements: int, seconds: float) -> str:
    return f"{measurements:,} measurement{'s' * (measurements != 1)}, about {duration(seconds)}"
