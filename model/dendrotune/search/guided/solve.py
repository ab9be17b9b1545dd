"""Finds the genes at which the fitted model comes closest to the target."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import Posterior, Response
from dendrotune.neuron.genome import Genome
from dendrotune.observe.objective import Objective, fitness_of

Mask = NDArray[np.bool_]

_GRID = np.array(list(itertools.product((0.1, 0.5, 0.9), repeat=2)))
_MOST_EVALUATIONS = 20
_NUDGE = 0.25
_WORTH_A_TRY = 9.0
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-3, 0.05
"""The least fall in cost that is worth a step: as a share of it, and in residual variances."""


class Point(NamedTuple):
    """The prediction at some genes."""

    genes: Floats
    response: Response
    amplitudes: Floats
    """(output,), corrected by the residuals seen nearby"""
    residuals: Floats
    slopes: Floats
    """(residual, gene)"""


@dataclass(frozen=True)
class Solver:
    """Minimises the objective's residuals as the posterior predicts them."""

    posterior: Posterior
    genome: Genome
    objective: Objective
    anchor: Floats
    """Where the target leaves a choice, the genes stay near these."""
    residual_sd: float
    """About how uncertain one predicted residual is."""
    log_modes: tuple[float, float] = (0.0, 0.0)
    log_drive: float = 0.0
    """With `log_modes`, asks what another experiment would reach on this chip."""

    @property
    def ridge(self) -> Floats:
        """The weight of each gene's distance from the anchor: a prior as wide as its range."""
        return np.asarray(self.residual_sd * np.sqrt(12) / (self.genome.upper - self.genome.lower))

    @property
    def kinds(self) -> Ints:
        """For each gene, 0 if it drives leaks and 1 if couplings."""
        return np.asarray(self.posterior.model.kind[[dacs[0] for dacs in self.genome.dacs]])

    def residuals(self, amplitudes: Floats) -> Floats:
        """(batch, output) -> (batch, residual)"""
        tables = amplitudes.reshape(len(amplitudes), self.posterior.model.tree.size, -1)
        return self.objective.residuals(tables)

    def predict(self, genes: Floats) -> Floats:
        """(batch, gene) -> (batch, output)"""
        settings = self.genome.settings(genes)
        return self.posterior.corrected(self._respond(settings, slopes=False).amplitudes, settings)

    def at(self, genes: Floats) -> Point:
        nudges = np.where(genes + _NUDGE > self.genome.upper, -_NUDGE, _NUDGE)
        nudged: Floats = np.vstack([genes, genes + np.diag(nudges)])
        settings = self.genome.settings(nudged)
        response = self._respond(settings[:1], slopes=True)
        moved = self.posterior.log_conductances(settings)
        around = response.amplitudes + (moved - moved[0]) @ response.by_conductance[0].T
        around = self.posterior.corrected(around, settings)
        residuals = self.residuals(around)
        slopes = (residuals[1:] - residuals[0]).T / nudges
        return Point(genes, response, around[0], residuals[0], slopes)

    def best_start(self, earlier: Floats) -> Floats:
        """An earlier solution, unless a coarse grid over leak and coupling has a better one."""
        lower, span = self.genome.lower, self.genome.upper - self.genome.lower
        starts = np.vstack([earlier, np.rint(lower + _GRID[:, self.kinds] * span)])
        return np.asarray(starts[self._costs(starts).argmin()])

    def uncompensated(self, point: Point, effects: Floats, free: Mask | bool = True) -> Floats:
        """The inner products of changes to the residuals, once the genes have made up for them."""
        whole = np.rint(point.genes)  # least_squares stops just short of a bound
        following = free & (whole > self.genome.lower) & (whole < self.genome.upper)
        slopes = point.slopes[:, following]
        hessian = slopes.T @ slopes + np.diag(self.ridge[following] ** 2)
        overlap = effects @ slopes
        return np.asarray(effects @ effects.T - overlap @ np.linalg.solve(hessian, overlap.T))

    def solve(self, start: Floats, explore: bool = False) -> Point:
        """The best whole genes. With `explore`, a suspect DAC may be tried where it is unknown."""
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
        log_factors = np.array(self.log_modes)[self.posterior.model.kind]
        return self.posterior.respond(
            settings, slopes=slopes, log_factors=log_factors, log_gain=self.log_drive
        )

    def _costs(self, genes: Floats) -> Floats:
        residuals = self.residuals(self.predict(genes))
        return fitness_of(residuals) ** 2 + fitness_of(self.ridge * (genes - self.anchor)) ** 2

    def _descend(self, start: Point, free: Mask) -> Point:
        """The nearest minimum over the `free` genes, within their ranges."""
        from scipy.optimize import least_squares

        if not free.any() or not np.isfinite(start.residuals).all():
            return start
        lower, upper = self.genome.lower[free], self.genome.upper[free]
        ridge, anchor = self.ridge[free], self.anchor[free]
        # SciPy's tolerance is relative to the cost. A constant residual adds an absolute one.
        floor = self.residual_sd * np.sqrt(_ABSOLUTE_TOLERANCE / _RELATIVE_TOLERANCE)
        latest = start

        def at(values: Floats) -> Point:
            nonlocal latest
            if (values != latest.genes[free]).any():
                genes = start.genes.copy()
                genes[free] = values
                latest = self.at(genes)
            return latest

        def residuals(values: Floats) -> Floats:
            return np.concatenate([at(values).residuals, ridge * (values - anchor), [floor]])

        def jacobian(values: Floats) -> Floats:
            return np.vstack([at(values).slopes[:, free], np.diag(ridge), np.zeros_like(ridge)])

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
        return at(found.x)

    def _rounded(self, point: Point, free: Mask) -> Floats:
        """Rounds to whole values, then takes single steps for as long as one helps."""
        penalty = self.ridge**2
        hessian = point.slopes.T @ point.slopes + np.diag(penalty)
        descent = -point.residuals @ point.slopes - penalty * (point.genes - self.anchor)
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
        genes = self.genome.gene_of_dac[list(self.posterior.suspects)]
        return sorted(set(genes[genes >= 0].tolist()))

    def _scan(self, point: Point, gene: int, free: Mask, explore: bool) -> int:
        """A suspect's slope says little, so every value is tried, with the others following."""
        posterior, genome, dacs = self.posterior, self.genome, self.genome.dacs[gene]
        values: Ints = np.arange(genome.lower[gene], genome.upper[gene] + 1)
        nudged = point.amplitudes + 0.01 * point.response.by_conductance[0][:, dacs].T
        effects = np.vstack([point.residuals, (self.residuals(nudged) - point.residuals) / 0.01])
        left = self.uncompensated(point, effects, free)

        now = posterior.log_conductances(self.genome.settings(point.genes))[dacs]
        moves = np.column_stack([np.ones(len(values)), posterior.curves[dacs][:, values].T - now])
        cost = ((moves @ left) * moves).sum(axis=1).clip(0)
        variance = np.zeros(len(values))
        for place, dac in enumerate(dacs, start=1):
            if dac in posterior.suspects:
                variance += left[place, place] * posterior.interpolation_variance(dac)[values]
        penalty = (self.ridge[gene] * (values - self.anchor[gene])) ** 2
        best = (cost + variance + 0.01 * penalty).argmin()
        excess = cost - (left[0, 0] - left[0, 1:].sum() ** 2 / max(left[1:, 1:].sum(), 1e-12))
        enough = _WORTH_A_TRY * self.residual_sd**2
        if explore and excess[best] > enough:
            # The value that is the fewest SDs away from a perfect conductance.
            best = ((excess.clip(0) + enough) / (variance.clip(0) + 1e-12)).argmin()
        return int(values[best])
