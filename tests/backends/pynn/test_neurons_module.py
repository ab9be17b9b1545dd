"""neurons.py, imported and run as a user would."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import dendrotune
from dendrotune.errors import InputError
from dendrotune.hardware.wiring import wire
from dendrotune.results import BackendInfo
from dendrotune.storage.scripts import neurons_module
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
    return on_the_stand_in(rig, monkeypatch)


def on_the_stand_in(rig, monkeypatch):
    monkeypatch.setenv("STANDIN_BENCH", str(rig.folder))
    monkeypatch.setattr(pynn.helper, "connection_is_open", False)
    monkeypatch.syspath_prepend(rig.environment["PYTHONPATH"])
    monkeypatch.setitem(sys.modules, "pynn_brainscales", SimpleNamespace(brainscales2=pynn))
    monkeypatch.setitem(sys.modules, "pynn_brainscales.brainscales2", pynn)
    module = ModuleType("neurons")
    exec(Path("neurons.py").read_text(encoding="utf-8"), vars(module))
    return module


def write(runs):
    text = neurons_module(
        runs, {i: "no EPSP appears" for i, x in enumerate(runs) if not x.estimate}
    )
    assert text.startswith('"""Neurons tuned by Dendrotune\n')
    assert not re.search(r"(import|from) dendrotune", text)
    Path("neurons.py").write_text(text, encoding="utf-8")


def printed(compartments=4, **environment):
    command, environment = [sys.executable, "neurons.py"], os.environ | environment
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr
    heights = np.array(re.findall(r"compartment_\d: (\S+)", done.stdout), float)
    return heights.reshape(-1, compartments), done.stdout


def true_peaks(run):
    active = run.placement.active
    return true_traces(run.experiment.neuron, run.estimate.settings, active, active[1:], 7)[0]


def usual_share(neurons, number):
    """The default current into compartment 1, over that of its test input."""
    return neurons.DEFAULT_PA / neurons.NEURONS[number]["test_pa"][1]


def added(neurons, rig, **options):
    pynn.setup(**neurons.setup_arguments(rig.nightly))
    return neurons.add(pynn, **options)


def cells(count):
    return pynn.Population(count, pynn.cells.SpikeSourceArray(spike_times=[0.3]))


@pytest.mark.parametrize("api", ["old", "june", "new"])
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


def record_three_sites(tuned):
    for view in list(tuned[0].recorded.values())[:3]:
        view.record(["v"])


def record_an_own_neuron_too(tuned):
    for view in [*list(tuned[0].recorded.values())[:2], pynn.Population(1, pynn.cells.HXNeuron())]:
        view.record(["v"])


def overfill_the_chip(tuned):
    pynn.Population(512 - 23, pynn.cells.HXNeuron())


@pytest.mark.parametrize("api", ["february", "june", "new"])
@pytest.mark.parametrize("step", [record_three_sites, record_an_own_neuron_too, overfill_the_chip])
def test_a_plain_run_refuses_a_network_that_would_be_split(rig, neurons, api, step):
    rig.configure(api=api)
    tuned = added(neurons, rig)
    pynn.run(0.1)
    pynn.reset()
    refusal = ValueError if api == "february" else RuntimeError
    with pytest.raises(refusal, match=r"at most two|more neuron circuits"):
        step(tuned)
        pynn.run(0.1)
    assert len(rig.events("run")) == 1


@pytest.mark.parametrize("api", ["old", "new"])
def test_tuned_values_reach_neither_other_circuits_nor_another_chip(rig, neurons, api):
    rig.configure(api=api, chip="another")
    with pytest.raises(RuntimeError, match="tuned on simulated-stand-in, but this is another"):
        neurons.setup_arguments(rig.nightly)
    neurons.CHIP = None
    pynn.setup(initial_config=neurons.setup_arguments(rig.nightly)["initial_config"])
    with pytest.raises(RuntimeError, match="wrong circuits"):
        neurons.add(pynn)
        pynn.run(0.1)
    assert not rig.events("run")


def test_neighbours_can_be_recorded_together(rig, wired, neurons):
    neuron = added(neurons, rig)[3]
    neurons.add_inputs(pynn, [neuron])["compartment_1"].set(spike_times=[0.3])
    views = [neuron.recorded[f"compartment_{i}"] for i in (0, 1)]
    for view in views:
        view.record(["v"])
    pynn.run(0.5)
    signals = [x.get_data().segments[-1].irregularlysampledsignals[0].magnitude for x in views]
    heights = [each.max() - each[3000:4000].mean() for each in signals]
    np.testing.assert_allclose(heights, true_peaks(wired[3])[:2, 1], atol=3)


def test_neurons_keep_their_numbers_and_the_missing_are_named(rig, neurons, capsys):
    tuned = added(neurons, rig)
    assert len(tuned) == 2 and [each.number for each in reversed(tuned)] == [3, 0]
    assert [tuned[key].number for key in (0, 3, -1, np.int64(3))] == [0, 3, 3, 3]
    assert [each.number for each in tuned[1:]] == [3]
    assert list(tuned.missing) == [1, 2]
    warned = capsys.readouterr().err
    for number, why in {1: "no solution. Failed: no EPSP", 2: "miss.*unproven=True"}.items():
        assert re.search(f"Neuron {number} is left out.*{why}", warned)
        with pytest.raises(IndexError, match=why):
            tuned[number]
    with pytest.raises(IndexError, match="no neuron 4"):
        tuned[4]
    pynn.end()
    tuned = added(neurons, rig, unproven=True)
    assert (tuned[2].number, list(tuned.missing)) == (2, [1])


def test_weights_are_whole_and_say_where_they_miss(rig, neurons, capsys):
    neuron, name = added(neurons, rig)[0], "compartment_1"
    unit = neuron.pa_per_weight[name]

    def weights(count, pa=None, name=name):
        capsys.readouterr()
        projection = neurons.connect(pynn, cells(count), neuron, name, pa)
        return sorted(projection.weights[:, 0]), capsys.readouterr().err

    assert weights(1, 45.2 * unit) == ([45], "")
    assert weights(7, 45.2 * unit) == ([6] * 4 + [7] * 3, "")
    assert weights(2, 0) == ([0, 0], "")
    each = neurons.DEFAULT_PA / 7 / unit
    assert [sum(weights(n)[0]) for n in (1, 7, 20)] == [round(n * each) for n in (1, 7, 20)]
    assert "weights are whole numbers" in weights(1, 2.4 * unit)[1]
    assert "compartment_3 was not measured" in weights(7, name="compartment_3")[1]
    for pa, complaint in [
        (200 * unit, f"from {unit:.3g} to {126 * unit:.4g} pA.*needs 4 source cells"),
        (0.3 * unit, "less than one unit"),
        (-1, "not negative"),
        (np.nan, "finite"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            weights(2, pa)
    with pytest.raises(KeyError, match="only compartment_0"):
        weights(1, name="soma")
    neurons.DEFAULT_PA = 500 * unit
    found, warning = weights(7)
    assert found == [63] * 7 and "the weights reach no further" in warning


def test_run_as_a_script_it_prints_every_neuron(rig, wired, neurons):
    heights, text = printed(**rig.environment)
    expected = [true_peaks(wired[i])[:, 1] * usual_share(neurons, i) for i in FIRST_CIRCUITS]
    np.testing.assert_allclose(heights, expected, atol=3, rtol=0.01)
    assert "neuron 2: miss" in text


def test_neurons_that_do_not_belong_together_are_refused(simulated, wired):
    for runs, reason in [
        ([simulated[1]], "no neuron has a solution"),
        ([wired[0], simulated[2]], "one chip"),
        ([wired[0], wired[0]], "circuit 301"),
    ]:
        with pytest.raises(InputError, match=reason):
            neurons_module(runs)
