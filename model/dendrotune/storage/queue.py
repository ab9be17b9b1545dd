"""The file of a queue, which several processes may change and one at a time may work off."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.disk import (
    decode_versioned,
    held,
    json_document,
    reading,
    write_whole,
    writing,
)
from dendrotune.storage.journal.writer import runs_folder

FORMAT, VERSION = "dendrotune-queue", 2
JobState = Literal["waiting", "running", "interrupted", "finished", "failed", "cancelled"]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class UnreadableQueue(InputError):
    """The file holds no queue that this version can read. It may be set aside."""


class Place(msgspec.Struct, frozen=True):
    """Where a job measures. How that is reached, such as a launcher, is never stored."""

    name: str
    chip: int = 0
    first_circuit: int = 0
    calibration: str = ""
    chip_model: str = ""
    day: int = 0


class QueuedJob(msgspec.Struct, frozen=True, kw_only=True):
    """A search that is in the queue, with its expected cost and how far it has come."""

    id: str
    name: str
    strategy: str
    backend: Place
    measurements: _Count
    hardware_runs: _Count
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e12)]
    """Like the two counts, as expected of the whole job."""
    most_hardware_runs: _Count = 0
    """Its limit, where it measures as needed. Version 1 has none."""
    done: _Count = 0
    """The measurements that it had taken when it last ended."""
    state: JobState = "waiting"
    note: str = ""
    """The verdict, or why it failed."""
    journal: str | None = None
    experiment: dict[str, Any]

    def is_same_search(self, other: "QueuedJob") -> bool:
        """Whether both ask for the same search, whichever version of the format holds it."""
        if (self.name, self.backend) != (other.name, other.backend):
            return False
        return Experiment.parse(self.experiment) == Experiment.parse(other.experiment)

    @property
    def is_pending(self) -> bool:
        return self.state in ("waiting", "interrupted")

    @property
    def share_left(self) -> float:
        return max(0, 1 - self.done / max(1, self.measurements))


Jobs = tuple[QueuedJob, ...]


class _StoredQueue(msgspec.Struct):
    format: Literal["dendrotune-queue"]
    jobs: Jobs


def usual_queue_path() -> Path:
    return runs_folder().with_name("queue") / "queue.json"


def _decoded(content: bytes) -> Jobs:
    damaged = "not a queue, or a damaged one"
    try:
        return decode_versioned(content, _StoredQueue, VERSION, damaged).jobs
    except InputError as error:
        raise UnreadableQueue(str(error)) from None


class QueueFile:
    """Reads and changes a stored queue under a lock, and claims it for running."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._claim: ExitStack | None = None

    def read(self) -> Jobs:
        if not self.path.exists():
            return ()
        with self._locked():
            return self._read()

    def change(self, change: Callable[[Jobs], Jobs]) -> Jobs:
        """Applies `change` to what the file holds now, so no other process's change is lost."""
        with self._locked():
            before = self._read()
            jobs = change(before)
            if jobs != before:
                self._write(jobs)
            return jobs

    def claim(self) -> None:
        """Makes this the one process that runs the jobs, until `release` or its death."""
        if self._claim:
            return
        with self._locked():
            jobs = self._read()
            if (claim := self._try_claim()) is None:
                raise InputError("another window or command is running this queue")
            self._claim = claim
            # From now on, a job that a dead process left behind would read as running.
            self._write(jobs)

    def release(self) -> None:
        if claim := self._claim:
            self._claim = None
            claim.close()

    def set_aside(self) -> Path:
        """Moves a file that cannot be read to a free name, so that the queue begins afresh."""
        with self._locked():
            names = (self.path.with_suffix(f".{k}.unreadable") for k in itertools.count(1))
            return self.path.rename(next(name for name in names if not name.exists()))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with held(self._lock_file("changing")):
                yield

    def _lock_file(self, purpose: str) -> Path:
        path = self.path.with_name(f".{self.path.stem}.{purpose}")
        path.touch()
        return path

    def _try_claim(self) -> ExitStack | None:
        claim = ExitStack()
        try:
            claim.enter_context(held(self._lock_file("running"), wait=False))
        except InputError:
            return None
        return claim

    def _write(self, jobs: Jobs) -> None:
        whole = {"format": FORMAT, "version": VERSION, "jobs": list(jobs)}
        write_whole(self.path, json_document(whole))

    def _read(self) -> Jobs:
        """The stored jobs. One that nobody is running any more reads as interrupted."""
        if not self.path.exists():
            return ()
        with reading(self.path):
            jobs = _decoded(self.path.read_bytes())
        if self._is_claimed():
            return jobs
        return tuple(replace(x, state="interrupted") if x.state == "running" else x for x in jobs)

    def _is_claimed(self) -> bool:
        if self._claim:
            return True
        trial = self._try_claim()
        if trial:
            trial.close()
        return trial is None
