"""Simulated chips that break the guided search's model, and the scoring of a search on one."""

from typing import NamedTuple

import numpy as np

import dendrotune
from dendrotune.backends import noise
from dendrotune.backends.base import Backend, BackendChoice
from dendrotune.backends.virtual import VirtualChip
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES
from dendrotune.notes import Advice
from dendrotune.objectives.objective import Objective
from dendrotune.observe.traces import bin_cholesky
from dendrotune.results import BackendInfo, Run
from dendrotune.simulators import cable

QUIRKS = ("compression", "drift", "outliers")
FAULTS = ("dead", "reversed", "jumping", "flipped bit")
TARGET_REPEATS = 400
_VALUES = np.arange(1023)
_MODE_GAINS = {
    "leak": {"division": 1, "normal": 9, "multiplication": 70},
    "coupling": {"division": 1, "normal": 3.6, "multiplication": 15},
}


class ForeignChip(Backend):
    """Other curves, with ripple; other time constants; unequal capacitances and synapses.

    compression: large EPSPs lose up to a third. drift: gain, leaks and couplings swing by 1, 2 and
    2 % in 200 to 600 measurements. outliers: one measurement in ten has wild or mis-scaled values.
    """

    vectorised, costly = True, False

    def __init__(self, experiment, number, quirks=(), fault=None, traces=False):
        super().__init__(experiment, BackendChoice())
        self.info = BackendInfo("foreign", simulated=True, chip=number)
        self.number, self.quirks, self.clock = number, quirks, 0
        self.features = ("peak", "trace") if traces else ("peak",)
        random, n = np.random.default_rng([7, number]), self.neuron.compartments

        def around(value, sd, size=None):
            return value * np.exp(sd * random.standard_normal(size))

        leaks = _curves(random, around(1 / 20, 0.4), n)
        self.curves = np.vstack([leaks, _curves(random, around(1 / 10, 0.4), n - 1)])
        self.capacitance = around(1, 0.06, n)
        self.tau_syn = around(random.uniform(5, 16), 0.08, n)
        strength = self.protocol.sources * self.protocol.weight / 315
        synapses = around(strength * 45 * np.sqrt(10 / self.tau_syn.mean()), 0.1, n)
        self.readout_gains = around(1, 0.05, n)
        self.gain = self.readout_gains[:, None] * synapses
        self.knee = random.uniform(400, 900)
        self.periods, self.phases = random.uniform(200, 600, 3), random.uniform(0, 2 * np.pi, 3)
        self.faulty = int(random.integers(2 * n - 1))
        if fault:
            self.curves[self.faulty] = _broken(self.curves[self.faulty], random, fault)
        random = np.random.default_rng([8, number])
        self.offsets = {"capacitance": around(12, 0.3), "synapse": around(10, 0.3), "weight": 0.5}
        self.bends = {name: around(around(1, 0.1), 0.04, n) for name in self.offsets}
        self.cholesky = bin_cholesky(EDGES, random.uniform(6, 15))

    def seconds(self, inputs):
        return 1e-4

    def measure(self, request):
        return self.read(request)["peak"]

    def read(self, request):
        searching = request.trial.stream > 0
        clock = self.clock + searching * np.arange(1, len(request.rows) + 1)
        self.clock = clock[-1]
        circuit = self._circuit(request.settings, request.inputs, clock)

        def streams(offset=0):
            return noise.generators(request.trial, self.number + offset, request.rows)

        found = {
            "peak": noise.noisy_amplitudes(self._peaks(*circuit), request.spikes, np.inf, streams())
        }
        if "trace" in request.features:
            found["trace"] = noise.noisy_bins(
                self._traces(*circuit), request.spikes, streams(), self.cholesky
            )
        if "outliers" in self.quirks and searching:
            for row, random in enumerate(streams(10**6)):
                _spoil(random, *(values[row] for values in found.values()))
        return found

    def noise_free(self, settings, inputs):
        return self._peaks(
            *self._circuit(settings, inputs, np.full(len(settings), self.clock))
        ).height

    def noise_free_traces(self, settings, inputs):
        return self._traces(*self._circuit(settings, inputs, np.full(len(settings), self.clock)))

    def _scale(self, kind, settings, untuned):
        if kind not in self.neuron.space.blocks:
            return np.ones((len(settings), self.neuron.compartments))
        codes, offset = settings[:, self.neuron.space.blocks[kind]], self.offsets[kind]
        return ((codes + offset) / (untuned + offset)) ** self.bends[kind]

    def _circuit(self, settings, inputs, clock):
        n, inputs = self.neuron.compartments, list(inputs)
        swing = np.sin(2 * np.pi * clock[:, None] / self.periods + self.phases)
        drift = 1 + ("drift" in self.quirks) * swing * [0.01, 0.02, 0.02]
        modes = [
            _MODE_GAINS[x.kind.name][x.mode] for x in self.neuron.space.parameters[: 2 * n - 1]
        ]
        g = self.curves[np.arange(2 * n - 1), settings[:, : 2 * n - 1]] * modes
        g = g * np.repeat(drift[:, 1:], [n, n - 1], axis=1)
        incidence = np.vstack(
            [np.eye(n), np.eye(n)[1:] - np.eye(n)[list(self.neuron.tree.parents)]]
        )
        root = np.sqrt(self.capacitance * self._scale("capacitance", settings, 63))
        scaled = incidence / root[:, None]
        rates, shapes = np.linalg.eigh(scaled.swapaxes(1, 2) @ (g[:, :, None] * scaled))
        tau_syn = self.tau_syn / self._scale("synapse", settings, 80)
        gain = self.gain * self._scale("weight", settings, 63)[:, None] * drift[:, :1, None]
        return (
            cable.Modes(rates, shapes / root[:, :, None]),
            inputs,
            tau_syn[:, inputs],
            gain[..., inputs],
        )

    def _compressed(self, voltage):
        return voltage / (1 + ("compression" in self.quirks) * voltage / self.knee)

    def _peaks(self, system, inputs, tau_syn, gain):
        peaks = cable.peaks(system, inputs, tau_syn)
        return peaks._replace(height=self._compressed(peaks.height * gain))

    def _traces(self, system, inputs, tau_syn, gain):
        """Sampled, compressed and then averaged, which is not how the model gets its bins."""
        times = EDGES[:-1, None] + np.diff(EDGES)[:, None] * (np.arange(8) + 0.5) / 8
        sampled = cable.responses(system, inputs, times.reshape(1, -1), tau_syn) * gain[..., None]
        return self._compressed(sampled).reshape(*gain.shape, *times.shape).mean(axis=-1)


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


def _spoil(random, peaks, traces=None):
    """A glitch lasts a few bins, and a lost or doubled spike scales whole traces."""
    chance, glitches, factors = random.random(), np.zeros_like(peaks), np.ones(peaks.shape[1])
    if chance < 0.05:
        glitches = (random.random(peaks.shape) < 0.15) * random.uniform(10, 60, peaks.shape)
    elif chance < 0.08:
        factors *= random.choice([0.7, 1.3])
    elif chance < 0.1:
        factors[random.integers(peaks.shape[1])] = 0.8
    peaks[:] = factors * peaks + glitches
    if traces is not None:
        near = np.abs(np.arange(traces.shape[2]) - traces.argmax(axis=2)[..., None]) <= 1
        traces[:] = factors[:, None] * traces + glitches[..., None] * near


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
    reference, truth = np.array([experiment.target.reference]), chip.truth
    wanted = truth(reference, experiment.inputs)
    run = dendrotune.run(experiment, chip, journal=False)
    objective = Objective(run.experiment)
    reached = truth(np.array([run.estimate.settings]), experiment.inputs)
    off = objective.compare(reached) - objective.compare(wanted)
    low, high = np.array(run.estimate.intervals or [(0, 0)]).T
    covered = (low <= reference[0]) & (reference[0] <= high)
    return Score(float(np.sqrt(np.mean(off**2))), covered, run)


def advised_changes(run):
    """The edit that a user would make after reading the notes."""
    return next((note.changes for note in run.findings if isinstance(note, Advice)), {})


def random_model(number, strategy="guided", budget=None):
    """24 genes, and a tapering dendrite whose every value is drawn, as the target."""
    random = np.random.default_rng([5, number])

    def around(values, sd):
        return (values * np.exp(sd * random.standard_normal(np.shape(values)))).round(2).tolist()

    capacitance = np.array(
        around(random.uniform(15, 40) * random.uniform(0.72, 1) ** np.arange(5), 0.12)
    )
    leak = capacitance / random.uniform(10, 30)
    model = {
        "capacitance_pf": capacitance.tolist(),
        "leak_ns": around(leak, 0.15),
        "coupling_ns": around(leak[1:] * random.uniform(3, 12), 0.25),
        "tau_syn_ms": around(np.full(5, random.uniform(2, 6)), 0.15),
    }
    search = {"strategy": strategy, "budget": budget, "seed": number, "validations": 0}
    changes = {f"search.{key}": value for key, value in search.items()}
    return dendrotune.load_experiment("traces").edited(changes | {"target.model": model})


def trace_error(run, chip):
    """The RMS, over all traces, of each one's relative RMS error on the membrane, without noise."""
    settings, gains = np.array([run.estimate.settings]), chip.readout_gains[:, None]
    reached = chip.noise_free_traces(settings, range(5))[0] / gains[..., None]
    peaks = chip.noise_free(settings, range(5))[0] / gains
    wanted = run.experiment.wanted
    ours, theirs = (
        reached / peaks.diagonal()[:, None],
        wanted.traces / wanted.amplitudes.diagonal()[:, None],
    )
    widths = np.diff(EDGES)
    return float(np.sqrt(np.mean((ours - theirs) ** 2 @ widths / (theirs**2 @ widths))))
