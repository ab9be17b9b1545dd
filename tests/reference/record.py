"""Records the EPSPs that NEURON gives for our own cables and cells, as a reference for the solvers.

Run it as `python -m tests.reference.record`. It uses neither PyNN nor any of Dendrotune's code.
"""

import json
import re
import tempfile
from pathlib import Path

import neuron
import numpy as np
from neuron import h

from tests.cells import neuron_epsps
from tests.reference.recorded import CELLS, FILE

# NEURON's ms, µS, nF, nA and mV stand for the solver's µs, 1/µs and units of C, I and U.
STEP, DURATION = 0.002, 120
SAMPLED_TIMES = [0.5, 2, 8, 30, 100]
SEGMENT_UM, CELL_STEP = 1, 0.002

METHOD = {
    "cables": "One section of one segment for each compartment, joined centre to centre. The "
    f"current is exp(-t / tau_syn). Crank-Nicolson in steps of {STEP}. Peaks are by compartment "
    "and input. Traces are by compartment and time, for the input at the last compartment.",
    "cells": f"Import3d, in segments of {SEGMENT_UM} µm, and ten times finer around the sites. "
    "Rm is 20 kΩ cm², Cm 1 µF/cm² and Ra 150 Ω cm, and the current exp(-t / 3 ms) nA. Backward "
    f"Euler in steps of {CELL_STEP} ms. Peaks are in mV, by point and input.",
}


def cable(parents, leak, coupling, tau_syn=10, capacitance=1):
    """A cable's description, with each single number repeated for all compartments."""
    size = len(parents) + 1
    return {
        "parents": parents,
        "leak": np.full(size, leak).tolist(),
        "coupling": np.full(size - 1, coupling).tolist(),
        "tau_syn": np.full(size, tau_syn).tolist(),
        "capacitance": np.full(size, capacitance).tolist(),
    }


CABLES = {
    "a pair": cable([0], [0.03, 0.2], 0.07),
    "an even chain": cable([0, 1, 2, 3], 0.05, 0.12),
    "an uneven chain": cable([0, 1, 2, 3], [0.02, 0.3, 0.011, 0.09, 0.6], [2.1, 0.04, 0.5, 0.15]),
    "a chain as slow as its synapse": cable([0, 1], 0.125, 0.3, tau_syn=8),
    "a long chain": cable(list(range(9)), 0.04, 0.9, tau_syn=4),
    "a star": cable([0, 0, 0, 0], [0.2, 0.02, 0.05, 0.1, 0.4], [0.03, 0.1, 0.6, 3], tau_syn=2),
    "a tree numbered out of order": cable(
        [3, 0, 0, 1, 1, 2],
        [0.06, 0.02, 0.15, 0.04, 0.3, 0.08, 0.03],
        [0.4, 0.09, 1.2, 0.2, 0.05, 0.7],
    ),
    "a tree with capacitances and synapses of its own": cable(
        [0, 1, 1],
        [0.16, 0.05, 0.02, 0.04],
        [0.25, 0.08, 0.5],
        tau_syn=[12, 6, 1.5, 20],
        capacitance=[4, 1, 0.3, 0.7],
    ),
}

CELL_POINTS = {"branching": [1, 7, 28, 137, 143], "preset": [1, 10, 20, 27, 34]}


def compartments(parents, leak, coupling, capacitance):
    """The centres of the sections that make the cable."""
    centres = [h.Section()(0.5) for _ in leak]
    for centre, conductance, size in zip(centres, leak, capacitance, strict=True):
        centre.sec.L = centre.sec.diam = 100
        centre.sec.insert("pas")
        area_cm2 = centre.area() * 1e-8
        centre.cm = 1e-3 * size / area_cm2
        centre.g_pas, centre.e_pas = 1e-6 * conductance / area_cm2, 0
    for child, parent, conductance in zip(centres[1:], parents, coupling, strict=True):
        child.sec.connect(centres[parent])
        # ri() is the resistance from this centre to the parent's, in MΩ.
        child.sec.Ra /= child.ri() * conductance
    return centres


def cable_epsps(parents, leak, coupling, tau_syn, capacitance):
    centres = compartments(parents, leak, coupling, capacitance)
    recorded = [h.Vector().record(centre._ref_v) for centre in centres]
    times = h.Vector(np.arange(0, DURATION + 1, STEP))
    h.load_file("stdrun.hoc")
    h.dt, h.steps_per_ms, h.secondorder = STEP, 1 / STEP, 2
    peaks = []
    for centre, tau in zip(centres, tau_syn, strict=True):
        clamp, current = h.IClamp(centre), h.Vector(np.exp(-times.as_numpy() / tau))
        clamp.dur = DURATION + 1
        current.play(clamp._ref_amp, times, True)
        h.finitialize(0)
        h.continuerun(DURATION)
        traces = np.array([each.as_numpy() for each in recorded])
        assert (traces[:, -1] < traces.max(axis=1)).all(), "an EPSP has not peaked yet"
        peaks.append(traces.max(axis=1))
        current.play_remove()
        clamp.amp = 0
    samples = [round(time / STEP) for time in SAMPLED_TIMES]
    return {"peaks": rounded(np.transpose(peaks)), "traces": rounded(traces[:, samples])}


def cell_epsps(name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cell.swc")
        path.write_text(CELLS[name])
        peaks, _ = neuron_epsps(path, CELL_POINTS[name], SEGMENT_UM, CELL_STEP)
    return {"points": CELL_POINTS[name], "peaks_mv": rounded(peaks)}


def rounded(table):
    return [[float(f"{value:.6g}") for value in row] for row in table]


def main():
    reference = {
        "simulator": f"NEURON {neuron.__version__}",
        "method": METHOD,
        "times": SAMPLED_TIMES,
        "cables": {name: each | cable_epsps(**each) for name, each in CABLES.items()},
        "cells": {name: cell_epsps(name) for name in CELLS},
    }
    text = json.dumps(reference, indent=1, ensure_ascii=False)
    rows_on_one_line = re.sub(r"\[[^\[\]\"]*\]", lambda row: json.dumps(json.loads(row[0])), text)
    FILE.write_text(rows_on_one_line + "\n", "utf-8")


if __name__ == "__main__":
    main()
