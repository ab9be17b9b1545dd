"""Judges an active dendrite by what `stimulate` gives, against the textbook's neuron.

The trials are long, and share no code with the product's.
"""

import itertools

import numpy as np

import dendrotune
from dendrotune.jobs.measuring.firing import USUAL_MOST_RUNS
from dendrotune.objectives.stimuli import ScaledModel
from dendrotune.simulators.spiking import Stimuli, simulate
from dendrotune.validation.dendrites import DendriteTest
from tests.firing.rig import textbook

TRIAL_MS = 250
SOMA = {"threshold_mv": -50, "slope_mv": 2, "reset_mv": -58, "refractory_ms": 2}
PLATEAU = {"compartment": 1, "threshold_mv": -48, "reset_mv": -35, "refractory_ms": 30}
MODEL = {
    "capacitance_pf": [200, 120],
    "leak_ns": [12, 7],
    "coupling_ns": [30],
    "tau_syn_ms": 5,
    "tau_inh_ms": 8,
    "firing": [SOMA | {"a_ns": 2, "b_pa": 60, "tau_w_ms": 100}, PLATEAU],
}
DENDRITES = ("coincidence", "bac", "direction", "AdEx with a plateau")


def dendrite(name):
    if name in DENDRITES[:3]:
        return dendrotune.load_experiment(name)
    return dendrotune.Experiment.parse({"target": {"model": MODEL}})


def _events(trials):
    return [
        (TRIAL_MS * k + 70 + ms, site, pa) for k, each in enumerate(trials) for site, ms, pa in each
    ]


def _counts(spikes, trials):
    edges = TRIAL_MS * np.arange(len(trials) + 1)
    return np.column_stack([np.diff(np.searchsorted(x, edges)) for x in spikes])


def of_the_model(experiment, trials):
    """Each trial has inputs of (site, ms, pA). Gives the counts, the times, and the voltages."""
    voltages, spikes = textbook(
        experiment, _events(trials), duration=TRIAL_MS * len(trials), dt=0.02
    )
    return _counts(spikes, trials), 0.02 * np.arange(voltages.shape[1]), voltages


def of_the_chip(run, backend, trials):
    most = int(9.5 * run.experiment.scale.speed_up / TRIAL_MS)
    inputs = [
        {"compartment": x, "times_ms": [ms], "pa": pa} for ms, x, pa in _events(trials[:most])
    ]
    protocol = {"duration_ms": TRIAL_MS * len(trials[:most]), "input": inputs}
    found = dendrotune.stimulate(run, protocol, backend=backend)
    counts = _counts(found.spikes_ms[0], trials[:most])
    if trials[most:]:
        counts = np.vstack([counts, of_the_chip(run, backend, trials[most:])[0]])
    return counts, np.array(found.times_ms), np.array(found.voltages_mv)


def pair(assay, delay, shares=(1, 1)):
    return [
        (site, ms, share * pa)
        for site, ms, share, pa in zip(assay.inputs, (0, delay), shares, assay.pair_pa, strict=True)
    ]


def behaviour_of(play, assay, rest_mv):
    """The window's width and the plateau's duration, from a function that plays trials."""
    delays = np.linspace(-45, 45, 91)
    fired = play([pair(assay, x) for x in delays])[0][:, assay.site] > 0
    _, times, voltages = play([pair(assay, assay.middle_ms)])
    above = voltages[assay.site] - rest_mv
    start = times[(above > 0.9 * assay.height_mv).argmax()]
    height = np.median(above[(times > start + 3) & (times < start + 20)])
    return fired.sum(), times[(times > start + 3) & (above < height / 2)][0] - start


def judged(run, backend=None, pairs=200):
    """The shares of unseen pairs that agree in the plateau and in the somatic count, and the
    window and the duration over the model's."""
    experiment, random = run.experiment, np.random.default_rng(7)
    assay, rest = experiment.assays[0], experiment.target.model.rest_mv
    trials = [
        pair(assay, random.uniform(-30, 30), random.uniform(0.6, 1.4, 2)) for _ in range(pairs)
    ]
    plays = (lambda x: of_the_chip(run, backend, x)), (lambda x: of_the_model(experiment, x))
    agree = (plays[0](trials)[0] == plays[1](trials)[0]).mean(axis=0)
    found, wanted = (behaviour_of(play, assay, rest) for play in plays)
    return agree[assay.site], agree[0], *np.divide(found, wanted)


FOOLING = {
    "a threshold 18 % too high": {"excitation_gain": [1, 0.85]},
    "a threshold 13 % too low": {"excitation_gain": [1, 1.15]},
    "a window 25 % too wide": {"capacitance": 1.25, "synapse": 0.8},
    "a plateau 10 % too long": {"refractory": [1, 1.13]},
    "no plateau at all": {"threshold": [1, 9]},
    "no hold-off": {"holdoff": 0},
    "no inhibition": {"inhibition_gain": 0},
    "a soma that the plateau does not reach": {"threshold": [9, 1]},
    "one somatic spike too few": {"refractory": [2.6, 1]},
}
HONEST = {
    "the model itself": {},
    "a threshold 1 % too low": {"excitation_gain": 1.01},
    "a plateau 2 % too long, and weak inhibition": {"refractory": 1.02, "inhibition_gain": 0.93},
}


def verdict_on(factors, seed=0):
    """That on the model of `coincidence`, with some of its values scaled."""
    experiment = dendrite("coincidence")
    test, scaled = DendriteTest(experiment, seed), ScaledModel.of(experiment)
    cells = scaled.compartments.copy()
    for name, factor in factors.items():
        cells[name] *= factor
    for x in itertools.islice(test.protocols(), USUAL_MOST_RUNS):
        found = simulate(scaled.tree, cells[None], Stimuli.of(x), x.duration, x.bin_us)
        test.add(x, found.response(0, x))
    return test.validation()
