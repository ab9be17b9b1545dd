"""Finds a sheet's data sets, side by side or as groups of rows, and picks among them."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from dendrotune.errors import InputError
from dendrotune.targets.tables.cells import Row, is_number_like, is_unmeasured, number
from dendrotune.targets.tables.columns import VALUE_ROLES, Column, Reading, with_role
from dendrotune.targets.tables.frame import Frame, find_frame, label_numbers, names_columns
from dendrotune.targets.tables.headings import read_heading

_UNLABELLED = "unlabelled"
_MOST_NUMBERED_GROUPS = 4


def one_data_set(reading: Reading, rows: list[Row], separator: str) -> Frame:
    found = [
        each for part in _stacked(find_frame(rows, separator), rows) for each in _side_by_side(part)
    ]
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


class _Block(NamedTuple):
    """Rows of data that follow each other without a break, and what stands above them."""

    titles: list[str]
    header: Row | None
    body: list[Row]


def _stacked(frame: Frame, rows: list[Row]) -> list[Frame]:
    """The data sets that stand below each other. A piece that only goes on is joined."""
    frames: list[Frame] = []
    for titles, header, body in _blocks(frame, rows):
        if frames and not _is_new_data_set(frames[-1], titles, header, body):
            frames[-1].body.extend(body)
        else:
            above = header or (frames[-1].header if frames else None)
            frames.append(replace(frame, header=above, body=body, titles=[*frame.titles, *titles]))
    return frames or [frame]


def _blocks(frame: Frame, rows: list[Row]) -> list[_Block]:
    """Cuts the body at every heading, title, comment or blank line."""
    pieces: list[_Block] = []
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
                pieces.append(_Block(titles, header, []))
            pieces[-1].body.append(row)
            titles, header = [], None
    return pieces


def _is_text(row: Row) -> bool:
    cells = row.cells
    return not (any(map(is_number_like, cells)) or any(map(is_unmeasured, filter(None, cells))))


def _is_new_data_set(before: Frame, titles: list[str], header: Row | None, body: list[Row]) -> bool:
    """Whether a block is a new data set: it has another header, or its distances restart."""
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


def _side_by_side(frame: Frame) -> list[Frame]:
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


def in_one_group(reading: Reading, frame: Frame) -> Frame:
    """Keeps the rows of the chosen groups, so control and drug are never pooled unasked."""
    key = None if with_role(reading, "time") else _position_column(reading, frame)
    for column in reading.columns:
        if column.role == "group" or (key and _is_grouping(frame, column, key)):
            frame = _in_chosen_groups(reading, frame, column)
    return _in_one_run(reading, frame, key) if key and key.role != "compartment" else frame


def _in_chosen_groups(reading: Reading, frame: Frame, column: Column) -> Frame:
    labels = _labels(frame, column)
    spellings: dict[str, str] = {}
    for cell in frame.column(column.place):
        spellings.setdefault(cell.casefold(), cell or _UNLABELLED)
    groups = {spellings[label]: label for label in dict.fromkeys(labels)}
    if len(groups) < 2:
        return frame
    chosen = set(reading.pick("group", groups))
    reading.use(column, "group")
    reading.columns[column.place] = column._replace(role="group")
    rows = [row for row, label in zip(frame.body, labels, strict=True) if label in chosen]
    return replace(frame, body=rows)


def _in_one_run(reading: Reading, frame: Frame, distance: Column) -> Frame:
    """Splits the rows where distances restart without a known cause, and keeps the chosen sets."""
    trials = [len(set(frame.column(column.place))) for column in with_role(reading, "repeat")]
    is_pooled = any(len(part.chosen) > 1 for part in reading.parts)
    if is_pooled or any(1 < count <= len(frame.body) / 2 for count in trials):
        return frame
    runs = [frame.body[a:b] for a, b in pairwise(_restarts(frame.column(distance.place)))]
    distinct = {repr([row.cells for row in run]): run for run in runs}.values()
    if len(distinct) < 2:
        return frame
    sets = reading.pick("data set", {f"run {k}": run for k, run in enumerate(distinct, 1)})
    return replace(frame, body=[row for run in sets for row in run])


def _position_column(reading: Reading, frame: Frame) -> Column | None:
    """The column that says where each row was measured."""
    if currents := with_role(reading, "current"):
        return currents[0]
    found = with_role(reading, "distance") + with_role(reading, "compartment")
    if with_role(reading, "input"):
        found.sort(key=lambda column: column.role != "compartment")
    if found or frame.width > 3:
        return max(found, key=lambda column: column.sure, default=None)
    numeric = [column for column in reading.columns if frame.has_numbers(column.place)]
    return numeric[0] if len(numeric) == 2 and not numeric[0].heading else None


def _labels(frame: Frame, column: Column) -> list[str]:
    """The label of each row. Blanks take the one above, if each group is named only once."""
    labels = [cell.casefold() for cell in frame.column(column.place)]
    if any(a == b for a, b in pairwise(filter(None, labels))):
        return labels
    for k in range(1, len(labels)):
        labels[k] = labels[k] or labels[k - 1]
    return labels


def _is_grouping(frame: Frame, column: Column, key: Column) -> bool:
    """Whether an otherwise unused column divides the rows into groups."""
    if column.place == key.place or column.chosen or column.feature or frame.width < 3:
        return False
    if key.role == "compartment" and column.role in ("input", "compartment"):
        return False
    if column.role in (*VALUE_ROLES, "time", "sd", "count", "rate") and frame.has_numbers(
        column.place
    ):
        return False
    named = {cell.casefold() for cell in frame.column(column.place) if not is_unmeasured(cell)}
    is_text = any(number(x) is None for x in named)
    is_unknown = column.role in ("", "distance")
    if (column.role == "repeat" and label_numbers(list(named))) or (column.site and not is_text):
        return False
    if is_text and is_unknown and 2 <= len(named) <= len(frame.body) / 2:
        return True
    labels = _labels(frame, column)
    places: dict[str, set[str]] = {}
    for label, place in zip(labels, frame.column(key.place), strict=True):
        places.setdefault(label, set()).add(place)
    series = {label: own for label, own in places.items() if len(own) > 1}
    if len(series) < 2 or 2 * sum(label in series for label in labels) <= len(labels):
        return False
    counts = Counter(place for own in series.values() for place in own)
    if not is_text and len(places) > _MOST_NUMBERED_GROUPS:
        return set(counts.values()) == {len(places)}
    if sum(count > 1 for count in counts.values()) > 1:
        return True
    # Each cell may have distances of its own. Notes on a few rows, or counts, are no groups.
    is_full = all(frame.column(column.place))
    is_marked = is_unknown and len(named) < sum(map(bool, frame.column(column.place)))
    return key.role != "compartment" and (is_marked or (is_text and is_full))


def _restarts(cells: list[str]) -> list[int]:
    """Where the distances begin anew: they come again, or turn back after a long sweep."""
    x = [number(cell) or 0 for cell in cells]
    again = [0]
    seen: set[float] = set()
    for k, distance in enumerate(x):
        if distance in seen:
            again.append(k)
            seen.clear()
        seen.add(distance)
    runs = [set(x[a:b]) for a, b in pairwise([*again, len(x)])]
    if len(runs) > 1 and all(len(a & b) > 2 for a, b in pairwise(runs)):
        return [*again, len(x)]
    for sign in (1, -1):
        cuts = [0, *(k for k in range(1, len(x)) if sign * x[k] < sign * x[k - 1]), len(x)]
        if all(len(set(x[a:b])) > 3 for a, b in pairwise(cuts)):
            return cuts
    return []
