"""A lab's rig with unequal read-outs, and the truth about its membrane. SciPy solves both."""

import sys

import numpy as np
from scipy.linalg import expm

import dendrotune

STEP = 0.5
TIMES = np.arange(-50, 200, STEP)


def epsps(capacitance, leak, coupling, tau_syn, step, samples, parents=None):
    """A tree's (compartment, input, time) responses to currents that start at 1."""
    n = len(leak)
    links = np.eye(n)[1:] - np.eye(n)[list(parents or range(n - 1))]
    conductance = np.diag(leak) + links.T @ np.diag(coupling) @ links
    per_capacitance = np.diag(1 / np.asarray(capacitance, dtype=float))
    system = np.block(
        [
            [-per_capacitance @ conductance, per_capacitance],
            [np.zeros((n, n)), -np.eye(n) / tau_syn],
        ]
    )
    states, advance = np.eye(2 * n)[None, :, n:], expm(system * step)
    while len(states) < samples:
        states, advance = np.concatenate([states, advance @ states]), advance @ advance
    return states[:samples, :n].transpose(1, 2, 0)


def model_epsps(experiment):
    """The target model's EPSPs in mV for 1 nA, at the rig's samples after the spike."""
    model, step = experiment.target.basis, STEP * experiment.speed_up / 1000
    values = model.capacitance_pf, model.leak_ns, model.coupling_ns, model.tau_syn_ms
    return 1000 * epsps(*values, step, (TIMES >= 0).sum(), experiment.neuron.parents)


def shape_error(found, wanted):
    """The RMS of the traces' relative errors in 120 µs, with each input scaled to its own peak."""
    found, wanted = (
        x[..., : int(120 / STEP)] / x.max(axis=2).diagonal()[:, None] for x in (found, wanted)
    )
    return np.sqrt((((found - wanted) ** 2).sum(axis=2) / (wanted**2).sum(axis=2)).mean())


class Rig:
    """Its curves, capacitances and synapses are not the nominal chip's, and it has no modes."""

    parameters = ("leak", "coupling", "capacitance", "synapse", "weight")
    simulated = True

    def __init__(self, experiment, seed, readout_sd=0.07, traces=True):
        self.n, self.sources = experiment.neuron.compartments, experiment.protocol.sources
        self.random = np.random.default_rng([21, seed])
        self.mismatch = np.exp(0.08 * self.random.standard_normal((5, self.n)))
        spread = self.random.standard_normal(self.n)
        self.readout = np.exp(readout_sd * (spread - spread.mean()) / spread.std())
        if traces:
            self.times = TIMES
        else:
            self.unbiased = True

    def membrane(self, row):
        """(compartment, input, time after the spike), in steps."""
        n = self.n
        leak, coupling, capacitance, synapse, weight = np.split(row, np.cumsum([n, n - 1, n, n]))
        off = self.mismatch
        unit = epsps(
            off[0] * (capacitance + 12) / 75,
            off[1] * 0.05 * (0.15 + 0.85 * (leak / 511) ** 0.85),
            off[2, 1:] * 0.14 * (0.1 + 0.9 * (coupling / 511) ** 0.9),
            off[3] * 900 / (synapse + 10),
            STEP,
            (TIMES >= 0).sum(),
        )
        return unit * (off[4] * weight * self.sources / 7)[:, None]

    def membrane_of(self, run):
        """At a run's solution, whose untuned kinds the rig gets at their usual codes."""
        usual = {"capacitance": 63, "synapse": 80, "weight": run.experiment.protocol.weight}
        tuned = run.experiment.neuron.space.by_kind(run.estimate.settings)
        return self.membrane(
            np.concatenate([tuned.get(k) or [usual[k]] * self.n for k in self.parameters])
        )

    def __call__(self, settings, inputs, n_spikes):
        read = np.array([self.membrane(row)[:, inputs] for row in settings])
        read *= self.readout[:, None, None]
        if not hasattr(self, "times"):
            return self.random.normal(read.max(axis=3), 2.5 / n_spikes**0.5)
        whole = np.concatenate([np.zeros((*read.shape[:3], (TIMES < 0).sum())), read], axis=3)
        return self.random.normal(255 + whole, 6 / n_spikes**0.5).clip(0, 1023)


def run_on(rig, experiment, seed=1):
    sys.modules[__name__].measure = rig
    return dendrotune.run(experiment, f"{__name__}:measure", seed=seed, journal=False)
