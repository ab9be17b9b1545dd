"""Searches that run one after another, past failures and across restarts."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs.costs import Cost, most_hardware_runs
from dendrotune.jobs.job import Job
from dendrotune.jobs.specs import JobSpec, ResumeSpec, SearchSpec
from dendrotune.jobs.suiting import suited
from dendrotune.registry import backend_entry
from dendrotune.report.outcome import outcome_of
from dendrotune.results import Run
from dendrotune.storage.journal.writer import new_journal_path
from dendrotune.storage.queue import Jobs, JobState, Place, QueuedJob, QueueFile
from dendrotune.storage.workstation import backend_choice


def planned_job(experiment: Experiment, choice: BackendChoice, name: str = "") -> QueuedJob:
    """A search as the queue stores it. This refuses what a run would refuse, and spends nothing."""
    experiment = suited(experiment, choice)
    job = SearchSpec(experiment).build(choice)
    return QueuedJob(
        id=secrets.token_hex(6),
        name=name or experiment.name,
        strategy=experiment.search.strategy,
        backend=Place(**choice.model_dump(include=set(Place.__struct_fields__))),
        measurements=job.planned,
        hardware_runs=job.planned_hardware_runs,
        most_hardware_runs=most_hardware_runs(job),
        seconds=float(job.seconds),
        experiment=experiment.model_dump(mode="json"),
    )


def cost_left(jobs: Collection[QueuedJob]) -> Cost:
    """What these jobs have yet to take.

    The limit is that of the whole jobs, and 0 if one of them has none.
    """
    limits = [job.most_hardware_runs for job in jobs]
    return Cost(
        round(sum(job.share_left * job.measurements for job in jobs)),
        round(sum(job.share_left * job.hardware_runs for job in jobs)),
        sum(job.share_left * job.seconds for job in jobs),
        sum(limits) if all(limits) else 0,
    )


@dataclass(frozen=True)
class QueuedSpec(JobSpec[Run]):
    """A queued search. It goes on from its journal, if that was begun."""

    job: QueuedJob

    def build(self, choice: BackendChoice) -> Job[Run]:
        journal = Path(self.job.journal) if self.job.journal else None
        if journal and journal.exists():
            return ResumeSpec(journal, in_place=True).build(choice)
        return SearchSpec(Experiment.parse(self.job.experiment), journal or True).build(choice)


class JobQueue:
    """The stored list of searches that wait, run or have ended.

    Whoever runs it calls `take` and `settle` in turns. Each change is stored at once.
    """

    def __init__(self, path: Path) -> None:
        self.file = QueueFile(path)
        self._chosen: dict[str, BackendChoice] = {}
        """For the jobs that the user added in this process, all that was chosen for them."""

    def add(self, job: QueuedJob, choice: BackendChoice) -> Jobs:
        """Appends a job. One that is there already only gets that back end."""
        self._chosen[job.id] = choice
        return self.file.change(
            lambda jobs: jobs if any(each.id == job.id for each in jobs) else (*jobs, job)
        )

    def move(self, job_id: str, places: int) -> Jobs:
        def moved(jobs: Jobs) -> Jobs:
            order = list(jobs)
            for place, job in enumerate(jobs):
                if job.id == job_id:
                    order.insert(max(0, place + places), order.pop(place))
            return tuple(order)

        return self.file.change(moved)

    def cancel(self, ids: Collection[str]) -> Jobs:
        return self._edit(lambda job: job.id in ids and job.is_pending, state="cancelled")

    def retry(self, ids: Collection[str], finished_too: bool = False) -> Jobs:
        """Lets jobs that have ended wait again. A finished one is only read from its journal."""
        ended = ["failed", "cancelled", "finished"] if finished_too else ["failed", "cancelled"]
        return self._edit(lambda x: x.id in ids and x.state in ended, state="waiting", note="")

    def remove(self, ids: Collection[str]) -> Jobs:
        """Takes jobs off the list, unless they are running. Their journals stay."""
        return self.file.change(
            lambda jobs: tuple(x for x in jobs if x.id not in ids or x.state == "running")
        )

    def exchange(self, job: QueuedJob) -> Jobs:
        """Replaces the waiting job that has the same id, unless that has begun."""
        return self._edit(lambda x: x.id == job.id and not x.journal, **asdict(job))

    def may_run(self, job: QueuedJob, current: BackendChoice) -> bool:
        """Whether its back end is built in or was chosen by the user. A file never runs code."""
        name = job.backend.name
        own = self._chosen.get(job.id, current)
        return name in (own.name, current.name) or not backend_entry(name).users_code

    def choice_for(self, job: QueuedJob, current: BackendChoice) -> BackendChoice:
        """The back end for a job, with the user's or the workstation's way of reaching it."""
        if not self.may_run(job, current):
            raise InputError(f"a file never runs code, so choose {job.backend.name} yourself")
        if chosen := self._chosen.get(job.id):
            return chosen
        name = job.backend.name
        reached = current if current.name == name else backend_choice(name)
        place = BackendChoice.parse({k: x for k, x in asdict(job.backend).items() if x})
        return place.model_copy(update={"launcher": reached.launcher, "timeout": reached.timeout})

    def take(self, current: BackendChoice) -> QueuedJob | None:
        """Marks the next job as running. With none left, it lets other processes run the queue."""
        taken: list[QueuedJob] = []

        def begin(job: QueuedJob) -> QueuedJob:
            if taken or not (job.is_pending and self.may_run(job, current)):
                return job
            is_begun = job.journal and Path(job.journal).exists()
            journal = job.journal if is_begun else str(new_journal_path())
            taken.append(replace(job, state="running", note="", journal=journal))
            return taken[0]

        try:
            self.file.claim()
            self.file.change(lambda jobs: tuple(map(begin, jobs)))
        except BaseException:
            self.file.release()
            raise
        if not taken:
            self.file.release()
        return taken[0] if taken else None

    def settle(
        self,
        job: QueuedJob,
        last: Run | None,
        error: BaseException | None = None,
        unfinished: JobState = "interrupted",
    ) -> Jobs:
        """Stores how a job ended."""
        state, note = unfinished, ""
        if error:
            state, note = "failed", str(error) or type(error).__name__
        elif last and last.status == "finished":
            state, note = "finished", _in_brief(last)
        found: dict[str, Any] = {"done": last.progress.done} if last else {}
        if last and last.journal:
            found["journal"] = str(last.journal)
        return self._edit(lambda each: each.id == job.id, state=state, note=note, **found)

    def _edit(self, is_meant: Callable[[QueuedJob], bool], **changes: Any) -> Jobs:
        return self.file.change(
            lambda jobs: tuple(replace(x, **changes) if is_meant(x) else x for x in jobs)
        )


def _in_brief(run: Run) -> str:
    outcome = outcome_of(run)
    error, sign = outcome.shown_error
    where = f" off in {outcome.judged}" if run.validation and run.validation.features else ""
    return f"{outcome.word}, {sign}{error}{where}" if error else outcome.word
