"""A table's header and body, with what stood around them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.targets.tables.headings import amplitude_unit
from dendrotune.targets.tables.labels import counts_up
from dendrotune.targets.tables.numbers import is_number_like
from dendrotune.targets.tables.rows import Row, numbers_in
from dendrotune.text import counted

SPACES = " "
_TITLE_OF_VALUES = re.compile(r"ampl|epsp|peak|height|unit|\bin |[(\[]", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Frame:
    """The rows that make up one table, with the titles that stood above them."""

    header: Row | None
    body: list[Row]
    gaps: list[Row]
    """The rows that hold nothing. Only the layout can tell what they mean."""
    separator: str
    titles: list[str]
    above: Row | None
    """The row over the header, which may name groups of columns."""

    @property
    def top(self) -> Row:
        return self.header or self.body[0]

    @cached_property
    def width(self) -> int:
        width = self.top.width
        for row in self.body:
            if len(row.cells) > width:
                width = max(width, row.width)
        return width

    @property
    def headings(self) -> list[str]:
        return [self.header.cell(k) if self.header else "" for k in range(self.width)]

    @property
    def title_unit(self) -> str:
        """The amplitudes' unit, where a title such as "EPSP (mV)" names it."""
        about_amplitudes = (x for x in self.titles[::-1] if _TITLE_OF_VALUES.search(x))
        return next(filter(None, map(amplitude_unit, about_amplitudes)), "")

    @cached_property
    def is_indexed(self) -> bool:
        """Whether a first column without a heading only counts the rows."""
        return self.width > 2 and not self.headings[0] and counts_up(self.column(0))

    @property
    def may_be_decimal_commas(self) -> bool:
        """Whether two columns could be one, whose commas are decimal marks."""
        lines = (",".join(row.cells) for row in self.body)
        is_pairs = self.separator == "," and self.width == 2
        return is_pairs and all(re.fullmatch(r"-?\d+(,\d+)?|nan", line) for line in lines)

    def column(self, place: int) -> list[str]:
        return [row.cell(place) for row in self.body]

    def has_numbers(self, place: int) -> bool:
        return any(is_number_like(row.cell(place)) for row in self.body)

    def numbers(self, places: Sequence[int]) -> Floats:
        return numbers_in(self.body, places, self.separator)

    def numbers_of(self, place: int) -> Floats:
        return self.numbers([place])[:, 0]

    def refuse_rows(self, wrong: NDArray[np.bool_], reason: str) -> None:
        """Raises an error that names the first of the rows that are wrong, if any is."""
        if wrong.any():
            raise self.body[int(wrong.argmax())].error(reason)

    def check_rectangular(self) -> None:
        """Refuses a row with a cell too few or too many, which would shift its values."""
        usual = Counter([len(row.cells) for row in self.body]).most_common(1)[0][0]
        if self.header:
            most = len(self.header.cells) if self.separator == "\t" else self.header.width
            expected = f"{self.header.place} has {most}"
        else:
            most = usual
            expected = f"others have {usual}"
        fewest = min(usual, self.width, most)
        for row in self.body:
            if len(row.cells) < fewest or (len(row.cells) > most and row.width > most):
                cells = min(len(row.cells), max(row.width, 1))
                raise row.error(f"has {counted(cells, 'cell')}, but {expected}")
