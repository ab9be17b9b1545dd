"""Proposes the stimulus from the voltage alone, where only one reading fits it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError, Question
from dendrotune.targets.recordings import kinks, spikes
from dendrotune.targets.recordings.averaging import Response, averaged, shared_span
from dendrotune.targets.recordings.choices import Pulse, Span
from dendrotune.targets.recordings.recording import Channel
from dendrotune.targets.tables import epsp
from dendrotune.text import listed

_BRIEF_MS = 20.0
"""The response to a single pulse that is shorter looks much like an EPSP."""
_MOST_SAMPLES = 10_000_000
"""The samples that are averaged for a proposal. More would add little."""
_MOST_COURSES = 3
_NOTABLE_SHARE = 0.15
"""How large a further principal component of the sweeps must be, against the first."""
_LEAST_REST = 0.1
"""The rest before an EPSP must last this share of its time to peak."""
_ALL_SPIKE = (
    "Every sweep has spikes, and no stimulus is evident before them. "
    "A target needs responses below threshold, which may lie between the spikes."
)


class Proposal(NamedTuple):
    """A synaptic event or pulses. With a question, the user has to confirm or correct them."""

    event_ms: float | None = None
    pulses: tuple[Pulse, ...] = ()
    question: Question | None = None
    spiking: tuple[int, ...] = ()
    """The sweeps that have a spike."""
    until_ms: float = np.inf
    """Where a spike ended the search."""


def proposed(sites: Sequence[Channel], sweeps: Sequence[int], ignored: Sequence[Span]) -> Proposal:
    """Searches the sweeps without spikes, or else the one that is quiet for longest."""
    firsts = {k: [site.spike_in(k, ignored) for site in sites] for k in sweeps}
    quiet = {k: min((x for x in own if x is not None), default=np.inf) for k, own in firsts.items()}
    spiking = tuple(sweep for sweep, until in quiet.items() if until < np.inf)
    until = max(quiet.values())
    searched = [sweep for sweep in sweeps if quiet[sweep] == until]
    start, end = shared_span(sites, searched)
    window = start, min(end, until - spikes.APPROACH_MS)
    is_cut = until < np.inf
    is_too_brief = is_cut and window[1] - start < _BRIEF_MS
    proposal = None if is_too_brief else _in_window(sites, searched, window, ignored, is_cut)
    if proposal is None or (is_cut and proposal.question and not proposal.pulses):
        proposal = Proposal(question=question(_ALL_SPIKE))
    return proposal._replace(spiking=spiking, until_ms=until - spikes.APPROACH_MS)


def _in_window(
    sites: Sequence[Channel],
    sweeps: Sequence[int],
    window: Span,
    ignored: Sequence[Span],
    ends_in_spike: bool,
) -> Proposal:
    mean, courses = _courses(sites, sweeps, window, ignored)
    trace = epsp.MeanTrace(sites[mean.largest].name, mean.times, mean.bridged(mean.largest))
    readings = kinks.readings(mean.times, courses)
    doubts = {x.pulses: kinks.doubt(mean.times, courses, x.pulses, readings) for x in readings}
    best = min(
        (each for each in readings if each.pulses),
        key=lambda x: (doubts[x.pulses] is not None, -len(x.pulses)),
        default=None,
    )
    if best is None or readings[0].strays:
        onset = epsp.onset_of(trace)
        try:
            epsp.check_epsp(trace, onset)
            _check_whole(trace, onset, ends_in_spike)
        except InputError as error:
            if best is None:
                return Proposal(question=question(f"No stimulus is evident: {error.reason}."))
        else:
            # Whoever gave a table negative times has counted them from the event.
            is_counted = trace.times[0] < 0 and abs(onset) < epsp.course(trace, onset).peak / 2
            return Proposal(event_ms=0.0 if is_counted else round(onset, 2))
    pulses = best.pulses
    if len(pulses) == 1 and pulses[0].end_ms - pulses[0].start_ms < _BRIEF_MS:
        finding = f"This could be a pulse from {pulses[0]}, or an EPSP."
    elif (time := doubts[pulses]) is not None:
        finding = (
            f"The voltage shows current from {listed(list(map(str, pulses)), 4)}, but it also "
            f"moves near {time:.0f} ms, so a step may be missing."
        )
    else:
        return Proposal(pulses=pulses)
    return Proposal(pulses=pulses, question=question(finding, pulses))


def _check_whole(trace: epsp.MeanTrace, onset: float, ends_in_spike: bool) -> None:
    """Refuses the settling at the start of a sweep, and the approach to a spike, as EPSPs."""
    course = epsp.course(trace, onset)
    if onset - trace.times[0] <= _LEAST_REST * (course.peak - onset):
        raise InputError(f"{trace.name} rises from its first samples on, without a baseline")
    if ends_in_spike and course.fallen >= trace.times[-1]:
        raise InputError(f"the rise of {trace.name} leads to a spike")


def _courses(
    sites: Sequence[Channel], sweeps: Sequence[int], window: Span, ignored: Sequence[Span]
) -> tuple[Response, Floats]:
    """The sweeps' first principal component, and all notable ones at the site that responds most.

    In a plain mean, the steps of a family would cancel.
    """
    main = max(sites, key=lambda site: site.extremes[1] - site.extremes[0])
    some = sweeps[:: 1 + len(sweeps) * main.signals[sweeps[0]].length // _MOST_SAMPLES]
    blocks = min(len(main.envelopes[sweep].lows) for sweep in some)
    envelopes = (main.envelopes[sweep] for sweep in some)
    outlines = np.nan_to_num([(each.lows + each.highs)[:blocks] for each in envelopes])
    outlines -= outlines.mean(axis=1, keepdims=True)
    mixes, sizes, _ = np.linalg.svd(outlines, full_matrices=False)
    count = min(_MOST_COURSES, int((sizes >= _NOTABLE_SHARE * sizes[0]).sum()))
    scale = np.abs(mixes[:, 0]).sum() * np.sign(mixes[np.abs(mixes[:, 0]).argmax(), 0])
    means = [
        averaged(sites, dict(zip(some, mix / scale, strict=True)), window, None, ignored)
        for mix in mixes.T[:count]
    ]
    return means[0], np.array([each.bridged(means[0].largest) for each in means])


def question(finding: str, pulses: Sequence[Pulse] = ()) -> Question:
    """Asks for the stimulus, with these pulses as the proposed answer."""
    spans = [[f"{x:g}" for x in pulse.span] for pulse in pulses or [Pulse(100, 500)]]
    typed = " ".join(f"--pulse {start}:{end}" for start, end in spans)
    written = f"pulses = [{', '.join(f'[{start}, {end}]' for start, end in spans)}]"
    if pulses and pulses[-1].end_ms - pulses[0].start_ms >= _BRIEF_MS:
        return Question(f"{finding} Confirm or correct the pulses.", typed, written)
    return Question(
        f"{finding} Mark a synaptic event or the pulses of current.",
        f"--event {spans[0][0]} or {typed}",
        f"event_ms = {spans[0][0]} or {written}",
    )
