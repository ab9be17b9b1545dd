"""How each EPSP peak changes with each conductance, in closed form.

A peak is flat in time, so its slope is that of the trace at the peak's time. A conductance adds
u uᵀ to the cable's matrix, and first-order perturbation of the modes gives the rest.
"""

from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.neuron import cable
from dendrotune.neuron.circuit import TAU_SYN

_NUDGE = 1e-6


def peak_slopes(
    incidence: Floats, system: cable.Modes, times: Floats, inputs: Sequence[int]
) -> Floats:
    """d peak / d conductance as (batch, compartment, input, DAC), for peaks at `times`.

    `incidence` is (DAC, compartment), and holds the vector u of each conductance.
    """
    modes = np.arange(incidence.shape[1])
    shapes, stimulated = system.shapes, list(inputs)
    # Equal branches have equal rates. Nudged apart, their differences can be divided by.
    rates = system.rates * (1 + _NUDGE * modes)
    gaps = rates[:, None, :] - rates[:, :, None]
    gaps[:, modes, modes] = np.inf
    across = incidence @ shapes
    mixing = (shapes[:, :, None] * across[:, None]) @ (1 / gaps)[:, None]
    mixing = (mixing * across[:, None]).swapaxes(2, 3)

    rates, times = rates[:, None, None, :], times[..., None]
    kernel = cable.kernel(rates, times, TAU_SYN)
    kernel_slope = (cable.kernel(rates * (1 + _NUDGE), times, TAU_SYN) - kernel) / (rates * _NUDGE)
    recorded, driven = shapes[:, :, None, :], shapes[:, None, stimulated, :]
    slopes = (kernel_slope * recorded * driven) @ (across**2).swapaxes(1, 2)[:, None]
    slopes += (kernel * driven) @ mixing
    slopes += ((kernel * recorded).swapaxes(1, 2) @ mixing[:, stimulated]).swapaxes(1, 2)
    return np.asarray(slopes)
