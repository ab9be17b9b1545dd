"""The real child process, against the stand-in."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn import process
from dendrotune.backends.pynn.bss2 import FirstContact
from dendrotune.backends.select import create_backend
from dendrotune.backends.virtual import VirtualChip
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment, Neuron
from dendrotune.hardware import wiring
from dendrotune.observe.traces import Traces
from tests.standin.rig import synaptic_weights, true_amplitudes

SETTINGS = np.array([500, 900, 600, 1022, 700, 200, 800, 400, 600])
MONDAY = hashlib.sha256(b"cocolist of Monday").hexdigest()


def assert_amplitudes(measured, expected):
    """Noise raises a maximum a little, and the tails of earlier EPSPs lower it."""
    np.testing.assert_allclose(measured, expected, rtol=0.015, atol=1)


@pytest.mark.parametrize("api", ["old", "new"])
def test_the_papers_chain_on_both_apis(rig, connect, api):
    rig.configure(api=api)
    backend = connect(rig.choice(first_circuit=130))
    active = [130, 132, 134, 136, 138]
    expected = true_amplitudes(backend.neuron, SETTINGS, active, active[1:])
    assert_amplitudes(backend.measure(Request.of(SETTINGS, range(5)))[0], expected)
    traces = backend.record(Request.of(SETTINGS, [3]))
    assert_amplitudes(traces.amplitudes, expected[:, 3])
    assert traces.trials.shape[:2] == (5, 10)
    assert backend.info.chip == "simulated-stand-in"
    assert backend.info.label.endswith("(simulated)")
    assert backend.info.calibration == MONDAY
    assert backend.info.circuits == tuple(range(130, 140))
    backend.close()
    assert len(rig.events("setup")) == len(rig.events("end")) == 1


def test_a_tree_in_other_modes_with_more_spikes_than_one_run_holds(rig, connect):
    neuron = {"parents": [3, 0, 0, 3], "leak_mode": "normal", "coupling_mode": "multiplication"}
    protocol = {"sources": 8, "weight": 50}
    backend = connect(rig.choice(), neuron=neuron | {"input_site": 4}, protocol=protocol)
    # From left to right: compartments 1, 3, 4, 0, 2.
    active = [6, 0, 8, 2, 4]
    weights = synaptic_weights(active, **protocol)
    expected = true_amplitudes(backend.neuron, SETTINGS, active, [2, 8, 6, 4], weights)
    measured = backend.measure(Request.of(SETTINGS, [1, 4], spikes=70))[0]
    assert_amplitudes(measured, expected[:, [1, 4]])


def test_the_longest_chain(rig, connect):
    backend = connect(rig.choice(first_circuit=384), neuron={"compartments": 64})
    settings, active = np.random.default_rng(0).integers(400, 1023, 127), range(384, 512, 2)
    expected = true_amplitudes(backend.neuron, settings, active, active[1:])[:, [63]]
    measured = backend.measure(Request.of(settings, [63], spikes=1))[0]
    np.testing.assert_allclose(measured, expected, atol=3.5)


@pytest.mark.parametrize("parents", [(0,), (0, 1, 2, 3), (0, 1, 1, 1, 4), (0,) * 63])
def test_first_contact_accepts_noisy_mismatched_chips(parents):
    contact = FirstContact(Neuron(parents=parents))
    for number in range(2 if len(parents) > 9 else 20):
        chip = VirtualChip(Experiment(neuron=contact.neuron), BackendChoice(chip=number))
        every = chip.record(Request.of(contact.settings, [0], contact.protocol.spikes))
        shown = contact.compartments
        assert contact.problem(Traces(every.averages[shown], every.trials[shown])) is None


def test_nothing_is_stimulated_or_written_needlessly(rig, connect):
    backend = connect(rig.choice())
    backend.measure(Request.of(SETTINGS, range(5), spikes=1))
    rig.forget()
    changed = SETTINGS + np.eye(9, dtype=int)[6]
    backend.measure(Request.of(np.array([SETTINGS, changed]), [2], spikes=2))
    runs = rig.events("run")
    assert [run["spikes"] for run in runs] == [[[4, [300, 600]]]] * 6
    assert [i for i, run in enumerate(runs) if run["settled"]] == [3]
    (written,) = rig.events("set")
    assert (written["circuits"], written["names"]) == ([4], ["multicompartment_i_bias_nmda"])


@pytest.mark.parametrize(
    ("swapped", "complaint"),
    [
        (("conductance", "line"), "does not fade from compartment 0 to 1"),
        (("right", "line_right"), "does not reach compartment 1 from 0"),
    ],
)
def test_first_contact_catches_swapped_switches(rig, connect, monkeypatch, swapped, complaint):
    right, other = wiring._switches, dict([swapped, swapped[::-1]])

    def wrong(**switches):
        # Only in the active circuits, which are the ones that connect to the right.
        rename = other if switches.get("right") else {}
        return right(**{rename.get(name, name): value for name, value in switches.items()})

    monkeypatch.setattr(wiring, "_switches", wrong)
    with pytest.raises(BackendError, match=complaint):
        connect(rig.choice())
    assert len(rig.events("end")) == 1


def test_a_pynn_that_would_undo_the_tuned_values_is_refused(rig, connect):
    rig.configure(api="june")
    with pytest.raises(BackendError, match="loads the calibration again before each run"):
        connect(rig.choice())
    assert not rig.events("run")


def test_first_contact_catches_spikes_that_only_the_new_api_drops(rig, connect, monkeypatch):
    """A child that gives its spike times to the constructor, as the paper's code does."""
    source_of = process.source_of

    def naive(module):
        text = source_of(module).replace(".set(spike_times=(times / 1000).tolist())", "")
        return text.replace(
            "Array(spike_times=[])", "Array(np.arange(1, 31) * 0.3 if targets == [0] else [])"
        )

    monkeypatch.setattr(process, "source_of", naive)
    with pytest.raises(BackendError, match="no EPSP appears in compartment 0"):
        connect(rig.choice())
    rig.configure(api="old")
    connect(rig.choice())


@pytest.mark.parametrize(
    ("neuron", "first_circuit", "cause"),
    [({"circuits": [64] * 5}, 0, "nearest tree"), ({}, 250, "quadrant border")],
)
def test_what_cannot_be_wired_is_refused_before_connecting(rig, neuron, first_circuit, cause):
    with pytest.raises(InputError, match=cause):
        create_backend(
            Experiment.parse({"neuron": neuron}), rig.choice(first_circuit=first_circuit)
        )
    assert not rig.events("setup")


@pytest.mark.parametrize(
    ("chip", "calibration", "cause"),
    [
        ("zeromock", "", "a mock, not a chip"),
        (None, "", "No executor backend"),
        (
            "simulation",
            "it's $(missing).pbin",
            r"calibration it's \$\(missing\).pbin: No such file",
        ),
        ("simulation", __file__, r"not a \*_cocolist.pbin file"),
    ],
)
def test_no_connection_is_a_plain_error(rig, connect, chip, calibration, cause):
    rig.configure(chip=chip)
    with pytest.raises(BackendError, match=f"^cannot reach BrainScaleS-2: .*{cause}"):
        connect(rig.choice(calibration=calibration))


def test_a_restart_keeps_the_calibration_and_refuses_another_chip(rig, connect):
    rig.configure(chip="hxcube9fpga0chip59_1")
    rig.nightly.rename(rig.folder / "download.pbin")
    backend, request = connect(rig.choice()), Request.of(SETTINGS, [0], spikes=1)
    assert backend.info.label == "BrainScaleS-2 hxcube9fpga0chip59_1 (measured)"
    rig.nightly.write_bytes(b"cocolist of Tuesday")
    backend.close()
    backend.measure(request)
    assert backend.info.calibration == MONDAY
    backend.close()
    rig.configure(chip="hxcube9fpga3chip61_1")
    with pytest.raises(BackendError, match="hxcube9fpga3chip61_1 instead of hxcube9fpga0chip59_1"):
        backend.measure(request)


@pytest.mark.parametrize(("compartments", "most"), [(5, 61), (8, 42), (16, 32), (32, 20), (64, 16)])
def test_sources_that_cannot_be_routed_are_refused_before_connecting(rig, compartments, most):
    def backend(sources):
        parts = {"neuron": {"compartments": compartments}, "protocol": {"sources": sources}}
        return create_backend(Experiment.parse(parts), rig.choice())

    backend(most)
    with pytest.raises(InputError, match=f"^protocol.sources: .*at most {most} sources"):
        backend(most + 1)


def test_the_most_sources_are_routed_and_nothing_piles_up(rig, connect):
    backend = connect(rig.choice(), protocol={"sources": 61, "weight": 5})
    active = [0, 2, 4, 6, 8]
    weights = synaptic_weights(active, 61, 5)
    expected = true_amplitudes(backend.neuron, SETTINGS, active, active[1:], weights)
    for inputs in ([4], [2, 0], [0, 1, 2, 3, 4]):
        measured = backend.measure(Request.of(SETTINGS, inputs, spikes=3))[0]
        np.testing.assert_allclose(measured, expected[:, inputs], rtol=0.015, atol=2.5)
    assert {event["projections"] for event in rig.events("map")} == {5}


def test_a_long_measurement_is_no_hang_and_fits_in_memory(rig, connect, monkeypatch):
    monkeypatch.setattr("dendrotune.backends.pynn.backend._PATIENCE", 0)
    backend = connect(rig.choice(timeout=2), neuron={"compartments": 2}, protocol={"spikes": 260})
    rig.configure(seconds_per_ms=0.028)
    rig.forget()
    measured = backend.measure(Request.of(SETTINGS[:3], [0], spikes=260))[0]
    assert_amplitudes(measured, true_amplitudes(backend.neuron, SETTINGS[:3], [0, 2], [2])[:, :1])
    runs = rig.events("run")
    assert runs[-1]["ended"] - runs[0]["began"] > backend.choice.timeout
    assert not rig.events("map") and len(runs) == 5
    converting = 0.07 * sum(run["ms"] for run in runs)
    assert converting < backend.seconds(1) < 1.5 * converting


def test_a_run_on_the_older_api_is_expected_to_be_as_quick_as_in_the_paper(rig, connect):
    rig.configure(api="old")
    settling, papers = 0.1, 40 * 60 / 1550
    expected = settling + (papers - settling) * 3 / 5
    assert connect(rig.choice()).seconds(5) == pytest.approx(expected, rel=0.02)


def test_the_reset_before_a_run_does_not_reach_the_first_baseline(rig, connect):
    backend, slow = connect(rig.choice(), neuron={"compartments": 2}), np.array([200, 200, 500])
    average = backend.record(Request.of(slow, [0], spikes=1)).averages[0]
    # The stand-in starts 20 steps low; without the lead-in, these would differ by 10.
    assert average[:500].mean() == pytest.approx(average[2400:2900].mean(), abs=0.5)


def test_a_search_is_resumed_tomorrow_and_exported(rig, cli):
    Path("small.toml").write_text(
        "[neuron]\ncompartments = 3\nranges = {leak_0 = [300, 1022]}\n[protocol]\nspikes = 2\n"
        '[search]\nstrategy = "ga"\npopulation = 6\nelites = 1\ngenerations = 1\nvalidations = 0\n'
    )
    launcher = ("--launcher", rig.launcher)
    cli("run", "small.toml", "--backend", "bss2", *launcher, "--journal", "run.jsonl")
    rig.nightly.write_bytes(b"cocolist of Tuesday")
    options = ("--generations", 2, "--out", "solution.json")
    cli("resume", "run.jsonl", *launcher, *options)
    solution = json.loads(Path("solution.json").read_text())
    assert solution["measurements"] == 18
    assert solution["backend"] == {
        "generation": None,
        "day": None,
        "name": "bss2",
        "simulated": True,
        "chip": "simulated-stand-in",
        "calibration": MONDAY,
        "circuits": [0, 1, 2, 3, 4, 5],
    }
