"""Drives NEURON. Responses are those to a unit current; the parent applies the gains."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.pynn.child import cell
from dendrotune.backends.pynn.child.packing import pack
from dendrotune.observe.traces import BASELINE_US, WINDOW_US, Traces, cut_trials


class Simulation:
    """NEURON never frees a PyNN cell, and would slow down with each. So one cell is retuned."""

    def __init__(self, still_working: Callable[[], None]) -> None:
        self._still_working = still_working

    def open(self, parents: list[int], tau_syn: float) -> None:
        # NEURON would load whatever compiled mechanisms lie in the user's folder.
        os.chdir("/")
        self._sim, n = cell.load_neuron(), len(parents) + 1
        self._neuron = cell.build_neuron(self._sim, parents, [1.0] * n, [1.0] * (n - 1), tau_syn)
        self._inputs = [cell.add_input(self._sim, self._neuron, site, 1, []) for site in range(n)]
        sections: list[Any] = list(self._neuron[0]._cell.sections.values())
        self._compartments, self._necks = sections[:n], sections[n:]

    def measure(
        self, leak: list[float], coupling: list[float], inputs: list[int]
    ) -> list[list[float]]:
        """Amplitudes as [input][compartment]."""
        self._retune(leak, coupling)
        # Without noise, a short baseline is as good as a long one.
        return [self._respond(site, 2 * cell.DELAY).amplitudes.tolist() for site in inputs]

    def record(self, leak: list[float], coupling: list[float], site: int) -> list[str]:
        self._retune(leak, coupling)
        return pack(self._respond(site, BASELINE_US))

    def close(self) -> None:
        """NEURON holds nothing outside this process."""

    def _retune(self, leak: list[float], coupling: list[float]) -> None:
        for compartment, g in zip(self._compartments, leak, strict=True):
            compartment.g_pas = 1e-6 * g / cell.AREA
        for neck, g in zip(self._necks, coupling, strict=True):
            neck.Ra = cell.RESISTIVITY / g

    def _respond(self, site: int, arrival: float) -> Traces:
        source = self._inputs[site].pre
        source.set(spike_times=[arrival - cell.DELAY])
        self._sim.simulator.h.finitialize(0)  # PyNN would leave the sections' ends as they are
        self._sim.run(arrival + WINDOW_US)
        signals = cell.voltages(self._neuron)
        source.set(spike_times=[])
        self._sim.reset()
        self._still_working()
        times: Floats = np.arange(len(signals[0])) * self._sim.get_time_step()
        spike = np.array([arrival])
        return Traces.of(cut_trials(times, signal.magnitude[:, 0], spike) for signal in signals)
