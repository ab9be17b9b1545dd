"""Splits delimited text and xlsx workbooks into rows of cells, and parses numbers in any locale."""

import csv
import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.disk import check_size
from dendrotune.targets.tables.headings import read_heading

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

SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_LINE_CHARACTERS = 500_000
_VOTERS = 24
_VOTE_CHARACTERS = 200
_WRAPPED_LINES = 6
_RULE = re.compile(r"```\w*|[+:|,;\s]*+[-=]{3}[-=+:|,;\s]*")
_COMMENT = re.compile(r'\s*("?)(#++(?![A-Z/0]+[!?]|N/A)|%|//)\s?')
# A heading keeps its unit, and a label its number: "distance (µm)", "input 0".
_SPACED_CELL = re.compile(
    r'"([^"]*)"|((?:(?i:input|compartment|comp|log|ln) (?=\d+\s+\D|\d+$|(?i:ratio)))?'
    r"\S+(?: [(\[][^()\[\]]*[)\]])?)"
)

_XML_BYTES_PER_CELL = 60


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
    last = max(columns)
    padded = (row.cells if len(row.cells) > last else row.cells + [""] * (last + 1) for row in rows)
    cells = [line[column] for line in padded for column in columns]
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


def as_plain_table(lines: list[str]) -> dict[int, list[str]]:
    """Edits the lines in place, so that each keeps its number.

    Returns the headings that the format gives, by the index of their line.
    """
    if re.match(r"ATF\b", lines[0]) and (records := re.match(r"\d{1,4}", "".join(lines[1:2]))):
        lines[: 2 + int(records[0])] = ["#"] * (2 + int(records[0]))
        return {}
    return _igor(lines) if lines[0].strip() == "IGOR" else _neuron(lines)


def _igor(lines: list[str]) -> dict[int, list[str]]:
    text = "\n".join(line for line in lines if line.startswith("X "))
    headers = {}
    if re.search(r'SetScale\S* x [^;]*?"[mµu]?s"', text):
        raise InputError("this is a trace over time, but a target needs its amplitudes")
    units = {
        name: unit for unit, name in re.findall(r'SetScale\S* [yd] [^;"]*"(\w+)",\s*(\w+)', text)
    }
    for index, line in enumerate(lines):
        lines[index] = "#" if re.match(r"IGOR|BEGIN|END|X ", line) else line.removeprefix("\t")
        if line.startswith("WAVES"):
            names = [name.strip("',") for name in line.split()[1:]]
            headers[index] = [
                f"{name} ({units[name]})" if name in units else name for name in names
            ]
    return _side_by_side(lines, headers)


def _side_by_side(lines: list[str], headers: dict[int, list[str]]) -> dict[int, list[str]]:
    """Joins the blocks in which Igor has saved one column each."""
    names = [name for header in headers.values() for name in header]
    roles = [read_heading(name).role for name in names]
    blocks = [
        [k for k in range(start + 1, end) if lines[k].strip() not in ("", "#")]
        for start, end in pairwise([*headers, len(lines)])
    ]
    are_sets = roles.count("distance") > 1 or set(roles) == {"amplitude"}
    if are_sets or len({len(block) for block in blocks}) != 1:
        return headers
    for first, *others in zip(*blocks, strict=True):
        lines[first] = "\t".join(lines[k] for k in (first, *others))
        for k in others:
            lines[k] = "#"
    for k in list(headers)[1:]:
        lines[k] = "#"
    return {min(headers): names}


def _neuron(lines: list[str]) -> dict[int, list[str]]:
    """Reads NEURON's vectors: a label, a count or a matrix's shape, and then the points."""
    headers = {}
    starts = [k + 1 for k, line in enumerate(lines[:-2]) if line.startswith("label:")]
    for index in starts or [0]:
        shape = re.fullmatch(r"\s*(\d{1,7})(?:\s+(\d{1,3}))?\s*", lines[index])
        count, width = map(int, shape.groups(0)) if shape else (0, 0)
        points = [line.split() for line in lines[index + 1 : index + 2 + count]]
        follows = "".join(points[count]) if len(points) > count else ""
        if (
            count < 2
            or len(points) < count
            or not all(points[:count])
            or width not in (0, len(points[0]))
            or follows[:6] not in ("", "label:")
        ):
            continue
        if starts:
            label = lines[index - 1].removeprefix("label:").strip()
            headers[index] = ["x"] * (len(points[0]) - 1) + [label]
            lines[index - 1] = f"# {label}"
        elif len(points[0]) > len(lines[0].split()):
            lines[0] = "#"
        elif number(points[0][0]) is not None:
            raise InputError(
                f"line 1: {count} could count the values; remove the line, or write {count}.0"
            )
    return headers


def split_text(text: str) -> tuple[list[Row], str]:
    """Splits text into rows, and returns them with their separator."""
    check_size(len(text), limits.TABLE_BYTES)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.removeprefix("\ufeff").split("\n", limits.TABLE_CELLS)
    check_cell_count(len(lines))
    headers = as_plain_table(lines)
    separator = _separator(lines)
    rows = []
    cells_in_all = 0
    for count, line in enumerate(lines, start=1):
        if len(line) > _LINE_CHARACTERS:
            raise Row(count, []).error(f"is longer than {_LINE_CHARACTERS:,} characters")
        if '"' in line:
            line = _with_wrapped_cells(lines, count - 1, separator)
        if _RULE.fullmatch(line):
            line = "#"
        if comment := _COMMENT.match(line):
            line = comment[1] + line[comment.end() :]
        elif "#" in line and '"' not in line:
            line = line.partition(" # ")[0]
        try:
            cells = headers.get(count - 1) or _cells(line, separator)
        except csv.Error as error:
            raise Row(count, []).error(str(error)) from None
        rows.append(Row(count, cells, "line", bool(comment), count - 1 in headers))
        cells_in_all += len(cells)
        check_cell_count(cells_in_all)
    return rows, separator


def _with_wrapped_cells(lines: list[str], index: int, separator: str) -> str:
    """Joins a line with those in which a quoted cell goes on.

    These become comments, so that every line keeps its number.
    """
    line = lines[index]
    if line.count('"') % 2 == 0 or not f"{separator}{line}".rpartition('"')[0].endswith(separator):
        return line
    for last, more in enumerate(lines[index + 1 : index + _WRAPPED_LINES], start=index + 1):
        line += f" {more}"
        if line.count('"') % 2 == 0:
            lines[index + 1 : last + 1] = ["#"] * (last - index)
            return line
    return lines[index]


def _cells(line: str, separator: str) -> list[str]:
    if not line.strip(" "):
        return []
    if separator == SPACES:
        if re.search(r'["(\[]|[^\W\d_]{2}', line) is None:
            return line.split()
        return [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)]
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return list(map(str.strip, cells))


def _separator(lines: list[str]) -> str:
    """The separator that most of the first lines vote for, so a title is outvoted."""
    votes: Counter[str] = Counter()
    voters = (line for line in lines if re.search(r"\d", line) and not _COMMENT.match(line))
    for line in islice(voters, _VOTERS):
        start = line[:_VOTE_CHARACTERS].strip(" ")
        scores = {mark: _score(start, mark) for mark in _SEPARATORS if mark in start}
        if "\t" in start and re.search(r"[^\W\d_]{2}", start):
            scores.pop(SPACES, None)  # They are within labels, as in "compartment 0".
        if scores:
            best = max(scores, key=scores.__getitem__)
            leaves_a_number, surplus = scores[best]
            if leaves_a_number:
                votes[best] += 1 if surplus < 0 else 3
    return max(_SEPARATORS, key=votes.__getitem__)


def _score(line: str, separator: str) -> tuple[bool, int]:
    """Whether it leaves a number, and by how many the numbers outweigh other cells."""
    cells = [cell for cell in _cells(line, separator) if not is_unmeasured(cell)]
    numbers = sum(number(cell) is not None for cell in cells)
    return numbers > 0, 2 * numbers - len(cells)


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets that hold anything, by name."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_cell_count(sum(x.file_size for x in archive.infolist()) // _XML_BYTES_PER_CELL)
        sheets = _sheets(path, computed=False)
        formulas = [
            (name, index, column)
            for name, rows in sheets.items()
            for index, row in enumerate(rows)
            for column, cell in enumerate(row.cells)
            if cell.startswith("=")
        ]
        if formulas:
            sheets = _sheets(path, computed=True)
    except (InputError, OSError):
        raise
    except Exception as error:  # A damaged archive fails in zipfile, zlib, XML or openpyxl.
        raise InputError(f"not a readable xlsx workbook: {error}") from None
    if formulas and not any(sheets[name][row].cell(column) for name, row, column in formulas):
        name, index, _ = formulas[0]
        raise sheets[name][index].error(
            "a formula has no stored result; open the workbook in a spreadsheet and save it"
        )
    if filled := {name: rows for name, rows in sheets.items() if any(row.width for row in rows)}:
        return filled
    raise InputError("the workbook is empty")


def _sheets(path: Path, computed: bool) -> dict[str, list[Row]]:
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    cells = 0
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book: Any = openpyxl.load_workbook(file, read_only=True, data_only=computed)
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            # Some programs store a wrong size, at which reading would stop.
            sheet.reset_dimensions()
            rows = sheets[sheet.title] = []
            for line, row in enumerate(sheet.iter_rows(), start=1):
                texts = list(map(_as_shown, row))
                comment = bool(texts) and texts[0].startswith("# ")
                rows.append(Row(line, texts, "row", comment))
                cells += len(texts) + 1
                check_cell_count(cells)
    return {name: _rectangle(rows) for name, rows in sheets.items()}


def _as_shown(cell: Any) -> str:
    """A cell's text. One in the format of a percentage stores 0.61 and shows 61 %."""
    if isinstance(cell.value, int | float) and re.match(r'[^"\\]*%', cell.number_format):
        return f"{100 * cell.value!r}%"
    return "" if cell.value is None else str(cell.value).strip()


def _rectangle(rows: list[Row]) -> list[Row]:
    """Pads the rows to one width, since a sheet has no ragged rows, only empty cells."""
    width = max((len(row.cells) for row in rows), default=0)
    check_cell_count(width * len(rows))
    return [row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in rows]
