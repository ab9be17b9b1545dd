"""`reproduce`: all of the paper's experiments, with their figures."""

import os
import subprocess
import sys
import tempfile
import time

from tests.benchmarks.harness import Figure


def figures():
    seconds, megabytes = map(min, zip(*(_reproduce() for _ in range(3)), strict=True))
    yield Figure("`reproduce`, with its figures", seconds, "s", at_most=30)
    yield Figure("The memory of its larger process", megabytes, "MB", at_most=500)


def _reproduce():
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "dendrotune_desktop", "reproduce", "--out", out]
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        return time.perf_counter() - began, usage.ru_maxrss / 1e3
