"""Finds square pulses in a voltage. Their two edges bend it equally, in opposite directions."""

from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.files.recordings.choices import Pulse
from dendrotune.files.tables.epsp import SD_PER_MAD

_WIDTHS_MS = (0.25, 0.5, 1.0, 2.0, 4.0)
_CLEAR = 8
"""How sharp a kink must be, in SDs of the noise."""
_MOST_UNEQUAL = 1.7
_SETTLING_WIDTHS = 12
"""For so long after an edge, a weaker bend is taken to be the cell's relaxation."""


class Kink(NamedTuple):
    """A sudden change of a voltage's slope."""

    time: float
    bend: float


def pulses_by_width(times: Floats, values: Floats) -> list[tuple[Pulse, ...]]:
    """The pulses at each smoothing at which kinks stand out, finest first.

    Where the kinks do not pair up, there are no pulses.
    """
    step = times[1] - times[0]
    widths = sorted({max(2, round(width / step)) for width in _WIDTHS_MS})
    found = (_kinks(times, values, width) for width in widths if 8 * width < len(times))
    return [_paired(kinks) for kinks in found if kinks]


def _kinks(times: Floats, values: Floats, width: int) -> list[Kink]:
    """Where the second difference of the running mean over `width` samples stands out."""
    sums = np.r_[0, np.cumsum(values)]
    means = (sums[width:] - sums[:-width]) / width
    bends = means[2 * width :] - 2 * means[width:-width] + means[: -2 * width]
    sizes = np.abs(bends)
    # Where there is hardly any noise, the steps of the ADC or of the last digit are bends too.
    changes = np.abs(np.diff(values))
    resolution = changes[changes > 0].min(initial=changes.max())
    threshold = max(_CLEAR * SD_PER_MAD * np.median(sizes), 0.01 * sizes.max(), 2 * resolution)
    # A relaxation bends the trace too, but has done so just before as well.
    earlier, later = bends[: -2 * width], bends[2 * width :]
    is_new = earlier * later < later**2 / 2
    sizes[2 * width :] *= is_new
    if sizes.max() > threshold:
        # A kink that barely stands out must not lose its partner to the noise.
        threshold = min(threshold, sizes.max() / _MOST_UNEQUAL)
    kinks: list[Kink] = []
    while sizes.max() > threshold and len(kinks) <= 2 * limits.PULSES:
        at = int(sizes.argmax())
        kinks.append(Kink(round(float(times[at + width + width // 2]), 4), float(bends[at])))
        after = slice(at, at + _SETTLING_WIDTHS * width)
        sizes[after] *= sizes[after] > sizes[at] / _MOST_UNEQUAL
        sizes[max(0, at - 2 * width) : at + 2 * width] = 0
    return sorted(kinks)


def _paired(kinks: list[Kink]) -> tuple[Pulse, ...]:
    """Takes the kinks two at a time for pulses, if each pair is about equal and opposite."""
    if len(kinks) % 2:
        return ()
    pairs = list(zip(kinks[::2], kinks[1::2], strict=True))
    if all(1 / _MOST_UNEQUAL < -on.bend / off.bend < _MOST_UNEQUAL for on, off in pairs):
        return tuple(Pulse(on.time, off.time) for on, off in pairs)
    return ()
