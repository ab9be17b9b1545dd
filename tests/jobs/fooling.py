"""Rigs built to fool the verdict, honest ones, and how often each is called a match."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import dendrotune
from dendrotune import BackendChoice, DendrotuneError, Experiment
from dendrotune.backends.base import Request
from dendrotune.backends.function import FunctionBackend
from dendrotune.backends.virtual import VirtualChip
from dendrotune.objectives.objective import Objective
from dendrotune.results import BackendInfo
from tests import scoring

DENDRITE = {
    "target.length_constant_um": 273.7,
    "target.um_per_compartment": 100,
    "target.fit": "rising-ratio",
}
ALL_AMPLITUDES = {
    "neuron.genes": "individual",
    "target.objective": "amplitudes",
    "target.repeats": 100,
}
GUIDED = {"search.strategy": "guided"}
HEIGHT = {"target.objective": "length-amplitude"}
REFERENCE = {"neuron.genes": "individual", "target.objective": "amplitudes"} | GUIDED
TRACED = REFERENCE | {"neuron.compartments": 3}
BERGER = DENDRITE | {
    "neuron.compartments": 6,
    "neuron.coupling_mode": "normal",
    "protocol.sources": 15,
}


class LabRig(FunctionBackend):
    """A lab's function around a virtual chip. `spoil(amplitudes, random)` gives what it returns."""

    times = None

    def __init__(self, experiment, seed, spoil):
        super().__init__(experiment, BackendChoice(name="fooling:rig"))
        self.info = BackendInfo("fooling:rig", simulated=True)
        self.chip, self.calls = VirtualChip(experiment, BackendChoice(chip=seed)), 0
        self._seed, self._random = seed, np.random.default_rng(seed)
        self._spoil = spoil.fresh() if isinstance(spoil, Wandering) else spoil

    def _load(self):
        def measure(settings, inputs, spikes):
            self.calls += 1
            request = Request.of(settings, inputs, spikes, self._seed, self.calls)
            return self._spoil(self._read(request), self._random)

        measure.simulated, measure.times = True, self.times
        return measure

    def _read(self, request):
        return self.chip.measure(request)

    def noise_free(self, settings, inputs):
        return self.chip.noise_free(settings, inputs)


class LeakyRig(LabRig):
    """It has three times the leak in a quarter of its measurements."""

    def _read(self, request):
        usual, curves = self.chip.measure(request), self.chip.curves
        self.chip.curves = curves | {"leak": lambda codes: 3 * curves["leak"](codes)}
        leaky, self.chip.curves = self.chip.measure(request), curves
        return np.where(self._random.random((len(usual), 1, 1)) < 0.25, leaky, usual)


class TracedRig(LabRig):
    """It returns traces, which `spoil` gets without their rest."""

    times = np.arange(-20.0, 400, 2)

    def _load(self):
        above_rest = super()._load()

        def measure(*arguments):
            return 255 + above_rest(*arguments)

        vars(measure).update(vars(above_rest))
        return measure

    def _read(self, request):
        epsps = self.chip.sampled(request, self.times.clip(0))
        return epsps + self._random.normal(0, 0.5, epsps.shape)


def honest(amplitudes, random):
    return amplitudes


def only_noise(amplitudes, random):
    return random.normal(size=(*amplitudes.shape, 20)).max(axis=-1)


def loud_noise(amplitudes, random):
    return random.uniform(0, 200, amplitudes.shape)


def very_noisy(amplitudes, random):
    return amplitudes + random.normal(0, 15, amplitudes.shape)


def bad_cells(amplitudes, random):
    """One reading in ten has one wild amplitude."""
    for table in amplitudes:
        if random.random() < 0.1:
            table[random.integers(len(table)), 0] = random.uniform(0, 1000)
    return amplitudes


def saturating(amplitudes, random):
    return np.minimum(amplitudes, 100)


def saturating_behind_noise(amplitudes, random):
    return np.minimum(amplitudes, 150) + random.normal(0, 0.4, amplitudes.shape)


def dead_compartment(amplitudes, random):
    amplitudes[:, 2] = random.normal(0, 0.5, amplitudes[:, 2].shape)
    return amplitudes


def dropouts(amplitudes, random):
    return amplitudes * (random.random((len(amplitudes), 1, 1)) > 0.1)


def only_an_offset(amplitudes, random):
    return random.normal(30, 1, amplitudes.shape)


def lost_responses(amplitudes, random):
    return amplitudes * (random.random((len(amplitudes), 1, 1)) > 0.25)


def one_unreliable_input(amplitudes, random):
    amplitudes[:, :, -1:] = lost_responses(amplitudes[:, :, -1:], random)
    return amplitudes


def lost_spikes(amplitudes, random):
    """Each of the ten spikes in an average is lost one time in four."""
    return amplitudes * random.binomial(10, 0.75, (len(amplitudes), 1, amplitudes.shape[2])) / 10


def failing(share):
    def spoil(amplitudes, random):
        return np.where(random.random((len(amplitudes), 1, 1)) < share, np.nan, amplitudes)

    return spoil


def late(height, start, end, share=1.0):
    """Adds a step, as a share of each trace's peak, in a `share` of the measurements."""

    def spoil(traces, random):
        step = height * ((TracedRig.times >= start) & (TracedRig.times < end))
        is_hit = random.random((len(traces), 1, 1, 1)) < share
        return traces + is_hit * step * traces.max(axis=-1, keepdims=True)

    return spoil


def swaying(traces, random):
    """Noise of 3 steps that takes 100 µs to change."""
    kept = np.exp(-2 / 100)
    kicks = random.normal(0, 3, traces.shape)
    kicks[..., 1:] *= np.sqrt(1 - kept**2)
    return traces + lfilter([1], [1, -kept], kicks)


@dataclass
class Wandering:
    """Gains that wander by `sd`, and keep so much from one measurement to the next."""

    sd: float
    kept: float
    is_shared: bool = False
    now: object = None

    def fresh(self):
        return replace(self, now=None)

    def __call__(self, amplitudes, random):
        shape = (1 if self.is_shared else amplitudes.shape[1], 1)
        for table in amplitudes:
            kick = random.normal(0, self.sd, shape)
            is_first = self.now is None
            self.now = kick if is_first else self.kept * self.now + (1 - self.kept**2) ** 0.5 * kick
            table *= 1 + self.now
        return amplitudes


class Case(NamedTuple):
    changes: dict
    spoil: object = None
    """None for the virtual chip itself."""
    rig: type = LabRig
    never_right: bool = False
    """No setting mends the fault, so every match is false."""


def faulty(changes, spoil, rig=LabRig):
    return Case(changes, spoil, rig, never_right=True)


FOOLING = {
    "a rig that returns only noise": faulty({}, only_noise),
    "a rig that returns loud noise": faulty({}, loud_noise),
    "a weight of 1": Case({"protocol.weight": 1, "protocol.sources": 1}),
    "a weight of 4": Case({"protocol.weight": 4, "protocol.sources": 5} | DENDRITE),
    "noise of 15 steps": Case({}, very_noisy),
    "an unreachable λ, with bad cells": Case({"target.length_constant": 3}, bad_cells),
    "a clipped input": Case({"protocol.sources": 40}),
    "a rig that saturates": Case({}, saturating),
    "the same behind noise": Case({}, saturating_behind_noise),
    "a dead compartment": Case({}, dead_compartment),
    "one spike, validated often": Case({"protocol.spikes": 1, "search.validations": 100}),
    "one source, validated often": Case({"protocol.sources": 1, "search.validations": 100}),
    "a dendrite with small EPSPs": Case(BERGER | {"protocol.sources": 3}),
    "the same on a rig": Case(BERGER | {"protocol.sources": 3}, honest),
    "a λ that is 6 % out of reach": Case({"target.length_constant": 2.3}),
    "a dendrite on 12 compartments": Case(DENDRITE | {"neuron.compartments": 12}),
    "the same on a lab's rig": Case(DENDRITE | {"neuron.compartments": 12}, honest),
    "the same in normal mode": Case(BERGER | {"neuron.compartments": 12, "protocol.sources": 5}),
    "a locked leak among 24 compartments": Case(
        ALL_AMPLITUDES
        | {"neuron.compartments": 24, "neuron.ranges": {"leak_0": 1022}, "target.repeats": 20}
        | {"search.start": [[511] * 47], "search.budget": 1}
    ),
}
UNSTEADY = {
    "a quarter of the responses lost": faulty({}, lost_responses),
    "the same, guided": faulty(HEIGHT | GUIDED, lost_responses),
    "the same at one input of five": faulty(ALL_AMPLITUDES | GUIDED, one_unreliable_input),
    "three times the leak in a quarter": faulty({}, honest, LeakyRig),
    "that leak, guided": faulty(HEIGHT | GUIDED, honest, LeakyRig),
    "a quarter of the spikes lost": faulty(BERGER, lost_spikes),
    "a quarter of the readings fail": faulty(HEIGHT | GUIDED, failing(0.25)),
    "a second depolarisation at 165 µs": faulty(TRACED, late(0.3, 165, 180), TracedRig),
    "the same at 330 µs": faulty(TRACED, late(0.3, 330, 345), TracedRig),
    "the same at 75 µs": faulty(TRACED, late(0.3, 75, 90), TracedRig),
    "the same in a quarter of the repeats": faulty(TRACED, late(0.3, 165, 180, 0.25), TracedRig),
    "a late hyperpolarisation": faulty(TRACED, late(-0.1, 140, 170), TracedRig),
    "a late plateau": faulty(TRACED, late(0.06, 120, 400), TracedRig),
    "a wandering gain": Case(HEIGHT, Wandering(0.05, 0.95, is_shared=True)),
    "that gain, guided": Case(HEIGHT | GUIDED, Wandering(0.05, 0.95, is_shared=True)),
    "that gain, with a reference": Case(REFERENCE, Wandering(0.05, 0.95, is_shared=True)),
    "wandering read-outs": Case(BERGER, Wandering(0.04, 0.9)),
    "those read-outs, guided": Case(BERGER | GUIDED, Wandering(0.04, 0.98)),
    "noise that sways within a trace": Case(TRACED, swaying, TracedRig),
}
FOOLING |= UNSTEADY
HONEST = {
    "length": Case({}),
    "length-amplitude": Case({"target.objective": "length-amplitude"} | GUIDED),
    "amplitudes": Case(ALL_AMPLITUDES | GUIDED),
    "length, with bad cells": Case({}, bad_cells),
    "amplitudes, with bad cells": Case(ALL_AMPLITUDES | GUIDED, bad_cells),
    "length, with dropouts": Case({}, dropouts),
    "length-amplitude, with failed readings": Case(HEIGHT | GUIDED, failing(0.1)),
    "a rig with traces": Case(TRACED, honest, TracedRig),
    "a dendrite": Case(BERGER),
    "a dendrite on a lab's rig": Case(BERGER, honest),
}


class Outcome(NamedTuple):
    matches: bool
    error: float
    """Without noise, as a share of the target, or the worst amplitude's share of the highest."""

    @property
    def is_false_match(self):
        return self.matches and self.error > 0.05


def outcome(case, seed):
    """Seed and chip have the same number."""
    experiment = Experiment().edited(case.changes)
    rig = case.rig(experiment, seed, case.spoil)
    chip = rig if case.spoil else rig.chip
    try:
        run = dendrotune.run(experiment, chip, seed=seed, journal=False)
    except DendrotuneError:
        return Outcome(False, np.inf)
    objective, winner = Objective(run.experiment), np.array([run.estimate.settings])
    matches = run.validation is not None and run.validation.verdict == "match"
    if case.never_right:
        return Outcome(matches, np.inf)
    if run.experiment.target.objective == "amplitudes":
        wanted = chip.noise_free(np.full_like(winner, 511), objective.inputs)
        off = chip.noise_free(winner, objective.inputs) - wanted
        shares = np.linalg.norm(off) / np.linalg.norm(wanted), np.abs(off).max() / wanted.max()
        return Outcome(matches, max(shares))
    # The paper's λ is that of its own estimator, so there the truth is the mean of many repeats.
    if objective.from_outside:
        truth = chip.noise_free(winner, objective.inputs) / rig.chip.readout_gains[:, None]
        objective = Objective(run.experiment.with_readout(None))
    elif "search.validations" in case.changes:
        truth = chip.noise_free(winner, objective.inputs)
    else:
        truth = rig.chip.measure(Request.of(winner.repeat(400, axis=0), [0], seed=10**6))
    return Outcome(
        matches, np.linalg.norm(scoring.residuals(objective, truth).mean(axis=0)) / objective.size
    )
