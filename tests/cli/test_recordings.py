import json

import pytest

from dendrotune import load_experiment
from tests.files.test_recordings import RATIO, abf, step, table, with_spike


def test_inspect_describes_a_recording_and_saves_its_experiment(cli, tmp_path):
    path, out = abf(tmp_path, step(50), with_spike(step(50)), step(5)), tmp_path / "cell.toml"
    marks = "--pulse", "40:160:50", "--drop-sweeps", "3", "--distance", "0", "--distance", "168"
    done = cli("inspect", path, *marks, "--out", out)
    facts = json.loads(done.stdout)
    assert [(x["name"], x["unit"]) for x in facts["channels"]] == [
        ("soma", "mV"),
        ("dendrite", "mV"),
    ]
    assert facts["left_out"] == {"2": "spikes", "3": "dropped"}
    assert facts["model"]["coupling_ns"] == pytest.approx([12], rel=0.04)
    assert "capacitance_pf" in out.read_text()
    assert load_experiment(out).neuron.distances_um == (0, 168)
    assert "--channel: there is no" in cli("inspect", path, "--channel", "x", status=2).stderr


def test_a_missing_unit_is_answered_apart_from_the_units_of_the_result(cli, tmp_path):
    path = table(tmp_path, step(50))
    path.write_text(path.read_text().replace(" (mV)", ""))
    done = cli("run", "traces", "--target", path, "--unit", "mV", "--units", "cell", "--seed", "1")
    assert "in nS" in done.stdout


def test_a_table_of_steps_is_a_recording_on_request_and_the_summary_has_its_ratio(cli, tmp_path):
    typed = "run", "traces", "--target", table(tmp_path, step(50)), "--seed", "1"
    assert "add --recording" in cli(*typed, status=2).stderr
    done = cli(*typed, "--recording")
    assert "found in the voltage" in done.stderr
    line = next(x for x in done.stdout.splitlines() if x.startswith("Steady state"))
    assert float(line.split()[3]) == pytest.approx(RATIO, rel=0.03)
