"""How many spike sources each compartment can have, by the rules of grenade's greedy router.

A row of circuits has four buses of 32 synapse drivers, and a driver feeds two rows of synapses.
Sources are dealt out in order, in groups that share drivers. A group needs a row of synapses for
each source of the compartment that it serves most.
"""

from collections import Counter
from functools import cache

from dendrotune.hardware.floorplan import CIRCUITS_PER_ROW
from dendrotune.hardware.placement import Placement

_BUSES, _DRIVERS_PER_BUS, _ROWS_PER_DRIVER = 4, 32, 2
_SOURCES_PER_GROUP = 64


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
        if not _fits([target for target in range(compartments) for _ in range(sources)]):
            return sources - 1
    return _SOURCES_PER_GROUP


def _fits(targets: list[int]) -> bool:
    for _ in range(_BUSES):
        free, is_full = _DRIVERS_PER_BUS, False
        while targets and not is_full:
            group = targets[:_SOURCES_PER_GROUP]
            while _drivers(group) > free:
                group, is_full = group[:-1], True
            free, targets = free - _drivers(group), targets[len(group) :]
    return not targets


def _drivers(group: list[int]) -> int:
    return -(-max(Counter(group).values(), default=0) // _ROWS_PER_DRIVER)
