"""Simple stimuli with which to explore a solution, and what its model answers to them."""

from typing import Literal, NamedTuple, Self

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment.cell_model import CellModel
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain
from dendrotune.report.scaling import input_currents, scaling_of, synapse_curves
from dendrotune.results import Run
from dendrotune.storage.stimulation import CellProtocol, Current, Input, Stimulation

Shape = Literal["input", "pair", "step"]
_PASSIVE_US, _FIRING_US = 200.0, 400.0
_ONSET = 0.1
"""As a share of the duration."""
_BINS = 800


class Gesture(NamedTuple):
    """One synaptic input, a pair of them, or a step of current."""

    shape: Shape
    sites: tuple[int, int]
    """The second is that of a pair's second input."""
    pa: float
    later_ms: float
    """The delay of a pair's second input, or the length of a step."""
    duration_ms: float

    @classmethod
    def usual(cls, run: Run, shape: Shape, sites: tuple[int, int]) -> Self:
        """It gives a clear response. One input stays below the threshold, if there is one."""
        experiment, estimate = run.experiment, run.estimate
        model = experiment.target.firing_model
        duration = (_FIRING_US if model else _PASSIVE_US) * scaling_of(run).ms_per_us.value
        if model and estimate:
            gap = min(x.threshold_mv for x in model.firing) - model.rest_mv
            per_mv = synapse_curves(experiment, np.array(estimate.settings), 1).pa_per_mv[sites[0]]
            pa = max(experiment.steps_pa) if shape == "step" else 0.7 * gap * per_mv
        else:
            pa = input_currents(run).test_pa[sites[0]] / {"input": 1, "pair": 2, "step": 8}[shape]
        later = duration * (0.6 if shape == "step" else 0.05)
        return cls(shape, sites, float(f"{pa:.2g}"), float(f"{later:.2g}"), duration)

    @property
    def onset_ms(self) -> float:
        return _ONSET * self.duration_ms

    @property
    def protocol(self) -> CellProtocol:
        start, (first, second) = self.onset_ms, self.sites
        end = min(start + self.later_ms, self.duration_ms)
        if self.shape == "step":
            stop = max(end, start + self.duration_ms / _BINS)
            step = Current(compartment=first, pa=self.pa, start_ms=start, stop_ms=stop)
            return CellProtocol(duration_ms=self.duration_ms, current=(step,))
        events = [(first, start), (second, max(end, 0))][: 1 + (self.shape == "pair")]
        inputs = tuple(Input(compartment=at, pa=self.pa, times_ms=(ms,)) for at, ms in events)
        return CellProtocol(duration_ms=self.duration_ms, input=inputs)


def model_response(played: Stimulation) -> tuple[Floats, Floats] | None:
    """The times and the (compartment, time) mV of the target's model, for the currents given."""
    from dendrotune.simulators.spiking import Stimuli, simulate

    experiment, model = played.experiment, played.experiment.target.basis
    if not isinstance(model, CellModel):
        return None
    tree, duration = experiment.neuron.tree, played.protocol.duration_ms
    gains, trains, steps = model.synaptic_gains(tree, experiment.speed_up), [], []
    for each, site, _, pa, _ in played.given:
        if isinstance(each, Current):
            steps.append(CurrentStep(site, each.start_ms, each.stop_ms, pa))
        else:
            trains.append(SpikeTrain(site, each.times_ms, pa * gains[site]))
    protocol = Protocol(duration, (), tuple(trains), tuple(steps), bin_us=duration / _BINS)
    found = simulate(
        tree, model.compartments()[None], Stimuli.of(protocol), duration, protocol.bin_us
    )
    return protocol.bin_centres, found.voltages[0] - (0 if model.firing else model.rest_mv)
