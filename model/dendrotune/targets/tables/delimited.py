"""Splits text into rows, at whichever separator leaves numbers between."""

import csv
import re
from collections import Counter
from itertools import islice

from dendrotune import limits
from dendrotune.files.disk import check_size
from dendrotune.targets.tables.frame import SPACES
from dendrotune.targets.tables.numbers import is_unmeasured, number
from dendrotune.targets.tables.preambles import as_plain_table
from dendrotune.targets.tables.rows import Row, check_cell_count

_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_LINE_CHARACTERS = 500_000
_VOTERS = 24
_VOTE_CHARACTERS = 200
_WRAPPED_LINES = 6
_RULE = re.compile(r"```\w*|[+:|,;\s]*+[-=]{3}[-=+:|,;\s]*")
_COMMENT = re.compile(r'\s*("?)(#++(?![A-Z/0]+[!?]|N/A)|%|//)\s?')
# A heading keeps its unit, and a label its number: "distance (µm)", "input 0".
_SPACED_CELL = re.compile(
    r'"([^"]*)"|((?:(?i:input|compartment|comp|log|ln) (?=\d+\s+\D|\d+$|(?i:ratio)))?'
    r"\S+(?: [(\[][^()\[\]]*[)\]])?)"
)


def split_text(text: str) -> tuple[list[Row], str]:
    """Splits text into rows, and returns them with their separator."""
    check_size(len(text), limits.TABLE_BYTES)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.removeprefix("\ufeff").split("\n", limits.TABLE_CELLS)
    check_cell_count(len(lines))
    headers = as_plain_table(lines)
    separator = _separator(lines)
    rows = []
    cells_in_all = 0
    for count, line in enumerate(lines, start=1):
        if len(line) > _LINE_CHARACTERS:
            raise Row(count, []).error(f"is longer than {_LINE_CHARACTERS:,} characters")
        if '"' in line:
            line = _with_wrapped_cells(lines, count - 1, separator)
        if _RULE.fullmatch(line):
            line = "#"
        if comment := _COMMENT.match(line):
            line = comment[1] + line[comment.end() :]
        elif "#" in line and '"' not in line:
            line = line.partition(" # ")[0]
        try:
            cells = headers.get(count - 1) or _cells(line, separator)
        except csv.Error as error:
            raise Row(count, []).error(str(error)) from None
        rows.append(Row(count, cells, "line", bool(comment), count - 1 in headers))
        cells_in_all += len(cells)
        check_cell_count(cells_in_all)
    return rows, separator


def _with_wrapped_cells(lines: list[str], index: int, separator: str) -> str:
    """Joins a line with those in which a quoted cell goes on.

    These become comments, so that every line keeps its number.
    """
    line = lines[index]
    if line.count('"') % 2 == 0 or not f"{separator}{line}".rpartition('"')[0].endswith(separator):
        return line
    for last, more in enumerate(lines[index + 1 : index + _WRAPPED_LINES], start=index + 1):
        line += f" {more}"
        if line.count('"') % 2 == 0:
            lines[index + 1 : last + 1] = ["#"] * (last - index)
            return line
    return lines[index]


def _cells(line: str, separator: str) -> list[str]:
    if not line.strip(" "):
        return []
    if separator == SPACES:
        if re.search(r'["(\[]|[^\W\d_]{2}', line) is None:
            return line.split()
        return [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)]
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    is_bare = line.isascii() and " " not in line and (separator == "\t" or "\t" not in line)
    return cells if is_bare else list(map(str.strip, cells))


def _separator(lines: list[str]) -> str:
    """The separator that most of the first lines vote for, so a title is outvoted."""
    votes: Counter[str] = Counter()
    voters = (line for line in lines if re.search(r"\d", line) and not _COMMENT.match(line))
    for line in islice(voters, _VOTERS):
        start = line[:_VOTE_CHARACTERS].strip(" ")
        scores = {mark: _score(start, mark) for mark in _SEPARATORS if mark in start}
        if "\t" in start and re.search(r"[^\W\d_]{2}", start):
            scores.pop(SPACES, None)  # They are within labels, as in "compartment 0".
        if scores:
            best = max(scores, key=scores.__getitem__)
            leaves_a_number, surplus = scores[best]
            if leaves_a_number:
                votes[best] += 1 if surplus < 0 else 3
    return max(_SEPARATORS, key=votes.__getitem__)


def _score(line: str, separator: str) -> tuple[bool, int]:
    """Whether it leaves a number, and by how many the numbers outweigh other cells."""
    cells = [cell for cell in _cells(line, separator) if not is_unmeasured(cell)]
    numbers = sum(number(cell) is not None for cell in cells)
    return numbers > 0, 2 * numbers - len(cells)
