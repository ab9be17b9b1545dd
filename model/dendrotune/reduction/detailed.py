"""The EPSPs of a detailed passive cell, from its impedances in the Laplace domain.

One pass over the tree serves all frequencies, with no time steps. docs/reduction.md has the method.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.neuron.cell import Cell
from dendrotune.reduction.membrane import Membrane

Complex = NDArray[np.complex128]
_NODES, _ANGLE = 32, 1.0
_TIMES = 72
_SHORTEST_UM = 1e-3
_POINTS_AT_ONCE = 4096


class Epsps(NamedTuple):
    """A cell's responses to a current that starts at 1 nA, as (recorded site, input site, ...)."""

    times: Floats
    """In ms, from 0 on."""
    traces: Floats
    """In mV."""
    peaks: Floats
    resistances: Floats
    """In GΩ."""


def solve(cell: Cell, membrane: Membrane, sites: Sequence[int]) -> Epsps:
    quickest, slowest = sorted([membrane.tau_syn, membrane.time_constant])
    times = np.geomspace(quickest / 60, 12 * slowest, _TIMES)
    nodes, weights = _contour(times[0], times[-1])
    both = impedances(cell, membrane, sites, np.r_[0, nodes])
    transforms = 1000 * both[..., 1:] * weights / (nodes + 1 / membrane.tau_syn)

    def at(moments: Floats) -> Floats:
        return np.asarray((transforms @ np.exp(np.outer(nodes, moments))).real)

    # The later bins are wide, so peaks are read from a finer grid.
    fine = np.geomspace(times[0], times[-1], 8 * _TIMES)
    traces = np.pad(at(times), [(0, 0), (0, 0), (1, 0)])
    return Epsps(np.r_[0, times], traces, at(fine).max(axis=2), both[..., 0].real)


def impedances(cell: Cell, membrane: Membrane, sites: Sequence[int], rates: Complex) -> Complex:
    """The transfer impedances in GΩ, as (site, site, rate), for rates in 1/ms.

    Eliminating the points from the tips inwards factors the cell's matrix as L D Lᵀ. An impedance
    is then a sum over the path that two sites share on their way to the soma.
    """
    series, load = _admittances(cell, membrane, rates)
    links, loads = list(series), list(load)
    for point, parent in reversed(list(enumerate(cell.parents.tolist()))[1:]):
        own, link = loads[point], links[point]
        loads[parent] += own * link / (own + link)

    paths = [cell.path(site) for site in sites]
    reach, pivots = [], []
    for path in paths:
        pivots.append(load[path] + series[path])
        onwards = np.cumprod((series[path] / pivots[-1])[:0:-1], axis=0)[::-1]
        reach.append(np.vstack([onwards, np.ones(len(rates))]))
    found = np.empty((len(sites), len(sites), len(rates)), dtype=complex)
    for i, j in zip(*np.triu_indices(len(sites)), strict=True):
        shared = len(set(paths[i]).intersection(paths[j]))
        terms = reach[i][:shared] * reach[j][:shared] / pivots[i][:shared]
        found[i, j] = found[j, i] = terms.sum(axis=0)
    return found


def _admittances(cell: Cell, membrane: Membrane, rates: Complex) -> tuple[Complex, Complex]:
    """The admittances to each point's parent and to ground, in nS, as (point, rate).

    Each frustum is the exact two-port of a uniform cable, so long ones need no subdivision.
    """
    specific = 10 / membrane.rm + 0.01 * membrane.cm * rates
    axial = 1e5 * np.pi * cell.diameters.prod(axis=1) / (4 * membrane.ra)
    axial /= np.maximum(cell.lengths, _SHORTEST_UM)
    series, load = np.zeros((2, len(axial), len(rates)), dtype=complex)
    load[0] = cell.soma_area * specific
    for first in range(1, len(axial), _POINTS_AT_ONCE):
        own = slice(first, first + _POINTS_AT_ONCE)
        length = np.outer(np.sqrt(cell.areas[own] / axial[own]).clip(1e-9), np.sqrt(specific))
        lost, scale = -np.expm1(-length), axial[own, None] * length
        series[own] = scale * 2 * (1 - lost) / (lost * (2 - lost))
        shunt = scale * lost / (2 - lost)
        load[own] += shunt
        np.add.at(load, cell.parents[own], shunt)
    return series, load


def _contour(first: float, last: float) -> tuple[Complex, Complex]:
    """Talbot's method on one hyperbola for all these times (Weideman and Trefethen 2007)."""
    spread = (math.pi - 2 * _ANGLE) * last / first + 4 * _ANGLE - math.pi
    reach = math.acosh(spread / ((4 * _ANGLE - math.pi) * math.sin(_ANGLE)))
    step, scale = reach / _NODES, (4 * math.pi * _ANGLE - math.pi**2) * _NODES / (reach * last)
    angles = 1j * step * np.arange(_NODES + 1) - _ANGLE
    weights = step * scale * np.cos(angles) / math.pi
    weights[0] /= 2
    return scale * (1 + np.sin(angles)), weights.astype(np.complex128)
