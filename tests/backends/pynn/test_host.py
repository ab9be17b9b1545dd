"""Several neurons in one child, against the stand-in."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pkgutil import resolve_name
from threading import Event

import numpy as np
import pytest

from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn import process
from dendrotune.backends.pynn.process import ChildFailed
from dendrotune.backends.select import create_backend
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES
from dendrotune.observe.observation import PEAK, TRACE
from tests.standin.pynn_brainscales.brainscales2 import cadc
from tests.standin.rig import placed_traces

FIRST_CIRCUITS = [300, 0, 7, 130, 401, 506, 250, 263]
NEURON = {"compartments": 3, "tune": ["leak", "coupling", "weight"], "coupling_mode": "auto"}
PAIR = {"compartments": 2}


def unopened(choice, first_circuits, neuron):
    copies = [create_backend(Experiment.parse({"neuron": neuron}), choice) for _ in first_circuits]
    for copy, first in zip(copies, first_circuits, strict=True):
        if placement := copy.layout(first):
            copy.place(placement)
    return resolve_name(copies[0].host)(copies)


@pytest.fixture
def host(rig):
    with ExitStack() as held:

        def opened(first_circuits=FIRST_CIRCUITS, neuron=NEURON, choice=None):
            found = unopened(choice or rig.choice(), first_circuits, neuron)
            held.enter_context(closing(found)).open(Event())
            return found

        yield opened


def requests_for(numbers, inputs, spikes, seed=0):
    generator = np.random.default_rng(seed)
    rows = ([*generator.integers(600, 1023, 5), *generator.integers(35, 64, 3)] for _ in numbers)
    return {
        number: replace(Request.of(np.array(row), inputs, spikes), features=(PEAK, TRACE))
        for number, row in zip(numbers, rows, strict=True)
    }


def truth(copy, request):
    peaks, traces = placed_traces(copy.neuron, request.settings[0], copy.placement)
    return peaks[:, request.inputs], traces[:, request.inputs]


def assert_observes(chip, requests):
    for number, found in chip.observe(requests).items():
        peaks, traces = truth(chip.copies[number], requests[number])
        np.testing.assert_allclose(found.peaks[0], peaks, atol=3)
        np.testing.assert_allclose(found.features[TRACE][0], traces, atol=2)


def assert_samples(chip, requests, gains=cadc.GAINS):
    for number, (times, codes) in chip.sample(requests).items():
        copy, request = chip.copies[number], requests[number]
        assert codes.shape == (copy.neuron.compartments, len(request.inputs), request.spikes, 100)
        assert np.nanmin(times) < -40 and np.nanmax(times) > 120
        assert (np.isfinite(codes).sum(axis=-1) == 97).all()
        assert 60 < np.nanmin(codes) < 100
        true = truth(copy, request)[1]
        for site in np.ndindex(codes.shape[:2]):
            traces = true[site] / gains[copy.placement.active[site[0]] // 128]
            at, above = times[site], codes[site] - codes[site][times[site] < 0].mean()
            expected = np.interp(at, [0, *(EDGES[1:] + EDGES[:-1]) / 2], [0, *traces])
            assert np.nanmean((above - expected) ** 2) < 1.2**2


def test_copies_in_two_rows_are_read_by_both_converters(rig, host):
    chip = host([0, 141], {"parents": [0, 0, 0, 1, 2, 3], "circuits": [5, 2, 2, 2, 2, 2, 2]})
    request = Request.of(np.array([800] * 13 + [63] * 7), [2, 0], 2)
    requests = dict.fromkeys([0, 1], replace(request, features=(PEAK, TRACE)))
    rig.forget()
    assert_observes(chip, requests)
    assert len(rig.events("run")) == chip.hardware_runs(requests) == 7
    assert_samples(chip, requests)


def test_copies_share_a_child_the_sources_and_the_runs(rig, host):
    chip = host()
    assert chip.uncounted_runs == len(rig.events("run")) == 2
    assert [copy.info.circuits[0] for copy in chip.copies] == FIRST_CIRCUITS
    chip.copies[2].set_modes({"coupling_1": "multiplication"})
    for seed, (numbers, runs) in enumerate([(range(8), 13), ([4, 1], 3), ([2, 7], 4)]):
        requests, before = requests_for(numbers, [2, 0], 2, seed), len(rig.events("run"))
        assert_observes(chip, requests)
        assert len(rig.events("run")) - before == chip.hardware_runs(requests) == runs
    (request,) = requests_for([5], [1], 2).values()
    recorded = chip.observe({5: replace(request, with_traces=True)})[5]
    np.testing.assert_allclose(
        recorded.traces.amplitudes, truth(chip.copies[5], request)[0][:, 0], atol=3
    )
    assert len(rig.events("setup")) == 1
    assert {event["projections"] for event in rig.events("map")} == {3}


@pytest.mark.parametrize("api", ["february", "new"])
def test_both_converters_by_turns(rig, host, api):
    gains = [2.0, 2.9, 2.3, 2.6]
    rig.configure(api=api, cadc={"gains": gains})
    chip = host()
    assert chip.has_cadc
    for seed, numbers in enumerate([range(8), [6, 3]]):
        rig.forget()
        assert_samples(chip, requests_for(numbers, [2, 0], 2, seed), gains)
        spikes = [run["spikes"][0][1] for run in rig.events("run")]
        assert spikes == [[42.5], [42.5], [41.65], [41.65]]
        assert_observes(chip, requests_for([0, 2], [1], 2, seed))
    assert len({event["pid"] for event in rig.events("run")}) == 1


def test_bad_copies_stop_no_other_even_without_the_cadc(rig, host):
    rig.configure(api="old")
    for circuit, how in {300: "dead", 7: "stuck", 133: "mute"}.items():
        rig.spoil(circuit, how)
    chip, requests = host(), requests_for(range(5), [0], 2)
    assert chip.uncounted_runs == 6 and not chip.has_cadc
    answers = chip.observe(requests)
    assert answers[0].peaks.max() < 3
    assert "compartment 0 rests at 1023" in str(answers[2])
    assert "compartment 1 is empty" in str(answers[3])
    for number in 1, 4:
        peaks, _ = truth(chip.copies[number], requests[number])
        np.testing.assert_allclose(answers[number].peaks[0], peaks, atol=3)
    with pytest.raises(BackendError, match="cannot read the CADC"):
        chip.sample(requests)
    assert len(rig.events("setup")) == 1


def test_a_crash_costs_one_call_and_a_mute_circuit_only_its_samples(rig, host):
    chip, requests = host([0, 7]), requests_for(range(2), [0], 1)
    rig.fail_next_run("crash")
    with pytest.raises(ChildFailed, match="status -9"):
        chip.sample(requests)
    rig.spoil(7, "mute")
    counts = [
        np.isfinite(each.codes).sum(axis=-1).ravel() for each in chip.sample(requests).values()
    ]
    np.testing.assert_array_equal(counts, [[97, 97, 97], [0, 97, 97]])


def test_first_contact_gives_up_after_a_few_copies(rig, host):
    for first in FIRST_CIRCUITS:
        rig.spoil(first)
    with pytest.raises(BackendError, match=r"none of the 4 copies tried works.*no EPSP"):
        host(neuron=PAIR)
    assert len(rig.events("run")) == 4


def test_copies_must_not_overlap(rig):
    with pytest.raises(InputError, match="two copies lie on circuit 3"):
        unopened(rig.choice(), [0, 3], PAIR)


@pytest.mark.usefixtures("compiler")
def test_neuron_serves_all_copies_with_one_child(host, monkeypatch):
    started, child = [], process.Child
    monkeypatch.setattr(process, "Child", lambda *args: started.append(args) or child(*args))
    chip = host([0, 0], choice=BackendChoice(name="neuron"))
    chip.copies[1].set_modes({"coupling_1": "multiplication"})
    requests = requests_for(range(2), [0], 1)
    for number, found in chip.observe(requests).items():
        expected = chip.copies[number].noise_free(requests[number].settings, [0])
        np.testing.assert_allclose(found.peaks, expected, rtol=0.01)
    assert len(started) == 1
