"""A child that is started again after it failed. Several back ends may share one."""

from collections.abc import Callable
from threading import Event
from typing import Any

from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.backends.pynn.launcher import launcher_command
from dendrotune.backends.pynn.process import Child, ChildFailed
from dendrotune.errors import BackendError
from dendrotune.registry import BACKENDS

_SHORTEST_GREETING_SECONDS = 3.0


class Connection:
    """Holds the child process, and starts a new one for the next call after a failure."""

    def __init__(self, choice: BackendChoice, connect: Callable[[Child], None]) -> None:
        """`connect` opens the driver in each new child."""
        self._choice, self._connect = choice, connect
        self._command = launcher_command(choice.launcher)
        self._child: Child | None = None
        self._stop = Event()

    def open(self, stop: Event) -> None:
        if self._child:
            return
        self._stop = stop
        label = BACKENDS[self._choice.name].label
        ready, advice = availability(self._choice)
        if not ready:
            raise BackendError(f"{label} is not installed here. {advice}")
        try:
            self._start()
        except ChildFailed as error:
            raise BackendError(f"cannot reach {label}: {error}") from None

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.end()

    def call(self, method: str, seconds: float, **arguments: object) -> Any:
        child = self._child or self._start()
        try:
            return child.call(method, seconds, **arguments)
        except BaseException:
            # After a failure, PyNN's global state cannot be trusted.
            self.close()
            raise

    def _start(self) -> Child:
        child = self._child = Child(self._command, self._stop)
        try:
            child.greet(max(self._choice.timeout, _SHORTEST_GREETING_SECONDS))
            self._connect(child)
        except BaseException:
            self.close()
            raise
        return child
