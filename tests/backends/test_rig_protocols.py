"""Rigs that play protocols. This one is a sampled cable, whose sources are far from nominal."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

import dendrotune as dt
from dendrotune.neuron.kinds import KINDS

DT, REST = 0.25, 300.0
PER_WEIGHT, INHIBITION, PER_CODE = 1 / 7, 0.6, 0.05
PAIR = dt.Experiment.parse({"neuron": {"compartments": 2}, "search": {"strategy": "guided"}})


def conductances(settings):
    leak = KINDS["leak"].curve(np.array(settings["leak"]))
    (link,) = KINDS["coupling"].curve(np.array(settings["coupling"]))
    return np.diag(leak) + link * np.array([[1, -1], [-1, 1]])


def cable(settings, stimulus):
    times = np.arange(0, stimulus["duration"] + DT, DT)
    kicks = np.zeros((2, len(times)))
    for time, site, weight in stimulus["events"]:
        kicks[site, round(time / DT)] += PER_WEIGHT * weight * (INHIBITION if weight < 0 else 1)
    current = lfilter([np.exp(-DT / 20)], [1, -np.exp(-DT / 10)], kicks)
    for start, stop, site, code in stimulus["currents"]:
        current[site, round(start / DT) : round(stop / DT)] += PER_CODE * code
    rates, shapes = np.linalg.eigh(conductances(settings))
    modes = [
        lfilter([0, -np.expm1(-rate * DT) / rate], [1, -np.exp(-rate * DT)], drive)
        for rate, drive in zip(rates, shapes.T @ current, strict=True)
    ]
    voltages = (REST + shapes @ modes)[stimulus["record"]]
    return {"times": times, "voltages": voltages, "spikes": [[], []]}


def rig(change=None, **attributes):
    def respond(settings, stimulus):
        return (change or cable)(settings, stimulus)

    declared = {"protocols": True, "simulated": True, "reads_membrane": True}
    vars(respond).update(declared | attributes)
    sys.modules["playing_rig"] = SimpleNamespace(respond=respond)
    return "playing_rig:respond"


def changed(**keys):
    return rig(lambda *both: (run := cable(*both)) | {k: x(run) for k, x in keys.items()})


@pytest.fixture(scope="module")
def solution():
    target = {"target.objective": "amplitudes", "target.reference": (400, 700), "target.repeats": 2}
    return dt.run(PAIR.edited(target), rig(), seed=1, journal=False)


def test_it_measures_the_epsps_of_the_ideal_chip():
    experiment = PAIR.edited({"protocol.spikes": 60})
    found, wanted = (
        dt.measure(experiment, [900, 300], name, journal=False).samples[0].amplitudes
        for name in (rig(), "ideal")
    )
    assert found == pytest.approx(wanted, rel=0.01)


def test_it_needs_no_measure_for_a_search(solution):
    assert solution.validation.miss < 1
    assert solution.estimate.settings[:2] == pytest.approx([400, 400], rel=0.1)


def test_its_own_gains_are_measured(solution):
    protocol = {
        "duration_ms": 100,
        "current": [{"compartment": 1, "start_ms": 0, "stop_ms": 50, "pa": 2}],
        "input": [{"compartment": 1, "times_ms": [60], "pa": pa} for pa in (10, -10)],
    }
    current, excitation, inhibition = dt.stimulate(solution, protocol, rig()).given
    per_weight = excitation.pa / excitation.code
    assert inhibition.pa / inhibition.code / per_weight == pytest.approx(INHIBITION, rel=0.01)
    assert current.pa / current.code / per_weight == pytest.approx(PER_CODE / PER_WEIGHT, rel=0.01)


def test_it_gets_the_settings_that_it_declares_and_that_are_known():
    seen = []
    kinds = ("leak", "coupling", "synapse", "inhibition", "threshold")
    name = rig(lambda *both: seen.append(both) or cable(*both), parameters=kinds)
    dt.measure(PAIR.edited({"protocol.spikes": 1}), [900, 300], name, journal=False)
    settings, stimulus = seen[0]
    untuned = {"synapse": [80, 80], "inhibition": [80, 80]}
    assert settings == {"leak": [900, 900], "coupling": [300]} | untuned
    assert [event[1:] for event in stimulus["events"]] == [(0, 315), (1, 315)]


def test_its_spikes_are_given_in_ms(solution):
    name = rig(lambda *both: cable(*both) | {"spikes": [[], [both[1]["duration"] - 5]]})
    ((soma, dendrite),) = dt.stimulate(solution, {"duration_ms": 50}, name).spikes_ms
    assert (soma.tolist(), dendrite.tolist()) == ([], [45])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"times": lambda run: run["times"] / 1000}, "must run from 0 to the duration"),
        ({"times": lambda run: run["times"][::-1]}, "ascending"),
        ({"voltages": lambda run: run["voltages"].T}, r"\(recorded, times\) is \(2, "),
        ({"voltages": lambda _: "none"}, "not an array of numbers"),
        ({"spikes": lambda _: [3.0, 4.0]}, "a list for each of the 2 compartments"),
        ({"spikes": lambda _: None}, "a list for each of the 2 compartments"),
        ({"spikes": lambda _: [[1e9], []]}, "outside the run"),
        ({"voltage": lambda _: 0}, "not times, voltages and spikes"),
    ],
)
def test_a_wrong_answer_is_refused(keys, message):
    with pytest.raises(dt.InputError, match=message):
        dt.measure(PAIR, 511, changed(**keys), journal=False)


def test_one_clipped_trial_fails_the_measurement():
    def clipped_once(run):
        run["voltages"][:, round(305 / DT)] = 1023
        return run["voltages"]

    with pytest.raises(dt.DendrotuneError, match="clipped"):
        dt.measure(PAIR, 511, changed(voltages=clipped_once), journal=False)


STEP = {"duration_ms": 50, "current": {"compartment": 0, "start_ms": 0, "stop_ms": 9, "pa": 2}}


def test_a_dead_current_source_is_noticed(solution):
    name = rig(lambda settings, stimulus: cable(settings, stimulus | {"currents": []}))
    with pytest.raises(dt.DendrotuneError, match="source of compartment 0 does not move"):
        dt.stimulate(solution, STEP, name)


def test_a_neuron_that_has_drifted_is_refused(solution):
    name = changed(voltages=lambda run: REST + 0.7 * (run["voltages"] - REST))
    with pytest.raises(dt.DendrotuneError, match="Touch the solution up"):
        dt.stimulate(solution, STEP, name)


def test_a_failed_run_is_played_again_but_not_for_ever(solution):
    factors = iter([np.nan])
    name = changed(voltages=lambda run: run["voltages"] * next(factors, 1))
    assert dt.stimulate(solution, STEP, name).failures == 1
    with pytest.raises(dt.DendrotuneError, match="3 times in a row: ZeroDivisionError"):
        dt.stimulate(solution, STEP, rig(lambda *_: 1 / 0))


def test_a_rig_without_protocols_says_what_it_lacks(solution):
    with pytest.raises(dt.InputError, match="attribute `protocols`"):
        dt.stimulate(solution, STEP, rig(protocols=False))
