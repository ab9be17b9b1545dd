"""The verdict on a neuron with active dendrites, from separate trials in place of barrages.

The model plays the very same trials, so a figure is the model's own plus the mean difference.
docs/guide/dendrites.md gives the tolerances. Importing this module loads Numba.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.experiment.assays import Assay
from dendrotune.experiment.firing import LONGEST_RUN_US
from dendrotune.features.shape import plateau_shape
from dendrotune.objectives.trials import CURVES, Kind, Trial, Trials, span_of
from dendrotune.protocols import Protocol, Response
from dendrotune.validation import groups
from dendrotune.validation.firing import QUIET_US, FiringTest
from dendrotune.validation.reasons import Ruling
from dendrotune.validation.spike_trains import BLOCKS, jackknife_margin
from dendrotune.validation.tolerance import student_quantile
from dendrotune.validation.verdict import Curve, FeatureResult, Validation

_MOST_DISAGREEING = {groups.PLATEAUS: (5.0, 4.0), groups.SOMATIC_COUNTS: (8.0, 5.0)}
"""In % of the pairs, with the leeway."""
_THRESHOLD, _HEIGHT, _DURATION, _WINDOW, _VETO = 0.1, 0.1, 0.05, 0.15, 0.25
"""The tolerances, as shares."""
_SOMATIC_SPIKES = 0.5
_EVEN_SAMPLING = 2
"""Evenly spread trials pin an edge down as well as so many times as many random ones."""
_CURVE_BINS = 14


class _Outcome(NamedTuple):
    """The spikes of each compartment in one trial."""

    run: int
    """Runs with the same trials have one number."""
    trial: Trial
    chip: Ints
    model: Ints


class DendriteTest(FiringTest):
    """The first runs record the voltage of one dendrite each, which shows its plateau's shape."""

    def __init__(self, experiment: Experiment, number: int) -> None:
        super().__init__(experiment, number)
        self._trials: dict[int, Trials] = {}

    def _fresh_input(self, index: int) -> Protocol:
        assays = self._scaled.assays
        trials = self._scaled.trials((*self._seed, index), LONGEST_RUN_US, QUIET_US)
        self._trials[index] = trials
        if index >= len(assays):
            return Protocol(LONGEST_RUN_US, (), trials.trains).for_spikes
        recorded = tuple(dict.fromkeys((assays[index].site, 0)))
        return Protocol(LONGEST_RUN_US, recorded, trials.trains)

    def _lack_of_spikes(self, results: Sequence[FeatureResult]) -> Ruling | None:
        return None

    def _outcomes(self) -> Iterator[_Outcome]:
        for run, protocol in enumerate(self._barrages):
            trials = self._trials[run]
            model = trials.counts(self._expected[protocol.name].spikes[0])
            for response in self._found[protocol.name]:
                for each in zip(
                    trials.trials, trials.counts(response.spikes[0]), model, strict=True
                ):
                    yield _Outcome(run, *each)

    def _input_results(self) -> Iterator[FeatureResult]:
        outcomes, behaviour = [*self._outcomes()], self._experiment.target.behaviour
        for place, assay in enumerate(self._scaled.assays if outcomes else ()):
            own = [x for x in outcomes if x.trial.site == assay.site]
            stated = dict(behaviour) if behaviour and not place else {}
            figures = _Figures(assay, self._names[assay.site], own, stated)
            yield from figures.agreements()
            yield from figures.behaviour()
            if assay.firing.is_plateau:
                yield from figures.shape(self._shapes(place))
        if self._barrages and len(runs := self._found[self._barrages[0].name]) > 1:
            first, second = (self._trials[0].counts(x.spikes[0]) for x in runs[:2])
            name, share = "the agreement with its own repeat", (first == second).all(axis=1).mean()
            yield FeatureResult(
                name, groups.TRIAL_REPEATABILITY, "%", 100.0, float(100 * share), None, None
            )

    def _shapes(self, place: int) -> Floats:
        """The chip's height and duration less the model's, wherever both made a single plateau."""
        if place >= len(self._barrages):
            return np.empty((0, 2))
        assay, scale, name = (
            self._scaled.assays[place],
            self._scaled.scale,
            self._barrages[place].name,
        )
        both, edges = (self._found[name][0], self._expected[name]), self._trials[place].edges
        counts = [self._trials[place].counts(x.spikes[0])[:, assay.site] for x in both]
        begins = edges[:-1][(counts[0] == 1) & (counts[1] == 1)]

        def shapes(response: Response) -> Floats:
            read, spikes = response.voltages[0, 0], response.spikes[0][assay.site]
            above = scale.mv_per_step * (read - np.median(read[response.times < QUIET_US]))
            times, held = scale.ms_per_us * response.times, assay.firing.refractory_ms
            starts = scale.ms_per_us * spikes[np.searchsorted(spikes, begins)]
            return np.reshape([plateau_shape(times, above, x, held) for x in starts], (-1, 2))

        differences = shapes(both[0]) - shapes(both[1])
        return np.asarray(differences[np.isfinite(differences).all(axis=1)])

    def validation(self) -> Validation | None:
        assay, found = self._scaled.assays[0], super().validation()
        own = [x for x in self._outcomes() if x.trial.site == assay.site]
        return found and replace(found, curves=tuple(_curve(assay, x, own) for x in CURVES))


class _Figures(NamedTuple):
    """Those of one dendrite."""

    assay: Assay
    name: str
    outcomes: list[_Outcome]
    stated: dict[str, float | None]

    def agreements(self) -> Iterator[FeatureResult]:
        assay = self.assay
        for group, name, site in (
            (groups.PLATEAUS, self.name, assay.site),
            (groups.SOMATIC_COUNTS, "the somatic count", assay.soma),
        ):
            if site is not None:
                share, margin = self._mean("pair", partial(_agrees, site))
                title, figures = f"the agreement of {name}", (100 * share, margin and 100 * margin)
                allowed = _MOST_DISAGREEING[group]
                yield FeatureResult(title, group, "%", 100.0, *figures, *allowed, assay.site)

    def behaviour(self) -> Iterator[FeatureResult]:
        assay, middle = self.assay, float(np.mean(self.assay.window))
        threshold = self._edge("single", lambda _: -1)
        yield self._result(groups.THRESHOLD, "threshold_pa", *threshold, _THRESHOLD)
        yield self._result(groups.WINDOW, "window_ms", *self._edge("delay", lambda _: 1), _WINDOW)
        shift, margin = self._edge("delay", lambda delay: math.copysign(0.5, delay - middle))
        allowed, name = _WINDOW * assay.window_ms, f"the {groups.MIDDLE} of {self.name}"
        figures = round(middle, 6), middle + shift, margin, allowed, allowed / 2
        yield FeatureResult(name, groups.MIDDLE, "ms", *figures, assay.site)
        yield self._result(groups.VETO, "veto_pa", *self._edge("veto", lambda _: 1), _VETO)
        if (soma := assay.soma) is not None:
            more, margin = self._mean("middle", lambda x: x.chip[soma] - x.model[soma])
            wanted = float(assay.somatic_spikes)
            figures = wanted, wanted + more, margin, _SOMATIC_SPIKES, _SOMATIC_SPIKES
            name = f"the somatic count for a pair into {self.name}"
            yield FeatureResult(name, groups.SOMATIC_SPIKES, "spikes", *figures, assay.site)

    def shape(self, differences: Floats) -> Iterator[FeatureResult]:
        count = len(differences)
        for own, (group, key, share) in zip(
            differences.T,
            ((groups.HEIGHT, "height_mv", _HEIGHT), (groups.DURATION, "duration_ms", _DURATION)),
            strict=True,
        ):
            margin = None
            if count > 1:
                margin = (
                    student_quantile(count - 1, False) * float(own.std(ddof=1)) / math.sqrt(count)
                )
            more = float(own.mean()) if count else -getattr(self.assay, key)
            yield self._result(group, key, more, margin, share)

    def _result(
        self, group: str, key: str, more: float, margin: float | None, share: float
    ) -> FeatureResult:
        own, unit = getattr(self.assay, key), {"pa": "pA", "mv": "mV", "ms": "ms"}[key[-2:]]
        allowed = share * (wanted := self.stated.get(key) or own)
        figures = wanted, own + more, margin, allowed, allowed / 2
        return FeatureResult(f"the {group} of {self.name}", group, unit, *figures, self.assay.site)

    def _edge(self, kind: Kind, effect: Callable[[float], float]) -> tuple[float, float | None]:
        """How far the chip's additional plateaus move a figure, given each one's `effect`."""
        site, span = self.assay.site, float(np.ptp(span_of(self.assay, kind)))

        def moved(x: _Outcome) -> float:
            return effect(x.trial.value) * (min(x.chip[site], 1) - min(x.model[site], 1))

        mean, margin = self._mean(kind, moved, _EVEN_SAMPLING)
        return span * mean, margin and span * margin

    def _mean(
        self, kind: Kind, value: Callable[[_Outcome], float], worth: int = 1
    ) -> tuple[float, float | None]:
        """Over the trials of one kind, with its margin."""
        own = [x for x in self.outcomes if x.trial.kind == kind]
        if not own:
            return 0.0, None
        table = np.zeros((own[-1].run + 1, BLOCKS, 2))
        for place, each in enumerate(own):
            table[each.run, place % BLOCKS] += value(each), 1

        def mean(sums: Floats) -> Floats:
            return np.asarray(sums[..., 0] / sums[..., 1].clip(1))

        return float(mean(table.sum(axis=(0, 1)))), jackknife_margin(mean, table, worth * len(own))


def _agrees(site: int, outcome: _Outcome) -> float:
    return float(outcome.chip[site] == outcome.model[site])


def _curve(assay: Assay, kind: Kind, outcomes: Sequence[_Outcome]) -> Curve:
    own = sorted((x for x in outcomes if x.trial.kind == kind), key=lambda x: x.trial.value)
    rows = np.reshape([(x.trial.value, x.chip[assay.site] > 0, x.chip[0]) for x in own], (-1, 3))
    bins = np.array_split(rows, min(len(rows), _CURVE_BINS)) if own else []
    means = np.reshape([x.mean(axis=0) for x in bins], (-1, 3)).round(3)
    return Curve(kind, *map(tuple, means.T.tolist()))


def firing_test(experiment: Experiment, number: int) -> FiringTest:
    return (DendriteTest if experiment.assays else FiringTest)(experiment, number)
