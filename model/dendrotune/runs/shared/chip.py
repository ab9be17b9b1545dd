"""Measures the requests of several neurons at once, with the converter that needs fewer runs."""

import itertools
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import numpy as np

from dendrotune.backends.base import Backend, Request
from dendrotune.backends.host import Host, Requests
from dendrotune.chip import cost
from dendrotune.chip.cadc import Sweeps
from dendrotune.chip.placement import Placement
from dendrotune.chip.schedule import runs
from dendrotune.errors import DendrotuneError, Stopped
from dendrotune.observe.conversion import Conversion, Features
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.observe.sweeps import is_reliable
from dendrotune.observe.tolerance import LOOKS
from dendrotune.runs.control import Control
from dendrotune.runs.meter import PERSISTENT_FAILURES, STREAMS

T = TypeVar("T")
Answers = dict[int, Observation | Exception]
_CADC_RUNS, _FEWEST_SPIKES = 20, 4
"""Of one request."""
_FEWEST_FOR_THE_CADC = 8
"""Fewer neurons would not measure its gain well enough."""


class SharedChip:
    """The rows of one request are repeats of one setting, and all requests have as many."""

    def __init__(
        self,
        first: Backend,
        placements: Sequence[Placement | None],
        cadc_runs: int = _CADC_RUNS,
        samples_gains: bool = False,
    ) -> None:
        """With `samples_gains`, a few neurons stand for all, which is no basis for a verdict."""
        self.copies = [copy(first) for _ in placements]
        for each, placement in zip(self.copies, placements, strict=True):
            if placement:
                each.place(placement)
        self._host: Host = (pkgutil.resolve_name(first.host) if first.host else Host)(self.copies)
        self._cadc_runs, self._samples_gains = cadc_runs, samples_gains
        self.conversion: Conversion | None = None
        """None until the CADC is first worth using."""
        self.hardware_runs, self.seconds = 0, 0.0

    def open(self, control: Control) -> None:
        self._control = control
        self._host.open(control.stopping)

    def close(self) -> None:
        self._host.close()

    def expected(self, request: Request, steps: int, repeats: int = 0) -> tuple[int, float]:
        """The hardware runs and seconds of so many measurements, and validations, of each copy."""
        everyone = dict.fromkeys(range(len(self.copies)), request)
        each, inputs = self._host.hardware_runs(everyone), len(request.inputs)
        fast, slow = (steps + repeats) * each, 0
        spikes = self.cadc_spikes(request, 1)
        if steps and len(everyone) >= _FEWEST_FOR_THE_CADC and spikes * inputs < each:
            validating = 2 * repeats * self.cadc_spikes(request, LOOKS[0]) // LOOKS[0]
            fast = each * _FEWEST_FOR_THE_CADC // len(everyone) if self._samples_gains else each
            slow = (steps * spikes + validating) * inputs
        return fast + slow, fast * _fast_seconds(request) + slow * cost.CADC_RUN_SECONDS

    def observe(self, requests: Requests) -> Answers:
        first, answers = next(iter(requests.values())), Answers()
        if self.conversion is None and self._is_cheaper(requests, _FEWEST_FOR_THE_CADC):
            read = self._measure_gains(_row(requests, 0))
            answers = read if len(first.settings) == 1 else {}
        known = self.conversion.channels if self.conversion else {}
        able = {
            number: each
            for number, each in requests.items()
            if number in known and number not in answers
        }
        # A validation stays with one converter, since its repeats must be alike.
        is_validation = first.trial.stream == STREAMS["validation"]
        if self.conversion and able and (is_validation or self._is_cheaper(able)):
            for number, sweeps in self._sampled(able).items():
                found = self.conversion.applied(number, sweeps, len(first.settings))
                if _is_whole(found):
                    answers[number] = _as_asked(able[number], found)
            for number in able.keys() - answers.keys() if is_validation else ():
                del known[number]
        rest = {number: each for number, each in requests.items() if number not in answers}
        return answers | (self.read(rest) if rest else {})

    def _is_cheaper(self, requests: Requests, fewest: int = 1) -> bool:
        first = next(iter(requests.values()))
        fast = len(first.settings) * self._host.hardware_runs(requests)
        slow = len(first.inputs) * self.cadc_spikes(first, len(first.settings))
        return self._host.has_cadc and len(requests) >= fewest and slow < fast

    def cadc_spikes(self, request: Request, rows: int) -> int:
        """For each input, and for so many repeats together."""
        wanted = min(rows * request.spikes, self._cadc_runs // len(request.inputs))
        return rows * math.ceil(max(wanted, _FEWEST_SPIKES) / rows)

    def read(self, requests: Requests) -> Answers:
        """With the fast ADC."""
        first, found = next(iter(requests.values())), []
        for row in range(len(first.settings)):
            asked = _row(requests, row)
            count = self._host.hardware_runs(asked)
            found.append(self._call(self._host.observe, asked, count, _fast_seconds(first)))
        return {number: _joined([each[number] for each in found]) for number in requests}

    def _sampled(self, requests: Requests) -> dict[int, Sweeps]:
        """A neuron that leaves its reliable range is left out."""
        first = next(iter(requests.values()))
        spikes = self.cadc_spikes(first, len(first.settings))
        asked = {number: replace(x, spikes=spikes) for number, x in _row(requests, 0).items()}
        count = spikes * len(first.inputs)
        sweeps = self._call(self._host.sample, asked, count, cost.CADC_RUN_SECONDS)
        return {number: each for number, each in sweeps.items() if is_reliable(each)}

    def _measure_gains(self, requests: Requests) -> Answers:
        """Returns what the fast ADC has read."""
        every = len(requests) // _FEWEST_FOR_THE_CADC if self._samples_gains else 1
        checked = list(requests.items())[::every]
        answers = self.read({n: replace(x, features=(PEAK, TRACE)) for n, x in checked})
        fast = {n: x.features for n, x in answers.items() if isinstance(x, Observation)}
        first = checked[0][1]
        passes = [
            self._sampled({n: replace(x, rows=[_CADC_RUNS + i]) for n, x in checked})
            for i in range(math.ceil(_CADC_RUNS / self.cadc_spikes(first, 1) / len(first.inputs)))
        ]
        both = [n for n in fast if _is_whole(fast[n]) and all(n in each for each in passes)]
        circuits = {n: x.placement.active for n, x in enumerate(self.copies) if x.placement}
        self.conversion = Conversion({}, ())
        if 2 * len(both) >= _FEWEST_FOR_THE_CADC:
            sweeps = {n: [each[n] for each in passes] for n in both}
            self.conversion = Conversion.measured(fast, sweeps, circuits)
        if self._samples_gains:
            others = {n: own for n, own in circuits.items() if n not in answers}
            self.conversion = self.conversion.extended(circuits, others)
        return answers | {n: _as_asked(requests[n], found) for n, found in fast.items()}

    def _call(
        self, method: Callable[[Requests], T], requests: Requests, count: int, seconds: float
    ) -> T:
        """What fails for all neurons at once is the chip's fault, and is tried again."""
        for failures in itertools.count(1):
            self._control.checkpoint()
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


def _row(requests: Requests, row: int) -> Requests:
    at = slice(row, row + 1)
    return {n: replace(x, settings=x.settings[at], rows=x.rows[at]) for n, x in requests.items()}


def _fast_seconds(request: Request) -> float:
    return cost.run_seconds(runs(len(request.inputs), request.spikes, request.unbiased)[0])


def _is_whole(found: Features) -> bool:
    return all(np.isfinite(values).all() for values in found.values())


def _as_asked(request: Request, found: Mapping[str, np.ndarray]) -> Observation:
    wanted = {name: x for name, x in found.items() if name in (PEAK, *request.features)}
    return Observation(tuple(request.inputs), wanted)


def _joined(rows: Sequence[Observation | Exception]) -> Observation | Exception:
    observed = [each for each in rows if isinstance(each, Observation)]
    errors = [each for each in rows if isinstance(each, Exception)]
    return errors[0] if errors else reduce(Observation.joined, observed)
