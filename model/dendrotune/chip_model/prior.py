"""The SDs of the parameters' Gaussian priors. Every mean is zero, which is the nominal chip."""

import numpy as np

from dendrotune.arrays import Floats

COMMON_SD = np.array([0.7, 0.4, 0.2, 0.08, 0.04, 0.02, 0.01])
"""Of the coefficients that all DACs of a kind share: level, steepness, and ever finer bends."""
INDIVIDUAL_SD = np.array([0.15, 0.12, 0.03, 0.012])
"""Of the coefficients that set one DAC apart."""


def prior_sds(
    dacs: int, kinds: int, compartments: int, inputs: int, noise_sd: float
) -> dict[str | int, Floats]:
    """The blocks of parameters that every chip has, in the order of the Jacobian's columns."""
    return {
        "common": np.tile(COMMON_SD, kinds),
        "individual": np.tile(INDIVIDUAL_SD, dacs),
        "readout": np.full(compartments, 0.05),
        "synapse": np.full(inputs, 0.1),
        "signal": np.array([1.0, 0.15, 0.3, 1.5 * noise_sd, 2 * noise_sd]),
        "drift": np.tile([0.003, 0.001], kinds + 1),
    }
