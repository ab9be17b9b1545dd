"""The guide's network of neurons that fire, through neurons.py, against textbook neurons."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import dendrotune
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.firing.network import DURATION_MS, guides_network, textbook_network
from tests.firing.solutions import nominal_solution
from tests.standin.rig import Rig

CHIPS, COPIES = 3, 6


def figures():
    experiment, seeds = dendrotune.load_experiment("firing"), fresh_seeds(CHIPS)
    with tempfile.TemporaryDirectory() as folder:
        sets = [dendrotune.replicate(experiment, COPIES, chip=x, seed=x).runs for x in seeds]
        yield from _rates("In NEURON", sets, folder, 10)
        rig = Rig(Path(folder, "rig"))
        runs = dendrotune.replicate(experiment, COPIES, rig.choice(), seed=seeds[0]).runs
        yield from _rates("On the stand-in", [runs], folder, None, **rig.environment)


def _untuned(run):
    """The nominal chip's codes on the same circuits."""
    return replace(run, generations=nominal_solution(run.experiment).generations)


def _rates(where, sets, folder, goal, **environment):
    for name, circuits in ("tuned", lambda run: run), ("untuned", _untuned):
        found, wanted = [], []
        for runs in sets:
            trains, asked, spikes, _ = guides_network([*map(circuits, runs)], folder, **environment)
            found.append([len(each["soma"]) for each in spikes.values()])
            wanted.append([*map(len, textbook_network(runs[0].experiment, trains, asked)[1])])
        errors = 100 * np.abs(np.divide(found, wanted) - 1)
        hz, ideal = (1000 * np.array(each) / DURATION_MS for each in (found, wanted))
        detail = (
            f"median {np.median(errors):.2g} % of {errors.size} neurons; {hz.min():.3g} to "
            f"{hz.max():.3g} Hz, for the models' {ideal.min():.3g} to {ideal.max():.3g}"
        )
        limit = goal if name == "tuned" else None
        yield Figure(f"{where}, {name}: the worst rate", errors.max(), "%", None, limit, detail)
