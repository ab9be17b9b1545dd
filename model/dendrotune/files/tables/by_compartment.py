"""Amplitudes by compartment: which columns hold them, and the long form."""

import numpy as np

from dendrotune import limits
from dendrotune.files.tables import by_feature
from dendrotune.files.tables.amplitudes import AmplitudeTable, check_compartments, mean_and_sd
from dendrotune.files.tables.columns import VALUE_ROLES, amplitudes_in, the_column, with_role
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import (
    label_numbers,
)
from dendrotune.files.tables.layout import is_matrix, labels_and_values
from dendrotune.files.tables.matrix import read_block
from dendrotune.files.tables.numbers import is_number_like, is_unmeasured
from dendrotune.files.tables.reading import Column, Reading
from dendrotune.files.tables.rows import Row
from dendrotune.text import listed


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
        raise reading.ask_role(f"does {rows.name} name the compartments?", (rows, "compartment"))
    return read_block(reading, frame, rows, columns)


def _amplitude_columns(reading: Reading, frame: Frame, columns: list[Column]) -> list[Column]:
    numeric = [c for c in columns if frame.has_numbers(c.place) and c.role in ("", *VALUE_ROLES)]
    named = [c for c in with_role(reading, *VALUE_ROLES) if c in numeric]
    is_long = bool(with_role(reading, "compartment"))
    if not numeric:
        raise frame.top.error("these columns are no target; it needs amplitudes or ratios")
    if named and all(c.chosen and c.role in ("amplitude", "ratio") for c in named):
        return named
    # Without a column of compartments, any other column of numbers could be a distance.
    first, *more = (named if is_long else numeric) or numeric
    if more:
        question = f"{listed([c.name for c in (first, *more)])} could each be the amplitude."
        raise reading.ask_role(f"{question} Choose one, or * for a matrix.", (first, "amplitude"))
    if not (reading.choices.values or (first.sure and first.role in ("amplitude", "ratio"))):
        raise reading.ask_role(f"does {first.name} hold EPSP amplitudes?", (first, "amplitude"))
    return [first]


def _long_form(
    reading: Reading, frame: Frame, compartment: Column, amplitude: Column
) -> AmplitudeTable:
    keys = [compartment, *filter(None, [the_column(reading, "input")])]
    labels = [[label.lower() for label in frame.column(key.place)] for key in keys]
    index = numbering(reading, frame.body, labels)
    i, *j = (np.array([index[label] for label in column]) for column in labels)
    check_compartments(n := max(index.values()) + 1)
    shape, cells = ((n, n), i * n + j[0]) if j and j[0].any() else ((n, 1), i)
    values, unit = amplitudes_in(reading, frame, [amplitude])
    mean, sd = mean_and_sd(values[:, 0], cells, shape, reading.remarks)
    layout = f"{len(values):,} rows in long form" + ", as means of repeated rows" * (sd is not None)
    if sd is None and (spread := the_column(reading, "sd")):
        sd = mean_and_sd(frame.numbers([spread.place])[:, 0], cells, shape, [])[0]
        keys.append(spread)
    for key in keys:
        reading.use(key, key.role)
    features = by_feature.read(reading, frame, cells.astype(float))
    return AmplitudeTable(mean, layout, unit, sd, features=features)


def numbering(reading: Reading, body: list[Row], labels: list[list[str]]) -> dict[str, int]:
    """Numbers count from 0, or from 1 if there is no 0. Names count as they first appear."""
    rows = {
        label: row for column in labels for label, row in zip(column[::-1], body[::-1], strict=True)
    }
    names = list(dict.fromkeys(label for column in labels for label in column))
    if (numbers := label_numbers(names)) is None:
        for name in names:
            is_word = not (is_number_like(name) or is_unmeasured(name))
            if not (label_numbers([name]) if is_number_like(names[0]) else is_word):
                raise rows[name].error(f"{name!r:.40} is not a compartment's number")
        reading.remarks.append(f"The compartments are numbered in the order {listed(names)}.")
        return {name: k for k, name in enumerate(names)}
    if (last := max(numbers)) > limits.COMPARTMENTS:
        raise rows[names[numbers.index(last)]].error(
            f"compartment {last} is beyond the limit of {limits.COMPARTMENTS}"
        )
    if from_one := min(numbers) == 1:
        reading.remarks.append("The compartments are counted from 1.")
    return {name: k - from_one for name, k in zip(names, numbers, strict=True)}
