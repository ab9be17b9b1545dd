import json
import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import dendrotune
from dendrotune import BackendChoice, Experiment
from dendrotune.backends.virtual import VirtualChip
from dendrotune.experiment import Target
from dendrotune.registry import PRESETS, STRATEGIES
from tests.files.schemas import FOLDER, READ_FROM_TOML_ONLY, schemas
from tests.jobs.rigs import small

SAMPLES = Path(__file__).parent / "samples"


def published(name):
    return Draft202012Validator(json.loads((FOLDER / name).read_text("utf-8")))


@pytest.mark.parametrize(
    "name", ["experiment.json", "solution.json", "chip-model.json", "neurons.json"]
)
def test_the_published_schemas_are_current(name):
    Draft202012Validator.check_schema(published(name).schema)
    assert published(name).schema == schemas()[name], "run: python -m tests.files.schemas"
    assert tuple(READ_FROM_TOML_ONLY) == Target.file_keys


@pytest.mark.parametrize("validations", [0, 3])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_real_solutions_validate(strategy, validations):
    dendrotune.save(dendrotune.run(small(strategy, validations=validations)), "solution.json")
    solution = json.loads(Path("solution.json").read_text("utf-8"))
    validator = published("solution.json")
    validator.validate(solution)
    assert solution.keys() == validator.schema["properties"].keys()
    solution["settings"]["leak"][0] = 1023
    assert not validator.is_valid(solution)


def test_the_manual_lists_every_key():
    page = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text("utf-8")
    solution = schemas()["solution.json"]
    sections = [solution["$defs"][name] for name in ("Neuron", "Protocol", "Target", "Search")]
    keys = [key for section in (solution, *sections) for key in section["properties"]]
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_the_stored_solution_validates():
    solution = json.loads((SAMPLES / "solution-1.json").read_text("utf-8"))
    assert published("solution.json").is_valid(solution)


def test_experiments_validate_as_people_write_them():
    presets = [files("dendrotune_resources") / "presets" / f"{name}.toml" for name in PRESETS]
    texts = [path.read_text("utf-8") for path in (*presets, SAMPLES / "experiment-1.toml")]
    validator = published("experiment.json")
    for text in (*texts, "neuron.ranges.leak_1 = 511", "target.table = 'cell.csv'"):
        validator.validate(tomllib.loads(text))
    for text in ("search.populaton = 5", "search.strategy = 'luck'", "target.amplitude = -1"):
        assert not validator.is_valid(tomllib.loads(text))


def test_a_stored_chip_model_and_summary_fit_their_schemas_and_open():
    for name, schema in (
        ("chip-model-1", "chip-model"),
        ("chip-model-2", "chip-model"),
        ("neurons-1", "neurons"),
        ("neurons-2", "neurons"),
    ):
        published(f"{schema}.json").validate(
            json.loads((SAMPLES / f"{name}.json").read_text("utf-8"))
        )
    model = dendrotune.load_chip_model(SAMPLES / "chip-model-1.json")
    chip = VirtualChip(Experiment.parse({"neuron": {"compartments": 2}}), BackendChoice(chip=4))
    true = 1 / chip.conductances(np.array([300, 300, 300]))[1][0]
    assert dendrotune.curve(model, 2, "coupling").time_constant(300).value == pytest.approx(
        true, rel=0.05
    )
    neurons = dendrotune.load_neurons(SAMPLES / "neurons-1.json")
    assert [each.circuits for each in neurons.placements] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert dendrotune.load_neurons(SAMPLES / "neurons-2.json").placements == neurons.placements
