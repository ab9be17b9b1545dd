"""The guide's network, run through neurons.py as a user would, and made of textbook neurons."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from dendrotune.storage.scripts import neurons_module
from tests.conftest import ROOT
from tests.firing.rig import integrate, textbook, textbook_values

_GUIDE = (ROOT / "docs/guide/many-neurons.md").read_text(encoding="utf-8")
SCRIPT = re.search(r"### A network that fires.*?```ipython\n(.*?)```", _GUIDE, re.DOTALL)[1]
DURATION_MS = 4000
_WATCHING = """
import pickle
import neurons

asked, project = [], neurons.project

def watched(pynn, sources, targets, name, connector, **strength):
    made = project(pynn, sources, targets, name, connector, **strength)
    for each in made:
        source = sources[each.source].number if isinstance(sources, list) else [each.source]
        asked.append((source, targets[each.target].number, name, strength))

neurons.project = watched
{script}
with open("found.pickle", "wb") as file:
    pickle.dump((trains_ms, asked, *found), file)
"""


def guides_network(runs, folder=".", script=SCRIPT, **environment):
    """The input trains, the connections that were asked for, the spikes and the voltages.

    A connection is (a neuron's number or [a train's], the target's number, its site, pa or mv).
    """
    Path(folder, "neurons.py").write_text(neurons_module(runs), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-c", _WATCHING.format(script=script)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr
    return pickle.loads(Path(folder, "found.pickle").read_bytes())


def textbook_psp(experiment, site, pa):
    """Its signed height in mV at that site."""
    quiet, stirred = (
        textbook(experiment, events, duration=100)[0][site] for events in ([], [(1, site, pa)])
    )
    return max(stirred - quiet, key=abs)


def textbook_network(experiment, trains_ms, connections, duration=DURATION_MS, dt=0.02):
    """The voltages as (neuron, compartment, step), and the spikes of each neuron's first one."""
    n, names = experiment.neuron.compartments, experiment.neuron.names
    copies = 1 + max(target for _, target, _, _ in connections)
    per_mv = {
        (x, sign): sign / textbook_psp(experiment, x, sign) for x in range(n) for sign in (1, -1)
    }
    events, synapses = [], []
    for source, target, name, strength in connections:
        site, mv = names.index(name), strength.get("mv")
        pa = strength["pa"] if mv is None else mv * per_mv[site, np.sign(mv)]
        if isinstance(source, list):
            events += [(time, n * target + site, pa) for time in trains_ms[source[0]]]
        else:
            synapses.append((n * source, n * target + site, pa))
    # A coupling of 0 joins each neuron to the first, so that all are one tree.
    own = experiment.neuron.tree.parents
    parents = [x for k in range(copies) for x in (0, *(n * k + each for each in own))][1:]
    values = {
        name: np.tile(np.broadcast_to(x, n), copies)
        for name, x in textbook_values(experiment).items()
    }
    voltages, spikes = integrate(parents, values, events, (), duration, dt, synapses=synapses)
    return voltages.reshape(copies, n, -1), spikes[::n]
