"""What a table does to an experiment."""

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import curve_fit

import dendrotune
from dendrotune import Experiment, InputError, load_experiment
from dendrotune.errors import Question
from dendrotune.objectives.objective import Objective
from dendrotune.targets.tables import parse_table
from tests import scoring

MATRIX = "140,60,25\n60,120,\n25,55,130"
DISTANCES = "distance,ratio\n0,1\n100,0.5\n200,0.25"


def test_all_cells_are_matched_except_the_empty_ones():
    experiment = parse_table(MATRIX).applied_to(load_experiment("amplitudes"))
    measured = np.array([[[143.0, 60, 25], [60, 120, 999], [25, 51, 130]]])
    assert scoring.fitness(Objective(experiment), measured) == approx([5])
    assert (experiment.neuron.compartments, experiment.target.needs_measuring) == (3, False)


def test_the_length_objective_takes_its_length_from_the_table():
    column = "\n".join(map(str, 150 * np.exp(-np.arange(7) / 1.8) + 3))
    experiment = parse_table(column).applied_to(load_experiment("length"))
    assert Objective(experiment).length == approx(1.8, rel=1e-3)


def test_repeats_are_fitted_one_by_one_and_then_averaged():
    lengths = [1.0, 1.1, 1.9]
    i, j = np.indices((4, 4))
    rows = [(150 * np.exp(-abs(i - j) / length)).ravel() for length in lengths]
    text = "\n".join(",".join(map(str, row)) for row in [range(16), *rows])
    experiment = parse_table(text).applied_to(load_experiment("length"))
    mean_heights = np.mean(rows, axis=0)[::4]
    of_mean, _ = curve_fit(
        lambda x, k, a, c: a * np.exp(-x / k) + c, np.arange(4), mean_heights, [1, 150, 0]
    )
    assert Objective(experiment).length == approx(np.mean(lengths), rel=1e-3)
    assert Objective(experiment).length != approx(of_mean[0], rel=1e-2)


def test_millivolts_are_compared_by_shape_or_not_at_all():
    table, experiment = parse_table("amplitude (mV)\n4\n2\n1"), load_experiment("amplitudes")
    with pytest.raises(InputError, match=r"shape_only.* is in mV"):
        table.applied_to(experiment)
    objective = Objective(table.applied_to(experiment, shape_only=True))
    measured = np.array([[[160.0], [80], [40]], [[100], [53], [21]]])
    assert scoring.fitness(objective, measured) == approx([0, 5])


def test_a_chain_of_another_length_keeps_what_still_applies():
    neuron = {"genes": "individual", "input_site": 4, "ranges": {"leak_1": 300, "coupling_4": 500}}
    experiment = Experiment.parse(
        {"neuron": neuron, "target": {"reference": [511] * 9}, "search": {"start": [[511] * 9]}}
    )
    applied = parse_table(MATRIX).applied_to(experiment)
    assert (applied.neuron.ranges, applied.neuron.input_site) == ({"leak_1": (300, 300)}, 0)
    assert (applied.search.start, applied.target.reference) == ((), None)


def test_a_tree_is_kept_or_named_but_never_straightened():
    fork = Experiment.parse({"neuron": {"parents": [0, 0]}})
    assert parse_table(MATRIX).applied_to(fork).neuron.parents == (0, 0)
    with pytest.raises(InputError, match="4 compartments and the branched neuron 3"):
        parse_table("9\n5\n3\n2").applied_to(fork)


def test_a_column_belongs_to_the_input_site_at_which_it_peaks():
    experiment = Experiment.parse({"neuron": {"compartments": 3, "input_site": 1}})
    assert parse_table("60\n140\n55").applied_to(experiment).wanted.amplitudes[1, 1] == 140
    assert parse_table("140\n60\n25").applied_to(experiment).neuron.input_site == 0


def test_distances_make_the_objective_a_length_fitted_as_they_were():
    table, experiment = parse_table(DISTANCES), load_experiment("amplitudes")
    with pytest.raises(InputError, match="um_per_compartment"):
        table.applied_to(experiment)
    applied = table.applied_to(experiment, um_per_compartment=50)
    halving_every_100_um = 120 * 0.5 ** (np.arange(5) / 2)
    assert (applied.target.objective, applied.target.fit) == ("length", "falling-ratio")
    assert scoring.fitness(Objective(applied), halving_every_100_um[None, :, None]) == approx(
        [0], abs=1e-3
    )


def test_each_table_replaces_the_one_before():
    start = load_experiment("length")
    after_distances = parse_table(DISTANCES).applied_to(start, 50)
    assert parse_table(MATRIX).applied_to(after_distances) == parse_table(MATRIX).applied_to(start)
    again = parse_table(DISTANCES).applied_to(parse_table(MATRIX).applied_to(start), 50)
    assert again.target == after_distances.target


def test_an_sd_is_read_in_its_own_unit():
    rows = "0,2,100\n1,1,50"
    assert parse_table(f"compartment,amplitude (mV),SD (µV)\n{rows}").sd[:, 0] == approx(
        [0.1, 0.05]
    )
    with pytest.raises(Question, match=r"'SD \(%\)' is in %, and the amplitudes in ADC steps"):
        parse_table(f"compartment,amplitude,SD (%)\n{rows}")


def test_a_table_does_not_inherit_the_many_sources_of_a_cell():
    cell = load_experiment("cell").edited({"protocol.sources": 63, "neuron.circuits": None})
    table = parse_table("distance (um),amplitude (mV)\n0,4\n100,2.8\n200,2\n300,1.4\n400,1\n")
    run = dendrotune.run(table.applied_to(cell, 100), seed=1, journal=False)
    assert run.failures == 0 and run.validation.verdict == "match"
