"""Whether another simulator makes the same of a neuron that fires as our solver does.

Firing can amplify the least error, so two right simulators need not agree on every spike. Our
solver therefore also runs two twins, which differ by about the error of a time step. Only what
they leave unchanged is demanded of the other simulator.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.features.spikes import coincidences
from dendrotune.neuron.compartments import Compartments
from dendrotune.protocols import Response

PAIRING_US, PAIRED_SHARE = 1.0, 0.95
COUNT_TOLERANCE, VOLTAGE_TOLERANCE = 0.05, 0.01
_LATER_US, _LOWER_STEPS = 0.04, 0.05


def with_twins(neuron: Compartments) -> Compartments:
    """From (1, compartment): the neuron, a twin that fires a little later, and an earlier one."""
    three, signs = np.repeat(neuron, 3, axis=0), np.array([[0], [1], [-1]])
    three["refractory"] = (three["refractory"] + signs * _LATER_US).clip(0)
    three["rest"] -= signs * _LOWER_STEPS
    return three


class Agreement(NamedTuple):
    theirs: int
    ours: int
    firm: int
    """Our spikes that both twins have too."""
    paired: int
    """The firm spikes that the other simulator has too."""
    counts_agree: bool
    voltage_error: float
    """The highest median of any compartment and protocol, as a share of its gap."""

    @property
    def holds(self) -> bool:
        is_timed = self.paired >= PAIRED_SHARE * self.firm
        return is_timed and self.counts_agree and self.voltage_error <= VOLTAGE_TOLERANCE


def agreement(trials: Iterable[tuple[Response, list[Response]]], gaps: Floats) -> Agreement:
    """Each trial is their response and our three, of all compartments.

    `gaps` are the ways from rest to threshold.
    """
    totals, counts_agree, errors = np.zeros(4, dtype=int), True, []
    for other, (own, *twins) in trials:
        for site, gap in enumerate(gaps):
            theirs, ours = other.spikes[0][site], own.spikes[0][site]
            firm, counts = ours, [len(each.spikes[0][site]) for each in (own, *twins)]
            for twin in twins:
                distances = np.abs(firm[:, None] - twin.spikes[0][site])
                firm = firm[(distances <= PAIRING_US / 2).any(axis=1)]
            totals += len(theirs), len(ours), len(firm), coincidences(theirs, firm, PAIRING_US)
            slack = max(1, COUNT_TOLERANCE * len(ours))
            counts_agree &= min(counts) - slack <= len(theirs) <= max(counts) + slack
            error, *spreads = (
                np.abs(each.voltages - own.voltages)[0, site] / gap for each in (other, *twins)
            )
            is_firm = np.max(spreads, axis=0) <= VOLTAGE_TOLERANCE / 2
            errors.append(np.median(error[is_firm]) if is_firm.any() else 0)
    of_theirs, of_ours, of_firm, paired = totals.tolist()
    return Agreement(of_theirs, of_ours, of_firm, paired, counts_agree, float(np.max(errors)))
