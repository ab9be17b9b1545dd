"""Decides which layout a table has."""

import re
from dataclasses import replace

from dendrotune.files.tables.amplitudes import AmplitudeTable
from dendrotune.files.tables.columns import SAY_THE_KIND, against_distance, long_form
from dendrotune.files.tables.distances import DistanceTable, ValuesNeeded
from dendrotune.files.tables.frame import Frame, find_frame
from dendrotune.files.tables.headings import VALUE_ROLES, label_numbers, read_heading
from dendrotune.files.tables.matrix import Block, amplitude_table, find_block, peaks_at_inputs
from dendrotune.files.tables.rows import Row

TargetTable = AmplitudeTable | DistanceTable


def understand(rows: list[Row], separator: str, kind: str | None) -> TargetTable:
    """`kind` is the user's word for the values of a table against distance."""
    frame = find_frame(rows, separator)
    if _may_be_decimal_commas(frame) and _has_one_heading(frame, rows):
        joined = [row._replace(cells=[",".join(row.filled)] if row.cells else []) for row in rows]
        frame = find_frame(joined, ";")
    table = _by_headings(frame, kind) or _by_shape(frame, kind)
    if kind not in (None, "amplitude") and isinstance(table, AmplitudeTable):
        raise frame.body[0].error(
            f"here begin amplitudes by compartment, but {kind}s need a column of distances"
        )
    return table


def _by_headings(frame: Frame, kind: str | None) -> TargetTable | None:
    header = frame.header
    if header is None or _names_inputs(header):
        return None
    inputs, compartments = frame.columns("input"), frame.columns("compartment")
    if frame.columns("distance") and not (inputs and compartments):
        distance = frame.only_column("distance")
        assert distance is not None
        return against_distance(frame, distance, kind)
    if frame.columns("log-ratio") and (compartments or frame.width == 1):
        raise header.error("logarithms need a column of distances")
    if not compartments and [h.role for h in frame.headings] == ["amplitude", "sd"]:
        return long_form(_numbered(frame, header), 0, 1)
    if not compartments:
        return None
    if frame.columns("time") and not frame.columns("amplitude", "ratio"):
        raise header.error("these look like traces over time; a target needs their amplitudes")
    amplitude = frame.only_column("amplitude")
    unnamed = [k for k in frame.columns("", "ratio") if header.cell(k)]
    if amplitude is None and len(unnamed) == 1 and (inputs or frame.width == 2):
        amplitude = unnamed[0]
    compartment = frame.only_column("compartment")
    if amplitude is None or compartment is None:
        return None
    return long_form(frame, compartment, amplitude)


def _numbered(frame: Frame, header: Row) -> Frame:
    body = [row._replace(cells=[str(k), *row.cells]) for k, row in enumerate(frame.body)]
    return replace(frame, header=header._replace(cells=["compartment", *header.cells]), body=body)


def _names_inputs(header: Row) -> bool:
    """Whether the headings are those of a matrix: "input 0", "input 1", ..."""
    names, corner = header.filled[1:], read_heading(header.cell(0))
    if len(names) == 1 and not label_numbers(header.filled):
        return bool(label_numbers(names)) and read_heading(names[0]).role == "input"
    return label_numbers(names) is not None and corner.role != "distance"


def _by_shape(frame: Frame, kind: str | None) -> TargetTable:
    block = find_block(frame)
    if not _is_against_distance(block, kind):
        return amplitude_table(block)
    if kind is None and frame.header is None and _may_be_decimal_commas(frame):
        row = next(row for row in frame.body if row.width == 2)
        raise ValuesNeeded(
            f"{row.place}: '{','.join(row.filled)}' could be one amplitude, or a distance and a "
            f"value; put 'amplitude' above a single column, or {SAY_THE_KIND}"
        )
    frame, first = block.frame, block.first_column
    distance = first + (frame.headings[first].role in VALUE_ROLES)
    if frame.header and frame.headings[distance].role:
        raise frame.header.error(
            "these columns are no target; it needs compartment and amplitude, or a distance"
        )
    return against_distance(frame, distance, kind)


def _is_against_distance(block: Block, kind: str | None) -> bool:
    """Two columns of numbers are, unless they are labelled as inputs or look like a matrix."""
    count, width = block.values.shape
    if width != 2 or label_numbers(block.column_labels) or len(block.frame.columns("input")) > 1:
        return False
    if kind is not None:
        return True
    if count == 2 and block.row_labels:
        return False
    is_square = count <= min(len(row.cells) for row in block.frame.body) - block.first_column
    return not (is_square and count > 1 and peaks_at_inputs(block.values))


def _may_be_decimal_commas(frame: Frame) -> bool:
    """A single column has no semicolon to show that its commas are decimal marks."""
    return (
        frame.separator == ","
        and frame.width == 2
        and all(re.fullmatch(r"-?\d+(,\d+)?|nan", ",".join(row.cells)) for row in frame.body)
    )


def _has_one_heading(frame: Frame, rows: list[Row]) -> bool:
    above = [row for row in rows[: frame.body[0].line - 1] if row.cells and not row.comment]
    if not above or len(above[-1].cells) != 1:
        return False
    text = above[-1].cells[0]
    return read_heading(text).role in ("amplitude", "input") and "distance" not in text.lower()
