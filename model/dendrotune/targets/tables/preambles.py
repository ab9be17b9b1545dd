"""Turns the preambles of ATF, Igor text and NEURON's vectors into comments and a header."""

import re
from itertools import pairwise

from dendrotune.errors import InputError
from dendrotune.targets.tables.headings import read_heading
from dendrotune.targets.tables.numbers import number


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
