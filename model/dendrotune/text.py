"""Small helpers for the wording of messages."""

import shlex
import sys
from collections.abc import Sequence
from decimal import Decimal

_LONGEST_NAME = 42


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun: "1 run", "1,200 runs". Give ``plural`` if it is irregular."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 6) -> str:
    """Names joined by commas: "a, b and 3 more". Long lists and long names are cut short."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:_LONGEST_NAME] for name in names[:most]) + more


def capitalised(text: str) -> str:
    """The text with a capital first letter. Unlike ``str.capitalize``, it keeps "EPSP" as it is."""
    return text[:1].upper() + text[1:]


def install_command(*libraries: str) -> str:
    """The command that installs libraries into this Python, which need not be the one on PATH."""
    return shlex.join([sys.executable, "-m", "pip", "install", *libraries])


def two_digits(value: float) -> str:
    """Two significant digits, never with an exponent: "0.034", "1.9", "120"."""
    return f"{Decimal(f'{round(value, 9):.2g}'):f}"
