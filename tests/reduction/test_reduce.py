import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import InputError
from tests.benchmarks._chips import virtual
from tests.cells import ball_and_stick, branching_swc

FORK = """
1 1 0 0 0 8 -1
2 3 8 0 0 0.6 1
3 3 208 0 0 0.5 2
4 3 208 150 0 0.3 3
5 3 208 -200 0 0.3 3
6 3 -8 0 0 0.4 1
7 3 -158 0 0 0.3 6
"""


def reduced(text=FORK, **keys):
    Path("cell.swc").write_text(text)
    return dendrotune.reduce_cell("cell.swc", **keys)


@pytest.mark.parametrize(
    ("points", "with_forks", "parents"),
    [
        ([1, 4, 5], [1, 4, 5, 3], (3, 3, 0)),
        ([5, 1, 3], [5, 1, 3], (2, 0)),
        ([4, 7], [4, 7], (0,)),
        ([7, 5, 4, 2], [7, 5, 4, 1, 3], (4, 4, 0, 3)),
    ],
)
def test_points_keep_their_order_and_forks_follow(points, with_forks, parents):
    done = reduced(points=points)
    assert (done.points, done.experiment.neuron.tree.parents) == (with_forks, parents)
    distances = {1: 0, 3: 200, 4: 350, 5: 400, 7: 150}
    assert done.experiment.neuron.distances_um == tuple(distances[each] for each in with_forks)


@pytest.mark.parametrize("along", ["dendrite", "tree"])
@pytest.mark.parametrize("count", [2, 5, 8])
def test_it_proposes_as_many_compartments_as_were_asked_for(along, count):
    neuron = reduced(branching_swc(400), compartments=count, along=along).experiment.neuron
    assert neuron.compartments == count and neuron.names[0] == "soma"
    assert neuron.tree.is_chain == (along == "dendrite" or count == 2)


def test_the_stated_error_is_that_of_the_exported_numbers(cli):
    Path("cell.swc").write_text(ball_and_stick(radius=0.5))
    said = cli(
        "reduce", "cell.swc", "--compartments", 3, "--out", "a.json", "--out", "a.toml"
    ).stdout
    stored = json.loads(Path("a.json").read_text("utf-8"))
    cell = dendrotune.load_experiment("a.toml").target.basis.cell
    links = np.diff(np.eye(3), axis=0)
    rates, shapes = np.linalg.eig(
        (np.diag(stored["leak_ns"]) + links.T * stored["coupling_ns"] @ links)
        / np.array(stored["capacitance_pf"])[:, None]
    )
    times = np.linspace(0.01, 120, 6000)
    kernels = (np.exp(-times / 3) - np.exp(-np.outer(rates, times))) / (rates[:, None] - 1 / 3)
    inverse = np.linalg.inv(shapes) / stored["capacitance_pf"]
    ours = 1000 * np.einsum("ik,kj,kt->ijt", shapes, inverse, kernels)
    theirs = np.array([[np.interp(times, cell.times_ms, x) for x in row] for row in cell.traces_mv])
    assert ours.max(axis=2) == pytest.approx(np.array(stored["cell_peaks_mv"]), rel=0.1)
    ours, theirs = (x / x.max(axis=2).diagonal()[:, None] for x in (ours, theirs))
    error = np.sqrt(np.mean(((ours - theirs) ** 2).sum(axis=2) / (theirs**2).sum(axis=2)))
    assert stored["error"] == pytest.approx(error, rel=0.15)
    assert f"loses {100 * stored['error']:.1f} %" in said and "With 5 compartments" in said


def test_the_tuned_chip_adds_little_and_the_verdict_names_both_errors():
    done = reduced(points=[1, 4, 5])
    assert done.experiment.neuron.space.sizes[0] > 2
    run = dendrotune.run(done.experiment.edited({"search.budget": 6}), chip=1, seed=1)
    truth = virtual(run.experiment, 1).noise_free(np.array([run.estimate.settings]), range(4))[0]
    wanted = done.cell_peaks_mv / done.cell_peaks_mv.diagonal()
    assert truth / truth.diagonal() == pytest.approx(wanted, rel=0.2)
    assert run.validation.verdict == "match"
    assert f"The reduction loses {100 * done.error:.1f} %" in run.verdict
    dendrotune.save(run, "solution.json")
    assert dendrotune.load_experiment("solution.json").neuron.names == done.experiment.neuron.names


def test_an_experiment_file_names_its_cell():
    wanted = reduced(points=[1, 5], rm=30_000).experiment
    Path("a.toml").write_text(
        '[Cell]\nFile = "cell.swc"\npoints = [1, 5]\nRm = 3e4\n[search]\nseed = 4'
    )
    assert dendrotune.load_experiment("a.toml") == wanted.edited({"search.seed": 4})
    Path("a.toml").write_text('[cell]\nfile = "cell.swc"\nrm = 20')
    with pytest.raises(InputError, match=r"cell\.rm"):
        dendrotune.load_experiment("a.toml")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"points": [1, 999]}, "has no point 999"),
        ({"points": [1, 2, 4]}, "names the soma twice"),
        ({"points": [4]}, "2 to 32"),
        ({"points": [1, 4], "compartments": 3}, "cannot be combined"),
        ({"scale": 0}, "scale"),
        ({"rm": 20}, "rm"),
    ],
)
def test_bad_choices_are_refused_with_their_cause(keys, cause):
    with pytest.raises(InputError, match=cause):
        reduced(**keys)
