"""Finds the data sets that stand below or beside each other in one sheet, and picks among them."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from dendrotune.errors import InputError
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.framing import find_frame, names_columns
from dendrotune.targets.tables.headings import read_heading
from dendrotune.targets.tables.numbers import is_number_like, is_unmeasured, number
from dendrotune.targets.tables.reading import Reading
from dendrotune.targets.tables.rows import Row


def one_data_set(reading: Reading, rows: list[Row], separator: str) -> Frame:
    found = [each for part in _stacked(find_frame(rows, separator), rows) for each in _beside(part)]
    distinct = found
    if len(found) > 1:
        by_content = {repr([row.filled for row in each.body]): each for each in found[::-1]}
        distinct = sorted(by_content.values(), key=found.index)
    if len(distinct) < len(found):
        reading.remarks.append(f"Identical blocks, passed over: {len(found) - len(distinct)}.")
    names = [each.titles[-1][:60] if each.titles else "" for each in distinct]
    names = [
        name if name and names.count(name) == 1 else f"set {k}" for k, name in enumerate(names, 1)
    ]
    first, *others = reading.pick("data set", dict(zip(names, distinct, strict=True)))
    if any(other.headings != first.headings for other in others):
        raise InputError("data sets can be pooled only if they have the same headings")
    return replace(first, body=[row for each in (first, *others) for row in each.body])


class _Piece(NamedTuple):
    """Rows of data that follow each other without a break, and what stands above them."""

    titles: list[str]
    header: Row | None
    body: list[Row]


def _stacked(frame: Frame, rows: list[Row]) -> list[Frame]:
    """The data sets that stand below each other. A piece that only goes on is joined."""
    frames: list[Frame] = []
    for titles, header, body in _pieces(frame, rows):
        if frames and not _begins_anew(frames[-1], titles, header, body):
            frames[-1].body.extend(body)
        else:
            above = header or (frames[-1].header if frames else None)
            frames.append(replace(frame, header=above, body=body, titles=[*frame.titles, *titles]))
    return frames or [frame]


def _pieces(frame: Frame, rows: list[Row]) -> list[_Piece]:
    """Cuts the body at every heading, title, comment or blank line."""
    pieces: list[_Piece] = []
    below_header = rows[frame.top.line : frame.body[0].line - 1]
    titles = [row.text for row in below_header if row.comment and row.filled]
    header = frame.header
    has_labels = not is_number_like(frame.body[0].filled[0])
    previous_line = 0
    for row in frame.body:
        skipped = rows[previous_line : row.line - 1] if pieces else []
        previous_line = row.line
        if skipped:
            titles += [each.text for each in skipped if each.filled]
        is_text = _is_text(row)
        if is_text and (row.cells == frame.top.cells or names_columns(row) or row.is_header):
            header = row
        elif is_text and row.cells[0] and frame.width > 1 and (skipped or not has_labels):
            titles.append(row.text)
        else:
            if skipped or titles or header or not pieces:
                pieces.append(_Piece(titles, header, []))
            pieces[-1].body.append(row)
            titles, header = [], None
    return pieces


def _is_text(row: Row) -> bool:
    cells = row.cells
    return not (any(map(is_number_like, cells)) or any(map(is_unmeasured, filter(None, cells))))


def _begins_anew(before: Frame, titles: list[str], header: Row | None, body: list[Row]) -> bool:
    """Whether a piece is another data set: it has another header, or its distances restart."""
    if header and (titles or header.cells != before.top.cells or header.width == 1):
        return True
    if min(len(body), len(before.body)) < 2 or body[0].width < 2:
        return False
    if titles and body[0].filled[:-1] == before.body[0].filled[:-1]:
        return True
    roles = [read_heading(text).role for text in before.top.cells]
    place = roles.index("distance") if "distance" in roles else 0
    ours, theirs = (
        [number(row.cell(place)) or 0 for row in part] for part in (body, before.body[-20:])
    )
    has_distances = "distance" in roles or (body[0].width == 2 and "compartment" not in roles)
    is_long = min(len(ours), len(theirs)) > 2 and (has_distances or "compartment" not in roles)
    if is_long and has_distances and max(min(ours), min(theirs)) < min(max(ours), max(theirs)):
        return True
    both_rise = all(a < b for part in (ours, theirs) for a, b in pairwise(part))
    return both_rise and ours[0] < theirs[-1] and bool(titles or is_long)


def _beside(frame: Frame) -> list[Frame]:
    """The data sets that stand side by side, each with its own column of distances."""
    starts = [k for k, text in enumerate(frame.headings) if read_heading(text).role == "distance"]
    spans = list(pairwise([*starts, frame.width]))
    if len(spans) < 2 or starts[0] > 1 or any(end - start < 2 for start, end in spans):
        return [frame]
    if len({frame.headings[start].casefold().rstrip("0123456789._ ") for start in starts}) > 1:
        return [frame]

    def cut(row: Row, start: int, end: int) -> Row:
        return row._replace(cells=[row.cell(k) for k in range(start, end)])

    return [
        replace(
            frame,
            header=cut(frame.top, *span),
            body=[part for row in frame.body if (part := cut(row, *span)).width] or frame.body[:1],
            titles=cut(frame.above, *span).filled[:1] if frame.above else [],
        )
        for span in spans
    ]
