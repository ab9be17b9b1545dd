"""What the codes of a neuron that fires mean on its own circuits.

Each run gives the surrogate's values at that run's codes. A Bayesian linear regression joins
them: a value is its nominal one, plus a level, a slope and a bend of its own, plus what other DACs
add. No real curve is quite of that form, so a run counts less the further its codes are from
those that are asked about.
"""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.hardware.placement import Placement
from dendrotune.limits import DAC_MAX
from dendrotune.neuron import kinds
from dendrotune.neuron.inputs import CURRENT_PIVOT, WEIGHT_PIVOT, input_code
from dendrotune.protocols import Protocol
from dendrotune.search.firing.surrogate import (
    FLAWS,
    Comparison,
    Coordinates,
    Linearisation,
    linearised,
)

_PRIORS = {
    "voltage": (0.7, 0.15, 0.01),
    "time": (0.05, 0.005, 1e-3),
    "slope": (0.25, 0.3, 0.05),
    "capacitance": (0.15, 0.1, 0.02),
    "adaptation": (0.03, 0.5, 0.05),
    "jump": (0.02, 0.5, 0.05),
    "factor": (0.5, 0.15, 1e-3),
}
_USUAL_PRIOR = (0.5, 0.3, 0.05)
"""The SDs of the level, the slope and the bend, by quantity."""
_CROSS_TALK = {
    "rest": (("leak", 0.25), ("adaptation_a", 0.1)),
    "reset": (("threshold", 0.1),),
    "onset": (("sharpness", 0.4),),
    "sharpness": (("onset", 0.06),),
    "adaptation_b": (("adaptation_tau", 0.1),),
}
"""The other DACs of its compartment that may move a value, with the SD of that slope."""
_EXPONENTS = {x.name: y.name for x, y in zip(kinds.INPUT_GAINS, kinds.INPUT_EXPONENTS, strict=True)}
_SCATTER, _SCATTER_PER_DISTANCE = 0.003, 0.04
_DRIFT = 0.03
_MOST_ITERATIONS = 12
_POOR_FIT = 2.0
"""In SDs of the recording's noise."""
_MOST_SDS = 3.0
"""No fit strays further from the nominal values."""
_STEP_LENGTHS = np.array([0, 0.1, 0.35, 1.0, 2.0])


class Evidence(NamedTuple):
    """What one run says of the surrogate's values."""

    nominal: Floats
    """Those that its codes have on the nominal chip."""
    sent: Floats
    """For each coordinate, what its curve is a function of: mostly the nominal value again."""
    fit: Linearisation


def _fitted(
    comparison: Comparison, point: Floats, prior: Floats, precision: Floats, bounds: Floats
) -> Linearisation:
    """Takes Gauss-Newton steps from that point."""
    for iteration in range(_MOST_ITERATIONS):
        if iteration in (0, 2):
            comparison.whiten(point)
        fit, cost = linearised(comparison.errors, point, np.full(len(point), 1e-3), 1.0)
        gradient = fit.gradient + precision @ (point - prior)
        step = -np.linalg.solve(fit.hessian + precision, gradient)
        if -gradient @ step < 40:
            break
        points = point + _STEP_LENGTHS[:, None] * step / max(1, np.abs(step).max())
        points = points.clip(*bounds)
        costs = (
            cost(points) + np.einsum("ij,jk,ik->i", points - prior, precision, points - prior) / 2
        )
        if costs[0] - costs.min() < 10:
            break
        point = points[costs.argmin()]
    return fit


class Curves:
    """The posterior of a neuron's curves."""

    def __init__(self, coordinates: Coordinates, highest_weight: int) -> None:
        self._highest_weight = highest_weight
        self.coordinates, self._space = coordinates, coordinates.space
        own = [self._space.parameters[index] for index in coordinates.parameters]
        self._is_input = np.isin(coordinates.names, [kind.name for kind in kinds.INPUT_GAINS])
        places = {place: at for at, place in enumerate(coordinates.places)}
        latents: dict[tuple[str, int, object], float] = {}
        terms: list[tuple[int, int, int, int]] = []

        def add(at: int, key: tuple[str, int, object], sd: float, of: int, power: int) -> None:
            latents[key] = sd
            terms.append((at, list(latents).index(key), of, power))

        for at, (name, site) in enumerate(coordinates.places):
            if name in FLAWS:
                add(at, (name, site, 0), FLAWS[name][1], at, 0)
                continue
            for power, sd in enumerate(_PRIORS.get(own[at].kind.quantity, _USUAL_PRIOR)):
                # The slope of an input's curve is what its exponent undoes.
                is_exponent = self._is_input[at] and power == 1
                add(at, (_EXPONENTS[name] if is_exponent else name, site, power), sd, at, power)
            for other, sd in _CROSS_TALK.get(name, ()):
                if (other, site) in places:
                    add(at, (name, site, other), sd, places[other, site], 1)
        self.keys, self.prior_sd = list(latents), np.array(list(latents.values()))
        self._at, self._latent, self._of, self._power = np.array(terms).T
        # The level of a linear value that is zero at the code 0 is a gain, and so a slope.
        is_gain = np.isin(coordinates.names, ("adaptation_a", "adaptation_b")) | self._is_input
        self._origin = np.where(is_gain, 0, self._nominal(self._space.untuned[None])[0])
        self.bias = np.zeros(len(coordinates))
        """What the spike times add to all that the voltages say."""
        self.evidence: list[Evidence] = []
        self.mean, self.covariance = np.zeros(len(latents)), np.diag(self.prior_sd**2)
        self._prior = self.mean, self.covariance
        self._is_level = np.array([power == 0 for _, _, power in self.keys])

    def names(self, placement: Placement) -> tuple[str, ...]:
        """Of the latents, as a chip model has them."""
        modes = {(x.kind.name, x.site): x.mode for x in self._space.parameters if x.kind.modes}
        names = []
        for name, site, which in self.keys:
            circuit = placement.parameters.get(f"{name}_{site}", placement.active[site])
            mode = modes.get((name, site), "").removeprefix("division")
            names.append(f"{name.replace('_', ' ')}/{circuit}/{str(which).replace('_', '')}{mode}")
        return tuple(names)

    def begin_with(self, mean: Floats, covariance: Floats) -> None:
        """Takes what was known on an earlier day, since when every level may have drifted."""
        self.mean, self.covariance = mean, covariance + np.diag(_DRIFT**2 * self._is_level)
        self._prior = self.mean, self.covariance

    def begin_at(self, settings: Floats, wanted: Floats) -> None:
        """Assumes that these settings have given about that point."""
        mean, sd = np.zeros(len(self.keys)), self.prior_sd.copy()
        for at, (name, site, _) in enumerate(self.keys):
            if (kind := kinds.ACTIVE_KINDS.get(name)) in kinds.INPUT_EXPONENTS:
                mean[at], sd[at] = (
                    kind.curve.at / settings[self._space.index(kind, site)] - 1,
                    _DRIFT / 3,
                )
        nominal = self._nominal(settings[None])
        design, covariance = self._design(nominal)[0, : len(wanted)], np.diag(sd**2)
        spread = design @ covariance @ design.T + 1e-4 * np.eye(len(wanted))
        gain = np.linalg.solve(spread, design @ covariance).T
        mean += gain @ (wanted - nominal[0, : len(wanted)] - design @ mean)
        self.begin_with(mean, covariance - gain @ design @ covariance)

    def expected(self, settings: Floats) -> Floats:
        """The surrogate's points for (row, parameter) settings whose exponents are right."""
        nominal = self._nominal(settings)
        return np.asarray(nominal + self._design(nominal) @ self.mean + self.bias)

    def played(self, run: int) -> Floats:
        """The point of one of the runs, without the bias."""
        nominal, sent, _ = self.evidence[run]
        return np.asarray(nominal + self._design(sent[None])[0] @ self.mean)

    def with_exponents(self, settings: Floats) -> Floats:
        """The settings with the exponents that make each input linear."""
        found = settings.copy()
        for (name, site, _), slope in zip(self.keys, self.mean, strict=True):
            if (kind := kinds.ACTIVE_KINDS.get(name)) in kinds.INPUT_EXPONENTS:
                found[self._space.index(kind, site)] = kind.curve.at / (1 + max(slope, -0.5))
        return found.clip(self._space.lower, self._space.upper)

    def evidence_of(self, settings: Ints, protocol: Protocol, comparison: Comparison) -> Evidence:
        """Fits the surrogate to one run, from what is known so far."""
        nominal, sent = self._as_played(settings, protocol)
        design = self._design(sent[None])[0]
        prior = nominal + design @ self.mean
        spread = design @ self.covariance @ design.T + 0.03**2 * np.eye(len(prior))
        precision, widest = np.linalg.inv(spread), np.linalg.norm(design * self.prior_sd, axis=1)
        bounds = nominal + _MOST_SDS * np.array([[-1], [1]]) * widest
        guesses = comparison.first_guesses(prior)
        misses = np.abs(comparison.errors(guesses)).mean(axis=1)
        first = int(misses.argmin()) if misses.min() < 0.9 * misses[0] else 0
        fit = _fitted(comparison, guesses[first], prior, precision, bounds)
        # An onset that begins too low can stay there, with a large leak to cancel its current.
        if fit.rms > _POOR_FIT * comparison.noise and (guesses[-1] != guesses[first]).any():
            other = _fitted(comparison, guesses[-1], prior, precision, bounds)
            fit = min(fit, other, key=lambda each: each.rms)
        return Evidence(nominal, sent, fit)

    def allows(self, evidence: Evidence) -> bool:
        """Whether a run, fitted with no knowledge, is as near to what is assumed as drift is."""
        nominal, sent, fit = evidence
        design = self._design(sent[None])[0]
        spread = design @ self.covariance @ design.T + _DRIFT**2 * np.eye(len(nominal))
        miss = fit.point - nominal - design @ self.mean
        distance = miss @ np.linalg.solve(
            np.eye(len(miss)) + fit.hessian @ spread, fit.hessian @ miss
        )
        return bool(distance < _MOST_SDS**2 * len(miss))

    def update(self, near: Floats) -> None:
        """Works out the posterior anew, for settings like these."""
        here = self._nominal(near[None])[0]
        precision = np.linalg.inv(self._prior[1])
        shift = precision @ self._prior[0]
        usual_rms = 1.3 * max(1, min(each.fit.rms for each in self.evidence))
        for nominal, sent, fit in self.evidence:
            distance = np.where(self._is_input, 0.05, np.abs(sent - here))
            misfit = max(1, fit.rms / usual_rms)
            scatter = (_SCATTER * misfit**3) ** 2 + (_SCATTER_PER_DISTANCE * distance) ** 2
            damping = np.linalg.inv(np.eye(len(here)) + fit.hessian * scatter)
            design = self._design(sent[None])[0]
            precision += design.T @ damping @ fit.hessian @ design
            shift += design.T @ damping @ (fit.hessian @ (fit.point - nominal) - fit.gradient)
        self.covariance = np.linalg.inv((precision + precision.T) / 2)
        self.mean = self.covariance @ shift

    def _nominal(self, settings: Ints | Floats) -> Floats:
        coordinates = self.coordinates
        flaws = [FLAWS[name][0] for name in coordinates.names if name in FLAWS]
        values = self._space.values(settings)[:, coordinates.parameters]
        return coordinates.of(np.hstack([values, np.tile(flaws, (len(values), 1))]))

    def _as_played(self, settings: Ints, protocol: Protocol) -> tuple[Floats, Floats]:
        """The nominal point and the arguments of the curves, given the codes of a run's inputs."""
        nominal = self._nominal(settings[None])[0]
        sent = nominal.copy()
        inputs = [(x.site, x.weight, False) for x in protocol.trains]
        for site, amount, is_current in inputs + [(x.site, x.code, True) for x in protocol.steps]:
            code = abs(input_code(self._space, settings, site, amount, is_current))
            code = (
                float(np.clip(round(code), 1, DAC_MAX))
                if is_current
                else min(code, self._highest_weight)
            )
            at = self.coordinates.places.index(
                (kinds.INPUT_GAINS[2 * is_current + (amount < 0)].name, site)
            )
            nominal[at] = np.log(code / abs(amount))
            sent[at] = np.log(code / (CURRENT_PIVOT if is_current else WEIGHT_PIVOT))
        return nominal, sent

    def _design(self, sent: Floats) -> Floats:
        """As (row, coordinate, latent)."""
        design = np.zeros((len(sent), len(self.coordinates), len(self.keys)))
        design[:, self._at, self._latent] = (sent - self._origin)[:, self._of] ** self._power
        return design
