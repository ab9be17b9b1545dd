"""Amplitudes in a block: a column, a matrix, or a row for each repeat."""

import math
import re
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.files.tables.amplitudes import AmplitudeTable, check_compartments, mean_and_sd
from dendrotune.files.tables.columns import amplitudes_in, the_column, with_role
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import (
    counts_up,
    label_numbers,
    name_sites,
    read_heading,
)
from dendrotune.files.tables.layout import is_trace, peaks_at_inputs
from dendrotune.files.tables.reading import Column, Reading
from dendrotune.text import listed

_REPEATS_DIFFER_BY = 0.25
"""Of the largest amplitude: how far nearly all repeats stay from their median."""


def read_block(
    reading: Reading, frame: Frame, rows: Column | None, columns: list[Column]
) -> AmplitudeTable:
    labels, corner = (frame.column(rows.place), rows.heading) if rows else ([], "")
    values, unit = amplitudes_in(reading, frame, columns, " ".join([corner, *labels[:1]]))
    names = [column.heading for column in columns if column.heading]
    if _holds_repeats(frame, values, names):
        check_compartments(n := math.isqrt(len(columns)))
        cells = np.broadcast_to(np.arange(n * n), values.shape)
        mean, sd = mean_and_sd(values, cells, (n, n), reading.remarks)
        layout = f"{len(values):,} repeat{'s' * (len(values) > 1)}, one in each row"
        return AmplitudeTable(mean, layout, unit, sd, values.reshape(-1, n, n))
    if with_role(reading, "repeat") or (label_numbers(labels[:9]) and not name_sites(labels[:9])):
        of_them = f", with a mean of {np.nanmean(values):.4g}" * (len(columns) == 1)
        raise frame.top.error(
            f"these are {len(values):,} repeats at one site{of_them}, not compartments"
        )
    if len(columns) == 1 and not with_role(reading, "compartment"):
        _check_column(reading, frame, columns[0], values[:, 0])
    if rows:
        reading.use(rows, "input" if _rows_are_inputs(labels, names, corner) else "compartment")
    else:
        frame, values = _with_unmeasured_rows(frame, values)
    table = _matrix(frame, values, labels, names, corner, unit)
    if len(columns) == 1 and not rows and (spread := the_column(reading, "sd")):
        reading.use(spread, "sd")
        return replace(table, sd=frame.numbers([spread.place]))
    return table


def _check_column(reading: Reading, frame: Frame, column: Column, values: Floats) -> None:
    """Nothing says that these rows are compartments, so they must not look like anything else."""
    if not column.chosen and is_trace(np.arange(len(values), dtype=float), values):
        question = "this looks like a trace over time, but a target needs its amplitudes."
        raise reading.ask_role(f"{question} Or is each row a compartment?", (column, "amplitude"))
    counters = [
        c for c in reading.columns if c.place != column.place and counts_up(frame.column(c.place))
    ]
    if counters and len(known := values[np.isfinite(values)]) > 1:
        peak, slack = known.argmax(), _REPEATS_DIFFER_BY * known.max()
        climbs = np.r_[np.diff(known[peak:]), np.diff(known[peak::-1])]
        if np.ptp(known) < slack or climbs.clip(0).sum() > slack / 2:
            raise reading.ask_role(
                "the amplitudes do not fade from row to row, so they look like repeats at one "
                f"site. Or does {counters[0].name} number the compartments?",
                (counters[0], "compartment"),
            )


def _holds_repeats(frame: Frame, values: Floats, names: list[str]) -> bool:
    (count, width), n = values.shape, math.isqrt(values.shape[1])
    if n < 2 or n * n != width or (names and not counts_up(names)):
        return False
    middle = np.median(np.nan_to_num(values[:200]), axis=0)
    strays = np.abs(values[:200] - middle) >= _REPEATS_DIFFER_BY * middle.max()
    alike, cable = strays.mean() < 0.02, peaks_at_inputs(middle.reshape(n, n))
    if count != width:
        return bool((names and count > width) or (alike and (cable or (names and count > 1))))
    if alike and names and not cable and not peaks_at_inputs(values):
        raise frame.top.error(
            f"this could be {count} compartments or {count} repeats of {n}; head the columns "
            "'input 0', 'input 1', ... for the first, or remove a row for the second"
        )
    return bool(alike and names and not peaks_at_inputs(values))


def _matrix(
    frame: Frame, values: Floats, rows: list[str], columns: list[str], corner: str, unit: str
) -> AmplitudeTable:
    layout = "a column" if values.shape[1] == 1 else "a matrix with a row for each compartment"
    if transposed := _rows_are_inputs(rows, columns, corner):
        values, rows, columns, layout = (
            values.T,
            columns,
            rows,
            "a matrix with a row for each input",
        )
    n, width = values.shape
    if n == 1:
        raise frame.body[0].error("is the only row of numbers; give each compartment its own")
    order, first = _positions(frame, rows, n)
    by_name = {label.lower(): k for label, k in zip(rows, order, strict=False)}
    inputs, numbers = list(range(width)), label_numbers(columns)
    if columns and all(name.lower() in by_name for name in columns):
        inputs = [by_name[name.lower()] for name in columns]
    elif len(columns) == n:
        inputs = _positions(frame, columns, n)[0]
    elif numbers and read_heading(columns[0]).role == "input":
        inputs = [k - first for k in numbers]
    elif (
        width > 1 and not width <= n <= width + min(len(r.cells) for r in frame.body) - frame.width
    ):
        inputs = []
    if len(set(inputs) & set(range(n))) != width:
        raise frame.body[0].error(
            f"here begin {n:,} rows of {width:,} numbers, but amplitudes are a square or one "
            "column; other layouts need headings, or a role for each column (--column 1=distance)"
        )
    check_compartments(n)
    amplitudes = np.full((n, 1 if inputs == [0] else n), np.nan)
    amplitudes[np.ix_(order, inputs)] = values
    floor = np.fmax.reduce(amplitudes) / 2 if width > 1 else 0
    for k in np.flatnonzero(amplitudes.diagonal() <= floor).tolist():
        row = frame.body[inputs.index(k) if transposed else order.index(k)]
        raise row.error(f"the amplitude at the input, compartment {k}, must be about the highest")
    return AmplitudeTable(amplitudes, layout, unit)


def _with_unmeasured_rows(frame: Frame, values: Floats) -> tuple[Frame, Floats]:
    """An empty row is a compartment if the square needs it, and otherwise only spacing."""
    (count, width), body = values.shape, frame.body
    below = [gap for gap in frame.gaps if gap.line > (frame.header.line if frame.header else 0)]
    inner = [gap for gap in below if body[0].line < gap.line < body[-1].line]
    if width > 1:
        options = ([gap for gap in gaps if gap.cells] for gaps in (inner, below))
        kept = next((gaps for gaps in options if count + len(gaps) == width), [])
    else:
        # CSV writers mark a lone empty cell as "", but spreadsheets leave the line blank.
        kept = [
            g
            for g in below
            if g.cells == [""] and g.noun == "line" and (frame.header or g.line > body[0].line)
        ]
        if (blank := [gap for gap in inner if gap not in kept]) and not 1 < count - 1 <= len(blank):
            raise blank[0].error("is empty, within a single column; write nan, or remove it")
    filled = np.full((len(rows := sorted([*body, *kept])), width), np.nan)
    filled[[row.width > 0 for row in rows]] = values
    return replace(frame, body=rows), filled


def _rows_are_inputs(rows: list[str], columns: list[str], corner: str) -> bool:
    """By the labels, else by a corner such as "input \\ compartment", which names rows first."""
    down, across = (
        {read_heading(label).role for label in labels[:3]} for labels in (rows, columns)
    )
    if across == {"input"} or down == {"compartment"}:
        return False
    first = read_heading(re.split(r"[\\/|]| x ", corner)[0]).role
    return down == {"input"} or (first == "input" and len(columns) > 1)


def _positions(frame: Frame, labels: list[str], count: int) -> tuple[list[int], int]:
    """Where each row belongs, and the number of the first compartment."""
    numbers, named = label_numbers(labels), list(filter(None, labels))
    for first in (0, 1):
        if numbers and sorted(numbers) == list(range(first, first + count)):
            return [k - first for k in numbers], first
    if numbers or len(set(named)) < len(named):
        raise frame.top.error(
            f"the labels {listed(labels)} skip or repeat a compartment; give each one its own "
            "row and column, empty if it was not measured"
        )
    return list(range(count)), 0
