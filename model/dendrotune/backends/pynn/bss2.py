"""The BrainScaleS-2 chip."""

from dataclasses import replace
from typing import TypeVar

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn.backend import PynnBackend, Reading
from dendrotune.backends.pynn.bss2_chip import Bss2Chip, spikes_for
from dendrotune.backends.pynn.process import ChildFailed
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.hardware.cost import chip_seconds
from dendrotune.hardware.placement import Placement
from dendrotune.hardware.routing import most_sources_for
from dendrotune.hardware.schedule import LONGEST_PROTOCOL_US
from dendrotune.hardware.wiring import wire
from dendrotune.observe.traces import Traces
from dendrotune.protocols import Protocol

_Found = TypeVar("_Found")


class Bss2Backend(PynnBackend):
    """One neuron on a BrainScaleS-2 chip, which it may share with copies of itself."""

    host = "dendrotune.backends.pynn.bss2_host:Bss2Host"
    longest_protocol = LONGEST_PROTOCOL_US
    placement: Placement

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self.placement = self.layout(choice.first_circuit)
        if self.protocol.sources > (most := most_sources_for(self.placement)):
            raise InputError(
                f"BrainScaleS-2 can route at most {most} sources to each of "
                f"{self.neuron.compartments} compartments, and validating stimulates them all",
                "protocol.sources",
            )
        self._is_spacious = experiment.target.basis.from_outside
        self.join(Bss2Chip([self], self._count_runs), 0)

    def join(self, chip: Bss2Chip, number: int) -> None:
        """Makes it that copy on the chip. It comes before `open`."""
        self._chip, self._number, self.connection = chip, number, chip.connection

    def layout(self, first_circuit: int) -> Placement:
        return wire(self.neuron.space, first_circuit)

    def seconds(self, inputs: int) -> float:
        spikes = self.protocol.spikes
        return chip_seconds(
            self.neuron.compartments, inputs, spikes, self._chip.is_new_api, self._is_spacious
        )

    def hardware_runs(self, request: Request) -> int:
        return super().hardware_runs(replace(request, spikes=spikes_for(request)))

    def record(self, request: Request) -> Traces:
        return self._own(self._chip.record({self._number: request.settings[0]}, request))

    def _read(self, request: Request, settings: Ints) -> Reading:
        return self._own(self._chip.measure({self._number: settings}, request))

    def _play(self, settings: Ints, protocol: Protocol) -> Floats:
        self.check_protocol(replace(protocol, trains=()))  # The routing limits their weights.
        return self._chip.play(self._number, settings, protocol)

    def _own(self, answers: dict[int, _Found | ChildFailed]) -> _Found:
        if isinstance(answer := answers[self._number], ChildFailed):
            raise answer
        return answer

    def _count_runs(self, runs: int) -> None:
        self.uncounted_runs += runs
