"""The codes with which the surrogate comes nearest to the model.

Equal parameters are not equal spikes, since the chip is no textbook neuron. So the surrogate is
fitted to the model's own response, just as it was fitted to the chip's.
"""

from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment.firing import SHORTEST_RESET_US, rheobase_pa, wanted_values
from dendrotune.limits import DAC_MAX
from dendrotune.neuron import kinds
from dendrotune.neuron.inputs import input_code
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.objectives.stimuli import ScaledModel
from dendrotune.protocols import CurrentStep, Protocol
from dendrotune.search.firing.curves import Curves
from dendrotune.search.firing.surrogate import Comparison, Coordinates, linearised

_BARRAGE_US, _PAUSE_US = 3000.0, 300.0
_MOST_STEPS = 3
_OBSERVER_GAIN = 0.04
_LEAST_SD = 1.0
_SET_DIRECTLY = ("refractory", "holdoff")
_STEP_LENGTHS = np.array([0, 0.3, 1.0])


def nominal_codes(space: ParameterSpace, wanted: Floats) -> Floats:
    """Those that have the wanted values on the nominal chip, as far as the ranges allow."""
    values = wanted / space.mode_gains / space.scales
    codes = [
        x.kind.curve.code_for(value) for x, value in zip(space.parameters, values, strict=True)
    ]
    return np.asarray(np.clip(codes, space.lower, space.upper))


class Solver:
    """Keeps the best codes so far, and improves them as the curves become known."""

    def __init__(
        self, scaled: ScaledModel, coordinates: Coordinates, steps_pa: tuple[float, ...]
    ) -> None:
        self._coordinates, self._space = coordinates, coordinates.space
        space, cells = self._space, scaled.compartments
        self.wanted = wanted_values(space, cells)
        self.codes = nominal_codes(space, self.wanted)
        self._strongest = scaled.input_site, max(map(abs, steps_pa)) / scaled.scale.pa_per_code
        protocol = _training(scaled, steps_pa)
        blind_us = SHORTEST_RESET_US + 0.1
        self._comparison = Comparison(
            coordinates, protocol, scaled.response(protocol), cells, _OBSERVER_GAIN, blind_us
        )
        own, count = coordinates.parameters, len(coordinates.parameters)
        self._wanted_point = coordinates.of(np.resize(self.wanted[own], len(coordinates)))[:count]
        # These pulls are weak. They settle what the response leaves open.
        self._pulls = np.full(count, 5.0)
        for at, (name, site) in enumerate(coordinates.places[:count]):
            if name in _SET_DIRECTLY or (name == "threshold" and cells["exponential"][site]):
                self._pulls[at] = 1e4
        self.rms = np.inf
        """How far the surrogate then is from the model, in ADC steps."""
        self._hessian = np.eye(count)

    def improve(self, curves: Curves, iterations: int) -> Ints:
        """Returns whole codes."""
        own, space = self._coordinates.parameters, self._space
        self.codes = curves.with_exponents(self.codes)
        lower, upper = space.lower[own].astype(float), self._upper()[own]

        def points(codes: Floats) -> Floats:
            rows = np.tile(self.codes, (len(codes), 1))
            rows[:, own] = codes
            return curves.expected(rows)

        def pulled(codes: Floats) -> Floats:
            return np.asarray((points(codes)[:, : len(own)] - self._wanted_point) * self._pulls)

        codes = self.codes[own].clip(lower, upper)
        for _ in range(iterations):
            nudges = np.full(len(own), 0.1)
            fit, cost = linearised(
                lambda x: self._comparison.errors(points(x)), codes, nudges, _LEAST_SD
            )
            pulls = pulled(np.vstack([codes, codes + np.diag(nudges)]))
            slopes = (pulls[1:] - pulls[0]) / nudges[:, None]
            hessian = fit.hessian + slopes @ slopes.T + 1e-7 * np.eye(len(own))
            gradient = fit.gradient + slopes @ pulls[0]
            reach = (
                np.maximum(0.6 * np.abs(codes), 150 * ~self._coordinates.is_logarithmic[: len(own)])
                + 2
            )
            step = _within(
                hessian, gradient, (lower - codes).clip(-reach), (upper - codes).clip(None, reach)
            )
            self.rms, self._hessian = fit.rms, hessian
            if -gradient @ step < 50:
                codes = codes + step
                break
            tried = codes + _STEP_LENGTHS[:, None] * step
            best = int((cost(tried) + (pulled(tried) ** 2).sum(axis=1) / 2).argmin())
            codes = tried[best]
            if not best:
                break
        self.codes[own] = codes
        whole = np.rint(self.codes)
        whole[own] = _rounded(codes, self._hessian, lower, np.floor(upper))
        return whole.astype(np.int64)

    def _upper(self) -> Floats:
        """The highest codes, with gains that keep the strongest step within its source's range."""
        upper, (site, nominal) = self._space.upper.astype(float), self._strongest
        at = self._space.index(kinds.SOURCE_GAIN, site)
        code = input_code(self._space, self.codes, site, nominal, True)
        upper[at] = np.clip(
            self.codes[at] * DAC_MAX / max(code, 1), self._space.lower[at], upper[at]
        )
        return upper


def _training(scaled: ScaledModel, steps_pa: tuple[float, ...]) -> Protocol:
    """A barrage, and then one step after the other, of which some go into every compartment."""
    sites, site = tuple(range(scaled.tree.size)), scaled.input_site
    places = np.linspace(0, len(steps_pa) - 1, min(len(steps_pa), _MOST_STEPS)).round().astype(int)
    weak = 0.4 * rheobase_pa(scaled.model, scaled.tree, site) / len(sites) ** 0.5
    steps, start = [], 50.0
    for pa in np.sort(steps_pa)[places]:
        steps.append(
            CurrentStep(site, start, start + scaled.step_us, pa / scaled.scale.pa_per_code)
        )
        start += scaled.step_us + _PAUSE_US
    for sign in (-1, 1):
        for each in sites:
            code = sign * weak / scaled.scale.pa_per_code
            steps.append(CurrentStep(each, start + 40 * each, start + 40 * each + 100, code))
        start += 40 * len(sites) + 150
    duration = float(np.ceil(start + _BARRAGE_US))
    return replace(
        Protocol(duration, sites, steps=tuple(steps)),
        trains=scaled.barrage((0, 0), duration, start),
    )


def _within(hessian: Floats, gradient: Floats, lower: Floats, upper: Floats) -> Floats:
    """The minimum of a quadratic within bounds."""
    from scipy.optimize import lsq_linear

    scale = np.diag(hessian) ** -0.5
    factor = np.linalg.cholesky(scale * hessian * scale[:, None] + 1e-12 * np.eye(len(scale)))
    target = np.linalg.solve(factor, -gradient * scale)
    bounds = lower / scale, np.maximum(upper, lower + 1e-9) / scale
    return np.asarray(lsq_linear(factor.T, target, bounds, method="bvls").x * scale)


def _rounded(codes: Floats, hessian: Floats, lower: Floats, upper: Floats) -> Floats:
    """Rounds the coarsest code first, and lets the others make up for it."""
    found, is_open = codes.copy(), np.ones(len(codes), dtype=bool)
    # No code strays far to make up for another, since the quadratic holds only nearby.
    damped = hessian + np.diag(0.02 * np.diag(hessian))
    for at in np.argsort(-np.diag(hessian)):
        change = np.clip(np.rint(found[at]), lower[at], upper[at]) - found[at]
        found[at], is_open[at] = found[at] + change, False
        found[is_open] -= np.linalg.solve(
            damped[np.ix_(is_open, is_open)], damped[is_open, at] * change
        )
    return np.rint(found)
