"""Whether a recording can be trusted. Voltages are in ADC steps, and times in µs."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.observe.traces import (
    BASELINE_US,
    SAMPLES_PER_US,
    SPIKE_SAMPLE,
    spike_triggered_average,
)

_LONGEST_GAP_US = 5.0
_ADC_RANGE = (0, 1023)
_USABLE_REST = (120, 600)
"""Assumed. In the BrainScaleS-2 demos, a calibrated circuit rests near 255, and no input drives it
below about 115. The upper end is a little above the range that calix treats as reliable."""
_DRIFT = 15.0
"""Assumed: about ten times the noise of a baseline."""
_LARGEST_TAIL = 0.8
"""The share of an EPSP that may be left at the end of its window."""
_TOP, _TOP_NOISES, _FLAT = 0.03, 8.0, 0.65
"""Four times as far below its peak, a round top is twice as wide, and a pointed one more than that.
These are the first depth, as a share of the height and in SDs, and the ratio of a flattened top."""


class Clipped(Exception):
    """A reading is out of range. The settings are to blame, so the connection stays."""


class BadTrace(Exception):
    """Samples are missing, which is all that shows of a lost link to the chip."""


def check_samples(compartment: int, times: Floats, start: float, stop: float) -> None:
    """Raises BadTrace unless the samples cover that time and a baseline, without a gap."""
    trace = f"the trace of compartment {compartment}"
    if len(times) < 2:
        raise BadTrace(f"{trace} is empty")
    first, last = times.min(), times.max()
    if first > start - BASELINE_US / 2 or last < stop:
        raise BadTrace(f"{trace} is short: {first:.0f} to {last:.0f} of {stop:.0f} µs")
    if (gap := np.diff(times).max()) > _LONGEST_GAP_US:
        raise BadTrace(f"{trace} has a gap of {gap:.0f} µs")


def check_trials(compartment: int, trials: Floats) -> None:
    """Raises Clipped unless one run's (input, spike, sample) trials are within range."""
    if problem := _rest_problem(trials) or _clipping(trials):
        raise Clipped(f"compartment {compartment} {problem}")


def check_rest(compartment: int, rest: float) -> None:
    if problem := _unusable_rest(rest):
        raise Clipped(f"compartment {compartment} {problem}")


def _unusable_rest(rest: float) -> str | None:
    lowest, highest = _USABLE_REST
    if lowest <= rest <= highest:
        return None
    return (
        f"rests at {rest:.0f} ADC steps, outside the usable {lowest} to {highest}; "
        "raise its leak, or check the calibration"
    )


def _rest_problem(trials: Floats) -> str | None:
    baselines = np.nanmean(trials[..., :SPIKE_SAMPLE], axis=-1)
    rest = baselines[0, 0]
    if problem := _unusable_rest(rest):
        return problem
    # From the second spike on, an input's baselines all hold the same tail of earlier EPSPs.
    drift = np.ptp(baselines[:, 1:], axis=1).max() if baselines.shape[1] > 1 else 0.0
    left = np.abs(np.nanmean(trials[..., -BASELINE_US * SAMPLES_PER_US // 2 :], axis=-1) - rest)
    if drift > _DRIFT or left.max() > max(_DRIFT, _LARGEST_TAIL * (np.nanmax(trials) - rest)):
        moved = max(drift, left.max())
        return f"floats: its rest moves by {moved:.0f} ADC steps within a run; raise its leak"
    return None


def _clipping(trials: Floats) -> str | None:
    advice = "lower the weight or the number of sources"
    if np.nanmin(trials) <= _ADC_RANGE[0] or np.nanmax(trials) >= _ADC_RANGE[1]:
        return f"is clipped by the ADC; {advice}"
    for average in spike_triggered_average(trials):
        if _has_flat_top(average):
            return f"is clipped: its EPSP levels off at {np.nanmax(average):.0f} steps; {advice}"
    return None


def _has_flat_top(average: Floats) -> bool:
    each_us = average.reshape(-1, SAMPLES_PER_US).mean(axis=1)
    baseline, epsp = (part[np.isfinite(part)] for part in np.split(each_us, [BASELINE_US]))
    # Differences over 10 µs see slow noise, but not the tail of an earlier EPSP.
    noise = np.std(baseline[10:] - baseline[:-10]) / np.sqrt(2)
    height = epsp.max()
    depth = max(_TOP * height, _TOP_NOISES * noise, 1.0)
    if 4 * depth > height / 2 or epsp[-1] > height - 4 * depth:
        return False
    fine = np.interp(np.arange(0, len(epsp), 0.05), np.arange(len(epsp)), epsp)
    return bool((fine > height - depth).sum() > _FLAT * (fine > height - 4 * depth).sum())
