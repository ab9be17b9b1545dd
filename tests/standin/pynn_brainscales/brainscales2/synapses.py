"""Which synapse each source gets, as grenade's greedy router decides it, and how strong that is."""

from collections import Counter

import numpy as np

_LABELS, _BUSES, _DRIVERS = 64, 4, 32


def place(targets):
    """The synapse row of each source, from the circuit that each one stimulates."""
    return [
        rows[target] for target, rows in zip(targets, _fill([[x] for x in targets]), strict=True)
    ]


def place_shared(targets, inhibitory=()):
    """For each source, its row in each of its circuits. Each half of the chip has its own rows.

    `inhibitory` are the places of the sources that inhibit.
    """
    top, bottom = (
        _fill([[x for x in each if x // 256 == half] for each in targets], inhibitory)
        for half in (0, 1)
    )
    return [upper | lower for upper, lower in zip(top, bottom, strict=True)]


def _fill(targets, inhibitory=()):
    """A row has one sign, so a group of sources needs its excitatory plus its inhibitory rows."""
    rows, bus, first_driver, labels, used, most = [], 0, 0, 0, Counter(), [0, 0]
    for source, circuits in enumerate(targets):
        sign = int(source in inhibitory)
        if labels == _LABELS:
            first_driver += (sum(most) + 1) // 2
            labels, used, most = 0, Counter(), [0, 0]
        if any(used[x, sign] + most[1 - sign] >= 2 * (_DRIVERS - first_driver) for x in circuits):
            bus, first_driver, labels, used, most = bus + 1, 0, 0, Counter(), [0, 0]
        if bus == _BUSES:
            raise RuntimeError("the sources do not fit the synapse drivers")
        first = 2 * (_DRIVERS * bus + first_driver) + sign * most[0]
        rows.append({each: first + used[each, sign] for each in circuits})
        for each in circuits:
            used[each, sign] += 1
            most[sign] = max(most[sign], used[each, sign])
        labels += bool(circuits)
    return rows


def strength(row, circuit):
    """Assumed mismatch: larger than a chip's, so that a change of rows cannot hide in the noise."""
    return 1 + 0.15 * np.sin(0.55 * row + 2 * circuit)
