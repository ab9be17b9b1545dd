"""Which synapse each source gets, as grenade's greedy router decides it, and how strong that is."""

import numpy as np

_LABELS, _BUSES, _DRIVERS = 64, 4, 32


def _rows_needed(targets):
    return max(map(targets.count, set(targets)), default=0)


def place(targets):
    """The synapse row of each source, from the circuit that each one stimulates."""
    rows, bus, first_driver, group = [], 0, 0, []
    for target in targets:
        if len(group) == _LABELS:
            first_driver, group = first_driver + (_rows_needed(group) + 1) // 2, []
        if group.count(target) == 2 * (_DRIVERS - first_driver):
            bus, first_driver, group = bus + 1, 0, []
        if bus == _BUSES:
            raise RuntimeError("the sources do not fit the synapse drivers")
        rows.append(2 * (_DRIVERS * bus + first_driver) + group.count(target))
        group.append(target)
    return rows


def strength(row, circuit):
    """Assumed mismatch: larger than a chip's, so that a change of rows cannot hide in the noise."""
    return 1 + 0.15 * np.sin(0.55 * row + 2 * circuit)
