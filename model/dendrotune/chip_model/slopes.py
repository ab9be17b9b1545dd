"""How EPSPs change with each conductance and capacitance, in closed form.

A conductance adds u uᵀ to the cable's matrix, and first-order perturbation of the modes gives the
rest. A capacitance acts like a leak on the time derivative, which multiplies each mode's kernel by
minus its rate. A peak is flat in time, so its slope is that of the trace at the peak's time.
"""

from collections.abc import Callable, Sequence

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.simulators import cable

_NUDGE = 1e-6
_VALUES_PER_CHUNK = 250_000

Kernel = Callable[[Floats], Floats]
"""A mode's response as a function of its rate."""


def for_capacitance(kernel: Kernel) -> Kernel:
    return lambda rates: -rates * kernel(rates)


def peak_slopes(
    incidence: Floats,
    system: cable.Modes,
    inputs: Sequence[int],
    kernel: Kernel,
    recorded: Ints | None,
) -> Floats:
    """The slopes of peaks as (batch, compartment, input, element).

    `incidence` is (element, compartment), and holds the vector u of each element. The kernel is
    (batch, compartment, input, mode).
    """
    rates, gaps = _apart(system.rates)
    values, derivatives = _with_derivative(kernel, rates[:, None, None, :])
    at_site, at_input = cable.recorded_shapes(system, recorded), system.shapes[:, None, inputs]
    across = (incidence @ system.shapes).swapaxes(1, 2)
    batch, n = rates.shape

    through_rates = (derivatives * at_site * at_input).reshape(batch, -1, n) @ across**2
    slopes = through_rates.reshape(*values.shape[:3], -1)
    through_site, through_input = values * at_input, (values * at_site).swapaxes(1, 2)
    # The change of the shapes is the largest array, so it is made for few cables at a time.
    size = max(1, _VALUES_PER_CHUNK // (n * n * len(incidence)))
    for rows in (slice(start, start + size) for start in range(0, batch, size)):
        moved = _shape_slopes(system.shapes[rows], gaps[rows], across[rows])
        slopes[rows] += _at_sites(through_site[rows], moved, recorded)
        at_inputs = moved if list(inputs) == list(range(n)) else moved[:, inputs]
        slopes[rows] += (through_input[rows] @ at_inputs).swapaxes(1, 2)
    return np.asarray(slopes)


def _shape_slopes(shapes: Floats, gaps: Floats, across: Floats) -> Floats:
    """How each element moves the modes, as (batch, compartment, mode, element)."""
    batch, n, _ = shapes.shape
    mixed = shapes[:, :, None, :] * (1 / gaps).swapaxes(1, 2)[:, None]
    slopes = (mixed.reshape(batch, -1, n) @ across).reshape(batch, n, n, -1)
    slopes *= across[:, None]
    return np.asarray(slopes)


def _at_sites(weights: Floats, shape_slopes: Floats, recorded: Ints | None) -> Floats:
    """Sums over the modes, taking each pair's shape slopes from its recorded compartment."""
    if recorded is None:
        return weights @ shape_slopes
    batch, _, inputs, n = weights.shape
    pairs = slice(None), recorded, np.arange(inputs)
    spread = np.zeros((batch, n, inputs, n))
    spread[pairs] = weights
    return np.asarray((spread @ shape_slopes)[pairs])


def bin_slopes(
    incidence: Floats,
    system: cable.Modes,
    inputs: Sequence[int],
    kernel: Kernel,
    recorded: Ints | None,
) -> Floats:
    """The slopes of binned traces as (batch, compartment, input, bin, element).

    The kernel is (batch, input, mode, bin).
    """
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
    slopes = np.moveaxis(slopes, 1, -1)
    return np.asarray(slopes if recorded is None else slopes[:, recorded, range(len(inputs))])


def _apart(rates: Floats) -> tuple[Floats, Floats]:
    """The rates and their differences, nudged apart since equal branches have equal rates."""
    modes = np.arange(rates.shape[1])
    rates = rates * (1 + _NUDGE * modes)
    gaps = rates[:, None, :] - rates[:, :, None]
    gaps[:, modes, modes] = np.inf
    return rates, gaps


def _with_derivative(kernel: Kernel, rates: Floats) -> tuple[Floats, Floats]:
    values = kernel(rates)
    return values, (kernel(rates * (1 + _NUDGE)) - values) / (rates * _NUDGE)
