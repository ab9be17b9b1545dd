"""What is known about one chip, kept from run to run."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.chip_model.latents import circuit_of, drifted, with_unknown_synapse_levels
from dendrotune.failures import CircuitFault
from dendrotune.inference.gaussian import Gaussian
from dendrotune.neuron.kinds import SYNAPSE

_DRIFT_PER_ROOT_DAY, _MOST_DRIFT = 0.005, 0.05
"""Assumed SDs of a log conductance. A new calibration counts as the most."""
_MOST_INFERRED_DRIFT = 0.15
_LARGEST_CREDIBLE_CHANGE = 0.25
"""In the log of a conductance or a gain. One search alone does not establish a larger one."""
_SAME_AGE = timedelta(hours=1)
_LEAST_VARIANCE = 1e-10
_DIGITS = 7
NOTHING = Gaussian((), np.empty(0), np.empty((0, 0)))


@dataclass(frozen=True, eq=False)
class CircuitFit:
    """The posterior of some circuits, together with what all circuits share."""

    names: tuple[str, ...]
    mean: Floats
    covariance_factor: Floats
    """Lower triangular."""
    family: str
    tuned: frozenset[str]
    """As "kind/circuit", the DACs whose curves were measured."""
    measurements: int
    date: datetime
    calibration: str | None
    run: str
    """Identifies the run, so that the data of an extended run are not counted twice."""

    @property
    def gaussian(self) -> Gaussian:
        return Gaussian(self.names, self.mean, self.covariance_factor @ self.covariance_factor.T)

    @cached_property
    def circuits(self) -> frozenset[int]:
        return frozenset(each for each in map(circuit_of, self.names) if each is not None)

    def holding(self, gaussian: Gaussian) -> "CircuitFit":
        """A copy with that posterior, rounded as in a file so that a stored model runs alike."""
        floor = _LEAST_VARIANCE * np.eye(len(gaussian.names))
        factor = np.linalg.cholesky(gaussian.covariance + floor).round(_DIGITS)
        own = {name.rpartition("/")[0] for name in gaussian.names}
        return replace(
            self,
            names=gaussian.names,
            mean=gaussian.mean.round(_DIGITS),
            covariance_factor=np.asarray(factor, dtype=np.float64),
            tuned=self.tuned & own,
        )

    def drift(self, now: datetime, calibration: str | None) -> float:
        if calibration != self.calibration:
            return _MOST_DRIFT
        return min(_MOST_DRIFT, _DRIFT_PER_ROOT_DAY * math.sqrt(max(0, (now - self.date).days)))

    def widened(self, drift: float) -> "CircuitFit":
        return self.holding(drifted(self.gaussian, drift))

    def within(self, circuits: Collection[int]) -> Gaussian:
        return self.gaussian.marginal(
            name for name in self.names if (own := circuit_of(name)) is None or own in circuits
        )


class ModelUpdate(NamedTuple):
    """The prior and the posterior of one run, from which a kept model is updated."""

    family: str
    before: Gaussian
    after: Gaussian
    tuned: frozenset[str]
    measurements: int
    drift: float
    """The SD by which the run widened the kept model; infinite if it ignored that model."""
    change: float
    """The largest shift of a log conductance or gain, if its data contradict what was known."""
    overrules: bool = False
    """Whether it is meant to replace what was known, as that of a survey is."""


@dataclass(frozen=True, eq=False)
class KeptModel:
    """The chip model that a file holds: the fits of earlier runs, and the bad circuits."""

    chip: str
    simulated: bool
    fits: tuple[CircuitFit, ...] = ()
    """The oldest first. Within a family, no two hold the same circuit."""
    faults: Mapping[int, CircuitFault] = field(default_factory=dict)
    """What is wrong with each bad circuit."""
    generation: int | None = None
    """Of the virtual chip whose synapses it describes, as in `BackendInfo`."""

    @property
    def circuits(self) -> list[int]:
        return sorted({circuit for fit in self.fits for circuit in fit.circuits})

    def at(self, now: datetime, calibration: str | None) -> "KeptModel":
        """The model as it holds now: widened for its age, and for another calibration."""
        aged = (
            replace(fit, date=now, calibration=calibration).widened(sd)
            if (sd := fit.drift(now, calibration))
            else fit
            for fit in self.fits
        )
        return replace(self, fits=tuple(aged))

    def of_generation(self, generation: int | None) -> "KeptModel":
        """The model for a later generation of its virtual chip, which has other synapses."""
        if generation in (None, self.generation):
            return self
        fits = (
            replace(
                fit.holding(with_unknown_synapse_levels(fit.gaussian)),
                tuned=frozenset(x for x in fit.tuned if not x.startswith(SYNAPSE.name)),
            )
            for fit in self.fits
        )
        return replace(self, fits=tuple(fits), generation=generation)

    def forgetting(self, circuits: set[int]) -> "KeptModel":
        """The model as if these circuits had never been measured, or found bad."""
        fits = (_without(fit, circuits) for fit in self.fits)
        return replace(self, fits=tuple(x for x in fits if x.circuits)).with_faults({}, circuits)

    def around(self, circuits: Collection[int]) -> "KeptModel":
        """The marginal model of these circuits, as one fit of each family."""
        families = dict.fromkeys(fit.family for fit in self.fits)
        fits = tuple(filter(None, (self.fit_of(circuits, family) for family in families)))
        return replace(self, fits=fits)

    def fit_of(self, circuits: Collection[int], family: str) -> CircuitFit | None:
        """One fit for these circuits, joined from those that hold them.

        What all circuits share is taken from the fit that holds most of them, or the latest.
        """
        fits = [fit for fit in reversed(self.fits) if fit.family == family]
        if not fits:
            return None
        first, *others = sorted(fits, key=lambda fit: -len(fit.circuits.intersection(circuits)))
        others = [fit for fit in others if fit.circuits.intersection(circuits)]
        if not others and first.circuits.issubset(circuits):
            return first
        joint = first.within(circuits)
        for fit in others:
            joint = joint.extended(fit.within(circuits))
        tuned = first.tuned.union(*(fit.tuned for fit in others))
        count = first.measurements if first.circuits.intersection(circuits) else 0
        return replace(first, tuned=tuned, measurements=count).holding(joint)

    def updated(
        self,
        model_update: ModelUpdate,
        began_with: "KeptModel",
        now: datetime,
        calibration: str | None,
        run: str,
    ) -> "KeptModel":
        """The model with what a run has learnt, and with what others have added meanwhile."""
        circuits = {each for each in map(circuit_of, model_update.after.names) if each is not None}
        earlier, after = began_with.fit_of(circuits, model_update.family), model_update.after
        latest = self.fit_of(circuits, model_update.family)
        is_other = latest and latest.circuits and latest.run not in (run, earlier and earlier.run)
        is_recalibrated = not latest or latest.calibration != calibration
        if earlier and model_update.change:
            is_unconfirmed = (
                model_update.change > _LARGEST_CREDIBLE_CHANGE
                and model_update.tuned <= earlier.tuned
            )
            if is_unconfirmed and not (model_update.overrules or is_recalibrated):
                after = _allowing_for(earlier.gaussian.extended(after), after)
            else:
                after = _allowing_for(after, earlier.gaussian)
                earlier = None if math.isinf(model_update.drift) else earlier
        elif latest and is_other and not is_recalibrated:
            earlier, known = latest, latest.gaussian.extended(model_update.before)
            after = known.with_evidence(model_update.before, after)
        fit = CircuitFit(
            (),
            np.empty(0),
            np.empty(0),
            family=model_update.family,
            tuned=model_update.tuned | (earlier.tuned if earlier else frozenset()),
            measurements=model_update.measurements + (earlier.measurements if earlier else 0),
            date=now,
            calibration=calibration,
            run=run,
        )
        others = [
            _without(x, circuits) if x.family == model_update.family else x for x in self.fits
        ]
        return replace(self, fits=(*(x for x in others if x.circuits), fit.holding(after)))

    def widened_for_drift(self, drift: float, since: datetime) -> "KeptModel":
        """Widens the fits made up to `since`, because one of that date has been seen to drift."""
        sd, latest = min(drift, _MOST_INFERRED_DRIFT), since + _SAME_AGE
        fits = (fit.widened(sd) if sd and fit.date <= latest else fit for fit in self.fits)
        return replace(self, fits=tuple(fits))

    def with_faults(
        self, found: Mapping[int, CircuitFault], sound: Iterable[int] = ()
    ) -> "KeptModel":
        cleared = set(sound)
        kept = {circuit: x for circuit, x in self.faults.items() if circuit not in cleared}
        return replace(self, faults=dict(sorted((kept | dict(found)).items())))


def _allowing_for(believed: Gaussian, other: Gaussian) -> Gaussian:
    """`believed`, with `other` one SD away. The next run can then settle on either."""
    names = [name for name in other.names if name in believed.names]
    gap = other.marginal(names).mean - believed.marginal(names).mean
    return believed.widened([dict(zip(names, gap.tolist(), strict=True))])


def _without(fit: CircuitFit, circuits: set[int]) -> CircuitFit:
    return fit.holding(fit.within(fit.circuits - circuits)) if fit.circuits & circuits else fit
