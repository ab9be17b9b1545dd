"""One neuron's share of a chip. To its job, it is an ordinary back end."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from threading import Event

from dendrotune.arrays import Floats
from dendrotune.backends.base import Backend, Request
from dendrotune.backends.host import Requests
from dendrotune.errors import Declined
from dendrotune.observe.observation import Observation
from dendrotune.observe.tolerance import COARSE_LOOKS, LOOKS, Coarseness
from dendrotune.runs.meter import STREAMS
from dendrotune.runs.shared.chip import SharedChip

_FEW = 6
"""Less than one neuron in so many."""
_DECLARED = (
    *("neuron", "protocol", "choice", "placement", "costly", "ceiling", "has_modes"),
    *("info", "features", "bins", "doubtful_from"),
)


class Seat(Backend):
    """A request that is queued waits for `serve`. Any other one is measured at once, alone."""

    rows_at_once = LOOKS[0]

    def __init__(self, chip: SharedChip, number: int) -> None:
        self._chip, self._number, self._own = chip, number, chip.copies[number]
        self.waiting: Request | None = None
        self._answer: Observation | Exception | None = None
        self._declare()

    def open(self, stop: Event) -> None:
        """The chip is open already."""
        self._declare()

    def _declare(self) -> None:
        vars(self).update({x: getattr(self._own, x) for x in _DECLARED if hasattr(self._own, x)})

    def coarseness(self, request: Request) -> Coarseness:
        conversion = self._chip.conversion
        if not (own := conversion and conversion.channels.get(self._number)):
            return Coarseness()
        each = self._chip.cadc_spikes(request, LOOKS[0]) / LOOKS[0]
        return Coarseness(max(1, request.spikes / each) ** 0.5, own.gain_sd)

    def set_modes(self, modes: Mapping[str, str]) -> None:
        self._own.set_modes(modes)
        self.neuron = self._own.neuron

    def hardware_runs(self, request: Request) -> int:
        """The runs in which it took part are counted once they are known."""
        return 0

    def queue(self, request: Request) -> bool:
        self.waiting = request
        return True

    def measure(self, request: Request) -> Floats:
        return self.observe(request).peaks

    def observe(self, request: Request) -> Observation:
        if self._answer is None:
            self.waiting = request
            serve([self])
        answer, self._answer = self._answer, None
        if isinstance(answer, Exception):
            raise answer
        assert answer is not None
        return answer


def serve(seats: Sequence[Seat], may_decline: bool = False) -> list[int]:
    """Answers the requests of the earliest phase, and returns their seats' numbers.

    Those that are ahead wait, so that all validate in the same runs.
    """
    waiting = [(seat, seat.waiting) for seat in seats if seat.waiting]
    earliest = min(request.trial.stream for _, request in waiting)
    alike: dict[object, dict[Seat, Request]] = defaultdict(dict)
    for seat, x in waiting:
        if x.trial.stream == earliest:
            alike[tuple(x.inputs), x.spikes, x.unbiased, len(x.settings)][seat] = x
    for group in alike.values():
        chip = next(iter(group))._chip
        before = chip.hardware_runs
        requests = {seat._number: request for seat, request in group.items()}
        is_declined = may_decline and _is_too_dear(chip, requests)
        answers = dict.fromkeys(requests, Declined()) if is_declined else chip.observe(requests)
        for seat in group:
            seat.waiting, seat._answer = None, answers[seat._number]
            seat.uncounted_runs += chip.hardware_runs - before
    return [seat._number for group in alike.values() for seat in group]


def _is_too_dear(chip: SharedChip, requests: Requests) -> bool:
    """Whether only a few neurons want to go on after their first look with the CADC.

    That converter costs as much for one neuron as for all. Where the first look has settled nearly
    all, its noise is low enough, and the rest lie close to the tolerance.
    """
    known = chip.conversion.channels if chip.conversion else {}
    return _FEW * len(requests) < len(chip.copies) and all(
        number in known and (x.trial.stream, x.rows[0]) == (STREAMS["validation"], COARSE_LOOKS[0])
        for number, x in requests.items()
    )
