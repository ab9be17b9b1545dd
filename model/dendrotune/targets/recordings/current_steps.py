"""Detects the step protocol in a channel of injected current.

Each sweep is split at its change points into constant levels, which are compared across sweeps.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.targets.recordings.choices import Pulse, Span
from dendrotune.targets.recordings.recording import Channel
from dendrotune.targets.recordings.signal import Signal

LEAST_PA = 0.1
_LEAST_SHARE = 0.005
"""A change below this share of the sweep's range is none."""

_SAME_MS = 0.3
_SAME_SHARE = 0.004
"""Noise shifts an edge, so those of a long step may differ by this share of its duration."""
_CLEAR = 6
"""How large a change must be, in SDs of the noise."""
_FEWEST_BLOCKS = 24
_WIDEST_MS = 20.0
_SETTLING_MS = 0.25
"""A recorded current takes about so long to reach a new level."""
_BRIEF_MS = 10.0
_RIPPLE = 0.05
"""A level may vary by this share of the jump that led to it."""
_MOST_OVERSHOOT = 0.25
_BRIEF_NOISE = 3
"""A brief level is so much less sure than a long one."""
_SAME_SIZE = 0.05
_LONG_MS = 20.0
"""A briefer step says little about a cell's resistance, and a briefer pause is no baseline."""
_RECOVERY_MS = 200.0
"""For so long after a pulse, the cell may not be at rest."""
_MOST_STEPS = 6


class Levels(NamedTuple):
    """A piecewise constant current."""

    edges: Floats
    """In ms, from the start of the sweep to its end."""
    values: Floats
    """In pA, between the edges. A ramp or any other shape is NaN."""
    least_pa: float
    """Levels that differ by less are the same."""

    def at(self, times: Floats) -> Floats:
        return self.values[self.edges[1:-1].searchsorted(times, "right")]


def levels_of(signal: Signal) -> Levels:
    values = signal.values(0, min(signal.length, limits.AVERAGED_SAMPLES))
    if not np.isfinite(values.sum()):
        values = np.nan_to_num(values)
    least = max(LEAST_PA, _LEAST_SHARE * np.ptp(values))
    settling = max(3, round(_SETTLING_MS / signal.step_ms))
    jumps, noise = _jumps(values, least, _WIDEST_MS / signal.step_ms)
    least = max(least, _CLEAR / 2 * noise)
    most = 2 * limits.PULSES + 1
    starts: list[int] = []
    found: list[float] = []
    for first, end in list(pairwise([0, *jumps, len(values)]))[:most]:
        if end - first < settling:
            continue
        level, held = _initial_level(
            values[first:end], found[-1] if found else np.nan, least, settling
        )
        for start, each in ((first, level), (first + held, np.nan)):
            if start < end and not (found and _is_same(each, found[-1], least)):
                starts.append(start)
                found.append(each)
    if len(jumps) >= most or not found:
        starts.append(jumps[min(most, len(jumps)) - 1])
        found.append(np.nan)
    edges = signal.start_ms + signal.step_ms * np.array([0, *starts[1:], len(values)])
    return _without_ringing(edges.round(4).tolist(), found, least)


def _without_ringing(edges: list[float], values: list[float], least: float) -> Levels:
    """Merges each level that is only ringing or noise into its neighbour."""
    k = 0
    while k < len(values) and len(values) > 1:
        duration = edges[k + 1] - edges[k]
        other = k + 1 if k + 1 < len(values) else k - 1
        jump = abs(values[k] - values[k - 1]) if 0 < k < other else 0
        # The briefer the ringing, the higher it may be for the same charge.
        share = min(_MOST_OVERSHOOT, _RIPPLE * _BRIEF_MS / duration)
        noise = _BRIEF_NOISE * least if duration < _BRIEF_MS else 0
        if abs(values[other] - values[k]) < max(noise, share * jump):
            del values[k], edges[max(k, other)]
        else:
            k += 1
    return Levels(np.array(edges), np.array(values), least)


def _is_same(first: float, second: float, least: float) -> bool:
    return bool(abs(first - second) < least or (np.isnan(first) and np.isnan(second)))


def _jumps(values: Floats, least: float, widest: float) -> tuple[list[int], float]:
    """The samples at which the level jumps, and the least noise of the means at any width.

    Large jumps show between single samples, and small ones between the means of ever wider blocks.
    The noise is measured anew at each width, since it need not be white.
    """
    jumps: list[int] = []
    means, width, finest = values, 1, np.inf
    while True:
        changes = means[2:] - means[:-2]
        sizes = np.abs(changes)
        # Coarse digits may leave most changes at zero, while among few blocks many hold an edge.
        share = 0.75 if width == 1 else 0.5
        noise = _quantile(sizes, share) / NormalDist().inv_cdf((1 + share) / 2)
        finest = min(finest, noise)
        for jump in jumps:
            sizes[max(jump // width - 3, 0) : jump // width + 2] = 0
        clear = np.flatnonzero(sizes > max(_CLEAR * noise, least))
        breaks = (np.diff(clear) > 2) | np.diff(changes[clear] > 0)
        runs = np.split(clear, np.flatnonzero(breaks) + 1) if len(clear) else []
        for run in runs[: 4 * limits.PULSES]:
            at = int(run[sizes[run].argmax()])
            jumps.append(
                _jump_position(values, at * width, (at + 3) * width, means[at], means[at + 2])
            )
        if _CLEAR * noise < least:
            return sorted(set(jumps)), finest / np.sqrt(2)
        if (count := len(means) // 2) < _FEWEST_BLOCKS or 2 * width > widest:
            jumps += _small_jumps(values, means, width, sorted(jumps), finest / np.sqrt(2))
            return sorted(set(jumps)), finest / np.sqrt(2)
        means, width = (means[: 2 * count : 2] + means[1::2]) / 2, 2 * width


def _small_jumps(
    values: Floats, means: Floats, width: int, jumps: list[int], noise: float
) -> list[int]:
    """Finds small jumps, by comparing the means of all samples before and after each place."""
    found = []
    for start, end in pairwise([0, *jumps, len(values)]):
        first = start // width + 1
        inner = means[first : end // width]
        if len(inner) < 4:
            continue
        counts = np.arange(1, len(inner))
        sums = np.cumsum(inner - inner.mean())[:-1]
        scores = np.abs(sums) / np.sqrt(counts * counts[::-1] / len(inner))
        at = int(scores.argmax()) + 1
        before, after = inner[:at].mean(), inner[at:].mean()
        # A ramp or a drift is clear too, but is not flat on either side.
        scatter = np.r_[inner[:at] - before, inner[at:] - after].std()
        if scores.max() > _CLEAR * noise and abs(after - before) > 4 * scatter:
            near = (first + at - 1) * width, (first + at + 1) * width
            found.append(_jump_position(values, *near, before, after))
    return found


def _jump_position(values: Floats, first: int, end: int, before: float, after: float) -> int:
    """The least-squares position of a jump between two levels."""
    misses = (values[first:end] - (before + after) / 2) * (after - before)
    return first + 1 + int(np.cumsum(misses).argmin())


def _initial_level(values: Floats, before: float, least: float, settling: int) -> tuple[float, int]:
    """The level with which a stretch begins, and for how many samples it holds."""
    inner = values[settling:-settling]
    block = max(settling, len(inner) // 64)
    count = len(inner) // block
    if count < _FEWEST_BLOCKS // 2:
        return _quantile(values, 0.5), len(values)
    means = inner[: count * block].reshape(count, block).mean(axis=1)
    noise = _quantile(np.abs(np.diff(means, 2)), 0.5) / np.sqrt(2)
    level = _quantile(means[:5], 0.5)
    misses = np.abs(means - level)
    is_off = misses > max(least, _CLEAR * noise, np.nan_to_num(_RIPPLE * abs(level - before)))
    lasting = np.flatnonzero(is_off[2:] & is_off[1:-1] & is_off[:-2])
    if not len(lasting):
        return float(means[~is_off].mean()), len(values)
    held = int(np.flatnonzero(misses[: lasting[0]] <= 2 * noise).max(initial=0))
    return (level, settling + held * block) if held > 4 else (np.nan, len(values))


def _quantile(values: Floats, share: float) -> float:
    """A quantile of the values, estimated from at most a thousand of them."""
    some = np.sort(values[:: 1 + len(values) // 1000])
    return float(some[int(share * len(some))])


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
            yield from map(
                self._with_nearby_pulses, sorted(self._steps, key=self._rank)[:_MOST_STEPS]
            )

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

    def _sweeps_with_step(self, step: Span) -> list[int]:
        """The sweeps that contain the step, even where an equal neighbour hides an edge."""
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

    def _with_nearby_pulses(self, step: Span) -> StepProtocol:
        """Adds the pulses that scale with the step, or are too near it to leave a baseline."""
        sweeps = self._sweeps_with_step(step)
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
        """The protocol of the marked pulses, with amplitudes from the recorded current."""
        step = min(self._steps, key=lambda span: np.abs(np.subtract(span, marked.step)).sum())
        sweeps = self._sweeps_with_step(step)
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
