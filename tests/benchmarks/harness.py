"""A benchmark is a module in this folder whose `figures()` yields Figure objects."""

import os
import secrets
import subprocess
import sys
import time
from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def met(self):
        enough = self.at_least is None or self.value >= self.at_least
        return enough and (self.at_most is None or self.value <= self.at_most)


def seconds(function, repeats=5, clock=time.perf_counter):
    """The quickest of several calls, which is the one least disturbed by other processes."""
    times = []
    for _ in range(repeats):
        began = clock()
        function()
        times.append(clock() - began)
    return min(times)


def command(*arguments):
    """Runs the command line in a new Python, as a user's shell would."""
    line = [sys.executable, "-m", "dendrotune_desktop", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def cpu_seconds(function, repeats=5):
    """In processor time, which other processes hardly disturb."""
    return seconds(function, repeats, time.process_time)


FIRST_SEED = int(os.environ.get("FIRST_SEED") or 100_000 + secrets.randbelow(800_000))
"""Drawn anew for each run, unless the environment repeats that of a published one."""


def fresh_seeds(count):
    """Seeds that no development has seen, since the tests use only smaller ones."""
    return range(FIRST_SEED, FIRST_SEED + count)
