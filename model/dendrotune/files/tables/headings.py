"""What a column's heading says. It is sure only if every one of its words is known."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from dendrotune.registry import TRACE_ROLES
from dendrotune.waveform.features import Feature

MICROMETRES = {"µm": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
VOLTS = {"mV": 1e-3, "µV": 1e-6, "V": 1.0}
MICROSECONDS = {"µs": 1.0, "ms": 1e3, "s": 1e6}
FEATURES: dict[str, Feature] = {
    "time-to-peak": "time_to_peak",
    "rise-time": "rise_time",
    "half-width": "half_width",
    "decay": "decay",
}
"""By the role of their columns."""
ADC_STEPS = "ADC steps"
_AMPLITUDE_UNITS = (ADC_STEPS, *VOLTS, "pA", "nA", "a.u.", "%")
UNITS = {
    "distance": tuple(MICROMETRES),
    "ratio": ("%", "dB"),
    "log-ratio": ("ln", "log10", "log2", "dB"),
    **dict.fromkeys(("amplitude", "numerator", "denominator", "sd"), _AMPLITUDE_UNITS),
    **dict.fromkeys(("time", *FEATURES), tuple(MICROSECONDS)),
    **dict.fromkeys(TRACE_ROLES, (ADC_STEPS, *VOLTS, "a.u.")),
}
"""By role. Without one, distances are in µm, amplitudes in ADC steps and logarithms natural."""

_UNIT_WORDS = {
    "log10": "(?<=log )10|lg",
    "log2": "(?<=log )2",
    "dB": "db|decibels?",
    ADC_STEPS: "m?adc|lsb|steps?",
    "mV": "mv|millivolts?",
    "µV": "uv|microvolts?",
    "V": r"(?<=\w )v(?= |$)(?! /)|volts?",
    "pA": "pa",
    "nA": "na",
    "a.u.": "a u|au",
    "%": "%|percent|pct",
    "nm": "nm|nanomet(er|re)s?",
    "µm": "um|microns?|micromet(er|re)s?",
    "mm": "mm|millimet(er|re)s?",
    "cm": "cm",
    "m": r"(?<!v )m$|met(er|re)s?",
}
_SOMA, _DENDRITE = r"soma\w*|(?:v|epsp) ?s", r"dend\w*|(?:v|epsp) ?d|depsp"
_EVENT = "[usmd]?[ei]?ps[pc]s?"
# The first that matches wins: "input compartment" is an input, "amplitude SD" an SD.
_ROLES = {
    "sd": "s ?d|std|stdev|stddev|deviation",
    "ignore": r"s ?e( ?m)?|err\w*|ci|cv|n|count|notes?|comments?|remarks?|\w*width|fwhm|rise|decay"
    r"|tau|latency|delay|duration|area|slope|rest\w*|(time|t) (to|of|constant)|(peak|onset) time",
    "repeat": "id|repeats?|repetition|trials?|sweeps?|episode",
    "group": "conditions?|groups?|drug|treatment|genotype",
    "time": "t|time|[mu]s|m?sec",
    "log-ratio": "ln|lg|log|logarithm|logratio",
    "ratio": r"ratios?|relative|rel|norm\w*|%|percent|pct|[avh]( x)? / [avh] 0+"
    rf"|({_SOMA}|{_DENDRITE})( \w+)? / (\w+ )?({_SOMA}|{_DENDRITE})",
    "distance": "(distances?|dist|position|pos|x)(?!.*compartment)",
    "input": r"(input|inject\w*|stim\w*|source|j)(?!.* (amplitude|height|peak))",
    "amplitude": f"amplitudes?|ampl?|heights?|peaks?|h|{_EVENT}",
    "compartment": r"compartments?|comp|record\w*|rec|site|location|section|name|i",
    "value": "attenuation|mean|average|avg|median|values?|y",
}
_HARMLESS = (
    rf"{_SOMA}|{_DENDRITE}|apical|distal|proximal|local|path|unitary|evoked|measured|simulated|max"
    r"|of|from|to|at|in|on|along|the|number|no|index|[\d/]+"
)
_NAME_OF_A_SITE = rf"{_SOMA}|{_DENDRITE}|trunk|tuft|apic\w*|basal|oblique|prox\w*|distal|axon"
# How programs spoil a µ: another code page, a placeholder, LaTeX, HTML, R and MATLAB.
_SPOILT_MICRO = re.compile(
    r"(?:[^\x00-\x7f\uff08\uff3b]+|\?+|(?<![a-z])(?:\\(?:up|text)?|&)?(?:mu|micro)[\s;${}\\,]*"
    r"|<U\+0..[5C]>|\\g\(m\)|(?<=[_.])[_.]+(?=m[_.]$))(?=[mV](?![a-zA-Z]))"
    # Before an s, only at a word's start: "après" holds no unit.
    r"|(?<![a-zA-Z])(?:[^\x00-\x7f\uff08\uff3b]+|\?+|\\mu[\s${}]*)(?=s(?:ec)?(?![a-zA-Z]))"
)
_TIME_WORDS = {
    "µs": "us|usec|microseconds?",
    "ms": "ms|msec|milliseconds?",
    "s": "s(?! [de](?: |$))|sec|seconds?",
}
_FEATURE_WORDS = {
    "time-to-peak": "(time|t) to peak|peak time|ttp",
    "rise-time": "rise ?time|rise",
    "half-width": "half ?width|fwhm|half duration",
    "decay": "decay( time)?",
}
_SPREAD_WORDS = {"sd": _ROLES["sd"], "sem": "s ?e( ?m)?"}
_SWEEP = r"(sweep|trial|trace|repeat|episode) ?\d*"
_NUMBERED = re.compile(r"([^\d.,-]*)(\d{1,9})(?:[.,]0+)?[^\d.,]*")
_SITE_PREFIX = re.compile(r"(in|c|v|x|var|col|column|seg\w*|node|dend\w*)?[\W_]*")
_NOT_A_UNIT = re.compile(r"\bat \S+? ?mv|layer v\b")


class Heading(NamedTuple):
    role: str
    """A key of `_ROLES`, or "" where no word is known."""
    unit: str
    sure: bool
    site: str
    """The soma or the dendrite, where it names just one of them."""


@lru_cache(maxsize=256)
def read_heading(text: str) -> Heading:
    words = _words(text)
    units = [name for name, pattern in _UNIT_WORDS.items() if _whole(pattern).search(words)]
    roles = [name for name, pattern in _ROLES.items() if _whole(pattern).search(words)]
    role, unit = next(iter(roles), ""), next(iter(units), "")
    if role == "log-ratio" and not re.search("ratio|attenuation|/", words):
        role, unit = "value", unit or "ln"
    elif role in ("value", "amplitude") and unit == "dB":
        role = "ratio"
    elif role in ("", "input", "compartment") and unit in MICROMETRES:
        role = "distance"
    elif role == "time":
        unit = _first(_TIME_WORDS, words)
    known = [*(_ROLES[each] for each in roles), *(_UNIT_WORDS[each] for each in units), _HARMLESS]
    sure = not _whole("|".join(known)).sub("", words).strip() and set(units) <= {
        *UNITS.get(role, ())
    }
    sure &= not ("distance" in roles and (role != "distance" or "amplitude" in roles))
    sites = [
        name
        for name, each in (("soma", _SOMA), ("dendrite", _DENDRITE))
        if _whole(each).search(words)
    ]
    return Heading(role, unit, sure, sites[0] if len(sites) == 1 else "")


def read_feature(text: str) -> tuple[str, str, str, bool]:
    """A key of `FEATURES`, "sd" or "sem" for its spread, its unit, and whether that is all.

    A 20-80 % rise time, a decay's τ and a local EPSP's half-width are other quantities.
    """
    words = _words(text)
    role, spread, unit = (_first(x, words) for x in (_FEATURE_WORDS, _SPREAD_WORDS, _TIME_WORDS))
    known = [_FEATURE_WORDS.get(role), _SPREAD_WORDS.get(spread), _TIME_WORDS.get(unit)]
    known += [_EVENT, r"soma\w*|mean|average|at|in|of|the|/|10 (% )?(to )?90( %)?"]
    return role, spread, unit, not _whole("|".join(filter(None, known))).sub("", words).strip()


def site_and_sweep(text: str) -> tuple[str, bool]:
    """The site that a trace's heading names, if any, and whether it names a sweep."""
    words = _words(text)
    fillers = [*(_UNIT_WORDS[unit] for unit in UNITS["voltage"]), _SWEEP, "voltage|vm?|at|in|/"]
    label = " ".join(_whole("|".join(fillers)).sub("", words).split())
    is_site = re.fullmatch(
        rf"(c|comp|compartment|site|seg|segment|node) \d+|((?:{_NAME_OF_A_SITE}) ?)+(\d+( um)?)?",
        label,
    )
    # "control sweep 1" and "drug sweep 1" must not be averaged unasked.
    return label if is_site else "", bool(_whole(_SWEEP).search(words) and (is_site or not label))


def _words(text: str) -> str:
    text = text.replace("µ".upper(), " u") if text.isupper() else text
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", _SPOILT_MICRO.sub(" u", text[:200]))
    plain = _NOT_A_UNIT.sub("", unicodedata.normalize("NFKC", spaced).lower())
    return " ".join(re.findall(r"[^\W\d_]+|\d+|[%/]", plain))


def _whole(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")


def _first(patterns: dict[str, str], words: str) -> str:
    return next((name for name, each in patterns.items() if _whole(each).search(words)), "")


def amplitude_unit(text: str) -> str:
    """Normalised amplitudes are not ADC steps, even where they name no unit."""
    role, unit, *_ = read_heading(f"in {text}")
    return unit if unit in _AMPLITUDE_UNITS else "a.u." * (role == "ratio")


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
        return all(re.search(_NAME_OF_A_SITE, label.lower()) for label in labels)
    prefix = re.split(r"\d", labels[0].lower())[0]
    role, _, sure, _ = read_heading(prefix)
    is_known = sure and (role in ("input", "compartment") or prefix.strip("_ ") == "h")
    return is_known or bool(_SITE_PREFIX.fullmatch(prefix))


def counts_up(labels: Sequence[str]) -> bool:
    """Whether these are the bare numbers 0, 1, ... or 1, 2, ..., as an index is."""
    return any(
        all(label == str(count) for count, label in enumerate(labels, first)) for first in (0, 1)
    )
