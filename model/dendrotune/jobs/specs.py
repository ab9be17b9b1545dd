"""Jobs as immutable data. A spec says what to do, and never how a back end is reached."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.jobs.connection import Check, ConnectionJob, CrossCheckJob, checking_choice
from dendrotune.jobs.job import Job, S
from dendrotune.jobs.origin import choice_matching
from dendrotune.jobs.record import RecordJob
from dendrotune.jobs.repeats import RepeatsJob, ValidationJob, measure_job, variation_job
from dendrotune.jobs.resume import resume_job
from dendrotune.jobs.sharing.replicate import ReplicateJob
from dendrotune.jobs.sharing.survey_job import USUAL_BUDGET, SurveyJob
from dendrotune.jobs.sharing.validate import ValidateNeuronsJob
from dendrotune.jobs.sweep import PAPER_STEPS, SweepJob
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.jobs.tuning.touch_up import touching_up
from dendrotune.registry import backend_entry
from dendrotune.results import (
    BackendInfo,
    Neurons,
    Recording,
    Run,
    Samples,
    Snapshot,
    Survey,
    Sweep,
)
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.neurons import read_summary


class JobSpec(ABC, Generic[S]):
    """A job as data, which can be built for any back end."""

    @abstractmethod
    def build(self, choice: BackendChoice) -> Job[S]:
        """A new job on that back end. This refuses bad input and spends nothing."""


@dataclass(frozen=True)
class SearchSpec(JobSpec[Run]):
    """A new search. `journal` is a path, True for the data folder, or False for none."""

    experiment: Experiment
    journal: bool | Path = True

    def build(self, choice: BackendChoice) -> SearchJob:
        return SearchJob(self.experiment, choice, self.journal)


@dataclass(frozen=True)
class ResumeSpec(JobSpec[Any]):
    """Goes on from a journal. `generations` and `budget` are new totals."""

    journal: Path
    generations: int | None = None
    budget: int | None = None
    in_place: bool = False
    """Use the journal's back end, chip, circuits and calibration, whichever are chosen."""

    def build(self, choice: BackendChoice) -> Job[Any]:
        past = Journal(self.journal)
        if self.in_place:
            choice = choice_matching(past.backend, choice)
        return resume_job(past, choice, self.generations, self.budget)


@dataclass(frozen=True)
class TouchUpSpec(JobSpec[Run]):
    """Corrects a solution on its own circuits, but with the calibration that is chosen now."""

    solution: Run
    budget: int | None = None
    journal: bool | Path = True

    def build(self, choice: BackendChoice) -> SearchJob:
        found_on = self.solution.backend
        if found_on.name == choice.name and "first_circuit" in backend_entry(choice.name).settings:
            choice = choice.model_copy(update={"first_circuit": found_on.first_circuit})
        experiment = touching_up(self.solution, self.budget)
        return SearchJob(experiment, choice, self.journal, touches_up=self.solution)


@dataclass(frozen=True)
class SurveySpec(JobSpec[Survey]):
    """A survey of `budget` measurements on the circuits of so many copies."""

    experiment: Experiment
    budget: int = USUAL_BUDGET
    copies: int = 1

    def build(self, choice: BackendChoice) -> SurveyJob:
        return SurveyJob(self.experiment, choice, self.budget, self.copies)


@dataclass(frozen=True)
class ReplicateSpec(JobSpec[Neurons]):
    """Tunes copies of a neuron. A `folder` that holds this job goes on from there."""

    experiment: Experiment
    copies: int
    folder: Path | None
    resumes: bool = False

    def build(self, choice: BackendChoice) -> ReplicateJob:
        return ReplicateJob(self.experiment, choice, self.copies, self.folder, resumes=self.resumes)

    @classmethod
    def going_on(cls, folder: Path) -> tuple[Self, BackendInfo]:
        """The job that a folder holds, and where it ran."""
        past = read_summary(folder)
        folder = folder if folder.is_dir() else folder.parent
        spec = cls(Experiment.parse(past.asked), len(past.neurons), folder, resumes=True)
        return spec, past.backend.live()


@dataclass(frozen=True)
class ValidateNeuronsSpec(JobSpec[Neurons]):
    """Validates some copies further where they were tuned, or else all that are undecided."""

    neurons: Neurons
    copies: tuple[int, ...] | None = None
    repeats: int = MOST_REPEATS

    def build(self, choice: BackendChoice) -> ValidateNeuronsJob:
        choice = choice_matching(self.neurons.backend, choice)
        return ValidateNeuronsJob(self.neurons, choice, self.copies, self.repeats)


@dataclass(frozen=True)
class SweepSpec(JobSpec[Sweep]):
    """A grid of `steps` by `steps` over leak and coupling."""

    experiment: Experiment
    steps: int = PAPER_STEPS
    journal: bool | Path = True
    point: "Point | None" = None
    """Has the values of the other kinds. Without it, they are chosen to suit the target."""

    def build(self, choice: BackendChoice) -> SweepJob:
        if (point := self.point) is None:
            return SweepJob(self.experiment, choice, self.steps, self.journal)
        held = np.array(point.settings), point.solution
        return SweepJob(self.experiment, point.place(choice), self.steps, self.journal, *held)


@dataclass(frozen=True)
class Point:
    """DAC values to measure at."""

    settings: tuple[int, ...]
    solution: Snapshot | None = None
    """The result that they come from, which knows where they were found."""
    in_place: bool = False
    """On the back end that found them, use their own circuits and calibration."""

    @classmethod
    def at(cls, settings: Ints, solution: Snapshot | None = None, in_place: bool = False) -> Self:
        return cls(tuple(settings.tolist()), solution, in_place)

    def place(self, choice: BackendChoice) -> BackendChoice:
        """The back end on which these values are to be measured."""
        origin = self.solution.backend if self.solution else None
        if self.in_place and origin and origin.name == choice.name:
            # Another virtual chip is the user's own choice, unlike other circuits.
            return choice_matching(origin, choice).model_copy(update={"chip": choice.chip})
        return choice


@dataclass(frozen=True)
class RecordSpec(JobSpec[Recording]):
    """One measurement at a point, with its traces."""

    experiment: Experiment
    point: Point

    def build(self, choice: BackendChoice) -> RecordJob:
        point = self.point
        return RecordJob(
            self.experiment,
            point.place(choice),
            np.array(point.settings),
            point.solution,
        )


@dataclass(frozen=True)
class MeasureSpec(JobSpec[Samples]):
    """Repeats at a point, for every input."""

    experiment: Experiment
    point: Point
    repeats: int
    journal: bool | Path | None = None

    _job = staticmethod(measure_job)

    def build(self, choice: BackendChoice) -> RepeatsJob:
        point = self.point
        return self._job(
            self.experiment,
            point.place(choice),
            np.array(point.settings),
            self.repeats,
            solution=point.solution,
            journal=self.journal,
        )


@dataclass(frozen=True)
class VariationSpec(MeasureSpec):
    """Repeats at a point, with one spike and with the protocol's average (Fig. 3)."""

    _job = staticmethod(variation_job)


@dataclass(frozen=True)
class ValidationSpec(JobSpec[Samples]):
    """Repeats the winners of some runs beside their target (Fig. 10)."""

    runs: tuple[Run, ...]
    repeats: int
    target_repeats: int | None = None
    journal: bool | Path | None = None
    in_place: bool = False
    """On the back end that found the winners, use their own chip, circuits and calibration."""

    def build(self, choice: BackendChoice) -> ValidationJob:
        runs = self.runs
        if self.in_place and runs and runs[0].backend.name == choice.name:
            choice = choice_matching(runs[0].backend, choice)
        return ValidationJob(runs, choice, self.repeats, self.target_repeats, self.journal)


@dataclass(frozen=True)
class ConnectionSpec(JobSpec[Check]):
    """A test of the back end with one measurement."""

    experiment: Experiment

    def build(self, choice: BackendChoice) -> ConnectionJob:
        return ConnectionJob(self.experiment, choice)


@dataclass(frozen=True)
class CrossCheckSpec(JobSpec[Check]):
    """Checks a run in NEURON as the workstation has it set up, whichever back end is chosen."""

    run: Run

    def build(self, choice: BackendChoice) -> CrossCheckJob:
        return CrossCheckJob(self.run, checking_choice())
