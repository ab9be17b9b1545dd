import csv
import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import Experiment, InputError, epsp_peaks, length_constant, load_result
from dendrotune.runs.sweep import SweepJob
from tests.runs.rigs import Rig, small, stop_after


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
