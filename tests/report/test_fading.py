"""Distances are the real ones, and a length constant holds for one path."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

import dendrotune
from dendrotune import Experiment
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.units import Units

DISTANCES = [0, 173, 264, 500, 900]


def forked(**neuron):
    """A short basal branch, and an apical one of unequal links."""
    names = ["soma", "basal", "trunk", "fork", "tuft"]
    return Experiment.parse(
        {
            "neuron": {"parents": [0, 0, 2, 3], "distances_um": DISTANCES, "names": names} | neuron,
            "target": {"objective": "amplitudes", "reference": 511, "fit": "amplitude"},
            "search": {"strategy": "random", "budget": 3, "validations": 2, "seed": 1},
        }
    ).edited({"target.repeats": 2})


def apical_length(peaks):
    apical = [0, 2, 3, 4]
    x, y = np.take(DISTANCES, apical), np.take(peaks, apical)
    return curve_fit(lambda x, top, length: top * np.exp(-x / length), x, y, (100, 300))[0][1]


@pytest.mark.parametrize(
    ("site", "um", "path"),
    [(0, DISTANCES, [0, 2, 3, 4]), (3, [500, 673, 236, 0, 400], [3, 2, 0, 1])],
)
def test_the_other_branch_does_not_bend_the_fit(site, um, path):
    fading = PathAttenuation(forked(input_site=site))
    factor = fading.shown_in(Units()).length.factor
    assert fading.path == path and fading.distances * factor == pytest.approx(um)
    peaks = np.full(5, 149.0)
    peaks[path] = 150 * np.exp(-np.take(um, path) / 321)
    assert fading.decay(peaks[None]).length[0] * factor == pytest.approx(321, rel=1e-3)


def test_a_chain_with_the_input_inside_is_fitted_in_one_direction():
    assert PathAttenuation(Experiment().edited({"neuron.input_site": 1})).path == [1, 2, 3, 4]
    assert PathAttenuation(Experiment()).matches_paper_definition


def test_summaries_and_exports_give_the_length_along_the_named_path(cli):
    dendrotune.write_experiment(forked(), "fork.toml")
    said = cli("measure", "fork.toml", "--out", "m.json", "--out", "m.csv").stdout
    stored = json.loads(Path("m.json").read_text())
    wanted = apical_length(np.array(stored["amplitudes"])[0, :, 0])
    (row,) = csv.DictReader(Path("m.csv").read_text().splitlines())
    assert stored["length_constants_um"] == [pytest.approx(wanted, rel=1e-3)]
    assert float(row["length_constant_um"]) == stored["length_constants_um"][0]
    assert (stored["length_path"], row["length_path"]) == ([0, 2, 3, 4], "0 2 3 4")
    assert f"{stored['length_constants_um'][0]:.4g} µm (amplitude fit) from soma to tuft" in said

    dendrotune.save(run := dendrotune.run(forked()), "s.json")
    found = json.loads(Path("s.json").read_text())["cell"]["length_constant_um"]
    assert found == pytest.approx(apical_length(np.array(run.validation.amplitudes)[:, 0]), 1e-3)


@pytest.mark.parametrize("objective", ["amplitudes", "length"])
def test_the_peaks_are_drawn_at_their_distances(qapp, objective):
    from dendrotune_desktop.plots.attenuation import AttenuationFigure
    from dendrotune_desktop.plots.export import save_figure
    from dendrotune_desktop.plots.search import Moment

    run = dendrotune.run(forked().edited({"target.objective": objective}))
    save_figure(AttenuationFigure, Moment.at_end(run), Path("peaks.csv"))
    rows = csv.DictReader(Path("peaks.csv").read_text("utf-8").splitlines())
    drawn = [row for row in rows if row["series"] in ("input 0", "amplitude")]
    assert [float(row["x"]) for row in drawn] == pytest.approx(2 * DISTANCES)
    assert all(row["x_axis"].endswith("(µm)") for row in drawn)


def test_recorded_peaks_are_drawn_at_their_distances(cli):
    dendrotune.write_experiment(forked(), "fork.toml")
    assert (
        "1 compartment"
        not in cli("traces", "fork.toml", "--units", "cell", "--out", "t.csv").stdout
    )
    rows = csv.DictReader(Path("t.csv").read_text("utf-8").splitlines())
    drawn = [float(row["x"]) for row in rows if row["series"] == "amplitude"]
    assert drawn == pytest.approx(DISTANCES)
