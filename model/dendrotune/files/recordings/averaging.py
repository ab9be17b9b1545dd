"""The mean response of the sweeps, above their baselines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.recordings.choices import Span, span_text
from dendrotune.files.recordings.recording import Channel


class Response(NamedTuple):
    """The mean voltage at each site, above its baseline."""

    times: Floats
    """Evenly spaced, in ms of the sweep."""
    voltages: Floats
    """(site, time)"""
    is_used: NDArray[np.bool_]
    """False within an artefact."""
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
    baseline: Span,
    ignored: Sequence[Span],
) -> Response:
    """The sum of the sweeps with these weights, over the part of `window` that all of them have."""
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
    is_used = np.ones(len(times), dtype=bool)
    for begin, finish in ignored:
        is_used &= (times < begin) | (times > finish)
    if is_used.sum() < limits.FEWEST_SAMPLES:
        raise InputError("the sweeps share too few samples outside the artefacts")
    response = Response(times, np.zeros((len(sites), len(times))), is_used, np.zeros(len(sites)))
    some = np.flatnonzero(response.within(baseline))
    some = some[:: 1 + len(some) // 200]
    for place, site in enumerate(sites):
        levels = []
        for sweep, weight in weights.items():
            values = site.signals[sweep].at(times)
            response.voltages[place] += weight * values
            levels.append(values[some])
        known = np.concatenate(levels)
        response.rest_mv[place] = np.median(known[np.isfinite(known)]) if len(some) else np.nan
    is_used &= np.isfinite(response.voltages).all(axis=0)
    if not (at_rest := response.within(baseline)).any():
        raise InputError(f"{span_text(baseline)} holds no samples to use", "baseline_ms")
    response.voltages[:] -= response.voltages[:, at_rest].mean(axis=1, keepdims=True)
    return response


def deflection(channel: Channel, sweep: int, during: Span, baseline: Span) -> float:
    """A sweep's median in one span above that in another. Medians pass over the edges."""
    signal = channel.signals[sweep]
    levels = []
    for span in (during, baseline):
        first, end = np.clip((np.array(span) - signal.start_ms) / signal.step_ms, 0, signal.length)
        first = min(round(first), signal.length - 1)
        values = signal.values(first, max(round(end), first + 1))
        levels.append(np.median(values[:: 1 + len(values) // 2000]))
    return float(np.nan_to_num(levels[0] - levels[1]))
