"""Experiment files, and the tables that they name."""

from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from dendrotune import Experiment, InputError, load_experiment, write_experiment
from dendrotune.experiment import Neuron, Protocol, Search, Target
from dendrotune.registry import PRESETS
from dendrotune.storage.experiment import parse_experiment

SECTIONS = {"neuron": Neuron, "protocol": Protocol, "target": Target, "search": Search}


def loaded(text):
    folder = Path("elsewhere")
    folder.mkdir(exist_ok=True)
    (folder / "cell.csv").write_text("140,60,25\n60,120,\n25,55,130")
    (folder / "fade.csv").write_text("0,1\n100,0.5\n200,0.25")
    (folder / "cell.toml").write_text(text, encoding="utf-8")
    return load_experiment(folder / "cell.toml")


def test_a_table_beside_the_file_wins_over_numbers_and_sets_the_compartments():
    experiment = loaded('[Target]\nTable = "cell.csv"\nlength_constant = 9\nreference = [1, 2, 3]')
    assert experiment.neuron.compartments == 3
    assert experiment.target.amplitudes == ((140, 60, 25), (60, 120, None), (25, 55, 130))
    assert (experiment.target.basis.tag, experiment.target.source) == ("table", "cell.csv")


def test_the_other_keys_are_checked_against_the_tables_size():
    experiment = loaded('[target]\ntable = "cell.csv"\n[search]\nstart = [[1, 2, 3, 4, 5]]')
    assert experiment.search.start == ((1, 2, 3, 4, 5),)


def test_a_stated_name_and_spacing_are_kept_beside_a_table_of_amplitudes():
    experiment = loaded('name = "Cell 7"\n[target]\ntable = "cell.csv"\num_per_compartment = 50')
    assert (experiment.name, experiment.target.um_per_compartment) == ("Cell 7", 50)


def test_a_table_of_distances():
    target = loaded(
        '[target]\ntable = "fade.csv"\nvalues = "Ratio"\num_per_compartment = 50'
    ).target
    assert (target.fit, target.um_per_compartment) == ("falling-ratio", 50)
    assert target.length_constant_um == approx(144.2695)  # 100 µm / ln 2


@pytest.mark.parametrize("source", [*PRESETS, "table"])
def test_a_saved_experiment_stands_alone(source):
    experiment = load_experiment(source) if source in PRESETS else loaded('target.table="cell.csv"')
    write_experiment(experiment, Path("saved.toml"))
    assert load_experiment("saved.toml") == experiment


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('target.table = "gone.csv"', "target.table: there is no file .*gone.csv"),
        ("target.table = 3", "target.table: must be a file's name"),
        ('target.tabel = "cell.csv"', "did you mean 'table'"),
        ('table = "cell.csv"', r"table: belongs under \[target\]"),
        ('target.table = "fade.csv"', "target.table: .*fade.csv: line 1: .*--values"),
        ('target = {table = "fade.csv", values = "ratio"}', "target.um_per_compartment"),
        ('target = {table = "fade.csv", values = "dB"}', "target.values: must be one of"),
        ('target.values = "ratio"', "target.values: describes a table"),
        ('target.table = "cell.csv"\nneuron.compartments = 5', "3 compartments and the neuron 5"),
        ("[target]\nlength_constant = 1,07\n", r"line 2.*as 1\.07"),
        ('[target]\nlength_constant = "1,07"', "target.length_constant"),
        ("[target]\ntable = cell.csv", 'line 2.*in quotes, as "cell.csv"'),
        ('[target]\ntable = "C:\\data\\cell.csv"', "forward slashes"),
        ("name = “mine”", "straight quotes"),
        ("target.shape_only = True", "lower case"),
        ("target.length_constant = -1", "target.length_constant: must be greater than 0"),
        ("neuron.parents = [0, 3, 2]", "cycle 2 -> 3 -> 2"),
        ("neuron.parents = [0, 7]", "compartment 2 is an orphan"),
        ("search.seed = " + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=f"cell.toml: .*{message}"):
        loaded(text)


values = st.recursive(
    st.integers(-2, 6)
    | st.integers()
    | st.floats()
    | st.booleans()
    | st.dates()
    | st.text(max_size=5)
    | st.sampled_from(["amplitudes", "individual", "rising-ratio", "cell.csv", "ratio"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["leak_0", "x"]), inner)
    ),
    max_leaves=4,
)
keys = [
    (s, key) for s, model in SECTIONS.items() for key in (*model.model_fields, *model.file_keys)
]


def as_toml(entries):
    data = {}
    for (section, key), value in entries.items():
        data.setdefault(section, {})[key] = value
    return tomli_w.dumps(data)


@settings(max_examples=150)
@given(
    st.text()
    | st.dictionaries(st.sampled_from(keys), values, max_size=3).map(as_toml)
    | st.dictionaries(st.sampled_from([*SECTIONS, "version"]), values).map(tomli_w.dumps)
)
def test_any_text_gives_an_experiment_or_a_clear_error(text):
    Path("cell.csv").write_text("9\n4\n2")
    try:
        assert isinstance(parse_experiment(text, Path()), Experiment)
    except InputError as error:
        assert str(error)
