"""Whatever the text, a reader gives a result or a clear error."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dendrotune import InputError, load_experiment
from dendrotune.objectives.objective import Objective
from dendrotune.registry import VALUE_KINDS
from dendrotune.targets.tables import parse_number, parse_table, read_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WORDS = [
    *("input", "compartment", "amplitude", "distance (mm)", "ratio", "ln ratio", "sd", "mV"),
    *("notes", "input 1", "c0", "c1", "soma", "Total", "", "", "-", "nan", "inf", "#", '"', '""'),
    *("0", "0", "1", "1", "2", "3", "147", "60.5", "0,5", "1,200", "-4", "1e-300", "1e14", "²"),
]
SEEDS = [
    "9,4,1\n4,9,4\n1,4,9",
    ",0,1\n0,9,4\n1,4,9",
    "amplitude\n9\n4\n1",
    "input,compartment,amplitude,sd\n0,0,9,1\n0,1,4,1\n1,1,9,1",
    ",0,1,2,3\n0,90,40,40,90\n1,91,41,41,91",
    "distance,ratio\n0,1\n100,0.5\n200,0.3",
    "0,9\n100,4\n200,2",
]
kinds = st.sampled_from([None, *VALUE_KINDS])


def damaged(random):
    """Random text rarely gets far into a reader, so this spoils a good table instead."""
    rows = [line.split(",") for line in random.choice(SEEDS).split("\n")]
    for _ in range(random.randint(1, 4)):
        row, at = random.choice(rows), random.randint(0, 4)
        row[at : at + random.randint(0, 2)] = random.choices(WORDS, k=random.randint(0, 2))
        if random.random() < 0.2:
            rows.insert(at, random.choices(WORDS, k=random.randint(0, 4)))
    return "\n".join(map(random.choice(",;\t ").join, rows))


def check(read):
    try:
        table = read()
        json.dumps(table.facts(), allow_nan=False)
        for preset in ("length", "amplitudes"):
            Objective(table.applied_to(load_experiment(preset), 100))
    except InputError as error:
        assert 0 < len(str(error)) < 500


@given(st.text() | st.text('0123456789.,;\t\n -e#"'), kinds)
def test_any_text(text, values):
    check(lambda: parse_table(text, values))


@settings(max_examples=600)
@given(st.randoms(use_true_random=True).map(damaged), kinds)
def test_any_damaged_table(text, values):
    check(lambda: parse_table(text, values))


@given(st.binary(), st.sampled_from(["t.csv", "t.xlsx"]))
def test_any_bytes(content, name):
    Path(name).write_bytes(content)
    check(lambda: read_table(name))


@given(st.integers(2, 9), st.integers(0, 2**32), st.sampled_from([",.", ";,", "\t,", "\t.", " ,"]))
def test_any_cables_matrix_is_read_back_exactly(n, seed, dialect):
    matrix = (np.random.default_rng(seed).uniform(1, 99, (n, n)) + 100 * np.eye(n)).round(2)
    separator, mark = dialect
    text = "\n".join(separator.join(map(str, row)) for row in matrix).replace(".", mark)
    assert np.array_equal(parse_table(text).amplitudes, matrix)


@given(st.floats(-1e9, 1e9), st.sampled_from([1, 2, 4]))
def test_a_decimal_comma_means_what_the_point_does(value, digits):
    typed = f"{value:.{digits}f}"
    assert parse_number(typed.replace(".", ",")) == float(typed)
