"""Bayesian regression for any differentiable model.

docs/contributing/chip-model.md has the equations.

Subclass `ForwardModel`, and `fit(PointEstimate.initial(model, data))` returns its `Posterior`.
To add data, fit again from `warm_start(posterior, model, all_data)`.
"""

from dendrotune.inference.fitting import ITERATIONS, before_data, fit, warm_start
from dendrotune.inference.gaussian import Z_90, Gaussian
from dendrotune.inference.model import (
    GAIN_ERRORS,
    Data,
    ForwardModel,
    Linearisation,
    NoiseModel,
    Parameters,
    Prior,
)
from dendrotune.inference.posterior import PointEstimate, Posterior

__all__ = [
    "GAIN_ERRORS",
    "ITERATIONS",
    "Z_90",
    "Data",
    "ForwardModel",
    "Gaussian",
    "Linearisation",
    "NoiseModel",
    "Parameters",
    "PointEstimate",
    "Posterior",
    "Prior",
    "before_data",
    "fit",
    "warm_start",
]
