"""The life cycle that every job shares: open, work, and close whatever happened."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

from dendrotune.arguments import checked
from dendrotune.backends.base import Backend, BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.chip.placement import Placement
from dendrotune.errors import BackendError, DendrotuneError, InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Reference
from dendrotune.observe.goal import check_length_is_defined, target_from_repeats
from dendrotune.results import BackendInfo, Progress, Snapshot, Status
from dendrotune.runs.batch import Batch, Readout
from dendrotune.runs.control import Control
from dendrotune.runs.listener import Listener
from dendrotune.runs.meter import Meter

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
    found_on: BackendInfo | None = None
    """Where the DAC values that it measures were found, if they are a solution's."""

    def __init__(self, experiment: Experiment, backend: Source) -> None:
        self.experiment = experiment.seeded()
        self.backend = (
            backend if isinstance(backend, Backend) else create_backend(self.experiment, backend)
        )
        self.control = Control()

    def _keep_placement(self, then: BackendInfo, placement: Placement | None) -> None:
        """A stored result keeps its own wiring, unless the user has asked for other circuits."""
        own, is_same = self.backend.placement, then.name == self.backend.choice.name
        if placement and own and is_same and own.circuits[0] == placement.circuits[0]:
            placement.check(self.experiment.neuron.space)
            self.backend.place(placement)

    def _measures(self, solution: Snapshot | None) -> None:
        if solution:
            self.found_on = solution.backend
            self._keep_placement(solution.backend, solution.placement)

    @property
    @abstractmethod
    def planned(self) -> int:
        """The measurements that it expects to take."""

    @property
    def inputs(self) -> Sequence[int]:
        return self.experiment.inputs

    @property
    def seconds(self) -> float:
        """The expected time of those measurements."""
        return self.planned * self.backend.seconds(len(self.inputs))

    @checked
    def snapshots(self, control: Control | None = None) -> Generator[S, None, None]:
        """The last snapshot has the final status, also when an error follows it."""
        self.control = control or self.control
        self.meter = Meter(
            self.backend, self.experiment.search.seed or 0, self.control, self.planned
        )
        self._listener = Listener(self.meter, self.experiment.neuron)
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
        then, now = self.found_on, self.backend.info
        if (
            then
            and now.calibration
            and now.calibration == then.calibration
            and now.chip != then.chip
        ):
            raise InputError(
                f"the solution was found on {then.label}, but the launcher reached {now.label}. "
                "To measure it there, add --calibration nightly"
            )
        return replace(self._first_state(), found_on=then, placement=self.backend.placement)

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

    def _fill_listening(
        self, batch: Batch, budget: float = math.inf, settled: bool = False
    ) -> Iterator[None]:
        """As `Meter.fill`, for work that is pointless without an EPSP."""
        for _ in self.meter.fill(batch, budget, settled):
            self._listener.listen(batch)
            yield
        self._listener.listen(batch)

    @property
    def _target_repeats(self) -> int:
        target = self.experiment.target
        return target.repeats if target.needs_measuring else 0

    def _measure_target(self, inputs: Sequence[int]) -> Iterator[str]:
        """Replaces a reference in `experiment` with what is measured there."""
        experiment, target = self.experiment, self.experiment.target
        if not isinstance(reference := target.basis, Reference) or reference.measured:
            return
        settings = experiment.neuron.space.settings(reference.settings)
        readout = Readout.of(experiment, inputs)
        batch = Batch.repeating("target", 0, settings, target.repeats, readout)
        for _ in self._fill_listening(batch):
            yield "Measuring the target"
        if not batch.good.any():
            raise self.meter.failure("every measurement of the reference failed")
        self._revise(
            experiment.edited(
                target_from_repeats(experiment, batch.amplitudes[batch.good], inputs)
                | {
                    "target.reference": reference.settings,
                    "target.measured_on": self.backend.info.origin,
                }
            )
        )
        check_length_is_defined(self.experiment)

    def _revise(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._update(experiment=experiment)
