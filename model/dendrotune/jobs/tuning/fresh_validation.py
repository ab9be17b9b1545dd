"""Validates a finished run's winner afresh, in looks that end once there is a verdict."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from dendrotune.errors import Declined
from dendrotune.jobs.job import BackendSource
from dendrotune.jobs.journalled import JournalledJob, check_same_backend
from dendrotune.jobs.measuring.firing import FIRST_FRESH_STEP, usual_runs
from dendrotune.jobs.tuning.search import VALIDATING
from dendrotune.jobs.tuning.validation import evidence_of, validator_class
from dendrotune.objectives.objective import Objective
from dendrotune.results import Run
from dendrotune.search.base import strategy_class
from dendrotune.storage.journal import records
from dendrotune.storage.journal.reader import Journal
from dendrotune.validation.tolerance import LOOKS

MOST_REPEATS = 192


def looks_up_to(most: int) -> list[int]:
    """As many looks as a verdict allows for, each a multiple of the last."""
    return sorted({round(x) for x in np.geomspace(min(LOOKS[0], most), most, len(LOOKS)).tolist()})


class FreshValidationJob(JournalledJob[Run]):
    """Earlier repeats do not count, since another converter may have taken them.

    It adds to the `journal`, if that is the one of these settings, or of their Pareto front.
    """

    def __init__(self, run: Run, backend: BackendSource, most: int, journal: Path | None) -> None:
        assert run.estimate is not None
        self._run, self._winner = run, run.estimate.settings
        # The validator of a neuron that fires has looks of its own.
        fires = run.experiment.target.aim.fires
        self._looks = [most] if fires else looks_up_to(most)
        past = Journal(journal) if journal and journal.exists() else None
        found = past.generations[-1].estimate if past and past.generations else None
        self._is_newly_chosen = found is not None and found.settings != self._winner
        if past and found and (past.front == run.front if run.front else not self._is_newly_chosen):
            gains = run.experiment.target.readout
            super().__init__(past.experiment.with_readout(gains), backend, past)
        else:
            super().__init__(run.experiment, backend, False)
            if run.front:
                self._run = replace(run, journal=None)
                self._keep_placement(run.backend, run.placement)

    @property
    def planned(self) -> int:
        first = self._looks[0]
        return (
            min(first, usual_runs(self.experiment)) if self.experiment.target.aim.fires else first
        )

    def _first_state(self) -> Run:
        if self._run.front:
            check_same_backend(self._run.backend, self.backend.info)
        self.acquisition.hardware_runs = self._run.hardware_runs or 0
        return replace(self._run, status="running")

    def _work(self) -> Iterator[str]:
        if self._is_newly_chosen:
            self._append(records.Step.of(self._run.generations[-1], self.state))
        yield from self._measure_readout()
        objective = Objective(self.experiment)
        has_traces = self.backend.trace_bins > 0
        is_modelled = strategy_class(self.experiment.search.strategy).validates_as_needed
        earlier = evidence_of(self._run, self.acquisition, None, is_modelled, has_traces)
        validator = validator_class(objective)(
            objective,
            self.acquisition,
            self.backend,
            self._epsp_check,
            self._usual_request,
            earlier,
        )
        steps = [step for _, step in self.past.steps] if self.past else []
        stages = itertools.pairwise((0, *self._looks))
        with suppress(Declined):
            for step, (taken, until) in enumerate(stages, max([FIRST_FRESH_STEP, *steps]) + 1):
                for _ in validator.fixed(np.array(self._winner), step, until - taken, True):
                    yield VALIDATING
                if validator.validation is None:
                    raise self.acquisition.failure("every measurement failed")
                self._update(validation=validator.validation)
                if not validator.validation.wants_more:
                    return
