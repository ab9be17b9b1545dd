"""Sets up the stand-in in a folder, and reads what happened to it."""

import json
import shlex
import sys
import time
from pathlib import Path

import numpy as np
from scipy.linalg import expm

from dendrotune import epsp_peaks
from dendrotune.backends.base import BackendChoice
from dendrotune.features.bins import EDGES
from tests.standin.pynn_brainscales.brainscales2 import circuits, faults, synapses


class Rig:
    def __init__(self, folder, api="new", chip="simulated-stand-in"):
        self.folder, self._settings = Path(folder), {}
        self.folder.mkdir(exist_ok=True)
        self.configure(api=api, chip=chip, analog={}, memory=300e6, seconds_per_ms=0)
        self.configure(cadc={}, spoiled={}, equal_synapses=False)
        self.nightly = self.folder / "spiking_cocolist.pbin"
        self.nightly.write_bytes(b"cocolist of Monday")
        self.environment = {
            "PYTHONPATH": str(Path(__file__).parent),
            "STANDIN_BENCH": str(self.folder),
            "OMP_NUM_THREADS": "1",
        }
        assignments = [f"{name}={value}" for name, value in self.environment.items()]
        self.launcher = shlex.join(["env", *assignments, sys.executable])

    def configure(self, **settings):
        self._settings |= settings
        (self.folder / "settings.json").write_text(json.dumps(self._settings))

    def choice(self, **settings):
        return BackendChoice.parse({"name": "bss2", "launcher": self.launcher} | settings)

    def fail_next_run(self, fault):
        (self.folder / "fault").write_text(fault)

    def spoil(self, circuit, how="dead"):
        """For good, in one of the ways of `faults.LASTING`."""
        assert how in faults.LASTING
        self.configure(spoiled=self._settings["spoiled"] | {circuit: how})

    def events(self, kind):
        path = self.folder / "events.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def forget(self):
        (self.folder / "events.jsonl").unlink(missing_ok=True)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def synaptic_weights(active, sources=5, weight=63):
    """The total weight into each compartment, if all get their sources in order."""
    targets = np.repeat(active, sources).tolist()
    rows = [
        own[x]
        for x, own in zip(targets, synapses.place_shared([[x] for x in targets]), strict=True)
    ]
    strengths = synapses.strength(np.array(rows), np.array(targets))
    return weight * strengths.reshape(-1, sources).sum(axis=1)


def true_amplitudes(neuron, settings, leak_circuits, coupling_circuits, weights=None):
    """What the stand-in must show if it was wired as `neuron` says, by the cable solver."""
    n = neuron.compartments

    def conductances(curve, numbers, dacs, mode):
        flags = mode == "division", mode == "multiplication"
        return [curve(np.array(numbers), np.array(dacs), *flags)]

    leak = conductances(circuits.leak, leak_circuits, settings[:n], neuron.leak_mode)
    coupling = conductances(
        circuits.coupling, coupling_circuits, settings[n:], neuron.coupling_mode
    )
    peaks = epsp_peaks(neuron.tree.parents, leak, coupling, circuits.TAU_SYN)
    weights = synaptic_weights(leak_circuits) if weights is None else weights
    return weights * circuits.STEPS_PER_WEIGHT * peaks[0]


def placed_traces(neuron, settings, placement, sources=5):
    """`true_traces` of a neuron of any sizes, on these circuits."""
    couplings = [placement.parameters[f"coupling_{i}"] for i in range(1, neuron.compartments)]
    owned = placement.compartments
    return true_traces(neuron, settings, placement.active, couplings, sources, owned)


def true_traces(neuron, settings, active, coupling_circuits, sources=5, owned=None):
    """Peaks and binned traces for any kinds and modes, by stepping the circuit's equations.

    `owned` are the circuits of each compartment, where those are not pairs.
    """
    owned = owned or [(each, each + 1) for each in active]
    n, space = neuron.compartments, neuron.space
    codes, modes = space.by_kind(np.array(settings)), space.by_kind(space.parameters)

    def conductances(curve, numbers, kind):
        mode = np.array([each.mode for each in modes[kind]])
        flags = 1 * (mode == "division"), 1 * (mode == "multiplication")
        return curve(np.array(numbers), codes[kind], *flags)

    leaks = [
        sum(conductances(circuits.leak, number, "leak")[i] for number in own[::2])
        for i, own in enumerate(owned)
    ]
    matrix = np.diag(leaks)
    couplings = conductances(circuits.coupling, coupling_circuits, "coupling")
    for link, g in zip(neuron.tree.links, couplings, strict=True):
        matrix[np.ix_(link, link)] += [[g, -g], [-g, g]]
    counts = np.array([len(own) for own in owned])
    sizes = (np.rint(codes.get("capacitance", 63) * counts / 2) + 6 * counts) / 75
    taus = np.full(n, circuits.TAU_SYN)
    if "synapse" in codes:
        taus = circuits.tau_syn(np.array(active), codes["synapse"])
    currents = circuits.STEPS_PER_WEIGHT * synaptic_weights(
        active, sources, codes.get("weight", 63)
    )
    system = np.block(
        [[-matrix / sizes[:, None], np.diag(1 / sizes)], [np.zeros((n, n)), np.diag(-1 / taus)]]
    )
    step, states = expm(system / 10), [expm(system / 20)[:, n:] * currents]
    while len(states) < 10 * EDGES[-1]:
        states.append(step @ states[-1])
    voltages = np.stack(states, axis=-1)[:n]
    bins = np.split(voltages, (10 * EDGES[1:-1]).astype(int), axis=-1)
    return voltages.max(axis=-1), np.stack([each.mean(axis=-1) for each in bins], axis=-1)
