"""Reads from a recording how the cell fired for its current, and makes an experiment of that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError, Question
from dendrotune.experiment import Experiment
from dendrotune.experiment.firing import Sweep
from dendrotune.targets.firing.point_neuron import STEP_MS, Passive, experiment_of, model_text
from dendrotune.targets.recordings.choices import Choices, Span, span_text
from dendrotune.targets.recordings.current_steps import Injected, StepProtocol
from dendrotune.targets.recordings.recording import (
    CellRecording,
    Channel,
    current_of,
    sites_of,
    unusable_sweeps,
)
from dendrotune.targets.recordings.signal import Signal
from dendrotune.targets.recordings.spikes import peak_times

_SHOWN_POINTS = 500
_FLUCTUATION, _CROSSINGS = 0.04, 12
"""A current fluctuates if it crosses its median so often, by this share of its range."""
_LEAST_COINCIDENCE = 0.3
_LEAST_REPEATABILITY = 0.6
"""A model need not beat the cell's own repeats, but an erratic cell excuses no more than this."""
_UPSTROKE_MS = 0.5
"""A spike that peaks so soon after the step has begun during it."""
_BASELINE_MS = 100.0
_SAME_SHARE = 0.01
"""Currents that differ by less than this share of the largest are the same."""


@dataclass(frozen=True)
class Spiking(ABC):
    """What a recording says of a cell's firing, before anything is fitted."""

    choices: Choices
    taken: dict[str, Any]
    """The choices that were made on the way."""
    left_out: dict[int, str]

    @abstractmethod
    def fitted(self, passive: Callable[[], Passive | None]) -> tuple[Experiment, list[str]]:
        """The experiment, and remarks on it. `passive` fits the quiet sweeps."""


@dataclass(frozen=True)
class StepFamily(Spiking):
    """A cell's responses to steps of one length."""

    step: Span
    sweeps: tuple[Sweep, ...]
    rest_mv: float
    fires_at_rest: bool

    def fitted(self, passive: Callable[[], Passive | None]) -> tuple[Experiment, list[str]]:
        from dendrotune.targets.firing.step_fit import fit_steps, rheobase_of

        step_ms, currents = round(self.step[1] - self.step[0], 4), [x.pa for x in self.sweeps]
        rheobase = rheobase_of([each for each in self.sweeps if not each.held_out])
        known = (passive() or Passive.assumed(rheobase))._replace(rest_mv=self.rest_mv)
        origin = "The quiet sweeps give" if known.is_measured else "No quiet sweep helps, so it is"
        remarks = [
            f"Steps of {min(currents):g} to {max(currents):g} pA, from {span_text(self.step)}, "
            f"give up to {max(x.count for x in self.sweeps):g} spikes.",
            *["The cell fires at rest, which the model does not. Its latencies are not used."]
            * self.fires_at_rest,
            f"{origin} {'' if known.is_measured else 'taken to have about '}"
            f"{known.resistance_mohm:.3g} MΩ and a τ of {known.tau_ms:.3g} ms.",
        ]
        fit = fit_steps(self.sweeps, step_ms, known, self.fires_at_rest)
        experiment = experiment_of(fit.model, fit.sweeps, step_ms, self.choices.speed_up)
        return experiment, remarks + fit.remarks


@dataclass(frozen=True)
class Fluctuating(Spiking):
    """A cell's responses to a current that keeps changing."""

    site: Channel
    current: Channel
    spikes: Mapping[int, Floats]

    def fitted(self, passive: Callable[[], Passive | None]) -> tuple[Experiment, list[str]]:
        from dendrotune.targets.firing.trace_fit import WINDOW_MS, fit_traces
        from dendrotune.targets.recordings.fluctuating import joined, repeatability

        traces = joined(self.site, self.current, self.spikes, self.choices)
        model = fit_traces(traces)
        (found,) = traces.spikes_of(model.compartments()[None])
        factor = traces.agreement(found, traces.is_tested)
        own, ours = (len(traces.within(x, traces.is_tested)) for x in (traces.spikes_ms, found))
        outcome = (
            f"In a stretch that was not fitted, the model has {ours} spikes and the cell {own}, "
            f"with a coincidence factor of {factor:.2f} (±{WINDOW_MS:g} ms)."
        )
        if factor < _LEAST_COINCIDENCE:
            raise InputError(
                f"an AdEx model does not explain these spikes. {outcome} It must reach "
                f"{_LEAST_COINCIDENCE:g}; check the channels, and leave out unsteady sweeps"
            )
        remarks = [f"The current in {self.current.name!r} fluctuates.", model_text(model), outcome]
        if (best := repeatability(self.current, self.spikes)) is not None:
            remarks.append(f"The cell's own repeats agree to {best:.2f}.")
        error = round(100 * max(0, 1 - factor / max(best or 1, _LEAST_REPEATABILITY)), 1)
        model = model.model_copy(update={"recording_error": error})
        return experiment_of(model, speed_up=self.choices.speed_up), remarks


def spiking_of(recording: CellRecording, choices: Choices) -> Spiking:
    """Raises an `InputError` that says why, if no known current makes the cell fire."""
    site = _site(recording, choices)
    if (last := max(choices.held_out, default=1)) not in recording.sweeps:
        raise InputError(f"there is no sweep {last}, only {len(recording.sweeps)}", "held_out")
    left_out = unusable_sweeps(recording, [site], choices)
    sweeps = [k for k in recording.sweeps if k not in left_out]
    if all(site.spike_in(k, choices.ignore_ms) is None for k in sweeps):
        raise InputError(f"{site.name!r} has no spikes, so it gives no target that fires")
    spikes = {k: peak_times(site.signals[k], choices.ignore_ms) for k in sweeps}
    taken: dict[str, Any] = {"channels": [site.name]}
    current = current_of(recording, choices)
    if current and not choices.pulses and (noisy := _fluctuating(current, spikes)):
        left_out |= {k: "no fluctuating current" for k in sweeps if k not in noisy}
        taken["current"] = current.name
        return Fluctuating(choices, taken, left_out, site, current, noisy)
    if choices.steps_pa or any(x.amplitude_pa for x in choices.pulses) or not current:
        families = [_stated_steps(recording, choices, sweeps)]
    else:
        taken["current"] = current.name
        injected = Injected(current, sweeps)
        protocols = injected.protocols(choices.pulses) if injected.stepped else ()
        families = [(x.step, _sizes(current, x, sweeps)) for x in protocols]
    for step, sizes in families:
        sizes = {k: pa for k, pa in sizes.items() if _covers(site.signals[k], step)}
        fires = any(pa > 0 and len(_during(spikes[k], step)) for k, pa in sizes.items())
        if fires and STEP_MS[0] <= step[1] - step[0] <= STEP_MS[1]:
            left_out |= {k: f"no step from {span_text(step)}" for k in sweeps if k not in sizes}
            taken["pulses"] = choices.pulses or [step]
            return StepFamily(
                choices, taken, left_out, step, *_read(site, spikes, step, sizes, choices)
            )
    raise InputError(
        f"no step of current that lasts {STEP_MS[0]:g} ms to {STEP_MS[1] / 1000:g} s makes the "
        "cell fire"
    )


def _site(recording: CellRecording, choices: Choices) -> Channel:
    """Where the current enters, which is the first compartment unless the user says otherwise."""
    if choices.input is None:
        return sites_of(recording, choices)[0]
    return sites_of(recording, choices.changed(channels=[choices.input]))[0]


def _fluctuating(current: Channel, spikes: Mapping[int, Floats]) -> dict[int, Floats]:
    """The sweeps whose current keeps changing while the cell fires, if they have most spikes."""
    least, found = _FLUCTUATION * np.ptp(current.extremes), {}
    for k in sorted(spikes.keys() & current.signals.keys()):
        if len(times := spikes[k]) > 1:
            values = _samples(current.signals[k], (times[0], times[-1]))
            away = values - np.median(values) if len(values) else values
            signs = np.sign(away[np.abs(away) > least])
            if np.count_nonzero(np.diff(signs)) >= _CROSSINGS and len(signs) > len(values) / 4:
                found[k] = times
    return found if 2 * sum(map(len, found.values())) > sum(map(len, spikes.values())) else {}


def _stated_steps(
    recording: CellRecording, choices: Choices, sweeps: Sequence[int]
) -> tuple[Span, dict[int, float]]:
    longest = max(choices.pulses, key=lambda x: x.end_ms - x.start_ms, default=None)
    if longest is None or not (choices.steps_pa or longest.amplitude_pa):
        raise Question(
            "No channel has the injected current. When does the step flow, and how many pA has it "
            "in each sweep?",
            "--pulse 100:600 --steps-pa 50,100,150",
            "pulses = [[100, 600]] and steps_pa = [50, 100, 150]",
        )
    sizes = choices.steps_pa or (longest.amplitude_pa or 0.0,) * len(recording.sweeps)
    if len(sizes) != len(recording.sweeps):
        raise InputError(
            f"need one for each of the {len(recording.sweeps)} sweeps, not {len(sizes)}", "steps_pa"
        )
    return longest.span, {k: sizes[k - 1] for k in sweeps}


def _sizes(current: Channel, protocol: StepProtocol, sweeps: Sequence[int]) -> dict[int, float]:
    """The pA of each sweep that has the step, or that has no current meanwhile."""
    stepped, (start, end) = list(protocol.amplitudes or ()), protocol.step
    sizes = dict(zip(stepped, protocol.sizes(stepped).tolist(), strict=True))
    same = _SAME_SHARE * max(map(abs, sizes.values()))
    for k in (current.signals.keys() & sweeps) - sizes.keys():
        # Spikes show in a recorded current, and there they break the step up.
        signal, edges = current.signals[k], np.linspace(start, end, 11)
        before, after = (_median(signal, x) for x in ((start - 20, start), (end, end + 20)))
        levels = np.array([_median(signal, x) for x in pairwise(edges)])
        if np.ptp(levels) < 3 * same and abs(after - before) < 3 * same:
            sizes[k] = float(levels.mean() - before)
    groups: list[list[int]] = [[]]
    for k in sorted(sizes, key=sizes.__getitem__):
        if groups[-1] and sizes[k] - sizes[groups[-1][0]] > same / 2:
            groups.append([])
        groups[-1].append(k)
    means = {k: np.mean([sizes[x] for x in group]) for group in groups for k in group}
    return {k: float(f"{pa:.4g}") if abs(pa) > same / 2 else 0.0 for k, pa in sorted(means.items())}


def _covers(signal: Signal, step: Span) -> bool:
    """Whether the sweep has every sample of the step."""
    slack = 2 * signal.step_ms
    is_inside = signal.start_ms - slack <= step[0] and step[1] <= signal.end_ms + slack
    return is_inside and bool(np.isfinite(_samples(signal, step)).all())


def _read(
    site: Channel,
    spikes: Mapping[int, Floats],
    step: Span,
    sizes: Mapping[int, float],
    choices: Choices,
) -> tuple[tuple[Sweep, ...], float, bool]:
    """The sweeps, the rest, and whether the cell fires at rest."""
    if len(sizes) > limits.SWEEPS:
        raise InputError(f"has {len(sizes)} steps; the limit for firing is {limits.SWEEPS}")
    sweeps = []
    for k, pa in sizes.items():
        times = (_during(spikes[k], step) - step[0]).round(3).tolist()
        shown = _thinned(_samples(site.signals[k], step))
        is_held = k in choices.held_out
        sweeps.append(
            Sweep(pa=pa, count=len(times), spikes_ms=times, voltage_mv=shown, held_out=is_held)
        )
    baseline = choices.baseline_ms or (step[0] - _BASELINE_MS, step[0])
    rests = np.array([_median(site.signals[k], baseline) for k in sizes])
    firsts = [site.signals[k].values(0, 1)[0] for k in sizes]
    rest = float(np.median(np.where(np.isfinite(rests), rests, firsts)))
    early = np.mean([(spikes[k] < step[0]).any() for k in sizes])
    return tuple(sorted(sweeps, key=lambda x: x.pa)), rest, bool(early > 0.25)


def _during(times: Floats, span: Span) -> Floats:
    return times[(times >= span[0]) & (times < span[1] + _UPSTROKE_MS)]


def _samples(signal: Signal, span: Span) -> Floats:
    first, end = (round((x - signal.start_ms) / signal.step_ms) for x in span)
    first, end = max(first, 0), min(end, signal.length)
    return signal.values(first, end) if first < end else np.empty(0)


def _median(signal: Signal, span: Span) -> float:
    return float(np.median(values)) if len(values := _samples(signal, span)) else np.nan


def _thinned(values: Floats) -> tuple[float, ...]:
    """Evenly spaced blocks, each as its mean, or as its peak where it holds part of a spike."""
    starts = np.unique(np.arange(_SHOWN_POINTS) * len(values) // _SHOWN_POINTS)
    means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    highs = np.maximum.reduceat(values, starts)
    return tuple(np.where(highs - means > 3, highs, means).round(1).tolist())
