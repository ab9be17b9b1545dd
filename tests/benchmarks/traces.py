"""The guided search on whole traces, on fresh simulated chips."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import dendrotune
from dendrotune.backends.base import Request
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.search.guided import Guided
from tests.benchmarks._chips import (
    QUIRKS,
    ForeignChip,
    random_model,
    random_target,
    trace_error,
    virtual,
)
from tests.benchmarks.harness import Figure, cpu_seconds, fresh_seeds
from tests.benchmarks.search import STEPS, errors, scores

CHIPS = fresh_seeds(20)
FAMILIES = {
    "virtual": virtual,
    "foreign": lambda experiment, number: ForeignChip(experiment, number, traces=True),
    "troubled": lambda experiment, number: ForeignChip(experiment, number, QUIRKS, traces=True),
}


def figures():
    for part in (nine_dacs, models, intervals, cost, step_times, genetic_algorithm):
        yield from part()


def nine_dacs():
    for name, family in FAMILIES.items():
        for budget, goal in ((3, 0.35), (8, 0.22)):
            found = errors(scored := scores(family, "guided", budget, chips=CHIPS))
            what = f"Nine DACs at {budget}, {name} chips"
            yield Figure(f"{what}: median error of the peaks", np.median(found), STEPS, None, goal)
        yield Figure(f"{what}: worst error", found.max(), STEPS, at_most=0.6)
        yield _coverage(f"amplitudes, {name} chips", scored)


def _coverage(what, scored):
    covered = 100 * np.concatenate([each.covered for each in scored]).mean()
    return Figure(f"90 % intervals that hold: {what}", covered, "%", 85, 95)


def _model_errors(family, strategy, budget):
    found = []
    for number in CHIPS:
        chip = family(experiment := random_model(number, strategy, budget), number)
        found.append(100 * trace_error(dendrotune.run(experiment, chip, journal=False), chip))
    return found


def models():
    for name, family in FAMILIES.items():
        found, what = _model_errors(family, "guided", 8), f"24 parameters at 8, {name} chips"
        peers = {each: np.median(_model_errors(family, each, 1550)) for each in ("cma-es", "ga")}
        detail = ", ".join(f"{peer} at 1,550: {error:.1f} %" for peer, error in peers.items())
        yield Figure(f"{what}: median error of the traces", np.median(found), "%", None, 2, detail)
        yield Figure(f"{what}: worst error", max(found), "%", at_most=4)


def intervals():
    for objective in ("traces", "length-amplitude", "length"):
        is_shared = objective != "traces"
        changes = {"target.objective": objective} | (
            {"neuron.genes": "shared"} if is_shared else {}
        )
        chips = fresh_seeds(60) if is_shared else CHIPS
        for name, family in FAMILIES.items():
            # An open direction's interval spans the range, so its references must as well.
            scored = scores(
                family, "guided", 8, changes, chips, 0 if objective == "length" else 0.1
            )
            yield _coverage(f"{objective}, {name} chips", scored)


def cost():
    experiment = dendrotune.load_experiment("amplitudes").edited({"search.strategy": "guided"})
    runs = [dendrotune.run(experiment, chip=number, seed=0, journal=False) for number in CHIPS]
    spent, matches = (
        [run.hardware_runs for run in runs],
        sum(run.validation.is_proven_match for run in runs),
    )
    detail = f"most {max(spent)}; {matches} of {len(runs)} match"
    yield Figure("Hardware runs of guided on `amplitudes`", np.median(spent), "", None, 150, detail)


def step_times():
    large = random_target(CHIPS[0], budget=8, changes={"neuron.compartments": 16})
    peaks = FAMILIES["troubled"](large, CHIPS[0]).noise_free(
        np.array([large.target.reference]), range(16)
    )
    cases = {
        "5 compartments and 24 parameters": (random_model(CHIPS[0], budget=8), 60),
        "16 compartments": (large.edited({"target.amplitudes": peaks[0].tolist()}), 500),
    }
    for what, (experiment, goal) in cases.items():
        times = 1e3 * np.min([_step_seconds(experiment) for _ in range(2)], axis=0)
        yield Figure(
            f"A step at {what}", np.median(times), "ms", None, goal, f"slowest {times.max():.0f} ms"
        )


def _step_seconds(experiment):
    objective, chip = Objective(experiment), FAMILIES["troubled"](experiment, CHIPS[0])
    strategy, seconds = Guided(experiment, objective), []
    for step in range(experiment.search.budget):
        genes = strategy.ask()
        chip.set_modes(strategy.modes)
        request = Request.of(genes, experiment.inputs, step=step)
        observed = chip.observe(replace(request, features=chip.features))
        began = time.thread_time()
        strategy.learn(genes, observed, fitness_of(objective.compare(observed)))
        seconds.append(time.thread_time() - began)
    return seconds


def genetic_algorithm():
    def journalled(objective):
        experiment = dendrotune.load_experiment("amplitudes").edited(
            {"target.objective": objective}
        )
        with tempfile.TemporaryDirectory() as folder:
            dendrotune.run(experiment, seed=0, journal=Path(folder) / "run.jsonl")

    traces, peaks = (cpu_seconds(lambda x=x: journalled(x)) for x in ("traces", "amplitudes"))
    detail = f"{1e3 * traces:.0f} ms against {1e3 * peaks:.0f} ms"
    yield Figure(
        "A journalled GA run on traces, against one on peaks", traces / peaks, "×", None, 3, detail
    )
