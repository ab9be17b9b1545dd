"""What an active dendrite computes, measured on its model in trials that each begin at rest.

Everything here is in ms, mV and pA. The first measurement loads Numba.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.experiment.cell_model import CellModel, Firing
from dendrotune.features.shape import plateau_shape
from dendrotune.neuron.compartments import Compartments
from dendrotune.neuron.tree import Tree
from dendrotune.protocols import Protocol, SpikeTrain

Inputs = tuple[tuple[int, float, float], ...]
"""Those of one trial: a compartment, a time from the trial's start, and a size."""
_PAIR_SHARE, _SPIKE_SHARE = 0.7, 1.3
"""By default, an input of the pair has this share of what would do alone. Into another
compartment that fires, it is at most so much larger than what makes that one fire."""
LARGEST_SHARE = 1.4
"""No input of a trial is more times the threshold, or its size in the usual pair."""
_TIME_CONSTANTS = 4.0
"""After so many, a trial has next to no effect on the next."""
_GRID, _PASSES, _DELAYS = 16, 3, 63
_SHAPE_BINS = 2000


@dataclass(frozen=True)
class Assay:
    """Single inputs, pairs of inputs and inhibition, for one compartment that fires."""

    model: CellModel
    tree: Tree
    site: int
    inputs: tuple[int, int]
    """Where the first and the second input of a pair arrive."""
    stated_pa: tuple[float, float] | None = None

    @property
    def firing(self) -> Firing:
        return next(x for x in self.model.firing if x.compartment == self.site)

    @property
    def soma(self) -> int | None:
        """The root, if it makes spikes of its own."""
        spiking = (x.compartment for x in self.model.firing if not x.is_plateau)
        return 0 if self.site and 0 in spiking else None

    def single(self, pa: float) -> Inputs:
        return ((self.site, 0.0, pa),)

    def pair(self, delay_ms: float, shares: Sequence[float] = (1, 1), veto_pa: float = 0) -> Inputs:
        """The second input follows after the delay. Inhibition comes with the later of the two."""
        times = max(0.0, -delay_ms), max(0.0, delay_ms)
        both = zip(self.inputs, times, np.multiply(self.pair_pa, shares).tolist(), strict=True)
        return (*both, *[(self.site, max(times), -veto_pa)] * bool(veto_pa))

    @cached_property
    def threshold_pa(self) -> float:
        """The least single input with which it fires."""
        if self._fires([()])[0]:
            raise InputError(f"compartment {self.site} fires without any input", "target.model")
        return self.least_pa(self.site, self.site)

    @cached_property
    def thresholds_pa(self) -> dict[int, float]:
        """The same for every compartment that fires."""
        return {site: self.least_pa(site, site) for site in self.model.parts["threshold"]}

    def least_pa(self, into: int, firing: int) -> float:
        """The least input into one compartment with which another, or the same, fires."""
        volts = max(x.peak_mv for x in self.model.firing) - self.model.rest_mv
        usual = max(volts, 1) / self.model.resistances(self.tree)[firing, into]

        def fires(logs: Floats) -> NDArray[np.bool_]:
            return self.counts([((into, 0.0, x),) for x in np.exp(logs)])[:, firing] > 0

        return float(np.exp(_onset(fires, np.log(usual / 100), np.log(usual * 100))))

    @cached_property
    def pair_pa(self) -> tuple[float, float]:
        def usual(into: int) -> float:
            if into == self.site:
                return _PAIR_SHARE * self.threshold_pa
            most = _SPIKE_SHARE * self.thresholds_pa.get(into, np.inf)
            return min(_PAIR_SHARE * self.least_pa(into, self.site), most)

        return self.stated_pa or (usual(self.inputs[0]), usual(self.inputs[1]))

    @cached_property
    def window(self) -> tuple[float, float]:
        """The earliest and the latest delay at which the pair makes it fire."""
        delays = self._fading_ms * np.sinh(np.linspace(-3, 3, _DELAYS)) / np.sinh(3)
        fired = np.flatnonzero(self._fires([*map(self.pair, delays)]))
        if not len(fired) or fired[0] == 0 or fired[-1] == _DELAYS - 1:
            fault = "at any delay, so one of them does alone" if len(fired) else "at no delay"
            raise InputError(
                f"inputs of {self.pair_pa[0]:.4g} and {self.pair_pa[1]:.4g} pA make compartment "
                f"{self.site} fire {fault}. A single one there needs {self.threshold_pa:.4g} pA",
                "target.behaviour.inputs_pa",
            )
        early, late = (
            _onset(lambda x: self._fires([*map(self.pair, x)]), delays[at + side], delays[at])
            for at, side in ((fired[0], -1), (fired[-1], 1))
        )
        return early, late

    @property
    def window_ms(self) -> float:
        return self.window[1] - self.window[0]

    @property
    def longest_delay_ms(self) -> float:
        """That of any trial."""
        return max(map(abs, self.window)) + self.window_ms / 2

    @cached_property
    def strongest_pa(self) -> Floats:
        """The largest input of any trial, for each compartment."""
        own = np.array(
            [self.thresholds_pa.get(x, self.threshold_pa) for x in range(self.tree.size)]
        )
        np.maximum.at(own, list(self.inputs), self.pair_pa)
        return np.asarray(LARGEST_SHARE * own)

    @cached_property
    def middle_ms(self) -> float:
        """The delay nearest to the window's middle at which it fires. A window may have gaps."""
        delays = np.mean(self.window) + self.window_ms * np.linspace(-0.5, 0.5, _GRID - 1)
        misses = np.abs(delays - np.mean(self.window))
        return float(
            delays[np.where(self._fires([*map(self.pair, delays)]), misses, np.inf).argmin()]
        )

    @cached_property
    def veto_pa(self) -> float:
        """The least inhibition with which the pair fails in the middle of its window."""

        def fails(logs: Floats) -> NDArray[np.bool_]:
            return ~self._fires([self.pair(self.middle_ms, veto_pa=x) for x in np.exp(logs)])

        return float(np.exp(_onset(fails, *np.log(self.threshold_pa * np.array([1e-3, 30])))))

    @cached_property
    def somatic_spikes(self) -> int:
        """For the pair in the middle of its window."""
        return (
            0 if self.soma is None else int(self.counts([self.pair(self.middle_ms)])[0, self.soma])
        )

    @property
    def height_mv(self) -> float:
        return self._shape[0]

    @property
    def duration_ms(self) -> float:
        return self._shape[1]

    @cached_property
    def _shape(self) -> tuple[float, float]:
        from dendrotune.simulators.spiking import Stimuli, simulate

        protocol = self._protocol(self.pair(self.middle_ms))
        cells, step = self.model.compartments()[None], protocol.duration / _SHAPE_BINS
        found = simulate(self.tree, cells, Stimuli.of(protocol), protocol.duration, step)
        above = found.voltages[0, self.site] - self.model.rest_mv
        times = step * (np.arange(len(above)) + 0.5)
        return plateau_shape(times, above, found.spikes[0][self.site][0], self.firing.refractory_ms)

    @cached_property
    def _fading_ms(self) -> float:
        model = self.model
        synapses = np.max(np.r_[model.tau_syn_ms, model.tau_inh_ms or 0])
        return float(_TIME_CONSTANTS * max(model.slowest_ms(self.tree), synapses))

    @cached_property
    def recovery_ms(self) -> float:
        """From a trial's last input until the neuron is at rest again, but for its adaptation."""
        dead = (x.refractory_ms + x.holdoff_ms for x in self.model.firing)
        return self._fading_ms + max(dead)

    def counts(
        self, trials: Sequence[Inputs], cells: Compartments | None = None, recoveries: float = 1
    ) -> Ints:
        """The spikes as (trial, compartment), of the model or else of a neuron for each trial."""
        from dendrotune.simulators.spiking import Stimuli, simulate

        protocols = [self._protocol(each, recoveries) for each in trials]
        duration = max(each.duration for each in protocols)
        cells = np.tile(self.model.compartments(), (len(trials), 1)) if cells is None else cells
        found = simulate(self.tree, cells, [*map(Stimuli.of, protocols)], duration, duration)
        return np.array([[len(x) for x in each] for each in found.spikes])

    def _fires(self, trials: Sequence[Inputs]) -> NDArray[np.bool_]:
        return self.counts(trials)[:, self.site] > 0

    def _protocol(self, inputs: Inputs, recoveries: float = 1) -> Protocol:
        trains = tuple(SpikeTrain(site, (ms,), pa) for site, ms, pa in inputs)
        last = max((ms for _, ms, _ in inputs), default=0)
        return Protocol(last + recoveries * self.recovery_ms, (), trains)


def _onset(holds: Callable[[Floats], NDArray[np.bool_]], start: float, stop: float) -> float:
    """The first value on the way from `start` to `stop` at which something holds."""
    for _ in range(_PASSES):
        values = np.linspace(start, stop, _GRID + 2)
        first = int(np.r_[holds(values[1:-1]), True].argmax())
        start, stop = values[first], values[first + 1]
    return float(start + stop) / 2
