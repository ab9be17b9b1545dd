"""Settings that are measured as one step, and what has been observed at them so far."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.failures import Failure
from dendrotune.features.bins import BINS
from dendrotune.objectives.goal import used_amplitudes
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.observe.traces import Traces
from dendrotune.protocols import Protocol, Responses
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.journal.records import Measurement, Phase
from dendrotune.storage.stored import stored_responses


class Readout(NamedTuple):
    """What one measurement consists of."""

    inputs: Sequence[int]
    spikes: int
    unbiased: bool
    needed: NDArray[np.bool_]
    """As (compartment, input), the amplitudes without which it has failed."""
    with_traces: bool = False
    features: tuple[str, ...] = (PEAK,)
    """Those without which it has failed."""
    extras: tuple[str, ...] = ()
    """Features that are taken too, where the back end has them."""
    protocols: tuple[Protocol, ...] = ()
    """What is played in place of single EPSPs."""

    @classmethod
    def for_objective(cls, objective: Objective) -> "Readout":
        if objective.inputs:
            return cls.of(objective.experiment)
        nothing = np.zeros((objective.experiment.neuron.compartments, 0), dtype=bool)
        features = objective.experiment.target.needed_features
        return cls((), 1, True, nothing, features=features, protocols=objective.protocols)

    @classmethod
    def of(cls, experiment: Experiment, inputs: Sequence[int] | None = None) -> "Readout":
        """Single EPSPs at these inputs, or at those of the experiment."""
        inputs, needed = inputs or experiment.inputs, used_amplitudes(experiment)
        site = experiment.neuron.input_site
        for each in experiment.target.features:
            needed[each.compartment, each.input] = True
        needed[site, site] |= not needed[:, inputs].any()
        return cls(
            inputs,
            experiment.protocol.spikes,
            experiment.target.basis.from_outside,
            needed[:, inputs],
            features=experiment.target.needed_features,
        )


class Batch:
    """The settings of one step, with the values and the attempts of each row.

    Rows stay NaN until they succeed. A step may go on in a batch from a later `first_row`.
    """

    def __init__(
        self, phase: Phase, step: int, settings: Ints, readout: Readout, first_row: int = 0
    ) -> None:
        self.first_row = first_row
        self.phase, self.step, self.settings, self.readout = phase, step, settings, readout
        self._features = {PEAK: np.full((len(settings), *readout.needed.shape), np.nan)}
        if TRACE in readout.features:
            self._features[TRACE] = np.full((*self.amplitudes.shape, BINS), np.nan)
        self._responses: list[Responses] = [{}] * len(settings) if readout.protocols else []
        self.traces: Traces | None = None
        self.good = np.zeros(len(settings), dtype=bool)
        self.attempts = np.zeros(len(settings), dtype=np.int64)
        self.bad_readings = 0
        """The attempts that gave NaN or were clipped. Unlike an error, that may be the neuron."""

    @classmethod
    def repeating(
        cls,
        phase: Phase,
        step: int,
        settings: Ints,
        repeats: int,
        readout: Readout,
        first_row: int = 0,
    ) -> "Batch":
        return cls(phase, step, np.tile(settings, (repeats, 1)), readout, first_row)

    @property
    def observed(self) -> Observation:
        return Observation(tuple(self.readout.inputs), self._features, None, self._responses)

    @property
    def amplitudes(self) -> Floats:
        return self._features[PEAK]

    def keep(
        self, rows: Ints, features: Mapping[str, Floats], responses: Sequence[Responses] = ()
    ) -> None:
        """Takes the values of rows that have succeeded. One that is clipped is left missing."""
        for name, values in features.items():
            if name not in self._features or self._features[name].shape[1:] != values.shape[1:]:
                self._features[name] = np.full((len(self.good), *values.shape[1:]), np.nan)
            self._features[name][rows] = np.where(np.isinf(values), np.nan, values)
        for row, found in zip(rows.tolist(), responses, strict=False):
            self._responses[row] = found
        self.good[rows] = True

    def restore(self, journal: Journal) -> None:
        """Takes over what the journal holds of these rows."""
        if (stored := journal.steps.get((self.phase, self.step))) is None:
            return
        first = self.first_row
        if not (rows := [row for row in stored.settings if 0 <= row - first < len(self.settings)]):
            return
        own = np.array(rows) - first
        self.settings[own] = [stored.settings[row] for row in rows]
        self.attempts[own] = [stored.failures[row] + (row in stored.offsets) for row in rows]
        if self.phase != "search" and any(stored.failures[row] for row in rows):
            places = {(self.phase, self.step, row) for row in rows}
            self.bad_readings = sum(
                (each.phase, each.step, each.row) in places
                for each in journal.measurements()
                if (failure := each.live_failure()) and failure.is_bad_reading
            )
        if good := [row for row in rows if row in stored.offsets]:
            self.keep(np.array(good) - first, *journal.observed(stored, good))

    def waiting(self, may_retry: NDArray[np.bool_], budget: float) -> Ints:
        """The rows still to measure. Retries get what the first attempts leave of the budget."""
        untried = self.attempts == 0
        again = may_retry & ~self.good & ~untried
        spare = budget - self.attempts.sum() - untried.sum()
        return np.flatnonzero(untried | (again & (again.cumsum() <= spare)))

    def records(self, rows: Ints, failures: Sequence[Failure]) -> Iterator[Measurement]:
        """The journal's lines for these rows.

        They come one at a time, since thousands of lists would keep the garbage collector busy.
        """
        phase, step, good = self.phase, self.step, self.good[rows].tolist()
        peaks, others = self.amplitudes, [x for x in self._features.items() if x[0] != PEAK]
        for row, succeeded, failure in zip(rows.tolist(), good, failures, strict=True):
            settings, place = self.settings[row].tolist(), self.first_row + row
            if succeeded:
                more = {name: x[row].tolist() for name, x in others} if others else None
                heights = peaks[row].tolist() if self.readout.inputs else None
                played = stored_responses(self._responses[row]) if self._responses else None
                yield Measurement(phase, step, place, settings, heights, None, more, None, played)
            else:
                yield Measurement(
                    phase, step, place, settings, failure=str(failure), failure_kind=failure.kind
                )
