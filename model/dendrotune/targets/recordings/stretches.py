"""Which stretch of the sweeps is used: the baseline, the response, and what spikes take of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.recordings import spikes
from dendrotune.targets.recordings.choices import Choices, Pulse, Span, span_text
from dendrotune.targets.recordings.injected import StepProtocol
from dendrotune.targets.recordings.recording import Channel
from dendrotune.targets.recordings.selection import SPIKES

SPIKE_BEFORE = "no rest between a spike and the stimulus"
_BASELINE_MS = 100.0
_LEAST_BASELINE_MS = 10.0
_TAIL_MS = 500.0
_RESTING_SHARE = 0.25
"""The last part of a pause after a pulse, in which the cell is taken to be at rest."""
_LATE_SPIKE_MS = 2.0
"""A spike that a pulse has set off may peak so long after its end."""


class Stretch(NamedTuple):
    """The part of the sweeps that is averaged."""

    window: Span
    baseline: Span


class Quiet(NamedTuple):
    """What the spikes leave of the sweeps."""

    baselines: dict[int, Span]
    """For each sweep that can be used, the longest part of the baseline that is at rest."""
    gaps: dict[int, list[Span]]
    """The spikes in those sweeps, with their after-potentials."""
    left_out: dict[int, str]


def stretch_of(protocol: StepProtocol, whole: Span, choices: Choices) -> Stretch:
    """From the baseline until well after the stimulus, but never into another pulse."""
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
    """A spike in the step costs its sweep, and any other only its own stretch."""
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
    """The stretches that spikes take from the window, or None if the step has a spike."""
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
