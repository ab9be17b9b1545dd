"""The solution file: one JSON document that stands alone."""

from datetime import datetime
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import Dac, input_error
from dendrotune.files.disk import package_versions, read_text, reading, write_whole
from dendrotune.observe.objective import Objective, with_target_numbers
from dendrotune.observe.verdict import Validation
from dendrotune.results import BackendInfo, Generation, Run, Status, check_validation

T = TypeVar("T")
VERSION = 2


class PerDac(BaseModel, Generic[T]):
    model_config = ConfigDict(defer_build=True, title="PerDac")

    leak: tuple[T, ...] = Field(description="One for each compartment.")
    coupling: tuple[T, ...] = Field(description="Of compartments 1, 2, ... to their parents.")


class Solution(BaseModel):
    """DAC values that meet an experiment's target on one chip, and how they were found."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False, title="Dendrotune solution")

    format: Literal["dendrotune-solution"]
    version: Literal[1, 2]
    settings: PerDac[Dac]
    intervals: PerDac[tuple[Dac, Dac]] | None = Field(description="90 % intervals of the settings.")
    time_constants: PerDac[float] | None = Field(description="Estimates of C / g at the settings.")
    backend: BackendInfo
    status: Status
    measurements: int = Field(description="Spent by the search, failed ones included.")
    failures: int
    validation: Validation | None = Field(description="Fresh measurements of the settings.")
    notes: tuple[str, ...]
    started: datetime
    units: dict[str, str]
    packages: dict[str, str]
    experiment: Experiment
    population: tuple[tuple[Dac, ...], ...] = Field(description="The last step's settings.")
    history: tuple[Generation, ...] = Field(min_length=1)


def solution_json(run: Run) -> str:
    if (estimate := run.estimate) is None:
        raise InputError("this run has no solution yet: it has not completed a step")
    n = run.experiment.neuron.compartments

    def split(values: tuple[T, ...] | None) -> dict[str, tuple[T, ...]] | None:
        return None if values is None else {"leak": values[:n], "coupling": values[n:]}

    return json_document(
        {
            "format": "dendrotune-solution",
            "version": VERSION,
            "settings": split(estimate.settings),
            "intervals": split(estimate.intervals),
            "time_constants": split(estimate.time_constants),
            "backend": run.backend,
            "status": "stopped" if run.status == "running" else run.status,
            "measurements": run.measurements,
            "failures": run.failures,
            "validation": run.validation,
            "notes": run.notes,
            "started": run.started,
            "units": UNITS | {"fitness": Objective(run.experiment).unit},
            "packages": package_versions(),
            "experiment": with_target_numbers(run.experiment).model_dump(),
            "population": run.populations[-1].tolist(),
            "history": list(run.generations),
        }
    )


UNITS = {
    "settings": "DAC value",
    "amplitudes": "ADC steps",
    "length_constant": "compartments",
    "time_constants": "µs",
}


def json_document(fields: dict[str, object]) -> str:
    """JSON with a line for each key and for each entry of a list, and null for NaN."""

    def line(value: object) -> str:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()

    def lines(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n    " + ",\n    ".join(map(line, value)) + "\n  ]"
        return line(value)

    return "{\n" + ",\n".join(f'  "{key}": {lines(x)}' for key, x in fields.items()) + "\n}\n"


def write_solution(run: Run, path: Path) -> None:
    write_whole(path, solution_json(run))


def read_solution(path: Path) -> Run:
    text = read_text(path)
    with reading(path):
        return parse_solution(text)


def parse_solution(text: str) -> Run:
    try:
        solution = Solution.model_validate_json(text)
    except ValidationError as error:
        problem = input_error(error)
        if problem.field == "version" and isinstance(error.errors()[0]["input"], int):
            raise InputError("written by a newer Dendrotune; upgrade to open it") from None
        raise InputError(f"not a Dendrotune solution: {problem}") from None
    experiment = solution.experiment
    for generation in solution.history:
        generation.check(experiment)
    check_validation(solution.validation, experiment)
    estimate, dacs = solution.history[-1].estimate, experiment.neuron.tree.dacs
    if estimate is None or estimate.settings != solution.settings.leak + solution.settings.coupling:
        raise InputError("settings: differ from the result in the history; was the file edited?")
    if any(len(settings) != dacs for settings in solution.population):
        raise InputError(f"population: each entry needs {dacs} DAC values")
    last = np.array(solution.population, dtype=np.int16).reshape(-1, dacs)
    return Run(
        experiment=experiment,
        backend=solution.backend,
        status=solution.status,
        failures=solution.failures,
        started=solution.started,
        generations=solution.history,
        populations=(*[last[:0]] * (len(solution.history) - 1), last),
        validation=solution.validation,
    )
