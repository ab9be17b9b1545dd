"""Every feature as a script, a command and a window does it, with inputs of a chosen size.

All names of files are relative to the folder that `write_inputs` has filled.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dendrotune
from dendrotune import load_experiment, load_result
from tests.cells import branching_swc
from tests.files import recorded

CHIP = 9001
"""No feature was developed on this chip, or with this seed."""


class Feature(NamedTuple):
    name: str
    """With its usual size."""
    command: str
    script: Callable[[], object] | None
    window: tuple
    """The name of a method of the probe's `Hands`, and its arguments."""


def write_inputs(folder, scale):
    def write(name, preset, changes):
        experiment = load_experiment(preset).edited({"search.seed": CHIP} | changes)
        dendrotune.write_experiment(experiment, folder / f"{name}.toml")
        return experiment

    guided = {"search.strategy": "guided", "search.budget": 15}
    ga = write("ga", "amplitudes", {"search.generations": 31 * scale - 1})
    write("cma-es", "amplitudes", {"search.strategy": "cma-es", "search.budget": 1550 * scale})
    write("guided", "amplitudes", guided | {"neuron.compartments": 5 * scale})
    write("cell", "cell", {"search.budget": 8 * scale})
    write("model", "traces", {})
    write("nine", "amplitudes", {})
    run = dendrotune.run(ga, chip=CHIP, journal=folder / "past.jsonl")
    dendrotune.save(run, folder / "past.json")
    for number in range(2 * scale):
        shutil.copy(folder / "nine.toml", folder / f"queued-{number}.toml")
    (folder / "cell.swc").write_text(branching_swc(5_000 * scale, CHIP))
    falls = 150 * 0.4 ** np.abs(np.subtract.outer(range(5), range(5))).ravel()
    repeats = falls + np.random.default_rng(CHIP).normal(size=(1_000 * scale, 25))
    numbered = np.column_stack([np.arange(len(repeats)), repeats])
    headings = ",".join(["", *map(str, range(25))])
    np.savetxt(folder / "table.csv", numbered, "%.6g", ",", header=headings, comments="")
    currents = [recorded.pulse(amplitude=each) for each in (-80, -40, 40, 80)]
    sweeps = [recorded.noisy(np.vstack([recorded.voltages(x), x]), seed=CHIP) for x in currents]
    channels = [("soma", "mV", 200), ("dendrite", "mV", 200), ("Im", "pA", 1000)]
    recorded.write_abf(folder / "cell.abf", channels, sweeps, 40 * scale)


def features(scale):
    repeats, steps, seeds, copies = 1000 * scale, round(102 * scale**0.5), 10 * scale, 4 * scale
    on_chip, nine, model = f"--chip {CHIP}", "nine.toml", "model.toml"

    def search(name, file):
        def script():
            dendrotune.run(load_experiment(file), chip=CHIP)

        return Feature(name, f"run {file} {on_chip}", script, ("run", file))

    def study():
        choice = dendrotune.BackendChoice(chip=CHIP)
        job = dendrotune.StudyJob(
            load_experiment(nine), choice, seeds=seeds, folder="out", processes=None
        )
        job.result()

    return [
        search("The paper's GA, 30 generations", "ga.toml"),
        search("CMA-ES, 1,550 measurements", "cma-es.toml"),
        search("Guided on peaks, 5 compartments", "guided.toml"),
        search("Guided on a cell, 8 measurements", "cell.toml"),
        Feature(
            "Reducing 5,000 points",
            "reduce cell.swc --out out/cell.toml",
            lambda: dendrotune.reduce_cell("cell.swc"),
            ("preview", "cell.swc"),
        ),
        Feature(
            "A recording of 40 sweeps",
            "inspect cell.abf",
            lambda: dendrotune.read_recording("cell.abf").experiment,
            ("preview", "cell.abf"),
        ),
        Feature(
            "A table of 1,000 repeats",
            "inspect table.csv",
            lambda: dendrotune.read_table("table.csv"),
            ("preview", "table.csv"),
        ),
        Feature(
            "Traces of 5 compartments",
            f"traces guided.toml {on_chip}",
            None,
            ("measure", "guided.toml", "Traces", {}),
        ),
        Feature(
            "Variation, 1,000 repeats",
            f"variation {nine} --repeats {repeats} {on_chip}",
            lambda: dendrotune.measure(load_experiment(nine), repeats=repeats, chip=CHIP),
            ("measure", nine, "Variation", {"repeats": repeats}),
        ),
        Feature(
            "A landscape of 10,404 points",
            f"sweep {nine} --steps {steps} {on_chip}",
            lambda: dendrotune.sweep(load_experiment(nine), steps=steps, chip=CHIP),
            ("measure", nine, "Landscape", {"steps": steps}),
        ),
        Feature(
            "A study of 10 runs",
            f"study {nine} --seeds {seeds} --out out {on_chip}",
            study,
            ("measure", nine, "Repeated runs", {"seeds": seeds}),
        ),
        Feature(
            "Validating 100 times",
            f"validate past.json --repeats {100 * scale}",
            None,
            ("measure", "past.json", "Validation", {"repeats": 100 * scale}),
        ),
        Feature(
            "Surveying 4 neurons",
            f"survey {model} --copies {copies} --chip-model out/chip.json {on_chip}",
            lambda: dendrotune.survey(
                load_experiment(model), copies=copies, chip=CHIP, chip_model="out/chip.json"
            ),
            ("fill", model, "survey", copies),
        ),
        Feature(
            "Replicating 4 neurons",
            f"replicate {model} --copies {copies} --out out {on_chip}",
            lambda: dendrotune.replicate(load_experiment(model), copies, chip=CHIP, out="out"),
            ("fill", model, "replicate", copies),
        ),
        Feature(
            "Touching up, after a run of 30 generations",
            "touch-up past.json",
            lambda: dendrotune.touch_up("past.json"),
            ("touch_up", "past.json"),
        ),
        Feature(
            "A queue of 2 runs",
            f"queue {' '.join(f'queued-{n}.toml' for n in range(2 * scale))} --out out {on_chip}",
            None,
            ("queue", nine, 2 * scale),
        ),
        Feature(
            "Opening a journal of 30 generations",
            "resume past.jsonl",
            lambda: load_result("past.jsonl"),
            ("open", "past.jsonl"),
        ),
        Feature(
            "Exporting its measurements",
            "export past.jsonl --out out/all.csv",
            lambda: dendrotune.save(load_result("past.jsonl"), "out/all.csv"),
            ("export", "past.jsonl", "out/all.csv"),
        ),
        Feature(
            "A report of 1 solution",
            f"report {' '.join(['past.json'] * scale)} --out out/report.pdf",
            None,
            ("report", "past.json", scale, "out/report.pdf"),
        ),
    ]


def clear_outputs():
    """So that no feature finds its work done."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
