"""Averages sweeps: the baseline and response windows, less any spikes, and each sweep's weight."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.recordings import spikes
from dendrotune.targets.recordings.choices import Choices, Pulse, Span, span_text
from dendrotune.targets.recordings.current_steps import LEAST_PA, StepProtocol
from dendrotune.targets.recordings.recording import SPIKES, Channel
from dendrotune.targets.recordings.signal import Signal
from dendrotune.targets.tables.epsp import SD_PER_MAD

SPIKE_BEFORE = "no rest between a spike and the stimulus"
_BASELINE_MS = 100.0
_LEAST_BASELINE_MS = 10.0
_TAIL_MS = 500.0
_RESTING_SHARE = 0.25
"""The last part of a pause after a pulse, in which the cell is taken to be at rest."""

_LEAST_SHARE = 0.1
"""The sweeps that stand in for others must carry this share of the mean."""
_LATE_SPIKE_MS = 2.0
"""A spike that a pulse has set off may peak so long after its end."""
_BLIP_SDS = 5
_LEAST_BLIP_MV = 0.1
_CLEAR_MV = 1.0
_DEAD = 0.15
"""A sweep has no response if it shows less than this share of the expected one."""
_LINEAR_SHARE = 0.04
_LINEAR_SDS = 2
_CLEAR_SDS = 5
_MOST_WANDER_MV = 2.0
"""If the rest differs more between sweeps, the cell has changed, and that is not noise."""
_SAME_SIZE = 1.05


class Stretch(NamedTuple):
    """The part of the sweeps that is averaged."""

    window: Span
    baseline: Span


class Quiet(NamedTuple):
    """The parts of the sweeps that are free of spikes."""

    baselines: dict[int, Span]
    """For each sweep that can be used, the longest part of the baseline that is at rest."""
    gaps: dict[int, list[Span]]
    """The spikes in those sweeps, with their after-potentials."""
    left_out: dict[int, str]


def stretch_of(protocol: StepProtocol, whole: Span, choices: Choices) -> Stretch:
    """The analysis window: from the baseline to well after the stimulus, short of other pulses."""
    (onset, offset), (free_from, free_until) = protocol.span, protocol.free
    end = min(offset + _TAIL_MS, max(free_until, offset), whole[1])
    has_begun = onset <= whole[0] + 1e-3
    is_inside = onset < whole[1] and whole[0] < offset <= whole[1] + 1
    is_event = onset == offset
    if not is_inside or (has_begun and (is_event or end - offset < _LEAST_BASELINE_MS)):
        key = "event_ms" if is_event else "pulses"
        raise InputError(f"must lie within the sweeps, {span_text(whole)}, with a baseline", key)
    if has_begun:
        baseline = choices.baseline_ms or (end - _resting(end - offset), end)
        if baseline[0] < offset:
            raise InputError(f"must begin after the stimulus, at {offset:g} ms", "baseline_ms")
        return Stretch((whole[0], max(end, baseline[1])), baseline)
    start = max(whole[0], onset - _resting(onset - min(free_from, onset - 1)))
    baseline = choices.baseline_ms or (start, onset)
    if baseline[1] > onset:
        raise InputError(f"must end before the stimulus, at {onset:g} ms", "baseline_ms")
    return Stretch((baseline[0], end), baseline)


def _resting(pause: float) -> float:
    return min(_BASELINE_MS, _RESTING_SHARE * pause)


def firing_pulses(
    sites: Sequence[Channel], protocol: StepProtocol, ignored: Sequence[Span]
) -> list[Pulse]:
    """The pulses that fire the cell in a sweep whose step does not."""
    if len(protocol.pulses) == 1:
        return []
    fired: list[float] = []
    for sweep in protocol.amplitudes or ():
        if not fires_in(protocol.step, sites, sweep, ignored):
            fired += _spike_times(sites, sweep, ignored)
    return [x for x in protocol.pulses if any(_sets_off(x.span, time) for time in fired)]


def fires_in(step: Span, sites: Sequence[Channel], sweep: int, ignored: Sequence[Span]) -> bool:
    return any(_sets_off(step, time) for time in _spike_times(sites, sweep, ignored))


def _spike_times(sites: Sequence[Channel], sweep: int, ignored: Sequence[Span]) -> Iterator[float]:
    for site in sites:
        yield from spikes.spike_times(site.signals[sweep], site.envelopes[sweep], ignored)


def _sets_off(pulse: Span, spike_ms: float) -> bool:
    return pulse[0] <= spike_ms <= pulse[1] + _LATE_SPIKE_MS


def quiet_parts(
    sites: Sequence[Channel],
    sweeps: Sequence[int],
    protocol: StepProtocol,
    stretch: Stretch,
    ignored: Sequence[Span],
) -> Quiet:
    """Drops each sweep with a spike during the step, and masks the spikes of the others."""
    quiet = Quiet({}, {}, {})
    edges = np.ravel([pulse.span for pulse in protocol.pulses])
    for sweep in sweeps:
        gaps = _gaps(sites, sweep, protocol.step, edges, stretch.window, ignored)
        if gaps is None:
            quiet.left_out[sweep] = SPIKES
            continue
        start, end = _longest_part(stretch.baseline, gaps)
        is_short = end - start < min(_LEAST_BASELINE_MS, stretch.baseline[1] - stretch.baseline[0])
        if is_short or any(first < protocol.step[0] <= last for first, last in gaps):
            quiet.left_out[sweep] = SPIKE_BEFORE
            continue
        quiet.baselines[sweep] = start, end
        if gaps:
            quiet.gaps[sweep] = gaps
    return quiet


def _gaps(
    sites: Sequence[Channel],
    sweep: int,
    step: Span,
    edges: Floats,
    window: Span,
    ignored: Sequence[Span],
) -> list[Span] | None:
    """The spans that spikes mask in the window, or None if the step has a spike."""
    gaps: list[Span] = []
    for site in sites:
        signal, times = site.signals[sweep], []
        for time in spikes.spike_times(signal, site.envelopes[sweep], ignored):
            if _sets_off(step, time):
                return None
            if time < window[1] + spikes.APPROACH_MS:
                times.append(time)
        marks = np.r_[edges, np.subtract(times, spikes.APPROACH_MS), signal.end_ms]
        for time in times:
            end = spikes.recovery(signal, time, marks[marks > time].min(initial=signal.end_ms))
            if end > window[0]:
                gaps.append((time - spikes.APPROACH_MS, end))
    return _joined(gaps)


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _longest_part(span: Span, gaps: Sequence[Span]) -> Span:
    parts = np.r_[span[0], np.ravel(gaps), span[1]].clip(*span).reshape(-1, 2)
    start, end = parts[np.diff(parts).argmax()].tolist()
    return start, end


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
        is_used[at_rest] = ~_artefacts(response.voltages[:, at_rest])
    response.voltages[:] -= response.voltages[:, at_rest & is_used].mean(axis=1, keepdims=True)
    return response


def _outside(times: Floats, spans: Sequence[Span]) -> NDArray[np.bool_]:
    is_outside = np.ones(len(times), dtype=bool)
    for start, end in spans:
        is_outside &= (times < start) | (times > end)
    return is_outside


def _artefacts(baseline: Floats) -> NDArray[np.bool_]:
    """Marks the samples of brief artefacts, which leave the level and return to it."""
    misses = np.abs(baseline - np.median(baseline, axis=1, keepdims=True))
    noise = SD_PER_MAD * np.quantile(misses, 0.6, axis=1, keepdims=True)
    is_off = (misses > np.maximum(_BLIP_SDS * noise, _LEAST_BLIP_MV)).any(axis=0)
    return np.asarray(is_off & ~np.logical_and.accumulate(is_off[::-1])[::-1])


def level(signal: Signal, span: Span) -> float:
    """The median voltage in a span, which is robust to edges and brief artefacts."""
    first, end = (round((time - signal.start_ms) / signal.step_ms) for time in span)
    first = min(max(first, 0), signal.length - 1)
    values = signal.values(first, min(max(end, first + 1), signal.length))
    some = np.sort(values[:: 1 + len(values) // 2000])
    return float(some[len(some) // 2])


class Combination(NamedTuple):
    """The weight of each sweep in the mean response, with a remark if they disagree."""

    weights: dict[int, float]
    pulses: tuple[Pulse, ...]
    """The pulses, with the amplitudes that they have in the weighted sum."""
    left_out: dict[int, str]
    remark: str


def combined(
    sites: Sequence[Channel], protocol: StepProtocol, baselines: Mapping[int, Span]
) -> Combination:
    """Weights each sweep by its current, for the mean of the baseline-subtracted sweeps."""
    sweeps = np.array(list(baselines))
    plateaus, noise = _plateaus(sites, protocol.step, baselines)
    if protocol.amplitudes is None:
        return _equal_weights(list(baselines), protocol.pulses, plateaus)
    sizes = protocol.sizes(list(baselines))
    is_alive = sizes != 0
    best = np.abs(plateaus * is_alive).argmax()
    expected = np.abs(sizes * plateaus[best] / sizes[best])
    is_alive &= (expected < 4 * _CLEAR_MV) | (np.abs(plateaus) > _DEAD * expected)
    left_out = dict.fromkeys(sweeps[~is_alive].tolist(), "no response to the current")
    sweeps, sizes, plateaus = sweeps[is_alive], sizes[is_alive], plateaus[is_alive]
    is_near = np.abs(sizes) <= _linear_limit(sizes, plateaus, noise)
    left_out |= dict.fromkeys(sweeps[~is_near].tolist(), "beyond the linear range")
    remark = ""
    if not is_near.all():
        megohms = (1000 * plateaus / sizes)[np.abs(plateaus) >= min(noise, abs(plateaus).max())]
        remark = (
            f"The steps give {megohms.min():.0f} to {megohms.max():.0f} MΩ, so the cell is not "
            f"linear. Those nearest to rest are used, up to {abs(sizes[is_near]).max():.4g} pA."
        )
    used, sizes = sweeps[is_near].tolist(), sizes[is_near]
    weights = sizes / np.abs(sizes).sum() * np.sign(sizes[np.abs(sizes).argmax()])
    means = (weights @ np.array([protocol.amplitudes[sweep] for sweep in used])).tolist()
    pulses = tuple(
        pulse._replace(amplitude_pa=mean)
        for pulse, mean in zip(protocol.pulses, means, strict=True)
        if abs(mean) > LEAST_PA / 2
    )
    return Combination(dict(zip(used, weights, strict=True)), pulses, left_out, remark)


def _linear_limit(sizes: Floats, plateaus: Floats, noise: float) -> float:
    """The largest current up to which one resistance explains the plateaus, within their noise.

    It is at least so large that a response stands out.
    """
    ordered = np.sort(np.abs(sizes))
    ends = ordered[np.r_[ordered[1:] > _SAME_SIZE * ordered[:-1], True]]
    limit = ends[-1]
    for end in ends[::-1]:
        currents, voltages = sizes[np.abs(sizes) <= end], plateaus[np.abs(sizes) <= end]
        expected = currents * (currents @ voltages) / (currents @ currents)
        if np.abs(expected).max() < _CLEAR_SDS * noise:
            break
        limit = end
        allowed = np.hypot(_LINEAR_SDS * noise, _LINEAR_SHARE * expected)
        if np.sum((voltages - expected) ** 2 / allowed**2) <= len(currents) - 1:
            break
    return float(limit)


def _equal_weights(sweeps: Sequence[int], pulses: Sequence[Pulse], voltages: Floats) -> Combination:
    """Gives all sweeps one weight, with the sign of their response if both signs occur."""
    has_both_signs = voltages.min() < -_CLEAR_MV and voltages.max() > _CLEAR_MV
    weights = (np.sign(voltages) if has_both_signs else np.ones(len(sweeps))) / len(sweeps)
    remark = ""
    if np.ptp(voltages) > max(_CLEAR_MV, np.abs(voltages).max() / 2):
        remark = (
            f"The sweeps' responses range from {voltages.min():.3g} to {voltages.max():.3g} "
            "mV, so an amplitude stands for the mean of their sizes."
        )
    return Combination(dict(zip(sweeps, weights, strict=True)), tuple(pulses), {}, remark)


def _plateaus(
    sites: Sequence[Channel], step: Span, baselines: Mapping[int, Span]
) -> tuple[Floats, float]:
    """Each sweep's deflection late in the step at the site that responds most, and its noise.

    The noise is how far the rest wanders, within a baseline or from one sweep to the next.
    """
    late = (step[0] + step[1]) / 2, step[1]

    def measured(site: Channel, sweep: int) -> list[float]:
        start, end = baselines[sweep]
        spans = (start, (start + end) / 2), ((start + end) / 2, end), late
        return [level(site.signals[sweep], span) for span in spans]

    levels = np.array([[measured(site, sweep) for sweep in baselines] for site in sites])
    rests = levels[..., :2].mean(axis=2)
    plateaus = np.nan_to_num(levels[..., 2] - rests)
    site = np.linalg.norm(plateaus, axis=1).argmax()
    within = np.median(np.abs(np.nan_to_num(levels[site, :, 1] - levels[site, :, 0])))
    between = np.median(np.abs(np.nan_to_num(np.diff(rests[site])))) if len(baselines) > 1 else 0
    return plateaus[site], float(
        max(SD_PER_MAD * within, min(SD_PER_MAD * between, _MOST_WANDER_MV))
    )
