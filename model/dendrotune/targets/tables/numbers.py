"""One number as people type it, in any locale."""

import math
import re

from dendrotune.errors import InputError

_PLAIN = re.compile(r"[-+]?(\d+([.,]\d+)?|\d+\.|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<group>[.,'’\u00a0\u202f\u2009])\d{3}((?P=group)\d{3})*"
    r"(?P<decimals>(?!(?P=group))[.,]\d+)?",
    re.ASCII,
)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_NUMBER_LIKE = re.compile(
    r"\W{0,2}\d(?!.*[^\W\d_]{3})|[-+]?inf(inity)?$|#[A-Z/0]+[!?]$|(about|approx\.?|ca\.?) ?\d",
    re.IGNORECASE,
)
_UNMEASURED = {
    "",
    "-",
    "--",
    "–",
    "—",
    "?",
    "nan",
    "-nan",
    "na",
    "n/a",
    "#n/a",
    "n.a.",
    "null",
    "none",
}


def parse_number(text: str) -> float:
    """Reads a typed number. A point and a comma are both decimal marks, so 1,07 is never 107."""
    text = text.strip()
    if (value := number(text)) is None:
        raise InputError(f"{text!r:.40} is not a number")
    if "," in text and reads_either_way(text):
        raise InputError(either_way(text))
    return value


def number(text: str) -> float | None:
    """The finite value of a cell, or None. A lone point or comma is the decimal mark."""
    text = text.replace("−", "-")
    if text.endswith("%") and "%" not in text[:-1]:
        percent = number(text[:-1].rstrip())
        return None if percent is None else percent / 100
    if not _PLAIN.fullmatch(text):
        if not (grouped := _GROUPED.fullmatch(text)):
            return None
        text = text.replace(grouped["group"], "")
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def reads_either_way(text: str) -> bool:
    """Whether the one mark in it could be a decimal mark or a thousands separator."""
    return bool(_EITHER_WAY.fullmatch(text))


def either_way(text: str) -> str:
    """The message for a number that `reads_either_way`."""
    digits = re.sub("[.,]", "", text)
    return f"'{text}' could hold thousands or decimals; write {digits} or {text}0"


def is_unmeasured(cell: str) -> bool:
    return cell.lower() in _UNMEASURED


def is_number_like(cell: str) -> bool:
    """Whether a cell is a number, or a mistyped one that must not pass for a heading."""
    return bool(_NUMBER_LIKE.match(cell))
