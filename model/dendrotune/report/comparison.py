"""What a run has found beside what is wanted, at any moment from before its start."""

from typing import Literal, NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.paper_terms import Length
from dendrotune.objectives.trace_terms import Traces
from dendrotune.observe.observation import TRACE
from dendrotune.report.responses import Responses, target_responses, winner_responses
from dendrotune.results import Run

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
    def is_empty(self) -> bool:
        return not np.isfinite([self.found.peaks, self.wanted.peaks]).any()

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
