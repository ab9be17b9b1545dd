"""What both PyNN back ends share: they measure one setting at a time, through a child."""

from abc import abstractmethod
from threading import Event

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, Request, Trial
from dendrotune.backends.pynn.child.packing import Played, response_times
from dendrotune.backends.pynn.process import Connection
from dendrotune.features.bins import BINS
from dendrotune.observe.observation import LATE, PEAK, TRACE
from dendrotune.protocols import Protocol, Response

Reading = tuple[Floats, Floats]
"""Peaks as (compartment, input), and the whole window as (compartment, input, bin)."""
_PATIENCE = 3
"""A child is not hung before one run took this many times the expected time."""


def patience(timeout: float, run_seconds: float) -> float:
    """The timeout for a silent child, in seconds. The child reports after each run."""
    return max(timeout, _PATIENCE * run_seconds)


def as_features(request: Request, readings: list[Reading]) -> dict[str, Floats]:
    peaks, windows = map(np.array, zip(*readings, strict=True))
    bins = {TRACE: windows[..., :BINS], LATE: windows[..., BINS:]}
    return {PEAK: peaks} | {name: x for name, x in bins.items() if name in request.features}


def as_response(protocol: Protocol, played: Played) -> Response:
    times, (voltages, spikes) = response_times(protocol.duration), played
    shape = protocol.repeats, len(protocol.recorded), len(times)
    return Response(times, voltages.reshape(shape), spikes)


class PynnBackend(Backend):
    """A back end that measures one setting at a time through its `connection`."""

    features: tuple[str, ...] = (PEAK, TRACE)
    connection: Connection

    def open(self, stop: Event) -> None:
        super().open(stop)
        self.connection.open(stop)

    def close(self) -> None:
        self.connection.close()

    def measure(self, request: Request) -> Floats:
        return self.read(request)[PEAK]

    def read(self, request: Request) -> dict[str, Floats]:
        return as_features(request, [self._read(request, row) for row in request.settings])

    def play(self, settings: Ints, protocol: Protocol, trial: Trial) -> Response:
        return as_response(protocol, self._play(settings, protocol))

    @abstractmethod
    def _play(self, settings: Ints, protocol: Protocol) -> Played: ...

    @abstractmethod
    def _read(self, request: Request, settings: Ints) -> Reading: ...
