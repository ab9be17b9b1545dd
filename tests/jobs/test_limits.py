from pathlib import Path

import pytest

import dendrotune
from dendrotune import Experiment, InputError, StudyJob
from tests.jobs.rigs import VIRTUAL, Rig

LARGEST = {
    "neuron.compartments": 64,
    "neuron.genes": "individual",
    "target.objective": "amplitudes",
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"neuron.compartments": 10**9}, "neuron.compartments: .* 64"),
        ({"neuron.parents": [0] * 10**5}, "neuron.*(63|64)"),
        ({"search.population": 10**9}, "search.population: .* 5000"),
        ({"search.generations": 10**9}, "search.generations: .* 20000"),
        ({"search.budget": 10**9}, "search.budget: .* 2000000"),
        ({"target.repeats": 10**9}, "target.repeats: .* 100000"),
        ({"search.population": 5000, "search.generations": 5000}, "search.generations: .* 400"),
        (LARGEST | {"search.budget": 10**6}, "search.budget: .* 787,401"),
        (LARGEST | {"target.repeats": 10**4}, "target.repeats: .* 6,103"),
        (LARGEST | {"search.validations": 10**4}, "search.validations: .* 6,103"),
        (LARGEST | {"search.generations": 2000}, "search.generations: .* 1,220"),
    ],
)
def test_an_experiment_beyond_a_limit_is_refused_with_the_limit(changes, message):
    with pytest.raises(InputError, match=message):
        Experiment().edited(changes)


def test_jobs_beyond_a_limit_measure_nothing():
    rig = Rig(Experiment())
    with pytest.raises(InputError, match="steps: must be from 2 to 1023"):
        dendrotune.sweep(Experiment(), rig, steps=10**6)
    with pytest.raises(InputError, match=r"repeats: .* 100,000"):
        dendrotune.measure(Experiment(), 511, rig, repeats=10**9)
    for size in ({"seeds": 10**9}, {"chips": 0}, {"seeds": -1, "chips": -1}):
        with pytest.raises(InputError, match="from 1 to 10,000 runs"):
            StudyJob(Experiment(), VIRTUAL, **size)
    assert not rig.measured and not list(Path().iterdir())


@pytest.mark.parametrize(("name", "megabytes"), [("huge.toml", 20), ("huge.json", 250)])
def test_a_huge_file_is_not_read(name, megabytes):
    with Path(name).open("wb") as file:
        file.write(b'{"format": "dendrotune-solution",' if name.endswith(".json") else b"")
        file.truncate(megabytes * 10**6 + 1)
    with pytest.raises(InputError, match=f"limit of {megabytes} MB"):
        dendrotune.load_experiment(name)
