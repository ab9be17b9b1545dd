"""One neuron's share of a chip. To its job, it is an ordinary back end."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from threading import Event

from dendrotune.arrays import Floats
from dendrotune.backends.base import Backend, Request
from dendrotune.observe.observation import Observation
from dendrotune.observe.tolerance import LOOKS, Coarseness
from dendrotune.runs.shared.chip import SharedChip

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

    def coarseness(self) -> Coarseness:
        conversion = self._chip.conversion
        if not (own := conversion and conversion.channels.get(self._number)):
            return Coarseness()
        return Coarseness(self.protocol.spikes**0.5, own.gain_sd)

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


def serve(seats: Sequence[Seat]) -> list[int]:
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
        answers = chip.observe({seat._number: request for seat, request in group.items()})
        for seat in group:
            seat.waiting, seat._answer = None, answers[seat._number]
            seat.uncounted_runs += chip.hardware_runs - before
    return [seat._number for group in alike.values() for seat in group]
