"""Fits a passive chain to the response to square pulses of current.

What every real trace has is fitted along with the cell: a baseline that drifts, correlated noise,
a slow sag, and the electrode. Each unknown has a plausible prior, so the result is a posterior's
mode, and Laplace's approximation gives each value's uncertainty.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.errors import InputError, Question
from dendrotune.targets.recordings.averaging import Response
from dendrotune.targets.recordings.choices import Choices, Pulse, Span
from dendrotune.targets.recordings.step_response import Bins, CellBatch, StepFeatures, TraceNoise
from dendrotune.targets.tables.epsp import SD_PER_MAD
from dendrotune.threads import one_blas_thread

ASSUMED_PF = 100.0
"""The whole cell's capacitance, where no amplitude gives the scale."""
PLAUSIBLE_PF, PLAUSIBLE_MOHM = (1.0, 5_000.0), (1.0, 20_000.0)
_LARGEST_MISFIT = 0.2
_CLEAR = 3
"""How large the response must be, in SDs of the baseline."""
_SLOWEST_ELECTRODE_MS = 0.35
_JUMP_OF_A_SOMA = 0.045
"""A real soma may charge by about this share of its steady state as quickly as an electrode does.
A smaller jump is therefore mostly the cell's, and a larger one the bridge's."""
_JUMP_OF_A_CLAMP = 0.93
_EVIDENCE = 10.0
"""By how much chi-squared must rise without a sag, or an electrode, for that to be believed."""
_LARGEST_OPEN_SD = 0.2
"""As a share of a value. Beyond this, the data leave it open."""
_LEAST_SDS = {"total": 0.015, "slowest": 0.01, "resistance": 0.01}
"""As shares. A cell is no short chain, and made-up cables without noise are off by as much."""
_CLOSE_RATIO, _BETTER = 0.85, 0.98
_DIFFERENCE_STEP = 1e-6

Mask = NDArray[np.bool_]


class Value(NamedTuple):
    """A fitted value with its standard deviation."""

    value: float
    sd: float


class PassiveFit(NamedTuple):
    """A fitted chain, with its voltages and how far they are from the recording.

    The chain is passive, and has the cell's capacitance and its steady state after any sag.
    """

    capacitance_pf: Floats
    leak_ns: Floats
    coupling_ns: Floats
    input_site: int
    is_scaled: bool
    """Whether the size of a pulse is known. Otherwise `ASSUMED_PF` gives the scale."""
    total_pf: Value
    resistance_mohm: Value
    slowest_ms: Value
    ratios: tuple[Value, ...]
    """Each recorded site's steady state over that at the input."""
    fixed_inputs: tuple[int, ...]
    """The sites for whose input the data fix the response."""
    is_at_limit: bool
    sag: "Sag | None"
    bridge_mohm: Value | None
    """What the bridge has left of the electrode's resistance."""
    drift_mv: float
    """Over the whole response, at the input."""
    measured: StepFeatures
    times: Floats
    voltages: Floats
    """Of the whole fit, with sag, electrode and drift, as (site, time)."""
    passive_voltages: Floats
    """The same with the passive chain."""
    residual_mv: float
    """Of the whole fit, as the RMS over sites and samples."""
    misfits: Floats
    """For each site, what the whole fit leaves beyond the noise, as a share of the response."""
    error: float
    """The same for the passive chain, as the RMS over the sites."""

    def check(self, names: Sequence[str], choices: Choices) -> None:
        """Refuses a fit that does not explain the recording, or that no membrane could give."""
        if (worst := self.misfits.max()) > _LARGEST_MISFIT:
            raise InputError(
                f"a passive model does not explain {names[int(self.misfits.argmax())]!r}, even "
                f"with a sag and a drift: it is off by {100 * worst:.0f} % of the response, and "
                f"{100 * _LARGEST_MISFIT:.0f} % is the limit. Check the pulses' times, the input "
                "and the order of the channels, and leave out artefacts and active sweeps"
            )
        if self.total_pf.value < 0:
            raise InputError("the voltage goes against the current; check the sign", "pulses")
        if self.slowest_ms.value > np.ptp(self.times) / 2:
            raise InputError(
                f"the time constant would be {self.slowest_ms.value:.3g} ms, which this recording "
                "is too short to show; is it a membrane's voltage?"
            )
        if self.is_implausible and not any(pulse.amplitude_pa for pulse in choices.pulses):
            raise Question(
                f"This gives {_rounded(self.total_pf)} pF and {_rounded(self.resistance_mohm)} "
                "MΩ, as no cell has. Are the units of current and voltage right? State the "
                "pulse's true size in pA.",
                "--pulse 100:600:-50",
                "pulses = [[100, 600, -50]]",
            )

    @property
    def is_rough(self) -> bool:
        values = self.total_pf, self.resistance_mohm, self.slowest_ms
        return any(each.sd > _LARGEST_OPEN_SD * each.value for each in values)

    @property
    def is_implausible(self) -> bool:
        pairs = (self.total_pf, PLAUSIBLE_PF), (self.resistance_mohm, PLAUSIBLE_MOHM)
        return self.is_scaled and not all(low < x.value < high for x, (low, high) in pairs)


def _rounded(fitted: Value) -> str:
    return f"{float(f'{fitted.value:.2g}'):,.12g}"


class Sag(NamedTuple):
    """A slow current that opposes the response, or that adds to it."""

    ms: float
    resistance_mohm: float
    """The cell's without that current, like the next."""
    slowest_ms: float


def fit_chain(
    response: Response, pulses: Sequence[Pulse], input_site: int, baseline: Span, is_timed: bool
) -> PassiveFit:
    """Fits a compartment to each site. `is_timed` says that the pulses' edges were recorded.

    An overbalanced bridge can make another site respond most, so the input moves to a site that
    explains the response better. A single site gets a second, unseen compartment with the same
    membrane time constant.
    """
    noise = _slow_noise(response, baseline)
    stimulated = response.within((min(x.start_ms for x in pulses), max(x.end_ms for x in pulses)))
    sizes = np.sqrt((response.voltages[:, stimulated] ** 2).mean(axis=1)) if stimulated.any() else 0
    if not np.all(sizes > _CLEAR * noise):
        raise InputError(
            f"in compartment {int(np.argmin(sizes - _CLEAR * noise))}, no response stands out "
            "from the baseline; check the times of both"
        )
    if StepFeatures.of(response, pulses, input_site).jump > _JUMP_OF_A_CLAMP:
        raise InputError(
            "the voltage follows its steps at once, as a clamp's command or a resistor does and "
            "no membrane; is this a current-clamp recording?"
        )

    def with_input_at(site: int) -> PassiveFit:
        problem = _Posterior(response, pulses, site, baseline, is_timed)
        return problem.result(*problem.solved(), noise, StepFeatures.of(response, pulses, site))

    with one_blas_thread():
        fit = with_input_at(input_site)
        ratios = np.where(np.arange(len(noise)) == input_site, 0, fit.measured.ratios)
        if ratios.max() > _CLOSE_RATIO:
            rival = with_input_at(int(ratios.argmax()))
            if rival.residual_mv < _BETTER * fit.residual_mv:
                return rival
        return fit


class _Prior(NamedTuple):
    mean: float
    sd: float
    low: float
    high: float


def _log_prior(typical: float, sd: float, low: float, high: float) -> _Prior:
    return _Prior(np.log(typical), sd, np.log(low), np.log(high))


_HIDDEN_COUPLING = _log_prior(10, 1, 2, 60)
"""A dendrite of up to two length constants equalises at least three times as fast as it decays."""


class _Posterior:
    """The posterior of a chain, given the binned response.

    Compartment 0's capacitance is the unit. The pulses' gains enter linearly, and are solved for
    at each trial. The bounds of the cell's ratios are those that the chip can follow.
    """

    def __init__(
        self,
        response: Response,
        pulses: Sequence[Pulse],
        input_site: int,
        baseline: Span,
        is_timed: bool,
    ) -> None:
        self._bins = bins = Bins.of(response, pulses)
        self._site, self._sites, self._mixing = input_site, len(bins.means), _mixing(pulses)
        self._is_scaled = any(pulse.amplitude_pa for pulse in pulses)
        self._edges = np.array([pulse.span for pulse in pulses])
        if self._edges[0, 0] <= response.times[0]:
            self._edges[0, 0] = -1e9  # The sweep begins within a pulse, which has settled.
        self._sizes = bins.rms(bins.means)
        changes = np.abs(np.diff(response.voltages[:, response.is_used][:, :100_000]))
        self._white = SD_PER_MAD * np.median(changes, axis=1) / 2**0.5
        self._noises = [
            TraceNoise(bins, size, sd, baseline)
            for size, sd in zip(self._sizes, self._white, strict=True)
        ]
        links, others, span = max(self._sites - 1, 1), self._sites - 1, np.ptp(response.times)
        usual, latest = (0.15 * bins.step, 0.5) if is_timed else (max(0.3, bins.step), 2.0)
        latest = max(latest, 3 * bins.step)
        blocks = {
            "tau": [_log_prior(15, 3, bins.step / 2, 5 * span)],
            "capacitance ratio": [_log_prior(1, 1.2 if others else 0.7, 1 / 20, 20)] * links,
            "tau ratio": [_log_prior(1, 0.3, 1 / 5, 5)] * others,
            "coupling ratio": [_log_prior(5, 1.2, 0.03, 60) if others else _HIDDEN_COUPLING]
            * links,
            "delay": [_Prior(0, usual, -latest, latest)],
            "sag": [_log_prior(1, 0.4, 0.6, 4)],
            "sag ratio": [_log_prior(1, 0.2, 0.7, 1.5)] * others,
            "sag time": [_log_prior(70, 0.8, 15, 600)],
            "bridge": [_Prior(0, 0.3, -1, 10)],
            "transient": [_Prior(0, 0.3, -3, 3)],
            "electrode time": [_log_prior(0.08, 1, 0.005, _SLOWEST_ELECTRODE_MS)],
            "filtering": [_Prior(0.5, 0.3, 0, 1)],
        }
        self._names = np.array([name for name, priors in blocks.items() for _ in priors])
        self._mean, self._sd, self._low, self._high = np.vstack([*filter(None, blocks.values())]).T

    def _of(self, *names: str) -> Mask:
        return np.isin(self._names, names)

    def preparation(self, x: Floats) -> CellBatch:
        """From (batch, unknown)."""

        def block(name: str) -> Floats:
            return x[:, self._names == name]

        def along(name: str) -> Floats:
            """A ratio to compartment 0, for each compartment."""
            ratios = np.ones((len(x), max(self._sites, 2)))
            ratios[:, 1 : 1 + block(name).shape[1]] = np.exp(block(name))
            return ratios

        tau, capacitance = np.exp(block("tau")), along("capacitance ratio")
        leak = capacitance / tau / along("tau ratio")
        resistance = 1 / leak.sum(axis=1)
        return CellBatch(
            capacitance,
            leak,
            coupling=np.exp(block("coupling ratio")) / (1 / leak[:, 1:] + 1 / leak[:, :-1]),
            sag=leak * (np.exp(block("sag")) * along("sag ratio") - 1),
            sag_ms=np.exp(block("sag time"))[:, 0],
            delay_ms=block("delay")[:, 0],
            bridge=resistance * block("bridge")[:, 0],
            transient=resistance * (block("bridge") + block("transient"))[:, 0],
            electrode_ms=np.exp(block("electrode time"))[:, 0],
            filtering=block("filtering")[:, 0],
        )

    def solved(self) -> tuple[Floats, Mask]:
        """The mode, and the unknowns that it needs. A sag or an electrode must earn its place."""
        is_free = np.ones(len(self._mean), dtype=bool)
        starts = self._starts()
        x = min((self._descend(start, is_free, 12) for start in starts), key=self._cost)
        for _ in range(3):
            self._learn_noise(x, is_free)
            x = self._descend(x, is_free)
        electrode = self._of("bridge", "transient", "electrode time", "filtering")
        # A delay and a bridge can each stand in for the other, so it tries again without either.
        afresh = np.where(electrode | self._of("delay"), self._mean, x)
        x = min(x, self._descend(afresh, is_free), key=self._cost)
        for part in (electrode, self._of("sag", "sag ratio", "sag time")):
            # A sag and a large dendrite can cancel, so that leaving out one alone fits badly.
            froms = [x] if part is electrode else [x, np.where(electrode, x, starts[0])]
            tried = (self._descend(np.where(part, self._mean, y), is_free & ~part) for y in froms)
            without = min(tried, key=self._cost)
            # A soma charges quickly too, but more slowly than any electrode.
            slack = (self._high - x)[self._of("electrode time")]
            is_the_soma = part is electrode and slack < 0.01 and x[self._of("bridge")] > 0
            if is_the_soma or self._cost(without) - self._cost(x) < _EVIDENCE:
                x, is_free = without, is_free & ~part
                self._learn_noise(x, is_free)
                x = self._descend(x, is_free)
        return x, is_free

    def _starts(self) -> Floats:
        """The best time constant and bridge of a scan, without a sag and with one."""
        taus, bridges = np.linspace(self._low[0], self._high[0], 18)[1:-1], [-0.15, 0, 0.3]
        trials = np.tile(self._mean, (2, len(taus) * len(bridges), 1))
        trials[..., 0], trials[1][:, self._of("sag")] = np.tile(taus, len(bridges)), 0.4
        trials[..., self._of("bridge")] = np.repeat(bridges, len(taus))[:, None]
        costs = [(self._residuals(each) ** 2).sum(axis=1) for each in trials]
        return np.asarray(trials[[0, 1], np.argmin(costs, axis=1)])

    def _descend(self, start: Floats, is_free: Mask, evaluations: int = 30) -> Floats:
        from scipy.optimize import least_squares

        def whole(values: Floats) -> Floats:
            x = start.copy()
            x[is_free] = values
            return x

        def residuals(values: Floats) -> Floats:
            return np.asarray(self._residuals(whole(values)[None])[0])

        def jacobian(values: Floats) -> Floats:
            return _derivatives(self._residuals(_perturbed(whole(values), is_free)))

        low, high = self._low[is_free], self._high[is_free]
        found = least_squares(
            residuals,
            start[is_free].clip(low, high),
            jacobian,
            bounds=(low, high),
            x_scale=self._sd[is_free],
            ftol=1e-4,
            max_nfev=evaluations,
        )
        return whole(found.x)

    def _cost(self, x: Floats) -> float:
        return float((self._residuals(x[None]) ** 2).sum())

    def _basis(self, cell: CellBatch) -> Floats:
        """The voltages for each gain, as (batch, site, bin, gain)."""
        return cell.responses(self._bins, self._edges, self._site) @ self._mixing

    def _whitened(self, values: Floats) -> Floats:
        """Decorrelates the noise, from (batch, site, bin, k) to (batch, value, k)."""
        each = [
            np.tensordot(noise.whitening, values[:, site], (1, 1))
            for site, noise in enumerate(self._noises)
        ]
        return np.concatenate(each).swapaxes(0, 1)

    def _gains(self, basis: Floats) -> tuple[Floats, Floats]:
        """The best (batch, gain), and the whitened residuals that they leave."""
        design, data = self._whitened(basis), self._whitened(self._bins.means[None, ..., None])
        inner = design.swapaxes(1, 2) @ design
        inner += 1e-12 * np.eye(inner.shape[1]) * inner.max(axis=(1, 2), keepdims=True) + 1e-300
        gains = np.linalg.solve(inner, design.swapaxes(1, 2) @ data)
        return np.asarray(gains[..., 0], float), (design @ gains - data)[..., 0]

    def _residuals(self, x: Floats) -> Floats:
        misses = self._gains(self._basis(self.preparation(x)))[1]
        departures = (x - self._mean) / self._sd
        # Most edges are right, and a few are off by some samples, so that prior has heavy tails.
        late = departures[:, self._of("delay")]
        departures[:, self._of("delay")] = np.sign(late) * np.sqrt(2 * np.log1p(late**2))
        return np.hstack([misses, departures])

    def _laplace(self, x: Floats, is_free: Mask) -> tuple[Floats, Floats, Floats, Floats]:
        """The gains, the voltages, and covariance factors of the voltages and of the unknowns.

        In the last, the gains follow the free unknowns.
        """
        basis = self._basis(self.preparation(_perturbed(x, is_free)))
        gains = self._gains(basis[:1])[0][0]
        voltages = basis @ gains
        slopes = np.concatenate([_derivatives(voltages), basis[0]], axis=2)
        whitened = self._whitened(slopes[None])[0]
        precision = whitened.T @ whitened
        precision += np.diag(np.r_[self._sd[is_free] ** -2, 0 * gains])
        precision += np.diag(1e-10 * precision.diagonal() + 1e-300)
        factor = np.linalg.inv(np.linalg.cholesky(precision)).T
        return gains, voltages[0], slopes @ factor, factor

    def _learn_noise(self, x: Floats, is_free: Mask) -> None:
        _, voltages, uncertainty, _ = self._laplace(x, is_free)
        for site, noise in enumerate(self._noises):
            noise.learn(self._bins.means[site] - voltages[site], uncertainty[site])

    def _properties(self, cell: CellBatch, gains: Floats) -> dict[str, Floats]:
        """The cells' passive properties, each as (batch, ...), in pF, MΩ and ms."""
        whole = cell.capacitance.sum(axis=1)
        unit_pf = 1 / gains[:, 0] if self._is_scaled else ASSUMED_PF / whole
        conductances = cell.conductances()
        resistances = np.linalg.inv(conductances)[:, :, self._site]
        rates = np.linalg.eigvals(conductances / cell.capacitance[:, :, None]).real
        return {
            "unit": unit_pf,
            "total": unit_pf * whole,
            "resistance": 1000 * resistances[:, self._site] / unit_pf,
            "slowest": 1 / rates.min(axis=1),
            "ratios": (resistances / resistances[:, [self._site]])[:, : self._sites],
            "shares": np.log(cell.capacitance / cell.capacitance[:, [self._site]]),
            "bridge": 1000 * cell.bridge / unit_pf,
        }

    def result(self, x: Floats, is_free: Mask, noise: Floats, measured: StepFeatures) -> PassiveFit:
        bins, cell = self._bins, self.preparation(x[None])
        # A sag or an electrode that did not show may still be there, and counts as uncertainty.
        gains, voltages, _, factor = self._laplace(x, np.ones_like(is_free))
        # The unknowns, and then the gains, each moved a little along one axis of the posterior.
        moves = _DIFFERENCE_STEP * np.vstack([np.zeros(len(factor)), factor.T])
        moved = x + moves[:, : len(x)]
        passive = self.preparation(moved).settled()
        resistance = np.linalg.inv(passive.conductances()[0])[self._site, self._site]
        jump = max(0, passive.bridge[0] / resistance)
        of_soma = float(np.exp(-((jump / _JUMP_OF_A_SOMA) ** 4))) if jump else 0.0
        passive = passive.including_bridge(self._site, of_soma)
        found = self._properties(passive, gains + moves[:, -len(gains) :])
        passive = CellBatch(*(each[:1] for each in passive))
        sds = {name: np.linalg.norm(_derivatives(each), axis=-1) for name, each in found.items()}
        for name, share in _LEAST_SDS.items():
            sds[name] = np.hypot(sds[name], share * found[name][0])
        for name in ("resistance", "ratios"):
            sds[name] = np.hypot(sds[name], of_soma * jump * found[name][0])

        def value(name: str, *at: int) -> Value:
            return Value(float(found[name][0, *at]), float(sds[name][at]))

        pairs = zip(self._noises, bins.means - voltages, strict=True)
        drift = np.array([each.drift(residuals) for each, residuals in pairs])
        whole, of_passive = voltages + drift, self._basis(passive)[0] @ gains + drift

        def misfits(model: Floats) -> Floats:
            excess = bins.rms(model - bins.means) ** 2 - noise**2
            return np.asarray(np.sqrt(excess.clip(0)) / bins.rms(bins.means - drift))

        sag = None
        if is_free[self._of("sag")].all():
            quick = self._properties(cell, gains[None])
            sag = Sag(*(float(x[0]) for x in (cell.sag_ms, quick["resistance"], quick["slowest"])))
        unit_pf, is_fixed = found["unit"][0], sds["shares"].max() < _LARGEST_OPEN_SD
        ratios = self._of("capacitance ratio", "tau ratio", "coupling ratio")
        margins = np.minimum(x - self._low, self._high - x)[ratios]
        within_bins = self._white**2 * (1 - len(bins.counts) / bins.counts.sum())
        return PassiveFit(
            capacitance_pf=unit_pf * cell.capacitance[0],
            leak_ns=unit_pf * passive.leak[0],
            coupling_ns=unit_pf * passive.coupling[0],
            input_site=self._site,
            is_scaled=self._is_scaled,
            total_pf=value("total"),
            resistance_mohm=value("resistance"),
            slowest_ms=value("slowest"),
            ratios=tuple(value("ratios", site) for site in range(self._sites)),
            fixed_inputs=tuple(range(self._sites)) if is_fixed else (self._site,),
            is_at_limit=self._sites > 1 and bool(margins.min() < 0.01),
            sag=sag,
            bridge_mohm=value("bridge") if is_free[self._of("bridge")].all() else None,
            drift_mv=float(drift[self._site, -1] - drift[self._site, 0]),
            measured=measured,
            times=bins.centres,
            voltages=whole,
            passive_voltages=of_passive,
            residual_mv=float(np.sqrt(np.mean(bins.rms(whole - bins.means) ** 2 + within_bins))),
            misfits=misfits(whole),
            error=float(np.sqrt(np.mean(misfits(of_passive) ** 2))),
        )


def _perturbed(x: Floats, is_free: Mask) -> Floats:
    """These values, and a copy with each free one perturbed, for finite differences."""
    return np.vstack([x, x + _DIFFERENCE_STEP * np.eye(len(x))[is_free]])


def _derivatives(nudged: Floats) -> Floats:
    """Finite-difference derivatives, from (1 + parameter, ...) to (..., parameter)."""
    return np.asarray(np.moveaxis(nudged[1:] - nudged[0], 0, -1) / _DIFFERENCE_STEP)


def _mixing(pulses: Sequence[Pulse]) -> Floats:
    """Maps gains to pulses. The known amplitudes share the first gain; each other has its own."""
    known = np.array([pulse.amplitude_pa or 0.0 for pulse in pulses])
    free = np.eye(len(pulses))[:, known == 0]
    return np.column_stack([known, free]) if known.any() else free


def _slow_noise(response: Response, baseline: Span) -> Floats:
    """The baseline's robust SD after averaging over a ms, which bins do not remove."""
    at_rest = response.voltages[:, response.within(baseline)]
    parts = int(np.clip(at_rest.shape[1] * response.step, 1, min(at_rest.shape[1], 200)))
    means = np.array([x.mean(axis=1) for x in np.array_split(at_rest, parts, 1)])
    return np.asarray(SD_PER_MAD * np.median(np.abs(means - np.median(means, axis=0)), axis=0))
