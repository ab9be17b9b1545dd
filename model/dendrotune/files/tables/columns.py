"""The layouts with one observation in a row: the long form, and values against distance."""

import math

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Ints
from dendrotune.files.tables.amplitudes import AmplitudeTable, check_compartments, mean_and_sd
from dendrotune.files.tables.distances import DistanceTable, ValuesNeeded, fit_distances
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import (
    MICROMETRES,
    VALUE_ROLES,
    label_numbers,
    read_heading,
)
from dendrotune.files.tables.numbers import is_number_like, is_unmeasured
from dendrotune.files.tables.rows import Row, numbers_in
from dendrotune.registry import VALUE_KINDS

SAY_THE_KIND = "say what the values are, in a heading or with --values " + "|".join(VALUE_KINDS)


def long_form(frame: Frame, compartment: int, amplitude: int) -> AmplitudeTable:
    frame.check_rectangular()
    stimulated, spread = frame.only_column("input"), frame.only_column("sd")
    keys = [compartment] if stimulated is None else [compartment, stimulated]
    indices, numbering = _compartment_indices(frame.body, keys)
    n = int(indices.max()) + 1
    check_compartments(n)
    shape = (n, n if stimulated is not None and indices[1].any() else 1)
    cells = indices[0] * n + indices[1] if shape[1] > 1 else indices[0]
    values = numbers_in(frame.body, [amplitude], frame.separator)[:, 0]
    mean, sd = mean_and_sd(values, cells, shape)
    layout = f"{len(values):,} rows in long form{numbering}"
    if sd is not None:
        layout += ", as the mean and SD of repeated rows"
    elif spread is not None:
        sd = mean_and_sd(numbers_in(frame.body, [spread], frame.separator)[:, 0], cells, shape)[0]
    return AmplitudeTable(
        mean, layout, frame.headings[amplitude].amplitude_unit or frame.title_unit, sd
    )


def _compartment_indices(rows: list[Row], keys: list[int]) -> tuple[Ints, str]:
    """(key, row), and in words how the compartments were numbered."""
    labels = [[row.cell(key).lower() for row in rows] for key in keys]
    first_seen: dict[str, Row] = {}
    for column in labels:
        for label, row in zip(column, rows, strict=True):
            first_seen.setdefault(label, row)
    names = list(first_seen)
    numbers = label_numbers(names)
    if numbers is None:
        for name, row in first_seen.items():
            mixed = is_number_like(name) != is_number_like(names[0])
            if is_unmeasured(name) or mixed or (is_number_like(name) and not label_numbers([name])):
                raise row.error(f"{name!r:.40} is not a compartment's number")
        numbers, numbering = list(range(len(names))), f", in the order {', '.join(names):.200}"
    elif max(numbers) > limits.COMPARTMENTS:
        raise first_seen[names[numbers.index(max(numbers))]].error(
            f"compartment {max(numbers)} is beyond the limit of {limits.COMPARTMENTS}"
        )
    elif min(numbers) == 1:
        numbers, numbering = [k - 1 for k in numbers], ", counted from 1"
    else:
        numbering = ""
    index = dict(zip(names, numbers, strict=True))
    return np.array([[index[label] for label in column] for column in labels]), numbering


def against_distance(frame: Frame, distance: int, kind: str | None) -> DistanceTable:
    frame.check_rectangular()
    column = _value_column(frame, distance, kind)
    heading, top = frame.headings[column], frame.header or frame.body[0]
    numbers = numbers_in(frame.body, [distance, column], frame.separator)
    named = heading.role if heading.role in VALUE_KINDS else None
    if (kind := kind or named) is None:
        raise ValuesNeeded(f"{top.place}: this looks like values against distance; {SAY_THE_KIND}")

    x, y = numbers.T
    # Noise can take a distant amplitude just below zero.
    lowest = -np.inf if kind == "log-ratio" else -0.02 * np.fmax.reduce(np.abs(y))
    for wrong, reason in (
        (np.isnan(x) & ~np.isnan(y), "a value has no distance"),
        (x < 0, "a distance cannot be negative"),
        (y < lowest, f"the {kind} cannot be negative; is it a log-ratio?"),
        ((np.abs(y) > 20) & (kind == "log-ratio"), "the value is too large for a log-ratio"),
    ):
        if wrong.any():
            raise frame.body[int(wrong.argmax())].error(reason)
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]

    read_as = f"{kind}s"
    if kind == "log-ratio":
        y = (heading.log_base or math.e) ** y
        base = f"base-{heading.log_base}" if heading.log_base else "natural"
        read_as = f"{base} logarithms of a ratio"
    elif kind == "ratio" and heading.unit == "%":
        y, read_as = y / 100, "ratios in %"
    if named not in (None, kind):
        read_as += f" (although the heading says {named})"
    micrometres = MICROMETRES.get(frame.headings[distance].unit, 1.0)
    return fit_distances(x * micrometres, y, kind != "amplitude", read_as)


def _value_column(frame: Frame, distance: int, kind: str | None) -> int:
    top = frame.header or frame.body[0]
    named = [k for k in frame.columns(*VALUE_ROLES) if k != distance]
    others = [
        k
        for k in frame.columns("")
        if k != distance
        and (top.cell(k) or k > distance)
        and any(is_number_like(row.cell(k)) for row in frame.body)
    ]
    found = [k for k in named if frame.headings[k].role == kind] or named or others
    if len(found) == 1:
        return found[0]
    if not found:
        raise top.error("there is a column of distances, but none of amplitudes or ratios")
    names = " and ".join(f"{top.cell(k)!r:.40}" for k in found[:2])
    if kind is None and len({read_heading(top.cell(k)).role for k in found}) > 1:
        raise ValuesNeeded(f"{top.place}: {names} could both be fitted; choose with --values")
    raise top.error(f"{names} could both be fitted; put all values in one column")
