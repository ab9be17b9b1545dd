"""Runs one job at a time in a worker thread, and asks before it holds a real chip for long."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from threading import Lock
from typing import Any, Generic, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication, QMessageBox

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import BackendError
from dendrotune.experiment import Experiment
from dendrotune.jobs.control import Control
from dendrotune.jobs.costs import LONG_SECONDS, Cheaper, Cost, cheaper_way, is_long_on_a_chip
from dendrotune.jobs.job import Job, S
from dendrotune.jobs.queue import cost_left, planned_job
from dendrotune.jobs.specs import JobSpec, SearchSpec
from dendrotune.registry import backend_entry
from dendrotune.results import BackendInfo, Run, Snapshot
from dendrotune.search.base import planned_measurements
from dendrotune.storage.queue import QueuedJob
from dendrotune_desktop.state.worker import Worker
from dendrotune_desktop.wording import counts_text, duration


class Answer(Enum):
    """What the user says to a job that would hold the chip for long."""

    CANCEL = auto()
    AS_PLANNED = auto()
    CHEAPER = auto()


class NeedsConsent(Exception):
    """Ends a job before it has connected, so that the user can be asked first."""

    def __init__(self, cost: Cost, cheaper: Cheaper | None) -> None:
        super().__init__()
        self.cost, self.cheaper = cost, cheaper


@dataclass(frozen=True)
class UnconfirmedSpec(JobSpec[S], Generic[S]):
    """Builds a job, and raises NeedsConsent if it would hold a real chip for long.

    This happens in the worker, since only the built job knows its cost, and building it may
    read a long journal.
    """

    spec: JobSpec[S]

    def build(self, choice: BackendChoice) -> Job[S]:
        if is_long_on_a_chip(job := self.spec.on(choice)):
            raise NeedsConsent(Cost.of(job), cheaper_way(self.spec, choice, job.seconds))
        return job


def ask_for_chip_time(
    subject: str, cost: Cost, cheaper: tuple[str, Cost] | None, verb: str = "Run"
) -> Answer:
    """Asks whether to spend that time. Enter takes the cheaper way, or cancels if there is none."""
    box = QMessageBox(QApplication.activeWindow())
    box.setWindowTitle("Chip Time")
    box.setIcon(QMessageBox.Icon.Question)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{subject} would hold the chip for about {duration(cost.seconds)}.")
    details = f"As planned: {counts_text(cost)}."
    roles = QMessageBox.ButtonRole
    default = box.addButton(QMessageBox.StandardButton.Cancel)
    box.setEscapeButton(default)
    planned = box.addButton(f"{verb} as planned ({duration(cost.seconds)})", roles.AcceptRole)
    answers: dict[object, Answer] = {planned: Answer.AS_PLANNED}
    if cheaper:
        name, less = cheaper
        details += f"\n{name}: {counts_text(less)}."
        default = box.addButton(f"{name} ({duration(less.seconds)})", roles.AcceptRole)
        answers[default] = Answer.CHEAPER
    box.setInformativeText(f"{details}\n\nYou can stop at any time, and keep what was measured.")
    box.setDefaultButton(default)
    box.exec()
    box.deleteLater()
    return answers.get(box.clickedButton(), Answer.CANCEL)


class ChipPlan(NamedTuple):
    """Jobs on a real chip, each with the cheaper job that could take its place."""

    jobs: list[QueuedJob]
    cheaper: dict[str, QueuedJob]
    name: str


def is_on_a_chip(job: QueuedJob) -> bool:
    return backend_entry(job.backend.name).real_chip


def chip_plan(jobs: list[QueuedJob], choice_for: Callable[[QueuedJob], BackendChoice]) -> ChipPlan:
    """Picks out the jobs on a real chip, and looks for a cheaper search for each."""
    on_chip = [job for job in jobs if is_on_a_chip(job)]
    cheaper: dict[str, QueuedJob] = {}
    names: set[str] = set()
    for job in on_chip:
        spec, choice = SearchSpec(Experiment.parse(job.experiment)), choice_for(job)
        way = None if job.journal else cheaper_way(spec, choice, job.seconds)
        if way and isinstance(way.spec, SearchSpec):
            cheaper[job.id] = replace(planned_job(way.spec.experiment, choice), id=job.id)
            names.add(way.name)
    return ChipPlan(on_chip, cheaper, names.pop() if len(names) == 1 else "Cheaper searches")


def confirm_plan(subject: str, plan: ChipPlan, verb: str) -> Answer:
    """Asks the user if the plan takes long. A short one goes ahead as planned."""
    if (cost := cost_left(plan.jobs)).seconds <= LONG_SECONDS:
        return Answer.AS_PLANNED
    less = cost_left([plan.cheaper.get(job.id, job) for job in plan.jobs])
    return ask_for_chip_time(subject, cost, (plan.name, less) if plan.cheaper else None, verb)


_FRAME_MS, _FRAME_MS_AT_FULL_SPEED = 60, 100
_POLL_SECONDS = 0.02
_PACED_STEPS = 30


class State(Enum):
    """The runner's state. The values are the words of the status bar."""

    IDLE = "Ready"
    STARTING = "Connecting"
    RUNNING = "Running"
    PAUSED = "Paused"
    STOPPING = "Stopping"
    FINISHED = "Finished"
    FAILED = "Failed"


class Runner(QObject):
    """Runs one job at a time on a worker, and shows its snapshots at the frame rate.

    Snapshots are cumulative, so a skipped frame loses no data.
    """

    state_changed = Signal()
    progressed = Signal(object)
    backend_failing = Signal(str)
    """The back end keeps failing, and the job waits for `proceed` or `stop`."""
    ended = Signal(object, object)
    """The last snapshot and the error; either may be None."""
    consent_needed = Signal(object)
    """A job did not begin, since it needs the user's consent."""
    _failure_in_worker = Signal(str)

    def __init__(self, parent: QObject, device: "Lock | None" = None) -> None:
        """Runners that share a `device` take turns."""
        super().__init__(parent)
        self.device = device or Lock()
        self._control = Control()
        self.state = State.IDLE
        self.choice = BackendChoice()
        """The back end of the latest job."""
        self.is_unattended = False
        """Whether a back end that keeps failing ends the job instead of pausing it."""
        self.pace_seconds = 0.0
        """The least time that a search of `_PACED_STEPS` takes, so that a person can watch it."""
        self._receive: Callable[[Any], None] = lambda _: None
        self._latest: Snapshot | None = None
        self._shown: Snapshot | None = None
        self._frames = QTimer(self, singleShot=True)
        self._frames.timeout.connect(self._show)
        self._failure_in_worker.connect(self._pause_after_failure)

    @property
    def busy(self) -> bool:
        return self.state not in (State.IDLE, State.FINISHED, State.FAILED)

    @property
    def reached(self) -> BackendInfo | None:
        """The back end of the latest job, once that has connected."""
        return self._latest.backend if self._latest else None

    def start(self, spec: JobSpec[S], choice: BackendChoice, receive: Callable[[S], None]) -> None:
        """Builds and runs a job in the worker. `receive` is called in this thread."""
        if self.busy:
            return
        self._control = Control(self._on_repeated_failure)
        self.choice = choice
        self._receive = receive
        self._latest = self._shown = None
        self._enter(State.STARTING)
        Worker(
            self, lambda: self._paced(self._run_with_device(spec, choice)), self._store, self._end
        ).start()

    def pause(self) -> None:
        if self.state in (State.STARTING, State.RUNNING):
            self._control.pause()
            self._enter(State.PAUSED)

    def proceed(self) -> None:
        if self.state is State.PAUSED:
            self._control.proceed()
            self._enter(State.RUNNING)

    def stop(self) -> None:
        if self.busy:
            self._control.stop()
            self._enter(State.STOPPING)

    def _run_with_device(self, spec: JobSpec[S], choice: BackendChoice) -> Iterator[S]:
        """Runs the job once the device is free. One that is stopped before never connects."""
        while not self.device.acquire(timeout=_POLL_SECONDS):
            if self._control.stopping.is_set():
                return
        try:
            yield from spec.on(choice).snapshots(self._control)
        finally:
            self.device.release()

    def _paced(self, snapshots: Iterator[S]) -> Iterator[S]:
        """Yields the job's snapshots, and waits between those of a search to keep the pace."""
        spent: int | None = None
        since = time.monotonic()
        for snapshot in snapshots:
            yield snapshot
            if isinstance(snapshot, Run) and snapshot.measurements != spent:
                planned = planned_measurements(snapshot.experiment.search)
                share = 0 if spent is None else (snapshot.measurements - spent) / planned
                due = since + min(share, 1 / _PACED_STEPS) * self.pace_seconds
                self._control.stopping.wait(max(0, due - time.monotonic()))
                spent = snapshot.measurements
                since = time.monotonic()

    def _store(self, snapshot: Snapshot) -> None:
        self._latest = snapshot
        if self.state is State.STARTING:
            self._enter(State.RUNNING)
        if not self._frames.isActive():
            self._frames.start(_FRAME_MS if self.pace_seconds else _FRAME_MS_AT_FULL_SPEED)

    def _show(self) -> None:
        if self._latest is not None and self._latest is not self._shown:
            self._shown = self._latest
            self._receive(self._latest)
            self.progressed.emit(self._latest.progress)

    def _on_repeated_failure(self, message: str) -> None:
        if self.is_unattended:
            raise BackendError(message)
        self._failure_in_worker.emit(message)

    def _pause_after_failure(self, message: str) -> None:
        if self.state is not State.STOPPING:
            self._enter(State.PAUSED)
            self.backend_failing.emit(message)

    def _end(self, error: BaseException | None) -> None:
        self._frames.stop()
        self._show()
        if isinstance(error, NeedsConsent):
            is_wanted = self.state is not State.STOPPING
            self._enter(State.IDLE)
            if is_wanted:
                self.consent_needed.emit(error)
            if not self.busy:
                self.ended.emit(None, None)
        else:
            self._enter(State.FAILED if error else State.FINISHED)
            self.ended.emit(self._latest, error)

    def _enter(self, state: State) -> None:
        self.state = state
        self.state_changed.emit()
