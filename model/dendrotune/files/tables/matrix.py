"""The layouts that are a block of amplitudes: a matrix, a column, or a row for each repeat."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.tables.amplitudes import AmplitudeTable, check_compartments, mean_and_sd
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import counts_up, label_numbers, read_heading
from dendrotune.files.tables.numbers import is_number_like, is_unmeasured
from dendrotune.files.tables.rows import Row, numbers_in

_REPEATS_DIFFER_BY = 0.25
"""The most that a repeat strays from the mean, as a share of the largest amplitude."""


class Block(NamedTuple):
    frame: Frame
    values: Floats
    row_labels: list[str]
    column_labels: list[str]
    corner: str
    first_column: int

    @property
    def unit(self) -> str:
        texts = [*self.column_labels, self.corner, *self.row_labels[:1]]
        units = (read_heading(text).amplitude_unit for text in texts)
        return next(filter(None, units), self.frame.title_unit)


def find_block(frame: Frame) -> Block:
    """Tells the labels from the amplitudes. Labels may be bare numbers, as pandas writes them."""
    if frame.header is None and _has_numbered_header(frame):
        top, *body = frame.body
        if counts_up(top.filled) and len(top.cells) < min(len(row.cells) for row in body):
            top = top._replace(cells=["", *top.cells])
        gaps = [gap for gap in frame.gaps if gap.line > top.line]
        frame = replace(frame, header=top, body=body, gaps=gaps)
    frame.check_rectangular()
    rows, header = frame.body, frame.header
    first = next(k for k in range(frame.width) if any(row.cell(k) for row in rows))
    if frame.headings[0].role == "compartment" and not label_numbers(
        header.filled if header else []
    ):
        first = 0
    labels = [row.cell(first) for row in rows]
    if frame.width - first > 1 and _are_labels(labels, frame, first):
        corner, first = header.cell(first) if header else "", first + 1
    else:
        labels, corner = [], ""
        if frame.width == len(rows) or (header and header.cell(0)):
            first = 0  # Not a margin, but inputs that were not measured.
    columns = range(first, frame.width)
    values = numbers_in(rows, columns, frame.separator)
    names = [header.cell(k) for k in columns] if header else []
    return Block(frame, values, labels, names, corner, first)


def _has_numbered_header(frame: Frame) -> bool:
    top, below = frame.body[0], len(frame.body) - 1
    if not below:
        return False
    if not is_number_like(top.cells[0]):
        numbers = top.filled[not is_number_like(top.filled[0]) :]
        in_any_order = sorted(numbers, key=lambda cell: (len(cell), cell))
        # Distances as labels rise along both edges, where amplitudes would fall.
        if below > 1 and numbers == in_any_order == [row.cell(0) for row in frame.body[1:]]:
            return True
        return bool(numbers) and counts_up(in_any_order) and (len(numbers) > 1 or numbers == ["0"])
    if not counts_up(top.filled):
        return False
    if len(top.filled) == 2:  # "0, 1" also begins a table of ratios against distance.
        return below == 2 and peaks_at_inputs(numbers_in(frame.body[1:], (0, 1), frame.separator))
    return len(top.filled) == below or top.cells[0] == "0"


def _are_labels(labels: list[str], frame: Frame, column: int) -> bool:
    words = [not (is_number_like(label) or is_unmeasured(label)) for label in labels]
    beside = frame.width - column - 1
    if 2 * sum(words) > len(words) or (words[0] and counts_up(labels[1:]) and len(labels) > 2):
        return True
    if (header := frame.header) and not is_number_like(corner := header.cell(column)):
        names = header.cells[column + 1 : frame.width]
        numbered = label_numbers(names) is not None and label_numbers([corner, *names]) is None
        is_corner = numbered or not corner or frame.headings[column].role == "other"
        if is_corner and (label_numbers(labels) or (numbered and not any(labels))):
            return True
    is_square = beside + 1 == len(labels)
    return counts_up(labels) and (labels[0] == "0" or not is_square)


def peaks_at_inputs(matrix: Floats) -> bool:
    """Whether each input's EPSP is largest where it enters, as in any passive cable."""
    return bool(((matrix[:, : len(matrix)] >= matrix.diagonal()).sum(axis=0) <= 1).all())


def amplitude_table(block: Block) -> AmplitudeTable:
    if _holds_repeats(block):
        n = math.isqrt(block.values.shape[1])
        check_compartments(n)
        cells = np.broadcast_to(np.arange(n * n), block.values.shape)
        mean, sd = mean_and_sd(block.values, cells, (n, n))
        count = len(block.values)
        layout = f"{count:,} repeat{'s' * (count > 1)}, one in each row"
        return AmplitudeTable(mean, layout, block.unit, sd, block.values.reshape(-1, n, n))
    return _matrix(block)


def _holds_repeats(block: Block) -> bool:
    count, width = block.values.shape
    n = math.isqrt(width)
    if n < 2 or n * n != width:
        return False
    if block.column_labels and not all(map(str.isdigit, block.column_labels)):
        return False
    values = np.nan_to_num(block.values)
    mean = values.sum(axis=0) / np.maximum(np.isfinite(block.values).sum(axis=0), 1)
    stray = np.nan_to_num(np.abs(block.values - mean)).max()
    alike, cable = stray < _REPEATS_DIFFER_BY * mean.max(), peaks_at_inputs(mean.reshape(n, n))
    if count == width:
        if not alike or peaks_at_inputs(block.values):
            return False
        if not cable and block.column_labels:
            raise (block.frame.header or block.frame.body[0]).error(
                f"this could be {count} compartments or {count} repeats of {n}; head the columns "
                "'input 0', 'input 1', ... for the first, or remove a row for the second"
            )
        return cable and bool(block.column_labels)
    if block.column_labels and counts_up(block.column_labels):
        return count > width or bool(alike and (count > 1 or cable))
    return not block.column_labels and bool(alike and cable)


def _matrix(block: Block) -> AmplitudeTable:
    block = _with_unmeasured_rows(block)
    values, rows, columns = block.values, block.row_labels, block.column_labels
    layout = "a matrix with a row for each compartment"
    if values.shape[1] == 1:
        layout = f"a column headed {columns[0]!r:.40}" if any(columns) else "a column"
    if transposed := _rows_are_inputs(block):
        values, rows, columns = values.T, columns, rows
        layout = "a matrix with a row for each input"
    n, width = values.shape
    if n == 1 and not transposed:
        raise block.frame.body[0].error(
            "is the only row of numbers; give each compartment a row of its own"
        )
    try:
        row_order, base = _positions(rows, n)
        inputs = _input_positions(rows, row_order, columns, base) if columns else None
    except InputError as error:
        raise (block.frame.header or block.frame.body[0]).error(error.reason) from None
    if inputs is None and width not in (1, n):
        padded = min(len(row.cells) for row in block.frame.body) - block.first_column
        if transposed or not width < n <= padded:
            raise block.frame.body[0].error(
                f"here begin {n:,} rows of {width:,} numbers, but amplitudes are a square or one "
                "column; other layouts need headings, such as input, compartment, amplitude"
            )
    check_compartments(n)
    inputs = inputs or list(range(width))
    amplitudes = np.full((n, 1 if inputs == [0] else n), np.nan)
    amplitudes[np.ix_(row_order, inputs)] = values
    for k in np.flatnonzero(amplitudes.diagonal() <= 0).tolist():
        row = block.frame.body[inputs.index(k) if transposed else row_order.index(k)]
        raise row.error(f"the amplitude at the input, compartment {k}, must be positive")
    return AmplitudeTable(amplitudes, layout, block.unit)


def _with_unmeasured_rows(block: Block) -> Block:
    """An empty row is a compartment if the square needs it, and otherwise only spacing."""
    frame, (count, width) = block.frame, block.values.shape
    if block.row_labels:
        return block
    inner = [gap for gap in frame.gaps if frame.body[0].line < gap.line < frame.body[-1].line]
    if width > 1:
        options = ([gap for gap in gaps if gap.cells] for gaps in (inner, frame.gaps))
        kept: list[Row] = next((gaps for gaps in options if count + len(gaps) == width), [])
    else:
        # CSV writers mark a lone empty cell as "", but spreadsheets leave the line blank.
        below_title = bool(frame.titles and not any(h.role for h in frame.headings))
        quoted = [gap for gap in frame.gaps if gap.cells == [""] and gap.noun == "line"]
        kept = [gap for gap in quoted if gap.line > frame.body[0].line or not below_title]
        blank = [gap for gap in inner if gap.cells != [""] or gap.noun != "line"]
        if blank and not _is_double_spaced(frame.body, blank):
            raise blank[0].error(
                "is empty, within a single column; write nan for a compartment that was not "
                "measured, or remove it"
            )
    body = sorted([*frame.body, *kept])
    values = np.full((len(body), width), np.nan)
    values[[any(row.cells) for row in body]] = block.values
    return block._replace(frame=replace(frame, body=body), values=values)


def _is_double_spaced(body: list[Row], gaps: list[Row]) -> bool:
    return len(body) > 2 and {row.line + 1 for row in body[:-1]} <= {gap.line for gap in gaps}


def _rows_are_inputs(block: Block) -> bool:
    """By the labels, else by a corner such as "input \\ compartment", which names rows first."""
    down, across = (
        {read_heading(label).role for label in labels[:3]}
        for labels in (block.row_labels, block.column_labels)
    )
    if across == {"input"} or down == {"compartment"}:
        return False
    corner = read_heading(re.split(r"[\\/|]| x ", block.corner)[0]).role
    return down == {"input"} or (corner == "input" and block.values.shape[1] > 1)


def _positions(labels: list[str], count: int) -> tuple[list[int], int]:
    """Where each row belongs, and the number of the first compartment."""
    numbers = label_numbers(labels)
    for base in (0, 1):
        if numbers and sorted(numbers) == list(range(base, base + count)):
            return [k - base for k in numbers], base
    named = list(filter(None, labels))
    if len(set(named)) < len(named) or (numbers and max(numbers) <= limits.COMPARTMENTS):
        raise InputError(
            f"the labels {', '.join(labels):.80} skip or repeat a compartment; give each one "
            "its own row and column, empty if it was not measured"
        )
    return list(range(count)), 0


def _input_positions(
    rows: list[str], row_order: list[int], columns: list[str], base: int
) -> list[int] | None:
    """The input of each column, where its label tells."""
    n, names = len(row_order), [label.lower() for label in columns]
    by_name = {label.lower(): k for label, k in zip(rows, row_order, strict=False)}
    if (
        len(by_name) == n
        and len(set(names)) == len(names)
        and all(name in by_name for name in names)
    ):
        return [by_name[name] for name in names]
    if len(columns) == n:
        return _positions(columns, n)[0]
    numbers = label_numbers(columns)
    if numbers and read_heading(columns[0]).role == "input":
        inputs = [k - base for k in numbers]
        return inputs if len(set(inputs) & set(range(n))) == len(inputs) else None
    return None
