"""Ends a process once its stdin is closed, even if it hangs in native code."""

import os
import select
import signal
import time
from contextlib import suppress

_GRACE_SECONDS = 1.0


def guard() -> None:
    """Starts a process that ends this one once its stdin is closed.

    Forks, so call it before any thread exists. A thread would starve without the GIL.
    """
    guarded = os.getpid()
    if os.fork():
        return
    try:
        for descriptor in (1, 2):
            os.close(descriptor)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        hangup = select.poll()
        hangup.register(0, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
        while not hangup.poll(200):
            if os.getppid() != guarded:
                return
        # A group's leader takes along what it started.
        target = -guarded if os.getpgrp() == guarded else guarded
        with suppress(ProcessLookupError):
            os.kill(target, signal.SIGTERM)
            deadline = time.monotonic() + _GRACE_SECONDS
            while os.getppid() == guarded and time.monotonic() < deadline:
                time.sleep(0.02)
            if target < 0 or os.getppid() == guarded:
                os.kill(target, signal.SIGKILL)
    finally:
        os._exit(0)
