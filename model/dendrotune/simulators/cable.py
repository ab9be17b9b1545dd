"""The closed-form response of a passive tree to an exponentially decaying current.

C dU/dt = -G U + I. The matrix C^-½ G C^-½ is symmetric, with eigenvalues r and eigenvectors W. With
V = C^-½ W, the response at i to an input at j is the sum over k of V[i, k] V[j, k] kernel(r[k], t).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dendrotune.arguments import as_floats
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.neuron.tree import Tree

_VALUES_PER_CHUNK = 250_000
_STENCIL = np.arange(-2, 3)
_QUARTIC_THROUGH_STENCIL = np.linalg.inv(np.vander(_STENCIL, increasing=True))


Tau = float | Floats
"""The synaptic time constant in µs: one for all, or as (batch, input)."""


class Modes(NamedTuple):
    """The eigenmodes of a batch of cables."""

    rates: Floats
    """(batch, mode), ascending, in 1/µs"""
    shapes: Floats
    """(batch, compartment, mode)"""


class Peaks(NamedTuple):
    """The maxima of EPSPs. Each array is (batch, compartment, input)."""

    height: Floats
    time: Floats
    sharpness: Floats
    """The curvature of -log(response) against log(time) at the peak."""


def modes(tree: Tree, leak: Floats, coupling: Floats, capacitance: Floats | None = None) -> Modes:
    child, parent = np.arange(1, tree.size), np.array(tree.parents, dtype=np.intp)
    conductance = np.zeros((len(leak), tree.size, tree.size))
    conductance[:, child, parent] = conductance[:, parent, child] = -coupling
    diagonal = np.arange(tree.size)
    conductance[:, diagonal, diagonal] = leak - conductance.sum(axis=2)
    if capacitance is None:
        return Modes(*np.linalg.eigh(conductance))
    scale = capacitance[:, :, None] ** -0.5
    rates, vectors = np.linalg.eigh(scale * conductance * scale.swapaxes(1, 2))
    return Modes(rates, scale * vectors)


def kernel(rates: Floats, times: Floats, tau_syn: Tau) -> Floats:
    """One mode's response. Written with expm1, it stays exact where rate = 1 / tau_syn."""
    gap = np.maximum(np.abs(rates - 1 / tau_syn), 1e-100)
    slower = np.minimum(rates, 1 / tau_syn)
    # In place, since these are the largest arrays that a search makes.
    decay, rise = -slower * times, -gap * times
    np.exp(decay, out=decay)
    decay *= np.expm1(rise, out=rise)
    decay /= -gap
    return np.asarray(decay)


def mean_kernel(rates: Floats, edges: Floats, tau_syn: Tau, latency: float = 0) -> Floats:
    """The kernel's mean between each two edges, from its differential equation."""
    times = np.maximum(edges - latency, 0)
    integral = (-tau_syn * np.expm1(-times / tau_syn) - kernel(rates, times, tau_syn)) / rates
    return np.asarray(np.diff(integral) / np.diff(edges))


def responses(
    system: Modes,
    inputs: Sequence[int],
    times: Floats,
    tau_syn: Tau,
    recorded: Ints | None = None,
    of: Callable[[Floats, Floats, Tau], Floats] = kernel,
) -> Floats:
    """Traces as (batch, compartment, input, time), for `times` of shape (batch, time).

    `recorded` lists some compartments for each input, as (row, input). Here and below, the result
    then has those rows in place of all compartments.
    """
    rates, shapes = system
    batch, n = rates.shape
    at_site, at_input = recorded_shapes(system, recorded), shapes[:, list(inputs)]
    if isinstance(tau_syn, np.ndarray):
        kernels = of(rates[:, None, :, None], times[:, None, None], tau_syn[:, :, None, None])
        return (at_site.swapaxes(1, 2) @ (at_input[..., None] * kernels)).swapaxes(1, 2)
    weights = at_site * at_input[:, None]
    kernels = of(rates[:, :, None], times[:, None, :], tau_syn)
    return (weights.reshape(batch, -1, n) @ kernels).reshape(*weights.shape[:3], -1)


def driven_response(
    system: Modes, site: int, tau_syn: float, events: Floats, times: Floats
) -> Floats:
    """One cable's (compartment, time) response from rest to any currents into one site.

    Each row of `events` is a time, a jump of the decaying current and a jump of the constant one.
    The modes are carried exactly from each event to the next. `times` must ascend.
    """
    rates, shapes = system.rates[0][:, None], system.shapes[0]
    starts, jumps, steps = events[np.argsort(events[:, 0], kind="stable")].T
    ends = np.r_[starts[1:], max(times[-1], starts[-1])]
    bounds = np.r_[np.searchsorted(times, starts), len(times)]
    amplitudes, state = np.zeros((len(rates), len(times))), np.zeros_like(rates)
    decaying = 0.0
    for at, constant in enumerate(np.cumsum(steps)):
        between = slice(bounds[at], bounds[at + 1])
        since = np.r_[times[between], ends[at]] - starts[at]
        decaying += jumps[at]
        course = state + (state - constant / rates) * np.expm1(-rates * since)
        course += decaying * kernel(rates, since, tau_syn)
        amplitudes[:, between], state = course[:, :-1], course[:, -1:]
        decaying *= np.exp(-since[-1] / tau_syn)
    return np.asarray((shapes * shapes[site]) @ amplitudes)


def recorded_shapes(system: Modes, recorded: Ints | None) -> Floats:
    """The modes where they are recorded, broadcastable to (batch, compartment, input, mode)."""
    return system.shapes[:, :, None] if recorded is None else system.shapes[:, recorded]


def binned_responses(
    system: Modes,
    inputs: Sequence[int],
    edges: Floats,
    tau_syn: Tau,
    latency: float = 0,
    recorded: Ints | None = None,
) -> Floats:
    """The mean of each trace between each two edges, as (batch, compartment, input, bin)."""
    in_bins = partial(mean_kernel, latency=latency)
    return responses(system, inputs, edges[None], tau_syn, recorded, in_bins)


def peaks(
    system: Modes, inputs: Sequence[int], tau_syn: Tau, recorded: Ints | None = None
) -> Peaks:
    """Samples each response on a logarithmic grid, and refines its maximum with a quartic."""
    batch, n = system.rates.shape
    samples = min(22 + 2 * n, 72)
    sites = n if recorded is None else len(recorded)
    rows = max(1, _VALUES_PER_CHUNK // (sites * len(inputs) * samples))
    if batch > rows:
        found = [
            peaks(
                Modes(*(part[i : i + rows] for part in system)),
                inputs,
                tau_syn[i : i + rows] if isinstance(tau_syn, np.ndarray) else tau_syn,
                recorded,
            )
            for i in range(0, batch, rows)
        ]
        return Peaks(*(np.concatenate(parts) for parts in zip(*found, strict=True)))

    # No peak precedes the fastest time constant, or follows the sum of them all.
    taus = np.atleast_2d(tau_syn)
    first = -np.log(np.maximum(system.rates[:, -1], 1 / taus.min(axis=1)))[:, None]
    last = np.log((1 / system.rates).sum(axis=1) + taus.max(axis=1))[:, None]
    step = (last - first) / (samples - 5)
    times = np.exp(first + step * np.arange(-2, samples - 2))
    sampled = responses(system, inputs, times, tau_syn, recorded)

    top = sampled.argmax(axis=-1).clip(2, samples - 3)
    flat = top.ravel() + np.arange(0, sampled.size, samples)
    near = sampled.ravel()[flat + _STENCIL[:, None]]
    c0, c1, c2, c3, c4 = (_QUARTIC_THROUGH_STENCIL @ near).reshape(5, *top.shape)
    # Two Newton steps, of which the first starts from the middle of the stencil.
    x = (c1 / np.maximum(-2 * c2, 1e-100)).clip(-1, 1)
    bend = np.minimum(2 * c2 + x * (6 * c3 + 12 * c4 * x), -1e-100)
    x = (x - (c1 + x * (2 * c2 + x * (3 * c3 + 4 * c4 * x))) / bend).clip(-1, 1)
    height = np.maximum(c0 + x * (c1 + x * (c2 + x * (c3 + x * c4))), 1e-100)
    first, step = first[:, :, None], step[:, :, None]
    return Peaks(height, np.exp(first + step * (top - 2 + x)), -bend / (height * step**2))


def epsp_peaks(
    parents: Sequence[int], leak: ArrayLike, coupling: ArrayLike, tau_syn: float
) -> Floats:
    """Computes EPSP peaks in closed form, for unit capacitances and a unit input current.

    Parameters
    ----------
    parents : list of int
        Those of compartments 1, 2, ...
    leak, coupling : array
        In 1/µs, as (batch, n) and (batch, n - 1).
    tau_syn : float
        In µs.

    Returns
    -------
    array
        As (batch, compartment, input).

    Examples
    --------
    >>> dendrotune.epsp_peaks([0], [[0.05, 0.05]], [[0.1]], 10.0)
    """
    numbers = as_floats(parents, "parents")
    if numbers.ndim != 1 or not np.isfinite(numbers).all() or (numbers % 1).any():
        raise InputError(f"must be a list of whole numbers, not {parents!r:.40}", "parents")
    if not isinstance(tau_syn, int | float | np.number):
        raise InputError(f"must be a number, not {tau_syn!r:.40}", "tau_syn")
    tree = Tree(tuple(numbers.astype(int).tolist()))
    leaks, couplings = as_floats(leak, "leak"), as_floats(coupling, "coupling")
    batch = len(np.atleast_2d(leaks))
    if leaks.shape != (batch, tree.size) or couplings.shape != (batch, tree.size - 1):
        raise InputError(
            f"{tree.size} compartments need leak as (batch, {tree.size}) and coupling as "
            f"(batch, {tree.size - 1}), not {leaks.shape} and {couplings.shape}"
        )
    conductances = np.hstack([leaks, couplings])
    if not (np.isfinite(conductances).all() and (conductances >= 0).all() and 0 < tau_syn < np.inf):
        raise InputError("conductances must be finite and not negative, and tau_syn positive")
    if batch == 0:
        return np.empty((0, tree.size, tree.size))
    system = modes(tree, leaks, couplings)
    if (system.rates[:, 0] <= 1e-12 * system.rates[:, -1]).any():
        raise InputError("a part of the neuron has no leak, so its EPSP never peaks")
    return peaks(system, range(tree.size), tau_syn).height
