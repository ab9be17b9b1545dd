"""Simulated chips that break the guided search's model, and the scoring of a search on one."""

from typing import NamedTuple

import numpy as np

import dendrotune
from dendrotune.backends import noise
from dendrotune.backends.base import Backend, BackendChoice
from dendrotune.backends.virtual import VirtualChip
from dendrotune.experiment import Experiment
from dendrotune.neuron import cable
from dendrotune.notes import Advice
from dendrotune.observe.objective import Objective
from dendrotune.results import BackendInfo, Run

QUIRKS = ("compression", "drift", "outliers")
FAULTS = ("dead", "reversed", "jumping", "flipped bit")
TARGET_REPEATS = 400
_VALUES = np.arange(1023)


class ForeignChip(Backend):
    """Other curves, with ripple; other time constants; unequal capacitances and synapses.

    compression: large EPSPs lose up to a third. drift: gain, leaks and couplings swing by 1, 2 and
    2 % in 200 to 600 measurements. outliers: one measurement in ten has wild or mis-scaled values.
    """

    vectorised, costly = True, False

    def __init__(self, experiment, number, quirks=(), fault=None):
        super().__init__(experiment, BackendChoice())
        self.info = BackendInfo("foreign", simulated=True, chip=number)
        self.number, self.quirks, self.clock = number, quirks, 0
        random, n = np.random.default_rng([7, number]), self.neuron.compartments

        def around(value, sd, size=None):
            return value * np.exp(sd * random.standard_normal(size))

        leaks = _curves(random, around(1 / 20, 0.4), n)
        self.curves = np.vstack([leaks, _curves(random, around(1 / 10, 0.4), n - 1)])
        self.capacitance = around(1, 0.06, n)
        self.tau_syn = around(random.uniform(5, 16), 0.08, n)
        strength = self.protocol.sources * self.protocol.weight / 315
        synapses = around(strength * 45 * np.sqrt(10 / self.tau_syn.mean()), 0.1, n)
        self.gain = around(1, 0.05, n)[:, None] * synapses
        self.knee = random.uniform(400, 900)
        self.periods, self.phases = random.uniform(200, 600, 3), random.uniform(0, 2 * np.pi, 3)
        self.faulty = int(random.integers(2 * n - 1))
        self.curves[:n] *= {"division": 1, "normal": 9, "multiplication": 70}[self.neuron.leak_mode]
        self.curves[n:] *= {"division": 1, "normal": 3.6, "multiplication": 15}[
            self.neuron.coupling_mode
        ]
        if fault:
            self.curves[self.faulty] = _broken(self.curves[self.faulty], random, fault)

    def seconds(self, inputs):
        return 1e-4

    def measure(self, request):
        searching = request.trial.stream > 0
        clock = self.clock + searching * np.arange(1, len(request.rows) + 1)
        self.clock = clock[-1]
        peaks = self._peaks(request.settings, request.inputs, clock)
        streams = noise.generators(request.trial, self.number, request.rows)
        amplitudes = noise.noisy_amplitudes(peaks, request.spikes, np.inf, streams)
        if "outliers" in self.quirks and searching:
            streams = noise.generators(request.trial, self.number + 10**6, request.rows)
            for table, random in zip(amplitudes, streams, strict=True):
                _spoil(table, random)
        return amplitudes

    def noise_free(self, settings, inputs):
        return self._peaks(settings, inputs, np.full(len(settings), self.clock)).height

    def _peaks(self, settings, inputs, clock):
        n = self.neuron.compartments
        swing = np.sin(2 * np.pi * clock[:, None] / self.periods + self.phases)
        drift = 1 + ("drift" in self.quirks) * swing * [0.01, 0.02, 0.02]
        g = self.curves[np.arange(2 * n - 1), settings]
        g = g * np.repeat(drift[:, 1:], [n, n - 1], axis=1)
        incidence = np.vstack(
            [np.eye(n), np.eye(n)[1:] - np.eye(n)[list(self.neuron.tree.parents)]]
        )
        scaled = incidence / np.sqrt(self.capacitance)
        rates, shapes = np.linalg.eigh(scaled.T @ (g[:, :, None] * scaled))
        system = cable.Modes(rates, shapes / np.sqrt(self.capacitance)[:, None])
        columns = [cable.peaks(system, [site], self.tau_syn[site]) for site in inputs]
        peaks = cable.Peaks(*(np.concatenate(part, axis=2) for part in zip(*columns, strict=True)))
        height = peaks.height * self.gain[:, list(inputs)] * drift[:, :1, None]
        if "compression" in self.quirks:
            height = height / (1 + height / self.knee)
        return peaks._replace(height=height)


def _curves(random, middle, count):
    family, x = random.integers(4), _VALUES / 511
    bend = np.exp(0.1 * random.standard_normal((count, 1)))
    rise = [
        x ** (bend * random.uniform(0.5, 1.4)),
        np.expm1(bend * x) / np.expm1(bend),
        np.tanh(0.8 * bend * x) / np.tanh(0.8 * bend),
        1 + np.tanh(1.5 * bend * (x - 1)) / np.tanh(1.5 * bend),
    ][family]
    floor = random.uniform(0.08, 0.35) * np.exp(0.15 * random.standard_normal((count, 1)))
    waves, phases = random.uniform(5, 12, (count, 1)), random.uniform(0, 2 * np.pi, (count, 1))
    mismatch = 0.15 * random.standard_normal((count, 1)) + 0.01 * np.sin(waves * x + phases)
    return middle * (floor + (1 - floor) * rise) * np.exp(mismatch)


def _broken(curve, random, fault):
    edge, jump = random.integers(350, 670), random.choice([1 / 1.6, 1.6])
    return {
        "dead": curve[random.integers(100, 900)],
        "reversed": curve[::-1],
        "jumping": curve * np.where(edge < _VALUES, jump, 1),
        "flipped bit": curve[np.minimum(_VALUES ^ 256, 1022)],
    }[fault]


def _spoil(table, random):
    chance = random.random()
    if chance < 0.05:
        table += (random.random(table.shape) < 0.15) * random.uniform(10, 60, table.shape)
    elif chance < 0.08:
        table *= random.choice([0.7, 1.3])
    elif chance < 0.1:
        table[:, random.integers(table.shape[1])] *= 0.8


def virtual(experiment, number):
    return VirtualChip(experiment, BackendChoice(chip=number))


def time_constants(chip, estimate):
    """The true ones of a virtual chip, at the estimate's settings."""
    return 1 / np.hstack(chip.conductances(np.array(estimate.settings)))


def random_target(number, strategy="guided", budget=None, changes=None, margin=0.1):
    """By default nine genes, and a target measured at random ones, `margin` from the limits."""
    experiment = Experiment().edited(
        {"neuron.genes": "individual", "target.objective": "amplitudes"}
        | {"search.seed": number, "search.validations": 0, "target.repeats": TARGET_REPEATS}
        | {"search.strategy": strategy, "search.budget": budget}
        | (changes or {})
    )
    genome = experiment.neuron.genome()
    margin = (margin * (genome.upper - genome.lower)).astype(int)
    genes = np.random.default_rng([3, number]).integers(
        genome.lower + margin, genome.upper - margin
    )
    return experiment.edited({"target.reference": genome.settings(genes).tolist()})


class Score(NamedTuple):
    error: float
    """The RMS of the residuals without noise: the winner now, against the reference at first."""
    covered: np.ndarray
    """For each DAC, whether its interval holds the reference."""
    run: Run

    @property
    def in_noise_sds(self):
        objective = Objective(self.run.experiment)
        return self.error * np.sqrt(len(objective.target)) / objective.noise

    def says(self, words):
        return any(words in note for note in self.run.notes)


def score(experiment, chip):
    reference, truth = np.array([experiment.target.reference]), chip.noise_free
    wanted = truth(reference, experiment.inputs)
    run = dendrotune.run(experiment, chip, journal=False)
    objective = Objective(run.experiment)
    reached = truth(np.array([run.estimate.settings]), experiment.inputs)
    off = objective.residuals(reached) - objective.residuals(wanted)
    low, high = np.array(run.estimate.intervals or [(0, 0)]).T
    covered = (low <= reference[0]) & (reference[0] <= high)
    return Score(float(np.sqrt(np.mean(off**2))), covered, run)


def advised_changes(run):
    """The edit that a user would make after reading the notes."""
    return next((note.changes for note in run.findings if isinstance(note, Advice)), {})
