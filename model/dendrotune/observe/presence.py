"""Tells an EPSP from the maximum of noise, which is never zero."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.neuron.tree import Tree
from dendrotune.observe.outliers import without_outliers

NO_EPSP = "no EPSP stands out from the noise. Check the input, or raise the weight or the spikes"
_PLAIN_STEPS = 15.0
_FADING_SDS = 3.0
_HEIGHT_SDS = 25.0
"""The maximum of pure noise lies 6 to 12 of its own SDs above zero."""


def looks_like_an_epsp(heights: Floats, tree: Tree, site: int) -> bool:
    """Whether one reading of all compartments is high at the input, and fades all the way."""
    distances, top = tree.distances(site), heights[site]
    if not tree.links:
        return False  # Without fading, only repeats can tell it from an offset.
    child, parent = np.array(tree.links).T
    rise = (heights[child] - heights[parent]) * (distances[child] - distances[parent])
    return bool(
        top > _PLAIN_STEPS and np.nanmin(heights) < 0.9 * top and not (rise > 0.1 * top).any()
    )


def stands_out(repeats: Floats, site: int, other: Floats | None = None) -> bool:
    """Whether (repeat, compartment) readings of one setting hold more than their own noise.

    An EPSP that hardly fades must be high, and must differ from the readings at an `other` setting.
    """
    if np.isnan(repeats).any(axis=0).all():
        return False
    heights = without_outliers(repeats)
    noise, mean = np.sqrt(np.nanmean(heights.var(axis=0, ddof=1))), heights.mean(axis=0)
    # A rig need not read the input site, if the target has no value there.
    top = np.nanmax(mean) if np.isnan(mean[site]) else mean[site]
    if top - max(0, np.nanmin(mean)) > _FADING_SDS * noise:
        return True
    is_offset = other is not None and abs(np.nanmedian(other - mean)) <= _FADING_SDS * noise
    return bool(top > _HEIGHT_SDS * noise and not is_offset)
