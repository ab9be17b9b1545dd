"""What jobs would cost. They are built but never started, and read no chip model from disk."""

from typing import Any, NamedTuple

from dendrotune.backends.select import create_backend
from dendrotune.chip_model import KeptModel
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs import specs
from dendrotune.jobs.costs import runs_and_seconds
from dendrotune.jobs.sharing.job import room_for_copies
from dendrotune.results import Neurons, Run
from dendrotune.text import counted
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.wording.costs import Cost, duration


class ChipCost(NamedTuple):
    """What a job would cost on the real chip."""

    hardware_runs: int
    most_hardware_runs: int
    seconds: float | None
    """None for a neuron that the real chip cannot hold."""

    def __str__(self) -> str:
        if not self.hardware_runs:
            return "No chip time"
        runs = counted(self.hardware_runs, "hardware run")
        usual = runs if self.seconds is None else f"{runs}, {duration(self.seconds)} on chip"
        if self.most_hardware_runs > self.hardware_runs:
            return f"Usually {usual}; {self.most_hardware_runs:,} runs at most"
        return usual


class Costs:
    """Works out what jobs would cost. Each method raises InputError if the job would be refused."""

    def __init__(self, backend: ChosenBackend, models: ChipModels) -> None:
        self._backend, self._models = backend, models

    def search(self, experiment: Experiment) -> Cost:
        spec = specs.SearchSpec(experiment, chip_model=self._model())
        return Cost.of(spec.build(self._backend.choice))

    def search_on_chip(self, experiment: Experiment) -> ChipCost:
        return self._on_chip(specs.SearchSpec(experiment, chip_model=self._model()))

    def survey(self, experiment: Experiment, copies: int) -> ChipCost:
        return self._on_chip(specs.SurveySpec(experiment, copies=copies, chip_model=self._model()))

    def replicate(self, experiment: Experiment, copies: int) -> ChipCost:
        return self._on_chip(specs.ReplicateSpec(experiment, copies, None, self._model()))

    def touch_up(self, solution: Run) -> ChipCost:
        return self._on_chip(specs.TouchUpSpec(solution, chip_model=self._model()))

    def validate(self, neurons: Neurons) -> ChipCost:
        """Of the undecided ones. No seconds are given, since they hold only on their own chip."""
        job = specs.ValidateNeuronsSpec(neurons, in_place=True).build(self._backend.choice)
        return ChipCost(job.planned_hardware_runs, job.most_hardware_runs, None)

    def room(self, experiment: Experiment) -> tuple[int, int]:
        """How many copies fit on the chip, and how many of them on sound circuits."""
        bad = self._models.chosen.faults if self._models.chosen else ()
        return room_for_copies(create_backend(experiment, self._backend.choice), bad)

    def _model(self) -> KeptModel | str:
        if problem := self._models.problem:
            raise InputError(problem)
        if not self._backend.choice.chip_model:
            return ""
        return self._models.chosen or KeptModel("", simulated=False)

    def _on_chip(self, spec: specs.JobSpec[Any]) -> ChipCost:
        return ChipCost(*runs_and_seconds(spec, self._backend.choice))
