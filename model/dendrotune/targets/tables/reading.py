"""The user's choices about a table, the questions that stay open, and what was read."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from dendrotune.errors import InputError, Question
from dendrotune.targets.tables.amplitudes import AmplitudeTable
from dendrotune.targets.tables.distances import DistanceTable
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.headings import CURRENT_UNITS, UNITS, other_unit
from dendrotune.targets.tables.traces import TraceTable
from dendrotune.text import listed

T = TypeVar("T")
ALL = "all"
Table = AmplitudeTable | DistanceTable | TraceTable


class Choices(NamedTuple):
    """What the user says about a table."""

    values: str | None = None
    columns: Sequence[str] = ()
    """Each is COLUMN=ROLE or COLUMN=ROLE:UNIT, with a heading, a number from 1, or *."""
    select: Sequence[str] = ()
    """Names of sheets, data sets and groups."""
    divide_by: Path | None = None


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
        """Which column played which part, in what unit, and what was passed over."""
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
