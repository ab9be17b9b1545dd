"""The one rule: a column plays a part only where its heading, or the user, gives it one."""

import re

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.registry import COLUMN_ROLES, TRACE_ROLES, VALUE_KINDS
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.headings import (
    ADC_STEPS,
    FEATURES,
    UNITS,
    VOLTS,
    amplitude_unit,
    read_feature,
    read_heading,
)
from dendrotune.targets.tables.labels import numbering
from dendrotune.targets.tables.reading import Column, Reading, names_of

VALUE_ROLES = (*VALUE_KINDS, "numerator", "denominator", "value")
_ASCII_UNITS = {"um": "µm", "uv": "µV", "us": "µs"}


def assign_roles(reading: Reading, frame: Frame, strict: bool) -> None:
    """Fills in `reading.columns`, first from the headings and then from the user's choices.

    Unless `strict`, a choice for a column that is not there is passed over.
    """
    columns = reading.columns
    columns += [Column(k, text, *read_heading(text)) for k, text in enumerate(frame.headings)]
    _mark_features(columns)
    for c in columns:
        if c.role == "time" and not frame.has_numbers(c.place):
            columns[c.place] = c._replace(role="", sure=False)
    # "*" stands for the columns that neither a heading nor another choice has placed.
    for typed in sorted(reading.choices.columns, key=lambda typed: typed.strip().startswith("*=")):
        name, role, unit = _parse(typed)
        found = _named(columns, frame, name, role)
        if strict and not found:
            raise InputError(
                f"there is no column {name!r:.40}; the columns are {names_of(columns)}"
            )
        for c in found:
            own = c.unit if c.unit in UNITS.get(role, ()) else ""
            part, feature = ("ignore", role) if role in FEATURES else (role, "")
            columns[c.place] = c._replace(
                role=part, unit=unit or own, sure=True, chosen=True, feature=feature
            )


def _named(columns: list[Column], frame: Frame, name: str, role: str) -> list[Column]:
    """The columns that a choice means by a number, a heading or *."""
    if name.isdecimal():
        return columns[int(name) - 1 : int(name)]
    if name != "*":
        return [c for c in columns if c.heading.casefold() == name.casefold()]
    candidates = columns[1:] if frame.is_indexed and role in TRACE_ROLES else columns
    return [c for c in candidates if _is_free(c, role) and frame.has_numbers(c.place)]


def _is_free(column: Column, role: str) -> bool:
    """Whether * may give the column this role."""
    may_hold_values = column.role in ("", *VALUE_ROLES)
    if role not in TRACE_ROLES:
        return may_hold_values and not column.chosen
    if column.chosen:
        return column.role == "voltage" and role != "voltage"
    is_trace = column.is_numbered and column.role in ("repeat", "compartment", "input", "distance")
    return (is_trace or may_hold_values) and not column.is_current


def _mark_features(columns: list[Column]) -> None:
    """Marks the columns of features. A bare SD or SEM belongs to the feature on its left."""
    owner = ""
    for c in columns:
        role, spread, unit, sure = read_feature(c.heading)
        is_bare_spread = spread and sure and not role
        if not is_bare_spread:
            owner = role
        if owner and (sure or c.role == "ignore" or spread):
            feature = "" if spread and not sure else f"{owner} {spread}".strip()
            columns[c.place] = c._replace(role="ignore", unit=unit, sure=sure, feature=feature)


def _parse(typed: str) -> tuple[str, str, str]:
    """Splits COLUMN=ROLE or COLUMN=ROLE:UNIT into its three parts."""
    name, _, part = typed.rpartition("=")
    role, _, unit = (each.strip() for each in part.lower().partition(":"))
    if not name or role not in COLUMN_ROLES:
        roles = ", ".join(COLUMN_ROLES)
        raise InputError(
            f"write {typed!r:.40} as COLUMN=ROLE or COLUMN=ROLE:UNIT, with one of {roles}"
        )
    units = UNITS.get(role, ())
    spellings = {each.lower(): each for each in units} | _ASCII_UNITS
    found = spellings.get(unit.replace("μ", "µ"), unit)
    if found not in ("", *units):
        raise InputError(f"the unit of {role} is {' or '.join(units) or 'none'}, not {unit!r:.20}")
    return name.strip(), role, found


def with_role(reading: Reading, *roles: str) -> list[Column]:
    """The columns that have one of these roles. If the user chose any, only those count."""
    found = [column for column in reading.columns if column.role in roles]
    return [column for column in found if column.chosen] or found


def the_column(reading: Reading, role: str) -> Column | None:
    """The one column that has a role, or None. Asks if there are several, or it is not sure."""
    found = with_role(reading, role)
    if not found:
        return None
    sure = [column for column in found if column.sure]
    if len(sure) == 1:
        return sure[0]
    if len(found) > 1:
        raise reading.ask_which(found, role)
    column, units = found[0], UNITS.get(role, ())
    if units and not column.may_be(role) and column.unit != "m":
        question = f"{column.name} has a unit that no {role} has. Is it to be ignored?"
        raise reading.ask_role(question, (column, "ignore"))
    # An m after something unknown is more likely a spoilt µm than metres.
    is_spoilt = column.unit == "m" and not re.search(r"[(\[_ ]m\b", column.heading)
    answer = role
    if units:
        answer += f":{column.unit if column.unit in units and not is_spoilt else units[0]}"
    question = f"{column.name} has an unknown word or unit. Is it the {role}?"
    raise reading.ask_role(question, (column, answer))


def compartments_in(reading: Reading, frame: Frame, columns: list[Column]) -> list[Ints]:
    """For each of these columns of labels, the compartment that each row names."""
    labels = [[label.lower() for label in frame.column(column.place)] for column in columns]
    index = numbering(frame.body, labels, reading.remarks)
    for column in columns:
        reading.use(column, column.role)
    return [np.array([index[label] for label in each]) for each in labels]


def amplitudes_in(
    reading: Reading, frame: Frame, columns: list[Column], corner: str = ""
) -> tuple[Floats, str]:
    """The amplitudes as (row, column), and their unit if anything names one."""
    values = frame.numbers([column.place for column in columns])
    unit = _amplitude_unit(frame, columns, corner)
    for column in columns:
        reading.use(column, "amplitude", unit or ADC_STEPS)
    if are_negative(values):
        reading.remarks.append("The amplitudes are negative, so their sizes are used.")
        values = -values
    return values, unit


def _amplitude_unit(frame: Frame, columns: list[Column], corner: str) -> str:
    """The unit that the user, the headings, a title or the cells name, in this order."""
    chosen = {column.unit for column in columns if column.chosen and column.unit}
    texts = [*(column.heading for column in columns[: limits.COMPARTMENTS]), corner]
    units = chosen or set(filter(None, map(amplitude_unit, texts)))
    if len(units) > 1:
        raise frame.top.error(f"the amplitudes are in several units: {', '.join(sorted(units))}")
    if units:
        return units.pop()
    in_percent_cells = "%" in frame.body[0].cell(columns[0].place)
    return frame.title_unit or ("%" if in_percent_cells else "")


def are_negative(amplitudes: Floats) -> bool:
    """Whether the largest in size is below zero, as inward currents are."""
    return bool(-np.fmin.reduce(amplitudes, axis=None) > np.fmax.reduce(amplitudes, axis=None))


def sds_in(reading: Reading, frame: Frame, unit: str) -> Floats | None:
    """The column of SDs in the amplitudes' `unit`, if there is one."""
    column = the_column(reading, "sd")
    if column is None:
        return None
    unit = unit or ADC_STEPS
    own = column.unit or unit
    if own != unit and not {own, unit} <= VOLTS.keys():
        question = f"{column.name} is in {own}, and the amplitudes in {unit}. Is it to be ignored?"
        raise reading.ask_role(question, (column, "ignore"))
    reading.use(column, "sd")
    return frame.numbers_of(column.place) * (VOLTS.get(own, 1) / VOLTS.get(unit, 1))
