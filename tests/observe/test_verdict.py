import math

import numpy as np
import pytest
from scipy import stats

import dendrotune
from dendrotune import Experiment
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import Observation
from dendrotune.validation import verdict as rule

TARGET = np.array([[100.0, 40], [50, 90]])
OBJECTIVE = Objective(
    Experiment.parse(
        {
            "neuron": {"compartments": 2},
            "target": {"objective": "amplitudes", "amplitudes": TARGET.tolist()},
        }
    )
)
LENGTH = Objective(Experiment())


def judge(objective, peaks):
    return rule.judge(objective, Observation.of_peaks(objective.inputs, peaks))


def fading(lengths):
    return 150 * np.exp(-np.arange(5)[:, None] / np.reshape(lengths, (-1, 1, 1)))


def test_noise_is_taken_out_of_the_miss():
    found = judge(OBJECTIVE, np.array([TARGET + 4, TARGET + 6]))
    assert (found.fitness_mean, found.fitness_sd) == pytest.approx((10, math.sqrt(8)))
    assert (found.noise, found.miss) == pytest.approx((math.sqrt(8), math.sqrt(100 - 8 / 2)))
    assert found.summary.startswith(
        "Undecided: off by 4.9 ADC steps RMS (6.6 %), but the error may be"
    )


@pytest.mark.parametrize(("bias", "verdict"), [(0, "match"), (0.3, "match"), (2.5, "miss")])
def test_the_verdict_follows_the_true_bias(bias, verdict):
    noise = np.random.default_rng(0).normal(size=(100, 10, 2, 2))
    assert {judge(OBJECTIVE, TARGET + bias + repeats).verdict for repeats in noise} == {verdict}


def test_one_measurement_cannot_tell_a_miss_from_noise():
    found = judge(OBJECTIVE, TARGET[None] + 3)
    assert (found.verdict, found.fitness_sd, found.noise) == ("undecided", None, None)


def test_without_noise_the_tolerance_is_one_per_cent():
    assert judge(OBJECTIVE, np.array([TARGET * 1.009] * 3)).verdict == "match"
    assert judge(OBJECTIVE, np.array([TARGET + np.array([[1, 1], [1.1, 1]])] * 3)).summary == (
        "Misses by 1 ADC steps RMS (1.4 %); the tolerance is 1 %. "
        "The worst amplitude is in compartment 1, for input 0: 51.1 instead of 50 ADC steps."
    )


@pytest.mark.parametrize("sd", [0.1, 1, 3, 10, 100])
def test_no_amount_of_noise_makes_a_match_of_six_per_cent(sd):
    noise = np.random.default_rng(1).normal(0, sd, size=(200, 10, 2, 2))
    found = [judge(OBJECTIVE, 1.06 * TARGET + repeats) for repeats in noise]
    assert "match" not in {each.verdict for each in found}
    assert max(each.tolerance for each in found) <= 0.0501 * np.linalg.norm(TARGET)


@pytest.mark.parametrize("repeats", [2, 3, 6, 10, 13, 100])
def test_the_bound_of_a_length_is_students(repeats):
    lengths = np.random.default_rng(2).normal(1.1, 0.01, repeats)
    found = judge(LENGTH, fading(lengths))
    margin = stats.t.ppf(0.99, repeats - 1) * stats.sem(lengths)
    assert found.miss_at_most - abs(lengths.mean() - 1.07) == pytest.approx(margin, rel=0.01)


def test_an_outlier_neither_moves_the_miss_nor_widens_the_tolerance():
    clean = TARGET + np.random.default_rng(3).normal(size=(48, 2, 2))
    spoilt = clean.copy()
    spoilt[4, 1, 0] = 900
    found, expected = judge(OBJECTIVE, spoilt), judge(OBJECTIVE, clean)
    assert (found.verdict, found.outliers) == ("match", 1)
    assert found.tolerance == pytest.approx(expected.tolerance, rel=0.1)
    assert judge(OBJECTIVE, spoilt[:10]).wants_more
    spoilt[:14, 1, 0] = 200
    assert judge(OBJECTIVE, spoilt).summary.startswith("Misses: 14 of 48 readings of one response")


def test_one_amplitude_far_off_is_a_miss_among_any_number_of_good_ones():
    distance = np.abs(np.arange(30)[:, None] - np.arange(30))
    target = 150 * np.exp(-distance)
    experiment = {"objective": "amplitudes", "amplitudes": target.tolist()}
    objective = Objective(Experiment.parse({"neuron": {"compartments": 30}, "target": experiment}))
    readings = target + np.random.default_rng(4).normal(size=(10, 30, 30))
    assert judge(objective, readings).verdict == "match"
    readings[:, 7, 7] -= 12
    found = judge(objective, readings)
    assert found.verdict == "miss" and "compartment 7, for input 7: 13" in found.summary


def test_a_fit_at_its_bound_is_no_result():
    changes = {"target.length_constant": 20, "target.fit": "amplitude"}
    found = judge(Objective(Experiment().edited(changes)), fading([500] * 5))
    assert found.verdict == "miss" and "ends at a bound" in found.summary


def test_the_right_length_constant_of_a_broken_chain_is_a_miss():
    broken = np.array([150.0, 140, 0, 0, 0])
    changes = {"target.length_constant": float(dendrotune.length_constant([broken])[0])}
    found = judge(Objective(Experiment().edited(changes)), np.tile(broken[:, None], (5, 1, 1)))
    assert found.verdict == "miss" and "not fade as an exponential" in found.summary


def test_a_highest_amplitude_that_is_stuck_leaves_the_verdict_open():
    readings = fading([1.07] * 10) + np.random.default_rng(5).normal(0, 0.3, (10, 5, 1))
    assert judge(LENGTH, readings).verdict == "match"
    readings[:, 0] = 150
    assert "seems clipped" in judge(LENGTH, readings).summary


def test_the_real_chips_table_is_reported_as_a_miss(reference_data):
    table = np.loadtxt(reference_data / "bss2_chain4_amplitudes.csv", delimiter=",")
    experiment = Experiment.parse(
        {
            "neuron": {"compartments": 4, "genes": "individual", "coupling_mode": "normal"},
            "target": {"objective": "amplitudes", "amplitudes": table.tolist()},
        }
    )
    for seed in range(3):
        found = dendrotune.run(experiment, seed=seed, journal=False).validation
        error = np.sqrt(np.mean((np.array(found.amplitudes) - table) ** 2))
        assert found.verdict == "miss"
        assert 4 <= error <= 7
        assert float(found.summary.split()[2]) == pytest.approx(error, abs=0.1)


def test_an_unreachable_target_names_the_genes_at_their_limit():
    experiment = Experiment.parse({"target": {"length_constant": 10}})
    run = dendrotune.run(experiment, seed=0, journal=False)
    assert run.verdict.startswith("Misses by")
    assert any(note.startswith("At a limit of their range: leak") for note in run.notes)
