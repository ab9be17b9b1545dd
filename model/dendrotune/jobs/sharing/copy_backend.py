"""One neuron's share of a chip. To its job, it is an ordinary back end."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from threading import Event

from dendrotune.arrays import Floats
from dendrotune.backends.base import Backend, Request
from dendrotune.errors import Declined
from dendrotune.jobs.measuring.meter import STREAMS
from dendrotune.jobs.sharing.chip import ROWS_PER_PASS, SharedChip, observation_or_raise
from dendrotune.jobs.tuning.touch_up import CHECK_STEP
from dendrotune.observe.observation import Observation
from dendrotune.validation.tolerance import Coarseness

_DECLARED = (
    *("neuron", "protocol", "choice", "placement", "costly", "ceiling", "has_modes"),
    *("reads_membrane", "info", "features", "bins", "doubtful_from", "is_steady"),
)
"""The attributes that it takes over from the neuron's own back end."""


class CopyBackend(Backend):
    """The back end of one neuron among those that share a chip.

    A request that is queued waits for `serve`. Any other one is measured at once, alone.
    """

    rows_at_once = ROWS_PER_PASS

    def __init__(self, chip: SharedChip, number: int) -> None:
        self._chip, self._number, self._own = chip, number, chip.copies[number]
        self.waiting: Request | None = None
        self._answer: Observation | Exception | None = None
        self._declare()

    def open(self, stop: Event) -> None:
        """Takes over what the neuron's back end has learnt on opening, which the chip has done."""
        self._declare()

    def _declare(self) -> None:
        vars(self).update({x: getattr(self._own, x) for x in _DECLARED if hasattr(self._own, x)})

    def coarseness(self, request: Request) -> Coarseness:
        channels = self._chip.channels.get(self._number)
        if channels is None or not self._chip.uses_cadc:
            return Coarseness()
        spikes_per_repeat = self._chip.cadc_spikes(request, ROWS_PER_PASS) / ROWS_PER_PASS
        return Coarseness(max(1, request.spikes / spikes_per_repeat) ** 0.5, channels.gain_sd)

    @property
    def cadc_validations(self) -> int:
        """The repeats that it has had, if it waits to validate further with the CADC, or else 0."""
        request = self.waiting
        if request is None or request.trial.stream != STREAMS["validation"]:
            return 0
        return request.rows[0] if self.coarseness(request) != Coarseness() else 0

    def decline(self) -> None:
        """Answers the waiting request without measuring, which ends the validation."""
        self.waiting, self._answer = None, Declined()

    def set_modes(self, modes: Mapping[str, str]) -> None:
        self._own.set_modes(modes)
        self.neuron = self._own.neuron

    def hardware_runs(self, request: Request) -> int:
        """None in advance: `serve` counts the runs in which it took part."""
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
        assert answer is not None
        return observation_or_raise(answer)


class Stage(IntEnum):
    """The order in which copies go through a job."""

    READOUT, CHECK, SEARCH, VALIDATION = range(4)


def stage_of(request: Request) -> Stage:
    if request.trial.stream == STREAMS["validation"]:
        return Stage.CHECK if request.trial.step == CHECK_STEP else Stage.VALIDATION
    return Stage.READOUT if request.trial.stream == STREAMS["readout"] else Stage.SEARCH


def serve(backends: Sequence[CopyBackend]) -> list[int]:
    """Answers the requests of the earliest stage, and returns their copies' numbers.

    Those that are ahead wait, so that all validate in the same runs.
    """
    waiting = [(backend, backend.waiting) for backend in backends if backend.waiting]
    earliest = min(stage_of(request) for _, request in waiting)
    alike: dict[object, dict[CopyBackend, Request]] = defaultdict(dict)
    for backend, request in waiting:
        if stage_of(request) == earliest:
            form = tuple(request.inputs), request.spikes, request.unbiased, len(request.settings)
            alike[form][backend] = request
    for group in alike.values():
        chip = next(iter(group))._chip
        before = chip.hardware_runs
        answers = chip.observe({backend._number: request for backend, request in group.items()})
        for backend in group:
            backend.waiting, backend._answer = None, answers[backend._number]
            backend.uncounted_runs += chip.hardware_runs - before
    return [backend._number for group in alike.values() for backend in group]
