"""What the search tells the user, in sentences."""

from collections.abc import Iterator

import numpy as np

from dendrotune.chip_model import Posterior
from dendrotune.experiment import Experiment
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.observe.objective import Objective
from dendrotune.observe.verdict import in_words
from dendrotune.search.guided.advice import Advice
from dendrotune.search.guided.inquiry import Inquiry
from dendrotune.search.guided.outlook import Outlook
from dendrotune.search.guided.solve import Point, Solver

_FAULTS = {
    "dead": "seems dead: its value changes next to nothing",
    "reversed": "seems reversed: a higher value gives less conductance",
    "jumping": "seems to jump: its conductance does not follow its value smoothly",
    "odd": "is unlike the others: its curve may jump, or be much too steep or flat",
}
_LARGE_DISCREPANCY = 0.03
_MOST_NAMES = 4


def on_the_chip(posterior: Posterior, inquiry: Inquiry) -> Iterator[str]:
    faults, labels = inquiry.findings(posterior), posterior.model.tree.dac_labels
    for dac, fault in faults.items():
        yield f"The model fails for {labels[dac]}. That DAC {_FAULTS[fault]}."
    if inquiry.disagreements > 1 and not faults:
        yield (
            "Earlier measurements did not repeat, so no DAC is blamed. "
            "The DACs may need more time to settle, or the chip may drift."
        )
    if (discrepancy := posterior.noise.discrepancy) > _LARGE_DISCREPANCY:
        yield (
            f"The cable model fails by about {100 * discrepancy:.0f} % on this chip, so the search "
            "leans on nearby measurements. Distrust the time constants."
        )
    if outliers := posterior.outliers:
        yield f"Measurements with outliers, which count for little: {outliers}."


def out_of_reach(
    experiment: Experiment, solver: Solver, point: Point, outlook: Outlook, advice: Advice
) -> Iterator[str]:
    objective = solver.objective
    yield f"The target is out of reach. {_closest(objective, point, outlook)}."
    if advice.changes:
        *first, last = (f"{key} = {value}" for key, value in advice.changes.items())
        changes = f"{', '.join(first)} and {last}" if first else last
        within = advice.miss <= outlook.tolerance
        effect = "within reach" if within else f"within {in_words(objective, advice.miss)}"
        yield f"Setting {changes} should bring it {effect}."
    elif experiment.target.kind != "reference":
        yield "No other mode or weight would help much."
    neuron = experiment.neuron
    shared = neuron.genes == "shared" and objective.name == "amplitudes"
    if shared and advice.miss > outlook.tolerance:
        yield "Individual genes may come closer."
    if neuron.ranges:
        yield "Unlocking DACs or widening their ranges may help."


def open_direction(solver: Solver, outlook: Outlook) -> Iterator[str]:
    if names := [solver.genome.labels[gene] for gene in outlook.open_genes]:
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        yield (
            f"The target leaves a direction open: other values of {', '.join(names[:_MOST_NAMES])}"
            f"{more} can meet it as well."
        )


def on_time_constants(posterior: Posterior, point: Point, solver: Solver) -> str:
    settings = solver.genome.settings(point.genes.astype(np.int64))
    percent = 100 * np.expm1(np.linalg.norm(posterior.conductance_factor(settings), axis=1))
    leak, coupling = (max(1, percent[posterior.model.kind == kind].mean()) for kind in (0, 1))
    return (
        f"Time constants assume τ_syn = {TAU_SYN:g} µs and scale with it. Beyond that, their SD is "
        f"about {leak:.0f} % for leaks and {coupling:.0f} % for couplings."
    )


def _closest(objective: Objective, point: Point, outlook: Outlook) -> str:
    reached, wanted = objective.target + point.residuals * objective.scale, objective.target
    if objective.name == "amplitudes":
        assert objective.amplitudes is not None
        worst = np.abs(point.residuals).argmax()
        compartment, column = np.argwhere(np.isfinite(objective.amplitudes))[worst]
        return (
            f"The closest is off by {in_words(objective, outlook.miss)}, most at compartment "
            f"{compartment} for input {objective.inputs[column]}: {reached[worst]:.1f} instead of "
            f"{wanted[worst]:.1f}"
        )
    closest = f"The closest is λ = {reached[0]:.3g} instead of {wanted[0]:.3g} compartments"
    if objective.name == "length":
        return closest
    return f"{closest}, with h_00 = {reached[1]:.0f} instead of {wanted[1]:.0f} ADC steps"
