"""The simulated chips: a linear cable, and the same with the real chip's faults."""

from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends import noise
from dendrotune.backends.base import Backend, BackendChoice, Request
from dendrotune.backends.mismatch import Mismatch
from dendrotune.chip.placement import Placement, in_order
from dendrotune.experiment import Experiment
from dendrotune.neuron import cable, circuit
from dendrotune.neuron.circuit import ADC_MAX, TAU_SYN
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.results import BackendInfo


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
        self.curves = {kind.name: kind.curve for kind in self.neuron.space.kinds}

    def seconds(self, inputs: int) -> float:
        n = self.neuron.compartments
        return 2e-5 + 1.5e-6 * n * inputs + 1e-7 * n * n

    def measure(self, request: Request) -> Floats:
        return self._peaks(request.settings, request.inputs).height

    def record(self, request: Request) -> Traces | None:
        return Traces.of(self._epsps(request)[:, None])

    def noise_free(self, settings: Ints, inputs: Sequence[int]) -> Floats:
        return self._peaks(settings, inputs).height

    def conductances(self, settings: Ints) -> tuple[Floats, Floats]:
        found = self.neuron.space.quantities(settings, self.curves)
        return found["leak"], found["coupling"]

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
    """Adds mismatch, fixed by the chip's number and the circuits, then noise and a 10-bit ADC."""

    ceiling = ADC_MAX

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self._nominal_gain = self.gain
        self.place(in_order(self.neuron.space, choice.first_circuit))

    def place(self, placement: Placement) -> None:
        super().place(placement)
        chip, space, circuits = self.choice.chip, self.neuron.space, placement.circuits
        # On its first circuits, a virtual chip is named by its number alone.
        named = tuple(circuits) if circuits[0] else None
        self.info = BackendInfo("virtual", simulated=True, chip=chip, circuits=named)
        mismatch, holders = Mismatch(chip), [placement.parameters[name] for name in space.names]
        self.curves = {
            k.name: mismatch.curve(k, holders[space.blocks[k.name]]) for k in space.kinds
        }
        self.gain = mismatch.gains(self._nominal_gain, placement.active)
        self.rest = mismatch.rest(placement.active)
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

    def record(self, request: Request) -> Traces | None:
        if noise.clips(self.noise_free(request.settings, request.inputs), self._headroom).any():
            return None  # Then `measure` reports the clipping.
        generator = next(noise.generators(request.trial, self.choice.chip, request.rows))
        jitter = generator.standard_normal(request.spikes)
        return Traces.of(
            np.rint(rest + noise.noisy_trials(epsp, jitter, generator)).clip(0, ADC_MAX)
            for rest, epsp in zip(self.rest, self._epsps(request), strict=True)
        )
