"""The simulated chips: the nominal circuits, and the same with the real chip's faults.

A passive neuron is solved in closed form, and one that fires by stepping through time.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends import noise
from dendrotune.backends.base import Backend, BackendChoice, Request, Trial
from dendrotune.backends.mismatch import GENERATION, REST, Mismatch
from dendrotune.backends.virtual_firing import SETTLING_US, ActiveCircuits, Noisy, Undisturbed
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES, late_edges
from dendrotune.features.responses import as_stored
from dendrotune.hardware.placement import Placement, in_order
from dendrotune.neuron import circuit
from dendrotune.neuron.circuit import ADC_MAX, TAU_SYN
from dendrotune.neuron.kinds import SYNAPSE, WEIGHT
from dendrotune.observe.observation import LATE, PEAK, TRACE
from dendrotune.observe.traces import JITTER, SAMPLES_PER_US, TIMES, Traces
from dendrotune.protocols import Protocol, Response, Responses, SpikeTrain
from dendrotune.results import BackendInfo
from dendrotune.simulators import cable

_FIRING_SAMPLES_PER_US = 8


class IdealChip(Backend):
    """The nominal cable: no noise, mismatch or ADC."""

    instant = vectorised = reproducible = parallel = is_steady = True
    costly = False
    reads_membrane = True
    ceiling = np.inf
    features = (PEAK, TRACE)

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self.info = BackendInfo("ideal", simulated=True)
        n = self.neuron.compartments
        current = circuit.STEPS_PER_WEIGHT * self.protocol.sources * self.protocol.weight
        self.gain: Floats = np.full((n, n), current)
        """From the unit cable to ADC steps, as (compartment, input)."""
        self.readout_gains: Floats = np.ones(n)
        """The part of `gain` that belongs to each compartment's read-out, not to its membrane."""
        self.curves = {kind.name: kind.curve for kind in self.neuron.space.kinds}
        self.rest: Floats = np.full(n, REST)
        self._inhibition_gains: Floats = np.ones(n)
        self._current_gains: Floats = np.ones((2, n))
        """Of each compartment's source, and of its sink."""
        self.active = ActiveCircuits()

    def seconds(self, inputs: int) -> float:
        n = self.neuron.compartments
        return 2e-5 + 1.5e-6 * n * inputs + 1e-7 * n * n

    def seconds_of(self, request: Request) -> float:
        played_us = sum(each.duration for each in request.protocols)
        return self.seconds(len(request.inputs)) + 2e-7 * self.neuron.compartments * played_us

    def measure(self, request: Request) -> Floats:
        return self._peaks(request.settings, request.inputs).height

    def read(self, request: Request) -> dict[str, Floats]:
        found = super().read(request)
        if TRACE in request.features:
            found[TRACE] = self._measure_traces(request)
        if LATE in request.features:
            found[LATE] = self._measure_late(request)
        return found

    def record(self, request: Request) -> Traces | None:
        return Traces.of(self._epsps(request)[:, None])

    def play(self, settings: Ints, protocol: Protocol, trial: Trial) -> Response:
        self.check_protocol(protocol)
        if self.neuron.space.parts:
            return self._fired(settings, protocol, trial)
        samples = int(np.ceil(protocol.duration * SAMPLES_PER_US)) + 1
        times = np.linspace(0, protocol.duration, samples)
        voltages = self._repeats(settings, protocol, times, trial)
        silent = (np.empty(0),) * self.neuron.compartments
        return Response(times, voltages, (silent,) * protocol.repeats)

    def respond(self, request: Request) -> list[Responses]:
        if not self.neuron.space.parts:
            return super().respond(request)
        found: list[dict[str, Response]] = [{} for _ in request.rows]
        for k, protocol in enumerate(request.protocols):
            own = [self.calibrated(protocol, row) for row in request.settings]
            trials = [request.trial.part(row, k) for row in request.rows]
            for row, each in zip(found, self._stepped(request.settings, own, trials), strict=True):
                row[protocol.name] = as_stored(each)
        return list(found)

    def _fired(self, settings: Ints, protocol: Protocol, trial: Trial) -> Response:
        """Its narrow bins stand for samples."""
        samples = int(np.ceil(protocol.duration * _FIRING_SAMPLES_PER_US))
        fine, count = replace(protocol, bin_us=protocol.duration / samples), protocol.repeats
        trials = [trial.part(repeat, 0) for repeat in range(count)]
        repeats = self._stepped(np.tile(settings, (count, 1)), [fine] * count, trials)
        voltages = np.concatenate([each.voltages for each in repeats])
        return Response(
            np.r_[0, fine.bin_centres, protocol.duration],
            np.pad(voltages, [(0, 0), (0, 0), (1, 1)], mode="edge"),
            tuple(each.spikes[0] for each in repeats),
        )

    def _stepped(
        self, settings: Ints, protocols: Sequence[Protocol], trials: Sequence[Trial]
    ) -> list[Response]:
        """One binned response for each row. The protocols differ only in their stimuli."""
        from dendrotune.simulators.spiking import Stimuli, simulate

        first, stimuli = protocols[0], [Stimuli.of(each) for each in protocols]
        neurons = self.active.compartments(self.neuron.space, settings, self.curves)
        disturbance = self._disturbance(trials)
        for row, each in enumerate(stimuli):
            each.synaptic[:, 3] *= disturbance.jitter(row, len(each.synaptic))
        drive = disturbance.currents(self.neuron.compartments, first)
        timing = first.duration, first.bin_us
        found = simulate(
            self.neuron.tree, neurons, stimuli, *timing, drive=drive, settling=SETTLING_US
        )
        return [
            disturbance.read(row, found.response(row, first), first) for row in range(len(settings))
        ]

    def _disturbance(self, trials: Sequence[Trial]) -> Undisturbed:
        return Undisturbed()

    def _repeats(self, settings: Ints, protocol: Protocol, times: Floats, trial: Trial) -> Floats:
        once = self._voltages(settings, protocol, times, np.ones)
        return np.broadcast_to(once, (protocol.repeats, *once.shape))

    def _voltages(
        self, settings: Ints, protocol: Protocol, times: Floats, jitter: Callable[[int], Floats]
    ) -> Floats:
        """(recorded site, time) before the ADC. `jitter` gives factors for so many spikes."""
        n, events = self.neuron.compartments, defaultdict[int, list[Sequence[float]]](list)
        for train in protocol.trains:
            currents = self._synaptic_current(train) * jitter(len(train.times))
            events[train.site] += [(t, x, 0) for t, x in zip(train.times, currents, strict=True)]
        for site, start, stop, code in protocol.steps:
            gain = self._current_gains[int(code < 0), site]
            current = code * circuit.STEPS_PER_CURRENT_CODE * gain
            events[site] += [(start, 0, current), (stop, 0, -current)]
        system, tau_syn, _ = self._cable(settings[None], range(n))
        taus, membrane = np.broadcast_to(tau_syn, (1, n))[0], np.zeros((n, len(times)))
        for site, rows in events.items():
            if rows:
                membrane += cable.driven_response(system, site, taus[site], np.array(rows), times)
        read = self.rest[:, None] + self.readout_gains[:, None] * membrane
        return read[list(protocol.recorded)]

    def _synaptic_current(self, train: SpikeTrain) -> float:
        """The first value of one spike's current, in steps of the membrane per µs."""
        site, sources = train.site, self.protocol.sources
        shares = (abs(train.weight) + np.arange(sources)) // sources
        curve = self.curves.get(WEIGHT.name, WEIGHT.curve)
        weight = curve(np.tile(shares[:, None], self.neuron.compartments))[:, site].sum()
        if train.weight < 0:
            return float(-weight * circuit.STEPS_PER_WEIGHT * self._inhibition_gains[site])
        usual = self.gain[site, site] / self.readout_gains[site]
        return float(usual * weight / (sources * self.protocol.weight))

    def noise_free_traces(self, settings: Ints, inputs: Sequence[int]) -> Floats:
        return self._binned(settings, inputs, EDGES)

    def _binned(self, settings: Ints, inputs: Sequence[int], edges: Floats) -> Floats:
        distinct, places = _distinct(settings)
        system, tau_syn, gain = self._cable(distinct, inputs)
        traces = cable.binned_responses(system, inputs, edges, tau_syn) * gain[..., None]
        return traces.take(places, axis=0)

    def noise_free(self, settings: Ints, inputs: Sequence[int]) -> Floats:
        return self._peaks(settings, inputs).height

    def conductances(self, settings: Ints) -> tuple[Floats, Floats]:
        found = self.neuron.space.quantities(settings, self.curves)
        return found["leak"], found["coupling"]

    def _measure_traces(self, request: Request) -> Floats:
        return self.noise_free_traces(request.settings, request.inputs)

    def _measure_late(self, request: Request) -> Floats:
        return self._binned(request.settings, request.inputs, late_edges())

    def _cable(
        self, settings: Ints, inputs: Sequence[int]
    ) -> tuple[cable.Modes, cable.Tau, Floats]:
        """The modes, the inputs' time constants, and the gains as (..., compartment, input)."""
        found, sites = self.neuron.space.quantities(settings, self.curves), list(inputs)
        system = cable.modes(
            self.neuron.tree, found["leak"], found["coupling"], found.get("capacitance")
        )
        gain = self.gain[:, sites]
        if "weight" in found:
            gain = gain * found["weight"][:, None, sites] / self.protocol.weight
        return system, 1 / found["synapse"][:, sites] if "synapse" in found else TAU_SYN, gain

    def _peaks(self, settings: Ints, inputs: Sequence[int]) -> cable.Peaks:
        distinct, places = _distinct(settings)
        system, tau_syn, gain = self._cable(distinct, inputs)
        unit = cable.peaks(system, inputs, tau_syn)
        scaled = unit._replace(height=np.maximum(unit.height * gain, 1e-100))
        return cable.Peaks(*(each.take(places, axis=0) for each in scaled))

    def sampled(self, request: Request, times: Floats) -> Floats:
        system, tau_syn, gain = self._cable(request.settings, request.inputs)
        return cable.responses(system, request.inputs, times[None], tau_syn) * gain[..., None]

    def _epsps(self, request: Request) -> Floats:
        return self.sampled(request, np.maximum(TIMES, 0))[0, :, 0]


class VirtualChip(IdealChip):
    """The cable with noise, a 10-bit ADC, and a mismatch that belongs to chip and circuits."""

    reads_membrane = False
    ceiling = ADC_MAX
    host = "dendrotune.backends.virtual_cadc:VirtualHost"

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self._nominal_gain, self._generation = self.gain, GENERATION
        self.place(self.layout(choice.first_circuit))

    def layout(self, first_circuit: int) -> Placement:
        return in_order(self.neuron.space, first_circuit)

    def reproduce(self, then: BackendInfo) -> None:
        if self.placement and (then.name, then.chip) == ("virtual", self.choice.chip):
            self._generation = then.generation or 1
            self.place(self.placement)

    def place(self, placement: Placement) -> None:
        super().place(placement)
        chip, space, circuits = self.choice.chip, self.neuron.space, placement.circuits
        # On its first circuits, a virtual chip is named by its number alone.
        named = tuple(circuits) if circuits[0] else None
        generation = self._generation if self._generation > 1 and SYNAPSE in space.kinds else None
        day = self.choice.day
        self.info = BackendInfo("virtual", True, chip, None, named, generation, day or None)
        mismatch = Mismatch(chip, self._generation, day)
        holders = [placement.parameters[name] for name in space.names]
        self.curves = {
            k.name: k.curve if k.part else mismatch.curve(k, holders[space.blocks[k.name]])
            for k in space.kinds
        }
        if space.parts:
            self.active = ActiveCircuits.of(mismatch, space, placement)
        self.gain = mismatch.gains(self._nominal_gain, placement.active)
        self.readout_gains = mismatch.readout_gains(placement.active)
        self.rest = mismatch.rest(placement.active)
        self._headroom = (ADC_MAX - self.rest)[:, None]
        self._inhibition_gains = mismatch.inhibition_gains(placement.active)
        self._current_gains = mismatch.current_gains(placement.active)

    def _disturbance(self, trials: Sequence[Trial]) -> Undisturbed:
        streams = [next(noise.generators(trial, self.choice.chip, [0])) for trial in trials]
        return Noisy(streams, self.readout_gains)

    def _repeats(self, settings: Ints, protocol: Protocol, times: Floats, trial: Trial) -> Floats:
        generator = next(noise.generators(trial, self.choice.chip, [0]))
        shape = len(protocol.recorded), len(times)

        def jitter(spikes: int) -> Floats:
            return generator.normal(1, JITTER, spikes)

        repeats = [
            self._voltages(settings, protocol, times, jitter) + noise.long_noise(*shape, generator)
            for _ in range(protocol.repeats)
        ]
        return np.asarray(np.rint(repeats).clip(0, ADC_MAX))

    def measure(self, request: Request) -> Floats:
        settings, inputs, spikes = request.settings, list(request.inputs), request.spikes
        streams = noise.generators(request.trial, self.choice.chip, request.rows)
        if request.unbiased:
            binned = self.sampled(request, noise.BIN_CENTRES)
            return noise.unbiased_amplitudes(binned, spikes, self._headroom, streams).round(3)
        peaks = self._peaks(settings, inputs)
        return noise.noisy_amplitudes(peaks, spikes, self._headroom, streams).round(3)

    def _measure_traces(self, request: Request) -> Floats:
        streams = noise.generators(request.trial, self.choice.chip, request.rows)
        return noise.noisy_bins(super()._measure_traces(request), request.spikes, streams).round(2)

    def _measure_late(self, request: Request) -> Floats:
        streams = noise.generators(request.trial, self.choice.chip, request.rows)
        bins, factor = super()._measure_late(request), noise.late_cholesky()
        return noise.noisy_bins(bins, request.spikes, streams, factor).round(2)

    def record(self, request: Request) -> Traces | None:
        if noise.clips(self.noise_free(request.settings, request.inputs), self._headroom).any():
            return None  # Then `measure` reports the clipping.
        generator = next(noise.generators(request.trial, self.choice.chip, request.rows))
        jitter = generator.standard_normal(request.spikes)
        return Traces.of(
            np.rint(rest + noise.noisy_trials(epsp, jitter, generator)).clip(0, ADC_MAX)
            for rest, epsp in zip(self.rest, self._epsps(request), strict=True)
        )


def _distinct(settings: Ints) -> tuple[Ints, list[int]]:
    """The distinct rows, and each row's place among them. Repeats and twins share one cable."""
    places: dict[bytes, int] = {}
    found = [places.setdefault(row.tobytes(), len(places)) for row in settings]
    distinct = np.empty((len(places), settings.shape[1]), settings.dtype)
    distinct[found] = settings
    return distinct, found
