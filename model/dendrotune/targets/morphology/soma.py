"""The membrane area of a soma, however it was traced."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints

_SLICES = 21


class Soma(NamedTuple):
    """A soma in the unit of its file."""

    area: float
    points: Floats
    radii: Floats
    is_outline: bool = False
    is_marked: bool = True
    """Whether the file says that this is the soma."""

    def gaps_to(self, places: Floats) -> Floats:
        """How far each place lies outside of the nearest of its points."""
        from scipy.spatial import KDTree

        gaps, nearest = KDTree(self.points).query(places)
        return np.asarray(gaps - self.radii[nearest])


def of_points(positions: Floats, radii: Floats, parents: Ints, repairs: list[str]) -> Soma:
    """An SWC soma: a sphere for one point, else frusta or outlines."""
    lengths = np.linalg.norm(positions[1:] - positions[parents[1:]], axis=1)
    if not lengths.sum():
        return Soma(float(4 * np.pi * radii.max() ** 2), positions, radii)
    is_thin = radii.mean() < lengths.sum() / 20
    if is_thin and (_is_closed(positions) or len(_planes(positions)) > 1):
        return of_outlines([positions], radii, repairs)
    has_three_points = parents[1:].tolist() == [0, 0]
    if not radii.any() or (has_three_points and radii.min() < lengths.min() / 4):
        across = float(np.linalg.norm(np.ptp(positions, axis=0)))
        repairs.append("The soma's points lack their radii, so it is the sphere that they span.")
        return Soma(np.pi * across**2, positions, radii)
    return Soma(_frusta(radii[parents[1:]], radii[1:], lengths), positions, radii)


def of_outlines(blocks: Sequence[Floats], radii: Floats, repairs: list[str]) -> Soma:
    """A soma that was traced around its edge, in one plane or in several."""
    points = np.vstack(blocks)
    outlines = [each for block in blocks if len(block) > 2 for each in _planes(block)]
    if not outlines:
        return Soma(float(4 * np.pi * radii.max() ** 2), points, radii)
    area = max(map(_area_of_contour, outlines))
    if len(outlines) > 1:
        repairs.append(f"The soma is a stack of {len(outlines)} contours, which count as one body.")
        # A stack often stops short of the poles, so its widest contour sets a lower bound.
        area = max(area, _area_of_stack(outlines))
    return Soma(area, points, radii, is_outline=True)


def _is_closed(points: Floats) -> bool:
    way = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    return len(points) > 3 and bool(np.linalg.norm(points[-1] - points[0]) < 0.4 * way)


def _planes(points: Floats) -> list[Floats]:
    """The contours in a run of points: one for each depth, or else for each turn."""
    runs = np.split(points, np.flatnonzero(np.diff(points[:, 2])) + 1)
    closed = list(filter(_is_closed, runs))
    if len(closed) > 1 and sum(map(len, closed)) > 0.75 * len(points):
        return closed
    x, y, _ = (points - points.mean(axis=0)).T
    angles = np.unwrap(np.arctan2(y, x))
    turns = np.maximum.accumulate(np.abs(angles - angles[0]) / (2 * np.pi) + 0.01).astype(int)
    closed = list(filter(_is_closed, np.split(points, np.flatnonzero(np.diff(turns)) + 1)))
    return closed if len(closed) > 1 else [points]


def _area_of_stack(outlines: Sequence[Floats]) -> float:
    """Of frusta between circles of the contours' perimeters, with a lid at either end."""
    ordered = sorted(outlines, key=lambda each: each[:, 2].mean())
    edges = (each[:, :2] - np.roll(each[:, :2], 1, axis=0) for each in ordered)
    radii = np.pad([np.hypot(*each.T).sum() / (2 * np.pi) for each in edges], 1)
    heights = np.pad(np.diff([each[:, 2].mean() for each in ordered]), 1)
    return _frusta(radii[:-1], radii[1:], heights)


def _area_of_contour(outline: Floats) -> float:
    """Of the body that an outline sweeps about its long axis. NEURON's is a few per cent less."""
    centred = outline - outline.mean(axis=0)
    along, across = (centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T).T
    cuts = np.linspace(along.min(), along.max(), _SLICES)
    onwards = np.roll(along, -1) - along
    shares = (cuts[:, None] - along) / np.where(onwards == 0, np.inf, onwards)
    is_cut = (np.abs(shares - 0.5) <= 0.5 + 1e-9) & (onwards != 0)
    met = across + shares * (np.roll(across, -1) - across)
    upper = met.max(axis=1, where=is_cut, initial=-np.inf)
    lower = met.min(axis=1, where=is_cut, initial=np.inf)
    radii = np.maximum(upper - lower, 0) / 2
    return _frusta(radii[:-1], radii[1:], np.diff(cuts))


def _frusta(near: Floats, far: Floats, lengths: Floats) -> float:
    return float(np.pi * ((near + far) * np.hypot(lengths, near - far)).sum())
