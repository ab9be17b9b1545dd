"""Fits a small cable that the chip can hold to a detailed cell's EPSPs.

The unknowns are logs in the chip's units, so that its ranges are bounds: each capacitance, leak and
coupling, each site's synaptic rate, and the pF that one unit stands for. Like the cell, the cable
is solved in the Laplace domain, where every slope is a product of two impedances.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.features.bins import EDGES, WIDTHS, binned
from dendrotune.hardware.wiring import wiring_problem
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.tree import Tree
from dendrotune.reduction.detailed import Epsps, contour
from dendrotune.reduction.experiment import (
    COUPLINGS,
    LARGEST_SIZE,
    PAIR_CAPACITANCE,
    PAIR_LEAKS,
    SYNAPSE_RATES,
)

_WEIGHT_OF_RESISTANCE = 0.5
"""Beside the EPSPs. It keeps the responses to steps of current right."""
_SLOWEST_US = 70.0
"""A large compartment has a leak in every second circuit, which bounds its time constant."""
_COST_OF_A_CIRCUIT = 2e-4
"""Each circuit weighs as much as this error, so that none is spent for nothing."""
_WORTH_A_COMPARTMENT = 0.97
_SITES_TO_TRY, _STEPS_TO_TRY, _STEPS = 4, 3, 40
_PEAK_TIMES = np.geomspace(0.2, EDGES[-1], 200)

Linearised = tuple[Floats, Floats]
"""Residuals and their Jacobian."""


class Values(NamedTuple):
    capacitance: Floats
    leak: Floats
    coupling: Floats
    synapse: Floats
    """The rate of each site's synapse."""
    unit_pf: float


@dataclass(frozen=True, eq=False)
class Cable:
    """A small model in the chip's units. The cell's sites come first, and hidden ones follow."""

    tree: Tree
    logs: Floats
    sizes: tuple[int, ...] = ()
    """The circuits of each compartment."""
    error: float = np.inf
    cost: float = np.inf

    @property
    def values(self) -> Values:
        n = self.tree.size
        x = np.exp(self.logs)
        return Values(x[:n], x[n : 2 * n], x[2 * n : 3 * n - 1], x[3 * n - 1 : -1], float(x[-1]))

    def beside(self, site: int) -> "Cable":
        """With a further compartment that takes half of a site's membrane."""
        capacitance, leak, coupling, *rest = self.values
        capacitance[site] /= 2
        leak[site] /= 2
        links = np.r_[coupling, capacitance[site] / 2]
        values = np.r_[capacitance, capacitance[site], leak, leak[site], links, *rest]
        return Cable(Tree((*self.tree.parents, site)), np.log(values))

    def before(self, site: int) -> "Cable":
        """With a further compartment in the link from a site to its parent."""
        capacitance, leak, coupling, *rest = self.values
        parents = [*self.tree.parents, self.tree.parents[site - 1]]
        ends, parents[site - 1] = [site, parents[-1]], self.tree.size
        taken = 0.4 * capacitance[ends].min(), 0.4 * leak[ends].min()
        capacitance[ends] -= taken[0] / 2
        leak[ends] -= taken[1] / 2
        coupling[site - 1] *= 2
        values = np.r_[capacitance, taken[0], leak, taken[1], coupling, coupling[site - 1], *rest]
        return Cable(Tree(tuple(parents)), np.log(values))


class CableFit:
    """The fits to one set of sites, within a number of circuits."""

    def __init__(
        self,
        epsps: Epsps,
        ms_per_us: float,
        tau_syn_ms: float,
        circuits: int,
        are_synapses_free: bool = True,
    ) -> None:
        """A free synapse has its own decay, and the strength that gives the cell's own peak."""
        self._epsps, self._ms, self._circuits = epsps, ms_per_us, circuits
        self._sites, self._are_synapses_free = len(epsps.peaks), are_synapses_free
        self._synapse = ms_per_us / tau_syn_ms
        self._nodes, weights = contour(_PEAK_TIMES[0], _PEAK_TIMES[-1])
        self._at_times = weights[:, None] * np.exp(np.outer(self._nodes, _PEAK_TIMES))
        integrals = (weights / self._nodes)[:, None] * np.exp(np.outer(self._nodes, EDGES[1:]))
        self._in_bins = np.diff(integrals, prepend=0) / WIDTHS
        own = epsps.peaks.diagonal()[:, None]
        self._wanted = binned(epsps.times / ms_per_us, epsps.traces) / own
        shares = WIDTHS / WIDTHS.sum()
        sizes = (self._wanted**2 @ shares).clip(1e-12)[..., None]
        self._weights = np.sqrt(shares / sizes) / self._sites

    def grown(self, tree: Tree, tau_ms: float) -> Iterator[Cable]:
        """The sites alone, and then with one more hidden compartment each, while that helps."""
        free = self._fitted(self._steady_state(tree, tau_ms), _STEPS)
        yield (best := self._on_circuits(free))
        while USUAL_SIZE * (free.tree.size + 1) <= self._circuits:
            tried = [self._fitted(each, _STEPS_TO_TRY) for each in self._successors(free)]
            if not tried:
                return
            free = self._fitted(min(tried, key=lambda each: each.cost), _STEPS)
            held = self._on_circuits(free)
            if held.error > _WORTH_A_COMPARTMENT * best.error:
                return
            if wiring_problem(held.tree, sizes=held.sizes):
                return
            yield (best := held)

    def _steady_state(self, tree: Tree, tau_ms: float) -> Cable:
        """The model that has the cell's resistances exactly, and its membrane's time constant."""
        conductances = np.linalg.pinv(self._epsps.resistances) * self._ms
        leak = conductances.sum(axis=1).clip(1e-6)
        coupling = (-conductances[np.arange(1, tree.size), tree.parents]).clip(1e-6)
        capacitance = leak * tau_ms / self._ms
        pf = min(np.median(coupling) / np.sqrt(COUPLINGS.prod()), capacitance.min() / 0.5)
        pf = max(pf, capacitance.max() / (0.7 * LARGEST_SIZE), coupling.max() / COUPLINGS[1])
        pf = max(pf, capacitance.sum() / (0.7 * self._circuits))
        on_chip = np.r_[capacitance, leak, coupling] / pf
        return Cable(tree, np.log(np.r_[on_chip, [self._synapse] * tree.size, pf]))

    def _successors(self, cable: Cable) -> list[Cable]:
        """Each way to add a compartment near the sites whose traces are furthest off."""
        squares = self._linearised(cable)[0][: self._wanted.size].reshape(self._wanted.shape) ** 2
        off = squares.sum(axis=(0, 2)) + squares.sum(axis=(1, 2))
        worst = np.argsort(-off)[:_SITES_TO_TRY].tolist()
        found = [*map(cable.beside, worst), *map(cable.before, filter(None, worst))]
        return [each for each in found if not wiring_problem(each.tree)]

    def _fitted(self, cable: Cable, steps: int) -> Cable:
        """The best values, as long as a compartment's size may still follow its capacitance."""
        n = cable.tree.size
        capacitances = PAIR_CAPACITANCE * [1, LARGEST_SIZE / USUAL_SIZE]
        bounds = self._bounds([capacitances] * n, [PAIR_LEAKS.ravel()[[0, -1]]] * n)
        slowness = np.eye(n, len(cable.logs)) - np.eye(n, len(cable.logs), n)

        def linearised(logs: Floats) -> Linearised:
            residuals, jacobian = self._linearised(replace(cable, logs=logs))
            too_slow = (slowness @ logs - np.log(_SLOWEST_US)).clip(0)
            sizes = _sizes(np.exp(logs[:n]))
            growth = np.r_[sizes * (sizes > USUAL_SIZE), np.zeros(len(logs) - n)]
            # Each large compartment is rounded up to whole circuits later.
            excess = max(0, sizes.sum() + (sizes > USUAL_SIZE).sum() / 2 - self._circuits)
            factors = np.array([_COST_OF_A_CIRCUIT, 0.1 * (excess > 0)])
            return (
                np.r_[residuals, too_slow, factors * [sizes.sum(), excess]],
                np.vstack(
                    [jacobian, slowness * (too_slow > 0)[:, None], np.outer(factors, growth)]
                ),
            )

        return self._solved(cable, linearised, bounds, steps)

    def _on_circuits(self, cable: Cable) -> Cable:
        """The best values within the ranges of whole circuits, each in one mode of its leak."""
        capacitance, leak, *_ = cable.values
        exact = _sizes(capacitance)
        sizes: Ints = np.ceil(exact - 0.02).astype(np.int64)
        while sizes.sum() > self._circuits:
            sizes[np.where(sizes > USUAL_SIZE, sizes / exact, 0).argmax()] -= 1
        leaks = -(-sizes // USUAL_SIZE)[:, None, None] * PAIR_LEAKS
        nearest = leak[:, None].clip(leaks[..., 0], leaks[..., 1])
        modes = np.abs(np.log(nearest / leak[:, None])).argmin(axis=1)
        capacitances = np.outer(sizes / USUAL_SIZE, PAIR_CAPACITANCE)
        bounds = self._bounds(list(capacitances), list(leaks[range(len(sizes)), modes]))
        held = replace(cable, sizes=tuple(sizes.tolist()))
        return self._solved(held, lambda x: self._linearised(replace(held, logs=x)), bounds, _STEPS)

    def _bounds(self, capacitances: list[Floats], leaks: list[Floats]) -> Floats:
        rates = np.sort([*SYNAPSE_RATES, self._synapse])[[0, -1]]
        synapses = [rates if self._are_synapses_free else [self._synapse] * 2] * self._sites
        ranges = [*capacitances, *leaks, *[COUPLINGS] * (len(leaks) - 1), *synapses, [1e-6, 1e9]]
        return np.asarray(np.log(np.array(ranges)).T)

    def _solved(
        self, cable: Cable, linearised: Callable[[Floats], Linearised], bounds: Floats, steps: int
    ) -> Cable:
        logs, residuals = _levenberg_marquardt(linearised, cable.logs, bounds, steps)
        error = float(np.linalg.norm(residuals[: self._wanted.size]))
        return replace(cable, logs=logs, error=error, cost=float(residuals @ residuals))

    def _linearised(self, cable: Cable) -> Linearised:
        """The traces' relative errors, followed by those of the resistances."""
        capacitance, leak, coupling, synapse, unit_pf = cable.values
        m, n, rates = self._sites, cable.tree.size, np.r_[0, self._nodes]
        links, own = np.eye(n)[1:] - np.eye(n)[list(cable.tree.parents)], (range(m), range(m))
        conductances = np.diag(leak) + (links.T * coupling) @ links
        admittances = conductances + rates[:, None, None] * np.diag(capacitance)
        impedances = np.linalg.inv(admittances)[:, :m].transpose(1, 2, 0)
        across = np.concatenate([impedances, impedances, links @ impedances], axis=1)
        through = -across * np.r_[capacitance, leak, coupling][:, None]
        through[:, :n] *= rates
        by_element = across[:, None] * through  # (site, input, element, rate)

        currents = 1 / (self._nodes + synapse[:, None])
        epsps = impedances[:, :m, 1:] * currents
        slopes = np.zeros((m, m, len(cable.logs), len(self._nodes)), dtype=complex)
        slopes[:, :, : 3 * n - 1] = by_element[..., 1:] * currents[:, None]
        slopes[:, range(m), range(3 * n - 1, 3 * n - 1 + m)] = -epsps * currents * synapse[:, None]
        by_unit = np.eye(len(cable.logs))[-1]
        if self._are_synapses_free:
            courses = (epsps[own] @ self._at_times).real
            peaks, at_peaks = courses.max(axis=1), self._at_times.T[courses.argmax(axis=1)]
            by_peak = (slopes[own] * at_peaks[:, None]).sum(axis=-1).real / peaks[:, None]
        else:
            peaks = self._epsps.peaks.diagonal() * unit_pf / (1000 * self._ms)
            by_peak = np.tile(by_unit, (m, 1))
        traces = (epsps @ self._in_bins).real / peaks[:, None]
        by_trace = (slopes.reshape(-1, len(self._nodes)) @ self._in_bins).real
        by_trace = by_trace.reshape(m, m, -1, len(WIDTHS)).swapaxes(2, 3) / peaks[:, None, None]
        by_trace -= traces[..., None] * by_peak[:, None]

        resistances, weight = impedances[:, :m, 0].real.clip(1e-300), _WEIGHT_OF_RESISTANCE / m
        off = np.log(resistances * self._ms / unit_pf / self._epsps.resistances.clip(1e-300))
        by_resistance = np.tile(-by_unit, (m * m, 1))
        relative = by_element[..., 0].real / resistances[..., None]
        by_resistance[:, : 3 * n - 1] = relative.reshape(m * m, -1)
        by_trace *= self._weights[..., None]
        return (
            np.r_[(self._weights * (traces - self._wanted)).ravel(), weight * off.ravel()],
            np.vstack([by_trace.reshape(-1, len(by_unit)), weight * by_resistance]),
        )


def _sizes(capacitance: Floats) -> Floats:
    """The circuits that each capacitance needs, not yet rounded."""
    return np.asarray(USUAL_SIZE * (capacitance / PAIR_CAPACITANCE[1]).clip(1))


def _levenberg_marquardt(
    linearised: Callable[[Floats], Linearised], start: Floats, bounds: Floats, steps: int
) -> tuple[Floats, Floats]:
    """The best point within bounds, and its residuals.

    A reduction takes dozens of these fits, and SciPy's would spend most of each on its own SVDs.
    """
    point, damping = start.clip(*bounds), 1e-3
    residuals, jacobian = linearised(point)
    for _ in range(steps):
        gradient, step = jacobian.T @ residuals, np.zeros(len(point))
        curvature = jacobian.T @ jacobian + damping * np.eye(len(point))
        is_free = ~np.where(gradient > 0, point <= bounds[0], point >= bounds[1])
        while is_free.any():
            pull = gradient + curvature @ (step * ~is_free)
            step[is_free] = -np.linalg.solve(curvature[np.ix_(is_free, is_free)], pull[is_free])
            allowed = step.clip(*(bounds - point))
            is_free, is_stopped, step = is_free & (allowed == step), allowed != step, allowed
            if not is_stopped.any():
                break
        moved = (point + step).clip(*bounds)
        tried = linearised(moved)
        gain = 1 - (tried[0] @ tried[0]) / (residuals @ residuals)
        if gain > 0:
            point, (residuals, jacobian) = moved, tried
        if abs(gain) < 2e-3 and damping < 2e-3:
            break
        damping *= 1 / 4 if gain > 0 else 6
    return point, residuals
