"""The time-stepping solver against SciPy, closed forms and published counts. Units: ms, mV, pF."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from dendrotune.neuron.compartments import DEFAULTS, compartments
from dendrotune.neuron.tree import Tree
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain
from dendrotune.simulators.spiking import Observer, Stimuli, simulate

LIF = {"capacitance": 200, "leak": 12, "rest": -70, "threshold": -50, "reset": -60}
LIF |= {"refractory": 2, "synapse": 1 / 5, "inhibition": 1 / 8}
ADEX = LIF | {"threshold": -30, "exponential": 24, "onset": -50, "sharpness": 2}
ADEX |= {"adaptation_a": 2, "adaptation_b": 30, "adaptation_rate": 1 / 100}
FLAWS = {"reset_tau": 0.5, "saturation": 4e-4, "latency": 0.4, "adaptation_offset": 3}
GAINS = {"excitation_gain": 1.2, "inhibition_gain": 0.7, "source_gain": 0.9, "sink_gain": 1.3}
NEVER = np.inf
SOMA_ONLY = {"threshold": [-30, NEVER, NEVER, NEVER], "exponential": [24, 0, 0, 0]}
PLATEAU = {"threshold": [-50, -48], "reset": [-60, -25], "refractory": [2, 30], "holdoff": [0, 12]}
NEURONS = {
    "LIF": ((), LIF),
    "AdEx": ((), ADEX),
    "AdEx with the chip's flaws": ((), ADEX | FLAWS | GAINS),
    "an incomplete reset": ((), LIF | {"reset_tau": 1.8}),
    "a tree": ((0, 1, 1), ADEX | SOMA_ONLY | {"coupling": [0, 40, 15, 25]}),
    "a stiff link": ((0,), LIF | {"threshold": [-50, NEVER], "coupling": 2000}),
    "a plateau": ((0,), LIF | PLATEAU | {"coupling": 15}),
    "a plateau with a finite reset": ((0,), LIF | PLATEAU | FLAWS | {"coupling": 15}),
}


def barrage(size, duration=200.0):
    random = np.random.default_rng(size)
    trains = tuple(
        SpikeTrain(site, tuple(np.sort(random.uniform(0, duration, int(rate * duration)))), weight)
        for site in range(size)
        for rate, weight in ((0.15, 550), (0.04, -250))
    )
    steps = CurrentStep(0, 20.3, 90.7, 300), CurrentStep(size - 1, 120.1, 140.9, -200)
    return Protocol(duration, tuple(range(size)), trains, steps)


def run(parents, neurons, protocol, **options):
    stimuli = options.pop("stimuli", None) or Stimuli.of(protocol)
    return simulate(Tree(parents), neurons, stimuli, protocol.duration, protocol.bin_us, **options)


def by_scipy(parents, cells, protocol):
    """The mean voltages and the spikes, integrated from each event to the next."""
    n, p = len(cells), {name: cells[name] for name in DEFAULTS}
    links, eye = np.zeros((n, n)), np.eye(n)
    for child, parent in enumerate(parents, 1):
        links -= p["coupling"][child] * np.outer(*[eye[child] - eye[parent]] * 2)
    inputs = sorted(
        (t + p["latency"][0], x.site, x.weight) for x in protocol.trains for t in x.times
    )
    edges = [t for step in protocol.steps for t in step[1:3]]

    def slopes(_, y):
        v, w, excited, inhibited, _ = y.reshape(5, n)
        away, flow = v - p["rest"], links @ v + excited - inhibited + current - w
        leak = p["leak"] * away / np.sqrt(1 + p["saturation"] * away**2)
        upstroke = (
            armed * p["exponential"] * np.exp(((v - p["onset"]) / p["sharpness"]).clip(max=12))
        )
        pulled = flow / p["capacitance"] + (p["reset"] - v) / p["reset_tau"].clip(1e-9)
        dv = np.where(
            held, pulled * (p["reset_tau"] > 0), (flow - leak + upstroke) / p["capacitance"]
        )
        dw = p["adaptation_rate"] * (p["adaptation_a"] * (away - p["adaptation_offset"]) - w)
        return np.concatenate([dv, dw, -p["synapse"] * excited, -p["inhibition"] * inhibited, v])

    def crossing(_, y):
        return np.where(armed, y[:n] - p["threshold"], -1).clip(-1).max()

    crossing.terminal, crossing.direction = True, 1
    t, y, fired = 0.0, np.zeros((5, n)), np.full(n, -np.inf)
    y[0], spikes, areas = p["rest"], [[] for _ in cells], [np.zeros((n, 1))]
    while t < protocol.duration:
        while inputs and inputs[0][0] <= t:
            _, i, weight = inputs.pop(0)
            row, gain = (2, "excitation_gain") if weight > 0 else (3, "inhibition_gain")
            y[row, i] += abs(weight) * p[gain][i]
        is_over = y[0] >= p["threshold"] - 1e-6
        for i in np.flatnonzero(is_over & (t >= fired + p["refractory"] + p["holdoff"])):
            spikes[i].append(t)
            fired[i], y[1, i] = t, y[1, i] + p["adaptation_b"][i]
            y[0, i] = y[0, i] if p["reset_tau"][i] else p["reset"][i]
        ends = fired + p["refractory"], fired + p["refractory"] + p["holdoff"]
        held, armed, current = t < ends[0], t >= ends[1], np.zeros(n)
        for i, start, stop, code in protocol.steps:
            current[i] += (
                (start <= t < stop) * code * p["source_gain" if code > 0 else "sink_gain"][i]
            )
        ahead = np.r_[*ends, edges, [x[0] for x in inputs[:1]], protocol.duration]
        span = t, ahead[ahead > t].min()
        found = solve_ivp(
            slopes, span, y.ravel(), events=crossing, dense_output=True, rtol=1e-8, atol=1e-8
        )
        passed = protocol.bin_edges[(protocol.bin_edges > t) & (protocol.bin_edges <= found.t[-1])]
        areas += [found.sol(passed)[-n:]] if len(passed) else []
        t, y = found.t[-1], found.y[:, -1].reshape(5, n).copy()
    return np.diff(np.hstack(areas)) / protocol.bin_us, spikes


@pytest.mark.parametrize("name", NEURONS)
def test_voltages_and_spikes_agree_with_scipy(name):
    parents, values = NEURONS[name]
    neurons, protocol = compartments(1, len(parents) + 1, **values), barrage(len(parents) + 1)
    voltages, spikes = by_scipy(parents, neurons[0], protocol)
    assert all(
        len(own) >= 3 for own, cell in zip(spikes, neurons[0], strict=True) if cell["threshold"] < 0
    )
    for step_factor, ms, mv in ((2, 0.2, 1), (1, 0.05, 0.2), (0.1, 3e-4, 0.003)):
        found = run(parents, neurons, protocol, step_factor=step_factor)
        for own, true in zip(found.spikes[0], spikes, strict=True):
            assert own == pytest.approx(true, abs=ms)
        assert np.sqrt(np.mean((found.voltages[0] - voltages) ** 2)) < mv


def test_a_constant_drive_gives_the_intervals_of_the_closed_form():
    currents = np.linspace(250, 900, 20)
    drive = np.broadcast_to(currents[:, None, None], (20, 1, 500))
    found = run((), compartments(20, 1, **LIF), Protocol(500, ()), drive=drive)
    for (spikes,), rise in zip(found.spikes, currents / 12, strict=True):
        interval = 2 + 200 / 12 * np.log((rise - 10) / (rise - 20))
        assert len(spikes) > 5
        assert np.diff(spikes) == pytest.approx(interval, abs=1e-3)


@pytest.mark.parametrize(
    ("c", "leak", "rest", "a", "tau_w", "b", "reset", "pa", "count"),
    [
        (200, 10, -70, 2, 30, 0, -58, 500, 62),
        (200, 12, -70, 2, 300, 60, -58, 500, 12),
        (130, 18, -58, 4, 150, 120, -50, 400, 12),
        (200, 10, -58, 2, 120, 100, -46, 210, 11),
        (200, 12, -70, -10, 300, 0, -58, 300, 46),
        (100, 10, -65, -10, 90, 30, -47, 110, 32),
        (100, 10, -65, 10, 90, 100, -47, 180, 1),
        (100, 12, -60, -11, 130, 30, -48, 160, pytest.approx(33, abs=1)),  # chaotic
    ],
)
def test_nauds_patterns_have_their_counts(c, leak, rest, a, tau_w, b, reset, pa, count):
    """Naud et al. (2008), as in Brian 2's example. The counts are from Euler steps of 0.2 µs."""
    values = {"capacitance": c, "leak": leak, "rest": rest, "reset": reset, "refractory": 0}
    values |= {"adaptation_a": a, "adaptation_b": b, "adaptation_rate": 1 / tau_w}
    neurons = compartments(1, 1, **ADEX | values | {"threshold": 0, "exponential": 2 * leak})
    found = run((), neurons, Protocol(600, (), steps=(CurrentStep(0, 0, 600, pa),)))
    assert len(found.spikes[0][0]) == count


def test_a_neuron_does_not_depend_on_those_beside_it():
    """They fill several blocks and threads, and differ in kind and in their stimuli."""
    kinds = [LIF, ADEX, ADEX | FLAWS, LIF | PLATEAU] * 9
    neurons = np.concatenate([compartments(1, 2, **x) for x in kinds])
    neurons["coupling"][:, 1] = np.linspace(5, 400, len(kinds))
    protocol = barrage(2, 3000.5)
    stimuli = [Stimuli.of(barrage(2, 3000.0 - 50 * k)) for k in range(len(kinds))]
    together = run((0,), neurons, protocol, stimuli=stimuli, settling=30)
    for k in (0, 1, 18, 35):
        alone = run((0,), neurons[k : k + 1], protocol, stimuli=stimuli[k], settling=30)
        assert np.array_equal(alone.voltages[0], together.voltages[k])
        assert np.array_equal(alone.spikes[0][0], together.spikes[k][0])


def observed(neurons):
    protocol = barrage(1)
    true = run((), compartments(1, 1, **ADEX | FLAWS), protocol)
    observer = Observer(true.voltages[0], np.full((1, 200), 0.1))
    stimuli = Stimuli.of(protocol, true.spikes[0])
    return true, run((), neurons, protocol, stimuli=stimuli, observer=observer, step_factor=2)


@pytest.mark.parametrize("name", ["leak", "synapse", "onset", "reset_tau", "latency", "refractory"])
def test_an_observed_error_is_smooth_and_least_near_the_truth(name):
    neurons = compartments(41, 1, **ADEX | FLAWS)
    neurons[name] *= np.linspace(0.9, 1.1, 41)[:, None]
    true, found = observed(neurons)
    errors = found.voltages[:, 0] - true.voltages[0]
    assert abs(np.median(np.abs(errors), axis=1).argmin() - 20) <= 4
    slopes, bends = (np.linalg.norm(np.diff(errors, k, axis=0), axis=1) for k in (1, 2))
    assert (bends < 0.5 * slopes[1:]).all()


@pytest.mark.parametrize("name", DEFAULTS)
def test_wild_values_end_soon_and_spare_the_other_neurons(name):
    neurons = compartments(8, 1, **ADEX | FLAWS)
    neurons[name][1:, 0] = np.nan, np.inf, -np.inf, 0, -5, 1e-9, 1e9
    with np.errstate(all="ignore"):
        found = observed(neurons)[1]
        for k in range(2, 8):
            try:
                assert len(run((), neurons[k : k + 1], barrage(1)).spikes[0][0]) <= 2001
            except ValueError as error:
                assert "cannot be simulated" in str(error)
    assert np.array_equal(found.voltages[0], observed(neurons[:1])[1].voltages[0])
    assert np.isnan(found.voltages[1]).all()
    with pytest.raises(ValueError, match="not a number"):
        run((), neurons[1:2], barrage(1))


def test_a_neuron_that_never_pauses_keeps_all_its_spikes():
    neurons = compartments(1, 1, **LIF | {"reset": -40, "rest": -40, "refractory": 0})
    spikes = run((), neurons, Protocol(100.05, ()), settling=10.02).spikes[0][0]
    assert spikes == pytest.approx(0.08 + 0.1 * np.arange(1000))


@pytest.mark.parametrize(
    ("protocol", "options", "cause"),
    [
        (Protocol(10, (), (SpikeTrain(1, (1.0,), 5),)), {}, "does not exist"),
        (Protocol(10, (), (SpikeTrain(-1, (1.0,), 5),)), {}, "does not exist"),
        (Protocol(10, (), (SpikeTrain(0, (np.nan,), 5),)), {}, "no time"),
        (Protocol(np.inf, ()), {}, "duration"),
        (Protocol(10, (), bin_us=0), {}, "positive"),
        (Protocol(10, ()), {"drive": np.zeros((1, 1, 9))}, "10 bins"),
        (Protocol(10, ()), {"observer": Observer(*np.zeros((2, 2, 10)))}, "10 bins"),
    ],
)
def test_what_does_not_fit_is_refused(protocol, options, cause):
    with pytest.raises(ValueError, match=cause):
        run((), compartments(1, 1, **LIF), protocol, **options)


def in_a_new_python(code):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_passive_run_does_not_load_numba():
    code = """import sys, dendrotune
dendrotune.run(dendrotune.load_experiment("length"), seed=1)
print({"numba", "llvmlite"} & set(sys.modules))"""
    assert in_a_new_python(code) == "set()"


def test_a_new_process_finds_the_solver_compiled():
    run((), compartments(1, 1), Protocol(1, ()))
    code = """from dendrotune.simulators import spiking as s
s.simulate(s.Tree((0,)), s.compartments(3, 2), s.Stimuli.of(s.Protocol(1, ())), 1, 1)
print(len(s._run.stats.cache_hits), len(s._run.stats.cache_misses))"""
    assert in_a_new_python(code) == "1 0"
