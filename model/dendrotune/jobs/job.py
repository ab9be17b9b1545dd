"""The life cycle that every job shares: open, work, and close whatever happened."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from dendrotune.arguments import checked
from dendrotune.backends.base import Backend, BackendChoice, Request
from dendrotune.backends.select import create_backend
from dendrotune.errors import BackendError, DendrotuneError, InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Reference
from dendrotune.hardware.placement import Placement
from dendrotune.jobs.control import Control
from dendrotune.jobs.measuring.acquisition import Acquisition
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.jobs.measuring.epsp_check import EpspCheck
from dendrotune.jobs.measuring.firing import usual_protocols
from dendrotune.jobs.measuring.readout import ReadoutMeasurement, has_unknown_gains
from dendrotune.jobs.suiting import within_limits
from dendrotune.objectives.goal import check_length_is_defined, target_from_repeats
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import TRACE
from dendrotune.protocols import Protocol
from dendrotune.results import BackendInfo, Progress, Snapshot, Status
from dendrotune.search.base import PAPER_REPEATS

S = TypeVar("S", bound=Snapshot)
BackendSource = BackendChoice | Backend
"""A back end that is not yet open, or the choice from which a job makes one."""
_TRACED_REPEATS = 32
"""So many repeats of a reference have traces, if those are only shown beside the solution's."""


@contextmanager
def single_attempt(what: str) -> Iterator[None]:
    """Turns the failure of a call that is not tried again into an error that ends the job."""
    try:
        yield
    except (DendrotuneError, Stopped):
        raise
    except Exception as error:
        raise BackendError(f"the {what} failed: {error}") from error


def check_is_passive(experiment: Experiment, why: str = "") -> None:
    """Refuses a neuron that fires. By default, the cause is that the job measures single EPSPs."""
    why = why or (
        "this job measures single EPSPs, which only a passive neuron is tuned for. "
        "To see how a solution responds, stimulate it"
    )
    if experiment.target.aim.fires:
        raise InputError(f"the neuron fires, but {why}")


class Job(ABC, Generic[S]):
    """Work on a back end, which yields snapshots of its state.

    The constructor refuses bad input and spends nothing; `snapshots` does the work, once.
    """

    state: S
    acquisition: Acquisition
    found_on: BackendInfo | None = None
    """Where the DAC values that it measures were found, if they are a solution's."""
    adjustment = ""
    """Tells the user how the experiment was suited to the back end."""

    def __init__(self, experiment: Experiment, backend: BackendSource) -> None:
        self.experiment = experiment.seeded()
        self.backend = (
            backend if isinstance(backend, Backend) else create_backend(self.experiment, backend)
        )
        self.experiment = within_limits(self.experiment, self.backend).with_fixed_scale()
        self.control = Control()

    def _keep_placement(self, then: BackendInfo, placement: Placement | None) -> None:
        """Gives the back end a result's wiring, unless the user has asked for other circuits."""
        self.backend.reproduce(then)
        own, is_same = self.backend.placement, then.name == self.backend.choice.name
        if placement and own and is_same and own.circuits[0] == placement.circuits[0]:
            placement.check(self.experiment.neuron.space)
            self.backend.place(placement)

    def _adopt_solution(self, solution: Snapshot | None) -> None:
        """Takes the modes and circuits of the result whose DAC values it is to measure."""
        if solution:
            self.found_on = solution.backend
            if solution.experiment.neuron.space.has_rows_of(self.experiment.neuron.space):
                found = solution.experiment
                self.experiment = self.experiment.with_modes(found.neuron.modes)
                self.experiment = self.experiment.with_readout(found.target.readout)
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
        return sum(count * self.backend.seconds_of(x) for count, x in self.planned_requests)

    @property
    def planned_hardware_runs(self) -> int:
        """What those measurements take on the chip, or would take there."""
        return sum(count * self.backend.hardware_runs(x) for count, x in self.planned_requests)

    @property
    def planned_requests(self) -> list[tuple[int, Request]]:
        """How many measurements of each sort. Of a neuron that fires, most jobs seek a verdict."""
        if not self.experiment.target.aim.fires:
            return [(self.planned, self._usual_request)]
        return [(1, self._playing(x)) for x in usual_protocols(self.experiment, self.planned)]

    def _playing(self, *protocols: Protocol) -> Request:
        return replace(Request.of(self.experiment.neuron.space.untuned, ()), protocols=protocols)

    @property
    def _usual_request(self) -> Request:
        """A request like those that it will make, for estimates of cost and noise."""
        neuron, spikes = self.experiment.neuron, self.experiment.protocol.spikes
        if not self.inputs:
            return self._playing(*Objective(self.experiment).protocols)
        request = Request.of(neuron.space.untuned, self.inputs, spikes)
        return replace(request, unbiased=self.experiment.target.basis.from_outside)

    @checked
    def snapshots(self, control: Control | None = None) -> Generator[S, None, None]:
        """Runs the job. The last snapshot has the final status, also when an error follows it."""
        self.control = control or self.control
        self.acquisition = Acquisition(
            self.backend, self.experiment.search.seed or 0, self.control, self.planned
        )
        self._epsp_check = EpspCheck(self.acquisition, self.experiment.neuron)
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
        """Runs the job to its end, and returns the last snapshot."""
        if not deque(self.snapshots(), maxlen=1):
            raise DendrotuneError("stopped before the back end was ready")
        return self.state

    def _open(self, held: ExitStack) -> S:
        """Connects, and returns the first state. What enters `held` is closed in the end."""
        held.callback(self.backend.close)
        self.backend.set_modes(self.experiment.neuron.modes)
        self.backend.open(self.control.stopping)
        # Only now, since a rig declares its features once it is loaded.
        if lacking := sorted(set(self._needed_features) - set(self.backend.features)):
            raise InputError(
                f"this back end does not measure the {' or the '.join(lacking)} of an EPSP",
                "target.objective",
            )
        if self.found_on:
            _check_same_chip(self.found_on, self.backend.info)
        readout = self.experiment.target.readout
        if readout and readout.measured_on != self.backend.info.origin:
            self.experiment = self.experiment.with_readout(None)
        first = self._first_state()
        return replace(first, found_on=self.found_on, placement=self.backend.placement)

    @property
    def _needed_features(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def _first_state(self) -> S: ...

    @abstractmethod
    def _work(self) -> Iterator[str]:
        """Updates `state`, and yields what it is doing whenever there is news."""

    @property
    def _name(self) -> str:
        """Names this job among those that a chip model has learnt from."""
        return f"{self.state.started:%Y%m%d-%H%M%S-%f}"

    def _update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def _snapshot(self, activity: str) -> S:
        self._report(self.acquisition.progress(activity), latest=self.acquisition.latest)
        return self.state

    def _conclude(self, status: Status) -> None:
        done = self.acquisition.done
        total = done if status == "finished" else max(done, self.acquisition.planned)
        self._report(Progress(status.capitalize(), done, total), status=status, latest=None)

    def _report(self, progress: Progress, **changes: Any) -> None:
        spent = {
            "failures": self.acquisition.failures,
            "hardware_runs": self.acquisition.hardware_runs,
        }
        self._update(progress=progress, **spent, **changes)

    def _fill_checked(
        self, batch: Batch, budget: float = math.inf, settled: bool = False
    ) -> Iterator[None]:
        """As `Acquisition.fill`, but it ends the job if the neuron shows no EPSP."""
        for _ in self.acquisition.fill(batch, budget, settled):
            self._epsp_check.watch(batch)
            yield
        self._epsp_check.watch(batch)

    @property
    def target_repeats(self) -> int:
        """How often it must measure the target's reference, which is 0 if the target is known."""
        target = self.experiment.target
        if not target.needs_measuring:
            return 0
        return target.repeats or min(
            self._useful_repeats, self.experiment.most_repeats(len(self.inputs))
        )

    @property
    def _useful_repeats(self) -> int:
        """The repeats of a reference for which none are stated."""
        return PAPER_REPEATS

    def _measure_target(self, inputs: Sequence[int]) -> Iterator[str]:
        """Replaces a reference in `experiment` with what is measured there."""
        experiment, target, repeats = self.experiment, self.experiment.target, self.target_repeats
        if not isinstance(reference := target.basis, Reference) or reference.measured:
            return
        settings = experiment.neuron.space.settings(reference.settings)
        readout = Readout.of(experiment, inputs)
        traced = repeats if TRACE in readout.features else min(repeats, _TRACED_REPEATS)
        first = Batch.repeating("target", 0, settings, traced, readout._replace(extras=(TRACE,)))
        rest = Batch.repeating("target", 0, settings, repeats - traced, readout, traced)
        for batch in (first, rest):
            for _ in self._fill_checked(batch):
                yield "Measuring the target"
        amplitudes = np.concatenate([each.amplitudes[each.good] for each in (first, rest)])
        if not len(amplitudes):
            raise self.acquisition.failure("every measurement of the reference failed")
        traces = first.observed.rows(first.good).features.get(TRACE) if first.good.any() else None
        measured = target_from_repeats(experiment, amplitudes, inputs, traces)
        provenance = {
            "target.reference": reference.settings,
            "target.repeats": repeats,
            "target.measured_on": self.backend.info.origin,
        }
        self._revise(experiment.edited(measured | provenance))
        check_length_is_defined(self.experiment)

    def _measure_readout(self, judge: Experiment | None = None) -> Iterator[str]:
        """Gives `experiment` the read-out's gains, if it has none and `judge` or it needs them."""
        experiment = self.experiment
        if has_unknown_gains(judge or experiment, self.backend) and not experiment.target.readout:
            measurement = ReadoutMeasurement(experiment, self.backend, self.acquisition)
            yield from measurement.take()
            self._revise(experiment.with_readout(measurement.gains))

    def _revise(self, experiment: Experiment) -> None:
        """Adopts a changed experiment in such a way that a resumed job finds it too."""
        self._adopt(experiment)

    def _adopt(self, experiment: Experiment) -> None:
        """Goes on with this experiment and its modes."""
        self.experiment = experiment
        self.backend.set_modes(experiment.neuron.modes)
        self._update(experiment=experiment)


def _check_same_chip(then: BackendInfo, now: BackendInfo) -> None:
    """Refuses to measure a solution with its own calibration on a chip that this is not for."""
    if now.calibration and now.calibration == then.calibration and now.chip != then.chip:
        raise InputError(
            f"the solution was found on {then.label}, but the launcher reached {now.label}. "
            "To measure it there, add --calibration nightly"
        )
