"""A chip shared by several neurons. Each has its own back end, and all share the hardware runs."""

import itertools
import math
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from enum import IntEnum
from functools import reduce
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import Backend, Request
from dendrotune.backends.host import Host, Requests
from dendrotune.errors import Declined, DendrotuneError, Stopped
from dendrotune.hardware import cost
from dendrotune.hardware.cadc import Sweeps
from dendrotune.hardware.placement import Placement
from dendrotune.hardware.schedule import runs
from dendrotune.jobs.control import Control
from dendrotune.jobs.measuring.acquisition import PERSISTENT_FAILURES, STREAMS
from dendrotune.jobs.tuning.touch_up import CHECK_STEP
from dendrotune.observe.cadc import Channels, Conversion, Features, is_reliable
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.validation.tolerance import COARSE_LOOKS, LOOKS, Coarseness

T = TypeVar("T")
Answers = dict[int, Observation | Exception]
ROWS_PER_PASS = LOOKS[0]
"""The repeats of a validation that are requested at once."""
_CADC_RUNS = 20
"""The most that one request takes, unless that would leave an input fewer than `_FEWEST_SPIKES`."""
_FEWEST_SPIKES = 4
_FEWEST_FOR_THE_CADC = 8
"""Fewer neurons would not measure its gain well enough."""
_AT_THE_LIMIT = "the job has taken all the hardware runs that it announced"
_SHARE_OUT_OF_RANGE = 0.05
"""About so many neurons leave the CADC's reliable range in a step, and need the fast ADC too."""


class Workload(NamedTuple):
    """The measurements that a job expects to take of each neuron."""

    steps: int
    validations: int = 0
    cadc_validations: int = 0
    """Instead of `validations`, if the CADC takes them."""
    checks: int = 0
    """The fewest repeats with which a touch-up checks the earlier settings."""


class SharedChip:
    """Holds copies of one neuron, and measures their requests in the same hardware runs.

    The rows of one request are repeats of one setting, and all requests have as many.
    """

    def __init__(
        self,
        first: Backend,
        placements: Sequence[Placement | None],
        cadc_runs: int = _CADC_RUNS,
        samples_gains: bool = False,
    ) -> None:
        """With `samples_gains`, only a few neurons calibrate the CADC: too rough for a verdict."""
        self.copies = [copy(first) for _ in placements]
        for each, placement in zip(self.copies, placements, strict=True):
            if placement:
                each.place(placement)
        self._host: Host = (pkgutil.resolve_name(first.host) if first.host else Host)(self.copies)
        self._cadc_runs, self._samples_gains = cadc_runs, samples_gains
        self.conversion: Conversion | None = None
        """None until the CADC is first worth using."""
        self.hardware_runs = 0
        self.seconds = 0.0
        self.ceiling = math.inf
        """It declines every measurement that would take its hardware runs beyond this."""
        self.uses_cadc = not first.neuron.space.parts
        """Whether it may use the CADC where that takes fewer runs."""

    def open(self, control: Control) -> None:
        self._control = control
        self._host.open(control.stopping)

    def close(self) -> None:
        self._host.close()

    @property
    def channels(self) -> dict[int, Channels]:
        """The calibrated channels of the neurons that the CADC can read, by their number."""
        return self.conversion.channels if self.conversion else {}

    def expected(self, request: Request, work: Workload) -> tuple[int, float]:
        """The hardware runs and seconds that this work takes, for requests like this one."""
        fast_pass = self._fast_pass(request)
        if self.uses_cadc and self._suits_the_cadc(request) and any(work):
            steps = max(1, work.steps)
            share_for_gains = _FEWEST_FOR_THE_CADC / len(self.copies) if self._samples_gains else 1
            fast = round(fast_pass * (share_for_gains + _SHARE_OUT_OF_RANGE * (steps - 1)))
            repeats = work.cadc_validations + (work.checks and max(work.checks, COARSE_LOOKS[0]))
            cadc = steps * self._cadc_pass(request) + self.cadc_runs(request, repeats)
        else:
            fast, cadc = (work.steps + work.validations + work.checks) * fast_pass, 0
        return fast + cadc, fast * _fast_seconds(request) + cadc * cost.CADC_RUN_SECONDS

    def most(self, request: Request, steps: int, repeats: int) -> int:
        """The worst case in hardware runs, in which the CADC is tried and proves unusable."""
        count = (steps + repeats) * self._fast_pass(request)
        if self.uses_cadc and (steps or repeats):
            count += _CADC_RUNS + max(1, steps) * self._cadc_pass(request)
            count += self.cadc_runs(request, repeats)
        return count

    def fast_cost(
        self, request: Request, copies: Collection[int], repeats: int
    ) -> tuple[int, float]:
        """The hardware runs and seconds in which the fast ADC reads these copies so often."""
        count = repeats * self._host.hardware_runs(dict.fromkeys(copies, request))
        return count, count * _fast_seconds(request)

    def cadc_runs(self, request: Request, repeats: int) -> int:
        """The hardware runs of so many repeats of a validation, for any number of copies."""
        each = len(request.inputs) * self.cadc_spikes(request, ROWS_PER_PASS)
        return math.ceil(repeats / ROWS_PER_PASS) * each

    def is_cadc_cheaper_overall(self, request: Request, work: Workload) -> bool:
        """Whether the CADC reaches the verdicts in fewer runs, although it needs more repeats."""
        fast = work.validations * self._fast_pass(request)
        cadc = self.cadc_runs(request, work.cadc_validations)
        return self._suits_the_cadc(request) and cadc <= fast

    def _suits_the_cadc(self, request: Request) -> bool:
        is_cheaper = self._cadc_pass(request) < self._fast_pass(request)
        return len(self.copies) >= _FEWEST_FOR_THE_CADC and is_cheaper

    def _fast_pass(self, request: Request) -> int:
        return self.fast_cost(request, range(len(self.copies)), 1)[0]

    def _cadc_pass(self, request: Request) -> int:
        return len(request.inputs) * self.cadc_spikes(request, 1)

    def observe(self, requests: Requests) -> Answers:
        """Answers each request with the CADC where that is cheaper, or else with the fast ADC."""
        answers = Answers()
        with suppress(Declined):
            if self.uses_cadc:
                if self.conversion is None and self._is_cheaper(requests, _FEWEST_FOR_THE_CADC):
                    read = self._measure_gains(_row(requests, 0))
                    if len(_first_request(requests).settings) == 1:
                        answers = read
                unread = self.channels.keys() - answers.keys()
                if readable := {n: x for n, x in requests.items() if n in unread}:
                    answers |= self._read_with_cadc(readable)
            if rest := {n: x for n, x in requests.items() if n not in answers}:
                answers |= self.read_fast(rest)
        return {number: answers.get(number, Declined(_AT_THE_LIMIT)) for number in requests}

    def _read_with_cadc(self, requests: Requests) -> Answers:
        """Answers the requests that the CADC can read. A validation never changes converter to save
        runs.
        """
        first, answers = _first_request(requests), Answers()
        is_validation = first.trial.stream == STREAMS["validation"]
        if self.conversion is None or not (is_validation or self._is_cheaper(requests)):
            return answers
        for number, sweeps in self._sampled(requests).items():
            found = self.conversion.applied(number, sweeps, len(first.settings))
            if _is_finite(found):
                answers[number] = _requested_features(requests[number], found)
        if is_validation:
            # Repeats must be alike, so a neuron that the CADC has failed stays with the fast ADC.
            for number in requests.keys() - answers.keys():
                del self.channels[number]
        return answers

    def _is_cheaper(self, requests: Requests, fewest: int = 1) -> bool:
        """Whether the CADC takes fewer runs than the fast ADC, for at least `fewest` neurons."""
        first = _first_request(requests)
        fast = len(first.settings) * self._host.hardware_runs(requests)
        cadc = len(first.inputs) * self.cadc_spikes(first, len(first.settings))
        return self._host.has_cadc and len(requests) >= fewest and cadc < fast

    def cadc_spikes(self, request: Request, rows: int) -> int:
        """The spikes that the CADC reads at each input, for so many repeats together."""
        wanted = min(rows * request.spikes, self._cadc_runs // len(request.inputs))
        return rows * math.ceil(max(wanted, _FEWEST_SPIKES) / rows)

    def read_fast(self, requests: Requests) -> Answers:
        """Answers each request with the fast ADC."""
        first, found = _first_request(requests), []
        for row in range(len(first.settings)):
            asked = _row(requests, row)
            count = self._host.hardware_runs(asked)
            seconds = max(map(_fast_seconds, asked.values()))
            found.append(self._call(self._host.observe, asked, count, seconds))
        return {number: _joined([each[number] for each in found]) for number in requests}

    def _sampled(self, requests: Requests) -> dict[int, Sweeps]:
        """The CADC's raw samples, of the neurons that stay within its reliable range."""
        first = _first_request(requests)
        spikes = self.cadc_spikes(first, len(first.settings))
        asked = {number: replace(x, spikes=spikes) for number, x in _row(requests, 0).items()}
        count = spikes * len(first.inputs)
        sweeps = self._call(self._host.sample, asked, count, cost.CADC_RUN_SECONDS)
        return {number: each for number, each in sweeps.items() if is_reliable(each)}

    def _measure_gains(self, requests: Requests) -> Answers:
        """Calibrates the CADC against the fast ADC, and returns what the fast ADC has read."""
        every = len(requests) // _FEWEST_FOR_THE_CADC if self._samples_gains else 1
        checked = list(requests.items())[::every]
        answers = self.read_fast({n: replace(x, features=(PEAK, TRACE)) for n, x in checked})
        fast = {n: x.features for n, x in answers.items() if isinstance(x, Observation)}
        first = checked[0][1]
        passes = [
            self._sampled({n: replace(x, rows=[_CADC_RUNS + i]) for n, x in checked})
            for i in range(math.ceil(_CADC_RUNS / self.cadc_spikes(first, 1) / len(first.inputs)))
        ]
        both = [n for n in fast if _is_finite(fast[n]) and all(n in each for each in passes)]
        circuits = {n: x.placement.active for n, x in enumerate(self.copies) if x.placement}
        self.conversion = Conversion({}, ())
        if 2 * len(both) >= _FEWEST_FOR_THE_CADC:
            sweeps = {n: [each[n] for each in passes] for n in both}
            self.conversion = Conversion.measured(fast, sweeps, circuits)
        if self._samples_gains:
            others = {n: own for n, own in circuits.items() if n not in answers}
            self.conversion = self.conversion.extended(circuits, others)
        return answers | {n: _requested_features(requests[n], found) for n, found in fast.items()}

    def _call(
        self, method: Callable[[Requests], T], requests: Requests, count: int, seconds: float
    ) -> T:
        """Makes a call of `count` hardware runs, of so many seconds each, and counts them.

        What fails for all neurons at once is the chip's fault, and is tried again.
        """
        for failures in itertools.count(1):
            self._control.checkpoint()
            if self.hardware_runs + count > self.ceiling:
                raise Declined(_AT_THE_LIMIT)
            self.hardware_runs += count + self._host.uncounted_runs
            self.seconds += cost.SETTLING_SECONDS + count * seconds
            self._host.uncounted_runs = 0
            try:
                return method(requests)
            except (DendrotuneError, Stopped):
                raise
            except Exception as error:
                if failures % PERSISTENT_FAILURES == 0:
                    self._control.trouble(f"The chip failed {failures} times in a row: {error}")
        raise AssertionError


def observation_or_raise(answer: Observation | Exception) -> Observation:
    if isinstance(answer, Exception):
        raise answer
    return answer


def _first_request(requests: Requests) -> Request:
    """A representative request. They differ only in their settings and trials."""
    return next(iter(requests.values()))


def _row(requests: Requests, row: int) -> Requests:
    at = slice(row, row + 1)
    return {n: replace(x, settings=x.settings[at], rows=x.rows[at]) for n, x in requests.items()}


def _fast_seconds(request: Request) -> float:
    if request.protocols:
        return max(map(cost.protocol_run_seconds, request.protocols))
    return cost.run_seconds(runs(len(request.inputs), request.spikes, request.unbiased)[0])


def _is_finite(found: Features) -> bool:
    return all(np.isfinite(values).all() for values in found.values())


def _requested_features(request: Request, found: Mapping[str, np.ndarray]) -> Observation:
    wanted = {name: x for name, x in found.items() if name in (PEAK, *request.features)}
    return Observation(tuple(request.inputs), wanted)


def _joined(rows: Sequence[Observation | Exception]) -> Observation | Exception:
    observed = [each for each in rows if isinstance(each, Observation)]
    errors = [each for each in rows if isinstance(each, Exception)]
    return errors[0] if errors else reduce(Observation.joined, observed)


_COPIED_ATTRIBUTES = (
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
        self._copy_attributes()

    def open(self, stop: Event) -> None:
        """Copies the attributes of the neuron's own back end, which the chip has already opened."""
        self._copy_attributes()

    def _copy_attributes(self) -> None:
        vars(self).update(
            {x: getattr(self._own, x) for x in _COPIED_ATTRIBUTES if hasattr(self._own, x)}
        )

    def coarseness(self, request: Request) -> Coarseness:
        channels = self._chip.channels.get(self._number)
        if channels is None or not self._chip.uses_cadc:
            return Coarseness()
        spikes_per_repeat = self._chip.cadc_spikes(request, ROWS_PER_PASS) / ROWS_PER_PASS
        return Coarseness(max(1, request.spikes / spikes_per_repeat) ** 0.5, channels.gain_sd)

    @property
    def cadc_validations(self) -> int:
        """Its validation repeats so far, if it waits for more from the CADC; otherwise 0."""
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
        """Zero, because `serve` counts the shared runs after they have been made."""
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


def _due(waiting: list[tuple[CopyBackend, Request]]) -> list[tuple[CopyBackend, Request]]:
    """Those of one stage that are answered now. All copies that fire play the same barrages in
    the same order, so they wait for any that is behind, or first repeats a step of current.
    """

    def place(request: Request) -> tuple[bool, int]:
        has_trains = any(each.trains for each in request.protocols)
        is_searching = request.protocols and stage_of(request) == Stage.SEARCH
        return has_trains, request.trial.step if is_searching else 0

    first = min(place(request) for _, request in waiting)
    return [each for each in waiting if place(each[1]) == first]


def serve(backends: Sequence[CopyBackend]) -> list[int]:
    """Answers the requests of the earliest stage, and returns their copies' numbers.

    Those that are ahead wait, so that all validate in the same runs.
    """
    waiting = [(backend, backend.waiting) for backend in backends if backend.waiting]
    earliest = min(stage_of(request) for _, request in waiting)
    alike: dict[object, dict[CopyBackend, Request]] = defaultdict(dict)
    for backend, request in _due([x for x in waiting if stage_of(x[1]) == earliest]):
        form = tuple(request.inputs), request.spikes, request.unbiased, len(request.settings)
        alike[form, tuple(each.for_spikes for each in request.protocols)][backend] = request
    for group in alike.values():
        chip = next(iter(group))._chip
        before = chip.hardware_runs
        answers = chip.observe({backend._number: request for backend, request in group.items()})
        for backend in group:
            backend.waiting, backend._answer = None, answers[backend._number]
            backend.uncounted_runs += chip.hardware_runs - before
    return [backend._number for group in alike.values() for backend in group]
