"""What an experimenter reads off the response to a step, without any model of the cell."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.targets.recordings.averaging import Response
from dendrotune.targets.recordings.choices import Pulse

_STEADY_SHARE = 0.1
"""The end of the step, over which the steady state is averaged."""
_PARTS = 40
_NEAR_THE_PEAK = 0.98
_ELECTRODE_MS = 1.0


class StepFeatures(NamedTuple):
    """Of the longest pulse that begins within the sweep, or else of a pulse's end, at the input."""

    rest_mv: float
    steady_mv: float
    """Above the level before the step."""
    resistance_mohm: float | None
    """In the steady state; None if the current is not known."""
    tau_ms: float
    """Of one exponential, fitted from the onset to the peak."""
    sag: float
    """The share of the peak that is lost by the end of the step."""
    jump: float
    """The share of the peak that is reached within a ms, or within a few samples."""
    ratios: Floats
    """Each site's steady state over that at the input."""

    @classmethod
    def of(cls, response: Response, pulses: Sequence[Pulse], site: int) -> Self:
        steps = [pulse for pulse in pulses if pulse.start_ms > response.times[0]]
        release = Pulse(pulses[0].end_ms, float(response.times[-1]), 0.0)
        pulse = max(steps or [release], key=lambda x: int(response.within(x.span).sum()))
        during = response.within(pulse.span)
        times, voltages = response.times[during] - pulse.start_ms, response.voltages[:, during]
        before, amplitude = np.zeros(len(voltages)), pulse.amplitude_pa
        for earlier in pulses:
            if abs(earlier.end_ms - pulse.start_ms) < response.step:
                before = _steady(response.voltages[:, response.within(earlier.span)])
                if amplitude is not None:
                    amplitude = amplitude - earlier.amplitude_pa if earlier.amplitude_pa else None
        steady = _steady(voltages) - before
        # A running median, since the extreme of the samples would be that of the noise.
        own = (voltages[site] - before[site]) * np.sign(steady[site])
        parts = np.array_split(own, min(_PARTS, len(own)))
        levels = np.array([np.median(part) for part in parts])
        peak = max(float(levels.max()), 1e-12)
        rising = sum(map(len, parts[: 1 + int(np.argmax(levels >= _NEAR_THE_PEAK * peak))]))
        return cls(
            rest_mv=float(response.rest_mv[site]),
            steady_mv=float(steady[site]),
            resistance_mohm=float(1000 * steady[site] / amplitude) if amplitude else None,
            tau_ms=_time_constant(times[:rising], own[:rising], response.step),
            sag=max(0.0, 1 - abs(float(steady[site])) / peak),
            jump=float(np.median(own[: max(3, round(2 * _ELECTRODE_MS / response.step))]) / peak),
            ratios=steady / (steady[site] or np.nan),
        )


def _steady(voltages: Floats) -> Floats:
    last = max(1, round(_STEADY_SHARE * voltages.shape[1]))
    return np.asarray(voltages[:, -last:].mean(axis=1))


def _time_constant(times: Floats, values: Floats, step: float) -> float:
    """That of the best A + B exp(-t / τ), once the electrode has settled."""
    kept = np.flatnonzero(times >= min(_ELECTRODE_MS, times[-1] / 4))
    kept = kept[:: 1 + len(kept) // 500]
    taus = np.geomspace(step / 2, 5 * max(times[-1], step), 400)
    shapes = np.exp(-times[kept] / taus[:, None])
    shapes -= shapes.mean(axis=1, keepdims=True)
    fits = (shapes @ values[kept]) ** 2 / (shapes**2).sum(axis=1).clip(1e-12)
    return float(taus[fits.argmax()])
