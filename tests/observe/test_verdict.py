import math

import numpy as np
import pytest

import dendrotune
from dendrotune import Experiment
from dendrotune.observe.objective import Objective
from dendrotune.observe.verdict import judge

TARGET = np.array([[100.0, 40], [50, 90]])
OBJECTIVE = Objective(
    Experiment.parse(
        {
            "neuron": {"compartments": 2},
            "target": {"objective": "amplitudes", "amplitudes": TARGET.tolist()},
        }
    )
)


def test_noise_is_taken_out_of_the_miss():
    found = judge(OBJECTIVE, np.array([TARGET + 4, TARGET + 6]))
    assert (found.fitness_mean, found.fitness_sd) == pytest.approx((10, math.sqrt(8)))
    assert (found.noise, found.miss) == pytest.approx((math.sqrt(8), math.sqrt(100 - 8 / 2)))
    assert found.summary == "Misses by 4.9 ADC steps RMS; the noise is 1.4 ADC steps RMS."


@pytest.mark.parametrize(("bias", "verdict"), [(0, "match"), (0.3, "match"), (2, "miss")])
def test_the_verdict_follows_the_true_bias(bias, verdict):
    noise = np.random.default_rng(0).normal(size=(100, 10, 2, 2))
    assert {judge(OBJECTIVE, TARGET + bias + repeats).verdict for repeats in noise} == {verdict}


def test_one_measurement_cannot_tell_a_miss_from_noise():
    found = judge(OBJECTIVE, TARGET[None] + 3)
    assert (found.verdict, found.fitness_sd, found.noise) == ("undecided", None, None)


def test_without_noise_a_dac_step_is_the_tolerance():
    assert judge(OBJECTIVE, np.array([TARGET * 1.001] * 3)).verdict == "match"
    assert judge(OBJECTIVE, np.array([TARGET + 1] * 3)).summary == "Misses by 1 ADC steps RMS."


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
