"""What both PyNN back ends share: a child that is started again after it failed."""

from abc import abstractmethod
from threading import Event
from typing import Any

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, BackendChoice, Request
from dendrotune.backends.doctor import availability
from dendrotune.backends.pynn.child.packing import unpack
from dendrotune.backends.pynn.launcher import launcher_command
from dendrotune.backends.pynn.process import Child, ChildFailed
from dendrotune.errors import BackendError
from dendrotune.experiment import Experiment
from dendrotune.observe.observation import PEAK, TRACE
from dendrotune.observe.traces import Traces
from dendrotune.registry import BACKENDS

_SHORTEST_GREETING_SECONDS = 3.0
_PATIENCE = 3
"""A child is not hung before one run took this many times the expected time."""


class PynnBackend(Backend):
    features = (PEAK, TRACE)

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self._command = launcher_command(choice.launcher)
        self._child: Child | None = None

    def open(self, stop: Event) -> None:
        super().open(stop)
        label, (ready, advice) = BACKENDS[self.choice.name].label, availability(self.choice)
        if not ready:
            raise BackendError(f"{label} is not installed here. {advice}")
        try:
            self._start()
        except ChildFailed as error:
            raise BackendError(f"cannot reach {label}: {error}") from None

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.end()

    def measure(self, request: Request) -> Floats:
        return self.read(request)[PEAK]

    def read(self, request: Request) -> dict[str, Floats]:
        peaks, traces = zip(*(self._read(request, row) for row in request.settings), strict=True)
        wanted = TRACE in request.features
        return {PEAK: np.array(peaks)} | ({TRACE: np.array(traces)} if wanted else {})

    @abstractmethod
    def _read(self, request: Request, settings: Ints) -> tuple[Floats, Floats]:
        """Peaks as (compartment, input), and binned traces as (compartment, input, bin)."""

    @abstractmethod
    def _connect(self, child: Child) -> None:
        """Opens the driver in a new child."""

    def _run_seconds(self, request: Request) -> float:
        """The expected time of the longest run, after each of which the child reports."""
        return self.seconds(1)

    def _start(self) -> Child:
        child = self._child = Child(self._command, self.stop)
        try:
            child.greet(max(self.choice.timeout, _SHORTEST_GREETING_SECONDS))
            self._connect(child)
        except BaseException:
            self.close()
            raise
        return child

    def _call(self, method: str, request: Request, **arguments: object) -> Any:
        child = self._child or self._start()
        seconds = max(self.choice.timeout, _PATIENCE * self._run_seconds(request))
        try:
            return child.call(method, seconds, **arguments)
        except BaseException as error:
            # After any other failure, PyNN's global state cannot be trusted.
            if not (isinstance(error, ChildFailed) and error.kind == "Clipped"):
                self.close()
            raise

    def _record(self, request: Request, **arguments: object) -> Traces:
        return unpack(self._call("record", request, site=request.inputs[0], **arguments))
