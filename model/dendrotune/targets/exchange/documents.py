"""Opens NeuroML 2 through libNeuroML, which only parses it. No formula is ever evaluated."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import check_size
from dendrotune.text import listed

_FACTORS: dict[str, dict[str, float]] = {
    "ms": {"s": 1e3, "ms": 1},
    "mV": {"V": 1e3, "mV": 1},
    "nS": {"S": 1e9, "mS": 1e6, "uS": 1e3, "nS": 1, "pS": 1e-3},
    "pF": {"F": 1e12, "uF": 1e6, "nF": 1e3, "pF": 1},
    "pA": {"A": 1e12, "uA": 1e6, "nA": 1e3, "pA": 1},
    "S_per_cm2": {"S_per_m2": 1e-4, "S_per_cm2": 1, "mS_per_cm2": 1e-3, "uS_per_cm2": 1e-6},
    "uF_per_cm2": {"F_per_m2": 100, "uF_per_cm2": 1},
    "ohm_cm": {"ohm_m": 100, "kohm_cm": 1e3, "ohm_cm": 1},
}
_MOST_FILES = 200


def quantity(element: Any, name: str, unit: str) -> float:
    """An attribute such as "0.1 kohm_cm", in this unit."""
    text = str(getattr(element, name))
    found = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\w+)\s*", text)
    if not found or found[2] not in _FACTORS[unit]:
        raise InputError(f"its {name} is {text!r:.40}, not a number in a unit such as {unit}")
    return float(found[1]) * _FACTORS[unit][found[2]]


def documents(path: Path) -> Iterator[Any]:
    """The file, and then those that it includes, as far as they are there."""
    from neuroml.nml import nml

    paths = [path.resolve()]
    for each in paths:
        check_size(each.stat().st_size, limits.CELL_BYTES)
        try:
            document = nml.parse(str(each), silence=True, print_warnings=False)
        except (SyntaxError, ValueError, nml.GDSParseError) as error:
            raise InputError(f"{each.name} cannot be read as NeuroML 2: {error}") from None
        yield document
        for include in document.includes[:_MOST_FILES]:
            other = (each.parent / str(include.href)).resolve()
            if other.suffix == ".nml" and other.is_file() and other not in paths:
                paths += [other] * (len(paths) < _MOST_FILES)


def chosen(found: list[Any], wanted: str | None, what: str) -> Any:
    """The element with that id, or the only one."""
    if not found:
        raise InputError(f"holds no {what}")
    matching = [each for each in found if wanted in (None, each.id)]
    if len(matching) != 1:
        names = listed([str(each.id) for each in found], 20)
        raise InputError(f"holds the cells {names}. Name one as the id, in Python or under [cell]")
    return matching[0]
