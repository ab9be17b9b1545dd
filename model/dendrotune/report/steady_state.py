"""The steady-state attenuation of a tuned neuron, beside that of its passive model.

In a linear neuron, an EPSP's area is the input's charge times the transfer resistance. So the
ratio of two areas is that of the voltages under a constant current.
"""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.features.bins import EDGES, WIDTHS
from dendrotune.report.responses import shown_input, winner_responses
from dendrotune.results import Run
from dendrotune.simulators import cable

_TAIL_BINS = 4
_SLOWEST_TAIL_US = 150.0


def model_ratios(experiment: Experiment) -> dict[int, float]:
    """Each other wanted compartment's voltage over that at the input; none without a model."""
    model, tree = experiment.target.basis, experiment.neuron.tree
    if not isinstance(model, PassiveModel):
        return {}
    system = cable.modes(tree, np.array([model.leak_ns]), np.array([model.coupling_ns]))
    site, shapes = shown_input(experiment), system.shapes[0]
    resistances = shapes @ (shapes[site] / system.rates[0])
    others = (each for each in model.sites or range(tree.size) if each != site)
    return {each: float(resistances[each] / resistances[site]) for each in others}


def tuned_ratios(run: Run) -> dict[int, float]:
    """As `model_ratios`, from the winner's measured traces."""
    found, wanted = winner_responses(run), model_ratios(run.experiment)
    if not wanted or found is None or found.traces is None:
        return {}
    site = shown_input(run.experiment)
    found_areas = areas(found.traces[:, found.inputs.index(site)])
    if not (found_areas[site] > 0 and np.isfinite(found_areas[list(wanted)]).all()):
        return {}
    return {each: float(found_areas[each] / found_areas[site]) for each in wanted}


def areas(traces: Floats) -> Floats:
    """The area under each trace of (compartment, bin), with its tail beyond the last bin.

    By the last bins, all compartments decay at one rate.
    """
    late = np.nansum(traces[:, -_TAIL_BINS:], axis=0)
    edges = EDGES[-_TAIL_BINS - 1 :]
    taus = np.geomspace(2, _SLOWEST_TAIL_US, 400)[:, None]
    # The areas within those bins of exponentials that leave a unit area after the last.
    shapes = -np.diff(np.exp((edges[-1] - edges) / taus))
    widths = WIDTHS[-_TAIL_BINS:]
    norms = (shapes**2 / widths).sum(axis=1)
    best = np.argmax((shapes @ late) ** 2 / norms)
    return np.asarray(traces @ WIDTHS + traces[:, -_TAIL_BINS:] @ shapes[best] / norms[best])


def steady_state_facts(run: Run) -> list[tuple[str, str]]:
    """The ratios as a line of a summary, or no line where they are unknown."""
    model, neuron = run.experiment.target.basis, run.experiment.neuron
    if isinstance(model, PassiveModel) and model.sites and len(set(model.sites)) == 1:
        return [("Steady state", "ratio is left open by a target of one site")]
    if not (tuned := tuned_ratios(run)):
        return []
    wanted = model_ratios(run.experiment)
    parts = (f"{x:.3f} at {neuron.name_of(k)} (model {wanted[k]:.3f})" for k, x in tuned.items())
    return [("Steady state", f"ratio {', '.join(parts)}")]
