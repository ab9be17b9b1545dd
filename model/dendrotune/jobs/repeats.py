"""Repeated measurements: trial-to-trial variation (Fig. 3) and validation (Fig. 10)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from dendrotune import limits
from dendrotune.arrays import Ints
from dendrotune.backends.base import Backend
from dendrotune.backends.select import backend_class
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.features.bins import BINS
from dendrotune.jobs.job import BackendSource, check_is_passive
from dendrotune.jobs.journalled import JournalChoice, JournalledJob
from dendrotune.jobs.measuring.acquisition import Acquisition
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.jobs.measuring.firing import FiringSeries, usual_runs
from dendrotune.objectives.goal import readout_gains
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import LATE, TRACE, Observation
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.results import Run, Sample, Samples, Snapshot
from dendrotune.storage import stored
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.journal.records import Header, Plan, PlannedSample
from dendrotune.validation.verdict import Circumstances, assess

_MOST_TRACE_VALUES = 5_000_000


class Condition(NamedTuple):
    """One setting, and how it is to be repeated."""

    label: str
    settings: Ints
    repeats: int
    spikes: int
    unbiased: bool = False
    judged_by: Experiment | None = None
    """The experiment whose target these settings should meet."""


class _Series:
    """The repeats of one condition, as far as they are taken."""

    def __init__(
        self, experiment: Experiment, step: int, condition: Condition, inputs: Sequence[int]
    ) -> None:
        self._condition, self._attenuation = condition, PathAttenuation(experiment)
        readout = Readout.of(condition.judged_by or experiment, inputs)
        readout = readout._replace(spikes=condition.spikes, unbiased=condition.unbiased)
        trace_values = condition.repeats * readout.needed.size * BINS
        if condition.judged_by and trace_values <= _MOST_TRACE_VALUES:
            readout = readout._replace(extras=(TRACE, LATE))
        self.batch = Batch.repeating(
            "repeats", step, condition.settings, condition.repeats, readout
        )
        # Successes are packed into buffers that only grow, so each snapshot is a cheap view.
        self._packed = Batch("repeats", step, self.batch.settings, readout)
        self._lengths = np.empty(condition.repeats)
        self._taken = np.zeros(condition.repeats, dtype=bool)

    def so_far(self) -> tuple[Sample, ...]:
        """The sample of the repeats that have succeeded, or nothing while there is none."""
        new = self.batch.observed.rows(self.batch.good & ~self._taken)
        start, end = self._taken.sum(), self.batch.good.sum()
        self._taken[:] = self.batch.good
        self._packed.keep(np.arange(start, end), new.features)
        from_site = new.at([self._attenuation.site]).peaks[:, :, 0]
        if judged_by := self._condition.judged_by:
            from_site = from_site / readout_gains(judged_by)
        self._lengths[start:end] = self._attenuation.decay(from_site).length
        if not end:
            return ()
        condition = self._condition
        sample = Sample(
            label=condition.label,
            settings=condition.settings,
            spikes=condition.spikes,
            observed=self._packed.observed.rows(slice(end)),
            lengths=self._lengths[:end],
            judged_by=condition.judged_by,
        )
        return (sample,)

    def measure(self, acquisition: Acquisition) -> Iterator[None]:
        return acquisition.fill(self.batch)

    def restore(self, journal: Journal) -> None:
        self.batch.restore(journal)

    @property
    def has_ended(self) -> bool:
        return bool(self.batch.attempts.all())

    def judged(self, backend: Backend | type[Backend]) -> tuple[Sample, ...]:
        failed = self.batch.bad_readings
        known = Circumstances(backend.doubtful_from, failed=failed, is_steady=backend.is_steady)
        return tuple(_with_verdict(sample, known) for sample in self.so_far())


def _with_verdict(sample: Sample, known: Circumstances) -> Sample:
    if sample.judged_by is None:
        return sample
    found = assess(Objective(sample.judged_by), sample.observed, known).validation
    return replace(sample, validation=found)


class _SpikeSeries(FiringSeries):
    """The same for a solution that fires. Its `repeats` are the most runs that it may take."""

    def __init__(self, step: int, condition: Condition) -> None:
        assert condition.judged_by is not None
        self._condition = condition
        super().__init__(
            condition.judged_by, "repeats", step, condition.settings, condition.repeats
        )

    def so_far(self) -> tuple[Sample, ...]:
        label, settings, _, spikes, _, judge = self._condition
        observed = Observation((), {}, responses=tuple(self.responses))
        lengths = np.full(len(observed), np.nan)
        return (
            (Sample(label, settings, spikes, observed, lengths, None, judge),)
            if self.responses
            else ()
        )

    def judged(self, backend: Backend | type[Backend]) -> tuple[Sample, ...]:
        return tuple(replace(x, validation=self.test.validation()) for x in self.so_far())


def _series(
    experiment: Experiment, step: int, condition: Condition, inputs: Sequence[int]
) -> _Series | _SpikeSeries:
    return _Series(experiment, step, condition, inputs) if inputs else _SpikeSeries(step, condition)


class RepeatsJob(JournalledJob[Samples]):
    """Measures each of some conditions repeatedly.

    By default it keeps a journal only where measuring again would cost time.
    """

    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        conditions: Sequence[Condition],
        inputs: Sequence[int] | None = None,
        solution: Snapshot | None = None,
        journal: JournalChoice | None = None,
    ) -> None:
        super().__init__(experiment, backend, True if journal is None else journal)
        if journal is None:
            self._journalled = self.backend.costly
        self._conditions = conditions
        self._adopt_solution(solution)
        self._inputs = tuple(inputs or range(experiment.neuron.compartments))
        if experiment.target.aim.fires and all(each.judged_by for each in conditions):
            self._inputs = ()
        elif (site := experiment.neuron.input_site) not in self._inputs:
            raise InputError(f"must include the input site, {site}", "inputs")
        for condition in conditions:
            if condition.repeats < 1:
                raise InputError(f"must be at least 1, not {condition.repeats}", "repeats")
            if not 1 <= condition.spikes <= limits.SPIKES:
                raise InputError(f"must be from 1 to {limits.SPIKES}", "spikes")
        experiment.check_repeats(self.planned, len(self._inputs), "repeats")

    @classmethod
    def resuming(
        cls, experiment: Experiment, backend: BackendSource, past: Journal
    ) -> "RepeatsJob":
        plan = past.header.plan
        assert plan is not None
        conditions = _conditions(experiment, plan)
        job = cls(experiment, backend, conditions, plan.inputs, None, past)
        job.found_on = plan.found_on.live() if plan.found_on else None
        return job

    @property
    def planned(self) -> int:
        most = math.inf if self._inputs else usual_runs(self.experiment)
        return int(sum(min(condition.repeats, most) for condition in self._conditions))

    @property
    def inputs(self) -> Sequence[int]:
        return self._inputs

    @property
    def _needed_features(self) -> tuple[str, ...]:
        judges = (each.judged_by for each in self._conditions if each.judged_by)
        return tuple(name for each in judges for name in each.target.needed_features)

    def _header(self) -> Header:
        samples = [
            PlannedSample(
                label, dacs.tolist(), repeats, spikes, unbiased, own.model_dump() if own else None
            )
            for label, dacs, repeats, spikes, unbiased, own in self._conditions
        ]
        found_on = stored.Backend.of(self.found_on) if self.found_on else None
        plan = Plan(samples, list(self._inputs), found_on)
        return structs.replace(super()._header(), plan=plan)

    def _first_state(self) -> Samples:
        validates = any(condition.judged_by for condition in self._conditions)
        return Samples(experiment=self.experiment, backend=self.backend.info, validates=validates)

    def _work(self) -> Iterator[str]:
        for judge_of_one in filter(None, (each.judged_by for each in self._conditions)):
            yield from self._measure_readout(judge_of_one)
        for step, condition in enumerate(_with_gains(self._conditions, self.experiment)):
            series = _series(self.experiment, step, condition, self._inputs)
            earlier, activity = self.state.samples, f"Measuring {condition.label}"
            self.backend.set_modes((condition.judged_by or self.experiment).neuron.modes)
            for _ in series.measure(self.acquisition):
                self._update(samples=earlier + series.so_far())
                yield activity
            if not series.so_far():
                raise self.acquisition.failure(f"every measurement of '{condition.label}' failed")
            self._update(samples=earlier + series.judged(self.backend))
            yield activity


def _with_gains(conditions: Sequence[Condition], measured: Experiment) -> list[Condition]:
    """The conditions, each judged with the read-out gains that hold where they are measured."""
    gains = measured.target.readout
    return [
        each._replace(judged_by=each.judged_by and each.judged_by.with_readout(gains))
        for each in conditions
    ]


def _conditions(experiment: Experiment, plan: Plan) -> list[Condition]:
    n = experiment.neuron.compartments
    is_of_spikes = experiment.target.aim.fires and all(each.judged_by for each in plan.samples)
    has_input = is_of_spikes or experiment.neuron.input_site in plan.inputs
    if not (has_input and set(plan.inputs) <= set(range(n))):
        raise InputError("the journal's plan does not fit its experiment")
    experiment.check_repeats(sum(each.repeats for each in plan.samples), len(plan.inputs), "plan")
    return [
        Condition(
            each.label,
            experiment.neuron.space.settings(each.settings),
            each.repeats,
            each.spikes,
            each.unbiased,
            None if each.judged_by is None else Experiment.parse(each.judged_by),
        )
        for each in plan.samples
    ]


def stored_samples(journal: Journal, plan: Plan) -> dict[str, Any]:
    """The fields of Samples that a journal of repeats holds."""
    conditions = _with_gains(_conditions(journal.experiment, plan), journal.experiment)
    samples: tuple[Sample, ...] = ()
    backend = backend_class(journal.backend.name)
    for step, condition in enumerate(conditions):
        series = _series(journal.experiment, step, condition, plan.inputs)
        series.restore(journal)
        samples += series.judged(backend) if series.has_ended else series.so_far()
    validates = any(condition.judged_by for condition in conditions)
    return {
        "samples": samples,
        "validates": validates,
        "found_on": plan.found_on.live() if plan.found_on else None,
    }


def measure_job(
    experiment: Experiment, backend: BackendSource, settings: Ints, repeats: int, **options: Any
) -> RepeatsJob:
    """All amplitudes at one setting, read as the experiment's target would have them."""
    check_is_passive(experiment)
    spikes, unbiased = experiment.protocol.spikes, experiment.target.basis.from_outside
    condition = Condition("repeats", settings, repeats, spikes, unbiased)
    return RepeatsJob(experiment, backend, [condition], **options)


def variation_job(
    experiment: Experiment, backend: BackendSource, settings: Ints, repeats: int, **options: Any
) -> RepeatsJob:
    """One spike against the protocol's average, both with the paper's estimator."""
    check_is_passive(experiment)
    conditions = [
        Condition("1 spike" if spikes == 1 else f"{spikes} spikes", settings, repeats, spikes)
        for spikes in sorted({1, experiment.protocol.spikes})
    ]
    return RepeatsJob(experiment, backend, conditions, [experiment.neuron.input_site], **options)


class ValidationJob(RepeatsJob):
    """Repeats the winners of some runs, and judges each.

    The reference comes first, if the target has one and this is where the winners were found.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        backend: BackendSource,
        repeats: int,
        target_repeats: int | None = None,
        journal: JournalChoice | None = None,
    ) -> None:
        solved = [(run.experiment, np.array(run.estimate.settings)) for run in runs if run.estimate]
        if not solved:
            raise InputError("there is no solution to validate yet: run a search first")
        experiment, found_on = runs[0].experiment, runs[0].backend
        for run in runs:
            same = (run.experiment.with_modes({}).neuron, run.experiment.protocol, run.backend)
            if same != (experiment.with_modes({}).neuron, experiment.protocol, found_on):
                raise InputError("runs are validated together only if neuron and chip are the same")
        spikes = experiment.protocol.spikes
        conditions = [
            Condition(
                f"solution {number}", winner, repeats, spikes, own.target.basis.from_outside, own
            )
            for number, (own, winner) in enumerate(solved, start=1)
        ]
        if (reference := experiment.reference_settings(found_on.origin)) is not None:
            conditions.insert(0, Condition("target", reference, target_repeats or repeats, spikes))
        super().__init__(experiment, backend, conditions, None, runs[0], journal)

    def _first_state(self) -> Samples:
        # Elsewhere, the reference's DAC values do not give the target.
        if self.backend.info != self.found_on:
            self._conditions = [each for each in self._conditions if each.judged_by]
            self.acquisition.planned = self.planned
        return super()._first_state()
