"""Measures the winner of a search afresh, and judges it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Ints
from dendrotune.backends.base import Backend, Request
from dendrotune.errors import Declined
from dendrotune.experiment import Experiment
from dendrotune.features.bins import BINS
from dendrotune.jobs.measuring.acquisition import Acquisition
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.jobs.measuring.epsp_check import EpspCheck
from dendrotune.jobs.measuring.firing import USUAL_MOST_RUNS, FiringSeries
from dendrotune.notes import Outliers
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import LATE, TRACE, Observation
from dendrotune.results import Run
from dendrotune.storage.journal.reader import Journal
from dendrotune.validation.features import judge_features
from dendrotune.validation.steadiness import Faults, SteadinessEvidence
from dendrotune.validation.tolerance import COARSE_LOOKS, LOOKS, Coarseness
from dendrotune.validation.verdict import Circumstances, Validation, assess

FEATURE_LOOKS = (4, 8, 16, 32)
"""Fewer than for EPSPs, since each repeat plays several protocols."""
_WHOLE_REPEATS = 24
"""So many of a reference's first repeats are searched for faults in their time course."""


class Validator:
    """Repeats one setting, either so many times or until a look at the repeats gives a verdict.

    `request` is a usual one of the job, from which the back end tells how coarse a repeat is.
    """

    _stages: Sequence[int] = sorted({*LOOKS, *COARSE_LOOKS})
    """Which of them are looks shows only once it is known which converter reads the neuron."""

    def __init__(
        self,
        objective: Objective,
        acquisition: Acquisition,
        backend: Backend,
        check: EpspCheck,
        request: Request,
        earlier: SteadinessEvidence,
    ) -> None:
        self._objective, self._acquisition, self._backend = objective, acquisition, backend
        self._check, self._request = check, request
        self._earlier, self._failed = earlier, 0
        self._awaits_steadiness = False
        self._found: Observation | None = None
        self._coarseness = Coarseness()
        self.validation: Validation | None = None
        """The verdict of the latest look."""

    def fixed(self, winner: Ints, step: int, repeats: int, is_look: bool) -> Iterator[None]:
        """Takes so many repeats. With `is_look`, fewer of them may have been judged before."""
        batch = Batch.repeating("validation", step, winner, repeats, self._readout(repeats))
        yield from self._measure(batch)
        if batch.good.any():
            self._judge(is_look)

    def at_least(self, winner: Ints, step: int, repeats: int) -> Iterator[None]:
        """Takes so many repeats, and more only if they leave open whether the neuron is steady."""
        yield from self.fixed(winner, step, repeats, is_look=False)
        if self._awaits_steadiness:
            yield from self.as_needed(winner, step, repeats)

    def as_needed(self, winner: Ints, step: int, taken: int = 0) -> Iterator[None]:
        """Doubles the repeats for as long as more of them would tell."""
        readout = self._readout(self._backend.coarseness(self._request).looks[-1])
        for first, until in itertools.pairwise(
            (taken, *(x for x in self._stages if x >= 2 * taken))
        ):
            batch = Batch.repeating("validation", step, winner, until - first, readout, first)
            try:
                yield from self._measure(batch)
            except Declined:
                return
            if not batch.good.any():
                self._judge(is_look=True)
                return
            looks = self._looks
            if until >= looks[0]:
                self._judge(is_look=True)
                is_open = self.validation and self.validation.wants_more and until < looks[-1]
                if not (is_open or self._awaits_steadiness):
                    return

    @property
    def _looks(self) -> Sequence[int]:
        return self._coarseness.looks

    def _readout(self, most_repeats: int) -> Readout:
        """With the whole time course, where that fits into memory."""
        readout = Readout.of(self._objective.experiment)
        if most_repeats * readout.needed.size * BINS <= limits.AMPLITUDES_AT_ONCE:
            return readout._replace(extras=(TRACE, LATE))
        return readout

    def _measure(self, batch: Batch) -> Iterator[None]:
        self._acquisition.planned = self._acquisition.done + len(batch.settings)
        yield from self._acquisition.fill(batch)
        self._failed += batch.bad_readings
        if not batch.good.any():
            return
        if batch.readout.inputs:
            self._check.look_above(batch)
        new = batch.observed.rows(batch.good)
        self._found = new if self._found is None else self._found.joined(new)
        # The noise of coarse repeats must not widen the tolerance when finer ones follow.
        self._coarseness = max(self._coarseness, self._backend.coarseness(self._request))

    def _judge(self, is_look: bool) -> None:
        if self._found is None:
            return
        ceiling = min(self._backend.doubtful_from, self._check.plateau)
        known = Circumstances(
            ceiling, is_look, self._coarseness, self._failed, self._earlier, self._backend.is_steady
        )
        self.validation, self._awaits_steadiness = assess(self._objective, self._found, known)


class FeatureValidator(Validator):
    """The same for an objective that reads protocols."""

    _stages = FEATURE_LOOKS

    @property
    def _looks(self) -> Sequence[int]:
        return FEATURE_LOOKS

    def _readout(self, most_repeats: int) -> Readout:
        return Readout.for_objective(self._objective)

    def _judge(self, is_look: bool) -> None:
        if self._found is not None:
            self.validation = judge_features(self._objective, self._found, is_look, self._failed)


class FiringValidator(Validator):
    """For a neuron that fires, a repeat is one hardware run, and a verdict ends the runs early."""

    def fixed(self, winner: Ints, step: int, repeats: int, is_look: bool) -> Iterator[None]:
        series = FiringSeries(self._objective.experiment, "validation", step, winner, repeats)
        try:
            yield from series.measure(self._acquisition)
        finally:
            self.validation = series.test.validation()

    def at_least(self, winner: Ints, step: int, repeats: int) -> Iterator[None]:
        return self.as_needed(winner, step)

    def as_needed(self, winner: Ints, step: int, taken: int = 0) -> Iterator[None]:
        with suppress(Declined):
            yield from self.fixed(winner, step, USUAL_MOST_RUNS, is_look=True)


def validator_class(objective: Objective) -> type[Validator]:
    if objective.experiment.target.aim.fires:
        return FiringValidator
    return Validator if objective.inputs else FeatureValidator


def evidence_of(
    run: Run, acquisition: Acquisition, last_step: Batch | None, is_modelled: bool, has_traces: bool
) -> SteadinessEvidence:
    """What the reference and the search have seen of the neuron's steadiness.

    From a back end that `has_traces`, only readings of the whole time course count.
    """
    if not run.experiment.inputs:
        return SteadinessEvidence()
    batches = acquisition.reference or _stored_reference(run.experiment, acquisition.past)
    found = _of_search(run, acquisition, last_step, is_modelled)
    if batches:
        peaks = np.concatenate([x.amplitudes[x.good][:, x.readout.needed] for x in batches])
        found = found.joined(SteadinessEvidence.of(peaks, sum(x.bad_readings for x in batches)))
    if not has_traces:
        return found
    found = found._replace(readings=0)
    if not batches or LATE not in batches[0].observed.features:
        return found
    first = batches[0]
    whole = first.observed.rows(np.flatnonzero(first.good[:_WHOLE_REPEATS]))
    has_faults = Faults.of(whole, first.readout.needed, 0).total > 0
    return found.joined(SteadinessEvidence(len(whole), has_faults))


def _of_search(
    run: Run, acquisition: Acquisition, last_step: Batch | None, is_modelled: bool
) -> SteadinessEvidence:
    """A search that `is_modelled` has checked each measurement against its model.

    Any other has only the settings that its last step measured most often.
    """
    if is_modelled and run.estimate:
        has_faults = any(isinstance(note, Outliers) for note in run.estimate.findings)
        return SteadinessEvidence(0 if acquisition.failures else run.measurements, has_faults)
    if last_step is None or not last_step.good.any():
        return SteadinessEvidence()
    settings, peaks = last_step.settings[last_step.good], last_step.amplitudes[last_step.good]
    distinct, counts = np.unique(settings, axis=0, return_counts=True)
    twins = peaks[(settings == distinct[counts.argmax()]).all(axis=1)]
    return SteadinessEvidence.of(twins[:, last_step.readout.needed], last_step.bad_readings)


def _stored_reference(experiment: Experiment, past: Journal | None) -> list[Batch]:
    if past is None or (stored := past.steps.get(("target", 0))) is None:
        return []
    first, rest = np.split(stored.all_settings(), [_WHOLE_REPEATS])
    readout = Readout.of(experiment)
    batches = [Batch("target", 0, first, readout), Batch("target", 0, rest, readout, len(first))]
    for batch in batches:
        batch.restore(past)
    return batches
