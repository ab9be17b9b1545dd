"""Deep trees and large compartments, as the stand-in reads them off the switches."""

import json
import re

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn.bss2 import FirstContact
from dendrotune.backends.virtual import VirtualChip
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Neuron
from dendrotune.hardware.cost import paired_runs
from dendrotune.hardware.placement import free_places, in_order
from dendrotune.hardware.stimuli import most_sources_for
from dendrotune.hardware.wiring import wire, wiring_problem
from dendrotune.neuron.tree import Tree
from dendrotune.observe.traces import Traces
from tests.backends.pynn.test_script import run_script
from tests.standin.pynn_brainscales.brainscales2 import circuits, switches, synapses
from tests.standin.rig import placed_traces, synaptic_weights

THREE_ARMS = [0, 0, 0, 1, 2, 3]
TOO_DEEP = [0, 1, 1, 1, 2, 3, 4, 0, 8, 8, 8, 9, 10, 11, 0, 15, 15, 15, 16, 17, 18]
"""Three times THREE_ARMS on one compartment. No smaller tree lacks a backbone."""
SIZED = {"parents": THREE_ARMS, "circuits": [9, 2, 3, 2, 2, 4, 2]}
TIMES = np.geomspace(0.02, 400, 300)


def random_parents(generator, size):
    """From bushy to long, and numbered at random, so that the root may be anywhere."""
    number, reach = [0, *(1 + generator.permutation(size - 1))], generator.integers(1, size)
    parents = {number[i]: number[generator.integers(max(0, i - reach), i)] for i in range(1, size)}
    return [int(parents[child]) for child in range(1, size)]


def assert_reads_back(parents, sizes=None, first_circuit=0):
    wired = dendrotune.wiring(parents, sizes, first_circuit)
    found = switches.read_back(wired)
    owners = [{wired[number]["compartment"] for number in own} for own in found.compartments]
    assert all(len(each) == 1 for each in owners)
    names = [each.pop() for each in owners]
    counts = [
        (i, len(own)) for i, own in zip(names, found.compartments, strict=True) if i is not None
    ]
    assert sorted(counts) == list(enumerate(sizes or [2] * (len(parents) + 1)))
    links = [sorted((names[a], names[b])) for a, b in found.conductances.values()]
    assert sorted(links) == sorted(sorted(link) for link in enumerate(parents, start=1))
    assert len({number % 256 // 128 for number in wired}) == 1
    assert wired[min(wired)]["compartment"] is not None and min(wired) % 256 == first_circuit % 256


def test_every_tree_of_up_to_21_compartments_reads_back():
    generator = np.random.default_rng(0)
    for size in generator.integers(2, 22, 150):
        sizes = generator.choice([2, 2, 2, 3, 4, 7], size).tolist() if size % 2 else None
        assert_reads_back(random_parents(generator, size), sizes, generator.choice([0, 133, 385]))


@pytest.mark.parametrize(
    ("parents", "sizes"),
    [([0, 1, 2], [64] * 4), (list(range(63)), [64] + [2] * 63), ([0] * 40, [64] + [4] * 40)],
    ids=["every circuit", "a long chain", "a star"],
)
def test_large_compartments_take_both_rows(parents, sizes):
    assert_reads_back(parents, sizes)


@pytest.mark.parametrize("seed", range(12))
def test_epsps_are_those_of_the_tree_and_its_sizes(seed):
    generator = np.random.default_rng(seed)
    size = int(generator.integers(8, 15))
    sizes = generator.choice([2, 2, 2, 3, 6, 11], size).tolist() if seed % 3 else None
    mode = ["division", "normal"][seed % 2]
    neuron = Neuron.parse(
        {"parents": random_parents(generator, size), "circuits": sizes, "leak_mode": mode}
        | {"tune": ["leak", "coupling", *["capacitance"] * bool(sizes)]}
    )
    space, placement = neuron.space, wire(neuron.space, 131)
    settings = generator.integers(space.upper // 10, space.upper + 1).tolist()
    values = zip(placement.circuits, placement.configuration(space, settings), strict=True)
    config = {number: circuits.calibrated(number) | own for number, own in values}
    assert not switches.floating(config)
    core = circuits.Core(config)
    recorded = [placement.circuits[at] for at in placement.recorded]
    peaks = [[core.response(j, i, TIMES).max() for j in placement.active] for i in recorded]
    expected = placed_traces(neuron, settings, placement)[0] / synaptic_weights(placement.active)
    np.testing.assert_allclose(peaks, expected, rtol=0.005, atol=1e-5)
    assert [x // 128 for x in recorded] == [x // 128 for x in placement.active]
    assert paired_runs([placement]) == (size + 1) // 2


@pytest.mark.parametrize(
    ("circuit", "switch", "complaint"),
    [
        (2, "connect_soma", "both directly and through"),
        (2, "connect_soma_right", "tied directly to one piece"),
        (2, "connect_vertical", "one side only"),
        (5, "connect_right", "out of the neuron"),
        (0, "enable_conductance", "to no compartment"),
    ],
)
def test_reading_back_refuses_shorts(circuit, switch, complaint):
    wired = dendrotune.wiring([0, 1])
    wired[circuit][f"multicompartment_{switch}"] = True
    with pytest.raises(ValueError, match=complaint):
        switches.read_back(wired)


def offered(problem):
    found = dict(re.findall(r"(parents|circuits) = (\[.*?\])", problem))
    return json.loads(found["parents"]), json.loads(found.get("circuits", "null"))


def test_a_shape_that_does_not_fit_is_refused_with_one_that_does():
    problem = wiring_problem(Tree(tuple(TOO_DEEP)))
    assert problem.startswith("compartment 0 has 3 branches that each need both rows")
    parents, sizes = offered(problem)
    ((child, new),) = set(enumerate(parents, start=1)) - set(enumerate(TOO_DEEP, start=1))
    assert f"compartment {child} is joined to {new} instead of {TOO_DEEP[child - 1]}" in problem
    assert sizes is None
    assert_reads_back(parents)


def test_a_neuron_that_is_too_wide_is_refused_with_one_that_is_not():
    with pytest.raises(InputError, match="needs 130 columns") as refusal:
        dendrotune.wiring([0, 1, 2, 3], [64, 64, 64, 64, 4])
    assert offered(str(refusal.value)) == ([0, 1, 2, 3], [63, 63, 63, 63, 4])
    ternary = tuple(child // 3 for child in range(63))
    assert_reads_back(*offered(wiring_problem(Tree(ternary), 0, [64] + [4] * 63)))


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        (([0] * 64,), "parents"),
        (([0, 2],), "parents"),
        (("01",), "parents"),
        (([0], []), "circuits"),
        (([0], [2, 1]), "circuits"),
        (([0], [2, 65]), "circuits"),
        (([0], None, 512), "first_circuit"),
        (([0], None, -1), "first_circuit"),
    ],
)
def test_bad_arguments_are_named(arguments, field):
    with pytest.raises(InputError) as refusal:
        dendrotune.wiring(*arguments)
    assert refusal.value.field == field


def test_two_rows_begin_in_the_upper_one():
    assert dendrotune.wiring(np.array(THREE_ARMS), None, 300) == dendrotune.wiring(
        THREE_ARMS, None, 44
    )
    problem = wiring_problem(Tree(tuple(THREE_ARMS)), 511)
    assert problem.startswith("columns 255 to ")
    assert_reads_back(THREE_ARMS, None, int(re.search(r"(\d+) would fit", problem)[1]))


@pytest.mark.parametrize(
    ("place", "neuron", "count"),
    [
        (wire, {"parents": THREE_ARMS}, 24),
        (wire, {"parents": [0, 1], "circuits": [64, 64, 8]}, 2),
        (wire, {"parents": [0, 1], "circuits": [21, 2, 2]}, 20),
        (in_order, {"parents": [0, 1], "circuits": [64, 64, 8]}, 3),
    ],
)
def test_copies_do_not_overlap(place, neuron, count):
    space = Neuron.parse(neuron).space
    places = free_places(lambda first: place(space, first), 0, ())
    taken = [circuit for each in places for circuit in each.circuits]
    assert len(places) == count and len(set(taken)) == len(taken)
    assert all(place(space, each.circuits[0]) == each for each in places)


def test_each_row_has_its_own_synapses():
    placement = wire(Neuron(parents=tuple(child // 2 for child in range(20))).space)
    most = most_sources_for(placement)
    synapses.place_shared([[each] for each in placement.active for _ in range(most)])
    with pytest.raises(RuntimeError, match="do not fit"):
        synapses.place_shared([[each] for each in placement.active for _ in range(most + 1)])


@pytest.mark.parametrize("sizes", [(64, 2, 2), (2, 64, 2), (64, 64, 64)])
def test_first_contact_sees_the_epsp_of_large_compartments(sizes):
    contact = FirstContact(Neuron(compartments=3, circuits=sizes))
    experiment = Experiment(neuron=contact.neuron, protocol=contact.protocol)
    for number in range(4):
        chip = VirtualChip(experiment, BackendChoice(chip=number))
        every, shown = chip.record(Request.of(contact.settings, [0], 30)), contact.compartments
        assert every.amplitudes[0] > 40
        assert contact.problem(Traces(every.averages[shown], every.trials[shown])) is None


def test_a_search_its_file_and_its_script_agree_with_the_circuit(rig):
    placement = wire(Neuron.parse(SIZED).space, 7)
    site = next(i for i, each in enumerate(placement.active) if each >= 256)
    experiment = Experiment.parse(
        {
            "neuron": SIZED | {"input_site": site},
            "protocol": {"spikes": 1},
            "search": {"strategy": "random", "budget": 1, "validations": 0},
        }
    )
    run = dendrotune.run(experiment, rig.choice(first_circuit=263), seed=1, journal=False)
    assert run.hardware_runs == len(rig.events("run"))
    expected = placed_traces(experiment.neuron, run.estimate.settings, placement)[0][:, site]
    np.testing.assert_allclose(np.array(run.estimate.amplitudes)[:, 0], expected, atol=3)
    dendrotune.save(run, "solution.json")
    stored = dendrotune.load_result("solution.json")
    assert stored.placement == placement
    dendrotune.save(stored, "tuned.py")
    np.testing.assert_allclose(run_script(rig.nightly, **rig.environment)[0], expected, atol=3)
