"""Drives BrainScaleS-2, in the call order that suits pynn_brainscales from March 2024 onwards."""

import base64
import hashlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.pynn.child.packing import pack
from dendrotune.backends.pynn.child.schedule import Run, runs
from dendrotune.observe.traces import (
    BASELINE_US,
    WINDOW_US,
    Traces,
    amplitude,
    cut_trials,
    spike_triggered_average,
)

_ADC_RANGE = (0, 1023)
_LONGEST_GAP_US = 5.0


class Clipped(Exception):
    """The settings are to blame, so the connection stays."""


class BadTrace(Exception):
    """A lost link to the chip raises nothing; it only shows in the samples."""


class Chip:
    def __init__(self) -> None:
        self._pynn = importlib.import_module("pynn_brainscales.brainscales2")
        self._is_set_up = False
        self._sources: dict[tuple[int, int, int], Any] = {}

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
            raise OSError(f"cannot read {what}: {error.strerror or error}") from error

    def build(self, circuits: list[int], positions: list[int]) -> None:
        pynn = self._pynn
        pynn.setup(initial_config=self._calibration, neuronPermutation=circuits)
        self._is_set_up = True
        population = pynn.Population(len(circuits), pynn.cells.HXNeuron(threshold_enable=False))
        self._circuits = [pynn.PopulationView(population, [i]) for i in range(len(circuits))]
        self._compartments = [self._circuits[position] for position in positions]
        self._written: list[dict[str, int]] = [{} for _ in circuits]
        self._is_mapped = False

    def measure(
        self, parameters: list[dict[str, int]], inputs: list[int], protocol: dict[str, int]
    ) -> list[list[float]]:
        """Amplitudes as [compartment][input]."""
        sources = self._prepare(parameters, inputs, protocol)
        spikes, amplitudes = protocol["spikes"], []
        for compartment in range(len(self._compartments)):
            average = sum(
                spike_triggered_average(trials) * (trials.shape[1] / spikes)
                for trials in self._trials(compartment, sources, spikes)
            )
            amplitudes.append(amplitude(np.asarray(average)).round(3).tolist())
        return amplitudes

    def record(
        self,
        parameters: list[dict[str, int]],
        site: int,
        protocol: dict[str, int],
        compartments: list[int],
    ) -> list[str]:
        sources = self._prepare(parameters, [site], protocol)
        return pack(
            Traces.of(
                np.concatenate([*self._trials(compartment, sources, protocol["spikes"])], axis=1)[0]
                for compartment in compartments
            )
        )

    def close(self) -> None:
        if self._is_set_up:
            self._is_set_up = False
            self._pynn.end()

    def _prepare(
        self, parameters: list[dict[str, int]], inputs: list[int], protocol: dict[str, int]
    ) -> list[Any]:
        """Writes what has changed, and returns a source for each input."""
        sources = [self._source(site, protocol["sources"], protocol["weight"]) for site in inputs]
        if not self._is_mapped:
            # Since July 2026, the calibration is applied here, and nothing can be set before.
            self._pynn.run(None, self._pynn.RunCommand.PREPARE)
            self._is_mapped = True
        for circuit, written, wanted in zip(self._circuits, self._written, parameters, strict=True):
            if changes := {name: x for name, x in wanted.items() if written.get(name) != x}:
                circuit.set(**changes)
                written.update(changes)
        for idle in self._sources.values():
            if all(idle is not source for source in sources):
                idle.set(spike_times=[])
        return sources

    def _source(self, site: int, size: int, weight: int) -> Any:
        if (site, size, weight) not in self._sources:
            pynn = self._pynn
            source = pynn.Population(size, pynn.cells.SpikeSourceArray(spike_times=[]))
            pynn.Projection(
                source,
                self._compartments[site],
                pynn.AllToAllConnector(),
                synapse_type=pynn.standardmodels.synapses.StaticSynapse(weight=weight),
                receptor_type="excitatory",
            )
            self._sources[site, size, weight] = source
        return self._sources[site, size, weight]

    def _trials(self, compartment: int, sources: list[Any], spikes: int) -> Iterator[Floats]:
        """For each run, (input, spike, sample). The fast ADC reads one compartment at a time."""
        for run in runs(len(sources), spikes):
            # Since June 2026, a source that was not set after PREPARE stays silent, with no error.
            for source, times in zip(sources, run.spike_times, strict=True):
                source.set(spike_times=(times / 1000).tolist())
            times, voltage = self._run(self._compartments[compartment], run.duration)
            _check(compartment, times, voltage, run)
            yield cut_trials(times, voltage, run.spike_times)

    def _run(self, view: Any, duration: float) -> tuple[Floats, Floats]:
        view.record(["v"])
        self._pynn.run(duration / 1000)
        # Both record(None) and reset() would lose the trace.
        signals = view.get_data(clear=True).segments[-1].irregularlysampledsignals
        view.record(None)
        self._pynn.reset()
        if not len(signals):
            return np.empty(0), np.empty(0)
        microseconds = np.multiply(signals[0].times.magnitude, 1000, dtype=float)
        return microseconds, signals[0].magnitude[:, 0]


def _check(compartment: int, times: Floats, voltage: Floats, run: Run) -> None:
    trace = f"the trace of compartment {compartment}"
    if len(times) < 2:
        raise BadTrace(f"{trace} is empty")
    first, last = times.min(), times.max()
    if first > run.spike_times.min() - BASELINE_US / 2 or (
        last < run.spike_times.max() + WINDOW_US * 3 / 4
    ):
        raise BadTrace(f"{trace} is short: {first:.0f} to {last:.0f} of {run.duration:.0f} µs")
    if (gap := np.diff(times).max()) > _LONGEST_GAP_US:
        raise BadTrace(f"{trace} has a gap of {gap:.0f} µs")
    if voltage.min() <= _ADC_RANGE[0] or voltage.max() >= _ADC_RANGE[1]:
        raise Clipped(f"{trace} is clipped by the ADC; lower the weight or the number of sources")
