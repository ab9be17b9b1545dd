"""Seeded results that no refactoring may change. `python -m tests.golden.record` writes them anew.

Do that only for a change of method that the changelog names.
"""

import json
import tempfile
from pathlib import Path

import dendrotune
from dendrotune.registry import STRATEGIES

FOLDER = Path(__file__).parent
TREE = {"neuron.parents": [0, 0, 1, 1, 2], "neuron.input_site": 3}
MODES = {"neuron.leak_mode": "normal", "neuron.coupling_mode": "multiplication"}
RANGES = {"neuron.ranges": {"leak_1": 300, "coupling_2": [400, 700]}}
RUNS = {
    **{
        f"{preset}, {strategy}": (preset, {"search.strategy": strategy})
        for preset in ("length-amplitude", "amplitudes")
        for strategy in STRATEGIES
    },
    "length": ("length", {}),
    "a dendrite": ("berger", {}),
    "a tree with ranges": ("amplitudes", TREE | RANGES),
    "(μ+λ)": ("length", {"search.scheme": "mu-plus-lambda", "search.mutation": "uniform"}),
}
CHIPS = {
    "chip 0": (0, {}),
    "chip 7": (7, {}),
    "a branched neuron": (3, TREE),
    "other modes": (1, MODES | {"protocol.spikes": 1, "protocol.sources": 9}),
    "64 compartments": (2, {"neuron.compartments": 64}),
}


def searched(name):
    preset, changes = RUNS[name]
    budget = 8 if changes.get("search.strategy") == "guided" else 200
    sizes = {"search.budget": budget, "target.repeats": 50}
    experiment = dendrotune.load_experiment(preset).edited(changes | sizes)
    return dendrotune.run(experiment, chip=4, seed=11, journal=False)


def run(name):
    found = searched(name)
    return {
        "settings": list(found.estimate.settings),
        "best": [step.best for step in found.generations],
        "fitness": found.validation.fitness_mean,
    }


def amplitudes(name):
    chip, changes = CHIPS[name]
    experiment = dendrotune.Experiment().edited(changes)
    found = [
        dendrotune.measure(experiment, [300, 800], backend, chip=chip, seed=5).samples[0]
        for backend in ("virtual", "ideal")
    ]
    return [[*each.amplitudes[0].diagonal(), *each.amplitudes[0, :, 0]] for each in found]


def script():
    with tempfile.TemporaryDirectory() as folder:
        dendrotune.save(searched("a tree with ranges"), path := Path(folder) / "tuned.py")
        return path.read_text("utf-8").partition("\nNAME = ")[2]


if __name__ == "__main__":
    recorded = {name: run(name) for name in RUNS} | {name: amplitudes(name) for name in CHIPS}
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in recorded.items())
    (FOLDER / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (FOLDER / "script.txt").write_text(script(), "utf-8")
