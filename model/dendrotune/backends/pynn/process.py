"""Calls the child behind a launcher, and ends it whatever state it is in."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

from dendrotune.backends.pynn.child.serve import LAST_PART, MARK, PART, STILL_WORKING
from dendrotune.backends.pynn.launcher import POLL_SECONDS, Launch, await_release
from dendrotune.errors import Stopped

_CHILD = "dendrotune.backends.pynn.child"
SHIPPED = (
    "dendrotune.arrays",
    "dendrotune.hardware.cadc",
    "dendrotune.hardware.schedule",
    "dendrotune.observe.traces",
    "dendrotune.features.bins",
    *(f"{_CHILD}.{name}" for name in ("serve", "watchdog", "packing")),
    *(f"{_CHILD}.{name}" for name in ("chip", "network", "readings", "cell", "simulation")),
)
_CLOSING_SECONDS = 5.0
_log = logging.getLogger(__name__)


class ChildFailed(Exception):
    """The child crashed, hung or answered with an error."""

    def __init__(self, reason: str, kind: str = "") -> None:
        super().__init__(" ".join(reason.split())[:300])
        self.kind = kind
        """The name of the exception in the child, if it answered with one."""


def source_of(module: str) -> str:
    *folders, name = module.split(".")[1:]
    return files("dendrotune").joinpath(*folders, f"{name}.py").read_text(encoding="utf-8")


def _first_line() -> str:
    """The line that sends the child its code, and starts it.

    It is typed at `python -i`. Unlike `-c CODE`, that needs no quoting, however many shells follow.
    """
    sources = {module: source_of(module) for module in SHIPPED}
    return (
        "import os, sys; sys.path[:] = filter(None, sys.path); "
        "sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(1)); "
        "sys.version_info >= (3, 10) or sys.exit('the launched Python is older than 3.10'); "
        f"sources = {sources!a}; exec(sources['{_CHILD}.serve']); serve(sources)"
    )


class Child:
    """The launched Python, which answers one call at a time.

    Threads do all reading and writing, so that no full or silent pipe can delay a stop.
    """

    def __init__(self, command: list[str], stop: Event) -> None:
        self._queueing_seconds = await_release(command, stop)
        self._launch = Launch(command)
        self._process = self._launch.process
        self._stop = stop
        self._is_idle = False
        self._calls: SimpleQueue[str | None] = SimpleQueue()
        self._answers: SimpleQueue[str | None] = SimpleQueue()
        self._last_log_line: deque[str] = deque(["nothing"], maxlen=1)
        _in_background(self._write_calls)
        _in_background(self._read_answers)
        self._log_reader = _in_background(self._read_log)

    def greet(self, seconds: float) -> None:
        self._exchange(_first_line(), seconds + self._queueing_seconds)

    def call(self, name: str, seconds: float, **arguments: object) -> Any:
        """Calls a method of the child's driver.

        The child may be silent for `seconds`. While it reports progress, it may take longer.
        """
        return self._exchange(json.dumps([name, arguments]), seconds)

    def end(self) -> None:
        """Lets an idle child close the connection. All else goes on in the background."""
        if self._is_idle:
            self._calls.put(json.dumps(["close", {}]))
            began = time.monotonic()
            while not self._launch.has_exited(POLL_SECONDS):
                if time.monotonic() - began > (0.4 if self._stop.is_set() else _CLOSING_SECONDS):
                    break
        self._calls.put(None)
        self._launch.release()

    def _exchange(self, line: str, seconds: float) -> Any:
        self._is_idle = False
        self._calls.put(line)
        while (text := self._next_answer(seconds)) == STILL_WORKING:
            pass
        if text is None:
            self._launch.has_exited(0.3)
            self._log_reader.join(0.3)
            status = self._process.returncode
            how = "closed its output" if status is None else f"ended with status {status}"
            raise ChildFailed(f"the PyNN process {how}. It last said: {self._last_log_line[0]}")
        try:
            answer = json.loads(text)
        except ValueError:
            raise ChildFailed("the launcher garbled an answer of the PyNN process") from None
        self._is_idle = True
        if "error" in answer:
            raise ChildFailed(answer["reason"] or answer["error"], answer["error"])
        return answer["result"]

    def _next_answer(self, seconds: float) -> str | None:
        deadline = time.monotonic() + seconds
        while not self._stop.is_set():
            with suppress(Empty):
                return self._answers.get(timeout=POLL_SECONDS)
            if time.monotonic() > deadline:
                raise ChildFailed(
                    f"the PyNN process gave no answer in {seconds:.0f} s, its timeout. "
                    f"It last said: {self._last_log_line[0]}"
                )
        raise Stopped

    def _write_calls(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            for line in iter(self._calls.get, None):
                print(line, file=pipe, flush=True)

    def _read_answers(self) -> None:
        assert self._process.stdout
        parts: list[str] = []
        with self._process.stdout as pipe:
            for line in pipe:
                _, _, marked = line.rstrip("\n").partition(MARK)
                kind, text = marked[:1], marked[1:]
                if kind == PART:
                    parts.append(text)
                elif kind == LAST_PART:
                    self._answers.put("".join([*parts, text]))
                    parts.clear()
                elif kind == STILL_WORKING:
                    self._answers.put(kind)
                else:
                    self._note(line)
        self._answers.put(None)

    def _read_log(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            for line in pipe:
                self._note(line)

    def _note(self, line: str) -> None:
        if words := line.removeprefix(">>> ").strip():
            self._last_log_line.append(words[-200:])
            _log.info("%s", words)


def _in_background(work: Callable[[], None]) -> Thread:
    thread = Thread(target=work, daemon=True)
    thread.start()
    return thread
