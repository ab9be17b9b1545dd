"""The passive fit, on made-up cells whose recordings have the blemishes of real ones."""

import numpy as np
import pytest

import dendrotune
from dendrotune import read_recording
from tests.files import blemished, recorded
from tests.files.known import known
from tests.files.recorded import REST, TIMES, noisy, pulse, voltages
from tests.files.test_recordings import PAIR, abf, step

CLEAN = dict.fromkeys(["sag", "bridge", "balanced", "drift", "wander", "blips"], 0)


@pytest.mark.parametrize(
    "blemish",
    [{"drift": 0.5}, {"drift": -0.3}, {"blips": 3}, {"sag": 0.8}, {"bridge": 40}, {"wander": 0.1}],
    ids=str,
)
@pytest.mark.parametrize(("seed", "sites"), [(1, 1), (2, 2)])
def test_no_blemish_changes_the_cell(tmp_path, blemish, seed, sites):
    cell = blemished.recorded(seed, compartments=2, sites=sites, step=0.2, **CLEAN | blemish)
    analysis = cell.analysed(tmp_path / "cell.csv")
    assert blemished.errors(cell, analysis) == pytest.approx([0, 0, 0], abs=0.1)
    resistance = analysis.fit.resistance_mohm
    assert resistance.value == pytest.approx(cell.resistance_mohm, rel=0.05)
    assert resistance.value == pytest.approx(cell.resistance_mohm, abs=3 * resistance.sd)
    assert analysis.fit.ratios[-1].value == pytest.approx(cell.ratio, rel=0.03)


def test_a_sag_is_named_and_measured_and_counts_against_the_verdict():
    analysis = read_recording(known(9))
    facts = analysis.facts()
    assert "The voltage sags" in analysis.description
    assert facts["measured"]["input_resistance_mohm"] == pytest.approx(95, rel=0.02)
    assert facts["fitted"]["capacitance_pf"]["value"] == pytest.approx(100, rel=0.05)
    assert facts["sag"]["resistance_mohm"] == pytest.approx(154, rel=0.03)
    assert dendrotune.run(analysis.experiment, seed=1).verdict.startswith("Miss")


def test_matching_peaks_are_not_called_a_match_of_the_recording(tmp_path):
    experiment = read_recording(abf(tmp_path, step(50))).experiment
    run = dendrotune.run(experiment.edited({"target.objective": "amplitudes"}), "ideal", seed=1)
    assert run.validation.is_proven_match and run.validation.overall is None


def test_a_slight_sag_leaves_the_dendrite_its_size():
    model = read_recording(known(29)).experiment.target.basis
    assert model.capacitance_pf == pytest.approx((60, 40), rel=0.1)


def test_an_input_that_the_data_leave_open_is_not_wanted(tmp_path):
    sweeps = [noisy(voltages(pulse(amplitude=-15)), sd) for sd in (0.02, 1.5)]
    clean, rough = (read_recording(abf(tmp_path, x), pulses=[40, 160, -15]) for x in sweeps)
    assert (clean.experiment.inputs, rough.experiment.inputs) == ((0, 1), (0,))


def test_an_overbalanced_bridge_does_not_move_the_input_to_the_dendrite(tmp_path):
    values = step(50) - [[40 / 1000], [0]] * pulse(amplitude=50)
    analysis = read_recording(abf(tmp_path, values), pulses=[40, 160, 50])
    assert analysis.taken.input == "soma"
    assert analysis.fit.total_pf.value == pytest.approx(100, rel=0.05)


def test_a_pulse_that_has_settled_before_the_sweep_is_read_from_its_end(tmp_path):
    current, kept = pulse(0, 180, -50), TIMES >= 120
    columns = {"time (ms)": TIMES[kept], "soma (mV)": noisy(voltages(current))[0, kept]}
    columns["current (pA)"] = current[kept]
    path = tmp_path / "cell.csv"
    np.savetxt(path, np.c_[*columns.values()], "%.3f", ",", header=",".join(columns), comments="")
    fit = read_recording(path).fit
    assert (fit.measured.resistance_mohm, fit.slowest_ms.value) == pytest.approx((165, 15.4), 0.05)


def test_a_sweep_that_ends_with_its_step_keeps_its_short_baseline(tmp_path):
    cell = blemished.recorded(3, compartments=6, sites=1, noise=0.003, **CLEAN | {"sag": 0.6})
    first, last = np.flatnonzero(cell.columns["current (pA)"])[[0, -1]]
    columns = {name: values[first - 150 : last + 3] for name, values in cell.columns.items()}
    columns["soma (mV)"][-4:] -= 3
    fit = cell._replace(columns=columns).analysed(tmp_path / "cell.csv").fit
    assert fit.resistance_mohm.value == pytest.approx(cell.resistance_mohm, rel=0.05)


def test_a_current_in_the_wrong_unit_and_an_odd_rest_are_questioned(tmp_path):
    current = pulse(amplitude=50)
    path = abf(tmp_path, [*step(50), current], channels=[*PAIR, ("Im", "nA", 100)])
    assert "100,000 pF" in str(read_recording(path).problem)
    assert read_recording(path, pulses=[40, 160, 50]).fit.total_pf.value == pytest.approx(100, 0.05)
    path = recorded.write_table(tmp_path / "cell.csv", {"soma (mV)": step(50)[0] - REST - 15})
    assert "A rest of -15 mV is implausible" in read_recording(path).description


@pytest.mark.parametrize(
    ("name", "mohm", "ms"),
    [("171116sh_0018.abf", 111, 32), ("LantyerEtAl2018_180817_ME_9_CC.nwb", 182, 7.5)],
)
def test_the_quiet_sweeps_of_a_spiking_family_give_the_cell(reference_data, name, mohm, ms):
    fit = read_recording(reference_data / "recordings" / name).fit
    assert (fit.resistance_mohm.value, fit.slowest_ms.value) == pytest.approx((mohm, ms), rel=0.2)
