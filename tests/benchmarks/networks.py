"""What a network gets: the membrane behind the read-out, and copies driven through neurons.py.

The cells are those of the benchmark `cells`, and NEURON reads and solves each by itself.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import dendrotune
from tests.benchmarks.cells import FOLDER
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.cells import branching_swc, neuron_traces
from tests.jobs.membrane import Rig, model_epsps, run_on, shape_error

SEEDS = fresh_seeds(30)
COPIES = 8
_DRIVE = """
import json
import numpy as np
import neurons

pynn = neurons.simulator()
pynn.setup(**neurons.setup_arguments())
tuned = neurons.add(pynn)
names = list(next(iter(tuned)).compartments)
for turn, name in enumerate(names):
    source = pynn.Population(neurons.SOURCES, neurons.spike_source(pynn, [1 + 300.0 * turn]))
    for neuron in tuned:
        neurons.connect(pynn, source, neuron, name)
pynn.run(300.0 * len(names) + 2)
us = np.arange(0, 120, 0.25)
at = (1 + neurons.DELAY + 300.0 * np.arange(len(names))[:, None] + us).ravel()
signals = [neurons.voltages(each.recorded[names[0]]) for each in tuned]
steps = [[np.interp(at, x.times.magnitude, x.magnitude[:, 0]) for x in each] for each in signals]
mv = np.reshape(steps, (len(tuned), len(names), len(names), -1)) * neurons.MV_PER_STEP
ms = us * neurons.SPEED_UP / 1000
print(json.dumps([ms.tolist(), (1000 * mv / neurons.DEFAULT_PA).tolist()]))
"""


def driven(folder):
    """Times in ms, and (copy, site, input, time) mV for each nA, with one current at every site."""
    command = [sys.executable, "-c", _DRIVE]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return map(np.array, json.loads(done.stdout.splitlines()[-1]))


def figures():
    yield from behind_the_readout()
    with tempfile.TemporaryDirectory() as folder:
        cells = sorted(path for path in FOLDER.glob("*") if path.suffix in (".swc", ".asc"))
        if not cells:
            cells = [Path(folder, "own.swc")]
            cells[0].write_text(branching_swc(2000, 11))
        for seed, path in zip(SEEDS, cells, strict=False):
            yield from against_the_cell(path, seed, Path(folder, f"copies-{seed}"))


def behind_the_readout():
    experiment, errors = dendrotune.load_experiment("traces"), []
    for seed in SEEDS:
        run = run_on(rig := Rig(experiment, seed, readout_sd=0.07), experiment, seed)
        if run.is_proven_match:
            errors.append(100 * shape_error(rig.membrane_of(run), model_epsps(run.experiment)))
    detail = f"median {np.median(errors):.2g} %; {len(errors)} of {len(SEEDS)} match"
    yield Figure(
        "Read-outs 7 % apart: the worst matching membrane", max(errors), "%", None, 4, detail
    )


def against_the_cell(path, seed, folder):
    reduction = dendrotune.reduce_cell(path)
    experiment = reduction.experiment.edited({"target.error_limit": 25})
    done = dendrotune.replicate(experiment, COPIES, chip=seed, seed=seed, out=folder)
    times, found = driven(folder)
    origin = np.loadtxt(path)[0, 2:5] if path.suffix == ".swc" else 0
    then, cell = neuron_traces(path, origin + reduction.cell.positions[list(reduction.sites[1:])])
    known = times <= then[-1]
    cell = np.apply_along_axis(lambda x: np.interp(times[known], then, x), 2, cell)
    found = found[:, : len(cell), : len(cell), known]
    errors = 100 * np.sqrt((((found - cell) ** 2).sum(3) / (cell**2).sum(2)).mean(axis=(1, 2)))
    stated = np.array([x.validation.overall.error for x in done.runs if x.is_proven_match])
    detail = (
        f"{errors.min():.3g} to {errors.max():.3g} % in NEURON, {stated.min():.3g} to "
        f"{stated.max():.3g} % stated; {done.matches} match, in {done.hardware_runs} runs"
    )
    worst = float((errors - stated).max())
    yield Figure(f"{path.name}: error beyond the stated one", worst, "points", None, 3, detail)
    soma, wanted = found[:, 0].max(axis=2), cell[0].max(axis=1)
    detail = (
        f"highest over lowest {100 * (soma.max(0) / soma.min(0) - 1).max():.1f} %; the farthest "
        f"input gives {np.mean(soma[:, -1] / soma[:, 0]):.3f} of a somatic one, and in the cell "
        f"{wanted[-1] / wanted[0]:.3f}"
    )
    apart = 100 * float(np.abs(soma / soma.mean(axis=0) - 1).max())
    yield Figure(
        f"{path.name}: a somatic EPSP against the copies' mean", apart, "%", None, 5, detail
    )
