"""The mean response of the sweeps, above their baselines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.recordings.choices import Span, span_text
from dendrotune.targets.recordings.recording import Channel
from dendrotune.targets.recordings.signal import Signal
from dendrotune.targets.tables.epsp import SD_PER_MAD

_LEAST_SHARE = 0.1
"""The sweeps that stand in for others must carry this share of the mean."""
_BLIP_SDS = 5
_LEAST_BLIP_MV = 0.1


class Response(NamedTuple):
    """The mean voltage at each site, above its baseline."""

    times: Floats
    """Evenly spaced, in ms of the sweep."""
    voltages: Floats
    """(site, time)"""
    is_used: NDArray[np.bool_]
    """False within an artefact, or where spikes leave no sweep."""
    rest_mv: Floats
    """For each site, the median over the sweeps of its level in the baseline."""

    @property
    def step(self) -> float:
        return float(self.times[1] - self.times[0])

    @property
    def largest(self) -> int:
        """The site that responds most."""
        return int(np.mean(self.voltages[:, self.is_used] ** 2, axis=1).argmax())

    def within(self, span: Span) -> NDArray[np.bool_]:
        """Which samples lie in the span, and outside the artefacts."""
        return self.is_used & (self.times >= span[0]) & (self.times < span[1])

    def bridged(self, site: int) -> Floats:
        """The voltage at a site, with a straight line across each artefact."""
        known = self.times[self.is_used], self.voltages[site, self.is_used]
        return np.asarray(np.interp(self.times, *known))


def shared_span(sites: Sequence[Channel], sweeps: Sequence[int]) -> Span:
    """The span in ms that all of these sweeps cover."""
    signals = [site.signals[sweep] for site in sites for sweep in sweeps]
    return max(x.start_ms for x in signals), min(x.end_ms for x in signals)


def averaged(
    sites: Sequence[Channel],
    weights: Mapping[int, float],
    window: Span,
    baseline: Span | None,
    ignored: Sequence[Span],
    gaps: Mapping[int, Sequence[Span]] | None = None,
) -> Response:
    """The sum of the sweeps with these weights, over the part of `window` that all of them have.

    In a sweep's `gaps` the others stand in for it, as responses are proportional to weights.
    Without a baseline, the mean of the window is subtracted.
    """
    first = sites[0].signals[next(iter(weights))]
    start, end = shared_span(sites, list(weights))
    low = np.ceil((max(start, window[0]) - first.start_ms) / first.step_ms - 1e-6)
    high = np.floor((min(end, window[1]) - first.start_ms) / first.step_ms + 1e-6)
    if high - low >= limits.AVERAGED_SAMPLES:
        raise InputError(
            f"from baseline to response there are {high - low:,.0f} samples, and the limit is "
            f"{limits.AVERAGED_SAMPLES:,}; mark a stimulus, and a baseline close to it"
        )
    times = first.start_ms + first.step_ms * np.arange(low, high + 1)
    is_used = _outside(times, ignored)
    if is_used.sum() < limits.FEWEST_SAMPLES:
        raise InputError("the sweeps share too few samples outside the artefacts")
    response = Response(times, np.zeros((len(sites), len(times))), is_used, np.zeros(len(sites)))
    in_baseline = np.flatnonzero(response.within(baseline or window))
    some = in_baseline[:: 1 + len(in_baseline) // 200]
    kept = {k: _outside(times, spans) for k, spans in (gaps or {}).items() if k in weights}
    for place, site in enumerate(sites):
        levels = []
        for sweep, weight in weights.items():
            values = site.signals[sweep].at(times)
            resting = values[some[kept[sweep][some]] if sweep in kept else some]
            levels.append(resting := resting[np.isfinite(resting)])
            if kept and len(resting):
                values = np.where(kept.get(sweep, True), values - np.median(resting), 0)
            response.voltages[place] += weight * values
        known = np.concatenate(levels)
        response.rest_mv[place] = np.median(known) if len(known) else np.nan
    if kept:
        total = sum(weight**2 for weight in weights.values())
        share = 1 - sum(weights[sweep] ** 2 * ~own for sweep, own in kept.items()) / total
        is_used &= share > _LEAST_SHARE
        response.voltages[:] /= np.maximum(share, _LEAST_SHARE)
    is_used &= np.isfinite(response.voltages).all(axis=0)
    if not (at_rest := response.within(baseline or window)).any():
        raise InputError(f"{span_text(baseline or window)} holds no samples to use", "baseline_ms")
    if baseline:
        is_used[at_rest] = ~_blips(response.voltages[:, at_rest])
    response.voltages[:] -= response.voltages[:, at_rest & is_used].mean(axis=1, keepdims=True)
    return response


def _outside(times: Floats, spans: Sequence[Span]) -> NDArray[np.bool_]:
    is_outside = np.ones(len(times), dtype=bool)
    for start, end in spans:
        is_outside &= (times < start) | (times > end)
    return is_outside


def _blips(baseline: Floats) -> NDArray[np.bool_]:
    """Which samples leave the level and return to it. What does not return may be the response."""
    misses = np.abs(baseline - np.median(baseline, axis=1, keepdims=True))
    noise = SD_PER_MAD * np.quantile(misses, 0.6, axis=1, keepdims=True)
    is_off = (misses > np.maximum(_BLIP_SDS * noise, _LEAST_BLIP_MV)).any(axis=0)
    return np.asarray(is_off & ~np.logical_and.accumulate(is_off[::-1])[::-1])


def level(signal: Signal, span: Span) -> float:
    """The median in a span, which passes over edges and blips."""
    first, end = (round((time - signal.start_ms) / signal.step_ms) for time in span)
    first = min(max(first, 0), signal.length - 1)
    values = signal.values(first, min(max(end, first + 1), signal.length))
    some = np.sort(values[:: 1 + len(values) // 2000])
    return float(some[len(some) // 2])
