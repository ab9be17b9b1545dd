"""Combines sweeps whose pulses may differ in amplitude. A passive cell's responses add up."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.targets.recordings.averaging import level
from dendrotune.targets.recordings.choices import Pulse, Span
from dendrotune.targets.recordings.injected import StepProtocol
from dendrotune.targets.recordings.levels import LEAST_PA
from dendrotune.targets.recordings.recording import Channel
from dendrotune.targets.tables.epsp import SD_PER_MAD

_CLEAR_MV = 1.0
_DEAD = 0.15
"""A sweep has no response if it shows less than this share of the expected one."""
_LINEAR_SHARE = 0.04
_LINEAR_SDS = 2
_CLEAR_SDS = 5
_MOST_WANDER_MV = 2.0
"""If the rest differs more between sweeps, the cell has changed, and that is not noise."""
_SAME_SIZE = 1.05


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
    """Weights the sweeps, of which each has its own baseline. Each counts by its current."""
    sweeps = np.array(list(baselines))
    plateaus, noise = _plateaus(sites, protocol.step, baselines)
    if protocol.amplitudes is None:
        return _equally(list(baselines), protocol.pulses, plateaus)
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
