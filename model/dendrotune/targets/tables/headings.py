"""What a column's heading says. It is sure only if every one of its words is known."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from dendrotune.features.shape import Feature
from dendrotune.registry import TRACE_ROLES

MICROMETRES = {"µm": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
VOLTS = {"mV": 1e-3, "µV": 1e-6, "V": 1.0}
MICROSECONDS = {"µs": 1.0, "ms": 1e3, "s": 1e6}
FEATURES: dict[str, Feature] = {
    "time-to-peak": "time_to_peak",
    "rise-time": "rise_time",
    "half-width": "half_width",
    "decay": "decay",
}
"""The features of an EPSP, by the role of their columns."""
ADC_STEPS = "ADC steps"
CURRENT_UNITS = ("pA", "nA")
PICOAMPERES = {"pA": 1.0, "nA": 1e3, "µA": 1e6, "A": 1e12}
HERTZ = {"Hz": 1.0, "kHz": 1e3}
_AMPLITUDE_UNITS = (ADC_STEPS, *VOLTS, *CURRENT_UNITS, "a.u.", "%")
UNITS = {
    "distance": tuple(MICROMETRES),
    "ratio": ("%", "dB"),
    "log-ratio": ("ln", "log10", "log2", "dB"),
    **dict.fromkeys(("amplitude", "numerator", "denominator", "sd"), _AMPLITUDE_UNITS),
    **dict.fromkeys(("time", *FEATURES), tuple(MICROSECONDS)),
    **dict.fromkeys(TRACE_ROLES, (ADC_STEPS, *VOLTS, "a.u.")),
    "current": tuple(PICOAMPERES),
    "rate": tuple(HERTZ),
}
"""The units that each role may have. The defaults are µm, ADC steps and the natural logarithm."""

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
_SOMA = r"soma\w*|(?:v|epsp) ?s"
_DENDRITE = r"dend\w*|(?:v|epsp) ?d|depsp"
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
NAME_OF_A_SITE = rf"{_SOMA}|{_DENDRITE}|trunk|tuft|apic\w*|basal|oblique|prox\w*|distal|axon"
# The micro prefix as it is, as another code page garbles it, and in LaTeX, HTML, R and Origin.
_MICRO = re.compile(
    r"(?:[µμ]|(?<![a-z])(?:[^\x00-\x7f\u0394\u2206\uff08\uff3b]+|\?+|<U\+0..[5C]>|\\g\(m\)"
    r"|(?:\\(?:up|text)?|&)?(?:mu|micro)[\s;${}\\,]*))(?=(?:[mvas]|sec)(?![a-z]))",
    re.IGNORECASE,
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
_OTHER_UNIT_WORDS = {
    "ms": "[mu]s|[mu]?sec",
    "Hz": "k?hz",
    "Ω": "[kmg]? ?(ohms?|ω)",
    "pF": "pf",
    "nS": "ns",
}
_SPIKES = r"spikes?|n ?spikes?|aps?|action potentials?|spikecount|firing"
_AMPERE_WORDS = {
    "pA": r"pa|picoamp\w*",
    "nA": r"na|nanoamp\w*",
    "µA": "ua",
    "A": r"(?<=\w )a$|amperes?",
}
_HERTZ_WORDS = {"kHz": "khz", "Hz": rf"hz|hertz|({_SPIKES}|1) (/|per) (s|sec|second)|s 1"}
_FIRING_ROLES = {
    "duration": "duration|length",
    "rate": rf"rates?|freq\w*|fr?|{'|'.join(_HERTZ_WORDS.values())}",
    "count": f"{_SPIKES}|counts?",
    "current": r"currents?|i|i ?(inj|stim|app|ext|cmd)|[pn]a|(pico|nano)amp\w*",
}
_HARMLESS_IN_FIRING = (
    r"inject\w*|inj|stim\w*|applied|input|command|steps?|pulses?|sweep|amplitude|amp|mean"
    r"|average|avg|total|evoked|output|number|num|no|nr|n|of|in|per|during|the|[\d/]+|m?s(ec)?"
)
_DURATION = re.compile(r"(?<![\w.,])(\d+(?:[.,]\d{1,2})?)[ _-]?(ms|msec|s|sec|seconds?)(?![a-z])")
_SWEEP = r"(sweep|trial|trace|repeat|episode) ?\d*"
_NOT_A_UNIT = re.compile(r"\bat \S+? ?mv|layer v\b")


class Heading(NamedTuple):
    """What a heading says about its column."""

    role: str
    """A key of `_ROLES`, or "" where no word is known."""
    unit: str
    sure: bool
    site: str
    """The soma or the dendrite, where it names just one of them."""


@lru_cache(maxsize=256)
def read_heading(text: str) -> Heading:
    words = _words(text)
    units = _matching(_UNIT_WORDS, words)
    roles = _matching(_ROLES, words)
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
    units_suit = set(units) <= set(UNITS.get(role, ()))
    is_ambiguous = "distance" in roles and (role != "distance" or "amplitude" in roles)
    sure = not _without(known, words) and units_suit and not is_ambiguous
    sites = _matching({"soma": _SOMA, "dendrite": _DENDRITE}, words)
    return Heading(role, unit, sure, sites[0] if len(sites) == 1 else "")


def other_unit(text: str) -> str:
    """A unit in a heading that no amplitude, ratio or distance has."""
    return _first(_OTHER_UNIT_WORDS, _words(text))


def read_firing(text: str) -> tuple[str, str, bool]:
    """The role and the unit of a heading in an f-I table, and whether all its words are known."""
    words = _words(text)
    role = "" if _first(_SPREAD_WORDS, words) else _first(_FIRING_ROLES, words)
    units = {"current": _AMPERE_WORDS, "rate": _HERTZ_WORDS, "duration": _TIME_WORDS}.get(role, {})
    unit = _first(units, words)
    own = [_FIRING_ROLES.get(role, ""), *units.values(), *[_SPIKES] * (role == "rate")]
    sure = not _without([*own, _HARMLESS_IN_FIRING], words)
    if role == "duration":
        return (role, unit, sure) if sure else ("", "", False)
    # A spike's amplitude or its latency is no count.
    is_other = role == "count" and re.search(r"\bamp|\bmv|(?<!\d )\bms", words)
    return ("", "", False) if is_other else (role, unit, sure)


def durations_ms(text: str) -> list[float]:
    """The times that a heading or a title names, as in "spikes in 500 ms"."""
    found = _DURATION.findall(text.lower().replace("_", " "))
    return [float(x.replace(",", ".")) * (1 if unit[0] == "m" else 1000) for x, unit in found]


def is_surely(text: str, *roles: str) -> bool:
    """Whether a heading names one of these roles, and has no unknown word."""
    heading = read_heading(text)
    return heading.sure and heading.role in roles


class FeatureHeading(NamedTuple):
    """What a heading says about a column that may hold a feature of an EPSP."""

    role: str
    """A key of `FEATURES`, or "" where it names none."""
    spread: str
    """Either "sd" or "sem", where it heads the spread of a feature."""
    unit: str
    sure: bool


def read_feature(text: str) -> FeatureHeading:
    """Reads a heading as that of an EPSP's feature.

    A 20-80 % rise time, a decay's τ and a local EPSP's half-width are other quantities, so their
    headings are not sure.
    """
    words = _words(text)
    role, spread, unit = (_first(x, words) for x in (_FEATURE_WORDS, _SPREAD_WORDS, _TIME_WORDS))
    known = [_FEATURE_WORDS.get(role), _SPREAD_WORDS.get(spread), _TIME_WORDS.get(unit)]
    known += [_EVENT, r"soma\w*|mean|average|at|in|of|the|/|10 (% )?(to )?90( %)?"]
    return FeatureHeading(role, spread, unit, not _without(filter(None, known), words))


def site_and_sweep(text: str) -> tuple[str, bool]:
    """The site that a trace's heading names, if any, and whether it names a sweep."""
    words = _words(text)
    fillers = [*(_UNIT_WORDS[unit] for unit in UNITS["voltage"]), _SWEEP, "voltage|vm?|at|in|/"]
    label = _without(fillers, words)
    is_site = re.fullmatch(
        rf"(c|comp|compartment|site|seg|segment|node) \d+|((?:{NAME_OF_A_SITE}) ?)+(\d+( um)?)?",
        label,
    )
    # "control sweep 1" and "drug sweep 1" must not be averaged unasked.
    return label if is_site else "", bool(_whole(_SWEEP).search(words) and (is_site or not label))


def ascii_micro(text: str, before: str = "") -> str:
    """Writes the micro prefix of each unit as "u", however it was spelt, with `before` ahead."""
    return _MICRO.sub(f"{before}u", text)


def _words(text: str) -> str:
    """The heading in lower case, with single spaces between its words and "u" for any µ."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", ascii_micro(text[:200], before=" "))
    plain = _NOT_A_UNIT.sub("", unicodedata.normalize("NFKC", spaced).lower())
    return " ".join(re.findall(r"[^\W\d_]+|\d+|[%/]", plain))


def _whole(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")


def _matching(patterns: dict[str, str], words: str) -> list[str]:
    return [name for name, pattern in patterns.items() if _whole(pattern).search(words)]


def _first(patterns: dict[str, str], words: str) -> str:
    return next(iter(_matching(patterns, words)), "")


def _without(patterns: Iterable[str], words: str) -> str:
    """The words that none of the patterns matches."""
    return " ".join(_whole("|".join(patterns)).sub("", words).split())


def amplitude_unit(text: str) -> str:
    """The unit of amplitudes that a text names, if any. Normalised ones are in "a.u."."""
    heading = read_heading(f"in {text}")
    if heading.unit in _AMPLITUDE_UNITS:
        return heading.unit
    return "a.u." if heading.role == "ratio" else ""
