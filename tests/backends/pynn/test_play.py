"""Protocols on NEURON and on the stand-in, against SciPy's integration of the cable."""

import re
from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import dendrotune
from dendrotune.backends.base import BackendChoice, Request, Trial
from dendrotune.backends.pynn.process import ChildFailed
from dendrotune.backends.select import create_backend
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.hardware.stimuli import Stimuli
from dendrotune.hardware.wiring import wire
from dendrotune.neuron.kinds import KINDS
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain
from tests.standin.pynn_brainscales.brainscales2 import circuits, synapses

TRIAL = Trial(0, 0, 0)
SHAPE = {"parents": [0, 0], "tune": list(KINDS)}
STIMULI = {
    "paired": {"trains": (SpikeTrain(1, (10.0,), 315), SpikeTrain(2, (18.52,), 200))},
    "train": {"trains": (SpikeTrain(0, (0.0, 12.013, 24.4, 30.0, 30.0), 101),)},
    "ipsp": {"trains": (SpikeTrain(1, (5.0, 40.0), -190), SpikeTrain(1, (35.0,), 400))},
    "steps": {"steps": (CurrentStep(0, 0.0, 30.02, 300), CurrentStep(2, 20.01, 60.0, -200))},
    "both": {
        "trains": (SpikeTrain(2, (3.0, 25.0, 50.0), 150), SpikeTrain(2, (20.0,), -64)),
        "steps": (CurrentStep(1, 10.0, 22.0, 250), CurrentStep(1, 40.0, 45.5, 250)),
    },
}


def integrate(protocol, times, leak, coupling, capacitance, taus, per_weight, per_code):
    """Voltages of compartment 0 with its children 1 and 2. `per_weight` takes a train."""
    matrix = np.diag(leak)
    for child, g in enumerate(coupling, start=1):
        matrix[np.ix_([0, child], [0, child])] += [[g, -g], [-g, g]]
    spikes = [(at, x.site, per_weight(x)) for x in protocol.trains for at in x.times]
    edges = {0, protocol.duration, *(at for at, _, _ in spikes)}
    edges |= {at for x in protocol.steps for at in (x.start, x.stop)}
    state, voltages = np.zeros(6), np.zeros((3, len(times)))
    for start, stop in pairwise(sorted(edges)):
        constant = np.zeros(3)
        for step in protocol.steps:
            constant[step.site] += (step.start <= start < step.stop) * step.code * per_code
        for at, site, current in spikes:
            state[3 + site] += (at == start) * current

        def slope(_, y, constant=constant):
            return np.r_[(y[3:] + constant - matrix @ y[:3]) / capacitance, -y[3:] / taus]

        found = solve_ivp(slope, (start, stop), state, "LSODA", dense_output=True, rtol=1e-6)
        state, inside = found.y[:, -1].copy(), (start <= times) & (times <= stop)
        voltages[:, inside] = found.sol(times[inside])[:3]
    return voltages[list(protocol.recorded)]


@pytest.mark.usefixtures("compiler")
def test_neuron_plays_every_stimulus_to_one_percent(connect):
    backend = connect(BackendChoice(name="neuron"), neuron=SHAPE | {"leak_mode": "normal"})
    space = backend.neuron.space
    curves = {kind.name: kind.curve for kind in space.kinds}
    random = np.random.default_rng(1).integers(space.lower, space.upper + 1)
    request = Request.of(random, [1])
    before = backend.measure(request)
    for settings in random, np.array(space.settings([1022, 1022, 0, 1022, 63])):
        x = space.quantities(settings, curves)
        cable = x["leak"], x["coupling"], x["capacitance"], 1 / x["synapse"]
        for name, stimuli in STIMULI.items():
            protocol = Protocol(70.03, (2, 0, 1), repeats=2, **stimuli)
            response = backend.play(settings, protocol, TRIAL)
            true = integrate(protocol, response.times, *cable, lambda x: x.weight / 7, 0.027)
            errors = np.abs(response.voltages - true).max(axis=(0, 2)) / np.abs(true).max(axis=1)
            assert errors.max() < 0.01, name
    assert response.voltages.shape[:2] == (2, 3)
    np.testing.assert_allclose(response.times, np.linspace(0, 70.03, len(response.times)))
    assert [[len(each) for each in repeat] for repeat in response.spikes] == [[0, 0, 0]] * 2
    np.testing.assert_array_equal(backend.measure(request), before, "a stimulus was left on")


SETTINGS = np.array([400, 600, 300, 500, 800, 63, 40, 50, 45, 120, 150, 63, 63, 63])


def standin_cable(backend):
    """The arguments of `integrate`, from the stand-in's curves for these circuits."""
    active, holders = np.array(backend.placement.active), backend.placement.parameters
    links = np.array([holders["coupling_1"], holders["coupling_2"]])
    codes = backend.neuron.space.by_kind(SETTINGS)
    return (
        circuits.leak(active, codes["leak"], 1, 0),
        circuits.coupling(links, codes["coupling"], 1, 0),
        circuits.capacitance(codes["capacitance"]) + circuits.capacitance(0),
        circuits.tau_syn(active, codes["synapse"]),
        lambda train: train.weight * circuits.STEPS_PER_WEIGHT,
        circuits.STEPS_PER_CURRENT_CODE,
    )


@pytest.mark.parametrize("api", ["old", "new"])
def test_the_chip_plays_every_stimulus(rig, connect, api):
    rig.configure(api=api, equal_synapses=True)
    backend = connect(rig.choice(first_circuit=10), neuron=SHAPE)
    rig.forget()
    silent = backend.play(SETTINGS, Protocol(70.03, (2, 0, 1)), TRIAL)
    rest = silent.voltages[0].mean(axis=1, keepdims=True)
    assert rest == pytest.approx(255, abs=7)
    for name, stimuli in STIMULI.items():
        protocol = Protocol(70.03, (2, 0, 1), repeats=2, **stimuli)
        response = backend.play(SETTINGS, protocol, TRIAL)
        true = integrate(protocol, response.times, *standin_cable(backend))
        # Means over 2 µs leave a noise of 0.15 steps.
        errors = (response.voltages - rest - true)[..., :700].reshape(2, 3, -1, 20).mean(axis=-1)
        assert np.abs(errors).max() < 0.8, name
    assert (response.voltages[0] != response.voltages[1]).any()
    assert [[len(each) for each in repeat] for repeat in response.spikes] == [[0, 0, 0]] * 2
    assert len(rig.events("run")) == 2 + 5 * 2 * 2
    assert [run["snippets"] for run in rig.events("run")[-4:]] == [5] * 4
    assert [run["settled"] for run in rig.events("run")[-4:]] == [True, False, False, False]


def test_a_train_takes_the_synapses_of_the_tuning_and_leaves_nothing_behind(rig, connect):
    backend = connect(rig.choice(), neuron=SHAPE)
    request = Request.of(SETTINGS, [1])
    before = backend.measure(request)[0, :, 0]
    trains = SpikeTrain(0, (150.0,), -500), SpikeTrain(1, (20.0,), 315), SpikeTrain(1, (180.0,), 9)
    protocol = Protocol(200.0, (1,), trains, (CurrentStep(1, 190.0, 200.0, 700),))
    voltage = backend.play(SETTINGS, protocol, TRIAL).voltages[0, 0]
    assert voltage[:1400].max() - voltage[:200].mean() == pytest.approx(before[1], abs=2)
    np.testing.assert_allclose(backend.measure(request)[0, :, 0], before, atol=0.6)

    # Compartment 0 lies on circuit 2, whose calibrated codes are 74 and 94.
    with pytest.raises(InputError, match="synapse code from 0 to 804, not 1000"):
        backend.play(np.where(SETTINGS == 45, 1000, SETTINGS), protocol, TRIAL)
    rig.fail_next_run("gap")
    with pytest.raises(ChildFailed, match="has a gap"):
        backend.play(SETTINGS, Protocol(300.0, (1,)), TRIAL)


def test_an_ipsp_keeps_its_synapses_beside_other_inputs(rig, connect):
    backend, ipsp = connect(rig.choice(), neuron=SHAPE), SpikeTrain(2, (20.0,), -120)
    others = SpikeTrain(1, (90.0,), -300), SpikeTrain(2, (90.0,), -9), SpikeTrain(0, (90.0,), 700)
    alone, beside = (
        backend.play(SETTINGS, Protocol(100.0, (2,), trains), TRIAL).voltages[0, 0, 220:320].mean()
        for trains in [(ipsp,), (*others, ipsp)]
    )
    assert alone < 240 and beside == pytest.approx(alone, abs=0.25)


@pytest.mark.parametrize(
    ("protocol", "words"),
    [
        (Protocol(16_000, (0,)), "at most 15,690 µs"),
        (Protocol(50, (0,), steps=(CurrentStep(1, 0, 9, -1023),)), "at most 1022"),
        (Protocol(50, (0,), steps=(CurrentStep(1, 0, 9, 5), CurrentStep(1, 9, 20, 6))), "only one"),
        (Protocol(50, (0,), steps=(CurrentStep(1, 0, 9, 5), CurrentStep(1, 8, 20, 5))), "only one"),
        (Protocol(50, (0,), (SpikeTrain(1, (5,), 10**12),)), r"from -\d+ to \d+, not 1000"),
    ],
)
def test_what_the_chip_cannot_give_is_refused_before_connecting(rig, protocol, words):
    backend = create_backend(Experiment.parse({"neuron": SHAPE}), rig.choice())
    with pytest.raises(InputError, match=words):
        backend.play(SETTINGS, protocol, TRIAL)
    assert not rig.events("setup")


@pytest.mark.parametrize(("compartments", "sources"), [(2, 5), (5, 5), (5, 60), (16, 21)])
def test_the_stated_range_of_weights_is_what_can_be_routed(compartments, sources):
    placement = wire(Experiment.parse({"neuron": {"compartments": compartments}}).neuron.space)
    tuning = [[x] for x in placement.active for _ in range(sources)]

    def stimuli(weight):
        return Stimuli.of(Protocol(9, (0,), (SpikeTrain(1, (5,), weight),)), placement, sources)

    with pytest.raises(InputError) as refusal:
        stimuli(10**6)
    for limit in map(int, re.search(r"from (\S+) to (\d+)", str(refusal.value)).groups()):
        found = stimuli(limit)
        weights = [x for each in found.tuned + found.added for x in each.weights]
        assert sum(weights) == limit and max(map(abs, weights)) == 63
        added = [(x.site, max(x.weights) <= 0) for x in found.added for _ in x.weights]
        targets = tuning + [[placement.active[site]] for site, _ in added]
        signs = [inhibits for _, inhibits in [*added, added[-1]]]
        inhibitory = set(len(tuning) + np.flatnonzero(signs))
        synapses.place_shared(targets, inhibitory)
        with pytest.raises(RuntimeError, match="do not fit"):
            synapses.place_shared([*targets, targets[-1]], inhibitory)
        with pytest.raises(InputError):
            stimuli(limit + np.sign(limit))


def test_stimulate_finds_what_the_chips_codes_are_worth(rig):
    rig.configure(equal_synapses=True)
    edits = {"neuron.compartments": 2, "search.strategy": "random", "search.budget": 2}
    experiment = dendrotune.load_experiment("amplitudes").edited(edits | {"target.repeats": 2})
    run = dendrotune.run(experiment, backend=rig.choice(), seed=2, journal=False)
    protocol = {
        "duration_ms": 100,
        "current": [{"compartment": 0, "start_ms": 10, "stop_ms": 50, "pa": 4}],
        "input": [{"compartment": 0, "times_ms": [60], "pa": -8}],
    }
    given = dendrotune.stimulate(run, protocol, rig.choice()).given
    per_code, per_weight = sorted(each.pa / each.code for each in given)
    assert per_code / per_weight == pytest.approx(0.027 / 0.14, rel=0.03)
