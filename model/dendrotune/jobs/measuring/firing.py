"""Takes the hardware runs that the verdict on a neuron which fires asks for."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from dendrotune import limits
from dendrotune.arrays import Ints
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.firing import LONGEST_RUN_US
from dendrotune.jobs.measuring.acquisition import Acquisition
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.objectives.objective import Objective
from dendrotune.protocols import Protocol, Responses
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.journal.records import Phase
from dendrotune.validation.spike_trains import FEWEST_BARRAGE_RUNS

USUAL_MOST_RUNS = 64
FIRST_FRESH_STEP = limits.MEASUREMENTS // 2
"""In a journal, later validations lie beyond those of the search itself."""


def usual_runs(experiment: Experiment) -> int:
    """What a clear match takes."""
    return FEWEST_BARRAGE_RUNS + len(experiment.judged_steps_pa)


class FiringSeries:
    """At most so many runs of one setting. Each is a row of one step in the journal."""

    def __init__(
        self, experiment: Experiment, phase: Phase, step: int, settings: Ints, most: int
    ) -> None:
        # A passive run must not load Numba.
        from dendrotune.validation.dendrites import firing_test

        self._has_trials = bool(experiment.assays)
        self._is_shared = experiment.search.copy_number is not None
        # The searches of copies end at different steps, but their barrages must be the same.
        is_of_a_search = 0 < step < FIRST_FRESH_STEP
        self.test = firing_test(experiment, 1 if self._is_shared and is_of_a_search else step)
        self.responses: list[Responses] = []
        self.has_ended = False
        """Whether it has a verdict, has had all its runs, or has had one that failed."""
        self._place, self._settings, self._most = (phase, step), settings, most
        self._readout = Readout.for_objective(Objective(experiment))

    def measure(self, acquisition: Acquisition) -> Iterator[None]:
        for batch in self._batches():
            ahead = min(self.test.fewest_runs, self._most) - self.test.runs
            acquisition.planned = acquisition.done + max(1, ahead)
            yield from acquisition.fill(batch)
            yield

    def restore(self, journal: Journal) -> None:
        for batch in self._batches():
            batch.restore(journal)

    def _batches(self) -> Iterator[Batch]:
        """The caller fills each. A run that stays failed ends them, as it decides the next."""
        for row, shown in enumerate(itertools.islice(self.test.protocols(), self._most)):
            # A voltage that is only shown would cost every pair of copies a run.
            is_judged = self._has_trials and shown.trains
            protocol = shown.for_spikes if self._is_shared and not is_judged else shown
            readout = self._readout._replace(protocols=(protocol,))
            yield (batch := Batch.repeating(*self._place, self._settings, 1, readout, row))
            self.test.failed += batch.bad_readings
            if not batch.good.all():
                self.has_ended = bool(batch.attempts.all())
                return
            (responses,) = batch.observed.responses
            if protocol.name not in responses:
                raise InputError("the journal's validation does not fit its experiment")
            self.responses.append(responses)
            self.test.add(protocol, responses[protocol.name])
        self.has_ended = True


def usual_protocols(experiment: Experiment, runs: int) -> list[Protocol]:
    """For estimates of cost: protocols as long as so many runs of a verdict, with no stimuli."""
    barrage = Protocol(LONGEST_RUN_US, (0,))
    unrecorded = replace(barrage, recorded=())
    step = replace(barrage, duration=experiment.target.step_ms / experiment.scale.ms_per_us)
    first = [barrage, unrecorded, *[step] * len(experiment.judged_steps_pa)]
    return (first + [unrecorded] * runs)[:runs]
