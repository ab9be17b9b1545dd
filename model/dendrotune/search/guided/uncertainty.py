"""A solution's expected error and its genes' intervals, from draws of the posterior."""

from copy import deepcopy
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import Posterior
from dendrotune.inference.gaussian import Z_90
from dendrotune.search.guided.solve import Point, Solver
from dendrotune.validation.tolerance import least_share, most_share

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
    """The same draws in every step, so that intervals change only with what is known."""
    random = np.random.default_rng(0)
    for_outputs, for_noise = random.standard_normal((2, _DRAWS, outputs))
    return for_outputs, for_noise, random.standard_normal((_DRAWS, gains)), random


def _rms(draws: Floats) -> float:
    return float(np.sqrt((draws**2).sum(axis=1).mean()))
