"""Predicts measurements from parameters: a linear cable behind unknown curves and gains."""

from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.cables import Cables
from dendrotune.chip_model.measurements import Conditions, Outputs
from dendrotune.chip_model.prior import (
    INDIVIDUAL_SD,
    FreeCurve,
    interpolate,
    nominal_curve,
    prior_sds,
    smooth_basis,
    steepness_directions,
)
from dendrotune.experiment import Neuron, Protocol
from dendrotune.inference import (
    GAIN_ERRORS,
    ForwardModel,
    Linearisation,
    NoiseModel,
    Parameters,
    Prior,
)
from dendrotune.inference.model import split
from dendrotune.neuron import circuit
from dendrotune.neuron.kinds import CAPACITANCE, SYNAPSE, WEIGHT

_MOST_MEASUREMENTS, _MOST_PEAKS, _MOST_BINS = 28, 7_000, 6_000
_LARGE_DACS, _MOST_MEASUREMENTS_IF_LARGE = 64, 8
_CEILING = 0.75 * circuit.ADC_MAX
_CEILING_SHARPNESS = 24
_COMPRESSION_SCALE = 500.0
_FAINT = 15.0
"""A noisy maximum reads high, and more so for an EPSP below about this many ADC steps."""
_DRIFT_STEPS = 8
_LARGEST_DEPARTURE = 7.0
"""No log value strays further from the nominal one, which keeps the cable solvable."""
_MODES = 3
_DISCREPANCY_OFFSET = 10.0
"""In ADC steps."""
_LEARNT_SCALES = ("individual", "readout", "synapse", "untuned", "drift")
_DIFFUSE_GAIN_SD_OF_TRACES = 0.02


class Response(NamedTuple):
    """Predicted outputs and their derivatives, each as (batch, output, ...)."""

    amplitudes: Floats
    by_value: Floats
    """The slope against the log of what each DAC sets."""
    by_signal: Floats
    """The slope against the blocks "signal", "level" and "untuned"."""


class ChipModel:
    """The forward model and prior of one neuron on a chip, before any measurement."""

    def __init__(self, neuron: Neuron, protocol: Protocol, outputs: Outputs) -> None:
        self.tree, self.outputs, n = neuron.tree, outputs, neuron.compartments
        self.protocol = protocol
        # Modes that a search chooses are conditions of a measurement, and no part of the model.
        self.space = space = neuron.model_copy(update={"modes": {}}).space
        self.dacs, self._kinds = len(space), len(space.kinds)
        self.kind = np.array([space.kinds.index(each.kind) for each in space.parameters])
        """For each DAC, its kind's place among the kinds of the space."""
        kinds = [each.kind for each in space.parameters]
        self.nominal: Floats = np.array(list(map(nominal_curve, kinds)))
        """The log of what each DAC sets, as (DAC, value)."""
        self.nominal += np.log(space.mode_gains * space.scales)[:, None]
        self._basis = smooth_basis(*kinds)

        gains = [[*each.kind.modes.values()] or [1] * _MODES for each in space.parameters]
        self.log_mode_gains: Floats = np.log(gains / space.mode_gains[:, None])
        """(DAC, mode)"""
        self._switchable = np.flatnonzero(
            [each.kind in space.automatic for each in space.parameters]
        )

        # Traces show a capacitance and a synaptic time constant, whether these are tuned or not.
        self.untuned = [k for k in (CAPACITANCE, SYNAPSE) if outputs.bins and k not in space.kinds]
        self.blocks = space.blocks | {
            kind.name: slice(self.dacs + i * n, self.dacs + (i + 1) * n)
            for i, kind in enumerate(self.untuned)
        }
        self._drive = (
            circuit.STEPS_PER_WEIGHT
            * protocol.sources
            * (1 if WEIGHT in space.kinds else protocol.weight)
        )
        self.gain_of: Ints = outputs.column * bool(outputs.bins)
        """For each output, its gain error. All bins of one input share the jitter of its spikes."""
        self.gains = int(self.gain_of.max()) + 1
        most = _MOST_BINS if outputs.bins else _MOST_PEAKS
        self.is_large = self.dacs > _LARGE_DACS and not outputs.bins
        """Whether its fit is so costly that it keeps fewer measurements, and iterates less."""
        kept = _MOST_MEASUREMENTS_IF_LARGE if self.is_large else _MOST_MEASUREMENTS
        self.capacity = min(kept, max(3, most // len(outputs.fitted)))
        """The most measurements that a posterior keeps."""
        root = protocol.spikes**0.5
        self.nominal_noise = NoiseModel(
            3 / root, 0.007 / root, 0.003, 0.007 / root, _DISCREPANCY_OFFSET
        )
        switchable = (_MODES - 1) * len(self._switchable)
        sds = prior_sds(
            space, len(outputs.inputs), self.untuned, switchable, self.nominal_noise.additive
        )
        of_kinds = zip(np.eye(self._kinds), space.kinds, strict=True)
        shapes = np.vstack([np.kron(own, steepness_directions(kind)) for own, kind in of_kinds])
        common = np.diag(sds["common"] ** 2) + shapes.T @ shapes
        sds["common"] = sd = np.sqrt(common.diagonal())
        mean = np.zeros(sum(map(len, sds.values())))
        self.prior = Prior(sds, mean, np.linalg.inv(common / np.outer(sd, sd)), _LEARNT_SCALES)

    def informed(self, mean: Floats, covariance: Floats) -> "ChipModel":
        """A copy with this prior for the leading parameters, which are all but the drift."""
        model, sd, drift = copy(self), np.sqrt(covariance.diagonal()), self.prior.sds["drift"]
        model.prior = Prior(
            split(np.r_[sd, drift], self.prior.sds),
            np.r_[mean, np.zeros_like(drift)],
            np.linalg.inv(covariance / np.outer(sd, sd)),
            learnt_scales=("drift",),
        )
        return model

    def curves(self, parameters: Parameters, suspects: Mapping[int, FreeCurve]) -> Floats:
        """The log of what each DAC sets, as (DAC, value)."""
        coefficients = parameters["common"].reshape(self._kinds, -1)[self.kind]
        coefficients[:, : len(INDIVIDUAL_SD)] += parameters["individual"].reshape(self.dacs, -1)
        departure = (self._basis @ coefficients[:, :, None])[:, :, 0]
        for dac, suspect in suspects.items():
            departure[dac] += suspect.basis @ parameters[dac]
        return np.asarray(self.nominal + departure.clip(-_LARGEST_DEPARTURE, _LARGEST_DEPARTURE))

    def nominal_values(self, settings: Floats | Ints, modes: Ints) -> Floats:
        """The nominal chip's log values at (..., DAC) settings."""
        gains = self.log_mode_gains[np.arange(self.dacs), modes]
        return np.asarray(interpolate(self.nominal, settings) + gains)

    def mode_offsets(self, parameters: Parameters, modes: Ints) -> Floats:
        """What (..., DAC) modes add to the curves."""
        offsets = self.log_mode_gains.copy()
        offsets[self._switchable, 1:] += parameters["modes"].reshape(-1, _MODES - 1)
        return np.asarray(offsets[np.arange(self.dacs), modes])

    def with_untuned(self, parameters: Parameters, log_values: Floats) -> Floats:
        """Extends (batch, DAC) log values by those of the kinds that are not tuned."""
        levels = np.log([float(kind.curve.middle) for kind in self.untuned]) + parameters["level"]
        untuned = np.repeat(levels, self.tree.size) + parameters["untuned"]
        return np.hstack([log_values, np.tile(untuned, (len(log_values), 1))])

    def drifted(self, parameters: Parameters, age: Ints) -> tuple[Floats, Floats]:
        """The offsets of each log value and of the log gain, `age` steps ago."""
        drift = _drift_basis(age) @ parameters["drift"].reshape(self._kinds + 1, -1).T
        return drift[:, self.kind], drift[:, -1:]

    def respond(
        self,
        parameters: Parameters,
        log_values: Floats,
        log_gains: Floats,
        slopes: bool,
        recorded: Ints | None = None,
    ) -> Response:
        """The outputs at (batch, DAC) log values and (batch, input) or (batch, 1) log gains.

        With `recorded`, only those of these compartments, which are given as (row, input).
        """
        values, outputs = np.exp(self.with_untuned(parameters, log_values)), self.outputs
        level, compression, ceiling, bias, faint_bias, latency = parameters["signal"]
        quantities = {name: values[:, at] for name, at in self.blocks.items()}
        linear_part = Cables(self.tree, outputs, quantities, latency, recorded)
        readout = parameters["readout"]
        local = (readout[:, None] if recorded is None else readout[recorded]) + parameters[
            "synapse"
        ]
        gain = self._drive * np.exp(level + local + log_gains[:, None])
        if WEIGHT.name in self.blocks:
            gain *= values[:, None, self.blocks[WEIGHT.name]][..., outputs.inputs]
        linear = np.maximum(gain[..., None] * linear_part.responses, 1e-100)
        load = linear / (_COMPRESSION_SCALE + linear)
        compressed = linear * np.exp(-compression * load)
        excess = _CEILING_SHARPNESS * (np.log(compressed / _CEILING) - ceiling)
        squeeze = np.log1p(np.exp(excess.clip(-40, 600)))
        clipped = compressed * np.exp(-squeeze / _CEILING_SHARPNESS)
        is_peak = np.arange(linear.shape[-1]) == 0
        faint = is_peak * _FAINT / (_FAINT + clipped)
        amplitudes = outputs.whitened((clipped + bias * is_peak + faint_bias * faint)[..., None])[
            ..., 0
        ]
        if not slopes:
            return Response(amplitudes, np.empty(0), np.empty(0))

        by_clipped = clipped * (1 - faint_bias * faint**2 / _FAINT)
        by_compressed = by_clipped * np.exp(-squeeze)
        by_gain = by_compressed * (1 - compression * load * (1 - load))
        by_response = by_gain * gain[..., None] / linear
        signal = [
            by_gain,
            -by_compressed * load,
            by_clipped - by_compressed,
            is_peak + 0 * faint,
            faint,
            by_response * linear_part.by_latency() if outputs.bins else 0 * faint,
        ]
        by_value = linear_part.slopes()
        by_value *= by_response[..., None]
        by_value = outputs.whitened(by_value)
        by_untuned = by_value[..., self.dacs :]
        by_level = by_untuned.reshape(*amplitudes.shape, len(self.untuned), self.tree.size).sum(
            axis=-1
        )
        by_signal = [outputs.whitened(np.stack(signal, axis=-1)), by_level, by_untuned]
        return Response(amplitudes, by_value[..., : self.dacs], np.concatenate(by_signal, axis=2))

    def jacobian(
        self,
        response: Response,
        conditions: Conditions,
        outputs: Ints,
        suspects: Mapping[int, FreeCurve],
    ) -> Floats:
        """The derivative of each output by each parameter, as (output, measurement, parameter).

        `response` holds just `outputs`.
        """
        settings, modes, age, measured = conditions
        by_value, by_signal = response.by_value.swapaxes(0, 1), response.by_signal.swapaxes(0, 1)
        by_gain, flat = by_signal[:, :, :1], (len(outputs), len(settings), -1)
        basis = self._basis[np.arange(self.dacs), settings]
        of_kind = np.eye(self._kinds)[self.kind]
        common = (of_kind[:, :, None] * basis[:, :, None, :]).reshape(*settings.shape, -1)
        individual = (
            np.eye(self.dacs)[:, :, None] * basis[:, :, None, : len(INDIVIDUAL_SD)]
        ).reshape(*settings.shape, -1)
        in_mode = (
            np.eye(self.dacs)[:, self._switchable, None] * np.eye(_MODES)[modes][:, :, None, 1:]
        )
        of_curves = np.concatenate(
            [common, individual, in_mode.reshape(*settings.shape, -1)], axis=2
        )
        drifting = np.concatenate([by_value @ of_kind, by_gain], axis=2)
        own_gain = by_gain * np.eye(self.gains)[self.gain_of[outputs], None]
        blocks = [
            (response.by_value @ of_curves).swapaxes(0, 1),
            by_gain * np.eye(self.tree.size)[self.outputs.compartment[outputs], None],
            by_gain * np.eye(len(self.outputs.inputs))[self.outputs.column[outputs], None],
            by_signal,
            drifting[..., None] * _drift_basis(age)[:, None],
            own_gain[:, :, None] * measured[:, :, None],
            *(
                by_value[:, :, [dac]] * suspect.basis[settings[:, dac]]
                for dac, suspect in suspects.items()
            ),
        ]
        return np.concatenate([block.reshape(flat) for block in blocks], axis=2)


class CableForwardModel(ForwardModel[Conditions]):
    """A `ChipModel`'s fitted outputs, as the inference sees them.

    Each suspect DAC adds a sparse block under its number: the coefficients of its free curve.
    """

    def __init__(self, model: ChipModel, suspects: Mapping[int, FreeCurve]) -> None:
        self._model, self._suspects = model, suspects
        self.prior, self.nominal_noise = model.prior, model.nominal_noise
        self.output_weights, self.gains = model.outputs.weights, model.gains
        if model.outputs.bins:
            self.resolves_gains = self.defers_hyperparameters = True
            self.diffuse_gain_sd = _DIFFUSE_GAIN_SD_OF_TRACES

    def predict(self, parameters: Parameters, conditions: Conditions) -> Floats:
        return self._respond(parameters, conditions, slopes=False).amplitudes

    def linearise(self, parameters: Parameters, conditions: Conditions) -> Linearisation:
        model, response = self._model, self._respond(parameters, conditions, slopes=True)
        jacobian = model.jacobian(response, conditions, model.outputs.fitted, self._suspects)
        return Linearisation(response.amplitudes, jacobian, intermediates=response)

    def coordinates(self, conditions: Conditions) -> Floats:
        return self._model.nominal_values(conditions.settings, conditions.modes)

    def sparse_variances(self, parameters: Parameters, diffuse: bool) -> list[Floats]:
        return [
            curve.prior_variances(parameters[dac]) + diffuse * curve.diffuse_variances
            for dac, curve in self._suspects.items()
        ]

    def _respond(self, parameters: Parameters, conditions: Conditions, slopes: bool) -> Response:
        model, outputs = self._model, self._model.outputs
        drift, log_gain = model.drifted(parameters, conditions.age)
        logs = interpolate(model.curves(parameters, self._suspects), conditions.settings)
        logs = logs + model.mode_offsets(parameters, conditions.modes) + drift
        gains = log_gain + conditions.measured @ parameters[GAIN_ERRORS].reshape(-1, self.gains)
        response = model.respond(parameters, logs, gains, slopes, outputs.nearest)
        return Response(*(x[:, outputs.fitted_in_nearest] if x.size else x for x in response))


def _drift_basis(age: Ints) -> Floats:
    """The basis functions of drift: a steady trend, and a recent turn."""
    return np.column_stack([age / _DRIFT_STEPS, np.minimum(age / _DRIFT_STEPS, 1)])
