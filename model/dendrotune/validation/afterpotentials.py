"""Whether each response rises once and then fades, to the very end of what was recorded."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.features.bins import BINS, EDGES, late_edges
from dendrotune.observe.observation import LATE, TRACE, Observation

_HARMLESS_SHARE = 0.02
"""Of the highest peak that the input gives."""
_SURE_SES, _UNSURE_SES = 5.0, 4.0
"""Margins in standard errors. They are wide because hundreds of bins are tested."""
_DECAY_RATE_FACTOR = 2.0
"""By this factor a tail may fade more slowly, or faster, than it did in the last two bins."""
_DECAY_RATE_MARGIN = 0.005
"""Per µs. A response that has only just peaked will fade faster than it does yet."""


class Departure(NamedTuple):
    """The bin in which a response departs most from a passive decay."""

    is_sure: bool
    compartment: int
    input: int
    start_us: float
    end_us: float
    steps: float
    """Beyond what fading explains. It is negative for a hyperpolarisation."""

    def __str__(self) -> str:
        return (
            f"compartment {self.compartment} is {'de' if self.steps > 0 else 'hyper'}polarised "
            f"by {abs(self.steps):.2g} ADC steps more than the fading of input {self.input} "
            f"explains, from {self.start_us:.0f} to {self.end_us:.0f} µs"
        )


def departure(
    repeats: Observation, used: NDArray[np.bool_], is_spacious: bool, se_factor: float = 1
) -> Departure | None:
    """Finds an afterpotential in the repeats' traces and late bins, if there is one.

    Unless the inputs are far apart (`is_spacious`), a baseline may hold the previous EPSP's tail.
    """
    if TRACE not in repeats.features:
        return None
    bins = repeats.features[TRACE]
    if LATE in repeats.features:
        bins = np.concatenate([bins, repeats.features[LATE]], axis=-1)
    bins = np.where(used[..., None], bins, 0)
    is_there = np.asarray(np.isfinite(bins).all(axis=(1, 2)))
    reach = int(np.cumprod(is_there.sum(axis=0) > 1).sum())
    bins = bins[np.flatnonzero(is_there[:, :reach].all(axis=1))][..., :reach]
    if reach < 2 or len(bins) < 2:
        return None
    edges = np.r_[EDGES[:-1], late_edges(max(0, reach - BINS))][: reach + 1]
    mean, error = bins.mean(axis=0), se_factor * _standard_error(bins, used)
    harmless = _HARMLESS_SHARE * mean.max(axis=(0, 2))[:, None]
    lowest, highest = _envelope(mean, error, edges, is_spacious)
    off = mean - mean.clip(lowest, np.maximum(lowest, highest))
    for is_sure, margin in (
        (True, harmless + _SURE_SES * error),
        (False, np.maximum(harmless, _UNSURE_SES * error)),
    ):
        beyond = np.where(used[..., None], np.abs(off) - margin, 0)
        if beyond.max() > 1e-9:
            site, column, at = (int(x) for x in np.unravel_index(beyond.argmax(), beyond.shape))
            steps, (start, end) = float(off[site, column, at]), edges[at : at + 2]
            return Departure(is_sure, site, repeats.inputs[column], start, end, steps)
    return None


def _standard_error(bins: Floats, used: NDArray[np.bool_]) -> Floats:
    """For each compartment. Medians keep a bump that comes and goes from passing for noise."""
    sds = bins.std(axis=0, ddof=1)
    own = [np.median(x[inputs]) if inputs.any() else 0 for x, inputs in zip(sds, used, strict=True)]
    return np.asarray(np.maximum(own, np.median(sds[used]))[:, None, None] / np.sqrt(len(bins)))


def _envelope(
    mean: Floats, error: Floats, edges: Floats, is_spacious: bool
) -> tuple[Floats, Floats]:
    """The lowest and the highest that each (compartment, input, bin) can be on a passive cable."""
    places, centres = np.arange(mean.shape[-1]), (edges[1:] + edges[:-1]) / 2
    # Towards its peak a response only rises, and after it, it only falls.
    top = mean.argmax(axis=-1)[..., None]
    after = np.minimum.accumulate(np.where(places >= top, mean, np.inf), axis=-1)
    before = np.minimum.accumulate(np.where(places <= top, mean, np.inf)[..., ::-1], axis=-1)
    highest = np.maximum(np.minimum(after, before[..., ::-1]), 0) + 2 * error
    lowest = np.zeros_like(mean)
    if mean.shape[-1] > BINS:
        earlier, last = mean[..., BINS - 2, None], mean[..., BINS - 1, None]
        apart, later = centres[BINS - 1] - centres[BINS - 2], centres[BINS:] - centres[BINS - 1]
        doubt, tiny = 2 * error + 1e-9, 1e-9
        high, low = np.maximum(last, 0) + doubt, np.maximum(last - doubt, tiny)
        slowest = np.log(np.maximum(earlier - doubt, doubt) / high) / apart
        fastest = np.log(np.maximum(earlier + doubt, low) / low).max(axis=0) / apart
        slowest = np.where(slowest > 0, slowest / _DECAY_RATE_FACTOR, slowest)
        tail = high * np.exp(np.minimum(-slowest * later, 10))
        highest[..., BINS:] = np.minimum(highest[..., BINS:], tail)
        lowest[..., BINS:] = low * np.exp(
            -(_DECAY_RATE_FACTOR * fastest + _DECAY_RATE_MARGIN) * later
        )
    left_over = mean[..., -1 if is_spacious else min(BINS, len(places)) - 1]
    return lowest - _DECAY_RATE_FACTOR * left_over.max(axis=1).clip(0)[:, None, None], highest
