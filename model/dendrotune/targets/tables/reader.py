"""Reads a table from a file or from pasted text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.files import disk
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.registry import VALUE_KINDS
from dendrotune.targets.tables import by_compartment, by_current, by_distance, by_time, layout
from dendrotune.targets.tables.cells import read_sheets, split_text
from dendrotune.targets.tables.columns import (
    ALL,
    Choices,
    Reading,
    Table,
    assign_roles,
    features_in,
)
from dendrotune.targets.tables.data_sets import in_one_group, one_data_set
from dendrotune.targets.tables.frame import Frame
from dendrotune.text import listed


@checked
def read_table(
    path: str | Path,
    values: str | None = None,
    *,
    columns: str | Sequence[str] = (),
    select: str | Sequence[str] = (),
    divide_by: str | Path | None = None,
    step_ms: float | None = None,
) -> Table:
    """Reads amplitudes, attenuation against distance, traces or an f-I curve from a table.

    Parameters
    ----------
    path : path
    values : str, optional
        What its numbers are, if the headings do not say.
    columns, select : str or list of str
        The roles of columns, and the data sets to take.
    divide_by : path, optional
        A second table, for a ratio.
    step_ms : float, optional
        How long the steps of an f-I curve last.

    Examples
    --------
    >>> dendrotune.read_table("epsps.csv").applied_to(dendrotune.load_experiment("amplitudes"))
    """
    choices = Choices(
        values,
        [columns] if isinstance(columns, str) else columns,
        [select] if isinstance(select, str) else select,
        None if divide_by is None else Path(divide_by),
        step_ms,
    )
    return _table(examine(Path(path), choices))


def parse_table(text: str, values: str | None = None) -> Table:
    """As `read_table`, for text such as cells copied from a spreadsheet."""
    return _table(examine(text, Choices(values)))


def examine(source: Path | str, choices: Choices) -> Reading:
    """Reads a file, or pasted text, as far as it can. What stops it becomes the `problem`."""
    kind = choices.values and choices.values.strip().lower()
    if kind not in (None, *VALUE_KINDS):
        raise InputError(f"must be one of {', '.join(VALUE_KINDS)}, not {kind!r:.40}", "values")
    name = source.name if isinstance(source, Path) else "pasted table"
    reading = Reading(choices._replace(values=kind), name)
    try:
        with disk.reading(source if isinstance(source, Path) else Path(name)):
            table = _understand(reading, frame_of(reading, source))
            known = {name.casefold() for part in reading.parts for name in part.names}
            if strays := [x for x in choices.select if x.strip().casefold() not in {ALL, *known}]:
                raise InputError(f"no sheet, data set or group is called {listed(strays)}")
            reading.table = replace(table, source=reading.source, account=reading.account)
    except InputError as error:
        reading.problem = error
    return reading


def _table(reading: Reading) -> Table:
    if reading.table is None:
        raise reading.problem or InputError("holds no table")
    return reading.table


def _understand(reading: Reading, frame: Frame) -> Table:
    if by_time.is_over_time(reading):
        return by_time.read(reading, frame)
    if by_current.is_against_current(reading):
        return by_current.read(reading, frame)
    if not layout.is_against_distance(reading, frame):
        return by_compartment.read(reading, frame)
    points = by_distance.read(reading, frame)
    if path := reading.choices.divide_by:
        # The second file is of the first one's make, so the choices hold for it where they can.
        other = Reading(reading.choices._replace(values="amplitude"), path.name)
        with disk.reading(path):
            divisor = by_distance.read(other, frame_of(other, path, strict=False))
        points = by_distance.divided(points, divisor)
        reading.remarks.append(f"Divided by {other.source}. {other.account}")
    features = features_in(reading, frame, by_distance.distances_of_rows(reading, frame))
    return replace(by_distance.fitted(reading, points), features=features)


def frame_of(reading: Reading, source: Path | str, strict: bool = True) -> Frame:
    """Finds the chosen part of a file or a text, and gives its columns their roles."""
    if isinstance(source, str):
        rows, separator = split_text(source)
    elif (kind := identify(source, limits.TABLE_BYTES)) is Kind.WORKBOOK:
        sheets, separator = read_sheets(source), "\t"
        # Sheets of notes are passed over, but never one of numbers, even if it has a mistake.
        tables = {k: v for k, v in sheets.items() if sum(row.holds_numbers for row in v) > 1}
        (rows,) = reading.pick("sheet", tables or sheets, may_pool=False)
        if len(sheets) > 1:
            reading.source += f", sheet {reading.parts[-1].chosen[0]!r}"
    elif kind.is_table:
        rows, separator = split_text(disk.decoded(source.read_bytes()))
    else:
        raise refusal(source, kind, "a table")
    frame = reading.frame = layout.with_numbered_header(one_data_set(reading, rows, separator))
    assign_roles(reading, frame, strict)
    by_current.mark_columns(reading, frame)
    frame.check_rectangular()
    if by_time.is_over_time(reading):
        by_time.mark_groups(reading, frame)
    reading.frame = in_one_group(reading, frame)
    return reading.frame
