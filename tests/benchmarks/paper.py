"""`reproduce`, against the same command of the first release on this machine."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import Figure

ROOT = Path(__file__).parents[2]
RELEASE = "1999498"
_PARTS = ("model", "desktop", "resources")


def figures():
    with tempfile.TemporaryDirectory() as folder:
        trees = [ROOT, Path(folder)] if _unpack_release(folder) else [ROOT]
        for tree in trees:
            for part in _PARTS:
                compileall.compile_dir(tree / part, quiet=1)
        rounds = [[_reproduce(tree) for tree in trees] for _ in range(4)]
    (ours, megabytes), *released = (min(each) for each in zip(*rounds, strict=True))
    yield Figure("`reproduce`, with its figures", ours, "s", at_most=30)
    yield Figure("The memory of its larger process", megabytes, "MB", at_most=500)
    for theirs, _ in released:
        detail = f"{ours:.2f} s against {theirs:.2f} s"
        yield Figure("Against the first release", theirs / ours, "× faster", 2, None, detail)


def _unpack_release(folder):
    """Whether this is a clone that holds it."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, *_PARTS], capture_output=True)
    if archive.returncode == 0:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return archive.returncode == 0


def _reproduce(tree):
    """Its seconds and megabytes."""
    path = os.pathsep.join(str(tree / part) for part in _PARTS)
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "dendrotune_desktop", "reproduce", "--out", out]
        began = time.perf_counter()
        child = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, env=os.environ | {"PYTHONPATH": path}
        )
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        return time.perf_counter() - began, usage.ru_maxrss / 1e3
