import json
from pathlib import Path

import pytest
from pytest import approx

from dendrotune.api import load
from tests.files.test_tables_traces import CELL, FEATURES


def test_inspect_prints_amplitudes_as_json(cli):
    Path("t.csv").write_text("Cell 3\n;in 0;in 1\nsoma;147,5;\ntuft;60;130\n")
    facts = json.loads(cli("inspect", "t.csv").stdout)
    assert (facts["kind"], facts["amplitudes"]) == ("amplitudes", [[147.5, None], [60, 130]])


def test_inspect_needs_to_be_told_the_kind_of_value(cli):
    Path("t.csv").write_text("0,1\n100,0.5\n200,0.25\n")
    assert "--values" in cli("inspect", "t.csv", status=2).stderr
    facts = json.loads(cli("inspect", "t.csv", "--values", "ratio").stdout)
    assert (facts["kind"], facts["length_constant_um"]) == ("distances", approx(144.2695))


def test_run_matches_the_shape_of_a_table_in_millivolts(cli):
    Path("t.csv").write_text("amplitude (mV)\n4\n2\n1.25\n")
    run = ("run", "amplitudes", "--target", "t.csv", "--seed", 1, "--out", "s.json")
    assert "--shape-only" in cli(*run, status=2).stderr
    assert not Path("s.json").exists()
    assert "3 compartments in mV" in cli(*run, "--shape-only").stderr
    solution = json.loads(Path("s.json").read_text())
    heights = [row[0] for row in solution["validation"]["amplitudes"]]
    assert [4 * height / heights[0] for height in heights] == approx([4, 2, 1.25], abs=0.1)


def test_run_tunes_a_chain_to_logarithms_of_ratios_without_a_header(cli):
    Path("t.csv").write_text("".join(f"{x},{x / 280}\n" for x in range(45, 540, 70)))
    table = ("--target", "t.csv", "--values", "log-ratio")
    cli("run", "length", *table, "--um-per-compartment", "132,5", "--seed", 1, "--out", "s.json")
    solution = json.loads(Path("s.json").read_text())
    assert 132.5 * solution["validation"]["length_constant"] == approx(280, rel=0.03)
    assert solution["experiment"]["target"]["fit"] == "rising-ratio"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("t.csv",), "this is a table, not an experiment"),
        (("length", "--values", "ratio"), "name it with --target"),
        (("berger", "--um-per-compartment", "1,000"), "write 1000 or 1,0000"),
        (("berger", "--um-per-compartment", "5"), "um_per_compartment: must be at least"),
    ],
)
def test_a_bad_option_is_named(cli, arguments, message):
    Path("t.csv").write_text("9\n4")
    assert message in cli("run", *arguments, status=2).stderr


def test_traces_are_inspected_and_tuned_to(cli):
    Path("t.csv").write_text(CELL)
    assert json.loads(cli("inspect", "t.csv").stdout)["kind"] == "traces"
    search = ("--strategy", "cma-es", "--budget", 30, "--out", "s.json")
    said = cli("run", "length", "--target", "t.csv", "--speed-up", 1500, *search).stderr
    assert "The objective is traces" in said and "The speed-up is 1500." in said
    assert "already binned" in cli("run", "s.json", "--speed-up", 900, status=2).stderr


def test_features_can_be_left_out(cli):
    Path("t.csv").write_text(FEATURES, encoding="utf-8")
    search = ("--strategy", "cma-es", "--budget", 30, "--um-per-compartment", 100)
    cli("run", "length", "--target", "t.csv", *search, "--no-features", "--out", "s.json")
    assert "rise_time" in cli("inspect", "t.csv").stdout
    assert load("s.json").experiment.target.features == ()
