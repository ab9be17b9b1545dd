"""A neuron's EPSPs and its target's, both in ADC steps and µs, with their features."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, from_table
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES
from dendrotune.features.shape import FEATURES, Feature, features
from dendrotune.objectives.goal import readout_gains
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import TRACE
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
    return site if site in inputs else inputs[0]


def winner_responses(run: Run, step: int = -1) -> Responses | None:
    """The winner's EPSPs at that step. At the last, they are the validation's if there is one."""
    validation = run.validation if run.is_last_step(step) else None
    source = validation or run.estimate_at(step)
    if source is None:
        return None
    traces = None if source.traces is None else from_table(source.traces)
    read = Responses(run.experiment.inputs, from_table(source.amplitudes), traces)
    return read.on_membrane(run.experiment)


def estimated_overall(run: Run, step: int = -1) -> Overall | None:
    """The search's own figure for its winner against the user's cell or recording."""
    best, score = run.estimate_at(step), run.score_at(step)
    if best is None or score is None or model_error(run.experiment) is None:
        return None
    objective = Objective(run.experiment, with_features=False)
    traces = None if best.traces is None else from_table(best.traces)
    return overall_error(objective, from_table(best.amplitudes), traces, score)


def brought(experiment: Experiment) -> tuple[Floats | None, Floats | None]:
    """The peaks and traces that the user brought, in their own unit and for every input."""
    if cell := experiment.target.detailed_cell:
        return cell.peaks, cell.binned(experiment.speed_up)
    return experiment.wanted.amplitudes, experiment.wanted.traces


def target_responses(experiment: Experiment, found: Responses) -> Responses:
    """The target's EPSPs for the inputs of `found`.

    A shape is scaled to what was found, as its objective compares it. A reduced model gives way to
    its cell.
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
