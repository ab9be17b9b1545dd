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
from dendrotune.search.firing.free_runs import Trials, best_move, spread_over
from dendrotune.search.firing.surrogate import Comparison, Coordinates, linearised

_BARRAGE_US, _PAUSE_US = 3000.0, 300.0
_MOST_STEPS = 3
_OBSERVER_GAIN, _KNEE = 0.04, 0.3
_LEAST_SD = 1.0
_CLEAR_MISS = 0.08
_STEADY, _FIRM, _BARRIER = 30.0, 500.0, 5000.0
_POLISHED = (
    "leak",
    "rest",
    "threshold",
    "reset",
    "onset",
    "adaptation_b",
    "excitation_gain",
    "source_gain",
)
_POLISH_COST = 150.0
"""How much worse the fit to the voltage is, at the far end of a difference."""
_COMPARATOR_LEEWAY = 110
"""In codes. Beyond an exponential, it hardly shows where the comparator is, and hardly matters."""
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
        usual = cells.copy()
        usual["refractory"] = usual["refractory"].clip(SHORTEST_RESET_US)
        self._comparison = Comparison(
            coordinates, protocol, scaled.response(protocol), usual, _OBSERVER_GAIN, _KNEE
        )
        own, count = coordinates.parameters, len(coordinates.parameters)
        self._model = self._point = coordinates.of(np.resize(self.wanted[own], len(coordinates)))
        self.wanted_point = self._model[:count]
        self._is_capacitance = coordinates.names == "capacitance"
        self._nominal, self._leeway = self.codes.copy(), np.full(len(space), np.inf)
        # These pulls are weak. They settle what the response leaves open.
        self._pulls = np.full(count, 5.0)
        for at, (name, site) in enumerate(coordinates.places[:count]):
            if name == "capacitance":
                self._pulls[at] = _STEADY
            if name in ("refractory", "holdoff", "sharpness"):
                self._pulls[at] = _FIRM
            if name == "threshold" and cells["exponential"][site]:
                self._pulls[at], self._leeway[own[at]] = _FIRM, _COMPARATOR_LEEWAY
            if name in ("refractory", "holdoff"):
                self._leeway[own[at]] = 0
        self.rms = np.inf
        """How far the surrogate then is from the model, in ADC steps."""
        self.most_feedback = 0.95
        """The chip's leak saturates, so with more it lets the voltage fall without end."""
        self._hessian = np.eye(count)
        self._trials, self._shift = Trials(scaled, steps_pa), np.zeros(len(space))

    def improve(self, curves: Curves, iterations: int) -> None:
        """Fits the surrogate to the model's voltage."""
        own = self._coordinates.parameters
        self.codes = curves.with_exponents(self.codes)
        lower, upper = (x[own] for x in self._bounds())

        def points(codes: Floats) -> Floats:
            rows = np.tile(self.codes, (len(codes), 1))
            rows[:, own] = codes
            return curves.expected(rows)

        now = points(self.codes[None, own])[0]
        anchor = self._like(self._model, now)[: len(own)]

        def pulled(codes: Floats) -> Floats:
            found = points(codes)
            excess = (self._feedback(found) - self.most_feedback).clip(0)[:, None]
            misses = found[:, : len(own)] - anchor
            size = misses[:, self._is_capacitance[: len(own)]].sum(axis=1, keepdims=True)
            return np.hstack([misses * self._pulls, _FIRM * size, _BARRIER * excess])

        nudges = np.full(len(own), 0.1)

        def codes_for(values: Floats) -> Floats:
            codes = self.codes[own].clip(lower, upper)
            for _ in range(5):
                found = points(np.vstack([codes, codes + np.diag(nudges)]))[:, : len(own)]
                slopes = (found[1:] - found[0]) / nudges[:, None]
                hessian = slopes @ slopes.T + 1e-12 * np.eye(len(own))
                codes = codes + self._step(hessian, slopes @ (found[0] - values), codes)
            return codes

        # The best values change little as the curves become known, but their codes do. The model's
        # own values lead out of a dead end, such as an exponential that is as good as off.
        starts = np.array(
            [codes_for(x) for x in (self._like(self._point, now)[: len(own)], anchor)]
        )
        codes = starts[np.abs(self._comparison.errors(points(starts))).mean(axis=1).argmin()]
        for _ in range(iterations):
            fit, cost = linearised(
                lambda x: self._comparison.errors(points(x)), codes, nudges, _LEAST_SD
            )
            pulls = pulled(np.vstack([codes, codes + np.diag(nudges)]))
            slopes = (pulls[1:] - pulls[0]) / nudges[:, None]
            hessian = fit.hessian + slopes @ slopes.T + 1e-7 * np.eye(len(own))
            gradient = fit.gradient + slopes @ pulls[0]
            step = self._step(hessian, gradient, codes)
            self.rms, self._hessian = fit.rms, hessian
            if -gradient @ step < 50:
                codes = codes + step
                break
            tried = codes + _STEP_LENGTHS[:, None] * step
            best = int((cost(tried) + (pulled(tried) ** 2).sum(axis=1) / 2).argmin())
            codes = tried[best]
            if not best:
                break
        self.codes[own], self._point = codes, points(codes[None])[0]

    def _like(self, point: Floats, other: Floats) -> Floats:
        """Scaling all currents with the capacitances changes nothing, so those can stay put."""
        by = (other - point)[self._is_capacitance].mean() if self._is_capacitance.any() else 0
        return self._coordinates.rescaled(point, float(by))

    def _step(self, hessian: Floats, gradient: Floats, codes: Floats) -> Floats:
        """To the minimum of a quadratic, within the bounds and not too far."""
        own = self._coordinates.parameters
        lower, upper = (x[own] - codes for x in self._bounds())
        is_linear = ~self._coordinates.is_logarithmic[: len(own)]
        reach = np.maximum(0.6 * np.abs(codes), 150 * is_linear) + 2
        return _within(hessian, gradient, lower.clip(-reach), upper.clip(None, reach))

    def _feedback(self, points: Floats) -> Floats:
        """The share of the leak that a negative adaptation cancels."""
        values, names = self._coordinates.values(points), self._coordinates.names
        cancelled = -values[:, names == "adaptation_a"].clip(None, 0).sum(axis=1)
        return np.asarray(cancelled / values[:, names == "leak"].sum(axis=1))

    def whole_codes(self) -> Ints:
        own, codes = self._coordinates.parameters, self._shifted(self._shift)
        whole = np.rint(codes)
        whole[own] = _rounded(codes[own], self._hessian, *(x[own] for x in self._bounds()))
        return whole.astype(np.int64)

    def polish(self, curves: Curves) -> None:
        """Shifts the codes that bear most on the spikes, until a free run fires like the model."""
        own, names = np.array(self._coordinates.parameters), self._coordinates.names
        sites = [site for _, site in self._coordinates.places]
        is_polished = np.isin(names, _POLISHED) & np.isin(sites, self._space.parts["threshold"])
        chosen = np.flatnonzero(is_polished[: len(own)] & (self._pulls < _FIRM))
        curvatures, axes = np.linalg.eigh(self._hessian[np.ix_(chosen, chosen)])
        basis = np.zeros((len(chosen), len(self.codes)))
        basis[:, own[chosen]] = (axes * np.sqrt(_POLISH_COST / curvatures)).T
        basis /= np.maximum(1, (np.abs(basis) / (0.15 * np.abs(self.codes) + 3)).max(axis=1))[
            :, None
        ]

        def errors(shifts: Floats) -> Floats:
            points = curves.expected(self._shifted(shifts))
            return self._trials.errors(self._coordinates.compartments(points))

        # The last shift may have made up for what was then unknown.
        starts = np.array([self._shift, 0 * self._shift])
        start = starts[(errors(starts) ** 2).sum(axis=1).argmin()]
        self._shift = start + best_move(lambda x: errors(start + x @ basis), len(basis)) @ basis

    def out_of_reach(self, curves: Curves) -> list[tuple[str, bool]]:
        """The parameters that end at a limit, and fall clearly short of the model's values.

        Each comes with whether it stays too high.
        """
        coordinates, (lower, upper) = self._coordinates, self._bounds()
        point = curves.expected(self.codes[None])[0]
        misses = point - self._like(self._model, point)
        found = []
        for at, index in enumerate(coordinates.parameters):
            is_at_limit = not lower[index] + 1 < self.codes[index] < 0.98 * upper[index]
            if is_at_limit and np.isinf(self._leeway[index]) and abs(misses[at]) > _CLEAR_MISS:
                found.append((self._space.labels[index], bool(misses[at] > 0)))
        return found

    def _shifted(self, shifts: Floats) -> Floats:
        return np.asarray((self.codes + shifts).clip(*self._bounds()))

    def _bounds(self) -> tuple[Floats, Floats]:
        """The whole codes that it may use. The strongest step must be within its source's range."""
        ends = self._nominal + np.array([[-1], [1]]) * self._leeway
        lower, upper = np.rint(ends.clip(self._space.lower, self._space.upper))
        site, nominal = self._strongest
        at = self._space.index(kinds.SOURCE_GAIN, site)
        code = input_code(self._space, self.codes, site, nominal, True)
        upper[at] = np.clip(self.codes[at] * DAC_MAX // max(code, 1), lower[at], upper[at])
        return lower, upper


def _training(scaled: ScaledModel, steps_pa: tuple[float, ...]) -> Protocol:
    """A barrage, and then one step after the other, of which some go into every compartment."""
    sites, site = tuple(range(scaled.tree.size)), scaled.input_site
    weak = 0.4 * rheobase_pa(scaled.model, scaled.tree, site) / len(sites) ** 0.5
    steps, start = [], 50.0
    for pa in spread_over(steps_pa, _MOST_STEPS):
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
