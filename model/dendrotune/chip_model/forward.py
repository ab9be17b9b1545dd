"""Predicts amplitudes from parameters: a linear cable behind unknown curves and gains."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.basis import VALUES, FreeCurve, smooth_basis
from dendrotune.chip_model.noise import NoiseModel
from dendrotune.chip_model.prior import COMMON_SD, INDIVIDUAL_SD, prior_sds
from dendrotune.chip_model.slopes import peak_slopes
from dendrotune.experiment import Neuron, Protocol
from dendrotune.neuron import cable, circuit
from dendrotune.neuron.kinds import COUPLING, LEAK

Parameters = Mapping[str | int, Floats]
"""Blocks: those of `ChipModel.prior_sd`; "gain_errors", each measurement's own log gain; then,
under a suspect DAC's number, the coefficients of its free curve."""

_MOST_OUTPUTS, _MOST_MEASUREMENTS, _MOST_VALUES = 640, 28, 7_000
_CEILING = 0.75 * circuit.ADC_MAX
_CEILING_SHARPNESS = 24
_COMPRESSION_SCALE = 500.0
_FAINT = 15.0
"""A noisy maximum reads high, and more so for an EPSP below about this many ADC steps."""
_DRIFT_STEPS = 8
_LARGEST_DEPARTURE = 7.0
"""No log conductance strays further from the nominal one, which keeps the cable solvable."""


class Response(NamedTuple):
    """Predicted amplitudes and their derivatives, each as (batch, output, ...)."""

    amplitudes: Floats
    by_conductance: Floats
    """The slope against each log conductance."""
    by_signal: Floats
    """The slope against the signal path: log gain, compression, log ceiling and two biases."""


class ChipModel:
    """The forward model and prior of one neuron on a chip, before any measurement.

    An output is a pair of compartment and input. `used` is (compartment, input), and marks the
    outputs that may be fitted.
    """

    def __init__(
        self, neuron: Neuron, protocol: Protocol, inputs: Sequence[int], used: NDArray[np.bool_]
    ) -> None:
        self.tree, self.inputs = neuron.tree, inputs
        n = self.tree.size

        self.space = space = neuron.space
        self._leaks, self._couplings = space.blocks[LEAK.name], space.blocks[COUPLING.name]
        self.kind = np.array([space.kinds.index(each.kind) for each in space.parameters])
        """For each DAC, its kind's place among the kinds of the space."""
        unit, parents = np.eye(n), self.tree.parents
        self.incidence = np.array(
            [
                unit[each.site] - each.kind.is_of_links * unit[parents[each.site - 1]]
                for each in space.parameters
            ]
        )
        """(DAC, compartment): the voltages that each conductance lies between."""
        self.nominal: Floats = np.log(space.values(np.tile(VALUES[:, None], len(space)))).T
        """Log conductance as (DAC, value)."""

        self.dacs, self._kinds = len(space), len(space.kinds)
        self._basis = smooth_basis(self.nominal, len(COMMON_SD))
        self._drive = circuit.STEPS_PER_WEIGHT * protocol.sources * protocol.weight
        self._compartment, self._column = np.indices(used.shape).reshape(2, -1)
        distances = np.column_stack([self.tree.distances(site) for site in inputs])
        rank = np.where(used, distances, np.inf).argsort(axis=0, kind="stable").argsort(axis=0)
        self.fitted_outputs: Ints = np.flatnonzero(used & (rank < _MOST_OUTPUTS // len(inputs)))
        """In a large neuron only those nearest to their inputs, which tell the most."""
        self.capacity = min(_MOST_MEASUREMENTS, _MOST_VALUES // len(self.fitted_outputs))
        """The most measurements that a posterior keeps."""
        self.nominal_noise = NoiseModel.nominal(protocol.spikes)
        self.prior_sd = prior_sds(
            self.dacs, self._kinds, n, len(inputs), self.nominal_noise.additive
        )

    def curves(self, parameters: Parameters, suspects: Mapping[int, FreeCurve]) -> Floats:
        """Log conductance as (DAC, value)."""
        coefficients = parameters["common"].reshape(self._kinds, -1)[self.kind]
        coefficients[:, : len(INDIVIDUAL_SD)] += parameters["individual"].reshape(self.dacs, -1)
        departure = (self._basis @ coefficients[:, :, None])[:, :, 0]
        for dac, suspect in suspects.items():
            departure[dac] += suspect.basis @ parameters[dac]
        return np.asarray(self.nominal + departure.clip(-_LARGEST_DEPARTURE, _LARGEST_DEPARTURE))

    def drifted(self, parameters: Parameters, age: Ints) -> tuple[Floats, Floats]:
        """The offsets of each log conductance and of the log gain, `age` steps ago."""
        drift = _drift_basis(age) @ parameters["drift"].reshape(self._kinds + 1, -1).T
        return drift[:, self.kind], drift[:, -1]

    def respond(
        self, parameters: Parameters, log_conductances: Floats, log_gain: Floats, slopes: bool
    ) -> Response:
        """The amplitudes at (batch, DAC) log conductances, and with `slopes` their derivatives."""
        conductances = np.exp(log_conductances)
        system = cable.modes(
            self.tree, conductances[:, self._leaks], conductances[:, self._couplings]
        )
        peaks = cable.peaks(system, self.inputs, circuit.TAU_SYN)
        level, compression, ceiling, bias, faint_bias = parameters["signal"]
        local = parameters["readout"][self._compartment] + parameters["synapse"][self._column]
        gain = self._drive * np.exp(level + local + log_gain[:, None])
        linear = gain * peaks.height.reshape(gain.shape)
        load = linear / (_COMPRESSION_SCALE + linear)
        compressed = linear * np.exp(-compression * load)
        excess = _CEILING_SHARPNESS * (np.log(compressed / _CEILING) - ceiling)
        squeeze = np.logaddexp(0, excess)
        clipped = compressed * np.exp(-squeeze / _CEILING_SHARPNESS)
        faint = _FAINT / (_FAINT + clipped)
        amplitudes = clipped + bias + faint_bias * faint
        if not slopes:
            return Response(amplitudes, np.empty(0), np.empty(0))

        by_clipped = clipped * (1 - faint_bias * faint**2 / _FAINT)
        by_compressed = by_clipped * np.exp(-squeeze)
        by_gain = by_compressed * (1 - compression * load * (1 - load))
        by_signal = [
            by_gain,
            -by_compressed * load,
            by_clipped - by_compressed,
            np.ones_like(faint),
            faint,
        ]
        by_conductance = peak_slopes(self.incidence, system, peaks.time, self.inputs)
        by_conductance = by_conductance.reshape(*gain.shape, -1) * conductances[:, None]
        by_conductance *= (by_gain * gain / linear)[:, :, None]
        return Response(amplitudes, by_conductance, np.stack(by_signal, axis=2))

    def jacobian(
        self,
        response: Response,
        settings: Ints,
        age: Ints,
        outputs: Ints,
        suspects: Mapping[int, FreeCurve],
        gain_errors: Floats,
    ) -> Floats:
        """The derivative of each amplitude by each parameter, as (output, measurement, parameter).

        `response` holds just `outputs`. `gain_errors` marks the one that each measurement had.
        """
        by_conductance = response.by_conductance.swapaxes(0, 1)
        by_signal = response.by_signal.swapaxes(0, 1)
        by_gain, flat = by_signal[:, :, :1], (len(outputs), len(settings), -1)
        basis = self._basis[np.arange(self.dacs), settings]
        of_kind = np.eye(self._kinds)[self.kind]
        common = (of_kind[:, :, None] * basis[:, :, None, :]).reshape(*settings.shape, -1)
        drifting = np.concatenate([by_conductance @ of_kind, by_gain], axis=2)
        blocks = [
            (response.by_conductance @ common).swapaxes(0, 1),
            by_conductance[..., None] * basis[:, :, : len(INDIVIDUAL_SD)],
            by_gain * np.eye(self.tree.size)[self._compartment[outputs], None],
            by_gain * np.eye(len(self.inputs))[self._column[outputs], None],
            by_signal,
            drifting[..., None] * _drift_basis(age)[:, None],
            by_gain * gain_errors,
            *(
                by_conductance[:, :, [dac]] * suspect.basis[settings[:, dac]]
                for dac, suspect in suspects.items()
            ),
        ]
        return np.concatenate([block.reshape(flat) for block in blocks], axis=2)


def _drift_basis(age: Ints) -> Floats:
    """The basis functions of drift: a steady trend, and a recent turn."""
    return np.column_stack([age / _DRIFT_STEPS, np.minimum(age / _DRIFT_STEPS, 1)])
