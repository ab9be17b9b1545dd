"""A survey as a job of its own."""

import time
from collections.abc import Iterator, Sequence

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import BackendError, InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.jobs.job import BackendSource
from dendrotune.jobs.sharing.chip import Workload
from dendrotune.jobs.sharing.job import SharedJob, placements_for
from dendrotune.jobs.sharing.survey import Surveyor
from dendrotune.jobs.tuning.keeper import AUTO, ModelSource
from dendrotune.results import Survey

USUAL_BUDGET = 8
_SECONDS_AT_RISK = 60.0
"""A slow survey saves what it has learnt so often, so that a killed one loses little."""


class SurveyJob(SharedJob[Survey]):
    """Surveys the circuits of some neurons, and adds what that shows to a chip model.

    It measures bad circuits too, and clears those that work again.
    """

    _usual_model = AUTO

    @checked
    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        budget: int = USUAL_BUDGET,
        copies: int = 1,
        chip_model: ModelSource = None,
    ) -> None:
        most = limits.SURVEY_MEASUREMENTS
        if not 1 <= budget <= most:
            raise InputError(f"must be from 1 to {most}, not {budget}", "budget")
        super().__init__(experiment, backend, chip_model)
        self._workload = Workload(budget)
        self._share(placements_for(self.backend, copies, ()))

    @property
    def inputs(self) -> Sequence[int]:
        return range(self.experiment.neuron.compartments)

    @property
    def target_repeats(self) -> int:
        return 0

    def _first_state(self) -> Survey:
        return Survey(**self._common_state())

    def _work(self) -> Iterator[str]:
        surveyor = Surveyor(self.chip, self.experiment, tuple(self.inputs))
        copies = list(range(len(self.backends)))
        self.meter.start_clock()
        saved_at = time.monotonic()
        try:
            for step, _ in enumerate(surveyor.measure(self._workload.steps, copies), start=1):
                self.meter.done = step * len(copies)
                self._update(measurements=step, failures=surveyor.failures)
                yield "Surveying"
                is_due = time.monotonic() - saved_at > _SECONDS_AT_RISK
                if is_due and self.backend.costly and step < self._workload.steps:
                    yield from self._learn(surveyor, copies, is_final=False)
                    saved_at = time.monotonic()
        except (Stopped, BackendError):
            # What has been measured is not lost.
            if self.state.measurements:
                yield from self._learn(surveyor, copies)
            raise
        yield from self._learn(surveyor, copies)
        if not surveyor.model_updates:
            raise BackendError(f"the survey has learnt nothing: {surveyor.reason}")

    def _learn(self, surveyor: Surveyor, copies: list[int], is_final: bool = True) -> Iterator[str]:
        """Adds all that was measured to the chip model, in place of what it added before."""
        for _ in surveyor.learn(self.kept, copies):
            self._update(learnt=len(surveyor.model_updates))
            yield "Fitting the curves"
        faults, cleared = (surveyor.faults, surveyor.cleared) if is_final else ({}, [])
        kept = self.keeper.add(self.kept, surveyor.model_updates, self._name, faults, cleared)
        self._update(faults=kept.faults)
