"""The spike sources and currents that BrainScaleS-2 can give a neuron. Times are in µs."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

import numpy as np

from dendrotune.errors import InputError
from dendrotune.hardware.floorplan import CIRCUITS_PER_ROW
from dendrotune.hardware.placement import Configuration, Placement
from dendrotune.protocols import Protocol, SpikeTrain

# How many spike sources each compartment can have, by the rules of grenade's greedy router.
#
# A row of circuits has four buses of 32 synapse drivers, and a driver feeds two rows of synapses.
# Sources are dealt out in order, in groups that share drivers. A group needs a row of synapses for
# each source of the compartment that it serves most. A row either excites or inhibits, so the two
# kinds are counted apart.

_BUSES, _DRIVERS_PER_BUS, _ROWS_PER_DRIVER = 4, 32, 2
_SOURCES_PER_GROUP = 64


class Synapse(NamedTuple):
    """The destination of one spike source."""

    circuit: int
    is_inhibitory: bool = False


def can_route(synapses: list[Synapse]) -> bool:
    """Whether the router can place sources with these destinations, in this order."""
    return all(_fits([x for x in synapses if x.circuit // CIRCUITS_PER_ROW == i]) for i in (0, 1))


def room_for(wanted: Synapse, taken: list[Synapse]) -> int:
    """How many more sources can end there, after these."""
    counts = range(1, _BUSES * _DRIVERS_PER_BUS * _ROWS_PER_DRIVER + 1)
    return bisect_left(counts, True, key=lambda count: not can_route(taken + [wanted] * count))


def most_sources_for(placement: Placement) -> int:
    """The most spike sources that each input of this neuron can have.

    Each row has synapses of its own, so the one with more inputs sets the limit.
    """
    inputs = Counter(circuit // CIRCUITS_PER_ROW for circuit in placement.active)
    return min(map(most_sources, inputs.values()))


@cache
def most_sources(compartments: int) -> int:
    """Any number up to this one can be routed to so many compartments of one row at once."""
    for sources in range(1, _SOURCES_PER_GROUP + 1):
        if not _fits([x for x in map(Synapse, range(compartments)) for _ in range(sources)]):
            return sources - 1
    return _SOURCES_PER_GROUP


def fits_firing(circuits: list[int], sources: int, further: int = 1) -> bool:
    """Whether these circuits can each have the synapses of a compartment of a neuron that fires.

    Those are so many of each sign, and then `further` ones of each.
    """
    groups = [(count, inhibits) for count in (sources, further) for inhibits in (False, True)]
    return can_route([Synapse(x, sign) for n, sign in groups for x in circuits for _ in range(n)])


def sources_for_firing(compartments: int, has_trials: bool = False) -> int:
    """The default for a neuron that fires, which can be routed however its compartments lie.

    Eight hold twice the largest weight of a barrage. Each spike of each source is an event on the
    link to the chip, so larger neurons get fewer. In a dendrite's trials, single inputs must reach
    the threshold, which takes twice as many.
    """
    return max(2, min(16 if has_trials else 8, 64 // max(compartments, 1)))


def _fits(targets: list[Synapse]) -> bool:
    for _ in range(_BUSES):
        free, is_full = _DRIVERS_PER_BUS, False
        while targets and not is_full:
            group = targets[:_SOURCES_PER_GROUP]
            while _drivers(group) > free:
                group, is_full = group[:-1], True
            free, targets = free - _drivers(group), targets[len(group) :]
    return not targets


def _drivers(group: list[Synapse]) -> int:
    rows = {False: 0, True: 0}
    for synapse, count in Counter(group).items():
        rows[synapse.is_inhibitory] = max(rows[synapse.is_inhibitory], count)
    return -(-sum(rows.values()) // _ROWS_PER_DRIVER)


_Weight = TypeVar("_Weight", int, float)
_HIGHEST_WEIGHT = 63
_TICKS_PER_US = 125
_EVENTS_PER_US, _LONGEST_QUEUE_US = 125, 2.0
"""Assumed: the link to the chip takes one source's spike in each tick."""
_REWEIGHTING_US, _MOST_REWEIGHTS = 0.08, 200
"""Each change of a weight begins a snippet, between two spikes that are at least this far apart."""


class Sources(NamedTuple):
    """Spike sources that fire together into one compartment."""

    site: int
    weights: list[int]
    times: list[float]


class Reweight(NamedTuple):
    """New weights for some sources within a run."""

    input: int
    """The compartment for `tuned` sources. The `added` ones count on from the last compartment."""
    at: float
    weights: list[int]


FRACTION_SOURCES = 4
"""Among copies, these fire with a half, a quarter, an eighth and a sixteenth of an input's spikes.

A weight of 0 or 1 from each gives every copy the fraction that its own mean weight needs.
"""


@dataclass(frozen=True)
class Stimuli:
    """A protocol in the chip's terms."""

    tuned: list[Sources]
    """What goes through the synapses of the tuning: at most one for each compartment."""
    added: list[Sources]
    """What needs synapses of its own. Sources with no positive weight inhibit."""
    currents: dict[int, Configuration]
    """The setting of each current source that is used, by circuit."""
    pulses: list[tuple[int, float, float]]
    """A circuit, and from when to when its current is on."""
    reweights: list[Reweight] = field(default_factory=list)
    inhibit: list[bool] | None = None
    """For each of the `added`, where its weights may not show that."""

    @property
    def added_synapses(self) -> list[tuple[int, int, bool]]:
        """For each of the `added`: its compartment, its sources, and whether they inhibit."""
        signs = self.inhibit or [max(each.weights) <= 0 for each in self.added]
        return [(x.site, len(x.weights), y) for x, y in zip(self.added, signs, strict=True)]

    @classmethod
    def of_a_copy(cls, protocol: Protocol, placement: Placement, sources: int) -> "Stimuli":
        """For one of several neurons that fire. Their weights may be fractions, and may differ.

        The sources and their times do not depend on the weights, so all copies can share them.
        """
        size, found, reweights = len(placement.active), list[Sources](), list[Reweight]()
        groups = list(product((None, *range(FRACTION_SOURCES)), (1, -1), range(size)))
        for bit, sign, site in groups:
            own = (x for x in protocol.trains if x.site == site and x.weight * sign > 0)
            events = _apart(sorted((at, x.weight) for x in own for at in x.times))
            weights = {x: _with_fraction(x, sources, bit) for _, x in events}
            reweights += [
                Reweight(len(found), _on_clock((before + at) / 2), weights[weight])
                for (before, old), (at, weight) in pairwise(events)
                if weights[weight] != weights[old]
            ]
            first = weights[events[0][1]] if events else _with_fraction(sign, sources, bit)
            chosen = events if bit is None else events[2**bit - 1 :: 2 ** (bit + 1)]
            found.append(Sources(site, first, [at for at, _ in chosen]))
        _check_rate(found)
        _check_reweights(len({each.at for each in reweights}))
        steps = cls.of(replace(protocol, trains=()), placement, sources)
        inhibit = [sign < 0 for _, sign, _ in groups[size:]]
        return cls(found[:size], found[size:], steps.currents, steps.pulses, reweights, inhibit)

    @classmethod
    def of(
        cls, protocol: Protocol, placement: Placement, sources: int, fires: bool = False
    ) -> "Stimuli":
        """`sources` is how many each compartment had in the tuning. Its steps are possible ones."""
        active, steps = placement.active, [x for x in protocol.steps if x.code]
        currents: dict[int, Configuration] = {
            active[x.site]: {
                "constant_current_i_offset": abs(int(x.code)),
                "constant_current_type": int(x.code < 0),
            }
            for x in steps
        }
        pulses = [
            (active[x.site], _on_clock(x.start), _on_clock(min(x.stop, protocol.duration)))
            for x in steps
            if x.start < protocol.duration
        ]
        if fires:
            tuned, added, reweights = _fixed_sources(protocol.trains, len(active), sources)
            _check_rate(tuned + added)
            return cls(tuned, added, currents, pulses, reweights)
        try:
            tuned, added = _sources(protocol.trains, active, sources, spread=sources)
        except InputError:
            tuned, added = _sources(protocol.trains, active, sources, spread=1)
        return cls(tuned, added, currents, pulses)


def _on_clock(time: float) -> float:
    return round(time * _TICKS_PER_US) / _TICKS_PER_US


def _sources(
    trains: tuple[SpikeTrain, ...], active: list[int], sources: int, spread: int
) -> tuple[list[Sources], list[Sources]]:
    """The `tuned` and the `added` sources.

    Synapses differ, so a compartment's strongest train of each sign always takes the same ones:
    those of the tuning, or as many inhibitory ones. Any other is `spread` over at least so many.
    """
    times: dict[tuple[int, int], list[float]] = defaultdict(list)
    for train in trains:
        if train.weight and train.times:
            times[train.site, int(train.weight)] += train.times
    taken = [Synapse(circuit) for circuit in active for _ in range(sources)]
    inhibitory = [each._replace(is_inhibitory=True) for each in taken]
    signs = (1, -1) if can_route(taken + inhibitory) else (1,)
    taken += inhibitory if -1 in signs else []
    fixed = {
        (site, sign): Sources(site, [0] * sources, [])
        for sign in signs
        for site in range(len(active))
    }

    def held(site: int, sign: int) -> int:
        is_free = sign in signs and not fixed[site, sign].times
        return is_free * sources * _HIGHEST_WEIGHT

    def room(site: int, sign: int) -> int:
        return room_for(Synapse(active[site], sign < 0), taken)

    further = []
    for site, weight in sorted(times, key=lambda key: -abs(key[1])):
        sign, when = 1 if weight > 0 else -1, sorted(times[site, weight])
        within = min(abs(weight), held(site, sign))
        if left := abs(weight) - within:
            count = max(spread, -(-left // _HIGHEST_WEIGHT))
            if count > room(site, sign):
                low, high = (x * (held(site, x) + _HIGHEST_WEIGHT * room(site, x)) for x in (-1, 1))
                raise InputError(
                    f"beside its other inputs, BrainScaleS-2 can give compartment {site} a weight "
                    f"from {low} to {high}, not {weight}"
                )
            taken += [Synapse(active[site], sign < 0)] * count
            further.append(Sources(site, _shares(sign * left, count), when))
        if within:
            fixed[site, sign] = Sources(site, _shares(sign * within, sources), when)
    tuned = [x for (_, sign), x in fixed.items() if sign > 0 and x.times]
    added = [x for (_, sign), x in fixed.items() if sign < 0] + further
    return tuned, added if any(x.times for x in added) else []


def _fixed_sources(
    trains: tuple[SpikeTrain, ...], compartments: int, sources: int
) -> tuple[list[Sources], list[Sources], list[Reweight]]:
    """The `tuned` and the `added` sources of a neuron that fires, whatever its protocol.

    Its settings correct the gain of these very synapses, so all trains of one sign into one
    compartment share them. Only a train that adds one unit to another's spikes has a further one.
    """
    events: dict[tuple[int, int, bool], list[tuple[float, int]]] = defaultdict(list)
    for site, times, weight in (x for x in trains if x.weight):
        sign = 1 if weight > 0 else -1
        dithers = abs(weight) == 1 and set(times) <= {at for at, _ in events[site, sign, False]}
        events[site, sign, dithers] += [(at, int(weight)) for at in times]
    found: list[Sources] = []
    reweights: list[Reweight] = []
    for sign, dithers in (1, False), (-1, False), (1, True), (-1, True):
        for site in range(compartments):
            own, count = _apart(sorted(events[site, sign, dithers])), 1 if dithers else sources
            reweights += [
                Reweight(len(found), _on_clock((before + at) / 2), _shares(weight, count))
                for (before, old), (at, weight) in pairwise(own)
                if weight != old
            ]
            first = own[0][1] if own else sign
            found.append(Sources(site, _shares(first, count), [at for at, _ in own]))
    _check_reweights(len(reweights))
    return found[:compartments], found[compartments:], reweights


def _check_reweights(count: int) -> None:
    if count > _MOST_REWEIGHTS:
        raise InputError(
            f"BrainScaleS-2 can change the weights of a neuron that fires {_MOST_REWEIGHTS} times "
            f"in a run, not {count}. Give each compartment's inputs of one sign one size"
        )


def _with_fraction(weight: float, sources: int, bit: int | None) -> list[int]:
    """The weights of the sources of the whole part, or that of one binary place of the fraction."""
    sign, unit = 1 if weight > 0 else -1, 2**FRACTION_SOURCES
    whole, fraction = divmod(round(min(abs(weight), sources * _HIGHEST_WEIGHT) * unit), unit)
    if bit is None:
        return _shares(sign * whole, sources)
    return [sign * (fraction >> (FRACTION_SOURCES - 1 - bit) & 1)]


def _apart(events: list[tuple[float, _Weight]]) -> list[tuple[float, _Weight]]:
    """Delays each spike that follows one of another weight too closely."""
    spaced = events[:1]
    for at, weight in events[1:]:
        before, old = spaced[-1]
        spaced.append((max(at, before + _REWEIGHTING_US * (weight != old)), weight))
    return spaced


def _check_rate(inputs: list[Sources]) -> None:
    """Refuses spikes that come so densely that they would reach the chip late."""
    times = np.sort(np.concatenate([np.repeat(x.times, len(x.weights)) for x in inputs]))
    slack = times - np.arange(len(times)) / _EVENTS_PER_US
    waits = np.maximum.accumulate(slack) - slack
    # One spike into every compartment at once is always possible.
    at_once = sum(len(x.weights) for x in inputs if x.times) / _EVENTS_PER_US
    if waits.max(initial=0) > _LONGEST_QUEUE_US + at_once:
        raise InputError(
            f"these inputs would reach BrainScaleS-2 up to {waits.max():.0f} µs late, since it "
            f"takes {_EVENTS_PER_US} spikes of single sources in a µs. Use fewer sources or spikes",
            "protocol.sources",
        )


def _shares(total: int, count: int) -> list[int]:
    """Whole numbers with this sum, as equal as can be."""
    return [(total + i) // count for i in range(count)]
