"""Drives BrainScaleS-2, in a call order that suits pynn_brainscales before and since June 2026."""

import base64
import hashlib
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.pynn.child.packing import pack
from dendrotune.backends.pynn.child.readings import check_samples, check_trials
from dendrotune.chip.schedule import read_together, runs
from dendrotune.observe.traces import (
    SPIKE_SAMPLE,
    TIMES,
    Traces,
    amplitude,
    cut_trials,
    spike_triggered_average,
    unbiased_amplitude,
)
from dendrotune.waveform.bins import binned


class NoNightlyCalibration(Exception):
    pass


class Chip:
    def __init__(self, still_working: Callable[[], None]) -> None:
        self._pynn = importlib.import_module("pynn_brainscales.brainscales2")
        self._still_working = still_working
        self._is_set_up = False

    def open(self, path: str, content: str | None) -> dict[str, Any]:
        """Comes before `build`, since these look-ups open a connection of their own."""
        helper = self._pynn.helper
        identifier = helper.get_unique_identifier()
        chip = identifier if isinstance(identifier, str) else identifier[0]
        if chip == "zeromock":
            raise RuntimeError(
                "the connection is a mock, not a chip: unset HXCOMM_ENABLE_ZERO_MOCK"
            )
        data = self._read_calibration(path) if content is None else base64.b64decode(content)
        try:
            self._calibration = helper.chip_from_portable_binary(data)
        except Exception as error:
            raise ValueError(f"the calibration is not a *_cocolist.pbin file ({error})") from error
        return {
            "chip": chip,
            "is_new_api": hasattr(self._pynn, "get_execution_instance_data"),
            "path": str(Path(path).expanduser().resolve()) if path else "",
            "checksum": hashlib.sha256(data).hexdigest(),
            "content": base64.b64encode(data).decode() if content is None else None,
        }

    def _read_calibration(self, path: str) -> bytes:
        """`chip_from_nightly` would do, but gives no bytes to checksum and keep."""
        helper = self._pynn.helper
        file = Path(path).expanduser() if path else helper.nightly_calib_path()
        try:
            if path or file.exists():
                return file.read_bytes()
            with urlopen(helper.nightly_calib_url(), timeout=60) as response:
                return bytes(response.read())
        except OSError as error:
            what = f"the calibration {path}" if path else "the nightly calibration"
            kind = OSError if path else NoNightlyCalibration
            raise kind(f"cannot read {what}: {error.strerror or error}") from error

    def build(
        self,
        circuits: list[int],
        positions: list[int],
        recorded: list[int],
        sources: int,
        weight: int,
    ) -> None:
        """Replaces the network. Which synapses an input gets depends on all projections, so every
        compartment has one, whether it is stimulated or not. Exported scripts do the same."""
        self.close()
        pynn = self._pynn
        pynn.setup(initial_config=self._calibration, neuronPermutation=circuits)
        self._is_set_up = True
        population = pynn.Population(len(circuits), pynn.cells.HXNeuron(threshold_enable=False))
        self._circuits = [pynn.PopulationView(population, [i]) for i in range(len(circuits))]
        self._population, self._read_at = population, recorded
        self._sources = [
            pynn.Population(sources, pynn.cells.SpikeSourceArray(spike_times=[])) for _ in positions
        ]
        self._projections = [
            pynn.Projection(
                source,
                self._circuits[position],
                pynn.AllToAllConnector(),
                synapse_type=pynn.standardmodels.synapses.StaticSynapse(weight=weight),
            )
            for source, position in zip(self._sources, positions, strict=True)
        ]
        # Since July 2026, the calibration is applied here, and nothing can be set before.
        pynn.run(None, pynn.RunCommand.PREPARE)
        self._written: list[dict[str, int]] = [{} for _ in circuits]
        self._inputs: list[int] = []
        self._weights = [weight] * len(positions)
        self._recorded: list[int] = []

    def measure(
        self,
        parameters: list[dict[str, int]],
        weights: list[int],
        inputs: list[int],
        spikes: int,
        unbiased: bool,
    ) -> tuple[list[Any], list[Any]]:
        """Peaks as [compartment][input], and the same trials as [compartment][input][bin]."""
        self._prepare(parameters, weights, inputs)
        peaks: dict[int, Any] = {}
        traces: dict[int, Any] = {}
        compartments = range(len(self._read_at))
        for group in read_together(compartments):
            halves, counts = self._halves(group, spikes, unbiased)
            averages = halves.sum(axis=0) / spikes
            if unbiased:
                heights = unbiased_amplitude(halves / counts[:, None, None, None])
            else:
                heights = amplitude(averages)
            bins = binned(TIMES[SPIKE_SAMPLE:], averages[..., SPIKE_SAMPLE:])
            peaks.update(zip(group, heights.round(3).tolist(), strict=True))
            traces.update(zip(group, bins.round(2).tolist(), strict=True))
        return [peaks[i] for i in compartments], [traces[i] for i in compartments]

    def record(
        self,
        parameters: list[dict[str, int]],
        weights: list[int],
        site: int,
        spikes: int,
        compartments: list[int],
    ) -> list[str]:
        self._prepare(parameters, weights, [site])
        packed: dict[int, str] = {}
        for group in read_together(compartments):
            each = zip(*self._trials(group, spikes), strict=True)
            traces = Traces.of(np.concatenate(trials, axis=1)[0] for trials in each)
            packed.update(zip(group, pack(traces), strict=True))
        return [packed[compartment] for compartment in compartments]

    def close(self) -> None:
        if self._is_set_up:
            self._is_set_up = False
            self._pynn.end()

    def _prepare(
        self, parameters: list[dict[str, int]], weights: list[int], inputs: list[int]
    ) -> None:
        """Writes what has changed, and silences the inputs that are no longer wanted."""
        for circuit, written, wanted in zip(self._circuits, self._written, parameters, strict=True):
            if changes := {name: x for name, x in wanted.items() if written.get(name) != x}:
                circuit.set(**changes)
                written.update(changes)
        for projection, old, new in zip(self._projections, self._weights, weights, strict=True):
            if new != old:
                projection.set(weight=new)
        self._weights = weights
        for idle in set(self._inputs) - set(inputs):
            self._sources[idle].set(spike_times=[])
        self._inputs = inputs

    def _halves(self, group: list[int], spikes: int, spacious: bool) -> tuple[Floats, Floats]:
        """Sums of the even and odd spikes, as (half, compartment, input, sample), and how many."""
        sums, counts = np.zeros((2, len(group), len(self._inputs), len(TIMES))), np.zeros(2)
        for trials in self._trials(group, spikes, spacious):
            # The half that is behind takes a run's first spike.
            for first, half in enumerate(counts.argsort(kind="stable")):
                if count := trials[0][:, first::2].shape[1]:
                    sums[half] += [count * spike_triggered_average(x[:, first::2]) for x in trials]
                    counts[half] += count
        return sums, counts

    def _trials(
        self, group: list[int], spikes: int, spacious: bool = False
    ) -> Iterator[list[Floats]]:
        """For each run, and in it for each compartment of the group: (input, spike, sample)."""
        for run in runs(len(self._inputs), spikes, spacious):
            # Since June 2026, a source that was not set after PREPARE stays silent, with no error.
            for site, times in zip(self._inputs, run.spike_times, strict=True):
                self._sources[site].set(spike_times=(times / 1000).tolist())
            signals = self._run(sorted(self._read_at[i] for i in group), run.duration)
            self._still_working()
            found = []
            for i in group:
                times, voltage = signals.get(self._read_at[i], (np.empty(0), np.empty(0)))
                check_samples(i, times, run)
                found.append(cut_trials(times, voltage, run.spike_times))
                check_trials(i, found[-1])
            yield found

    def _run(self, positions: list[int], duration: float) -> dict[int, tuple[Floats, Floats]]:
        """Times and voltages by position, or none unless all have arrived."""
        # Since June 2026, each call of `record` has the network mapped again.
        if positions != self._recorded:
            self._population.record(None)
            self._pynn.PopulationView(self._population, positions).record(["v"])
            self._recorded = positions
        self._pynn.run(duration / 1000)
        # reset() would lose the traces. They come in the order of their cells.
        signals = self._population.get_data(clear=True).segments[-1].irregularlysampledsignals
        self._pynn.reset()
        if len(signals) != len(positions):
            return {}
        return {
            position: (np.multiply(each.times.magnitude, 1000, dtype=float), each.magnitude[:, 0])
            for position, each in zip(positions, signals, strict=True)
        }
