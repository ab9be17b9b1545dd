"""Finds a table's header, body and compartment labels among titles, comments and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.tables.cells import (
    SPACES,
    Row,
    is_number_like,
    is_unmeasured,
    number,
    numbers_in,
)
from dendrotune.targets.tables.headings import (
    NAME_OF_A_SITE,
    amplitude_unit,
    is_surely,
    read_firing,
    read_heading,
)
from dendrotune.text import counted, listed

_NUMBERED = re.compile(r"([^\d.,-]*)(\d{1,9})(?:[.,]0+)?[^\d.,]*")
_SITE_PREFIX = re.compile(r"(in|c|v|x|var|col|column|seg\w*|node|dend\w*)?[\W_]*")

_TITLE_OF_VALUES = re.compile(r"ampl|epsp|peak|height|unit|\bin |[(\[]", re.IGNORECASE)
_PREAMBLE_ROWS = 200
_SUMMARY = re.compile(r"(totals?|sum|mean|average|median|sd|std|sem):?", re.IGNORECASE)
_SUBHEADING = re.compile(r"[-–—]|[(\[].*|units?|s|k?hz|counts?|mean|sd|sem|n|%? ?cv", re.IGNORECASE)


def label_numbers(labels: Sequence[str]) -> list[int] | None:
    """The numbers in labels that differ in nothing else, such as "c0", "c1" or "input 2"."""
    found = [_NUMBERED.fullmatch(label.lower()) for label in labels]
    parts = [match for match in found if match]
    if len(parts) < len(labels) or len({match[1].strip() for match in parts}) != 1:
        return None
    return [int(match[2]) for match in parts]


def name_sites(labels: Sequence[str]) -> bool:
    """Whether labels stand for compartments, as "in 0" and "soma" do, and "sweep 1" does not."""
    if label_numbers(labels) is None:
        return all(re.search(NAME_OF_A_SITE, label.lower()) for label in labels)
    prefix = re.split(r"\d", labels[0].lower())[0]
    role, _, sure, _ = read_heading(prefix)
    is_known = sure and (role in ("input", "compartment") or prefix.strip("_ ") == "h")
    return is_known or bool(_SITE_PREFIX.fullmatch(prefix))


def counts_up(labels: Sequence[str]) -> bool:
    """Whether these are the bare numbers 0, 1, ... or 1, 2, ..., as an index is."""
    return any(
        all(label == str(count) for count, label in enumerate(labels, first)) for first in (0, 1)
    )


def numbering(body: list[Row], labels: list[list[str]], remarks: list[str]) -> dict[str, int]:
    """The compartment for each label in these columns of `body`.

    Numbers count from 0, or from 1 if there is no 0. Names count as they first appear.
    """
    first_rows: dict[str, Row] = {}
    for column in labels:
        first_rows |= dict(zip(column[::-1], body[::-1], strict=True))
    names = list(dict.fromkeys(label for column in labels for label in column))
    numbers = label_numbers(names)
    if numbers is None:
        for name in names:
            is_word = not (is_number_like(name) or is_unmeasured(name))
            if not (label_numbers([name]) if is_number_like(names[0]) else is_word):
                raise first_rows[name].error(f"{name!r:.40} is not a compartment's number")
        remarks.append(f"The compartments are numbered in the order {listed(names)}.")
        return {name: k for k, name in enumerate(names)}
    last = max(numbers)
    if last > limits.COMPARTMENTS:
        raise first_rows[names[numbers.index(last)]].error(
            f"compartment {last} is beyond the limit of {limits.COMPARTMENTS}"
        )
    first = 0
    if min(numbers) == 1:
        first = 1
        remarks.append("The compartments are counted from 1.")
    return {name: k - first for name, k in zip(names, numbers, strict=True)}


@dataclass(frozen=True, eq=False)
class Frame:
    """The rows that make up one table, with the titles that stood above them."""

    header: Row | None
    body: list[Row]
    gaps: list[Row]
    """The rows that hold nothing. Only the layout can tell what they mean."""
    separator: str
    titles: list[str]
    above: Row | None
    """The row over the header, which may name groups of columns."""

    @property
    def top(self) -> Row:
        return self.header or self.body[0]

    @cached_property
    def width(self) -> int:
        width = self.top.width
        for row in self.body:
            if len(row.cells) > width:
                width = max(width, row.width)
        return width

    @property
    def headings(self) -> list[str]:
        return [self.header.cell(k) if self.header else "" for k in range(self.width)]

    @property
    def title_unit(self) -> str:
        """The amplitudes' unit, where a title such as "EPSP (mV)" names it."""
        about_amplitudes = (x for x in self.titles[::-1] if _TITLE_OF_VALUES.search(x))
        return next(filter(None, map(amplitude_unit, about_amplitudes)), "")

    @cached_property
    def is_indexed(self) -> bool:
        """Whether a first column without a heading only counts the rows."""
        return self.width > 2 and not self.headings[0] and counts_up(self.column(0))

    @property
    def may_be_decimal_commas(self) -> bool:
        """Whether two columns could be one, whose commas are decimal marks."""
        lines = (",".join(row.cells) for row in self.body)
        is_pairs = self.separator == "," and self.width == 2
        return is_pairs and all(re.fullmatch(r"-?\d+(,\d+)?|nan", line) for line in lines)

    def column(self, place: int) -> list[str]:
        return [row.cell(place) for row in self.body]

    def has_numbers(self, place: int) -> bool:
        return any(is_number_like(row.cell(place)) for row in self.body)

    def numbers(self, places: Sequence[int]) -> Floats:
        return numbers_in(self.body, places, self.separator)

    def numbers_of(self, place: int) -> Floats:
        return self.numbers([place])[:, 0]

    def refuse_rows(self, wrong: NDArray[np.bool_], reason: str) -> None:
        """Raises an error that names the first of the rows that are wrong, if any is."""
        if wrong.any():
            raise self.body[int(wrong.argmax())].error(reason)

    def check_rectangular(self) -> None:
        """Refuses a row with a cell too few or too many, which would shift its values."""
        usual = Counter([len(row.cells) for row in self.body]).most_common(1)[0][0]
        if self.header:
            most = len(self.header.cells) if self.separator == "\t" else self.header.width
            expected = f"{self.header.place} has {most}"
        else:
            most = usual
            expected = f"others have {usual}"
        fewest = min(usual, self.width, most)
        for row in self.body:
            if len(row.cells) < fewest or (len(row.cells) > most and row.width > most):
                cells = min(len(row.cells), max(row.width, 1))
                raise row.error(f"has {counted(cells, 'cell')}, but {expected}")


def find_frame(rows: list[Row], separator: str) -> Frame:
    frame = _frame_as_split(rows, separator)
    margin = next(k for k in range(frame.width) if frame.top.cell(k) or any(frame.column(k)))
    # In a bare square, an empty first column is an input that was not measured.
    if margin and (frame.header or frame.width != len(frame.body)):
        shifted = [
            row if any(row.cells[:margin]) else row._replace(cells=row.cells[margin:])
            for row in rows
        ]
        return find_frame(shifted, separator)
    if _has_decimal_commas(frame):
        joined = [row._replace(cells=[",".join(row.filled)]) if row.cells else row for row in rows]
        return find_frame(joined, ";")
    return frame


def _frame_as_split(rows: list[Row], separator: str) -> Frame:
    content = [row for row in rows if not row.comment and any(row.cells)]
    start = _first_of_body(content[:_PREAMBLE_ROWS])
    if start and all(map(_is_subheading, content[start].filled)) and content[start + 1 :]:
        if len(content[start].cells) == 1:
            raise content[start].error("a dash could be a unit or a value; write nan, or remove it")
        start += 1
    body = _without_footer(content[start:])
    above = [row for row in rows[: body[0].line - 1] if any(row.cells)]
    header = _header(above, body, separator)
    titles = [row for row in above[-_PREAMBLE_ROWS:] if not header or row.line < header.line]
    last_title = titles[-1] if titles else None
    below_titles = rows[last_title.line :] if last_title else rows
    gaps = [row for row in below_titles if not (row.comment or any(row.cells))]
    return Frame(header, body, gaps, separator, [row.text for row in titles], last_title)


def _has_decimal_commas(frame: Frame) -> bool:
    """Whether a lone heading shows that the two columns under it are one."""
    top = frame.header or frame.above
    if top is None or len(top.cells) != 1:
        return False
    return frame.may_be_decimal_commas and is_surely(top.cells[0], "amplitude", "input")


def names_columns(row: Row) -> bool:
    """Whether a row reads as headings: it names two roles, or numbers its columns."""
    known = sum(map(_has_role, row.filled))
    return known >= 2 or (len(row.filled) > 2 and label_numbers(row.filled[1:]) is not None)


def _has_role(heading: str) -> bool:
    role, _, sure = read_firing(heading)
    return bool(read_heading(heading).role or (role and sure))


def _holds_data(row: Row) -> bool:
    return any(map(is_number_like, row.cells)) or all(map(is_unmeasured, row.cells))


def _leads_with_number(row: Row) -> bool:
    return number(row.filled[0]) is not None or is_unmeasured(row.filled[0])


def _first_of_body(rows: list[Row]) -> int:
    """The index of the first row of data, below any titles and headings."""
    data = [row for row in rows if _holds_data(row)]
    if not any(number(cell) is not None for row in data for cell in row.cells):
        if data:
            raise data[0].error(f"{data[0].filled[-1]!r:.40} is not a number")
        raise InputError("holds no table of numbers")
    width = Counter(row.width for row in reversed(data)).most_common(1)[0][0]
    typical = next(row for row in reversed(data) if row.width == width)
    start = None
    for index, row in enumerate(rows):
        if not _holds_data(row):
            # What stood above a header was a preamble, such as "temperature, 34".
            is_first_header = not (start and names_columns(rows[start - 1]))
            if is_first_header and names_columns(row):
                start = None
        elif _leads_with_number(row):
            return index if start is None else start
        elif start is None and not _is_remark(row, typical):
            start = index
    return rows.index(typical) if start is None else start


def _is_remark(row: Row, typical: Row) -> bool:
    """Whether a row that begins with text is a title or a footnote, and no labelled row."""
    numbers = sum(number(cell) is not None for cell in row.cells)
    if row.width == typical.width or (numbers > 1 and 2 * numbers >= len(row.filled)):
        return False
    labelled = not _leads_with_number(typical) and len(row.cells) == len(typical.cells)
    return not (labelled and re.fullmatch(r"[^\s:]+( \S+)?", row.filled[0]))


def _without_footer(body: list[Row]) -> list[Row]:
    end = len(body)
    while end > 1 and _is_footer(body[end - 1], body[end - 2], body[end // 2 - 1]):
        end -= 1
    return body[:end]


def _is_footer(row: Row, previous: Row, typical: Row) -> bool:
    first = row.filled[0]
    if _SUMMARY.fullmatch(first):
        return True
    if is_number_like(first) or is_unmeasured(first):
        return False
    set_apart = row.line > previous.line + 1 or ":" in first
    # Among single values or labels, a word may stand for a compartment that was not measured.
    if typical.width == 1:
        return set_apart and len(row.text.split()) > 1
    return _is_remark(row, typical) and (set_apart or _leads_with_number(typical))


def _header(above: list[Row], body: list[Row], separator: str) -> Row | None:
    """The last row above the body that spans it, joined with a row of units if it has one."""
    width = max(row.width for row in body[:_PREAMBLE_ROWS])
    plain = [row for row in above if not row.comment]
    if len(plain) > 2 and width > 1 and _is_second_header_row(plain[-3], plain[-2], width):
        # Origin writes a row of comments under the names and the units.
        is_comment = names_columns(plain[-3]) or not names_columns(plain[-1])
        if is_comment and plain[-3].line + 2 == plain[-1].line:
            plain.pop()
    if len(plain) > 1 and _is_second_header_row(plain[-2], plain[-1], width):
        return _joined(plain[-2], plain[-1])
    # numpy.savetxt writes the header as a comment.
    candidates = plain[-1:] + [row for row in above[-1:] if row.comment]
    for row in candidates:
        if width == 1 and (separator == SPACES or row.width == 1):
            return _heading_of_one_column(row, plain, body[0])
        if header := _as_header(row, body, width, separator):
            return header
    return None


def _joined(names: Row, units: Row) -> Row:
    """Joins two rows of a header. A name reaches over the empty cells to its right, as in Prism."""
    name, cells = "", []
    for k in range(max(names.width, units.width)):
        if names.cell(k) or not units.cell(k):
            name = names.cell(k)
        cells.append(f"{name} {units.cell(k).strip('-–—')}".strip())
    return names._replace(cells=cells)


def _heading_of_one_column(row: Row, plain: list[Row], first_of_body: Row) -> Row | None:
    """The row as the heading of a single column, or None if it is a title."""
    role = read_heading(row.text).role
    follows_heading = (
        len(plain) > 1
        and plain[-2].line + 1 == row.line
        and is_surely(plain[-2].cells[0], "amplitude")
    )
    is_mistyped_value = is_number_like(row.text) or (follows_heading and not role)
    if is_mistyped_value and not row.comment:
        raise row.error(f"{row.text!r:.40} is not a number")
    is_title = row.comment or row.line + 1 < first_of_body.line
    return None if is_title and role in ("", "repeat") else row._replace(cells=[row.text])


def _as_header(row: Row, body: list[Row], width: int, separator: str) -> Row | None:
    """The row as the header of several columns, or None if it does not fit them."""
    labelled = not _leads_with_number(body[0]) or counts_up([each.cells[0] for each in body])
    if row.comment or separator == SPACES:
        fits = row.width in (width, width - 1) and names_columns(row)
        fits |= row.width == width and not row.comment
    else:
        narrowest = width - 1 if labelled else width
        spans_body = narrowest <= row.width <= max(width, len(body[0].cells))
        fits = (len(row.filled) > 1 or row.width == width) and (spans_body or names_columns(row))
    is_set_apart = row.line + 1 < body[0].line and not row.comment
    says_something = any(map(_has_role, row.filled)) or name_sites(row.filled[1:])
    if not fits or (is_set_apart and not says_something):
        return None
    # R leaves out the corner above the row labels.
    lacks_corner = row.width == width - 1 and row.cells[0] and labelled and len(row.cells) < width
    return row._replace(cells=["", *row.cells]) if lacks_corner else row


def _is_second_header_row(names: Row, below: Row, width: int) -> bool:
    """Whether the row below holds units or Prism's subcolumns, and so is part of the header."""
    if len(names.filled) < min(2, width):
        return False
    is_prism = not below.cells[0] and (
        below.cell(1) == "Mean" or is_surely(names.cells[0], "distance")
    )
    return is_prism or all(map(_is_subheading, below.filled))


def _is_subheading(cell: str) -> bool:
    """Whether a cell is a unit, or what Prism writes under a heading."""
    role, unit, *_ = read_heading(f"in {cell}")
    is_unit = bool(unit) and len(cell) <= len("ADC steps") and not re.search(r"[(\[_]", cell)
    return bool(_SUBHEADING.fullmatch(cell)) or (
        is_unit and role in ("", "distance", "ratio", "time")
    )
