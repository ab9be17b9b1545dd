"""Traces are differences of exponentials here, so their means and features have closed forms."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from dendrotune import InputError, load_experiment
from dendrotune.features.bins import EDGES
from tests.files.test_tables_never_silent import advice, read, rows

FIVE = ("leak", "coupling", "capacitance", "synapse", "weight")
T = np.arange(-20, 250, 0.25)


def epsp(t, fast=3):
    return np.exp(-t.clip(0) / 20) - np.exp(-t.clip(0) / fast)


def means(edges, fast=3):
    return np.diff(fast * np.exp(-edges / fast) - 20 * np.exp(-edges / 20)) / np.diff(edges)


SOMA, DENDRITE = 2 * epsp(T, 8) - 70, 6 * epsp(T) - 65
CELL = "time (ms),soma (mV),dendrite (mV)\n" + rows(T, SOMA, DENDRITE)


def applied(table, **keywords):
    return table.applied_to(load_experiment("length"), **keywords)


def from_file(text):
    Path("e.toml").write_text(text)
    return load_experiment("e.toml")


def test_a_long_table_of_the_chip_sets_up_the_experiment():
    gains = {(0, 0): 200, (1, 0): 90, (0, 1): 70, (1, 1): 180}
    body = "".join(
        rows([j] * len(T), [i] * len(T), T, 300 + gain * epsp(T)) for (i, j), gain in gains.items()
    )
    experiment = applied(read("input,compartment,time (µs),voltage (ADC steps)\n" + body))
    neuron, target = experiment.neuron, experiment.target
    for (i, j), gain in gains.items():
        assert target.traces[i][j] == approx(gain * means(EDGES), abs=0.15)
    assert (target.objective, target.shape_only, target.speed_up) == ("traces", False, None)
    assert (neuron.compartments, neuron.tune, neuron.genes) == (2, FIVE, "individual")
    assert neuron.leak_mode == neuron.coupling_mode == "auto"


@pytest.mark.parametrize(
    "content",
    [
        CELL,
        "TIME (µS),DENDRITE (MV),SOMA (MV)\n".upper() + rows(1000 * T, DENDRITE, SOMA),
        "t_s,Vs (V),Vd (V)\n" + rows(T / 1000, SOMA / 1000, DENDRITE / 1000),
        "time,soma,dendrite\nms,mV,mV\n" + rows(T, SOMA, DENDRITE),
        "time (?s),c1 (mV),c0 (mV),I (pA)\n" + rows(1000 * T, DENDRITE, SOMA, T),
        "time (ms),soma sweep 1 (mV),dend sweep 1 (mV),soma sweep 2 (mV)\n"
        + rows(T, SOMA + epsp(T), DENDRITE, SOMA - epsp(T) + 3),
        "site,sweep,time (ms),Vm (mV)\n"
        + "".join(
            rows([site] * len(T), [k] * len(T), T, values + k * epsp(T))
            for site, values in (("soma", SOMA), ("tuft", DENDRITE))
            for k in (-1, 1)
        ),
    ],
    ids=["wide", "soma last", "SI", "units below", "numbered", "sweeps", "long sweeps"],
)
def test_a_cell_is_compared_by_shape_at_a_stated_speed_up(content):
    experiment = applied(read(content), speed_up=2000)
    assert experiment.target.shape_only and experiment.neuron.input_site == 1
    wanted = [2 * means(2 * EDGES, 8), 6 * means(2 * EDGES)]
    assert experiment.wanted.traces[:, 1] == approx(np.array(wanted), abs=0.005)


def test_the_chosen_speed_up_lets_the_slowest_epsp_fall_within_the_bins():
    fallen_ms = T[(SOMA + 70).max() / np.e < SOMA + 70].max()
    first = applied(read(CELL))
    assert first.target.speed_up == approx(1000 * fallen_ms / 40, rel=0.05)
    slower = read("time (ms),soma (mV),dendrite (mV)\n" + rows(3 * T, SOMA, DENDRITE))
    assert slower.applied_to(first).speed_up == approx(3 * first.speed_up, rel=0.05)
    with pytest.raises(InputError, match=r"A speed-up of .* fits, and 10 does not"):
        applied(slower, speed_up=10.0)


@pytest.mark.parametrize(("onset", "noise"), [(0, 0), (20, 0), (20, 0.1)])
def test_without_negative_times_the_onset_is_found_and_stated(onset, noise):
    t = np.arange(0, 200, 0.1)
    values = 5 * epsp(t - onset) - 70 + np.random.default_rng(0).normal(0, noise, len(t))
    table = read("time (ms),Vm (mV)\n" + rows(t, values))
    assert float(table.description.split("found at ")[1].split()[0]) == approx(onset, abs=0.2)
    traces = applied(table, speed_up=1000).wanted.traces
    assert len(traces) == 5 and traces[0, 0] == approx(5 * means(EDGES), abs=0.05 + 2 * noise)


def test_sites_or_sweeps_and_units_are_asked_about():
    content = "time,a,b\n" + rows(T, DENDRITE, SOMA)
    columns = []
    for cause in ("'time' names no unit", "'a' names no unit", "sites, or sweeps"):
        columns += advice(content, cause, columns=columns)["columns"]
    assert read(content, columns=columns).compartments == 2
    (mean,) = read(content, columns=["time=time:ms", "*=sweep:mV"]).traces
    assert mean.values == approx(3 * epsp(T) + epsp(T, 8))


def test_conditions_are_not_averaged():
    advice("time (ms),control sweep 1 (mV),drug sweep 1 (mV)\n" + rows(T, SOMA, SOMA), "or sweeps")
    body = rows([0] * len(T), T, SOMA) + rows([10] * len(T), T, DENDRITE)
    advice("TTX,time (ms),Vm (mV)\n" + body, "2 groups")


@pytest.mark.parametrize(
    ("times", "values", "cause"),
    [
        (T, DENDRITE + 90 * (T == 6), "a spike"),
        (T, -140 - DENDRITE, "inverted"),
        (T + 20, -140 - DENDRITE, "inverted"),
        (T, np.full(len(T), -70), "flat"),
        (T, np.random.default_rng(0).normal(-70, 0.1, len(T)), "flat"),
        (T + 20, np.random.default_rng(0).normal(-70, 0.1, len(T)), "flat"),
        (T, DENDRITE + 4 * epsp(T - 50), "several events"),
        (T, -70 + 5 * (1 - np.exp(-T.clip(0) / 20)) * (T < 100), "current step"),
        (T - 4, DENDRITE, "before time 0"),
        (T, np.where((T > 20) & (T < 60), np.nan, DENDRITE), "a gap"),
    ],
)
def test_what_is_no_epsp_is_refused_with_its_cause(times, values, cause):
    with pytest.raises(InputError, match=cause):
        read("time (ms),Vm (mV)\n" + rows(times, values))


def test_adc_steps_over_a_cell_s_time_are_refused():
    with pytest.raises(InputError, match="unit of time"):
        read("time (ms),voltage (ADC steps)\n" + rows(T, 100 * epsp(T)))


def test_what_an_experiment_file_states_is_kept():
    table = read(CELL)
    stated = '[neuron]\ngenes = "shared"\nleak_mode = "division"\n[target]\nspeed_up = 500\n'
    stated += 'objective = "amplitudes"\n'
    for found in (from_file(stated + 'table = "t.csv"'), table.applied_to(from_file(stated))):
        neuron = found.neuron
        assert (neuron.genes, neuron.tune, found.speed_up) == ("shared", FIVE, 500)
        assert (neuron.leak_mode, neuron.coupling_mode) == ("division", "auto")
        assert found.target.objective == "amplitudes"


def test_amplitudes_set_the_modes_and_follow_traces():
    before = applied(read(CELL)).edited({"neuron.leak_mode": "normal"})
    table = read("amplitude\n100\n50\n20\n")
    after = table.applied_to(before)
    assert (after.target.objective, after.target.speed_up) == ("amplitudes", None)
    assert after.neuron.leak_mode == "normal" and applied(table).neuron.leak_mode == "auto"


def test_a_real_chip_s_traces_give_its_amplitudes(reference_data):
    table = read((reference_data / "bss2_chain4_traces.csv").read_text())
    peaks = np.loadtxt(reference_data / "bss2_chain4_amplitudes.csv", delimiter=",")
    assert applied(table).wanted.amplitudes == approx(peaks, abs=2.5)
    assert table.binned(edges=np.arange(60.0)).max(axis=2) == approx(peaks, abs=2.5)


X = np.array([50, 150, 250, 350])
FEATURES = "distance (µm),amplitude (mV),rise time (ms),SD,half-width (s)\n" + rows(
    X, np.exp(-X / 200), 1 + X / 100, X / 1000, 0.01 + X / 1e5
)


def wanted(experiment):
    return {(x.feature, x.compartment): (x.value, x.tolerance) for x in experiment.target.features}


def test_features_are_interpolated_within_the_measured_distances():
    table = read(FEATURES)
    experiment = applied(table, um_per_compartment=100.0)
    assert wanted(experiment) == {
        **{("rise_time", k): approx((1 + k, k / 10)) for k in (1, 2, 3)},
        **{("half_width", k): (approx(10 + k), None) for k in (1, 2, 3)},
        **{("peak", k): (approx(100 * np.exp(-k / 2), rel=0.04), None) for k in (1, 2, 3)},
    }
    assert "rise time, half width" in table.description
    assert (experiment.neuron.tune, experiment.neuron.genes) == (FIVE, "individual")
    with pytest.raises(InputError, match="no compartment lies at 50 to 350 µm"):
        applied(table, um_per_compartment=400.0)


def test_scattered_features_give_their_trend_and_scatter():
    x, noise = np.random.default_rng(0).uniform(0, 400, 800), np.resize([0.3, -0.3], 800)
    table = read("distance,ratio,TTP (ms)\n" + rows(x, np.exp(-x / 200), 2 + x / 100 + noise))
    found = wanted(applied(table, um_per_compartment=100.0))
    assert found["time_to_peak", 2] == approx((4, 0.3), abs=0.05)


def test_features_by_compartment_are_means_with_their_scatter():
    table = read("compartment,peak,decay (us)\n0,90,20\n1,40,30\n0,92,24\n1,42,nan\n")
    assert wanted(applied(table)) == {
        ("decay", 0): approx((22, 8**0.5), rel=1e-5),
        ("decay", 1): (30, None),
    }


def test_features_can_be_left_out():
    ignored = read(FEATURES, columns=["3=ignore", "5=ignore"])
    for found in (
        applied(ignored, um_per_compartment=100.0),
        applied(read(FEATURES), um_per_compartment=100.0, features=False),
        from_file('[target]\ntable = "t.csv"\num_per_compartment = 100\nfeatures = []'),
    ):
        assert found.target.needed_features == ("peak",) and found.neuron.tune == FIVE[:2]


@pytest.mark.parametrize("heading", ["20-80% rise time (ms)", "local rise time (ms)", "rise"])
def test_another_quantity_is_matched_only_when_the_user_says_so(heading):
    content = f"distance,ratio,{heading}\n" + rows(X, np.exp(-X / 200), X / 100)
    table = read(content)
    assert not table.features and "--column 3=rise-time:ms" in table.description
    assert read(content, columns="3=rise-time:ms").features
