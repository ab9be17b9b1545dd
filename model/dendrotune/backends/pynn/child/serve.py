"""The child's main loop, and the watchdog that ends it once the parent is gone.

Each call is a line of JSON, and each answer is a series of marked lines.
"""

import json
import os
import pkgutil
import select
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MARK = "@dendrotune@"
"""Tells an answer from whatever a launcher or a login script prints."""
PART, LAST_PART, STILL_WORKING = "+", "=", "~"
"""One of these follows the mark."""
_PART_LENGTH = 500
"""`srun --label` breaks up lines of more than 1,024 bytes, and labels each piece."""


class _Shipped(MetaPathFinder, Loader):
    """Imports Dendrotune's modules from the sources that were sent, and from nowhere else."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if any(f"{shipped}.".startswith(f"{name}.") for shipped in self._sources):
            return ModuleSpec(name, self, is_package=name not in self._sources)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self._sources.get(name, ""), f"<{name}>", "exec"), vars(module))


def serve(sources: dict[str, str]) -> None:
    """Answers the parent's calls until it closes the channel.

    The first call names a driver's class; the others are its methods, and `close` is last.
    """
    sys.meta_path.insert(0, _Shipped(sources))
    guard()
    # Native code logs to descriptor 1 and may read 0, so the channel moves out of its reach.
    calls, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    def send(*lines: str) -> None:
        print("", *(MARK + line for line in lines), sep="\n", file=answers, flush=True)

    def answer(**fields: object) -> None:
        text = json.dumps(fields)
        *parts, last = (text[at : at + _PART_LENGTH] for at in range(0, len(text), _PART_LENGTH))
        send(*(PART + part for part in parts), LAST_PART + last)

    driver: Any = None
    try:
        answer(result=None)
        for line in calls:
            name, arguments = json.loads(line)
            if name == "close":
                break
            try:
                if driver is None:
                    driver = pkgutil.resolve_name(name)(lambda: send(STILL_WORKING))
                    name = "open"
                answer(result=getattr(driver, name)(**arguments))
            except Exception as error:
                traceback.print_exc()
                answer(error=type(error).__name__, reason=str(error))
    finally:
        # Releasing the chip is not to be interrupted by the request to do just that.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            if driver is not None:
                driver.close()
        finally:
            os._exit(0)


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
