"""The stand-in reads the circuit off the switches, and the cable solver says what it should do."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dendrotune.experiment import Neuron
from dendrotune.hardware.wiring import wire, wiring_problem
from dendrotune.neuron.tree import Tree
from tests.standin.pynn_brainscales.brainscales2 import circuits
from tests.standin.rig import true_amplitudes

MODES = st.sampled_from(["division", "normal", "multiplication"])
TIMES = np.geomspace(0.02, 400, 500)


def closed(parameters, switch):
    return [i for i, circuit in enumerate(parameters) if circuit[f"multicompartment_{switch}"]]


def test_a_chain_has_the_papers_layout():
    space = Neuron(compartments=3).space
    parameters = wire(space, 0).configuration(space, [10, 11, 12, 21, 22])
    assert closed(parameters, "connect_right") == [0, 2, 4]
    assert closed(parameters, "enable_conductance") == [2, 4]
    assert closed(parameters, "connect_soma") == closed(parameters, "connect_soma_right") == [1, 3]
    assert [circuit["leak_i_bias"] for circuit in parameters] == [10, 0, 11, 0, 12, 0]
    assert [parameters[i]["multicompartment_i_bias_nmda"] for i in (2, 4)] == [21, 22]
    assert [parameters[i]["membrane_capacitance_capacitance"] for i in (1, 3, 5)] == [0, 0, 0]


@pytest.mark.parametrize("circuits", [4, 5, 22, 26, 64])
def test_the_leaks_of_a_large_compartment_are_scattered_and_keep_their_sum(circuits):
    space = Neuron.parse({"parents": [0], "circuits": [circuits, 2]}).space
    placement, count = wire(space, 0), (circuits + 1) // 2
    for code in 0, 1, 9, 20, 511, 1017, 1021, 1022:
        values = placement.configuration(space, [code, 300, *space.untuned[2:].tolist()])
        leaks = [values[x]["leak_i_bias"] for x in placement.compartments[0][::2]]
        assert sum(leaks) == count * code
        assert max(code - 5, code > 0) <= min(leaks) <= max(leaks) <= min(code + 5, 1022)
        if 20 <= code <= 1017:
            assert max(map(leaks.count, leaks)) == -(-count // 11)
        assert values[placement.active[1]]["leak_i_bias"] == 300


@st.composite
def backbones_with_leaves(draw):
    """Numbered at random, so that the root may be anywhere."""
    backbone = draw(st.integers(1, 5))
    hubs = [
        *range(backbone - 1),
        *draw(st.lists(st.integers(0, backbone - 1), min_size=1, max_size=6)),
    ]
    number = draw(st.permutations(range(len(hubs) + 1)))
    links = [{number[i], number[hub]} for i, hub in enumerate(hubs, start=1)]
    parent, reached = {}, [0]
    for here in reached:
        for (there,) in (link - {here} for link in links if here in link):
            if there not in reached:
                parent[there] = here
                reached.append(there)
    return tuple(parent[child] for child in sorted(parent))


def assert_wired_right(neuron, first_circuit, sites):
    wiring, n = wire(neuron.space, first_circuit), neuron.compartments
    settings = np.random.default_rng(n).integers(100, 1023, len(neuron.space)).tolist()
    parameters = wiring.configuration(neuron.space, settings)
    config = {
        number: circuits.calibrated(number) | values
        for number, values in zip(wiring.circuits, parameters, strict=True)
    }
    numbers = [wiring.parameters[name] for name in neuron.space.names]
    expected = true_amplitudes(neuron, settings, numbers[:n], numbers[n:], weights=1)
    core = circuits.Core(config)
    for i, j in sites:
        active = wiring.active
        peak = core.response(active[j], active[i], TIMES).max()
        assert peak == pytest.approx(expected[i, j], rel=0.005, abs=1e-6)


@given(backbones_with_leaves(), MODES, MODES, st.sampled_from([0, 33, 128, 490]))
def test_any_backbone_with_leaves_behaves_as_its_tree(parents, leak_mode, coupling_mode, first):
    neuron = Neuron(parents=parents, leak_mode=leak_mode, coupling_mode=coupling_mode)
    n = neuron.compartments
    assert_wired_right(neuron, first, itertools.product(range(n), [0, n - 1]))


@pytest.mark.parametrize("parents", [tuple(range(63)), (0,) * 63], ids=["chain", "star"])
def test_64_compartments_fill_a_quadrant(parents):
    assert_wired_right(Neuron(parents=parents), 384, [(1, 0), (63, 63), (62, 63)])


def test_one_row_keeps_its_layout():
    placement = wire(Neuron(parents=(3, 0, 0, 3)).space, 300)
    assert placement.active == [306, 300, 308, 302, 304]
    assert [placement.parameters[f"coupling_{i}"] for i in range(1, 5)] == [302, 308, 306, 304]
    assert closed(placement.switches.values(), "connect_soma") == [1, 3, 7]
    assert closed(placement.switches.values(), "connect_soma_right") == [1, 3, 4, 5, 7]


def test_a_quadrants_border_is_named():
    assert wiring_problem(Tree.chain(5), 118) is None
    assert "119 to 128 cross the quadrant border" in wiring_problem(Tree.chain(5), 119)
    assert "502 would fit" in wiring_problem(Tree.chain(5), 511)
    assert "498 would fit" in wiring_problem(Tree.chain(5), 511, [6, 2, 2, 2, 2])
