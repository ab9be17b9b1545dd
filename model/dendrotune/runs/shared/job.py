"""What the jobs on several neurons have in common."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any, TypeVar

from dendrotune import limits
from dendrotune.backends.base import Backend
from dendrotune.chip.allocation import Layout, allocate
from dendrotune.chip.placement import Placement
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.results import Progress, SharedResult
from dendrotune.runs.job import BackendSource, Job
from dendrotune.runs.keeper import ModelKeeper, ModelSource
from dendrotune.runs.shared.chip import SharedChip
from dendrotune.runs.shared.seat import Seat

T = TypeVar("T", bound=SharedResult)


def layout_of(backend: Backend) -> Layout:
    def layout(first_circuit: int) -> Placement:
        placement = backend.layout(first_circuit)
        assert placement is not None
        return placement

    return layout


def places(backend: Backend, copies: int, bad: Collection[int]) -> list[Placement | None]:
    if not 1 <= copies <= limits.COPIES:
        raise InputError(f"must be from 1 to {limits.COPIES}, not {copies}", "copies")
    if copies > 1 and not backend.host:
        raise InputError(f"must be 1: the back end {backend.choice.name} has one neuron", "copies")
    own = backend.placement
    if own is None or (copies == 1 and set(bad).isdisjoint(own.circuits)):
        return [own] * copies
    return [*allocate(layout_of(backend), copies, own.circuits[0], bad)]


class SharedJob(Job[T]):
    """Its own back end is the first neuron's seat."""

    def __init__(
        self, experiment: Experiment, backend: BackendSource, chip_model: ModelSource
    ) -> None:
        super().__init__(experiment, backend)
        source = self.backend.choice.chip_model if chip_model is None else chip_model
        self.keeper = ModelKeeper(source or self._usual_model)

    _usual_model = ""
    _steps_and_repeats: tuple[int, int]
    """The measurements and validations that it expects of each neuron."""

    def _share(self, placements: list[Placement | None]) -> None:
        self.chip = SharedChip(self.backend, placements)
        self.seats = [Seat(self.chip, number) for number in range(len(placements))]
        self.backend = self.seats[0]

    @property
    def planned(self) -> int:
        return self.target_repeats + len(self.seats) * sum(self._steps_and_repeats)

    @property
    def seconds(self) -> float:
        first = self.chip.copies[0]
        if first.vectorised:
            return self.planned * first.seconds(len(self.inputs))
        return self._expected[1]

    @property
    def planned_hardware_runs(self) -> int:
        return self._expected[0]

    @property
    def _expected(self) -> tuple[int, float]:
        first, request = self.chip.copies[0], self._usual_request
        count, seconds = self.chip.expected(request, *self._steps_and_repeats)
        count += self.target_repeats * first.hardware_runs(request)
        return count, seconds + self.target_repeats * first.seconds(len(self.inputs))

    def _open(self, held: ExitStack) -> T:
        held.callback(self.chip.close)
        self.chip.open(self.control)
        self.kept = self.keeper.open(self.chip.copies[0].info)
        return super()._open(held)

    def _common_state(self) -> dict[str, Any]:
        return {
            "experiment": self.experiment,
            "backend": self.backend.info,
            "placements": tuple(seat.placement for seat in self.seats),
            "faults": self.kept.faults,
            "chip_model": self.keeper.path,
        }

    def _report(self, progress: Progress, **changes: Any) -> None:
        chip = self.chip
        spent = {"hardware_runs": chip.hardware_runs, "chip_seconds": round(chip.seconds, 1)}
        gain = chip.conversion.gain if chip.conversion else None
        self._update(progress=progress, cadc_gain=gain, **spent, **changes)
