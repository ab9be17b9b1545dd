"""Fits a few compartments to a cell's EPSPs, within what the chip can hold."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.chip_model import Outputs
from dendrotune.chip_model.cables import Cables
from dendrotune.features.bins import BINS, WIDTHS, binned
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.tree import Tree
from dendrotune.reduction import holding
from dendrotune.reduction.detailed import Epsps

_WEIGHT_OF_HEIGHT = 0.3
"""Of each input's own peak, beside the shapes. The chip cannot show it, but the model's mV do."""
_RIDGE = 2e-3
_MOST_EVALUATIONS = 40


class Fitted(NamedTuple):
    capacitance_pf: Floats
    leak_ns: Floats
    coupling_ns: Floats
    cost: float
    wants_stronger_links: bool


def fit(tree: Tree, epsps: Epsps, tau_syn_ms: float, tau_ms: float, speed_up: float) -> Fitted:
    """The passive model whose EPSPs come nearest to the cell's. `tau_ms` is the membrane's.

    The unknowns are logs in the chip's units: each capacitance, each leak over its capacitance,
    each coupling, and the pF that one unit stands for.
    """
    from scipy.optimize import least_squares

    n, ms_per_us = tree.size, speed_up / 1000
    wanted = binned(epsps.times / ms_per_us, epsps.traces) / epsps.peaks.diagonal()[:, None]
    shares = WIDTHS / WIDTHS.sum()
    weights = np.sqrt(shares / (wanted**2 @ shares).clip(1e-12)[..., None]) / n
    heights = np.log(epsps.peaks.diagonal() / 1000 / ms_per_us)
    outputs = Outputs(tree, range(n), np.ones((n, n), dtype=bool), BINS)

    largest = holding.PAIR_CAPACITANCE[1] * holding.LARGEST_SIZE / USUAL_SIZE
    ranges = [[holding.PAIR_CAPACITANCE[0], largest], holding.LEAK_RATES, holding.COUPLINGS]
    lower, upper = np.log(np.repeat([*ranges, [1e-6, 1e9]], [n, n, n - 1, 1], axis=0)).T
    start = _steady_state(tree, epsps, tau_ms, ms_per_us).clip(lower + 1e-3, upper - 1e-3)

    @lru_cache(maxsize=1)
    def cables(packed: bytes) -> Cables:
        capacitance, rate, coupling = np.split(
            np.exp(np.frombuffer(packed)[None, :-1]), [n, 2 * n], 1
        )
        synapse = np.full((1, n), ms_per_us / tau_syn_ms)
        values = {"leak": rate * capacitance, "coupling": coupling, "capacitance": capacitance}
        return Cables(tree, outputs, values | {"synapse": synapse})

    def residuals(x: Floats) -> Floats:
        found = cables(x.tobytes()).responses[0]
        own = found[range(n), range(n), 0]
        shapes = weights * (found[..., 1:] / own[:, None] - wanted)
        off = _WEIGHT_OF_HEIGHT * (np.log(own) - x[-1] - heights) / n**0.5
        return np.concatenate([shapes.ravel(), off, _RIDGE * (x - start)])

    def jacobian(x: Floats) -> Floats:
        found, slopes = cables(x.tobytes()).responses[0], cables(x.tobytes()).slopes()[0]
        leak, coupling, capacitance, _ = np.split(slopes, [n, 2 * n - 1, 3 * n - 1], axis=-1)
        slopes = np.concatenate([capacitance + leak, leak, coupling, 0 * leak[..., :1]], axis=-1)
        own = found[range(n), range(n), 0]
        by_own = slopes[range(n), range(n), 0] / own[:, None]
        shapes = (slopes[:, :, 1:] - found[:, :, 1:, None] * by_own[:, None]) / own[:, None, None]
        off = _WEIGHT_OF_HEIGHT * (by_own - np.eye(len(x))[-1]) / n**0.5
        return np.vstack(
            [(weights[..., None] * shapes).reshape(-1, len(x)), off, _RIDGE * np.eye(len(x))]
        )

    best = least_squares(
        residuals, start, jacobian, bounds=(lower, upper), ftol=1e-4, max_nfev=_MOST_EVALUATIONS
    )
    x = best.x
    capacitance, rate, coupling = np.split(np.exp(x[:-1]), [n, 2 * n])
    pf = np.exp(x[-1])
    leak, is_bound = rate * capacitance, bool(coupling.max() > 0.99 * holding.COUPLINGS[1])
    return Fitted(
        capacitance * pf, leak * pf / ms_per_us, coupling * pf / ms_per_us, best.cost, is_bound
    )


def _steady_state(tree: Tree, epsps: Epsps, tau_ms: float, ms_per_us: float) -> Floats:
    """The model that has the cell's resistances exactly, and its membrane's time constant."""
    conductances = np.linalg.pinv(epsps.resistances)
    leak = conductances.sum(axis=1).clip(1e-6)
    coupling = (-conductances[np.arange(1, tree.size), tree.parents]).clip(1e-6)
    capacitance = leak * tau_ms
    pf = np.median(coupling) * ms_per_us / np.sqrt(holding.COUPLINGS.prod())
    pf = max(min(pf, capacitance.min() / 0.5), capacitance.max() / (holding.LARGEST_SIZE * 0.7))
    rates = np.full(tree.size, ms_per_us / tau_ms)
    values: Floats = np.concatenate([capacitance / pf, rates, coupling * ms_per_us / pf, [pf]])
    return np.log(values)
