"""Copies of one neuron as a PyNN network, in a call order that suits pynn_brainscales before and
since June 2026. Circuits go by their number on the chip, and times are in µs."""

import importlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypedDict

import numpy as np

from dendrotune.arrays import Floats

FAST_ADC, CADC = "madc", "cadc"
Signals = dict[int, tuple[Floats, Floats]]
"""Times and values, by circuit."""
_NO_RESET = {"reset_i_bias": 0, "reset_enable_division": True, "reset_enable_multiplication": False}
_EXCITATORY_TAU, _INHIBITORY_TAU = "excitatory_input_i_bias_tau", "inhibitory_input_i_bias_tau"
_HIGHEST_CODE = 1022
Added = tuple[int, int, bool]
"""A compartment, the number of further sources for it in every copy, and whether they inhibit."""
Pulse = tuple[int, float, float]
"""A circuit, and from when to when its current is on."""
Reweight = tuple[int, int, float, list[int]]
"""An input, one of its circuits, and from when on its sources have these weights there."""


class Recorded(NamedTuple):
    """What one hardware run gave. A circuit of which nothing arrived has no samples."""

    signals: Signals
    spikes: dict[int, Floats]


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
    """For each input and source. The compartments' own inputs come first, then the added ones."""
    clocks: dict[str, int]
    """What the whole chip needs for it to fire. It is empty for a passive neuron."""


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
        self._clocks: dict[str, int] = {}
        self._is_set_up = False

    def build(self) -> None:
        self.close()
        pynn = self._pynn
        self._set_clocks()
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
        for site, count, inhibits in self._added:
            added = self._project(count, self._targets[site], -1 if inhibits else 1)
            self._projections.append(added)
        self.has_cadc = self._knows_the_cadc()
        # Since July 2026, the calibration is applied here, and nothing can be set before.
        pynn.run(None, pynn.RunCommand.PREPARE)
        self._written: dict[int, dict[str, int]] = {number: {} for number in self._numbers}
        # A view cannot read calibrated values, and a value that all circuits share comes as one.
        taus = self._population.get([_EXCITATORY_TAU, _INHIBITORY_TAU])
        self._calibrated_taus = {
            number: [np.broadcast_to(x, len(self._numbers))[self._index[number]] for x in taus]
            for site, _, inhibits in self._added
            for number in self._targets[site] * inhibits
        }
        untuned = [self._untuned_weight] * self._sources_each
        self._weights = [dict.fromkeys(each, untuned) for each in self._targets]
        self._weights += [{} for _ in self._added]
        self._firing: set[int] = set()
        self._recording: tuple[str, list[int], list[int]] = FAST_ADC, [], []

    def close(self) -> None:
        if self._is_set_up:
            self._is_set_up = False
            self._pynn.end()

    def tune(self, tunings: list[Tuning], added: Sequence[Added] = ()) -> None:
        """Sets these copies' values for the runs from here on. The others get no added input."""
        for each in self._tunings.values():
            del each["weights"][len(self._targets) :]
        self._tunings.update((each["copy"], each) for each in tunings)
        before = self._added, self._clocks
        self._added, self._clocks = list(added), tunings[0]["clocks"] if tunings else self._clocks
        if (self._added, self._clocks) != before:
            self.build()

    def run(
        self,
        device: str,
        circuits: list[int],
        spike_times: dict[int, Floats],
        duration: float,
        pulses: Sequence[Pulse] = (),
        reweights: Sequence[Reweight] = (),
        firing: Sequence[int] = (),
    ) -> Recorded:
        """Makes one hardware run, for the samples of the `circuits` and the spikes of the `firing`.

        `spike_times` are by input: first the compartments' own, then the added ones. Pulses end
        before the run does.
        """
        self._select(device, sorted(circuits), sorted(firing))
        self._write_parameters()
        for idle in self._firing - set(spike_times):
            self._sources[idle].set(spike_times=[])
        self._firing = set(spike_times)
        # PyNN has no current source, so each edge of a pulse begins a new snippet of the run.
        edges = {0.0, duration, *(edge for _, *both in pulses for edge in both)}
        edges.update(at for _, _, at, _ in reweights if at < duration)
        commands = self._pynn.RunCommand
        for start, stop in pairwise(sorted(edges)):
            self._write_weights([each for each in reweights if each[2] <= start])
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
        segment = self._population.get_data(clear=True).segments[-1]
        self._pynn.reset()
        return Recorded(self._signals(segment, circuits), self._spikes(segment, firing))

    def _signals(self, segment: Any, circuits: list[int]) -> Signals:
        snippets = {number: [(np.empty(0), np.empty(0, np.float32))] for number in circuits}
        for each in segment.irregularlysampledsignals:
            number = self._numbers[each.array_annotations["channel_index"][0]]
            times = np.multiply(each.times.magnitude, 1000, dtype=float)
            snippets.setdefault(number, []).append((times, each.magnitude[:, 0]))
        return {
            number: (np.concatenate([t for t, _ in own]), np.concatenate([v for _, v in own]))
            for number, own in snippets.items()
        }

    def _spikes(self, segment: Any, circuits: Sequence[int]) -> dict[int, Floats]:
        """Joins the trains, of which each circuit has one for each snippet."""
        snippets = {number: [np.empty(0)] for number in circuits}
        for train in segment.spiketrains:
            number = self._numbers[train.annotations["source_index"]]
            snippets[number].append(np.multiply(train.magnitude, 1000, dtype=float))
        return {number: np.sort(np.concatenate(own)) for number, own in snippets.items()}

    def _set_clocks(self) -> None:
        """They are no parameters of a cell, so they go into the calibration before `setup`."""
        if self._clocks:
            halco = importlib.import_module("dlens_vx_v3").halco
            for half in halco.iter_all(halco.CommonNeuronBackendConfigOnDLS):
                for name, value in self._clocks.items():
                    setattr(self._calibration.neuron_block.backends[half], name, value)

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

    def _select(self, device: str, circuits: list[int], firing: list[int]) -> None:
        # Since June 2026, each call of `record` has the network mapped again.
        if (device, circuits, firing) == self._recording:
            return
        if self._recording[0] == CADC:
            # record(None) leaves a site on the CADC's list, which spoils every later recording.
            self.build()
        self._population.record(None)
        if firing:
            # All in one call, since a second would replace the first.
            self._view(firing).record(["spikes"])
        if circuits:
            self._view(circuits).record(["v"], device=device)
        self._recording = device, circuits, firing
        if device == CADC:
            # Its samples begin with the run, so there is no lead-in in which to recover.
            self._population.set(**_NO_RESET)

    def _write_parameters(self) -> None:
        for copy, tuning in self._tunings.items():
            circuits = self.layouts[copy]["circuits"]
            for number, wanted in zip(circuits, tuning["parameters"], strict=True):
                self._write(number, wanted | self._inhibition(number, wanted))

    def _write_weights(self, reweights: list[Reweight]) -> None:
        weights = [dict(each) for each in self._weights[: len(self._targets)]]
        weights += [dict.fromkeys(self._targets[x], [0] * count) for x, count, _ in self._added]
        sites = [*range(len(self._targets)), *(site for site, _, _ in self._added)]
        for copy, tuning in self._tunings.items():
            for index, own in enumerate(tuning["weights"]):
                weights[index][self.layouts[copy]["active"][sites[index]]] = own
        for index, number, _, own in reweights:
            weights[index][number] = own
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
        """Keeps an inhibited circuit's two time constants equal, if only the excitatory is tuned.

        They are equal at their calibrated codes, so those keep their ratio.
        """
        follows = _EXCITATORY_TAU in wanted and _INHIBITORY_TAU not in wanted
        if number not in self._calibrated_taus or not follows:
            return {}
        excitatory, inhibitory = (max(1, int(x)) for x in self._calibrated_taus[number])
        code = round(wanted[_EXCITATORY_TAU] * inhibitory / excitatory)
        if code > _HIGHEST_CODE:
            raise OutOfRange(
                f"the inhibition of circuit {number} can follow a synapse code from 0 to "
                f"{_HIGHEST_CODE * excitatory // inhibitory}, not {wanted[_EXCITATORY_TAU]}"
            )
        return {_INHIBITORY_TAU: code}
