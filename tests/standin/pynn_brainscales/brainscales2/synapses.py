"""Which synapse each source gets, as grenade's greedy router decides it, and how strong that is."""

from collections import Counter

import numpy as np

_LABELS, _BUSES, _DRIVERS = 64, 4, 32


def place(targets):
    """The synapse row of each source, from the circuit that each one stimulates."""
    return [
        rows[target] for target, rows in zip(targets, _fill([[x] for x in targets]), strict=True)
    ]


def place_shared(targets):
    """For each source, its row in each of its circuits. Each half of the chip has its own rows."""
    top, bottom = (
        _fill([[x for x in each if x // 256 == half] for each in targets]) for half in (0, 1)
    )
    return [upper | lower for upper, lower in zip(top, bottom, strict=True)]


def _fill(targets):
    rows, bus, first_driver, labels, used = [], 0, 0, 0, Counter()
    for circuits in targets:
        if labels == _LABELS:
            first_driver, labels, used = first_driver + (max(used.values()) + 1) // 2, 0, Counter()
        if any(used[each] == 2 * (_DRIVERS - first_driver) for each in circuits):
            bus, first_driver, labels, used = bus + 1, 0, 0, Counter()
        if bus == _BUSES:
            raise RuntimeError("the sources do not fit the synapse drivers")
        rows.append({each: 2 * (_DRIVERS * bus + first_driver) + used[each] for each in circuits})
        used.update(circuits)
        labels += bool(circuits)
    return rows


def strength(row, circuit):
    """Assumed mismatch: larger than a chip's, so that a change of rows cannot hide in the noise."""
    return 1 + 0.15 * np.sin(0.55 * row + 2 * circuit)
