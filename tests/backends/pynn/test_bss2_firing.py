"""Neurons that fire on the stand-in for BrainScaleS-2, with a test for each trap of the chip."""

from contextlib import closing
from threading import Event

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import Request, Trial
from dendrotune.backends.select import create_backend
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.hardware.firing import Clocks, choose_clocks
from dendrotune.hardware.stimuli import Stimuli, sources_for_firing
from dendrotune.hardware.wiring import wire
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain
from tests.standin.pynn_brainscales.brainscales2 import circuits, synapses
from tests.standin.rig import Rig

TRIAL = Trial(0, 0, 0)
LIF = {"threshold_mv": -50, "reset_mv": -60, "refractory_ms": 2}
FIRING = [
    LIF | {"compartment": 0, "slope_mv": 2, "a_ns": 2, "b_pa": 50, "tau_w_ms": 100},
    LIF | {"compartment": 2, "holdoff_ms": 5},
]
MODEL = {"capacitance_pf": [200] * 3, "leak_ns": [10] * 3, "coupling_ns": [5] * 2, "rest_mv": -70}
EXPERIMENT = Experiment.parse(
    {
        "neuron": {"leak_mode": "division", "coupling_mode": "division", "circuits": [2, 4, 2]},
        "target": {"model": MODEL | {"firing": FIRING}},
    }
)
SPACE = EXPERIMENT.neuron.space
QUIET = {"coupling": 0, "threshold": 600, "onset": 1022, "adaptation_a": 0, "adaptation_b": 0}


def settings(**codes):
    """Uncoupled and silent compartments, except for these codes, by kind or by name."""
    codes = QUIET | codes
    return np.array(
        [codes.get(x.name, codes.get(x.kind.name, x.kind.untuned)) for x in SPACE.parameters]
    )


@pytest.fixture(scope="module", params=["old", "new"])
def chip(request, tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"), request.param)
    with closing(create_backend(EXPERIMENT, rig.choice(first_circuit=130))) as backend:
        backend.open(Event())
        backend.rig = rig
        yield backend


def play(chip, protocol, **codes):
    response = chip.play(settings(**codes), protocol, TRIAL)
    return response.voltages[0], response.spikes[0]


@pytest.mark.parametrize(
    ("soma", "plateau", "holdoff"), [(8, 160, 58), (200, 1022, 248), (41, 30, 7)]
)
def test_refractory_time_and_holdoff_are_their_ticks(chip, soma, plateau, holdoff):
    """With the reset and the rest above the threshold, a compartment fires whenever it may."""
    times = {"refractory_0": soma, "refractory_2": plateau, "holdoff": holdoff}
    (voltage,), spikes = play(chip, Protocol(600, (2,)), threshold=50, reset=800, **times)
    assert np.diff(spikes[0]) == pytest.approx(0.128 * soma, abs=0.16)
    assert np.diff(spikes[2]) == pytest.approx(0.128 * (plateau + holdoff), rel=0.015)
    assert len(spikes[2]) > 2 and not len(spikes[1])
    first, second = np.rint(10 * spikes[2][:2]).astype(int)
    cycle = voltage[first:second]
    if holdoff > 50:
        released = np.flatnonzero(cycle > cycle.max() - 5)[-1] / 10
        assert released == pytest.approx(0.128 * plateau, abs=1)


def test_a_short_reset_reaches_its_potential(chip):
    def lowest(ticks):
        codes = {"threshold": 250, "rest": 800, "reset": 400, "refractory": ticks}
        return np.percentile(play(chip, Protocol(300, (0,)), **codes)[0], 0.3)

    assert lowest(16) == pytest.approx(lowest(200), abs=8)


def test_adaptation_has_either_sign_and_leaves_the_rest(chip):
    protocol = Protocol(900, (0,), steps=(CurrentStep(0, 100, 900, 60),))
    plain, damped, boosted = (play(chip, protocol, adaptation_a=a)[0][0] for a in (0, 100, -40))
    rises = [x[-500:].mean() - x[:900].mean() for x in (damped, plain, boosted)]
    assert 1.15 * rises[0] < rises[1] < rises[2] / 1.15
    assert damped[:900].mean() == pytest.approx(plain[:900].mean(), abs=15)


def test_spikes_adapt_and_are_joined_over_snippets(chip):
    steps = CurrentStep(0, 50, 350, 700), CurrentStep(0, 1300, 1600, 700)
    protocol = Protocol(1700, (0,), steps=steps)
    (voltage,), (regular, *_) = play(chip, protocol, threshold=400)
    adapting = play(chip, protocol, threshold=400, adaptation_b=200)[1][0]
    assert chip.rig.events("run")[-1]["snippets"] == 5
    falls = np.flatnonzero(np.diff(1 * (voltage > (voltage.max() + voltage[:400].mean()) / 2)) < 0)
    assert all(np.abs(falls / 10 - at).min() < 1.5 for at in regular)
    for early, late in (np.split(x, [np.searchsorted(x, 1000)]) for x in (regular, adapting)):
        assert len(early) > 3 and late[:3] - 1250 == pytest.approx(early[:3], abs=1)
    first, *_, last = np.diff(adapting[adapting < 1000])
    assert last > 1.3 * first and np.ptp(np.diff(regular[regular < 1000])) < 1


def test_the_forced_reset_is_over_when_a_protocol_begins(chip):
    codes = {"reset": 750, "refractory": 1022, "holdoff": 248, "leak": 150}
    adapting = {"adaptation_b": 300, "adaptation_tau": 40}
    voltages, spikes = play(chip, Protocol(2000, (0, 2)), **codes, **adapting)
    assert voltages[:, :500].mean(axis=1) == pytest.approx(voltages[:, -5000:].mean(axis=1), abs=4)
    assert not any(map(len, spikes))


def test_the_exponential_starts_a_spike_below_the_threshold(chip):
    protocol = Protocol(300, (), steps=(CurrentStep(0, 0, 300, 300),))
    assert not len(play(chip, protocol)[1][0]) and len(play(chip, protocol, onset=650)[1][0]) > 2


def test_every_leak_of_a_large_compartment_has_the_rest(chip):
    low, high = (play(chip, Protocol(100, (1,)), rest=code)[0].mean() for code in (450, 650))
    assert high - low == pytest.approx(200 * 1.08, rel=0.06)


@pytest.mark.parametrize("recorded", [(), (1,), (0, 1), (2, 0), (1, 2), (0, 1, 2)])
def test_any_two_voltages_and_all_spikes_take_one_run(chip, recorded):
    protocol, row = Protocol(60, recorded, repeats=2), settings(threshold=50, reset=800)
    before = len(chip.rig.events("run"))
    response = chip.play(row, protocol, TRIAL)
    counted = chip.hardware_runs(Request(row[None], (), 1, TRIAL, [0], protocols=(protocol,)))
    assert len(chip.rig.events("run")) - before == counted == (4 if len(recorded) > 2 else 2)
    assert response.voltages.shape == (2, len(recorded), len(response.times))
    assert [[len(x) > 5 for x in each] for each in response.spikes] == [[True, False, True]] * 2


@pytest.mark.parametrize("sign", [1, -1])
def test_a_weight_keeps_its_synapses_beside_any_other_input(chip, sign):
    def height(*others):
        trains = (*others, SpikeTrain(1, (400.0,), sign * 160))
        (voltage,), _ = play(chip, Protocol(450, (1,), trains))
        return voltage[4050:4250].mean() - voltage[3700:4000].mean()

    alone, built = height(), len(chip.rig.events("setup"))
    larger, dither = SpikeTrain(1, (10.0, 20.0), sign * 500), SpikeTrain(1, (20.0,), sign)
    beside = height(larger, dither, SpikeTrain(0, (400.0,), -300), SpikeTrain(1, (9.0,), -sign * 9))
    assert sign * alone > 30 and beside == pytest.approx(alone, rel=0.02)
    assert len(chip.rig.events("setup")) == built, "new weights need no new network"


def test_inhibition_has_a_time_constant_of_its_own(chip):
    def area(sign, **codes):
        (voltage,), _ = play(
            chip, Protocol(300, (2,), (SpikeTrain(2, (50.0,), sign * 80),)), **codes
        )
        return (voltage[500:2000] - voltage[:500].mean()).mean()

    assert area(-1, inhibition=30) / area(-1, inhibition=70) == pytest.approx(2, rel=0.2)
    assert area(1, inhibition=30) / area(1, inhibition=70) == pytest.approx(1, rel=0.2)


def test_only_a_dither_takes_the_further_synapse():
    trains = SpikeTrain(0, (5, 9), 1), SpikeTrain(0, (9,), 1), SpikeTrain(0, (9,), 20)
    stimuli = Stimuli.of(Protocol(20, (), trains), wire(SPACE), 2, fires=True)
    assert stimuli.tuned[0] == (0, [0, 1], [5, 9, 9.08])
    assert stimuli.reweights == [(0, 9.04, [10, 10])]
    assert [x for x in stimuli.added if x.times] == [(0, [1], [9])]


TIMES = tuple(np.arange(0, 100, 0.05).tolist())


@pytest.mark.parametrize(
    ("protocol", "words"),
    [
        (Protocol(12_000, (0,)), "at most 11,990 µs"),
        (Protocol(50, (0,), (SpikeTrain(1, (5,), 505),)), "at most 504"),
        (Protocol(100, (0,), (SpikeTrain(1, TIMES, 9),)), "up to 28 µs late"),
        (Protocol(100, (), tuple(SpikeTrain(1, TIMES[x::9], x) for x in (2, 6))), "200 times"),
        (Protocol(50, (0,), steps=(CurrentStep(0, 0, 9, 5), CurrentStep(0, 9, 20, 6))), "only one"),
    ],
)
def test_what_the_chip_cannot_give_is_refused_before_connecting(rig, protocol, words):
    with pytest.raises(InputError, match=words):
        create_backend(EXPERIMENT, rig.choice()).play(settings(), protocol, TRIAL)
    assert not rig.events("setup")


def test_the_default_sources_can_be_routed_and_too_many_are_refused(rig):
    for n in range(1, 65):
        own = [[x] for x in range(n) for _ in range(sources_for_firing(n))]
        targets = 2 * own + 2 * [[x] for x in range(n)]
        inhibitory = {*range(len(own), 2 * len(own)), *range(len(targets) - n, len(targets))}
        synapses.place_shared(targets, inhibitory)
    with pytest.raises(InputError, match=r"^protocol\.sources: .* 8 would fit"):
        create_backend(EXPERIMENT.edited({"protocol.sources": 64}), rig.choice())


def test_clocks_are_chosen_for_a_whole_set_of_neurons():
    space = ParameterSpace(
        Tree(()), parts=dict.fromkeys(("membrane", "threshold", "holdoff"), (0,))
    )
    random = np.random.default_rng(0)
    for _ in range(50):
        rows = random.integers(space.lower, space.upper + 1, (4, len(space))).tolist()
        clocks = choose_clocks((space, row) for row in rows)
        for row in rows:
            first, _ = wire(space).configuration(space, row, clocks)
            assert all(0 <= x <= circuits.LIMITS[name] for name, x in first.items())
            ticks, codes = 2 ** (clocks.slow - 4), space.by_kind(row)
            holdoff = ticks * (31 - 2 * first["refractory_period_reset_holdoff"])
            reset = ticks * first["refractory_period_refractory_time"] - holdoff
            if codes["holdoff"][0]:
                assert first["refractory_period_input_clock"] == 0
                assert abs(holdoff - codes["holdoff"][0]) <= ticks
                assert abs(reset - codes["refractory"][0]) <= ticks / 2


def test_usual_refractory_times_keep_the_clocks():
    for ticks in range(8, 255):
        row = settings(refractory=ticks, holdoff=0).tolist()
        assert choose_clocks([(SPACE, row)]) == Clocks()


def test_the_guided_search_makes_the_preset_fire_like_its_model(rig):
    run = dendrotune.run(dendrotune.load_experiment("firing"), rig.choice(), seed=1, journal=False)
    assert run.is_proven_match
    assert run.hardware_runs == len(rig.events("run"))
