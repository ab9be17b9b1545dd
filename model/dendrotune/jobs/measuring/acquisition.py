"""Takes every measurement: in batches sized by time, journalled, and tried again on failure."""

import itertools
import time
from collections.abc import Iterator
from contextlib import nullcontext
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, Request, Trial
from dendrotune.errors import BackendError, InputError, Stopped
from dendrotune.failures import CLIPPED, NOT_A_NUMBER, Failure
from dendrotune.jobs.control import Control
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.observe.observation import LATE, PEAK, TRACE, Observation
from dendrotune.results import Progress
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.journal.records import Phase
from dendrotune.storage.journal.writer import JournalWriter
from dendrotune.threads import one_blas_thread

ATTEMPTS = 3
PERSISTENT_FAILURES = 10
_BATCH_SECONDS = 0.1
_INSTANT_BATCH_SECONDS = 0.02
_LARGEST_BATCH = 1000
_TOO_SMALL_FOR_THREADS = 16
"""For larger neurons BLAS starts threads, which slow a simulation tenfold on a busy machine."""
STREAMS = {phase: number for number, phase in enumerate(get_args(Phase))} | {"traces": 0}
"""Each phase draws its simulated noise from a stream of its own."""


class Acquisition:
    """Calls a job's back end, and counts its measurements, failures and hardware runs."""

    def __init__(self, backend: Backend, seed: int, control: Control, planned: int) -> None:
        self.planned = planned
        self.done = 0
        self.failures = 0
        self.hardware_runs = 0
        self.journal: JournalWriter | None = None
        self.past: Journal | None = None
        self._backend, self._seed, self._control = backend, seed, control
        threaded = backend.vectorised and backend.neuron.compartments > _TOO_SMALL_FOR_THREADS
        self._threads = one_blas_thread if threaded else nullcontext
        self._clock: tuple[float, int] | None = None
        self._size = 1
        """The rows of the next call, for a back end whose pace only the clock can tell."""
        self._one_at_a_time = False
        self._failures_in_a_row = 0
        self.last_failure: Failure | None = None
        """Why the latest measurement that failed did so."""
        self.reference: list[Batch] = []
        """The repeats of the target's reference."""
        self._last_good: Ints | None = None
        self.latest: Observation | None = None
        """The latest measurement that succeeded."""
        # A device records the voltage anyway, but a fast simulation would have to compute it.
        self._only_shown = () if backend.vectorised or backend.rows_at_once else (TRACE,)

    @property
    def reason(self) -> str:
        """The latest failure in words, or nothing."""
        return str(self.last_failure or "")

    def progress(self, activity: str) -> Progress:
        total, seconds_left = max(self.planned, self.done), None
        if self._clock and self.done > self._clock[1]:
            began, done_before = self._clock
            each = (self._working_time() - began) / (self.done - done_before)
            seconds_left = (total - self.done) * each
        return Progress(activity, self.done, total, seconds_left)

    def start_clock(self) -> None:
        """Starts timing the progress, once. What came before was read from the disk."""
        self._clock = self._clock or (self._working_time(), self.done)

    def reset_clock(self) -> None:
        """Forgets the pace so far, for a phase whose own may differ."""
        self._clock = None

    def _working_time(self) -> float:
        return time.monotonic() - self._control.seconds_paused

    def fill(self, batch: Batch, budget: float = np.inf, settled: bool = False) -> Iterator[None]:
        """Measures the rows that a batch lacks, and yields between calls of the back end.

        Attempts stay within `budget`. In a `settled` step, which a strategy has been told of,
        failed rows are not tried again.
        """
        self._control.checkpoint()
        if batch.phase == "target":
            self.reference.append(batch)
            if TRACE in (extras := batch.readout.extras):
                batch.readout = batch.readout._replace(extras=(*extras, LATE))
        if self.past:
            batch.restore(self.past)
        allowance = np.where(settled & (batch.attempts > 0), 0, ATTEMPTS)
        tries_left = allowance.copy()
        done_at_end = self.done + len(batch.good)
        waiting = batch.waiting(tries_left > 0, budget)
        self.done = done_at_end - len(waiting)
        if self.past and self.past.status == "failed" and batch.attempts[waiting].any():
            self._outlasted_outage(batch)
        while len(waiting):
            rows = waiting[: self._batch_size(batch)]
            request = self._request(batch, rows)
            is_queued = self._backend.queue(request)
            if is_queued:
                yield
            self._call(batch, rows, request)
            tries_left[rows] -= 1
            if self._failures_in_a_row >= ATTEMPTS and self._outlasted_outage(batch):
                tries_left = allowance.copy()
            waiting = batch.waiting(tries_left > 0, budget)
            self.done = done_at_end - len(waiting)
            # All that share a chip journal their answers before any of them goes on.
            if len(waiting) or is_queued:
                yield
                self._control.checkpoint()

    def probe(self, settings: Ints, repeats: int, readout: Readout) -> Floats:
        """Repeats a setting outside the budget, without retries, and returns the good peaks."""
        batch = Batch.repeating("probe", self.failures, settings, repeats, readout)
        for row in range(repeats):
            self._control.checkpoint()
            rows = np.array([row])
            self._call(batch, rows, self._request(batch, rows))
        return batch.amplitudes[batch.good]

    def failure(self, what: str) -> BackendError:
        """An error that ends with the reason for the latest failed measurement."""
        return BackendError(f"{what}: {self.reason}" if self.last_failure else what)

    def _batch_size(self, batch: Batch) -> int:
        if self._backend.rows_at_once and not self._one_at_a_time:
            return self._backend.rows_at_once
        if self._backend.vectorised:
            each = self._backend.seconds_of(self._request(batch, np.arange(1)))
            return max(1, int(_INSTANT_BATCH_SECONDS / each))
        return 1 if self._one_at_a_time else self._size

    def _outlasted_outage(self, failing: Batch) -> bool:
        """Returns once a setting that should work does; True if the user had to step in.

        This tells a broken back end from settings at which nothing can be measured, and keeps an
        outage from using up the budget or teaching a strategy to avoid good settings.
        """
        troubled = False
        while not self._still_works(failing):
            if self._failures_in_a_row >= PERSISTENT_FAILURES:
                self._control.trouble(
                    f"The back end failed {self._failures_in_a_row} times in a row: {self.reason}"
                )
                self._failures_in_a_row, troubled = 0, True
        return troubled

    def _still_works(self, failing: Batch) -> bool:
        settings = self._last_good
        if settings is None:
            genome = self._backend.neuron.genome()
            # The highest conductances give the lowest EPSP.
            is_clipped = self.last_failure == CLIPPED
            genes = genome.upper if is_clipped else (genome.lower + genome.upper) // 2
            settings = genome.settings(genes)
        return len(self.probe(settings, 1, failing.readout)) > 0

    def _request(self, batch: Batch, rows: Ints) -> Request:
        # A measured target belongs to the chip, so every seed finds the same one.
        seed = 0 if batch.phase == "target" else self._seed
        trial = Trial(seed, STREAMS[batch.phase], batch.step)
        readout = batch.readout
        wanted = readout.features + readout.extras + self._only_shown
        offered = self._backend.features + ((LATE,) if self._backend.trace_bins else ())
        return Request(
            settings=batch.settings[rows],
            inputs=readout.inputs,
            spikes=readout.spikes,
            trial=trial,
            rows=(batch.first_row + rows).tolist(),
            unbiased=readout.unbiased,
            with_traces=readout.with_traces,
            features=tuple(each for each in offered if each in wanted),
            protocols=readout.protocols,
        )

    def _call(self, batch: Batch, rows: Ints, request: Request) -> None:
        """Makes one attempt at these rows, then counts and journals how it went."""
        self.hardware_runs += len(rows) * self._backend.hardware_runs(request)
        self.start_clock()
        began = time.monotonic()
        good, failures = self._attempt(batch, rows, request)
        self.hardware_runs += self._backend.uncounted_runs
        self._backend.uncounted_runs = 0
        batch.attempts[rows] += 1
        self.failures += len(rows) - int(good.sum())
        if good.any():
            fitting = len(rows) * _BATCH_SECONDS / max(time.monotonic() - began, 1e-6)
            self._size = int(max(1, min(fitting, 2 * self._size, _LARGEST_BATCH)))
            self._failures_in_a_row = 0
            self._last_good = request.settings[good.argmax()]
        else:
            self._size = 1
            self._failures_in_a_row += 1
        if not good.all():
            self.last_failure = failures[good.argmin()]
        if self.journal:
            self.journal.append(batch.records(rows, failures), sync=self._backend.costly)

    def _attempt(
        self, batch: Batch, rows: Ints, request: Request
    ) -> tuple[NDArray[np.bool_], list[Failure]]:
        """Keeps what succeeds. Returns which rows did, and for each the reason if it has not."""
        try:
            with self._threads():
                observed = self._backend.observe(request)
        except (InputError, BackendError, Stopped):
            raise
        except Exception as error:
            # An exception costs its whole batch, so such a back end gets one row at a time.
            self._one_at_a_time = True
            return np.zeros(len(rows), dtype=bool), [Failure.of(error)] * len(rows)
        readout = batch.readout
        clipped = observed.clipped(readout.needed)
        found = [name for name in readout.features if name in observed.features]
        good = ~(clipped | observed.missing(readout.needed, found, self._backend.bins))
        kept = (PEAK, *readout.features, *readout.extras)
        features = {name: x[good] for name, x in observed.features.items() if name in kept}
        batch.keep(rows[good], features, list(itertools.compress(observed.responses, good)))
        batch.bad_readings += int((~good).sum())
        batch.traces = observed.traces
        if good.any():
            self.latest = observed.rows(np.flatnonzero(good)[-1:])
        return good, [CLIPPED if each else NOT_A_NUMBER for each in clipped.tolist()]
