"""Neurons that fire in a user's network, in NEURON and on the stand-in for BrainScaleS-2."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune.errors import InputError
from dendrotune.hardware.wiring import wire
from dendrotune.neuron.inputs import calibrated
from dendrotune.protocols import Protocol, SpikeTrain
from dendrotune.storage.scripts import neurons_module
from tests.backends.pynn.test_neurons_module import ON_CHIP, added, on_the_stand_in, pynn
from tests.firing.network import SCRIPT, guides_network, textbook_network, textbook_psp
from tests.firing.solutions import nominal_solution
from tests.standin.pynn_brainscales.brainscales2.firing import physical
from tests.standin.rig import Rig

SHORT = SCRIPT.replace("4000", "1000").replace("160", "40")
PLATEAU = {"compartment": 1, "threshold_mv": -45, "reset_mv": -20, "refractory_ms": 40}
GAINS = {"excitation": (150, 600), "inhibition": (400, 460)}
"""The codes of a gain and of an exponent."""


def with_plateau():
    preset = dendrotune.load_experiment("firing")
    data = preset.model_dump(exclude_unset=True)
    data["target"]["model"]["firing"] += (PLATEAU | {"holdoff_ms": 30},)
    return dendrotune.Experiment.parse(data).edited({"target.speed_up": 1300})


def wired(run, first_circuit, **codes):
    space = run.experiment.neuron.space
    settings = [
        codes.get(x.name, y) for x, y in zip(space.parameters, run.estimate.settings, strict=True)
    ]
    estimate = replace(run.estimate, settings=tuple(settings))
    generations = (replace(run.generations[0], estimate=estimate),)
    placement = wire(space, first_circuit)
    return replace(run, backend=ON_CHIP, placement=placement, generations=generations)


@pytest.fixture(scope="module")
def runs():
    """On the chip. The second has a plateau, and the third has synapses far from the nominal."""
    plain, codes = nominal_solution(), {}
    for part, (gain, exponent) in GAINS.items():
        codes |= {f"{part}_gain_1": gain, f"{part}_exponent_1": exponent}
    others = [wired(plain, first) for first in (140, 260, 400)]
    plateau = wired(nominal_solution(with_plateau()), 21)
    return [wired(plain, 300), plateau, wired(plain, 4, **codes), *others]


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "rig")


@pytest.fixture(scope="module")
def source(runs):
    return neurons_module(runs)


@pytest.fixture
def neurons(rig, source, monkeypatch):
    Path("neurons.py").write_text(source, encoding="utf-8")
    return on_the_stand_in(rig, monkeypatch)


def test_the_guides_network_fires_in_neuron_like_the_textbooks():
    """Inputs 0.2 % stronger would move many of the later spikes, so only the early ones count."""
    run = nominal_solution()
    trains, asked, spikes, voltages = guides_network([run] * 6, script=SHORT)
    assert len(asked) == 6 * 12 + 4 * 5 + 2 * 4
    wanted_mv, wanted = textbook_network(run.experiment, trains, asked, 1000)
    for number, own in enumerate(wanted):
        assert len(own) > 10 and abs(len(spikes[number]["soma"]) - len(own)) <= 2
        assert spikes[number]["soma"][0] == pytest.approx(own[0], abs=1)
    for (times, found), own in zip(voltages, (wanted_mv[0, 0], wanted_mv[5, 1]), strict=True):
        errors = found - np.interp(times, 0.02 * np.arange(len(own)), own)
        assert times[-1] == pytest.approx(1000, abs=0.1)
        assert np.percentile(np.abs(errors[times < 50]), 90) < 0.5


@pytest.mark.parametrize("api", ["old", "new"])
def test_the_guides_network_runs_on_the_stand_in(rig, runs, api):
    """It is run twice. The second time, a further projection makes the plateau silence neuron 0."""
    rig.configure(api=api)
    again = """
silence = dict(pa=-2500, origin="dendrite")
assert len(found.spikes_ms[0]["soma"]) > 5
for _ in range(8):
    neurons.project(pynn, [tuned[1]], [tuned[0]], "dendrite", others, **silence)
neurons.project(pynn, noise, [tuned[1]], "dendrite", some, pa=600)
found = neurons.run(pynn, tuned, 1000, [(tuned[0], "dendrite"), (tuned[1], "dendrite")])
"""
    *_, spikes, (inhibited, plateau) = guides_network(runs, script=SHORT + again, **rig.environment)
    onsets = spikes[1]["dendrite"][:-1]
    assert len(onsets) > 5 and np.diff(onsets).min() == pytest.approx(70, abs=2)
    held = np.array([np.interp(onsets + after, *plateau) for after in (5, 20, 38)])
    assert np.ptp(held) < 5 and held.mean() == pytest.approx(-20, abs=12)
    assert (np.interp(onsets + 5, *inhibited) < -85).all()
    assert [len(each["listening"]) > 0 for each in rig.events("run")] == [True, True]


def test_every_neuron_has_its_values_on_its_circuits_and_one_pair_of_clocks(rig, runs, neurons):
    added(neurons, rig, unproven=True)
    pynn.run(None, pynn.RunCommand.PREPARE)
    state = pynn.simulator.state
    for run in runs:
        space, settings = run.experiment.neuron.space, run.estimate.settings
        for circuit, own in zip(
            run.placement.circuits, run.placement.configuration(space, settings), strict=True
        ):
            uncounted = {x: y for x, y in own.items() if not x.startswith("refractory")}
            assert uncounted.items() <= state.config[circuit].items()
        for each in run.experiment.target.model.firing:
            circuit = run.placement.active[each.compartment]
            found = physical(circuit, state.config[circuit], state.halves[circuit % 256 // 128])
            assert 1.3 * found["reset_us"] == pytest.approx(each.refractory_ms, abs=0.1, rel=0.03)


def test_neurons_that_are_left_out_never_fire(rig, runs, neurons):
    neurons.NEURONS[2]["is_proven_match"] = True
    assert [each.number for each in added(neurons, rig)] == [2]
    armed = [x for x, values in pynn.simulator.state.config.items() if values["threshold_enable"]]
    assert armed == runs[2].placement.active[:1]


@pytest.mark.parametrize("mv", [9, -30])
def test_a_strength_gets_the_weight_that_the_tuning_would_play(rig, runs, neurons, mv):
    tuned, experiment = added(neurons, rig, unproven=True), runs[2].experiment
    pa = abs(mv / textbook_psp(experiment, 1, np.sign(mv))) * np.sign(mv)
    train = SpikeTrain(1, tuple(range(100)), pa / experiment.scale.pa_per_weight)
    space, settings = experiment.neuron.space, np.array(runs[2].estimate.settings)
    played = calibrated(Protocol(100, (), (train,)), space, settings, 504).trains
    weight = sum(each.weight * len(each.times) for each in played) / 100
    assert abs(weight / train.weight - 1) > 0.2

    connector = pynn.AllToAllConnector(allow_self_connections=False)
    made = neurons.project(pynn, tuned, tuned[2], "dendrite", connector, mv=mv)
    assert [each.source for each in made] == [0, 1, 3, 4, 5]
    assert np.mean([each.pa for each in made]) == pytest.approx(pa, rel=0.01)
    projections = pynn.simulator.state.projections
    assert len(projections) == np.ceil(abs(weight) / 63)
    column = sum(x.weights[:, x.numbers.index(runs[2].placement.active[1])] for x in projections)
    assert column[column != 0] == pytest.approx([weight] * 5, abs=1 + abs(weight) / 200)


def test_lists_and_arrays_keep_the_users_order(rig, runs, neurons):
    tuned = added(neurons, rig, unproven=True)
    sources, targets = [tuned[5], tuned[0]], [tuned[4], tuned[3]]
    connector = pynn.FromListConnector([(0, 1), (1, 0)])
    neurons.project(pynn, sources, targets, "soma", connector, pa=[[0, 100], [-200, 0]])
    made = {
        (x.source.numbers[i], x.numbers[j]): x.weights[i, j]
        for x in pynn.simulator.state.projections
        for i, j in np.argwhere(x.weights)
    }
    unit = runs[0].experiment.scale.pa_per_weight
    assert made == {(400, 140): round(100 / unit), (300, 260): round(-200 / unit)}


@pytest.mark.parametrize(
    ("connector", "options", "said"),
    [
        (
            "AllToAllConnector()",
            {"pa": 5000},
            "soma of neuron 0 from 5.57 to 2808 pA.*out of reach",
        ),
        ("AllToAllConnector()", {"mv": -0.01}, "out of reach"),
        ("AllToAllConnector()", {"pa": 1, "mv": 1}, "either as pa or as mv"),
        ("AllToAllConnector()", {"pa": [1, 2]}, r"shape \(6, 6\)"),
        ("AllToAllConnector()", {"pa": 50, "origin": "dendrite"}, "neuron 0 sends no spikes"),
        ("FixedNumberPreConnector(33)", {"pa": 2800}, "264 synapses, and the chip has 256"),
        ("FromListConnector([(0, 1, 5.0, 2.0)])", {"pa": 50}, "the chip has no delays"),
        ("DistanceDependentProbabilityConnector('d < 2')", {"pa": 50}, "needs positions"),
    ],
)
def test_what_the_chip_cannot_connect_is_refused_whole(rig, neurons, connector, options, said):
    tuned = added(neurons, rig, unproven=True)
    with pytest.raises(ValueError, match=said):
        neurons.project(pynn, tuned, tuned, "soma", eval(f"pynn.{connector}"), **options)
    assert not pynn.simulator.state.projections


def test_a_third_voltage_is_refused(rig, neurons):
    tuned = added(neurons, rig, unproven=True)
    with pytest.raises(ValueError, match="at most two voltages"):
        neurons.run(pynn, tuned, 10, [(each, "soma") for each in tuned[:3]])


def test_neurons_of_two_speeds_make_no_network():
    slow = dendrotune.load_experiment("firing").edited({"target.speed_up": 500})
    with pytest.raises(InputError, match="speed-ups from 500 to 1300"):
        neurons_module([nominal_solution(), nominal_solution(slow)])
