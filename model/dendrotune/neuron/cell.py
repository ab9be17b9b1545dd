"""A reconstructed cell, as a tree of points. Lengths are in µm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError

SOMA, AXON, BASAL, APICAL = 1, 2, 3, 4
"""The types of SWC."""


@dataclass(frozen=True, eq=False)
class Cell:
    """A morphology. Point 0 is the soma, and each other point ends a frustum from its parent."""

    name: str
    parents: Ints
    """Each is lower than its child; the soma's is -1."""
    positions: Floats
    """(point, 3)"""
    lengths: Floats
    """0 where a dendrite leaves the soma."""
    diameters: Floats
    """(point, 2): at the parent's end, and at its own."""
    types: Ints
    ids: Ints
    """Those of an SWC file. The points of other files are counted in the file's order."""
    soma_area: float
    soma_ids: frozenset[int]
    repairs: tuple[str, ...] = ()
    """What was changed or left out in reading it."""

    @cached_property
    def areas(self) -> Floats:
        near, far = self.diameters.T / 2
        areas = np.pi * (near + far) * np.hypot(self.lengths, near - far)
        areas[0] = self.soma_area
        return np.asarray(areas)

    @cached_property
    def distances(self) -> Floats:
        """Each point's distance from the soma, along the dendrite."""
        total = self.lengths.tolist()
        for point, parent in enumerate(self.parents.tolist()[1:], start=1):
            total[point] += total[parent]
        return np.array(total)

    @cached_property
    def tips(self) -> Ints:
        return np.setdiff1d(np.arange(1, len(self.parents)), self.parents)

    @cached_property
    def _parent_list(self) -> list[int]:
        return list(self.parents.tolist())

    def path(self, point: int) -> list[int]:
        """The points from the soma to this one."""
        parents, path = self._parent_list, [point]
        while path[-1]:
            path.append(parents[path[-1]])
        return path[::-1]

    def point_of(self, identifier: int) -> int:
        if identifier in self.soma_ids:
            return 0
        if not len(found := np.flatnonzero(self.ids == identifier)):
            raise InputError(
                f"{self.name} has no point {identifier}, or it lies on a part that was left out",
                "points",
            )
        # Where a dendrite leaves the soma, there is no resistance between the two.
        return int(found[0]) if self.distances[found[0]] else 0

    @property
    def summary(self) -> str:
        return (
            f"{len(self.parents):,} points, {self.lengths.sum():,.1f} µm of "
            f"{'neurite' if AXON in self.types else 'dendrite'}, {len(self.tips):,} tips, "
            f"a soma of {self.soma_area:,.0f} µm²"
        )
