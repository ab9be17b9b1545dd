"""Protocols on NEURON and on the stand-in, against SciPy's integration of the cable."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from dendrotune.backends.base import BackendChoice, Request, Trial
from dendrotune.neuron.kinds import KINDS
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain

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
