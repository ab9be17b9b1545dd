"""Steps trees of adaptive exponential integrate-and-fire compartments through time.

    C dV/dt = leak (rest - V) + exponential exp((V - onset) / sharpness) - w + synapses + currents
      dw/dt = adaptation_rate (adaptation_a (V - rest - adaptation_offset) - w)

Any consistent units will do. The method is Runge-Kutta of the fourth order. Its steps end at every
event, and shrink in a spike's upstroke, so no time is rounded to a grid.

Importing this module loads Numba, so only what needs spikes imports it.
"""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from dendrotune.arrays import Floats, Ints
from dendrotune.neuron.compartments import Compartments
from dendrotune.neuron.tree import Tree
from dendrotune.protocols import Protocol, Response

SHORTEST_INTERVAL = 0.1
"""No compartment fires again sooner, whatever its refractory time."""
_EXCITATION, _INHIBITION, _SOURCE, _SINK, _SPIKE = range(5)
_V, _W, _EXCITED, _INHIBITED = range(4)
_WORK_FOR_THREADS = 40_000
"""In units of time, summed over all compartments."""


class Stimuli(NamedTuple):
    """A protocol as the solver takes it. Each row is (time, site, sort, amount), by time."""

    synaptic: Floats
    others: Floats

    @classmethod
    def of(cls, protocol: Protocol, spikes: Sequence[Floats] = ()) -> "Stimuli":
        """`spikes` are forced on each compartment, where an `Observer` is at work."""
        synaptic = [
            _rows(x.times, x.site, _INHIBITION if x.weight < 0 else _EXCITATION, abs(x.weight))
            for x in protocol.trains
        ]
        others = [_rows(times, site, _SPIKE, 0) for site, times in enumerate(spikes)]
        for site, start, stop, code in protocol.steps:
            others.append(_rows((start, stop), site, _SINK if code < 0 else _SOURCE, [code, -code]))
        return cls(_by_time(synaptic), _by_time(others))


class Observer(NamedTuple):
    """Ties a simulation to a recording, so that its errors stay local, as a fit needs them.

    The compartments fire only when the stimuli say so. After each bin, a compartment's voltage
    moves by `gains` times what it differs from `voltages`. Both are (compartment, bin).
    """

    voltages: Floats
    """NaN where there is none."""
    gains: Floats


class Simulation(NamedTuple):
    voltages: Floats
    """The mean of each bin, as (neuron, compartment, bin)."""
    spikes: list[tuple[Floats, ...]]
    """The times by neuron and compartment. With an observer, the voltages at the forced spikes."""

    def response(self, neuron: int, protocol: Protocol) -> Response:
        voltages = self.voltages[neuron, list(protocol.recorded)]
        return Response(protocol.bin_centres, voltages[None], (self.spikes[neuron],))


def simulate(
    tree: Tree,
    neurons: Compartments,
    stimuli: Stimuli | Sequence[Stimuli],
    duration: float,
    bin_width: float,
    *,
    drive: Floats | None = None,
    observer: Observer | None = None,
    settling: float = 0.0,
    step_factor: float = 1.0,
) -> Simulation:
    """Simulates (neuron, compartment) records from rest, with the same stimuli or each its own.

    `drive` is a current for each bin, as (neuron or 1, compartment, bin). The neurons first run
    for the `settling` time without input. `step_factor` scales every step.
    """
    count, size = neurons.shape
    each = [stimuli] if isinstance(stimuli, Stimuli) else stimuli
    streams = [_stream([x[k] for x in each], count) for k in range(2)]
    bins, nothing = int(duration / bin_width + 1e-9), np.empty((0, 0))
    dead_time = max(SHORTEST_INTERVAL, float((neurons["refractory"] + neurons["holdoff"]).min()))
    most = len(each[0].others) if observer else int(duration / dead_time) + 2
    voltages, spikes = np.empty((count, size, bins)), np.empty((count, size, most))
    counts = np.zeros((count, size), dtype=np.int64)
    arguments: tuple[Any, ...] = (
        np.array((0, *tree.parents), dtype=np.int64),
        np.ascontiguousarray(neurons),
        *streams[0],
        *streams[1],
        np.empty((0, 0, 0)) if drive is None else np.ascontiguousarray(drive, dtype=float),
        *(map(np.ascontiguousarray, observer) if observer else (nothing, nothing)),
        *map(float, (duration, bin_width, settling, step_factor)),
        voltages,
        spikes,
        counts,
    )
    threads = min(count, os.cpu_count() or 1) if count * size * duration > _WORK_FOR_THREADS else 1
    if threads == 1:
        _run(0, 1, *arguments)
    else:
        list(_pool(os.getpid()).map(lambda k: _run(k, threads, *arguments), range(threads)))
    times = [
        tuple(spikes[row, site, :found].copy() for site, found in enumerate(own))
        for row, own in enumerate(counts.tolist())
    ]
    return Simulation(voltages, times)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork loses the threads."""
    return ThreadPoolExecutor(os.cpu_count())


def _rows(times: Any, site: int, sort: int, amount: Any) -> Floats:
    rows = np.empty((len(times), 4))
    rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] = times, site, sort, amount
    return rows


def _by_time(parts: list[Floats]) -> Floats:
    rows = np.concatenate([*parts, np.full((1, 4), np.inf)])
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _stream(parts: list[Floats], neurons: int) -> tuple[Floats, Ints]:
    """The events of all neurons, and where those of each begin."""
    starts = np.cumsum([0, *map(len, parts[:-1])], dtype=np.int64)
    return np.concatenate(parts), np.resize(starts, neurons)


_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp"})


@_compiled
def _run(
    first: int,
    stride: int,
    parents: Ints,
    neurons: Any,
    synaptic: Floats,
    first_synaptic: Ints,
    others: Floats,
    first_other: Ints,
    drive: Floats,
    observed: Floats,
    gains: Floats,
    duration: float,
    bin_width: float,
    settling: float,
    step_factor: float,
    voltages: Floats,
    spikes: Floats,
    counts: Ints,
) -> None:
    size, bins, is_observed = len(parents), voltages.shape[2], len(observed) > 0
    state, trial, slopes = np.empty((size, 4)), np.empty((size, 4)), np.empty((4, size, 4))
    current, area, cap = np.empty(size), np.empty(size), np.empty(size)
    reset_end, dead_end = np.empty(size), np.empty(size)
    for row in range(first, len(neurons), stride):
        cells = neurons[row]
        longest = step_factor * _longest_step(parents, cells)
        next_synaptic, next_other, latency = first_synaptic[row], first_other[row], cells[0].latency
        t, bin_ = -settling, -1
        for i in range(size):
            state[i, :], current[i], area[i] = 0.0, 0.0, 0.0
            state[i, _V], cap[i] = cells[i].rest, cells[i].threshold + cells[i].sharpness
            reset_end[i] = dead_end[i] = -math.inf
        while True:
            if t >= (bin_ + 1) * bin_width:
                for i in range(size):
                    if 0 <= bin_ < bins:
                        voltages[row, i, bin_] = mean = area[i] / bin_width
                        if is_observed and gains[i, bin_] > 0:
                            state[i, _V] += gains[i, bin_] * (observed[i, bin_] - mean)
                        if len(drive):
                            current[i] -= drive[row % len(drive), i, bin_]
                    if bin_ + 1 < bins and len(drive):
                        current[i] += drive[row % len(drive), i, bin_ + 1]
                    if is_observed:
                        # The exponential must not run ahead of the recording.
                        cap[i] = cells[i].threshold
                        if bin_ + 1 < bins and observed[i, bin_ + 1] + cells[i].sharpness < cap[i]:
                            cap[i] = observed[i, bin_ + 1] + cells[i].sharpness
                    area[i] = 0.0
                bin_ += 1
            if t >= duration or (bin_ >= bins and t >= duration - 1e-6):
                break

            while synaptic[next_synaptic, 0] + latency <= t:
                i, amount = int(synaptic[next_synaptic, 1]), synaptic[next_synaptic, 3]
                if synaptic[next_synaptic, 2] == _EXCITATION:
                    state[i, _EXCITED] += amount * cells[i].excitation_gain
                else:
                    state[i, _INHIBITED] += amount * cells[i].inhibition_gain
                next_synaptic += 1
            while others[next_other, 0] <= t:
                i, sort = int(others[next_other, 1]), others[next_other, 2]
                if sort == _SPIKE:
                    spikes[row, i, counts[row, i]] = state[i, _V]
                    counts[row, i] += 1
                    if cells[i].exponential > 0:
                        state[i, _V] = cells[i].threshold
                    _fire(cells[i], state, reset_end, dead_end, i, t)
                else:
                    gain = cells[i].source_gain if sort == _SOURCE else cells[i].sink_gain
                    current[i] += others[next_other, 3] * gain
                next_other += 1

            end = min(t + longest, (bin_ + 1) * bin_width, others[next_other, 0])
            end = min(end, synaptic[next_synaptic, 0] + latency)
            if bin_ >= bins:
                end = min(end, duration)
            for i in range(size):
                cell = cells[i]
                if not is_observed and t >= dead_end[i] and state[i, _V] >= cell.threshold:
                    if t >= 0:
                        spikes[row, i, counts[row, i]] = t
                        counts[row, i] += 1
                    _fire(cell, state, reset_end, dead_end, i, t)
                if t < reset_end[i]:
                    end = min(end, reset_end[i])
                    if cell.reset_tau > 0:
                        end = min(end, t + step_factor * max(cell.reset_tau, 0.02))
                elif t < dead_end[i]:
                    end = min(end, dead_end[i])

            _slopes(parents, cells, state, current, cap, reset_end, dead_end, t, slopes[0])
            for i in range(size):
                cell, rise = cells[i], slopes[0, i, _V]
                if cell.exponential > 0 and rise > 0 and t >= dead_end[i] and state[i, _V] < cap[i]:
                    free = max(cell.onset - 2 * cell.sharpness - state[i, _V], 0.0)
                    end = min(end, t + (free + 0.6 * step_factor * cell.sharpness) / rise)

            h, firing = max(end - t, 1e-9), -1
            for attempt in range(2):
                for stage in range(1, 4):
                    ahead = h if stage == 3 else h / 2
                    for i in range(size):
                        for k in range(4):
                            trial[i, k] = state[i, k] + ahead * slopes[stage - 1, i, k]
                    _slopes(
                        parents, cells, trial, current, cap, reset_end, dead_end, t, slopes[stage]
                    )
                for i in range(size):
                    for k in range(4):
                        middle = slopes[1, i, k] + slopes[2, i, k]
                        total = slopes[0, i, k] + 2 * middle + slopes[3, i, k]
                        trial[i, k] = state[i, k] + h / 6 * total
                if attempt or is_observed:
                    break
                soonest = h
                for i in range(size):
                    if t >= dead_end[i] and trial[i, _V] > cells[i].threshold:
                        way, rise = cells[i].threshold - state[i, _V], slopes[0, i, _V]
                        bend = (trial[i, _V] - state[i, _V] - rise * h) / (h * h)
                        root = math.sqrt(max(rise * rise + 4 * bend * way, 0.0))
                        crossing = 2 * way / (rise + root)
                        if crossing < soonest:
                            soonest, firing = crossing, i
                if firing < 0:
                    break
                h, end = soonest, t + soonest

            for i in range(size):
                early = slopes[0, i, _V] + slopes[1, i, _V] + slopes[2, i, _V]
                area[i] += h * (state[i, _V] + h / 6 * early)
                for k in range(4):
                    state[i, k] = trial[i, k]
                if is_observed and cells[i].exponential > 0 and t >= dead_end[i]:
                    state[i, _V] = min(state[i, _V], cells[i].threshold)
            if firing >= 0:
                state[firing, _V] = cells[firing].threshold
            t = max(end, t + 1e-9)


@njit(inline="always")
def _fire(cell: Any, state: Floats, reset_end: Floats, dead_end: Floats, i: int, t: float) -> None:
    reset_end[i] = t + cell.refractory
    dead_end[i] = t + max(cell.refractory + cell.holdoff, SHORTEST_INTERVAL)
    state[i, _W] += cell.adaptation_b
    if cell.reset_tau <= 0:
        state[i, _V] = cell.reset


@njit(inline="always")
def _slopes(
    parents: Ints,
    cells: Any,
    state: Floats,
    current: Floats,
    cap: Floats,
    reset_end: Floats,
    dead_end: Floats,
    t: float,
    slopes: Floats,
) -> None:
    for i in range(len(parents)):
        slopes[i, _V] = current[i] + state[i, _EXCITED] - state[i, _INHIBITED] - state[i, _W]
    for i in range(1, len(parents)):
        flow = cells[i].coupling * (state[parents[i], _V] - state[i, _V])
        slopes[i, _V] += flow
        slopes[parents[i], _V] -= flow
    for i in range(len(parents)):
        cell, v = cells[i], state[i, _V]
        away = v - cell.rest
        if t >= reset_end[i]:
            total = slopes[i, _V] - cell.leak * away / math.sqrt(1 + cell.saturation * away * away)
            if cell.exponential > 0 and t >= dead_end[i]:
                total += cell.exponential * math.exp((min(v, cap[i]) - cell.onset) / cell.sharpness)
            slopes[i, _V] = total / cell.capacitance
        elif cell.reset_tau > 0:
            pull = (cell.reset - v) / max(cell.reset_tau, 0.02)
            slopes[i, _V] = slopes[i, _V] / cell.capacitance + pull
        else:
            slopes[i, _V] = 0.0
        wanted = cell.adaptation_a * (away - cell.adaptation_offset)
        slopes[i, _W] = cell.adaptation_rate * (wanted - state[i, _W])
        slopes[i, _EXCITED] = -cell.synapse * state[i, _EXCITED]
        slopes[i, _INHIBITED] = -cell.inhibition * state[i, _INHIBITED]


@_compiled
def _longest_step(parents: Ints, cells: Any) -> float:
    """Short enough to follow the synapses and the leaks, and to be stable with the couplings."""
    coupled, fastest = np.zeros(len(parents)), 1e-9
    for i in range(1, len(parents)):
        coupled[i] += cells[i].coupling
        coupled[parents[i]] += cells[i].coupling
    for i in range(len(parents)):
        cell = cells[i]
        own = max(cell.synapse, cell.inhibition, cell.adaptation_rate)
        fastest = max(fastest, 2 * own, (4 * cell.leak + coupled[i]) / cell.capacitance)
    return 1 / fastest
