"""Reconstructions with the blemishes of real ones. The right sizes are worked out by hand."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune.errors import Question
from dendrotune.reduction.detailed import impedances
from dendrotune.reduction.membrane import Membrane
from dendrotune.targets.morphology.reader import read_cell
from dendrotune.targets.morphology.sizes import Sizes
from tests.cells import comb, neuron_epsps
from tests.files.known import known
from tests.files.test_cells import ASC, CLEAN, DENDRITE, SPHERE, read


def without_comments(number):
    return re.sub("#.*", "", known(number).read_text())


def winding_tree(radius, digits):
    """Ten random walks of 30 steps from a soma of radius 8."""
    random, rows = np.random.default_rng(0), ["1 1 0 0 0 8 -1"]
    for _ in range(10):
        for step, place in enumerate(random.normal(2, 3, (30, 3)).cumsum(0).round(digits)):
            numbers = " ".join(map(str, (*place, radius(step))))
            rows.append(f"{len(rows) + 1} 3 {numbers} {len(rows) if step else 1}")
    return "\n".join(rows)


@pytest.mark.parametrize(
    ("number", "sizes", "soma", "length", "repair"),
    [
        (4, {"soma_diameter": 16, "diameter": 2}, 256 * np.pi, 500, "given a diameter"),
        (5, {}, 256 * np.pi, 500, "stack of 3"),
        (6, {"scale": 0.008}, 256 * np.pi, 500, "0.008 µm"),
        (8, {"scale": 0.008}, 36 * np.pi, 556.8, "0.008 µm"),
        (20, {}, 256 * np.pi, 500, "stack of 3"),
        (21, {}, 256 * np.pi, 500, "one type"),
        (22, {}, 256 * np.pi, 500, "lack their radii"),
        (23, {}, 128 * 2**0.5 * np.pi, 300, ""),
        (28, {}, SPHERE, 500, ""),
        (31, {}, SPHERE, 790, "590 µm of dendrite leave from the axon, so the 10 µm"),
    ],
)
def test_each_file_gives_its_cell(number, sizes, soma, length, repair):
    cell = dendrotune.reduce_cell(known(number), compartments=3, **sizes).cell
    assert cell.soma_area == pytest.approx(soma, rel=0.04 if "stack" in repair else 1e-6)
    assert cell.lengths.sum() == pytest.approx(length)
    assert repair in " ".join(cell.repairs) and bool(repair) == bool(cell.repairs)
    assert ("about" in cell.summary) == (number in (5, 20, 23))


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("# in pixels\n" + CLEAN, "--scale"),
        (winding_tree(lambda step: 1 - step / 50, 0), "whole numbers.*--scale"),
        (winding_tree(lambda _: 0.5, 2), "all its radii are 0.5.*example --diameter"),
        (CLEAN.replace("10 -1", "0.5 -1"), "--soma-diameter"),
    ],
    ids=range(4),
)
def test_what_a_file_leaves_open_is_asked(text, question):
    with pytest.raises(Question, match=question):
        read(text)


@pytest.mark.parametrize(
    ("number", "question"),
    [(4, "all its radii are 1.*--soma-diameter 15 --diameter"), (6, "--scale"), (8, "--scale")],
)
def test_the_question_needs_no_hint_from_a_comment(number, question):
    with pytest.raises(Question, match=question):
        read(without_comments(number))


def test_a_scale_that_gives_no_neuron_is_asked_for_again():
    with pytest.raises(Question, match="at a scale of 8,"):
        read_cell(known(6), sizes=Sizes(scale=8))


def test_an_experiment_file_gives_the_scale():
    Path("a.swc").write_text(without_comments(6))
    Path("a.toml").write_text('[cell]\nfile = "a.swc"\nscale = 0.008\npoints = [1, 4, 5]')
    assert dendrotune.load_experiment("a.toml").neuron.distances_um == (0, 200, 350)


def test_only_the_axon_that_carries_a_dendrite_is_kept():
    axon = "20 2 0 10 0 1 1\n21 2 0 40 0 1 20\n22 2 0 900 0 1 21\n23 4 50 40 0 1 21\n"
    assert read(CLEAN + axon).lengths.sum() == pytest.approx(100 + 30 + 50)


def test_what_is_left_out_is_named():
    cell = read(ASC + "( (Color Red)\n (0 10 0 1) (0 90 0 1))\n", "cell.asc")
    assert "without its 290 µm of axon" in cell.summary
    assert "1 trees that are marked neither" in cell.repairs[0]


def test_a_dendrite_that_is_marked_as_soma_is_not_swallowed_by_it():
    cell = read(CLEAN.replace("10 3", "10 1").replace("11 3", "11 1"))
    assert (cell.soma_area, cell.lengths.sum()) == pytest.approx((SPHERE, 100))
    assert "marked as soma" in cell.repairs[0]


@pytest.mark.parametrize("roots", [1, 9])
def test_a_tall_stack_in_swc_is_a_cylinder_with_lids(roots):
    rows = []
    for i in range(9 * 24):
        x, y = 5 * np.cos(i * np.pi / 12), 5 * np.sin(i * np.pi / 12)
        parent = 99 + i if i % (9 * 24 // roots) else -1
        rows.append(f"{100 + i} 1 {x} {y} {i // 24 * 2} 0.1 {parent}\n")
    cell = read("".join(rows) + "1 3 5 0 0 1 100\n2 3 505 0 0 1 1\n")
    assert cell.soma_area == pytest.approx(np.pi * (10 * 16 + 2 * 25), rel=0.01)


def test_another_cells_soma_is_not_part_of_the_stack():
    other = "((CellBody) (400 0 5 0) (430 0 5 0) (430 30 5 0) (400 30 5 0))\n"
    cell = read(other + ASC, "cell.asc")
    assert cell.soma_area == pytest.approx(SPHERE, rel=0.015) and "elsewhere" in cell.repairs[0]


@pytest.mark.parametrize("kind", [0, 1, 2, 3])
def test_a_file_of_one_type_keeps_its_soma_of_three_points(kind):
    text = "1 1 0 0 0 10 -1\n2 1 0 10 0 10 1\n3 1 0 -10 0 10 1\n" + DENDRITE
    cell = read(re.sub(r"(?m)^(\d+) \d", rf"\1 {kind}", text))
    assert (cell.soma_area, cell.lengths.sum()) == pytest.approx((SPHERE, 100))


def cable_resistances_mohm(places, length, soma_area):
    """From the soma to places on a sealed cable of 2 µm, with the default membrane."""
    constant = 1e4 * (20_000 * 2e-4 / (4 * 150)) ** 0.5
    cable_ns = 2 * np.pi * constant * 10 / 20_000 * np.tanh(length / constant)
    decay = np.cosh((length - np.asarray(places)) / constant) / np.cosh(length / constant)
    return 1000 * decay / (cable_ns + soma_area * 10 / 20_000)


@pytest.mark.parametrize("places", [[510], [10, 510], [260, 510]])
def test_a_ball_and_stick_has_sites_between_its_points(places):
    rows = [f"{i + 2} 3 {x} 0 0 1 {i + 1}" for i, x in enumerate(places)]
    Path("a.swc").write_text("\n".join(["1 1 0 0 0 10 -1", *rows]))
    done = dendrotune.reduce_cell("a.swc", compartments=4)
    distances = done.experiment.neuron.distances_um
    assert distances == (0, 150, 300, 450)
    assert done.resistances_mohm[0] == pytest.approx(cable_resistances_mohm(distances, 500, SPHERE))
    assert done.cell.whereabouts(done.sites[3]).startswith(f"50 µm before point {len(rows) + 1}")
    dendrotune.save_reduction(done, "a.json")
    stored = json.loads(Path("a.json").read_text())["points"]
    assert dendrotune.reduce_cell("a.swc", points=stored, axon=True).experiment == done.experiment


def test_a_dendrite_on_the_axon_has_the_epsps_that_neuron_gives():
    pytest.importorskip("neuron")
    Path("as_dendrite.swc").write_text(re.sub(r"(?m)^(\d+) 2", r"\1 3", without_comments(31)))
    peaks, _ = neuron_epsps("as_dendrite.swc", [1, 30], 20, 0.025)
    done = dendrotune.reduce_cell(known(31), points=[1, 30])
    assert done.cell_peaks_mv == pytest.approx(peaks, rel=0.02)


@pytest.mark.parametrize("suffix", [".swc", ".asc", ".h5"])
def test_thirty_thousand_forks_in_a_row_overflow_no_stack(suffix, tmp_path):
    cell = read_cell(comb(60_000, suffix, tmp_path))
    assert (len(cell.tips), cell.lengths.sum()) == pytest.approx((30_000, 31_000))


def test_the_solver_holds_one_block_of_a_long_cell_at_a_time(tmp_path):
    cell = read_cell(comb(20_001, ".swc", tmp_path, spines=False))
    tracemalloc.start()
    found = impedances(Membrane().on(cell), [0, 10_001, 20_001], np.zeros(34, dtype=complex))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    wanted = cable_resistances_mohm([0, 500, 1000], 1000, SPHERE)
    assert 1000 * found[0, :, 0].real == pytest.approx(wanted, rel=1e-5)
    assert peak < 25e6
