"""Combines sweeps whose pulses may differ in amplitude. A passive cell's responses add up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.recordings.averaging import deflection
from dendrotune.files.recordings.choices import Pulse, Span
from dendrotune.files.recordings.injected import LEAST_PA
from dendrotune.files.recordings.recording import Channel

_NOTABLE_SPREAD = 1.3
_CLEAR_MV = 1.0
_DEAD = 0.15
"""A sweep has no response if it shows less than this share of the expected one."""


class Combination(NamedTuple):
    """The weight of each sweep in the mean response, with a remark if they disagree."""

    weights: dict[int, float]
    pulses: tuple[Pulse, ...]
    """The pulses, with the amplitudes that they have in the weighted sum."""
    remark: str


def unresponsive(
    sites: Sequence[Channel],
    current: Channel,
    sweeps: Sequence[int],
    pulses: Sequence[Pulse],
    baseline: Span,
) -> list[int]:
    """The sweeps whose current cannot have reached the cell, judged by the largest response."""
    pulse = pulses[_longest(pulses)]
    voltages = _largest_levels(sites, sweeps, pulse, baseline)
    amplitudes = _levels(current, sweeps, pulse, baseline)
    best = np.abs(voltages).argmax()
    if abs(amplitudes[best]) < LEAST_PA:
        return []
    expected = amplitudes * voltages[best] / amplitudes[best]
    is_dead = (np.abs(expected) > 4 * _CLEAR_MV) & (np.abs(voltages) < _DEAD * np.abs(expected))
    return [sweep for sweep, dead in zip(sweeps, is_dead, strict=True) if dead]


def combined(
    sites: Sequence[Channel],
    current: Channel | None,
    sweeps: Sequence[int],
    pulses: Sequence[Pulse],
    baseline: Span,
) -> Combination:
    """Weights the sweeps. With a channel of current, each counts by its amplitude."""
    longest = _longest(pulses)
    voltages = _largest_levels(sites, sweeps, pulses[longest], baseline)
    if current is None:
        return _equally(sweeps, pulses, voltages)
    amplitudes = np.array([_levels(current, sweeps, pulse, baseline) for pulse in pulses])
    for pulse, own in zip(pulses, amplitudes, strict=True):
        if np.abs(own).max() < LEAST_PA:
            raise InputError(f"{current.name!r} has no current from {pulse}", "pulses")
    main = amplitudes[longest]
    weights = main / np.abs(main).sum() * np.sign(main[np.abs(main).argmax()])
    is_clear = (np.abs(voltages) > _CLEAR_MV) & (np.abs(main) > LEAST_PA)
    megohms = 1000 * voltages[is_clear] / main[is_clear]
    remark = ""
    if len(megohms) and megohms.max() > _NOTABLE_SPREAD * megohms.min():
        remark = (
            f"The sweeps give {megohms.min():.3g} to {megohms.max():.3g} MΩ, so the cell is not "
            "quite passive, and the largest steps count most."
        )
    means = (amplitudes @ weights).tolist()
    scaled = tuple(x._replace(amplitude_pa=mean) for x, mean in zip(pulses, means, strict=True))
    return Combination(dict(zip(sweeps, weights, strict=True)), scaled, remark)


def _equally(sweeps: Sequence[int], pulses: Sequence[Pulse], voltages: Floats) -> Combination:
    """Gives all sweeps one weight, with the sign of their response if both signs occur."""
    has_both_signs = voltages.min() < -_CLEAR_MV and voltages.max() > _CLEAR_MV
    weights = (np.sign(voltages) if has_both_signs else np.ones(len(sweeps))) / len(sweeps)
    remark = ""
    if np.ptp(voltages) > max(_CLEAR_MV, np.abs(voltages).max() / 2):
        remark = (
            f"The sweeps' responses range from {voltages.min():.3g} to {voltages.max():.3g} "
            "mV, so an amplitude stands for the mean of their sizes."
        )
    return Combination(dict(zip(sweeps, weights, strict=True)), tuple(pulses), remark)


def _longest(pulses: Sequence[Pulse]) -> int:
    return int(np.argmax([pulse.end_ms - pulse.start_ms for pulse in pulses]))


def _levels(channel: Channel, sweeps: Sequence[int], pulse: Pulse, baseline: Span) -> Floats:
    return np.array([deflection(channel, sweep, pulse.span, baseline) for sweep in sweeps])


def _largest_levels(
    sites: Sequence[Channel], sweeps: Sequence[int], pulse: Pulse, baseline: Span
) -> Floats:
    """Each sweep's deflection during the pulse, at the site that responds most."""
    levels = [_levels(site, sweeps, pulse, baseline) for site in sites]
    return levels[int(np.linalg.norm(levels, axis=1).argmax())]
