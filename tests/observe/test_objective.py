import math

import numpy as np
import pytest

from dendrotune import Experiment, length_constant
from dendrotune.objectives.goal import target_from_repeats
from dendrotune.objectives.objective import Objective
from tests import scoring


def objective(compartments=5, **target):
    return Objective(Experiment.parse({"neuron": {"compartments": compartments}, "target": target}))


def decay(length, height):
    return (height * np.exp(-np.arange(5) / length))[None, :, None]


def test_length_is_the_distance_in_compartments():
    measured = np.concatenate([decay(1.57, 100), decay(0.77, 200)])
    assert scoring.fitness(objective(), measured) == pytest.approx([0.5, 0.3], abs=1e-4)


def test_length_amplitude_adds_relative_errors_in_quadrature():
    both = objective(objective="length-amplitude", length_constant=2, amplitude=100)
    assert scoring.fitness(both, decay(2.6, 60)) == pytest.approx([math.hypot(0.3, 0.4)], abs=1e-4)


def test_amplitudes_is_the_euclidean_distance_of_the_tables():
    table = objective(2, objective="amplitudes", amplitudes=[[100, 40], [50, 90]])
    assert scoring.fitness(table, np.array([[[101, 38], [52, 94]]])) == pytest.approx([5])


def test_empty_cells_are_left_out_and_empty_columns_not_stimulated():
    rows = [[100, None, 10], [None, None, 30], [20, None, 90]]
    table = objective(3, objective="amplitudes", amplitudes=rows)
    assert table.inputs == (0, 2)
    assert scoring.fitness(table, np.array([[[103, 10], [999, 30], [20, 86]]])) == pytest.approx(
        [5]
    )


def test_a_shape_is_compared_in_percent_of_the_first_amplitude():
    shape = objective(3, objective="amplitudes", amplitudes=[[8], [4], [1]], shape_only=True)
    assert scoring.fitness(shape, np.array([[[200], [106], [17]]])) == pytest.approx([5])


def test_a_table_gives_the_length_objectives_their_numbers():
    wanted = objective(objective="length-amplitude", amplitudes=decay(1.5, 120)[0].tolist())
    assert (wanted.length, wanted.height) == pytest.approx((1.5, 120), rel=1e-4)


def test_distance_counts_from_the_input_site():
    experiment = Experiment.parse({"neuron": {"input_site": 2}, "target": {"length_constant": 2}})
    measured = 100 * np.exp(-np.array([2, 1, 0, 1, 2]) / 2.5)[None, :, None]
    assert scoring.fitness(Objective(experiment), measured) == pytest.approx([0.5], abs=1e-3)


@pytest.mark.parametrize("name", ["length", "length-amplitude", "amplitudes"])
def test_a_failed_measurement_has_no_fitness(name):
    scorer = objective(objective=name, amplitudes=decay(1, 100)[0].tolist())
    assert np.isnan(scoring.fitness(scorer, np.full((1, 5, 1), np.nan))).all()


def test_repeats_are_fitted_one_by_one_and_then_averaged():
    repeats = np.concatenate([decay(0.5, 300), decay(2.5, 100)])
    experiment = Experiment().edited(target_from_repeats(Experiment(), repeats, [0]))
    wanted = Objective(experiment)
    assert (wanted.length, wanted.height) == pytest.approx((1.5, 200), rel=1e-4)
    assert wanted.noise == pytest.approx(math.sqrt(2), rel=1e-4)
    assert length_constant(repeats.mean(axis=0).T)[0] < 1
