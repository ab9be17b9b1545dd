"""Calls a lab's code on a thread of its own, so that a call that hangs can be left behind."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, ClassVar

from dendrotune.errors import BackendError, Stopped

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.5


class RigThread:
    """The one thread on which a rig is imported and called, as some drivers demand."""

    _by_name: ClassVar[dict[str, "RigThread"]] = {}

    def __init__(self, name: str) -> None:
        self._name = name
        self._slowest = 0.0
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        # An executor's thread would keep the program from exiting while the rig hangs.
        Thread(target=self._serve, daemon=True).start()

    @classmethod
    def of(cls, name: str) -> "RigThread":
        if name not in cls._by_name:
            cls._by_name[name] = cls(name)
        return cls._by_name[name]

    def call(self, work: Callable[[], Any], timeout: float, stop: Event) -> Any:
        """Does the work on that thread, and returns its result.

        After a stop, a call may finish unless it takes much longer than any before it.
        """
        future: Future[Any] = Future()
        self._calls.put((work, future))
        began, grace = time.monotonic(), _GRACE_SECONDS + 2 * self._slowest
        try:
            while not wait([future], _POLL_SECONDS).done:
                waited = time.monotonic() - began
                if stop.is_set() and waited > grace:
                    raise Stopped
                if waited > timeout:
                    raise BackendError(
                        f"the back end {self._name} gave no answer in {timeout:g} s, its timeout"
                    )
        except BaseException:
            self._by_name.pop(self._name, None)
            raise
        self._slowest = max(self._slowest, time.monotonic() - began)
        return future.result()

    def _serve(self) -> None:
        while True:
            work, future = self._calls.get()
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
