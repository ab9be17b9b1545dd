"""How alike two spike trains are. Times are ascending, and in any one unit."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dendrotune.arrays import Floats


def coincidence_factor(found: Floats, wanted: Floats, window: float, duration: float) -> float:
    """Γ of Kistler et al. (1997): 1 for equal trains, and 0 for what chance gives at that rate.

    Spikes coincide within ± `window`, and each has at most one partner.
    """
    if not (len(found) and len(wanted)):
        return float(len(found) == len(wanted))
    pairs = coincidences(found, wanted, window)
    return float(coincidence_factor_of(len(found), len(wanted), pairs, duration, window=window))


def coincidence_factor_of(*counts: ArrayLike, window: float) -> Floats:
    """The same from the numbers of spikes found, wanted and paired, and the time they took."""
    found, wanted, pairs, duration = map(np.asarray, counts)
    chance = 2 * window * found / duration
    most = (found + wanted) / 2 * (1 - chance)
    excess = pairs - chance * wanted
    return np.asarray(np.divide(excess, most, out=np.zeros(most.shape), where=most > 0))


def coincidences(found: Floats, wanted: Floats, window: float) -> int:
    """The most pairs that the two trains can form."""
    return int(coincident(found, wanted, window).sum())


def coincident(found: Floats, wanted: Floats, window: float) -> NDArray[np.bool_]:
    """Which wanted spikes have a partner, in those pairs."""
    is_paired, times, at = np.zeros(len(wanted), dtype=bool), found.tolist(), 0
    for index, time in enumerate(wanted.tolist()):
        while at < len(times) and times[at] < time - window:
            at += 1
        if at < len(times) and times[at] <= time + window:
            is_paired[index], at = True, at + 1
    return is_paired


def spike_distance(found: Floats, wanted: Floats, tau: float) -> float:
    """The distance of van Rossum (2001), scaled from 0 for equal trains to 1 for unrelated ones."""
    own = _overlap(found, found, tau) + _overlap(wanted, wanted, tau)
    return float(np.sqrt(max(0, 1 - 2 * _overlap(found, wanted, tau) / own))) if own else 0.0


def _overlap(one: Floats, other: Floats, tau: float) -> float:
    """The sum of exp(-|s - t| / tau) over all pairs, in a time that is linear in their number."""
    total = 0.0
    for times, sources, side in ((one, other, "right"), (-one[::-1], -other[::-1], "left")):
        sums = np.r_[-np.inf, np.logaddexp.accumulate(sources / tau)]
        before = np.searchsorted(sources, times, side)  # type: ignore[call-overload]
        total += np.exp(sums[before] - times / tau).sum()
    return float(total)
