"""What is known about the chip after some measurements, and what that predicts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dendrotune import inference
from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.forward import ChipModel, Response
from dendrotune.chip_model.measurements import Conditions, Measurements
from dendrotune.chip_model.prior import FreeCurve, interpolate
from dendrotune.inference import NoiseModel, Parameters
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, LEAK, SYNAPSE

_LARGE_DISCREPANCY, _MISFIT_SDS = 0.03, 4.0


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
        return Chip(model, {}, model.prior.means)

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
class Posterior(Chip):
    """The most probable chip given some measurements, with its uncertainty."""

    data: Measurements
    laplace: inference.Posterior[Conditions]
    """Its arrays over the data hold only the model's fitted outputs."""

    @property
    def noise(self) -> NoiseModel:
        return self.laplace.noise

    @property
    def covariance_factor(self) -> Floats:
        return self.laplace.covariance_factor

    def blocks(self, rows: Floats) -> dict[str | int, Floats]:
        return self.laplace.blocks(rows)

    @property
    def misfit(self) -> float:
        """By what share the cable fails to explain the data; 0 if that is of no concern."""
        if not len(self.data.step):
            return 0.0
        if self.noise.discrepancy > _LARGE_DISCREPANCY:
            return self.noise.discrepancy
        # Traces of quite another shape pass for loud noise instead.
        measured = self.laplace.data.values
        off = float(np.median(np.sqrt(((measured - self.laplace.expected) ** 2).mean(axis=1))))
        size = float(np.sqrt((measured**2).mean()))
        is_wide = off > max(
            _MISFIT_SDS * self.model.nominal_noise.additive, _LARGE_DISCREPANCY * size
        )
        return off / size if is_wide and self.model.outputs.bins else 0.0

    def corrected(self, amplitudes: Floats, settings: Floats | Ints, modes: Ints) -> Floats:
        """The predictive mean: the forward model's amplitudes plus the expected discrepancy."""
        outputs, corrected = self.model.outputs.fitted, amplitudes.copy()
        coordinates = self.model.nominal_values(settings, modes)
        corrected[:, outputs] += self.laplace.discrepancy(amplitudes[:, outputs], coordinates)
        return corrected

    def prediction_errors(
        self, settings: Ints, modes: Ints, response: Response, normals: tuple[Floats, Floats]
    ) -> Floats:
        """Draws of the truth minus the predictive mean at one setting, as (draw, output).

        `normals` are standard normal, as (draw, parameter) and (draw, output).
        """
        model, values = self.model, response.amplitudes[0]
        slopes = self._slopes(response, settings, modes, np.arange(len(values)))
        coordinates = model.nominal_values(settings, modes)
        return self.laplace.prediction_errors(
            values, slopes, coordinates, model.outputs.fitted, normals
        )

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
        unmeasured = np.zeros((1, len(self.data.step)))
        now = Conditions(settings[None], modes[None], np.zeros(1, dtype=np.int64), unmeasured)
        return self.model.jacobian(response, now, outputs, self.suspects)[:, 0]


def time_constants(posterior: Posterior, settings: Ints, modes: Ints) -> tuple[Floats, Floats]:
    """For each DAC, C / g or τ_syn in µs, and the SD of its log; NaN for a kind that has none.

    A link's C is that of its child.
    """
    model = posterior.model
    logs = model.with_untuned(posterior.parameters, posterior.log_values(settings[None], modes))[0]
    rows = -np.eye(model.dacs, len(logs))
    for dac, each in enumerate(model.space.parameters):
        if each.kind.is_conductance and CAPACITANCE.name in model.blocks:
            rows[dac, model.blocks[CAPACITANCE.name].start + each.site] = 1
    has_one = [each.kind in (LEAK, COUPLING, SYNAPSE) for each in model.space.parameters]
    sd = np.linalg.norm(posterior.value_factor(settings, modes, rows), axis=1)
    return np.where(has_one, np.exp(rows @ logs), np.nan), np.where(has_one, sd, np.nan)
