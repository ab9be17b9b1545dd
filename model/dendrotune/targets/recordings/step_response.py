"""What an electrode records of a chain of compartments under square pulses of current.

The chain is linear, with or without a sag, so its response is a sum over modes. A mode of rate r
answers a unit step with (1 - exp(-r t)) / r, whose mean over a bin's samples is a geometric sum.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.targets.recordings.averaging import Response
from dendrotune.targets.recordings.choices import Pulse

_BINS_PER_EDGE, _EDGE_BINS, _EVEN_BINS = 24, 240, 100


class Bins(NamedTuple):
    """A response in bins that are narrow after each edge of a pulse."""

    first: Floats
    """The time of each bin's first sample."""
    counts: Floats
    step: float
    means: Floats
    """(site, bin)"""

    @classmethod
    def of(cls, response: Response, pulses: Sequence[Pulse]) -> Self:
        times, is_used = response.times, response.is_used
        edges = np.unique(np.searchsorted(times, [x for pulse in pulses for x in pulse.span]))
        per_edge = min(_BINS_PER_EDGE, _EDGE_BINS // len(edges) + 4)
        cuts = [edges, np.linspace(0, len(times), _EVEN_BINS), 1 + np.diff(is_used).nonzero()[0]]
        widest = max(2, len(times) / _EVEN_BINS)
        for edge in edges:
            # An edge may be marked late, so a few narrow bins lie before it too.
            cuts += [
                edge + np.geomspace(1, 5 * widest, per_edge),
                edge - np.geomspace(1, widest, 4),
            ]
        bounds = np.unique(np.concatenate(cuts).clip(0, len(times)).astype(int))
        counts, kept = np.diff(bounds), is_used[bounds[:-1]]
        means = np.add.reduceat(response.voltages, bounds[:-1], axis=1) / counts
        return cls(times[bounds[:-1]][kept], 1.0 * counts[kept], response.step, means[:, kept])

    @property
    def widths(self) -> Floats:
        return self.step * self.counts

    @property
    def centres(self) -> Floats:
        return self.first + (self.widths - self.step) / 2

    def rms(self, values: Floats) -> Floats:
        """Over time, for (..., bin)."""
        return np.asarray(np.sqrt(values**2 @ self.counts / self.counts.sum()))


class Preparation(NamedTuple):
    """A batch of cells with their electrode. Times are in ms, and the unit of charge is free."""

    capacitance: Floats
    """(batch, compartment)"""
    leak: Floats
    coupling: Floats
    sag: Floats
    """The conductance that each compartment gains slowly, once its voltage has moved."""
    sag_ms: Floats
    """(batch,), like all that follow"""
    delay_ms: Floats
    bridge: Floats
    """The electrode's resistance that the bridge has not balanced."""
    transient: Floats
    """The resistance that the electrode's own time constant delays."""
    electrode_ms: Floats
    filtering: Floats
    """The share of the current into the cell that this time constant delays too."""

    def settled(self) -> Self:
        """The passive cell that has the same capacitance and the same steady state."""
        return self._replace(leak=self.leak + self.sag, sag=0 * self.sag)

    def including_bridge(self, site: int, share: float) -> Self:
        """The passive cell whose steady state at the input holds this share of the bridge's drop.

        Every current and every other voltage stays as it was.
        """
        voltages = np.linalg.inv(self.conductances())[:, :, site]
        raised = voltages + np.outer(share * self.bridge, np.arange(voltages.shape[1]) == site)
        return self._replace(
            leak=self.leak * voltages / raised,
            coupling=self.coupling * np.diff(voltages) / np.diff(raised),
            bridge=(1 - share) * self.bridge,
            transient=self.transient - share * self.bridge,
        )

    def conductances(self) -> Floats:
        """Without the sag, as (batch, compartment, compartment)."""
        links = np.diff(np.eye(self.leak.shape[1]), axis=0)
        axial = links.T @ (self.coupling[:, :, None] * links)
        return np.asarray(axial + self.leak[:, :, None] * np.eye(self.leak.shape[1]))

    def responses(self, bins: Bins, edges: Floats, input_site: int) -> Floats:
        """For unit pulses with these (pulse, 2) edges, as (batch, site, bin, pulse)."""
        rates, residues = self._modes(input_site)
        rates = np.column_stack([rates, 1 / self.electrode_ms])
        begun, fading = _after_edges(bins, edges + self.delay_ms[:, None, None], rates)
        steady = residues[:, : len(bins.means)] / rates[:, None, :-1]
        lags = self.filtering[:, None] / (rates[:, -1:] / rates[:, :-1] - 1)
        lagging = steady * lags[:, None]
        weights = np.concatenate([steady + lagging, -lagging.sum(axis=2, keepdims=True)], axis=2)
        weights[:, input_site, -1] += self.transient
        levels = steady.sum(axis=2).real
        levels[:, input_site] += self.bridge
        faded = (weights @ fading.reshape(*rates.shape, -1)).real
        found = levels[..., None, None] * begun[:, None]
        return np.asarray(found - faded.reshape(found.shape))

    def _modes(self, input_site: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rates, and the (batch, compartment, mode) residues. A sag can make them complex."""
        n = self.leak.shape[1]
        system = self.conductances() / self.capacitance[:, :, None]
        if self.sag.any():
            following = np.eye(n) / self.sag_ms[:, None, None]
            slow = (self.sag / self.capacitance)[:, :, None] * np.eye(n)
            system = np.block([[system, slow], [-following, following]])
        rates, shapes = np.linalg.eig(system)
        driven = np.linalg.inv(shapes)[:, :, input_site] / self.capacitance[:, [input_site]]
        return rates, shapes[:, :n] * driven[:, None]


def _after_edges(bins: Bins, edges: Floats, rates: NDArray[Any]) -> tuple[Floats, NDArray[Any]]:
    """Each bin's mean of a unit step and of exp(-r t), at a pulse's start less at its end.

    They are (batch, bin, pulse) and (batch, mode, bin, pulse).
    """
    since = bins.first[:, None, None] - edges[:, None]
    counts = bins.counts[:, None, None]
    # A sample on the edge itself has not felt it yet.
    before = (np.floor(1e-6 - since / bins.step) + 1).clip(0, counts)
    since, after = (since + before * bins.step).clip(0)[:, None], (counts - before)[:, None]
    r = rates[..., None, None, None]
    sums = np.exp(-r * since) * np.expm1(-r * bins.step * after) / np.expm1(-r * bins.step)
    begun, fading = after[:, 0] / counts, sums / counts
    return begun[..., 0] - begun[..., 1], fading[..., 0] - fading[..., 1]
