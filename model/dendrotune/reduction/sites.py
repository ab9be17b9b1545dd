"""The points of a cell that become compartments, and the tree that joins them."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Literal

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.errors import InputError
from dendrotune.neuron.cell import APICAL, AXON, Cell
from dendrotune.neuron.tree import Tree

Spread = Literal["dendrite", "tree"]
_REACH = 0.9
"""Of the way to a tip. The tip itself is no place for a synapse."""
_NEAREST_UM = 2.0


def proposed(cell: Cell, count: int, spread: Spread = "dendrite") -> list[int]:
    """The soma, and points in equal steps along the longest dendrite or spread over the tree."""
    reach = _REACH * cell.distances[_dendritic_tips(cell)].max()
    steps = np.linspace(0, reach, count if spread == "dendrite" else 2)
    sites = list(dict.fromkeys(along_the_longest_dendrite(cell, steps.tolist())))
    if spread == "tree":
        sites = sorted(_with_more(cell, sites, count), key=cell.path)
    if len(sites) < count:
        raise InputError(f"{cell.name} has too few points for {count}", "compartments")
    return sites


def along_the_longest_dendrite(cell: Cell, distances: Sequence[float]) -> list[int]:
    tips = _dendritic_tips(cell)
    path = cell.path(int(tips[cell.distances[tips].argmax()]))
    return [_nearest(cell, path, each) for each in distances]


def _with_more(cell: Cell, sites: Sequence[int], count: int) -> list[int]:
    """Up to `count` sites. Each halves the longest link, or reaches the farthest branch."""
    sites = list(sites)
    while len(sites) < count:
        options = [*_halves(cell, sites), *_branches(cell, sites)]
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
