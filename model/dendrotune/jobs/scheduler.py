"""Gives the device to one job at a time, in the order in which they were submitted."""

from collections import deque
from collections.abc import Generator
from functools import cached_property
from typing import Any, Generic

from dendrotune.backends.base import BackendChoice
from dendrotune.jobs.control import Control
from dendrotune.jobs.job import Job, S
from dendrotune.jobs.specs import JobSpec

_POLL_SECONDS = 0.02


class Booking(Generic[S]):
    """A place in a scheduler's line, which is held until `snapshots` ends or is closed."""

    def __init__(
        self, line: "deque[Booking[Any]]", spec: JobSpec[S], choice: BackendChoice, control: Control
    ) -> None:
        self.control = control
        self._line, self._spec, self._choice = line, spec, choice
        self._had_to_wait = bool(line)

    @cached_property
    def job(self) -> Job[S]:
        """The job, which is built on first use, since that may read a long journal."""
        return self._spec.build(self._choice)

    def snapshots(self) -> Generator[S, None, None]:
        """Waits for its turn, and runs the job in the calling thread, once.

        A job that is stopped while it waits yields nothing, and never opens its back end.
        """
        try:
            while self._line[0] is not self:
                if self.control.stopping.wait(_POLL_SECONDS):
                    return
            if self._had_to_wait and self.control.stopping.is_set():
                return
            yield from self.job.snapshots(self.control)
        finally:
            self._line.remove(self)


class Scheduler:
    """Keeps the line of jobs that want the device.

    It has no thread of its own: whoever submits a spec reads that booking's snapshots.

    Any thread may pause, proceed or stop, which acts on all jobs that are submitted so far.
    """

    def __init__(self) -> None:
        self._line: deque[Booking[Any]] = deque()

    def submit(
        self, spec: JobSpec[S], choice: BackendChoice, control: Control | None = None
    ) -> Booking[S]:
        booking = Booking(self._line, spec, choice, control or Control())
        self._line.append(booking)
        return booking

    def pause(self) -> None:
        for booking in self._line.copy():
            booking.control.pause()

    def proceed(self) -> None:
        for booking in self._line.copy():
            booking.control.proceed()

    def stop(self) -> None:
        # From the back, so that no waiting job gets its turn before it is stopped.
        for booking in reversed(self._line.copy()):
            booking.control.stop()
