import csv
import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import Experiment, InputError, epsp_peaks, length_constant, load_result
from dendrotune.errors import BackendError
from dendrotune.jobs.specs import Point, SweepSpec
from dendrotune.jobs.sweep import SweepJob
from dendrotune.storage.journal.reader import Journal
from tests.jobs.rigs import Rig, small, stop_after


def test_the_maps_are_those_of_the_cable():
    sweep = dendrotune.sweep(Experiment(), "ideal", steps=3)
    assert sweep.leak.tolist() == sweep.coupling.tolist() == [0, 511, 1022]
    heights = 45 * epsp_peaks([0, 1, 2, 3], [[0.25 / 20] * 5], [[1 / 10] * 4], 10)[:, :, 0]
    length = length_constant(heights)[0]
    assert sweep.maps()[:, 0, 1] == pytest.approx([length, heights[0, 0], length - 1.07])
    assert (np.diff(sweep.maps()[0], axis=0) < 0).all()
    assert (np.diff(sweep.maps()[0], axis=1) > 0).all()


def test_the_fittest_point_is_the_reference():
    sweep = dendrotune.sweep(small().edited({"target.reference": [146, 730]}), steps=8)
    assert np.unravel_index(sweep.maps()[2].argmin(), (8, 8)) == (1, 5)


def test_the_axes_keep_to_the_ranges():
    ranges = {"leak_0": 7, "leak_1": [100, 103], "coupling_1": [0, 900]}
    experiment = small().edited({"neuron.ranges": ranges})
    sweep = dendrotune.sweep(experiment, rig := Rig(experiment), steps=10)
    assert (sweep.leak.tolist(), sweep.coupling[-1]) == ([100, 101, 102, 103], 900)
    assert {settings[0] for settings in rig.measured[4:]} == {7}


@pytest.mark.parametrize("measurements", [2, 11])
def test_a_stopped_sweep_opens_and_resumes(measurements):
    whole, rig = dendrotune.sweep(small(), steps=5), Rig(small())
    stopped = stop_after(SweepJob(small(), rig, 5), measurements)
    assert np.isfinite(stopped.maps()[0]).sum() == max(0, measurements - 4)
    np.testing.assert_allclose(load_result(stopped.journal).maps(), stopped.maps())
    np.testing.assert_array_equal(dendrotune.resume(stopped.journal, rig).maps(), whole.maps())
    assert len(rig.measured) == 4 + 25


def test_failed_points_are_empty_in_every_export():
    rig = Rig(small(), lambda count, settings: np.nan if settings.sum() == 0 else None)
    sweep = dendrotune.sweep(small(), rig, steps=3)
    for name in ("sweep.json", "sweep.csv"):
        dendrotune.save(sweep, name)
    stored = json.loads(Path("sweep.json").read_text())
    rows = list(csv.DictReader(Path("sweep.csv").read_text().splitlines()))
    assert (stored["fitness"][0][0], rows[0]["fitness"], stored["failures"]) == (None, "", 3)
    assert (rows[1]["leak"], rows[1]["coupling"]) == ("0", "511")
    assert float(rows[1]["h_00"]) == stored["amplitudes"][0][1] == sweep.maps()[1, 0, 1]
    assert "simulated" in rows[1]["backend"]


def test_a_sweep_cannot_be_extended():
    with pytest.raises(InputError, match="only a search has generations"):
        dendrotune.resume(dendrotune.sweep(small(), steps=2).journal, generations=3)


def tuned_cell():
    """Its untuned weights clip every EPSP."""
    model = {"capacitance_pf": [30, 8], "leak_ns": [1.6, 0.5], "coupling_ns": [9], "tau_syn_ms": 4}
    tune = ["leak", "coupling", "capacitance", "synapse", "weight"]
    search = {"strategy": "guided", "budget": 4, "validations": 0, "seed": 1}
    return Experiment.parse(
        {"neuron": {"tune": tune}, "target": {"objective": "traces", "model": model}}
        | {"search": search, "protocol": {"sources": 40}}
    )


def test_a_sweep_of_a_solution_keeps_its_other_kinds_and_modes_also_when_resumed(cli):
    dendrotune.save(run := dendrotune.run(tuned_cell(), chip=2), "s.json")
    cli("sweep", "s.json", "--steps", 3, "--journal", "cli.jsonl")
    rig = Rig(run.experiment)
    stopped = stop_after(SweepSpec(tuned_cell(), 3, point=Point(solution=run)).on(rig), 4)
    sweeps = [dendrotune.sweep(run, steps=3), load_result("cli.jsonl")]
    assert {each.backend.chip for each in sweeps} == {2}
    for sweep in (*sweeps, dendrotune.resume(stopped.journal, rig)):
        measured = [each.settings for each in Journal(sweep.journal).measurements()]
        assert {tuple(each[3:]) for each in measured} == {run.estimate.settings[3:]}
        assert sweep.experiment.neuron.modes == run.experiment.neuron.modes != {}
        assert np.isfinite(sweep.maps()).all()


def test_without_a_solution_a_cell_is_measured_at_values_that_suit_it(cli):
    dendrotune.write_experiment(cell := tuned_cell(), "cell.toml")
    with pytest.raises(BackendError, match="clipped"):
        dendrotune.measure(cell, cell.neuron.space.untuned)
    sweep = dendrotune.sweep(cell, steps=3)
    assert not sweep.failures
    np.testing.assert_allclose(load_result(sweep.journal).maps(), sweep.maps())
    peaks, wanted = dendrotune.measure(cell, backend="ideal").samples[0].amplitudes[0], cell.wanted
    assert peaks / peaks.diagonal() == pytest.approx(
        wanted.amplitudes / wanted.amplitudes.diagonal(), abs=0.03
    )
    for command in ("measure --settings 511,511", "traces", "variation --repeats 2"):
        assert "Failed" not in cli(*command.split(), "cell.toml").stdout


def test_a_sweep_says_how_many_points_failed_and_why(cli):
    only_the_reference = Rig(
        small(), lambda count, settings: np.inf if settings[0] != 300 else None
    )
    with pytest.raises(BackendError, match="every point of the sweep failed: the EPSP is clipped"):
        dendrotune.sweep(small(), only_the_reference, steps=2, journal="loud.jsonl")
    assert load_result("loud.jsonl").status == "failed"

    def unplugged(count, settings):
        if settings[0] == 0:
            raise OSError("the cable is loose")

    sweep = dendrotune.sweep(small(), Rig(small(), unplugged), steps=3)
    words = "3 of 9 points failed: OSError: the cable is loose"
    assert sweep.shortfall == words and words in cli("export", sweep.journal).stdout
