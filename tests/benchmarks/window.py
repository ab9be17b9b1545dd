"""The window: start-up, event-loop gaps, and its cost beside the command line's.

It draws on $DISPLAY if there is one, and off screen otherwise.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dendrotune
from tests.benchmarks.harness import Figure, command, seconds


def probe(*arguments, past_runs=(), one_core=False):
    with tempfile.TemporaryDirectory() as folder:
        runs = Path(folder, "dendrotune", "runs")
        runs.mkdir(parents=True)
        for number, journal in enumerate(past_runs):
            shutil.copy(journal, runs / f"{number:05}.jsonl")
        environment = os.environ | {f"XDG_{kind}_HOME": folder for kind in ("DATA", "CONFIG")}
        environment.setdefault("QT_QPA_PLATFORM", "xcb" if "DISPLAY" in os.environ else "offscreen")
        line = [sys.executable, "-m", "tests.benchmarks._window_probe", *map(str, arguments)]
        if one_core:
            line = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *line]
        began = time.time()
        done = subprocess.run(
            line, env=environment, stdout=subprocess.PIPE, check=True, timeout=600
        )
        return json.loads(done.stdout) | {"began": began}


def command_seconds(*arguments):
    return seconds(lambda: command(*arguments), 3)


def first_paint(past_runs=()):
    found = min(
        (probe("startup", past_runs=past_runs) for _ in range(3)),
        key=lambda f: f["painted"] - f["began"],
    )
    return found["painted"] - found["began"], found["idle_cpu"]


def figures():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nine = dendrotune.load_experiment("amplitudes")
        long = nine.edited({"search.generations": 2000})
        small = dendrotune.run(nine, journal=folder / "small.jsonl").journal
        large = dendrotune.run(long, journal=folder / "large.jsonl").journal

        painted, idle = first_paint()
        yield Figure("First painted plots", painted, "s", at_most=1.5)
        yield Figure(
            "The same with 1,000 past runs", first_paint([small] * 1000)[0], "s", at_most=1.5
        )
        yield Figure("CPU when idle", 100 * idle, "%", at_most=0.5)
        yield gap_figure("operations", usual := probe("operations", 1), 33)
        yield Figure("Memory after a paper-sized run", usual["megabytes"], "MB", at_most=300)
        yield gap_figure("operations, ten times", probe("operations", 10), 100)
        yield gap_figure("operations on one core", probe("operations", 1, one_core=True), 100)
        rate = probe("traces")["frames_per_second"]
        yield Figure("Traces while dragging", rate, "frames/s", at_least=30)
        for name in ("cell", "firing"):
            rate = probe("play", name)["frames_per_second"]
            yield Figure(f"Playing with `{name}`", rate, "frames/s", at_least=30)
        opened = probe("open_journal", large)
        yield Figure("Opening 100,000 measurements", opened["seconds"], "s", at_most=2)
        yield Figure("Its longest gap", 1000 * opened["gap"], "ms", at_most=100)
        timed = probe("long_run")
        yield Figure(
            "Last 50 of 2,000 generations / first 50",
            timed["last"] / timed["first"],
            "×",
            at_most=1.2,
        )
        dendrotune.write_experiment(long, folder / "long.toml")
        ratio = timed["whole"] / command_seconds("run", folder / "long.toml")
        yield Figure("2,000 generations, window / CLI", ratio, "×", at_most=1.3)


def gap_figure(what, found, most):
    """The longest gap between two turns of the event loop, among all that a probe has timed."""
    gaps = {name: 1000 * each["gap"] for name, each in found.items() if isinstance(each, dict)}
    worst = sorted(gaps, key=gaps.get, reverse=True)[:4]
    detail = "; ".join(f"{name} {gaps[name]:.0f}" for name in worst)
    detail += f"; {sum(gap <= most for gap in gaps.values())} within the goal"
    return Figure(f"Longest gap of {len(gaps)} {what}", gaps[worst[0]], "ms", None, most, detail)
