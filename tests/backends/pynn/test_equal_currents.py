"""Tuned copies, driven through neurons.py, against the user's model as SciPy solves it."""

import json
import os

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import dendrotune
from dendrotune.backends.mismatch import Mismatch
from dendrotune.backends.pynn.neuron import cable_behind
from tests.backends.pynn.test_neurons_module import on_the_stand_in, printed, write
from tests.standin.pynn_brainscales import brainscales2 as pynn

IN_NEURON = """
import json
import numpy as np
import neurons

pynn = neurons.simulator()
pynn.setup(**neurons.setup_arguments())
tuned = neurons.add(pynn, unproven=True)
names, turns = list(tuned[0].compartments), 1 + 200.0 * np.arange(13)
lone = 0.8 * tuned[0].test_pa[names[0]] / neurons.SOURCES
inputs = [(name, neurons.SOURCES, None) for name in names]
inputs += [(names[0], size, lone) for size in (1, neurons.SOURCES)]
for turn, (name, size, pa) in zip(turns, inputs):
    source = pynn.Population(size, neurons.spike_source(pynn, [turn]))
    for neuron in tuned:
        neurons.connect(pynn, source, neuron, name, pa)
for turn, source in zip(turns[7:], neurons.add_inputs(pynn, tuned).values()):
    source.set(spike_times=[turn])
cell = tuned[0].compartments[names[0]]
flood = pynn.Population(1, neurons.spike_source(pynn, [turns[12]]))
neurons.project(pynn, flood, cell, "syn0", 1e6)
target = pynn.Population(1, pynn.IF_curr_exp())
pynn.Projection(cell, target, pynn.AllToAllConnector(), pynn.StaticSynapse(weight=1.0))
target.record("v")
pynn.run(turns[12] + 199)
voltages = np.array([neurons.voltages(each.recorded[names[0]]) for each in tuned])[..., :-1, 0]
print(json.dumps({
    "peaks": voltages.reshape(len(tuned), 5, 13, -1).max(axis=-1).tolist(),
    "target": np.ptp(target.get_data().segments[0].analogsignals[0].magnitude),
    "scale": [neurons.MV_PER_STEP, neurons.DEFAULT_PA, lone],
}))
"""


def mv_per_pa(experiment):
    """The model's peaks, as (compartment, input)."""
    model, n = experiment.target.basis, experiment.neuron.compartments
    conductances = np.diag(model.leak_ns)
    for link, g in zip(experiment.neuron.tree.links, model.coupling_ns, strict=True):
        conductances[np.ix_(link, link)] += [[g, -g], [-g, g]]

    def slope(ms, mv):
        pa = np.eye(n) * np.exp(-ms / np.array(model.tau_syn_ms)) - conductances @ mv.reshape(n, n)
        return (pa / np.array(model.capacitance_pf)[:, None]).ravel()

    times = np.linspace(0, experiment.speed_up / 10, 2000)
    solved = solve_ivp(slope, times[[0, -1]], np.zeros(n * n), "LSODA", times, rtol=1e-6, atol=1e-9)
    peaks = solved.y.max(axis=1).reshape(n, n)
    if model.cell:  # A reduction's synapses are as strong as the cell's own peaks need.
        peaks *= np.max(model.cell.traces_mv, axis=2).diagonal() / 1000 / peaks.diagonal()
    return peaks


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("preset", ["traces", "cell"])
def test_in_neuron_equal_currents_give_the_models_epsps(python, preset):
    done = dendrotune.replicate(dendrotune.load_experiment(preset), 2, chip=3, seed=2, out="tuned")
    write(done.runs)
    finished = python("-c", IN_NEURON, env=os.environ)
    assert finished.returncode == 0, finished.stderr
    found = json.loads(finished.stdout.splitlines()[-1])
    steps, (mv_per_step, default_pa, lone_pa) = np.array(found["peaks"]), found["scale"]
    wanted, soma = mv_per_pa(done.experiment), steps[:, 0, :5] * mv_per_step
    np.testing.assert_allclose(soma / (default_pa * wanted[0]), 1, atol=0.05)
    np.testing.assert_allclose(soma / soma[:, :1] / (wanted[0] / wanted[0, 0]), 1, atol=0.04)
    np.testing.assert_allclose(soma / soma.mean(axis=0), 1, atol=0.05)
    np.testing.assert_allclose(steps[:, 0, 5:7] * mv_per_step, lone_pa * wanted[0, 0], rtol=0.05)

    for run, tested in zip(done.runs, steps[..., 7:12], strict=True):
        read = cable_behind(run).noise_free(np.array([run.estimate.settings]), range(5))[0]
        gains = Mismatch(3).readout_gains(run.placement.active)
        np.testing.assert_allclose(tested, read / gains[:, None], rtol=0.005, atol=0.05)

    assert steps[0, 0, 12] > 1e5 and found["target"] == 0, "a passive neuron has spiked"

    if preset == "traces":
        np.testing.assert_allclose(printed(5)[0], steps[..., 0], rtol=0.002)


def test_on_the_stand_in_equal_currents_give_the_models_epsps(rig, monkeypatch):
    experiment = dendrotune.load_experiment("traces").edited({"protocol.spikes": 2})
    write([dendrotune.run(experiment, rig.choice(), seed=2, journal=False)])
    neurons = on_the_stand_in(rig, monkeypatch)
    pynn.setup(**neurons.setup_arguments(rig.nightly))
    tuned = neurons.add(pynn, unproven=True)
    sources = neurons.add_inputs(pynn, tuned, pa=neurons.DEFAULT_PA).values()
    for turn, source in enumerate(sources, start=1):
        source.set(spike_times=[0.3 * turn])
    (view := tuned[0].recorded["compartment_0"]).record(["v"])
    pynn.run(1.8)
    (signal,) = view.get_data().segments[-1].irregularlysampledsignals
    rest, *epsps = np.array_split(np.convolve(signal.magnitude[:, 0], np.ones(20) / 20, "same"), 6)
    soma = (np.array([each.max() for each in epsps]) - rest[6000:8000].mean()) * neurons.MV_PER_STEP
    np.testing.assert_allclose(soma, neurons.DEFAULT_PA * mv_per_pa(experiment)[0], rtol=0.04)
