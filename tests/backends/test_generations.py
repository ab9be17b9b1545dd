"""Virtual synapses spread as real ones do, and stored results keep the chip that they had."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, InputError
from dendrotune.backends.mismatch import Mismatch
from dendrotune.backends.pynn.neuron import cable_behind
from dendrotune.backends.virtual import VirtualChip
from dendrotune.jobs.repeats import ValidationJob
from dendrotune.neuron.kinds import SYNAPSE
from tests.files.test_samples import SAMPLES

RELEASED_PEAKS = np.array([[159.6187, 73.3333], [84.3832, 121.4893]])
"""What the release that wrote the samples computed for their solution, without noise."""


@pytest.fixture
def stored():
    return dendrotune.load_result(SAMPLES / "synapses-2.json")


def first_generation(stored):
    chip = VirtualChip(stored.experiment, BackendChoice(chip=4))
    chip.reproduce(stored.backend)
    return chip


def peaks(chip, run):
    return chip.noise_free(np.array([run.estimate.settings]), [0, 1])[0]


def test_the_codes_for_one_time_constant_spread_as_in_real_calibrations():
    rates = Mismatch(3).curve(SYNAPSE, range(512))(np.arange(1023)[:, None])
    codes = np.abs(rates - 1 / 6).argmin(axis=0).reshape(4, 128)
    assert 0.17 < np.log(codes).std(axis=1).mean() < 0.21


def test_a_released_solution_is_validated_exported_and_touched_up_on_its_own_chip(stored):
    choice = BackendChoice(chip=4)
    assert peaks(cable_behind(stored), stored) == pytest.approx(RELEASED_PEAKS, abs=1e-3)
    assert np.abs(peaks(VirtualChip(stored.experiment, choice), stored) - RELEASED_PEAKS).max() > 5
    again = ValidationJob([stored], choice, 10).result()
    assert again.backend == stored.backend
    assert again.samples[-1].amplitudes.mean(axis=0) == pytest.approx(RELEASED_PEAKS, abs=3)
    assert dendrotune.touch_up(stored, choice, budget=2, journal=False).backend == stored.backend


def test_a_released_journal_resumes_on_its_own_chip(stored):
    shutil.copy(SAMPLES / "synapses-2.jsonl", "old.jsonl")
    run = dendrotune.resume("old.jsonl", BackendChoice(chip=4), budget=5)
    assert run.measurements == 5 and run.backend == stored.backend
    assert peaks(first_generation(stored), run) == pytest.approx(RELEASED_PEAKS, abs=1.5)


def test_a_folder_keeps_its_generation(stored):
    experiment = stored.experiment
    dendrotune.replicate(experiment, 2, first_generation(stored), out="old")
    assert dendrotune.replicate(experiment, 2, chip=4, out="old").backend.generation is None
    assert dendrotune.touch_up_neurons("old", budget=2).backend.generation is None
    assert dendrotune.validate_neurons("old", copies=[1]).backend.generation is None


def test_a_new_result_records_its_generation_only_where_that_matters(stored):
    run = dendrotune.run(stored.experiment, chip=4, journal="new.jsonl")
    assert dendrotune.resume("new.jsonl", budget=4).backend == run.backend
    assert run.backend == replace(stored.backend, generation=2)
    assert VirtualChip(dendrotune.Experiment(), BackendChoice(chip=4)).info == stored.backend


def test_a_model_of_the_first_generation_keeps_all_but_its_synapses(stored):
    experiment = stored.experiment
    dendrotune.survey(experiment, first_generation(stored), chip_model="m.json")
    with pytest.raises(InputError, match="has not measured the synapse of circuit 0"):
        dendrotune.run(experiment.edited({"search.budget": 0}), chip=4, chip_model="m.json")
    dendrotune.run(experiment, chip=4, chip_model="m.json")
    kept, chip = (
        dendrotune.load_chip_model("m.json"),
        VirtualChip(experiment, BackendChoice(chip=4)),
    )
    found = dendrotune.curve(kept, 0, "synapse").time_constant(80).value
    assert found == pytest.approx(1 / chip.curves["synapse"](np.full(2, 80))[0], rel=0.04)
    assert kept.generation == 2 and kept.fits[0].measurements == 11
