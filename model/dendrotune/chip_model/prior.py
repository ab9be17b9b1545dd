"""The SDs of the parameters' Gaussian priors. Every mean is zero, which is the nominal chip."""

from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.neuron.kinds import SYNAPSE, ParameterKind
from dendrotune.neuron.parameters import ParameterSpace

COMMON_SD = np.array([0.7, 0.4, 0.2, 0.08, 0.04, 0.02, 0.01])
"""Of the coefficients that all DACs of a kind share: level, steepness, and ever finer bends."""
INDIVIDUAL_SD = np.array([0.15, 0.12, 0.03, 0.012])
"""Of the coefficients that set one DAC apart."""
_INDIVIDUAL_SD_OF_SYNAPSES = np.array([0.22, *INDIVIDUAL_SD[1:]])
"""The codes that real circuits need for one synaptic time constant spread by about a fifth."""
LEVEL_SD = {"capacitance": 0.01, "synapse": 0.5}
"""Of a kind that is not tuned. The capacitance is the unit of the conductances."""
MODE_SD, READOUT_SD, INPUT_SD, UNTUNED_SD = 0.15, 0.05, 0.1, 0.07


def individual_sd(kind: ParameterKind) -> Floats:
    return _INDIVIDUAL_SD_OF_SYNAPSES if kind is SYNAPSE else INDIVIDUAL_SD


def prior_sds(
    space: ParameterSpace,
    inputs: int,
    untuned: Sequence[ParameterKind],
    modes: int,
    noise_sd: float,
) -> dict[str | int, Floats]:
    """The blocks of parameters that every chip has, in the order of the Jacobian's columns."""
    kinds, compartments = len(space.kinds), space.tree.size
    return {
        "common": np.tile(COMMON_SD, kinds),
        "individual": np.concatenate([individual_sd(each.kind) for each in space.parameters]),
        "modes": np.full(modes, MODE_SD),
        "readout": np.full(compartments, READOUT_SD),
        "synapse": np.full(inputs, INPUT_SD),
        "signal": np.array(
            [1.0, 0.5 if untuned or kinds > 2 else 0.15, 0.3, 1.5 * noise_sd, 2 * noise_sd, 0.3]
        ),
        "level": np.array([LEVEL_SD[kind.name] for kind in untuned]),
        "untuned": np.full(len(untuned) * compartments, UNTUNED_SD),
        "drift": np.tile([0.003, 0.001], kinds + 1),
    }
