"""Fits a passive chain to the response to square pulses of current.

A mode of rate r answers a unit step with (1 - exp(-r t)) / r. The amplitudes enter linearly, so
they are solved for at each trial, and the search is over ratios and one time constant.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.recordings.averaging import Response
from dendrotune.files.recordings.choices import Choices, Pulse, Span
from dendrotune.neuron import cable
from dendrotune.neuron.tree import Tree

ASSUMED_PF = 100.0
"""The whole cell's capacitance, where no amplitude gives the scale."""
_LARGEST_MISFIT = 0.08
_CLEAR = 3
"""How large the response's RMS must be, in SDs of the baseline."""
_BINS_PER_EDGE = 30
_EVEN_BINS = 200
_BOUNDS = np.log([(1 / 20, 20), (1 / 5, 5), (0.03, 60)])
"""The ratios that the chip can follow: a capacitance and a membrane time constant over those of
compartment 0, and a coupling over the series leak of its two compartments."""
_TYPICAL = np.log([1, 1, 3])
_PRIOR_WEIGHT = 0.0005
"""The misfit that a factor e from the typical counts as. It settles what data leave open."""
_DELAYS_MS = (-1.0, 1.0)
"""Edges that are marked by hand or found in the voltage are a little off."""
_ELECTRODE_BOUNDS = np.array([(-1.0, 5.0), np.log([0.005, 2.0])])
"""Of its resistance, which a bridge can overcompensate too, and of its time constant in ms."""
_SLOWEST_ELECTRODE_MS = 0.08
_EDGE_MS, _BETTER_AT_EDGES = 2.0, 0.7
"""For so long after each edge, an electrode must leave at most this share of the miss."""


class PassiveFit(NamedTuple):
    """A fitted chain, with its voltages and how far they are from the recording."""

    capacitance_pf: Floats
    leak_ns: Floats
    coupling_ns: Floats
    slowest_ms: float
    amplitudes_pa: Floats
    times: Floats
    voltages: Floats
    """The model's voltages, as (site, time)."""
    residual_mv: float
    """The RMS over sites and samples."""
    misfits: Floats
    """For each site, the residual beyond the baseline's noise, as a share of the response."""
    is_at_limit: bool
    electrode_share: float
    """The drop over an unbalanced electrode, as a share of the input site's highest response."""
    electrode_mohm: float
    """Its resistance, which means something only where an amplitude is known."""

    def check(self, names: Sequence[str], choices: Choices) -> None:
        """Refuses a fit that does not explain the recording, or that no membrane could give."""
        if (worst := self.misfits.max()) > _LARGEST_MISFIT:
            name = names[int(self.misfits.argmax())]
            raise InputError(
                f"a passive model does not explain {name!r}: it is off by "
                f"{100 * worst:.0f} % of the response, and {100 * _LARGEST_MISFIT:.0f} % is the "
                "limit. Check the pulses' times, the input and the order of the channels, and "
                "leave out artefacts and sweeps with active currents"
            )
        if self.capacitance_pf.min() < 0:
            raise InputError("the voltage goes against the current; check the sign", "pulses")
        if not 2 * np.diff(self.times).min() < self.slowest_ms < np.ptp(self.times) / 2:
            raise InputError(
                f"the time constant would be {self.slowest_ms:.3g} ms, which this recording "
                "cannot show; is it a membrane's voltage?"
            )


def fit_chain(
    response: Response, pulses: Sequence[Pulse], input_site: int, baseline: Span, is_timed: bool
) -> PassiveFit:
    """Fits a compartment to each site.

    A single site gets a second, unseen compartment with the same membrane time constant.
    """
    problem = _Problem(response, pulses, input_site)
    sizes, noise = problem.sizes, _slow_noise(response, baseline)
    if not (sizes > _CLEAR * noise).all():
        site = int((sizes - _CLEAR * noise).argmin())
        raise InputError(
            f"in compartment {site}, no response stands out from the baseline; "
            "check the times of both"
        )
    problem, best = _with_electrode_if_it_shows(problem)
    voltages, gains, slowest = problem.solved(best)
    leak, coupling, capacitance = problem.chain(best)
    is_scaled = any(pulse.amplitude_pa for pulse in pulses)
    unit_pf = 1 / gains[0] if is_scaled else ASSUMED_PF / capacitance.sum()
    times = (problem.starts + problem.ends) / 2
    used = response.within((problem.starts[0], problem.ends[-1]))
    sampled = [np.interp(response.times[used], times, each) for each in voltages]
    misses = _rms(voltages - problem.means, problem.weights)
    return PassiveFit(
        capacitance_pf=unit_pf * capacitance,
        leak_ns=unit_pf * leak,
        coupling_ns=unit_pf * coupling,
        slowest_ms=slowest,
        amplitudes_pa=unit_pf * problem.mixing @ gains,
        times=times,
        voltages=voltages,
        residual_mv=float(np.sqrt(np.mean((response.voltages[:, used] - sampled) ** 2))),
        misfits=np.sqrt(np.maximum(misses**2 - noise**2, 0)) / sizes,
        is_at_limit=problem.is_at_limit(best),
        electrode_share=problem.electrode_share(best),
        electrode_mohm=1000 * problem.resistance(best) / unit_pf,
    )


def _with_electrode_if_it_shows(plain: "_Problem") -> tuple["_Problem", Floats]:
    """The problem to believe, and its solution.

    An unbalanced bridge makes the voltage jump with the current. A soma also charges quickly, so
    an electrode is believed only if it is quicker still, and explains the edges far better.
    """
    wider = plain.with_electrode()
    best, other = plain.minimum(), wider.minimum()
    is_better = wider.miss_at_edges(other) < _BETTER_AT_EDGES * plain.miss_at_edges(best)
    is_quick = np.exp(other[-1]) < _SLOWEST_ELECTRODE_MS
    return (wider, other) if is_better and is_quick else (plain, best)


class _Problem:
    """The least squares of a chain against the binned response.

    Its unknowns `x` are logarithms: of compartment 0's time constant, and then of the ratios that
    `_BOUNDS` describes. The delay of the pulses follows, in ms. An electrode adds its resistance,
    as a plain share of compartment 0's, and the logarithm of its time constant.
    """

    def __init__(self, response: Response, pulses: Sequence[Pulse], input_site: int) -> None:
        self.starts, self.ends, self.means = _bins(response, pulses)
        widths = self.ends - self.starts
        self.weights = np.sqrt(widths / widths.sum())
        self.sizes = _rms(self.means, self.weights)
        self.mixing = _mixing(pulses)
        self._input_site = input_site
        self._sites = len(self.means)
        self._links = max(self._sites - 1, 1)
        self._edges = np.array([pulse.span for pulse in pulses])
        self._typical = np.repeat(_TYPICAL, self._links)
        taus = np.log([response.step / 2, 5 * np.ptp(response.times)])
        self.bounds = np.vstack([taus, np.repeat(_BOUNDS, self._links, axis=0), _DELAYS_MS]).T
        self._has_electrode = False
        self._ratios = slice(1, 1 + len(self._typical))
        since = ((self.starts + self.ends) / 2)[:, None, None] - self._edges
        # An edge may be a sample off, and an amplifier's filter rounds it.
        self._is_after_edge = ((since > 1.5 * response.step) & (since < _EDGE_MS)).any(axis=(1, 2))

    def with_electrode(self) -> "_Problem":
        wider = copy(self)
        wider._has_electrode = True
        wider.bounds = np.hstack([self.bounds, _ELECTRODE_BOUNDS.T])
        return wider

    def resistance(self, x: Floats) -> float:
        """The electrode's, in ms over the capacitance of compartment 0."""
        return float(x[-2] * np.exp(x[0])) if self._has_electrode else 0.0

    def electrode_share(self, x: Floats) -> float:
        voltages, gains, _ = self.solved(x)
        drop = np.abs(self._electrode_drop(x) @ gains).max() if self._has_electrode else 0
        return float(drop / np.abs(voltages[self._input_site]).max())

    def _electrode_drop(self, x: Floats) -> Floats:
        """The voltage over the electrode, as (bin, gain)."""
        rate = np.exp(-x[-1:])
        return np.asarray(self.resistance(x) * rate * self._responses(x, rate)[0])

    def _responses(self, x: Floats, rates: Floats) -> Floats:
        """Those of modes with these rates, as (mode, bin, gain)."""
        edges = self._edges + x[self._ratios.stop]
        return _pulse_means(rates, edges, self.starts, self.ends) @ self.mixing

    def miss_at_edges(self, x: Floats) -> float:
        misses = (self.solved(x)[0] - self.means)[self._input_site, self._is_after_edge]
        return float(np.linalg.norm(misses))

    def is_at_limit(self, x: Floats) -> bool:
        return bool((np.abs(x - self.bounds)[:, self._ratios] < 0.01).any())

    @cached_property
    def _scales(self) -> Floats:
        """Makes each site count the same, however small its response."""
        return np.asarray(self.weights / self.sizes[:, None] / np.sqrt(self._sites))

    def chain(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The leaks, couplings and capacitances, with compartment 0's capacitance as the unit."""
        capacitance_ratios, tau_ratios, coupling_ratios = np.exp(x[self._ratios].reshape(3, -1))
        capacitance = np.r_[1, capacitance_ratios]
        leak = capacitance / np.exp(x[0]) / np.r_[1, tau_ratios if self._sites > 1 else 1]
        return leak, coupling_ratios / (1 / leak[1:] + 1 / leak[:-1]), capacitance

    def solved(self, x: Floats) -> tuple[Floats, Floats, float]:
        """The voltages, the gains of the columns of `mixing`, and the slowest time constant."""
        system = cable.modes(Tree.chain(self._links + 1), *(each[None] for each in self.chain(x)))
        rates, shapes = system.rates[0], system.shapes[0]
        kernels = self._responses(x, rates)
        basis = np.tensordot(shapes[: self._sites] * shapes[self._input_site], kernels, 1)
        if self._has_electrode:
            basis[self._input_site] += self._electrode_drop(x)
        design = (basis * self._scales[..., None]).reshape(-1, self.mixing.shape[1])
        gains = np.linalg.lstsq(design, (self.means * self._scales).ravel())[0]
        return basis @ gains, np.asarray(gains), float(1 / rates[0])

    def minimum(self) -> Floats:
        """Scans the time constant, and descends from its two best values."""
        from scipy.optimize import least_squares

        low, high = self.bounds
        usual = np.r_[self._typical, 0, 0, -2] if self._has_electrode else np.r_[self._typical, 0]
        trials = (np.r_[tau, usual] for tau in np.linspace(low[0], high[0], 14)[1:-1])
        starts = sorted(trials, key=lambda x: float(np.sum(self._residuals(x) ** 2)))[:2]
        fits = (least_squares(self._residuals, x, bounds=(low, high), max_nfev=60) for x in starts)
        return min(fits, key=lambda fit: fit.cost).x

    def _residuals(self, x: Floats) -> Floats:
        misses = (self.solved(x)[0] - self.means) * self._scales
        return np.concatenate([misses.ravel(), _PRIOR_WEIGHT * (x[self._ratios] - self._typical)])


def _mixing(pulses: Sequence[Pulse]) -> Floats:
    """Maps gains to pulses. The known amplitudes share the first gain; each other has its own."""
    known = np.array([pulse.amplitude_pa or 0.0 for pulse in pulses])
    free = np.eye(len(pulses))[:, known == 0]
    return np.column_stack([known, free]) if known.any() else free


def _pulse_means(rates: Floats, edges: Floats, starts: Floats, ends: Floats) -> Floats:
    """Each mode's mean response to a unit current, as (mode, bin, pulse)."""
    r = rates[:, None, None, None]

    def integral(times: Floats) -> Floats:
        since = np.maximum(times[:, None, None] - edges, 0)
        return np.asarray((since + np.expm1(-r * since) / r) / r)

    steps = (integral(ends) - integral(starts)) / (ends - starts)[:, None, None]
    return np.asarray(steps[..., 0] - steps[..., 1])


def _bins(response: Response, pulses: Sequence[Pulse]) -> tuple[Floats, Floats, Floats]:
    """Starts, ends and (site, bin) means from the first pulse on, narrow after each edge."""
    times, is_used = response.times, response.is_used
    edges = np.searchsorted(times, [edge for pulse in pulses for edge in pulse.span])
    per_edge = min(_BINS_PER_EDGE, 2 * _EVEN_BINS // len(edges) + 4)
    cuts = [edges, np.linspace(edges[0], len(times), _EVEN_BINS), 1 + np.diff(is_used).nonzero()[0]]
    for edge, length in zip(edges, np.diff(edges, append=len(times)), strict=True):
        cuts.append(edge + np.geomspace(1, max(length, 1), per_edge))
    bounds = np.unique(np.concatenate(cuts).clip(edges[0], len(times)).astype(int))
    means = np.add.reduceat(response.voltages, bounds[:-1], axis=1) / np.diff(bounds)
    kept = is_used[bounds[:-1]]
    at = times[0] + response.step * (bounds - 0.5)
    return at[:-1][kept], at[1:][kept], means[:, kept]


def _slow_noise(response: Response, baseline: Span) -> Floats:
    """The baseline's SD after averaging over a ms, which bins do not remove."""
    at_rest = response.voltages[:, response.within(baseline)]
    parts = int(np.clip(at_rest.shape[1] * response.step, 1, min(at_rest.shape[1], 200)))
    return np.asarray(np.std([x.mean(axis=1) for x in np.array_split(at_rest, parts, 1)], axis=0))


def _rms(values: Floats, weights: Floats) -> Floats:
    return np.asarray(np.linalg.norm(values * weights, axis=1))
