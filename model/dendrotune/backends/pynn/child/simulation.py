"""Drives NEURON. Currents are in ADC steps per µs, and times in µs."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.pynn.child import cell, firing_cell
from dendrotune.backends.pynn.child.packing import Repeat, pack, pack_repeat, response_times
from dendrotune.features.bins import whole_window
from dendrotune.observe.traces import BASELINE_US, WINDOW_US, Traces, cut_trials

Train = tuple[int, Sequence[float], float]
"""A compartment, spike times, and the first value of each spike's current."""
Step = tuple[int, float, float, float]
"""A compartment, start, stop and current."""
_STEPS_PER_TAU = 16
"""A protocol is right to 1 % at the sharp onsets too, which takes finer steps than a peak does."""


class Simulation:
    """The child's driver for NEURON.

    NEURON never frees a PyNN cell or projection, and would slow down with each. So one cell is
    retuned, and stimulated through NEURON's own objects.
    """

    def __init__(self, still_working: Callable[[], None]) -> None:
        self._still_working = still_working

    def open(self, parents: list[int]) -> None:
        # NEURON would load whatever compiled mechanisms lie in the user's folder.
        os.chdir("/")
        self._sim, n = cell.load_neuron(), len(parents) + 1
        self._h = self._sim.simulator.h
        self._neuron = cell.build_neuron(self._sim, parents, [1.0] * n, [1.0] * (n - 1), 1.0)

    def measure(self, cable: dict[str, Any], inputs: list[int]) -> tuple[list[Any], list[Any]]:
        """For a unit current: peaks as [compartment][input], and the same as [...][bin]."""
        cell.tune(self._sim, self._neuron, **cable)
        # Without noise, a short baseline is as good as a long one.
        times, each = zip(*(self._epsp(site, 2 * cell.DELAY) for site in inputs), strict=True)
        voltages = np.stack(each, axis=1)
        return voltages.max(axis=-1).tolist(), whole_window(times[0], voltages).tolist()

    def record(self, cable: dict[str, Any], site: int) -> list[str]:
        cell.tune(self._sim, self._neuron, **cable)
        times, voltages = self._epsp(site, BASELINE_US)
        return pack(Traces.of(cut_trials(times, each, np.zeros(1)) for each in voltages))

    def play(
        self,
        cable: dict[str, Any],
        duration: float,
        recorded: list[int],
        trains: list[Train],
        steps: list[Step],
    ) -> Repeat:
        cell.tune(self._sim, self._neuron, **cable, steps_per_tau=_STEPS_PER_TAU)
        # PyNN's recorder can fail on a run that ends between two steps.
        times, voltages = self._run(np.ceil(duration) + cell.LONGEST_STEP, trains, steps)
        even = (np.interp(response_times(duration), times, voltages[i]) for i in recorded)
        return pack_repeat(even, [np.empty(0)] * len(voltages))

    def close(self) -> None:
        """NEURON holds nothing outside this process."""

    def _epsp(self, site: int, arrival: float) -> tuple[Floats, Floats]:
        """Times from the spike's arrival, and the voltages."""
        times, voltages = self._run(arrival + WINDOW_US, [(site, [arrival], 1.0)], [])
        return times - arrival, voltages

    def _run(
        self, duration: float, trains: list[Train], steps: list[Step]
    ) -> tuple[Floats, Floats]:
        """Times, and voltages as (compartment, time)."""
        events = [each for train in trains for each in self._events(*train)]
        # NEURON drops a stimulus once Python lets go of it.
        held = [self._clamp(site, duration, steps) for site in {step[0] for step in steps}]
        self._h.finitialize(0)  # PyNN would leave the sections' ends as they are
        held.append(self._h.FInitializeHandler(lambda: [link.event(at) for link, at in events]))
        self._sim.run(duration)
        signals = cell.voltages(self._neuron)
        held.clear()
        self._sim.reset()
        self._still_working()
        times = np.arange(len(signals[0])) * self._sim.get_time_step()
        return times, np.array([signal.magnitude[:, 0] for signal in signals])

    def _events(self, site: int, times: Sequence[float], current: float) -> list[tuple[Any, float]]:
        """Connections, and when each fires.

        NEURON would round a spike's time to a step. Shared between two steps, it keeps its timing.
        """
        step, events = self._sim.get_time_step(), []
        for at in times:
            before, late = divmod(round(at / step, 6), 1)
            for index, share in (before, 1 - late), (before + 1, late):
                link = self._h.NetCon(None, cell.synapse(self._neuron, site))
                link.weight[0] = share * current * cell.midstep(self._sim, self._neuron, site)
                events.append((link, index * step))
        return events

    def _clamp(self, site: int, duration: float, steps: list[Step]) -> Any:
        """An electrode that gives, in each time step, the mean of this compartment's currents."""
        step = self._sim.get_time_step()
        edges = np.arange(0, duration + 2 * step, step)
        charge = sum(x * edges.clip(start, stop) for at, start, stop, x in steps if at == site)
        clamp = self._h.IClamp(cell.synapse(self._neuron, site).get_segment())
        clamp.dur = np.inf
        currents = self._h.Vector(np.diff(charge) / step)
        currents.play(clamp._ref_amp, step)
        return clamp, currents


class FiringSimulation:
    """The child's driver for a neuron that fires. It too retunes one cell."""

    def __init__(self, still_working: Callable[[], None]) -> None:
        """Each call is one run, so it has nothing to report in between."""

    def open(self, parents: list[int]) -> None:
        os.chdir("/")
        self._sim = cell.load_neuron()
        self._sim.setup()
        self._neuron = firing_cell.add_firing_neuron(self._sim, parents)

    def play(self, values: firing_cell.Values, duration: float, **stimuli: Any) -> Repeat:
        firing_cell.tune_firing(self._sim, self._neuron, values)
        times, voltages, spikes = firing_cell.play(
            self._sim, self._neuron, duration=duration, **stimuli
        )
        return pack_repeat(
            (np.interp(response_times(duration), times, x) for x in voltages), spikes
        )

    def close(self) -> None:
        """NEURON holds nothing outside this process."""
