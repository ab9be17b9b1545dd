"""Scores a finished search against the truth, where the back end knows it."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.results import Run


def true_errors(run: Run, choice: BackendChoice) -> Floats | None:
    """Each generation's winner against the target, both without noise, as RMS of the residuals."""
    objective, backend = Objective(run.experiment), create_backend(run.experiment, choice)
    backend.set_modes(run.experiment.neuron.modes)
    known = [g.index for g in run.generations if g.estimate]
    winners = np.array([g.estimate.settings for g in run.generations if g.estimate])
    if (truth := backend.truth(winners, objective.inputs)) is None:
        return None
    residuals = objective.compare(truth)
    if (reference := run.experiment.reference_settings(run.backend.origin)) is not None:
        at_reference = backend.truth(reference[None], objective.inputs)
        assert at_reference is not None
        residuals -= objective.compare(at_reference)
    errors = np.full(len(run.generations), np.nan)
    errors[known] = objective.as_rms(fitness_of(residuals))
    return errors
