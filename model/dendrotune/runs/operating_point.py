"""The DAC values at which a neuron is measured, where the user has stated only some or none.

Untuned capacitances, synapses and weights do not suit a neuron that is meant to have them tuned:
a cell's EPSPs would be clipped.
"""

from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Reference
from dendrotune.observe.objective import Objective
from dendrotune.threads import one_blas_thread


def tunes_other_kinds(experiment: Experiment) -> bool:
    """Whether a search may change more than leaks and couplings."""
    return not experiment.neuron.genome().is_conductance.all()


def suited_point(experiment: Experiment) -> tuple[Experiment, Ints]:
    """The experiment in the modes, and the settings, that meet its target on the nominal chip.

    They are the untuned ones unless it tunes other kinds to EPSPs from outside the chip.
    """
    space = experiment.neuron.space
    is_reference = isinstance(experiment.target.basis, Reference)
    if is_reference or experiment.wanted.amplitudes is None or not tunes_other_kinds(experiment):
        return experiment, space.within_ranges(space.untuned)
    from dendrotune.search.guided.modes import nominal_solution

    with one_blas_thread():
        genes, modes = nominal_solution(Objective(experiment))
    settings = np.rint(experiment.neuron.genome().settings(genes)).astype(np.int64)
    return experiment.with_modes(space.chosen_modes(modes)), settings


def leaves_kinds_open(experiment: Experiment, values: float | Sequence[float]) -> bool:
    """Whether these are values for leak and coupling, and the neuron has other kinds to set."""
    return np.size(values) <= 2 and tunes_other_kinds(experiment)


def completed_point(
    experiment: Experiment, values: float | Sequence[float] | None, found: Ints | None = None
) -> tuple[Experiment, Ints]:
    """Takes what `values` leave open from the settings that were `found`, or else suited ones."""
    space = experiment.neuron.space
    if values is not None and not leaves_kinds_open(experiment, values):
        return experiment, space.settings(values)
    if found is None:
        experiment, found = suited_point(experiment)
    if values is None:
        return experiment, found
    return experiment, np.where(space.is_conductance, space.settings(values), found)


def with_other_kinds_locked(experiment: Experiment, settings: Ints) -> Experiment:
    """The experiment with all but its leaks and couplings locked at these settings."""
    space = experiment.neuron.space
    pairs = zip(space.parameters, space.within_ranges(settings).tolist(), strict=True)
    locks = {each.name: (code, code) for each, code in pairs if not each.kind.is_conductance}
    return experiment.edited({"neuron.ranges": experiment.neuron.ranges | locks})
