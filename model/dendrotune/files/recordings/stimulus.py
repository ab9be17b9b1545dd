"""Proposes the stimulus from the voltage alone, where only one reading fits it."""

from collections.abc import Sequence

import numpy as np

from dendrotune.errors import InputError, Question
from dendrotune.files.recordings import kinks
from dendrotune.files.recordings.averaging import Response, averaged, shared_span
from dendrotune.files.recordings.choices import Pulse, Span
from dendrotune.files.recordings.recording import Channel
from dendrotune.files.tables import epsp

_BRIEF_MS = 20.0
"""The response to a single pulse that is shorter looks much like an EPSP."""
_MOST_SAMPLES = 10_000_000
"""The samples that are averaged for a proposal. More would add little."""


def proposed(
    sites: Sequence[Channel], sweeps: Sequence[int], ignored: Sequence[Span]
) -> float | tuple[Pulse, ...]:
    """The time of a synaptic event, or pulses."""
    mean = _mean(sites, sweeps, ignored)
    trace = epsp.MeanTrace(sites[mean.largest].name, mean.times, mean.bridged(mean.largest))
    pairings = kinks.pulses_by_width(trace.times, trace.values)
    pulses = max(pairings, key=len, default=())
    if not (pairings and pairings[0]):
        onset = epsp.onset_of(trace)
        try:
            epsp.check_epsp(trace, onset)
        except InputError as error:
            if not pulses:
                raise _question(f"No stimulus is evident: {error.reason}.", None) from None
        else:
            # Whoever gave a table negative times has counted them from the event.
            is_counted = trace.times[0] < 0 and abs(onset) < epsp.course(trace, onset).peak / 2
            return 0.0 if is_counted else round(onset, 2)
    if len(pulses) == 1 and pulses[0].end_ms - pulses[0].start_ms < _BRIEF_MS:
        raise _question(f"This could be a pulse from {pulses[0]}, or an EPSP.", pulses[0])
    return pulses


def _mean(sites: Sequence[Channel], sweeps: Sequence[int], ignored: Sequence[Span]) -> Response:
    """Averages the sweeps, turning over those that mirror the largest, as they would cancel."""
    main = max(sites, key=lambda site: site.extremes[1] - site.extremes[0])
    some = sweeps[:: 1 + len(sweeps) * main.signals[sweeps[0]].length // _MOST_SAMPLES]
    blocks = min(len(main.envelopes[sweep].lows) for sweep in some)
    envelopes = (main.envelopes[sweep] for sweep in some)
    courses = np.nan_to_num([(each.lows + each.highs)[:blocks] for each in envelopes])
    courses -= courses.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(courses, axis=1)
    is_mirrored = courses @ courses[sizes.argmax()] < -0.5 * sizes * sizes.max()
    weights = dict(zip(some, np.where(is_mirrored, -1, 1) / len(some), strict=True))
    whole = shared_span(sites, some)
    return averaged(sites, weights, whole, whole, ignored)


def _question(finding: str, example: Pulse | None) -> Question:
    start, end = (f"{x:g}" for x in (example or Pulse(100, 500)).span)
    return Question(
        f"{finding} Mark a synaptic event or the pulses of current.",
        f"--event {start} or --pulse {start}:{end}",
        f"event_ms = {start} or pulses = [[{start}, {end}]]",
    )
