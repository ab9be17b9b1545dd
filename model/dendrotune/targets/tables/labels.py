"""The labels of rows and columns that stand for compartments, and their numbers."""

import re
from collections.abc import Sequence

from dendrotune import limits
from dendrotune.targets.tables.headings import NAME_OF_A_SITE, read_heading
from dendrotune.targets.tables.rows import Row, is_number_like, is_unmeasured
from dendrotune.text import listed

_NUMBERED = re.compile(r"([^\d.,-]*)(\d{1,9})(?:[.,]0+)?[^\d.,]*")
_SITE_PREFIX = re.compile(r"(in|c|v|x|var|col|column|seg\w*|node|dend\w*)?[\W_]*")


def label_numbers(labels: Sequence[str]) -> list[int] | None:
    """The numbers in labels that differ in nothing else, such as "c0", "c1" or "input 2"."""
    found = [_NUMBERED.fullmatch(label.lower()) for label in labels]
    parts = [match for match in found if match]
    if len(parts) < len(labels) or len({match[1].strip() for match in parts}) != 1:
        return None
    return [int(match[2]) for match in parts]


def name_sites(labels: Sequence[str]) -> bool:
    """Whether labels stand for compartments, as "in 0" and "soma" do, and "sweep 1" does not."""
    if label_numbers(labels) is None:
        return all(re.search(NAME_OF_A_SITE, label.lower()) for label in labels)
    prefix = re.split(r"\d", labels[0].lower())[0]
    role, _, sure, _ = read_heading(prefix)
    is_known = sure and (role in ("input", "compartment") or prefix.strip("_ ") == "h")
    return is_known or bool(_SITE_PREFIX.fullmatch(prefix))


def counts_up(labels: Sequence[str]) -> bool:
    """Whether these are the bare numbers 0, 1, ... or 1, 2, ..., as an index is."""
    return any(
        all(label == str(count) for count, label in enumerate(labels, first)) for first in (0, 1)
    )


def numbering(body: list[Row], labels: list[list[str]], remarks: list[str]) -> dict[str, int]:
    """The compartment for each label in these columns of `body`.

    Numbers count from 0, or from 1 if there is no 0. Names count as they first appear.
    """
    first_rows: dict[str, Row] = {}
    for column in labels:
        first_rows |= dict(zip(column[::-1], body[::-1], strict=True))
    names = list(dict.fromkeys(label for column in labels for label in column))
    numbers = label_numbers(names)
    if numbers is None:
        for name in names:
            is_word = not (is_number_like(name) or is_unmeasured(name))
            if not (label_numbers([name]) if is_number_like(names[0]) else is_word):
                raise first_rows[name].error(f"{name!r:.40} is not a compartment's number")
        remarks.append(f"The compartments are numbered in the order {listed(names)}.")
        return {name: k for k, name in enumerate(names)}
    last = max(numbers)
    if last > limits.COMPARTMENTS:
        raise first_rows[names[numbers.index(last)]].error(
            f"compartment {last} is beyond the limit of {limits.COMPARTMENTS}"
        )
    first = 0
    if min(numbers) == 1:
        first = 1
        remarks.append("The compartments are counted from 1.")
    return {name: k - first for name, k in zip(names, numbers, strict=True)}
