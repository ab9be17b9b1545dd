"""The linear cable behind the model: its peaks and bins, and their slopes in closed form.

A conductance adds u uᵀ to the cable's matrix, and first-order perturbation of the modes gives the
rest. A capacitance acts like a leak on the time derivative, which multiplies each mode's kernel by
minus its rate. A peak is flat in time, so its slope is that of the trace at the peak's time.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.measurements import Outputs
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.tree import Tree
from dendrotune.simulators import cable

_TAU_STEP = 1e-5
_RATE_STEP = 1e-6
_VALUES_PER_CHUNK = 250_000

Kernel = Callable[[Floats], Floats]
"""A mode's response as a function of its rate."""


class Cables:
    """A batch of cables, each given by its quantities as (batch, site), for a unit weight."""

    def __init__(
        self,
        tree: Tree,
        outputs: Outputs,
        quantities: Mapping[str, Floats],
        latency: float = 0,
        recorded: Ints | None = None,
    ) -> None:
        self._latency, self._recorded = latency, recorded
        self._tree, self._outputs, self._quantities = tree, outputs, quantities
        self._inputs = inputs = list(outputs.inputs)
        self._system = cable.modes(
            tree, quantities["leak"], quantities["coupling"], quantities.get("capacitance")
        )
        self._tau: cable.Tau = (
            1 / quantities["synapse"][:, inputs] if "synapse" in quantities else TAU_SYN
        )
        self._peaks = cable.peaks(self._system, inputs, self._tau, recorded)
        self.responses = self._with_bins(self._peaks.height, self._tau)
        """(batch, compartment, input, peak and bins)"""

    def slopes(self) -> Floats:
        """The slopes of the responses against the log of each quantity, along a new last axis."""
        unit, quantities = np.eye(self._tree.size), self._quantities
        own_input = unit[self._inputs][:, None]
        conductances = self._by_element(
            np.vstack([unit, unit[1:] - unit[list(self._tree.parents)]]), False
        )
        conductances *= np.hstack([quantities["leak"], quantities["coupling"]])[:, None, None, None]
        parts = [conductances]
        for name in list(quantities)[2:]:
            if name == "capacitance":
                parts.append(self._by_element(unit, True) * quantities[name][:, None, None, None])
            else:
                by_input = self._by_synapse() if name == "synapse" else self.responses
                parts.append(by_input[..., None] * own_input)
        return np.concatenate(parts, axis=-1) if parts[1:] else conductances

    def by_latency(self) -> Floats:
        """The slope of the responses against the delay of the input."""
        edges = self._outputs.edges
        times = np.maximum(edges - self._latency, 0)[None]
        at_edges = cable.responses(self._system, self._inputs, times, self._tau, self._recorded)
        rises = np.diff(at_edges)
        return np.concatenate([np.zeros((*rises.shape[:3], 1)), -rises / np.diff(edges)], axis=-1)

    def _with_bins(self, peaks: Floats, tau: cable.Tau) -> Floats:
        if not self._outputs.bins:
            return peaks[..., None]
        bins = cable.binned_responses(
            self._system, self._inputs, self._outputs.edges, tau, self._latency, self._recorded
        )
        return np.concatenate([peaks[..., None], bins], axis=-1)

    def _at_peaks(self, rates: Floats, faster: float = 1) -> Floats:
        tau = np.atleast_2d(self._tau)[:, None, :, None]
        return cable.kernel(rates, self._peaks.time[..., None], tau / faster)

    def _in_bins(self, rates: Floats) -> Floats:
        return cable.mean_kernel(
            rates, self._outputs.edges, np.atleast_2d(self._tau)[..., None, None], self._latency
        )

    def _by_element(self, incidence: Floats, are_capacitances: bool) -> Floats:
        at_peaks, in_bins = (
            _for_capacitance(each) if are_capacitances else each
            for each in (self._at_peaks, self._in_bins)
        )
        system, inputs, recorded = self._system, self._inputs, self._recorded
        peaks = _peak_slopes(incidence, system, inputs, at_peaks, recorded)[:, :, :, None]
        if not self._outputs.bins:
            return peaks
        bins = _bin_slopes(incidence, system, inputs, in_bins, recorded)
        return np.concatenate([peaks, bins], axis=3)

    def _by_synapse(self) -> Floats:
        rates, shapes = self._system.rates[:, None, None], self._system.shapes
        change = self._at_peaks(rates, 1 + _TAU_STEP) - self._at_peaks(rates)
        weights = (
            cable.recorded_shapes(self._system, self._recorded) * shapes[:, None, self._inputs]
        )
        peaks = self._peaks.height + (weights * change).sum(axis=-1)
        return (self._with_bins(peaks, self._tau / (1 + _TAU_STEP)) - self.responses) / _TAU_STEP


def _for_capacitance(kernel: Kernel) -> Kernel:
    return lambda rates: -rates * kernel(rates)


def _peak_slopes(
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
    rates, gaps = _distinct_rates(system.rates)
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


def _bin_slopes(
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
    rates, gaps = _distinct_rates(system.rates)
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


def _distinct_rates(rates: Floats) -> tuple[Floats, Floats]:
    """The rates and their pairwise differences, perturbed so that no two are equal."""
    modes = np.arange(rates.shape[1])
    rates = rates * (1 + _RATE_STEP * modes)
    gaps = rates[:, None, :] - rates[:, :, None]
    gaps[:, modes, modes] = np.inf
    return rates, gaps


def _with_derivative(kernel: Kernel, rates: Floats) -> tuple[Floats, Floats]:
    values = kernel(rates)
    return values, (kernel(rates * (1 + _RATE_STEP)) - values) / (rates * _RATE_STEP)
