"""Finds the headings and the body among titles, comments, blank lines and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.tables.headings import (
    amplitude_unit,
    counts_up,
    label_numbers,
    name_sites,
    read_heading,
)
from dendrotune.files.tables.numbers import is_number_like, is_unmeasured, number
from dendrotune.files.tables.rows import Row, numbers_in

SPACES = " "
_PREAMBLE_ROWS = 200
_TITLE_OF_VALUES = re.compile(r"ampl|epsp|peak|height|unit|\bin |[(\[]", re.IGNORECASE)
_SUMMARY = re.compile(r"(totals?|sum|mean|average|median|sd|std|sem):?", re.IGNORECASE)
_SUBHEADING = re.compile(r"[-–—]|[(\[].*|units?|s|mean|sd|sem|n|%? ?cv", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Frame:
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
        return max(row.width for row in [self.top, *self.body])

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
        """A single column has no semicolon to show that its commas are decimal marks."""
        lines = (",".join(row.cells) for row in self.body)
        is_pairs = self.separator == "," and self.width == 2
        return is_pairs and all(re.fullmatch(r"-?\d+(,\d+)?|nan", line) for line in lines)

    def column(self, place: int) -> list[str]:
        return [row.cell(place) for row in self.body]

    def has_numbers(self, place: int) -> bool:
        return any(is_number_like(row.cell(place)) for row in self.body)

    def numbers(self, places: Sequence[int]) -> Floats:
        return numbers_in(self.body, places, self.separator)

    def check_rectangular(self) -> None:
        """A row with a cell too few or too many would shift its values into other columns."""
        usual = Counter(len(row.cells) for row in self.body).most_common(1)[0][0]
        widest = (
            max(self.top.width, len(self.top.cells) * (self.separator == "\t"))
            if self.header
            else usual
        )
        for row in self.body:
            if len(row.cells) < min(usual, self.width, widest) or row.width > widest:
                expected = (
                    f"{self.top.place} has {widest}" if self.header else f"others have {usual}"
                )
                cells = min(len(row.cells), max(row.width, 1))
                raise row.error(f"has {cells} cell{'s' * (cells != 1)}, but {expected}")


def find_frame(rows: list[Row], separator: str) -> Frame:
    content = [row for row in rows if not row.comment and any(row.cells)]
    start = _first_of_body(content[:_PREAMBLE_ROWS])
    if start and all(map(_is_subheading, content[start].filled)) and content[start + 1 :]:
        if len(content[start].cells) == 1:
            raise content[start].error("a dash could be a unit or a value; write nan, or remove it")
        start += 1
    body = _without_footer(content[start:])
    above = [row for row in rows[: body[0].line - 1] if any(row.cells)]
    header = _header(above, body, separator)
    above = [row for row in above[-_PREAMBLE_ROWS:] if not header or row.line < header.line]
    gaps = [
        row for row in rows[above[-1].line if above else 0 :] if not (row.comment or any(row.cells))
    ]
    titles = [" ".join(row.filled) for row in above]
    frame = Frame(header, body, gaps, separator, titles, above[-1] if above else None)
    margin = next(k for k in range(frame.width) if frame.top.cell(k) or any(frame.column(k)))
    # In a bare square, an empty first column is an input that was not measured.
    if margin and (header or frame.width != len(body)):
        shifted = (
            row if any(row.cells[:margin]) else row._replace(cells=row.cells[margin:])
            for row in rows
        )
        return find_frame(list(shifted), separator)
    alone = header or frame.above
    if alone and len(alone.cells) == 1 and frame.may_be_decimal_commas:
        heading = read_heading(alone.cells[0])
        if heading.sure and heading.role in ("amplitude", "input"):
            return find_frame(
                [r._replace(cells=[",".join(r.filled)][: len(r.cells)]) for r in rows], ";"
            )
    return frame


def names_columns(row: Row) -> bool:
    known = sum(bool(read_heading(cell).role) for cell in row.filled)
    return known >= 2 or (len(row.filled) > 2 and label_numbers(row.filled[1:]) is not None)


def _holds_data(row: Row) -> bool:
    return any(map(is_number_like, row.cells)) or all(map(is_unmeasured, row.cells))


def _leads_with_number(row: Row) -> bool:
    return number(row.filled[0]) is not None or is_unmeasured(row.filled[0])


def _first_of_body(rows: list[Row]) -> int:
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
            start = None if is_first_header and names_columns(row) else start
        elif _leads_with_number(row):
            return index if start is None else start
        elif start is None and not _is_remark(row, typical):
            start = index
    return rows.index(typical) if start is None else start


def _is_remark(row: Row, typical: Row) -> bool:
    """For a row that begins with text: a title or footnote, as opposed to a labelled row."""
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
    if _SUMMARY.fullmatch(first) or is_number_like(first) or is_unmeasured(first):
        return bool(_SUMMARY.fullmatch(first))
    set_apart = row.line > previous.line + 1 or ":" in first
    # Among single values or labels, a word may stand for a compartment that was not measured.
    if typical.width == 1:
        return set_apart and len(" ".join(row.filled).split()) > 1
    return _is_remark(row, typical) and (set_apart or _leads_with_number(typical))


def _header(above: list[Row], body: list[Row], separator: str) -> Row | None:
    """The last row above the body that spans it. numpy.savetxt writes it as a comment."""
    width = max(row.width for row in body[:_PREAMBLE_ROWS])
    plain = [row for row in above if not row.comment]
    if len(plain) > 2 and width > 1 and _continues(plain[-3], plain[-2], width):
        # Origin writes a row of comments under the names and the units.
        is_comment = names_columns(plain[-3]) or not names_columns(plain[-1])
        plain = plain[:-1] if is_comment and plain[-3].line + 2 == plain[-1].line else plain
    if len(plain) > 1 and _continues(plain[-2], plain[-1], width):
        # A heading reaches over the empty cells to its right, as in Prism.
        names, units, name, cells = *plain[-2:], "", []
        for k in range(max(names.width, units.width)):
            name = names.cell(k) or name * bool(units.cell(k))
            cells.append(f"{name} {units.cell(k).strip('-–—')}".strip())
        return names._replace(cells=cells)
    for row in plain[-1:] + [row for row in above[-1:] if row.comment]:
        if width == 1 and (separator == SPACES or row.width == 1):
            role = read_heading(text := " ".join(row.filled)).role
            follows_heading = len(plain) > 1 and plain[-2].line + 1 == row.line and not role
            if not row.comment and (
                is_number_like(text)
                or (
                    follows_heading and read_heading(plain[-2].cells[0])[::2] == ("amplitude", True)
                )
            ):
                raise row.error(f"{text!r:.40} is not a number")
            is_title = row.comment or row.line + 1 < body[0].line
            return None if is_title and role in ("", "repeat") else row._replace(cells=[text])
        labelled = not _leads_with_number(body[0]) or counts_up([each.cells[0] for each in body])
        if row.comment or separator == SPACES:
            fits = row.width in (width, width - 1) and names_columns(row)
            fits |= row.width == width and not row.comment
        else:
            fits = len(row.filled) > 1 or row.width == width
            fits &= width - labelled <= row.width <= max(
                width, len(body[0].cells)
            ) or names_columns(row)
        is_set_apart = row.line + 1 < body[0].line and not row.comment
        says_nothing = not (
            any(read_heading(x).role for x in row.filled) or name_sites(row.filled[1:])
        )
        if fits and not (is_set_apart and says_nothing):
            # R leaves out the corner above the row labels.
            no_corner = (
                row.width == width - 1 and row.cells[0] and labelled and len(row.cells) < width
            )
            return row._replace(cells=["", *row.cells]) if no_corner else row
    return None


def _continues(names: Row, below: Row, width: int) -> bool:
    """Whether the row below holds units or Prism's subcolumns, and so is part of the header."""
    is_prism = not below.cells[0] and (
        below.cell(1) == "Mean" or read_heading(names.cells[0])[::2] == ("distance", True)
    )
    return (is_prism or all(map(_is_subheading, below.filled))) and len(names.filled) >= min(
        2, width
    )


def _is_subheading(cell: str) -> bool:
    """A unit, or what Prism writes under a heading."""
    role, unit, *_ = read_heading(f"in {cell}")
    is_unit = bool(unit) and len(cell) <= len("ADC steps") and not re.search(r"[(\[_]", cell)
    return bool(_SUBHEADING.fullmatch(cell)) or (
        is_unit and role in ("", "distance", "ratio", "time")
    )
