import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, length_constant
from dendrotune.errors import BackendError
from dendrotune.jobs.repeats import ValidationJob, variation_job
from dendrotune.jobs.spot_checks import RecordJob, with_recording_as_target
from tests.jobs.rigs import VIRTUAL, Rig, dead_after, one_in_twenty, small, stop_after

MIDDLE = np.full(9, 511)


def test_repeats_are_saved_by_repeat_compartment_and_input():
    dendrotune.save(dendrotune.measure(Experiment(), [400, 600], repeats=7), "repeats.json")
    stored = json.loads(Path("repeats.json").read_text())
    amplitudes = np.array(stored["amplitudes"])
    assert amplitudes.shape == (7, 5, 5)
    assert stored["settings"] == {"leak": [400] * 5, "coupling": [600] * 4}
    np.testing.assert_allclose(stored["length_constants"], length_constant(amplitudes[:, :, 0]))


def test_failed_repeats_are_made_up_for():
    sound = dendrotune.measure(small(), repeats=50)
    flaky = dendrotune.measure(small(), 511, Rig(small(), one_in_twenty()), repeats=50)
    assert flaky.failures == 2
    np.testing.assert_array_equal(flaky.samples[0].amplitudes, sound.samples[0].amplitudes)


def test_a_setting_that_never_succeeds_is_an_error():
    with pytest.raises(BackendError, match=r"every measurement .* failed: .* NaN"):
        dendrotune.measure(small(), 0, Rig(small(), lambda _, dacs: None if dacs[0] else np.nan))
    with pytest.raises(BackendError, match=r"in a row: .* link is down"):
        dendrotune.measure(small(), 511, Rig(small(), dead_after(0)))


def test_stopped_repeats_keep_what_was_measured():
    job = variation_job(Experiment(), Rig(Experiment()), MIDDLE, 10)
    samples = stop_after(job, 13).samples
    assert [(s.spikes, len(s.amplitudes), len(s.lengths)) for s in samples] == [
        (1, 10, 10),
        (10, 3, 3),
    ]


def test_winners_are_validated_beside_the_reference_on_their_own_chip():
    runs = [dendrotune.run(small(), seed=seed) for seed in (1, 2)]
    samples = ValidationJob(runs, VIRTUAL, 5, target_repeats=8).result().samples
    assert [(tuple(s.settings), len(s.lengths)) for s in samples] == [
        ((300, 300, 300, 700, 700), 8),
        *((run.estimate.settings, 5) for run in runs),
    ]
    elsewhere = ValidationJob(runs, BackendChoice(chip=1), 5).result()
    assert [sample.label for sample in elsewhere.samples] == ["solution 1", "solution 2"]
    assert "but are measured on Virtual chip 1" in elsewhere.displacement


def test_a_recording_holds_traces_and_can_become_the_target():
    recording = RecordJob(Experiment().edited({"search.seed": 0}), VIRTUAL, MIDDLE).result()
    assert recording.traces.trials.shape == (5, 10, 300 * 29)
    assert recording.amplitudes[0] == pytest.approx(147, abs=4)
    run = dendrotune.run(with_recording_as_target(Experiment(), recording), seed=0)
    wanted = length_constant([recording.amplitudes])[0]
    assert run.validation.length_constant == pytest.approx(wanted, abs=0.04)


def test_a_back_end_without_traces_still_gives_amplitudes():
    rig = Rig(Experiment())
    rig.record = lambda request: None
    recording = RecordJob(Experiment(), rig, MIDDLE).result()
    assert recording.traces is None
    assert recording.amplitudes[0] == pytest.approx(147, abs=4)


def test_a_failed_recording_gives_its_reason():
    rig = Rig(Experiment())
    rig.record = lambda request: 1 / 0
    with pytest.raises(BackendError, match="ZeroDivisionError: division by zero"):
        RecordJob(Experiment(), rig, MIDDLE).result()
