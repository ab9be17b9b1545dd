"""Makes an experiment from a recording and the user's options, and reports what was used."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import RecordedResponse
from dendrotune.reduction.experiment import chip_experiment
from dendrotune.targets.firing.point_neuron import Passive
from dendrotune.targets.recordings import stimulus
from dendrotune.targets.recordings.averaging import (
    Quiet,
    Response,
    Stretch,
    averaged,
    combined,
    fires_in,
    firing_pulses,
    quiet_parts,
    shared_span,
    stretch_of,
)
from dendrotune.targets.recordings.choices import Choices, Pulse, Span, span_text
from dendrotune.targets.recordings.current_steps import Injected, StepProtocol
from dendrotune.targets.recordings.firing import Spiking, spiking_of
from dendrotune.targets.recordings.fit_summary import (
    Property,
    fit_facts,
    model_remarks,
    properties,
    tau_syn_ms,
)
from dendrotune.targets.recordings.opening import open_recording
from dendrotune.targets.recordings.passive_fit import PassiveFit, fit_chain
from dendrotune.targets.recordings.recording import (
    SPIKES,
    CellRecording,
    Channel,
    causes_text,
    current_of,
    sites_of,
    sweeps_text,
    unusable_sweeps,
)
from dendrotune.targets.tables.traces import Sweeps, trace_table
from dendrotune.text import listed

_SHOWN_SAMPLES = 400

_EPSP_MS = 100.0
"""A spike within this time of a synaptic event belongs to it."""

_LATEST_PEAK = 0.7
"""When an EPSP must have peaked, as a share of the time that follows the event."""
_ONE_SITE = "One site fixes only the EPSP at that site, and no attenuation."


@dataclass(eq=False)
class Analysis:
    """How a recording was used. It is filled in on the way, so a preview shows how far it got."""

    recording: CellRecording
    choices: Choices
    taken: Choices
    """The choices, with what was proposed in place of those that were left open."""
    left_out: dict[int, str] = field(default_factory=dict)
    """The sweeps that are not used, each with its cause."""
    response: Response | None = None
    fit: PassiveFit | None = None
    remarks: list[str] = field(default_factory=list)
    result: Experiment | None = None
    problem: InputError | None = None

    @property
    def experiment(self) -> Experiment:
        """The experiment that the recording gives. Raises the `problem` if there is one."""
        if self.result is None:
            raise self.problem or InputError("gives no experiment")
        return self.result

    @property
    def sweeps(self) -> list[int]:
        """The sweeps that are used."""
        return [sweep for sweep in self.recording.sweeps if sweep not in self.left_out]

    @property
    def description(self) -> str:
        return " ".join(self.remarks)

    @property
    def properties(self) -> list[Property]:
        """The recording's own numbers beside those of a fit that was accepted."""
        return properties(self.fit, self.taken.channels) if self.fit and self.result else []

    @cached_property
    def fires(self) -> bool:
        """Whether a known current makes the cell fire, so that there is a `firing_experiment`.

        This fits nothing, and is quick.
        """
        try:
            spiking_of(self.recording, self.choices)
        except InputError:
            return False
        return True

    def firing_experiment(self) -> Experiment:
        """The experiment that the choice `firing` gives. Its fit takes a few seconds."""
        if self.choices.firing:
            return self.experiment
        return analyse(self.recording, self.choices.changed(firing=True)).experiment

    def applied_to(self, other: Experiment) -> Experiment:
        """The recording's experiment, with the changes that `other` has made to the search."""
        return self.experiment.with_search_of(other)

    def facts(self) -> dict[str, Any]:
        """What `inspect` reports, in JSON's types."""
        facts = {"kind": "recording", "description": self.description, **self.recording.facts()}
        facts["choices"] = self.taken.model_dump(mode="json", exclude_defaults=True)
        facts["left_out"] = {str(sweep): cause for sweep, cause in sorted(self.left_out.items())}
        if self.fit and self.result:
            facts |= fit_facts(self.fit, self.taken.channels, self.result)
        if self.result and (model := self.result.target.firing_model):
            shown = {"pa", "count", "spikes_ms", "held_out"}
            facts["model"] = model.model_dump(mode="json", exclude_none=True)
            facts["steps"] = [
                x.model_dump(mode="json", include=shown) for x in self.result.target.sweeps
            ]
        return facts | {"fires": self.fires, "problem": self.problem and str(self.problem)}


@checked
def read_recording(path: str | Path | Sequence[str | Path], **choices: Any) -> Analysis:
    """Reads a cell's recording, and analyses it.

    Parameters
    ----------
    path : path or list of paths
        A file, a folder of sweeps, or their files.
    **choices
        The keys of [recording], in ms, mV and pA.

    Returns
    -------
    Analysis
        If the file opens but gives no `experiment`, its `problem` says why.

    Examples
    --------
    >>> dendrotune.read_recording("steps.csv").experiment
    """
    if isinstance(path, str | os.PathLike):
        return _analysed(Path(path), choices)
    if not len(path):
        raise InputError("must name at least one file", "path")
    return _analysed(tuple(map(Path, path)), choices)


def experiment_of_keys(path: Path, keys: Mapping[str, Any]) -> Experiment:
    return _analysed(path, keys).experiment


def _analysed(path: Path | tuple[Path, ...], keys: Mapping[str, Any]) -> Analysis:
    choices = Choices.parse(dict(keys))
    analysis = analyse(open_recording(path, choices), choices)
    if problem := analysis.problem:
        key = problem.field.removeprefix("target.")
        place = path[0].parent if isinstance(path, tuple) else path
        is_choice = key in Choices.model_fields
        analysis.problem = (
            InputError(problem.reason, key) if is_choice else InputError(f"{place}: {problem}")
        )
    return analysis


def analyse(recording: CellRecording, choices: Choices) -> Analysis:
    """Makes an experiment of a recording, as far as it can. What stops it becomes the `problem`."""
    analysis = Analysis(recording, choices, choices, remarks=list(recording.remarks))
    try:
        experiment = _firing_experiment(analysis) if choices.firing else _experiment(analysis)
        source = f"{recording.source}: {analysis.description}"
        named = {"name": recording.source[:200], "target.source": _shortened(source)}
        analysis.result = experiment.edited(named | _distances(analysis))
    except InputError as error:
        analysis.problem = error
    return analysis


def _firing_experiment(analysis: Analysis) -> Experiment:
    spiking = spiking_of(analysis.recording, analysis.choices)
    analysis.left_out |= spiking.left_out
    _take(analysis, **spiking.taken)
    _say_what_is_used(analysis)
    experiment, remarks = spiking.fitted(lambda: _passive(analysis, spiking))
    analysis.remarks += remarks
    return experiment


def _passive(analysis: Analysis, spiking: Spiking) -> Passive | None:
    """What the quiet sweeps say of the membrane, if they say anything."""
    choices = analysis.choices
    unseen = (*choices.drop_sweeps, *choices.held_out)
    changes = {"firing": False, "held_out": (), "steps_pa": (), "distances_um": (), "input": None}
    changes |= {"drop_sweeps": unseen, "channels": spiking.taken["channels"], "speed_up": None}
    quiet = analyse(analysis.recording, choices.changed(**changes))
    if not (quiet.result and (fit := quiet.fit) and fit.is_scaled):
        return None
    return Passive(np.nan, fit.resistance_mohm.value, fit.slowest_ms.value, is_measured=True)


def _experiment(analysis: Analysis) -> Experiment:
    recording, choices = analysis.recording, analysis.choices
    sites = sites_of(recording, choices)
    _take(analysis, channels=[site.name for site in sites])
    analysis.remarks.append(
        f"Compartments: {listed([f'{k} is {site.name!r}' for k, site in enumerate(sites)], 8)}."
    )
    current = current_of(recording, choices)
    _leave_out(analysis, unusable_sweeps(recording, sites, choices))
    is_stated = choices.event_ms is not None or any(x.amplitude_pa for x in choices.pulses)
    shaped = None
    if current and not is_stated:
        injected = Injected(current, analysis.sweeps)
        if injected.stepped:
            _take(analysis, current=current.name)
            protocol = _quiet_protocol(analysis, sites, injected)
            return _of_pulses(analysis, sites, protocol, f", read from {current.name!r}")
        analysis.remarks.append(f"No square pulse was found in {current.name!r}.")
        shaped = current if injected.has_other_shapes else None
    origin, until = "", np.inf
    if not choices.pulses and choices.event_ms is None:
        origin, until = ", found in the voltage", _propose(analysis, sites, shaped).until_ms
    if analysis.taken.event_ms is not None:
        return _of_event(analysis, sites, analysis.taken.event_ms, origin)
    protocol = StepProtocol.of_times(analysis.taken.pulses)._replace(free=(-np.inf, until))
    return _of_pulses(analysis, sites, protocol, origin)


def _propose(analysis: Analysis, sites: list[Channel], shaped: Channel | None) -> stimulus.Proposal:
    """Infers the stimulus from the voltage. An uncertain result is kept for the preview.

    A `shaped` current, such as a ramp, rules out pulses. It may still mimic a synapse.
    """
    proposal = stimulus.proposed(sites, analysis.sweeps, analysis.choices.ignore_ms)
    if shaped and proposal.event_ms is None:
        raise stimulus.question(
            f"The current in {shaped.name!r} is a ramp or has another shape, and a target needs "
            "square pulses or an EPSP."
        )
    _take(analysis, pulses=proposal.pulses, event_ms=proposal.event_ms)
    if proposal.question:
        # Until the stimulus is known, nobody can tell that spikes leave nothing to use.
        if len(proposal.spiking) < len(analysis.sweeps):
            _leave_out(analysis, dict.fromkeys(proposal.spiking, SPIKES))
        raise proposal.question
    return proposal


def _distances(analysis: Analysis) -> dict[str, Any]:
    given, sites = analysis.choices.distances_um, len(analysis.taken.channels)
    if analysis.choices.firing:
        return {}
    if given and sites == 1:
        raise InputError("need a recording of two sites or more", "distances_um")
    if given and len(given) != sites:
        raise InputError(
            f"need one for each of the {sites} sites, not {len(given)}", "distances_um"
        )
    return {"neuron.distances_um": given} if given else {}


def _take(analysis: Analysis, **changes: Any) -> None:
    analysis.taken = analysis.taken.changed(**changes)


def _leave_out(analysis: Analysis, causes: dict[int, str]) -> None:
    analysis.left_out |= causes
    if not analysis.sweeps:
        has_spikes = SPIKES in causes.values()
        advice = ". A target needs responses below threshold" if has_spikes else ""
        raise InputError(f"no sweep is left: {causes_text(analysis.left_out)}{advice}")


def _say_what_is_used(analysis: Analysis) -> None:
    recording, choices = analysis.recording, analysis.choices
    if len(recording.sweeps) > 1:
        analysis.remarks.append(f"Used {sweeps_text(analysis.sweeps)}.")
    if analysis.left_out:
        analysis.remarks.append(f"Left out {causes_text(analysis.left_out)}.")
    if choices.ignore_ms:
        analysis.remarks.append(f"Ignored {listed(list(map(span_text, choices.ignore_ms)))}.")


def _quiet_protocol(analysis: Analysis, sites: list[Channel], injected: Injected) -> StepProtocol:
    """The most informative step that has a sweep without spikes. Other sweeps are left out."""
    choices, stepped = analysis.choices, injected.stepped

    def is_usable(protocol: StepProtocol) -> bool:
        sweeps = list(protocol.amplitudes or ())
        try:
            stretch = stretch_of(protocol, shared_span(sites, sweeps), choices)
        except InputError:
            return False
        parts = (quiet_parts(sites, [k], protocol, stretch, choices.ignore_ms) for k in sweeps)
        return any(part.baselines for part in parts)

    protocols = list(injected.protocols(choices.pulses))
    protocol = next(filter(is_usable, protocols), protocols[0])
    if not choices.pulses:
        protocol = protocol.without(firing_pulses(sites, protocol, choices.ignore_ms))
    _take(analysis, pulses=protocol.pulses)

    def cause(sweep: int) -> str:
        # Spikes show in a recorded current too, and there they break the step up.
        if fires_in(protocol.step, sites, sweep, choices.ignore_ms):
            return SPIKES
        if sweep in stepped:
            return f"no step from {span_text(protocol.step)}"
        return "no square pulse of current"

    others = set(analysis.sweeps) - set(protocol.amplitudes or ())
    _leave_out(analysis, {sweep: cause(sweep) for sweep in others})
    return protocol


def _stretch(analysis: Analysis, sites: list[Channel], protocol: StepProtocol) -> Stretch:
    stretch = stretch_of(protocol, shared_span(sites, analysis.sweeps), analysis.choices)
    _take(analysis, baseline_ms=[round(each, 6) for each in stretch.baseline])
    analysis.remarks.append(f"Baseline: {span_text(stretch.baseline)}.")
    return stretch


def _quiet(
    analysis: Analysis, sites: list[Channel], protocol: StepProtocol, stretch: Stretch
) -> Quiet:
    quiet = quiet_parts(sites, analysis.sweeps, protocol, stretch, analysis.choices.ignore_ms)
    _leave_out(analysis, quiet.left_out)
    return quiet


def _input_site(analysis: Analysis, sites: list[Channel], response: Response) -> int:
    site, typed = response.largest, analysis.choices.input
    if typed is not None:
        channel = analysis.recording.channel(typed, "input")
        if channel not in sites:
            raise InputError(f"{channel.name!r} is not one of the compartments", "input")
        site = sites.index(channel)
    if len(sites) > 1:
        why = ", which responds most" if typed is None else ""
        analysis.remarks.append(f"The input is at {sites[site].name!r}{why}.")
    else:
        analysis.remarks.append(_ONE_SITE)
    _take(analysis, input=sites[site].name)
    return site


def _of_event(analysis: Analysis, sites: list[Channel], event: float, origin: str) -> Experiment:
    choices = analysis.choices
    if choices.tau_syn_ms:
        raise InputError("is for current pulses; a recorded EPSP has its own", "tau_syn_ms")
    protocol = StepProtocol((event, event + _EPSP_MS), (Pulse(event, event),))
    stretch = _stretch(analysis, sites, protocol)
    quiet = _quiet(analysis, sites, protocol, stretch)
    _say_what_is_used(analysis)
    analysis.remarks.append(f"A synaptic event at {event:g} ms{origin}.")
    weights = dict.fromkeys(analysis.sweeps, 1 / len(analysis.sweeps))
    response = _mean_response(analysis, sites, weights, protocol, stretch, quiet.gaps)
    baseline = stretch.baseline
    site = _input_site(analysis, sites, response)
    names = analysis.taken.channels
    experiment, remarks = of_epsps(response, names, site, event, baseline, choices.speed_up)
    analysis.remarks += remarks
    analysis.remarks.append(
        f"The shapes of the mean EPSPs are wanted, at a speed-up of {experiment.speed_up:g}."
    )
    return experiment


def _of_pulses(
    analysis: Analysis, sites: list[Channel], protocol: StepProtocol, origin: str
) -> Experiment:
    choices = analysis.choices
    stretch = _stretch(analysis, sites, protocol)
    quiet = _quiet(analysis, sites, protocol, stretch)
    weights, pulses, left_out, remark = combined(sites, protocol, quiet.baselines)
    _leave_out(analysis, left_out)
    _say_what_is_used(analysis)
    analysis.remarks.append(f"Current from {listed(list(map(str, pulses)), 4)}{origin}.")
    if stretch.window[1] == protocol.free[1]:
        analysis.remarks.append(f"The sweeps are used up to {protocol.free[1]:g} ms.")
    if remark:
        analysis.remarks.append(remark)
    response = _mean_response(analysis, sites, weights, protocol, stretch, quiet.gaps)
    baseline = stretch.baseline
    pulses = (_with_its_start(pulses[0], response), *pulses[1:])
    site = _input_site(analysis, sites, response)
    names = analysis.taken.channels
    is_timed = protocol.amplitudes is not None and not choices.pulses
    fit = analysis.fit = fit_chain(response, pulses, site, baseline, is_timed)
    if fit.input_site != site:
        other = names[fit.input_site]
        if choices.input is not None:
            raise InputError(f"the response is that to a current into {other!r}", "input")
        analysis.remarks[-1] = f"The input is at {other!r}, which explains the response best."
        _take(analysis, input=other)
    fit.check(names, choices)
    experiment = of_model(fit, names, _coarse(response, pulses, fit), choices)
    analysis.remarks += model_remarks(fit, names, choices)
    return experiment


def _with_its_start(pulse: Pulse, response: Response) -> Pulse:
    """Moves the start of a pulse before the first sample, if the cell is already charged there."""
    first = float(response.times[0])
    course = response.voltages[response.largest, response.within(pulse.span)]
    if pulse.start_ms > first or not len(course):
        return pulse
    is_charged = abs(course[0]) > abs(course[-1]) / 2
    return pulse._replace(start_ms=first + response.step * (-1 if is_charged else 0.01))


def _mean_response(
    analysis: Analysis,
    sites: list[Channel],
    weights: dict[int, float],
    protocol: StepProtocol,
    stretch: Stretch,
    spikes: Mapping[int, Sequence[Span]],
) -> Response:
    """Averages the sweeps over the analysis window, without their spikes."""
    gaps = {sweep: spans for sweep, spans in spikes.items() if sweep in weights}
    ignored = list(analysis.choices.ignore_ms)
    if gaps:
        cut = [f"{a:.0f} to {b:.0f} ms of sweep {k}" for k, spans in gaps.items() for a, b in spans]
        analysis.remarks.append(f"Cut out spikes with their after-potentials: {listed(cut, 4)}.")
    if not protocol.is_proportional(list(weights)):
        # Then no sweep can stand in for another.
        ignored, gaps = ignored + [span for spans in gaps.values() for span in spans], {}
    response = averaged(sites, weights, *stretch, ignored, gaps)
    analysis.response = response
    if response.within((protocol.span[0], stretch.window[1])).sum() < limits.FEWEST_SAMPLES:
        raise InputError("too few samples follow the stimulus, outside the artefacts")
    return response


def _shortened(text: str, most: int = 1000) -> str:
    """Cuts out the middle of a long text, since its end says how well the model fits."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[3 - most // 2 :]}"


def of_epsps(
    response: Response,
    names: Sequence[str],
    site: int,
    event: float,
    baseline: Span,
    speed_up: float | None,
) -> tuple[Experiment, list[str]]:
    """The experiment whose target is the shapes of the mean EPSPs, and remarks on them."""
    times = response.times
    end = times[response.is_used][-1]
    kept = response.within(baseline) | ((times >= event) & (times <= end))
    sweeps: Sweeps = {
        (k, site): [(1000 * (times[kept] - event), response.bridged(k)[kept])]
        for k in range(len(names))
    }
    remarks: list[str] = []
    table, _ = trace_table(sweeps, "mV", "", "ms", remarks, from_onset=True)
    if table.peak_us > _LATEST_PEAK * table.traces[0].times[-1]:
        raise InputError("the response rises to the end, as a drift does; an EPSP must decay")
    blank = {"neuron": {"compartments": max(len(names), 2)}, "search": {"strategy": "guided"}}
    applied = replace(table, source="the recording").applied_to(
        Experiment.parse(blank).with_suggested(["search.strategy"]), speed_up=speed_up
    )
    return applied.edited({"neuron.names": _names(names)}), remarks


def _coarse(response: Response, pulses: Sequence[Pulse], fit: PassiveFit) -> RecordedResponse:
    size = -(-len(response.times) // _SHOWN_SAMPLES)
    rows = np.array([response.times, *map(response.bridged, range(len(response.voltages)))])
    times, *voltages = rows[:, : rows.shape[1] // size * size].reshape(len(rows), -1, size).mean(2)
    return RecordedResponse(
        times_ms=times.round(3).tolist(),
        voltages_mv=np.round(voltages, 3).tolist(),
        input=fit.input_site,
        pulses=tuple((*x.span, (x.amplitude_pa or 0) * fit.is_scaled) for x in pulses),
    )


def of_model(
    fit: PassiveFit, names: Sequence[str], recorded: RecordedResponse, choices: Choices
) -> Experiment:
    """The experiment whose target is the EPSPs of a fitted model."""
    return chip_experiment(
        range(len(fit.coupling_ns)),
        fit.capacitance_pf.tolist(),
        fit.leak_ns.tolist(),
        fit.coupling_ns.tolist(),
        tau_syn_ms(fit, choices),
        _names(names),
        choices.speed_up,
        recorded.input,
        recorded=recorded,
        sites=None if len(names) > 1 else (0,),
        recording_error=round(100 * fit.error, 2),
        inputs=fit.fixed_inputs if len(fit.fixed_inputs) < len(names) else None,
    )


def _names(channels: Sequence[str]) -> list[str]:
    """The names of the compartments. A single site gets a second one, as the chip needs two."""
    names = [channel[-60:] for channel in channels]
    return names if len(names) > 1 else [*names, "not recorded"]
