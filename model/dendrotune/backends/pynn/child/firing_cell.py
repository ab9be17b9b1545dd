"""A tree that fires, in pyNN.neuron. Exported scripts hold a copy, so it imports no Dendrotune."""

import hashlib
import math
import os
import platform
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

# NEURON's millisecond stands for the chip's microsecond, and its millivolt for an ADC step.
# The paper's compartment has 1 nF. Synaptic weights and current codes are those of the chip.
SIDE = 100.0  # µm, a compartment's length and diameter
FIRING_STEP, STEPS_PER_TAU = 0.025, 16  # ms, at most; and at least, in the fastest time constant
Values = Mapping[str, Sequence[float]]
"""For each PARAMETER of the mechanism, a value for each compartment."""

MECHANISM = """
NEURON {
    POINT_PROCESS TunedCompartment
    RANGE capacitance, leak, coupling, rest, saturation
    RANGE synapse, inhibition, excitation_gain, inhibition_gain, source_gain, sink_gain, latency
    RANGE peak, reset, reset_tau, refractory, holdoff, exponential, onset, sharpness
    RANGE adaptation_a, adaptation_b, adaptation_rate, adaptation_offset
    NONSPECIFIC_CURRENT i
}
PARAMETER {
    capacitance leak coupling rest saturation
    synapse inhibition excitation_gain inhibition_gain source_gain sink_gain latency
    peak reset reset_tau refractory holdoff exponential onset sharpness
    adaptation_a adaptation_b adaptation_rate adaptation_offset
}
ASSIGNED { v dt i excited inhibited adapted upstroke rise previous is_reset is_armed }
DEFINE ARRIVAL 1
DEFINE OUTSET 2
DEFINE SPIKE 3
DEFINE RELEASE 4
DEFINE REARM 5

INITIAL {
    excited = 0  inhibited = 0  adapted = 0  upstroke = 0  rise = 0
    previous = v  is_reset = 0  is_armed = 1
    net_send(0, OUTSET)
}

BREAKPOINT {
    SOLVE advance
    i = adapted + inhibited - excited
    if (!is_reset) {
        i = i - upstroke + leak * (v - rest) / sqrt(1 + saturation * (v - rest) * (v - rest))
    } else if (reset_tau > 0) {
        i = i + capacitance * (v - reset) / greater(reset_tau, dt / 2)
    } else {
        i = 1e6 * (v - reset)
    }
}

: NEURON holds a current through each step, so these are the values of the next step's middle.
PROCEDURE advance() {
    LOCAL steady
    excited = excited * exp(-synapse * dt)
    inhibited = inhibited * exp(-inhibition * dt)
    steady = adaptation_a * (v - rest - adaptation_offset)
    adapted = steady + (adapted - steady) * exp(-adaptation_rate * dt)
    rise = v - previous
    previous = v
    if (exponential > 0 && is_armed) {
        upstroke = exponential * exp((lesser(v + rise / 2, peak) - onset) / sharpness)
        : One step must not carry the voltage far beyond the threshold.
        upstroke = lesser(upstroke, capacitance * greater(peak + sharpness - v, 0) / dt)
    }
}

FUNCTION lesser(a, b) { if (a < b) { lesser = a } else { lesser = b } }
FUNCTION greater(a, b) { if (a > b) { greater = a } else { greater = b } }

NET_RECEIVE(weight) {
    LOCAL late
    if (flag == 0) {
        net_send(latency, ARRIVAL)
    } else if (flag == ARRIVAL && weight > 0) {
        excited = excited + weight * excitation_gain * exp(-synapse * dt / 2)
    } else if (flag == ARRIVAL) {
        inhibited = inhibited - weight * inhibition_gain * exp(-inhibition * dt / 2)
    } else if (flag == RELEASE) {
        is_reset = 0
    } else if (flag == OUTSET || flag == REARM) {
        is_armed = 1
        rise = 0
        WATCH (v > peak) SPIKE
        if (v >= peak) { net_send(0, SPIKE) }
    } else if (is_armed) {
        : The crossing lies within the last step, and the refractory time counts from there.
        late = 0
        if (rise > 0 && v > peak) {
            late = dt * lesser((v - peak) / rise, 1)
            v = greater(peak, v - rise)
        }
        net_event(t)
        is_armed = 0  is_reset = 1  upstroke = 0
        adapted = adapted + adaptation_b
        if (reset_tau <= 0) { v = reset }
        previous = v
        net_send(greater(refractory - late, 0), RELEASE)
        net_send(greater(refractory + holdoff, 0.1) - late, REARM)
    }
}
"""


def load_mechanism(sim: Any) -> None:
    """Compiles it at the first use, into the user's cache."""
    h = sim.simulator.h
    if hasattr(h, "TunedCompartment"):
        return
    key = repr((MECHANISM, h.nrnversion(), h.neuronhome(), platform.machine(), platform.libc_ver()))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dendrotune"
    folder = cache / f"neuron-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            (build := Path(scratch, "build")).mkdir()
            (build / "compartment.mod").write_text(MECHANISM)
            done = subprocess.run(["nrnivmodl"], cwd=build, capture_output=True, text=True)
            if done.returncode:
                said = " ".join(x for x in done.stderr.splitlines() if "error" in x.lower())
                raise OSError(
                    "NEURON could not compile the mechanism that fires. It needs a C++ compiler "
                    f"and make (on Debian: apt install g++ make). It said: {said}"
                )
            with suppress(OSError):  # another process was faster
                build.rename(folder)
    sim.simulator.load_mechanisms(str(folder))


def add_firing_neuron(sim: Any, *trees: Sequence[int]) -> Any:
    """A population with a cell for each compartment, as on the chip. `tune_firing` must follow.

    Each records "v" and "spikes", and is a source and a target of projections like any PyNN cell.
    Inhibitory weights are negative. A tree is a list of parents, and several follow each other.
    """
    load_mechanism(sim)
    h = sim.simulator.h
    h.secondorder = 2  # Crank-Nicolson

    class Compartment:
        """What pyNN.neuron expects of a native cell."""

        def __init__(self) -> None:
            self.source_section = section = h.Section()
            section.L = section.diam = SIDE
            self.source = self.excitatory = self.inhibitory = h.TunedCompartment(section(0.5))
            self.rec, self.spike_times = h.NetCon(self.source, None), h.Vector()
            self.traces: dict[object, list[Any]] = defaultdict(list)
            self.recording_time = False

        def memb_init(self) -> None:
            self.source_section.v = self.source.rest

    description = {
        "model": Compartment,
        "recordable": ["v", "spikes"],
        "units": {"v": "mV"},
        "receptor_types": ("excitatory", "inhibitory"),
        "conductance_based": False,
    }
    size = sum(len(parents) + 1 for parents in trees)
    population = sim.Population(size, type("Tuned", (sim.NativeCellType,), description)())
    sections = [each._cell.source_section for each in population]
    for parents in trees:
        for child, parent in enumerate(parents, start=1):
            sections[child].connect(sections[parent](0.5))
        del sections[: len(parents) + 1]
    return population


def tune_firing(sim: Any, neuron: Any, values: Values) -> None:
    """Sets the values, and the time step that they need."""
    for site, each in enumerate(neuron):
        own, section = each._cell.source, each._cell.source_section
        for name, by_site in values.items():
            setattr(own, "peak" if name == "threshold" else name, by_site[site])  # a word of NMODL
        section.cm = 1e5 * own.capacitance / (math.pi * SIDE**2)
        if site:  # its first half is the link to its parent
            section.Ra = 50 * math.pi * SIDE / own.coupling
    membrane = (max(values["leak"]) + max(values["coupling"])) / min(values["capacitance"])
    fastest = max(membrane, *values["synapse"], *values["inhibition"])
    sim.simulator.state.dt = FIRING_STEP / math.ceil(STEPS_PER_TAU * FIRING_STEP * fastest)


def play(
    sim: Any,
    neuron: Any,
    settling: float,
    duration: float,
    trains: Sequence[tuple[int, Sequence[float], float]] = (),
    steps: Sequence[tuple[int, float, float, float]] = (),
    recorded: Sequence[int] = (),
) -> tuple[Any, list[Any], list[Any]]:
    """Returns the times, the voltage of each recorded compartment, and the spikes of all.

    A train is (compartment, times, weight), and a step is (compartment, start, stop, code). The
    time 0 comes after `settling`. The stimuli are NEURON's own, since PyNN's are never freed.
    """
    h, cells = sim.simulator.h, [each._cell for each in neuron]
    links, held = [h.NetCon(None, cells[site].source) for site, _, _ in trains], []
    for site, start, stop, code in steps:
        own = cells[site].source
        held.append(clamp := h.IClamp(own.get_segment()))
        clamp.delay, clamp.dur = settling + start, stop - start
        clamp.amp = code * (own.source_gain if code > 0 else own.sink_gain)

    def send() -> None:
        for link, (_, times, weight) in zip(links, trains, strict=True):
            link.weight[0] = weight
            for time in times:
                link.event(settling + time)

    held.append(h.FInitializeHandler(send))
    traces = [h.Vector().record(cells[site].source_section(0.5)._ref_v) for site in recorded]
    neuron.record("spikes")
    sim.run(settling + math.ceil(duration))
    voltages = [np.array(each) for each in traces]
    fired = [np.array(each.spike_times) - settling for each in cells]
    held.clear()
    neuron.recorder.clear()
    sim.simulator.state.reset()
    times = np.arange(len(voltages[0]) if voltages else 0) * sim.get_time_step() - settling
    return times, voltages, [each[(each >= 0) & (each < duration)] for each in fired]
