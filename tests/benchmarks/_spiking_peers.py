"""Runs Brian 2, NEST or Arbor in their own environment: PYTHON _spiking_peers.py PEER FOLDER.

FOLDER holds `job.json`, in ms, mV, pA, pF and nS. Each peer tries ever finer settings. The
quickest that is accurate goes to `found.json`.
"""

import importlib
import json
import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np

STEPS_MS = (1.0, 0.5, 0.25, 0.1, 0.05, 0.025, 0.01, 0.005, 0.0025, 0.001, 0.0005)
WINDOW_MS, ACCURATE = 1.0, 0.95


def agreement(found, wanted):
    """The share of all spikes that lie within the window of one of the reference's."""
    near = total = 0
    for own, true in zip(found, wanted, strict=True):
        apart = np.abs(np.subtract.outer(own, true))
        near += (apart.min(axis=0, initial=np.inf) <= WINDOW_MS).sum()
        total += max(len(own), len(true))
    return near / total


def quickest(simulator, variants, steps, job):
    """Its seconds, setting and agreement. No setting is refined once it is too slow to win."""
    best, limit = None, job["limit"]
    for variant in variants:
        for step in steps:
            seconds, spikes = simulator(job, variant, step)
            share = agreement(spikes, job["reference"])
            if share >= ACCURATE:
                seconds = min(seconds, simulator(job, variant, step)[0])
                if best is None or seconds < best[0]:
                    best, limit = (seconds, f"{variant} {step:g}", share), min(limit, seconds)
            if share >= ACCURATE or seconds > limit:
                break
    return best


def brian(*setting):
    """In a fork its objects get the same names each time, so little is compiled again."""
    importlib.import_module("brian2")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(_brian, setting)


def _brian(job, method, step):
    """Standalone C++ with its default -O3, -ffast-math and -march=native. A tree is one unit."""
    import brian2 as b2

    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = []
    b2.defaultclock.dt = step * b2.ms
    cell, size = job["cell"], job["size"]
    lines = ["leak : 1 (constant)", "dw/dt = (a * (v0 - rest) - w) / (tau_w * ms) : 1"]
    for i in range(size):
        total = f"leak * (rest - v{i})"
        total += "".join(f" + coupling * (v{k} - v{i})" for k in (i - 1, i + 1) if 0 <= k < size)
        if i == 0:
            total += " + current - w + leak * slope * exp((clip(v0, -1e3, peak) - onset) / slope)"
        if job["trains"]:
            total += f" + e{i} + h{i}"
            lines += [
                f"de{i}/dt = -e{i} / (tau_e * ms) : 1",
                f"dh{i}/dt = -h{i} / (tau_i * ms) : 1",
            ]
        lines.append(f"dv{i}/dt = ({total}) / (capacitance * ms) : 1")
    group = b2.NeuronGroup(
        len(job["leaks"]),
        "\n".join(lines),
        threshold="v0 >= peak",
        reset="v0 = reset; w += b",
        method=method,
        namespace=cell,
        name="cells",
    )
    group.leak = job["leaks"]
    for i in range(size):
        setattr(group, f"v{i}", np.full(len(group), cell["rest"]))
    monitor = b2.SpikeMonitor(group, name="spikes")
    network = b2.Network(group, monitor)
    if trains := job["trains"]:
        sources = np.concatenate([np.full(len(x[2]), k) for k, x in enumerate(trains)])
        times = np.concatenate([x[2] for x in trains]) * b2.ms
        generator = b2.SpikeGeneratorGroup(len(trains), sources, times, when="start", name="inputs")
        # One pathway for all trains is quicker than one for each.
        names = [f"{'e' if weight > 0 else 'h'}{site}" for site, weight, _ in trains]
        jumps = [f"{x}_post += {trains[k][1]} * int(i == {k})" for k, x in enumerate(names)]
        synapses = b2.Synapses(generator, group, on_pre="\n".join(jumps), name="synapses")
        synapses.connect()
        synapses.pre.when = "before_groups"
        network.add(generator, synapses)
    network.run(job["duration"] * b2.ms, namespace={})
    b2.device.build(directory=str(Path(job["folder"], "brian")), with_output=False)
    # It stamps a spike with the beginning of its step.
    return b2.device._last_run_time, [x / b2.ms + step / 2 for x in monitor.spike_trains().values()]


def nest(job, tolerance, step):
    """`aeif_psc_exp`, which adapts its own steps within each one of the grid."""
    import nest

    nest.ResetKernel()
    nest.verbosity, nest.resolution = nest.VerbosityLevel.ERROR, step
    names = {"C_m": "capacitance", "E_L": "rest", "V_m": "rest", "V_th": "onset", "V_peak": "peak"}
    names |= {"Delta_T": "slope", "V_reset": "reset", "a": "a", "b": "b", "tau_w": "tau_w"}
    names |= {"tau_syn_ex": "tau_e", "tau_syn_in": "tau_i", "I_e": "current"}
    values = {theirs: float(job["cell"][ours]) for theirs, ours in names.items()}
    cells = nest.Create("aeif_psc_exp", len(job["leaks"]), values | {"gsl_error_tol": tolerance})
    cells.g_L = job["leaks"]
    for _, weight, times in job["trains"]:
        source = nest.Create("spike_generator", params={"spike_times": np.array(times) - 1})
        nest.Connect(source, cells, syn_spec={"weight": float(weight), "delay": 1.0})
    recorder = nest.Create("spike_recorder")
    nest.Connect(cells, recorder)
    began = time.process_time()
    nest.Simulate(job["duration"])
    seconds = time.process_time() - began
    senders, times = (np.array(recorder.events[x]) for x in ("senders", "times"))
    return seconds, [times[senders == each] - step / 2 for each in cells.tolist()]


def arbor(job, _, step):
    """`adex_cell`. It has no current source, so the rest is shifted to the same effect.

    Its w starts at 5 pA and cannot be set in 0.12, so the cell is made 1,000 times as large.
    That version reports no spikes of this cell, so a second run finds the resets in its voltage.
    """
    import arbor
    from arbor import units

    given, leaks = job["cell"], job["leaks"]

    class Recipe(arbor.recipe):
        def num_cells(self):
            return len(leaks)

        def cell_kind(self, gid):
            return arbor.cell_kind.adex

        def probes(self, gid):
            return [arbor.adex_probe_voltage("v")]

        def cell_description(self, gid):
            cell, shift = arbor.adex_cell("out", "in"), given["current"] / leaks[gid]
            cell.V_th, cell.delta = given["onset"] * units.mV, given["slope"] * units.mV
            cell.E_L, cell.V_m = (given["rest"] + shift) * units.mV, given["rest"] * units.mV
            cell.E_R, cell.t_ref = given["reset"] * units.mV, 0 * units.ms
            cell.C_m, cell.g = given["capacitance"] * units.nF, leaks[gid] * units.uS
            cell.a, cell.b = 0 * units.uS, given["b"] * units.nA
            cell.tau = given["tau_w"] * units.ms
            return cell

    simulation = arbor.simulation(Recipe(), arbor.context(threads=1))
    span = job["duration"] * units.ms, step * units.ms
    began = time.process_time()
    simulation.run(*span)
    seconds = time.process_time() - began
    simulation = arbor.simulation(Recipe(), arbor.context(threads=1))
    schedule = arbor.regular_schedule(max(step, 0.25) * units.ms)
    handles = [simulation.sample((k, "v"), schedule) for k in range(len(leaks))]
    simulation.run(*span)
    traces = [simulation.samples(each)[0][0].T for each in handles]
    return seconds, [((t[1:] + t[:-1]) / 2)[np.diff(v) < -3] for t, v in traces]


PEERS = {
    "Brian 2": (brian, ("rk2", "euler")),
    "NEST": (nest, (1e-3, 1e-6)),
    "Arbor": (arbor, ("Euler",)),
}

if __name__ == "__main__":
    peer, folder = sys.argv[1:]
    job = json.loads(Path(folder, "job.json").read_text()) | {"folder": folder}
    Path(folder, "found.json").write_text(json.dumps(quickest(*PEERS[peer], STEPS_MS, job)))
