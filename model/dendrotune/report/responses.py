"""A neuron's EPSPs beside its target's: their traces, features and shapes, in ADC steps and µs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from dendrotune.arrays import Floats, from_table
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel, RecordedResponse
from dendrotune.features.bins import EDGES, binned
from dendrotune.features.shape import FEATURES, Feature, features, smooth
from dendrotune.objectives.goal import readout_gains
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.paper_terms import Length
from dendrotune.objectives.trace_terms import Traces
from dendrotune.observe.observation import TRACE
from dendrotune.observe.traces import SPIKE_SAMPLE, TIMES
from dendrotune.results import Recording, Run
from dendrotune.validation.overall import Overall, model_error, overall_error

_FAINTEST_STEPS = 1.0
"""The times of a smaller EPSP are those of the noise."""


class Responses(NamedTuple):
    """The EPSPs of all compartments for some inputs."""

    inputs: tuple[int, ...]
    peaks: Floats
    """(compartment, input)"""
    traces: Floats | None = None
    """(compartment, input, bin)"""

    def on_membrane(self, experiment: Experiment) -> "Responses":
        """These readings, with the read-out gains taken out as the verdict takes them out."""
        return self._times(1 / readout_gains(experiment))

    def as_read(self, experiment: Experiment) -> "Responses":
        """These voltages of the membrane, as the read-out would show them."""
        return self._times(readout_gains(experiment))

    def _times(self, gains: Floats) -> "Responses":
        traces = None if self.traces is None else self.traces * gains[:, None, None]
        return Responses(self.inputs, self.peaks * gains[:, None], traces)

    def own_peak(self, site: int) -> float | None:
        """The EPSP at an input's own site, if there is such an input."""
        return float(self.peaks[site, self.inputs.index(site)]) if site in self.inputs else None

    def features(self) -> dict[Feature, Floats]:
        """Every feature as (compartment, input), with NaN for what is not known."""
        found = {name: np.full(self.peaks.shape, np.nan) for name in FEATURES}
        if self.traces is not None and np.isfinite(self.traces).any():
            is_clear = self.peaks >= _FAINTEST_STEPS
            timed = features(self.traces, extrapolate=True)
            # A guess far beyond the last bin would be no result.
            end = timed["time_to_peak"] + timed["decay"]
            for name in ("half_width", "decay"):
                timed[name] = np.where(end < 2 * EDGES[-1], timed[name], np.nan)
            is_clear &= ~(timed["time_to_peak"] > 0.98 * EDGES[-1])
            found = {name: np.where(is_clear, each, np.nan) for name, each in timed.items()}
        return found | {"peak": self.peaks.copy()}


def shown_input(experiment: Experiment) -> int:
    """The input site, unless the target has no EPSPs from there."""
    site, inputs = experiment.neuron.input_site, experiment.inputs
    return site if site in inputs or not inputs else inputs[0]


def compared_sites(experiment: Experiment) -> tuple[int, ...]:
    """The compartments that stand for a site of the target, which the hidden ones do not."""
    model = experiment.target.basis
    sites = model.sites if isinstance(model, CellModel) else None
    return sites or tuple(range(experiment.neuron.compartments))


def winner_responses(run: Run, step: int = -1) -> Responses | None:
    """The winner's EPSPs at that step. At the last, they are the validation's if there is one."""
    validation = run.validation if run.is_last_step(step) else None
    source = validation or run.estimate_at(step)
    if source is None or not run.experiment.inputs:
        return None
    traces = None if source.traces is None else from_table(source.traces)
    read = Responses(run.experiment.inputs, from_table(source.amplitudes), traces)
    return read.on_membrane(run.experiment)


def estimated_overall(run: Run, step: int = -1) -> Overall | None:
    """The search's estimate of its winner's error against the user's cell or recording."""
    best, score = run.estimate_at(step), run.score_at(step)
    if best is None or score is None or model_error(run.experiment) is None:
        return None
    objective = Objective(run.experiment, with_features=False)
    traces = None if best.traces is None else from_table(best.traces)
    return overall_error(objective, from_table(best.amplitudes), traces, score)


def brought(experiment: Experiment) -> tuple[Floats | None, Floats | None]:
    """The peaks and traces that the user supplied, in their own unit and for every input."""
    if isinstance(model := experiment.target.basis, CellModel) and model.cell:
        return model.cell_epsps(experiment.speed_up)
    return experiment.wanted.amplitudes, experiment.wanted.traces


def target_responses(experiment: Experiment, found: Responses) -> Responses:
    """The target's EPSPs for the inputs of `found`.

    A target that is only a shape is scaled to `found`, as its objective does. For a reduced model,
    these are the detailed cell's EPSPs.
    """
    inputs = list(found.inputs)
    peaks, traces = brought(experiment)
    if peaks is None:
        return Responses(found.inputs, np.full(found.peaks.shape, np.nan))
    gains = np.ones(len(inputs))
    if experiment.target.is_shape:
        site = experiment.neuron.input_site
        is_each_free = TRACE in experiment.target.aim.features or site not in inputs
        anchors = inputs if is_each_free else [site] * len(inputs)
        own = np.array([found.own_peak(each) for each in anchors], dtype=float)
        theirs = peaks[anchors, anchors]
        gains = own / np.where(theirs > 0, theirs, np.nan)
    traces = None if traces is None else traces[:, inputs] * gains[:, None]
    return Responses(found.inputs, peaks[:, inputs] * gains, traces)


def target_as_read(recording: Recording) -> Responses:
    """The target for the input of a recording, as that recording's read-out would show it."""
    assert recording.amplitudes is not None
    experiment = recording.experiment
    read = Responses((experiment.neuron.input_site,), recording.amplitudes[:, None])
    return target_responses(experiment, read.on_membrane(experiment)).as_read(experiment)


def target_under(recording: Recording) -> Floats | None:
    """The target's (compartment, bin) traces for the input of a recording, if it has any."""
    if recording.amplitudes is None:
        return None
    traces = target_as_read(recording).traces
    return traces[:, 0] if traces is not None and np.isfinite(traces).any() else None


def target_features(experiment: Experiment, found: Responses) -> dict[Feature, Floats]:
    """The features of the target's traces, and over them those that it asks for by name."""
    wanted = target_responses(experiment, found).features()
    for each in experiment.target.features:
        factor = 1000 / experiment.speed_up if each.time_unit == "ms" else 1.0
        if each.feature == "peak":
            h_00 = found.own_peak(experiment.neuron.input_site) or np.nan
            factor = h_00 / 100 if experiment.target.is_shape else 1.0
        wanted[each.feature][each.compartment, found.inputs.index(each.input)] = factor * each.value
    return wanted


Origin = Literal["nothing", "latest", "best", "validation"]


class Epsps(NamedTuple):
    """The EPSPs of one input, with NaN for what is not known."""

    peaks: Floats
    """(compartment,)"""
    traces: Floats | None = None
    """(compartment, bin)"""


class Comparison(NamedTuple):
    """The EPSPs that were found beside those that are wanted, in ADC steps.

    A shape with nothing found to scale it to is in % of the EPSP at the input.
    """

    origin: Origin
    """Where `found` comes from."""
    found: Epsps
    wanted: Epsps

    @property
    def has_traces(self) -> bool:
        return self.found.traces is not None or self.wanted.traces is not None


def latest_responses(run: Run) -> Responses | None:
    """The latest measurement of a run that is going on, if that has all its inputs."""
    if run.latest is None or not set(inputs := run.experiment.inputs) <= set(run.latest.inputs):
        return None
    latest = run.latest.at(inputs)
    peaks, traces = latest.peaks[-1], latest.features.get(TRACE)
    peaks = np.where(np.isinf(peaks), np.nan, peaks)
    read = Responses(inputs, peaks, None if traces is None else traces[-1])
    return read.on_membrane(run.experiment)


def found_peaks(run: Run, step: int = -1) -> Floats | None:
    """The winner's (compartment, input) peaks at that step, or else the latest measurement's."""
    found = winner_responses(run, step) or latest_responses(run)
    return found.peaks if found else None


def found_and_wanted(objective: Objective, peaks: Floats) -> tuple[Floats, Floats]:
    """The peaks and their target, both (compartment, input), as the objective compares them."""
    found = objective.attenuation.comparable(peaks, objective.inputs)
    if objective.term(Traces) and objective.attenuation.shape_only and np.isfinite(found).any():
        scaled = target_responses(objective.experiment, Responses(objective.inputs, found))
        return found, scaled.peaks
    wanted = objective.wanted_beside(peaks) if np.isfinite(peaks).any() else objective.amplitudes
    return found, np.full_like(found, np.nan) if wanted is None else wanted


def have_comparable_peaks(one: Experiment, other: Experiment) -> bool:
    """Whether both have the same compartments and inputs, and compare peaks in the same way."""
    return (
        (one.neuron.tree, one.inputs) == (other.neuron.tree, other.inputs)
        and one.target.is_shape == other.target.is_shape
        and one.target.aim.fits_length == other.target.aim.fits_length
    )


def comparison(run: Run, step: int, site: int) -> Comparison:
    """Compares the winner at that step with the target, for the input at `site`.

    The latest measurement stands in where there is no winner yet, or where only it has traces.
    """
    experiment, is_last = run.experiment, run.is_last_step(step)
    found, latest = winner_responses(run, step), latest_responses(run)
    origin: Origin = "validation" if is_last and run.validation else "best"
    if latest and (not found or (is_last and found.traces is None and latest.traces is not None)):
        found, origin = latest, "latest"
    if found is None:
        inputs, count = experiment.inputs, experiment.neuron.compartments
        unknown = Epsps(np.full(count, np.nan))
        in_percent = Responses(inputs, np.full((count, len(inputs)), 100.0))
        return Comparison("nothing", unknown, _at(target_responses(experiment, in_percent), site))
    wanted = _at(target_responses(experiment, found), site)
    if np.isnan(wanted.peaks).all() and not experiment.target.needs_measuring:
        wanted = Epsps(_peaks_of_a_length(experiment, found))
    return Comparison(origin, _at(found, site), wanted)


def _at(responses: Responses, site: int) -> Epsps:
    column = responses.inputs.index(site)
    traces = None if responses.traces is None else responses.traces[:, column]
    is_traced = traces is not None and np.isfinite(traces).any()
    return Epsps(responses.peaks[:, column], traces if is_traced else None)


def _peaks_of_a_length(experiment: Experiment, found: Responses) -> Floats:
    objective, own = Objective(experiment), found.own_peak(experiment.neuron.input_site)
    wanted = objective.wanted_beside(found.peaks) if objective.term(Length) else None
    if wanted is None or own is None:
        return np.full(len(found.peaks), np.nan)
    return wanted[:, 0] * (own / 100 if objective.attenuation.shape_only else 1)


def recorded_response(experiment: Experiment) -> RecordedResponse | None:
    model = experiment.target.basis
    recorded = model.recorded if isinstance(model, CellModel) else None
    sites = range(experiment.neuron.compartments)
    fits = (
        recorded and recorded.input in experiment.inputs and len(recorded.voltages_mv) <= len(sites)
    )
    return recorded if fits else None


def response_to_recorded_pulses(run: Run, step: int = -1) -> Floats | None:
    """What the winner gives for the pulses of its recording, in mV as (site, time).

    It follows from the measured EPSP h. In a linear neuron, a step gives h + (1 / τ_syn) ∫ h dt.
    """
    experiment, model = run.experiment, run.experiment.target.basis
    if not (isinstance(model, CellModel) and (recorded := recorded_response(experiment))):
        return None
    site, found = recorded.input, comparison(run, step, recorded.input).found
    peaks, traces = brought(experiment)
    if found.traces is None or peaks is None or traces is None:
        return None
    tau, sites = np.broadcast_to(model.tau_syn_ms, len(peaks))[site], len(recorded.voltages_mv)
    starts, ends, pa = np.array(recorded.pulses).T

    def for_each_pulse(epsps: Floats) -> Floats:
        """For 1 pA, as (site, time, pulse)."""
        times, h = smooth(epsps[:sites] / 1000)
        times, at = times * experiment.speed_up / 1000, np.array(recorded.times_ms)[:, None]
        steps = h + np.cumsum(h * np.gradient(times), axis=1) / tau
        return np.array(
            [np.interp(at - starts, times, x, 0) - np.interp(at - ends, times, x, 0) for x in steps]
        )

    if not pa.all():
        wanted = np.nan_to_num(for_each_pulse(traces[:, site])).reshape(-1, len(pa))
        pa = np.linalg.lstsq(wanted, np.ravel(recorded.voltages_mv))[0]
    return np.asarray(for_each_pulse(found.traces * peaks[site, site] / found.peaks[site]) @ pa)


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
