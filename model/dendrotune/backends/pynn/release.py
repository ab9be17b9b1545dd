"""Runs a launcher, and sees to its end once Dendrotune lets go of it or dies.

This is a script, and needs only the standard library: release.py LIFELINE COMMAND...
LIFELINE is the descriptor of a socket. Dendrotune closes its end to ask for the release, and this
end closes when the release is complete.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

_LEAVING_SECONDS = 2.0
"""For a child whose stdin was closed to give the chip back by itself."""
RELEASE_SECONDS = 45.0
"""srun announces up to 32 s for ending a job. Killed before that, it leaves the job running."""


def _release(group: int) -> None:
    """Waits for a process group to end, then terminates it, and at last kills it."""
    for seconds, number in ((_LEAVING_SECONDS, signal.SIGTERM), (RELEASE_SECONDS, signal.SIGKILL)):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not _is_running(group):
                return
            time.sleep(0.05)
        os.killpg(group, number)


def _is_running(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    # Zombies take that signal too, and in a container nobody may ever collect them.
    states = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(folder.name)) == group:
                states.append((folder / "stat").read_bytes().rpartition(b")")[2].split()[0])
    return set(states) != {b"Z"}


def _launch(lifeline: int, command: list[str]) -> None:
    """Becomes the launcher, and leaves a process behind that waits to release it."""
    group = os.getpid()
    if keeper := os.fork():
        os.setpgid(keeper, keeper)
        os.close(lifeline)
        # SIGPIPE stays ignored, so that a launcher can report on its release to nobody.
        os.execvp(command[0], command)
    try:
        os.setpgid(0, 0)
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        os.closerange(0, 3)
        with suppress(OSError):
            os.read(lifeline, 1)
        _release(group)
    finally:
        os._exit(0)


if __name__ == "__main__":
    _launch(int(sys.argv[1]), sys.argv[2:])
