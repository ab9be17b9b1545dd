"""The chip model's posterior: its predictions, and the faulty DACs that it reveals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from dendrotune import inference
from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.forward import ChipModel, Response
from dendrotune.chip_model.measurements import Conditions, Measurements
from dendrotune.chip_model.prior import RAMPS, FreeCurve, interpolate
from dendrotune.inference import NoiseModel, Parameters
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, LEAK, SYNAPSE

_LARGE_DISCREPANCY, _MISFIT_SDS = 0.03, 4.0


@dataclass(frozen=True)
class Chip:
    """A point estimate of the chip: one value for every parameter, and its predictions."""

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
        """The log of what each DAC sets at (..., DAC) settings, interpolated between codes."""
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
        """For each code of a suspect DAC, the variance due to its distance from measured codes."""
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
        """The relative error with which the cable explains the data; 0 if that is acceptable."""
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


Fault = Literal["dead", "reversed", "jumping"]

MIN_MEASUREMENTS_TO_DIAGNOSE = 4
_MOST_SUSPECTS = 4
_MAX_FAULTS = 3
"""If more DACs look faulty, the data single out none of them."""
_LOG_BAYES_FACTOR_TO_SUSPECT = 8.0
_WALD_STATISTIC_TO_STAY = 12.0
_SIGNIFICANT_SDS = 4.0
_MID_RANGE_CODES = np.array([307, 715])
_MIN_PEER_STEEPNESS = 0.4
"""If a kind's other curves are flatter than this, the data do not constrain that kind."""
_UNUSUAL_SHARE, _MIN_MEASUREMENTS_FOR_PEER_TEST = 0.33, 8
"""A curve that differs from its peers by this share may hide a jump. Short runs do not check."""
_LEAST_JUMP = 0.12
"""In log conductance."""


def next_suspect(posterior: Posterior) -> int | None:
    """The DAC whose free curve would explain the residuals best, if its Bayes factor is high."""
    if len(posterior.suspects) >= _MOST_SUSPECTS or len(posterior.data.step) < 2:
        return None
    fit = posterior.laplace
    slopes = fit.intermediates.by_value
    scores = np.einsum("tck,ct->kt", slopes, fit.weighted_residuals)
    absorbed = (slopes.swapaxes(1, 2) @ fit.weighted_jacobian.swapaxes(0, 1)).swapaxes(0, 1)
    weighted = np.einsum("tck,ctu,uck->ktu", slopes, fit.residual_precision, slopes)
    information = weighted - absorbed @ absorbed.swapaxes(1, 2)
    log_bayes_factors, is_judged = np.zeros(len(scores)), posterior.model.space.is_conductance
    for dac, values in enumerate(posterior.data.settings.T):
        if dac not in posterior.suspects and np.ptp(values) and is_judged[dac]:
            suspect = FreeCurve.of(posterior.model.nominal[dac], values)
            basis = suspect.basis_at(values) * np.sqrt(suspect.diffuse_variances)
            precision = basis.T @ information[dac] @ basis + np.eye(basis.shape[1])
            score = scores[dac] @ basis
            explained = score @ np.linalg.solve(precision, score)
            log_bayes_factors[dac] = (explained - np.linalg.slogdet(precision)[1]) / 2
    best = int(log_bayes_factors.argmax())
    return best if log_bayes_factors[best] > _LOG_BAYES_FACTOR_TO_SUSPECT else None


def still_suspected(posterior: Posterior) -> list[int]:
    """The DACs that keep a free curve: suspects that pass a Wald test, and abnormal curves."""
    kept = []
    for dac in posterior.suspects:
        coefficients = posterior.parameters[dac]
        rows = posterior.blocks(posterior.covariance_factor)[dac]
        if coefficients @ np.linalg.solve(rows @ rows.T, coefficients) > _WALD_STATISTIC_TO_STAY:
            kept.append(dac)
    if len(posterior.data.step) >= MIN_MEASUREMENTS_TO_DIAGNOSE:
        kept += [dac for dac in diagnose(posterior) if dac not in kept]
    if len(posterior.data.step) >= _MIN_MEASUREMENTS_FOR_PEER_TEST:
        kept += [
            dac
            for dac, steepness, sd, usual in _steepness_and_peers(posterior)
            if abs(steepness - usual) - 2 * sd > _UNUSUAL_SHARE * usual and dac not in kept
        ]
    return kept[:_MOST_SUSPECTS]


def diagnose(posterior: Posterior) -> dict[int, Fault]:
    """The DACs that look faulty, by their curves' rise in mid-range and by suspects' steps.

    A smooth, rising curve can be tuned, so it is no fault however unlike the others it is.
    """
    faults: dict[int, Fault] = {}
    for dac, steepness, sd, usual in _steepness_and_peers(posterior):
        if steepness < min(-0.3, -3 * sd):
            faults[dac] = "reversed"
        elif steepness < 0.2 * max(usual, 1) and steepness + 2 * sd < 0.6 * max(usual, 0.6):
            faults[dac] = "dead"
    for dac in posterior.suspects:
        if _significant_jumps(posterior, dac).any():
            faults.setdefault(dac, "jumping")
    return faults if len(faults) <= min(_MAX_FAULTS, posterior.model.dacs // 2) else {}


def evidence_for(posterior: Posterior, dac: int) -> set[int]:
    """The indices of the two measurements that best show a DAC's fault."""
    between = _MID_RANGE_CODES
    if dac in posterior.suspects and (jumps := _significant_jumps(posterior, dac)).any():
        between = posterior.suspects[dac].knots[jumps.argmax() + np.arange(2)]
    return set(np.abs(posterior.data.settings[:, [dac]] - between).argmin(axis=0).tolist())


def _significant_jumps(posterior: Posterior, dac: int) -> Floats:
    """The size of a suspect's step between each two knots; zero where it is not significant."""
    jumps = np.abs(posterior.parameters[dac][RAMPS])
    jump_sd = posterior.laplace.sd(dac)[RAMPS]
    # Healthy curves differ most where they rise most, but not by more than that rise.
    curve = posterior.suspects[dac]
    least = np.maximum(_LEAST_JUMP, np.diff(curve.rise[curve.knots]))
    return np.where(jumps > np.maximum(least, _SIGNIFICANT_SDS * jump_sd), jumps, 0)


def _steepness_and_peers(posterior: Posterior) -> Iterator[tuple[int, float, float, float]]:
    """Yields (DAC, steepness, its SD, median steepness of its kind) for each observable curve."""
    steepness, sd = _steepness(posterior)
    for dac in np.flatnonzero(np.isfinite(sd)).tolist():
        peers = (posterior.model.kind == posterior.model.kind[dac]) & np.isfinite(sd)
        peers[dac] = False
        usual = float(np.median(steepness[peers])) if peers.sum() >= 2 else 1.0
        if usual >= _MIN_PEER_STEEPNESS:
            yield dac, steepness[dac], sd[dac], usual


def _steepness(posterior: Posterior) -> tuple[Floats, Floats]:
    """Each curve's rise over the nominal one, and its SD; infinite where a DAC hardly moved."""
    settings, modes = posterior.data.settings, posterior.data.modes[-1]
    nearest = np.abs(settings[:, None] - _MID_RANGE_CODES[:, None]).argmin(axis=0)
    low, high = np.take_along_axis(settings, nearest, axis=0)
    usual, rise = (
        interpolate(curves, high) - interpolate(curves, low)
        for curves in (posterior.model.nominal, posterior.curves)
    )
    sd = np.linalg.norm(
        posterior.value_factor(high, modes) - posterior.value_factor(low, modes), axis=1
    )
    moved, usual = (usual > 0.1) & posterior.model.space.is_conductance, np.maximum(usual, 0.1)
    return rise / usual, np.where(moved, sd / usual, np.inf)
