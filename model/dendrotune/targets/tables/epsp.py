"""Finds the baseline and the EPSP in recorded traces, and says why there is none."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.targets.tables.headings import ADC_STEPS

_CLEAR = 6
"""How high an EPSP must be, in SDs of the noise."""
_NOISE_LEFT = 0.02
"""The noise that smoothing may leave, as a share of a trace's range."""
SD_PER_MAD = 1.48
_FEWEST_TO_FIT = 20
_LARGEST_MV = 70
_RESTS_BELOW_MV = -30


class NoEpsp(InputError):
    """The traces hold something else, which the reader of recordings may be able to use."""


class MeanTrace(NamedTuple):
    """The mean of the sweeps at one site, with the name that messages give it."""

    name: str
    times: Floats
    """Ascending."""
    values: Floats


class Course(NamedTuple):
    """The landmarks of a smoothed trace."""

    rise: Floats
    """Above the baseline."""
    noise: float
    onset: float
    peak: float
    fallen: float

    @property
    def height(self) -> float:
        return float(self.rise.max())

    @property
    def is_clear(self) -> bool:
        return self.height > _CLEAR * self.noise

    @property
    def is_inverted(self) -> bool:
        return bool(-self.rise.min() > max(_CLEAR * self.noise, 1.5 * self.height))


def averaged(name: str, sweeps: list[tuple[Floats, Floats]], unit: str) -> MeanTrace:
    """Averages sweeps over the span that they share. Each is checked, as a mean hides spikes."""
    tidy = []
    for times, values in sweeps:
        _check_level(name, values, unit)
        unique, index, counts = np.unique(times, return_inverse=True, return_counts=True)
        tidy.append((unique, np.bincount(index, values) / counts))
    first, last = max(times[0] for times, _ in tidy), min(times[-1] for times, _ in tidy)
    grid = tidy[0][0][(tidy[0][0] >= first) & (tidy[0][0] <= last)]
    if 4 * len(grid) < len(tidy[0][0]):
        raise InputError(f"the sweeps of {name} share too few times; count each from its spike")
    return MeanTrace(name, grid, np.mean([np.interp(grid, *each) for each in tidy], axis=0))


def baseline(trace: MeanTrace, start: float) -> float:
    before = trace.values[trace.times <= start]
    return float(before.mean() if len(before) else trace.values[0])


def course(trace: MeanTrace, start: float) -> Course:
    """Smooths a trace and finds its landmarks, with the baseline taken up to `start`."""
    times, values = trace.times, trace.values
    # Second differences see the noise, and hardly the EPSP.
    noise = SD_PER_MAD * np.median(np.abs(np.diff(values, 2))) / np.sqrt(6)
    needed = (noise / (_NOISE_LEFT * np.ptp(values) or 1)) ** 2
    half = round(min(needed, len(values) / 25) / 2)
    places = np.arange(len(values))
    low, high = (places - half).clip(0), (places + half + 1).clip(max=len(values))
    sums = np.r_[0, np.cumsum(values - baseline(trace, start))]
    rise = (sums[high] - sums[low]) / (high - low)
    top = int(rise.argmax())
    before = rise[times <= start]
    wander = SD_PER_MAD * np.median(np.abs(before - np.median(before))) if len(before) else 0
    noise = max(noise / np.sqrt(half + 1), wander, 1e-9 * np.abs(values).max())

    def rising(share: float) -> float:
        left = int(np.flatnonzero(rise[:top] < share * rise[top]).max(initial=0))
        return float(np.interp(share * rise[top], rise[left : left + 2], times[left : left + 2]))

    # The foot of the line through 10 and 30 % of the rise.
    onset = max(times[0], 1.5 * rising(0.1) - 0.5 * rising(0.3))
    fallen = times[top:][rise[top:] < rise[top] / np.e].min(initial=times[-1])
    return Course(rise, float(noise), float(onset), float(times[top]), float(fallen))


def onset_of(trace: MeanTrace) -> float:
    """Finds the onset by iteration, since it needs a baseline and the baseline an onset."""
    onset = float(trace.times[0])
    for _ in range(3):
        onset = course(trace, onset).onset
    first, second = trace.times[:2]
    return float(first) if onset < (first + second) / 2 else onset


def fitted_onset(trace: MeanTrace, start: float) -> float:
    """The onset of the difference of exponentials that fits the rise and the peak.

    A cell's EPSP often has a rounded foot, which the chip's lacks. Counted from that foot, the
    whole rise would come too late.
    """
    from scipy.optimize import least_squares

    found = course(trace, start)
    rise_time = found.peak - found.onset
    times = (trace.times - found.onset) / (rise_time or 1)
    near = (times > -0.5) & (times < 2)
    if near.sum() < _FEWEST_TO_FIT:
        return found.onset
    times, values = times[near], (trace.values[near] - baseline(trace, start)) / found.height

    def misfit(guess: Floats) -> Floats:
        onset, height, fast, slow = guess
        since = (times - onset).clip(0)
        return np.asarray(-height * np.expm1(-since / fast) * np.exp(-since / slow) - values)

    bounds = ([-0.5, 0, 0.01, 0.1], [0.5, 100, 100, 1000])
    onset = found.onset + rise_time * least_squares(misfit, [0, 1.3, 0.4, 4], bounds=bounds).x[0]
    return float(max(onset, trace.times[0]))


def standard_errors(times: Floats, values: Floats, edges: Floats) -> Floats:
    """The standard error of a trace's mean in each bin, from its baseline; 0 without one.

    Noise that is slower than a fifth of the baseline goes unseen, which errs on the strict side.
    """
    before = values[times < 0]
    if len(before) < _FEWEST_TO_FIT:
        return np.zeros(len(edges) - 1)

    def variance(samples: int) -> float:
        block = min(samples, len(before) // 5)
        means = before[len(before) % block :].reshape(-1, block).mean(axis=1)
        # Neighbours are compared by their median, so a drift or a blip widens nothing.
        steps = np.diff(means)
        spread = min(steps.std(ddof=1), SD_PER_MAD * np.median(np.abs(steps)))
        return float(spread**2 / 2 * block / samples)

    counts = np.diff(np.searchsorted(times, edges)).clip(1)
    return np.array([(variance(each) + variance(len(before))) ** 0.5 for each in counts])


def check_epsp(trace: MeanTrace, start: float) -> None:
    """Refuses the largest trace of an input unless it holds one passive EPSP."""
    name, times = trace.name, trace.times
    found = course(trace, start)
    mirrored = trace._replace(values=-trace.values)
    # Without negative times, an inverted trace shows its onset only in the mirror.
    mirror = course(mirrored, start if times[0] < 0 else onset_of(mirrored))
    if mirror.is_clear and mirror.height > 1.5 * found.height:
        raise NoEpsp(inverted(name))
    if not found.is_clear:
        raise InputError(f"{name} is flat: no EPSP stands out from the noise of its baseline")
    if found.onset < start - 0.25 * (found.peak - found.onset):
        raise InputError(f"the EPSP in {name} begins before time 0; count time from the spike")
    if found.fallen < times[-1] and found.fallen - found.peak < (found.peak - found.onset) / 2:
        raise NoEpsp(
            f"{name} falls faster than it rises, as after a spike or a current step; "
            "a target needs a passive EPSP"
        )
    regained = found.rise - np.minimum.accumulate(np.where(times > found.peak, found.rise, np.inf))
    lost = np.maximum.accumulate(found.rise) - found.rise
    swing = max(regained.max(), lost[times <= found.peak].max())
    if swing > max(0.25 * found.height, 1.5 * _CLEAR * found.noise):
        raise NoEpsp(f"{name} holds several events or an artefact; cut it to a single EPSP")


def inverted(name: str) -> str:
    return f"{name} is inverted: it goes down from its baseline, as an IPSP or a current does"


def _check_level(name: str, values: Floats, unit: str) -> None:
    """Refuses a sweep that has a spike, or that is clipped."""
    low, high = values.min(), values.max()
    if unit == "mV" and (high - low > _LARGEST_MV or (low < _RESTS_BELOW_MV and high > 0)):
        raise NoEpsp(
            f"{name} runs from {low:.4g} to {high:.4g} mV, so it has a spike or another unit; "
            "a target needs EPSPs below threshold"
        )
    if unit == ADC_STEPS and high >= ADC_MAX:
        raise InputError(
            f"{name} reaches {high:.4g}, and the ADC ends at {ADC_MAX} steps, so it is clipped "
            "or has another unit"
        )
