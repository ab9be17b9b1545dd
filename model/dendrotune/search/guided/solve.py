"""Solves the fitted model for the target, and estimates the uncertainty of that solution."""

import itertools
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import Chip, Posterior, Response
from dendrotune.chip_model.prior import interpolate
from dendrotune.inference.gaussian import Z_90
from dendrotune.neuron.genome import Genome
from dendrotune.neuron.kinds import WEIGHT
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.objectives.trace_terms import COST_OF_EXCESS, LINEAR_STEPS, LinearRange
from dendrotune.validation.tolerance import least_share, most_share

C = TypeVar("C", bound=Chip, covariant=True)
Mask = NDArray[np.bool_]

_START_GRID = np.array(list(itertools.product((0.1, 0.5, 0.9), repeat=2)))
_MOST_EVALUATIONS = 20
_MOST_ROWS = 200
"""A taller system is compressed, which saves a tenth of a search with 64 compartments."""
_DIFFERENCE_STEP = 0.25
_NOISE_STEPS = 0.8
"""An EPSP of 100 steps at its own site can be tuned to about 1 %."""
_EXPLORATION_THRESHOLD = 9.0
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-3, 0.05
"""The least fall in cost that is worth a step: as a share of it, and in residual variances."""


class Point(NamedTuple):
    """The model's prediction at some genes, with its residuals and their Jacobian."""

    genes: Floats
    response: Response
    amplitudes: Floats
    """(output,), corrected by the residuals seen nearby"""
    residuals: Floats
    slopes: Floats
    """(residual, gene)"""
    height_costs: Floats
    """What too small or too large EPSPs cost, as further residuals that are no part of the miss."""
    height_slopes: Floats

    @property
    def miss(self) -> float:
        return float(fitness_of(self.residuals))


@dataclass(frozen=True)
class Solver(Generic[C]):
    """Minimises the objective's residuals as a model of the chip predicts them."""

    chip: C
    genome: Genome
    objective: Objective
    anchor: Floats
    """The centre of the ridge penalty, which decides where the target leaves a choice."""
    residual_sd: float
    """About how uncertain one predicted residual is."""
    modes: Ints
    """For each DAC, its place among the modes of its kind."""
    log_drive: float = 0.0
    """The log of a factor on the input's strength, to try other weights on the same chip."""

    @property
    def ridge(self) -> Floats:
        """The weight of each gene's distance from the anchor: a prior as wide as its range."""
        return np.asarray(self.residual_sd * np.sqrt(12) / (self.genome.upper - self.genome.lower))

    @property
    def kinds(self) -> Ints:
        """For each gene, its kind's place: 0 for leaks, 1 for couplings, and so on."""
        return np.asarray(self.chip.model.kind[[dacs[0] for dacs in self.genome.dacs]])

    def residuals(self, amplitudes: Floats) -> Floats:
        """The objective's (batch, residual) for the model's (batch, output)."""
        return self.objective.compare(self.chip.model.outputs.observation(amplitudes))

    def predict(self, genes: Floats) -> Floats:
        """The model's (batch, output) at (batch, gene)."""
        settings = self.genome.settings(genes)
        return self.chip.corrected(
            self._respond(settings, slopes=False).amplitudes, settings, self.modes
        )

    def at(self, genes: Floats) -> Point:
        """The prediction at these genes, with its slopes."""
        nudges = np.where(
            genes + _DIFFERENCE_STEP > self.genome.upper, -_DIFFERENCE_STEP, _DIFFERENCE_STEP
        )
        nudged: Floats = np.vstack([genes, genes + np.diag(nudges)])
        settings = self.genome.settings(nudged)
        response = self._respond(settings[:1], slopes=True)
        moved = self.chip.log_values(settings, self.modes)
        around = response.amplitudes + (moved - moved[0]) @ response.by_value[0].T
        around = self.chip.corrected(around, settings, self.modes)
        residuals = self.residuals(around)
        slopes = (residuals[1:] - residuals[0]).T / nudges
        height_costs = self._height_costs(around)
        height_slopes = (height_costs[1:] - height_costs[0]).T / nudges
        return Point(
            genes, response, around[0], residuals[0], slopes, height_costs[0], height_slopes
        )

    def best_start(self, earlier: Floats) -> Floats:
        """An earlier solution, unless a coarse grid over leak and coupling has a better one."""
        lower, span = self.genome.lower, self.genome.upper - self.genome.lower
        grid = np.rint(lower + _START_GRID[:, self.kinds.clip(max=1)] * span)
        starts = np.vstack([earlier, np.where(self.kinds > 1, earlier, grid)])
        return np.asarray(starts[self._costs(starts).argmin()])

    def unexplained_products(
        self, point: Point, effects: Floats, free: Mask | bool = True
    ) -> Floats:
        """The Gram matrix of `effects` on the residuals, less what free genes can compensate."""
        whole = np.rint(point.genes)  # least_squares stops just short of a bound
        following = free & (whole > self.genome.lower) & (whole < self.genome.upper)
        slopes = point.slopes[:, following]
        hessian = slopes.T @ slopes + np.diag(self.ridge[following] ** 2)
        overlap = effects @ slopes
        return np.asarray(effects @ effects.T - overlap @ np.linalg.solve(hessian, overlap.T))

    def solve(self, start: Floats, explore: bool = False) -> Point:
        """The best integer genes. With `explore`, a suspect DAC may take an unmeasured code."""
        suspect = self._suspect_genes()
        free = ~np.isin(np.arange(len(start)), suspect)
        point = self._descend(self.at(start), free)
        for gene in 2 * suspect:
            genes = point.genes.copy()
            genes[gene] = self._scan(point, gene, free, explore)
            if genes[gene] != point.genes[gene]:
                point = self._descend(self.at(genes), free)
        return self.at(self._rounded(point, free))

    def _respond(self, settings: Floats, slopes: bool) -> Response:
        return self.chip.respond(settings, self.modes, slopes=slopes, log_gain=self.log_drive)

    def _costs(self, genes: Floats) -> Floats:
        outputs, pull = self.predict(genes), self.ridge * (genes - self.anchor)
        return fitness_of(np.hstack([self.residuals(outputs), self._height_costs(outputs), pull]))

    def _height_costs(self, amplitudes: Floats) -> Floats:
        """Residuals that keep EPSPs out of the noise and in the linear range, if height is free."""
        outputs = self.chip.model.outputs
        if self.objective.follows_input or WEIGHT not in self.genome.space.kinds:
            return np.empty((len(amplitudes), 0))
        count = len(outputs.inputs)
        own = amplitudes.reshape(-1, *outputs.shape)[:, outputs.inputs, range(count), 0]
        shares = _NOISE_STEPS / np.maximum(own, 1)
        if self.objective.term(LinearRange) is None:
            # Nothing else would keep the weights from rising until the ADC clips.
            shares += COST_OF_EXCESS * np.maximum(own / LINEAR_STEPS - 1, 0)
        return np.asarray(self.objective.size * shares / count**0.5)

    def _descend(self, start: Point, free: Mask) -> Point:
        """The nearest minimum over the `free` genes, within their ranges."""
        from scipy.optimize import least_squares

        if not free.any() or not np.isfinite(start.residuals).all():
            return start
        lower, upper = self.genome.lower[free], self.genome.upper[free]
        ridge, anchor = self.ridge[free], self.anchor[free]
        # SciPy's tolerance is relative to the cost. A constant residual adds an absolute one.
        floor = self.residual_sd * np.sqrt(_ABSOLUTE_TOLERANCE / _RELATIVE_TOLERANCE)

        def linearised(point: Point) -> Floats:
            """The Jacobian, with the residuals as its last column."""
            slopes = np.vstack([point.slopes, point.height_slopes])[:, free]
            jacobian = np.vstack([slopes, np.diag(ridge), np.zeros_like(ridge)])
            pull = ridge * (point.genes[free] - anchor)
            both = np.column_stack(
                [jacobian, np.r_[point.residuals, point.height_costs, pull, floor]]
            )
            return _compressed(both) if len(both) > _MOST_ROWS else both

        latest, system = start, linearised(start)

        def system_at(values: Floats) -> Floats:
            nonlocal latest, system
            if (values != latest.genes[free]).any():
                genes = start.genes.copy()
                genes[free] = values
                latest = self.at(genes)
                system = linearised(latest)
            return system

        def residuals(values: Floats) -> Floats:
            return system_at(values)[:, -1]

        def jacobian(values: Floats) -> Floats:
            return system_at(values)[:, :-1]

        found = least_squares(
            residuals,
            start.genes[free],
            jacobian,
            bounds=(lower, upper),
            ftol=_RELATIVE_TOLERANCE,
            gtol=max(1e-8 * self.residual_sd**2, np.finfo(float).eps),
            x_scale=upper - lower,
            max_nfev=_MOST_EVALUATIONS,
        )
        system_at(found.x)
        return latest

    def _rounded(self, point: Point, free: Mask) -> Floats:
        """Rounds to whole values, then takes single steps for as long as one helps."""
        penalty = self.ridge**2
        slopes = np.vstack([point.slopes, point.height_slopes])
        hessian = slopes.T @ slopes + np.diag(penalty)
        descent = -np.r_[point.residuals, point.height_costs] @ slopes - penalty * (
            point.genes - self.anchor
        )
        genes = np.rint(point.genes)
        for _ in range(len(genes)):
            slope = descent - hessian @ (genes - point.genes)
            move = (genes + np.sign(slope)).clip(self.genome.lower, self.genome.upper) - genes
            gain = free * (2 * slope * move - hessian.diagonal() * move**2)
            if gain.max() <= 0:
                break
            genes[gain.argmax()] += move[gain.argmax()]
        return genes

    def _suspect_genes(self) -> list[int]:
        genes = self.genome.gene_of_dac[list(self.chip.suspects)]
        return sorted(set(genes[genes >= 0].tolist()))

    def _scan(self, point: Point, gene: int, free: Mask, explore: bool) -> int:
        """The best value for a suspect's gene. Its slope says little, so every value is tried."""
        chip, genome, dacs = self.chip, self.genome, self.genome.dacs[gene]
        values: Ints = np.arange(genome.lower[gene], genome.upper[gene] + 1)
        nudged = point.amplitudes + 0.01 * point.response.by_value[0][:, dacs].T
        effects = np.vstack([point.residuals, (self.residuals(nudged) - point.residuals) / 0.01])
        left = self.unexplained_products(point, effects, free)

        now = interpolate(chip.curves, self.genome.settings(point.genes))[dacs]
        moves = np.column_stack([np.ones(len(values)), chip.curves[dacs][:, values].T - now])
        cost = ((moves @ left) * moves).sum(axis=1).clip(0)
        variance = np.zeros(len(values))
        for place, dac in enumerate(dacs, start=1):
            if dac in chip.suspects:
                variance += left[place, place] * chip.interpolation_variance(dac)[values]
        penalty = (self.ridge[gene] * (values - self.anchor[gene])) ** 2
        best = (cost + variance + 0.01 * penalty).argmin()
        excess = cost - (left[0, 0] - left[0, 1:].sum() ** 2 / max(left[1:, 1:].sum(), 1e-12))
        enough = _EXPLORATION_THRESHOLD * self.residual_sd**2
        if explore and excess[best] > enough:
            # The value that is the fewest SDs away from a perfect conductance.
            best = ((excess.clip(0) + enough) / (variance.clip(0) + 1e-12)).argmin()
        return int(values[best])


def _compressed(system: Floats) -> Floats:
    """Reduces a tall least-squares system to a square one with the same normal equations."""
    gram = system.T @ system
    return np.asarray(np.linalg.cholesky(gram + np.diag(1e-13 * gram.diagonal())).T)


_RESOLUTION = 0.002
"""About one DAC step, as a share of the target."""
_DRAWS = 128
_OPEN_SHARE = 0.06
"""A gene is open if the target leaves it free by an SD of this share of its range."""


class ErrorBudget(NamedTuple):
    """The expected error of a solution, in its parts. Sizes are in the unit of the fitness."""

    miss: float
    """What would remain if the chip were known exactly."""
    reducible: float
    """The error that more measurements would remove."""
    prediction_sd: float
    """The uncertainty of all predicted residuals together."""
    noise: float
    """The RMS fitness of trial-to-trial variation."""
    resolution: float
    """The miss that whole DAC values may leave."""
    tolerance: float
    """The miss that a validation would still show to be a match."""
    intervals: Ints
    """(gene, 2), at 90 %"""
    open_genes: list[int]

    @property
    def error(self) -> float:
        return float(np.hypot(self.miss, self.reducible))

    @property
    def out_of_reach(self) -> bool:
        return self.miss > max(self.tolerance, 3 * self.prediction_sd)

    @property
    def settled(self) -> bool:
        """Whether more measurements would change neither the error nor its verdict."""
        if self.miss > self.tolerance:
            return self.out_of_reach and self.reducible < self.miss / 3
        return self.reducible < max(self.miss, self.resolution if self.noise_free else 0) / 3

    @property
    def noise_free(self) -> bool:
        return self.noise < self.resolution


def assess(solver: Solver[Posterior], point: Point, target_repeats: float) -> ErrorBudget:
    """Propagates the posterior to a solution's error and to the intervals of its genes.

    `target_repeats` is the number of measurements behind the target; infinite if it is exact.
    """
    posterior, genome, objective = solver.chip, solver.genome, solver.objective
    for_outputs, for_noise, for_gains, state = _normals(
        len(point.amplitudes), posterior.model.gains
    )
    gains = posterior.noise.gain_error * for_gains
    gain_errors = gains[:, posterior.model.gain_of] * point.amplitudes
    for_parameters = deepcopy(state).standard_normal((len(posterior.covariance_factor), _DRAWS)).T
    settings = genome.settings(point.genes.astype(np.int64))
    errors = posterior.prediction_errors(
        settings, solver.modes, point.response, (for_parameters, for_outputs)
    )
    draws = np.vstack(
        [errors, for_noise * posterior.noise.trial_sd(point.amplitudes) + gain_errors]
    )
    unknown, noise = np.split(solver.residuals(point.amplitudes + draws) - point.residuals, 2)

    # A gene that the target surely presses against a limit stays there, whatever else is unsure.
    outwards = (point.genes <= genome.lower).astype(int) - (point.genes >= genome.upper)
    pressure = outwards * (point.residuals @ point.slopes)
    movable = pressure <= 3 * (unknown @ point.slopes).std(axis=0)
    slopes, penalty = point.slopes * movable, solver.ridge**2
    inverse = np.linalg.inv(slopes.T @ slopes + np.diag(penalty))
    pseudoinverse = slopes @ inverse
    prediction_sd, reducible = _rms(unknown), _rms(unknown @ pseudoinverse @ slopes.T)
    # What no gene can remove is partly the model's own error, which is taken off.
    miss = np.sqrt(
        max(0.0, float(point.residuals @ point.residuals) - max(0, prediction_sd**2 - reducible**2))
    )

    span = genome.upper - genome.lower
    choice = movable * ((inverse * penalty) ** 2 @ (span**2 / 12))
    shifts = (unknown + noise / np.sqrt(target_repeats)) @ pseudoinverse
    reach = Z_90 * np.sqrt((shifts**2).mean(axis=0) + choice)
    ends = (point.genes + np.outer([-1, 1], np.ceil(reach - 0.5))).clip(genome.lower, genome.upper)
    is_open = choice > np.maximum((_OPEN_SHARE * span) ** 2, 3 * (shifts**2).mean(axis=0))
    shares = np.array([least_share(objective), most_share(objective)])
    return ErrorBudget(
        miss=float(miss),
        reducible=reducible,
        prediction_sd=prediction_sd,
        noise=_rms(noise),
        resolution=_RESOLUTION * objective.size,
        tolerance=float(np.clip(_rms(noise), *shares * objective.size)),
        intervals=ends.T.astype(np.int64),
        open_genes=np.flatnonzero(is_open).tolist(),
    )


@lru_cache(maxsize=2)
def _normals(outputs: int, gains: int) -> tuple[Floats, Floats, Floats, np.random.Generator]:
    """Common random numbers for every step, so that intervals change only with the posterior."""
    random = np.random.default_rng(0)
    for_outputs, for_noise = random.standard_normal((2, _DRAWS, outputs))
    return for_outputs, for_noise, random.standard_normal((_DRAWS, gains)), random


def _rms(draws: Floats) -> float:
    return float(np.sqrt((draws**2).sum(axis=1).mean()))
