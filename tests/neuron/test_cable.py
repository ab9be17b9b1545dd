import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from dendrotune import InputError, epsp_peaks
from dendrotune.neuron.tree import Tree
from dendrotune.simulators import cable
from tests.reference.recorded import from_neuron

NEURON = from_neuron()


@st.composite
def neurons(draw, most=12):
    """Any tree, with conductances from the whole range of the chip's three modes."""
    n = draw(st.integers(2, most))
    parents = [draw(st.integers(0, child)) for child in range(n - 1)]
    logs = draw(st.lists(st.floats(-2, 0.7), min_size=2 * n - 1, max_size=2 * n - 1))
    leak, coupling = np.split(10 ** np.array(logs), [n])
    return parents, leak, coupling


def integrated(parents, leak, coupling, tau_syn, site, times):
    """Eq. 2, written out current by current and stepped through time."""

    def slope(time, voltage):
        change = -leak * voltage
        change[site] += np.exp(-time / tau_syn)
        for child, (parent, conductance) in enumerate(zip(parents, coupling, strict=True), 1):
            current = conductance * (voltage[parent] - voltage[child])
            change[child] += current
            change[parent] -= current
        return change

    start = np.zeros(len(leak))
    return solve_ivp(slope, (0, times[-1]), start, "LSODA", times, rtol=1e-9, atol=1e-13).y


@pytest.mark.parametrize("name", NEURON["cables"])
def test_peaks_and_traces_match_neuron(name):
    case = NEURON["cables"][name]
    leak, coupling, capacitance, tau_syn = (
        np.array([case[key]], float) for key in ("leak", "coupling", "capacitance", "tau_syn")
    )
    system = cable.modes(Tree(tuple(case["parents"])), leak, coupling, capacitance)
    sites = range(leak.size)
    peaks = cable.peaks(system, sites, tau_syn).height[0]
    np.testing.assert_allclose(peaks, case["peaks"], rtol=1e-3)
    traces = cable.responses(system, sites, np.array([NEURON["times"]]), tau_syn)[0, :, -1]
    np.testing.assert_allclose(traces, case["traces"], rtol=1e-4, atol=1e-7)
    if (capacitance == 1).all():
        peaks = epsp_peaks(case["parents"], leak, coupling, case["tau_syn"][0])[0]
        np.testing.assert_allclose(peaks, case["peaks"], rtol=1e-3)


@given(neurons(most=7), st.floats(1, 30))
def test_peaks_match_the_integrated_equations(neuron, tau_syn):
    parents, leak, coupling = neuron
    traces = integrated(*neuron, tau_syn, 0, np.geomspace(1e-2, 2e3, 3000))
    peaks = epsp_peaks(parents, [leak], [coupling], tau_syn)[0, :, 0]
    np.testing.assert_allclose(peaks, traces.max(axis=1), rtol=1e-3, atol=1e-9)


def test_the_longest_chain_matches_the_integrated_equations():
    draws = np.random.default_rng(0)
    neuron = list(range(63)), draws.uniform(0.01, 0.08, 64), draws.uniform(0.3, 2.5, 63)
    traces = integrated(*neuron, 10, 0, np.geomspace(1e-1, 2e3, 3000))
    peaks = epsp_peaks(neuron[0], [neuron[1]], [neuron[2]], 10)[0, :, 0]
    np.testing.assert_allclose(peaks, traces.max(axis=1), rtol=1e-3, atol=1e-9)


def test_traces_match_the_integrated_equations():
    parents, leak, coupling = (0, 1, 1), np.array([0.05, 0.1, 0.02, 0.3]), np.array([0.1, 0.4, 0.2])
    times = np.linspace(0, 200, 401)
    system = cable.modes(Tree(parents), leak[None], coupling[None])
    traces = cable.responses(system, [2], times[None], 10)[0, :, 0]
    np.testing.assert_allclose(traces, integrated(parents, leak, coupling, 10, 2, times), atol=1e-6)


@given(neurons())
def test_input_and_recording_site_can_be_swapped(neuron):
    parents, leak, coupling = neuron
    peaks = epsp_peaks(parents, [leak], [coupling], 10)[0]
    np.testing.assert_allclose(peaks, peaks.T, rtol=1e-9, atol=1e-13)
    assert (peaks.argmax(axis=0) == np.arange(len(leak))).all()


@given(neurons(), st.floats(1, 30), st.sampled_from([0, 1e-15, -1e-12, 1e-9, -1e-6]))
def test_equal_time_constants_give_an_alpha_function(neuron, tau, nudge):
    """With equal leaks, the sum over all compartments is t exp(-t / tau), whatever the tree."""
    parents, leak, coupling = neuron
    leak, times = np.full((1, len(leak)), (1 + nudge) / tau), np.linspace(0, 10 * tau, 51)
    system = cable.modes(Tree(tuple(parents)), leak, coupling[None])
    total = cable.responses(system, [0], times[None], tau)[0].sum(axis=0)[0]
    np.testing.assert_allclose(total, times * np.exp(-times / tau), rtol=1e-4, atol=1e-12)
    uncoupled = epsp_peaks(parents, leak, [0 * coupling], tau)[0]
    np.testing.assert_allclose(uncoupled, np.eye(len(uncoupled)) * tau / np.e, rtol=1e-3, atol=1e-9)


def test_a_row_does_not_depend_on_its_batch():
    draws = np.random.default_rng(1)
    leak, coupling = draws.uniform(0.01, 1, (700, 5)), draws.uniform(0.01, 1, (700, 4))
    together = epsp_peaks([0, 1, 2, 3], leak, coupling, 10)
    for row in (0, 311, 312, 699):
        alone = epsp_peaks([0, 1, 2, 3], leak[[row]], coupling[[row]], 10)
        np.testing.assert_allclose(alone[0], together[row], rtol=1e-12)
    assert epsp_peaks([0], np.empty((0, 2)), np.empty((0, 1)), 10).shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [0.1, 0.1], [0.1], 10), r"leak as \(batch, 2\)"),
        (([0], [[0.1, -0.1]], [[0.1]], 10), "not negative"),
        (([0], [[0.1, np.nan]], [[0.1]], 10), "finite"),
        (([0], [[0.1, 0.1]], [[0.1]], 0), "tau_syn"),
        (([0], [[0, 0]], [[0.1]], 10), "no leak"),
        (([2, 1], [[0.1] * 3], [[0.1] * 2], 10), "cycle 1 -> 2 -> 1"),
        (([0, 7], [[0.1] * 3], [[0.1] * 2], 10), "compartment 2 is an orphan"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        epsp_peaks(*arguments)
