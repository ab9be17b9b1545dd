"""A membrane that differs from place to place, and one that is fitted, against NEURON."""

from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import InputError
from dendrotune.reduction.membrane import Region, means
from tests.cells import neuron_traces, step_response_csv

PYRAMID = """1 1 0 0 0 9 -1
2 4 0 9 0 1.4 1
3 4 0 309 0 1.0 2
4 4 0 609 0 0.6 3
5 4 150 309 0 0.4 3
6 3 0 -9 0 0.7 1
7 3 0 -209 0 0.4 6
"""
PLACES = {3: (0, 309, 0), 4: (0, 609, 0), 7: (0, -209, 0)}


@pytest.fixture(autouse=True)
def cell(own_folders):
    Path("cell.swc").write_text(PYRAMID)


def test_values_by_region_and_distance_and_spines_give_neurons_epsps():
    formula = (
        "(8000, 1, 120) if 'soma' in name else (30000 / 2, 1.2 * 2, 120) if 'dend' in name else "
        "(np.interp(x, [100, 500], [30000, 6000]) / 1.5, 1.5, 200)"
    )
    wanted = neuron_traces("cell.swc", list(PLACES.values()), formula)[1].max(axis=2)
    Path("a.toml").write_text(
        '[cell]\nfile = "cell.swc"\npoints = [1, 3, 4, 7]\nrm = 30000\nra = 120\nspine_factor = 2\n'
        "soma.rm = 8000\nbasal.cm = 1.2\n"
        "[cell.Apical]\nrm = [[100, 30000], [500, 6000]]\nra = 200\nspine_factor = 1.5\n"
    )
    model = dendrotune.load_experiment("a.toml").target.basis
    assert np.max(model.cell.traces_mv, axis=2) == pytest.approx(wanted, rel=0.01)


def test_the_command_takes_the_same_values_as_python(cli):
    regions = ("--region", "Apical.rm=100:30000,500:6000", "--region", "soma.cm=1,5")
    cli("reduce", "cell.swc", "--spine-factor", 2, *regions, "--out", "a.toml")
    keys = {"apical": {"rm": np.array([[100, 30000], [500, 6000]])}, "soma": {"cm": 1.5}}
    done = dendrotune.reduce_cell("cell.swc", spine_factor=2, **keys)
    assert dendrotune.load_experiment("a.toml") == done.experiment


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("1,5", 1.5),
        ("0:1,800:2", ((0, 1), (800, 2))),
        ("0: 1,5; 800: 2,5", ((0, 1.5), (800, 2.5))),
        ("0:1.5, 60.5:2", ((0, 1.5), (60.5, 2))),
    ],
)
def test_typed_values_are_read_as_meant(typed, value):
    assert Region.parse({"cm": typed}).cm == value


@pytest.mark.parametrize(
    ("rm", "cause"),
    [("20,000", "two ways"), ("800:200, 0:300", "ascend"), ("0:20", "from 100"), ([1, 2], "pairs")],
)
def test_unclear_values_are_refused(rm, cause):
    with pytest.raises(InputError, match=rf"apical\.rm: .*{cause}"):
        dendrotune.reduce_cell("cell.swc", apical={"rm": rm})


@pytest.mark.parametrize("sites", [1, 2])
def test_a_recording_of_the_same_cell_gives_its_membrane(sites):
    times, traces = neuron_traces("cell.swc", [PLACES[3]], "(14000, 1.4, 250)", is_step=True)
    times = np.r_[np.arange(0, 50, 0.1), 50 + times[::4]]
    soma, dendrite = -0.05 * np.pad(traces[:, 0, ::4], [(0, 0), (500, 0)])
    lines = step_response_csv(times, soma).splitlines()
    recording, ra = "steps.csv", 250
    if sites == 2:
        second = ["dendrite (mV)", *(f"{x - 70:.4f}" for x in dendrite)]
        lines = [f"{line},{x}" for line, x in zip(lines, second, strict=True)]
        keys = {"channels": ["voltage", "dendrite"], "distances_um": [0, 300]}
        recording, ra = {"file": "steps.csv", **keys}, None
    Path("steps.csv").write_text("\n".join(lines))
    done = dendrotune.reduce_cell("cell.swc", recording=recording, ra=ra)
    assert means(done.cell) == pytest.approx([14_000, 1.4, 250], rel=0.06)
    assert "fitted to the recording" in done.experiment.target.source


def test_a_recording_of_another_cell_is_refused():
    Path("steps.csv").write_text(step_response_csv())
    with pytest.raises(InputError, match="Is it the same cell"):
        dendrotune.reduce_cell("cell.swc", recording="steps.csv", scale=12)
