"""Infers the stimulus from the voltage, for a recording without a channel of current.

Each edge of a square pulse puts a kink in the voltage, and the kinks of one pulse add up to 0. A
stimulus is proposed only where a single interpretation fits.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy  # It loads ndimage only on first use, which spares the window's start 0.4 s.

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError, Question
from dendrotune.targets.recordings import spikes
from dendrotune.targets.recordings.averaging import Response, averaged, shared_span
from dendrotune.targets.recordings.choices import Pulse, Span
from dendrotune.targets.recordings.recording import Channel
from dendrotune.targets.tables import epsp
from dendrotune.targets.tables.epsp import SD_PER_MAD
from dendrotune.text import listed

_WIDTHS_MS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_CLEAR = 8
"""How sharp a kink must be, in SDs of the noise."""

_BRIEF_MS = 20.0
"""The response to a single pulse that is shorter looks much like an EPSP."""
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


class Kink(NamedTuple):
    """A sudden change of the voltages' slopes."""

    time: float
    bends: Floats


class Candidate(NamedTuple):
    """The pulses that are detected at one width of smoothing."""

    pulses: tuple[Pulse, ...]
    strays: int
    """How many kinks belong to no pulse."""
    lone: tuple[float, ...]
    """The times of those strays whose deflection lasts."""


def pulse_candidates(times: Floats, voltages: Floats) -> list[Candidate]:
    """Detects pulses in (trace, time) at each smoothing that shows clear kinks, finest first."""
    step = times[1] - times[0]
    voltages = np.array([_without_artefacts(each, round(_BLIP_MS / step)) for each in voltages])
    widths = sorted({max(2, round(width / step)) for width in _WIDTHS_MS})
    found = (_kinks(times, voltages, width) for width in widths if 8 * width < len(times))
    return [_pulses_of_kinks(kinks, times, voltages) for kinks in found if kinks]


def missing_edge(
    times: Floats, voltages: Floats, pulses: tuple[Pulse, ...], found: list[Candidate]
) -> float | None:
    """The time near which an edge may be missing from these pulses, if there is one."""
    edges = np.ravel([pulse.span for pulse in pulses])
    for time in (time for reading in found for time in reading.lone):
        if (np.abs(edges - time) > _LASTING_MS).all():
            return time
    return _unexplained(times, voltages, pulses)


def _unexplained(times: Floats, voltages: Floats, pulses: tuple[Pulse, ...]) -> float | None:
    """The time of a lasting deflection that neither the pulses nor a drift explain, if any.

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
    smooth = np.array([scipy.ndimage.median_filter(each, 2 * lasting + 1) for each in misses])
    moves = np.linalg.norm(smooth[:, 2 * lasting :] - smooth[:, : -2 * lasting], axis=0)
    least = _UNEXPLAINED_SHARE * np.ptp(voltages, axis=1).max()
    is_clear = moves.max() > max(least, 5 * SD_PER_MAD * np.median(moves))
    return float(times[moves.argmax() + lasting]) if is_clear else None


def _binned(values: Floats, block: int) -> Floats:
    whole = values[..., : values.shape[-1] // block * block]
    return np.asarray(whole.reshape(*values.shape[:-1], -1, block).mean(axis=-1))


def _without_artefacts(values: Floats, longest: int) -> Floats:
    """Bridges brief excursions that leave nothing behind. A pulse leaves a charge that decays."""
    smooth = scipy.ndimage.median_filter(values, 2 * longest + 1, mode="mirror")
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


def _pulses_of_kinks(kinks: list[Kink], times: Floats, voltages: Floats) -> Candidate:
    """Groups kinks whose changes of slope add up to zero into pulses, which may abut."""
    edges = [kink for k, kink in enumerate(kinks) if not _is_transient(kinks, k, times, voltages)]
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
    return Candidate(tuple(pulses[: limits.PULSES]), strays, tuple(lone))


def _is_transient(kinks: list[Kink], place: int, times: Floats, voltages: Floats) -> bool:
    """Whether a lone kink's deflection decays before the next kink, as an EPSP does."""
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
    """Proposes a stimulus from the sweeps without spikes, or else from the latest to fire."""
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
    mean, courses = _principal_components(sites, sweeps, window, ignored)
    trace = epsp.MeanTrace(sites[mean.largest].name, mean.times, mean.bridged(mean.largest))
    candidates = pulse_candidates(mean.times, courses)
    missing_edges = {
        x.pulses: missing_edge(mean.times, courses, x.pulses, candidates) for x in candidates
    }
    best = min(
        (each for each in candidates if each.pulses),
        key=lambda x: (missing_edges[x.pulses] is not None, -len(x.pulses)),
        default=None,
    )
    if best is None or candidates[0].strays:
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
    elif (time := missing_edges[pulses]) is not None:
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


def _principal_components(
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
