"""Reads what journals and solutions of version 1 left unsaid. This must never change.

Version 2 only added keys, so all that they do say is read as it stands.
"""

from dendrotune.experiment import Experiment
from dendrotune.hardware.placement import Placement, in_order
from dendrotune.hardware.wiring import wire
from dendrotune.storage.stored import Backend


def placement(experiment: Experiment, backend: Backend) -> Placement | None:
    """Where a run of version 1 lay: in one row from its lowest circuit, or from 0 if virtual."""
    space = experiment.neuron.space
    if backend.circuits:
        return wire(space, min(backend.circuits))
    return in_order(space, 0) if isinstance(backend.chip, int) else None
