"""Exported scripts, run as a user would run them."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.select import create_backend
from dendrotune.neuron.kinds import KINDS
from tests.standin.rig import synaptic_weights, true_amplitudes, true_traces

NAME = "\"\"\"\nraise SystemExit(9) # ''' $cell \\ λ"
EXPERIMENT = dendrotune.Experiment.parse(
    {
        "name": NAME,
        "neuron": {"parents": [0, 1, 1], "input_site": 1, "genes": "individual"},
        "protocol": {"spikes": 1, "sources": 7, "weight": 45},
        "search": {"strategy": "ga", "population": 4, "elites": 1, "budget": 4, "validations": 0},
    }
)


FIVE_KINDS = EXPERIMENT.edited(
    {
        "neuron.tune": list(KINDS),
        "neuron.leak_mode": "auto",
        "neuron.coupling_mode": "auto",
        "neuron.modes": {"leak_2": "normal", "coupling_3": "multiplication"},
        "search.start": [[600] * 7 + [100] * 8 + [30] * 4],
        "neuron.ranges": {"capacitance_1": [70, 126], "synapse_1": [50, 200], "weight_1": [20, 40]}
        | {f"leak_{i}": [400, 1022] for i in range(4)},
    }
)


def run_script(*arguments, **environment):
    assert not re.search(r"(import|from) dendrotune", Path("tuned.py").read_text())
    command = [sys.executable, "tuned.py", *arguments]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr
    return [float(x) for x in re.findall(r"compartment \d: (\S+)", done.stdout)], done.stderr


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("experiment", [EXPERIMENT, FIVE_KINDS], ids=["two kinds", "five kinds"])
def test_a_simulated_solution_runs_on_neuron(experiment):
    run = dendrotune.run(experiment, chip=2, seed=1, journal=False)
    dendrotune.save(run, "tuned.py")
    chip = create_backend(run.experiment, BackendChoice(chip=2))
    expected = chip.noise_free(np.array([run.estimate.settings]), [1])[0, :, 0]
    np.testing.assert_allclose(run_script()[0], expected, rtol=0.01)
    assert runpy.run_path("tuned.py")["NAME"] == NAME


def test_five_kinds_and_a_mode_for_each_dac_reach_the_chips_script(rig):
    run = dendrotune.run(FIVE_KINDS, rig.choice(first_circuit=21), seed=1, journal=False)
    dendrotune.save(run, "tuned.py")
    neuron, active = run.experiment.neuron, [21, 23, 25, 27]
    assert neuron.modes["leak_2"] == "normal"
    peaks, _ = true_traces(neuron, run.estimate.settings, active, active[1:], sources=7)
    np.testing.assert_allclose(run_script(rig.nightly, **rig.environment)[0], peaks[:, 1], atol=3)


def test_a_chips_solution_runs_on_all_apis_with_the_synapses_of_the_search(rig, connect):
    run = dendrotune.run(EXPERIMENT, rig.choice(first_circuit=20), seed=1, journal=False)
    dendrotune.save(run, "tuned.py")
    active = [20, 22, 24, 26]
    settings, weights = np.array(run.estimate.settings), synaptic_weights(active, 7, 45)
    expected = true_amplitudes(EXPERIMENT.neuron, settings, active, active[1:], weights)[:, 1]
    np.testing.assert_allclose(np.array(run.estimate.amplitudes)[:, 0], expected, atol=3)
    later = connect(rig.choice(first_circuit=20), **EXPERIMENT.model_dump())
    measured = later.measure(Request.of(settings, [3, 1], spikes=1))[0, :, 1]
    np.testing.assert_allclose(measured, expected, atol=4)
    heights, warnings = run_script(rig.nightly, **rig.environment)
    np.testing.assert_allclose(heights, expected, atol=3)
    assert not warnings

    rig.configure(api="june")
    np.testing.assert_allclose(run_script(rig.nightly, **rig.environment)[0], expected, atol=3)

    rig.configure(api="old", chip="another")
    heights, warnings = run_script(**rig.environment)
    np.testing.assert_allclose(heights, expected, atol=3)
    assert "tuned on simulated-stand-in, but this is another" in warnings
    assert run.backend.calibration in warnings
