"""Reads what files of version 1 left unsaid, or held only as sentences. This must never change.

Version 2 only added keys, so all that they do say is read as it stands.
"""

import re
from typing import Any

from dendrotune.experiment import Experiment
from dendrotune.failures import CircuitFault
from dendrotune.hardware.placement import Placement, in_order
from dendrotune.hardware.wiring import wire
from dendrotune.storage.stored import Backend


def placement(experiment: Experiment, backend: Backend) -> Placement | None:
    """Where a run of version 1 lay: in one row from its lowest circuit, or from 0 if virtual."""
    space = experiment.neuron.space
    if backend.circuits:
        return wire(space, min(backend.circuits))
    return in_order(space, 0) if isinstance(backend.chip, int) else None


def circuit_faults(
    words: dict[int, str], reasons: dict[int, CircuitFault]
) -> dict[int, CircuitFault]:
    """The faults of a chip model or a summary. Only those without a reason are read from words."""
    return {at: reasons.get(at) or _circuit_fault(text) for at, text in words.items()}


def _circuit_fault(words: str) -> CircuitFault:
    if found := re.fullmatch(r"its (\w+) DAC is (dead|reversed|jumping|odd)", words):
        kind: Any = found[2]
        return CircuitFault(kind, found[1])
    if found := re.fullmatch(r"the neuron from here on cannot be read \((.*)\)", words):
        return CircuitFault("unreadable", message=found[1])
    if words == "it shows no EPSP":
        return CircuitFault("no-epsp")
    return CircuitFault("other", message=words)
