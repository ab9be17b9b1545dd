"""What the chip can hold, in its own units, with room for the mismatch of its circuits."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, LEAK, ParameterKind

LARGEST_SIZE = 24
_MISMATCH = 1.22
_SIZES = np.arange(USUAL_SIZE, LARGEST_SIZE + 1)
_SCALES = 200
_COST_OF_BEING_OUT = 400
"""In circuits, for each unit by which a log value lies outside of its range."""
_SLOWEST_US, _SLOWEST_AT_MOST_US, _QUICKEST_SYNAPSE_US = 20.0, 40.0, 1.3


def _ranges(kind: ParameterKind) -> Floats:
    """The least and the most that every circuit can set, as (mode, 2)."""
    ends = kind.curve(np.array([kind.lowest, kind.highest])) * [_MISMATCH, 1 / _MISMATCH]
    return np.outer(list(kind.modes.values()) or [1], ends)


PAIR_CAPACITANCE = np.array([0.25, _ranges(CAPACITANCE)[0, 1]])
"""Of two circuits."""
COUPLINGS = _ranges(COUPLING).ravel()[[0, -1]]
LEAK_RATES = np.array([1 / 55, 1 / 1.5])
"""Leak over capacitance, in 1/µs."""


class Holding(NamedTuple):
    sizes: tuple[int, ...]
    """The circuits of each compartment."""
    unit_pf: float
    """What the chip's capacitance 1 stands for."""


def speed_up_for(slowest_ms: float, tau_syn_ms: float) -> float:
    """The speed-up that puts the slowest time constant in mid-range, if the synapse allows."""
    usual, least = 1000 * slowest_ms / _SLOWEST_US, slowest_speed_up(slowest_ms)
    return float(f"{np.clip(1000 * tau_syn_ms / _QUICKEST_SYNAPSE_US, least, usual):.2g}")


def slowest_speed_up(slowest_ms: float) -> float:
    return float(f"{1000 * slowest_ms / _SLOWEST_AT_MOST_US:.2g}")


def hold(capacitance_pf: Floats, leak_ns: Floats, coupling_ns: Floats, speed_up: float) -> Holding:
    """The scale at which every value is within reach with the fewest circuits."""
    smallest = capacitance_pf.min()
    units = np.geomspace(smallest / (PAIR_CAPACITANCE[1] * LARGEST_SIZE), smallest / 0.1, _SCALES)
    per_ns = speed_up / 1000 / units[:, None]
    pairs = np.array(
        [[kind.scale(size) for size in _SIZES.tolist()] for kind in (CAPACITANCE, LEAK)]
    )
    capacitances = (capacitance_pf / units[:, None])[..., None] / pairs[0]
    leaks = (leak_ns * per_ns)[..., None] / pairs[1]
    outside = _outside(capacitances, PAIR_CAPACITANCE[None]) + _outside(leaks, _ranges(LEAK))
    costs = _SIZES + _COST_OF_BEING_OUT * outside
    of_links = _COST_OF_BEING_OUT * _outside(coupling_ns * per_ns, COUPLINGS[None]).sum(axis=1)
    totals = costs.min(axis=2).sum(axis=1) + of_links
    # Among equals, the one in the middle leaves room on both sides.
    equals = np.flatnonzero(totals <= totals.min() + 1e-9)
    best = equals[len(equals) // 2]
    return Holding(tuple(_SIZES[costs[best].argmin(axis=1)].tolist()), float(units[best]))


def _outside(values: Floats, ranges: Floats) -> Floats:
    nearest = values[..., None].clip(ranges[:, 0], ranges[:, 1])
    return np.asarray(np.abs(np.log(values[..., None] / nearest)).min(axis=-1))
