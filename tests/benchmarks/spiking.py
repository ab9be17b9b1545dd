"""The time-stepping solver against Brian 2, NEST and Arbor, at equal accuracy of spike times.

SPIKING_PEERS names the Python of the peers' own environment, which `make bench` creates.
"""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from dendrotune.neuron.compartments import compartments
from dendrotune.neuron.tree import Tree
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain
from dendrotune.simulators.spiking import Stimuli, simulate
from tests.benchmarks import _spiking_peers as peers
from tests.benchmarks.harness import Figure, cpu_seconds

NEURONS, DURATION_MS = 50, 10_000.0
CELL = {"capacitance": 200, "rest": -70, "onset": -50, "slope": 2, "peak": -30, "reset": -58}
CELL |= {"a": 2, "b": 60, "tau_w": 300, "tau_e": 5, "tau_i": 8, "coupling": 30}
"""The adapting neuron of Naud et al. (2008). Further compartments are passive, in a chain."""
CASES = (
    (
        "1 compartment that fires at V_T with a = 0, a constant current",
        1,
        500,
        ("Brian 2", "NEST", "Arbor"),
    ),
    ("1 compartment, a barrage", 1, 0, ("Brian 2", "NEST")),
    ("5 compartments, a barrage", 5, 0, ("Brian 2",)),
)
"""Arbor's AdEx cell counts its spike at V_T and has no synaptic current, hence the first case."""


def figures():
    for name, size, current, able in CASES:
        job = _job(size, current)
        job["reference"] = [x.tolist() for x in _ours(job, 0.05)()]
        ours, setting, share = peers.quickest(_timed, ["step factor"], (2, 1, 0.5, 0.25), job)
        details = [f"{1000 * ours:.1f} ms ({setting}, {share:.1%})"]
        fastest = job["limit"]
        for peer in peers.PEERS:
            if peer not in able:
                details.append(f"{peer} has no such model")
            elif found := _peer(peer, job):
                details.append(f"{peer} {1000 * found[0]:,.0f} ms ({found[1]}, {found[2]:.1%})")
                fastest = min(fastest, found[0])
            else:
                details.append(f"{peer} is not accurate within {job['limit']:.2g} s")
        what = f"{NEURONS} neurons for 10 s against the fastest peer: {name}"
        yield Figure(what, fastest / ours, "× faster", at_least=2, detail="; ".join(details))


def _job(size, current):
    """The inputs lie on the coarsest grid that a peer tries, so that none has to round them."""
    random, grid, trains = np.random.default_rng(size), np.arange(2, DURATION_MS, 1.0), []
    for site in range(0 if current else size):
        for per_ms, weight in ((0.4, 280), (0.1, -200)):
            trains.append((site, weight, grid[random.random(len(grid)) < per_ms].tolist()))
    leaks = random.uniform(10, 14, NEURONS).tolist()
    cell = CELL | {"current": current} | ({"peak": CELL["onset"], "a": 0} if current else {})
    job = {"cell": cell, "size": size, "trains": trains, "leaks": leaks}
    return job | {"duration": DURATION_MS, "limit": 60.0}


def _ours(job, step_factor):
    """Like the peers, it records only the spikes: there is one bin."""
    cell, size, leaks = job["cell"], job["size"], np.array(job["leaks"])[:, None]
    soma = np.arange(size) == 0
    neurons = compartments(
        NEURONS,
        size,
        **{name: cell[name] for name in ("capacitance", "rest", "onset", "reset", "coupling")},
        leak=leaks,
        synapse=1 / cell["tau_e"],
        inhibition=1 / cell["tau_i"],
        threshold=np.where(soma, cell["peak"], np.inf),
        exponential=soma * leaks * cell["slope"],
        sharpness=cell["slope"],
        adaptation_a=soma * cell["a"],
        adaptation_b=cell["b"],
        adaptation_rate=1 / cell["tau_w"],
    )
    trains = tuple(SpikeTrain(site, times, weight) for site, weight, times in job["trains"])
    step = CurrentStep(0, 0, DURATION_MS, cell["current"])
    stimuli, tree = (
        Stimuli.of(Protocol(DURATION_MS, (), trains, (step,))),
        Tree(tuple(range(size - 1))),
    )
    run = partial(
        simulate, tree, neurons, stimuli, DURATION_MS, DURATION_MS, step_factor=step_factor
    )
    return lambda: [own[0] for own in run().spikes]


def _timed(job, _, step_factor):
    """The processor time of all threads together."""
    run = _ours(job, step_factor)
    return cpu_seconds(run, 3), run()


def _peer(name, job):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job))
        # With -I, no benchmark beside the script hides a library of the same name.
        command = [os.environ["SPIKING_PEERS"], "-I", peers.__file__, name, folder]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(Path(folder, "found.json").read_text())
