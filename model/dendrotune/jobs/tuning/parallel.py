"""The search of the parallel GA, whose individuals are spread over the whole chip."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import ExitStack

from dendrotune.arrays import Ints
from dendrotune.chip_model import KeptModel, ModelUpdate
from dendrotune.failures import CircuitFault
from dendrotune.jobs.sharing.parallel import ParallelBackend
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.results import Generation, Run
from dendrotune.search.base import Strategy, planned_measurements
from dendrotune.storage import stored
from dendrotune.storage.journal import records


class ParallelSearchJob(SearchJob):
    """Surveys the circuits that the chip model does not know, and then searches on all of them."""

    backend: ParallelBackend
    _needs_a_model = True

    def _place(self, bad: set[int]) -> None:
        search, first = self.experiment.search, self.backend
        own = set(first.placement.circuits) if self.past and first.placement else set()
        self.backend = ParallelBackend(first, self.experiment, bad - own)
        if not self.past:
            room, keys = len(self.backend.chip.copies), ("population", "offspring")
            sizes = {f"search.{key}": min(getattr(search, key), room) for key in keys}
            self.experiment = self.experiment.edited(sizes)

    def _open(self, held: ExitStack) -> Run:
        held.callback(self.backend.chip.close)
        self.backend.chip.open(self.control)
        self.backend.chip.conversion = self.past.conversion if self.past else None
        return super()._open(held)

    @property
    def planned_hardware_runs(self) -> int:
        return self._expected[0]

    @property
    def seconds(self) -> float:
        return self._expected[1]

    @property
    def _expected(self) -> tuple[int, float]:
        search = self.experiment.search
        alone = self.planned - planned_measurements(search)
        return self.backend.expected(self._usual_request, search.generations + 1, alone)

    def _recall(self, strategy: Strategy) -> Iterator[str]:
        yield from super()._recall(strategy)
        assert self.kept is not None
        self.backend.use_model(self.kept)

    def _starting_model(self, kept: KeptModel) -> Generator[str, None, KeptModel]:
        chip = self.backend.chip
        before = chip.hardware_runs
        model_updates: list[ModelUpdate] = []
        faults: dict[int, CircuitFault] = {}
        for surveyor, steps, copies in self.backend.surveys(kept):
            for _ in itertools.chain(surveyor.measure(steps, copies), surveyor.learn(kept, copies)):
                self.acquisition.hardware_runs += chip.hardware_runs - before
                before = chip.hardware_runs
                yield "Surveying"
                self.control.checkpoint()
            model_updates += surveyor.model_updates
            faults |= surveyor.faults
        found = self._keeper.add(kept, model_updates, self._name, faults)
        self.backend.set_modes(self.experiment.neuron.modes)
        return found.at(self.state.started, self.backend.info.calibration)

    def _close_step(self, generation: Generation, population: Ints) -> None:
        if generation.index == 0 and (conversion := self.backend.chip.conversion):
            self._append(records.Gains(stored.Cadc.of(conversion)))
        super()._close_step(generation, population)
