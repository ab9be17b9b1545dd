"""The job that takes one of a run's next steps, on that run's own chip and circuits."""

from dataclasses import dataclass

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs.journalled import named_experiment
from dendrotune.jobs.origin import choice_matching
from dendrotune.jobs.specs import JobSpec
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.results import Run
from dendrotune.storage.journal.reader import Journal


@dataclass(frozen=True)
class FollowUpSpec(JobSpec[Run]):
    """A new search where an earlier one ran, since a target that was measured holds only there."""

    earlier: Run
    experiment: Experiment

    def build(self, choice: BackendChoice) -> SearchJob:
        return SearchJob(self.experiment, choice_matching(self.earlier.backend, choice))


@dataclass(frozen=True)
class FurtherValidationSpec(JobSpec[Run]):
    """Validates a run's winner further, in the run's journal.

    The validations so far count towards the new total, and the verdict allows for the second look.
    """

    run: Run
    validations: int

    def build(self, choice: BackendChoice) -> SearchJob:
        if self.run.journal is None:
            raise InputError("only a run with a journal can be validated further")
        past = Journal(self.run.journal)
        experiment = named_experiment(past).edited({"search.validations": self.validations})
        return SearchJob(experiment, choice_matching(past.backend, choice), past)
