"""What is known about one chip's circuits, carried from run to run."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.chip_model.forward import ChipModel
from dendrotune.chip_model.prior import (
    COMMON_SD,
    INDIVIDUAL_SD,
    INPUT_SD,
    LEVEL_SD,
    MODE_SD,
    READOUT_SD,
    UNTUNED_SD,
    individual_sd,
    smooth_basis,
    steepness_directions,
)
from dendrotune.failures import CircuitFault
from dendrotune.hardware.placement import Placement
from dendrotune.inference.gaussian import Gaussian
from dendrotune.neuron.kinds import ACTIVE_KINDS, CAPACITANCE, KINDS, SYNAPSE, WEIGHT, ParameterKind
from dendrotune.neuron.parameters import ParameterSpace

# The variables of a kept model, which belong to circuits, and the parameters that they give.
#
# A name is "what/where/which". It is shared by all circuits where the second part is "chip".

Row = dict[str, float]
"""A linear combination of variables."""
CHIP = "chip"
TRACES, SIZED = "traces", " with the sizes "
_SIGNAL_SD = {"gain": 1.0, "compression": 0.5, "ceiling": 0.3, "latency": 0.3}
_BIAS_SD = {"bias": 1.5, "faint bias": 2.0}
"""In SDs of a measurement's noise."""
_MAX_MAGNITUDE, _MAX_SIGNAL_MAGNITUDE = 7.0, {"gain": 20.0, "bias": 1000.0, "faint bias": 1000.0}
"""No chip has a mean or an SD beyond these. Most variables are logs, so 7 is a factor of 1,000."""
_WIDER_CURVE_SDS = 2.0
_DRIFT_SHARES = {
    "leak": 1.0,
    "coupling": 1.0,
    "synapse": 1.0,
    "calibrated": 1.0,
    "input": 1.0,
    "readout": 0.3,
    **{name.replace("_", " "): 1.0 for name, x in ACTIVE_KINDS.items() if x.quantity != "time"},
}
"""How much each variable drifts, relative to the drift's SD. Capacitors and weights do not."""


def circuit_of(name: str) -> int | None:
    """The circuit to which a variable belongs, or None if the whole chip shares it."""
    where = name.split("/")[1]
    return None if where == CHIP else int(where)


def family_of(space: ParameterSpace, has_traces: bool) -> str:
    """The key that groups compatible fits. A fit serves as a prior only within its family.

    A fit to peaks assumes nominal values for every kind that is not tuned, so the tuned kinds are
    part of its key. So are the compartments' sizes, since in a large one a DAC stands for several.
    """
    family = TRACES if has_traces else f"peaks: {', '.join(space.blocks)}"
    return f"{family}{SIZED}{space.sizes}" if space.has_sizes else family


def curve_row(kind: ParameterKind, where: int | str, code: int) -> Row:
    """What the chip as a whole, or one circuit, adds to the log of the nominal curve."""
    values = smooth_basis(kind)[0, code, : None if where == CHIP else len(INDIVIDUAL_SD)]
    return {f"{kind.name}/{where}/{k}": value for k, value in enumerate(values.tolist())}


def prior_sd(name: str) -> float:
    """The SD of a variable before any measurement."""
    what, where, which = name.split("/")
    if what in KINDS and which.isdigit():
        return float((COMMON_SD if where == CHIP else individual_sd(KINDS[what]))[int(which)])
    calibrated = LEVEL_SD[SYNAPSE.name] if where == CHIP else UNTUNED_SD
    others = {"readout": READOUT_SD, "input": INPUT_SD, "calibrated": calibrated}
    return (others | _SIGNAL_SD | _BIAS_SD).get(what, MODE_SD)


def parameter_rows(model: ChipModel, placement: Placement, unbiased: bool) -> list[Row]:
    """Expresses each of the model's parameters, except the drift, in the chip's variables."""
    space, active = model.space, placement.active
    holders = [(each, placement.parameters[each.name]) for each in space.parameters]
    rows = [{f"{x.name}/{CHIP}/{k}": 1.0} for x in space.kinds for k in range(len(COMMON_SD))]
    for each, circuit in holders:
        own = [{f"{each.kind.name}/{circuit}/{k}": 1.0} for k in range(len(INDIVIDUAL_SD))]
        if each.mode in list(each.kind.modes)[1:]:
            own[0][f"{each.kind.name}/{circuit}/{each.mode}"] = 1
        rows += own
    for each, circuit in holders:
        others = list(each.kind.modes)[1:] if each.kind in space.automatic else []
        rows += [{f"{each.kind.name}/{circuit}/{mode}": 1} for mode in others]
    rows += [{f"readout/{placement.circuits[at]}/0": 1} for at in placement.recorded]

    def weight(where: int | str) -> Row:
        is_implied = model.outputs.bins and WEIGHT not in space.kinds
        return curve_row(WEIGHT, where, model.protocol.weight) if is_implied else {}

    def untuned(kind: ParameterKind, where: int | str) -> Row:
        # The calibration, and not the untuned code, sets a real chip's synaptic time constant.
        calibrated = {} if kind is CAPACITANCE else {f"calibrated/{where}/0": 1.0}
        return curve_row(kind, where, kind.untuned) | calibrated

    rows += [{f"input/{active[j]}/0": 1} | weight(active[j]) for j in model.outputs.inputs]
    estimator, noise = "unbiased" if unbiased else "maximum", model.nominal_noise.additive
    gain, compression, ceiling, latency = ({f"{what}/{CHIP}/0": 1.0} for what in _SIGNAL_SD)
    biases = [{f"{what}/{CHIP}/{estimator}": noise} for what in _BIAS_SD]
    rows += [gain | weight(CHIP), compression, ceiling, *biases, latency]
    rows += [untuned(kind, CHIP) for kind in model.untuned]
    return rows + [untuned(kind, circuit) for kind in model.untuned for circuit in active]


def with_missing_priors(known: Gaussian, rows: list[Row]) -> Gaussian:
    """Extends `known` by the prior of each variable in `rows` that it does not hold yet."""
    names = dict.fromkeys(name for row in rows for name in row)
    new = [name for name in names if name not in known.names]
    # A calibration undoes whatever the curve does at the untuned code.
    undone = {
        name: curve_row(SYNAPSE, name.split("/")[1], SYNAPSE.untuned)
        for name in new
        if name.startswith("calibrated/")
    }
    needed = [*new, *(name for row in undone.values() for name in row)]
    parts = Gaussian.independent({name: prior_sd(name) for name in needed})
    parts = parts.widened(
        [
            {f"{kind.name}/{CHIP}/{k}": value for k, value in enumerate(shape.tolist())}
            for kind in KINDS.values()
            for shape in steepness_directions(kind)
            if all(f"{kind.name}/{CHIP}/{k}" in new for k in range(len(shape)))
        ]
    )
    sums = [{x: 1.0} | {k: -v for k, v in undone.get(x, {}).items()} for x in parts.names]
    return known.extended(Gaussian(parts.names, *parts.projected(parts.matrix(sums))))


def with_wider_curves(known: Gaussian, dacs: Collection[str]) -> Gaussian:
    """`known` with a wider prior on the smooth curves of these DACs, given as "kind/circuit"."""
    names = [f"{dac}/{k}" for dac in dacs for k in range(len(INDIVIDUAL_SD))]
    return known.widened([{name: _WIDER_CURVE_SDS * prior_sd(name)} for name in names])


def with_unknown_synapse_levels(known: Gaussian) -> Gaussian:
    """Resets the uncertainty of each synapse's curve level, and keeps its calibrated value."""
    moves = []
    for name in known.names:
        what, where, which = name.split("/")
        if (what, which) == (SYNAPSE.name, "0") and where != CHIP:
            move = {name: prior_sd(name), f"calibrated/{where}/0": -prior_sd(name)}
            moves.append({each: x for each, x in move.items() if each in known.names})
    return known.widened(moves)


def implausible_variable(known: Gaussian) -> str:
    """Describes the first variable whose mean or SD no chip can have; empty if there is none."""
    sds = np.sqrt(known.covariance.diagonal())
    for name, mean, sd in zip(known.names, known.mean, sds, strict=True):
        most = _MAX_SIGNAL_MAGNITUDE.get(name.partition("/")[0], _MAX_MAGNITUDE)
        if not (abs(mean) <= most and sd <= most):
            return f"{name} is {mean:.3g} ± {sd:.3g}, and no chip's is beyond {most:g}"
    return ""


def drifted(known: Gaussian, sd: float) -> Gaussian:
    """Adds drift of this SD to `known`: once for each circuit, and once shared by each kind."""
    if not sd:
        return known
    groups, covariance = defaultdict(list), known.covariance.copy()
    for place, name in enumerate(known.names):
        what, where, which = name.split("/")
        if what in _DRIFT_SHARES and where != CHIP and which in ("0", "1"):
            groups[what, which].append(place)
    for (what, which), places in groups.items():
        share = _DRIFT_SHARES[what] * (1 if which == "0" else 0.3)
        covariance[np.ix_(places, places)] += (share * sd) ** 2 * (1 + np.eye(len(places)))
    return known._replace(covariance=covariance)


_DRIFT_PER_ROOT_DAY, _MAX_DRIFT_SD = 0.005, 0.05
"""Assumed SDs of a log conductance. A new calibration counts as the largest drift."""
_MAX_INFERRED_DRIFT_SD = 0.15
_LARGEST_CREDIBLE_CHANGE = 0.25
"""In the log of a conductance or a gain. One search alone does not establish a larger one."""
_SAME_AGE = timedelta(hours=1)
_VARIANCE_FLOOR = 1e-10
_DIGITS = 7
EMPTY_GAUSSIAN = Gaussian((), np.empty(0), np.empty((0, 0)))


@dataclass(frozen=True, eq=False)
class CircuitFit:
    """The joint posterior of some circuits' variables and of the chip-wide ones."""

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

    def with_posterior(self, gaussian: Gaussian) -> "CircuitFit":
        """A copy with that posterior, rounded as in a file so that storing it changes no result."""
        floor = _VARIANCE_FLOOR * np.eye(len(gaussian.names))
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
        """The SD by which the circuits are assumed to have drifted since this fit."""
        if calibration != self.calibration:
            return _MAX_DRIFT_SD
        return min(_MAX_DRIFT_SD, _DRIFT_PER_ROOT_DAY * math.sqrt(max(0, (now - self.date).days)))

    def widened(self, drift: float) -> "CircuitFit":
        return self.with_posterior(drifted(self.gaussian, drift))

    def within(self, circuits: Collection[int]) -> Gaussian:
        """The marginal distribution of these circuits' variables and of the chip-wide ones."""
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
    """Whether it replaces earlier knowledge that it contradicts, as a survey does."""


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
                fit.with_posterior(with_unknown_synapse_levels(fit.gaussian)),
                tuned=frozenset(x for x in fit.tuned if not x.startswith(SYNAPSE.name)),
            )
            for fit in self.fits
        )
        return replace(self, fits=tuple(fits), generation=generation)

    def without_circuits(self, circuits: set[int]) -> "KeptModel":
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
        return replace(first, tuned=tuned, measurements=count).with_posterior(joint)

    def updated(
        self,
        model_update: ModelUpdate,
        began_with: "KeptModel",
        now: datetime,
        calibration: str | None,
        run: str,
    ) -> "KeptModel":
        """Merges a run's posterior into the model, which other runs may have changed meanwhile.

        `began_with` is the model that the run started from. If the run contradicts it, the result
        is widened to cover both. If another run has measured the same circuits, both likelihoods
        count.
        """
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
                after = _widened_towards(earlier.gaussian.extended(after), after)
            else:
                after = _widened_towards(after, earlier.gaussian)
                earlier = None if math.isinf(model_update.drift) else earlier
        elif latest and is_other and not is_recalibrated:
            earlier, known = latest, latest.gaussian.extended(model_update.before)
            after = known.with_likelihood(model_update.before, after)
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
        return replace(self, fits=(*(x for x in others if x.circuits), fit.with_posterior(after)))

    def widened_for_drift(self, drift: float, since: datetime) -> "KeptModel":
        """Widens the fits made up to `since`, because one of that date has been seen to drift."""
        sd, latest = min(drift, _MAX_INFERRED_DRIFT_SD), since + _SAME_AGE
        fits = (fit.widened(sd) if sd and fit.date <= latest else fit for fit in self.fits)
        return replace(self, fits=tuple(fits))

    def with_faults(
        self, found: Mapping[int, CircuitFault], working: Iterable[int] = ()
    ) -> "KeptModel":
        """The model with the faults that were `found`, and without those of `working` circuits."""
        cleared = set(working)
        kept = {circuit: x for circuit, x in self.faults.items() if circuit not in cleared}
        return replace(self, faults=dict(sorted((kept | dict(found)).items())))


def _widened_towards(estimate: Gaussian, other: Gaussian) -> Gaussian:
    """Widens `estimate` until `other` is one SD away, so that the next run can confirm either."""
    names = [name for name in other.names if name in estimate.names]
    gap = other.marginal(names).mean - estimate.marginal(names).mean
    return estimate.widened([dict(zip(names, gap.tolist(), strict=True))])


def _without(fit: CircuitFit, circuits: set[int]) -> CircuitFit:
    return (
        fit.with_posterior(fit.within(fit.circuits - circuits)) if fit.circuits & circuits else fit
    )
