"""How one search converged: its fitness and error by step, and the noise below them."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.objectives.objective import Objective
from dendrotune.results import Run

GENERATION, MEASUREMENTS, BEST, MEAN = range(4)
"""The first rows of a `fitness_history`."""
_RECENT_STEPS = 10


def fitness_history(run: Run) -> Floats:
    """Six rows over the steps: index, measurements so far, and best, mean, low and high fitness."""
    steps = [
        (g.index, g.measurements, g.best, g.mean, *(g.fitness_spread or (None, None)))
        for g in run.generations
    ]
    return np.array(steps, dtype=float).reshape(-1, 6).T


def estimated_errors(run: Run) -> Floats:
    """For each step, the noise-free fitness that the strategy expects; empty if it has no idea."""
    if run.estimate is None or run.estimate.error is None:
        return np.empty(0)
    return np.array(
        [g.estimate.error if g.estimate else None for g in run.generations], dtype=float
    )


def noise_floor(run: Run) -> float | None:
    """The RMS fitness that noise alone gives, from the best evidence so far."""
    target = run.experiment.target
    measured_here = not target.needs_measuring and target.measured_on == run.backend.origin
    if measured_here and (noise := Objective(run.experiment).noise):
        return noise
    if run.validation and (run.validation.noise or 0) > 1e-9:
        return run.validation.noise
    recent = [g.noise for g in run.generations[-_RECENT_STEPS:] if g.noise]
    return float(np.sqrt(np.mean(np.square(recent)))) if recent else None
