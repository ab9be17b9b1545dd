"""The simulated chips: a linear cable, and the same with the real chip's faults."""

from collections.abc import Sequence

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.backends import noise
from dendrotune.backends.base import CLIPPED, Backend, BackendChoice, Request
from dendrotune.errors import BackendError
from dendrotune.experiment import Experiment
from dendrotune.neuron import cable, circuit
from dendrotune.neuron.circuit import ADC_MAX, TAU_SYN, DacCurve
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.results import BackendInfo

REST, REST_SD = 255.0, 6.0
CONDUCTANCE_MISMATCH = 0.12
FLOOR_MISMATCH = 0.15
EXPONENT_MISMATCH = 0.08
SYNAPSE_MISMATCH = 0.07
READOUT_MISMATCH = 0.04
_CHIP_0_COUPLING, _CHIP_0_SYNAPSE = 1.016, 0.992
"""Fitted, so that chip 0 gives the paper's λ and h_00 at DAC 511 despite its mismatch."""


class IdealChip(Backend):
    """The nominal cable: no noise, mismatch or ADC."""

    instant = vectorised = reproducible = parallel = True
    costly = False
    ceiling = np.inf

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self.info = BackendInfo("ideal", simulated=True)
        n = self.neuron.compartments
        current = circuit.STEPS_PER_WEIGHT * self.protocol.sources * self.protocol.weight
        self.gain: Floats = np.full((n, n), current)
        """From the unit cable to ADC steps, as (compartment, input)."""
        self.leak_curve, self.coupling_curve = circuit.LEAK_CURVE, circuit.COUPLING_CURVE

    def seconds(self, inputs: int) -> float:
        n = self.neuron.compartments
        return 2e-5 + 1.5e-6 * n * inputs + 1e-7 * n * n

    def measure(self, request: Request) -> Floats:
        return self._peaks(request.settings, request.inputs).height

    def record(self, request: Request) -> Traces:
        return Traces.of(self._epsps(request)[:, None])

    def noise_free(self, settings: Ints, inputs: Sequence[int]) -> Floats:
        return self._peaks(settings, inputs).height

    def conductances(self, settings: Ints) -> tuple[Floats, Floats]:
        neuron = self.neuron
        return circuit.conductances(
            settings, neuron.leak_mode, neuron.coupling_mode, self.leak_curve, self.coupling_curve
        )

    def _modes(self, settings: Ints) -> cable.Modes:
        return cable.modes(self.neuron.tree, *self.conductances(settings))

    def _peaks(self, settings: Ints, inputs: Sequence[int]) -> cable.Peaks:
        unit = cable.peaks(self._modes(settings), inputs, TAU_SYN)
        return unit._replace(height=unit.height * self.gain[:, list(inputs)])

    def _epsps(self, request: Request) -> Floats:
        site, since_spike = request.inputs[0], np.maximum(TIMES, 0)[None]
        unit = cable.responses(self._modes(request.settings), [site], since_spike, TAU_SYN)
        return unit[0, :, 0] * self.gain[:, [site]]


class VirtualChip(IdealChip):
    """Adds mismatch, fixed by the chip's number, then noise and a 10-bit ADC."""

    ceiling = ADC_MAX

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self.info = BackendInfo("virtual", simulated=True, chip=choice.chip)
        # Drawn for every circuit, so that a compartment keeps its faults when the neuron grows.
        draws = np.random.default_rng(choice.chip).standard_normal((9, limits.COMPARTMENTS))
        draws = draws[:, : self.neuron.compartments].clip(-2.5, 2.5)
        coupling, synapse = (_CHIP_0_COUPLING, _CHIP_0_SYNAPSE) if choice.chip == 0 else (1, 1)
        self.leak_curve = _mismatched(self.leak_curve, draws[0:3], 1)
        self.coupling_curve = _mismatched(self.coupling_curve, draws[3:6, 1:], coupling)
        readouts, synapses = READOUT_MISMATCH * draws[6], SYNAPSE_MISMATCH * draws[7]
        self.gain = self.gain * synapse * np.exp(readouts[:, None] + synapses)
        self.rest: Floats = REST + REST_SD * draws[8]
        self._headroom = (ADC_MAX - self.rest)[:, None]

    def measure(self, request: Request) -> Floats:
        settings, inputs, spikes = request.settings, list(request.inputs), request.spikes
        streams = noise.generators(request.trial, self.choice.chip, request.rows)
        if request.unbiased:
            unit = cable.responses(self._modes(settings), inputs, noise.BIN_CENTRES[None], TAU_SYN)
            binned = unit * self.gain[:, inputs, None]
            return noise.unbiased_amplitudes(binned, spikes, self._headroom, streams).round(3)
        peaks = self._peaks(settings, inputs)
        return noise.noisy_amplitudes(peaks, spikes, self._headroom, streams).round(3)

    def record(self, request: Request) -> Traces:
        if noise.clips(self.noise_free(request.settings, request.inputs), self._headroom).any():
            raise BackendError(f"the recording failed: {CLIPPED}")
        generator = next(noise.generators(request.trial, self.choice.chip, request.rows))
        jitter = generator.standard_normal(request.spikes)
        return Traces.of(
            np.rint(rest + noise.noisy_trials(epsp, jitter, generator)).clip(0, ADC_MAX)
            for rest, epsp in zip(self.rest, self._epsps(request), strict=True)
        )


def _mismatched(nominal: DacCurve, draws: Floats, trim: float) -> DacCurve:
    return DacCurve(
        middle=nominal.middle * trim * np.exp(CONDUCTANCE_MISMATCH * draws[0]),
        floor=nominal.floor * np.exp(FLOOR_MISMATCH * draws[1]),
        exponent=nominal.exponent * np.exp(EXPONENT_MISMATCH * draws[2]),
    )
