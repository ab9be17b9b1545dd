"""What a column's heading, or a row's label, says."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from dendrotune.registry import VALUE_KINDS

MICROMETRES = {"nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
ADC_STEPS = "ADC steps"
_UNITS = {
    ADC_STEPS: "adc|madc|lsb|steps?",
    "mV": "mv|millivolts?",
    "µV": "uv|microvolts?",
    "V": "v|volts?",
    "pA": "pa",
    "nA": "na",
    "a.u.": "a u|au",
    "%": "%|percent|pct",
    "nm": "nm",
    "µm": "um|microns?|micromet(er|re)s?",
    "mm": "mm|millimet(er|re)s?",
    "cm": "cm",
    "m": "m$",
}
_NUMBERED = re.compile(r"([^\d.,-]*)(\d{1,9})(?:[.,]0+)?[^\d.,]*")
_NOT_A_UNIT = re.compile(r"\bat \S+? ?mv|layer v\b")
_RATIO = (
    r"ratios?|relative|rel|norm\w*|%|percent|pct|[avh]( x)? / [avh] 0+"
    r"|(dend|soma)\w*( \w+)? / (\w+ )?(dend|soma)\w*"
)
_AMPLITUDE = r"amplitudes?|ampl?|heights?|peaks?|epsps?|psps?"
# The first that matches wins: "input compartment" is an input, "amplitude SD" an SD.
_ROLES = {
    "sd": "sd|std|stdev|stddev|deviation",
    "other": "sem|se|err|error|count|id|index|repeat|trial|sweep|notes?|comments?|remarks?",
    "time": "time|latency|ms|us",
    "log": "ln|log|logarithm|logratio",
    "ratio": _RATIO,
    "attenuation": "attenuation",
    "distance": "(distances?|dist|position)(?!.*compartment)",
    "input": r"(input|inject\w*|stim\w*|source|j)(?!.* (amplitude|height|peak))",
    "amplitude": _AMPLITUDE,
    "compartment": r"compartments?|comp|record\w*|rec|site|i",
}
VALUE_ROLES = (*VALUE_KINDS, "attenuation")


class Heading(NamedTuple):
    role: str
    """A key of `_ROLES`, "log-ratio", or "" where the words are unknown."""
    unit: str
    log_base: int | None

    @property
    def amplitude_unit(self) -> str:
        """Normalised amplitudes are not ADC steps, even where they name no unit."""
        if self.unit in MICROMETRES:
            return ""
        return self.unit or ("a.u." if self.role == "ratio" else "")


@lru_cache(maxsize=256)
def read_heading(text: str) -> Heading:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text[:200])
    plain = unicodedata.normalize("NFKC", spaced).lower().replace("μ", "u")
    plain = _NOT_A_UNIT.sub("", plain)
    words = " ".join(re.findall(r"[^\W\d_]+|\d+|[%/]", plain))

    def says(pattern: str) -> bool:
        return re.search(rf"(?<!\S)({pattern})(?!\S)", words) is not None

    unit = next((name for name, pattern in _UNITS.items() if says(pattern)), "")
    role = next((name for name, pattern in _ROLES.items() if says(pattern)), "")
    if role == "log":
        role = "log-ratio" if says(f"{_RATIO}|logratio|attenuation") else "attenuation"
    elif role == "ratio" and says(_ROLES["distance"]):
        role = "other"
    elif role == "distance" and says(_AMPLITUDE) and unit not in MICROMETRES:
        role = "amplitude"
    elif role in ("", "input", "compartment") and unit in MICROMETRES:
        role = "distance"
    elif not role and unit and not says(r"volt\w*"):
        role = "amplitude"
    base = re.search(r"\blog (10|2)\b", words)
    return Heading(role, unit, int(base[1]) if base else None)


def label_numbers(labels: Sequence[str]) -> list[int] | None:
    """The numbers in labels that differ in nothing else, such as "c0", "c1" or "input 2"."""
    found = [_NUMBERED.fullmatch(label.lower()) for label in labels]
    parts = [match for match in found if match]
    if len(parts) < len(labels) or len({match[1].strip() for match in parts}) != 1:
        return None
    return [int(match[2]) for match in parts]


def counts_up(labels: Sequence[str]) -> bool:
    """Whether these are the bare numbers 0, 1, ... or 1, 2, ..., as an index is."""
    return any(
        all(label == str(count) for count, label in enumerate(labels, first)) for first in (0, 1)
    )
