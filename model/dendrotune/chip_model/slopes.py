"""How EPSPs change with each conductance and capacitance, in closed form.

A conductance adds u uᵀ to the cable's matrix, and first-order perturbation of the modes gives the
rest. A capacitance acts like a leak on the time derivative, which multiplies each mode's kernel by
minus its rate. A peak is flat in time, so its slope is that of the trace at the peak's time.
"""

from collections.abc import Callable, Sequence

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.neuron import cable

_NUDGE = 1e-6

Kernel = Callable[[Floats], Floats]
"""A mode's response as a function of its rate."""


def for_capacitance(kernel: Kernel) -> Kernel:
    return lambda rates: -rates * kernel(rates)


def peak_slopes(
    incidence: Floats, system: cable.Modes, inputs: Sequence[int], kernel: Kernel
) -> Floats:
    """As (batch, compartment, input, element), for a kernel of (batch, compartment, input, mode).

    `incidence` is (element, compartment), and holds the vector u of each element.
    """
    shapes, stimulated = system.shapes, list(inputs)
    rates, gaps = _apart(system.rates)
    across = incidence @ shapes
    mixing = (shapes[:, :, None] * across[:, None]) @ (1 / gaps)[:, None]
    mixing = (mixing * across[:, None]).swapaxes(2, 3)

    values, derivatives = _with_derivative(kernel, rates[:, None, None, :])
    recorded, driven = shapes[:, :, None, :], shapes[:, None, stimulated, :]
    slopes = (derivatives * recorded * driven) @ (across**2).swapaxes(1, 2)[:, None]
    slopes += (values * driven) @ mixing
    slopes += ((values * recorded).swapaxes(1, 2) @ mixing[:, stimulated]).swapaxes(1, 2)
    return np.asarray(slopes)


def bin_slopes(
    incidence: Floats, system: cable.Modes, inputs: Sequence[int], kernel: Kernel
) -> Floats:
    """As (batch, compartment, input, bin, element), for a kernel of (batch, input, mode, bin)."""
    batch, n = system.rates.shape
    rates, gaps = _apart(system.rates)
    values, derivatives = (
        x.swapaxes(2, 3) for x in _with_derivative(kernel, rates[:, None, :, None])
    )
    divided = (values[..., None, :] - values[..., :, None]) / gaps[:, None, None]
    divided[..., range(n), range(n)] = derivatives
    coupled = system.shapes[:, None] * (incidence @ system.shapes)[:, :, None]
    driven = coupled[:, :, list(inputs)].transpose(0, 2, 3, 1)
    inner = divided.reshape(batch, divided.shape[1], -1, n) @ driven
    inner = inner.reshape(batch, -1, n, len(incidence)).transpose(0, 3, 2, 1)
    slopes = (coupled @ inner).reshape(batch, len(incidence), n, len(inputs), -1)
    return np.asarray(np.moveaxis(slopes, 1, -1))


def _apart(rates: Floats) -> tuple[Floats, Floats]:
    """Equal branches have equal rates. Nudged apart, their differences can be divided by."""
    modes = np.arange(rates.shape[1])
    rates = rates * (1 + _NUDGE * modes)
    gaps = rates[:, None, :] - rates[:, :, None]
    gaps[:, modes, modes] = np.inf
    return rates, gaps


def _with_derivative(kernel: Kernel, rates: Floats) -> tuple[Floats, Floats]:
    values = kernel(rates)
    return values, (kernel(rates * (1 + _NUDGE)) - values) / (rates * _NUDGE)
