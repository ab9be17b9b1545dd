"""The window's queue: it keeps the stored one in view, and hands its jobs to the runner."""

from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, QTimer, Signal

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs.queue import JobQueue, QueuedSpec, planned_job
from dendrotune.results import Run, Snapshot
from dendrotune.storage.queue import JobState, QueuedJob, UnreadableQueue, usual_queue_path
from dendrotune.text import counted
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.jobs import Jobs
from dendrotune_desktop.state.runner import (
    Answer,
    ChipPlan,
    Runner,
    State,
    chip_plan,
    confirm_plan,
    is_on_a_chip,
)
from dendrotune_desktop.state.services import Notice, Services, failure
from dendrotune_desktop.state.worker import OrderedTasks

T = TypeVar("T")


class WindowQueue(QObject):
    """Owns the window's view of the stored queue, and runs its jobs one after another."""

    changed = Signal()
    added = Signal()

    def __init__(
        self,
        parent: QObject,
        jobs: Jobs,
        runner: Runner,
        backend: ChosenBackend,
        services: Services,
    ) -> None:
        super().__init__(parent)
        self._jobs, self._runner, self._backend = jobs, runner, backend
        self._messages = services.messages
        self._stored = JobQueue(usual_queue_path())
        self.jobs: tuple[QueuedJob, ...] = ()
        self.is_active = False
        """Whether the next job starts by itself."""
        self.running: QueuedJob | None = None
        self._taken: QueuedJob | None = None
        self._is_cancelling = self._is_taking = False
        self._worked_off: set[str] = set()
        self._file_tasks = OrderedTasks(services.tasks, self._file_failed)
        runner.state_changed.connect(self._halt_on_stop)
        runner.ended.connect(self._job_ended)
        backend.chosen.connect(self.changed)
        if self._stored.file.path.exists():
            QTimer.singleShot(0, self, partial(self._use_file, lambda: None, self._offer_to_go_on))

    @property
    def pending(self) -> list[QueuedJob]:
        """The jobs that Start would run."""
        return [job for job in self.jobs if job.is_pending and self.may_run(job)]

    @property
    def runs_elsewhere(self) -> bool:
        """Whether another window or a command is running the queue."""
        is_ours = self._is_taking or self._taken or self._worked_off
        return not is_ours and any(job.state == "running" for job in self.jobs)

    def may_run(self, job: QueuedJob) -> bool:
        return self._stored.may_run(job, self._backend.choice)

    def refresh(self) -> None:
        """Reads the queue again, since another window may have changed it."""
        if not self._file_tasks.is_running:
            self._use_file(lambda: None)

    def add_search(self, experiment: Experiment) -> None:
        """Queues a search. It starts after the running job, unless other jobs wait for Start."""
        choice = self._backend.choice
        follows = self._runner.busy and self._runner.state is not State.STOPPING

        def make_plan() -> tuple[QueuedJob, ChipPlan]:
            job = planned_job(experiment, choice)
            return job, chip_plan([job], lambda _: choice)

        def add(planned: tuple[QueuedJob, ChipPlan]) -> None:
            job, plan = planned
            is_going = self.is_active or self.runs_elsewhere
            starts = follows and not (self.pending or is_going)
            if starts or is_going:
                answer = confirm_plan("This job", plan, "Add")
                if answer is Answer.CANCEL:
                    return
                if answer is Answer.CHEAPER:
                    job = plan.cheaper[job.id]
            store = partial(self._stored.add, job, choice)
            self._use_file(store, lambda _: self._note_addition(experiment))
            if starts:
                self._activate()

        self._use_file(make_plan, add)

    def start(self) -> None:
        current = self._backend.choice

        def make_plan() -> ChipPlan:
            jobs = [job for job in self._stored.file.read() if job.is_pending]
            return chip_plan(jobs, lambda job: self._stored.choice_for(job, current))

        def begin(plan: ChipPlan) -> None:
            if self.is_active:
                return
            answer = confirm_plan("The queue", plan, "Run")
            if answer is Answer.CHEAPER:
                for job in plan.cheaper.values():
                    self._use_file(partial(self._stored.exchange, job))
            if answer is not Answer.CANCEL:
                self._activate()

        self._use_file(make_plan, begin)

    def hold(self) -> None:
        """Starts no further job. The running one may finish."""
        self.is_active = self._runner.is_unattended = False
        self.changed.emit()

    def move(self, job_id: str, places: int) -> None:
        self._use_file(partial(self._stored.move, job_id, places))

    def cancel(self, ids: Collection[str]) -> None:
        self._use_file(partial(self._stored.cancel, ids))
        if self.running and self.running.id in ids:
            self._is_cancelling = True
            self._runner.stop()

    def retry(self, ids: Collection[str]) -> None:
        again = [job for job in self.jobs if job.id in ids and is_on_a_chip(job)]
        is_going = self.is_active or self.runs_elsewhere
        if (
            not is_going
            or confirm_plan("This", ChipPlan(again, {}, ""), "Run") is not Answer.CANCEL
        ):
            self._use_file(partial(self._stored.retry, ids))

    def remove(self, ids: Collection[str]) -> None:
        self._use_file(partial(self._stored.remove, ids))

    def _note_addition(self, experiment: Experiment) -> None:
        self._jobs.note_stored(experiment)
        advice = "" if self.is_active or self.runs_elsewhere else ". Start it under Queue"
        self._messages.say(f"Added to the queue, where {self._left_to_run()}{advice}")
        self.added.emit()

    def _left_to_run(self) -> str:
        return f"{counted(len(self.pending), 'job is', 'jobs are')} to run"

    def _offer_to_go_on(self, _: object) -> None:
        if self.pending and not (self.runs_elsewhere or self._runner.busy):
            text = f"In the queue, {self._left_to_run()}."
            self._messages.show(Notice(text, {"Start Queue": self.start}))

    def _activate(self) -> None:
        self.is_active = self._runner.is_unattended = True
        self.changed.emit()
        self._advance()

    def _advance(self) -> None:
        if self._runner.busy or self._is_taking:
            return
        if job := self._taken:
            self._taken = None
            self._run(job)
        elif self.is_active:
            self._is_taking = True
            self._use_file(partial(self._stored.take, self._backend.choice), self._took)
        elif self._worked_off:
            self._use_file(self._stored.file.release, lambda _: self._conclude())

    def _took(self, job: QueuedJob | None) -> None:
        self._is_taking, self._taken = False, job
        if job:
            self._advance()
        else:
            self.hold()
            self._conclude()

    def _run(self, job: QueuedJob) -> None:
        self._worked_off.add(job.id)
        refusal = None
        try:
            if self.is_active:
                choice = self._stored.choice_for(job, self._backend.choice)
                self.running = job
                self._jobs.start_queued(QueuedSpec(job), choice)
                self.changed.emit()
                return
        except InputError as error:
            refusal = error
        self._use_file(partial(self._stored.settle, job, None, refusal))
        self._advance()

    def _halt_on_stop(self) -> None:
        if self._runner.state is State.STOPPING and self.is_active and not self._is_cancelling:
            self.hold()

    def _job_ended(self, last: Snapshot | None, error: BaseException | None) -> None:
        if job := self.running:
            run = last if isinstance(last, Run) else None
            unfinished: JobState = "cancelled" if self._is_cancelling else "interrupted"
            self.running, self._is_cancelling = None, False
            self._use_file(partial(self._stored.settle, job, run, error, unfinished))
        self._advance()

    def _conclude(self) -> None:
        ended = [job for job in self.jobs if job.id in self._worked_off]
        self._worked_off = set()
        self.changed.emit()
        if ended:
            self._jobs.adopt_shown_run()
        if failed := [job for job in ended if job.state == "failed"]:
            text = f"{len(failed)} of the queue's {len(ended)} jobs failed. {failed[0].note}"
            ids = [job.id for job in failed]

            def again() -> None:
                self.retry(ids)
                self.start()

            details = "\n".join(f"{job.name}: {job.note}" for job in failed)
            self._messages.show(Notice(text, {"Retry": again}, details))
        elif ended and not self.pending:
            self._messages.say(
                "The queue is done. While its tab is open, Report covers what it ran"
            )

    def _use_file(self, work: Callable[[], T], then: Callable[[T], object] | None = None) -> None:
        """Reads or changes the queue's file in the background, in order, and then reloads it."""

        def work_and_read() -> tuple[T, tuple[QueuedJob, ...]]:
            return work(), self._stored.file.read()

        def receive(found: tuple[T, tuple[QueuedJob, ...]]) -> None:
            result, jobs = found
            if jobs != self.jobs:
                self.jobs = jobs
                self.changed.emit()
            if then:
                then(result)

        self._file_tasks.run(work_and_read, receive)

    def _file_failed(self, error: BaseException) -> None:
        file = self._stored.file
        is_unreadable = isinstance(error, UnreadableQueue)
        if is_unreadable:
            self.jobs = ()
        if is_unreadable or not self.running:
            file.release()
            self._worked_off = set()
            self._taken = None
            self._is_taking = False
            self.hold()
        remedy = {"Set It Aside": partial(self._use_file, file.set_aside)} if is_unreadable else {}
        self._messages.show(failure(error, "", remedy))
