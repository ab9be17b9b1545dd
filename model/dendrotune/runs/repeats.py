"""Repeated measurements: trial-to-trial variation (Fig. 3) and validation (Fig. 10)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Ints
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.observe.objective import Attenuation
from dendrotune.results import Run, Sample, Samples
from dendrotune.runs.job import Job, Source

TARGET = "target"


class Condition(NamedTuple):
    label: str
    settings: Ints
    repeats: int
    spikes: int


class RepeatsJob(Job[Samples]):
    def __init__(
        self,
        experiment: Experiment,
        backend: Source,
        conditions: Sequence[Condition],
        inputs: Sequence[int] | None = None,
    ) -> None:
        super().__init__(experiment, backend)
        self._conditions = conditions
        self._inputs = tuple(inputs or range(experiment.neuron.compartments))
        if (site := experiment.neuron.input_site) not in self._inputs:
            raise InputError(f"must include the input site, {site}", "inputs")
        for condition in conditions:
            if condition.repeats < 1:
                raise InputError(f"must be at least 1, not {condition.repeats}", "repeats")
            if not 1 <= condition.spikes <= limits.SPIKES:
                raise InputError(f"must be from 1 to {limits.SPIKES}", "spikes")
        experiment.check_repeats(self.planned, len(self._inputs), "repeats")

    @property
    def planned(self) -> int:
        return sum(condition.repeats for condition in self._conditions)

    @property
    def seconds(self) -> float:
        return self.planned * self.backend.seconds(len(self._inputs))

    def _first_state(self) -> Samples:
        return Samples(experiment=self.experiment, backend=self.backend.info)

    def _work(self) -> Iterator[str]:
        for step, condition in enumerate(self._conditions):
            yield from self._sample(step, condition)

    def _sample(self, step: int, condition: Condition) -> Iterator[str]:
        label, settings, repeats, spikes = condition
        attenuation, earlier = Attenuation(self.experiment), self.state.samples
        batch = self._repeats("repeats", step, settings, repeats, self._inputs, spikes)
        column = self._inputs.index(attenuation.site)
        # Successes are packed into buffers that only grow, so each snapshot is a cheap view.
        amplitudes, lengths = np.empty_like(batch.amplitudes), np.empty(repeats)
        packed, count = np.zeros(repeats, dtype=bool), 0

        def publish() -> str:
            nonlocal count
            new = batch.amplitudes[batch.good & ~packed]
            packed[:] = batch.good
            amplitudes[count : count + len(new)] = new
            lengths[count : count + len(new)] = attenuation.decay(new[:, :, column]).length
            count += len(new)
            sample = Sample(
                label, settings, spikes, self._inputs, amplitudes[:count], lengths[:count]
            )
            self._update(samples=(*earlier, sample) if count else earlier)
            return f"Measuring {label}"

        for _ in self.meter.fill(batch):
            yield publish()
        if not batch.good.any():
            raise self.meter.failure(f"every measurement of '{label}' failed")
        yield publish()


def variation_job(
    experiment: Experiment, backend: Source, settings: Ints, repeats: int
) -> RepeatsJob:
    """One spike against the protocol's average."""
    conditions = [
        Condition("1 spike" if spikes == 1 else f"{spikes} spikes", settings, repeats, spikes)
        for spikes in sorted({1, experiment.protocol.spikes})
    ]
    return RepeatsJob(experiment, backend, conditions, [experiment.neuron.input_site])


class ValidationJob(RepeatsJob):
    """The winners of some runs, after the reference if the target has one on this chip."""

    def __init__(
        self, runs: Sequence[Run], backend: Source, repeats: int, target_repeats: int | None = None
    ) -> None:
        winners = [np.array(run.estimate.settings) for run in runs if run.estimate]
        if not winners:
            raise InputError("there is no solution to validate yet: run a search first")
        experiment, self._found_on = runs[0].experiment, runs[0].backend
        for run in runs:
            same = (run.experiment.neuron, run.experiment.protocol, run.backend)
            if same != (experiment.neuron, experiment.protocol, self._found_on):
                raise InputError("runs are validated together only if neuron and chip are the same")
        spikes = experiment.protocol.spikes
        conditions = [
            Condition(f"solution {number}", winner, repeats, spikes)
            for number, winner in enumerate(winners, start=1)
        ]
        if (reference := experiment.reference_settings(self._found_on.label)) is not None:
            conditions.insert(0, Condition(TARGET, reference, target_repeats or repeats, spikes))
        super().__init__(experiment, backend, conditions)

    def _first_state(self) -> Samples:
        if self.backend.info != self._found_on:
            raise InputError(
                f"the solution was found on {self._found_on.label}; its DAC values mean nothing on "
                f"{self.backend.info.label}, or under another calibration"
            )
        return super()._first_state()
