"""The layout of values against distance: which columns they are in, and whether they can be."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.tables.columns import VALUE_ROLES, the_column, with_role
from dendrotune.files.tables.distances import DistanceTable, fit_distances
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import MICROMETRES, UNITS, VOLTS, label_numbers, read_heading
from dendrotune.files.tables.layout import is_trace
from dendrotune.files.tables.reading import Column, Reading, ask
from dendrotune.registry import VALUE_KINDS
from dendrotune.text import listed

_DENDRITES_UM = (1, 5000)
_DIGITISING_ERROR = 0.02
"""Of an axis."""
_BASES = {"ln": np.e, "log10": 10.0, "log2": 2.0, "dB": 10 ** (1 / 20)}


class Points(NamedTuple):
    distances_um: Floats
    values: Floats
    """Amplitudes, or plain ratios."""
    unit: str | None
    """Of amplitudes; None for ratios."""


def read(reading: Reading, frame: Frame) -> Points:
    numeric = [column for column in reading.columns if frame.has_numbers(column.place)]
    if (distance := the_column(reading, "distance")) is None:
        if not (spare := [column for column in numeric if column.role == ""]) or len(numeric) < 2:
            raise InputError("these values need a column of distances")
        if (distance := spare[0]).heading or len(numeric) > 2 + frame.is_indexed:
            raise reading.ask_role(
                "no heading says which column is the distance.", (distance, "distance")
            )
        distance = spare[frame.is_indexed and len(numeric) > 2]
    reading.use(distance, "distance", unit := distance.unit or "µm")
    x = frame.numbers([distance.place])[:, 0] * MICROMETRES[unit]
    others = [c for c in numeric[frame.is_indexed :] if c.place != distance.place]
    if len(others) == 1 and is_trace(x, frame.numbers([others[0].place])[:, 0]):
        raise reading.ask_role(
            "this is a trace over time: it is evenly sampled, and rises and falls again. "
            "What are its units?",
            (distance, "time:ms"),
            (others[0], "voltage:mV"),
        )
    series = [
        Points(x, *_values(reading, frame, c)) for c in _value_columns(reading, frame, others)
    ]
    roles = [column.role for column in reading.used.values() if column.role in VALUE_ROLES]
    if "numerator" in roles:
        series = [divided(*(series if roles[0] == "numerator" else series[::-1]))]
    if len({each.unit for each in series}) > 1:
        raise InputError("columns can be pooled only if their values have one kind and unit")
    if (x < -_DIGITISING_ERROR * np.fmax.reduce(np.abs(x))).any():
        raise frame.body[int(np.nanargmin(x))].error("a distance cannot be negative")
    x, y = np.tile(x, len(series)).clip(0), np.concatenate([each.values for each in series])
    if not (known := np.isfinite(x + y)).all():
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


def distances_of_rows(reading: Reading, frame: Frame) -> Floats:
    """In µm, once the points have been read."""
    column = next(c for c in reading.used.values() if c.role == "distance")
    return np.maximum(frame.numbers([column.place])[:, 0], 0) * MICROMETRES[column.unit]


def _value_columns(reading: Reading, frame: Frame, others: list[Column]) -> list[Column]:
    kind, named = (
        reading.choices.values,
        [c for c in with_role(reading, *VALUE_ROLES) if c in others],
    )
    if any(column.chosen for column in named):
        roles = sorted(column.role for column in named)
        if {"numerator", "denominator"} & set(roles) and roles != ["denominator", "numerator"]:
            raise InputError(
                "a division needs one numerator and one denominator, and no other values"
            )
        return named
    found = [c for c in named if c.role == kind] or named
    found = sorted(found + [c for c in others if c.role == "" and _is_rival(frame, c, found)])
    sites = {column.site for column in found}
    soma_first = sorted(found, key=lambda c: (c.site != "soma", c.site == "dendrite"))
    division = list(zip(soma_first, ("numerator", "denominator"), strict=False))
    is_pair = len(found) == len(sites) == 2 and {c.role for c in found} <= {"", "amplitude"}
    if is_pair and all(_is_amplitude_at_a_site(frame, column) for column in found):
        return sorted(column._replace(role=role) for column, role in division)
    if not found and not others:
        raise InputError("there is a column of distances, but none of values")
    if len(found) != 1:
        names, first = listed([column.name for column in found or others]), (found or others)[0]
        is_replicates = first.role and label_numbers([column.heading for column in found])
        question = (
            f"{names} could each be fitted. Choose one{', or * for all' * bool(is_replicates)}, "
            "or divide a numerator by a denominator."
        )
        question = question if found else f"no column holds amplitudes or ratios; there is {names}."
        raise reading.ask_role(
            question, *division if is_pair else [(first, kind or _likely(first))]
        )
    if not (kind or (found[0].sure and found[0].role in VALUE_KINDS)):
        question = (
            f"{frame.top.place}: does {found[0].name} hold an amplitude, a ratio or a log-ratio?"
        )
        if frame.may_be_decimal_commas:
            question += " If these are decimal commas, put 'amplitude' above them instead."
        raise ask(question, "values", _likely(found[0]))
    if kind and found[0].role in VALUE_KINDS and found[0].role != kind:
        reading.remarks.append(f"The heading says {found[0].role}, but {kind} was chosen.")
    return [found[0]._replace(role=kind or found[0].role)]


def _is_rival(frame: Frame, unknown: Column, named: list[Column]) -> bool:
    """Whether it could be values as well: Prism's replicate, or the amplitude at another site."""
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
    """A bare "Vd" or "soma (mV)" is one, unless it is negative, as a resting potential is."""
    is_known = bool(column.site) and read_heading(f"amplitude {column.heading}").sure
    return is_known and (column.role == "amplitude" or not _is_negative(frame, column))


def _is_negative(frame: Frame, column: Column) -> bool:
    return bool(np.nansum(frame.numbers([column.place])) < 0)


def _likely(column: Column) -> str:
    """The kind of value to suggest."""
    if column.role in VALUE_KINDS:
        return column.role
    return "log-ratio" if column.unit in _BASES else "amplitude"


def _values(reading: Reading, frame: Frame, column: Column) -> tuple[Floats, str | None]:
    y, role = frame.numbers([column.place])[:, 0], column.role
    unit = column.unit if column.unit in UNITS[role] else "ln" * (role == "log-ratio")
    in_percent_cells = "%" in "".join(frame.column(column.place))
    reading.use(column, role, "%" if in_percent_cells else unit)
    if unit in _BASES:
        if (wild := np.abs(y * np.log(_BASES[unit])) > 20).any():
            raise frame.body[int(wild.argmax())].error("the value is too large for a logarithm")
        return _BASES[unit] ** y, None
    if role != "ratio" and -np.fmin.reduce(y) > np.fmax.reduce(y):
        y = -y
        reading.remarks.append(
            f"The amplitudes of {column.name} are negative, so their sizes are used."
        )
    # Noise can take a distant amplitude just below zero.
    if (wrong := y < -_DIGITISING_ERROR * np.fmax.reduce(np.abs(y))).any():
        raise frame.body[int(wrong.argmax())].error(
            f"the {role} has the wrong sign; is it a log-ratio?"
        )
    return (
        y / 100 if unit == "%" and not in_percent_cells else y
    ), None if role == "ratio" else unit


def divided(upper: Points, lower: Points) -> Points:
    """Points are paired in their order, or else by distance."""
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
    near, order = _DIGITISING_ERROR * np.fmax.reduce(x, initial=0), np.arange(len(x))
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
    """Three points in a row that come again were pasted twice, and would shrink the error."""
    pairs = list(zip(points.distances_um.tolist(), points.values.tolist(), strict=True))
    seen, again = dict[object, int](), np.zeros(len(pairs), dtype=bool)
    for start, run in enumerate(zip(pairs, pairs[1:], pairs[2:], strict=False)):
        again[start : start + 3] |= start - seen.setdefault(run, start) >= 2 and len(set(run)) > 1
    if again.any():
        reading.remarks.append(f"Points that repeat an earlier block, passed over: {again.sum()}.")
    return fit_distances(points.distances_um[~again], points.values[~again], points.unit is None)
