import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import InputError
from dendrotune.reduction.sites import tree_of
from tests.cells import ball_and_stick, branching_swc, neuron_traces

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
    assert (done.points, tree_of(done.cell, done.sites).parents) == (with_forks, parents)
    distances = {1: 0, 3: 200, 4: 350, 5: 400, 7: 150}
    found = done.experiment.neuron.distances_um[: len(with_forks)]
    assert found == tuple(distances[each] for each in with_forks)


@pytest.mark.parametrize("along", ["dendrite", "tree"])
@pytest.mark.parametrize("count", [2, 5])
def test_it_proposes_as_many_sites_as_were_asked_for(along, count):
    done = reduced(branching_swc(400), compartments=count, along=along)
    assert len(done.sites) == count and done.experiment.neuron.names[0] == "soma"
    assert tree_of(done.cell, done.sites).is_chain == (along == "dendrite" or count == 2)


THICK_THEN_THIN = (
    "1 1 0 0 0 8 -1\n2 3 8 0 0 1.5 1\n3 3 158 0 0 1.2 2\n4 3 170 0 0 0.2 3\n5 3 330 0 0 0.15 4"
)


@pytest.mark.parametrize("text", [THICK_THEN_THIN, branching_swc(400, 3)])
def test_more_compartments_or_circuits_never_lose_more(text):
    by_count = [reduced(text, compartments=count).error for count in (5, 6, 9)]
    by_size = [reduced(text, circuits=count) for count in (12, 24, 64)]
    assert np.all(np.array([each.size.circuits for each in by_size]) <= (12, 24, 64))
    for errors in (by_count, [each.error for each in by_size]):
        assert np.diff(np.clip(errors, 0.02, None)).max() < 1e-3
    assert by_size[0].size.copies == 4 * (128 // by_size[0].size.circuits)


def test_a_stated_error_is_met_at_the_users_own_sites_or_refused():
    loose, tight = (reduced(points=[1, 4, 5], error=each) for each in (50, 2))
    assert loose.experiment.neuron.compartments == 4 < tight.experiment.neuron.compartments
    assert tight.points == [1, 4, 5, 3] and tight.error <= 0.02 < loose.error
    with pytest.raises(InputError, match="within 8 circuits is about"):
        reduced(points=[1, 4, 5], error=2, circuits=8)


def test_the_shared_cells_lose_at_most_seven_per_cent_and_five_with_more_circuits(reference_data):
    for path in sorted((reference_data / "cells").glob("*.[as][sw]c")):
        usual, larger = dendrotune.reduce_cell(path), dendrotune.reduce_cell(path, circuits=64)
        assert usual.error <= 0.07 and larger.error <= 0.05 and len(larger.sites) == 5


def test_the_stated_error_is_that_of_the_exported_numbers_in_mv(cli):
    Path("cell.swc").write_text(ball_and_stick(length=900, radius=0.5))
    said = cli("reduce", "cell.swc", "--points", "1,26,51", "--out", "a.json").stdout
    stored = json.loads(Path("a.json").read_text("utf-8"))
    times, theirs = neuron_traces("cell.swc", [(10 + 900 * x / 49, 0, 0) for x in (24, 49)])
    unit = np.eye(len(stored["leak_ns"]))
    links = unit[1:] - unit[stored["parents"]]
    rates, shapes = np.linalg.eig(
        (np.diag(stored["leak_ns"]) + links.T * stored["coupling_ns"] @ links)
        / np.array(stored["capacitance_pf"])[:, None]
    )
    decays = 1 / np.array(stored["tau_syn_ms"])[:, None, None]
    kernels = (np.exp(-decays * times) - np.exp(-np.outer(rates, times))) / (
        rates[:, None] - decays
    )
    inverse = np.linalg.inv(shapes) / stored["capacitance_pf"] * stored["synaptic_gain"]
    ours = 1000 * np.einsum("ik,kj,jkt->ijt", shapes, inverse, kernels)[:3, :3]
    error = np.sqrt(np.mean(((ours - theirs) ** 2).sum(axis=2) / (theirs**2).sum(axis=2)))
    assert len(unit) > 3 and stored["error"] == pytest.approx(error, abs=0.01)
    assert f"are {100 * stored['error']:.1f} % from the cell's" in said


@pytest.mark.parametrize("is_step", [False, True])
def test_the_same_currents_give_neurons_millivolts_on_the_chip(is_step):
    done = reduced(branching_swc(400, 5))
    run = dendrotune.run(done.experiment, chip=1, seed=1)
    assert run.is_proven_match and f"model is {100 * done.error:.1f} % from" in run.verdict
    places = np.loadtxt("cell.swc")[np.array(done.points[1:]) - 1, 2:5]
    times, wanted = neuron_traces("cell.swc", places, is_step=is_step)
    errors = []
    for site in (0, 2, 4):
        pa = round((4_000 if is_step else 10_000) / wanted[site, site].max())
        step = {"current": {"compartment": site, "start_ms": 0, "stop_ms": times[-1], "pa": pa}}
        spike = {"input": {"compartment": site, "times_ms": [0], "pa": pa}}
        protocol = {"duration_ms": times[-1], "repeats": 80} | (step if is_step else spike)
        response = dendrotune.stimulate(run, protocol)
        theirs = wanted[:, site] * response.given[0].pa / 1000
        ours = np.array([np.interp(times, response.times_ms, x) for x in response.voltages_mv[:5]])
        ours, theirs = (x[:, :2400].reshape(5, -1, 40).mean(axis=2) for x in (ours, theirs))
        is_clear = theirs.max(axis=1) > 1
        assert ours.max(axis=1)[is_clear] == pytest.approx(theirs.max(axis=1)[is_clear], rel=0.06)
        errors.append(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    assert np.sqrt(np.mean(np.square(errors))) < 0.06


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
