"""Fits an AdEx point neuron to a cell's spikes under steps of current.

It is least squares with priors, from several starts. Counts are made continuous by the phase at
which a step ends, and the rheobase stands in for the threshold, so the problem is nearly smooth.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import qmc

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.firing import Sweep
from dendrotune.protocols import CurrentStep, Protocol
from dendrotune.simulators.spiking import Stimuli, simulate
from dendrotune.targets.firing.point_neuron import (
    A_PER_LEAK,
    POINT,
    REFRACTORY_MS,
    SLOPE_MV,
    TAU_W_MS,
    Passive,
    PointNeurons,
    model_text,
)
from dendrotune.text import listed
from dendrotune.threads import one_blas_thread

_LEAD_IN_MS = 100.0
_MOST_CURRENTS = 12
_SCREENED, _STARTS, _EVALUATIONS = 128, 4, 22
_DIFFERENCE = 0.01
_COARSE = 2.0
"""The solver's step factor during the search."""
_BLOCKED = 0.7
"""A count below this share of that at a smaller current shows a depolarisation block."""
_CLOSE_SPIKES, _CLOSE_SHARE = 1.5, 0.05
_TIMING_SDS = np.array([0.35, 0.35, 0.35, 0.25])
"""Of the logarithms of the latency, and of the first, the second and the last interval."""
_SILENT = (0.0, np.nan, np.nan, np.nan, np.nan)
_LEAST_WAY_MV = 4.0
"""The rheobase moves a passive membrane at least so far, which keeps the model quiet at rest."""
_WIDEST_MV = 100.0
"""The chip's weakest leak and strongest current allow a step to move a passive membrane so far."""
_JITTER_MS = 3.0
"""It is added to each of those times, since a point neuron cannot follow the briefest ones."""


class StepFit(NamedTuple):
    """A fitted model, with its spike counts beside the cell's sweeps."""

    model: CellModel
    sweeps: tuple[Sweep, ...]
    counts: Floats
    blocked_pa: tuple[float, ...]
    """The currents at which the cell fires less again, which were not fitted."""
    is_leakier: bool
    """Whether the model has more leak than the cell, so that the chip can hold it."""

    def error(self, held_out: bool = False) -> float:
        """The RMS of the difference in spikes, over the fitted sweeps or over the others."""
        misses = self.counts - [each.count for each in self.sweeps]
        chosen = [x.is_judged and x.held_out == held_out for x in self.sweeps]
        return float(np.sqrt(np.mean(misses[chosen] ** 2)))

    @property
    def is_close(self) -> bool:
        return self.error() <= max(_CLOSE_SPIKES, _CLOSE_SHARE * max(x.count for x in self.sweeps))

    @property
    def remarks(self) -> list[str]:
        remarks = [
            model_text(self.model),
            f"It misses the counts by {self.error():.1f} spikes RMS.",
        ]
        if any(each.held_out and each.is_judged for each in self.sweeps):
            remarks.append(f"At the steps that were not fitted, that is {self.error(True):.1f}.")
        if self.is_leakier:
            remarks.append(
                "It has more leak than the cell, since the chip needs that for these currents."
            )
        if self.blocked_pa:
            remarks.append(
                f"At {listed([f'{pa:g}' for pa in self.blocked_pa])} pA the cell fires less "
                "again, as in a depolarisation block, which the model cannot follow. Leave those "
                "steps out if they do not matter to you."
            )
        if not self.is_close:
            remarks.append("That is a poor fit, and the chip will be no nearer to the cell.")
        return remarks


def rheobase_of(sweeps: Sequence[Sweep]) -> float:
    """Between the least current that makes spikes and the one below it, in pA."""
    firing = [each for each in sweeps if each.count > 0 and each.pa >= 0]
    if not any(each.pa > 0 for each in firing):
        raise InputError("no step of current that is fitted makes the cell fire")
    least = min(each.pa for each in firing)
    below = [each.pa for each in sweeps if each.pa < least]
    return max((least + max(below, default=-np.inf)) / 2, 0.7 * least)


def fit_steps(
    sweeps: Sequence[Sweep], step_ms: float, passive: Passive, fires_at_rest: bool = False
) -> StepFit:
    """Fits the sweeps that are not held out. A cell that fires at rest has no latencies."""
    blocked = _blocked([each for each in sweeps if not each.held_out])
    sweeps = [x.model_copy(update={"held_out": True}) if x.pa in blocked else x for x in sweeps]
    fitted = [each for each in sweeps if not each.held_out]
    share = min(1, _WIDEST_MV / (max(1, *(x.pa for x in sweeps)) * passive.resistance_mohm / 1000))
    lowered = passive._replace(
        resistance_mohm=share * passive.resistance_mohm, tau_ms=share * passive.tau_ms
    )
    problem = _Problem(fitted, step_ms, lowered, fires_at_rest)
    with one_blas_thread():
        model = problem.neurons(problem.solved()[None]).model()
    trains = step_responses(model, [each.pa for each in sweeps], step_ms)
    counts = np.array([len(each) for each in trains], dtype=float)
    return StepFit(model, tuple(sweeps), counts, blocked, passive.is_measured and share < 0.9)


def step_responses(model: CellModel, currents: Sequence[float], step_ms: float) -> list[Floats]:
    """A point neuron's spike times during each step, from its start."""
    neurons, duration = np.tile(model.compartments(), (len(currents), 1)), _LEAD_IN_MS + step_ms
    found = simulate(POINT, neurons, _stimuli(currents, step_ms), duration, duration)
    return [times[times >= _LEAD_IN_MS] - _LEAD_IN_MS for (times,) in found.spikes]


def _stimuli(currents: Sequence[float], step_ms: float) -> list[Stimuli]:
    end = _LEAD_IN_MS + step_ms
    steps = [CurrentStep(0, _LEAD_IN_MS, end, pa) for pa in currents]
    return [Stimuli.of(Protocol(end, (), steps=(step,))) for step in steps]


def _blocked(sweeps: Sequence[Sweep]) -> tuple[float, ...]:
    """The highest currents, as far as all of them give clearly fewer spikes than the best."""
    currents = sorted({each.pa for each in sweeps})
    counts = np.array([np.mean([x.count for x in sweeps if x.pa == pa]) for pa in currents])
    if not len(counts):
        return ()
    kept = np.flatnonzero(counts >= min(_BLOCKED * counts.max(), counts.max() - 3))
    return tuple(currents[kept[-1] + 1 :])


def _features(times: Sequence[float], step_ms: float) -> tuple[float, ...]:
    """The continuous count, the latency, and the first, the second and the last interval."""
    count, nan = len(times), np.nan
    if count < 2:
        return (0.5 + 0.7 * (1 - times[0] / step_ms), times[0], *[nan] * 3) if count else _SILENT
    last = times[-1] - times[-2]
    phase = min((step_ms - times[-1]) / last, 1.0)
    second = times[2] - times[1] if count > 2 else nan
    return count - 0.5 + phase, times[0], times[1] - times[0], second, last


def _bursts(sweep: Sweep) -> bool:
    intervals = np.diff(sweep.spikes_ms or ())
    return bool((intervals[1:] < np.minimum(intervals[:-1] / 4, 15)).sum() >= 2)


class _Problem:
    """The unknowns, in the order of `neurons`, with their priors and their residuals."""

    def __init__(
        self, sweeps: Sequence[Sweep], step_ms: float, passive: Passive, fires_at_rest: bool
    ) -> None:
        self._step_ms, self._passive = step_ms, passive
        rheobase = rheobase_of(sweeps)
        least = min(each.pa for each in sweeps if each.count > 0 and each.pa >= 0)
        currents = sorted({each.pa for each in sweeps})
        # Of the silent steps, only the largest says anything.
        currents = currents[max(currents.index(least) - 1, 0) :]
        spread = np.linspace(2, len(currents) - 1, _MOST_CURRENTS - 2).round().astype(int)
        self._currents = [pa for k, pa in enumerate(currents) if k < 2 or k in spread]
        self._stimuli = _stimuli(self._currents, step_ms)
        used = [each for each in sweeps if each.pa in self._currents]
        self._places = [self._currents.index(each.pa) for each in used]
        self._wanted = np.array(
            [
                (x.count, *_SILENT[1:]) if x.spikes_ms is None else _features(x.spikes_ms, step_ms)
                for x in used
            ]
        )
        if fires_at_rest:
            self._wanted[:, 1] = np.nan
        self._count_sd = max(0.3, 0.01 * self._wanted[:, 0].max())
        self._unit_pa = max(rheobase, 0.15 * currents[-1])
        self._middle, self._sds, self._lower, self._upper = self._priors(rheobase, used).T

    def _priors(self, rheobase: float, sweeps: Sequence[Sweep]) -> Floats:
        """For each unknown: its middle, its SD and its bounds."""
        sd, room = (0.1, 0.5) if self._passive.is_measured else (0.4, 1.4)
        shortest = self._step_ms / max(each.count for each in sweeps)
        refractory = np.log(np.clip([0.2 * shortest, 0.8 * shortest], 1.1, REFRACTORY_MS[1]))
        onset, least_onset = (
            rheobase / self._unit_pa,
            _LEAST_WAY_MV * 1000 / self._passive.resistance_mohm / self._unit_pa,
        )
        return np.array(
            [
                (0, sd, -room, room),
                (0, sd, -room, room),
                (max(onset, least_onset), 1, least_onset, onset + 4),
                (np.log(2.2), 0.3, *np.log(SLOPE_MV)),
                (0.8, 0.6, -0.3 if any(map(_bursts, sweeps)) else 0.1, 3),
                (refractory[0] - 0.05, 1, np.log(REFRACTORY_MS[0]), refractory[1]),
                (0.1, 0.3, *A_PER_LEAK),
                (np.log(0.15), 1.5, np.log(0.002), np.log(10)),
                (np.log(100), 1, *np.log(TAU_W_MS)),
            ]
        )

    def neurons(self, unknowns: Floats) -> PointNeurons:
        resistance, capacitance, rheobase, slope, depth, refractory, a, b, tau_w = unknowns.T
        rest, mohm, tau_ms, _ = self._passive
        total_ns, slope = 1000 / mohm / np.exp(resistance), np.exp(slope)
        threshold = rest + rheobase * self._unit_pa / total_ns + slope * (1 - np.log1p(a))
        return PointNeurons(
            capacitance_pf=1000 * tau_ms / mohm * np.exp(capacitance),
            leak_ns=total_ns / (1 + a),
            rest_mv=np.full(len(unknowns), rest),
            threshold_mv=threshold,
            slope_mv=slope,
            reset_mv=threshold - 10 * depth,
            refractory_ms=np.exp(refractory),
            a_ns=a * total_ns / (1 + a),
            b_pa=self._unit_pa * np.exp(b),
            tau_w_ms=np.exp(tau_w),
        )

    def residuals(self, unknowns: Floats) -> Floats:
        """As (candidate, residual), in SDs."""
        count, duration = len(unknowns), _LEAD_IN_MS + self._step_ms
        records = np.repeat(self.neurons(unknowns).records(), len(self._stimuli), axis=0)
        trains = simulate(
            POINT, records, self._stimuli * count, duration, duration, step_factor=_COARSE
        ).spikes
        during = ((x[x >= _LEAD_IN_MS] - _LEAD_IN_MS).tolist() for (x,) in trains)
        features = np.array([_features(times, self._step_ms) for times in during])
        found = features.reshape(count, len(self._stimuli), -1)[:, self._places]
        counts = (found[..., 0] - self._wanted[:, 0]) / self._count_sd
        # A spike that is missing costs in the count, and not once more in the times.
        times = np.log((found[..., 1:] + _JITTER_MS) / (self._wanted[:, 1:] + _JITTER_MS))
        times = np.arcsinh(np.nan_to_num(times) / _TIMING_SDS).reshape(count, -1)
        return np.hstack([counts, times, (unknowns - self._middle) / self._sds])

    def solved(self) -> Floats:
        points = qmc.Sobol(len(self._middle), seed=0).random(_SCREENED)
        lower = np.maximum(self._middle - 1.5 * self._sds, self._lower)
        upper = np.minimum(self._middle + 1.5 * self._sds, self._upper)
        screened = lower + points * (upper - lower)
        screened[:, 2] = (self._middle[2] + 0.4 * (points[:, 2] - 0.5)).clip(lower[2], upper[2])
        starts = screened[np.argsort((self.residuals(screened) ** 2).sum(axis=1))[:_STARTS]]
        return min(map(self._descended, starts), key=self._cost_nearby)

    def _descended(self, start: Floats) -> Floats:
        def residuals(unknowns: Floats) -> Floats:
            return np.asarray(self.residuals(unknowns[None])[0])

        def jacobian(unknowns: Floats) -> Floats:
            found = self.residuals(
                unknowns + _DIFFERENCE * np.eye(len(start) + 1, len(start), k=-1)
            )
            return np.asarray((found[1:] - found[0]).T / _DIFFERENCE)

        found = least_squares(
            residuals,
            start,
            jacobian,
            (self._lower, self._upper),
            x_scale=self._sds,
            ftol=3e-3,
            max_nfev=_EVALUATIONS,
        )
        return np.asarray(found.x)

    def _cost_nearby(self, unknowns: Floats) -> float:
        """The mean cost with each unknown 1 % off, which is high where the counts jump."""
        steps = 0.01 * np.eye(len(unknowns))
        return float((self.residuals(unknowns + np.r_[steps, -steps]) ** 2).sum(axis=1).mean())
