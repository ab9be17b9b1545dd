"""Finds rows that belong to different conditions, by a column of labels or by their order."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

from dendrotune.targets.tables.columns import VALUE_ROLES, with_role
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.labels import label_numbers
from dendrotune.targets.tables.numbers import is_unmeasured, number
from dendrotune.targets.tables.reading import Column, Reading

_UNLABELLED = "unlabelled"
_MOST_NUMBERED_GROUPS = 4


def in_one_group(reading: Reading, frame: Frame) -> Frame:
    """Keeps the rows of the chosen groups, so control and drug are never pooled unasked."""
    key = None if with_role(reading, "time") else _key(reading, frame)
    for column in reading.columns:
        if column.role == "group" or (key and _splits(frame, column, key)):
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
    """Keeps the chosen data sets where distances begin anew, unless the cause is known."""
    trials = [len(set(frame.column(column.place))) for column in with_role(reading, "repeat")]
    is_pooled = any(len(part.chosen) > 1 for part in reading.parts)
    if is_pooled or any(1 < count <= len(frame.body) / 2 for count in trials):
        return frame
    runs = [frame.body[a:b] for a, b in pairwise(_cuts(frame.column(distance.place)))]
    distinct = {repr([row.cells for row in run]): run for run in runs}.values()
    if len(distinct) < 2:
        return frame
    sets = reading.pick("data set", {f"run {k}": run for k, run in enumerate(distinct, 1)})
    return replace(frame, body=[row for run in sets for row in run])


def _key(reading: Reading, frame: Frame) -> Column | None:
    """The column that says where each row was measured."""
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


def _splits(frame: Frame, column: Column, key: Column) -> bool:
    """Whether a column that would be passed over parts the rows into series."""
    if column.place == key.place or column.chosen or column.feature or frame.width < 3:
        return False
    if key.role == "compartment" and column.role in ("input", "compartment"):
        return False
    if column.role in (*VALUE_ROLES, "time", "sd") and frame.has_numbers(column.place):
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


def _cuts(cells: list[str]) -> list[int]:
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
