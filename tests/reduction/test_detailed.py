"""The detailed cell, against the cable equation's closed form and against NEURON."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm

import dendrotune
from dendrotune.reduction.detailed import solve
from dendrotune.reduction.membrane import Membrane
from dendrotune.targets.morphology.reader import read_cell
from tests.cells import ball_and_stick
from tests.reference.recorded import CELLS, from_neuron


def cell_of(text):
    Path("cell.swc").write_text(text)
    return read_cell("cell.swc")


@pytest.mark.parametrize("points", [2, 3000])
def test_a_ball_and_stick_has_ralls_resistances_however_it_is_traced(points):
    cell = cell_of(ball_and_stick(points))
    found = solve(cell, Membrane(), [0, cell.point_of(points + 1)]).resistances * 1e9
    diameter, rm, ra = 2e-4, 20_000, 150
    length = 500e-4 / np.sqrt(rm * diameter / (4 * ra))
    cable = np.pi / 2 * diameter**1.5 / np.sqrt(rm * ra) * np.tanh(length)
    at_soma = 1 / (cable + 4 * np.pi * 10e-4**2 / rm)
    assert found[0] == pytest.approx([at_soma, at_soma / np.cosh(length)], rel=1e-5)


def test_epsps_are_those_of_a_finely_cut_cable():
    membrane = Membrane(rm=8000, cm=2, ra=300, tau_syn=0.7)
    cell = cell_of(ball_and_stick(3))
    epsps = solve(cell, membrane, [0, cell.point_of(3), cell.point_of(4)])
    areas = np.r_[400 * np.pi + 5 * np.pi, np.full(99, 10 * np.pi), 5 * np.pi] * 1e-8
    links = np.diff(np.eye(101), axis=0)
    conductances = np.diag(areas / 8000) + links.T @ links * np.pi * 1e-8 / (300 * 5e-4)
    system = np.zeros((102, 102))
    system[:101, :101] = -1e-3 * conductances / (2e-6 * areas[:, None])
    system[50, 101], system[101, 101] = 1e-9 / (2e-6 * areas[50]), -1 / 0.7
    wanted = np.array([expm(system * t)[[0, 50, 100], 101] for t in epsps.times[20::10]]).T
    assert epsps.traces[:, 1, 20::10] == pytest.approx(wanted, rel=0.005, abs=0.003)


@pytest.mark.parametrize("name", CELLS)
def test_a_branching_cell_agrees_with_neuron(name):
    Path("cell.swc").write_text(CELLS[name])
    wanted = from_neuron()["cells"][name]
    done = dendrotune.reduce_cell("cell.swc", points=wanted["points"])
    assert done.cell_peaks_mv == pytest.approx(np.array(wanted["peaks_mv"]), rel=0.002)


def test_public_cells_have_their_published_sizes_and_epsps(reference_data):
    folder = reference_data / "cells"
    for name, wanted in json.loads((folder / "neuron_epsps.json").read_text())["cells"].items():
        done = dendrotune.reduce_cell(folder / name, points=wanted["points"])
        # Those sites are up to 1 µm from their points, at the middle of a segment.
        assert done.cell_peaks_mv == pytest.approx(np.array(wanted["peaks_mv"]), rel=0.015)
    layer5 = read_cell(folder / "C060114A5.asc")
    assert (layer5.lengths.sum(), len(layer5.tips)) == (pytest.approx(14_108.2, abs=0.1), 104)
    whole = dendrotune.reduce_cell(folder / "C060114A5.asc", axon=True)
    assert whole.resistances_mohm[0, 0] == pytest.approx(46.7, rel=0.005)
    assert read_cell(folder / "morph_ca1_n120.swc").lengths.sum() == pytest.approx(11_852, abs=1)
