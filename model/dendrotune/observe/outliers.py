"""Finds the outliers among repeats of one setting, so that they enter no mean or SD."""

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats

SD_PER_MAD = 1.4826
_OUTLIER_SDS = 6.0
_HARMLESS_SHARE = 0.03
"""Of the highest amplitude. Readings in whole ADC steps can have a MAD of zero."""


def outliers(repeats: Floats) -> NDArray[np.bool_]:
    """Marks the outliers in (repeat, ...). Two repeats cannot outvote each other."""
    if len(repeats) < 3 or np.isnan(middle := np.median(repeats, axis=0)).all():
        return np.zeros(repeats.shape, dtype=bool)
    off = np.abs(repeats - middle)
    mad = np.median(off, axis=0)
    # A few repeats tell little about one amplitude's spread, so all together set a floor.
    sd = SD_PER_MAD * np.maximum(mad, np.nanmedian(mad))
    marked = off > np.maximum(_OUTLIER_SDS * sd, _HARMLESS_SHARE * np.nanmax(middle))
    # A dropout or a surge spoils a whole repeat, though its smallest amplitudes hide that.
    marked[marked.reshape(len(marked), -1).mean(axis=1) > 0.5] = True
    return np.asarray(marked & np.isfinite(repeats))


def without_outliers(repeats: Floats, marked: NDArray[np.bool_] | None = None) -> Floats:
    """Replaces each outlier by its amplitude's median, so the rest of its repeat still counts."""
    marked = outliers(repeats) if marked is None else marked
    return np.where(marked, np.median(repeats, axis=0), repeats) if marked.any() else repeats
