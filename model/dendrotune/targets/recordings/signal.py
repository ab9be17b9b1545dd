"""Sampled signals, and their arrangement into channels and sweeps, as every file reader gives them.

Samples stay in their file until they are asked for.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.tables.headings import ascii_micro

SAMPLES_AT_ONCE = 1_000_000
_UNEVEN = 3
"""Steps that differ by more than this factor are a solver's, and no rounded times."""

_NUMBER = re.compile(
    r"(?P<fixed>(?<![a-z])(?:ch|chan|channel|adc?|dac?|site|comp|electrode|cell)[ _-]?\d+)"
    r"|(?:(?<![a-z])(?:sweep|trace|trial|episode)[ _-]?)?(?P<count>(?:(?<=[_ ])-)?\d+)",
    re.IGNORECASE,
)
_ADAPTIVE_STEP_MS = 0.1
_ADAPTIVE_SAMPLES = 1_000_000
_PREFIXES = {
    1.0: ("",),
    1e-3: ("m", "milli"),
    1e-6: ("u", "micro"),
    1e-9: ("n", "nano"),
    1e-12: ("p", "pico"),
}
_BASE_UNITS = {
    "mV": (1e3, ("v", "volt", "volts")),
    "pA": (1e12, ("a", "amp", "amps", "ampere", "amperes")),
    "ms": (1e3, ("s", "sec", "second", "seconds")),
}
_UNITS = {
    prefix + name: (unit, size * factor)
    for unit, (factor, names) in _BASE_UNITS.items()
    for name in names
    for size, prefixes in _PREFIXES.items()
    for prefix in prefixes
}


def converted(unit: str) -> tuple[str, float]:
    """The unit that we use in place of this one (mV, pA or ms), and the factor to it.

    Any other unit stays as it is.
    """
    return _UNITS.get(ascii_micro(unit).strip().lower(), (unit, 1.0))


class Envelope(NamedTuple):
    """The lowest and the highest value in each block of samples."""

    block: int
    times: Floats
    lows: Floats
    highs: Floats


@dataclass(frozen=True, eq=False)
class Signal:
    """Evenly spaced samples, which `stored` reads from their file on demand."""

    stored: Callable[[slice], NDArray[Any]]
    length: int
    step_ms: float
    start_ms: float = 0.0
    gain: float = 1.0
    """The factor from the stored numbers to the channel's unit."""
    offset: float = 0.0

    def __post_init__(self) -> None:
        if self.length < limits.FEWEST_SAMPLES:
            raise InputError(f"a sweep has fewer than {limits.FEWEST_SAMPLES} samples")
        if not (0 < self.step_ms < np.inf and np.isfinite(self.start_ms)):
            raise InputError(f"the samples are said to be {self.step_ms:g} ms apart")

    @classmethod
    def of_samples(cls, times_ms: Floats, values: Floats) -> "Signal":
        """Makes a signal of samples in memory. Uneven times are resampled."""
        times, first = np.unique(times_ms, return_index=True)
        if len(times) < limits.FEWEST_SAMPLES:
            raise InputError(f"a sweep has fewer than {limits.FEWEST_SAMPLES} samples")
        gaps, span, values = np.diff(times), np.ptp(times), values[first]
        short, usual, long = np.percentile(gaps, [10, 50, 90])
        is_adaptive = long > _UNEVEN * short and np.isfinite(values).all()
        wanted = (
            max(min(usual, _ADAPTIVE_STEP_MS), span / _ADAPTIVE_SAMPLES) if is_adaptive else usual
        )
        steps = min(round(span / wanted), limits.AVERAGED_SAMPLES - 1)
        grid, step = np.linspace(times[0], times[-1], steps + 1, retstep=True)
        if is_adaptive:
            from scipy.interpolate import PchipInterpolator

            # Straight lines between a solver's long steps would add a kink at each of them.
            even = PchipInterpolator(times, values)(grid)
        else:
            even = np.interp(grid, times, values)
        return cls(even.__getitem__, len(even), float(step), float(times[0]))

    @property
    def end_ms(self) -> float:
        return self.time_of(self.length - 1)

    def time_of(self, index: int) -> float:
        return self.start_ms + index * self.step_ms

    def values(self, first: int, end: int) -> Floats:
        values: Floats = np.multiply(self.stored(slice(first, end)), self.gain, dtype=float)
        values += self.offset
        return values

    def part(self, first: int, end: int) -> "Signal":
        """These samples alone, at the times that they have."""

        def stored(span: slice) -> NDArray[Any]:
            wanted = range(first, end)[span]
            return self.stored(slice(wanted.start, wanted.stop))

        start = self.time_of(first)
        return Signal(stored, end - first, self.step_ms, start, self.gain, self.offset)

    def at(self, times_ms: Floats) -> Floats:
        """The values at evenly spaced times within the sweep."""
        low, high = (times_ms[[0, -1]] - self.start_ms) / self.step_ms
        first, last = round(low), round(high)
        if last - first + 1 == len(times_ms) and abs(low - first) + abs(high - last) < 1e-3:
            return self.values(first, last + 1)
        first, end = max(first - 1, 0), min(last + 2, self.length)
        own = self.start_ms + self.step_ms * np.arange(first, end)
        return np.asarray(np.interp(times_ms, own, self.values(first, end)))

    def envelope(self, most_blocks: int) -> Envelope:
        """The extremes in at most so many blocks. They are found before scaling, for speed."""
        block = -(-self.length // most_blocks)
        stride = block * max(1, SAMPLES_AT_ONCE // block)
        parts = []
        for first in range(0, self.length, stride):
            end = min(first + stride, self.length)
            chunk = np.ascontiguousarray(self.stored(slice(first, end)))
            starts = np.arange(0, len(chunk), block)
            parts.append([np.fmin.reduceat(chunk, starts), np.fmax.reduceat(chunk, starts)])
        extremes = np.hstack(parts).astype(float) * self.gain + self.offset
        lows, highs = extremes if self.gain > 0 else extremes[::-1]
        return self._in_blocks(block, lows, highs)

    def _in_blocks(self, block: int, lows: Floats, highs: Floats) -> Envelope:
        times = self.start_ms + self.step_ms * (block * np.arange(len(lows)) + (block - 1) / 2)
        return Envelope(block, times, lows, highs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Polyline(Signal):
    """A signal that is straight between its corners, whose envelope needs no pass over samples."""

    corners: Floats
    """The number of the sample at each corner."""
    levels: Floats

    @classmethod
    def through(cls, corners: Floats, levels: Floats, length: int, step_ms: float) -> "Polyline":
        corners = np.maximum.accumulate(corners)

        def stored(span: slice) -> Floats:
            samples = np.arange(*span.indices(length), dtype=float)
            return np.asarray(np.interp(samples, corners, levels))

        return cls(stored, length, step_ms, corners=corners, levels=levels)

    def envelope(self, most_blocks: int) -> Envelope:
        block = -(-self.length // most_blocks)
        firsts = np.arange(0, self.length, block)
        places = np.r_[firsts, firsts + block - 1, self.corners.round()]
        places = np.sort(places.clip(0, self.length - 1))
        values, starts = np.interp(places, self.corners, self.levels), places.searchsorted(firsts)
        lows, highs = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        return self._in_blocks(block, lows, highs)


class Series(NamedTuple):
    """One sweep of one channel, as the reader of a format finds it."""

    channel: str
    stated_unit: str
    sweep: int
    """Any number that orders the sweeps."""
    signal: Signal
    is_command: bool = False
    """Whether this is what the protocol asked for, and not what was measured."""


Found = Series | str
"""What a reader yields: a series, or a sentence about the file for the description."""


def check_count(traces: int) -> None:
    if traces > limits.RECORDING_TRACES:
        raise InputError(
            f"has {traces:,} traces, as sweeps times channels; the limit is "
            f"{limits.RECORDING_TRACES:,}"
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
