"""The cable of a simulated chip, integrated by NEURON instead of solved in closed form."""

from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn.backend import PynnBackend
from dendrotune.backends.pynn.process import Child
from dendrotune.backends.select import backend_class
from dendrotune.backends.virtual import IdealChip
from dendrotune.experiment import Experiment
from dendrotune.neuron import circuit
from dendrotune.observe.traces import Traces
from dendrotune.results import BackendInfo, Snapshot

_COMPILING_SECONDS = 300.0


class NeuronBackend(PynnBackend):
    ceiling = np.inf

    def __init__(
        self, experiment: Experiment, choice: BackendChoice, cable: IdealChip | None = None
    ) -> None:
        """`cable` gives the conductances and gains; by default they are the nominal ones."""
        super().__init__(experiment, choice)
        self.info = BackendInfo("neuron", simulated=True)
        self._cable = cable or IdealChip(experiment, choice)

    def seconds(self, inputs: int) -> float:
        return inputs * (0.002 + 0.001 * self.neuron.compartments)

    def measure(self, request: Request) -> Floats:
        inputs = list(request.inputs)
        unit = [
            self._call("measure", request, **conductances(self._cable, settings), inputs=inputs)
            for settings in request.settings
        ]
        return np.asarray(np.swapaxes(unit, 1, 2) * self._cable.gain[:, inputs])

    def record(self, request: Request) -> Traces:
        site, values = request.inputs[0], conductances(self._cable, request.settings[0])
        unit, gain = self._record(request, **values), self._cable.gain
        return Traces(unit.averages * gain[:, [site]], unit.trials * gain[:, [site], None])

    def noise_free(self, settings: Ints, inputs: Sequence[int]) -> Floats:
        return self._cable.noise_free(settings, inputs)

    def _connect(self, child: Child) -> None:
        child.call(
            "dendrotune.backends.pynn.child.simulation:Simulation",
            self.choice.timeout + _COMPILING_SECONDS,
            parents=self.neuron.tree.parents,
            tau_syn=circuit.TAU_SYN,
        )


def cable_behind(result: Snapshot) -> IdealChip | None:
    """The cable that a result was simulated with, unless it is not one of ours."""
    kind, info = backend_class(result.backend.name), result.backend
    if not issubclass(kind, IdealChip | NeuronBackend):
        return None
    chip = BackendChoice(chip=info.chip if isinstance(info.chip, int) else 0)
    cable = (kind if issubclass(kind, IdealChip) else IdealChip)(result.experiment, chip)
    if result.placement:
        cable.place(result.placement)
    return cable


def conductances(cable: IdealChip, settings: Ints) -> dict[str, list[float]]:
    leak, coupling = cable.conductances(settings)
    return {"leak": leak.tolist(), "coupling": coupling.tolist()}
