"""Starts a launcher so that whatever it holds or waits for is given back in the end."""

import getopt
import os
import select
import shlex
import shutil
import socket
import string
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import PurePath
from threading import Event, Thread

from dendrotune.backends.pynn import release
from dendrotune.errors import InputError, Stopped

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
