"""The layouts of traces: long, or wide with a column for each site or sweep."""

import re
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.files.tables import epsp
from dendrotune.files.tables.amplitudes import check_compartments
from dendrotune.files.tables.by_compartment import numbering
from dendrotune.files.tables.columns import the_column, with_role
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import MICROSECONDS, UNITS, VOLTS, site_and_sweep
from dendrotune.files.tables.reading import Column, Reading
from dendrotune.files.tables.traces import Trace, TraceTable
from dendrotune.registry import TRACE_ROLES
from dendrotune.text import listed

_FEWEST_SAMPLES = 8
_MOST_NUMBERED_GROUPS = 8
_VOLTAGES = UNITS["voltage"]
_KEYS = ("compartment", "input", "repeat")
Sweeps = dict[tuple[int, int | None], list[tuple[Floats, Floats]]]
"""Times and voltages by compartment and input, where the table names the input."""


def is_over_time(reading: Reading) -> bool:
    return bool(with_role(reading, "time"))


def is_long(reading: Reading) -> bool:
    """Whether rows, and not columns, name the sites of traces."""
    return any(_is_key(c) and c.role != "repeat" for c in reading.columns)


def mark_groups(reading: Reading, frame: Frame) -> None:
    """A column of a few unexplained labels may part control from drug."""
    for c in reading.columns:
        is_open = not c.role and not (c.chosen or c.site or c.unit in _VOLTAGES)
        if is_open and c.heading and c.unit not in ("pA", "nA") and frame.width > 2:
            few = len(set(frame.column(c.place))) <= min(_MOST_NUMBERED_GROUPS, len(frame.body) / 2)
            if few or not frame.has_numbers(c.place):
                reading.columns[c.place] = c._replace(role="group")


class Samples(NamedTuple):
    times: Floats
    """In µs."""
    time_unit: str
    voltages: Floats
    """(row, column)"""
    unit: str
    columns: list[Column]
    keys: list[Column]
    """The columns that label rows."""


def read(reading: Reading, frame: Frame) -> TraceTable:
    times, time_unit, voltages, unit, columns, keys = samples(reading, frame)
    sites, sweeps = _sites(reading, frame, columns), Sweeps()
    for (compartment, site), rows in rows_of_sweeps(reading, frame, keys):
        for own, values in zip(sites, voltages[rows].T, strict=True):
            if (known := np.isfinite(values)).any():
                place = own if compartment is None else compartment, site
                sweeps.setdefault(place, []).append((times[rows][known], values[known]))
    layout = f"{len(times):,} rows in {'long' if is_long(reading) else 'wide'} form"
    if (most := max(map(len, sweeps.values()), default=0)) > 1:
        layout += f", as means of {most:,} sweeps"
    return trace_table(reading.remarks, sweeps, unit, layout, time_unit)


def samples(reading: Reading, frame: Frame) -> Samples:
    time, *others = with_role(reading, "time")
    if others:
        question = f"{listed([c.name for c in (time, *others)])} could each be the time. Which is?"
        raise reading.ask_role(question, (time, f"time:{time.unit or 'ms'}"))
    keys = [c for c in reading.columns if _is_key(c)]
    long = is_long(reading)
    # "distance" labels rows, while "100 µm" holds a trace.
    distances = [c for c in with_role(reading, "distance") if not re.search(r"\d", c.heading)]
    columns = _voltage_columns(reading, frame, [time, *keys, *distances])
    is_short = len(set(frame.column(time.place))) < _FEWEST_SAMPLES
    is_other = reading.choices.values or reading.choices.divide_by or (distances and not long)
    if not columns:
        raise frame.top.error(f"there are times in {time.name}, but no column of voltages")
    if is_short or is_other:
        raise reading.ask_role(
            f"this is a trace over time, in {time.name}, which needs voltages at "
            f"{_FEWEST_SAMPLES} times or more, and no distances, ratios or choice of values. "
            "Or is that column something else?",
            (time, "ignore"),
        )
    if not time.unit:
        raise reading.ask_role(f"{time.name} names no unit: µs, ms or s?", (time, "time:ms"))
    reading.use(time, "time", time.unit)
    if long and columns[1:]:
        question = f"{listed([c.name for c in columns])} could each be the voltage. Which is?"
        raise reading.ask_role(question, (columns[0], f"voltage:{columns[0].unit or 'mV'}"))
    voltages, unit = _voltages(reading, frame, columns)
    times = frame.numbers([time.place])[:, 0] * MICROSECONDS[time.unit]
    if (untimed := np.isnan(times) & np.isfinite(voltages).any(axis=1)).any():
        raise frame.body[int(untimed.argmax())].error("the time is missing")
    return Samples(times, time.unit, voltages, unit, columns, keys)


def _is_key(column: Column) -> bool:
    """A column "compartment" labels rows, while "compartment 2" holds a trace."""
    is_label = not re.search(r"\d", column.heading) and column.unit not in (*_VOLTAGES, "pA", "nA")
    return column.role in _KEYS and (column.chosen or is_label)


def _voltage_columns(reading: Reading, frame: Frame, taken: list[Column]) -> list[Column]:
    return with_role(reading, *TRACE_ROLES) or [
        c
        for c in reading.columns[frame.is_indexed :]
        if c not in taken
        and c.role not in ("ignore", "group", "sd", "time")
        and c.unit not in ("pA", "nA")
        and frame.has_numbers(c.place)
    ]


def _voltages(reading: Reading, frame: Frame, columns: list[Column]) -> tuple[Floats, str]:
    """Volts come in mV."""
    units = [c.unit if c.unit in _VOLTAGES else frame.title_unit for c in columns]
    for column, unit in zip(columns, units, strict=True):
        if unit not in _VOLTAGES:
            role = column.role if column.role in TRACE_ROLES else "voltage"
            named = column._replace(heading="*") if columns[1:] else column
            question = f"{column.name} names no unit: mV, V or ADC steps? Or is it to be ignored?"
            raise reading.ask_role(question, (named, f"{role}:mV"))
        reading.use(column, column.role if column.role in TRACE_ROLES else "voltage", unit)
    if len(kinds := {"mV" if unit in VOLTS else unit for unit in units}) > 1:
        raise frame.top.error(f"the voltages are in several units: {', '.join(sorted(kinds))}")
    scales = [VOLTS.get(unit, VOLTS["mV"]) / VOLTS["mV"] for unit in units]
    return frame.numbers([c.place for c in columns]) * scales, kinds.pop()


def _sites(reading: Reading, frame: Frame, columns: list[Column]) -> list[int]:
    """The compartment of each column."""
    roles = {c.role for c in columns}
    if len(columns) == 1 or roles == {"sweep"}:
        return [0] * len(columns)
    labels, is_sweep = zip(*(site_and_sweep(c.heading) for c in columns), strict=True)
    if roles == {"site"} and not (all(labels) and len(set(labels)) == len(labels)):
        reading.remarks.append("The compartments are numbered in the order of the columns.")
        return list(range(len(columns)))
    if not (roles <= {"site", "sweep"} and len(roles) == 2):
        if all(labels):
            # Reversing keeps neighbours together, and makes the soma compartment 0.
            order = list(labels[::-1] if labels[-1] == "soma" != labels[0] else labels)
            index = numbering(reading, [frame.top] * len(labels), [order])
            return [index[label] for label in labels]
        if all(is_sweep) and not any(labels):
            return [0] * len(columns)
    unit, every = reading.used[columns[0].place].unit, columns[0]._replace(heading="*")
    raise reading.ask_role(
        f"are {listed([c.name for c in columns])} sites, or sweeps of one site? "
        "Give all of them the role site, or all the role sweep.",
        (every, f"site:{unit}"),
    )


def rows_of_sweeps(
    reading: Reading, frame: Frame, keys: list[Column]
) -> list[tuple[tuple[int | None, int | None], Ints]]:
    """The rows of each sweep, after its compartment and input."""
    roles = {key.role for key in keys}
    named = [c for role in _KEYS[:2] if role in roles and (c := the_column(reading, role))]
    if roles & set(_KEYS[:2]) == {"input"}:
        raise frame.top.error("a column of inputs needs a column of compartments")
    labels = [[label.lower() for label in frame.column(key.place)] for key in named]
    index = numbering(reading, frame.body, labels) if named else {}
    codes = [np.array([index[label] for label in column]) for column in labels]
    for key in named:
        reading.use(key, key.role)
    sweep = np.zeros(len(frame.body), dtype=int)
    repeats = [np.array(frame.column(key.place)) for key in keys if key.role == "repeat"]
    for column in (*codes, *repeats):
        own = np.unique(column, return_inverse=True)[1]
        sweep = np.unique(sweep * (own.max() + 1) + own, return_inverse=True)[1]
    order = np.argsort(sweep, kind="stable")
    found: list[tuple[tuple[int | None, int | None], Ints]] = []
    for rows in np.split(order, np.flatnonzero(np.diff(sweep[order])) + 1):
        compartment, site, *_ = *(int(code[rows[0]]) for code in codes), None, None
        found.append(((compartment, site), rows))
    return found


def trace_table(
    remarks: list[str], sweeps: Sweeps, unit: str, layout: str, time_unit: str
) -> TraceTable:
    """The EPSPs in the sweeps. The last of the added `remarks` says what the baseline is."""
    if not sweeps:
        raise InputError("the table holds no voltages")
    if (n := 1 + max(k or 0 for place in sweeps for k in place)) > 1:
        check_compartments(n)
    by_input: dict[int | None, dict[int, epsp.Recording]] = {}
    for (compartment, site), own in sweeps.items():
        name = f"compartment {compartment}" if n > 1 else "the trace"
        name += f" for input {site}" * (site is not None)
        if min(len(np.unique(times)) for times, _ in own) < _FEWEST_SAMPLES:
            raise InputError(f"{name} has fewer than {_FEWEST_SAMPLES} samples")
        by_input.setdefault(site, {})[compartment] = epsp.averaged(name, own, unit)
    has_baseline = any(x.times[0] < 0 for each in by_input.values() for x in each.values())
    traces, peaks, falls, starts = [], [], [], []
    for site, recordings in by_input.items():
        largest = max(recordings, key=lambda k: np.ptp(recordings[k].values))
        main = recordings[largest]
        start = 0.0 if has_baseline else epsp.onset_of(main)
        epsp.check_epsp(main, start)
        if 0 < start == main.times[0] and start > 2 * (main.times[1] - start):
            raise InputError(f"{main.name} rises from its first sample, so it has no baseline")
        courses = {k: epsp.course(each, start) for k, each in recordings.items()}
        for k, each in recordings.items():
            if courses[k].is_inverted and -courses[k].rise.min() > 0.1 * courses[largest].height:
                raise InputError(epsp.inverted(each.name))
            above = each.values - epsp.baseline(each, start)
            traces.append(Trace(k, largest if site is None else site, each.times - start, above))
        if (delay := courses[largest].onset - start) > (courses[largest].peak - start) / 2:
            remarks.append(
                f"The EPSP in {main.name} begins only at {delay / MICROSECONDS[time_unit]:.3g} "
                f"{time_unit}; the chip's begin at 0, so count time from the onset."
            )
        peaks.append(courses[largest].peak - start)
        falls += [each.fallen - start for each in courses.values() if each.is_clear]
        starts.append(f"{start / MICROSECONDS[time_unit]:.5g}")
        if site is None and n > 1:
            remarks.append(f"The input is taken to be at {largest}, the largest EPSP.")
    remarks.append(
        "The baseline is the mean before time 0."
        if has_baseline
        else f"The baseline is the mean up to the onset, found at "
        f"{listed(list(dict.fromkeys(starts)))} {time_unit}, and time counts from there."
    )
    traces.sort(key=lambda trace: (trace.input, trace.compartment))
    return TraceTable(tuple(traces), n, unit, layout, max(peaks), max(falls))
