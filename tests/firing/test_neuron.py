"""A neuron that fires in the real NEURON, against our solver and against the textbook."""

import os
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np
import pytest

import dendrotune as dt
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn import neuron
from dendrotune.backends.select import create_backend
from dendrotune.experiment.firing import wanted_values
from dendrotune.features.spikes import coincidence_factor, coincidences
from dendrotune.jobs.spot_checks import ConnectionJob, CrossCheckJob
from dendrotune.objectives.stimuli import ScaledModel, sample_protocols
from dendrotune.protocols import CurrentStep, Protocol
from dendrotune.search.firing.solve import nominal_codes
from tests.firing.rig import textbook
from tests.standin.rig import Rig

NEURON, IDEAL = BackendChoice(name="neuron"), BackendChoice(name="ideal")
FIRING = dt.load_experiment("firing")
STRONG_STEP = FIRING.edited({"target.steps_pa": [900]})
"""Even an unfinished solution fires for it."""
PLATEAU = dt.Experiment.parse(
    {
        "neuron": {"parents": [0, 0]},
        "target": {
            "model": {
                "capacitance_pf": [200, 100, 120],
                "leak_ns": [12, 6, 7],
                "coupling_ns": [9, 12],
                "tau_syn_ms": 4,
                "tau_inh_ms": 9,
                "firing": [
                    {"threshold_mv": -52, "reset_mv": -62, "refractory_ms": 3},
                    {"compartment": 2, "threshold_mv": -48, "reset_mv": -35}
                    | {"refractory_ms": 20, "holdoff_ms": 12},
                ],
            }
        },
    }
)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory, compiler):
    return tmp_path_factory.mktemp("mechanism")


@pytest.fixture(autouse=True)
def compile_once(own_folders, compiled, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(compiled))


def quickly(experiment, backend="ideal", budget=1, **more):
    short = experiment.edited({"search.budget": budget, "search.validations": 0})
    return dt.run(short, backend=backend, seed=1, journal=False, **more)


def nominal(experiment):
    """The codes that give the model on the nominal chip."""
    space, model = experiment.neuron.space, ScaledModel.of(experiment).compartments
    return np.rint(nominal_codes(space, wanted_values(space, model))).astype(int)


def responses(experiment, settings, choice, protocols):
    request = replace(Request.of(np.array(settings), ()), protocols=tuple(protocols))
    with closing(create_backend(experiment, choice)) as backend:
        backend.open(Event())
        return backend.respond(request)[0]


def in_the_textbook(experiment, protocol):
    """The model's voltages in mV and its spikes, on the chip's clock."""
    scale = experiment.scale
    ms = scale.ms_per_us
    events = [
        (t * ms, x.site, x.weight * scale.pa_per_weight) for x in protocol.trains for t in x.times
    ]
    currents = [(a * ms, b * ms, site, x * scale.pa_per_code) for site, a, b, x in protocol.steps]
    voltages, spikes = textbook(experiment, events, currents, protocol.duration * ms, ms / 100)
    return voltages[:, :-1].reshape(len(voltages), -1, 100).mean(-1), [x / ms for x in spikes]


@pytest.mark.parametrize("experiment", [FIRING, PLATEAU], ids=["AdEx", "LIF and plateau"])
def test_neuron_agrees_with_ideal_and_with_the_textbook(experiment):
    experiment = experiment.with_fixed_scale()
    scaled, sites = ScaledModel.of(experiment), tuple(range(experiment.neuron.compartments))
    barrage = Protocol(2000, sites, scaled.barrage((5,), 2000), name="barrage")
    steps = CurrentStep(0, 50.3, 400, scaled.step(700).steps[0].code), CurrentStep(1, 200, 500, -60)
    protocols = (
        barrage,
        Protocol(600, sites, (), steps, name="steps"),
        replace(barrage, name="again"),
    )
    theirs, ours = (
        responses(experiment, nominal(experiment), x, protocols) for x in (NEURON, IDEAL)
    )
    np.testing.assert_array_equal(theirs["again"].voltages, theirs["barrage"].voltages)
    for site in scaled.firing_sites:
        assert len(theirs["barrage"].spikes[0][site]) >= 8
    for protocol in protocols[:2]:
        found, expected = theirs[protocol.name], ours[protocol.name]
        mv, spikes = in_the_textbook(experiment, protocol)
        assert len(found.spikes[0][0]) >= 5
        for site in sites:
            times = found.spikes[0][site]
            np.testing.assert_allclose(times, expected.spikes[0][site], atol=0.5)
            assert np.median(abs(found.voltages - expected.voltages)[0, site]) < 0.5
            # The codes are whole numbers, so the neuron is not exactly the model.
            assert abs(len(times) - len(spikes[site])) <= max(1, 0.05 * len(times))
            assert coincidences(times, spikes[site], 2) >= 0.8 * len(spikes[site])
            in_mv = experiment.scale.to_mv(found.voltages[0, site])
            assert np.median(abs(in_mv - mv[site])) < 0.3


def test_a_model_tuned_in_neuron_fires_like_the_model():
    run = quickly(FIRING, "neuron", budget=8)
    scaled = ScaledModel.of(run.experiment)
    unseen = [Protocol(5000, (0,), scaled.barrage((x,), 5000), name=str(x)) for x in (77, 78, 79)]
    played, factors = responses(run.experiment, run.estimate.settings, NEURON, unseen), []
    for each in unseen:
        found, wanted = played[each.name].spikes[0][0], in_the_textbook(run.experiment, each)[1][0]
        assert len(wanted) > 50 and abs(len(found) - len(wanted)) <= 0.08 * len(wanted)
        factors.append(coincidence_factor(found, wanted, 2 / scaled.scale.ms_per_us, 4900))
    assert np.median(factors) >= 0.85 and min(factors) >= 0.7


@pytest.fixture(scope="module")
def solution():
    return quickly(STRONG_STEP, "virtual", budget=5, chip=2)


def test_check_confirms_a_virtual_chips_solution(solution, cli):
    dt.save(solution, "solution.json")
    assert re.search(
        r"NEURON agrees with Virtual chip 2.* \d\d+ spikes", cli("check", "solution.json").stdout
    )


@pytest.mark.parametrize("name", ["adaptation_b", "inhibition_gain"])
def test_check_notices_a_wrong_value(solution, monkeypatch, name):
    true = neuron.firing_values

    def wrong(*arguments):
        values = true(*arguments)
        return values | {name: [1.1 * x for x in values[name]]}

    monkeypatch.setattr(neuron, "firing_values", wrong)
    check = CrossCheckJob(solution, NEURON).result()
    assert not check.passed and "DISAGREES" in check.summary


@pytest.mark.parametrize("choice", [NEURON, IDEAL], ids=["neuron", "ideal"])
def test_the_connection_test_plays_a_step(choice):
    summary = ConnectionJob(FIRING, choice).result().summary
    counts = re.search(r"soma for 600 pA is (\d+) and the model's (\d+)", summary).groups()
    wanted = len(textbook(FIRING, currents=[(0, FIRING.target.step_ms, 0, 600)])[1][0])
    assert all(abs(int(count) - wanted) <= 1 for count in counts)


def test_the_exported_script_gives_the_solutions_spikes(solution):
    name = "\"\"\"\nraise SystemExit(9) # ''' $cell \\ λ"
    dt.save(replace(solution, experiment=solution.experiment.edited({"name": name})), "tuned.py")
    assert_script_fires_as_on(BackendChoice(chip=2), solution)


def test_the_chips_script_gives_the_solutions_spikes_on_the_stand_in(tmp_path):
    rig = Rig(tmp_path / "rig")
    solution = quickly(STRONG_STEP, rig.choice(first_circuit=20), budget=4)
    dt.save(solution, "tuned.py")
    for api in "new", "old":
        rig.configure(api=api)
        assert_script_fires_as_on(
            rig.choice(first_circuit=20), solution, rig.nightly, **rig.environment
        )


def assert_script_fires_as_on(choice, solution, *arguments, **environment):
    assert not re.search(r"(import|from) dendrotune", Path("tuned.py").read_text())
    command = [sys.executable, "tuned.py", *arguments]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr
    printed = dict(re.findall(r"(a barrage|\d+ pA), soma: \d+ spikes .* in ms: (.*)", done.stdout))
    protocols = sample_protocols(solution.experiment)
    on_chip = responses(solution.experiment, solution.estimate.settings, choice, protocols)
    assert list(printed) == list(on_chip)
    for name, response in on_chip.items():
        found = np.array(printed[name].split(), float) / solution.experiment.scale.ms_per_us
        (noisy, _) = response.spikes[0]
        assert len(noisy) > 1 and abs(len(found) - len(noisy)) <= max(1, 0.1 * len(noisy))
        assert coincidences(found, noisy, 2 if name == "a barrage" else 15) >= 0.75 * len(noisy)


NETWORK = """
from tuned import *
sim = load_neuron()
sim.setup(min_delay=1.0)
first, second = cells = [add_firing_neuron(sim, PARENTS) for _ in range(2)]
for each in cells:
    tune_firing(sim, each, VALUES)
    each.record(["spikes", "v"])

def project(source, target, weight, receptor):
    synapse = sim.StaticSynapse(weight=weight, delay=1.0)
    sim.Projection(source, target, sim.AllToAllConnector(), synapse, receptor_type=receptor)

project(sim.Population(1, sim.SpikeSourceArray(spike_times=[300.0])), first[2:], 600, "excitatory")
project(first[2:], second[:1], 600, "excitatory")
project(first[2:], second[1:2], -600, "inhibitory")
sim.run(400.0)
sender, receiver = (each.get_data().segments[0] for each in cells)
assert 301 < sender.spiketrains[2][0] < 310
assert 1 < receiver.spiketrains[0][0] - sender.spiketrains[2][0] < 10
assert receiver.analogsignals[0].magnitude[:, 1].min() < VALUES["rest"][1] - 50
"""


def test_its_compartments_project_onto_each_other_through_pynn():
    dt.save(quickly(PLATEAU), "tuned.py")
    done = subprocess.run([sys.executable, "-c", NETWORK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
