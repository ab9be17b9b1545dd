"""Cells that remember where they stood, and their numbers as people type them in any locale."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError

_PLAIN = re.compile(r"[-+]?(\d+([.,]\d+)?|\d+\.|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<group>[.,'’\u00a0\u202f\u2009])\d{3}((?P=group)\d{3})*"
    r"(?P<decimals>(?!(?P=group))[.,]\d+)?",
    re.ASCII,
)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_NUMBER_LIKE = re.compile(
    r"\W{0,2}\d(?!.*[^\W\d_]{3})|[-+]?inf(inity)?$|#[A-Z/0]+[!?]$|(about|approx\.?|ca\.?) ?\d",
    re.IGNORECASE,
)
_UNMEASURED = {
    "",
    "-",
    "--",
    "–",
    "—",
    "?",
    "nan",
    "-nan",
    "na",
    "n/a",
    "#n/a",
    "n.a.",
    "null",
    "none",
}
_LARGEST = 1e15


def parse_number(text: str) -> float:
    """Reads a typed number. A point and a comma are both decimal marks, so 1,07 is never 107."""
    text = text.strip()
    if (value := number(text)) is None:
        raise InputError(f"{text!r:.40} is not a number")
    if "," in text and reads_either_way(text):
        raise InputError(either_way(text))
    return value


def number(text: str) -> float | None:
    """The finite value of a cell, or None. A lone point or comma is the decimal mark."""
    text = text.replace("−", "-")
    if text.endswith("%") and "%" not in text[:-1]:
        percent = number(text[:-1].rstrip())
        return None if percent is None else percent / 100
    if not _PLAIN.fullmatch(text):
        if not (grouped := _GROUPED.fullmatch(text)):
            return None
        text = text.replace(grouped["group"], "")
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def reads_either_way(text: str) -> bool:
    """Whether the one mark in it could be a decimal mark or a thousands separator."""
    return bool(_EITHER_WAY.fullmatch(text))


def either_way(text: str) -> str:
    """The message for a number that `reads_either_way`."""
    digits = re.sub("[.,]", "", text)
    return f"'{text}' could hold thousands or decimals; write {digits} or {text}0"


def is_unmeasured(cell: str) -> bool:
    return cell.lower() in _UNMEASURED


def is_number_like(cell: str) -> bool:
    """Whether a cell is a number, or a mistyped one that must not pass for a heading."""
    return bool(_NUMBER_LIKE.match(cell))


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
