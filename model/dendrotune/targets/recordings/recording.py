"""A cell's recording: its channels and sweeps, and which of them can be used for a target."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError, Question
from dendrotune.targets.recordings.choices import Choices
from dendrotune.targets.recordings.signal import (
    SAMPLES_AT_ONCE,
    Envelope,
    Found,
    Series,
    Signal,
    check_count,
    converted,
)
from dendrotune.targets.recordings.spikes import first_spike
from dendrotune.targets.tables.headings import site_and_sweep
from dendrotune.text import listed

_SAME_MV = 1e-4
_JUMP_MV = (3, 250)
"""A membrane does not fall to zero by more than the first in a sample; a trigger by the second."""

NO_CURRENT = "none"
SPIKES = "spikes"
_LARGEST_MV = 250
_NOT_A_MEMBRANE = re.compile(r"stim|trig|ttl|cmd|command|sync|shutter", re.IGNORECASE)
_FOLLOWS = 0.9
"""The share of a recorded current's variance that its command explains."""
_SAME_SIZE = 0.05
_BLOCKS_IN_ALL = 60_000
_BLOCKS_PER_SWEEP = (400, 6_000)


def without_padding(series: Sequence[Series]) -> tuple[list[Series], list[str]]:
    """Cuts off the padding after the end of each sweep, and remarks on any that was cut."""
    kept = list(series)
    ends: dict[int, float] = {}
    for k, each in enumerate(series):
        is_voltage = converted(each.stated_unit)[0] == "mV"
        if is_voltage and (length := _recorded_length(each.signal)) < each.signal.length:
            kept[k] = each._replace(signal=each.signal.part(0, length))
            ends[each.sweep] = max(each.signal.time_of(length), ends.get(each.sweep, -np.inf))
    for k, each in enumerate(series):
        if each.sweep in ends and converted(each.stated_unit)[0] == "pA":
            length = round((ends[each.sweep] - each.signal.start_ms) / each.signal.step_ms)
            if limits.FEWEST_SAMPLES <= length < each.signal.length:
                kept[k] = each._replace(signal=each.signal.part(0, length))
    sweeps = sorted({each.sweep for each in series})
    places = [
        f"from {ends[sweep]:.7g} ms" + (f" in sweep {number}" if len(sweeps) > 1 else "")
        for number, sweep in enumerate(sweeps, start=1)
        if sweep in ends
    ]
    return kept, [f"Cut off the zeros at the end, {listed(places, 4)}."] if places else []


def _recorded_length(signal: Signal) -> int:
    filler = signal.values(signal.length - 1, signal.length)[0]
    if not min(abs(filler), abs(filler - signal.offset)) < _SAME_MV:
        return signal.length
    if abs(signal.values(0, 1)[0] - filler) < _SAME_MV:
        return signal.length
    for end in range(signal.length, 0, -SAMPLES_AT_ONCE):
        first = max(end - SAMPLES_AT_ONCE, 0)
        sizes = np.abs(signal.values(first, end) - filler)
        if len(recorded := np.flatnonzero(sizes > _SAME_MV)):
            length = first + int(recorded[-1]) + 1
            is_cut = _JUMP_MV[0] < sizes[recorded[-1]] < _JUMP_MV[1]
            return length if is_cut and length >= limits.FEWEST_SAMPLES else signal.length
    return signal.length


@dataclass(frozen=True, eq=False)
class Channel:
    """One recorded quantity, with a signal for each of its sweeps."""

    name: str
    stated_unit: str
    signals: dict[int, Signal]
    """By the sweep's number, from 1. A channel may lack some sweeps."""
    envelopes: dict[int, Envelope]
    is_command: bool = False

    @property
    def unit(self) -> str:
        """The unit of the signals' values."""
        return converted(self.stated_unit)[0]

    @cached_property
    def extremes(self) -> tuple[float, float]:
        lows = np.concatenate([each.lows for each in self.envelopes.values()])
        highs = np.concatenate([each.highs for each in self.envelopes.values()])
        return float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))

    @cached_property
    def why_no_voltage(self) -> str:
        """Why this cannot be a membrane's voltage; empty if it can."""
        if self.unit != "mV":
            return f"is in {self.stated_unit}" if self.stated_unit else "states no unit"
        # One sweep that the amplifier spoilt does not disqualify the others.
        reach = np.median(
            [np.fmax.reduce(abs(np.r_[x.lows, x.highs])) for x in self.envelopes.values()]
        )
        if not reach <= _LARGEST_MV:
            return f"reaches {reach / 1000:.3g} V, as a trigger does and no membrane"
        return ""

    @property
    def kind(self) -> Literal["voltage", "current", "other"]:
        if self.unit == "pA":
            return "current"
        return "other" if self.why_no_voltage or _NOT_A_MEMBRANE.search(self.name) else "voltage"

    def rescales(self, command: "Channel") -> bool:
        """Whether this follows the command, but at another size, as after a wrong gain."""
        own, wanted = (channel._courses(command.envelopes) for channel in (self, command))
        if own.shape != wanted.shape or not wanted.any():
            return False
        gain = own @ wanted / (wanted @ wanted)
        follows = gain**2 * (wanted @ wanted) > _FOLLOWS * (own @ own)
        return bool(follows and gain > 0 and abs(gain - 1) > _SAME_SIZE)

    def _courses(self, sweeps: Iterable[int]) -> Floats:
        """The midlines of the sweeps' envelopes, each less its mean, concatenated."""
        middles = [(x.lows + x.highs) / 2 for k in sweeps if (x := self.envelopes.get(k))]
        return np.concatenate([[], *(each - each.mean() for each in middles)])

    def spike_in(self, sweep: int, ignored: Sequence[tuple[float, float]] = ()) -> float | None:
        """The time of the first spike in a sweep, if it has one."""
        return first_spike(self.signals[sweep], self.envelopes[sweep], ignored)


@dataclass(frozen=True, eq=False)
class CellRecording:
    """The channels of one file, in any format."""

    source: str
    channels: tuple[Channel, ...]
    sweeps: range
    """The numbers of the sweeps, from 1."""
    remarks: tuple[str, ...] = ()
    """What the reader has cut or passed over, in sentences."""

    @classmethod
    def of(cls, source: str, found: Sequence[Found]) -> "CellRecording":
        series = [each for each in found if isinstance(each, Series)]
        remarks = tuple(dict.fromkeys(each for each in found if isinstance(each, str)))
        if not series:
            raise InputError("holds no traces over time")
        check_count(len(series))
        series, cuts = without_padding(series)
        numbers = {key: k for k, key in enumerate(sorted({x.sweep for x in series}), start=1)}
        blocks = int(np.clip(_BLOCKS_IN_ALL // len(series), *_BLOCKS_PER_SWEEP))
        channels: dict[str, Channel] = {}
        for name, unit, key, signal, is_command in series:
            channel = channels.setdefault(name, Channel(name, unit, {}, {}, is_command))
            if numbers[key] in channel.signals or converted(unit)[0] != channel.unit:
                raise InputError(f"two different signals are both called {name!r:.40}")
            channel.signals[numbers[key]] = signal
            channel.envelopes[numbers[key]] = signal.envelope(blocks)
        return cls(source, tuple(channels.values()), range(1, len(numbers) + 1), (*remarks, *cuts))

    def channel(self, typed: str, field: str) -> Channel:
        """Finds a channel by its name in any letter case, or by its number from 1.

        One that came from a file of its own is also found by that file's path.
        """
        by_number = {str(k): each for k, each in enumerate(self.channels, start=1)}
        by_name = {each.name.casefold(): each for each in self.channels}
        exactly = {each.name: each for each in self.channels}
        if found := exactly.get(typed) or (by_number | by_name).get(typed.strip().casefold()):
            return found
        if found := exactly.get(PurePath(typed.strip()).name):
            return found
        names = listed([repr(each.name) for each in self.channels], 12)
        raise InputError(f"there is no channel {typed!r:.40}; the channels are {names}", field)

    def facts(self) -> dict[str, Any]:
        """What `inspect` reports, in JSON's types."""
        return {"sweeps": len(self.sweeps), "channels": [_facts(x) for x in self.channels]}


def _facts(channel: Channel) -> dict[str, Any]:
    first = next(iter(channel.signals.values()))
    sweeps = sorted(channel.signals) if channel.kind == "voltage" else []
    return {
        "name": channel.name,
        "kind": channel.kind,
        "unit": channel.stated_unit,
        "samples": first.length,
        "rate_hz": round(1000 / first.step_ms, 3),
        "range": [round(x, 4) if np.isfinite(x) else None for x in channel.extremes],
        "range_unit": channel.unit,
        "sweeps_with_spikes": [k for k in sweeps if channel.spike_in(k) is not None],
    }


def sites_of(recording: CellRecording, choices: Choices) -> list[Channel]:
    """The channels of compartments 0, 1, ...: those chosen, or else those that names suggest."""
    if not choices.channels:
        return _proposed_sites(recording)
    sites = [recording.channel(name, "channels") for name in choices.channels]
    for site in sites:
        if site.why_no_voltage:
            raise InputError(f"{site.name!r} {site.why_no_voltage}, so it is no site", "channels")
        if sites.count(site) > 1:
            raise InputError(f"{site.name!r} is named twice", "channels")
    return sites


def _proposed_sites(recording: CellRecording) -> list[Channel]:
    voltages = [each for each in recording.channels if each.kind == "voltage"]
    if not voltages:
        causes = [
            f"{each.name!r} {each.why_no_voltage or 'is named like a stimulus'}"
            for each in recording.channels[:6]
        ]
        raise InputError(f"no channel is a membrane's voltage: {'; '.join(causes)}")
    _ask_for_protocol(voltages)
    labels = [site_and_sweep(each.name)[0] for each in voltages]
    if len(voltages) == 1 or (all(labels) and len(labels) <= limits.RECORDING_SITES):
        return voltages[::-1] if labels[-1] == "soma" else voltages
    names = [each.name for each in voltages]
    raise Question(
        f"{listed(list(map(repr, names)))} are voltages. Which stand for compartments 0, 1, ...?",
        shlex.join(word for name in names[:2] for word in ("--channel", name)),
        f"channels = {json.dumps(names[:2], ensure_ascii=False)}",
    )


def _ask_for_protocol(voltages: Sequence[Channel]) -> None:
    """Asks which channel to use, if the voltages share no sweep. It suggests the quietest."""
    sweeps = [sweep for each in voltages for sweep in each.signals]
    if len(voltages) == 1 or len(set(sweeps)) < len(sweeps):
        return
    quietest = max(voltages, key=lambda x: sum(x.spike_in(k) is None for k in x.signals)).name
    raise Question(
        f"{listed([repr(x.name) for x in voltages])} were recorded at different times. Which is "
        f"to be used? {quietest!r} has the most sweeps without spikes.",
        shlex.join(["--channel", quietest]),
        f"channels = {json.dumps([quietest], ensure_ascii=False)}",
    )


def current_of(recording: CellRecording, choices: Choices) -> Channel | None:
    """The channel of the injected current: the one chosen, or else the only one that varies.

    A command has no noise, so it comes first, unless a recorded current shows it to be misscaled.
    """
    if choices.current is None:
        currents = [each for each in recording.channels if each.kind == "current"]
        stepped = [each for each in currents if each.extremes[1] > each.extremes[0]]
        if choices.channels:
            # A folder may hold several protocols, each with a current of its own.
            sweeps = recording.channel(choices.channels[0], "channels").signals.keys()
            stepped = [each for each in stepped if sweeps & each.signals.keys()]
        commands = [each for each in stepped if each.is_command]
        if len(commands) == 1:
            return next((each for each in stepped if each.rescales(commands[0])), commands[0])
        return stepped[0] if len(stepped) == 1 else None
    if choices.current.strip().lower() == NO_CURRENT:
        return None
    if (current := recording.channel(choices.current, "current")).kind != "current":
        raise InputError(f"{current.name!r} is not in pA, nA or A", "current")
    return current


def unusable_sweeps(
    recording: CellRecording, sites: Sequence[Channel], choices: Choices
) -> dict[int, str]:
    """The sweeps that are dropped or lack a channel, each with its cause."""
    if (last := max(choices.drop_sweeps, default=1)) not in recording.sweeps:
        raise InputError(f"there is no sweep {last}, only {len(recording.sweeps)}", "drop_sweeps")
    causes = dict.fromkeys(choices.drop_sweeps, "dropped")
    for sweep in recording.sweeps:
        if sweep in causes:
            continue
        if any(is_missing := [sweep not in site.signals for site in sites]):
            causes[sweep] = "of other channels" if all(is_missing) else "a channel is missing"
    return causes


def causes_text(causes: dict[int, str]) -> str:
    """Words for sweeps and their causes, such as "sweeps 2-4, 7 (spikes); sweep 9 (dropped)"."""
    groups: dict[str, list[int]] = {}
    for sweep, cause in sorted(causes.items()):
        groups.setdefault(cause, []).append(sweep)
    return "; ".join(f"{sweeps_text(sweeps)} ({cause})" for cause, sweeps in groups.items())


def sweeps_text(sweeps: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for sweep in sweeps:
        if runs and runs[-1][1] == sweep - 1:
            runs[-1][1] = sweep
        else:
            runs.append([sweep, sweep])
    names = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    noun = "sweep" if runs[0][0] == runs[-1][1] else "sweeps"
    return f"{noun} {listed(names, 12)}"
