"""Neurons that are built to fool the verdict on firing, and honest ones.

Each answers a protocol with spike trains alone: the model's own with a flaw, or those of a
perturbed model. So its true error is known, and a trial takes no search and no chip.
"""

import itertools
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple
from unittest import mock

import numpy as np

import dendrotune
from dendrotune.jobs.measuring.firing import USUAL_MOST_RUNS
from dendrotune.objectives.stimuli import LEAD_IN_US, ScaledModel
from dendrotune.protocols import Protocol, Response
from dendrotune.simulators.spiking import Stimuli, simulate
from dendrotune.validation.firing import FiringTest

SOMA = {"threshold_mv": -50, "slope_mv": 2, "reset_mv": -58, "refractory_ms": 2}
ADAPTING = SOMA | {"a_ns": 2, "b_pa": 60, "tau_w_ms": 300}
PLATEAU = {"threshold_mv": -48, "reset_mv": -35, "refractory_ms": 30, "holdoff_ms": 12}
CELL = {"capacitance_pf": [200, 120], "leak_ns": [12, 7], "coupling_ns": [9], "tau_inh_ms": 8}
CELL["firing"] = [ADAPTING]
RACING = {"threshold_mv": -50, "reset_mv": -68, "refractory_ms": 1}
MODELS = {
    "usual": {},
    "slow": {"speed_up": 320},
    "racing": {"model": {"rest_mv": 0, "firing": [RACING]}},
    "nearly silent": {
        "model": {"firing": [SOMA | {"b_pa": 1e5, "tau_w_ms": 1e5}]},
        "steps_pa": [50],
    },
    "plateaus": {"model": {"firing": [ADAPTING, PLATEAU | {"compartment": 1}]}},
    "many steps": {"steps_pa": list(range(200, 1001, 50))},
}
CELLS = {"near cell": (0, 1, -1, 2, 0, -1), "far cell": (2, -2, 3, 2, -2, 2)}
"""By how many spikes a cell differs from its model at 17 steps: about 1.1 and 2.2 RMS."""


def with_sweeps(experiment, differences):
    scaled, sweeps = ScaledModel.of(experiment), []
    for pa, difference in zip(experiment.steps_pa, itertools.cycle(differences)):
        (step,) = (protocol := scaled.step(pa)).steps
        count = int((scaled.response(protocol).spikes[0][0] < step.stop).sum())
        sweeps.append({"pa": pa, "count": abs(count + difference), "held_out": pa % 100 == 0})
    target = experiment.target.model_dump() | {"sweeps": sweeps, "steps_pa": []}
    return dendrotune.Experiment.parse(experiment.model_dump() | {"target": target})


@cache
def experiment_of(model):
    if model in CELLS:
        return with_sweeps(experiment_of("many steps"), CELLS[model])
    keys = {"objective": "firing", "steps_pa": [400, 600], "speed_up": 1000} | MODELS[model]
    keys["model"] = CELL | keys.get("model", {})
    data = {"neuron": {"names": ["soma", "dendrite"]}, "target": keys}
    return dendrotune.Experiment.parse(data)


_barrage = lru_cache(256)(ScaledModel.barrage)
_response = lru_cache(256)(ScaledModel.response)


class Run(NamedTuple):
    """One hardware run, as a flawed neuron sees it. Times are in µs of the chip."""

    scaled: ScaledModel
    protocol: Protocol
    random: np.random.Generator
    earlier: list

    @property
    def right(self):
        return list(_response(self.scaled, self.protocol).spikes[0])

    def us(self, ms):
        return ms / self.scaled.scale.ms_per_us

    def anywhere(self, count):
        """So many times while the input lasts."""
        first = min((x.times[0] for x in self.protocol.trains), default=LEAD_IN_US)
        last = self.protocol.steps[0].stop if self.protocol.steps else self.protocol.duration
        return self.random.uniform(first, last, count)


def edited(misplaced=0.0, lost=0.0, doubled=0.0, late_ms=0.0, slow=0.0, jitter_ms=0.4, site=None):
    """The model's spikes, of which these shares come at random times, never, or twice."""

    def edit(run, times):
        times = times * (1 + slow) + run.us(late_ms + run.random.normal(0, jitter_ms, len(times)))
        is_moved, is_lost, is_twice = (
            run.random.random((3, len(times))) < np.c_[[misplaced, lost, doubled]]
        )
        times[is_moved] = run.anywhere(is_moved.sum())
        return np.r_[times[~is_lost], times[is_twice] + run.us(1)]

    return lambda run: [edit(run, x) if site in (None, k) else x for k, x in enumerate(run.right)]


def perturbed(noise=0.0, **factors):
    """The model with some of its values scaled, and a noisy current in steps per µs."""

    def answer(run):
        cells, protocol = run.scaled.compartments.copy(), run.protocol
        for name, factor in factors.items():
            cells[name] *= factor
        drive = noise * run.random.standard_normal((1, len(cells), int(protocol.duration / 5)))
        found = simulate(
            run.scaled.tree, cells[None], Stimuli.of(protocol), protocol.duration, 5.0, drive=drive
        )
        return list(found.spikes[0])

    return answer


def regardless(run):
    """A pacemaker with the right count."""
    return [np.linspace(0, run.protocol.duration, len(x) + 2)[1:-1] for x in run.right]


def replaying(run):
    """Right for the steps and the first barrage, which it then gives for any other."""
    barrages = [trains for protocol, trains in run.earlier if protocol.trains]
    return barrages[0] if barrages and run.protocol.trains else run.right


def half_right(run):
    return edited(misplaced=run.random.integers(2))(run)


def restless(run):
    """Right under any input, but it fires at 3 Hz before that."""
    if not run.protocol.trains:
        return run.right
    quiet = min(x.times[0] for x in run.protocol.trains) - 20
    stray = run.random.uniform(0, quiet, run.random.poisson(quiet / run.us(1000 / 3)))
    return [np.r_[stray, run.right[0]], *run.right[1:]]


def with_firing_dendrite(run):
    soma = run.right[0]
    return [soma, soma[run.random.random(len(soma)) < 0.15] + run.us(1)]


def only_for(part, flawed):
    """Flawed for the protocols that have `trains` or `steps`, and else right."""
    return lambda run: flawed(run) if getattr(run.protocol, part) else run.right


class Case(NamedTuple):
    answer: Callable
    model: str = "usual"
    reason: str | None = None
    """Where only one fits."""


FOOLING = {
    "the right rate with wrong times": Case(edited(misplaced=1), reason="timing-off"),
    "a coincidence factor of 0.64": Case(edited(misplaced=0.36)),
    "the same with few spikes": Case(edited(misplaced=0.36), "slow"),
    "firing regardless of input": Case(regardless),
    "replaying an earlier answer": Case(replaying),
    "no inhibition, with the rate made up for": Case(
        only_for("trains", perturbed(inhibition_gain=0, excitation_gain=0.62)), reason="timing-off"
    ),
    "15 % of spikes lost": Case(edited(lost=0.15)),
    "12.5 % lost under barrages alone": Case(only_for("trains", edited(lost=0.125))),
    "12.5 % lost, with few spikes": Case(only_for("trains", edited(lost=0.125)), "slow"),
    "12.5 % of spikes doubled": Case(only_for("trains", edited(doubled=0.125))),
    "a clock that is 3 ms late": Case(edited(late_ms=3), reason="timing-off"),
    "a clock that is 0.05 % slow": Case(edited(slow=5e-4), reason="timing-off"),
    "chance coincidences at a high rate": Case(only_for("trains", regardless), "racing"),
    "silence for a nearly silent model": Case(edited(lost=1), "nearly silent"),
    "spikes without input": Case(restless, reason="stray-spikes"),
    "right in half of its runs": Case(half_right),
    "a dendrite that should not fire": Case(with_firing_dendrite),
    "a dendrite with wrong times": Case(edited(misplaced=1, site=1), "plateaus", "timing-off"),
    "a current source that is 25 % weak": Case(perturbed(source_gain=0.75), reason="count-off"),
    "a true copy of a model that is 2.2 spikes from its cell": Case(
        edited(), "far cell", "fit-off"
    ),
    "a weak current source, against a cell": Case(
        perturbed(source_gain=0.9), "near cell", "cell-off"
    ),
}
HONEST = {
    "the model itself": Case(lambda run: run.right),
    "2 % of spikes lost": Case(edited(misplaced=0.1, lost=0.02)),
    "a coincidence factor of 0.8": Case(only_for("trains", edited(misplaced=0.2))),
    "0.8, and a rate 5 % low": Case(only_for("trains", edited(misplaced=0.18, lost=0.05))),
    "0.8, with few spikes": Case(only_for("trains", edited(misplaced=0.19, lost=0.02)), "slow"),
    "a noisy membrane with a leak 3 % high": Case(perturbed(0.1, leak=1.03)),
    "the same at 17 steps": Case(perturbed(0.1, leak=1.03), "many steps"),
    "a model 1.1 spikes from its cell, and 2 % lost": Case(edited(lost=0.02), "near cell"),
    "two compartments that fire": Case(edited(misplaced=0.1, lost=0.02), "plateaus"),
}


def verdict_on(answer, experiment, seed=0, most=USUAL_MOST_RUNS):
    """All neurons share the barrages of a seed, so those are made and simulated only once."""
    random, earlier = np.random.default_rng(seed), []
    with mock.patch.multiple(ScaledModel, barrage=_barrage, response=_response):
        test, scaled = FiringTest(experiment, seed), ScaledModel.of(experiment)
        for protocol in itertools.islice(test.protocols(), most):
            trains = [np.sort(x) for x in answer(Run(scaled, protocol, random, earlier))]
            earlier.append((protocol, trains))
            test.add(protocol, Response(np.ones(1), np.empty((1, 0, 1)), (tuple(trains),)))
        return test.validation()


def outcome(case, seed):
    return verdict_on(case.answer, experiment_of(case.model), seed)
