"""Several neurons on BrainScaleS-2, in one child and one PyNN network."""

from collections import Counter
from collections.abc import Sequence
from threading import Event

from dendrotune.backends.base import Request
from dendrotune.backends.host import Host, Requests
from dendrotune.backends.pynn.backend import Reading, as_features
from dendrotune.backends.pynn.bss2 import Bss2Backend
from dendrotune.backends.pynn.bss2_chip import Bss2Chip, Settings
from dendrotune.errors import InputError
from dendrotune.hardware.cadc import Sweeps
from dendrotune.observe.observation import PEAK, Observation
from dendrotune.observe.traces import Traces


class Bss2Host(Host):
    """Joins the copies to one chip, and turns its answers into observations."""

    def __init__(self, copies: Sequence[Bss2Backend]) -> None:
        super().__init__(copies)
        uses = Counter(circuit for copy in copies for circuit in copy.placement.circuits)
        if shared := [circuit for circuit, count in uses.items() if count > 1]:
            raise InputError(f"two copies lie on circuit {shared[0]}")
        self._chip = Bss2Chip(copies, self._count_runs)
        for number, copy in enumerate(copies):
            copy.join(self._chip, number)

    def open(self, stop: Event) -> None:
        super().open(stop)
        self.has_cadc = self._chip.has_cadc

    def observe(self, requests: Requests) -> dict[int, Observation | Exception]:
        if not requests:
            return {}
        shared = next(iter(requests.values()))
        read = self._chip.record if shared.with_traces else self._chip.measure
        return {
            number: found if isinstance(found, Exception) else _observation(requests[number], found)
            for number, found in read(_settings(requests), shared).items()
        }

    def sample(self, requests: Requests) -> dict[int, Sweeps]:
        if not requests:
            return {}
        return self._chip.sample(_settings(requests), next(iter(requests.values())))

    def _count_runs(self, runs: int) -> None:
        self.uncounted_runs += runs


def _settings(requests: Requests) -> Settings:
    return {number: request.settings[0] for number, request in requests.items()}


def _observation(request: Request, found: Reading | Traces) -> Observation:
    inputs = tuple(request.inputs)
    if isinstance(found, Traces):
        return Observation(inputs, {PEAK: found.amplitudes[None, :, None]}, found)
    return Observation(inputs, as_features(request, [found]))
