"""The membrane area of a soma, however it was traced."""

import numpy as np

from dendrotune.arrays import Floats, Ints

_SLICES = 21


def area_of_points(positions: Floats, radii: Floats, parents: Ints) -> float:
    """The area of an SWC soma: a sphere for one point, else frusta or an outline."""
    lengths = np.linalg.norm(positions[1:] - positions[parents[1:]], axis=1)
    if not lengths.sum():
        return float(4 * np.pi * radii.max() ** 2)
    is_closed = np.linalg.norm(positions[-1] - positions[0]) < lengths.sum() / 3
    if len(radii) > 3 and is_closed and radii.mean() < lengths.sum() / 20:
        return area_of_contour(positions)
    return _frusta(radii[parents[1:]], radii[1:], lengths)


def area_of_contour(outline: Floats) -> float:
    """The area of the body that an outline sweeps about its long axis, as in NEURON."""
    centred = outline - outline.mean(axis=0)
    along, across = (centred @ np.linalg.svd(centred)[2][:2].T).T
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
