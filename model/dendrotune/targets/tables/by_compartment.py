"""Amplitudes by compartment: which columns hold them, and the long form."""

import numpy as np

from dendrotune.targets.tables import by_feature
from dendrotune.targets.tables.amplitudes import AmplitudeTable, check_compartments, mean_and_sd
from dendrotune.targets.tables.columns import (
    VALUE_ROLES,
    amplitudes_in,
    compartments_in,
    sds_in,
    the_column,
    with_role,
)
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.headings import other_unit
from dendrotune.targets.tables.layout import is_matrix, labels_and_values
from dendrotune.targets.tables.matrix import read_block
from dendrotune.targets.tables.reading import Column, Reading, names_of


def read(reading: Reading, frame: Frame) -> AmplitudeTable:
    if reading.choices.values not in (None, "amplitude") or reading.choices.divide_by:
        raise frame.top.error(
            "here begin amplitudes by compartment; ratios need a column of distances"
        )
    rows, columns = labels_and_values(reading, frame)
    if not is_matrix(reading, frame) and (frame.header or any(c.chosen for c in columns)):
        columns = _amplitude_columns(reading, frame, columns)
        if len(columns) == 1 and (compartment := the_column(reading, "compartment")):
            return _long_form(reading, frame, compartment, columns[0])
    if rows and rows.heading and rows.role not in ("compartment", "input") and not rows.sure:
        if rows.unit:
            raise frame.top.error(f"{rows.name} holds neither compartments nor distances")
        raise reading.ask_role(f"does {rows.name} name the compartments?", (rows, "compartment"))
    return read_block(reading, frame, rows, columns)


def _amplitude_columns(reading: Reading, frame: Frame, columns: list[Column]) -> list[Column]:
    numeric = [c for c in columns if frame.has_numbers(c.place) and c.role in ("", *VALUE_ROLES)]
    numeric = [c for c in numeric if c.chosen or not other_unit(c.heading)]
    named = [c for c in with_role(reading, *VALUE_ROLES) if c in numeric]
    is_long = bool(with_role(reading, "compartment"))
    if not numeric:
        raise frame.top.error("these columns are no target; it needs amplitudes or ratios")
    if named and all(c.chosen and c.role in ("amplitude", "ratio") for c in named):
        return named
    # Without a column of compartments, any other column of numbers could be a distance.
    candidates = named if is_long and named else numeric
    first = candidates[0]
    if len(candidates) > 1:
        question = f"{names_of(candidates)} could each be the amplitude."
        raise reading.ask_role(f"{question} Choose one, or * for a matrix.", (first, "amplitude"))
    if not (reading.choices.values or (first.sure and first.role in ("amplitude", "ratio"))):
        raise reading.ask_role(f"does {first.name} hold EPSP amplitudes?", (first, "amplitude"))
    return [first]


def _long_form(
    reading: Reading, frame: Frame, compartment: Column, amplitude: Column
) -> AmplitudeTable:
    """Reads a row for each amplitude, labelled with its compartment and perhaps its input."""
    keys = [compartment, *filter(None, [the_column(reading, "input")])]
    recorded, *stimulated = compartments_in(reading, frame, keys)
    n = 1 + int(np.max([recorded, *stimulated]))
    check_compartments(n)
    if stimulated and stimulated[0].any():
        shape, cells = (n, n), recorded * n + stimulated[0]
    else:
        shape, cells = (n, 1), recorded
    values, unit = amplitudes_in(reading, frame, [amplitude])
    mean, sd = mean_and_sd(values[:, 0], cells, shape, reading.remarks)
    layout = f"{len(values):,} rows in long form"
    if sd is not None:
        layout += ", as means of repeated rows"
    elif (stated := sds_in(reading, frame, unit)) is not None:
        sd = mean_and_sd(stated, cells, shape, [])[0]
    features = by_feature.read(reading, frame, cells.astype(float))
    return AmplitudeTable(mean, layout, unit, sd, features=features)
