"""python -m tests.benchmarks [NAME ...] prints each figure beside its goal, as Markdown."""

import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harness import FIRST_SEED


def main():
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = sys.argv[1:] or [m.name for m in modules if m.name[0] != "_" and m.name != "harness"]
    if len(names) == 1:
        sys.exit(_misses_a_goal(names[0]))
    os.environ["FIRST_SEED"] = str(FIRST_SEED)
    # Each has a process of its own, because a child's peak memory starts from its parent's.
    runs = [subprocess.run([sys.executable, "-m", __package__, name]) for name in names]
    sys.exit(any(run.returncode for run in runs))


def _misses_a_goal(name):
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("DATA", "CONFIG", "STATE"):
            os.environ[f"XDG_{kind}_HOME"] = folder
        print(f"\n### {name}, from seed {FIRST_SEED}\n")
        print("| What | Measured | Goal | Detail |\n|---|---|---|---|")
        for figure in importlib.import_module(f"tests.benchmarks.{name}").figures():
            bounds = (("≥", figure.at_least), ("≤", figure.at_most))
            goal = ", ".join(f"{sign} {x:g}" for sign, x in bounds if x is not None)
            goal += "" if figure.met else " **missed**"
            value = f"{figure.value:.3g}" if figure.value < 1000 else f"{figure.value:,.0f}"
            print(f"| {figure.what} | {value} {figure.unit} | {goal} | {figure.detail} |")
            sys.stdout.flush()
            missed |= not figure.met
    return missed


if __name__ == "__main__":
    main()
