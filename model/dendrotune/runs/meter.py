"""Takes every measurement: in batches sized by time, journalled, and tried again on failure."""

import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import CLIPPED, Backend, Request, Trial
from dendrotune.errors import BackendError, InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.files.journal.reader import Journal
from dendrotune.files.journal.records import Measurement, Phase
from dendrotune.files.journal.writer import JournalWriter
from dendrotune.observe.objective import used_amplitudes
from dendrotune.results import Progress
from dendrotune.runs.control import Control
from dendrotune.search.threads import one_blas_thread

ATTEMPTS = 3
PERSISTENT_FAILURES = 10
_BATCH_SECONDS = 0.1
_INSTANT_BATCH_SECONDS = 0.02
_TOO_SMALL_FOR_THREADS = 16
"""For larger neurons BLAS starts threads, which slow a simulation tenfold on a busy machine."""
_STREAMS = get_args(Phase)


class Readout(NamedTuple):
    """What one measurement consists of."""

    inputs: Sequence[int]
    spikes: int
    unbiased: bool
    needed: NDArray[np.bool_]
    """As (compartment, input), the amplitudes without which it has failed."""

    @classmethod
    def of(cls, experiment: Experiment, inputs: Sequence[int] | None = None) -> "Readout":
        inputs, needed = inputs or experiment.inputs, used_amplitudes(experiment)
        site = experiment.neuron.input_site
        needed[site, site] |= not needed[:, inputs].any()
        return cls(
            inputs, experiment.protocol.spikes, experiment.target.from_outside, needed[:, inputs]
        )


class Batch:
    """Settings that are measured as one step. Rows stay NaN until they succeed."""

    def __init__(self, phase: Phase, step: int, settings: Ints, readout: Readout) -> None:
        self.phase, self.step, self.settings, self.readout = phase, step, settings, readout
        self.amplitudes = np.full((len(settings), *readout.needed.shape), np.nan)
        self.good = np.zeros(len(settings), dtype=bool)
        self.attempts = np.zeros(len(settings), dtype=np.int64)

    @classmethod
    def repeating(
        cls, phase: Phase, step: int, settings: Ints, repeats: int, readout: Readout
    ) -> "Batch":
        return cls(phase, step, np.tile(settings, (repeats, 1)), readout)

    def restore(self, journal: Journal) -> None:
        if (stored := journal.steps.get((self.phase, self.step))) is None:
            return
        rows = [row for row in stored.settings if row < len(self.settings)]
        self.settings[rows] = [stored.settings[row] for row in rows]
        self.attempts[rows] = [stored.failures[row] + (row in stored.offsets) for row in rows]
        if good := [row for row in rows if row in stored.offsets]:
            self.amplitudes[good], self.good[good] = journal.amplitudes(stored, good), True

    def waiting(self, may_retry: NDArray[np.bool_], budget: float) -> Ints:
        """The rows still to measure. Retries get what the first attempts leave of the budget."""
        untried = self.attempts == 0
        again = may_retry & ~self.good & ~untried
        spare = budget - self.attempts.sum() - untried.sum()
        return np.flatnonzero(untried | (again & (again.cumsum() <= spare)))

    def records(self, rows: Ints, reasons: Sequence[str]) -> Iterator[Measurement]:
        """One at a time: thousands of lists at once would keep the garbage collector busy."""
        phase, step, good = self.phase, self.step, self.good[rows].tolist()
        for row, succeeded, reason in zip(rows.tolist(), good, reasons, strict=True):
            settings = self.settings[row].tolist()
            if succeeded:
                yield Measurement(phase, step, row, settings, self.amplitudes[row].tolist())
            else:
                yield Measurement(phase, step, row, settings, failure=reason)


class Meter:
    def __init__(self, backend: Backend, seed: int, control: Control, planned: int) -> None:
        self.planned = planned
        self.done = 0
        self.failures = 0
        self.journal: JournalWriter | None = None
        self.past: Journal | None = None
        self._backend, self._seed, self._control = backend, seed, control
        threaded = backend.vectorised and backend.neuron.compartments > _TOO_SMALL_FOR_THREADS
        self._threads = one_blas_thread if threaded else nullcontext
        self._clock: tuple[float, int] | None = None
        self._size = 1
        self._singly = False
        self._failures_in_a_row = 0
        self._reason = ""
        self._last_good: Ints | None = None

    def progress(self, activity: str) -> Progress:
        total, seconds_left = max(self.planned, self.done), None
        if self._clock and self.done > self._clock[1]:
            began, done_before = self._clock
            each = (self._working_time() - began) / (self.done - done_before)
            seconds_left = (total - self.done) * each
        return Progress(activity, self.done, total, seconds_left)

    def start_clock(self) -> None:
        """From here on, progress takes time: what came before was read from disk."""
        self._clock = self._clock or (self._working_time(), self.done)

    def reset_clock(self) -> None:
        """For a phase whose pace may differ from that of the one before."""
        self._clock = None

    def _working_time(self) -> float:
        return time.monotonic() - self._control.seconds_paused

    def fill(self, batch: Batch, budget: float = np.inf, settled: bool = False) -> Iterator[None]:
        """Yields between calls of the back end. Attempts stay within `budget`.

        In a `settled` step, which a strategy has been told of, failed rows are not tried again.
        """
        self._control.checkpoint()
        if self.past:
            batch.restore(self.past)
        allowance = np.where(settled & (batch.attempts > 0), 0, ATTEMPTS)
        tries_left, done_at_end = allowance.copy(), self.done + len(batch.good)
        waiting = batch.waiting(tries_left > 0, budget)
        self.done = done_at_end - len(waiting)
        if self.past and self.past.status == "failed" and batch.attempts[waiting].any():
            self._outlasted_outage(batch)
        while len(waiting):
            rows = waiting[: self._batch_size(batch)]
            self._call(batch, rows)
            tries_left[rows] -= 1
            if self._failures_in_a_row >= ATTEMPTS and self._outlasted_outage(batch):
                tries_left = allowance.copy()
            waiting = batch.waiting(tries_left > 0, budget)
            self.done = done_at_end - len(waiting)
            if len(waiting):
                yield
                self._control.checkpoint()

    def probe(self, settings: Ints, repeats: int, readout: Readout) -> Floats:
        """The readings that succeed, of some taken outside the budget and with one attempt each."""
        batch = Batch.repeating("probe", self.failures, settings, repeats, readout)
        for row in range(repeats):
            self._control.checkpoint()
            self._call(batch, np.array([row]))
        return batch.amplitudes[batch.good]

    def failure(self, what: str) -> BackendError:
        """An error that ends with the reason for the latest failed measurement."""
        return BackendError(f"{what}: {self._reason}" if self._reason else what)

    def _batch_size(self, batch: Batch) -> int:
        if self._backend.vectorised:
            each = self._backend.seconds(len(batch.readout.inputs))
            return max(1, int(_INSTANT_BATCH_SECONDS / each))
        return 1 if self._singly else self._size

    def _outlasted_outage(self, failing: Batch) -> bool:
        """Returns once a setting that should work does; True if the user had to step in.

        This tells a broken back end from settings at which nothing can be measured, and keeps an
        outage from using up the budget or teaching a strategy to avoid good settings.
        """
        troubled = False
        while not self._still_works(failing):
            if self._failures_in_a_row >= PERSISTENT_FAILURES:
                self._control.trouble(
                    f"The back end failed {self._failures_in_a_row} times in a row: {self._reason}"
                )
                self._failures_in_a_row, troubled = 0, True
        return troubled

    def _still_works(self, failing: Batch) -> bool:
        settings = self._last_good
        if settings is None:
            genome = self._backend.neuron.genome()
            # The highest conductances give the lowest EPSP.
            genes = (
                genome.upper if "clipped" in self._reason else (genome.lower + genome.upper) // 2
            )
            settings = genome.settings(genes)
        return len(self.probe(settings, 1, failing.readout)) > 0

    def _call(self, batch: Batch, rows: Ints) -> None:
        # A measured target belongs to the chip, so every seed finds the same one.
        seed = 0 if batch.phase == "target" else self._seed
        trial = Trial(seed, _STREAMS.index(batch.phase), batch.step)
        inputs, spikes, unbiased, needed = batch.readout
        request = Request(batch.settings[rows], inputs, spikes, trial, rows.tolist(), unbiased)
        self.start_clock()
        began = time.monotonic()
        reason = "the reading was NaN"
        try:
            with self._threads():
                amplitudes = self._backend.measure(request)
        except (InputError, BackendError, Stopped):
            raise
        except Exception as error:
            amplitudes = np.full_like(batch.amplitudes[rows], np.nan)
            reason = " ".join(f"{type(error).__name__}: {error}".split())[:400]
            # An exception costs its whole batch, so such a back end gets one row at a time.
            self._singly = True
        # Clipping where the input enters spoils the rest; elsewhere only what is needed counts.
        overloaded, matters = self._backend.clipped(amplitudes), needed.copy()
        matters[inputs, range(len(inputs))] |= needed.any(axis=0)
        clipped = overloaded[:, matters].any(axis=1)
        amplitudes = np.where(overloaded, np.nan, amplitudes)
        good = ~clipped & ~np.isnan(amplitudes[:, needed]).any(axis=1)
        reasons = [CLIPPED if each else reason for each in np.ravel(clipped)]
        batch.amplitudes[rows[good]] = amplitudes[good]
        batch.good[rows] = good
        batch.attempts[rows] += 1
        self.failures += len(rows) - int(good.sum())
        if good.any():
            fitting = len(rows) * _BATCH_SECONDS / max(time.monotonic() - began, 1e-6)
            self._size = int(max(1, min(fitting, 2 * self._size, 1000)))
            self._failures_in_a_row, self._last_good = 0, request.settings[good.argmax()]
        else:
            self._size = 1
            self._failures_in_a_row += 1
        if not good.all():
            self._reason = reasons[good.argmin()]
        if self.journal:
            self.journal.append(batch.records(rows, reasons), sync=self._backend.costly)
