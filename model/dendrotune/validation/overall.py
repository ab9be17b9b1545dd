"""The chip against the cell or recording that the user brought.

The chip is tuned to a small model that stands for them, so the model's own error comes on top.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.features.bins import WIDTHS
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.trace_terms import Traces
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.text import two_digits

ROOM_FOR_THE_CHIP = 0.85
"""A model may use this share of the error limit, and still leave the chip a match."""


@dataclass(frozen=True)
class Overall:
    """The chip's error against what the user brought, and its two shares. All are in per cent."""

    against: Literal["cell", "recording"]
    error: float
    at_most: float | None
    """At 99 %; None without repeats."""
    limit: float
    model: float
    """What the reduction of the cell, or the fit to the recording, loses."""
    chip: float
    """The chip against that model."""

    @property
    def shares(self) -> str:
        """The two shares, as a sentence."""
        model = "reduced" if self.against == "cell" else "fitted"
        chip = f"{two_digits(self.chip)} % from" if self.chip else "within the noise of"
        return (
            f"The {model} model is {two_digits(self.model)} % from the {self.against}, "
            f"and the chip is {chip} that model."
        )

    @property
    def is_beyond_limit(self) -> bool:
        return self.error > self.limit

    @property
    def is_surely_within_limit(self) -> bool:
        return self.at_most is not None and self.at_most <= self.limit

    @property
    def needs_a_wider_limit(self) -> bool:
        """Whether the model, and not the chip, is what keeps the error from the limit."""
        return not self.is_surely_within_limit and self.model > ROOM_FOR_THE_CHIP * self.limit

    @property
    def sufficient_limit(self) -> float:
        """The next round limit that leaves the chip its room."""
        return min(100, 5 * math.ceil(max(self.model / ROOM_FOR_THE_CHIP, self.model + 3) / 5))


def overall_error(
    objective: Objective,
    peaks: Floats,
    traces: Floats | None,
    miss: float,
    miss_at_most: float | None = None,
) -> Overall | None:
    """The error of a neuron with these mean readings, which is `miss` from its model.

    It is None unless a model stands for a cell or a recording, and the readings can judge that.
    """
    experiment = objective.experiment
    if (lost := model_error(experiment)) is None:
        return None
    chip, crossed = miss / objective.size, 0.0
    of_cell, term = _reduction_residuals(experiment), objective.term(Traces)
    # A fit leaves nothing that its model could follow, so there the two errors add as squares.
    if of_cell is not None and term and traces is not None:
        mean = Observation(objective.inputs, {PEAK: peaks[None], TRACE: traces[None]})
        of_chip = objective.compare(mean)[0, : len(term.wanted)] / objective.size
        crossed = float(of_cell[:, objective.inputs][term.known] @ of_chip)
        crossed = float(np.clip(np.nan_to_num(crossed), -lost * chip, lost * chip))
    error = math.sqrt(max(0, lost**2 + 2 * crossed + chip**2))
    at_most = None if miss_at_most is None else error + (miss_at_most - miss) / objective.size
    found = Overall(
        against="recording" if of_cell is None else "cell",
        error=100 * error,
        at_most=None if at_most is None else 100 * at_most,
        limit=experiment.target.error_limit,
        model=100 * lost,
        chip=100 * chip,
    )
    # Peaks can show that the chip misses a cell, but never that it follows its time courses.
    return None if term is None and found.is_surely_within_limit else found


def model_error(experiment: Experiment) -> float | None:
    """How far the target's model is from its cell or recording, as a share, if it has one."""
    if experiment.target.aim.fires:
        return None
    if (residuals := _reduction_residuals(experiment)) is not None:
        return float(np.linalg.norm(residuals))
    model = experiment.target.basis
    percent = model.recording_error if isinstance(model, CellModel) else None
    return None if percent is None else percent / 100


def _reduction_residuals(experiment: Experiment) -> Floats | None:
    """The model less its cell, as (compartment, input, bin).

    Their length is the RMS of the traces' relative errors, with each input scaled to its own peak.
    That is the neuron's one scale, since a synapse gets the strength that gives the cell's peak.
    """
    model, wanted = experiment.target.basis, experiment.wanted
    if not (isinstance(model, CellModel) and model.cell):
        return None
    assert wanted.amplitudes is not None and wanted.traces is not None
    ours = wanted.traces / wanted.amplitudes.diagonal()[:, None]
    peaks, theirs = model.cell_epsps(experiment.speed_up)
    theirs = theirs / peaks.diagonal()[:, None]
    sizes = np.nansum(theirs**2 * WIDTHS, axis=2, keepdims=True).clip(1e-24)
    traces = np.isfinite(wanted.amplitudes).sum()
    return np.asarray(np.nan_to_num(ours - theirs) * np.sqrt(WIDTHS / sizes / traces))
