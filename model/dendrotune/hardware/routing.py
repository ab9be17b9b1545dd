"""How many spike sources each compartment can have, by the rules of grenade's greedy router.

A row of circuits has four buses of 32 synapse drivers, and a driver feeds two rows of synapses.
Sources are dealt out in order, in groups that share drivers. A group needs a row of synapses for
each source of the compartment that it serves most. A row either excites or inhibits, so the two
kinds are counted apart.
"""

from bisect import bisect_left
from collections import Counter
from functools import cache
from typing import NamedTuple

from dendrotune.hardware.floorplan import CIRCUITS_PER_ROW
from dendrotune.hardware.placement import Placement

_BUSES, _DRIVERS_PER_BUS, _ROWS_PER_DRIVER = 4, 32, 2
_SOURCES_PER_GROUP = 64


class Synapse(NamedTuple):
    """Where one source ends."""

    circuit: int
    is_inhibitory: bool = False


def can_route(synapses: list[Synapse]) -> bool:
    """Whether sources fit that end there, in this order."""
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
