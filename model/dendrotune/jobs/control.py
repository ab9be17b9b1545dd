"""Lets another thread, or a signal handler, pause and stop a job."""

import time
from collections.abc import Callable
from threading import Event

from dendrotune.errors import BackendError, Stopped


class Control:
    """Steers a job with `pause`, `proceed` and `stop`. The job obeys at its next checkpoint.

    Parameters
    ----------
    on_trouble : function, optional
        With it, a back end that keeps failing pauses the job, and this gets the message.

    Examples
    --------
    >>> dendrotune.Control().stop()
    """

    def __init__(self, on_trouble: Callable[[str], None] | None = None) -> None:
        self.stopping = Event()
        self.seconds_paused = 0.0
        self._on_trouble = on_trouble
        self._unpaused = Event()
        self._unpaused.set()

    def stop(self) -> None:
        self.stopping.set()
        self._unpaused.set()

    def pause(self) -> None:
        self._unpaused.clear()

    def proceed(self) -> None:
        self._unpaused.set()

    def checkpoint(self) -> None:
        """Waits while the job is paused, and raises Stopped once it should stop."""
        if not self._unpaused.is_set() and not self.stopping.is_set():
            since = time.monotonic()
            self._unpaused.wait()
            self.seconds_paused += time.monotonic() - since
        if self.stopping.is_set():
            raise Stopped

    def trouble(self, message: str) -> None:
        """Reports a back end that keeps failing, and returns if the user wants another try."""
        if self._on_trouble is None:
            raise BackendError(message)
        self.pause()
        self._on_trouble(message)
        self.checkpoint()
