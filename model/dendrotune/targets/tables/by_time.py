"""The layouts of traces: long, or wide with a column for each site or sweep."""

from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.registry import TRACE_ROLES
from dendrotune.targets.tables.columns import (
    Column,
    Reading,
    compartments_in,
    names_of,
    the_column,
    with_role,
)
from dendrotune.targets.tables.frame import Frame, numbering
from dendrotune.targets.tables.headings import (
    MICROSECONDS,
    UNITS,
    VOLTS,
    other_unit,
    site_and_sweep,
)
from dendrotune.targets.tables.traces import Sweeps, TraceTable, trace_table

_MOST_NUMBERED_GROUPS = 8
_VOLTAGES = UNITS["voltage"]
_SITE_KEYS = ("compartment", "input")
_KEYS = (*_SITE_KEYS, "repeat")


def is_over_time(reading: Reading) -> bool:
    return bool(with_role(reading, "time"))


def is_long(reading: Reading) -> bool:
    """Whether rows, and not columns, name the sites of traces."""
    return any(_is_key(c) and c.role in _SITE_KEYS for c in reading.columns)


def mark_groups(reading: Reading, frame: Frame) -> None:
    """Marks a column of a few unexplained labels as groups: it may part control from drug."""
    for c in reading.columns:
        is_open = not c.role and not (c.chosen or c.site or c.unit in _VOLTAGES)
        if is_open and c.heading and not c.is_current and frame.width > 2:
            few = len(set(frame.column(c.place))) <= min(_MOST_NUMBERED_GROUPS, len(frame.body) / 2)
            if few or not frame.has_numbers(c.place):
                reading.columns[c.place] = c._replace(role="group")


class Samples(NamedTuple):
    """The times and voltages in a table, before they are sorted into sweeps."""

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
    sites = _sites(reading, frame, columns)
    sweeps: Sweeps = {}
    for (compartment, site), rows in rows_of_sweeps(reading, frame, keys):
        for own, values in zip(sites, voltages[rows].T, strict=True):
            if (known := np.isfinite(values)).any():
                place = own if compartment is None else compartment, site
                sweeps.setdefault(place, []).append((times[rows][known], values[known]))
    layout = f"{len(times):,} rows in {'long' if is_long(reading) else 'wide'} form"
    if (most := max(map(len, sweeps.values()), default=0)) > 1:
        layout += f", as means of {most:,} sweeps"
    table, baseline = trace_table(sweeps, unit, layout, time_unit, reading.remarks)
    reading.remarks.append(baseline)
    return table


def samples(reading: Reading, frame: Frame) -> Samples:
    time, *others = with_role(reading, "time")
    if others:
        raise reading.ask_which([time, *others], "time", time.unit or "ms")
    keys = [c for c in reading.columns if _is_key(c)]
    long = is_long(reading)
    # "distance" labels rows, while "100 µm" holds a trace.
    distances = [c for c in with_role(reading, "distance") if not c.is_numbered]
    columns = _voltage_columns(reading, frame, [time, *keys, *distances])
    is_short = len(set(frame.column(time.place))) < limits.FEWEST_SAMPLES
    is_other = reading.choices.values or reading.choices.divide_by or (distances and not long)
    if not columns:
        raise frame.top.error(f"there are times in {time.name}, but no column of voltages")
    if is_short or is_other:
        raise reading.ask_role(
            f"this is a trace over time, in {time.name}, which needs voltages at "
            f"{limits.FEWEST_SAMPLES} times or more, and no distances, ratios or choice of values. "
            "Or is that column something else?",
            (time, "ignore"),
        )
    if not time.unit:
        raise reading.ask_role(f"{time.name} names no unit: µs, ms or s?", (time, "time:ms"))
    reading.use(time, "time", time.unit)
    if long and len(columns) > 1:
        raise reading.ask_which(columns, "voltage", columns[0].unit or "mV")
    voltages, unit = _voltages(reading, frame, columns)
    times = frame.numbers_of(time.place) * MICROSECONDS[time.unit]
    frame.refuse_rows(np.isnan(times) & np.isfinite(voltages).any(axis=1), "the time is missing")
    return Samples(times, time.unit, voltages, unit, columns, keys)


def _is_key(column: Column) -> bool:
    """Whether a column labels rows, as "compartment" does, while "compartment 2" holds a trace."""
    holds_values = column.is_numbered or column.is_current or column.unit in _VOLTAGES
    return column.role in _KEYS and (column.chosen or not holds_values)


def _voltage_columns(reading: Reading, frame: Frame, taken: list[Column]) -> list[Column]:
    return with_role(reading, *TRACE_ROLES) or [
        c
        for c in reading.columns[frame.is_indexed :]
        if c not in taken
        and c.role not in ("ignore", "group", "sd", "time")
        and not (c.is_current or other_unit(c.heading))
        and frame.has_numbers(c.place)
    ]


def _voltages(reading: Reading, frame: Frame, columns: list[Column]) -> tuple[Floats, str]:
    """The voltages as (row, column), and their unit. All volts are converted to mV."""
    units = [c.unit if c.unit in _VOLTAGES else frame.title_unit for c in columns]
    for column, unit in zip(columns, units, strict=True):
        role = column.role if column.role in TRACE_ROLES else "voltage"
        if unit not in _VOLTAGES:
            named = column._replace(heading="*") if len(columns) > 1 else column
            question = f"{column.name} names no unit: mV, V or ADC steps? Or is it to be ignored?"
            raise reading.ask_role(question, (named, f"{role}:mV"))
        reading.use(column, role, unit)
    kinds = {"mV" if unit in VOLTS else unit for unit in units}
    if len(kinds) > 1:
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
    if roles != {"site", "sweep"}:
        if all(labels):
            # Reversing keeps neighbours together, and makes the soma compartment 0.
            order = list(labels[::-1] if labels[-1] == "soma" != labels[0] else labels)
            index = numbering([frame.top] * len(labels), [order], reading.remarks)
            return [index[label] for label in labels]
        if all(is_sweep) and not any(labels):
            return [0] * len(columns)
    unit = reading.used[columns[0].place].unit
    every = columns[0]._replace(heading="*")
    raise reading.ask_role(
        f"are {names_of(columns)} sites, or sweeps of one site? "
        "Give all of them the role site, or all the role sweep.",
        (every, f"site:{unit}"),
    )


def rows_of_sweeps(
    reading: Reading, frame: Frame, keys: list[Column]
) -> list[tuple[tuple[int | None, int | None], Ints]]:
    """The rows of each sweep, after its compartment and its input where columns name these."""
    roles = [role for role in _SITE_KEYS if any(key.role == role for key in keys)]
    named = [column for role in roles if (column := the_column(reading, role))]
    if roles == ["input"]:
        raise frame.top.error("a column of inputs needs a column of compartments")
    sites = compartments_in(reading, frame, named) if named else []
    repeats = [np.array(frame.column(key.place)) for key in keys if key.role == "repeat"]
    # Each distinct combination of labels gets a number.
    sweep = np.zeros(len(frame.body), dtype=int)
    for labels in (*sites, *repeats):
        own = np.unique(labels, return_inverse=True)[1]
        sweep = np.unique(sweep * (own.max() + 1) + own, return_inverse=True)[1]
    order = np.argsort(sweep, kind="stable")
    found = []
    for rows in np.split(order, np.flatnonzero(np.diff(sweep[order])) + 1):
        compartment = int(sites[0][rows[0]]) if sites else None
        stimulated = int(sites[1][rows[0]]) if len(sites) > 1 else None
        found.append(((compartment, stimulated), rows))
    return found
