"""Reads amplitudes by compartment: a column, a matrix, the long form, or a row for each repeat."""

import math
import re
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.targets.tables.amplitudes import AmplitudeTable, check_compartments, mean_and_sd
from dendrotune.targets.tables.columns import (
    VALUE_ROLES,
    Column,
    Reading,
    amplitudes_in,
    compartments_in,
    features_in,
    names_of,
    sds_in,
    the_column,
    with_role,
)
from dendrotune.targets.tables.frame import Frame, counts_up, label_numbers, name_sites
from dendrotune.targets.tables.headings import other_unit, read_heading
from dendrotune.targets.tables.layout import is_matrix, is_trace, labels_and_values, peaks_at_inputs
from dendrotune.text import counted, listed

_REPEATS_DIFFER_BY = 0.25
"""Of the largest amplitude: how far nearly all repeats stay from their median."""


def read(reading: Reading, frame: Frame) -> AmplitudeTable:
    if reading.choices.values not in (None, "amplitude") or reading.choices.divide_by:
        raise frame.top.error(
            "here begin amplitudes by compartment; ratios need a column of distances"
        )
    rows, columns = labels_and_values(reading, frame)
    if not is_matrix(reading, frame) and (frame.header or any(c.chosen for c in columns)):
        columns = _amplitude_columns(reading, frame, columns)
        if len(columns) == 1 and (compartment := the_column(reading, "compartment")):
            return _long_form(reading, frame, compartment, columns[0])
    if rows and rows.heading and rows.role not in ("compartment", "input") and not rows.sure:
        if rows.unit:
            raise frame.top.error(f"{rows.name} holds neither compartments nor distances")
        raise reading.ask_role(f"does {rows.name} name the compartments?", (rows, "compartment"))
    return read_block(reading, frame, rows, columns)


def _amplitude_columns(reading: Reading, frame: Frame, columns: list[Column]) -> list[Column]:
    numeric = [c for c in columns if frame.has_numbers(c.place) and c.role in ("", *VALUE_ROLES)]
    numeric = [c for c in numeric if c.chosen or not other_unit(c.heading)]
    named = [c for c in with_role(reading, *VALUE_ROLES) if c in numeric]
    is_long = bool(with_role(reading, "compartment"))
    if not numeric:
        raise frame.top.error("these columns are no target; it needs amplitudes or ratios")
    if named and all(c.chosen and c.role in ("amplitude", "ratio") for c in named):
        return named
    # Without a column of compartments, any other column of numbers could be a distance.
    candidates = named if is_long and named else numeric
    first = candidates[0]
    if len(candidates) > 1:
        question = f"{names_of(candidates)} could each be the amplitude."
        raise reading.ask_role(f"{question} Choose one, or * for a matrix.", (first, "amplitude"))
    if not (reading.choices.values or (first.sure and first.role in ("amplitude", "ratio"))):
        raise reading.ask_role(f"does {first.name} hold EPSP amplitudes?", (first, "amplitude"))
    return [first]


def _long_form(
    reading: Reading, frame: Frame, compartment: Column, amplitude: Column
) -> AmplitudeTable:
    """Reads a row for each amplitude, labelled with its compartment and perhaps its input."""
    keys = [compartment, *filter(None, [the_column(reading, "input")])]
    recorded, *stimulated = compartments_in(reading, frame, keys)
    n = 1 + int(np.max([recorded, *stimulated]))
    check_compartments(n)
    if stimulated and stimulated[0].any():
        shape, cells = (n, n), recorded * n + stimulated[0]
    else:
        shape, cells = (n, 1), recorded
    values, unit = amplitudes_in(reading, frame, [amplitude])
    mean, sd = mean_and_sd(values[:, 0], cells, shape, reading.remarks)
    layout = f"{len(values):,} rows in long form"
    if sd is not None:
        layout += ", as means of repeated rows"
    elif (stated := sds_in(reading, frame, unit)) is not None:
        sd = mean_and_sd(stated, cells, shape, [])[0]
    features = features_in(reading, frame, cells.astype(float))
    return AmplitudeTable(mean, layout, unit, sd, features=features)


def read_block(
    reading: Reading, frame: Frame, rows: Column | None, columns: list[Column]
) -> AmplitudeTable:
    """Reads the amplitudes in `columns`. `rows` is the column that labels the rows, if any."""
    labels, corner = (frame.column(rows.place), rows.heading) if rows else ([], "")
    values, unit = amplitudes_in(reading, frame, columns, " ".join([corner, *labels[:1]]))
    names = [column.heading for column in columns if column.heading]
    if _holds_repeats(frame, values, names):
        n = math.isqrt(len(columns))
        check_compartments(n)
        cells = np.broadcast_to(np.arange(n * n), values.shape)
        mean, sd = mean_and_sd(values, cells, (n, n), reading.remarks)
        layout = f"{counted(len(values), 'repeat')}, one in each row"
        return AmplitudeTable(mean, layout, unit, sd, values.reshape(-1, n, n))
    if with_role(reading, "repeat") or (label_numbers(labels[:9]) and not name_sites(labels[:9])):
        of_them = f", with a mean of {np.nanmean(values):.4g}" if len(columns) == 1 else ""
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
    sd = sds_in(reading, frame, unit) if len(columns) == 1 and not rows else None
    return table if sd is None else replace(table, sd=sd[:, None])


def _check_column(reading: Reading, frame: Frame, column: Column, values: Floats) -> None:
    """Asks about a single column that looks like a trace, or like repeats at one site."""
    if not column.chosen and is_trace(np.arange(len(values), dtype=float), values):
        question = "this looks like a trace over time, but a target needs its amplitudes."
        raise reading.ask_role(f"{question} Or is each row a compartment?", (column, "amplitude"))
    counters = [
        c for c in reading.columns if c.place != column.place and counts_up(frame.column(c.place))
    ]
    known = values[np.isfinite(values)]
    if counters and len(known) > 1:
        peak = known.argmax()
        slack = _REPEATS_DIFFER_BY * known.max()
        climbs = np.r_[np.diff(known[peak:]), np.diff(known[peak::-1])]
        if np.ptp(known) < slack or climbs.clip(0).sum() > slack / 2:
            raise reading.ask_role(
                "the amplitudes do not fade from row to row, so they look like repeats at one "
                f"site. Or does {counters[0].name} number the compartments?",
                (counters[0], "compartment"),
            )


def _holds_repeats(frame: Frame, values: Floats, names: list[str]) -> bool:
    """Whether each row is one repeat of a whole square of amplitudes, flattened."""
    count, width = values.shape
    n = math.isqrt(width)
    if n < 2 or n * n != width or not (names and counts_up(names)):
        return False
    if count > width:
        return True
    middle = np.median(np.nan_to_num(values[:200]), axis=0)
    strays = np.abs(values[:200] - middle) >= _REPEATS_DIFFER_BY * middle.max()
    are_alike = strays.mean() < 0.02
    is_cable = peaks_at_inputs(middle.reshape(n, n))
    if count < width:
        return bool(are_alike and (is_cable or count > 1))
    if not are_alike or peaks_at_inputs(values):
        return False
    if not is_cable:
        raise frame.top.error(
            f"this could be {count} compartments or {count} repeats of {n}; head the columns "
            "'input 0', 'input 1', ... for the first, or remove a row for the second"
        )
    return True


def _matrix(
    frame: Frame, values: Floats, rows: list[str], columns: list[str], corner: str, unit: str
) -> AmplitudeTable:
    """Puts the values in the order of compartments and inputs, given the labels of both."""
    layout = "a column" if values.shape[1] == 1 else "a matrix with a row for each compartment"
    is_transposed = _rows_are_inputs(rows, columns, corner)
    if is_transposed:
        values = values.T
        rows, columns = columns, rows
        layout = "a matrix with a row for each input"
    n, width = values.shape
    if n == 1:
        raise frame.body[0].error("is the only row of numbers; give each compartment its own")
    order, inputs = _compartments_and_inputs(frame, rows, columns, n, width)
    if len(set(inputs) & set(range(n))) != width:
        raise frame.body[0].error(
            f"here begin {n:,} rows of {width:,} numbers, but amplitudes are a square or one "
            "column; other layouts need headings (0, 1, 2, ... for a repeat in each row), or a "
            "role for each column (--column 1=distance)"
        )
    check_compartments(n)
    amplitudes = np.full((n, 1 if inputs == [0] else n), np.nan)
    amplitudes[np.ix_(order, inputs)] = values
    floor = np.fmax.reduce(amplitudes) / 2 if width > 1 else 0
    if too_low := np.flatnonzero(amplitudes.diagonal() <= floor).tolist():
        k = too_low[0]
        row = frame.body[inputs.index(k) if is_transposed else order.index(k)]
        raise row.error(f"the amplitude at the input, compartment {k}, must be about the highest")
    return AmplitudeTable(amplitudes, layout, unit)


def _compartments_and_inputs(
    frame: Frame, rows: list[str], columns: list[str], n: int, width: int
) -> tuple[list[int], list[int]]:
    """The compartment of each row and the input of each column; no inputs if nothing tells them."""
    order, first = _positions(frame, rows, n)
    by_name = {label.lower(): k for label, k in zip(rows, order, strict=False)}
    if columns and all(name.lower() in by_name for name in columns):
        # Under a bare index and bare numbers, these could be repeats that have lost a column.
        if 1 < width < n and columns[-1].isdecimal() and not frame.headings[0]:
            raise frame.top.error(
                f"these could be {n} compartments, or {n} repeats that lack a column; head the "
                "columns 'input 0', 'input 1', ... for the first, or add the column for the second"
            )
        return order, [by_name[name.lower()] for name in columns]
    if len(columns) == n:
        return order, _positions(frame, columns, n)[0]
    numbers = label_numbers(columns)
    if numbers and read_heading(columns[0]).role == "input":
        return order, [k - first for k in numbers]
    empty_columns = min(len(row.cells) for row in frame.body) - frame.width
    is_square = width <= n <= width + empty_columns
    return order, list(range(width)) if width == 1 or is_square else []


def _with_unmeasured_rows(frame: Frame, values: Floats) -> tuple[Frame, Floats]:
    """Puts in NaN for the empty rows that stand for compartments, and not for spacing."""
    count, width = values.shape
    body = frame.body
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
        blank = [gap for gap in inner if gap not in kept]
        is_double_spaced = 1 < count - 1 <= len(blank)
        if blank and not is_double_spaced:
            raise blank[0].error("is empty, within a single column; write nan, or remove it")
    rows = sorted([*body, *kept])
    filled = np.full((len(rows), width), np.nan)
    filled[[row.width > 0 for row in rows]] = values
    return replace(frame, body=rows), filled


def _rows_are_inputs(rows: list[str], columns: list[str], corner: str) -> bool:
    """Whether the labels, or a corner such as "input / compartment", put inputs in the rows."""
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
