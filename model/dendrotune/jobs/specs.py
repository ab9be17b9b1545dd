"""Jobs as immutable data, from which the window, the command line and Python start them.

A spec says what to do, and never how a back end is reached.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, cast

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.reshape import suited_to_copies
from dendrotune.jobs.job import BackendSource, Job, S, check_is_passive
from dendrotune.jobs.journalled import named_experiment
from dendrotune.jobs.loading import choice_for, choice_matching
from dendrotune.jobs.repeats import RepeatsJob, ValidationJob, measure_job, variation_job
from dendrotune.jobs.resume import resume_job
from dendrotune.jobs.sharing.folder import ValidateNeuronsJob
from dendrotune.jobs.sharing.replicate import ReplicateJob, touch_up_job
from dendrotune.jobs.sharing.survey import USUAL_BUDGET, SurveyJob
from dendrotune.jobs.spot_checks import (
    Check,
    ConnectionJob,
    CrossCheckJob,
    RecordJob,
    checking_choice,
)
from dendrotune.jobs.suiting import changes_in_words, suited
from dendrotune.jobs.sweep import PAPER_STEPS, SweepJob, completed_point
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS
from dendrotune.jobs.tuning.keeper import ModelSource
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.jobs.tuning.touch_up import touching_up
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
from dendrotune.storage.neurons import Summary, read_summary
from dendrotune.storage.workstation import backend_choice


class JobSpec(ABC, Generic[S]):
    """A job as data, which can be built for any back end.

    A spec with `in_place` is for a window, where some back end is always chosen: it takes the
    chip, circuits and calibration of its `origin` instead.
    """

    todays_calibration: ClassVar[bool] = False
    """Whether it leaves the calibration of its origin behind."""

    @property
    def origin(self) -> BackendInfo | None:
        """Where the stored result that it works on was measured."""
        return None

    def on(self, name: str | BackendSource | None = None, **options: Any) -> Job[S]:
        """The job for a user who has named this back end and these of its settings.

        What is None is the origin's, or else the workstation's.
        """
        backend: BackendSource
        if not (name is None or isinstance(name, str)):
            for key in ("chip", "day"):
                if options.get(key) is not None:
                    reason = f"goes with the name of a back end; this one has its {key} already"
                    raise InputError(reason, key)
            backend = name
        elif origin := self.origin:
            backend = choice_for(origin, name, self.todays_calibration, **options)
        else:
            backend = backend_choice(name, **options)
        if isinstance(backend, BackendChoice):
            return self._suited_job(backend)
        # A script may bring a back end of its own, which every job takes in place of a choice.
        return self.build(cast(BackendChoice, backend))

    def _suited_job(self, choice: BackendChoice) -> Job[S]:
        return self.build(choice)

    @abstractmethod
    def build(self, choice: BackendChoice) -> Job[S]:
        """A new job on that back end. This refuses bad input, and connects to nothing."""

    def _placed(self, choice: BackendChoice, in_place: bool) -> BackendChoice:
        origin = self.origin if in_place else None
        return choice_matching(origin, choice, self.todays_calibration) if origin else choice


@dataclass(frozen=True)
class ExperimentSpec(JobSpec[S]):
    """A job on an experiment, in which what the user left unsaid follows the back end."""

    experiment: Experiment

    def _suited_job(self, choice: BackendChoice) -> Job[S]:
        spec = self._with_experiment(suited(self.experiment, choice))
        job = spec.build(choice)
        job.adjustment = changes_in_words(self.experiment, spec.experiment)
        return job

    def _with_experiment(self, experiment: Experiment) -> Self:
        """The spec for a neuron that may have fewer kinds, unless its point sets one of those."""
        point: Point | None = getattr(self, "point", None)
        space = self.experiment.neuron.space
        if not (point and point.settings and len(point.settings) == len(space)):
            return replace(self, experiment=experiment)
        values, stays = (
            np.array(point.settings),
            np.isin(space.names, experiment.neuron.space.names),
        )
        if (values != space.untuned)[~stays].any():
            return self
        changes: dict[str, Any] = {"point": replace(point, settings=tuple(values[stays].tolist()))}
        return replace(self, experiment=experiment, **changes)


@dataclass(frozen=True)
class SearchSpec(ExperimentSpec[Run]):
    """A new search. `journal` is a path, True for the data folder, or False for none."""

    journal: bool | str | Path = True
    chip_model: ModelSource = None

    def build(self, choice: BackendChoice) -> SearchJob:
        return SearchJob(self.experiment, choice, self.journal, self.chip_model)


@dataclass(frozen=True)
class ResumeSpec(JobSpec[Any]):
    """Goes on from a journal. `generations` and `budget` are new totals."""

    journal: Path
    generations: int | None = None
    budget: int | None = None
    in_place: bool = False

    @cached_property
    def past(self) -> Journal:
        return Journal(self.journal)

    @property
    def origin(self) -> BackendInfo:
        return self.past.backend

    def build(self, choice: BackendChoice) -> Job[Any]:
        choice, past = self._placed(choice, self.in_place), self.past
        del vars(self)["past"]  # The job adds to the file, so the next one must read it anew.
        return resume_job(past, choice, self.generations, self.budget)


@dataclass(frozen=True)
class TouchUpSpec(JobSpec[Any]):
    """Measures a solution, or a folder's neurons, on their own circuits and corrects them."""

    solution: Run | Neurons
    budget: int | None = None
    journal: bool | str | Path = True
    """That of a single solution."""
    folder: str | Path | None = None
    """The new one for a folder's neurons."""
    validations: int | None = None
    seed: int | None = None
    chip_model: ModelSource = None
    in_place: bool = False

    todays_calibration = True

    @property
    def origin(self) -> BackendInfo:
        return self.solution.backend

    def build(self, choice: BackendChoice) -> SearchJob | ReplicateJob:
        choice, earlier = self._placed(choice, self.in_place), self.solution
        changes = {"search.validations": self.validations, "search.seed": self.seed}
        if isinstance(earlier, Neurons):
            changes["search.budget"] = self.budget
            return touch_up_job(earlier, choice, self.folder, changes, self.chip_model)
        experiment = touching_up(earlier, self.budget).edited(changes)
        return SearchJob(experiment, choice, self.journal, self.chip_model, earlier)


@dataclass(frozen=True)
class SurveySpec(ExperimentSpec[Survey]):
    """A survey of `budget` measurements on the circuits of so many copies."""

    budget: int = USUAL_BUDGET
    copies: int = 1
    chip_model: ModelSource = None

    def build(self, choice: BackendChoice) -> SurveyJob:
        experiment = suited_to_copies(self.experiment, self.copies)
        return SurveyJob(experiment, choice, self.budget, self.copies, self.chip_model)


@dataclass(frozen=True)
class ReplicateSpec(ExperimentSpec[Neurons]):
    """Tunes copies of a neuron. A `folder` that holds this job goes on from there."""

    copies: int
    folder: str | Path | None
    chip_model: ModelSource = None

    def build(self, choice: BackendChoice) -> ReplicateJob:
        experiment = suited_to_copies(self.experiment, self.copies)
        return ReplicateJob(experiment, choice, self.copies, self.folder, self.chip_model)


@dataclass(frozen=True)
class ResumeNeuronsSpec(JobSpec[Neurons]):
    """Goes on with the job in a folder of neurons, which may be named by its summary."""

    folder: Path
    in_place: bool = False

    @cached_property
    def _past(self) -> Summary:
        return read_summary(self.folder)

    @property
    def origin(self) -> BackendInfo:
        return self._past.backend.live()

    @property
    def asked(self) -> Experiment:
        return Experiment.parse(self._past.asked)

    def build(self, choice: BackendChoice) -> ReplicateJob:
        folder = self.folder if self.folder.is_dir() else self.folder.parent
        choice = self._placed(choice, self.in_place)
        return ReplicateJob(self.asked, choice, len(self._past.neurons), folder, resumes=True)


@dataclass(frozen=True)
class ValidateNeuronsSpec(JobSpec[Neurons]):
    """Validates some copies further, or else all that are undecided."""

    neurons: Neurons
    copies: tuple[int, ...] | None = None
    repeats: int = MOST_REPEATS
    in_place: bool = False

    @property
    def origin(self) -> BackendInfo:
        return self.neurons.backend

    def build(self, choice: BackendChoice) -> ValidateNeuronsJob:
        choice = self._placed(choice, self.in_place)
        return ValidateNeuronsJob(self.neurons, choice, self.copies, self.repeats)


@dataclass(frozen=True)
class Point:
    """DAC values to measure at. Those left out are the solution's, or else suit the target."""

    settings: tuple[float, ...] | None = None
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
            # Another virtual chip or day is the user's own choice, unlike other circuits.
            chosen = {"chip": choice.chip, "day": choice.day}
            return choice_matching(origin, choice).model_copy(update=chosen)
        return choice

    def winner(self, experiment: Experiment) -> Ints | None:
        """The solution's values, if it is a run that has some for this neuron."""
        run, space = self.solution, experiment.neuron.space
        if isinstance(run, Run) and run.estimate and run.experiment.neuron.space.has_rows_of(space):
            return np.array(run.estimate.settings)
        return None

    def completed(self, experiment: Experiment) -> tuple[Experiment, Ints]:
        """A value for every DAC, with the experiment in the modes that they hold in."""
        check_is_passive(experiment)
        return completed_point(experiment, self.settings, self.winner(experiment))


@dataclass(frozen=True)
class SweepSpec(ExperimentSpec[Sweep]):
    """A grid of `steps` by `steps` over leak and coupling."""

    steps: int = PAPER_STEPS
    journal: bool | str | Path = True
    point: Point | None = None
    """Has the values of the other kinds. Without it, they are chosen to suit the target."""

    @property
    def origin(self) -> BackendInfo | None:
        return self.point.solution.backend if self.point and self.point.solution else None

    def build(self, choice: BackendChoice) -> SweepJob:
        experiment, point = self.experiment, self.point or Point()
        held = np.array(point.settings) if point.settings else point.winner(experiment)
        solution = None if held is None else point.solution
        return SweepJob(experiment, point.place(choice), self.steps, self.journal, held, solution)


@dataclass(frozen=True)
class RecordSpec(ExperimentSpec[Recording]):
    """One measurement at a point, with its traces."""

    point: Point

    def build(self, choice: BackendChoice) -> RecordJob:
        experiment, settings = self.point.completed(self.experiment)
        return RecordJob(experiment, self.point.place(choice), settings, self.point.solution)


@dataclass(frozen=True)
class MeasureSpec(ExperimentSpec[Samples]):
    """Repeats at a point, for every input."""

    point: Point
    repeats: int
    journal: bool | str | Path | None = None

    _job = staticmethod(measure_job)

    def build(self, choice: BackendChoice) -> RepeatsJob:
        experiment, settings = self.point.completed(self.experiment)
        options = {"solution": self.point.solution, "journal": self.journal}
        return self._job(experiment, self.point.place(choice), settings, self.repeats, **options)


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
    """It holds only on the back end that found the winners, since another may be compared."""

    @property
    def origin(self) -> BackendInfo | None:
        return self.runs[0].backend if self.runs else None

    def build(self, choice: BackendChoice) -> ValidationJob:
        if self.in_place and self.origin:
            choice = self._placed(choice, self.origin.name == choice.name)
        return ValidationJob(self.runs, choice, self.repeats, self.target_repeats, self.journal)


@dataclass(frozen=True)
class ConnectionSpec(ExperimentSpec[Check]):
    """A test of the back end with one measurement."""

    def build(self, choice: BackendChoice) -> ConnectionJob:
        return ConnectionJob(self.experiment, choice)


@dataclass(frozen=True)
class CrossCheckSpec(JobSpec[Check]):
    """Checks a run in NEURON as the workstation has it set up, whichever back end is chosen."""

    run: Run

    def build(self, choice: BackendChoice) -> CrossCheckJob:
        return CrossCheckJob(self.run, checking_choice())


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
