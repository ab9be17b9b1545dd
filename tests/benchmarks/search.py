"""The guided search against its peers, on fresh simulated chips."""

import importlib.util
import time
import tracemalloc

import numpy as np

import dendrotune
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.noise import noisy_bins
from dendrotune.backends.pynn.neuron import NeuronBackend
from dendrotune.experiment import Experiment
from dendrotune.notes import OutOfReach
from dendrotune.objectives.objective import Objective
from dendrotune.search.guided import Guided
from tests import scoring
from tests.benchmarks._chips import (
    FAULTS,
    QUIRKS,
    ForeignChip,
    advised_changes,
    random_target,
    score,
    time_constants,
    virtual,
)
from tests.benchmarks.harness import Figure, cpu_seconds, fresh_seeds

CHIPS = fresh_seeds(20)
STEPS = "ADC steps RMS"


def troubled(experiment, number):
    return ForeignChip(experiment, number, QUIRKS)


FAMILIES = {"virtual": virtual, "foreign": ForeignChip, "troubled": troubled}


def scores(family, strategy, budget, changes=None, chips=CHIPS, margin=0.1):
    experiments = {n: random_target(n, strategy, budget, changes, margin) for n in chips}
    return [score(each, family(each, number)) for number, each in experiments.items()]


def errors(scored):
    return np.array([each.error for each in scored])


def figures():
    for part in (nine_genes, on_neuron, two_genes, sizes, faults, stopping, reach, step_times):
        yield from part()


def nine_genes():
    for name, family in FAMILIES.items():
        scored = scores(family, "guided", 15)
        guided = np.median(errors(scored))
        what = f"Guided at 15, {name} chips"
        yield Figure(f"{what}: median error", guided, STEPS)
        yield Figure(f"{what}: worst error", errors(scored).max(), STEPS, at_most=1)
        for peer, goal in (("ga", 8), ("cma-es", 1), ("random", None)):
            theirs = np.median(errors(scores(family, peer, 1550)))
            detail = f"{peer}: {theirs:.2f} {STEPS}"
            yield Figure(
                f"{what}: lead over {peer} at 1,550", theirs / guided, "×", goal, None, detail
            )
        yield _coverage(what, scored)
        alarms = sum(each.says("model fails") for each in scored)
        yield Figure(f"{what}: false reports of a fault", alarms, f"of {len(scored)}")


def _coverage(what, scored):
    covered = 100 * np.concatenate([each.covered for each in scored]).mean()
    return Figure(f"{what}: intervals that hold the reference", covered, "%", 80, 97)


class NoisyNeuron(NeuronBackend):
    """NEURON's cable with a virtual chip's mismatch. The search sees noise; the target has none."""

    def __init__(self, experiment, number):
        super().__init__(experiment, BackendChoice(), virtual(experiment, number))
        self._random = np.random.default_rng(number)

    def read(self, request):
        found = super().read(request)
        if request.trial.stream:
            found["peak"] = self._random.normal(found["peak"], 0.85)
            if "trace" in found:
                streams = (self._random for _ in request.rows)
                found["trace"] = noisy_bins(found["trace"], request.spikes, streams)
        return found


def on_neuron():
    if importlib.util.find_spec("neuron"):
        found = errors(scores(NoisyNeuron, "guided", 15, {"target.repeats": 1}))
        yield Figure("Guided at 15, NEURON: median error", np.median(found), STEPS)
        yield Figure("Guided at 15, NEURON: worst error", found.max(), STEPS, at_most=1)


def two_genes():
    for objective in ("length", "length-amplitude"):
        for name in ("virtual", "troubled"):
            changes = {"neuron.genes": "shared", "target.objective": objective}
            # An open direction's interval spans the range, so its references must as well.
            margin = 0 if objective == "length" else 0.1
            scored = scores(FAMILIES[name], "guided", 8, changes, fresh_seeds(40), margin)
            what, sds = f"{objective} at 8, {name} chips", [each.in_noise_sds for each in scored]
            detail = f"worst {max(sds):.2f}"
            yield Figure(f"{what}: median error", np.median(sds), "SD", at_most=1, detail=detail)
            yield _coverage(what, scored)


def sizes():
    for shape in ("Chains", "Trees"):
        found = []
        for size, number in zip(range(2, 17), CHIPS, strict=False):
            parents = np.random.default_rng(number).integers(np.arange(1, size)).tolist()
            changes = {"neuron.parents": parents if shape == "Trees" else list(range(size - 1))}
            found += scores(troubled, "guided", 30, changes | {"target.repeats": 200}, [number])
        what, detail = f"{shape} of 2 to 16 at 30", f"median {np.median(errors(found)):.2f}"
        yield Figure(f"{what}: worst error", errors(found).max(), STEPS, at_most=1, detail=detail)
    changes = {"neuron.compartments": 64, "target.repeats": None}
    experiment = random_target(CHIPS[0], "guided", 15, changes)
    took = cpu_seconds(lambda: dendrotune.run(experiment, chip=CHIPS[0]), 2)
    yield Figure("A chain of 64 at 15, with reference and validation", took, "s", at_most=5)
    tracemalloc.start()
    [large] = scores(ForeignChip, "guided", 15, changes, CHIPS[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Figure("A chain of 64 at 15: error", large.error, STEPS, at_most=1)
    yield Figure("A chain of 64 at 15: allocated", peak / 1e6, "MB", at_most=800)


def faults():
    for fault in FAULTS:

        def faulty(experiment, number, fault=fault):
            return ForeignChip(experiment, number, fault=fault)

        for budget, chips in ((30, CHIPS), (1550, CHIPS[:4])):
            scored = scores(faulty, "guided", budget, chips=chips)
            ours, theirs = errors(scored), errors(scores(faulty, "cma-es", budget, chips=chips))
            what = f"One {fault} DAC at {budget:,}"
            detail = f"medians {np.median(ours):.2f} and {np.median(theirs):.2f} {STEPS}"
            worse = int((ours > theirs).sum())
            yield Figure(f"{what}: worse than CMA-ES", worse, f"of {len(chips)}", None, 0, detail)
            if chips is CHIPS:
                named = sum(map(_names_the_fault, scored, chips))
                yield Figure(f"{what}: named", named, f"of {len(chips)}", at_least=len(chips))


def _names_the_fault(scored, number):
    experiment = scored.run.experiment
    label = experiment.neuron.space.labels[ForeignChip(experiment, number).faulty]
    return scored.says(f"fails for {label}.")


def stopping():
    scored = scores(virtual, "guided", None)
    spent = [each.run.measurements for each in scored]
    yield Figure("No budget: measurements", np.median(spent), "", detail=f"most {max(spent)}")
    sds = np.median([each.in_noise_sds for each in scored])
    yield Figure("No budget: median error", sds, "SD", at_most=1 / 3)
    off = []
    for each, number in zip(scored, CHIPS, strict=True):
        chip, estimate = virtual(each.run.experiment, number), each.run.estimate
        off.append(np.abs(estimate.time_constants / time_constants(chip, estimate) - 1))
    yield Figure("No budget: median error of the time constants", 100 * np.median(off), "%")


def reach():
    said_after, helped = [], 0
    for number in CHIPS:
        length, amplitude = [(8, 150), (0.15, 60), (1, 600), (1, 25)][number % 4]
        experiment = Experiment().edited(
            {"target.objective": "length-amplitude", "search.strategy": "guided"}
            | {"target.length_constant": length, "target.amplitude": amplitude}
        )
        run = dendrotune.run(
            experiment, ForeignChip(experiment, number), seed=number, journal=False
        )
        said = (
            g.measurements
            for g in run.generations
            if isinstance(g.estimate.findings[0], OutOfReach)
        )
        said_after.append(next(said, np.inf))
        advised = experiment.edited(advised_changes(run))
        again = dendrotune.run(advised, ForeignChip(advised, number), seed=number, journal=False)
        helped += (
            again.validation.verdict == "match" or again.validation.miss < run.validation.miss / 2
        )
    yield Figure("Out of reach: said after, at worst", max(said_after), "measurements", at_most=10)
    yield Figure("Out of reach: the advice at least halves the miss", helped, f"of {len(CHIPS)}")


def step_times():
    cases = [(5, 0.05, "", {}), (16, 1.0, "", {})]
    cases.append((5, 0.05, ", out of reach", {"neuron.coupling_mode": "multiplication"}))
    for size, goal, remark, of_the_target in cases:
        experiment = random_target(CHIPS[0], budget=30, changes={"neuron.compartments": size})
        source = troubled(experiment.edited(of_the_target), CHIPS[0])
        table = source.noise_free(np.array([experiment.target.reference]), experiment.inputs)[0]
        experiment = experiment.edited({"target.amplitudes": table.tolist()})
        seconds = np.min([_step_seconds(experiment) for _ in range(2)], axis=0)
        detail = f"median {1e3 * np.median(seconds):.0f} ms"
        what = f"Slowest step at {size} compartments{remark}"
        yield Figure(what, 1e3 * seconds.max(), "ms", at_most=1e3 * goal, detail=detail)


def _step_seconds(experiment):
    objective, chip = Objective(experiment), troubled(experiment, CHIPS[0])
    strategy, seconds = Guided(experiment, objective), []
    for step in range(experiment.search.budget):
        genes = strategy.ask()
        amplitudes = chip.measure(Request.of(genes, experiment.inputs, step=step))
        began = time.thread_time()
        strategy.tell(genes, amplitudes, scoring.fitness(objective, amplitudes))
        seconds.append(time.thread_time() - began)
    return seconds
