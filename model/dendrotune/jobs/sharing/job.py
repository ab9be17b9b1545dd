"""What the jobs on several neurons have in common."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any, TypeVar

from dendrotune import limits
from dendrotune.backends.base import Backend
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.hardware.placement import Layout, Placement, allocate, free_places
from dendrotune.jobs.job import BackendSource, Job
from dendrotune.jobs.sharing.chip import CopyBackend, SharedChip, Workload
from dendrotune.jobs.tuning.keeper import ModelKeeper, ModelSource, model_source
from dendrotune.results import Progress, SharedResult

T = TypeVar("T", bound=SharedResult)


def layout_of(backend: Backend) -> Layout:
    """The layout of a back end that is known to have circuits."""

    def layout(first_circuit: int) -> Placement:
        placement = backend.layout(first_circuit)
        assert placement is not None
        return placement

    return layout


def room_for_copies(backend: Backend, bad: Collection[int]) -> tuple[int, int]:
    """How many copies fit on the chip, and how many of them on working circuits."""
    if not (backend.host and backend.placement):
        most = limits.COPIES if backend.host else 1
        return most, most
    places = free_places(layout_of(backend), backend.placement.circuits[0], ())
    return len(places), sum(set(each.circuits).isdisjoint(bad) for each in places)


def placements_for(backend: Backend, copies: int, bad: Collection[int]) -> list[Placement | None]:
    """Where so many copies lie. A single one stays on its own circuits unless one is bad."""
    if not 1 <= copies <= limits.COPIES:
        raise InputError(f"must be from 1 to {limits.COPIES}, not {copies}", "copies")
    if copies > 1 and not backend.host:
        raise InputError(f"must be 1: the back end {backend.choice.name} has one neuron", "copies")
    own = backend.placement
    if own is None or (copies == 1 and set(bad).isdisjoint(own.circuits)):
        return [own] * copies
    return [*allocate(layout_of(backend), copies, own.circuits[0], bad)]


class SharedJob(Job[T]):
    """A job on copies of one neuron that share a chip. Its back end is that of the first copy."""

    _usual_model = ""
    """The chip model that it uses if none is named."""
    _workload: Workload

    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        chip_model: ModelSource,
        adds: bool = True,
    ) -> None:
        super().__init__(experiment, backend)
        self.keeper = ModelKeeper(model_source(chip_model, self.backend) or self._usual_model, adds)

    def _share(self, placements: list[Placement | None]) -> None:
        self.chip = SharedChip(self.backend, placements)
        self.backends = [CopyBackend(self.chip, number) for number in range(len(placements))]
        self.backend = self.backends[0]

    @property
    def planned(self) -> int:
        return self.target_repeats + len(self.backends) * (
            self._workload.steps + self._workload.validations
        )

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
        count, seconds = self.chip.expected(request, self._workload)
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
            "placements": tuple(backend.placement for backend in self.backends),
            "faults": self.kept.faults,
            "chip_model": self.keeper.path,
        }

    def _report(self, progress: Progress, **changes: Any) -> None:
        chip = self.chip
        spent = {"hardware_runs": chip.hardware_runs, "chip_seconds": round(chip.seconds, 1)}
        gain = chip.conversion.gain if chip.conversion else None
        self._update(progress=progress, cadc_gain=gain, **spent, **changes)
