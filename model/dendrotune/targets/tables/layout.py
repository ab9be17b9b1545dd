"""Tells the layouts apart: by the roles of columns, and for a bare block by its shape."""

from dataclasses import replace

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.targets.tables.cells import is_number_like, is_unmeasured
from dendrotune.targets.tables.columns import Column, Reading, with_role
from dendrotune.targets.tables.frame import Frame, counts_up, label_numbers, name_sites

_ROWS_TO_TELL = 2 * limits.COMPARTMENTS


def is_against_distance(reading: Reading, frame: Frame) -> bool:
    roles = {column.role for column in reading.columns}
    if {"input", "compartment"} <= roles or is_matrix(reading, frame):
        return False
    wants_distances = reading.choices.divide_by or roles & {"numerator", "log-ratio"}
    return bool("distance" in roles or wants_distances) or _is_two_series(reading, frame)


def with_numbered_header(frame: Frame) -> Frame:
    """Takes a first row of 0, 1, 2, ... for the header, as pandas writes it."""
    top, *body = frame.body
    has_corner = not is_number_like(top.cells[0])
    numbers = top.filled if is_number_like(top.filled[0]) else top.filled[1:]
    in_order = sorted(numbers, key=lambda x: (len(x), x))
    if frame.header or not (body and numbers and counts_up(in_order)):
        return frame
    if len(numbers) == 2 and not has_corner:  # "0, 1" also begins a table of ratios.
        is_header = len(body) == 2 and peaks_at_inputs(replace(frame, body=body).numbers([0, 1]))
    else:
        is_header = numbers[0] == "0" or (
            len(numbers) > 1 and (has_corner or len(numbers) == len(body))
        )
    if len(top.cells) < min(len(row.cells) for row in body):
        top = top._replace(cells=["", *top.cells])
    return replace(frame, header=top, body=body) if is_header else frame


def labels_and_values(reading: Reading, frame: Frame) -> tuple[Column | None, list[Column]]:
    """The column that labels the rows, if there is one, and those beside it."""
    columns = [c for c in reading.columns if c.role not in ("ignore", "group")] or reading.columns
    first, *others = columns
    if named := [c for c in columns if c.role == "compartment" and not label_numbers([c.heading])]:
        return named[0], [column for column in columns if column.place != named[0].place]
    cells = [row.cell(first.place) for row in frame.body[:_ROWS_TO_TELL]]
    words = sum(not (is_number_like(cell) or is_unmeasured(cell)) for cell in cells)
    names = [column.heading for column in others]
    is_corner = bool(label_numbers(names)) and not label_numbers([first.heading, *names])
    is_index = counts_up(cells) and (cells[0] == "0" or len(columns) != len(cells))
    is_corner |= bool(frame.header) and not first.heading and bool(label_numbers(cells))
    labels = others and not first.chosen and (2 * words > len(cells) or is_index or is_corner)
    return (first, others) if labels else (None, columns)


def is_matrix(reading: Reading, frame: Frame) -> bool:
    """Whether each column of numbers is an input or a compartment, by its label."""
    rows, columns = labels_and_values(reading, frame)
    names = [column.heading.lower() for column in columns]
    if not (names and all(names)) or any(c.chosen and c.role != "amplitude" for c in columns):
        return False
    if rows and rows.role == "distance" and rows.heading.lower() != "x":
        return False
    if len(names) == 1 and not label_numbers(names):
        return False
    if name_sites(names) and not with_role(reading, "distance"):
        return True
    return rows is not None and set(names) <= {x.lower() for x in frame.column(rows.place)}


def _is_two_series(reading: Reading, frame: Frame) -> bool:
    """Whether there are just two columns of numbers, which do not look like a matrix."""
    rows, columns = labels_and_values(reading, frame)
    columns = [column for column in columns if frame.has_numbers(column.place) or not frame.header]
    if len(columns) != 2 or any(
        c.role in ("compartment", "input", "sd", "repeat") for c in reading.columns
    ):
        return False
    if all(column.chosen and column.role == "amplitude" for column in columns):
        return False
    if reading.choices.values or any(column.heading for column in columns):
        return True
    values = frame.numbers([c.place for c in columns])
    # Empty cells at the end of every row may be inputs that were not measured.
    cells_in_each_row = min(len(row.cells) for row in frame.body)
    is_square = 1 < len(values) <= cells_in_each_row - columns[0].place
    return not (is_square and (rows or peaks_at_inputs(values)))


def peaks_at_inputs(matrix: Floats) -> bool:
    """Whether each input's EPSP is largest where it enters, as in any passive cable."""
    return bool(((matrix[:, : len(matrix)] >= matrix.diagonal()).sum(axis=0) <= 1).all())


def is_trace(x: Floats, y: Floats) -> bool:
    """Whether points look like a trace: evenly spaced, smooth, and turning back."""
    if len(x) < 20 or not np.isfinite(x + y).all() or np.ptp(np.diff(x)) > 0.1 * abs(x[1] - x[0]):
        return False
    swing = np.abs(y - y[0]).argmax()
    is_smooth = np.median(np.abs(np.diff(y))) < 0.1 * np.ptp(y)
    return bool(is_smooth and abs(y[swing] - y[-1]) > 0.25 * np.ptp(y))
