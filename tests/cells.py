"""Cells of our own making, and NEURON's EPSPs for any SWC or ASC file."""

import json
import subprocess
import sys

import numpy as np


def ball_and_stick(points=50, length=500.0, radius=1.0, soma_radius=10.0):
    """The ids run from 1, the soma, to `points` + 1, the tip."""
    places = np.linspace(soma_radius, soma_radius + length, points)
    rows = [f"{i + 2} 3 {x} 0 0 {radius} {i + 1}" for i, x in enumerate(places)]
    return "\n".join([f"1 1 0 0 0 {soma_radius} -1", *rows]) + "\n"


def branching_swc(points, seed=0):
    """About 3 mm of tapering dendrite in 31 sections, however finely it is traced."""
    random, each = np.random.default_rng(seed), points // 31
    rows, ends = ["1 1 0 0 0 8 -1"], [(1, np.array([8.0, 0, 0]), 1.2)]
    for section in range(31):
        parent, place, radius = ends[(section + 1) // 2]
        direction = random.standard_normal(3)
        step = random.uniform(60, 140) / each * direction / np.linalg.norm(direction)
        for _ in range(each):
            place, radius = place + step, radius * 0.7 ** (1 / each)
            numbers = " ".join(f"{x:.4f}" for x in (*place, radius))
            rows.append(f"{len(rows) + 1} 3 {numbers} {parent}")
            parent = len(rows)
        ends.append((parent, place, radius))
    return "\n".join(rows) + "\n"


_IN_NEURON = """
import json, sys, time
import numpy as np
from neuron import h
path, wanted, micrometres, step, membrane, is_step = json.loads(sys.argv[1])
h.load_file("stdrun.hoc"); h.load_file("import3d.hoc")
reader = h.Import3d_SWC_read() if path.endswith(".swc") else h.Import3d_Neurolucida3()
reader.quiet = 1; reader.input(path)
h.Import3d_GUI(reader, 0).instantiate(None)
for section in [each for each in h.allsec() if "axon" in each.name()]:
    h.delete_section(sec=section)
traced = [(s, i) for s in h.allsec() if "soma" not in s.name() for i in range(1, s.n3d())]
places = np.array([(s.x3d(i), s.y3d(i), s.z3d(i)) for s, i in traced])
found = [traced[np.linalg.norm(places - x, axis=1).argmin()] for x in wanted]
for section in h.allsec():
    section.Ra, section.nseg = 150, 1 + 2 * int(section.L / micrometres / 2)
    section.insert("pas"); section.g_pas, section.e_pas = 1 / 20000, 0
for section, _ in found:
    section.nseg = 1 + 2 * int(section.L * 10 / micrometres / 2)
if membrane:
    for section in h.allsec():
        for segment in section:
            x = 0 if "soma" in section.name() else h.distance(h.soma[0](0.5), segment)
            rm, segment.cm, section.Ra = eval(membrane, {"np": np, "x": x, "name": section.name()})
            segment.g_pas = 1 / rm
sites = [h.soma[0](0.5)] + [s(min(1, s.arc3d(i) / s.L)) for s, i in found]
traces = [h.Vector().record(site._ref_v) for site in sites]
end = 200 if is_step else 60
times = h.Vector(np.arange(0, end + 1, step))
current = h.Vector(np.exp(-np.array(times) / (1e9 if is_step else 3)))
h.dt, h.secondorder, found, began = step, 0, [], time.process_time()
peaks = []
for site in sites:
    clamp = h.IClamp(site); clamp.dur = 1e9
    current.play(clamp._ref_amp, times, True)
    h.finitialize(0)
    while h.t < end: h.fadvance()
    found.append([np.array(each)[:: max(1, round(0.025 / step))] for each in traces])
    peaks.append([each.max() for each in traces])
    current.play_remove(); clamp.amp = 0
seconds = time.process_time() - began
print(json.dumps([np.transpose(peaks).tolist(), seconds, np.swapaxes(found, 0, 1).tolist()]))
"""


def neuron_epsps(path, points, micrometres, step):
    """Peaks for the default membrane, and their seconds. The first point is the soma."""
    table = {int(row[0]): row[2:5].tolist() for row in np.loadtxt(path)}
    peaks, seconds, _ = _in_neuron(path, [table[x] for x in points[1:]], micrometres, step, "", 0)
    return np.array(peaks), seconds


def neuron_traces(path, places, membrane="", is_step=False):
    """Times in ms, and (site, input, time) mV for 1 nA, at the soma and at these coordinates.

    `membrane` is a formula for Rm, Cm and Ra, from a section's `name` and the distance `x`.
    """
    traces = np.array(
        _in_neuron(path, np.asarray(places).tolist(), 10, 0.025, membrane, is_step)[2]
    )
    return 0.025 * np.arange(traces.shape[2]), traces


def _in_neuron(path, *arguments):
    command = [sys.executable, "-c", _IN_NEURON, json.dumps([str(path), *arguments])]
    done = subprocess.run(command, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def comb(points, suffix, folder, spines=True):
    """1,000 µm of dendrite. With `spines`, every second point is a spine of 1 µm, on a fork."""
    count = points // 2 if spines else points
    places, path = np.linspace(10, 1010, count).tolist(), folder / f"comb{suffix}"
    square = [(8, 0, 0, 0), (0, 8, 0, 0), (-8, 0, 0, 0), (0, -8, 0, 0)]
    if suffix == ".swc":
        rows = [f"{i + 2} 3 {x} 0 0 1 {i + 1}" for i, x in enumerate(places)]
        rows += [f"{count + i + 2} 3 {x} 1 0 0.1 {i + 2}" for i, x in enumerate(places * spines)]
        path.write_text("\n".join(["1 1 0 0 0 10 -1", *rows]))
    elif suffix == ".asc":
        soma = " ".join("({} {} {} {})".format(*each) for each in square)
        rows = [f"({x} 0 0 2)" + f" ( ({x} 1 0 0.2) |" * spines for x in places]
        ends = " Normal" + ")" * count * spines
        path.write_text(f"((CellBody) {soma})\n((Dendrite)\n" + "\n".join(rows) + ends + ")\n")
    else:
        import h5py

        rows, structure = list(square), [(0, 1, -1)]
        if not spines:
            rows, structure = rows + [(x, 0, 0, 2) for x in places], [*structure, (4, 3, 0)]
        for i, x in enumerate(places * spines):
            structure += [(len(rows), 3, max(0, 2 * i - 1)), (len(rows) + 2, 3, 2 * i + 1)]
            rows += [(places[max(0, i - 1)], 0, 0, 2), (x, 0, 0, 2), (x, 0, 0, 0.2), (x, 1, 0, 0.2)]
        with h5py.File(path, "w") as file:
            file["points"], file["structure"] = np.float32(rows), np.int32(structure)
    return path


def step_response_csv(times=None, voltages=None):
    """A step of -50 pA from 50 ms on, by default into 150 MΩ and 20 ms, with a little noise."""
    if times is None:
        times = np.arange(0, 250, 0.1)
        voltages = 7.5 * np.expm1(-(times - 50).clip(0) / 20)
    noisy = voltages - 70 + 0.02 * np.random.default_rng(0).standard_normal(len(times))
    rows = (f"{t:.3f},{v:.4f},{-50 * (t >= 50)}" for t, v in zip(times, noisy, strict=True))
    return "\n".join(["time (ms),voltage (mV),current (pA)", *rows])
