"""The BrainScaleS-2 chip."""

import base64
from dataclasses import replace
from typing import Any

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn import calibrations
from dendrotune.backends.pynn.backend import PynnBackend
from dendrotune.backends.pynn.child.packing import unpack
from dendrotune.backends.pynn.first_contact import FirstContact
from dendrotune.backends.pynn.process import Child, ChildFailed
from dendrotune.backends.pynn.routing import most_sources
from dendrotune.chip.cost import SETTLING_SECONDS, chip_seconds, run_seconds
from dendrotune.chip.placement import Placement, input_weights
from dendrotune.chip.schedule import read_together, runs
from dendrotune.chip.wiring import wire
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment, Neuron, Protocol
from dendrotune.observe.traces import Traces
from dendrotune.results import BackendInfo

_CONNECTING_SECONDS = 60.0


def _spikes(request: Request) -> int:
    """An unbiased peak takes two halves."""
    return max(request.spikes, 2) if request.unbiased else request.spikes


class Bss2Backend(PynnBackend):
    placement: Placement

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self.placement = self.layout(choice.first_circuit)
        if self.protocol.sources > (most := most_sources(self.neuron.compartments)):
            raise InputError(
                f"BrainScaleS-2 can route at most {most} sources to each of "
                f"{self.neuron.compartments} compartments, and validating stimulates them all",
                "protocol.sources",
            )
        self._calibration: bytes | None = None
        """Set by the first connection. A restart brings it along, in case the night has passed."""
        self._is_new_api, self._is_spacious = True, experiment.target.basis.from_outside

    def layout(self, first_circuit: int) -> Placement:
        return wire(self.neuron.space, first_circuit)

    def seconds(self, inputs: int) -> float:
        spikes = self.protocol.spikes
        return chip_seconds(
            self.neuron.compartments, inputs, spikes, self._is_new_api, self._is_spacious
        )

    def hardware_runs(self, request: Request) -> int:
        return super().hardware_runs(replace(request, spikes=_spikes(request)))

    def record(self, request: Request) -> Traces:
        return self._record(
            request,
            **self._tuning(request.settings[0], self.neuron, self.protocol),
            spikes=request.spikes,
            compartments=list(range(self.neuron.compartments)),
        )

    def _read(self, request: Request, settings: Ints) -> tuple[Floats, Floats]:
        peaks, traces = self._call(
            "measure",
            request,
            **self._tuning(settings, self.neuron, self.protocol),
            inputs=list(request.inputs),
            spikes=_spikes(request),
            unbiased=request.unbiased,
        )
        return np.array(peaks), np.array(traces)

    def _tuning(self, settings: Ints, neuron: Neuron, protocol: Protocol) -> dict[str, object]:
        space, row = neuron.space, settings.tolist()
        space.settings(row)  # PyNN would not check the range in time
        return {
            "parameters": self.placement.configuration(space, row),
            "weights": input_weights(space, row, protocol.weight),
        }

    def _run_seconds(self, request: Request) -> float:
        longest = runs(len(request.inputs), request.spikes, request.unbiased)[0]
        return SETTLING_SECONDS + run_seconds(longest, self._is_new_api)

    def _connect(self, child: Child) -> None:
        if self._calibration is None:
            found, calibration = self._open_as_chosen(child)
        else:
            found, calibration = self._open_chip(child, "", self._calibration), self._calibration
            if found["chip"] != self.info.chip:
                raise BackendError(
                    f"the restart reached the chip {found['chip']} instead of {self.info.chip}. "
                    "Make the launcher ask for that one, and resume"
                )
        self._check_first_contact(child)
        # Only now, so that a calibration is not tied to a chip on which it does not work.
        calibrations.keep(found["checksum"], calibration, found["chip"])
        self._calibration, self._is_new_api = calibration, found["is_new_api"]
        self.info = BackendInfo(
            "bss2",
            simulated=any(word in found["chip"].lower() for word in ("mock", "simulat")),
            chip=found["chip"],
            calibration=found["checksum"],
            circuits=tuple(each for own in self.placement.compartments for each in own),
        )

    def _open_as_chosen(self, child: Child) -> tuple[dict[str, Any], bytes]:
        word = self.choice.calibration.lower()
        checksum = word if calibrations.is_checksum(word) else ""
        path = "" if checksum or word == calibrations.NIGHTLY else self.choice.calibration
        copy = calibrations.kept(checksum)
        try:
            found = self._open_chip(child, path, copy)
        except ChildFailed as error:
            if checksum and error.kind == "NoNightlyCalibration":
                raise calibrations.not_found(checksum) from None
            raise
        if checksum and found["checksum"] != checksum:
            raise calibrations.not_found(checksum)
        if path or copy:
            calibrations.check_chip(found["checksum"], found["path"], found["chip"])
        return found, copy or base64.b64decode(found["content"])

    def _open_chip(self, child: Child, path: str, copy: bytes | None) -> dict[str, Any]:
        """With neither a path nor a copy, the child takes the nightly calibration."""
        content = None if copy is None else base64.b64encode(copy).decode()
        driver = "dendrotune.backends.pynn.child.chip:Chip"
        return dict(child.call(driver, self._connecting_seconds, path=path, content=content))

    @property
    def _connecting_seconds(self) -> float:
        return self.choice.timeout + _CONNECTING_SECONDS

    def _build(self, child: Child, protocol: Protocol) -> None:
        child.call(
            "build",
            self._connecting_seconds,
            circuits=self.placement.circuits,
            positions=self.placement.positions,
            recorded=self.placement.recorded,
            sources=protocol.sources,
            weight=protocol.weight,
        )

    def _check_first_contact(self, child: Child) -> None:
        """Leaves the experiment's own network behind, with nothing of the check in it."""
        contact = FirstContact(self.neuron)
        self._build(child, contact.protocol)
        packed = child.call(
            "record",
            self._connecting_seconds,
            **self._tuning(contact.settings, contact.neuron, contact.protocol),
            site=contact.site,
            spikes=contact.protocol.spikes,
            compartments=contact.compartments,
        )
        each = len(runs(1, contact.protocol.spikes))
        self.uncounted_runs += each * len(read_together(contact.compartments))
        if problem := contact.problem(unpack(packed)):
            raise ChildFailed(problem)
        if self.protocol.model_copy(update={"spikes": contact.protocol.spikes}) != contact.protocol:
            self._build(child, self.protocol)
