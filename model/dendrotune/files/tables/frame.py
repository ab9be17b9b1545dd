"""Finds the headings and the body among titles, comments, blank lines and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from dendrotune.errors import InputError
from dendrotune.files.tables.headings import Heading, label_numbers, read_heading
from dendrotune.files.tables.numbers import is_number_like, is_unmeasured, number
from dendrotune.files.tables.rows import Row
from dendrotune.files.tables.text import SPACES

_PREAMBLE_ROWS = 200
_TITLE_OF_VALUES = re.compile(r"ampl|epsp|peak|height|unit|\bin |[(\[]", re.IGNORECASE)
_DASHES = {"-", "–", "—"}
_SUMMARY = re.compile(r"(totals?|sum|mean|average|median|sd|std|sem):?", re.IGNORECASE)


@dataclass(frozen=True)
class Frame:
    header: Row | None
    body: list[Row]
    gaps: list[Row]
    """The rows below the header that hold nothing. Only the layout can tell what they mean."""
    separator: str
    titles: list[str]

    @cached_property
    def width(self) -> int:
        return max(row.width for row in [*self.body, *filter(None, [self.header])])

    @cached_property
    def headings(self) -> list[Heading]:
        cells = self.header.cells[: self.width] if self.header else []
        return [read_heading(cell) for cell in cells + [""] * (self.width - len(cells))]

    @property
    def title_unit(self) -> str:
        """The amplitudes' unit, where a title such as "EPSP (mV)" names it."""
        about_amplitudes = (x for x in self.titles[::-1] if _TITLE_OF_VALUES.search(x))
        units = (read_heading(title).amplitude_unit for title in about_amplitudes)
        return next(filter(None, units), "")

    def columns(self, *roles: str) -> list[int]:
        return [k for k, heading in enumerate(self.headings) if heading.role in roles]

    def only_column(self, *roles: str) -> int | None:
        found = self.columns(*roles)
        if self.header and len(found) > 1:
            names = " and ".join(f"{self.header.cells[k]!r:.40}" for k in found[:2])
            raise self.header.error(f"{names} could both be the {roles[0]}; keep one of them")
        return found[0] if found else None

    def check_rectangular(self) -> None:
        """A row with a cell too few or too many would shift its values into other columns."""
        first = self.header or self.body[0]
        usual = Counter(len(row.cells) for row in self.body).most_common(1)[0][0]
        widest = first.width if self.header else usual
        fewest = min(usual, self.width, widest)
        for row in self.body:
            if len(row.cells) < fewest or row.width > widest:
                expected = f"{first.place} has {widest}" if self.header else f"others have {usual}"
                cells = min(len(row.cells), max(row.width, 1))
                raise row.error(f"has {cells} cell{'s' * (cells != 1)}, but {expected}")


def find_frame(rows: list[Row], separator: str) -> Frame:
    content = [row for row in rows if not row.comment and any(row.cells)]
    start = _first_of_body(content[:_PREAMBLE_ROWS])
    if start and set(content[start].filled) <= _DASHES and len(content) > start + 1:
        if len(content[start].cells) == 1:
            raise content[start].error("a dash could be a unit or a value; write nan, or remove it")
        start += 1
    body = _without_footer(content[start:])
    above = [row for row in rows[: body[0].line - 1] if any(row.cells)]
    header = _header(above, body, separator)
    if header:
        body = [row for row in body if row.cells != header.cells]
    top = content[start - 1].line if start else 0
    gaps = [row for row in rows[top:] if not row.comment and not any(row.cells)]
    titles = [" ".join(row.filled) for row in above[-_PREAMBLE_ROWS:]]
    return _without_trailing_text(Frame(header, body, gaps, separator, titles))


def _without_trailing_text(frame: Frame) -> Frame:
    """Drops a last column of remarks, and moves one of compartments' names to the front."""
    last, header = frame.width - 1, frame.header
    if header is None or last < 1 or not header.cell(last):
        return frame
    role, cells = frame.headings[last].role, [row.cell(last) for row in frame.body]
    has_words = not all(map(is_unmeasured, cells))
    if any(map(is_number_like, cells)) or not (has_words or role == "other"):
        return frame
    if role not in ("", "other", "compartment"):
        return frame

    def moved(row: Row) -> Row:
        return row._replace(cells=[row.cell(last)] * (role == "compartment") + row.cells[:last])

    body = [moved(row) for row in frame.body]
    body = [row if row.width else row._replace(cells=["nan", *row.cells[1:]]) for row in body]
    return replace(frame, header=moved(header), body=body)


def _holds_data(row: Row) -> bool:
    return any(map(is_number_like, row.cells)) or all(map(is_unmeasured, row.cells))


def _leads_with_number(row: Row) -> bool:
    return number(row.filled[0]) is not None or is_unmeasured(row.filled[0])


def _names_columns(row: Row) -> bool:
    known = sum(bool(read_heading(cell).role) for cell in row.filled)
    return known >= 2 or (len(row.filled) > 2 and label_numbers(row.filled[1:]) is not None)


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
            start = None if _names_columns(row) else start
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
    if _SUMMARY.fullmatch(first):
        return True
    if is_number_like(first) or is_unmeasured(first):
        return False
    set_apart = row.line > previous.line + 1 or ":" in first
    # Among single values or labels, a word may stand for a compartment that was not measured.
    if typical.width == 1:
        return set_apart and len(" ".join(row.filled).split()) > 1
    return _is_remark(row, typical) and (set_apart or _leads_with_number(typical))


def _header(above: list[Row], body: list[Row], separator: str) -> Row | None:
    """The last row above the body that spans it. numpy.savetxt writes it as a comment."""
    width = max(row.width for row in body[:_PREAMBLE_ROWS])
    plain = [row for row in above if not row.comment]
    if len(plain) > 1 and _is_row_of_units(plain[-1]) and plain[-2].width >= plain[-1].width:
        names, units = plain[-2:]
        cells = [f"{name} {units.cell(k)}".strip() for k, name in enumerate(names.cells)]
        return names._replace(cells=cells)
    if width == 1 and len(plain) > 1 and plain[-2].line + 1 == plain[-1].line:
        upper, lower = (read_heading(" ".join(row.filled)).role for row in plain[-2:])
        if upper == "amplitude" and not lower:
            raise plain[-1].error(f"{plain[-1].filled[0]!r:.40} is not a number")
    for row in plain[-1:] + [row for row in above[-1:] if row.comment]:
        if width == 1 and (separator == SPACES or row.width == 1):
            if is_number_like(text := " ".join(row.filled)) and not row.comment:
                raise row.error(f"{text!r:.40} is not a number")
            return row._replace(cells=[text])
        if row.comment or separator == SPACES:
            fits = row.width in (width, width - 1) and _names_columns(row)
            fits |= row.width == width and not row.comment
        else:
            fits = len(row.filled) > 1 or row.width == width or _is_last_heading(row, body[0])
            spans = width - _has_labels(body) <= row.width <= max(width, len(body[0].cells))
            fits &= spans or _names_columns(row)
        if fits:
            # R leaves out the corner above the row labels.
            no_corner = row.width == width - 1 and row.cells[0] and _has_labels(body)
            return row._replace(cells=["", *row.cells]) if no_corner else row
    return None


def _is_row_of_units(row: Row) -> bool:
    def is_unit(cell: str) -> bool:
        is_short = len(cell) <= len("ADC steps") and not re.search(r"[(\[_]", cell)
        return cell in _DASHES or cell[0] in "([" or (is_short and bool(read_heading(cell).unit))

    return all(map(is_unit, row.filled))


def _is_last_heading(row: Row, first: Row) -> bool:
    return len(row.cells) == 1 and first.width == 2 and not _leads_with_number(first)


def _has_labels(body: list[Row]) -> bool:
    labels = [row.cells[0] for row in body]
    numbers = label_numbers(labels)
    is_index = numbers is not None and numbers == list(range(numbers[0], numbers[0] + len(labels)))
    return is_index or not any(number(label) is not None for label in labels)
