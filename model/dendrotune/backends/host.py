"""One chip that holds several neurons of one shape, and measures them in the same runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from threading import Event

from dendrotune.backends.base import Backend, Request
from dendrotune.errors import DendrotuneError, Stopped
from dendrotune.hardware.cadc import Sweeps
from dendrotune.hardware.cost import paired_runs, protocol_runs
from dendrotune.hardware.schedule import recording_turns
from dendrotune.observe.observation import Observation

Requests = Mapping[int, Request]
"""By the number of the copy. Each has one row, and all have the same stimuli."""


class Host:
    """Measures copies of one neuron. This one asks each copy's back end, as suits a simulation.

    Errors are those of a back end. What fails for one copy alone is that copy's answer instead.
    """

    has_cadc = False
    """Valid after `open`."""
    uncounted_runs = 0
    """Hardware runs that it made beside measurements. Whoever counts them sets this back."""

    def __init__(self, copies: Sequence[Backend]) -> None:
        self.copies = copies
        """Each has its own placement and modes and, after `open`, its `info`."""

    def open(self, stop: Event) -> None:
        for copy in self.copies:
            copy.open(stop)

    def close(self) -> None:
        for copy in self.copies:
            copy.close()

    def observe(self, requests: Requests) -> dict[int, Observation | Exception]:
        """Measures with the fast ADC, which reads two sites in each run."""
        found: dict[int, Observation | Exception] = {}
        for number, request in requests.items():
            try:
                # Copies that fire share a seed for their inputs, but not their simulated noise.
                trial = request.trial._replace(seed=request.trial.seed + number)
                own = replace(request, trial=trial) if request.protocols else request
                found[number] = self.copies[number].observe(own)
            except (DendrotuneError, Stopped):
                raise
            except Exception as error:
                found[number] = error
        return found

    def sample(self, requests: Requests) -> dict[int, Sweeps]:
        """Measures with the CADC, which reads all sites and one EPSP in each run."""
        raise NotImplementedError

    def hardware_runs(self, requests: Requests) -> int:
        """What `observe` takes on the chip, or would take there."""
        copies = [self.copies[number] for number in requests]
        request = next(iter(requests.values()))
        if request.protocols:
            return sum(self._runs_of(requests, k) for k in range(len(request.protocols)))
        if not (placements := [copy.placement for copy in copies if copy.placement]):
            return len(copies) * copies[0].hardware_runs(request)
        alone = copies[0].hardware_runs(request) // paired_runs(placements[:1])
        return alone * paired_runs(placements)

    def _runs_of(self, requests: Requests, k: int) -> int:
        """For one of their protocols. Any run brings back the spikes of all copies."""
        played = [(self.copies[n], x.protocols[k]) for n, x in requests.items()]
        if not all(copy.placement for copy, _ in played):
            return max(1, sum(protocol_runs(x) for _, x in played if x.recorded))
        read = (c.placement.read_at(c.neuron.space, x.recorded) for c, x in played if c.placement)
        return played[0][1].repeats * len(recording_turns(read))
