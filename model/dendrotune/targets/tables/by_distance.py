"""The layout of values against distance: which columns they are in, and whether they can be."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.registry import VALUE_KINDS
from dendrotune.targets.tables.columns import (
    VALUE_ROLES,
    Column,
    Reading,
    are_negative,
    ask,
    names_of,
    the_column,
    with_role,
)
from dendrotune.targets.tables.distances import DistanceTable, fit_distances
from dendrotune.targets.tables.frame import Frame, label_numbers
from dendrotune.targets.tables.headings import MICROMETRES, UNITS, VOLTS, other_unit, read_heading
from dendrotune.targets.tables.layout import is_trace

_DENDRITES_UM = (1, 5000)
_DIGITISING_ERROR = 0.02
"""How far a point that was read off a figure may be off, as a share of the axis."""
_BASES = {"ln": np.e, "log10": 10.0, "log2": 2.0, "dB": 10 ** (1 / 20)}


class Points(NamedTuple):
    """Values against distance, before they are fitted."""

    distances_um: Floats
    values: Floats
    """Amplitudes, or plain ratios."""
    unit: str | None
    """The unit of amplitudes; None for ratios."""


def read(reading: Reading, frame: Frame) -> Points:
    numeric = [column for column in reading.columns if frame.has_numbers(column.place)]
    distance = the_column(reading, "distance") or _bare_distance(reading, frame, numeric)
    unit = distance.unit or "µm"
    reading.use(distance, "distance", unit)
    x = frame.numbers_of(distance.place) * MICROMETRES[unit]
    others = [c for c in numeric[frame.is_indexed :] if c.place != distance.place]
    is_open = len(others) == 1 and not distance.unit and others[0].may_be("voltage")
    if is_open and is_trace(x, frame.numbers_of(others[0].place)):
        raise reading.ask_role(
            "this is a trace over time: it is evenly sampled, and rises and falls again. "
            "What are its units?",
            (distance, "time:ms"),
            (others[0], f"voltage:{others[0].unit or 'mV'}"),
        )
    series = _series(reading, frame, x, _value_columns(reading, frame, others))
    if (x < -_DIGITISING_ERROR * np.fmax.reduce(np.abs(x))).any():
        raise frame.body[int(np.nanargmin(x))].error("a distance cannot be negative")
    x = np.tile(x, len(series)).clip(0)
    y = np.concatenate([each.values for each in series])
    known = np.isfinite(x + y)
    if not known.all():
        reading.remarks.append(
            f"Points without a distance or a value, passed over: {(~known).sum()}."
        )
    if known.any() and not _DENDRITES_UM[0] <= x[known].max() <= _DENDRITES_UM[1]:
        reach = f"{x[known].max() / MICROMETRES[unit]:.4g} {unit}"
        question = f"{distance.name} reaches {reach}, which no dendrite does. What is its unit?"
        raise reading.ask_role(
            question, (distance, "distance:mm" if unit == "µm" else "distance:µm")
        )
    return Points(x[known], y[known], series[0].unit)


def _bare_distance(reading: Reading, frame: Frame, numeric: list[Column]) -> Column:
    """The distances where no heading names them: the first of just two columns of numbers."""
    spare = [c for c in numeric[frame.is_indexed :] if c.role == "" and c.may_be("distance")]
    if not spare or len(numeric) < 2:
        raise InputError("these values need a column of distances")
    first = spare[0]
    if first.heading or len(numeric) != 2:
        question = "no heading says which column is the distance."
        raise reading.ask_role(question, (first, "distance"))
    return first


def _series(reading: Reading, frame: Frame, x: Floats, columns: list[Column]) -> list[Points]:
    """The points of each column of values, or the quotient of a numerator and a denominator."""
    series = [Points(x, *_values(reading, frame, column)) for column in columns]
    roles = [column.role for column in columns]
    if "numerator" in roles:
        return [divided(series[roles.index("numerator")], series[roles.index("denominator")])]
    if len({each.unit for each in series}) > 1:
        raise InputError("columns can be pooled only if their values have one kind and unit")
    return series


def distances_of_rows(reading: Reading, frame: Frame) -> Floats:
    """The distance of each row in µm, once the points have been read."""
    column = next(c for c in reading.used.values() if c.role == "distance")
    return np.maximum(frame.numbers_of(column.place), 0) * MICROMETRES[column.unit]


def _value_columns(reading: Reading, frame: Frame, others: list[Column]) -> list[Column]:
    """The columns to fit, with their roles: those chosen, the two sites of a pair, or just one."""
    named = [c for c in with_role(reading, *VALUE_ROLES) if c in others]
    named = [c for c in named if c.chosen or not other_unit(c.heading)]
    if any(column.chosen for column in named):
        roles = sorted(column.role for column in named)
        if {"numerator", "denominator"} & set(roles) and roles != ["denominator", "numerator"]:
            raise InputError(
                "a division needs one numerator and one denominator, and no other values"
            )
        return named
    if not others:
        raise InputError("there is a column of distances, but none of values")
    kind = reading.choices.values
    found = [c for c in named if c.role == kind] or named
    unknown = [c for c in others if c.role == "" and c.may_be(_suggested_kind(c))]
    found = sorted(found + [c for c in unknown if _may_hold_values(frame, c, found)])
    if not found:
        raise frame.top.error(
            f"no column holds amplitudes or ratios; there is {names_of(others)}. "
            "Add one, since features such as half-widths are matched only along with it"
        )
    if len(found) == 1:
        return [_with_its_kind(reading, frame, found[0])]
    division = _division(found)
    if division and all(_is_amplitude_at_a_site(frame, column) for column in found):
        return sorted(column._replace(role=role) for column, role in division)
    are_replicates = found[0].role and label_numbers([column.heading for column in found])
    pooling = ", or * for all" if are_replicates else ""
    question = (
        f"{names_of(found)} could each be fitted. Choose one{pooling}, "
        "or divide a numerator by a denominator."
    )
    raise reading.ask_role(question, *(division or [(found[0], kind or _suggested_kind(found[0]))]))


def _division(columns: list[Column]) -> list[tuple[Column, str]]:
    """The roles that divide the soma by the dendrite, if the columns could be such a pair."""
    sites = {column.site for column in columns}
    if not (len(columns) == len(sites) == 2 and all(c.role in ("", "amplitude") for c in columns)):
        return []
    upper, lower = sorted(columns, key=lambda c: (c.site != "soma", c.site == "dendrite"))
    return [(upper, "numerator"), (lower, "denominator")]


def _with_its_kind(reading: Reading, frame: Frame, column: Column) -> Column:
    """The column with the kind of value that the user or its heading names as its role."""
    kind = reading.choices.values
    if not (kind or (column.sure and column.role in VALUE_KINDS)):
        question = (
            f"{frame.top.place}: does {column.name} hold an amplitude, a ratio or a log-ratio?"
        )
        if frame.may_be_decimal_commas:
            question += " If these are decimal commas, put 'amplitude' above them instead."
        raise ask(question, "values", _suggested_kind(column))
    if kind and column.role in VALUE_KINDS and column.role != kind:
        reading.remarks.append(f"The heading says {column.role}, but {kind} was chosen.")
    return column._replace(role=kind or column.role)


def _may_hold_values(frame: Frame, unknown: Column, named: list[Column]) -> bool:
    """Whether a column with an unknown heading could hold the values too, as a replicate may."""
    if not (named and unknown.heading):
        return True
    # Beside positive amplitudes, a negative voltage is a resting or holding potential.
    return any(
        column.role in ("amplitude", "value")
        and (unknown.site or unknown.unit in (*VOLTS, column.unit or None))
        and (_is_negative(frame, column) or not _is_negative(frame, unknown))
        for column in named
    )


def _is_amplitude_at_a_site(frame: Frame, column: Column) -> bool:
    """Whether a column such as "Vd" or "soma (mV)" holds amplitudes, and not rests."""
    is_known = bool(column.site) and read_heading(f"amplitude {column.heading}").sure
    return is_known and (column.role == "amplitude" or not _is_negative(frame, column))


def _is_negative(frame: Frame, column: Column) -> bool:
    return bool(np.nansum(frame.numbers([column.place])) < 0)


def _suggested_kind(column: Column) -> str:
    """The kind of value to suggest."""
    if column.role in VALUE_KINDS:
        return column.role
    return "log-ratio" if column.unit in _BASES else "amplitude"


def _values(reading: Reading, frame: Frame, column: Column) -> tuple[Floats, str | None]:
    """A column's amplitudes with their unit, or its plain ratios with None."""
    y = frame.numbers_of(column.place)
    role, unit = column.role, column.unit
    if unit not in UNITS[role]:
        unit = "ln" if role == "log-ratio" else ""
    in_percent_cells = "%" in "".join(frame.column(column.place))
    reading.use(column, role, "%" if in_percent_cells else unit)
    if unit in _BASES:
        is_too_large = np.abs(y * np.log(_BASES[unit])) > 20
        frame.refuse_rows(is_too_large, "the value is too large for a logarithm")
        return _BASES[unit] ** y, None
    if role != "ratio" and are_negative(y):
        y = -y
        reading.remarks.append(
            f"The amplitudes of {column.name} are negative, so their sizes are used."
        )
    # Noise can take a distant amplitude just below zero.
    is_wrong = y < -_DIGITISING_ERROR * np.fmax.reduce(np.abs(y))
    frame.refuse_rows(is_wrong, f"the {role} has the wrong sign; is it a log-ratio?")
    if unit == "%" and not in_percent_cells:
        y = y / 100
    return y, None if role == "ratio" else unit


def divided(upper: Points, lower: Points) -> Points:
    """The ratios of two sets of amplitudes, paired in their order or else by distance."""
    if upper.unit is None or lower.unit is None:
        raise InputError("only amplitudes can be divided")
    if upper.unit != lower.unit and not {upper.unit, lower.unit} <= VOLTS.keys():
        raise InputError(
            f"{upper.unit or 'no unit'} cannot be divided by {lower.unit or 'no unit'}"
        )
    x, theirs = upper.distances_um, lower.distances_um
    if len(x) != len(theirs):
        raise InputError(
            f"its {len(x)} points cannot be paired with the other file's {len(theirs)}"
        )
    near = _DIGITISING_ERROR * np.fmax.reduce(x, initial=0)
    order = np.arange(len(x))
    if (np.abs(x - theirs) > near).any():
        order[np.argsort(x, kind="stable")] = np.argsort(theirs, kind="stable")
    if (apart := np.abs(x - theirs[order]) > near).any():
        raise InputError(f"the point at {x[apart][0]:.4g} µm has no partner in the other file")
    if (lower.values <= 0).any():
        raise InputError(
            f"the denominator at {theirs[lower.values <= 0][0]:.4g} µm is not positive"
        )
    scale = VOLTS.get(upper.unit, 1) / VOLTS.get(lower.unit, 1)
    return Points(x, scale * upper.values / lower.values[order], None)


def fitted(reading: Reading, points: Points) -> DistanceTable:
    """Fits the points, leaving out any three in a row that come again.

    They were pasted twice, and would shrink the error.
    """
    pairs = list(zip(points.distances_um.tolist(), points.values.tolist(), strict=True))
    first_seen: dict[object, int] = {}
    again = np.zeros(len(pairs), dtype=bool)
    for start, triple in enumerate(zip(pairs, pairs[1:], pairs[2:], strict=False)):
        earlier = first_seen.setdefault(triple, start)
        if start - earlier >= 2 and len(set(triple)) > 1:
            again[start : start + 3] = True
    if again.any():
        reading.remarks.append(f"Points that repeat an earlier block, passed over: {again.sum()}.")
    return fit_distances(points.distances_um[~again], points.values[~again], points.unit is None)
