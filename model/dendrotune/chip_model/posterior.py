"""What is known about the chip after some measurements, and what that predicts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.basis import FreeCurve, interpolate
from dendrotune.chip_model.data import Measurements
from dendrotune.chip_model.forward import ChipModel, Parameters, Response
from dendrotune.chip_model.noise import GROSS_GAIN_ERROR, NoiseModel, discrepancy_kernel

_GROSS_OUTLIER_WEIGHT = 0.2


class Hyperparameters(NamedTuple):
    """The variances that are learnt beside the parameters."""

    noise: NoiseModel
    prior_scales: dict[str | int, float]
    """The factor on the prior variance of a block of parameters; 1 if it is absent."""
    outlier_weights: Floats
    """(output, measurement), at most 1. Each noise variance is divided by its weight."""


@dataclass(frozen=True)
class PointEstimate:
    """One value for every unknown. Arrays over the data hold only the model's fitted outputs."""

    model: ChipModel
    data: Measurements
    suspects: dict[int, FreeCurve]
    """The DACs that may be faulty, and so may take any curve."""
    parameters: Parameters
    hyperparameters: Hyperparameters

    @property
    def noise(self) -> NoiseModel:
        return self.hyperparameters.noise

    @cached_property
    def curves(self) -> Floats:
        """Log conductance as (DAC, value)."""
        return self.model.curves(self.parameters, self.suspects)

    def log_conductances(self, settings: Floats | Ints) -> Floats:
        """The curves at (..., DAC) settings, which need not be whole."""
        return interpolate(self.curves, settings)

    @property
    def vector(self) -> Floats:
        return np.concatenate(list(self.parameters.values()))

    def blocks(self, rows: Floats) -> dict[str | int, Floats]:
        """Splits an array with a row for each parameter as `parameters` is split."""
        ends = np.cumsum([len(block) for block in self.parameters.values()])
        return dict(zip(self.parameters, np.split(rows, ends[:-1]), strict=True))

    def correlation(self, settings: Floats | Ints) -> Floats:
        """The discrepancy's correlation between settings and the data, as (batch, measurement)."""
        nominal = self.model.nominal
        return discrepancy_kernel(
            interpolate(nominal, settings), interpolate(nominal, self.data.settings)
        )


@dataclass(frozen=True)
class Posterior(PointEstimate):
    """The Laplace approximation: a Gaussian around the most probable parameters."""

    response: Response
    """The forward model at the measured settings."""
    residual_precision: Floats
    """The inverse covariance of the residuals, as (output, measurement, measurement)."""
    weighted_residuals: Floats
    """The residuals times their precision, as (output, measurement)."""
    prior_variances: Floats
    covariance_factor: Floats
    """The parameters' covariance is this triangular (Cholesky) factor times its transpose."""
    weighted_jacobian: Floats
    """Residual precision x Jacobian x covariance factor, as (output, measurement, parameter)."""

    @cached_property
    def discrepancy_sd(self) -> Floats:
        return self.noise.discrepancy_sd(self.response.amplitudes.T)

    @property
    def outliers(self) -> int:
        """How many measurements hold a gross outlier, or are one as a whole."""
        gross = (self.hyperparameters.outlier_weights < _GROSS_OUTLIER_WEIGHT).any(axis=0)
        return int((gross | (np.abs(self.parameters["gain_errors"]) > GROSS_GAIN_ERROR)).sum())

    def respond(
        self,
        settings: Floats | Ints,
        *,
        slopes: bool = False,
        log_factors: Floats | float = 0.0,
        log_gain: float = 0.0,
    ) -> Response:
        """The forward model at (batch, DAC) settings, for the chip as it is now.

        `log_factors` scale the conductances and `log_gain` the input, as a mode or a weight would.
        """
        logs = self.log_conductances(settings) + log_factors
        return self.model.respond(self.parameters, logs, np.full(len(logs), log_gain), slopes)

    def corrected(self, amplitudes: Floats, settings: Floats | Ints) -> Floats:
        """The predictive mean: the forward model's amplitudes plus the expected discrepancy."""
        outputs, corrected = self.model.fitted_outputs, amplitudes.copy()
        in_sds = self.correlation(settings) @ (self.discrepancy_sd * self.weighted_residuals).T
        corrected[:, outputs] += self.noise.discrepancy_sd(amplitudes[:, outputs]) * in_sds
        return corrected

    def prediction_errors(
        self, settings: Ints, response: Response, normals: tuple[Floats, Floats]
    ) -> Floats:
        """Draws of the truth minus the predictive mean at one setting, as (draw, output).

        `normals` are standard normal, as (draw, parameter) and (draw, output).
        """
        (for_parameters, for_outputs), outputs = normals, self.model.fitted_outputs
        factor = self._propagated(response, settings, np.arange(response.amplitudes.shape[1]))
        sd = self.noise.discrepancy_sd(response.amplitudes[0])
        cross = sd[outputs, None] * self.discrepancy_sd * self.correlation(settings[None])
        factor[outputs] -= (cross[:, None] @ self.weighted_jacobian)[:, 0]
        variance = sd**2
        variance[outputs] -= np.einsum("ct,ctu,cu->c", cross, self.residual_precision, cross)
        return np.asarray(for_parameters @ factor.T + for_outputs * np.sqrt(variance.clip(0)))

    def conductance_factor(self, settings: Ints) -> Floats:
        """A (DAC, parameter) factor of the covariance of the log conductances at one setting."""
        dacs = len(settings)
        by_signal = np.zeros((1, dacs, len(self.parameters["signal"])))
        conductances_as_outputs = Response(np.empty(0), np.eye(dacs)[None], by_signal)
        return self._propagated(conductances_as_outputs, settings, np.zeros(dacs, dtype=np.int64))

    def interpolation_variance(self, dac: int) -> Floats:
        """For each value of a suspect DAC, the variance that comes of not measuring there."""
        return self.suspects[dac].interpolation_variance(self.parameters[dac])

    def _propagated(self, response: Response, settings: Ints, outputs: Ints) -> Floats:
        now, no_gain_error = np.zeros(1, dtype=np.int64), np.zeros((1, len(self.data.step)))
        jacobian = self.model.jacobian(
            response, settings[None], now, outputs, self.suspects, no_gain_error
        )
        return jacobian[:, 0] @ self.covariance_factor
