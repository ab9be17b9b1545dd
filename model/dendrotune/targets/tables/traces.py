"""A table of whole EPSPs: made from recorded sweeps, and applied to an experiment."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats, to_table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES, WIDTHS, binned
from dendrotune.features.shape import features
from dendrotune.targets.tables import epsp
from dendrotune.targets.tables.amplitudes import check_compartments
from dendrotune.targets.tables.applying import (
    fit_for_compartments,
    imported,
    resized,
    stated_speed_up,
)
from dendrotune.targets.tables.epsp import standard_errors
from dendrotune.targets.tables.headings import ADC_STEPS, MICROSECONDS
from dendrotune.text import counted, listed

_FALLEN_AT_US = 40.0
"""Where the slowest EPSP is to be down to 1/e, so that it has all but ended with the last bin."""
_SPEED_UPS = (1.0, 1e6)
_EARLIEST_PEAK_US = 0.5
_SHORTEST_US = EDGES[4]
_GAP_IN_STEPS = 10
Sweeps = dict[tuple[int, int | None], list[tuple[Floats, Floats]]]
"""Times in µs and voltages, by compartment and input. The input is None if nothing names it."""


class Trace(NamedTuple):
    """The EPSP in one compartment, for one input."""

    compartment: int
    input: int
    times: Floats
    """Ascending, in µs of the recording, from the spike or the onset."""
    values: Floats
    """Above the baseline."""


@dataclass(frozen=True, eq=False)
class TraceTable:
    """The time courses of EPSPs by compartment and input, as read from a table."""

    traces: tuple[Trace, ...]
    compartments: int
    """1 for a single site, which leaves the neuron's size open."""
    unit: str
    layout: str
    peak_us: float
    """When the last of the inputs' largest EPSPs peaks, in the recording's time."""
    fallen_us: float
    """When the slowest clear EPSP is down to 1/e, or its recording ends."""
    source: str = ""
    account: str = ""
    """Which column played which part."""

    def __post_init__(self) -> None:
        self._check_span(self.speed_up)

    @property
    def needs_shape_only(self) -> bool:
        """Whether these are a cell's traces, and not the chip's."""
        return self.unit != ADC_STEPS

    @property
    def inputs(self) -> list[int]:
        return sorted({trace.input for trace in self.traces})

    @property
    def speed_up(self) -> float:
        """The speed-up at which the EPSPs fill the bins; 1 for the chip's own traces."""
        fitting = float(f"{np.clip(self.fallen_us / _FALLEN_AT_US, *_SPEED_UPS):.2g}")
        return fitting if self.needs_shape_only else 1.0

    @property
    def description(self) -> str:
        inputs = self.inputs
        stimuli = f"{len(inputs)} inputs" if len(inputs) > 1 else f"an input at {inputs[0]}"
        sites = f"{self.compartments} compartments" if self.compartments > 1 else "one site"
        reach = EDGES[np.isfinite(self.binned()).any(axis=(0, 1)).sum()]
        use = f"They are the chip's, and are compared up to {reach:g} µs"
        if self.needs_shape_only:
            use = (
                f"They are a cell's, so only shapes are compared; a speed-up of {self.speed_up:g} "
                f"fits their first {reach * self.speed_up / 1000:.3g} ms into the chip's bins"
            )
        return (
            f"{counted(len(self.traces), 'trace')} of {sites} in {self.unit}, for {stimuli}, "
            f"read from {self.layout}. {use}. {self.account}"
        )

    def facts(self) -> dict[str, Any]:
        """What `inspect` reports, in JSON's types."""
        traces = self.binned()
        return {
            "kind": "traces",
            "description": self.description,
            "unit": self.unit,
            "shape_only": self.needs_shape_only,
            "speed_up": self.speed_up if self.needs_shape_only else None,
            "amplitudes": to_table(features(traces)["peak"].round(6)),
            "bin_edges_us": tuple(EDGES.tolist()),
            "traces": tuple(map(to_table, traces.round(6))),
        }

    def binned(self, speed_up: float | None = None, edges: Floats = EDGES) -> Floats:
        """The traces as (compartment, input, bin), as far as every one of them reaches.

        `edges` are in the chip's µs.
        """
        factor = speed_up if speed_up is not None and self.needs_shape_only else self.speed_up
        self._check_span(factor)
        n = self.compartments
        found = np.full((n, n if any(self.inputs) else 1, len(edges) - 1), np.nan)
        reached = np.ones(len(edges) - 1, dtype=bool)
        for trace in self.traces:
            means = binned(trace.times / factor, trace.values, edges)
            found[trace.compartment, trace.input] = means
            reached &= np.isfinite(means)
        return np.where(reached, found, np.nan)

    def uncertainty(self, speed_up: float | None) -> float | None:
        """The standard error of the binned traces in %, weighted as their shapes are compared.

        It is that of the best known trace, so a faint one excuses no miss in a clear one.
        """
        edges = EDGES * (speed_up if speed_up and self.needs_shape_only else self.speed_up)
        found, shares = self.binned(speed_up), []
        for each in self.traces:
            means = found[each.compartment, each.input]
            errors = standard_errors(each.times, each.values, edges)
            if size := np.nansum(WIDTHS * means**2):
                shares.append(np.sqrt((WIDTHS * errors**2)[np.isfinite(means)].sum() / size))
        return round(100 * float(min([1, *shares])), 2) or None

    @checked
    def applied_to(
        self,
        experiment: Experiment,
        um_per_compartment: float | None = None,
        shape_only: bool | None = None,
        *,
        speed_up: float | None = None,
        features: bool = True,
    ) -> Experiment:
        """The experiment with these traces as its target.

        Where `shape_only` or `speed_up` is None, the experiment keeps its own if it suits them.
        """
        neuron, target = experiment.neuron, experiment.target
        speed_up = stated_speed_up(experiment, speed_up)
        if shape_only is None:
            # What an earlier table in mV needed does not hold for this one.
            shape_only = self.needs_shape_only or (target.shape_only and not target.source)
        if self.needs_shape_only and not shape_only:
            raise InputError(f"must be on: {self.source} is in {self.unit}", "target.shape_only")
        if self.needs_shape_only and speed_up is None:
            speed_up = self.speed_up
        traces, site = self.binned(speed_up), neuron.input_site
        if self.compartments == 1:
            alone, n = traces[0, 0], neuron.compartments
            traces = np.full((n, n, len(alone)), np.nan)
            traces[site, site] = alone
        elif site not in self.inputs:
            site = self.inputs[0]
        uncertainty = self.uncertainty(speed_up) if self.needs_shape_only else None
        changes = {
            "neuron.input_site": site,
            "target.traces": tuple(map(to_table, traces.round(6))),
            "target.trace_uncertainty": uncertainty,
            "target.shape_only": shape_only,
            "target.speed_up": speed_up,
            "target.fit": fit_for_compartments(experiment),
            "target.um_per_compartment": um_per_compartment,
        }
        return imported(experiment, self.source, resized(experiment, len(traces)) | changes)

    def _check_span(self, factor: float) -> None:
        """Refuses a speed-up at which the traces do not cover the bins."""
        if not _SPEED_UPS[0] <= factor <= _SPEED_UPS[1]:
            raise InputError("the speed-up must be from 1 to 1,000,000", "target.speed_up")
        peak = self.peak_us / factor
        end = min(trace.times[-1] for trace in self.traces) / factor
        if not _EARLIEST_PEAK_US <= peak <= EDGES[-2] or end < max(peak, _SHORTEST_US):
            advice = "Is the unit of time right?"
            if factor != self.speed_up:
                advice = f"A speed-up of {self.speed_up:g} fits, and {factor:g} does not."
            raise InputError(
                f"on the chip the EPSP would peak at {peak:.3g} µs and the shortest trace end at "
                f"{end:.3g} µs, but the bins run from 0 to {EDGES[-1]:g} µs. {advice}"
            )
        for trace in self.traces:
            times = trace.times / factor
            steps = np.diff(times)
            edges_passed = np.diff(np.searchsorted(EDGES, times))
            gaps = (edges_passed > 1) & (steps > _GAP_IN_STEPS * np.median(steps))
            if gaps.any() or times[0] > EDGES[1] / 10:
                after = trace.times[gaps.argmax()] if gaps.any() else 0
                raise InputError(
                    f"compartment {trace.compartment} has a gap in its samples, {after:g} µs "
                    f"after input {trace.input}"
                )


def trace_table(
    sweeps: Sweeps,
    unit: str,
    layout: str,
    time_unit: str,
    remarks: list[str],
    from_onset: bool = False,
) -> tuple[TraceTable, str]:
    """The EPSPs in the sweeps, and a sentence that says what their baseline is.

    With `from_onset`, time 0 is an event that the EPSPs follow after a latency.
    """
    if not sweeps:
        raise InputError("the table holds no voltages")
    n = 1 + max(k or 0 for place in sweeps for k in place)
    if n > 1:
        check_compartments(n)
    by_input = _averaged(sweeps, unit, n)
    has_baseline = any(x.times[0] < 0 for means in by_input.values() for x in means.values())
    traces, peaks, falls, starts = [], [], [], []
    for site, means in by_input.items():
        largest = max(means, key=lambda k: np.ptp(means[k].values))
        start = 0.0 if has_baseline else epsp.onset_of(means[largest])
        courses = _checked_courses(means, largest, start)
        rests = {k: epsp.baseline(mean, start) for k, mean in means.items()}
        if from_onset or not has_baseline:
            start = epsp.fitted_onset(means[largest], start)
        for k, mean in means.items():
            above = mean.values - rests[k]
            traces.append(Trace(k, largest if site is None else site, mean.times - start, above))
        delay = courses[largest].onset - start
        peak = courses[largest].peak - start
        if delay > peak / 2:
            remarks.append(
                f"The EPSP in {means[largest].name} begins only at "
                f"{delay / MICROSECONDS[time_unit]:.3g} {time_unit}; the chip's begin at 0, "
                "so count time from the onset."
            )
        if site is None and n > 1:
            remarks.append(f"The input is taken to be at {largest}, the largest EPSP.")
        peaks.append(peak)
        falls += [each.fallen - start for each in courses.values() if each.is_clear]
        starts.append(f"{start / MICROSECONDS[time_unit]:.5g}")
    traces.sort(key=lambda trace: (trace.input, trace.compartment))
    table = TraceTable(tuple(traces), n, unit, layout, max(peaks), max(falls))
    if from_onset:
        remarks.append(f"Time counts from the onset, {starts[0]} {time_unit} after the event.")
    if has_baseline:
        return table, "The baseline is the mean before time 0."
    return table, (
        f"The baseline is the mean up to the onset, found at "
        f"{listed(list(dict.fromkeys(starts)))} {time_unit}, and time counts from there."
    )


def _averaged(
    sweeps: Sweeps, unit: str, compartments: int
) -> dict[int | None, dict[int, epsp.MeanTrace]]:
    """The mean of the sweeps, by input and then by compartment."""
    by_input: dict[int | None, dict[int, epsp.MeanTrace]] = {}
    for (compartment, site), own in sweeps.items():
        name = f"compartment {compartment}" if compartments > 1 else "the trace"
        if site is not None:
            name += f" for input {site}"
        if min(len(np.unique(times)) for times, _ in own) < limits.FEWEST_SAMPLES:
            raise InputError(f"{name} has fewer than {limits.FEWEST_SAMPLES} samples")
        by_input.setdefault(site, {})[compartment] = epsp.averaged(name, own, unit)
    return by_input


def _checked_courses(
    means: dict[int, epsp.MeanTrace], largest: int, start: float
) -> dict[int, epsp.Course]:
    """The landmarks of one input's traces. Refuses traces that are no EPSPs."""
    main = means[largest]
    epsp.check_epsp(main, start)
    if 0 < start == main.times[0] and start > 2 * (main.times[1] - start):
        raise InputError(f"{main.name} rises from its first sample, so it has no baseline")
    courses = {k: epsp.course(mean, start) for k, mean in means.items()}
    for k, course in courses.items():
        if course.is_inverted and -course.rise.min() > 0.1 * courses[largest].height:
            raise InputError(epsp.inverted(means[k].name))
    return courses
