"""The user's choices about a table, the questions that stay open, and what was read."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from dendrotune.errors import InputError, Question
from dendrotune.files.tables.amplitudes import AmplitudeTable
from dendrotune.files.tables.distances import DistanceTable
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.traces import TraceTable
from dendrotune.text import listed

T = TypeVar("T")
ALL = "all"
Table = AmplitudeTable | DistanceTable | TraceTable


class Choices(NamedTuple):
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
    place: int
    heading: str
    role: str
    unit: str
    sure: bool
    site: str
    chosen: bool = False
    feature: str = ""
    """Such as "decay" or "decay sd". Its role is then "ignore", as it is for the amplitudes."""

    @property
    def name(self) -> str:
        return f"{self.heading!r:.40}" if self.heading else f"column {self.place + 1}"


class Part(NamedTuple):
    """Sheets, data sets or groups, and which of them are read."""

    noun: str
    names: list[str]
    chosen: list[str]


@dataclass
class Reading:
    """Filled in as the reader goes, so that a preview can show how far it came."""

    choices: Choices
    source: str
    parts: list[Part] = field(default_factory=list)
    frame: Frame | None = None
    columns: list[Column] = field(default_factory=list)
    used: dict[int, Column] = field(default_factory=dict)
    """By their place, with the role and the unit in which they were used."""
    remarks: list[str] = field(default_factory=list)
    table: Table | None = None
    problem: InputError | None = None

    def pick(self, noun: str, options: Mapping[str, T], may_pool: bool = True) -> list[T]:
        wanted = {name.strip().casefold() for name in self.choices.select}
        chosen = [name for name in options if name.casefold() in wanted or len(options) == 1]
        chosen = chosen or list(options) * (may_pool and ALL in wanted)
        self.parts.append(Part(noun, list(options), chosen))
        if not chosen or (len(chosen) > 1 and not may_pool):
            pooling = f", or {ALL} to pool them" * may_pool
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
        """Names a column by its heading, where that is enough to tell it from the others."""
        headings, typed = [column.heading.casefold() for column in self.columns], []
        for (place, heading, *_), role in answers:
            tells = heading == "*" or (
                headings.count(heading.casefold()) == 1 and not heading.isdigit()
            )
            typed.append(f"{heading if tells and 0 < len(heading) <= 40 else place + 1}={role}")
        line = f"{self.frame.top.place}: " if self.frame else ""
        return ask(line + question, "column", *typed)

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
