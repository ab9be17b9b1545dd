"""One chip that holds several neurons of one shape, and measures them in the same runs."""

from collections.abc import Mapping, Sequence
from threading import Event

from dendrotune.backends.base import Backend, Request
from dendrotune.chip.cadc import Sweeps
from dendrotune.chip.cost import paired_runs
from dendrotune.errors import DendrotuneError, Stopped
from dendrotune.observe.observation import Observation

Requests = Mapping[int, Request]
"""By the number of the copy. Each has one row, and all have the same inputs and spikes."""


class Host:
    """As it stands, it measures each copy through its own back end, which suits a simulation.

    Errors are those of a back end. What fails for one copy alone is that copy's answer instead.
    """

    has_cadc = False
    """Valid after `open`."""
    uncounted_runs = 0
    """As for a back end."""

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
        """With the fast ADC, two sites in each run."""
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
        """With the CADC, all sites and one EPSP in each run."""
        raise NotImplementedError

    def hardware_runs(self, requests: Requests) -> int:
        """What `observe` takes on the chip, or would take there."""
        copies, request = (
            [self.copies[number] for number in requests],
            next(iter(requests.values())),
        )
        if not (placements := [copy.placement for copy in copies if copy.placement]):
            return len(copies) * copies[0].hardware_runs(request)
        alone = copies[0].hardware_runs(request) // paired_runs(placements[:1])
        return alone * paired_runs(placements)
