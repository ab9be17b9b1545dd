"""A solution is measured on its own circuits and calibration, unless others are asked for."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import Request
from dendrotune.storage.workstation import remember

MONDAY, TUESDAY = (
    hashlib.sha256(b"cocolist of " + day).hexdigest() for day in (b"Monday", b"Tuesday")
)
PAIR = dendrotune.Experiment.parse(
    {
        "neuron": {"compartments": 2, "ranges": {"leak_0": [400, 900], "leak_1": [400, 900]}},
        "protocol": {"spikes": 2},
        "target": {"reference": 600, "repeats": 2},
        "search": {"seed": 0, "strategy": "random", "budget": 2, "validations": 0},
    }
)


def solved_on_monday(rig):
    """On circuits 20 to 23. Then the night passes, and the workstation is set to circuit 0."""
    run = dendrotune.run(PAIR, rig.choice(first_circuit=20))
    dendrotune.save(run, "s.json")
    rig.nightly.write_bytes(b"cocolist of Tuesday")
    remember(rig.choice())
    rig.forget()
    return run


def recorded(rig):
    return {circuit for run in rig.events("run") for circuit in run["recorded"]}


@pytest.mark.parametrize("command", ["traces", "measure", "variation --repeats 2"])
def test_its_own_place_is_the_default(rig, cli, command):
    solved_on_monday(rig)
    said = cli(*command.split(), "s.json").stdout
    assert f"circuits 20 to 23, calibration {MONDAY[:12]}" in said and "found on" not in said
    assert recorded(rig) == {20, 23}


def test_yesterdays_neuron_is_judged_under_todays_calibration_on_request(rig, cli):
    solved_on_monday(rig)
    said = cli("validate", "s.json", "--calibration", "nightly", "--repeats", 3).stdout
    assert f"{MONDAY[:12]}, but are measured on" in said and TUESDAY[:12] in said
    assert "Verdict" in said and "Sample     target" not in said
    cli("measure", "s.json", "--first-circuit", 40, "--out", "m.json")
    measured = json.loads(Path("m.json").read_text())
    assert (measured["found_on"]["circuits"][0], measured["backend"]["circuits"][0]) == (20, 40)


def test_a_reference_is_the_answer_only_where_it_was_measured(rig):
    monday = solved_on_monday(rig)
    moved = dendrotune.run(monday.experiment, rig.choice(calibration=MONDAY))
    assert monday.experiment.reference_settings(monday.backend.origin).tolist() == [600] * 3
    assert moved.experiment.reference_settings(moved.backend.origin) is None
    assert any("circuits 20 to 23" in note for note in moved.notes)


def test_unbiased_amplitudes_are_zero_where_no_epsp_arrives(rig, connect):
    backend, settings = connect(rig.choice(), neuron={"compartments": 8}), [1022] * 8 + [60] * 7
    request = Request.of(np.array(settings), [0], spikes=9)
    papers = backend.measure(request)[0, :, 0]
    unbiased = backend.measure(Request(**vars(request) | {"unbiased": True}))[0, :, 0]
    assert papers[4:].min() > 0.5 and abs(unbiased[4:].mean()) < 0.25
    assert unbiased[0] == pytest.approx(papers[0], abs=1.5)
