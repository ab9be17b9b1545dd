"""Drives NEURON. Responses are those to a unit current; the parent applies the gains."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.pynn.child import cell
from dendrotune.backends.pynn.child.packing import pack
from dendrotune.features.bins import whole_window
from dendrotune.observe.traces import BASELINE_US, WINDOW_US, Traces, cut_trials


class Simulation:
    """The child's driver for NEURON.

    NEURON never frees a PyNN cell, and would slow down with each. So one cell is retuned.
    """

    def __init__(self, still_working: Callable[[], None]) -> None:
        self._still_working = still_working

    def open(self, parents: list[int]) -> None:
        # NEURON would load whatever compiled mechanisms lie in the user's folder.
        os.chdir("/")
        self._sim, n = cell.load_neuron(), len(parents) + 1
        self._neuron = cell.build_neuron(self._sim, parents, [1.0] * n, [1.0] * (n - 1), 1.0)
        self._inputs = [cell.add_input(self._sim, self._neuron, site, 1, []) for site in range(n)]

    def measure(self, cable: dict[str, Any], inputs: list[int]) -> tuple[list[Any], list[Any]]:
        """Peaks as [compartment][input], and the window as [compartment][input][bin]."""
        cell.tune(self._sim, self._neuron, **cable)
        # Without noise, a short baseline is as good as a long one.
        times, each = zip(*(self._respond(site, 2 * cell.DELAY) for site in inputs), strict=True)
        voltages = np.stack(each, axis=1)
        return voltages.max(axis=-1).tolist(), whole_window(times[0], voltages).tolist()

    def record(self, cable: dict[str, Any], site: int) -> list[str]:
        cell.tune(self._sim, self._neuron, **cable)
        times, voltages = self._respond(site, BASELINE_US)
        return pack(Traces.of(cut_trials(times, each, np.zeros(1)) for each in voltages))

    def close(self) -> None:
        """NEURON holds nothing outside this process."""

    def _respond(self, site: int, arrival: float) -> tuple[Floats, Floats]:
        """Times from the spike's arrival, and voltages as (compartment, time)."""
        self._inputs[site].set(weight=cell.midstep(self._sim, self._neuron, site))
        source = self._inputs[site].pre
        source.set(spike_times=[arrival - cell.DELAY])
        self._sim.simulator.h.finitialize(0)  # PyNN would leave the sections' ends as they are
        self._sim.run(arrival + WINDOW_US)
        signals = cell.voltages(self._neuron)
        source.set(spike_times=[])
        self._sim.reset()
        self._still_working()
        times = np.arange(len(signals[0])) * self._sim.get_time_step() - arrival
        return times, np.array([signal.magnitude[:, 0] for signal in signals])
