"""What is known about the chip after some measurements, and what that predicts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.basis import FreeCurve, interpolate
from dendrotune.chip_model.data import Measurements
from dendrotune.chip_model.forward import ChipModel, Conditions, Parameters, Response
from dendrotune.chip_model.noise import GROSS_GAIN_ERROR, NoiseModel, discrepancy_kernel

_GROSS_OUTLIER_WEIGHT = 0.2
_LARGE_DISCREPANCY, _MISFIT_SDS = 0.03, 4.0


class Hyperparameters(NamedTuple):
    """The variances that are learnt beside the parameters."""

    noise: NoiseModel
    prior_scales: dict[str | int, float]
    """The factor on the prior variance of a block of parameters; 1 if it is absent."""
    outlier_weights: Floats
    """(output, measurement), at most 1. Each noise variance is divided by its weight."""


@dataclass(frozen=True)
class Chip:
    """One value for every parameter, and what that predicts."""

    model: ChipModel
    suspects: dict[int, FreeCurve]
    """The DACs that may be faulty, and so may take any curve."""
    parameters: Parameters

    @staticmethod
    def expected(model: ChipModel) -> "Chip":
        """The prior's mean, which is the nominal chip unless the model is informed."""
        ends = np.cumsum([len(sd) for sd in model.prior_sd.values()])[:-1]
        blocks = np.split(model.prior_mean.copy(), ends)
        return Chip(model, {}, dict(zip(model.prior_sd, blocks, strict=True)))

    @cached_property
    def curves(self) -> Floats:
        """The log of what each DAC sets, as (DAC, value)."""
        return self.model.curves(self.parameters, self.suspects)

    def log_values(self, settings: Floats | Ints, modes: Ints) -> Floats:
        """At (..., DAC) settings, which need not be whole."""
        return interpolate(self.curves, settings) + self.model.mode_offsets(self.parameters, modes)

    def respond(
        self, settings: Floats | Ints, modes: Ints, *, slopes: bool = False, log_gain: float = 0.0
    ) -> Response:
        """The forward model at (batch, DAC) settings. `log_gain` scales the input."""
        logs = self.log_values(settings, modes)
        return self.model.respond(self.parameters, logs, np.full((len(logs), 1), log_gain), slopes)

    def corrected(self, amplitudes: Floats, settings: Floats | Ints, modes: Ints) -> Floats:
        """The predictive mean, given the forward model's outputs."""
        return amplitudes

    def interpolation_variance(self, dac: int) -> Floats:
        """For each value of a suspect DAC, the variance that comes of not measuring there."""
        return self.suspects[dac].interpolation_variance(self.parameters[dac])


@dataclass(frozen=True)
class PointEstimate(Chip):
    """A chip beside its data. Arrays over the data hold only the model's fitted outputs."""

    data: Measurements
    hyperparameters: Hyperparameters

    @property
    def noise(self) -> NoiseModel:
        return self.hyperparameters.noise

    @property
    def gain_errors(self) -> Floats:
        """(measurement, gain)"""
        return self.parameters["gain_errors"].reshape(-1, self.model.gains)

    @property
    def vector(self) -> Floats:
        return np.concatenate(list(self.parameters.values()))

    def blocks(self, rows: Floats) -> dict[str | int, Floats]:
        """Splits an array with a row for each parameter as `parameters` is split."""
        spans = pairwise(accumulate(map(len, self.parameters.values()), initial=0))
        return {name: rows[a:b] for name, (a, b) in zip(self.parameters, spans, strict=True)}

    def correlation(self, settings: Floats | Ints, modes: Ints) -> Floats:
        """The discrepancy's correlation between settings and the data, as (batch, measurement)."""
        measured = self.model.nominal_values(self.data.settings, self.data.modes)
        return discrepancy_kernel(self.model.nominal_values(settings, modes), measured)

    @cached_property
    def own_correlation(self) -> Floats:
        return self.correlation(self.data.settings, self.data.modes)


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
    def misfit(self) -> float:
        """By what share the cable fails to explain the data; 0 if that is of no concern."""
        if not len(self.data.step):
            return 0.0
        if self.noise.discrepancy > _LARGE_DISCREPANCY:
            return self.noise.discrepancy
        # Traces of quite another shape pass for loud noise instead.
        measured = self.data.amplitudes[:, self.model.outputs.fitted]
        off = float(np.median(np.sqrt(((measured - self.response.amplitudes) ** 2).mean(axis=1))))
        size = float(np.sqrt((measured**2).mean()))
        is_wide = off > max(
            _MISFIT_SDS * self.model.nominal_noise.additive, _LARGE_DISCREPANCY * size
        )
        return off / size if is_wide and self.model.outputs.bins else 0.0

    @property
    def outliers(self) -> int:
        """How many measurements hold a gross outlier, or are one as a whole."""
        gross = (self.hyperparameters.outlier_weights < _GROSS_OUTLIER_WEIGHT).any(axis=0)
        return int((gross | (np.abs(self.gain_errors) > GROSS_GAIN_ERROR).any(axis=1)).sum())

    def corrected(self, amplitudes: Floats, settings: Floats | Ints, modes: Ints) -> Floats:
        """The predictive mean: the forward model's amplitudes plus the expected discrepancy."""
        outputs, corrected = self.model.outputs.fitted, amplitudes.copy()
        in_sds = (
            self.correlation(settings, modes) @ (self.discrepancy_sd * self.weighted_residuals).T
        )
        corrected[:, outputs] += self.noise.discrepancy_sd(amplitudes[:, outputs]) * in_sds
        return corrected

    def prediction_errors(
        self, settings: Ints, modes: Ints, response: Response, normals: tuple[Floats, Floats]
    ) -> Floats:
        """Draws of the truth minus the predictive mean at one setting, as (draw, output).

        `normals` are standard normal, as (draw, parameter) and (draw, output).
        """
        (for_parameters, for_outputs), outputs = normals, self.model.outputs.fitted
        slopes = self._slopes(response, settings, modes, np.arange(response.amplitudes.shape[1]))
        errors = for_parameters @ self.covariance_factor.T @ slopes.T
        sd = self.noise.discrepancy_sd(response.amplitudes[0])
        cross = sd[outputs, None] * self.discrepancy_sd * self.correlation(settings[None], modes)
        errors[:, outputs] -= for_parameters @ (cross[:, None] @ self.weighted_jacobian)[:, 0].T
        variance = sd**2
        variance[outputs] -= np.einsum("ct,ctu,cu->c", cross, self.residual_precision, cross)
        return np.asarray(errors + for_outputs * np.sqrt(variance.clip(0)))

    def value_factor(self, settings: Ints, modes: Ints, rows: Floats | None = None) -> Floats:
        """A (row, parameter) factor of the covariance of the log values at one setting.

        `rows` are linear combinations of the model's `blocks`; by default each DAC's own value.
        """
        model = self.model
        rows = (
            np.eye(model.dacs, model.dacs + len(self.parameters["untuned"]))
            if rows is None
            else rows
        )
        untuned = rows[:, model.dacs :]
        levels = untuned.reshape(len(rows), len(model.untuned), model.tree.size).sum(axis=2)
        by_signal = np.hstack(
            [np.zeros((len(rows), len(self.parameters["signal"]))), levels, untuned]
        )
        as_outputs = Response(np.empty(0), rows[None, :, : model.dacs], by_signal[None])
        slopes = self._slopes(as_outputs, settings, modes, np.zeros(len(rows), dtype=np.int64))
        return slopes @ self.covariance_factor

    def _slopes(self, response: Response, settings: Ints, modes: Ints, outputs: Ints) -> Floats:
        """The Jacobian of a measurement that is still to come, as (output, parameter)."""
        now = Conditions(settings[None], modes[None], np.zeros(1, dtype=np.int64))
        unmeasured = np.zeros((1, len(self.data.step)))
        return self.model.jacobian(response, now, outputs, self.suspects, unmeasured)[:, 0]
