"""What an oscilloscope reads from a recording: each EPSP's shape, and voltages at given times."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.features.bins import binned
from dendrotune.features.shape import Feature, smooth
from dendrotune.objectives.goal import readout_gains
from dendrotune.observe.traces import SPIKE_SAMPLE, TIMES
from dendrotune.report.responses import Responses, target_features, target_under
from dendrotune.results import Recording

Reading = Literal["peak", "rise_time", "half_width", "delay"]
"""The delay is that of the peak behind the peak at the input."""
READINGS: tuple[Reading, ...] = get_args(Reading)
_CLEAR_OF_NOISE = 3
"""In standard deviations of the baseline. The times of a smaller EPSP are those of the noise."""


class Interval(NamedTuple):
    """Where on a trace a time was read: from one point to another, each as (µs, ADC steps)."""

    reading: Reading
    start: tuple[float, float]
    end: tuple[float, float]


@dataclass(frozen=True)
class Shapes:
    """The readings of a recording's EPSPs, beside those of the target.

    In µs and ADC steps, for each compartment, with NaN for what is not known.

    Recording and target are read in the same way, from the smoothest curve through their bins.
    """

    recording: Recording
    found: dict[Reading, Floats]
    wanted: dict[Reading, Floats]
    _peak_times: Floats
    _curves: tuple[Floats, Floats] | None
    _target: tuple[Floats, Floats] | None

    @classmethod
    def of(cls, recording: Recording) -> Self:
        assert recording.amplitudes is not None
        experiment, traces = recording.experiment, recording.traces
        site, peaks = experiment.neuron.input_site, recording.amplitudes[:, None]
        bins = None
        if traces is not None:
            bins = binned(TIMES, traces.averages)
            noise = np.nanstd(traces.averages[:, :SPIKE_SAMPLE], axis=1)
            is_clear = np.nan_to_num(bins).max(axis=1) > _CLEAR_OF_NOISE * noise
            bins = np.where(is_clear[:, None], bins, np.nan)
        responses = Responses((site,), peaks, None if bins is None else bins[:, None])
        found, target = responses.features(), target_under(recording)
        own = tuple(each for each in experiment.target.features if each.input == site)
        asked = experiment.model_copy(
            update={"target": experiment.target.model_copy(update={"features": own})}
        )
        wanted = target_features(asked, responses.on_membrane(experiment))
        wanted["peak"] *= readout_gains(experiment)[:, None]
        return cls(
            recording,
            _readings(found, site),
            _readings(wanted, site),
            found["time_to_peak"][:, 0],
            None if bins is None else smooth(bins),
            None if target is None else smooth(target),
        )

    @property
    def has_target(self) -> bool:
        return any(np.isfinite(each).any() for each in self.wanted.values())

    def voltages_at(self, time: float) -> Floats:
        """Each compartment's voltage at the sample that is nearest to that time."""
        if (traces := self.recording.traces) is None or not TIMES[0] <= time <= TIMES[-1]:
            return np.full(len(self._peak_times), np.nan)
        return traces.averages[:, np.abs(TIMES - time).argmin()]

    def wanted_at(self, compartment: int, time: float) -> float:
        """The target's voltage at that time, or NaN where it has none."""
        if self._target is None:
            return np.nan
        times, curves = self._target
        return float(np.interp(time, times, curves[compartment], left=np.nan, right=np.nan))

    def intervals(self, compartment: int) -> list[Interval]:
        """Where this compartment's rise time, half-width and delay lie on its trace."""
        if self._curves is None or not np.isfinite(self._peak_times[compartment]):
            return []
        times, curve = self._curves[0], self._curves[1][compartment]
        top = int(curve.argmax())

        def point(time: float) -> tuple[float, float]:
            return float(time), float(np.interp(time, times, curve))

        def rising(share: float) -> float:
            last = int(np.flatnonzero(curve[:top] < share * curve[top]).max(initial=0))
            pair = slice(last, last + 2)
            return float(np.interp(share * curve[top], curve[pair], times[pair]))

        starts: dict[Reading, float] = {
            "rise_time": rising(0.1),
            "half_width": rising(0.5),
            "delay": self._peak_times[self.recording.experiment.neuron.input_site],
        }
        found = []
        for reading, start in starts.items():
            if np.isfinite(length := self.found[reading][compartment]) and length != 0:
                first, last = point(start), point(start + length)
                if reading == "half_width":
                    last = last[0], first[1]
                elif reading == "delay":
                    first = first[0], last[1]
                found.append(Interval(reading, first, last))
        return found


def _readings(features: dict[Feature, Floats], site: int) -> dict[Reading, Floats]:
    peak_times = features["time_to_peak"][:, 0]
    return {
        "peak": features["peak"][:, 0],
        "rise_time": features["rise_time"][:, 0],
        "half_width": features["half_width"][:, 0],
        "delay": peak_times - peak_times[site],
    }
