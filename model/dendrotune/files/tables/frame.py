"""Finds the headings and the body among titles, comments, blank lines and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from dendrotune.errors import InputError
from dendrotune.files.tables.headings import Heading, label_numbers, read_heading
from dendrotune.files.tables.numbers import is_number_like, is_unmeasured, number
from dendrotune.files.tables.rows import Row
from dendrotune.files.tables.text import SPACES

_PREAMBLE_ROWS = 200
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
    body = _without_footer(content[start:])
    above = [row for row in rows[: body[0].line - 1] if any(row.cells)]
    header = _header(above, body, separator)
    if header:
        body = [row for row in body if row.cells != header.cells]
    top = content[start - 1].line if start else 0
    gaps = [row for row in rows[top:] if not row.comment and not any(row.cells)]
    return Frame(header, body, gaps, separator, [" ".join(row.filled) for row in above])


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
    while end > 1 and not _leads_with_number(last := body[end - 1]):
        is_sentence = len(last.filled) == 1 and re.search(r"[^\W\d_]{3}.* ", last.filled[0])
        is_note = is_sentence and (body[0].width == 1 or ":" in last.filled[0])
        is_remark = not is_number_like(last.filled[0]) and _is_remark(last, body[end // 2 - 1])
        if not (is_note or is_remark or _SUMMARY.fullmatch(last.filled[0])):
            break
        end -= 1
    return body[:end]


def _header(above: list[Row], body: list[Row], separator: str) -> Row | None:
    """The last row above the body that spans it. numpy.savetxt writes it as a comment."""
    width = max(row.width for row in body[:_PREAMBLE_ROWS])
    plain = [row for row in above if not row.comment]
    if len(plain) > 1 and all(map(_is_unit, plain[-1].filled)) and _names_columns(plain[-2]):
        names, units = plain[-2:]
        cells = [f"{name} {units.cell(k)}".strip() for k, name in enumerate(names.cells)]
        return names._replace(cells=cells)
    for row in plain[-1:] + [row for row in above[-1:] if row.comment]:
        if width == 1 and (separator == SPACES or row.width == 1):
            return row._replace(cells=[" ".join(row.filled)])
        if row.comment or separator == SPACES:
            fits = row.width in (width, width - 1) and _names_columns(row)
            fits |= row.width == width and not row.comment
        else:
            fits = len(row.filled) > 1 or row.width == width or _is_last_heading(row, body[0])
            fits &= row.width >= width - 1 or _names_columns(row)
        if fits:
            # R leaves out the corner above the row labels.
            no_corner = row.width == width - 1 and row.cells[0] and _has_labels(body)
            return row._replace(cells=["", *row.cells]) if no_corner else row
    return None


def _is_unit(cell: str) -> bool:
    return len(cell.strip("([ ])")) < 4 or cell[0] in "(["


def _is_last_heading(row: Row, first: Row) -> bool:
    return len(row.cells) == 1 and first.width == 2 and not _leads_with_number(first)


def _has_labels(body: list[Row]) -> bool:
    labels = [row.cells[0] for row in body]
    numbers = label_numbers(labels)
    is_index = numbers is not None and numbers == list(range(numbers[0], numbers[0] + len(labels)))
    return is_index or not any(number(label) is not None for label in labels)
