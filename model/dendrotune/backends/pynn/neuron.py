"""The neuron of a simulated chip, integrated by NEURON instead of by our own solvers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, BackendChoice, Request
from dendrotune.backends.host import Host
from dendrotune.backends.pynn.backend import PynnBackend, Reading, patience
from dendrotune.backends.pynn.child.packing import Played, unpack, unpack_repeats
from dendrotune.backends.pynn.process import Child, Connection
from dendrotune.backends.select import backend_class
from dendrotune.backends.virtual import IdealChip
from dendrotune.backends.virtual_firing import SETTLING_US
from dendrotune.experiment import Experiment
from dendrotune.neuron.circuit import STEPS_PER_CURRENT_CODE, TAU_SYN
from dendrotune.neuron.compartments import Compartments
from dendrotune.observe.observation import PEAK
from dendrotune.observe.traces import WINDOW_US, Traces
from dendrotune.protocols import Protocol
from dendrotune.results import BackendInfo, Snapshot

_COMPILING_SECONDS = 300.0
_NEVER_REACHED = 1e9
"""Stands for an infinite threshold, which a script cannot write as a number."""


class NeuronBackend(PynnBackend):
    """Measures the neuron of a simulated chip in NEURON, without noise."""

    reads_membrane = True
    ceiling = np.inf
    is_steady = True
    host = "dendrotune.backends.pynn.neuron:NeuronHost"

    def __init__(
        self, experiment: Experiment, choice: BackendChoice, cable: IdealChip | None = None
    ) -> None:
        """`cable` gives the conductances and gains; by default they are the nominal ones."""
        super().__init__(experiment, choice)
        self.info = BackendInfo("neuron", simulated=True)
        self._cable = cable or IdealChip(experiment, choice)
        self.connection = Connection(choice, self._connect)
        self._fires = bool(self.neuron.space.parts)
        if self._fires:
            self.features = (PEAK,)

    def seconds(self, inputs: int) -> float:
        return inputs * (0.002 + 0.001 * self.neuron.compartments)

    def seconds_of(self, request: Request) -> float:
        windows = sum(SETTLING_US + each.duration for each in request.protocols) / WINDOW_US
        return self.seconds(len(request.inputs)) + windows * self.seconds(1)

    def set_modes(self, modes: Mapping[str, str]) -> None:
        super().set_modes(modes)
        self._cable.set_modes(modes)

    def read(self, request: Request) -> dict[str, Floats]:
        return {PEAK: Backend.measure(self, request)} if self._fires else super().read(request)

    def record(self, request: Request) -> Traces | None:
        if self._fires:
            return None
        settings = request.settings[0]
        unit = unpack(self._call("record", settings, site=request.inputs[0]))
        gain = gains(self._cable, settings)[:, [request.inputs[0]]]
        return Traces(unit.averages * gain, unit.trials * gain[..., None])

    def noise_free_traces(self, settings: Ints, inputs: Sequence[int]) -> Floats:
        return self._cable.noise_free_traces(settings, inputs)

    def noise_free(self, settings: Ints, inputs: Sequence[int]) -> Floats:
        return self._cable.noise_free(settings, inputs)

    def _read(self, request: Request, settings: Ints) -> Reading:
        inputs = list(request.inputs)
        peaks, traces = self._call("measure", settings, inputs=inputs)
        gain = gains(self._cable, settings)[:, inputs]
        return gain * peaks, gain[..., None] * traces

    def _play(self, settings: Ints, protocol: Protocol) -> Played:
        if self._fires:
            return self._fired(settings, protocol)
        readout, recorded = self._cable.readout_gains, list(protocol.recorded)
        untuned = self.protocol.sources * self.protocol.weight
        per_weight = self._cable.gain.diagonal() / readout / untuned
        packed = self._call(
            "play",
            settings,
            windows=protocol.duration / WINDOW_US,
            duration=protocol.duration,
            recorded=recorded,
            trains=[(x.site, x.times, x.weight * per_weight[x.site]) for x in protocol.trains],
            steps=[
                (x.site, x.start, x.stop, x.code * STEPS_PER_CURRENT_CODE) for x in protocol.steps
            ],
        )
        voltages, spikes = unpack_repeats([packed] * protocol.repeats)
        return voltages * readout[recorded, None], spikes

    def _fired(self, settings: Ints, protocol: Protocol) -> Played:
        """Its voltages are those of the membrane, without any gain of the read-out."""
        self.check_protocol(protocol)
        seconds = (SETTLING_US + protocol.duration) / WINDOW_US * self.seconds(1)
        packed = self.connection.call(
            "play",
            patience(self.choice.timeout, seconds),
            values=firing_values(self._cable, settings),
            recorded=protocol.recorded,
            **firing_stimuli(protocol),
        )
        return unpack_repeats([packed] * protocol.repeats)

    def _call(self, method: str, settings: Ints, windows: float = 1, **arguments: object) -> Any:
        """`windows` is the length of the longest run, in EPSPs."""
        seconds, cable = windows * self.seconds(1), cable_values(self._cable, settings)
        return self.connection.call(
            method, patience(self.choice.timeout, seconds), cable=cable, **arguments
        )

    def _connect(self, child: Child) -> None:
        driver = "FiringSimulation" if self._fires else "Simulation"
        child.call(
            f"dendrotune.backends.pynn.child.simulation:{driver}",
            self.choice.timeout + _COMPILING_SECONDS,
            parents=self.neuron.tree.parents,
        )


class NeuronHost(Host):
    """Serves all copies through one child, since each call brings its whole cable."""

    def __init__(self, copies: Sequence[NeuronBackend]) -> None:
        super().__init__(copies)
        for copy in copies:
            copy.connection = copies[0].connection


def cable_behind(result: Snapshot) -> IdealChip | None:
    """The cable that a result was simulated with, unless it is not one of ours."""
    kind, info = backend_class(result.backend.name), result.backend
    if not issubclass(kind, IdealChip | NeuronBackend):
        return None
    chip = BackendChoice(chip=info.chip if isinstance(info.chip, int) else 0, day=info.day or 0)
    cable = (kind if issubclass(kind, IdealChip) else IdealChip)(result.experiment, chip)
    cable.reproduce(info)
    if result.placement:
        cable.place(result.placement)
    return cable


def cable_values(cable: IdealChip, settings: Ints) -> dict[str, Any]:
    """The arguments of `child.cell.tune`."""
    found = cable.neuron.space.quantities(settings, cable.curves)
    values: dict[str, Any] = {
        name: x.tolist() for name, x in found.items() if name not in ("synapse", "weight")
    }
    return values | {"tau_syn": (1 / found["synapse"]).tolist() if "synapse" in found else TAU_SYN}


def firing_compartments(chip: IdealChip, settings: Ints) -> Compartments:
    """What one row of settings makes of a neuron that fires, as (1, compartment)."""
    return chip.active.compartments(chip.neuron.space, settings[None], chip.curves)


def firing_values(chip: IdealChip, settings: Ints) -> dict[str, list[float]]:
    """The values for `child.firing_cell.tune_firing`."""
    (found,) = firing_compartments(chip, settings)
    found["threshold"] = found["threshold"].clip(max=_NEVER_REACHED)
    return {name: found[name].tolist() for name in found.dtype.names}


def firing_stimuli(protocol: Protocol) -> dict[str, Any]:
    """The arguments of `child.firing_cell.play`."""
    return {
        "settling": SETTLING_US,
        "duration": protocol.duration,
        "trains": [(site, list(times), weight) for site, times, weight in protocol.trains],
        "steps": [tuple(each) for each in protocol.steps],
    }


def gains(cable: IdealChip, settings: Ints) -> Floats:
    """The factors from a unit current to ADC steps, as (compartment, input)."""
    untuned = cable.protocol.weight
    weights = cable.neuron.space.quantities(settings, cable.curves).get("weight", untuned)
    return cable.gain * weights / untuned
