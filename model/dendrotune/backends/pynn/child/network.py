"""Copies of one neuron as a PyNN network, in a call order that suits pynn_brainscales before and
since June 2026. Circuits go by their number on the chip, and times are in µs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np

from dendrotune.arrays import Floats

FAST_ADC, CADC = "madc", "cadc"
Signals = dict[int, tuple[Floats, Floats]]
"""Times and values, by circuit."""
_NO_RESET = {"reset_i_bias": 0, "reset_enable_division": True, "reset_enable_multiplication": False}
_EXCITATORY_TAU, _INHIBITORY_TAU = "excitatory_input_i_bias_tau", "inhibitory_input_i_bias_tau"
_HIGHEST_CODE = 1022
Added = tuple[int, list[int]]
"""A circuit, and the weights of more sources for it. They inhibit unless one is positive."""
Pulse = tuple[int, float, float]
"""A circuit, and from when to when its current is on."""


class OutOfRange(Exception):
    """With this calibration, the chip cannot give a stimulus."""


class Layout(TypedDict):
    """The circuits of one copy."""

    circuits: list[int]
    active: list[int]
    """For each compartment, the circuit that is stimulated."""
    recorded: list[int]


class Tuning(TypedDict):
    """The values that one copy is to have."""

    copy: int
    parameters: list[dict[str, int]]
    """For each of the copy's circuits."""
    weights: list[list[int]]
    """For each compartment and source."""


def _check_that_values_last(pynn: Any) -> None:
    is_new_api = hasattr(pynn, "get_execution_instance_data")
    if is_new_api and not hasattr(pynn.cells.HXNeuron, "validate_parameter_space"):
        raise RuntimeError(
            "this pynn_brainscales, from between 12 June and 6 July 2026, loads the calibration "
            "again before each run, which would undo every tuned value. Use an older or a newer one"
        )


class Network:
    """The PyNN objects of all copies, which writes to them only what has changed.

    Which synapses an input gets depends on all projections, so every compartment has one, whether
    it is stimulated or not. Exported scripts do the same. The copies share their sources, and so
    take no more rows of synapses than one neuron.
    """

    def __init__(
        self, pynn: Any, calibration: Any, layouts: list[Layout], sources: int, weight: int
    ) -> None:
        _check_that_values_last(pynn)
        self._pynn, self._calibration, self.layouts = pynn, calibration, layouts
        self._sources_each, self._untuned_weight = sources, weight
        self._numbers = sorted(each for layout in layouts for each in layout["circuits"])
        self._index = {number: i for i, number in enumerate(self._numbers)}
        self._targets = [sorted(x) for x in zip(*(each["active"] for each in layouts), strict=True)]
        self._tunings: dict[int, Tuning] = {}
        self._added: list[Added] = []
        self._is_set_up = False

    def build(self) -> None:
        self.close()
        pynn = self._pynn
        pynn.setup(initial_config=self._calibration, neuronPermutation=self._numbers)
        self._is_set_up = True
        cell = pynn.cells.HXNeuron(threshold_enable=False)
        self._population = pynn.Population(len(self._numbers), cell)
        self._circuits = {number: self._view([number]) for number in self._numbers}
        self._sources: list[Any] = []
        self._projections = [
            self._project(self._sources_each, targets, self._untuned_weight)
            for targets in self._targets
        ]
        # These come last, so that the others keep their synapses.
        for number, weights in self._added:
            added = self._project(len(weights), [number], 1 if max(weights) > 0 else -1)
            added.set(weight=np.array(weights, float)[:, None])
        self.has_cadc = self._knows_the_cadc()
        # Since July 2026, the calibration is applied here, and nothing can be set before.
        pynn.run(None, pynn.RunCommand.PREPARE)
        self._written: dict[int, dict[str, int]] = {number: {} for number in self._numbers}
        self._calibrated_taus = {
            number: self._circuits[number].get([_EXCITATORY_TAU, _INHIBITORY_TAU])
            for number, weights in self._added
            if min(weights) < 0
        }
        untuned = [self._untuned_weight] * self._sources_each
        self._weights = [dict.fromkeys(each, untuned) for each in self._targets]
        self._firing: set[int] = set()
        self._recording: tuple[str, list[int]] = FAST_ADC, []

    def close(self) -> None:
        if self._is_set_up:
            self._is_set_up = False
            self._pynn.end()

    def tune(self, tunings: list[Tuning], added: Sequence[Added] = ()) -> None:
        """Sets these copies' values for the runs from here on. The others stay as they are."""
        self._tunings.update((each["copy"], each) for each in tunings)
        if list(added) != self._added:
            self._added = list(added)
            self.build()

    def run(
        self,
        device: str,
        circuits: list[int],
        spike_times: dict[int, Floats],
        duration: float,
        pulses: Sequence[Pulse] = (),
    ) -> Signals:
        """Makes one hardware run, and returns the samples of these circuits.

        `spike_times` are by input: first the compartments' own, then the added ones. Pulses end
        before the run does. A circuit of which nothing arrived has no samples.
        """
        self._select(device, sorted(circuits))
        self._write_changes()
        for idle in self._firing - set(spike_times):
            self._sources[idle].set(spike_times=[])
        self._firing = set(spike_times)
        # PyNN has no current source, so each edge of a pulse begins a new snippet of the run.
        edges = sorted({0.0, duration, *(edge for _, *both in pulses for edge in both)})
        commands = self._pynn.RunCommand
        for start, stop in pairwise(edges):
            flowing = {number for number, on, off in pulses if on <= start < off}
            for number, _, _ in pulses:
                self._write(number, {"constant_current_enable": number in flowing})
            # Since June 2026, a source that was not set for a snippet repeats the spikes of the one
            # before, or stays silent after PREPARE, with no error.
            for index, times in spike_times.items():
                self._sources[index].set(spike_times=(times / 1000).tolist())
            command = commands.APPEND if stop < duration else commands.EXECUTE
            self._pynn.run((stop - start) / 1000, command)
        # reset() would lose the traces.
        signals = self._population.get_data(clear=True).segments[-1].irregularlysampledsignals
        self._pynn.reset()
        snippets = {number: [(np.empty(0), np.empty(0, np.float32))] for number in circuits}
        for each in signals:
            number = self._numbers[each.array_annotations["channel_index"][0]]
            times = np.multiply(each.times.magnitude, 1000, dtype=float)
            snippets.setdefault(number, []).append((times, each.magnitude[:, 0]))
        return {
            number: (np.concatenate([t for t, _ in own]), np.concatenate([v for _, v in own]))
            for number, own in snippets.items()
        }

    def _project(self, sources: int, targets: list[int], weight: int) -> Any:
        pynn = self._pynn
        self._sources.append(pynn.Population(sources, pynn.cells.SpikeSourceArray(spike_times=[])))
        return pynn.Projection(
            self._sources[-1],
            self._view(targets),
            pynn.AllToAllConnector(),
            synapse_type=pynn.standardmodels.synapses.StaticSynapse(weight=weight),
            receptor_type="inhibitory" if weight < 0 else "excitatory",
        )

    def _view(self, circuits: list[int]) -> Any:
        return self._pynn.PopulationView(self._population, [self._index[x] for x in circuits])

    def _knows_the_cadc(self) -> bool:
        """Whether PyNN has this device. It records no variable, which could not be taken back."""
        try:
            self._population.record([], device=CADC)
        except ValueError:
            return False
        return True

    def _select(self, device: str, circuits: list[int]) -> None:
        # Since June 2026, each call of `record` has the network mapped again.
        if (device, circuits) == self._recording:
            return
        if self._recording[0] == CADC:
            # record(None) leaves a site on the CADC's list, which spoils every later recording.
            self.build()
        self._population.record(None)
        self._view(circuits).record(["v"], device=device)
        self._recording = device, circuits
        if device == CADC:
            # Its samples begin with the run, so there is no lead-in in which to recover.
            self._population.set(**_NO_RESET)

    def _write_changes(self) -> None:
        weights = [dict(each) for each in self._weights]
        for copy, tuning in self._tunings.items():
            layout = self.layouts[copy]
            for number, wanted in zip(layout["circuits"], tuning["parameters"], strict=True):
                self._write(number, wanted | self._inhibition(number, wanted))
            for site, number in enumerate(layout["active"]):
                weights[site][number] = tuning["weights"][site]
        for projection, old, new in zip(self._projections, self._weights, weights, strict=True):
            if new != old:
                projection.set(weight=np.array(list(new.values()), float).T)
        self._weights = weights

    def _write(self, number: int, wanted: dict[str, int]) -> None:
        written = self._written[number]
        if changes := {name: x for name, x in wanted.items() if written.get(name) != x}:
            self._circuits[number].set(**changes)
            written.update(changes)

    def _inhibition(self, number: int, wanted: dict[str, int]) -> dict[str, int]:
        """Keeps an inhibited circuit's two time constants equal, if the excitatory one is tuned.

        They are equal at their calibrated codes, so those keep their ratio.
        """
        if number not in self._calibrated_taus or _EXCITATORY_TAU not in wanted:
            return {}
        excitatory, inhibitory = (max(1, int(x)) for x in self._calibrated_taus[number])
        code = round(wanted[_EXCITATORY_TAU] * inhibitory / excitatory)
        if code > _HIGHEST_CODE:
            raise OutOfRange(
                f"the inhibition of circuit {number} can follow a synapse code from 0 to "
                f"{_HIGHEST_CODE * excitatory // inhibitory}, not {wanted[_EXCITATORY_TAU]}"
            )
        return {_INHIBITORY_TAU: code}
