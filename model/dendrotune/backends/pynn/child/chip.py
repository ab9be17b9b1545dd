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
from dendrotune.backends.pynn.child.schedule import runs
from dendrotune.observe.traces import (
    TIMES,
    Traces,
    amplitude,
    cut_trials,
    spike_triggered_average,
    unbiased_amplitude,
)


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

    def build(self, circuits: list[int], positions: list[int], sources: int, weight: int) -> None:
        """Replaces the network. Which synapses an input gets depends on all projections, so every
        compartment has one, whether it is stimulated or not. Exported scripts do the same."""
        self.close()
        pynn = self._pynn
        pynn.setup(initial_config=self._calibration, neuronPermutation=circuits)
        self._is_set_up = True
        population = pynn.Population(len(circuits), pynn.cells.HXNeuron(threshold_enable=False))
        self._circuits = [pynn.PopulationView(population, [i]) for i in range(len(circuits))]
        self._compartments = [self._circuits[position] for position in positions]
        self._sources = [
            pynn.Population(sources, pynn.cells.SpikeSourceArray(spike_times=[])) for _ in positions
        ]
        for source, compartment in zip(self._sources, self._compartments, strict=True):
            synapse = pynn.standardmodels.synapses.StaticSynapse(weight=weight)
            pynn.Projection(source, compartment, pynn.AllToAllConnector(), synapse_type=synapse)
        # Since July 2026, the calibration is applied here, and nothing can be set before.
        pynn.run(None, pynn.RunCommand.PREPARE)
        self._written: list[dict[str, int]] = [{} for _ in circuits]
        self._inputs: list[int] = []
        self._recorded: Any = None

    def measure(
        self, parameters: list[dict[str, int]], inputs: list[int], spikes: int, unbiased: bool
    ) -> list[list[float]]:
        """Amplitudes as [compartment][input]."""
        self._prepare(parameters, inputs)
        estimate = self._unbiased_amplitudes if unbiased else self._amplitudes
        return [estimate(i, spikes).round(3).tolist() for i in range(len(self._compartments))]

    def _amplitudes(self, compartment: int, spikes: int) -> Floats:
        average = sum(
            spike_triggered_average(trials) * (trials.shape[1] / spikes)
            for trials in self._trials(compartment, spikes)
        )
        return amplitude(np.asarray(average))

    def _unbiased_amplitudes(self, compartment: int, spikes: int) -> Floats:
        sums, counts = np.zeros((2, len(self._inputs), len(TIMES))), np.zeros((2, 1, 1))
        for trials in self._trials(compartment, max(spikes, 2)):
            for trial in trials.swapaxes(0, 1):
                half = counts.argmin()
                sums[half] += spike_triggered_average(trial[:, None])
                counts[half] += 1
        return unbiased_amplitude(sums / counts)

    def record(
        self, parameters: list[dict[str, int]], site: int, spikes: int, compartments: list[int]
    ) -> list[str]:
        self._prepare(parameters, [site])
        return pack(
            Traces.of(
                np.concatenate([*self._trials(compartment, spikes)], axis=1)[0]
                for compartment in compartments
            )
        )

    def close(self) -> None:
        if self._is_set_up:
            self._is_set_up = False
            self._pynn.end()

    def _prepare(self, parameters: list[dict[str, int]], inputs: list[int]) -> None:
        """Writes what has changed, and silences the inputs that are no longer wanted."""
        for circuit, written, wanted in zip(self._circuits, self._written, parameters, strict=True):
            if changes := {name: x for name, x in wanted.items() if written.get(name) != x}:
                circuit.set(**changes)
                written.update(changes)
        for idle in set(self._inputs) - set(inputs):
            self._sources[idle].set(spike_times=[])
        self._inputs = inputs

    def _trials(self, compartment: int, spikes: int) -> Iterator[Floats]:
        """For each run, (input, spike, sample). The fast ADC reads one compartment at a time."""
        for run in runs(len(self._inputs), spikes):
            # Since June 2026, a source that was not set after PREPARE stays silent, with no error.
            for site, times in zip(self._inputs, run.spike_times, strict=True):
                self._sources[site].set(spike_times=(times / 1000).tolist())
            times, voltage = self._run(self._compartments[compartment], run.duration)
            self._still_working()
            check_samples(compartment, times, run)
            trials = cut_trials(times, voltage, run.spike_times)
            check_trials(compartment, trials)
            yield trials

    def _run(self, view: Any, duration: float) -> tuple[Floats, Floats]:
        # Since June 2026, each call of `record` has the network mapped again.
        if view is not self._recorded:
            if self._recorded is not None:
                self._recorded.record(None)
            view.record(["v"])
            self._recorded = view
        self._pynn.run(duration / 1000)
        # reset() would lose the trace.
        signals = view.get_data(clear=True).segments[-1].irregularlysampledsignals
        self._pynn.reset()
        if not len(signals):
            return np.empty(0), np.empty(0)
        microseconds = np.multiply(signals[0].times.magnitude, 1000, dtype=float)
        return microseconds, signals[0].magnitude[:, 0]
