"""The life cycle that every job shares: open, work, and close whatever happened."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.base import Backend, BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.errors import BackendError, DendrotuneError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.files.journal.records import Phase
from dendrotune.observe.objective import target_from_repeats
from dendrotune.results import Progress, Snapshot, Status
from dendrotune.runs.control import Control
from dendrotune.runs.meter import Batch, Meter

S = TypeVar("S", bound=Snapshot)
Source = BackendChoice | Backend


@contextmanager
def single_attempt(what: str) -> Iterator[None]:
    """For a call of the back end that no meter tries again: its failure ends the job."""
    try:
        yield
    except (DendrotuneError, Stopped):
        raise
    except Exception as error:
        raise BackendError(f"the {what} failed: {error}") from error


class Job(ABC, Generic[S]):
    """The constructor refuses bad input and spends nothing; `snapshots` does the work, once."""

    state: S
    meter: Meter

    def __init__(self, experiment: Experiment, backend: Source) -> None:
        self.experiment = experiment.seeded()
        self.backend = (
            backend if isinstance(backend, Backend) else create_backend(self.experiment, backend)
        )
        self.control = Control()

    @property
    @abstractmethod
    def planned(self) -> int:
        """The measurements that it expects to take."""

    @property
    def seconds(self) -> float:
        """The expected time of those measurements."""
        return self.planned * self.backend.seconds(len(self.experiment.inputs))

    def snapshots(self, control: Control | None = None) -> Generator[S, None, None]:
        """The last snapshot has the final status, also when an error follows it."""
        self.control = control or self.control
        self.meter = Meter(
            self.backend, self.experiment.search.seed or 0, self.control, self.planned
        )
        with ExitStack() as held:
            try:
                self.state = self._open(held)
            except Stopped:
                return
            status: Status = "stopped"
            try:
                yield self._snapshot("Starting")
                with suppress(Stopped):
                    for activity in self._work():
                        yield self._snapshot(activity)
                    status = "finished"
                self._conclude(status)
            except BaseException as error:
                with suppress(Exception):
                    self._conclude("failed" if isinstance(error, Exception) else "stopped")
                if isinstance(error, Exception):
                    yield self.state
                raise
        yield self.state

    def result(self) -> S:
        if not deque(self.snapshots(), maxlen=1):
            raise DendrotuneError("stopped before the back end was ready")
        return self.state

    def _open(self, held: ExitStack) -> S:
        held.callback(self.backend.close)
        self.backend.open(self.control.stopping)
        return self._first_state()

    @abstractmethod
    def _first_state(self) -> S: ...

    @abstractmethod
    def _work(self) -> Iterator[str]:
        """Updates `state`, and yields what it is doing whenever there is news."""

    def _update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def _snapshot(self, activity: str) -> S:
        self._update(progress=self.meter.progress(activity), failures=self.meter.failures)
        return self.state

    def _conclude(self, status: Status) -> None:
        done = self.meter.done
        total = done if status == "finished" else max(done, self.meter.planned)
        progress = Progress(status.capitalize(), done, total)
        self._update(status=status, progress=progress, failures=self.meter.failures)

    def _repeats(
        self,
        phase: Phase,
        step: int,
        settings: Ints,
        repeats: int,
        inputs: Sequence[int],
        spikes: int | None = None,
    ) -> Batch:
        rows = np.tile(settings, (repeats, 1))
        return Batch(phase, step, rows, inputs, spikes or self.experiment.protocol.spikes)

    @property
    def _target_repeats(self) -> int:
        target = self.experiment.target
        return target.repeats if target.needs_measuring else 0

    def _measure_target(self, inputs: Sequence[int]) -> Iterator[str]:
        """Replaces a reference in `experiment` with what is measured there."""
        experiment, target = self.experiment, self.experiment.target
        if not target.needs_measuring:
            return
        settings = experiment.neuron.tree.settings(target.reference_dacs)
        batch = self._repeats("target", 0, settings, target.repeats, inputs)
        for _ in self.meter.fill(batch):
            yield "Measuring the target"
        if not batch.good.any():
            raise self.meter.failure("every measurement of the reference failed")
        self._revise(
            experiment.edited(
                target_from_repeats(experiment, batch.amplitudes[batch.good], inputs)
                | {
                    "target.reference": target.reference_dacs,
                    "target.measured_on": self.backend.info.label,
                }
            )
        )

    def _revise(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._update(experiment=experiment)
