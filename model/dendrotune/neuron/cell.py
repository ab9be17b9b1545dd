"""A reconstructed cell, as a tree of points. Lengths are in µm."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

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
    soma_is_estimated: bool = False
    """Whether its area comes from an outline."""
    axon_left_out: float = 0.0
    added_ids: range = range(0)
    """Of the points that lie between those of the file. They follow the file's last id."""
    specific: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """Each point's Rm in Ω cm², Cm in µF/cm² and Ra in Ω cm; NaN or empty where not known."""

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

    def part(self, is_kept: NDArray[np.bool_]) -> "Cell":
        """The cell with only these points, which include their parents."""
        columns = ("positions", "lengths", "diameters", "types", "ids")
        parents = np.r_[-1, (np.cumsum(is_kept) - 1)[self.parents[is_kept][1:]]]
        kept = {x: getattr(self, x)[is_kept] for x in (*columns, *self._optional)}
        return replace(self, parents=parents, **kept)

    @property
    def _optional(self) -> tuple[str, ...]:
        return ("specific",) if len(self.specific) else ()

    def divided(self, pieces: Ints) -> "Cell":
        """The same shape, with each frustum cut into so many pieces."""
        whole, lasts = np.repeat(np.arange(len(pieces)), pieces), np.cumsum(pieces) - 1
        to_come = lasts[whole] - np.arange(len(whole))
        parents = np.arange(len(whole)) - 1
        parents[(lasts - pieces + 1)[1:]] = lasts[self.parents[1:]]
        # The share of the frustum that lies beyond each piece's two ends.
        left = (to_come[:, None] + [1, 0]) / pieces[whole, None]
        near, far = self.diameters[whole].T
        back = (self.positions[self.parents] - self.positions)[whole]
        back *= (self.lengths[whole] / np.linalg.norm(back, axis=1).clip(1e-12))[:, None]
        ids, first = self.ids[whole], max(int(self.ids.max()) + 1, self.added_ids.stop)
        ids[to_come > 0] = added = range(first, first + len(whole) - len(pieces))
        return replace(
            self,
            parents=parents,
            positions=self.positions[whole] + left[:, 1:] * back,
            lengths=(self.lengths / pieces)[whole],
            diameters=far[:, None] + left * (near - far)[:, None],
            types=self.types[whole],
            ids=ids,
            added_ids=added,
            **{x: getattr(self, x)[whole] for x in self._optional},
        )

    @cached_property
    def flat(self) -> Floats:
        """Each point in the plane of the two axes along which the cell is widest."""
        axes = np.sort(np.argsort(-np.ptp(self.positions, axis=0), kind="stable")[:2])
        return self.positions[:, axes]

    def sketch(self, sites: list[int]) -> dict[str, list[float]]:
        """The keys of a `Sketch`: about a thousand of its points, among them these."""
        step = max(self.distances.max() / 80, self.lengths.sum() / 1200)
        is_kept = self.distances // step != (self.distances // step)[self.parents]
        is_kept[self.tips] |= len(self.tips) < 1000
        is_kept &= np.cumsum(is_kept) < 5000
        is_kept[[0, *sites]] = True
        numbers = np.where(is_kept, np.cumsum(is_kept) - 1, -1).tolist()
        for point, parent in enumerate(self._parent_list):
            if numbers[point] < 0:
                numbers[point] = numbers[parent]
        x, y = (self.flat[is_kept] - self.flat[0]).round(1).T.tolist()
        parents = [numbers[each] for each in self.parents[is_kept].clip(0).tolist()]
        return {"x_um": x, "y_um": y, "parents": parents, "sites": [numbers[x] for x in sites]}

    def whereabouts(self, point: int) -> str:
        """Where an added point lies in the file. For the file's own points, nothing."""
        end = point
        while int(self.ids[end]) in self.added_ids:
            end += 1
        way = self.distances[end] - self.distances[point]
        return f"{way:,.4g} µm before point {self.ids[end]} of the file" if end > point else ""

    @property
    def summary(self) -> str:
        traced = int((self.ids < self.added_ids.start).sum()) if self.added_ids else len(self.ids)
        axon = f", without its {self.axon_left_out:,.0f} µm of axon" if self.axon_left_out else ""
        return (
            f"{traced:,} points, {self.lengths.sum():,.1f} µm of "
            f"{'neurite' if AXON in self.types else 'dendrite'}, {len(self.tips):,} "
            f"{'tip' if len(self.tips) == 1 else 'tips'}, "
            f"a soma of {'about ' * self.soma_is_estimated}{self.soma_area:,.0f} µm²{axon}"
        )
