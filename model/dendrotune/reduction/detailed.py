"""A detailed passive cell: its membrane, its EPSPs, and the sites that become compartments."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.experiment.fields import Root, setting
from dendrotune.neuron.cell import APICAL, AXON, Cell
from dendrotune.neuron.tree import Tree


class Membrane(Root):
    rm: float = setting(
        20_000.0,
        "Membrane resistance",
        "Rm: the specific membrane resistance.",
        unit="Ω cm²",
        ge=100,
        le=1e6,
    )
    cm: float = setting(
        1.0, "Capacitance", "Cm: the specific membrane capacitance.", unit="µF/cm²", ge=0.1, le=20
    )
    ra: float = setting(
        150.0,
        "Axial resistivity",
        "Ra: the resistivity of the cytoplasm.",
        unit="Ω cm",
        ge=10,
        le=5000,
    )
    tau_syn: float = setting(
        3.0, "Synaptic decay", "The decay of the input current.", unit="ms", ge=0.1, le=200
    )

    @property
    def time_constant(self) -> float:
        """The membrane's time constant in ms."""
        return self.rm * self.cm / 1000


# The EPSPs of a detailed passive cell, from its impedances in the Laplace domain.
#
# One pass over the tree serves all frequencies, with no time steps (docs/reduction.md).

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
        series, pivots = _eliminated(cell, membrane, rates, block, waiting)
        passed = np.flatnonzero(is_on_path[:, block].any(axis=0))[::-1]
        series, pivots, is_own = series[passed], pivots[passed], is_on_path[:, first + passed, None]
        shares = np.where(is_own, series / pivots, 1)
        reach = np.cumprod(np.concatenate([arriving[:, None], shares], axis=1), axis=1)
        arriving, reach = reach[:, -1], reach[:, :-1] * is_own
        found += (reach / pivots).transpose(2, 0, 1) @ reach.transpose(2, 1, 0)
    return found.transpose(1, 2, 0)


def _eliminated(
    cell: Cell, membrane: Membrane, rates: Complex, block: slice, waiting: dict[int, Complex]
) -> tuple[Complex, Complex]:
    """A block's admittances to each point's parent, and its pivots, in nS, as (point, rate).

    Each frustum is the exact two-port of a uniform cable, so long ones need no subdivision.
    `waiting` holds the loads that later blocks have put on earlier points.
    """
    specific = 10 / membrane.rm + 0.01 * membrane.cm * rates
    axial = 1e5 * np.pi * cell.diameters[block].prod(axis=1) / (4 * membrane.ra)
    axial /= np.maximum(cell.lengths[block], _SHORTEST_UM)
    length = np.outer(np.sqrt(cell.areas[block] / axial).clip(1e-9), np.sqrt(specific))
    lost, scale = -np.expm1(-length), axial[:, None] * length
    series = scale * 2 * (1 - lost) / (lost * (2 - lost))
    shunt = scale * lost / (2 - lost)
    load, first = shunt.copy(), block.start
    if not first:
        series[0], load[0] = 0, cell.soma_area * specific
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


def _contour(first: float, last: float) -> tuple[Complex, Complex]:
    """Talbot's method on one hyperbola for all these times (Weideman and Trefethen 2007)."""
    spread = (math.pi - 2 * _ANGLE) * last / first + 4 * _ANGLE - math.pi
    reach = math.acosh(spread / ((4 * _ANGLE - math.pi) * math.sin(_ANGLE)))
    step, scale = reach / _NODES, (4 * math.pi * _ANGLE - math.pi**2) * _NODES / (reach * last)
    angles = 1j * step * np.arange(_NODES + 1) - _ANGLE
    weights = step * scale * np.cos(angles) / math.pi
    weights[0] /= 2
    return scale * (1 + np.sin(angles)), weights.astype(np.complex128)


Spread = Literal["dendrite", "tree"]
_REACH = 0.9
"""Of the way to a tip. The tip itself is no place for a synapse."""
_NEAREST_UM = 2.0


def proposed(cell: Cell, count: int, spread: Spread = "dendrite") -> list[int]:
    """The soma, and points in equal steps along the longest dendrite or spread over the tree."""
    tips = _dendritic_tips(cell)
    path = cell.path(int(tips[cell.distances[tips].argmax()]))
    steps = np.linspace(0, _REACH * cell.distances[path[-1]], count if spread == "dendrite" else 2)
    sites = list(dict.fromkeys(_nearest(cell, path, step) for step in steps))
    if spread == "tree":
        sites = sorted(with_more(cell, sites, count), key=cell.path)
    if len(sites) < count:
        raise InputError(f"{cell.name} has too few points for {count}", "compartments")
    return sites


def with_more(cell: Cell, sites: Sequence[int], count: int, branches: bool = True) -> list[int]:
    """Up to `count` sites. Each halves the longest link, or reaches the farthest branch."""
    sites = list(sites)
    while len(sites) < count:
        options = [*_halves(cell, sites), *(_branches(cell, sites) if branches else [])]
        fitting = [(gain, new) for gain, new in options if len(sites) + len(new) <= count]
        if not fitting:
            break
        sites += max(fitting)[1]
    return sites


def moved_towards_soma(cell: Cell, sites: Sequence[int], share: float) -> list[int]:
    """The sites, each moved along its own path to this share of its distance from the soma."""
    moved = (_nearest(cell, cell.path(site), share * cell.distances[site]) for site in sites)
    return list(dict.fromkeys(moved))


def with_forks(cell: Cell, sites: Sequence[int]) -> list[int]:
    """The sites, and then the points at which three or more of the ways between them meet."""
    degrees = Counter(end for link in _links(cell, sites) for end in link)
    forks = {_joint(cell, point) for point, degree in degrees.items() if degree > 2}
    return [*sites, *sorted(forks.difference(sites))]


def tree_of(cell: Cell, sites: Sequence[int]) -> Tree:
    """The tree that joins the sites, rooted at the first. They must include their forks."""
    neighbours: dict[int, list[int]] = {}
    for one, other in _links(cell, sites):
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)
    number = {site: i for i, site in enumerate(sites)}
    parents, stack = {}, [(sites[0], -1, 0)]
    while stack:
        point, came_from, compartment = stack.pop()
        if point in number and point != sites[0]:
            parents[number[point]], compartment = compartment, number[point]
        stack += [(x, point, compartment) for x in neighbours[point] if x != came_from]
    return Tree(tuple(parents[child] for child in range(1, len(sites))))


def names_of(cell: Cell, sites: Sequence[int]) -> list[str]:
    kinds = {AXON: "axon", APICAL: "apical"}
    other = "basal" if APICAL in cell.types else "dendrite"
    names, seen = [], Counter[str]()
    for site in sites:
        name = f"{kinds.get(cell.types[site], other)} {cell.distances[site]:.0f} µm"
        seen[name] += 1
        if seen[name] > 1:
            name += f" ({seen[name]})"
        names.append(name if site else "soma")
    return names


def _dendritic_tips(cell: Cell) -> Ints:
    """The tips that may get a site. An axon gets none unless there is nothing else."""
    is_dendrite = cell.types[cell.tips] != AXON
    return cell.tips[is_dendrite] if is_dendrite.any() else cell.tips


def _joint(cell: Cell, point: int) -> int:
    return point if cell.distances[point] else 0


def _links(cell: Cell, sites: Sequence[int]) -> set[tuple[int, int]]:
    """The stretches between the sites and their forks. What has no length at the soma is soma."""
    paths, ends = [np.array(cell.path(site)) for site in sites], np.zeros(len(cell.parents), bool)
    ends[[0, *sites]] = True
    for one, other in combinations(paths, 2):
        ends[one[(one[: len(other)] == other[: len(one)]).sum() - 1]] = True
    beyond = Counter(link for path in paths for link in pairwise(path[ends[path]].tolist()))
    between = (link for link, count in beyond.items() if count < len(sites))
    joined = {(_joint(cell, near), _joint(cell, far)) for near, far in between}
    return joined - {(0, 0)}


def _nearest(cell: Cell, path: Sequence[int], distance: float) -> int:
    return _joint(cell, path[int(np.abs(cell.distances[list(path)] - distance).argmin())])


def _halves(cell: Cell, sites: Sequence[int]) -> list[tuple[float, list[int]]]:
    found = []
    for site in filter(None, sites):
        path = cell.path(site)
        start = cell.distances[[point for point in path[:-1] if point in sites] or [site]].max()
        middle = _nearest(cell, path, (start + cell.distances[site]) / 2)
        gain = min(cell.distances[middle] - start, cell.distances[site] - cell.distances[middle])
        if gain > _NEAREST_UM:
            found.append((float(gain), [middle]))
    return found


def _branches(cell: Cell, sites: Sequence[int]) -> list[tuple[float, list[int]]]:
    """The farthest tip behind a site, and the farthest one behind a new fork."""
    covered = {point for site in sites for point in cell.path(site)}
    junctions = list(range(len(cell.parents)))
    for point, parent in enumerate(cell.parents.tolist()):
        junctions[point] = point if point in covered else junctions[parent]
    tips = _dendritic_tips(cell)
    roots = np.array([_joint(cell, junctions[tip]) for tip in tips.tolist()])
    lengths, found = cell.distances[tips] - cell.distances[roots], []
    for group in (np.isin(roots, sites), ~np.isin(roots, sites)):
        best = int((lengths * group).argmax())
        root, reach = int(roots[best]), _REACH * lengths[best] * group[best]
        end = _nearest(cell, cell.path(int(tips[best])), cell.distances[root] + reach)
        if reach > _NEAREST_UM and end not in covered:
            new = [*([] if root in sites else [root]), end]
            found.append((float(reach / len(new)), new))
    return found
