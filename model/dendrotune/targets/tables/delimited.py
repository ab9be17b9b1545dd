"""Splits text into rows, at whichever separator leaves numbers between."""

import csv
import re
from collections import Counter
from itertools import islice, pairwise

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import check_size
from dendrotune.targets.tables.frame import SPACES
from dendrotune.targets.tables.headings import read_heading
from dendrotune.targets.tables.rows import Row, check_cell_count, is_unmeasured, number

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


def as_plain_table(lines: list[str]) -> dict[int, list[str]]:
    """Edits the lines in place, so that each keeps its number.

    Returns the headings that the format gives, by the index of their line.
    """
    if re.match(r"ATF\b", lines[0]) and (records := re.match(r"\d{1,4}", "".join(lines[1:2]))):
        lines[: 2 + int(records[0])] = ["#"] * (2 + int(records[0]))
        return {}
    return _igor(lines) if lines[0].strip() == "IGOR" else _neuron(lines)


def _igor(lines: list[str]) -> dict[int, list[str]]:
    text = "\n".join(line for line in lines if line.startswith("X "))
    headers = {}
    if re.search(r'SetScale\S* x [^;]*?"[mµu]?s"', text):
        raise InputError("this is a trace over time, but a target needs its amplitudes")
    units = {
        name: unit for unit, name in re.findall(r'SetScale\S* [yd] [^;"]*"(\w+)",\s*(\w+)', text)
    }
    for index, line in enumerate(lines):
        lines[index] = "#" if re.match(r"IGOR|BEGIN|END|X ", line) else line.removeprefix("\t")
        if line.startswith("WAVES"):
            names = [name.strip("',") for name in line.split()[1:]]
            headers[index] = [
                f"{name} ({units[name]})" if name in units else name for name in names
            ]
    return _side_by_side(lines, headers)


def _side_by_side(lines: list[str], headers: dict[int, list[str]]) -> dict[int, list[str]]:
    """Joins the blocks in which Igor has saved one column each."""
    names = [name for header in headers.values() for name in header]
    roles = [read_heading(name).role for name in names]
    blocks = [
        [k for k in range(start + 1, end) if lines[k].strip() not in ("", "#")]
        for start, end in pairwise([*headers, len(lines)])
    ]
    are_sets = roles.count("distance") > 1 or set(roles) == {"amplitude"}
    if are_sets or len({len(block) for block in blocks}) != 1:
        return headers
    for first, *others in zip(*blocks, strict=True):
        lines[first] = "\t".join(lines[k] for k in (first, *others))
        for k in others:
            lines[k] = "#"
    for k in list(headers)[1:]:
        lines[k] = "#"
    return {min(headers): names}


def _neuron(lines: list[str]) -> dict[int, list[str]]:
    """Reads NEURON's vectors: a label, a count or a matrix's shape, and then the points."""
    headers = {}
    starts = [k + 1 for k, line in enumerate(lines[:-2]) if line.startswith("label:")]
    for index in starts or [0]:
        shape = re.fullmatch(r"\s*(\d{1,7})(?:\s+(\d{1,3}))?\s*", lines[index])
        count, width = map(int, shape.groups(0)) if shape else (0, 0)
        points = [line.split() for line in lines[index + 1 : index + 2 + count]]
        follows = "".join(points[count]) if len(points) > count else ""
        if (
            count < 2
            or len(points) < count
            or not all(points[:count])
            or width not in (0, len(points[0]))
            or follows[:6] not in ("", "label:")
        ):
            continue
        if starts:
            label = lines[index - 1].removeprefix("label:").strip()
            headers[index] = ["x"] * (len(points[0]) - 1) + [label]
            lines[index - 1] = f"# {label}"
        elif len(points[0]) > len(lines[0].split()) or (
            width and _is_out_of_order(count, points[:count])
        ):
            lines[0] = "#"
        elif number(points[0][0]) is not None:
            raise InputError(
                f"line 1: {count} could count the values; remove the line, or write {count}.0"
            )
    return headers


def _is_out_of_order(count: int, points: list[list[str]]) -> bool:
    """Whether the distances rise, and begin below the count, which then is none of them."""
    x = [number(point[0]) or 0 for point in points]
    return x[0] < count and x == sorted(x)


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
