"""The paper's EPSPs as a family of protocols, and their features from averaged samples."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.features.bins import EDGES, binned, late_edges
from dendrotune.features.shape import features
from dendrotune.hardware import schedule
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.protocols import Protocol, Response, SpikeTrain

FAR_BEYOND_THE_ADC = 1e12
_MOST_LATE_BINS = 400
_SHORTEST_US = 10.0
_WIDEST_STEP_US = 20.0
"""Between the spike and the next sample."""


def epsp_protocols(
    inputs: Sequence[int], weights: Sequence[int], spikes: int, spacious: bool
) -> Iterator[Protocol]:
    """One measurement as the chip plays it. `weights` has each compartment's."""
    for run in schedule.runs(len(inputs), spikes, spacious):
        times = zip(inputs, run.spike_times.tolist(), strict=True)
        trains = tuple(SpikeTrain(site, tuple(own), weights[site]) for site, own in times)
        yield Protocol(run.duration, tuple(range(len(weights))), trains)


def average_epsps(played: Iterable[tuple[Protocol, Response]]) -> Floats:
    """The spike-triggered averages, as (compartment, input, time) on TIMES.

    One clipped trial clips its average, and so does a spike of the neuron.
    """
    sums, count = [], 0
    for protocol, response in played:
        trials = np.array([train.times for train in protocol.trains])[..., None] + TIMES
        read = response.voltages[0]
        voltages = np.where(np.abs(read) >= ADC_MAX, FAR_BEYOND_THE_ADC, read)
        for voltage, fired in zip(voltages, response.spikes[0], strict=True):
            voltage[np.searchsorted(response.times[:-1], fired)] = FAR_BEYOND_THE_ADC
        sums.append([np.interp(trials, response.times, x).sum(axis=1) for x in voltages])
        count += trials.shape[1]
    return np.asarray(np.sum(sums, axis=0) / count)


class SampledEpsps:
    """Reads EPSPs that were sampled at `times`, rest included. Its methods take (..., time)."""

    def __init__(self, times: object, rig: str) -> None:
        try:
            self.times: Floats = np.array(times, dtype=float)
        except (TypeError, ValueError):
            self.times = np.empty(0)
        if problem := _problem(self.times):
            raise InputError(f"the `times` of the back end {rig} {problem}")
        self.bins = int(np.isfinite(binned(self.times, self.times)).sum())
        """How many of the bins the times reach."""
        edges, end = late_edges(_MOST_LATE_BINS), self.times[-1]
        self.late_edges: Floats = np.r_[edges[edges < end], end]
        """The last bin ends with the samples. There is none unless they outlast the trace."""

    def peaks(self, samples: Floats, unbiased: bool) -> Floats:
        """Each trace's peak: infinite where it is clipped, and NaN where it lacks a sample."""
        heights = self._above_rest(samples)
        if unbiased:
            # Few bins leave noise little to pick from, and where there is no EPSP, it picks a
            # trough as often as a peak.
            bins = binned(self.times, heights)
            up, down = features(bins)["peak"], features(-bins)["peak"]
            peaks = np.where(up >= down, up, -down)
        else:
            peaks = heights[..., self.times >= 0].max(axis=-1)
        peaks[np.isnan(samples).any(axis=-1)] = np.nan
        peaks[(np.abs(samples) >= ADC_MAX).any(axis=-1)] = np.inf
        return np.asarray(peaks)

    def binned(self, samples: Floats, edges: Floats = EDGES) -> Floats:
        bins = binned(self.times, self._above_rest(samples), edges)
        bins[~(np.abs(samples) < ADC_MAX).all(axis=-1)] = np.nan
        return bins

    def drawn(self, samples: Floats) -> Traces:
        """(compartment, time) samples as traces to show. The average is a rig's only trial."""
        heights = self._above_rest(samples)
        averages = np.array([np.interp(TIMES, self.times, x, np.nan, np.nan) for x in heights])
        return Traces(averages, averages[:, None])

    def _above_rest(self, samples: Floats) -> Floats:
        finite = np.where(np.isfinite(samples), samples, 0)
        return np.asarray(finite - finite[..., self.times <= 0].mean(axis=-1, keepdims=True))


def _problem(times: Floats) -> str | None:
    """What is wrong with a rig's times, if anything."""
    if times.ndim != 1 or len(times) < 3 or not np.isfinite(times).all():
        return "must be a list of at least three finite numbers, in µs after the spike"
    if (np.diff(times) <= 0).any():
        return f"must ascend, but do not after {times[(np.diff(times) <= 0).argmax()]:g} µs"
    if times[0] > 0:
        return (
            f"start {times[0]:g} µs after the spike, so the rest is unknown. "
            "Count them from the spike, and include samples before it"
        )
    if times[-1] < _SHORTEST_US:
        return f"end at {times[-1]:g} µs, before an EPSP peaks. They are in µs of the chip's time"
    if (first := times[times > 0][0]) > _WIDEST_STEP_US:
        return f"skip the EPSP's first {first:g} µs. They are in µs of the chip's time"
    return None
