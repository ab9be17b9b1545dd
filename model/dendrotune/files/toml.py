"""Parses TOML within limits. The parser's cost grows with the square of a key's depth."""

import re
import tomllib
from typing import Any

from dendrotune.errors import InputError

_MOST_KEYS = 10_000
_DEEPEST_KEY = 16
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(f"(?:{_KEY_PART}){{{_DEEPEST_KEY}}}")
_TABLE_HEADING = re.compile(r"^[ \t]*+\[[^\n]*?\][ \t]*+(?:[#\r]|$)", re.MULTILINE)
_COMMON_SLIPS = (
    (r"=\s*(\d+),(\d+)", r"write \1,\2 with a decimal point, as \1.\2"),
    (r"[“”„‘’]", "use straight quotes"),
    (r'=\s*".*\\', "write a path with forward slashes"),
    (r"=\s*(True|False|TRUE|FALSE)\b", r"write \1 in lower case"),
    (r"=\s*([^\W\d][\w./-]*)\s*(#|$)", r'put text in quotes, as "\1"'),
)


def parse_toml(text: str) -> dict[str, Any]:
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise InputError(f"line {line} has a key of more than {_DEEPEST_KEY} dotted parts")
    if text.count("=") + len(_TABLE_HEADING.findall(text)) > _MOST_KEYS:
        raise InputError(f"has more than the limit of {_MOST_KEYS:,} keys")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}{_hint(text, str(error))}") from None


def _hint(text: str, error: str) -> str:
    """The likely cause, from the line that the parser names."""
    place = re.search(r"at line (\d+)", error)
    lines = text.rstrip().split("\n")
    number = int(place[1]) if place else len(lines)
    line = lines[number - 1][:200] if number <= len(lines) else ""
    for pattern, hint in _COMMON_SLIPS:
        if slip := re.search(pattern, line):
            return f"; {slip.expand(hint)}"
    return ""
