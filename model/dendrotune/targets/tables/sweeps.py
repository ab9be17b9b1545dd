"""Makes a table of traces of recorded sweeps: averaged, checked and taken above their baseline."""

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.tables import epsp
from dendrotune.targets.tables.amplitudes import check_compartments
from dendrotune.targets.tables.headings import MICROSECONDS
from dendrotune.targets.tables.traces import Trace, TraceTable
from dendrotune.text import listed

Sweeps = dict[tuple[int, int | None], list[tuple[Floats, Floats]]]
"""Times in µs and voltages, by compartment and input. The input is None if nothing names it."""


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
