"""The solution file: one JSON document that stands alone."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import SignedDac, input_error
from dendrotune.experiment.neuron import Mode
from dendrotune.files.disk import (
    NEWER_VERSION,
    json_document,
    package_versions,
    read_text,
    reading,
    write_whole,
)
from dendrotune.objectives.goal import with_target_numbers
from dendrotune.objectives.objective import Objective
from dendrotune.results import Run
from dendrotune.storage import stored, version1
from dendrotune.storage.front import Member, live_front, stored_front
from dendrotune.storage.solution_report import Cell, Features, FiringCell, report_sections

T = TypeVar("T")
VERSION = 3
UNITS = {
    "settings": "DAC value",
    "amplitudes": "ADC steps",
    "length_constant": "compartments",
    "time_constants": "µs",
}


PerKind = dict[str, tuple[T, ...]]
_KINDS = "By kind: a leak for each compartment, a coupling for compartments 1, 2, ..."


class Solution(BaseModel):
    """DAC values that meet an experiment's target on one chip, and how they were found."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False, title="Dendrotune solution")

    format: Literal["dendrotune-solution"]
    version: Literal[1, 2, 3]
    settings: PerKind[SignedDac | None] = Field(description=_KINDS)
    intervals: PerKind[tuple[SignedDac, SignedDac] | None] | None = Field(
        description="90 % intervals of the settings."
    )
    time_constants: PerKind[float | None] | None = Field(
        description="Estimates of C / g at the settings."
    )
    modes: PerKind[Mode] | None = Field(None, description="Of each leak and coupling.")
    features: Features | None = None
    cell: Cell | FiringCell | None = None
    backend: stored.Backend
    placement: stored.Placement | None = None
    status: stored.Status
    measurements: int = Field(description="Spent by the search, failed ones included.")
    failures: int
    hardware_runs: int | None = Field(None, description="Reference and validation included.")
    validation: stored.Validation | None
    front: tuple[Member, ...] = Field((), description="The Pareto front, if the strategy has one.")
    notes: tuple[str, ...]
    started: datetime
    units: dict[str, str]
    packages: dict[str, str]
    experiment: Experiment
    population: tuple[tuple[SignedDac, ...], ...] = Field(description="The last step's settings.")
    history: tuple[stored.Generation, ...] = Field(min_length=1)


def solution_json(run: Run) -> str:
    if (estimate := run.estimate) is None:
        raise InputError("this run has no solution yet: it has not completed a step")

    def split(values: Sequence[T] | None) -> dict[str, tuple[T | None, ...]] | None:
        return None if values is None else run.experiment.neuron.space.by_site(values)

    return json_document(
        {
            "format": "dendrotune-solution",
            "version": VERSION,
            "settings": split(estimate.settings),
            "intervals": split(estimate.intervals),
            "time_constants": split(estimate.time_constants),
            **report_sections(run, estimate),
            "backend": stored.Backend.of(run.backend),
            "placement": stored.Placement.of(run.placement),
            "status": "stopped" if run.status == "running" else run.status,
            "measurements": run.measurements,
            "failures": run.failures,
            "hardware_runs": run.hardware_runs,
            "validation": stored.Validation.of(run.validation),
            "front": stored_front(run.front),
            "notes": run.notes,
            "started": run.started,
            "units": UNITS | {"fitness": Objective(run.experiment).unit},
            "packages": package_versions(),
            "experiment": with_target_numbers(run.experiment).model_dump(),
            "population": run.populations[-1].tolist(),
            "history": [
                stored.Generation.of(each, run.experiment, each is run.generations[-1])
                for each in run.generations
            ],
        }
    )


def write_solution(run: Run, path: Path) -> None:
    write_whole(path, solution_json(run))


def read_solution(path: Path) -> Run:
    with reading(path):
        return parse_solution(read_text(path))


def parse_solution(text: str) -> Run:
    try:
        solution = Solution.model_validate_json(text)
    except ValidationError as error:
        problem = input_error(error)
        if problem.field == "version" and isinstance(error.errors()[0]["input"], int):
            raise InputError(NEWER_VERSION) from None
        raise InputError(f"not a Dendrotune solution: {problem}") from None
    experiment, space = solution.experiment, solution.experiment.neuron.space
    generations = tuple(each.live(experiment) for each in solution.history)
    estimate = generations[-1].estimate
    if estimate is None or space.by_site(estimate.settings) != solution.settings:
        raise InputError("settings: differ from the result in the history; was the file edited?")
    if any(len(settings) != len(space) for settings in solution.population):
        raise InputError(f"population: each entry needs {len(space)} DAC values")
    last = np.array(solution.population, dtype=np.int16).reshape(-1, len(space))
    placement = solution.placement.live(experiment) if solution.placement else None
    if solution.version == 1:
        placement = version1.placement(experiment, solution.backend)
    # Only the last step's population is stored.
    earlier = [last[:0]] * (len(generations) - 1)
    return Run(
        experiment=experiment,
        backend=solution.backend.live(),
        placement=placement,
        status=solution.status,
        failures=solution.failures,
        hardware_runs=solution.hardware_runs,
        started=solution.started,
        generations=generations,
        populations=(*earlier, last),
        front=live_front(solution.front, experiment),
        validation=solution.validation.live(experiment) if solution.validation else None,
    )
