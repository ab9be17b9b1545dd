"""Corrections from spike times, for which the surrogate runs free of any recording.

A fit to voltages leaves small errors, which add up to a spike that comes late or not at all. So
the surrogate is last made to fire like the chip, and the codes to make it fire like the model.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.neuron.compartments import Compartments
from dendrotune.objectives.stimuli import ScaledModel
from dendrotune.protocols import Protocol
from dendrotune.search.firing.surrogate import Coordinates
from dendrotune.simulators.spiking import Stimuli, simulate

_TRIAL_US, _SMOOTHING_MS = 8000.0, 2.0
_MOST_STEPS, _RUNS_OF_TRIALS = 6, 2
_EDGE_WEIGHT = 40.0
_BIAS_SDS = {"onset": 0.015, "threshold": 0.015, "reset": 0.04, "adaptation_b": 0.02}
_BIAS_SDS |= {"excitation_gain": 0.008, "source_gain": 0.008, "leak": 0.015}
"""How far a fit to voltages may leave these coordinates of a compartment that fires."""


class FreeRun:
    """A protocol with the spikes that it should give."""

    def __init__(self, scaled: ScaledModel, protocol: Protocol, spikes: Sequence[Floats]) -> None:
        self._scaled, self._protocol, self._spikes = scaled, protocol, spikes
        self._stimuli = Stimuli.of(protocol)

    def errors(self, neurons: Compartments) -> Floats:
        """As (neuron, error). A lost spike costs about one, as does a rate that is 1.5 % off."""
        duration, parts = self._protocol.duration, []
        found = simulate(self._scaled.tree, neurons, self._stimuli, duration, duration)
        for site in self._scaled.firing_sites:
            trains = [self._spikes[site], *(each[site] for each in found.spikes)]
            features = np.array([self._features(x, trains[0]) for x in trains])
            parts.append(features[1:] - features[0])
        return np.hstack(parts)

    def _features(self, spikes: Floats, usual: Floats) -> Floats:
        parts, end = [], 0.0
        if self._protocol.steps:
            # Under a steady current, spikes drift apart, so these are the smoothed counts so far.
            _, start, end, _ = self._protocol.steps[0]
            count = np.count_nonzero(usual < end)
            times = start + (end - start) * np.linspace(0.1, 1, 10) ** 1.5
            ramps = np.tanh((times[:, None] - spikes) * (4 * count + 8) / (end - start))
            parts.append((1 + ramps).sum(axis=1) / 2 / (0.6 + 0.025 * count))
        if self._protocol.trains:
            width = _SMOOTHING_MS / self._scaled.scale.ms_per_us
            places, bins = spikes[spikes > end] / width, int(self._protocol.duration / width) + 2
            below = places.astype(int)
            train = np.bincount(below, below + 1 - places, bins)
            train += np.bincount(below + 1, places - below, bins)
            rate = len(places) / (0.015 * np.count_nonzero(usual > end) + 0.5)
            parts += [np.convolve(train, [0.5, 1, 0.5]), np.array([rate])]
        return np.concatenate(parts)


class _Edges:
    """A dendrite's thresholds and window. Spike times alone would trade them for earlier spikes."""

    def __init__(self, scaled: ScaledModel) -> None:
        self._tree, self._trials = scaled.tree, scaled.trials((0,), 2 * _TRIAL_US, near_edges=True)
        self._stimuli = Stimuli.of(Protocol(self._trials.edges[-1], (), self._trials.trains))
        edges = np.array([(x.site, x.value) for x in self._trials.trials], dtype=int)
        self._sites, self._is_of = edges[:, 0], (edges == np.unique(edges, axis=0)[:, None]).all(-1)
        self._wanted = self._shares(scaled.compartments[None])

    def errors(self, neurons: Compartments) -> Floats:
        return _EDGE_WEIGHT * (self._shares(neurons) - self._wanted)

    def _shares(self, neurons: Compartments) -> Floats:
        """Of the trials at each edge, those that fire."""
        end, sites = self._trials.edges[-1], self._sites
        found = simulate(self._tree, neurons, self._stimuli, end, end).spikes
        fired = np.array([self._trials.counts(x)[np.arange(len(sites)), sites] > 0 for x in found])
        return np.asarray(fired @ (self._is_of / self._is_of.sum(axis=1, keepdims=True)).T)


class Trials:
    """A barrage and some steps of current, with the model's spikes."""

    def __init__(self, scaled: ScaledModel, steps_pa: Sequence[float]) -> None:
        seeds = range(1, _RUNS_OF_TRIALS + 1 if scaled.assays else 2)
        inputs = (Protocol(_TRIAL_US, (), scaled.telling_input((0, x), _TRIAL_US)) for x in seeds)
        protocols = *inputs, *map(scaled.step, spread_over(steps_pa, _MOST_STEPS))
        self._runs: list[FreeRun | _Edges] = [
            FreeRun(scaled, x, scaled.simulated(replace(x, bin_us=x.duration)).spikes[0])
            for x in protocols
        ]
        if scaled.assays:
            self._runs.append(_Edges(scaled))

    def errors(self, neurons: Compartments) -> Floats:
        return np.hstack([run.errors(neurons) for run in self._runs])


def surrogate_bias(coordinates: Coordinates, runs: Sequence[tuple[Floats, FreeRun]]) -> Floats:
    """What to add to the surrogate's point in each run, so that it fires as the chip did."""
    parts, sds = coordinates.space.parts, np.zeros(len(coordinates))
    for at, (name, site) in enumerate(coordinates.places):
        is_hidden = name == "threshold" and site in parts.get("exponential", ())
        if site in parts["threshold"] and not is_hidden:
            sds[at] = _BIAS_SDS.get(name, 0)
    basis = np.diag(sds)[sds > 0]

    def errors(moves: Floats) -> Floats:
        return np.hstack(
            [run.errors(coordinates.compartments(x + moves @ basis)) for x, run in runs]
        )

    return np.asarray(best_move(errors, len(basis)) @ basis)


def best_move(errors: Callable[[Floats], Floats], size: int) -> Floats:
    """The move that minimises its squared errors plus its own squared length.

    Spikes come and go, so the slopes are taken across differences that move a few of them.
    """
    best = np.zeros(size)
    for width in (1.0, 0.6, 0.4):
        axes = width * np.eye(size)
        moves = best + np.vstack([np.zeros(size), axes, -axes])
        found = errors(moves)
        slopes = np.subtract(*np.split(found[1:], 2)) / (2 * width)
        step = -np.linalg.solve(slopes @ slopes.T + np.eye(size), slopes @ found[0] + best)
        along = best + np.array([[0.5], [1], [1.7], [2.6]]) * step
        moves, found = np.vstack([moves, along]), np.vstack([found, errors(along)])
        best = moves[((found**2).sum(axis=1) + (moves**2).sum(axis=1)).argmin()]
    return best


def spread_over(steps_pa: Sequence[float], most: int) -> list[float]:
    """At most so many of the steps, from the weakest to the strongest."""
    places = np.linspace(0, len(steps_pa) - 1, min(len(steps_pa), most)).round().astype(int)
    return [sorted(steps_pa)[at] for at in places]
