"""The time constants of a tuned neuron, and how well they are known."""

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.posterior import Posterior
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, LEAK, SYNAPSE


def time_constants(posterior: Posterior, settings: Ints, modes: Ints) -> tuple[Floats, Floats]:
    """For each DAC, C / g or τ_syn in µs, and the SD of its log; NaN for a kind that has none.

    A link's C is that of its child.
    """
    model = posterior.model
    logs = model.with_untuned(posterior.parameters, posterior.log_values(settings[None], modes))[0]
    rows = -np.eye(model.dacs, len(logs))
    for dac, each in enumerate(model.space.parameters):
        if each.kind.is_conductance and CAPACITANCE.name in model.blocks:
            rows[dac, model.blocks[CAPACITANCE.name].start + each.site] = 1
    has_one = [each.kind in (LEAK, COUPLING, SYNAPSE) for each in model.space.parameters]
    sd = np.linalg.norm(posterior.value_factor(settings, modes, rows), axis=1)
    return np.where(has_one, np.exp(rows @ logs), np.nan), np.where(has_one, sd, np.nan)
