"""neurons.py, imported and run as a user would."""

import os
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.chip.wiring import wire
from dendrotune.errors import InputError
from dendrotune.files.neurons_module import neurons_module
from dendrotune.results import BackendInfo
from tests.backends.pynn.test_script import FIVE_KINDS, NAME
from tests.standin.pynn_brainscales import brainscales2 as pynn
from tests.standin.rig import true_traces

FIRST_CIRCUITS = {0: 301, 2: 4, 3: 140}
ON_CHIP = BackendInfo("bss2", simulated=False, chip="simulated-stand-in")


@pytest.fixture(scope="module")
def simulated():
    """The second has no solution, and the third is no proven match."""
    experiment = FIVE_KINDS.edited({"search.validations": 2})
    runs = [dendrotune.run(experiment, chip=2, seed=seed, journal=False) for seed in range(4)]
    for i, verdict in {0: "match", 2: "miss", 3: "match"}.items():
        validation = replace(runs[i].validation, verdict=verdict, tolerance=1.0, summary=verdict)
        runs[i] = replace(runs[i], validation=validation)
    runs[1] = replace(runs[1], generations=())
    return runs


@pytest.fixture
def wired(simulated):
    space = FIVE_KINDS.neuron.space
    return [
        replace(run, backend=ON_CHIP, placement=wire(space, FIRST_CIRCUITS.get(i, 0)))
        for i, run in enumerate(simulated)
    ]


@pytest.fixture
def neurons(rig, wired, monkeypatch):
    write(wired)
    module = SimpleNamespace(**runpy.run_path("neurons.py"))
    monkeypatch.setenv("STANDIN_BENCH", str(rig.folder))
    monkeypatch.setattr(pynn.helper, "connection_is_open", False)
    monkeypatch.setitem(sys.modules, "pynn_brainscales", SimpleNamespace(brainscales2=pynn))
    monkeypatch.setitem(sys.modules, "pynn_brainscales.brainscales2", pynn)
    return module


def write(runs):
    text = neurons_module(runs)
    assert text.startswith('"""Neurons tuned by Dendrotune\n')
    assert not re.search(r"(import|from) dendrotune", text)
    Path("neurons.py").write_text(text, encoding="utf-8")


def printed(**environment):
    command, environment = [sys.executable, "neurons.py"], os.environ | environment
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr
    heights = np.array(re.findall(r"compartment_\d: (\S+)", done.stdout), float)
    return heights.reshape(-1, 4), done.stdout


def true_peaks(run):
    active = run.placement.active
    return true_traces(run.experiment.neuron, run.estimate.settings, active, active[1:], 7)[0]


@pytest.mark.parametrize("api", ["old", "new"])
def test_a_users_projection_gives_the_tuned_epsp(rig, wired, neurons, api):
    rig.configure(api=api)
    pynn.setup(**neurons.setup_arguments(rig.nightly))
    source = pynn.Population(neurons.SOURCES, pynn.cells.SpikeSourceArray(spike_times=[0.3]))
    tuned = neurons.add(pynn)
    assert [(each.number, each.verdict) for each in tuned] == [(0, "match"), (3, "match")]
    own, name = pynn.Population(512 - 24, pynn.cells.HXNeuron()), "compartment_1"
    assert not {*own.numbers} & {x for i in FIRST_CIRCUITS for x in wired[i].placement.circuits}
    for neuron in tuned:
        synapse = pynn.standardmodels.synapses.StaticSynapse(weight=neuron.weights[name])
        pynn.Projection(source, neuron.compartments[name], pynn.AllToAllConnector(), synapse)
    for neuron in tuned:
        target = neuron.compartments[name]
        target.record(["v"])
        pynn.run(0.5)
        (signal,) = target.get_data(clear=True).segments[-1].irregularlysampledsignals
        height = signal.magnitude.max() - signal.magnitude[6000:8000].mean()
        assert height == pytest.approx(true_peaks(wired[neuron.number])[1, 1], abs=3)
        target.record(None)
        pynn.reset()
    with pytest.raises(RuntimeError, match="before any other neurons"):
        neurons.add(pynn)
    assert (neurons.NAME, neurons.SIMULATED) == (NAME, False)


def test_run_as_a_script_it_prints_every_neuron(rig, wired):
    write(wired)
    heights, text = printed(**rig.environment)
    np.testing.assert_allclose(
        heights, [true_peaks(wired[i])[:, 1] for i in FIRST_CIRCUITS], atol=3
    )
    assert "neuron 2: miss" in text


@pytest.mark.usefixtures("compiler")
def test_simulated_neurons_run_on_neuron(simulated):
    write(simulated)
    chip = create_backend(simulated[0].experiment, BackendChoice(chip=2))
    settings = np.array([simulated[i].estimate.settings for i in FIRST_CIRCUITS])
    heights, text = printed()
    np.testing.assert_allclose(heights, chip.noise_free(settings, [1])[..., 0], rtol=0.01)
    assert text.count("ADC steps (simulated)") == 12


def test_neurons_that_do_not_belong_together_are_refused(simulated, wired):
    for runs, reason in [
        ([simulated[1]], "no neuron has a solution"),
        ([wired[0], simulated[2]], "one chip"),
        ([wired[0], wired[0]], "circuit 301"),
    ]:
        with pytest.raises(InputError, match=reason):
            neurons_module(runs)
