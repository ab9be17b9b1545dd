"""Reads the columns that hold features of an EPSP's time course."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.files.tables.features import FeatureColumn
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import FEATURES, MICROSECONDS
from dendrotune.files.tables.reading import Column, Reading
from dendrotune.text import listed


def read(reading: Reading, frame: Frame, places: Floats) -> tuple[FeatureColumn, ...]:
    """`places` says for each row where it was measured."""
    found = []
    for role, feature in FEATURES.items():
        if (column := _the_column(reading, frame, role)) is None:
            continue
        values, spreads = frame.numbers([column.place])[:, 0], np.full(len(places), np.nan)
        if (wrong := values <= 0).any():
            raise frame.body[int(wrong.argmax())].error(f"{column.name} must be positive")
        reading.use(column, role, column.unit)
        unit: Literal["µs", "ms"] = "µs" if column.unit == "µs" else "ms"
        beside = [
            c for c in _neighbours(reading, column) if c.feature in (f"{role} sd", f"{role} sem")
        ]
        if spread := min(beside, key=lambda c: c.feature, default=None):
            own = spread.unit or column.unit
            spreads = np.abs(frame.numbers([spread.place])[:, 0]) * MICROSECONDS[own]
            reading.use(spread, "sd")
            reading.remarks.append(f"{spread.name} is the tolerance of {column.name}.")
        if (known := np.isfinite(places + values)).any():
            found.append(
                FeatureColumn(
                    feature,
                    unit,
                    places[known],
                    values[known] * (MICROSECONDS[column.unit] / MICROSECONDS[unit]),
                    spreads[known] / MICROSECONDS[unit],
                )
            )
    return tuple(found)


def _neighbours(reading: Reading, column: Column) -> Iterable[Column]:
    """Where its spread may stand: anywhere, unless the table has this feature twice."""
    if sum(c.feature == column.feature for c in reading.columns) == 1:
        return reading.columns
    return takewhile(lambda c: c.feature != column.feature, reading.columns[column.place + 1 :])


def _the_column(reading: Reading, frame: Frame, role: str) -> Column | None:
    found = [c for c in reading.columns if c.feature == role and frame.has_numbers(c.place)]
    found = [c for c in found if c.chosen] or found
    usable = [c for c in found if c.unit and c.sure]
    if len(usable) > 1:
        question = f"{listed([c.name for c in usable])} could each be the {role}. Which is?"
        raise reading.ask_role(question, (usable[0], f"{role}:{usable[0].unit}"))
    if found and not usable:
        column = found[0]
        if column.chosen:
            raise reading.ask_role(f"what is the unit of {column.name}?", (column, f"{role}:ms"))
        cause = "may be defined or recorded otherwise" if column.unit else "names no unit of time"
        reading.remarks.append(
            f"{column.name} {cause}; to match it, add --column "
            f"{column.place + 1}={role}:{column.unit or 'ms'}."
        )
    return next(iter(usable), None)
