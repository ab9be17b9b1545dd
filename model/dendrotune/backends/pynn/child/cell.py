"""A passive tree in pyNN.neuron. Exported scripts hold a copy, so it imports no Dendrotune."""

import fcntl
import importlib
import math
import os
import sysconfig
from contextlib import suppress
from typing import Any

# NEURON's millisecond stands for the chip's microsecond, and its millivolt for an ADC step.
# The paper's compartment has 1 nF, so a conductance in µS equals the chip's g / C in 1/µs.
LENGTH, DIAMETER, NECK_LENGTH = 10.0, 1000.0, 0.01  # µm
AREA = math.pi * DIAMETER * LENGTH * 1e-8  # cm²
RESISTIVITY = 100.0  # Ω cm
DELAY, LONGEST_STEP = 1.0, 0.05  # ms


def load_neuron() -> Any:
    """PyNN compiles its mechanisms at the first import, with tools that it seeks on PATH only."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    path = importlib.import_module("pyNN").__path__[0]
    folder = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(folder, fcntl.LOCK_EX)  # two first imports must not compile at once
        return importlib.import_module("pyNN.neuron")
    except OSError as error:
        raise OSError(
            "PyNN could not compile its mechanisms for NEURON. It needs a C++ compiler and make "
            f"(on Debian: apt install g++ make), and permission to write in {path}"
        ) from error
    finally:
        os.close(folder)


def morphology(parents: list[int]) -> Any:
    """Each coupling is a neck of 1 µS, which `tune` then scales."""
    from neuroml import Morphology, Point3DWithDiam, Segment
    from pyNN.morphology import NeuroMLMorphology

    segments: list[Any] = []

    def add(name: str, length: float, diameter: float) -> Any:
        start, end = (Point3DWithDiam(x=x, y=0, z=0, diameter=diameter) for x in (0, length))
        segments.append(Segment(id=len(segments), name=name, proximal=start, distal=end))
        return segments[-1]

    compartments = [add(f"c{i}", LENGTH, DIAMETER) for i in range(len(parents) + 1)]
    cross_section = 0.01 * RESISTIVITY * NECK_LENGTH  # µm²
    for child, parent in enumerate(parents, start=1):
        neck = add(f"neck{child}", NECK_LENGTH, 2 * math.sqrt(cross_section / math.pi))
        neck.parent, compartments[child].parent = compartments[parent], neck
    return NeuroMLMorphology(Morphology(segments=segments))


def build_neuron(sim: Any, parents: list[int], *values: Any) -> Any:
    """`add_neuron` in a new simulation."""
    sim.setup(timestep=LONGEST_STEP, min_delay=DELAY)
    return add_neuron(sim, parents, *values)


def add_neuron(
    sim: Any,
    parents: list[int],
    leak: list[float],
    coupling: list[float],
    tau_syn: float | list[float],
    capacitance: float | list[float] = 1.0,
) -> Any:
    """A population of one cell at rest at 0. Compartment i is "ci", and its synapse "syni"."""
    sim.simulator.h.secondorder = 2  # Crank-Nicolson, for the fast modes of strong couplings
    places, parts = sim.morphology, {}
    for i in range(len(leak)):
        parts[f"leak{i}"] = {"conductance_density": places.uniform(f"c{i}", 1.0), "e_rev": 0.0}
        parts[f"syn{i}"] = {"locations": places.centre(f"c{i}")}
    mechanisms = {
        "ion_channels": {f"leak{i}": sim.PassiveLeak for i in range(len(leak))},
        "post_synaptic_entities": {
            f"syn{i}": sim.CurrExpPostSynapticResponse for i in range(len(leak))
        },
    }
    cell_type = type("PassiveTree", (sim.MultiCompartmentNeuron,), mechanisms)(
        morphology=morphology(parents),
        cm=1e-3 / AREA,
        Ra=RESISTIVITY,
        ionic_species={},
        **parts,
    )
    neuron = sim.Population(1, cell_type, initial_values={"v": 0.0})
    neuron[0]._cell.rec.threshold = math.inf  # or NEURON would take any EPSP above 10 for a spike
    neuron.record("v", locations=[f"c{i}" for i in range(len(leak))])
    tune(sim, neuron, leak, coupling, tau_syn, capacitance)
    return neuron


def tune(
    sim: Any,
    neuron: Any,
    leak: list[float],
    coupling: list[float],
    tau_syn: float | list[float],
    capacitance: float | list[float] = 1.0,
    steps_per_tau: int = 4,
) -> None:
    """In µS, ms and nF, set on NEURON's own objects: PyNN cannot change a cell once it is built."""
    n = len(leak)
    taus, sizes = (x if isinstance(x, list) else [x] * n for x in (tau_syn, capacitance))
    sections = list(neuron[0]._cell.sections.values())
    for i, section in enumerate(sections[:n]):
        section.g_pas, section.cm = 1e-6 * leak[i] / AREA, 1e-3 * sizes[i] / AREA
        synapse(neuron, i).tau = taus[i]
    for neck, g in zip(sections[n:], coupling, strict=True):
        neck.Ra = RESISTIVITY / g
    fastest = min(*taus, min(sizes) / (max(leak) + max(coupling, default=0)))
    step = LONGEST_STEP / math.ceil(steps_per_tau * LONGEST_STEP / fastest)
    sim.simulator.state.dt = neuron.recorder.sampling_interval = step


def synapse(neuron: Any, site: int) -> Any:
    ((found,),) = neuron[0]._cell.synaptic_receptors[f"syn{site}"].values()
    return found


def midstep(sim: Any, neuron: Any, site: int) -> float:
    """NEURON holds a current through each step. Scaled by this, it is that of the step's middle."""
    return math.exp(-sim.get_time_step() / (2 * synapse(neuron, site).tau))


def add_input(sim: Any, neuron: Any, site: int, current: float, spike_times: list[float]) -> Any:
    """Each spike arrives after DELAY, as a current in nA that then decays."""
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=spike_times))
    return project(sim, source, neuron, f"syn{site}", current * midstep(sim, neuron, site))


def project(sim: Any, source: Any, neuron: Any, receptor: str, weight: Any) -> Any:
    """`weight` is in nA: one for all, or a column with one for each cell of the source."""
    static = sim.StaticSynapse(weight=weight, delay=DELAY)
    connector = sim.AllToAllConnector(location_selector="all")
    return sim.Projection(source, neuron, connector, static, receptor_type=receptor)


def voltages(neuron: Any) -> list[Any]:
    """The last run's neo signal of each compartment."""
    signals = {s.name: s for s in neuron.get_data(clear=True).segments[-1].analogsignals}
    return [signals[f"c{i}.v"] for i in range(len(signals))]
