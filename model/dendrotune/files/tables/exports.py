"""Turns the preambles of ATF, Igor text and NEURON's vectors into comments and a header."""

import re

from dendrotune.errors import InputError


def as_plain_table(lines: list[str]) -> dict[int, list[str]]:
    """Edits the lines in place, so that each keeps its number. Returns headers by their index."""
    if re.match(r"ATF\b", lines[0]) and (records := re.match(r"\d{1,4}", "".join(lines[1:2]))):
        lines[: 2 + int(records[0])] = ["#"] * (2 + int(records[0]))
        return {}
    return _igor(lines) if lines[0].strip() == "IGOR" else _neuron(lines)


def _igor(lines: list[str]) -> dict[int, list[str]]:
    text, headers = "\n".join(line for line in lines if line.startswith("X ")), {}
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
    return headers


def _neuron(lines: list[str]) -> dict[int, list[str]]:
    """A label, the number of points, and then the points, alone or as pairs."""
    headers = {}
    starts = [k + 1 for k, line in enumerate(lines[:-2]) if line.startswith("label:")]
    for index in starts or [0]:
        count = int(lines[index]) if re.fullmatch(r"\s*\d{1,7}\s*", lines[index]) else 0
        points = [line.split() for line in lines[index + 1 : index + 2 + count]]
        follows = "".join(points[count]) if len(points) > count else ""
        if (
            count < 2
            or len(points) < count
            or not all(points[:count])
            or follows[:6] not in ("", "label:")
        ):
            continue
        if starts:
            label = lines[index - 1].removeprefix("label:").strip()
            headers[index], lines[index - 1] = [*["x"] * (len(points[0]) - 1), label], f"# {label}"
        elif len(points[0]) == 2:
            lines[0] = "#"
        elif re.fullmatch(r"\d+(\.\d*)?", points[0][0]) and float(points[0][0]) > count:
            raise InputError(
                f"line 1: {count} could count the values; remove it, or write {count}.0"
            )
    return headers
