"""Where a run's settings lie on a sweep's map of leak and coupling."""

import numpy as np
from numpy.typing import ArrayLike

from dendrotune.arrays import Floats
from dendrotune.neuron.kinds import COUPLING, LEAK
from dendrotune.results import Run, Sweep


def belongs_on(run: Run, sweep: Sweep) -> bool:
    """Whether the run's DAC values mean the same as the map's."""
    theirs, ours = (each.experiment.neuron.space.meaning for each in (run, sweep))
    return run.backend == sweep.backend and theirs == ours


def place_on(sweep: Sweep, settings: ArrayLike) -> Floats:
    """The mean leak and the mean coupling of (..., parameter) settings, as (2, ...)."""
    codes, blocks = np.asarray(settings, dtype=float), sweep.experiment.neuron.space.blocks
    return np.array([codes[..., blocks[kind.name]].mean(axis=-1) for kind in (LEAK, COUPLING)])
