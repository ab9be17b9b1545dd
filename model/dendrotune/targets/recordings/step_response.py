"""The response to square pulses of current: its measured features, its model and its noise.

The chain is linear, with or without a sag, so its response is a sum over modes. A mode of rate r
answers a unit step with (1 - exp(-r t)) / r, whose mean over a bin's samples is a geometric sum.

The noise has a white part, parts correlated at several time scales, and a drift. Their sizes are
estimated from a fit's residuals by restricted maximum likelihood. What the model cannot explain
counts as noise too, and so widens the uncertainty of its values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.targets.recordings.averaging import Response
from dendrotune.targets.recordings.choices import Pulse, Span

_STEADY_SHARE = 0.1
"""The end of the step, over which the steady state is averaged."""

_BINS_PER_EDGE, _EDGE_BINS, _EVEN_BINS = 24, 240, 100

_CORRELATION_MS = (1.5, 12.0, 100.0)
_OUTLIER_SDS, _BLIP_MS = 3.5, 2.0
_QUIETEST = 2e-4
"""Of the response. No amplifier is quieter, and a simulated trace is not solved more exactly."""
_PARTS = 40
_NEAR_THE_PEAK = 0.98
_ELECTRODE_MS = 1.0
_DRIFT = 3.0
"""The prior SD of the baseline's level and of its drift, as multiples of the response."""


class StepFeatures(NamedTuple):
    """What an experimenter reads off a step response at the input, without a model.

    It uses the longest pulse that begins within the sweep, or else the end of a pulse.
    """

    rest_mv: float
    steady_mv: float
    """Above the level before the step."""
    resistance_mohm: float | None
    """In the steady state; None if the current is not known."""
    tau_ms: float
    """Of one exponential, fitted from the onset to the peak."""
    sag: float
    """The share of the peak that is lost by the end of the step."""
    jump: float
    """The share of the peak that is reached within a ms, or within a few samples."""
    ratios: Floats
    """Each site's steady state over that at the input."""

    @classmethod
    def of(cls, response: Response, pulses: Sequence[Pulse], site: int) -> Self:
        steps = [pulse for pulse in pulses if pulse.start_ms > response.times[0]]
        release = Pulse(pulses[0].end_ms, float(response.times[-1]), 0.0)
        pulse = max(steps or [release], key=lambda x: int(response.within(x.span).sum()))
        during = response.within(pulse.span)
        times, voltages = response.times[during] - pulse.start_ms, response.voltages[:, during]
        before, amplitude = np.zeros(len(voltages)), pulse.amplitude_pa
        for earlier in pulses:
            if abs(earlier.end_ms - pulse.start_ms) < response.step:
                before = _steady(response.voltages[:, response.within(earlier.span)])
                if amplitude is not None:
                    amplitude = amplitude - earlier.amplitude_pa if earlier.amplitude_pa else None
        steady = _steady(voltages) - before
        # A running median, since the extreme of the samples would be that of the noise.
        own = (voltages[site] - before[site]) * np.sign(steady[site])
        parts = np.array_split(own, min(_PARTS, len(own)))
        levels = np.array([np.median(part) for part in parts])
        peak = max(float(levels.max()), 1e-12)
        rising = sum(map(len, parts[: 1 + int(np.argmax(levels >= _NEAR_THE_PEAK * peak))]))
        return cls(
            rest_mv=float(response.rest_mv[site]),
            steady_mv=float(steady[site]),
            resistance_mohm=float(1000 * steady[site] / amplitude) if amplitude else None,
            tau_ms=_time_constant(times[:rising], own[:rising], response.step),
            sag=max(0.0, 1 - abs(float(steady[site])) / peak),
            jump=float(np.median(own[: max(3, round(2 * _ELECTRODE_MS / response.step))]) / peak),
            ratios=steady / (steady[site] or np.nan),
        )


def _steady(voltages: Floats) -> Floats:
    last = max(1, round(_STEADY_SHARE * voltages.shape[1]))
    return np.asarray(voltages[:, -last:].mean(axis=1))


def _time_constant(times: Floats, values: Floats, step: float) -> float:
    """The τ of the best fit of A + B exp(-t / τ), once the electrode has settled."""
    kept = np.flatnonzero(times >= min(_ELECTRODE_MS, times[-1] / 4))
    kept = kept[:: 1 + len(kept) // 500]
    taus = np.geomspace(step / 2, 5 * max(times[-1], step), 400)
    shapes = np.exp(-times[kept] / taus[:, None])
    shapes -= shapes.mean(axis=1, keepdims=True)
    fits = (shapes @ values[kept]) ** 2 / (shapes**2).sum(axis=1).clip(1e-12)
    return float(taus[fits.argmax()])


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
        """The RMS over time of values given as (..., bin)."""
        return np.asarray(np.sqrt(values**2 @ self.counts / self.counts.sum()))


class CellBatch(NamedTuple):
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
        """The conductance matrices without the sag, as (batch, compartment, compartment)."""
        links = np.diff(np.eye(self.leak.shape[1]), axis=0)
        axial = links.T @ (self.coupling[:, :, None] * links)
        return np.asarray(axial + self.leak[:, :, None] * np.eye(self.leak.shape[1]))

    def responses(self, bins: Bins, edges: Floats, input_site: int) -> Floats:
        """The responses to unit pulses with (pulse, 2) edges, as (batch, site, bin, pulse)."""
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


class TraceNoise:
    """The covariance of one site's bins. A bin that holds a blip gets a variance of its own."""

    def __init__(self, bins: Bins, size: float, white_sd: float, baseline: Span) -> None:
        self._parts = np.array(
            [np.diag(1 / bins.counts), *(_correlated(bins, ms) for ms in _CORRELATION_MS)]
        )
        self._least = (_QUIETEST * size) ** 2 * np.array([1, *[0.01] * len(_CORRELATION_MS)])
        # At first the fit is far off, so it begins by allowing much correlated noise.
        self._variances = np.r_[white_sd**2, [(0.003 * size) ** 2] * len(_CORRELATION_MS)]
        self._variances += self._least
        self._blips = np.zeros(len(bins.counts))
        # The baseline has lost its blips, and without it nothing would fix the resting level.
        at_rest = (bins.centres > baseline[0]) & (bins.centres < baseline[1])
        self._may_blip = ~at_rest | (bins.widths < min(_BLIP_MS, np.ptp(baseline) / 10))
        span = bins.centres - bins.centres.mean()
        line = _DRIFT * size * np.column_stack([np.ones_like(span), span / np.ptp(span)])
        self._drift = line @ line.T
        self._factorise()

    def drift(self, residuals: Floats) -> Floats:
        """The linear drift of the baseline that best explains these residuals."""
        return np.asarray(self._drift @ self.whitening.T @ (self.whitening @ residuals))

    def learn(self, residuals: Floats, uncertainty: Floats, iterations: int = 4) -> None:
        """Updates the variances. `uncertainty` is a (bin, k) factor of the fit's own covariance."""
        for _ in range(iterations):
            precision = self.whitening.T @ self.whitening
            weighted, explained = precision @ residuals, precision @ uncertainty
            free = precision - explained @ explained.T
            expected = (self._parts * free).sum(axis=(1, 2))
            found = weighted @ self._parts @ weighted
            factors = np.divide(found, expected, out=np.ones_like(found), where=expected > 0)
            # How far each bin is from what the others predict, and how far it may be.
            left_out = weighted / precision.diagonal()
            usual = (1 / precision.diagonal() - self._blips).clip(0)
            is_blip = self._may_blip & (left_out**2 > _OUTLIER_SDS**2 * usual)
            self._blips = np.where(is_blip, left_out**2, 0)
            self._variances = np.maximum(self._variances * factors.clip(0.05, 20), self._least)
            self._factorise()

    def _factorise(self) -> None:
        from scipy.linalg import lapack

        covariance = np.tensordot(self._variances, self._parts, 1) + self._drift
        covariance += np.diag(self._blips + 1e-13 * covariance.diagonal())
        self.whitening: Floats = lapack.dtrtri(np.linalg.cholesky(covariance), lower=1)[0]


def _correlated(bins: Bins, ms: float) -> Floats:
    """The covariance of the bins' means of an Ornstein-Uhlenbeck process of unit variance."""
    widths = bins.widths / ms
    gaps = np.abs(bins.centres[:, None] - bins.centres) / ms - (widths[:, None] + widths) / 2
    means = -np.expm1(-widths) / widths
    covariance = np.outer(means, means) * np.exp(-gaps.clip(0))
    np.fill_diagonal(covariance, 2 * (1 - means) / widths)
    return np.asarray(covariance)
