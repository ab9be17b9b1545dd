"""A study as data."""

from dataclasses import dataclass
from pathlib import Path

from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.jobs.specs import JobSpec
from dendrotune.jobs.study.executors import SAVING
from dendrotune.jobs.study.job import StudyJob
from dendrotune.results import Study


@dataclass(frozen=True)
class StudySpec(JobSpec[Study]):
    """The options of `StudyJob`."""

    experiment: Experiment
    strategies: tuple[str, ...] = ()
    seeds: int = 10
    chips: int = 1
    random_targets: bool = False
    folder: Path | None = None
    goes_on: bool = False
    in_turn: bool = False
    scheduler: str | None = None

    def build(self, choice: BackendChoice) -> StudyJob:
        return StudyJob(choice=choice, processes=None, **vars(self))


def work_ahead(spec: StudySpec, choice: BackendChoice) -> None:
    """Fills a study's folder in a worker process, so that the same study later only reads it."""
    snapshots = spec.build(choice).snapshots()
    while True:
        with SAVING:
            if next(snapshots, None) is None:
                return
