"""The BrainScaleS-2 chip."""

import base64
from threading import Event

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn import calibrations
from dendrotune.backends.pynn.backend import PynnBackend
from dendrotune.backends.pynn.child.packing import unpack
from dendrotune.backends.pynn.child.schedule import runs
from dendrotune.backends.pynn.first_contact import FirstContact
from dendrotune.backends.pynn.process import Child, ChildFailed
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment, Neuron
from dendrotune.neuron.wiring import Parameters, wire
from dendrotune.observe.traces import Traces
from dendrotune.results import BackendInfo

_CONNECTING_SECONDS = 60.0
_SETTLING_SECONDS = 0.1
_RUN_SECONDS, _SECONDS_PER_US = 0.19, 1e-5
"""The paper's 1.55 s are the settling and five runs of 10 ms. How a run divides is assumed."""


def chip_seconds(compartments: int, inputs: int, spikes: int) -> float:
    each = sum(_RUN_SECONDS + _SECONDS_PER_US * run.duration for run in runs(inputs, spikes))
    return _SETTLING_SECONDS + compartments * each


class Bss2Backend(PynnBackend):
    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self._wiring = wire(self.neuron.tree, choice.first_circuit)
        self._calibration: bytes | None = None
        self._is_known = False

    def open(self, stop: Event) -> None:
        if calibrations.is_checksum(checksum := self.choice.calibration):
            self._calibration = calibrations.kept(checksum)
            if self._calibration is None:
                path = calibrations.copy_path(checksum)
                raise InputError(f"there is no whole copy at {path}", "calibration")
        super().open(stop)

    def seconds(self, inputs: int) -> float:
        return chip_seconds(self.neuron.compartments, inputs, self.protocol.spikes)

    def measure(self, request: Request) -> Floats:
        stimulus = {"inputs": list(request.inputs), "protocol": self._protocol(request)}
        return np.array(
            [
                self._call(
                    "measure", request, parameters=self._parameters(row, self.neuron), **stimulus
                )
                for row in request.settings
            ]
        )

    def record(self, request: Request) -> Traces:
        return self._record(
            request,
            parameters=self._parameters(request.settings[0], self.neuron),
            protocol=self._protocol(request),
            compartments=list(range(self.neuron.compartments)),
        )

    def _parameters(self, settings: Ints, neuron: Neuron) -> list[Parameters]:
        self.neuron.tree.settings(settings.tolist())  # PyNN would not check the range in time
        return self._wiring.parameters(settings.tolist(), neuron.leak_mode, neuron.coupling_mode)

    def _protocol(self, request: Request) -> dict[str, int]:
        return self.protocol.model_dump() | {"spikes": request.spikes}

    def _connect(self, child: Child) -> None:
        """A restart brings the first calibration along, in case the night has passed."""
        seconds = self.choice.timeout + _CONNECTING_SECONDS
        found = child.call(
            "dendrotune.backends.pynn.child.chip:Chip",
            seconds,
            path=self.choice.calibration,
            content=None
            if self._calibration is None
            else base64.b64encode(self._calibration).decode(),
        )
        if self._calibration is None:
            self._calibration = base64.b64decode(found["content"])
            calibrations.keep(found["checksum"], self._calibration)
        if self._is_known and found["chip"] != self.info.chip:
            raise BackendError(
                f"the restart reached the chip {found['chip']} instead of {self.info.chip}. "
                "Make the launcher ask for that one, and resume"
            )
        self.info = BackendInfo(
            "bss2",
            simulated=any(word in found["chip"].lower() for word in ("mock", "simulat")),
            chip=found["chip"],
            calibration=found["checksum"],
            circuits=self._wiring.circuits_by_compartment,
        )
        self._is_known = True
        circuits, positions = list(self._wiring.circuits), self._wiring.positions
        child.call("build", seconds, circuits=circuits, positions=positions)
        self._check_first_contact(child, seconds)

    def _check_first_contact(self, child: Child, seconds: float) -> None:
        contact = FirstContact(self.neuron)
        packed = child.call(
            "record",
            seconds,
            parameters=self._parameters(contact.settings, contact.neuron),
            site=contact.site,
            protocol=contact.protocol.model_dump(),
            compartments=contact.compartments,
        )
        if problem := contact.problem(unpack(packed)):
            raise ChildFailed(problem)
