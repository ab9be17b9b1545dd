"""The physical values of compartments that may fire, as records for the time-stepping solver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Compartments = NDArray[np.void]
"""A record for each compartment, mostly as (neuron, compartment)."""

DEFAULTS = {
    "capacitance": 1.0,
    "leak": 0.05,
    "coupling": 0.0,  # to the parent
    "rest": 0.0,
    "saturation": 0.0,  # the leak's current is divided by sqrt(1 + saturation (V - rest)²)
    "synapse": 0.1,  # the rate at which the excitatory current decays
    "inhibition": 0.1,
    "excitation_gain": 1.0,  # the first current of one unit of weight
    "inhibition_gain": 1.0,
    "source_gain": 1.0,  # the current of one code
    "sink_gain": 1.0,
    "latency": 0.0,  # of all synaptic input; only the root's counts
    "threshold": np.inf,  # where the spike is counted
    "reset": 0.0,
    "reset_tau": 0.0,  # with 0, the voltage is clamped
    "refractory": 0.0,
    "holdoff": 0.0,
    "exponential": 0.0,  # its current at the onset
    "onset": 0.0,
    "sharpness": 1.0,
    "adaptation_a": 0.0,
    "adaptation_b": 0.0,  # the jump of the current at a spike
    "adaptation_rate": 0.0,
    "adaptation_offset": 0.0,
}
_RECORD = np.dtype([(name, float) for name in DEFAULTS], align=True)


def compartments(*shape: int, **values: Any) -> Compartments:
    """Records with these values. By default they are passive."""
    records = np.empty(shape, _RECORD)
    for name, value in (DEFAULTS | values).items():
        records[name] = value
    return records
