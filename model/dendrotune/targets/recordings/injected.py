"""Finds the protocol in a channel of current: its steps, and the stretch that belongs to each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.recordings.choices import Pulse, Span
from dendrotune.targets.recordings.levels import Levels, levels_of
from dendrotune.targets.recordings.recording import Channel

_SAME_MS = 0.3
_SAME_SHARE = 0.004
"""Noise shifts an edge, so those of a long step may differ by this share of its duration."""
_SAME_SIZE = 0.05
_LONG_MS = 20.0
"""A briefer step says little about a cell's resistance, and a briefer pause is no baseline."""
_RECOVERY_MS = 200.0
"""For so long after a pulse, the cell may not be at rest."""
_MOST_STEPS = 6


class StepProtocol(NamedTuple):
    """A step that several sweeps share, with the pulses that are used along with it."""

    step: Span
    pulses: tuple[Pulse, ...]
    amplitudes: Mapping[int, Floats] | None = None
    """For each sweep that has the step, the pA of each pulse above the holding current."""
    free: Span = (-np.inf, np.inf)
    """The stretch around the pulses in which no other current flows."""

    @classmethod
    def of_times(cls, pulses: Sequence[Pulse]) -> "StepProtocol":
        """The protocol of pulses that no channel of current shows. Its step is the longest."""
        step = max(pulses, key=lambda pulse: round(pulse.end_ms - pulse.start_ms))
        return cls(step.span, tuple(sorted(pulses, key=lambda pulse: pulse.start_ms)))

    @property
    def span(self) -> Span:
        return self.pulses[0].start_ms, self.pulses[-1].end_ms

    def sizes(self, sweeps: Sequence[int]) -> Floats:
        """The step's amplitude in each of these sweeps, or 1 where that is unknown."""
        if self.amplitudes is None:
            return np.ones(len(sweeps))
        place = sum(pulse.end_ms <= np.mean(self.step) for pulse in self.pulses)
        return np.array([self.amplitudes[sweep][place] for sweep in sweeps])

    def is_proportional(self, sweeps: Sequence[int]) -> bool:
        """Whether every pulse scales with the step."""
        if self.amplitudes is None:
            return len(self.pulses) == 1
        table = np.array([self.amplitudes[sweep] for sweep in sweeps])
        return bool(_scales(table, self.sizes(sweeps)).all())

    def without(self, unwanted: Sequence[Pulse]) -> "StepProtocol":
        """Ends the stretch at the nearest of these pulses on either side of the step.

        One that leaves the step no baseline stays.
        """
        first, end, (since, until) = 0, len(self.pulses), self.free
        for k, pulse in enumerate(self.pulses):
            if pulse not in unwanted or pulse.span == self.step:
                continue
            if pulse.start_ms > self.step[0]:
                end, until = k, pulse.start_ms
                break
            if self.pulses[k + 1].start_ms - pulse.end_ms >= _RECOVERY_MS:
                first, since = k + 1, pulse.end_ms
        amplitudes = self.amplitudes and {k: x[first:end] for k, x in self.amplitudes.items()}
        return StepProtocol(self.step, self.pulses[first:end], amplitudes, (since, until))


class Injected:
    """The current of each sweep, above its holding current."""

    def __init__(self, current: Channel, sweeps: Sequence[int]) -> None:
        self._name = current.name
        found = {k: levels_of(current.signals[k]) for k in sweeps if k in current.signals}
        side = _holding_side(list(found.values())) if found else 0
        self._levels = {sweep: _above(levels, side) for sweep, levels in found.items()}
        self._steps: dict[Span, dict[int, float]] = {}
        for sweep, (edges, values, _) in self._levels.items():
            for k in np.flatnonzero(np.abs(values) > 0):
                own = float(edges[k]), float(edges[k + 1])
                span = next((known for known in self._steps if _coincide(known, own)), own)
                self._steps.setdefault(span, {})[sweep] = values[k]

    @property
    def stepped(self) -> set[int]:
        """The sweeps that have any square pulse."""
        return {sweep for sizes in self._steps.values() for sweep in sizes}

    @property
    def has_other_shapes(self) -> bool:
        """Whether any sweep has a ramp, or another current that is no level."""
        return any(np.isnan(levels.values).any() for levels in self._levels.values())

    def protocols(self, marked: Sequence[Pulse]) -> Iterator[StepProtocol]:
        """The protocol of the marked pulses, or else one for each step, the most telling first."""
        if marked:
            yield self._of_marked(StepProtocol.of_times(marked))
        else:
            yield from map(self._around, sorted(self._steps, key=self._rank)[:_MOST_STEPS])

    def _rank(self, step: Span) -> tuple[float, ...]:
        sizes = np.array(list(self._steps[step].values()))
        sweep, duration = next(iter(self._steps[step])), step[1] - step[0]
        levels = self._levels[sweep]
        is_cut = step[0] <= levels.edges[0] or step[1] >= levels.edges[-1]
        is_fixed = np.ptp(sizes) <= max(_SAME_SIZE * np.abs(sizes).max(), levels.least_pa)
        is_rare = 2 * len(sizes) < max(map(len, self._steps.values()))
        follows_another = levels.at(np.array([step[0] - 1e-3]))[0] != 0
        length = round(np.log2(duration))
        return duration < _LONG_MS, is_cut, is_fixed, is_rare, follows_another, -length, step[0]

    def _sharing(self, step: Span) -> list[int]:
        """The sweeps that have the step. One that abuts another of its own size shows no edge."""
        slack = 2 * _slack(step)
        inner, outer = np.add(step, [slack, -slack]), np.add(step, [-slack, slack])
        own = self._steps[step]
        abuts = np.any([self._levels[sweep].at(outer) != 0 for sweep in own], axis=0)

        def has_it(levels: Levels) -> bool:
            first, last = levels.edges[1:-1].searchsorted(inner)
            is_held = first == last and abs(levels.values[first]) > 0
            return bool(is_held and (abuts | (levels.at(outer) == 0)).all())

        return [sweep for sweep, levels in self._levels.items() if sweep in own or has_it(levels)]

    def _table(self, sweeps: Sequence[int], step: Span) -> tuple[Floats, Floats]:
        """The edges of all of these sweeps, and the pA between them as (sweep, stretch)."""
        every = np.sort(np.concatenate([self._levels[sweep].edges for sweep in sweeps]))
        for edge in step:
            # Only where the sweeps disagree, so that a brief pulse next to the step stays.
            if (is_near := np.abs(every - edge) <= _slack(step)).sum() <= len(sweeps):
                every[is_near] = every[is_near][is_near.sum() // 2]
        groups = np.split(every, np.flatnonzero(np.diff(every) > _SAME_MS / 2) + 1)
        edges = np.array([group[len(group) // 2] for group in groups])
        middles = (edges[1:] + edges[:-1]) / 2
        return edges, np.array([self._levels[sweep].at(middles) for sweep in sweeps])

    def _around(self, step: Span) -> StepProtocol:
        """Takes the pulses that scale with the step, and those that leave it no baseline."""
        sweeps = self._sharing(step)
        edges, table = self._table(sweeps, step)
        own = int(edges.searchsorted(np.mean(step))) - 1
        is_square, scales = np.isfinite(table.sum(axis=0)), _scales(table, table[:, own])
        flowing = np.flatnonzero((table != 0).any(axis=0))
        used, free = [own], [-np.inf, np.inf]
        for k in flowing[flowing < own][::-1]:
            pause = edges[used[0]] - edges[k + 1]
            # Nobody knows for how long a pulse had lasted when the sweep began.
            is_needed = pause < _LONG_MS if k == 0 else scales[k] or pause < _RECOVERY_MS
            if not (is_needed and is_square[k]) or len(used) == limits.PULSES:
                free[0] = edges[k + 1]
                break
            used.insert(0, k)
        for k in flowing[flowing > own]:
            if not scales[k] or len(used) == limits.PULSES:
                free[1] = edges[k]
                break
            used.append(k)
        pulses = tuple(Pulse(float(edges[k]), float(edges[k + 1])) for k in used)
        amplitudes = dict(zip(sweeps, table[:, used], strict=True))
        return StepProtocol(pulses[used.index(own)].span, pulses, amplitudes, (free[0], free[1]))

    def _of_marked(self, marked: StepProtocol) -> StepProtocol:
        """Marked pulses keep their times, and take their sizes from the current."""
        step = min(self._steps, key=lambda span: np.abs(np.subtract(span, marked.step)).sum())
        sweeps = self._sharing(step)
        middles = np.array([np.mean(pulse.span) for pulse in marked.pulses])
        sizes = np.nan_to_num([self._levels[sweep].at(middles) for sweep in sweeps])
        for pulse, own in zip(marked.pulses, sizes.T, strict=True):
            if not own.any():
                raise InputError(f"{self._name!r} has no current from {pulse}", "pulses")
        edges, table = self._table(sweeps, step)
        flows = (table != 0).any(axis=0)
        ends, starts = edges[1:][flows], edges[:-1][flows]
        free = (
            ends[ends < middles[0]].max(initial=-np.inf),
            starts[starts > middles[-1]].min(initial=np.inf),
        )
        return marked._replace(amplitudes=dict(zip(sweeps, sizes, strict=True)), free=free)


def _holding_side(sweeps: Sequence[Levels]) -> int:
    """Whether the sweeps begin (0) or end (-1) at the holding current.

    That is the same in every sweep, is returned to between pulses, and is the nearer to zero.
    """
    least = max(each.least_pa for each in sweeps)

    def doubt(side: int) -> tuple[float, ...]:
        held = np.array([each.values[side] for each in sweeps])
        if np.isnan(held).mean() > 0.5:
            return (np.inf,)
        returns = [(np.abs(x.values - x.values[side]) < least).sum() > 1 for x in sweeps]
        return np.nanstd(held) > least, np.mean(returns) < 0.5, abs(np.nanmedian(held))

    return min((0, -1), key=doubt)


def _above(levels: Levels, side: int) -> Levels:
    values = levels.values - levels.values[side]
    return levels._replace(values=np.where(np.abs(values) < levels.least_pa, 0, values))


def _scales(table: Floats, sizes: Floats) -> NDArray[np.bool_]:
    """Which columns are proportional to the sizes."""
    misses = table - np.outer(sizes, sizes @ table / (sizes @ sizes))
    return np.asarray(np.abs(misses).max(axis=0) <= _SAME_SIZE * np.abs(table).max(axis=0))


def _slack(step: Span) -> float:
    return max(_SAME_MS, _SAME_SHARE * (step[1] - step[0]))


def _coincide(first: Span, second: Span) -> bool:
    return max(abs(first[0] - second[0]), abs(first[1] - second[1])) <= _slack(first)
