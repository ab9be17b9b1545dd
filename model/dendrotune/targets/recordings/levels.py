"""Divides a sweep of current at its change points, into stretches of one level each."""

from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.targets.recordings.signal import Signal

LEAST_PA = 0.1
_LEAST_SHARE = 0.005
"""A change below this share of the sweep's range is none."""
_CLEAR = 6
"""How large a change must be, in SDs of the noise."""
_FEWEST_BLOCKS = 24
_WIDEST_MS = 20.0
_SETTLING_MS = 0.25
"""A recorded current takes about so long to reach a new level."""
_BRIEF_MS = 10.0
_RIPPLE = 0.05
"""A level may vary by this share of the jump that led to it."""
_MOST_OVERSHOOT = 0.25
_BRIEF_NOISE = 3
"""A brief level is so much less sure than a long one."""


class Levels(NamedTuple):
    """A current as a staircase."""

    edges: Floats
    """In ms, from the start of the sweep to its end."""
    values: Floats
    """In pA, between the edges. A ramp or any other shape is NaN."""
    least_pa: float
    """Levels that differ by less are the same."""

    def at(self, times: Floats) -> Floats:
        return self.values[self.edges[1:-1].searchsorted(times, "right")]


def levels_of(signal: Signal) -> Levels:
    values = signal.values(0, min(signal.length, limits.AVERAGED_SAMPLES))
    if not np.isfinite(values.sum()):
        values = np.nan_to_num(values)
    least = max(LEAST_PA, _LEAST_SHARE * np.ptp(values))
    settling = max(3, round(_SETTLING_MS / signal.step_ms))
    jumps, noise = _jumps(values, least, _WIDEST_MS / signal.step_ms)
    least = max(least, _CLEAR / 2 * noise)
    most = 2 * limits.PULSES + 1
    starts: list[int] = []
    found: list[float] = []
    for first, end in list(pairwise([0, *jumps, len(values)]))[:most]:
        if end - first < settling:
            continue
        level, held = _held(values[first:end], found[-1] if found else np.nan, least, settling)
        for start, each in ((first, level), (first + held, np.nan)):
            if start < end and not (found and _is_same(each, found[-1], least)):
                starts.append(start)
                found.append(each)
    if len(jumps) >= most or not found:
        starts.append(jumps[min(most, len(jumps)) - 1])
        found.append(np.nan)
    edges = signal.start_ms + signal.step_ms * np.array([0, *starts[1:], len(values)])
    return _settled(edges.round(4).tolist(), found, least)


def _settled(edges: list[float], values: list[float], least: float) -> Levels:
    """Joins to its neighbour each level that is only the ringing of a jump, or noise."""
    k = 0
    while k < len(values) and len(values) > 1:
        duration = edges[k + 1] - edges[k]
        other = k + 1 if k + 1 < len(values) else k - 1
        jump = abs(values[k] - values[k - 1]) if 0 < k < other else 0
        # The briefer the ringing, the higher it may be for the same charge.
        share = min(_MOST_OVERSHOOT, _RIPPLE * _BRIEF_MS / duration)
        noise = _BRIEF_NOISE * least if duration < _BRIEF_MS else 0
        if abs(values[other] - values[k]) < max(noise, share * jump):
            del values[k], edges[max(k, other)]
        else:
            k += 1
    return Levels(np.array(edges), np.array(values), least)


def _is_same(first: float, second: float, least: float) -> bool:
    return bool(abs(first - second) < least or (np.isnan(first) and np.isnan(second)))


def _jumps(values: Floats, least: float, widest: float) -> tuple[list[int], float]:
    """The samples at which the level jumps, and the least noise of the means at any width.

    Large jumps show between single samples, and small ones between the means of ever wider blocks.
    The noise is measured anew at each width, since it need not be white.
    """
    jumps: list[int] = []
    means, width, finest = values, 1, np.inf
    while True:
        changes = means[2:] - means[:-2]
        sizes = np.abs(changes)
        # Coarse digits may leave most changes at zero, while among few blocks many hold an edge.
        share = 0.75 if width == 1 else 0.5
        noise = _quantile(sizes, share) / NormalDist().inv_cdf((1 + share) / 2)
        finest = min(finest, noise)
        for jump in jumps:
            sizes[max(jump // width - 3, 0) : jump // width + 2] = 0
        clear = np.flatnonzero(sizes > max(_CLEAR * noise, least))
        breaks = (np.diff(clear) > 2) | np.diff(changes[clear] > 0)
        runs = np.split(clear, np.flatnonzero(breaks) + 1) if len(clear) else []
        for run in runs[: 4 * limits.PULSES]:
            at = int(run[sizes[run].argmax()])
            jumps.append(_placed(values, at * width, (at + 3) * width, means[at], means[at + 2]))
        if _CLEAR * noise < least:
            return sorted(set(jumps)), finest / np.sqrt(2)
        if (count := len(means) // 2) < _FEWEST_BLOCKS or 2 * width > widest:
            jumps += _faint(values, means, width, sorted(jumps), finest / np.sqrt(2))
            return sorted(set(jumps)), finest / np.sqrt(2)
        means, width = (means[: 2 * count : 2] + means[1::2]) / 2, 2 * width


def _faint(values: Floats, means: Floats, width: int, jumps: list[int], noise: float) -> list[int]:
    """Jumps that show only between the means of all that lies before and after them."""
    found = []
    for start, end in pairwise([0, *jumps, len(values)]):
        first = start // width + 1
        inner = means[first : end // width]
        if len(inner) < 4:
            continue
        counts = np.arange(1, len(inner))
        sums = np.cumsum(inner - inner.mean())[:-1]
        scores = np.abs(sums) / np.sqrt(counts * counts[::-1] / len(inner))
        at = int(scores.argmax()) + 1
        before, after = inner[:at].mean(), inner[at:].mean()
        # A ramp or a drift is clear too, but is not flat on either side.
        scatter = np.r_[inner[:at] - before, inner[at:] - after].std()
        if scores.max() > _CLEAR * noise and abs(after - before) > 4 * scatter:
            near = (first + at - 1) * width, (first + at + 1) * width
            found.append(_placed(values, *near, before, after))
    return found


def _placed(values: Floats, first: int, end: int, before: float, after: float) -> int:
    """The least-squares place of a jump between two levels."""
    misses = (values[first:end] - (before + after) / 2) * (after - before)
    return first + 1 + int(np.cumsum(misses).argmin())


def _held(values: Floats, before: float, least: float, settling: int) -> tuple[float, int]:
    """The level with which a stretch begins, and for how many samples it holds."""
    inner = values[settling:-settling]
    block = max(settling, len(inner) // 64)
    count = len(inner) // block
    if count < _FEWEST_BLOCKS // 2:
        return _quantile(values, 0.5), len(values)
    means = inner[: count * block].reshape(count, block).mean(axis=1)
    noise = _quantile(np.abs(np.diff(means, 2)), 0.5) / np.sqrt(2)
    level = _quantile(means[:5], 0.5)
    misses = np.abs(means - level)
    is_off = misses > max(least, _CLEAR * noise, np.nan_to_num(_RIPPLE * abs(level - before)))
    lasting = np.flatnonzero(is_off[2:] & is_off[1:-1] & is_off[:-2])
    if not len(lasting):
        return float(means[~is_off].mean()), len(values)
    held = int(np.flatnonzero(misses[: lasting[0]] <= 2 * noise).max(initial=0))
    return (level, settling + held * block) if held > 4 else (np.nan, len(values))


def _quantile(values: Floats, share: float) -> float:
    """Of at most a thousand of the values, for speed."""
    some = np.sort(values[:: 1 + len(values) // 1000])
    return float(some[int(share * len(some))])
