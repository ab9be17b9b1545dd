"""Whole jobs on the simulated chip."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import dendrotune
from dendrotune import BackendChoice
from dendrotune.backends.base import Request
from dendrotune.backends.select import create_backend
from dendrotune.storage import history
from tests.benchmarks import _peers as peers
from tests.benchmarks._peers import lead
from tests.benchmarks.harness import Figure, cpu_seconds, seconds

PRESETS = ("length", "amplitudes")
PEAK_MEMORY = """
import sys, dendrotune
dendrotune.save(dendrotune.run(dendrotune.load_experiment(sys.argv[1])), sys.argv[2])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def figures():
    with threadpool_limits(1), tempfile.TemporaryDirectory() as name:
        for preset in PRESETS:
            for population in (50, 500):
                yield from against_deap(preset, population)
                yield journalling(preset, population)
        yield from sweeps()
        yield from past_runs()
        yield memory(Path(name))


def experiment(preset, population=50, generations=30):
    changes = {"search.population": population, "search.generations": generations}
    return dendrotune.load_experiment(preset).edited({"search.seed": 0, **changes})


def against_deap(preset, population):
    """The target is known beforehand, so that both sides only search."""
    job = experiment(preset, population).edited({"search.validations": 0})
    job = dendrotune.run(job, journal=False).experiment
    genome, chip, inputs = job.neuron.genome(), create_backend(job, BackendChoice()), job.inputs

    def loop(measure, fit):
        def evaluate(genes):
            amplitudes = measure(genome.settings(genes))
            if preset == "length":
                return np.abs(fit(amplitudes[:, :, 0]) - 1.07)
            return np.linalg.norm(amplitudes - job.wanted.amplitudes, axis=(1, 2))

        return lambda: peers.deap_search(evaluate, len(genome), population)

    ours, size = cpu_seconds(lambda: dendrotune.run(job)), f"`{preset}`, {population} individuals"
    others = loop(partial(peers.arbor_chip, inputs=inputs), peers.curve_fit_lengths)
    yield lead(
        f"A run against DEAP, Arbor and `curve_fit`: {size}", ours, cpu_seconds(others, 1), 2
    )
    lent = loop(lambda dacs: chip.measure(Request.of(dacs, inputs)), dendrotune.length_constant)
    what = f"A run against a bare DEAP loop that is lent our chip and fit: {size}"
    yield lead(what, ours, cpu_seconds(lent), None)


def journalling(preset, population):
    run = partial(dendrotune.run, experiment(preset, population))
    pairs = [
        [cpu_seconds(partial(run, journal=journal), 1) for journal in (False, True)]
        for _ in range(15 if population == 50 else 5)
    ]
    without, with_journal = np.min(pairs, axis=0)
    what = f"Cost of journalling: `{preset}`, {population} individuals"
    detail = f"of {1000 * without:.0f} ms"
    return Figure(what, 100 * (with_journal / without - 1), "%", at_most=15, detail=detail)


def sweeps():
    usual, large = (
        cpu_seconds(partial(dendrotune.sweep, experiment("length"), steps=steps), 3)
        for steps in (102, 323)
    )

    def theirs():
        axis = np.linspace(0, 1022, 102)
        for leak in axis:
            settings = np.repeat(np.column_stack([np.full(102, leak), axis]), [5, 4], axis=1)
            peers.curve_fit_lengths(peers.arbor_chip(settings, [0])[:, :, 0])

    yield lead("The 102 × 102 grid against Arbor and `curve_fit`", usual, cpu_seconds(theirs, 1), 2)
    yield Figure("A grid of ten times the points", large / usual, "× the time", at_most=10.5)


def past_runs():
    for preset in PRESETS:
        run = dendrotune.run(experiment(preset, generations=2000))
        opening = cpu_seconds(partial(dendrotune.load_result, run.journal), 3)
        what = f"Opening a journal of 100,000 measurements: `{preset}`"
        size = f"{run.journal.stat().st_size / 1e6:.0f} MB"
        yield Figure(what, opening, "s", at_most=2, detail=size)
    listing = cpu_seconds(lambda: [history.describe(run.journal) for _ in range(1000)], 3)
    yield Figure("Describing 1,000 past runs", listing, "s")


def memory(folder):
    largest = experiment("amplitudes", 500, generations=2).edited({"neuron.compartments": 64})
    dendrotune.write_experiment(largest, folder / "largest.toml")
    command = [sys.executable, "-c", PEAK_MEMORY, "largest.toml", "largest.json"]
    printed = []
    took = seconds(lambda: printed.append(subprocess.check_output(command, cwd=folder)), 1)
    what = "Peak memory: 64 compartments, all amplitudes, 3 generations of 500"
    return Figure(what, int(printed[0]) / 1000, "MB", at_most=1000, detail=f"in {took:.0f} s")
