"""The window's queue: it keeps the stored one in view, and hands its jobs to the runner."""

from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace
from PySide6.QtCore import QObject, QTimer, Signal

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.queue import JobState, QueuedJob, usual_queue_path
from dendrotune.registry import backend_entry
from dendrotune.results import Run, Snapshot
from dendrotune.runs.cheaper import LONG_SECONDS, cheaper_way
from dendrotune.runs.queue import JobQueue, QueuedSpec, cost_left, planned_job
from dendrotune.runs.specs import SearchSpec
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.consent import Answer, ask_for_chip_time
from dendrotune_desktop.state.jobs import Jobs
from dendrotune_desktop.state.notice import Notice, failure
from dendrotune_desktop.state.runner import Runner, State
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.wording.costs import Cost

T = TypeVar("T")


class _Offer(NamedTuple):
    """Jobs on a real chip, each with the cheaper job that could take its place."""

    jobs: list[QueuedJob]
    cheaper: dict[str, QueuedJob]
    name: str


class WindowQueue(QObject):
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
        self._starter, self._runner, self._backend = jobs, runner, backend
        self._messages, self._tasks = services.messages, services.tasks
        self._stored = JobQueue(usual_queue_path())
        self.jobs: tuple[QueuedJob, ...] = ()
        self.is_active = False
        """Whether the next job starts by itself."""
        self.running: QueuedJob | None = None
        self._taken: QueuedJob | None = None
        self._is_cancelling = self._is_taking = False
        self._worked_off: set[str] = set()
        self._errands: deque[Callable[[], None]] = deque()
        runner.state_changed.connect(self._halt_on_stop)
        runner.ended.connect(self._job_ended)
        backend.chosen.connect(self.changed)
        if self._stored.file.path.exists():
            QTimer.singleShot(0, self, lambda: self._in_turn(lambda: None, self._offer_to_go_on))

    @property
    def pending(self) -> list[QueuedJob]:
        """Those that Start would run."""
        return [job for job in self.jobs if job.is_pending and self.may_run(job)]

    @property
    def runs_elsewhere(self) -> bool:
        is_ours = self._is_taking or self._taken or self._worked_off
        return not is_ours and any(job.state == "running" for job in self.jobs)

    def may_run(self, job: QueuedJob) -> bool:
        return self._stored.may_run(job, self._backend.choice)

    def refresh(self) -> None:
        """Another window may have changed it."""
        if not self._errands:
            self._in_turn(lambda: None)

    def add_search(self, experiment: Experiment) -> None:
        """Behind a running job it follows by itself, unless others wait to be started."""
        choice = self._backend.choice
        follows = self._runner.busy and self._runner.state is not State.STOPPING

        def plan() -> tuple[QueuedJob, _Offer]:
            job = planned_job(experiment, choice)
            return job, _offer([job], lambda _: choice)

        def add(planned: tuple[QueuedJob, _Offer]) -> None:
            job, offer = planned
            starts = follows and not (self.pending or self.runs_elsewhere or self.is_active)
            if starts or self.is_active or self.runs_elsewhere:
                if (answer := _ask("This job", offer, "Add")) is Answer.CANCEL:
                    return
                job = offer.cheaper[job.id] if answer is Answer.CHEAPER else job
            self._starter.last_searched = experiment
            self._in_turn(partial(self._stored.add, job, choice), self._announce_addition)
            if starts:
                self._activate()

        self._in_turn(plan, add)

    def start(self) -> None:
        current = self._backend.choice

        def plan() -> _Offer:
            jobs = [x for x in self._stored.file.read() if x.is_pending]
            return _offer(jobs, lambda job: self._stored.choice_for(job, current))

        def begin(offer: _Offer) -> None:
            if self.is_active or (answer := _ask("The queue", offer, "Run")) is Answer.CANCEL:
                return
            for job in offer.cheaper.values() if answer is Answer.CHEAPER else ():
                self._in_turn(partial(self._stored.exchange, job))
            self._activate()

        self._in_turn(plan, begin)

    def hold(self) -> None:
        """The running job may finish."""
        self.is_active = self._runner.is_unattended = False
        self.changed.emit()

    def move(self, job_id: str, places: int) -> None:
        self._in_turn(partial(self._stored.move, job_id, places))

    def cancel(self, ids: Collection[str]) -> None:
        self._in_turn(partial(self._stored.cancel, ids))
        if self.running and self.running.id in ids:
            self._is_cancelling = True
            self._runner.stop()

    def retry(self, ids: Collection[str]) -> None:
        again = [job for job in self.jobs if job.id in ids and _is_on_a_chip(job)]
        is_going = self.is_active or self.runs_elsewhere
        if not is_going or _ask("This", _Offer(again, {}, ""), "Run") is not Answer.CANCEL:
            self._in_turn(partial(self._stored.retry, ids))

    def remove(self, ids: Collection[str]) -> None:
        self._in_turn(partial(self._stored.remove, ids))

    def _announce_addition(self, _: object) -> None:
        advice = "" if self.is_active or self.runs_elsewhere else ". Start it under Queue"
        self._messages.say(f"Added to the queue, where {_count(len(self.pending))} to run{advice}")
        self.added.emit()

    def _offer_to_go_on(self, _: object) -> None:
        if self.pending and not (self.runs_elsewhere or self._runner.busy):
            text = f"In the queue, {_count(len(self.pending))} to run."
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
            self._in_turn(partial(self._stored.take, self._backend.choice), self._took)
        elif self._worked_off:
            self._in_turn(self._stored.file.release, lambda _: self._conclude())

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
                self._starter.start_queued(QueuedSpec(job), choice)
                self.changed.emit()
                return
        except InputError as error:
            refusal = error
        self._in_turn(partial(self._stored.settle, job, None, refusal))
        self._advance()

    def _halt_on_stop(self) -> None:
        if self._runner.state is State.STOPPING and self.is_active and not self._is_cancelling:
            self.hold()

    def _job_ended(self, last: Snapshot | None, error: BaseException | None) -> None:
        if job := self.running:
            run = last if isinstance(last, Run) else None
            unfinished: JobState = "cancelled" if self._is_cancelling else "interrupted"
            self.running, self._is_cancelling = None, False
            self._in_turn(partial(self._stored.settle, job, run, error, unfinished))
        self._advance()

    def _conclude(self) -> None:
        ended = [job for job in self.jobs if job.id in self._worked_off]
        self._worked_off = set()
        self.changed.emit()
        if ended:
            self._starter.adopt_shown_run()
        if failed := [job for job in ended if job.state == "failed"]:
            text = f"{len(failed)} of the queue's {len(ended)} jobs failed. {failed[0].note}"
            ids = [job.id for job in failed]

            def again() -> None:
                self.retry(ids)
                self.start()

            details = "\n".join(f"{job.name}: {job.note}" for job in failed)
            self._messages.show(Notice(text, {"Retry": again}, details))
        elif ended and not self.pending:
            self._messages.say("The queue is done")

    def _in_turn(self, work: Callable[[], T], then: Callable[[T], object] | None = None) -> None:
        """The file is used off the GUI thread, by one errand at a time and in their order."""

        def work_and_read() -> tuple[T, tuple[QueuedJob, ...]]:
            return work(), self._stored.file.read()

        def receive(found: tuple[T, tuple[QueuedJob, ...]]) -> None:
            if found[1] != self.jobs:
                self.jobs = found[1]
                self.changed.emit()
            try:
                if then:
                    then(found[0])
            finally:
                go_on()

        def fail(error: BaseException) -> None:
            if is_unreadable := str(error).startswith(str(self._stored.file.path)):
                self.jobs = ()
            if is_unreadable or not self.running:
                self._stored.file.release()
                self._worked_off, self._taken, self._is_taking = set(), None, False
                self.hold()
            afresh = partial(self._in_turn, self._stored.file.set_aside)
            self._messages.show(
                failure(error, "", {"Set It Aside": afresh} if is_unreadable else {})
            )
            go_on()

        def go_on() -> None:
            self._errands.popleft()
            if self._errands:
                self._errands[0]()

        self._errands.append(partial(self._tasks.run, work_and_read, receive, fail))
        if len(self._errands) == 1:
            self._errands[0]()


def cost_of(jobs: Collection[QueuedJob]) -> Cost:
    return Cost(*cost_left(jobs))


def _is_on_a_chip(job: QueuedJob) -> bool:
    return backend_entry(job.backend.name).real_chip


def _offer(jobs: list[QueuedJob], choice_for: Callable[[QueuedJob], BackendChoice]) -> _Offer:
    on_chip, cheaper, names = list(filter(_is_on_a_chip, jobs)), {}, set()
    for job in on_chip:
        spec, choice = SearchSpec(Experiment.parse(job.experiment)), choice_for(job)
        way = None if job.journal else cheaper_way(spec, choice, job.seconds)
        if way and isinstance(way.spec, SearchSpec):
            cheaper[job.id] = replace(planned_job(way.spec.experiment, choice), id=job.id)
            names.add(way.name)
    return _Offer(on_chip, cheaper, names.pop() if len(names) == 1 else "Cheaper searches")


def _ask(subject: str, offer: _Offer, verb: str) -> Answer:
    if (cost := cost_of(offer.jobs)).seconds <= LONG_SECONDS:
        return Answer.AS_PLANNED
    less = cost_of([offer.cheaper.get(job.id, job) for job in offer.jobs])
    return ask_for_chip_time(subject, cost, (offer.name, less) if offer.cheaper else None, verb)


def _count(jobs: int) -> str:
    return "1 job is" if jobs == 1 else f"{jobs} jobs are"
