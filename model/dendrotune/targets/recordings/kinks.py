"""Finds square pulses in voltages. Each edge bends them, and the bends of a pulse add up to 0."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.targets.recordings.choices import Pulse
from dendrotune.targets.tables.epsp import SD_PER_MAD

_WIDTHS_MS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_CLEAR = 8
"""How sharp a kink must be, in SDs of the noise."""
_MOST_UNEQUAL = 1.7
_SETTLING_WIDTHS = 12
"""For so long after an edge, a weaker bend is taken to be the cell's relaxation."""
_MOST_ABUTTING = 4
_BLIP_MS = 3.0
_LASTING_MS = 20.0
"""What lasts so long is no blip, and may be a step."""
_BINS = 2000
_TIME_CONSTANTS_MS = (1, 3, 9, 27, 81)
_UNEXPLAINED_SHARE = 0.03


class Kink(NamedTuple):
    """A sudden change of the voltages' slopes."""

    time: float
    bends: Floats


class Reading(NamedTuple):
    """The pulses that the kinks at one smoothing make up."""

    pulses: tuple[Pulse, ...]
    strays: int
    """How many kinks belong to no pulse."""
    lone: tuple[float, ...]
    """The times of those strays whose deflection lasts."""


def readings(times: Floats, voltages: Floats) -> list[Reading]:
    """A reading of (trace, time) for each smoothing at which kinks stand out, finest first."""
    step = times[1] - times[0]
    voltages = np.array([_without_blips(each, round(_BLIP_MS / step)) for each in voltages])
    widths = sorted({max(2, round(width / step)) for width in _WIDTHS_MS})
    found = (_kinks(times, voltages, width) for width in widths if 8 * width < len(times))
    return [_grouped(kinks, times, voltages) for kinks in found if kinks]


def doubt(
    times: Floats, voltages: Floats, pulses: tuple[Pulse, ...], found: list[Reading]
) -> float | None:
    """The time near which an edge may be missing from these pulses, if there is one."""
    edges = np.ravel([pulse.span for pulse in pulses])
    for time in (time for reading in found for time in reading.lone):
        if (np.abs(edges - time) > _LASTING_MS).all():
            return time
    return _unexplained(times, voltages, pulses)


def _unexplained(times: Floats, voltages: Floats, pulses: tuple[Pulse, ...]) -> float | None:
    """When the voltages make a lasting move that neither the pulses nor a drift explain, if ever.

    Each pulse may have any smooth response, so this asks for no model of the cell.
    """
    block = 1 + len(times) // _BINS
    times, voltages = _binned(times, block), _binned(voltages, block)
    lasting = round(_LASTING_MS / (times[1] - times[0]))
    if not 0 < 4 * lasting < len(times):
        return None
    taus = np.array(_TIME_CONSTANTS_MS)[:, None]
    terms = [np.vander(np.linspace(-1, 1, len(times)), 3).T]
    for pulse in pulses:
        on, off = (np.exp(-(times - edge).clip(0) / taus) for edge in pulse.span)
        terms.append(off - on)
    basis = np.vstack(terms).T
    misses = voltages - (basis @ np.linalg.lstsq(basis, voltages.T)[0]).T
    smooth = np.array([ndimage.median_filter(each, 2 * lasting + 1) for each in misses])
    moves = np.linalg.norm(smooth[:, 2 * lasting :] - smooth[:, : -2 * lasting], axis=0)
    least = _UNEXPLAINED_SHARE * np.ptp(voltages, axis=1).max()
    is_clear = moves.max() > max(least, 5 * SD_PER_MAD * np.median(moves))
    return float(times[moves.argmax() + lasting]) if is_clear else None


def _binned(values: Floats, block: int) -> Floats:
    whole = values[..., : values.shape[-1] // block * block]
    return np.asarray(whole.reshape(*values.shape[:-1], -1, block).mean(axis=-1))


def _without_blips(values: Floats, longest: int) -> Floats:
    """Bridges brief excursions that leave nothing behind. A pulse leaves a charge that decays."""
    smooth = ndimage.median_filter(values, 2 * longest + 1, mode="mirror")
    misses = np.abs(values - smooth)
    noise = SD_PER_MAD * np.median(np.abs(np.diff(values, 2))) / np.sqrt(6)
    is_off = misses > max(_CLEAR * noise, 0.01 * np.ptp(values))
    runs = np.flatnonzero(np.diff(is_off, prepend=False, append=False)).reshape(-1, 2)
    bridged = values.copy()
    for first, end in runs:
        before, after = max(first - 2, 0), min(end + 1, len(values) - 1)
        ends = values[[before if first else after, after if end < len(values) else before]]
        around = smooth[[max(before - longest, 0), min(after + longest, len(values) - 1)]]
        height = misses[first:end].max()
        changes = np.diff(values[before : after + 1])
        abruptness = min(changes.max() if first else height, -changes.min()) / height
        # On a slope, only a jump there and back tells a blip from the tip of a brief pulse.
        is_level = np.ptp(np.r_[ends, around]) < height / 2
        if abruptness > (1 / 3 if is_level else 0.6):
            bridged[before : after + 1] = np.linspace(ends[0], ends[1], after + 1 - before)
    return bridged


def _kinks(times: Floats, voltages: Floats, width: int) -> list[Kink]:
    """Where the second difference of the running mean over `width` samples stands out."""
    sums = np.cumsum(np.pad(voltages, [(0, 0), (1, 0)]), axis=1)
    means = (sums[:, width:] - sums[:, :-width]) / width
    bends = means[:, 2 * width :] - 2 * means[:, width:-width] + means[:, : -2 * width]
    sizes = np.linalg.norm(bends, axis=0)
    # Where there is hardly any noise, the steps of the ADC or of the last digit are bends too.
    changes = np.abs(np.diff(voltages[0]))
    resolution = changes[changes > 0].min(initial=changes.max())
    noise = SD_PER_MAD * np.median(np.abs(bends), axis=1).max()
    threshold = max(_CLEAR * noise, 0.01 * sizes.max(), 2 * resolution)
    # A relaxation bends the trace too, but has done so just before as well.
    earlier, later = bends[:, : -2 * width], bends[:, 2 * width :]
    sizes[2 * width :] *= (earlier * later).sum(axis=0) < (later**2).sum(axis=0) / 2
    if sizes.max() > threshold:
        # A kink that barely stands out must not lose its partner to the noise.
        threshold = min(threshold, sizes.max() / _MOST_UNEQUAL)
    kinks: list[Kink] = []
    while sizes.max() > threshold and len(kinks) < 2 * limits.PULSES:
        at = int(sizes.argmax())
        kinks.append(Kink(round(float(times[at + width + width // 2]), 4), bends[:, at]))
        after = slice(at, at + _SETTLING_WIDTHS * width)
        sizes[after] *= sizes[after] > sizes[at] / _MOST_UNEQUAL
        sizes[max(0, at - 2 * width) : at + 2 * width] = 0
    return sorted(kinks, key=lambda kink: kink.time)


def _grouped(kinks: list[Kink], times: Floats, voltages: Floats) -> Reading:
    """Takes kinks whose bends add up to nothing for a pulse, or for pulses that abut."""
    edges = [kink for k, kink in enumerate(kinks) if not _passes(kinks, k, times, voltages)]
    pulses: list[Pulse] = []
    lone = []
    first, strays = 0, len(kinks)
    while first < len(edges):
        group = edges[first : first + _MOST_ABUTTING + 1]
        currents = np.linalg.norm(np.cumsum([kink.bends for kink in group], axis=0), axis=1)
        ended = np.flatnonzero(currents < np.maximum.accumulate(currents) * (1 - 1 / _MOST_UNEQUAL))
        count = int(ended[0]) + 1 if len(ended) else 1
        pulses += [Pulse(on.time, off.time) for on, off in pairwise(group[:count])]
        if count == 1:
            lone.append(group[0].time)
        first, strays = first + count, strays - (count if count > 1 else 0)
    return Reading(tuple(pulses[: limits.PULSES]), strays, tuple(lone))


def _passes(kinks: list[Kink], place: int, times: Floats, voltages: Floats) -> bool:
    """Whether a lone kink's deflection is gone again before the next kink, as an EPSP's is."""
    time, bends = kinks[place]
    previous = kinks[place - 1].time if place else -np.inf
    following = kinks[place + 1].time if place + 1 < len(kinks) else times[-1]
    if min(time - previous, following - time) < _LASTING_MS:
        return False
    start, first, end = times.searchsorted([time - 2, time, min(following, time + 150)])
    course = bends @ voltages[:, max(min(start, first - 1), 0) : end]
    course -= course[: max(first - start, 1)].mean()
    parts = np.array([np.median(part) for part in np.array_split(course, min(20, len(course)))])
    return bool(parts[-2:].mean() < parts.max() / 4)
