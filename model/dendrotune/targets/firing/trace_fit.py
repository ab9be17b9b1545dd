"""Fits an AdEx point neuron to a cell's voltage and spikes under a fluctuating current.

A regression on dV/dt between the spikes finds the membrane. From there, differential evolution
moves all values, and most of all the threshold and the reset, until the spike times agree.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, differential_evolution
from scipy.signal import lfilter

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment.cell_model import CellModel
from dendrotune.features.spikes import coincidence_factor, spike_distance
from dendrotune.neuron.compartments import Compartments
from dendrotune.protocols import Protocol
from dendrotune.simulators.spiking import Stimuli, simulate
from dendrotune.targets.firing.point_neuron import (
    A_PER_LEAK,
    POINT,
    REFRACTORY_MS,
    SLOPE_MV,
    TAU_W_MS,
    PointNeurons,
)
from dendrotune.threads import one_blas_thread

BIN_MS = 0.5
WINDOW_MS = 2.0
"""Spikes coincide within ± this time."""
_AROUND_A_SPIKE_MS = (4.0, 8.0)
_USUAL_SLOPE_MV, _SLOWEST_MS = 2.0, 100.0
_SPAN = 6
"""The regression is on changes over so many bins, in which noise and the electrode matter less."""
_POPULATION, _GENERATIONS = 32, 45
_PULL = 0.01
"""The cost of a value at the end of its range, which keeps those that matter little in place."""

Mask = NDArray[np.bool_]


class Traces(NamedTuple):
    """Sweeps one after another, as means over bins."""

    pa: Floats
    mv: Floats
    spikes_ms: Floats
    is_fitted: Mask
    is_tested: Mask

    def agreement(self, found: Floats, part: Mask) -> float:
        """The coincidence factor of other spikes with the cell's, in these bins."""
        ours, own = self.within(found, part), self.within(self.spikes_ms, part)
        return coincidence_factor(ours, own, WINDOW_MS, BIN_MS * part.sum())

    def within(self, times: Floats, part: Mask) -> Floats:
        return np.compress(part[(times / BIN_MS).astype(int).clip(0, len(part) - 1)], times)

    def spikes_of(self, neurons: Compartments) -> list[Floats]:
        duration = BIN_MS * len(self.pa)
        nothing, drive = Stimuli.of(Protocol(duration, ())), self.pa[None, None]
        found = simulate(POINT, neurons, nothing, duration, BIN_MS, drive=drive, step_factor=2)
        return [times for (times,) in found.spikes]


class _Membrane(NamedTuple):
    pf: float
    leak_ns: float
    rest_mv: float
    a_ns: float
    b_pa: float
    tau_w_ms: float


def fit_traces(traces: Traces) -> CellModel:
    """The model whose spikes come nearest to the cell's in the fitted bins."""
    with one_blas_thread():
        start = _regression(traces)
    wanted = traces.within(traces.spikes_ms, traces.is_fitted)
    onset = float(np.median(traces.mv[((wanted - 2) / BIN_MS).astype(int).clip(0)]))
    unit_pa = start.leak_ns * max(onset - start.rest_mv, 5)
    shortest = np.clip(np.quantile(np.diff(wanted), 0.05), 2, REFRACTORY_MS[1])
    a, b = np.clip(start.a_ns / start.leak_ns, *A_PER_LEAK), np.clip(start.b_pa / unit_pa, 0.01, 3)
    # Each row has the start, the first spread and the bounds.
    middle, spread, lower, upper = np.array(
        [
            (0, 0.05, -0.5, 0.5),
            (0, 0.05, -0.5, 0.5),
            (onset - 3, 2.5, onset - 18, onset + 10),
            (np.log(_USUAL_SLOPE_MV), 0.2, *np.log(SLOPE_MV)),
            (8, 4, 1, 30),
            (np.log(shortest / 2), 0.5, np.log(REFRACTORY_MS[0]), np.log(shortest)),
            (a, 0.05, *A_PER_LEAK),
            (np.log(b), 0.3, np.log(0.002), np.log(10)),
            (np.log(start.tau_w_ms), 0.2, *np.log(TAU_W_MS)),
        ]
    ).T

    def neurons(unknowns: Floats) -> PointNeurons:
        capacitance, leak, threshold, slope, depth, refractory, a, b, tau_w = unknowns
        leak = start.leak_ns * np.exp(leak)
        return PointNeurons(
            capacitance_pf=start.pf * np.exp(capacitance),
            leak_ns=leak,
            rest_mv=np.full(len(leak), start.rest_mv),
            threshold_mv=threshold,
            slope_mv=np.exp(slope),
            reset_mv=threshold - depth,
            refractory_ms=np.exp(refractory),
            a_ns=a * leak,
            b_pa=unit_pa * np.exp(b),
            tau_w_ms=np.exp(tau_w),
        )

    def costs(unknowns: Floats) -> Floats:
        trains = traces.spikes_of(neurons(unknowns).records())
        fitted = (traces.within(each, traces.is_fitted) for each in trains)
        misses = [
            spike_distance(x, wanted, 2 * WINDOW_MS) ** 2 + np.log((len(x) + 1) / len(wanted)) ** 2
            for x in fitted
        ]
        return np.asarray(
            misses + _PULL * ((2 * (unknowns.T - middle) / (upper - lower)) ** 2).sum(1)
        )

    random = np.random.default_rng(0)
    first = (middle + spread * random.standard_normal((_POPULATION, len(middle)))).clip(
        lower, upper
    )
    found = differential_evolution(
        costs,  # type: ignore[arg-type]
        Bounds(lower, upper),
        strategy="randtobest1bin",
        maxiter=_GENERATIONS,
        mutation=(0.5, 0.9),
        recombination=0.9,
        seed=random,
        polish=False,
        init=first,
        updating="deferred",
        vectorized=True,
    )
    return neurons(found.x[:, None]).model()


def _regression(traces: Traces) -> _Membrane:
    """C dV/dt = I - g (V - rest) - w is linear in all but τ_w, which is tried out."""
    fired = np.bincount((traces.spikes_ms / BIN_MS).astype(int), minlength=len(traces.mv))
    before, after = (round(ms / BIN_MS) for ms in _AROUND_A_SPIKE_MS)
    is_active = np.convolve(fired, np.ones(before + after + 1))[before:][: len(traces.mv)] > 0
    is_quiet, mean = traces.is_fitted & ~is_active, traces.mv[~is_active].mean()
    mv = np.where(is_active, 0, traces.mv - mean)
    weights = np.r_[0.5, np.ones(_SPAN - 1), 0.5] / _SPAN

    def over_spans(values: Floats) -> Floats:
        return np.convolve(values, weights, "valid")

    rows = over_spans(np.where(is_quiet, 0.0, 1.0)) == 0
    slopes = ((mv[_SPAN:] - mv[:-_SPAN]) / (_SPAN * BIN_MS))[rows]
    # The electrode adds a share of the current to the voltage, and so of its slope to the slope.
    electrode = (traces.pa[_SPAN:] - traces.pa[:-_SPAN])[rows]
    upstroke = over_spans(np.exp((mv - np.quantile(mv, 0.999)).clip(None, 0) / _USUAL_SLOPE_MV))[
        rows
    ]
    fits = []
    for tau in np.geomspace(*TAU_W_MS, 9):
        decay = np.exp(-BIN_MS / tau)
        slow, jumps = lfilter([1.0], [1, -decay], [(1 - decay) * mv, fired])
        terms = [over_spans(x)[rows] for x in (traces.pa, -mv, -slow, -jumps, np.ones(len(mv)))]
        design = np.column_stack([*terms, electrode, upstroke])
        factors = np.linalg.lstsq(design, slopes)[0]
        fits.append((float(np.sum((design @ factors - slopes) ** 2)), tau, factors.tolist()))
    _, tau, (per_pf, leak, a, b, offset, *_) = min(fits)
    if not per_pf > 0:
        raise InputError(
            "the voltage does not follow the current as a membrane does; check the channels, and "
            "the current's sign"
        )
    leak = max(leak, 1 / _SLOWEST_MS)
    a = np.clip(a, *np.multiply(leak, A_PER_LEAK))
    rest = float(mean + offset / (leak + a))
    return _Membrane(1 / per_pf, leak / per_pf, rest, a / per_pf, b / per_pf, tau)
