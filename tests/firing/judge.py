"""Judges a solution that fires by what `stimulate` gives, against the textbook's neuron.

The inputs and the coincidence factor share no code with the product.
"""

import sys
from types import SimpleNamespace

import numpy as np

import dendrotune
from tests.firing.rig import Rig, textbook

SOMA = {"threshold_mv": -50, "slope_mv": 2, "reset_mv": -58, "refractory_ms": 2}
MODELS = {
    "LIF": {
        "capacitance_pf": [200],
        "leak_ns": [12],
        "firing": [{"threshold_mv": -52, "reset_mv": -62, "refractory_ms": 3}],
    },
    "AdEx": {
        "capacitance_pf": [280],
        "leak_ns": [20],
        "firing": [SOMA | {"a_ns": 4, "b_pa": 80, "tau_w_ms": 140}],
    },
    "two compartments": {
        "capacitance_pf": [200, 120],
        "leak_ns": [12, 7],
        "coupling_ns": [9],
        "firing": [SOMA | {"a_ns": 2, "b_pa": 60, "tau_w_ms": 300}],
    },
    "three compartments": {
        "capacitance_pf": [150, 100, 80],
        "leak_ns": [10, 6, 5],
        "coupling_ns": [20, 12],
        "firing": [SOMA | {"a_ns": 1, "b_pa": 40, "tau_w_ms": 100}],
    },
}
RIGS = {"plain": {}, "steep": {"steep": 0.25, "spread": 1.3}, "far": {"factor": 1.7}}


def experiment_of(name):
    model = {"rest_mv": -70, "tau_syn_ms": 5, "tau_inh_ms": 8} | MODELS[name]
    return dendrotune.Experiment.parse({"target": {"objective": "firing", "model": model}})


def as_backend(rig):
    name = f"rig_{id(rig)}"
    sys.modules[name] = SimpleNamespace(respond=rig)
    return f"{name}:respond"


def tuned(experiment, kind, chip, **options):
    """The run on a virtual chip or on one of the RIGS, and its back end."""
    if kind == "virtual":
        return dendrotune.run(experiment, chip=chip, seed=chip, journal=False, **options), None
    backend = as_backend(Rig(chip, experiment.neuron.tree.parents, **RIGS[kind]))
    return dendrotune.run(experiment, backend, seed=chip, journal=False, **options), backend


def coincidence(found, wanted, duration, window=2.0):
    """Kistler's factor, with each spike in at most one pair."""
    pairs = at = 0
    for time in wanted:
        while at < len(found) and found[at] < time - window:
            at += 1
        if at < len(found) and found[at] <= time + window:
            pairs, at = pairs + 1, at + 1
    chance = 2 * window * len(found) / duration
    return (pairs - chance * len(wanted)) / ((len(found) + len(wanted)) / 2) / (1 - chance)


def barrage(experiment, seed, duration, hz=15):
    """Inputs of 2.5 mV of both signs to every compartment, at a rate that gives about `hz`."""
    model, random = experiment.target.model, np.random.default_rng([seed, 99])
    shape = experiment.neuron.compartments, 2, int(3 * duration)
    arrivals = random.exponential(size=shape).cumsum(axis=-1)

    def inputs(per_ms):
        return [
            {
                "compartment": site,
                "times_ms": np.unique(times[times < duration - 1].round(1)).tolist(),
                "pa": sign * model.capacitance_pf[site],
            }
            for site, both in enumerate(arrivals)
            for sign, times in ((1, both[0] / per_ms), (-0.8, 3 * both[1] / per_ms))
        ]

    low, high = 0.02, 2.5
    for _ in range(7):
        rate = np.sqrt(low * high)
        count = len(model_spikes(experiment, inputs(rate), duration, 0.1)[0])
        low, high = (rate, high) if count < hz * duration / 1000 else (low, rate)
    return inputs(rate)


def model_spikes(experiment, inputs, duration, dt=0.02):
    events = [(t, x["compartment"], x["pa"]) for x in inputs for t in x["times_ms"]]
    return textbook(experiment, events, duration=duration, dt=dt)[1]


def judged(run, backend=None, barrages=2):
    """The soma's coincidence factor for unseen barrages, and its rate over the model's."""
    duration = min(10_000, 9.5 * run.experiment.scale.speed_up)
    factors, counts = [], np.zeros(2)
    for seed in range(barrages):
        inputs = barrage(run.experiment, seed, duration)
        protocol = {"duration_ms": duration, "input": inputs}
        found = dendrotune.stimulate(run, protocol, backend=backend).spikes_ms[0][0]
        wanted = model_spikes(run.experiment, inputs, duration)[0]
        factors.append(coincidence(found, wanted, duration))
        counts += len(found), len(wanted)
    return float(np.mean(factors)), float(counts[0] / counts[1])


def _bursts(gaps):
    """The sizes of the groups of spikes that long intervals part."""
    return np.diff(np.flatnonzero(np.r_[True, gaps > 4 * gaps.min() + 10, True]))


def _variation(gaps):
    return gaps.std() / gaps.mean()


PATTERNS = {
    "tonic": lambda _, gaps: _variation(gaps) < 0.1,
    "adapting": lambda _, gaps: (np.diff(gaps[:5]) > 0).all() and gaps[-1] > 4 * gaps[0],
    "initial-burst": lambda _, gaps: _bursts(gaps)[0] > 1 and (_bursts(gaps)[1:] == 1).all(),
    "regular-bursting": lambda _, gaps: len(x := _bursts(gaps)) > 3 and {*x[1:-1]} == {2},
    "delayed-accelerating": lambda delay, gaps: delay > 1.3 * gaps[0] > 2 * gaps[-1],
    "delayed-bursting": lambda delay, gaps: delay > 40 and (_bursts(gaps)[:-1] > 2).all(),
    "transient": lambda delay, gaps: delay < 100 and not len(gaps),
    "irregular": lambda _, gaps: _variation(gaps[5:]) > 0.3 and _is_aperiodic(gaps[5:]),
}
"""Naud's, by the first spike's delay and the intervals in ms."""


def _is_aperiodic(gaps):
    return all(np.abs(np.log(gaps[k:] / gaps[:-k])).mean() > 0.15 for k in (1, 2, 3, 4))


def pattern_of(run, name, backend=None):
    """For the model and then the solution: whether its step shows the pattern, and the count."""
    step = {"compartment": 0, "start_ms": 50, "stop_ms": 650, "pa": run.experiment.steps_pa[0]}
    wanted = textbook(run.experiment, currents=[(50, 650, 0, step["pa"])], duration=650)[1][0]
    found = dendrotune.stimulate(run, {"duration_ms": 650, "current": [step]}, backend=backend)
    return [
        (len(x) > 0 and bool(PATTERNS[name](x[0] - 50, np.diff(x))), len(x))
        for x in (wanted, np.array(found.spikes_ms[0][0]))
    ]


def judge_of_copies(experiment, barrages=2):
    """As `judged`, for all runs of a set. The model's spikes are worked out once."""
    duration = min(10_000, 9.5 * experiment.scale.speed_up)
    inputs = [barrage(experiment, seed, duration) for seed in range(barrages)]
    wanted = [model_spikes(experiment, each, duration)[0] for each in inputs]

    def figures(run, **where):
        protocols = ({"duration_ms": duration, "input": each} for each in inputs)
        try:
            found = [dendrotune.stimulate(run, x, **where).spikes_ms[0][0] for x in protocols]
        except dendrotune.InputError:  # The voltage has left the ADC's range.
            return 0, 0
        factors = [coincidence(*both, duration) for both in zip(found, wanted, strict=True)]
        return np.mean(factors), sum(map(len, found)) / sum(map(len, wanted))

    return lambda runs, **where: np.array([figures(run, **where) for run in runs]).T
