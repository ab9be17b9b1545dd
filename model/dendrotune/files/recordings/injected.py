"""Reads square pulses from a channel of current."""

from collections.abc import Sequence

import numpy as np

from dendrotune import limits
from dendrotune.files.recordings.choices import Pulse
from dendrotune.files.recordings.recording import Channel
from dendrotune.files.recordings.signal import Signal

LEAST_PA = 0.1
_CLEAR = 8
"""How large a pulse must be, in SDs of the noise."""
_SAME_MS = 0.3
_REST_MS = 5.0
_RIPPLE = 0.1


def shared_pulses(
    current: Channel, sweeps: Sequence[int], marked: Sequence[Pulse]
) -> tuple[tuple[Pulse, ...], dict[int, str]]:
    """The pulses nearest to those marked, or else those of most sweeps.

    The sweeps that have other pulses, or none, come second, each with its cause.
    """
    protocols: list[tuple[list[Pulse], list[int]]] = []
    causes = {}
    for sweep in sweeps:
        pulses = _pulses(current.signals[sweep]) if sweep in current.signals else []
        if not pulses:
            causes[sweep] = "no square pulse of current"
            continue
        for known, members in protocols:
            if _coincide(known, pulses):
                members.append(sweep)
                break
        else:
            protocols.append((pulses, [sweep]))
    if not protocols:
        return (), {}
    pulses, chosen = max(protocols, key=lambda x: (-_distance(x[0], marked), len(x[1])))
    return tuple(pulses), dict.fromkeys(set(sweeps) - set(chosen), "other pulses") | causes


def _distance(pulses: Sequence[Pulse], marked: Sequence[Pulse]) -> float:
    return sum(
        min(abs(a.start_ms - b.start_ms) + abs(a.end_ms - b.end_ms) for a in pulses) for b in marked
    )


def _coincide(first: list[Pulse], second: list[Pulse]) -> bool:
    return len(first) == len(second) and all(
        abs(a.start_ms - b.start_ms) <= _SAME_MS and abs(a.end_ms - b.end_ms) <= _SAME_MS
        for a, b in zip(first, second, strict=True)
    )


def _pulses(signal: Signal) -> list[Pulse]:
    """The square pulses in a sweep. A ramp, noise or any other shape gives an empty list."""
    if signal.length > limits.AVERAGED_SAMPLES:
        return []
    values = np.nan_to_num(signal.values(0, signal.length))
    resting_samples = min(len(values) // 200, round(_REST_MS / signal.step_ms))
    at_rest = values[: max(limits.FEWEST_SAMPLES, resting_samples)]
    sizes = np.abs(values - np.median(at_rest))
    noise = at_rest.std()
    is_on = sizes > max(_CLEAR * noise, 0.02 * sizes.max(), LEAST_PA)
    runs = np.flatnonzero(np.diff(is_on, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] > 2]
    if len(runs) > limits.PULSES:
        return []
    pulses = []
    for first, end in runs:
        run = sizes[first:end]
        low, level, high = np.percentile(run[:: 1 + len(run) // 2000], [25, 50, 75])
        if high - low > _RIPPLE * level + 2 * noise:
            return []
        on = first + np.flatnonzero(run > level / 2)
        pulses.append(Pulse(*(round(signal.time_of(int(x)), 4) for x in (on[0], on[-1] + 1))))
    return pulses
