"""The kept chip model, many neurons and the parallel GA, on fresh simulated chips."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

import dendrotune
from dendrotune.objectives.objective import Objective
from tests.benchmarks._calibrated import calibrated, like_real, steep, surveyed_and_solved
from tests.benchmarks._chips import ForeignChip, random_target, score, virtual
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.benchmarks.search import STEPS

CHIPS = fresh_seeds(12)
CALIBRATIONS = Path(__file__).parents[3] / "shared" / "data" / "chip"
FIVE_KINDS = ["leak", "coupling", "capacitance", "synapse", "weight"]


def foreign(experiment, number):
    return ForeignChip(experiment, number, ("compression",), traces=True)


def figures():
    for part in (kept_model, real_curves, neurons, parallel_ga):
        yield from part()


def error(experiment, chip, run, wanted=None):
    """Of the peaks without noise, against those at the reference."""
    if wanted is None:
        wanted = chip.noise_free(np.array([experiment.target.reference]), range(5))
    reached = chip.noise_free(np.array([run.estimate.settings]), range(5))
    return float(np.sqrt(np.mean((reached - wanted) ** 2)))


def drifted(experiment, number):
    chip = foreign(experiment, number)
    chip.curves *= np.exp(0.05 * np.random.default_rng(number).standard_normal((9, 1)))
    return chip


def namesake(experiment, number):
    chip = foreign(experiment, number + 500)
    chip.info = foreign(experiment, number).info
    return chip


def kept_model():
    errors, taus, held = {}, [], []

    def tune(what, family, number, budget, path):
        experiment = random_target(number, budget=budget)
        chip, model = family(experiment, number), dendrotune.load_chip_model(path)
        run = dendrotune.run(experiment, chip, journal=False, chip_model=model)
        errors.setdefault(what, []).append(error(experiment, chip, run))

    with tempfile.TemporaryDirectory() as folder:
        for number in CHIPS:
            experiment = random_target(number)
            for family in (virtual, foreign):
                path = Path(folder, f"{family.__name__}-{number}.json")
                dendrotune.survey(experiment, family(experiment, number), chip_model=path)
                tune(f"No measurement, {family.__name__} chips", family, number, 0, path)
            tune("3 measurements after 5 % drift", drifted, number, 3, path)
            tune("8 measurements on another chip of that name", namesake, number, 8, path)

            model = dendrotune.load_chip_model(Path(folder, f"virtual-{number}.json"))
            codes = experiment.target.reference
            truth = 1 / np.hstack(virtual(experiment, number).conductances(np.array(codes)))
            for each, code, true in zip(
                experiment.neuron.space.parameters, codes, truth, strict=True
            ):
                found = dendrotune.curve(model, 2 * each.site, each.kind.name).time_constant(code)
                taus.append(found.value / true - 1)
                held.append(found.low <= true <= found.high)
    for what, found in errors.items():
        goal, worst = 0.5 if what.startswith("No") else 0.4, f"worst {max(found):.2f}"
        yield Figure(f"{what}: median error", np.median(found), STEPS, None, goal, worst)
    rms, covered = 100 * np.sqrt(np.mean(np.square(taus))), f"intervals hold {np.mean(held):.0%}"
    yield Figure("Time constants from a survey of 8", rms, "% RMS", at_most=5, detail=covered)


def real_curves():
    families = {"Steep curves": steep, "Published spreads": like_real}
    if CALIBRATIONS.is_dir():
        families["Real calibrations"] = calibrated(CALIBRATIONS)
    chips = fresh_seeds(40)
    for (name, family), traces in product(families.items(), (True, False)):
        what = f"{name}, {'traces' if traces else 'peaks'}"
        found = [surveyed_and_solved(family, number, traces) for number in chips]
        faults, errors = zip(*found, strict=True)
        accused = 100 * sum(map(len, faults)) / (5 * len(chips))
        yield Figure(f"{what}: healthy circuits accused", accused, "%", at_most=1)
        rms, worst = np.sqrt(np.mean(np.square(errors))), f"worst {max(errors):.2f}"
        yield Figure(f"{what}: error with no measurement", rms, STEPS, None, 0.5, worst)
        experiments = {number: random_target(number, budget=8) for number in chips}
        errors = [score(x, family(x, number, traces)).error for number, x in experiments.items()]
        yield Figure(f"{what}: worst error at 8", max(errors), STEPS, at_most=0.6)


def replicated(folder, copies, chip, objective):
    """Through the command line, in a process of its own."""
    experiment = dendrotune.load_experiment("amplitudes").edited(
        {"neuron.tune": FIVE_KINDS, "target.objective": objective}
    )
    dendrotune.write_experiment(experiment, path := Path(folder, "five.toml"))
    out = Path(folder, f"{objective}-{chip}-{copies}")
    command = [sys.executable, "-m", "dendrotune_desktop", "replicate", path, "--out", out]
    command += ["--copies", copies, "--chip", chip, "--seed", chip]
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - began, out


def errors_of(out, chip):
    """Of what the objective compares, without noise, against the first circuits' reference."""
    for run in dendrotune.load_neurons(out).runs:
        home, own = virtual(run.experiment, chip), virtual(run.experiment, chip)
        own.place(run.placement)
        wanted = home.truth(run.experiment.neuron.space.settings(511)[None], range(5))
        reached = own.truth(np.array([run.estimate.settings]), range(5))
        objective = Objective(run.experiment)
        yield np.sqrt(np.mean((objective.compare(reached) - objective.compare(wanted)) ** 2))


def neurons():
    with tempfile.TemporaryDirectory() as folder:
        times = []
        for objective in ("amplitudes", "traces"):
            runs, worst, matches = [], [], 0
            for chip in CHIPS[:3]:
                seconds, out = replicated(folder, 48, chip, objective)
                summary = json.loads((out / "summary.json").read_text())
                times.append(seconds)
                runs.append(summary["hardware_runs"])
                worst.append(max(errors_of(out, chip)))
                matches += summary["matches"]
            what = f"48 copies, five kinds, {objective}"
            yield Figure(f"{what}: most hardware runs", max(runs), "", None, 400, str(runs))
            yield Figure(
                f"{what}: worst copy", max(worst), STEPS, None, 1.5, f"{matches} of 144 match"
            )
        yield Figure(
            "48 copies: time", np.median(times), "s", None, 30, f"slowest {max(times):.0f} s"
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        yield Figure("48 copies: peak memory", peak, "MB", at_most=500)
        few = replicated(folder, 12, CHIPS[0], "amplitudes")[0]
        yield Figure("48 copies against 12: time", times[0] / few, "×", at_most=4.4)


def parallel_ga():
    for preset, saving in (("length-amplitude", 10), ("amplitudes", 3)):
        found = {True: [], False: []}
        for number in CHIPS:
            genes = "shared" if preset == "length-amplitude" else "individual"
            changes = {"neuron.genes": genes, "target.objective": preset, "search.validations": 10}
            experiment = random_target(number, "ga", changes=changes)
            chip = virtual(experiment, number)
            wanted = chip.truth(np.array([experiment.target.reference]), experiment.inputs)
            for parallel, scores in found.items():
                own = experiment.edited({"search.parallel": parallel})
                run = dendrotune.run(own, chip=number, journal=False)
                objective = Objective(run.experiment)
                reached = chip.truth(np.array([run.estimate.settings]), experiment.inputs)
                off = np.linalg.norm(objective.compare(reached) - objective.compare(wanted))
                # Both measure the same reference, which belongs to neither.
                scores.append(
                    (run.hardware_runs - 3 * own.target.repeats, 100 * off / objective.size)
                )
        (runs, off), (paper_runs, paper_off) = (np.median(x, axis=0) for x in found.values())
        what, both = f"Parallel GA, {preset}", f"{runs:,.0f} against {paper_runs:,.0f}"
        yield Figure(f"{what}: fewer hardware runs", paper_runs / runs, "×", saving, None, both)
        both = f"{off:.2f} against {paper_off:.2f} %"
        yield Figure(f"{what}: median error", off / paper_off, "×", None, 1.5, both)
