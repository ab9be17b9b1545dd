"""Steps trees of adaptive exponential integrate-and-fire compartments through time.

    C dV/dt = leak (rest - V) + exponential exp((V - onset) / sharpness) - w + synapses + currents
      dw/dt = adaptation_rate (adaptation_a (V - rest - adaptation_offset) - w)

Any consistent units will do. The method is Runge-Kutta of the fourth order. Its steps end at every
event, and shrink in a spike's upstroke, so no time is rounded to a grid. The synaptic currents
decay exactly. A block of neurons steps together, one in each lane of the processor's vectors. Each
has its own time and step, and they meet at the end of every bin, so none affects another's result.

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
from dendrotune.neuron.compartments import DEFAULTS, Compartments, compartments
from dendrotune.neuron.tree import Tree
from dendrotune.protocols import Protocol, Response
from dendrotune.simulators.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Records,
    allocate,
    anywhere,
    exp,
    greater,
    inlined,
    lesser,
    one_lane,
    records,
    sqrt,
    where,
)

SHORTEST_INTERVAL = 0.1
"""No compartment fires again sooner, whatever its refractory time."""
_EXCITATION, _INHIBITION, _SOURCE, _SINK, _SPIKE = range(5)
_TIME, _SITE, _SORT, _AMOUNT = range(4)
_QUICKEST, _QUICKEST_RESET, _SHORTEST_STEP = 1e-3, 0.02, 1e-9
_FIELDS = (
    *DEFAULTS,
    *("elastance", "steepness", "reset_rate"),  # reciprocals
    *("v", "w", "excited", "inhibited", "current", "drive", "reset_end", "dead_end"),
    "ceiling",
    *("area", "cap"),  # the integral of v over the bin; the v at which the exponential levels off
    *("leak_now", "exponential_now", "elastance_now", "pull_now"),  # as the reset leaves them
    *("trial_v", "trial_w", "inflow", "dv", "dw", "first_dv", "first_dw", "sum_dv", "sum_dw"),
    *("excited_decay", "inhibited_decay", "input", "mean", "crossing"),
    *("t", "longest", "next_event", "next_synaptic", "next_other"),  # only the root's count
)
_WORK_FOR_THREADS = 200_000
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


class _Job(NamedTuple):
    """What the compiled code reads, beside the neurons, and where it writes."""

    parents: Ints
    synaptic: Floats
    others: Floats
    drive: Floats
    observed: Floats
    gains: Floats
    duration: float
    bin_width: float
    step_factor: float
    voltages: Floats
    spikes: Floats
    counts: Ints


def simulate(
    tree: Tree,
    neurons: Compartments,
    stimuli: Stimuli | Sequence[Stimuli],
    duration: float,
    bin_width: float,
    *,
    drive: Floats | None = None,
    observer: Observer | None = None,
    ceilings: Floats | None = None,
    settling: float = 0.0,
    step_factor: float = 1.0,
) -> Simulation:
    """Simulates (neuron, compartment) records from rest, with the same stimuli or each its own.

    `drive` is a current for each bin, as (neuron or 1, compartment, bin). The neurons first run
    for the `settling` time without input. `step_factor` scales every step. With an observer, each
    exponential levels off at its voltage in `ceilings`, or else at the threshold.

    A neuron with NaN among its values, or a time constant below 0.001, is refused. With an
    observer its results are NaN instead, since a fit may try any values.
    """
    count, size = neurons.shape
    each = [stimuli] if isinstance(stimuli, Stimuli) else stimuli
    if not (bin_width > 0 and step_factor > 0 and duration >= 0 and 0 <= duration + settling < 1e7):
        raise ValueError("Bins and steps must be positive, and the duration from 0 to 10,000,000.")
    if size != tree.size or len(each) not in (1, count):
        raise ValueError("The neurons, their tree and their stimuli differ in size.")
    shape = size, int(duration / bin_width + 1e-9)
    if any(x.shape != shape for x in observer or ()) or (
        drive is not None and drive.shape not in ((1, *shape), (count, *shape))
    ):
        raise ValueError(f"A drive or an observer needs {size} compartments of {shape[1]} bins.")
    parents = np.array((0, *tree.parents), dtype=np.int64)
    longest = _longest_steps(parents, neurons, step_factor)
    if (unsolvable := np.isnan(longest)).any():
        if not observer:
            raise ValueError(
                "This neuron cannot be simulated: one of its values is not a number, "
                f"or a time constant is shorter than {_QUICKEST}."
            )
        neurons, longest[unsolvable] = neurons.copy(), bin_width
        neurons[unsolvable] = compartments(size)

    synaptic, first_synaptic = _stream([x.synaptic for x in each], count, size)
    others, first_other = _stream([x.others for x in each], count, size)
    most = max(len(x.others) for x in each) + (0 if observer else _most_spikes(neurons, duration))
    nothing = np.empty((0, 0))
    observed, gains = (np.ascontiguousarray(x, float) for x in observer or (nothing, nothing))
    job = _Job(
        parents,
        synaptic,
        others,
        np.ascontiguousarray(np.empty((0, 0, 0)) if drive is None else drive, float),
        observed,
        gains,
        float(duration),
        float(bin_width),
        float(step_factor),
        np.empty((count, *shape)),
        np.empty((count, size, most)),
        np.zeros((count, size), dtype=np.int64),
    )
    blocks = _blocks(
        neurons,
        -settling,
        ceiling=neurons["threshold"] if ceilings is None else ceilings,
        longest=longest,
        next_synaptic=first_synaptic,
        next_other=first_other,
    )
    is_long = len(blocks) > 1 and count * size * duration > _WORK_FOR_THREADS
    spread: Any = _pool(os.getpid()).map if is_long else map
    list(spread(lambda k: _run(blocks[k], k * WIDTH, job), range(len(blocks))))
    job.voltages[unsolvable] = job.spikes[unsolvable] = np.nan
    times = [
        tuple(job.spikes[row, site, :found].copy() for site, found in enumerate(own))
        for row, own in enumerate(job.counts.tolist())
    ]
    return Simulation(job.voltages, times)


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


def _stream(parts: list[Floats], neurons: int, size: int) -> tuple[Floats, Ints]:
    """The events of all neurons, and where those of each begin."""
    rows, ends = np.concatenate(parts), np.cumsum([len(x) for x in parts])
    sites = rows[rows[:, _TIME] != np.inf, _SITE]
    if (rows[ends - 1, _TIME] != np.inf).any() or not ((sites >= 0) & (sites < size)).all():
        raise ValueError("A stimulus has no time, or goes to a compartment that does not exist.")
    return rows, np.resize(np.r_[0, ends[:-1]], neurons)


def _most_spikes(neurons: Compartments, duration: float) -> int:
    dead_times = (neurons["refractory"] + neurons["holdoff"])[neurons["threshold"] < np.inf]
    return int(duration / max(dead_times.min(initial=np.inf), SHORTEST_INTERVAL)) + 2


@np.errstate(all="ignore")
def _longest_steps(parents: Ints, neurons: Compartments, step_factor: float) -> Floats:
    """Short enough to follow the synapses and the leaks, and to be stable with the couplings.

    It is NaN for a neuron that cannot be solved.
    """
    links, capacitance = np.abs(neurons["coupling"]), neurons["capacitance"]
    coupled = np.zeros(neurons.shape)
    for child, parent in enumerate(parents[1:], 1):
        coupled[:, [child, parent]] += links[:, child, None]
    leak, coupled = np.abs(neurons["leak"] / capacitance), coupled / capacitance
    ringing = np.sqrt(np.abs(neurons["adaptation_a"] * neurons["adaptation_rate"] / capacitance))
    rates = [neurons["synapse"], neurons["inhibition"], neurons["adaptation_rate"], ringing]
    own = np.max(rates, axis=0)
    fastest = np.maximum(2 * own, 4 * leak + coupled).max(axis=1, initial=1e-9)
    # No mode is quicker than this (Gershgorin), and the method is stable up to 2.78.
    stable = 2.5 / np.maximum(own, leak + 2 * coupled).max(axis=1)
    values = np.ascontiguousarray(neurons).view(float)
    is_sound = (capacitance > 0) & ((neurons["sharpness"] > 0) | (neurons["exponential"] == 0))
    is_solvable = is_sound.all(axis=1) & ~np.isnan(values).any(axis=1) & (fastest < 1 / _QUICKEST)
    return np.where(is_solvable, np.minimum(step_factor / fastest, stable), np.nan)


def _blocks(neurons: Compartments, start: float, **of_each: Any) -> Any:
    """The neurons at rest, as (block, compartment) records with a lane for each."""
    count, size = neurons.shape
    blocks = allocate(_FIELDS, -(-count // WIDTH), size)
    places = np.arange(len(blocks) * WIDTH).reshape(-1, WIDTH)
    rows = places.clip(max=count - 1)
    by_lane = neurons[rows].swapaxes(1, 2)
    for name in DEFAULTS:
        blocks[name] = by_lane[name]
    for name, values in of_each.items():
        blocks[name] = values.reshape(count, -1)[rows].swapaxes(1, 2)
    # A spare lane is past the end, so it never steps.
    blocks["t"] = np.where(places < count, start, np.inf)[:, None]
    blocks["v"], blocks["cap"] = blocks["rest"], blocks["threshold"] + blocks["sharpness"]
    blocks["reset_end"] = blocks["dead_end"] = blocks["next_event"] = -np.inf
    blocks["elastance"] = 1 / blocks["capacitance"]
    blocks["steepness"] = 1 / blocks["sharpness"].clip(1e-9)
    blocks["reset_rate"] = (blocks["reset_tau"] > 0) / blocks["reset_tau"].clip(_QUICKEST_RESET)
    return blocks


@njit(cache=True, nogil=True, error_model="numpy")
def _run(block: Any, first: int, job: _Job) -> None:
    """Simulates one block, whose lanes are the neurons from `first` on."""
    cells, bins = records(block), job.voltages.shape[2]
    # Bin -1 is the settling, and the one after the last is what remains of the duration.
    for bin_ in range(-1, bins + 1):
        if bin_ >= 0:
            _open_bin(cells, first, job, bin_)
        until = min((bin_ + 1) * job.bin_width, job.duration)
        while anywhere(cells.t < until):
            _step(cells, first, job, until)
        if 0 <= bin_ < bins:
            _close_bin(cells, first, job, bin_)


@inlined
def _used_lanes(first: int, job: _Job) -> range:
    return range(min(WIDTH, len(job.counts) - first))


@inlined
def _open_bin(cells: Records, first: int, job: _Job, bin_: int) -> None:
    is_whole = bin_ < job.voltages.shape[2]
    for i in range(len(job.parents)):
        cell = cells[i]
        cell.area = 0.0
        if len(job.drive):
            for lane in _used_lanes(first, job):
                row = min(first + lane, len(job.drive) - 1)
                one_lane(cell, lane).drive = job.drive[row, i, bin_] if is_whole else 0.0
        if len(job.observed) and is_whole:
            # The exponential must not run ahead of the recording.
            cell.cap = lesser(job.observed[i, bin_] + cell.sharpness, cell.ceiling)


@inlined
def _close_bin(cells: Records, first: int, job: _Job, bin_: int) -> None:
    for i in range(len(job.parents)):
        cell = cells[i]
        cell.mean = cell.area * (1 / job.bin_width)
        if len(job.observed) and job.gains[i, bin_] > 0:
            cell.v += job.gains[i, bin_] * (job.observed[i, bin_] - cell.mean)
        for lane in _used_lanes(first, job):
            job.voltages[first + lane, i, bin_] = one_lane(cell, lane).mean


@inlined
def _step(cells: Records, first: int, job: _Job, until: float) -> None:
    """Takes each neuron that has not reached `until` one step further."""
    t, size, is_free = cells.t, len(job.parents), len(job.observed) == 0
    running = t < until
    if anywhere(running & (cells.next_event <= t)):
        for lane in _used_lanes(first, job):
            own = one_lane(cells, lane)
            if own.next_event <= own.t < until:
                _deliver(own, first + lane, job)
    end = lesser(lesser(t + cells.longest, cells.next_event), until)
    for i in range(size):
        cell = cells[i]
        if is_free and anywhere(running & (t >= cell.dead_end) & (cell.v >= cell.threshold)):
            for lane in _used_lanes(first, job):
                own, now = one_lane(cell, lane), one_lane(cells, lane).t
                if own.dead_end <= now < until and own.v >= own.threshold:
                    _fire(own, now, now, first + lane, i, job)
        end = lesser(_enter_phase(cell, t, cells.longest, job.step_factor), end)
    _slopes(cells, job.parents)
    for i in range(size):
        cell = cells[i]
        cell.first_dv, cell.first_dw = cell.dv, cell.dw
        if anywhere(cell.exponential_now > 0):
            end = lesser(t + _upstroke_step(cell, job.step_factor), end)
    end = where(running, greater(end, t + _SHORTEST_STEP), t)
    h = where(running, end - t, 0.0)
    for is_retaken in (False, True):
        _runge_kutta(cells, job.parents, h)
        if is_retaken or not is_free:
            break
        sooner = _first_crossing(cells, size, t, h)
        if not anywhere(sooner < h):
            break
        end, h = where(sooner < h, t + sooner, end), sooner
    for i in range(size):
        _accept(cells[i], h, running, is_free)
    cells.t = end


@inlined
def _deliver(cells: Records, row: int, job: _Job) -> None:
    """Gives one neuron the events that are due."""
    t, k = cells.t, int(cells.next_synaptic)
    while job.synaptic[k, _TIME] + cells.latency <= t:
        cell, amount = cells[int(job.synaptic[k, _SITE])], job.synaptic[k, _AMOUNT]
        if job.synaptic[k, _SORT] == _EXCITATION:
            cell.excited += amount * cell.excitation_gain
        else:
            cell.inhibited += amount * cell.inhibition_gain
        k += 1
    other = int(cells.next_other)
    while job.others[other, _TIME] <= t:
        i, sort = int(job.others[other, _SITE]), job.others[other, _SORT]
        cell = cells[i]
        if sort == _SPIKE:
            before = cell.v
            if cell.exponential > 0:
                cell.v = cell.threshold
            _fire(cell, t, before, row, i, job)
        else:
            gain = cell.source_gain if sort == _SOURCE else cell.sink_gain
            cell.current += job.others[other, _AMOUNT] * gain
        other += 1
    cells.next_synaptic, cells.next_other = float(k), float(other)
    cells.next_event = min(job.synaptic[k, _TIME] + cells.latency, job.others[other, _TIME])


@inlined
def _fire(cell: Records, t: float, noted: float, row: int, i: int, job: _Job) -> None:
    if (t >= 0 or len(job.observed)) and job.counts[row, i] < job.spikes.shape[2]:
        job.spikes[row, i, job.counts[row, i]] = noted
        job.counts[row, i] += 1
    cell.reset_end = t + cell.refractory
    cell.dead_end = t + max(cell.refractory + cell.holdoff, SHORTEST_INTERVAL)
    cell.w += cell.adaptation_b
    if cell.reset_tau <= 0:
        cell.v = cell.reset


@inlined
def _enter_phase(cell: Records, t: Lanes, longest: Lanes, step_factor: float) -> Lanes:
    """Prepares a step in the reset, the hold-off or neither, and says when it must end."""
    resetting, dead = t < cell.reset_end, t < cell.dead_end
    cell.leak_now = where(resetting, 0.0, cell.leak)
    cell.pull_now = where(resetting, cell.reset_rate, 0.0)
    cell.elastance_now = where(resetting & (cell.reset_tau <= 0), 0.0, cell.elastance)
    cell.exponential_now = where(dead, 0.0, cell.exponential)
    cell.trial_v, cell.trial_w, cell.crossing = cell.v, cell.w, math.inf
    cell.input = cell.current + cell.drive + cell.excited - cell.inhibited
    end = where(resetting, cell.reset_end, where(dead, cell.dead_end, math.inf))
    if anywhere(cell.pull_now > 0):
        step = longest / (1 + longest * cell.pull_now * (1 / min(step_factor, 1.0)))
        end = where(cell.pull_now > 0, lesser(t + step, end), end)
    return end


@inlined
def _upstroke_step(cell: Records, step_factor: float) -> Lanes:
    """Once the exponential counts, a step moves the voltage by a part of the sharpness."""
    way = greater(cell.onset - 2 * cell.sharpness - cell.v, 0.0)
    top = lesser(cell.onset + 40 * cell.sharpness, cell.cap)  # an end even without a threshold
    is_rising = (cell.exponential_now > 0) & (cell.dv > 0) & (cell.v < top)
    return where(is_rising, (way + 0.6 * step_factor * cell.sharpness) / cell.dv, math.inf)


@inlined
def _slopes(cells: Records, parents: Ints) -> None:
    """Sets `dv` and `dw` for the trial state."""
    for i in range(len(parents)):
        cells[i].inflow = cells[i].input - cells[i].trial_w
    for i in range(1, len(parents)):
        cell, parent = cells[i], cells[parents[i]]
        flow = cell.coupling * (parent.trial_v - cell.trial_v)
        cell.inflow += flow
        parent.inflow -= flow
    for i in range(len(parents)):
        cell = cells[i]
        v = cell.trial_v
        away = felt = v - cell.rest
        if anywhere(cell.saturation > 0):
            felt = away / sqrt(1 + cell.saturation * away * away)
        total = cell.inflow - cell.leak_now * felt
        if anywhere(cell.exponential_now > 0):
            total += cell.exponential_now * exp((lesser(v, cell.cap) - cell.onset) * cell.steepness)
        cell.dv = total * cell.elastance_now + cell.pull_now * (cell.reset - v)
        wanted = cell.adaptation_a * (away - cell.adaptation_offset)
        cell.dw = cell.adaptation_rate * (wanted - cell.trial_w)


@inlined
def _runge_kutta(cells: Records, parents: Ints, h: Lanes) -> None:
    """From the first slopes to the trial state after `h`, and the `mean` voltage on the way."""
    for i in range(len(parents)):
        cell = cells[i]
        cell.excited_decay = exp(-0.5 * h * cell.synapse)
        cell.inhibited_decay = exp(-0.5 * h * cell.inhibition)
        cell.dv = cell.sum_dv = cell.first_dv
        cell.dw = cell.sum_dw = cell.first_dw
    for stage in range(3):
        ahead = h * (1.0 if stage == 2 else 0.5)
        for i in range(len(parents)):
            cell = cells[i]
            excited = cell.excited * cell.excited_decay
            inhibited = cell.inhibited * cell.inhibited_decay
            if stage > 0:
                cell.sum_dv += 2 * cell.dv
                cell.sum_dw += 2 * cell.dw
            if stage == 2:
                excited, inhibited = excited * cell.excited_decay, inhibited * cell.inhibited_decay
            cell.input = cell.current + cell.drive + excited - inhibited
            cell.trial_v, cell.trial_w = cell.v + ahead * cell.dv, cell.w + ahead * cell.dw
        _slopes(cells, parents)
    sixth = h * (1 / 6)
    for i in range(len(parents)):
        cell = cells[i]
        cell.mean = cell.v + 0.5 * sixth * (cell.sum_dv + cell.first_dv)
        cell.trial_v = cell.v + sixth * (cell.sum_dv + cell.dv)
        cell.trial_w = cell.w + sixth * (cell.sum_dw + cell.dw)


@inlined
def _first_crossing(cells: Records, size: int, t: Lanes, h: Lanes) -> Lanes:
    """The step that ends where a compartment first reaches its threshold, or else `h`."""
    soonest = h
    for i in range(size):
        cell = cells[i]
        crosses = (h > 0) & (t >= cell.dead_end) & (cell.trial_v > cell.threshold)
        if anywhere(crosses):
            way, rise = cell.threshold - cell.v, cell.first_dv
            bend = (cell.trial_v - cell.v - rise * h) / (h * h)
            root = sqrt(greater(rise * rise + 4 * bend * way, 0.0))
            s = greater(2 * way / (rise + root), 0.0)
            # One Newton step leads from that parabola to the cubic which has the last slope too.
            twist = (cell.dv - rise - 2 * bend * h) / (h * h)
            better = s - twist * s * s * (s - h) / (root + twist * s * (3 * s - 2 * h))
            s = where((better > 0) & (better < h), better, lesser(s, h))
            cell.crossing = where(crosses, s, math.inf)
            soonest = lesser(cell.crossing, soonest)
    return soonest


@inlined
def _accept(cell: Records, h: Lanes, running: Mask, is_free: bool) -> None:
    if is_free:
        v = where(running & (cell.crossing <= h), cell.threshold, cell.trial_v)
    else:
        is_over = running & (cell.exponential_now > 0) & (cell.trial_v > cell.threshold)
        v = where(is_over, cell.threshold, cell.trial_v)
    cell.v, cell.w = v, cell.trial_w
    cell.area += h * cell.mean
    cell.excited = _decayed(cell.excited, cell.excited_decay)
    cell.inhibited = _decayed(cell.inhibited, cell.inhibited_decay)


@inlined
def _decayed(current: Lanes, by_half_step: Lanes) -> Lanes:
    """What is negligible becomes zero, since many processors are slow with denormal numbers."""
    left = current * by_half_step * by_half_step
    return where(left * left < 1e-100, 0.0, left)
