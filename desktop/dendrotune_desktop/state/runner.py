"""Runs the window's jobs in a worker thread. The runner's state enables every action."""

import time
from collections.abc import Callable, Iterator
from enum import Enum
from threading import Lock
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import BackendError
from dendrotune.jobs.control import Control
from dendrotune.jobs.job import S
from dendrotune.jobs.specs import JobSpec
from dendrotune.results import BackendInfo, Run, Snapshot
from dendrotune.search.base import planned_measurements
from dendrotune_desktop.state.consent import NeedsConsent
from dendrotune_desktop.state.worker import Worker

_FRAME_MS, _FRAME_MS_AT_FULL_SPEED = 60, 100
_POLL_SECONDS = 0.02


class State(Enum):
    """Where the runner stands. The values are the words of the status bar."""

    IDLE = "Ready"
    STARTING = "Connecting"
    RUNNING = "Running"
    PAUSED = "Paused"
    STOPPING = "Stopping"
    FINISHED = "Finished"
    FAILED = "Failed"


class Runner(QObject):
    """Runs one job at a time on a worker, and shows its snapshots at the frame rate.

    Each snapshot holds all before it, so frames can be skipped and no data is.
    """

    state_changed = Signal()
    progressed = Signal(object)
    troubled = Signal(str)
    """The back end keeps failing, and the job waits for `proceed` or `stop`."""
    ended = Signal(object, object)
    """The last snapshot and the error; either may be None."""
    withheld = Signal(object)
    """A job did not begin, since it needs the user's consent."""
    _trouble_in_worker = Signal(str)

    def __init__(self, parent: QObject, device: "Lock | None" = None) -> None:
        """Runners that share a `device` take turns."""
        super().__init__(parent)
        self.device = device or Lock()
        self._control = Control()
        self.state = State.IDLE
        self.choice = BackendChoice()
        """Of the latest job."""
        self.is_unattended = False
        """Then a back end that keeps failing ends the job, instead of pausing it."""
        self.pace_seconds = 0.0
        """The least time that a search takes, so that a person can watch it."""
        self._receive: Callable[[Any], None] = lambda _: None
        self._latest: Snapshot | None = None
        self._shown: Snapshot | None = None
        self._frames = QTimer(self, singleShot=True)
        self._frames.timeout.connect(self._show)
        self._trouble_in_worker.connect(self._pause_for_trouble)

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
        self._control = Control(self._meet_trouble)
        self.choice = choice
        self._receive = receive
        self._latest = self._shown = None
        self._enter(State.STARTING)
        Worker(
            self, lambda: self._paced(self._in_turn(spec, choice)), self._store, self._end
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

    def _in_turn(self, spec: JobSpec[S], choice: BackendChoice) -> Iterator[S]:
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
                due = since + share * self.pace_seconds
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

    def _meet_trouble(self, message: str) -> None:
        if self.is_unattended:
            raise BackendError(message)
        self._trouble_in_worker.emit(message)

    def _pause_for_trouble(self, message: str) -> None:
        if self.state is not State.STOPPING:
            self._enter(State.PAUSED)
            self.troubled.emit(message)

    def _end(self, error: BaseException | None) -> None:
        self._frames.stop()
        self._show()
        if isinstance(error, NeedsConsent):
            is_wanted = self.state is not State.STOPPING
            self._enter(State.IDLE)
            if is_wanted:
                self.withheld.emit(error)
            if not self.busy:
                self.ended.emit(None, None)
        else:
            self._enter(State.FAILED if error else State.FINISHED)
            self.ended.emit(self._latest, error)

    def _enter(self, state: State) -> None:
        self.state = state
        self.state_changed.emit()
