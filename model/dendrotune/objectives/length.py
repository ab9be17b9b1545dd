"""The length constant. Each fit is linear in all but λ, so it is a batched search over λ."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dendrotune.arguments import as_floats
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment.sources import Fit
from dendrotune.experiment.target import LENGTH_MAX

OFFSET_MAX = 10.0
SCALE_MAX = 1022.0
_LENGTH_MIN = 0.02
_COARSE = np.linspace(np.log(_LENGTH_MIN), np.log(LENGTH_MAX), 64)
_ZOOM = np.linspace(-1, 1, 9)[:, None]
_ZOOMS = 3
_VALUES_PER_CHUNK = 4_000
_Profile = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""From (trial, batch) logs of λ to the least cost there, with its scale and its offset."""


class Decay(NamedTuple):
    """Fits of scale * exp(-x / length) + offset. Each array is (batch,)."""

    length: Floats
    scale: Floats
    offset: Floats

    def at(self, distances: Floats) -> Floats:
        """The fitted curves, as (batch, distance)."""
        fall = np.exp(-distances / self.length[:, None])
        return self.scale[:, None] * fall + self.offset[:, None]

    @property
    def at_bound(self) -> NDArray[np.bool_]:
        """Where a bound stopped the fit, so that λ says nothing about the amplitudes."""
        free = (self.length > 1.001 * _LENGTH_MIN) & (self.length < 0.999 * LENGTH_MAX)
        return np.asarray(~(free & (self.scale > 0) & (self.scale != SCALE_MAX)))


def length_constant(
    amplitudes: ArrayLike, distances: ArrayLike | None = None, fit: Fit = "offset"
) -> Floats:
    """Fits a length constant λ, in compartments, to each row. A row that holds NaN gives NaN.

    Parameters
    ----------
    amplitudes : array
        In ADC steps, as (batch, compartment).
    distances : array, optional
        Of the compartments from the input; by default 0, 1, ...
    fit : str
        By default the paper's A exp(-x / λ) + c, with λ ≤ 20, |c| ≤ 10 and 0 ≤ A ≤ 1022.

    Examples
    --------
    >>> dendrotune.length_constant([[150, 60, 25, 12, 8]])
    """
    heights = as_floats(amplitudes, "amplitudes")
    if heights.ndim != 2 or heights.shape[1] < 2:
        raise InputError(f"amplitudes must be (batch, n) with n ≥ 2, not {heights.shape}")
    x = as_floats(range(heights.shape[1]) if distances is None else distances, "distances")
    if x.shape != heights.shape[1:] or not 0 == x.min() < x.max() < np.inf:
        raise InputError("give a distance for each column, counted from 0 at the input site")
    if fit not in get_args(Fit):
        raise InputError(f"must be one of {', '.join(get_args(Fit))}, not {fit!r}", "fit")
    return fit_decay(heights, x, fit).length


def fit_decay(heights: Floats, distances: Floats, fit: Fit) -> Decay:
    found = np.full((3, len(heights)), np.nan)
    usable = np.flatnonzero(np.isfinite(heights).all(axis=1) & (len(distances) > 1))
    rows = max(1, _VALUES_PER_CHUNK // len(distances))
    for start in range(0, len(usable), rows):
        chunk = usable[start : start + rows]
        found[:, chunk] = _search(np.ascontiguousarray(heights[chunk].T), distances, fit)
    return Decay(*found)


def _search(heights: Floats, distances: Floats, fit: Fit) -> Decay:
    """Zooms in on the best λ. `heights` is (n, batch), which keeps the long axis innermost."""
    is_ratio = fit in ("falling-ratio", "rising-ratio")
    profile = (_ratio_profile if is_ratio else _height_profile)(heights, distances, fit)
    rows = np.arange(heights.shape[1])
    step = _COARSE[1] - _COARSE[0]
    best = _COARSE[profile(_COARSE[:, None])[0].argmin(axis=0)]
    for _ in range(_ZOOMS):
        trials = best + step * _ZOOM
        cost = profile(trials)[0]
        lowest = _within(cost.argmin(axis=0), 1, len(_ZOOM) - 2)
        best, step = trials[lowest, rows], step * 2 / (len(_ZOOM) - 1)
    before, at, after = (cost[lowest + side, rows] for side in (-1, 0, 1))
    vertex = (before - after) / np.maximum(2 * (before - 2 * at + after), 1e-100)
    best = _within(best + step * _within(vertex, -1, 1), _COARSE[0], _COARSE[-1])
    _, scale, offset = profile(best[None])
    return Decay(np.minimum(np.exp(best), LENGTH_MAX), scale[0], offset[0])


def _ratio_profile(heights: Floats, distances: Floats, fit: Fit) -> _Profile:
    # A ratio needs a positive amplitude, and noise can take a distant one below zero.
    positive = np.maximum(heights, 1e-3)
    at_input = positive[distances.argmin()]
    sign = 1 if fit == "falling-ratio" else -1
    ratio = (positive / at_input) ** sign

    def profile(log_length: Floats) -> tuple[Floats, Floats, Floats]:
        exponent = -sign * distances[:, None, None] * np.exp(-log_length)
        cost = ((np.exp(np.minimum(exponent, 100)) - ratio[:, None]) ** 2).sum(axis=0)
        return cost, np.broadcast_to(at_input, cost.shape), np.zeros(cost.shape)

    return profile


def _height_profile(heights: Floats, distances: Floats, fit: Fit) -> _Profile:
    n, sum_h, inwards = len(distances), heights.sum(axis=0), -distances[:, None, None]
    # Two distances cannot fix three parameters, so they are fitted without an offset.
    bound = OFFSET_MAX if fit == "offset" and len(set(distances.tolist())) > 2 else 0.0
    highest = SCALE_MAX if fit == "offset" else np.inf

    def profile(log_length: Floats) -> tuple[Floats, Floats, Floats]:
        fall = np.exp(inwards * np.exp(-log_length))
        sum_f, sum_ff = fall.sum(axis=0), (fall * fall).sum(axis=0)
        is_shared = fall.shape[2] == 1
        sum_fh = fall[:, :, 0].T @ heights if is_shared else (fall * heights[:, None]).sum(axis=0)
        # Clipping one parameter after the other is exact for a convex cost in a rectangle.
        offset = _within((sum_ff * sum_h - sum_f * sum_fh) / (n * sum_ff - sum_f**2), -bound, bound)
        scale = _within((sum_fh - offset * sum_f) / sum_ff, 0, highest)
        offset = _within((sum_h - scale * sum_f) / n, -bound, bound)
        cost = scale * (scale * sum_ff + 2 * (offset * sum_f - sum_fh))
        return cost + offset * (n * offset - 2 * sum_h), scale, offset

    return profile


def _within(values: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    """As `clip`, whose checks take longer than the work on arrays this small."""
    return np.asarray(np.minimum(np.maximum(values, low), high))
