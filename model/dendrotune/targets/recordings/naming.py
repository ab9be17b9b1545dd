"""Tells channels and sweeps from the names of waves or files, each of which holds a part."""

import re
from collections.abc import Sequence
from itertools import combinations

from dendrotune import limits
from dendrotune.errors import InputError

_NUMBER = re.compile(
    r"(?P<fixed>(?<![a-z])(?:ch|chan|channel|adc?|dac?|site|comp|electrode|cell)[ _-]?\d+)"
    r"|(?:(?<![a-z])(?:sweep|trace|trial|episode)[ _-]?)?(?P<count>(?:(?<=[_ ])-)?\d+)",
    re.IGNORECASE,
)


def channels_and_sweeps(names: Sequence[str]) -> list[tuple[str, int]]:
    """The channel and a key for the sweep of each name. Its own sweeps count up from that key.

    The sweep is the last number that differs between the names, unless it numbers a channel.
    """
    numbers = [[x for x in _NUMBER.finditer(name) if x["count"]][::-1] for name in names]
    depths = range(max(map(len, numbers)))
    varying = (k for k in depths if len({x[k]["count"] for x in numbers if k < len(x)}) > 1)
    depth = next(varying, 0)
    parts = []
    for name, found in zip(names, numbers, strict=True):
        if found:
            number = found[min(depth, len(found) - 1)]
            rest = name[: number.start()].rstrip(" _-") + name[number.end() :]
            parts.append((rest.strip(" _-"), int(number["count"])))
        else:
            parts.append((name, 0))
    counts: dict[str, list[int]] = {}
    for channel, count in sorted(parts):
        counts.setdefault(channel, []).append(count)
    if len(set(parts)) < len(parts):
        twins = [x for x, part in zip(names, parts, strict=True) if parts.count(part) > 1]
        raise InputError(f"{twins[0]!r:.40} and {twins[1]!r:.40} name the same sweep of a channel")
    if _take_turns(list(counts.values())):
        parts = [(channel, counts[channel].index(count)) for channel, count in parts]
    return [(channel, count * limits.RECORDING_TRACES) for channel, count in parts]


def _take_turns(counts: list[list[int]]) -> bool:
    """Whether one counter runs through all channels, as in v1, i2, v3 and i4."""
    is_even = len({len(each) for each in counts}) == 1
    return is_even and all(set(a).isdisjoint(b) for a, b in combinations(counts, 2))
