"""Peak, time to peak, rise time, half-width and decay, from the smoothest curve through bins."""

from functools import cache
from typing import Literal, get_args

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.features.bins import BINS, EDGES, binned

Feature = Literal["peak", "time_to_peak", "rise_time", "half_width", "decay"]
"""Rise time runs from 10 to 90 % of the peak, and decay from the peak down to 1/e of it."""
FEATURES: tuple[Feature, ...] = get_args(Feature)
_POINTS_PER_BIN = 8
_STRETCH_US = 4.0
"""The curve is smooth in log(time + this), as an EPSP is."""
_FEWEST_BINS = 4
_LONGEST_US = 10 * EDGES[-1]


def smooth(traces: Floats) -> tuple[Floats, Floats]:
    """Times, and (..., time) curves with the means of (..., bin), up to the last bin of any."""
    known = np.isfinite(traces.reshape(-1, BINS)).any(axis=0)
    bins = max(_FEWEST_BINS, int(np.cumprod(known).sum()))
    times, weights = _interpolation(bins)
    return times, traces[..., :bins] @ weights


def features(traces: Floats, extrapolate: bool = False) -> dict[Feature, Floats]:
    """Of each (..., bin) trace, with times in µs.

    A time that ends after the last bin is NaN, unless the decay is to be extrapolated.
    """
    times, curves = smooth(traces)
    shape, curves = curves.shape[:-1], curves.reshape(-1, len(times))
    rows, places = np.arange(len(curves)), np.arange(len(times))
    top = np.nan_to_num(curves).argmax(axis=1)
    near = top.clip(1, len(times) - 2)
    before, peak, after = (curves[rows, near + step] for step in (-1, 0, 1))
    shift = ((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-12)).clip(-1, 1)
    peak = peak + shift * (after - before) / 4
    shares = curves / np.where(peak > 0, peak, np.nan)[:, None]

    def crossing(share: float, left: Ints) -> Floats:
        low, high = shares[rows, left], shares[rows, left + 1]
        between = (share - low) / np.where(high == low, np.nan, high - low)
        return np.asarray(times[left] + between * (times[left + 1] - times[left]))

    def rising(share: float) -> Floats:
        return crossing(share, (places * ((shares < share) & (places < top[:, None]))).max(axis=1))

    def falling(share: float) -> Floats:
        below = (shares < share) & (places > top[:, None])
        late: Floats | float = np.nan
        if extrapolate:
            earlier, last = shares[:, [-1 - _POINTS_PER_BIN, -1]].clip(1e-6).T
            rate = np.log(earlier / last) / (times[-1] - times[-1 - _POINTS_PER_BIN])
            late = np.minimum(times[-1] + np.log(last / share) / rate.clip(1e-6), _LONGEST_US)
        return np.where(below.any(axis=1), crossing(share, below.argmax(axis=1) - 1), late)

    is_shown = (peak > 0) & (extrapolate | (top < len(times) - 1))
    time_to_peak = np.interp(np.nan_to_num(near + shift), places, times)
    found: dict[Feature, Floats] = {
        "time_to_peak": time_to_peak,
        "rise_time": rising(0.9) - rising(0.1),
        "half_width": falling(0.5) - rising(0.5),
        "decay": falling(1 / np.e) - time_to_peak,
    }
    timed = {name: np.where(is_shown, each, np.nan).reshape(shape) for name, each in found.items()}
    return {"peak": peak.reshape(shape), **timed}


@cache
def _interpolation(bins: int) -> tuple[Floats, Floats]:
    """Times, and the (bin, time) weights of the least rough curve that starts at zero."""
    edges, points = EDGES[: bins + 1], bins * _POINTS_PER_BIN
    times = np.geomspace(_STRETCH_US, edges[-1] + _STRETCH_US, points) - _STRETCH_US
    unit = np.eye(points)
    constraints = np.vstack([binned(times, unit, edges).T, unit[0]])
    roughness = np.diff(unit, 4, axis=0)
    system = np.block(
        [[roughness.T @ roughness, constraints.T], [constraints, np.zeros((bins + 1, bins + 1))]]
    )
    return times, np.linalg.solve(system, np.eye(len(system))[:, points:-1])[:points].T


def plateau_shape(times: Floats, above: Floats, start: float, held: float) -> tuple[float, float]:
    """The height of a plateau that is `held` so long, and the time until it has fallen to half.

    `above` is the voltage over its rest. The time is NaN if the trace ends sooner.
    """
    height = float(np.interp(start + held * np.linspace(0.3, 0.8, 11), times, above).mean())
    fallen = np.flatnonzero((times > start + held / 2) & (above < height / 2))
    if not len(fallen):
        return height, np.nan
    around = [fallen[0], fallen[0] - 1]
    return height, float(np.interp(height / 2, above[around], times[around]) - start)
