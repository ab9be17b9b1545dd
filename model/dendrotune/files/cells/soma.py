"""The membrane area of a soma, however it was traced."""

import numpy as np

from dendrotune.arrays import Floats, Ints

_SLICES = 21


def area_of_points(positions: Floats, radii: Floats, parents: Ints) -> float:
    """One point is a sphere, and several are frusta, unless they are an outline."""
    lengths = np.linalg.norm(positions[1:] - positions[parents[1:]], axis=1)
    if not lengths.sum():
        return float(4 * np.pi * radii.max() ** 2)
    is_closed = np.linalg.norm(positions[-1] - positions[0]) < lengths.sum() / 3
    if len(radii) > 3 and is_closed and radii.mean() < lengths.sum() / 20:
        return area_of_contour(positions)
    return _frusta(radii[parents[1:]], radii[1:], lengths)


def area_of_contour(outline: Floats) -> float:
    """Of the body that it gives when it is turned about its long axis, as in NEURON."""
    centred = outline - outline.mean(axis=0)
    along, across = (centred @ np.linalg.svd(centred)[2][:2].T).T
    cuts = np.linspace(along.min(), along.max(), _SLICES)
    onwards = np.roll(along, -1) - along
    shares = (cuts[:, None] - along) / np.where(onwards == 0, np.inf, onwards)
    is_cut = (np.abs(shares - 0.5) <= 0.5 + 1e-9) & (onwards != 0)
    met = across + shares * (np.roll(across, -1) - across)
    widths = met.max(axis=1, where=is_cut, initial=-np.inf) - met.min(
        axis=1, where=is_cut, initial=np.inf
    )
    radii = np.maximum(widths, 0) / 2
    return _frusta(radii[:-1], radii[1:], np.diff(cuts))


def _frusta(near: Floats, far: Floats, lengths: Floats) -> float:
    return float(np.pi * ((near + far) * np.hypot(lengths, near - far)).sum())
