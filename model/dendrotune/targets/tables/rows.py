"""Cells that remember where they stood, and their numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.tables.numbers import either_way, is_unmeasured, number, reads_either_way

_LARGEST = 1e15


class Row(NamedTuple):
    """The cells of one line of text or one row of a sheet, and its number from 1."""

    line: int
    cells: list[str]
    """Empty for a blank line, which is not the same as a row of empty cells."""
    noun: str = "line"
    comment: bool = False
    is_header: bool = False
    """Whether the file's format marks it as a header."""

    @property
    def place(self) -> str:
        return f"{self.noun} {self.line}"

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def text(self) -> str:
        return " ".join(self.filled)

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    @property
    def holds_numbers(self) -> bool:
        """Whether most of it is numbers, which a row such as "temperature, 34" is not."""
        return 2 * sum(number(cell) is not None for cell in self.cells) > len(self.filled)

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def error(self, reason: str) -> InputError:
        return InputError(f"{self.place}: {reason}")


def check_cell_count(cells: int) -> None:
    if cells > limits.TABLE_CELLS:
        raise InputError(f"more cells than the limit of {limits.TABLE_CELLS:,}")


def numbers_in(rows: Sequence[Row], columns: Sequence[int], separator: str) -> Floats:
    """The numbers in these columns as (row, column), with NaN for an unmeasured cell."""
    check_cell_count(len(rows) * len(columns))
    first, last = columns[0], max(columns)
    are_adjacent = list(columns) == list(range(first, last + 1))
    cells: list[str] = []
    for row in rows:
        line = row.cells if len(row.cells) > last else row.cells + [""] * (last + 1)
        cells += line[first : last + 1] if are_adjacent else [line[column] for column in columns]
    has_commas = "," in "".join(cells)
    if has_commas or separator == ";":
        _check_marks(rows, cells, len(columns), separator)
    values = _plain_numbers(cells, has_commas)
    if values is None:
        values = np.array([_value(cell, rows[k // len(columns)]) for k, cell in enumerate(cells)])
    return values.reshape(len(rows), len(columns))


def _plain_numbers(cells: list[str], has_commas: bool) -> Floats | None:
    """Converts all cells at once, or gives None if any of them needs a closer look."""
    if has_commas or not all(cells):
        cells = [cell.replace(",", ".") or "nan" for cell in cells]
    try:
        # This gives the same numbers as `float`, several times as fast.
        values = np.fromiter(msgspec.convert(cells, list[float], strict=False), float, len(cells))
    except msgspec.ValidationError:
        return None
    return None if (np.abs(values) > _LARGEST).any() else values


def _value(cell: str, row: Row) -> float:
    if is_unmeasured(cell):
        return np.nan
    if (value := number(cell)) is None:
        raise row.error(f"{cell!r:.40} is not a number")
    if abs(value) > _LARGEST:
        raise row.error(f"{cell:.40} is too large for a measurement")
    return value


def _check_marks(rows: Sequence[Row], cells: list[str], width: int, separator: str) -> None:
    """Refuses 1,234 and 1.234 unless the rest of the table shows what the mark means."""

    def is_decimal(mark: str) -> bool:
        other = "," if mark == "." else "."
        return any(c.rfind(mark) > c.rfind(other) and not reads_either_way(c) for c in cells)

    text = "".join(cells)
    usual = "," if separator == ";" else "."
    for mark, other in (",.", ".,"):
        if mark not in text:
            continue
        contradicted = other in text and is_decimal(other)
        if not contradicted and (mark == usual or is_decimal(mark)):
            continue
        for column in range(width):
            above_below = cells[column::width]
            if contradicted or any(len(cell) == 3 and cell.isdigit() for cell in above_below):
                for row, cell in zip(rows, above_below, strict=True):
                    if mark in cell and reads_either_way(cell):
                        raise row.error(either_way(cell))
