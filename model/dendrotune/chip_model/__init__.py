"""A statistical model of a chip, learnt from measurements.

docs/contributing/chip-model.md has its equations.

`update(ChipModel(...), measurements)` returns a `Posterior`, which predicts amplitudes and is the
prior of the next `update`. A `Learner` does that on top of a `KeptModel`, which outlasts the run.
"""

from dendrotune.chip_model.forward import ChipModel, Response
from dendrotune.chip_model.kept import KeptModel, ModelUpdate
from dendrotune.chip_model.learner import Learner, PriorKnowledge, update
from dendrotune.chip_model.measurements import Measurements, Outputs
from dendrotune.chip_model.posterior import (
    MIN_MEASUREMENTS_TO_DIAGNOSE,
    Chip,
    Fault,
    Posterior,
    diagnose,
    evidence_for,
    time_constants,
)

__all__ = [
    "MIN_MEASUREMENTS_TO_DIAGNOSE",
    "Chip",
    "ChipModel",
    "Fault",
    "KeptModel",
    "Learner",
    "Measurements",
    "ModelUpdate",
    "Outputs",
    "Posterior",
    "PriorKnowledge",
    "Response",
    "diagnose",
    "evidence_for",
    "time_constants",
    "update",
]
