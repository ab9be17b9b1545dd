"""The one rule: a column plays a part only where its heading, or the user, gives it one."""

import re

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.headings import (
    FEATURES,
    UNITS,
    amplitude_unit,
    read_feature,
    read_heading,
)
from dendrotune.files.tables.reading import Column, Reading
from dendrotune.registry import COLUMN_ROLES, TRACE_ROLES, VALUE_KINDS
from dendrotune.text import listed

VALUE_ROLES = (*VALUE_KINDS, "numerator", "denominator", "value")


def assign_roles(reading: Reading, frame: Frame, strict: bool) -> None:
    """Unless `strict`, a choice for a column that is not there is passed over."""
    columns = reading.columns
    columns += [Column(k, text, *read_heading(text)) for k, text in enumerate(frame.headings)]
    _mark_features(columns)
    for c in columns:
        if c.role == "time" and not frame.has_numbers(c.place):
            columns[c.place] = c._replace(role="", sure=False)
    # "*" stands for the columns that neither a heading nor another choice has placed.
    for typed in sorted(reading.choices.columns, key=lambda typed: typed.strip().startswith("*=")):
        name, role, unit = _parse(typed)
        found = [c for c in columns if name.casefold() in (c.heading.casefold(), str(c.place + 1))]
        if name.isdigit():
            found = columns[int(name) - 1 : int(name)]
        elif name == "*":
            free = (
                c for c in columns[frame.is_indexed * (role in TRACE_ROLES) :] if _is_free(c, role)
            )
            found = [c for c in free if frame.has_numbers(c.place)]
        if strict and not found:
            names = listed([column.name for column in columns])
            raise InputError(f"there is no column {name!r:.40}; the columns are {names}")
        for c in found:
            own = c.unit if c.unit in UNITS.get(role, ()) else ""
            part, feature = ("ignore", role) if role in FEATURES else (role, "")
            columns[c.place] = c._replace(
                role=part, unit=unit or own, sure=True, chosen=True, feature=feature
            )


def _is_free(column: Column, role: str) -> bool:
    if role not in TRACE_ROLES:
        return not column.chosen and column.role in ("", *VALUE_ROLES)
    # "sweep 2" and "compartment 2" hold traces, while "sweep" and "compartment" label rows.
    is_numbered = column.role in ("repeat", "compartment", "input", "distance")
    is_numbered &= bool(re.search(r"\d", column.heading))
    if column.chosen:
        return column.role == "voltage" and role != "voltage"
    return (is_numbered or column.role in ("", *VALUE_ROLES)) and column.unit not in ("pA", "nA")


def _mark_features(columns: list[Column]) -> None:
    """A bare SD or SEM belongs to the feature on its left."""
    left = ""
    for c in columns:
        role, spread, unit, sure = read_feature(c.heading)
        left = role or left * bool(spread and sure)
        if left and (sure or c.role == "ignore" or spread):
            feature = f"{left} {spread}".strip() * (sure or not spread)
            columns[c.place] = c._replace(role="ignore", unit=unit, sure=sure, feature=feature)


def _parse(typed: str) -> tuple[str, str, str]:
    name, _, part = typed.rpartition("=")
    role, _, unit = (each.strip() for each in part.lower().partition(":"))
    if not name or role not in COLUMN_ROLES:
        roles = ", ".join(COLUMN_ROLES)
        raise InputError(
            f"write {typed!r:.40} as COLUMN=ROLE or COLUMN=ROLE:UNIT, with one of {roles}"
        )
    units = UNITS.get(role, ())
    spellings = {each.lower(): each for each in units} | {
        "": "",
        "um": "µm",
        "uv": "µV",
        "us": "µs",
    }
    if (found := spellings.get(unit.replace("μ", "µ"))) not in ("", *units) or found is None:
        raise InputError(f"the unit of {role} is {' or '.join(units) or 'none'}, not {unit!r:.20}")
    return name.strip(), role, found


def with_role(reading: Reading, *roles: str) -> list[Column]:
    """The user's choice of such columns wins over all headings."""
    found = [column for column in reading.columns if column.role in roles]
    return [column for column in found if column.chosen] or found


def the_column(reading: Reading, role: str) -> Column | None:
    found = with_role(reading, role)
    if len(sure := [column for column in found if column.sure]) == 1:
        return sure[0]
    if len(found) > 1:
        names = listed([column.name for column in found])
        raise reading.ask_role(f"{names} could each be the {role}. Which is?", (found[0], role))
    if found:
        units, stated = UNITS.get(role, ()), found[0].unit
        # An m after something unknown is more likely a spoilt µm than metres.
        is_stated = stated in units and (
            stated != "m" or re.search(r"[(\[_ ]m\b", found[0].heading)
        )
        unit = f":{stated if is_stated else units[0]}" if units else ""
        question = f"{found[0].name} has an unknown word or unit. Is it the {role}?"
        raise reading.ask_role(question, (found[0], role + unit))
    return None


def amplitudes_in(
    reading: Reading, frame: Frame, columns: list[Column], corner: str = ""
) -> tuple[Floats, str]:
    values = frame.numbers([column.place for column in columns])
    chosen = [column.unit for column in columns if column.chosen]
    texts = [*(column.heading for column in columns[: limits.COMPARTMENTS]), corner]
    if len(units := set(filter(None, chosen)) or set(filter(None, map(amplitude_unit, texts)))) > 1:
        raise frame.top.error(f"the amplitudes are in several units: {', '.join(sorted(units))}")
    unit = (
        units.pop()
        if units
        else frame.title_unit or "%" * ("%" in frame.body[0].cell(columns[0].place))
    )
    for column in columns:
        reading.use(column, "amplitude", unit or "ADC steps")
    if -np.fmin.reduce(values, axis=None) > np.fmax.reduce(values, axis=None):
        reading.remarks.append("The amplitudes are negative, so their sizes are used.")
        values = -values
    return values, unit
