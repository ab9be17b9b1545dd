"""Copies of a neuron that fires, on the day of their tuning and after the chip has drifted.

COPIES chooses other sets, as in COPIES="LIF:128,LIF:256".
"""

import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import dendrotune
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.firing.judge import experiment_of, judge_of_copies

SETS = "two compartments:16,AdEx:48,two compartments:48,LIF:128,LIF:256"
MOST_RUNS = {16: 160, 48: 400}


def figures():
    sets = [each.split(":") for each in os.environ.get("COPIES", SETS).split(",")]
    dendrotune.replicate(experiment_of("LIF"), 1, seed=0)
    for (name, copies), seed in zip(sets, fresh_seeds(len(sets)), strict=True):
        with tempfile.TemporaryDirectory() as folder:
            yield from _of_a_set(name, int(copies), seed, Path(folder))


def _of_a_set(name, copies, seed, folder):
    what, began = f"{copies} × {name}", time.process_time()
    today = dendrotune.replicate(
        experiment_of(name), copies, chip=seed, seed=seed, out=folder / "0"
    )
    each, peak = (time.process_time() - began) / copies, resource.getrusage(resource.RUSAGE_SELF)
    detail = f"{each:.2f} s of CPU for each; {peak.ru_maxrss / 1000:.0f} MB at the peak so far"
    yield Figure(f"{what}, runs", today.hardware_runs, "", None, MOST_RUNS.get(copies), detail)
    judge = judge_of_copies(today.experiment)
    yield from _quality(what, judge(today.runs), today)
    if copies != 48:
        return
    factors, rates = judge(today.runs, day=1)
    detail = f"rates within {np.abs(rates - 1).max():.1%}"
    yield Figure(f"{what}, drifted, median coincidence", np.median(factors), "", detail=detail)
    later = dendrotune.touch_up_neurons(folder / "0", out=folder / "1", day=1, seed=seed + 1)
    yield Figure(f"{what}, touch-up, runs", later.hardware_runs, "", None, today.hardware_runs / 2)
    yield from _quality(f"{what}, touched up", judge(later.runs, day=1), later)


def _quality(what, judged, neurons):
    factors, rates = judged
    detail = f"worst {factors.min():.2f}; {neurons.matches} match"
    yield Figure(f"{what}, median coincidence", np.median(factors), "", 0.85, None, detail)
    yield Figure(f"{what}, worst rate", 100 * np.abs(rates - 1).max(), "%", at_most=8)
