import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune as dt
from dendrotune.backends.base import BackendChoice
from dendrotune.jobs.stimulate import StimulateSpec
from dendrotune.storage.stimulation import read_protocol

CELL = {
    "capacitance_pf": [120, 70, 50],
    "leak_ns": [8, 4, 3],
    "coupling_ns": [14, 9],
    "tau_syn_ms": 5,
}
NAMES = ["soma", "trunk", "tuft"]
PROTOCOLS = {
    "paired": {
        "input": [
            {"compartment": "trunk", "times_ms": [10.0], "pa": 200},
            {"compartment": 2, "times_ms": [18.5], "pa": 150},
        ]
    },
    "train": {"input": [{"compartment": 2, "times_ms": list(range(10, 110, 10)), "pa": 120}]},
    "ipsp": {"input": [{"compartment": 1, "times_ms": [10, 40], "pa": -200}]},
    "steps": {
        "current": [
            {"compartment": 0, "start_ms": 10, "stop_ms": 90, "pa": 200},
            {"compartment": 2, "start_ms": 50, "stop_ms": 120, "pa": -90},
        ]
    },
}
PROTOCOLS = {name: {"duration_ms": 150} | keys for name, keys in PROTOCOLS.items()}


def experiment(**search):
    tune = ["leak", "coupling", "capacitance", "synapse", "weight"]
    return dt.Experiment.parse(
        {
            "neuron": {"names": NAMES, "tune": tune},
            "target": {"objective": "traces", "model": CELL},
            "search": {"strategy": "guided", **search},
        }
    )


def in_neuron(protocol, times_ms):
    """The user's cell under the currents that were asked for, in mV."""
    h = pytest.importorskip("neuron").h
    h.load_file("stdrun.hoc")
    sections, kept = [h.Section() for _ in NAMES], []
    for at, section in enumerate(sections):
        section.L = section.diam = 100
        area_cm2 = section(0.5).area() * 1e-8
        section.cm = CELL["capacitance_pf"][at] * 1e-6 / area_cm2
        section.insert("pas")
        section.g_pas, section.e_pas = CELL["leak_ns"][at] * 1e-9 / area_cm2, 0
        if at:
            # Only the half that faces the parent's centre carries current.
            section.connect(sections[at - 1](0.5))
            section.Ra = 1e9 / CELL["coupling_ns"][at - 1] * np.pi * 50e-4**2 / 50e-4

    def place(stimulus):
        site = stimulus["compartment"]
        return sections[NAMES.index(site) if site in NAMES else site](0.5)

    for step in protocol.get("current", []):
        kept.append(clamp := h.IClamp(place(step)))
        clamp.delay, clamp.dur = step["start_ms"], step["stop_ms"] - step["start_ms"]
        clamp.amp = step["pa"] / 1000
    spikes = []
    for train in protocol.get("input", []):
        # So distant a reversal potential makes the conductance a current.
        synapse = h.ExpSyn(place(train))
        synapse.tau, synapse.e = CELL["tau_syn_ms"], np.copysign(1e7, train["pa"])
        kept += [synapse, connection := h.NetCon(None, synapse)]
        connection.weight[0] = abs(train["pa"]) / 1000 / 1e7
        spikes += [(connection, time) for time in train["times_ms"]]
    voltages = [h.Vector().record(each(0.5)._ref_v) for each in sections]
    times = h.Vector().record(h._ref_t)
    h.dt, h.steps_per_ms, h.secondorder = 0.01, 100, 2
    h.finitialize(0)
    for connection, time in spikes:
        connection.event(time)
    h.continuerun(protocol["duration_ms"])
    return np.array([np.interp(times_ms, times, each) for each in voltages])


def worst_error(result, protocol):
    """The largest difference at any time, as a share of each compartment's largest response."""
    wanted = in_neuron(protocol, result.times_ms)
    return (np.abs(result.voltages_mv - wanted).max(axis=1) / np.abs(wanted).max(axis=1)).max()


@pytest.fixture(scope="module")
def ideal():
    return dt.run(experiment(), "ideal", seed=1, journal=False)


@pytest.fixture(scope="module")
def virtual():
    return dt.run(experiment(), "virtual", chip=3, seed=1, journal=False)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_the_ideal_neuron_agrees_with_neuron(ideal, name):
    assert worst_error(dt.stimulate(ideal, PROTOCOLS[name]), PROTOCOLS[name]) < 0.01


@pytest.mark.usefixtures("compiler")
def test_the_neuron_back_end_plays_an_ideal_solution(ideal):
    protocol = PROTOCOLS["steps"] | {"duration_ms": 123.4, "current": [step()]}
    assert worst_error(dt.stimulate(ideal, protocol, "neuron"), protocol) < 0.01


@pytest.mark.parametrize("name", ["ipsp", "steps"])
def test_a_virtual_chips_sources_and_inhibition_are_measured(ideal, virtual, name):
    result = dt.stimulate(virtual, PROTOCOLS[name] | {"repeats": 40})
    wanted = in_neuron(PROTOCOLS[name], result.times_ms)
    assert np.linalg.norm(result.voltages_mv - wanted) < 0.05 * np.linalg.norm(wanted)
    nominal = dt.stimulate(ideal, PROTOCOLS[name])
    assert result.given[0].code / nominal.given[0].code > 1.1


def test_the_seed_repeats_a_response_and_its_repeats_differ(virtual):
    def noise(seed, repeats=1):
        return dt.stimulate(
            virtual, {"duration_ms": 2000, "repeats": repeats}, seed=seed
        ).voltages_mv

    assert (noise(1) == noise(1)).all()
    assert (noise(1) != noise(2)).any()
    assert noise(1).std(axis=1) == pytest.approx(0.3, rel=0.15)
    assert noise(1, 9).std(axis=1) == pytest.approx(0.1, rel=0.15)


def test_a_stopped_job_keeps_its_repeats(virtual):
    spec = StimulateSpec(virtual, read_protocol(PROTOCOLS["train"] | {"repeats": 9}), in_place=True)
    control = dt.Control()
    for last in spec.build(BackendChoice()).snapshots(control):
        if len(last.spikes_ms) == 2:
            control.stop()
    assert (last.status, len(last.spikes_ms), last.backend.chip) == ("stopped", 2, 3)


def step(**keys):
    return {"compartment": 0, "start_ms": 10, "stop_ms": 50, "pa": 100} | keys


def train(**keys):
    return {"compartment": 0, "times_ms": [10], "pa": 100} | keys


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"current": [step(pa=5000)]}, r"current.1.pa: the current source of soma gives 0.2\d+ to"),
        ({"current": [step(pa=-0.01)]}, r"the current sink of soma gives -0.\d+ to -\d+ pA"),
        ({"input": [train(), train(pa=0.3)]}, r"input.2.pa: the excitation of soma gives"),
        ({"input": [train(pa=-1e5)]}, r"the inhibition of soma gives -[\d.]+ to -[\d,]+ pA"),
        ({"current": [step(), step(start_ms=60, stop_ms=70, pa=-100)]}, "one size of current"),
        ({"current": [step(), step(compartment="soma", start_ms=20)]}, "overlaps current.1"),
        ({"input": [train(pa=1000, times_ms=range(10, 30))]}, r"soma is clipped at 1\d.* ms"),
        ({"input": [train(pa=-1000, times_ms=range(10, 30))]}, r"reads it from -2\d.* to \+7\d"),
        ({"duration_ms": 1e6}, r"duration_ms: this neuron can be recorded for [\d.]+ to [\d,]+ ms"),
        ({"input": [train(compartment="axon")]}, "use 0 to 2, or soma, trunk, tuft"),
        ({"input": [train(compartment=-1)]}, "input.1: there is no compartment -1"),
        ({"input": [train(times_ms=[101])]}, "101 ms is after the end"),
        ({"input": [train(times_ms=[5, 5])]}, "has a time twice"),
        ({"input": [train(pa=float("nan"))]}, "input.1.pa: must be a finite number"),
        ({"current": [step(stop_ms=5)]}, "current.1.stop_ms: must be after start_ms"),
        ({"inputs": []}, "did you mean 'input'"),
    ],
)
def test_what_cannot_be_given_is_refused(virtual, keys, message):
    with pytest.raises(dt.InputError, match=message):
        dt.stimulate(virtual, {"duration_ms": 100} | keys)


def test_another_chip_is_refused(virtual):
    with pytest.raises(dt.InputError, match="touch it up there"):
        dt.stimulate(virtual, PROTOCOLS["train"], BackendChoice(chip=4))


def test_the_command_writes_the_response_and_replaces_nothing_else(cli, ideal):
    dt.save(ideal, "solution.json")
    Path("step.toml").write_text(
        'duration_ms = 400\nrepeats = 2\n[[current]]\ncompartment = "tuft"\n'
        "start_ms = 0\nstop_ms = 400\npa = 50\n"
    )
    for _ in range(2):
        cli("stimulate", "solution.json", "step.toml", "--out", "response.json")
    found = json.loads(Path("response.json").read_text())
    assert found["simulated"] is True
    assert (found["times_ms"][0], found["times_ms"][-1]) == (0, 400)
    assert found["spikes_ms"] == [[[], [], []]] * 2
    conductance = [[22, -14, 0], [-14, 27, -9], [0, -9, 12]]
    steady = np.linalg.solve(conductance, [0, 0, found["current"][0]["given_pa"]])
    assert np.array(found["voltages_mv"])[:, -1] == pytest.approx(steady, rel=0.01)
    with pytest.raises(dt.InputError, match="it is a solution"):
        dt.stimulate(ideal, "step.toml").save("solution.json")
    with pytest.raises(dt.InputError, match="this is a solution, not a protocol"):
        dt.stimulate(ideal, "solution.json")
    with pytest.raises(dt.InputError, match="this is a protocol of stimuli, not a solution"):
        dt.stimulate("step.toml", "step.toml")


def test_a_protocol_beyond_the_limits_is_refused_at_once(virtual):
    train = {"compartment": 0, "pa": 100, "times_ms": np.arange(60_000) / 100}
    with pytest.raises(dt.InputError, match="120,000 spikes"):
        dt.stimulate(virtual, {"duration_ms": 700, "input": [train, train]})
    with pytest.raises(dt.InputError, match=r"repeats.*so long a recording"):
        dt.stimulate(virtual, {"duration_ms": 5000, "repeats": 1000})
