"""Rigs built to fool the verdict, honest ones, and how often each is called a match."""

from typing import NamedTuple

import numpy as np

import dendrotune
from dendrotune import BackendChoice, DendrotuneError, Experiment
from dendrotune.backends.base import Request
from dendrotune.backends.function import FunctionBackend
from dendrotune.backends.virtual import VirtualChip
from dendrotune.observe.objective import Objective
from dendrotune.results import BackendInfo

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
BERGER = DENDRITE | {
    "neuron.compartments": 6,
    "neuron.coupling_mode": "normal",
    "protocol.sources": 15,
}


class LabRig(FunctionBackend):
    """A lab's function around a virtual chip. `spoil(amplitudes, random)` gives what it returns."""

    def __init__(self, experiment, seed, spoil):
        super().__init__(experiment, BackendChoice(name="fooling:rig"))
        self.info = BackendInfo("fooling:rig", simulated=True)
        self.chip, self.calls = VirtualChip(experiment, BackendChoice(chip=seed)), 0
        self._seed, self._spoil, self._random = seed, spoil, np.random.default_rng(seed)

    def _load(self):
        def measure(settings, inputs, spikes):
            self.calls += 1
            request = Request.of(settings, inputs, spikes, self._seed, self.calls)
            return self._spoil(self.chip.measure(request), self._random)

        measure.simulated = True
        return measure

    def noise_free(self, settings, inputs):
        return self.chip.noise_free(settings, inputs)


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


class Case(NamedTuple):
    changes: dict
    spoil: object = None
    """None for the virtual chip itself."""


FOOLING = {
    "a rig that returns only noise": Case({}, only_noise),
    "a rig that returns loud noise": Case({}, loud_noise),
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
HONEST = {
    "length": Case({}),
    "length-amplitude": Case({"target.objective": "length-amplitude"} | GUIDED),
    "amplitudes": Case(ALL_AMPLITUDES | GUIDED),
    "length, with bad cells": Case({}, bad_cells),
    "amplitudes, with bad cells": Case(ALL_AMPLITUDES | GUIDED, bad_cells),
    "length, with dropouts": Case({}, dropouts),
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
    rig = LabRig(experiment, seed, case.spoil)
    chip = rig if case.spoil else rig.chip
    try:
        run = dendrotune.run(experiment, chip, seed=seed, journal=False)
    except DendrotuneError:
        return Outcome(False, np.inf)
    objective, winner = Objective(run.experiment), np.array([run.estimate.settings])
    matches = run.validation is not None and run.validation.verdict == "match"
    if case.spoil in (only_noise, loud_noise):
        return Outcome(matches, np.inf)
    if run.experiment.target.objective == "amplitudes":
        wanted = chip.noise_free(np.full_like(winner, 511), objective.inputs)
        off = chip.noise_free(winner, objective.inputs) - wanted
        shares = np.linalg.norm(off) / np.linalg.norm(wanted), np.abs(off).max() / wanted.max()
        return Outcome(matches, max(shares))
    # The paper's λ is that of its own estimator, so there the truth is the mean of many repeats.
    if objective.from_outside or "search.validations" in case.changes:
        truth = chip.noise_free(winner, objective.inputs)
    else:
        truth = rig.chip.measure(Request.of(winner.repeat(400, axis=0), [0], seed=10**6))
    return Outcome(
        matches, np.linalg.norm(objective.residuals(truth).mean(axis=0)) / objective.size
    )
