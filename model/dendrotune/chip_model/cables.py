"""The linear cable behind the model: its peaks and bins, and their slopes."""

from collections.abc import Mapping

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.outputs import Outputs
from dendrotune.chip_model.slopes import bin_slopes, for_capacitance, peak_slopes
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.tree import Tree
from dendrotune.simulators import cable

_NUDGE = 1e-5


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
            for_capacitance(each) if are_capacitances else each
            for each in (self._at_peaks, self._in_bins)
        )
        system, inputs, recorded = self._system, self._inputs, self._recorded
        peaks = peak_slopes(incidence, system, inputs, at_peaks, recorded)[:, :, :, None]
        if not self._outputs.bins:
            return peaks
        bins = bin_slopes(incidence, system, inputs, in_bins, recorded)
        return np.concatenate([peaks, bins], axis=3)

    def _by_synapse(self) -> Floats:
        rates, shapes = self._system.rates[:, None, None], self._system.shapes
        change = self._at_peaks(rates, 1 + _NUDGE) - self._at_peaks(rates)
        weights = (
            cable.recorded_shapes(self._system, self._recorded) * shapes[:, None, self._inputs]
        )
        peaks = self._peaks.height + (weights * change).sum(axis=-1)
        return (self._with_bins(peaks, self._tau / (1 + _NUDGE)) - self.responses) / _NUDGE
