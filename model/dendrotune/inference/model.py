"""What the inference is given: a forward model with its prior and noise, and the data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dendrotune.arrays import Floats, Ints

C = TypeVar("C")
"""The conditions of some measurements, such as settings and stimuli. Only the model reads them."""
Parameters = Mapping[str | int, Floats]
"""Named blocks, in the order of the Jacobian's columns: those of the prior, then `GAIN_ERRORS`,
then any sparse blocks. No step moves a parameter by more than 1, which suits logarithms."""
GAIN_ERRORS = "gain_errors"
"""The block that holds each measurement's own log gains. It is empty if a model has no `gains`."""


def split(rows: Floats, like: Parameters) -> dict[str | int, Floats]:
    """Splits an array with a row for each parameter into named blocks."""
    spans = pairwise(accumulate(map(len, like.values()), initial=0))
    return {name: rows[a:b] for name, (a, b) in zip(like, spans, strict=True)}


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior over named blocks of parameters."""

    sds: Parameters
    mean: Floats
    """Of all blocks, end to end."""
    inverse_correlation: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """Of the leading parameters. The others are independent."""
    learnt_scales: tuple[str, ...] = ()
    """The blocks whose variance is learnt from the data. Their mean must be zero."""

    @property
    def means(self) -> dict[str | int, Floats]:
        return split(self.mean.copy(), self.sds)


class NoiseModel(NamedTuple):
    """The SDs of the four ways in which a measured value departs from the forward model.

    Noise and the gain error are new in each measurement. The model discrepancy is a Gaussian
    process over the conditions, one for each output, so residuals nearby correct a prediction.
    """

    additive: float
    """In the unit of the outputs."""
    proportional: float
    """As a share of the value, like the next two."""
    discrepancy: float = 0.003
    gain_error: float = 0.007
    """Scales the values of a measurement alike."""
    discrepancy_offset: float = 0.0
    """Added to a value's size, so that small values have a discrepancy too. It is not learnt."""

    @property
    def sds(self) -> Floats:
        return np.array(self[:4])

    def trial_sd(self, values: Floats) -> Floats:
        return np.hypot(self.additive, self.proportional * values)

    def discrepancy_sd(self, values: Floats) -> Floats:
        return self.discrepancy * (np.abs(values) + self.discrepancy_offset)


@dataclass(frozen=True)
class Data(Generic[C]):
    """Measurements, each the mean of some repeats under the same conditions."""

    conditions: C
    values: Floats
    """(measurement, output)"""
    repeats: Ints
    step: Ints
    """When each was taken. It identifies a measurement from one fit to the next."""

    def __len__(self) -> int:
        return len(self.step)


class Linearisation(NamedTuple):
    """A prediction and its derivatives."""

    values: Floats
    """(measurement, output)"""
    jacobian: Floats
    """(output, measurement, parameter)"""
    intermediates: Any = None
    """Whatever else the model has computed and wants to find again in the posterior."""


class ForwardModel(ABC, Generic[C]):
    """Predicts measurements from parameters. It is all that the inference knows of a system."""

    prior: Prior
    nominal_noise: NoiseModel
    """Positive starting values, which the data soon replace."""
    output_weights: Floats = np.ones(1)
    """Each output's noise variance is divided by its weight."""
    gains = 0
    """The number of `GAIN_ERRORS` of one measurement. The model applies them to its outputs."""
    diffuse_gain_sd = 0.1
    """The prior SD of a gain error that has no estimate yet."""
    resolves_gains = False
    """Whether the outputs tell a wrong gain from all else, so that it makes no outlier."""
    defers_hyperparameters = False
    """Whether they wait for the fit to settle, which precise data need if they start far off."""

    @abstractmethod
    def predict(self, parameters: Parameters, conditions: C) -> Floats:
        """The expected values, as (measurement, output)."""

    @abstractmethod
    def linearise(self, parameters: Parameters, conditions: C) -> Linearisation:
        """The expected values, with their Jacobian."""

    @abstractmethod
    def coordinates(self, conditions: C) -> Floats:
        """The conditions as (measurement, k), in which the discrepancy's RMS length is 0.6."""

    def sparse_variances(self, parameters: Parameters, diffuse: bool) -> list[Floats]:
        """The prior variances of the blocks after `GAIN_ERRORS`, whose means are zero.

        Variances that grow with the `parameters` make a heavy-tailed prior. The first step of a fit
        asks for `diffuse` ones, so that a parameter can leave zero.
        """
        return []
