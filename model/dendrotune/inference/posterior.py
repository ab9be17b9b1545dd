"""What is known about a model's parameters after some measurements, and what that predicts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.inference.model import (
    GAIN_ERRORS,
    C,
    Data,
    ForwardModel,
    NoiseModel,
    Parameters,
    split,
)

GROSS_GAIN_ERROR = 0.04
"""A measurement whose log gain is off by more is an outlier as a whole."""
_GROSS_OUTLIER_WEIGHT = 0.2
_LENGTH_SCALE = 0.6


class Hyperparameters(NamedTuple):
    """The variances that are learnt beside the parameters."""

    noise: NoiseModel
    prior_scales: dict[str | int, float]
    """The factor on the prior variance of a block of parameters; 1 if it is absent."""
    outlier_weights: Floats
    """(output, measurement), at most 1. Each noise variance is divided by its weight."""


@dataclass(frozen=True)
class PointEstimate(Generic[C]):
    """One value for every parameter and hyperparameter, beside the data."""

    model: ForwardModel[C]
    data: Data[C]
    parameters: Parameters
    hyperparameters: Hyperparameters

    @staticmethod
    def initial(model: ForwardModel[C], data: Data[C]) -> "PointEstimate[C]":
        """The prior's mean, with the nominal noise."""
        parameters = model.prior.means | {GAIN_ERRORS: np.zeros(len(data) * model.gains)}
        weights = np.ones_like(data.values.T)
        return PointEstimate(
            model, data, parameters, Hyperparameters(model.nominal_noise, {}, weights)
        )

    @property
    def noise(self) -> NoiseModel:
        return self.hyperparameters.noise

    @property
    def gain_errors(self) -> Floats:
        """(measurement, gain)"""
        return self.parameters[GAIN_ERRORS].reshape(len(self.data), self.model.gains)

    @property
    def vector(self) -> Floats:
        return np.concatenate(list(self.parameters.values()))

    def blocks(self, rows: Floats) -> dict[str | int, Floats]:
        """Splits an array with a row for each parameter as `parameters` is split."""
        return split(rows, self.parameters)

    def correlation(self, coordinates: Floats) -> Floats:
        """The discrepancy's Matérn 3/2 correlation with the data, as (batch, measurement)."""
        squares = (coordinates[:, None] - self._coordinates) ** 2
        distance = np.sqrt(3 * squares.mean(axis=2)) / _LENGTH_SCALE
        return np.asarray((1 + distance) * np.exp(-distance))

    @cached_property
    def own_correlation(self) -> Floats:
        return self.correlation(self._coordinates)

    @cached_property
    def _coordinates(self) -> Floats:
        return self.model.coordinates(self.data.conditions)


@dataclass(frozen=True)
class Posterior(PointEstimate[C]):
    """The Laplace approximation: a Gaussian around the most probable parameters."""

    expected: Floats
    """The forward model's values for the data, as (measurement, output)."""
    intermediates: Any
    """Of the `Linearisation` that gave them."""
    residual_precision: Floats
    """The inverse covariance of the residuals, as (output, measurement, measurement)."""
    weighted_residuals: Floats
    """The residuals times their precision, as (output, measurement)."""
    prior_variances: Floats
    covariance_factor: Floats
    """The parameters' covariance is this triangular (Cholesky) factor times its transpose."""
    weighted_jacobian: Floats
    """Residual precision x Jacobian x covariance factor, as (output, measurement, parameter)."""

    def sd(self, block: str | int) -> Floats:
        return np.asarray(np.linalg.norm(self.blocks(self.covariance_factor)[block], axis=1))

    @cached_property
    def discrepancy_sd(self) -> Floats:
        return self.noise.discrepancy_sd(self.expected.T)

    @property
    def outliers(self) -> int:
        """How many measurements hold a gross outlier, or are one as a whole."""
        gross = (self.hyperparameters.outlier_weights < _GROSS_OUTLIER_WEIGHT).any(axis=0)
        return int((gross | (np.abs(self.gain_errors) > GROSS_GAIN_ERROR).any(axis=1)).sum())

    def predict(self, conditions: C) -> tuple[Floats, Floats]:
        """The mean and SD of the noise-free outputs, each as (batch, output)."""
        values, jacobian, _ = self.model.linearise(self.parameters, conditions)
        coordinates = self.model.coordinates(conditions)
        explained, variance = self._conditioned(values, coordinates)
        variance += ((jacobian @ self.covariance_factor - explained) ** 2).sum(axis=2)
        return values + self.discrepancy(values, coordinates), np.sqrt(variance.clip(0)).T

    def discrepancy(self, values: Floats, coordinates: Floats) -> Floats:
        """What the residuals nearby add to the forward model's (batch, output) values."""
        in_sds = self.correlation(coordinates) @ (self.discrepancy_sd * self.weighted_residuals).T
        return np.asarray(self.noise.discrepancy_sd(values) * in_sds)

    def prediction_errors(
        self,
        values: Floats,
        jacobian: Floats,
        coordinates: Floats,
        fitted: Ints,
        normals: tuple[Floats, Floats],
    ) -> Floats:
        """Draws of the truth minus the predictive mean at one point, as (draw, output).

        The point may have more outputs than the data, whose places among them are `fitted`.
        `normals` are standard normal, as (draw, parameter) and (draw, output).
        """
        for_parameters, for_outputs = normals
        explained, left = self._conditioned(values[None, fitted], coordinates[None])
        errors = for_parameters @ self.covariance_factor.T @ jacobian.T
        errors[:, fitted] -= for_parameters @ explained[:, 0].T
        variance = self.noise.discrepancy_sd(values) ** 2
        variance[fitted] = left[:, 0]
        return np.asarray(errors + for_outputs * np.sqrt(variance.clip(0)))

    def _conditioned(self, values: Floats, coordinates: Floats) -> tuple[Floats, Floats]:
        """Conditions the discrepancy at new points on the data. Both results are (output, batch).

        The first is the part of Jacobian x covariance factor that the residuals cancel, and has a
        last axis of parameters. The second is the discrepancy's remaining variance.
        """
        sd = self.noise.discrepancy_sd(values.T)
        cross = sd[:, :, None] * self.discrepancy_sd[:, None] * self.correlation(coordinates)
        known = np.einsum("cbt,ctu,cbu->cb", cross, self.residual_precision, cross)
        return cross @ self.weighted_jacobian, sd**2 - known
