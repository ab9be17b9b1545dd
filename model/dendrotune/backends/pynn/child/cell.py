"""A passive tree in pyNN.neuron. Exported scripts hold a copy, so it imports no Dendrotune."""

import fcntl
import importlib
import math
import os
import sysconfig
from contextlib import suppress
from typing import Any

# NEURON's millisecond stands for the chip's microsecond, and its millivolt for an ADC step.
# A compartment has 1 nF, so a conductance in µS equals the chip's g / C in 1/µs.
LENGTH, DIAMETER, NECK_LENGTH = 10.0, 1000.0, 0.01  # µm
AREA = math.pi * DIAMETER * LENGTH * 1e-8  # cm²
RESISTIVITY = 100.0  # Ω cm
DELAY = 1.0  # ms


def load_neuron() -> Any:
    """PyNN compiles its mechanisms at the first import, with tools that it seeks on PATH only."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    folder = os.open(importlib.import_module("pyNN").__path__[0], os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(folder, fcntl.LOCK_EX)  # two first imports must not compile at once
        return importlib.import_module("pyNN.neuron")
    finally:
        os.close(folder)


def morphology(parents: list[int], coupling: list[float]) -> Any:
    """PyNN has one resistivity for a cell, so each coupling is a neck of the right width."""
    from neuroml import Morphology, Point3DWithDiam, Segment
    from pyNN.morphology import NeuroMLMorphology

    segments: list[Any] = []

    def add(name: str, length: float, diameter: float) -> Any:
        start, end = (Point3DWithDiam(x=x, y=0, z=0, diameter=diameter) for x in (0, length))
        segments.append(Segment(id=len(segments), name=name, proximal=start, distal=end))
        return segments[-1]

    compartments = [add(f"c{i}", LENGTH, DIAMETER) for i in range(len(parents) + 1)]
    for child, (parent, g) in enumerate(zip(parents, coupling, strict=True), start=1):
        cross_section = 0.01 * g * RESISTIVITY * NECK_LENGTH  # µm²
        neck = add(f"neck{child}", NECK_LENGTH, 2 * math.sqrt(cross_section / math.pi))
        neck.parent, compartments[child].parent = compartments[parent], neck
    return NeuroMLMorphology(Morphology(segments=segments))


def build_neuron(
    sim: Any, parents: list[int], leak: list[float], coupling: list[float], tau_syn: float
) -> Any:
    """A population of one cell at rest at 0. Compartment i is "ci", and its synapse "syni"."""
    sim.setup(timestep=0.05, min_delay=DELAY)
    sim.simulator.h.secondorder = 2  # Crank-Nicolson, for the fast modes of strong couplings
    places, parts = sim.morphology, {}
    for i, g in enumerate(leak):
        density = places.uniform(f"c{i}", 1e-6 * g / AREA)
        parts[f"leak{i}"] = {"conductance_density": density, "e_rev": 0.0}
        parts[f"syn{i}"] = {"locations": places.centre(f"c{i}"), "tau_syn": tau_syn}
    mechanisms = {
        "ion_channels": {f"leak{i}": sim.PassiveLeak for i in range(len(leak))},
        "post_synaptic_entities": {
            f"syn{i}": sim.CurrExpPostSynapticResponse for i in range(len(leak))
        },
    }
    cell_type = type("PassiveTree", (sim.MultiCompartmentNeuron,), mechanisms)(
        morphology=morphology(parents, coupling),
        cm=1e-3 / AREA,
        Ra=RESISTIVITY,
        ionic_species={},
        **parts,
    )
    neuron = sim.Population(1, cell_type, initial_values={"v": 0.0})
    neuron.record("v", locations=[f"c{i}" for i in range(len(leak))])
    return neuron


def add_input(sim: Any, neuron: Any, site: int, current: float, spike_times: list[float]) -> Any:
    """Each spike arrives after DELAY, as a current in nA that then decays."""
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=spike_times))
    synapse = sim.StaticSynapse(weight=current, delay=DELAY)
    connector = sim.AllToAllConnector(location_selector="all")
    return sim.Projection(source, neuron, connector, synapse, receptor_type=f"syn{site}")


def voltages(neuron: Any) -> list[Any]:
    """The last run's neo signal of each compartment."""
    signals = {s.name: s for s in neuron.get_data(clear=True).segments[-1].analogsignals}
    return [signals[f"c{i}.v"] for i in range(len(signals))]
