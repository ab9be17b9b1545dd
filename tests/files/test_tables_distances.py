"""Attenuation against distance, checked against scipy's curve_fit and a published figure."""

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import curve_fit

import dendrotune
from dendrotune import InputError
from dendrotune.targets.tables import Question, parse_table, read_table

X = np.array([300.0, 50, 120, 120, 480, 0, 210, 300])
SCATTER = np.exp(np.random.default_rng(3).normal(0, 0.1, len(X)))
RISING = np.exp(X / 250) * SCATTER


def text(header, *columns, separator=","):
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("values", "y", "fit", "model", "start"),
    [
        ("ratio", RISING, "rising-ratio", lambda x, length: np.exp(x / length), [200]),
        ("ratio", 1 / RISING, "falling-ratio", lambda x, length: np.exp(-x / length), [200]),
        (
            "amplitude",
            4 / RISING,
            "amplitude",
            lambda x, length, a: a * np.exp(-x / length),
            [200, 3],
        ),
    ],
)
def test_the_fit_is_least_squares_without_an_offset(values, y, fit, model, start):
    best, covariance = curve_fit(model, X, y, start)
    table = parse_table(text("", X, y), values)
    assert table.fit == fit
    assert table.length_constant_um == approx(best[0], rel=1e-5)
    assert table.length_constant_sd_um == approx(covariance[0, 0] ** 0.5, rel=1e-3)
    assert table.curve([0, 400]) == approx(model(np.array([0, 400]), *best), rel=1e-4)


@pytest.mark.parametrize(
    ("saved", "values"),
    [
        (text("Distance from soma (µm),Dend/Soma", X, RISING), None),
        (text("RATIO;DIST_MM", RISING, X / 1000, separator=";").replace(".", ","), None),
        (text("distance (um)\tln(ratio)", X, np.log(RISING), separator="\t"), None),
        (text("x (microns),dendritic EPSP / somatic EPSP", X, RISING), None),
        (text("distance,log10 ratio", X, np.log10(RISING)), None),
        (text("distance,EPSP (% of soma)", X, 100 * RISING), None),
        (text("distance,ratio\nmm,-", X / 1000, RISING), None),
        (text("# distance_um log_ratio", X, np.log(RISING), separator=" "), None),
        (text("distance (mm)  log ratio", X / 1000, np.log(RISING), separator="  "), None),
        (text("cell,distance,ratio,SEM", "abcdefgh", X, RISING, SCATTER), None),
        (text(",distance,ratio", range(8), X, RISING) + "\n8,100,", None),
        (text("Attenuation with distance, cell 3\nx,y", X, np.log(RISING)), "Log-Ratio"),
        (text("distance,amplitude,ratio", X, SCATTER, RISING), "ratio"),
        (text("distance,ratio", X, np.log(RISING)), "log-ratio"),
        (text("", X, RISING, separator=" ").replace(".", ","), "ratio"),
    ],
)
def test_headings_and_units_give_the_clean_result(saved, values):
    table = parse_table(saved, values)
    assert table.distances_um == approx(X)
    assert table.values == approx(RISING)


@pytest.mark.parametrize(
    "saved",
    [
        text("", X, RISING),
        text("distance,attenuation", X, RISING),
        text("distance,ln(EPSP)", X, RISING),
        text("distance,amplitude,ratio", X, SCATTER, RISING),
        "0,1\n100,0.6\n200,0.4",
        "100,0.6\n200,0.4",
        "100,0.6,\n200,0.4,\n300,0.3,",
        "0,147\n100,90\n200,55",
    ],
)
def test_the_kind_of_value_is_never_guessed(saved):
    with pytest.raises(Question, match=r"line \d.*--(values|column)"):
        parse_table(saved)


@pytest.mark.parametrize(
    ("saved", "values", "message"),
    [
        ("100,0.6\n-50,0.8\n200,0.3", "ratio", "line 2: a distance cannot be negative"),
        ("100,-0.6\n200,-1.1", "ratio", "line 1: the ratio has the wrong sign"),
        ("1O0,0.6\n200,0.4\n300,0.3", "ratio", "line 1: '1O0' is not a number"),
        ("100,0.6\n100,0.5", "ratio", "two distances"),
        (text("", X, RISING), "amplitude", "do not fall with distance"),
        (text("", X, 100 / RISING), "ratio", "do not start near 1"),
        (text("distance,ratio (%)", X, 1 / RISING), None, "do not start near 1"),
        (
            text("distance,cell 1,cell 2", X, RISING, RISING),
            "ratio",
            "line 1: 'cell 1', 'cell 2' could each",
        ),
        (text("", X, RISING), "percent", "values: must be one of"),
    ],
)
def test_what_cannot_be_fitted_is_refused(saved, values, message):
    with pytest.raises(InputError, match=message):
        parse_table(saved, values)


def test_bergers_figure_gives_the_published_length_constant(reference_data):
    table = read_table(reference_data / "Berger2001_Fig3_2.csv", "log-ratio")
    assert (table.length_constant_um, table.length_constant_sd_um) == approx((273.7, 8.2), abs=0.05)
    other = read_table(reference_data / "Berger2001_Fig3.csv", "log-ratio")
    assert other.length_constant_um == approx(273.5, abs=0.05)
    preset = dendrotune.load_experiment("berger").target
    assert (preset.fit, preset.length_constant_um) == (
        table.fit,
        round(table.length_constant_um, 1),
    )


def test_the_berger_preset_is_met_on_the_virtual_chip():
    experiment = dendrotune.load_experiment("berger")
    run = dendrotune.run(experiment, seed=1, journal=False)
    fresh = dendrotune.measure(experiment, run.estimate.settings, repeats=100, seed=2)
    heights = fresh.samples[0].amplitudes[:, :, 0].mean(axis=0)
    x = experiment.target.um_per_compartment * np.arange(len(heights))
    (length,), _ = curve_fit(lambda x, length: np.exp(x / length), x, heights[0] / heights, [200])
    assert length == approx(273.7, abs=8.2)
    assert "Berger" in run.experiment.target.source


@pytest.mark.parametrize("heading", ["age", "age (mV)"])
def test_an_unknown_column_beside_an_index_is_not_taken_for_the_distance(heading):
    with pytest.raises(Question, match="no heading says which column is the distance"):
        parse_table(f",{heading},b\n0,10,0.9\n1,100,0.5\n2,200,0.25", "ratio")
