"""Gives each column its role and reads its values, or asks the user.

A column is used only if its heading, or the user, says what it holds.
"""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError, Question
from dendrotune.registry import COLUMN_ROLES, TRACE_ROLES, VALUE_KINDS
from dendrotune.targets.tables.amplitudes import AmplitudeTable
from dendrotune.targets.tables.applying import FeatureColumn
from dendrotune.targets.tables.distances import DistanceTable
from dendrotune.targets.tables.frame import Frame, numbering
from dendrotune.targets.tables.headings import (
    ADC_STEPS,
    CURRENT_UNITS,
    FEATURES,
    MICROSECONDS,
    UNITS,
    VOLTS,
    amplitude_unit,
    ascii_micro,
    other_unit,
    read_feature,
    read_heading,
)
from dendrotune.targets.tables.rates import RateTable
from dendrotune.targets.tables.traces import TraceTable
from dendrotune.text import listed

T = TypeVar("T")
ALL = "all"
Table = AmplitudeTable | DistanceTable | TraceTable | RateTable

VALUE_ROLES = (*VALUE_KINDS, "numerator", "denominator", "value")


class Choices(NamedTuple):
    """What the user says about a table."""

    values: str | None = None
    columns: Sequence[str] = ()
    """Each is COLUMN=ROLE or COLUMN=ROLE:UNIT, with a heading, a number from 1, or *."""
    select: Sequence[str] = ()
    """Names of sheets, data sets and groups."""
    divide_by: Path | None = None
    step_ms: float | None = None
    """How long the steps of an f-I table last."""


def ask(question: str, option: str, *answers: str) -> Question:
    """A question about a table, with `answers` as an example of what to give the `option`."""
    typed = shlex.join(word for answer in answers for word in (f"--{option}", answer))
    key, value = ("columns", list(answers)) if option == "column" else (option, answers[0])
    return Question(question, typed, f"{key} = {json.dumps(value, ensure_ascii=False)}")


class Column(NamedTuple):
    """A column of the table, and what its heading or the user says about it."""

    place: int
    heading: str
    role: str
    unit: str
    sure: bool
    site: str
    chosen: bool = False
    """Whether the user gave it its role."""
    feature: str = ""
    """Such as "decay" or "decay sd". Its role is then "ignore", as it is for the amplitudes."""

    @property
    def name(self) -> str:
        return f"{self.heading!r:.40}" if self.heading else f"column {self.place + 1}"

    @property
    def is_current(self) -> bool:
        return self.unit in CURRENT_UNITS

    def may_be(self, role: str) -> bool:
        """Whether the unit in its heading allows the role. No hint proposes one that it forbids."""
        unit = self.unit or other_unit(self.heading)
        return not unit or unit in UNITS.get(role, ())

    @property
    def is_numbered(self) -> bool:
        """Whether its heading has a digit: "sweep 2" holds a trace, while "sweep" labels rows."""
        return any(map(str.isdecimal, self.heading))


def names_of(columns: Sequence[Column]) -> str:
    return listed([column.name for column in columns])


class Part(NamedTuple):
    """Sheets, data sets or groups, and which of them are read."""

    noun: str
    names: list[str]
    chosen: list[str]


@dataclass
class Reading:
    """How a table was read. It is filled in on the way, so a preview can show how far it got."""

    choices: Choices
    source: str
    parts: list[Part] = field(default_factory=list)
    frame: Frame | None = None
    columns: list[Column] = field(default_factory=list)
    used: dict[int, Column] = field(default_factory=dict)
    """The columns that were used, by their place, with the role and the unit that they had."""
    remarks: list[str] = field(default_factory=list)
    table: Table | None = None
    problem: InputError | None = None

    def pick(self, noun: str, options: Mapping[str, T], may_pool: bool = True) -> list[T]:
        """The sheets, data sets or groups that the user has selected. Asks if that is open."""
        wanted = {name.strip().casefold() for name in self.choices.select}
        chosen = [name for name in options if name.casefold() in wanted or len(options) == 1]
        if not chosen and may_pool and ALL in wanted:
            chosen = list(options)
        self.parts.append(Part(noun, list(options), chosen))
        if not chosen or (len(chosen) > 1 and not may_pool):
            pooling = f", or {ALL} to pool them" if may_pool else ""
            question = f"there are {len(options)} {noun}s: {listed(list(map(repr, options)))}."
            raise ask(f"{question} Choose one{pooling}.", "select", next(iter(options)))
        if len(options) > 1:
            others = [repr(name) for name in options if name not in chosen]
            passed = f"; passed over {listed(others)}" if others else ""
            self.remarks.append(f"Read the {noun} {listed(list(map(repr, chosen)))}{passed}.")
        return [options[name] for name in chosen]

    def use(self, column: Column, role: str, unit: str = "") -> None:
        self.used[column.place] = column._replace(role=role, unit=unit)

    def part_of(self, column: Column) -> tuple[str, str]:
        """The role and the unit to show for a column; no role where it is still open."""
        if used := self.used.get(column.place):
            return used.role, used.unit
        if self.table or column.role in ("repeat", "ignore"):
            return "ignore", ""
        return (column.role, column.unit) if column.sure else ("", "")

    def ask_role(self, question: str, *answers: tuple[Column, str]) -> Question:
        """A question about columns, with these roles for them as an example of an answer."""
        line = f"{self.frame.top.place}: " if self.frame else ""
        typed = (f"{self._as_typed(column)}={role}" for column, role in answers)
        return ask(line + question, "column", *typed)

    def ask_which(self, rivals: Sequence[Column], role: str, unit: str = "") -> Question:
        """Asks which of several columns plays a role."""
        question = f"{names_of(rivals)} could each be the {role}. Which is?"
        return self.ask_role(question, (rivals[0], f"{role}:{unit}" if unit else role))

    def _as_typed(self, column: Column) -> str:
        """A column's heading, where that tells it from the others, and else its number."""
        heading = column.heading
        namesakes = sum(each.heading.casefold() == heading.casefold() for each in self.columns)
        is_telling = namesakes == 1 and not heading.isdecimal() and 0 < len(heading) <= 40
        return heading if is_telling or heading == "*" else str(column.place + 1)

    @property
    def account(self) -> str:
        """Describes the role and the unit of each column, and which columns were skipped."""
        roles: dict[str, list[str]] = {}
        for column in self.columns:
            used = self.used.get(column.place)
            unit = f" in {used.unit}" if used and used.unit else ""
            part = f"{used.role.capitalize()}{unit}" if used else "Passed over"
            if used or column.heading or (self.frame and any(self.frame.column(column.place))):
                roles.setdefault(part, []).append(column.name)
        return " ".join(
            [*(f"{part}: {listed(names)}." for part, names in roles.items()), *self.remarks]
        )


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
    spellings = {ascii_micro(each).lower(): each for each in units}
    found = spellings.get(ascii_micro(unit), unit)
    if found not in ("", *units):
        raise InputError(f"the unit of {role} is {' or '.join(units) or 'none'}, not {unit!r:.20}")
    return name.strip(), role, found


def with_role(reading: Reading, *roles: str) -> list[Column]:
    """The columns that have one of these roles. If the user chose any, only those count."""
    found = [column for column in reading.columns if column.role in roles]
    return [column for column in found if column.chosen] or found


def the_column(reading: Reading, role: str) -> Column | None:
    """The one column with a role, or None. Asks if there are several, or its heading is unclear."""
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
    answer = role
    if units:
        answer += f":{column.unit if column.unit in units else units[0]}"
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


def features_in(reading: Reading, frame: Frame, places: Floats) -> tuple[FeatureColumn, ...]:
    """Reads each feature that has a column. `places` says for each row where it was measured."""
    found = []
    for role, feature in FEATURES.items():
        if (column := _feature_column(reading, frame, role)) is None:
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
        for spread in _spread_candidates(reading, column):
            if spread.feature == f"{column.feature} {kind}":
                values = np.abs(frame.numbers_of(spread.place))
                reading.use(spread, "sd")
                reading.remarks.append(f"{spread.name} is the tolerance of {column.name}.")
                return values * MICROSECONDS[spread.unit or column.unit]
    return np.full(len(frame.body), np.nan)


def _spread_candidates(reading: Reading, column: Column) -> Iterable[Column]:
    """Where its spread may stand: anywhere, unless the table has this feature twice."""
    if sum(c.feature == column.feature for c in reading.columns) == 1:
        return reading.columns
    return takewhile(lambda c: c.feature != column.feature, reading.columns[column.place + 1 :])


def _feature_column(reading: Reading, frame: Frame, role: str) -> Column | None:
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
