"""The child process that runs PyNN: launching it, calling it, ending it and restarting it."""

import getopt
import json
import logging
import os
import select
import shlex
import shutil
import socket
import string
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import PurePath
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.backends.pynn import release
from dendrotune.backends.pynn.child.serve import LAST_PART, MARK, PART, STILL_WORKING
from dendrotune.errors import BackendError, InputError, Stopped
from dendrotune.registry import BACKENDS

POLL_SECONDS = 0.05
_SSH_OPTIONS = "".join(
    f"{letter}:" if letter in "BbcDEeFIiJLlmOoPpQRSWw" else letter
    for letter in string.ascii_letters + string.digits
)
_REMOTE_WATCH = (
    "sh -c 'trap : PIPE; while kill -0 $PPID 2>&-; do echo >&2 || kill 0; sleep 0.2; done' &"
)
"""sshd tells a command nothing of a closed connection, and a queued srun reads no stdin. This
notices by writing blank lines, and then ends the remote command's process group."""
_latest_release: dict[tuple[str, ...], tuple[float, Event]] = {}
"""For each command: when its latest release began, and whether it is complete on this machine."""


def launcher_command(launcher: str) -> list[str]:
    """The launcher's words, split as a shell would, though no shell runs them."""
    try:
        words = shlex.split(launcher) or [sys.executable]
    except ValueError as error:
        raise InputError(f"cannot be split into words: {str(error).lower()}", "launcher") from None
    return [os.path.expanduser(words[0]), *words[1:]]  # noqa: PTH111 - a Path would drop "./"


def with_remote_watch(command: list[str]) -> list[str]:
    """The command with the watch before the words that the far side runs, if it calls ssh."""
    for place, word in enumerate(command):
        if PurePath(word).name in ("ssh", "ssh.exe"):
            with suppress(getopt.GetoptError):
                _, from_host = getopt.getopt(command[place + 1 :], _SSH_OPTIONS)
                _, remote = getopt.getopt(from_host[1:], _SSH_OPTIONS)
                if remote:
                    return [*command[: -len(remote)], _REMOTE_WATCH, *remote]
    return command


def await_release(command: list[str], stop: Event) -> float:
    """Waits for this command's last launch to end.

    It returns the seconds for which that job may still hold the chip, since a release goes on
    unseen behind ssh and inside Slurm.
    """
    if (latest := _latest_release.get(tuple(command))) is None:
        return 0.0
    began, complete = latest
    while not complete.wait(POLL_SECONDS):
        if stop.is_set():
            raise Stopped
    return release.RELEASE_SECONDS if time.monotonic() - began < 2 * release.RELEASE_SECONDS else 0


class Launch:
    """An interactive Python behind a launcher."""

    def __init__(self, command: list[str]) -> None:
        if shutil.which(command[0]) is None:
            raise InputError(f"there is no program '{command[0]}'", "launcher")
        self._command = tuple(command)
        self._lifeline, far_end = socket.socketpair()
        with far_end:
            descriptors = [far_end.fileno()] if os.name == "posix" else []
            keeper = [sys.executable, "-I", "-S", release.__file__, str(far_end.fileno())]
            self.process = subprocess.Popen(
                [*(keeper if descriptors else []), *with_remote_watch(command), "-q", "-i"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"PYTHONSTARTUP": "", "PYTHONSAFEPATH": "1"},
                start_new_session=True,
                pass_fds=descriptors,
            )

    def has_exited(self, within: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(within)
        return self.process.returncode is not None

    def release(self) -> None:
        """Asks for the launcher's end, which goes on in a process that outlives this one."""
        complete = Event()
        _latest_release[self._command] = time.monotonic(), complete
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        if sys.platform == "win32":
            self.process.kill()

        def follow() -> None:
            with self._lifeline:
                self.process.wait()
                select.select([self._lifeline], [], [])
            complete.set()

        Thread(target=follow, daemon=True).start()


_CHILD = "dendrotune.backends.pynn.child"
SHIPPED = (
    "dendrotune.arrays",
    "dendrotune.hardware.cadc",
    "dendrotune.hardware.schedule",
    "dendrotune.observe.traces",
    "dendrotune.features.bins",
    *(f"{_CHILD}.{name}" for name in ("serve", "packing")),
    *(f"{_CHILD}.{name}" for name in ("chip", "network", "cell", "firing_cell", "simulation")),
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
