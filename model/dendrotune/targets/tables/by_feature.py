"""Reads the columns that hold features of an EPSP's time course."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.targets.tables.features import FeatureColumn
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.headings import FEATURES, MICROSECONDS
from dendrotune.targets.tables.reading import Column, Reading


def read(reading: Reading, frame: Frame, places: Floats) -> tuple[FeatureColumn, ...]:
    """Reads each feature that has a column. `places` says for each row where it was measured."""
    found = []
    for role, feature in FEATURES.items():
        if (column := _column_of(reading, frame, role)) is None:
            continue
        values = frame.numbers_of(column.place)
        frame.refuse_rows(values <= 0, f"{column.name} must be positive")
        reading.use(column, role, column.unit)
        unit: Literal["µs", "ms"] = "µs" if column.unit == "µs" else "ms"
        values = values * (MICROSECONDS[column.unit] / MICROSECONDS[unit])
        spreads = _spreads_us(reading, frame, column) / MICROSECONDS[unit]
        known = np.isfinite(places + values)
        if known.any():
            found.append(FeatureColumn(feature, unit, places[known], values[known], spreads[known]))
    return tuple(found)


def _spreads_us(reading: Reading, frame: Frame, column: Column) -> Floats:
    """The SD of a feature in each row, or else its SEM, or else NaN."""
    for kind in ("sd", "sem"):
        for spread in _neighbours(reading, column):
            if spread.feature == f"{column.feature} {kind}":
                values = np.abs(frame.numbers_of(spread.place))
                reading.use(spread, "sd")
                reading.remarks.append(f"{spread.name} is the tolerance of {column.name}.")
                return values * MICROSECONDS[spread.unit or column.unit]
    return np.full(len(frame.body), np.nan)


def _neighbours(reading: Reading, column: Column) -> Iterable[Column]:
    """Where its spread may stand: anywhere, unless the table has this feature twice."""
    if sum(c.feature == column.feature for c in reading.columns) == 1:
        return reading.columns
    return takewhile(lambda c: c.feature != column.feature, reading.columns[column.place + 1 :])


def _column_of(reading: Reading, frame: Frame, role: str) -> Column | None:
    """The column of a feature, if one has a sure heading and a unit. Others get a remark."""
    found = [c for c in reading.columns if c.feature == role and frame.has_numbers(c.place)]
    found = [c for c in found if c.chosen] or found
    usable = [c for c in found if c.unit and c.sure]
    if len(usable) > 1:
        raise reading.ask_which(usable, role, usable[0].unit)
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
