"""The responses of a detailed passive cell, from its impedances in the Laplace domain.

One pass over the tree serves all frequencies, with no time steps (docs/reference/reduction.md).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.neuron.cell import Cell
from dendrotune.reduction.membrane import Membrane, time_constant

Complex = NDArray[np.complex128]
_NODES, _ANGLE = 32, 1.0
_TIMES = 72
_SHORTEST_UM = 1e-3
_POINTS_AT_ONCE = 2048


class Epsps(NamedTuple):
    """A cell's responses to a current that starts at 1 nA, as (recorded site, input site, ...)."""

    times: Floats
    """In ms, from 0 on."""
    traces: Floats
    """In mV."""
    peaks: Floats
    resistances: Floats
    """In GΩ."""

    def among(self, rows: Sequence[int]) -> "Epsps":
        return Epsps(self.times, *(each[np.ix_(rows, rows)] for each in self[1:]))


def solve(cell: Cell, membrane: Membrane, sites: Sequence[int]) -> Epsps:
    cell = membrane.on(cell)
    quickest, slowest = sorted([membrane.tau_syn, time_constant(cell)])
    times = np.geomspace(quickest / 60, 12 * slowest, _TIMES)
    nodes, weights = contour(times[0], times[-1])
    both = impedances(cell, sites, np.r_[0, nodes])
    transforms = 1000 * both[..., 1:] * weights / (nodes + 1 / membrane.tau_syn)

    def at(moments: Floats) -> Floats:
        return np.asarray((transforms @ np.exp(np.outer(nodes, moments))).real)

    # The later bins are wide, so peaks are read from a finer grid.
    fine = np.geomspace(times[0], times[-1], 8 * _TIMES)
    traces = np.pad(at(times), [(0, 0), (0, 0), (1, 0)])
    return Epsps(np.r_[0, times], traces, at(fine).max(axis=2), both[..., 0].real)


def impedances(cell: Cell, sites: Sequence[int], rates: Complex) -> Complex:
    """Of a cell that has its membrane: the impedances in GΩ, as (site, site, rate in 1/ms).

    Eliminating the points from the tips inwards factors the cell's matrix as L D Lᵀ. An impedance
    is then a sum over the path that two sites share on their way to the soma. The points are
    taken in blocks, so that only one block's admittances are in memory.
    """
    count = len(cell.parents)
    is_on_path = np.zeros((len(sites), count), dtype=bool)
    for row, site in zip(is_on_path, sites, strict=True):
        row[cell.path(site)] = True
    found = np.zeros((len(rates), len(sites), len(sites)), dtype=complex)
    arriving = np.ones((len(sites), len(rates)), dtype=complex)
    waiting: dict[int, Complex] = {}
    for first in reversed(range(0, count, _POINTS_AT_ONCE)):
        block = slice(first, first + _POINTS_AT_ONCE)
        series, pivots = _eliminated(cell, rates, block, waiting)
        passed = np.flatnonzero(is_on_path[:, block].any(axis=0))[::-1]
        series, pivots, is_own = series[passed], pivots[passed], is_on_path[:, first + passed, None]
        shares = np.where(is_own, series / pivots, 1)
        reach = np.cumprod(np.concatenate([arriving[:, None], shares], axis=1), axis=1)
        arriving, reach = reach[:, -1], reach[:, :-1] * is_own
        found += (reach / pivots).transpose(2, 0, 1) @ reach.transpose(2, 1, 0)
    return found.transpose(1, 2, 0)


def _eliminated(
    cell: Cell, rates: Complex, block: slice, waiting: dict[int, Complex]
) -> tuple[Complex, Complex]:
    """A block's admittances to each point's parent, and its pivots, in nS, as (point, rate).

    Each frustum is the exact two-port of a uniform cable, so long ones need no subdivision.
    `waiting` holds the loads that later blocks have put on earlier points.
    """
    values, kinds = np.unique(cell.specific[block, :2] @ [1, 1j], return_inverse=True)
    specific = 10 / values.real[:, None] + 0.01 * np.outer(values.imag, rates)
    axial = 1e5 * np.pi * cell.diameters[block].prod(axis=1) / (4 * cell.specific[block, 2])
    axial /= np.maximum(cell.lengths[block], _SHORTEST_UM)
    length = np.sqrt(cell.areas[block] / axial).clip(1e-9)[:, None] * np.sqrt(specific)[kinds]
    lost, scale = -np.expm1(-length), axial[:, None] * length
    series = scale * 2 * (1 - lost) / (lost * (2 - lost))
    shunt = scale * lost / (2 - lost)
    load, first = shunt.copy(), block.start
    if not first:
        series[0], load[0] = 0, cell.soma_area * specific[kinds[0]]
    parents = cell.parents[block] - first
    np.add.at(load, parents[parents >= 0], shunt[parents >= 0])
    links, loads = list(series), list(load)
    for point, parent in reversed(list(enumerate(parents.tolist()))):
        own, link = loads[point], links[point]
        if first + point in waiting:
            own += waiting.pop(first + point)
        if parent >= 0:
            loads[parent] += own * link / (own + link)
        elif first:
            passed = shunt[point] + own * link / (own + link)
            waiting[first + parent] = passed + waiting.get(first + parent, 0)
    return series, load + series


def contour(first: float, last: float) -> tuple[Complex, Complex]:
    """Talbot's method on one hyperbola for all these times (Weideman and Trefethen 2007)."""
    spread = (math.pi - 2 * _ANGLE) * last / first + 4 * _ANGLE - math.pi
    reach = math.acosh(spread / ((4 * _ANGLE - math.pi) * math.sin(_ANGLE)))
    step, scale = reach / _NODES, (4 * math.pi * _ANGLE - math.pi**2) * _NODES / (reach * last)
    angles = 1j * step * np.arange(_NODES + 1) - _ANGLE
    weights = step * scale * np.cos(angles) / math.pi
    weights[0] /= 2
    return scale * (1 + np.sin(angles)), weights.astype(np.complex128)
