"""One chip that holds several neurons of one shape, and measures them in the same runs."""

from collections.abc import Mapping, Sequence
from threading import Event

from dendrotune.backends.base import Backend, Request
from dendrotune.errors import DendrotuneError, Stopped
from dendrotune.hardware.cadc import Sweeps
from dendrotune.hardware.cost import paired_runs
from dendrotune.observe.observation import Observation

Requests = Mapping[int, Request]
"""By the number of the copy. Each has one row, and all have the same inputs and spikes."""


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
                found[number] = self.copies[number].observe(request)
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
        if not (placements := [copy.placement for copy in copies if copy.placement]):
            return len(copies) * copies[0].hardware_runs(request)
        alone = copies[0].hardware_runs(request) // paired_runs(placements[:1])
        return alone * paired_runs(placements)
