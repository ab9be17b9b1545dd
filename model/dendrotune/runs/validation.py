"""Measures the winner of a search afresh, and judges it."""

import itertools
from collections.abc import Iterator

from dendrotune import limits
from dendrotune.arrays import Ints
from dendrotune.backends.base import Backend, Request
from dendrotune.errors import Declined
from dendrotune.observe.objective import Objective
from dendrotune.observe.observation import TRACE, Observation
from dendrotune.observe.tolerance import COARSE_LOOKS, LOOKS, Coarseness
from dendrotune.observe.verdict import Validation, judge
from dendrotune.runs.batch import Batch, Readout
from dendrotune.runs.epsp_check import EpspCheck
from dendrotune.runs.meter import Meter
from dendrotune.waveform.bins import BINS

_STAGES = sorted({*LOOKS, *COARSE_LOOKS})
"""Which of them are looks shows only once it is known which converter reads the neuron."""


class Validator:
    """Repeats one setting, either so many times or until a look at the repeats gives a verdict.

    `request` is a usual one of the job, from which the back end tells how coarse a repeat is.
    """

    def __init__(
        self,
        objective: Objective,
        meter: Meter,
        backend: Backend,
        check: EpspCheck,
        request: Request,
    ) -> None:
        self._objective, self._meter, self._backend = objective, meter, backend
        self._check, self._request = check, request
        self._found: Observation | None = None
        self._coarseness = Coarseness()
        self.validation: Validation | None = None
        """The verdict of the latest look."""

    def fixed(self, winner: Ints, step: int, repeats: int, is_look: bool) -> Iterator[None]:
        """Takes so many repeats. With `is_look`, fewer of them may have been judged before."""
        batch = Batch.repeating("validation", step, winner, repeats, self._readout(repeats))
        yield from self._measure(batch)
        if batch.good.any():
            self._judge(is_look)

    def as_needed(self, winner: Ints, step: int) -> Iterator[None]:
        """Doubles the repeats for as long as more of them would tell."""
        readout = self._readout(self._backend.coarseness(self._request).looks[-1])
        for taken, until in itertools.pairwise((0, *_STAGES)):
            batch = Batch.repeating("validation", step, winner, until - taken, readout, taken)
            try:
                yield from self._measure(batch)
            except Declined:
                return
            if not batch.good.any():
                self._judge(is_look=True)
                return
            looks = self._coarseness.looks
            if until in looks:
                self._judge(is_look=True)
                if until == looks[-1] or not (self.validation and self.validation.wants_more):
                    return

    def _readout(self, most_repeats: int) -> Readout:
        """With traces to show, where they fit into memory."""
        readout = Readout.of(self._objective.experiment)
        if most_repeats * readout.needed.size * BINS <= limits.AMPLITUDES_AT_ONCE:
            return readout._replace(extras=(TRACE,))
        return readout

    def _measure(self, batch: Batch) -> Iterator[None]:
        self._meter.planned = self._meter.done + len(batch.settings)
        yield from self._meter.fill(batch)
        if not batch.good.any():
            return
        self._check.look_above(batch)
        new = batch.observed.rows(batch.good)
        self._found = new if self._found is None else self._found.joined(new)
        # The noise of coarse repeats must not widen the tolerance when finer ones follow.
        self._coarseness = max(self._coarseness, self._backend.coarseness(self._request))

    def _judge(self, is_look: bool) -> None:
        if self._found is not None:
            ceiling = min(self._backend.doubtful_from, self._check.plateau)
            self.validation = judge(
                self._objective, self._found, ceiling, is_look, self._coarseness
            )
