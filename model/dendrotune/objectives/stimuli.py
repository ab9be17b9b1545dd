"""The stimuli for a model that fires, and the model's own responses to them.

Everything here is in the chip's units, with the weights and current codes of the nominal chip.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.assays import Assay
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.firing import LONGEST_RUN_US, Scale
from dendrotune.neuron.compartments import Compartments
from dendrotune.neuron.tree import Tree
from dendrotune.objectives.trials import Trials, drawn
from dendrotune.protocols import CurrentStep, Protocol, Response, SpikeTrain
from dendrotune.simulators.spiking import Simulation, Stimuli, simulate

LEAD_IN_US = 100.0
"""Every protocol begins with this much rest."""
_TAIL_US = 50.0
_SAMPLE_MS = 2600.0
_PSP_US = 200.0
"""Every PSP has peaked by then."""
_EPSP_SHARE = 0.15
"""Of the way from rest to threshold."""
_INHIBITORY_SHARE = 0.4
"""Of the excitatory rate."""
_WANTED_HZ = 15.0
_EVENTS_PER_US = (0.01, 2.0)


@dataclass(frozen=True)
class ScaledModel:
    """A model that fires, on the scale at which the chip is to follow it."""

    model: CellModel
    tree: Tree
    scale: Scale
    input_site: int
    step_ms: float
    assays: tuple[Assay, ...]

    @classmethod
    def of(cls, experiment: Experiment) -> "ScaledModel":
        target, neuron = experiment.target, experiment.neuron
        assert target.firing_model is not None
        return _shared(
            cls(
                target.firing_model,
                neuron.tree,
                experiment.scale,
                neuron.input_site,
                target.step_ms,
                experiment.assays,
            )
        )

    @cached_property
    def compartments(self) -> Compartments:
        return self.scale.on_chip(self.model.compartments())

    @property
    def firing_sites(self) -> tuple[int, ...]:
        return self.model.parts["threshold"]

    @property
    def main_site(self) -> int:
        """Where steps of current are judged: the input site if it fires, or else the first."""
        return self.input_site if self.input_site in self.firing_sites else self.firing_sites[0]

    @property
    def shown_site(self) -> int:
        """The one whose voltage is recorded first."""
        return self.assays[0].site if self.assays else self.firing_sites[0]

    @property
    def step_us(self) -> float:
        return self.step_ms / self.scale.ms_per_us

    @cached_property
    def gaps(self) -> Floats:
        """For each compartment, the steps from rest to its threshold, or else to the first one."""
        ways = {x.compartment: x.threshold_mv - self.model.rest_mv for x in self.model.firing}
        own = [ways.get(site, ways[self.firing_sites[0]]) for site in range(self.tree.size)]
        return np.maximum(own, 5.0) / self.scale.mv_per_step

    def simulated(self, protocol: Protocol) -> Simulation:
        """The model's response, in all its compartments."""
        stimuli, neurons = Stimuli.of(protocol), self.compartments[None]
        return simulate(self.tree, neurons, stimuli, protocol.duration, protocol.bin_us)

    def response(self, protocol: Protocol) -> Response:
        return _response(self, protocol)

    def step(self, pa: float, bin_us: float = 1.0) -> Protocol:
        """A step of current from rest, into the input site."""
        stop, site = LEAD_IN_US + self.step_us, self.input_site
        step = CurrentStep(site, LEAD_IN_US, stop, pa / self.scale.pa_per_code)
        duration = float(np.ceil(stop + _TAIL_US))
        return Protocol(duration, (site,), (), (step,), name=f"{pa:g} pA", bin_us=bin_us)

    def barrage(
        self, seed: tuple[int, ...], stop: float, start: float = LEAD_IN_US, size: float = 1.0
    ) -> tuple[SpikeTrain, ...]:
        """Poisson input of both signs to every compartment, with which the model fires irregularly.

        Inputs of another `size` come so often that the mean current stays.
        """
        return _barrage(self, seed, start, stop, size)

    def trials(
        self,
        seed: tuple[int, ...],
        stop: float,
        start: float = LEAD_IN_US,
        near_edges: bool = False,
    ) -> Trials:
        return drawn(self.assays, self.scale, seed, (start, stop), near_edges)

    def telling_input(
        self, seed: tuple[int, ...], stop: float, start: float = LEAD_IN_US
    ) -> tuple[SpikeTrain, ...]:
        """What the neuron is judged by: trials if it has an active dendrite, and else a barrage."""
        return (
            self.trials(seed, stop, start).trains
            if self.assays
            else self.barrage(seed, stop, start)
        )

    def _trains(
        self, seed: tuple[int, ...], start: float, stop: float, weights: Floats, rates: Floats
    ) -> tuple[SpikeTrain, ...]:
        trains = []
        for (kind, site), weight in np.ndenumerate(weights):
            random = np.random.default_rng([*seed, kind, site])
            rate = rates[site] * (_INHIBITORY_SHARE if kind else 1)
            gaps = random.exponential(1 / rate, int(2 * rate * (stop - start)) + 20)
            times = np.unique((start + gaps.cumsum()).round(1))
            trains.append(SpikeTrain(site, tuple(times[times < stop].tolist()), float(weight)))
        return tuple(trains)

    @cached_property
    def psp_steps(self) -> Floats:
        """As (excitatory or inhibitory, compartment), a unit weight's PSP at its own site."""
        return self._psp_heights(self._linear, _PSP_US, 0.1)

    @cached_property
    def _linear(self) -> Compartments:
        """The model as it is far below its threshold."""
        cells = self.compartments.copy()
        cells["threshold"], cells["exponential"] = np.inf, 0
        return cells

    def _psp_heights(self, cells: Compartments, duration: float, bin_us: float) -> Floats:
        sites = range(self.tree.size)
        singles = [SpikeTrain(site, (0.0,), sign) for sign in (1, -1) for site in sites]
        stimuli = [Stimuli.of(Protocol(duration, (), (each,))) for each in singles]
        found = simulate(self.tree, np.tile(cells, (len(singles), 1)), stimuli, duration, bin_us)
        own = found.voltages.reshape(2, len(sites), len(sites), -1)[:, sites, sites]
        return np.asarray(np.abs(own - self.scale.rest_steps).max(axis=-1))

    @cached_property
    def _weights(self) -> Floats:
        """As (excitatory or inhibitory, compartment). Each PSP is a share of its site's gap."""
        passive = self._linear.copy()
        passive["adaptation_a"] = 0
        heights = self._psp_heights(passive, 100, 0.5)
        sizes = np.rint(_EPSP_SHARE * self.gaps / heights).clip(4, 250)
        return np.asarray(sizes * [[1], [-1]])

    @cached_property
    def _rates(self) -> Floats:
        """The excitatory inputs per µs at each compartment that reach each threshold."""
        sites, cells = list(self.firing_sites), self.compartments
        dead_us = cells["refractory"][sites] + cells["holdoff"][sites]
        wanted = np.minimum(_WANTED_HZ * self.scale.ms_per_us / 1000, 0.2 / dead_us.clip(1e-9))
        duration = 80 / wanted.min()
        rates = np.full(self.tree.size, 2 * cells["leak"].sum() / cells["capacitance"].sum())
        owner = [sites.index(site) if site in sites else 0 for site in range(self.tree.size)]
        for pace in np.geomspace(0.35, 0.15, 12):
            trains = self._trains((0,), 0, duration, self._weights, rates)
            spikes = self.simulated(Protocol(duration, (), trains, bin_us=duration)).spikes[0]
            shares = np.array([len(spikes[site]) + 2 for site in sites]) / (wanted * duration + 2)
            rates = (rates * shares.clip(0.2, 5)[owner] ** -pace).clip(*_EVENTS_PER_US)
        return np.array([float(f"{rate:.2g}") for rate in rates])


def sample_protocols(experiment: Experiment) -> list[Protocol]:
    """A short barrage and every step of current, to try a solution outside its search."""
    scaled = ScaledModel.of(experiment)
    duration = min(round(_SAMPLE_MS / scaled.scale.ms_per_us, 0), LONGEST_RUN_US)
    barrage = Protocol(duration, (), scaled.telling_input((0,), duration), name="a barrage")
    return [barrage, *map(scaled.step, experiment.steps_pa)]


@lru_cache(maxsize=64)
def _barrage(
    model: ScaledModel, seed: tuple[int, ...], start: float, stop: float, size: float
) -> tuple[SpikeTrain, ...]:
    """Copies of a neuron get the same ones, which would otherwise fill the memory."""
    return model._trains(seed, start, stop, size * model._weights, model._rates / size)


@lru_cache(maxsize=64)
def _response(model: ScaledModel, protocol: Protocol) -> Response:
    return model.simulated(protocol).response(0, protocol)


@lru_cache(maxsize=8)
def _shared(model: ScaledModel) -> ScaledModel:
    """Equal ones become one, so that the barrage is worked out once."""
    return model
