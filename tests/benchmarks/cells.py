"""Reconstructed cells against NEURON and NEAT, and on the virtual chip.

The public cells are not part of the project. CELLS names a folder of them, and without one
the cells are of our own making.
"""

import os
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np

import dendrotune
from dendrotune.backends.mismatch import Mismatch
from dendrotune.features.bins import EDGES, WIDTHS, binned
from dendrotune.neuron.tree import Tree
from dendrotune.reduction.detailed import solve
from dendrotune.reduction.membrane import Membrane
from dendrotune.simulators import cable
from tests.benchmarks._chips import virtual
from tests.benchmarks.harness import Figure, cpu_seconds, fresh_seeds
from tests.cells import branching_swc, comb, neuron_epsps

FOLDER = Path(os.environ.get("CELLS", Path(__file__).parents[3] / "shared/data/cells"))
MEMBRANE = Membrane(rm=20_000, cm=1, ra=150)


def figures():
    yield from sizes()
    with tempfile.TemporaryDirectory() as folder:
        cells = sorted(path for path in FOLDER.glob("*") if path.suffix.lower() in (".swc", ".asc"))
        if not cells:
            cells = [Path(folder, f"{seed}.swc") for seed in (11, 12)]
            for path in cells:
                path.write_text(branching_swc(2000, int(path.stem)))
        yield from errors(cells)
        yield from on_the_chip(cells)
        yield from against_neuron(cells)
        if find_spec("neat"):  # It does not build on Python 3.13.
            yield from against_neat(cells)


def error(traces, peaks, wanted, wanted_peaks):
    """Of binned traces, in per cent, with each input scaled to the peak at its own site."""
    ours, theirs = traces / peaks.diagonal()[:, None], wanted / wanted_peaks.diagonal()[:, None]
    return 100 * np.sqrt(np.mean((ours - theirs) ** 2 @ WIDTHS / (theirs**2 @ WIDTHS)))


def sizes():
    with tempfile.TemporaryDirectory() as folder:
        times = {}
        for points in (5_000, 50_000):
            (path := Path(folder, f"{points}.swc")).write_text(branching_swc(points))
            times[points] = cpu_seconds(lambda path=path: dendrotune.reduce_cell(path), 3)
    yield Figure("Opening, solving and reducing 5,000 points", times[5_000], "s", at_most=1)
    yield Figure("50,000 points against 5,000", times[50_000] / times[5_000], "×", at_most=11)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".swc", ".asc", ".h5"):
            for points in (49_000, 490_000):
                path = comb(points, suffix, Path(folder))
                times[points] = cpu_seconds(lambda path=path: dendrotune.reduce_cell(path), 1)
            ratio = times[490_000] / times[49_000]
            yield Figure(
                f"490,000 points with spines against 49,000, {suffix}", ratio, "×", None, 15
            )


def errors(cells):
    usual, larger = (
        [100 * dendrotune.reduce_cell(x, **keys).error for x in cells]
        for keys in ({}, {"circuits": 64})
    )
    for what, found, goal in (("with defaults", usual, 7), ("within 64 circuits", larger, 5)):
        detail = f"worst {max(found):.1f} of {len(cells)}: {np.round(found, 1).tolist()}"
        yield Figure(f"Median error {what}", np.median(found), "%", None, goal, detail)


def on_the_chip(cells):
    added, verdicts, spent = [], [], []
    for seed, path in zip(fresh_seeds(4 * len(cells)), cells * 4, strict=True):
        done = dendrotune.reduce_cell(path)
        run, sites = (
            dendrotune.run(done.experiment, chip=seed, seed=seed, journal=False),
            len(done.sites),
        )
        truth = virtual(run.experiment_at(-1), seed).truth(
            np.array([run.estimate.settings]), range(sites)
        )
        gains = Mismatch(seed).readout_gains(run.placement.active)[:sites, None]
        ours = truth.features["trace"][0, :sites] / gains[..., None], truth.peaks[0, :sites] / gains
        peaks, traces = (x[:sites, :sites] for x in done.model.cell_epsps(done.experiment.speed_up))
        added.append(error(*ours, traces, peaks) - 100 * done.error)
        verdicts.append(run.validation.verdict)
        spent.append(run.hardware_runs)
    detail = ", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts)))
    yield Figure("Matches", 100 * verdicts.count("match") / len(verdicts), "%", 95, None, detail)
    yield Figure("Hardware runs: median", np.median(spent), "", detail=f"at most {max(spent)}")
    what = "The tuned chip's error beyond the reduction's: median"
    yield Figure(what, np.median(added), "points", None, 2, f"worst {max(added):.1f}")


def against_neuron(cells):
    off, ahead = [], []
    for path in (each for each in cells if each.suffix == ".swc"):
        done = dendrotune.reduce_cell(path)
        if len(done.cell.soma_ids) == 1 and not done.cell.repairs:
            peaks, _ = neuron_epsps(path, done.points, micrometres=1, step=0.005)
            off.append(100 * np.abs(done.cell_peaks_mv / peaks - 1).max())
            ours = cpu_seconds(lambda x=done: solve(x.cell, MEMBRANE, x.sites))
            ahead.append(_quickest_neuron(path, done.points, peaks) / ours)
    yield Figure("EPSP peaks against NEURON: worst", max(off), "%", None, 1, f"{len(off)} cells")
    detail = ", ".join(f"{each:.1f}" for each in ahead)
    yield Figure("Solving against NEURON at 1 %: least lead", min(ahead), "×", 2, None, detail)


def _quickest_neuron(path, points, peaks):
    """The seconds of its coarsest segments and steps at which the peaks lie within 1 %."""
    settings = product((80, 40, 20, 10, 5), (0.2, 0.1, 0.05, 0.025, 0.0125))
    for micrometres, step in sorted(settings, key=lambda each: -each[0] * each[1]):
        found, seconds = neuron_epsps(path, points, micrometres, step)
        if np.abs(found / peaks - 1).max() <= 0.01:
            return seconds
    raise AssertionError(f"NEURON does not converge on {path}")


def against_neat(cells):
    ours, theirs, ahead = [], [], []
    for path in (each for each in cells if each.suffix == ".swc"):
        done = dendrotune.reduce_cell(path)
        began = time.process_time()
        model, full = neat_reduction(done)
        seconds = time.process_time() - began
        ahead.append(seconds / cpu_seconds(lambda path=path: dendrotune.reduce_cell(path), 2))
        ms_per_us = done.experiment.speed_up / 1000
        epsps, sites = solve(*full), range(len(done.sites))
        traces = cable.binned_responses(model, sites, EDGES * ms_per_us, MEMBRANE.tau_syn)[0]
        peaks = cable.peaks(model, sites, MEMBRANE.tau_syn).height[0]
        theirs.append(
            error(traces, peaks, binned(epsps.times / ms_per_us, epsps.traces), epsps.peaks)
        )
        ours.append(100 * done.error)
    detail = (
        f"{len(ours)} cells: {np.round(ours, 1).tolist()} against {np.round(theirs, 1).tolist()}"
    )
    ratios = np.array(ours) / theirs
    what = "Error at the same sites, over NEAT's: median"
    yield Figure(what, np.median(ratios), "×", None, 0.25, f"worst {ratios.max():.2f}; {detail}")
    what = "Reducing against NEAT"
    yield Figure(what, np.median(ahead), "×", 100, None, f"least {min(ahead):.0f}")


def neat_reduction(done):
    """Its modes at the same sites, and its own full cell, whose frusta are cylinders."""
    import neat

    sys.setrecursionlimit(100_000)
    cell, radius = done.cell, (done.cell.soma_area / (4 * np.pi)) ** 0.5
    positions = cell.positions - cell.positions[0]
    lines = [
        f"1 1 0 0 0 {radius} -1",
        f"2 1 0 {radius} 0 {radius} 1",
        f"3 1 0 {-radius} 0 {radius} 1",
    ]
    for i in range(1, len(positions)):
        x, y, z = positions[i]
        parent = cell.parents[i] + 3 if cell.parents[i] else 1
        lines.append(f"{i + 3} 3 {x} {y} {z} {cell.diameters[i, 1] / 2} {parent}")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "cell.swc")).write_text("\n".join(lines))
        tree = neat.PhysTree(str(path))
        tree.set_physiology(MEMBRANE.cm, MEMBRANE.ra * 1e-6)
        tree.set_leak_current(1e6 / MEMBRANE.rm, -75.0)
        sites = [
            {"node": site + 3, "x": 1.0} if site else {"node": 1, "x": 0.5} for site in done.sites
        ]
        with redirect_stdout(None):
            fitter = neat.CompartmentFitter(tree, save_cache=False, cache_path=f"{folder}/")
            reduced, _ = fitter.fit_model(sites)
    nodes = sorted(reduced, key=lambda node: node.loc_idx)
    leak, coupling, capacitance = (
        np.array([values])
        for values in (
            [1e3 * node.currents["L"][0] for node in nodes],
            [1e3 * node.g_c for node in nodes[1:]],
            [1e6 * node.ca for node in nodes],
        )
    )
    shape = Tree(tuple(node.parent_node.loc_idx for node in nodes[1:]))
    lengths = {node.index: node.L for node in tree}
    own = np.array([0, *(lengths[i + 3] for i in range(1, len(positions)))])
    full = replace(cell, lengths=own, diameters=cell.diameters[:, [1, 1]])
    return cable.modes(shape, leak, coupling, capacitance), (full, MEMBRANE, done.sites)
