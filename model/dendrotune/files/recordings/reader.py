"""Reads a recording with its choices in one go, for scripts and experiment files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.recordings.analysis import Analysis, analyse
from dendrotune.files.recordings.choices import Choices
from dendrotune.files.recordings.opening import open_recording


@checked
def read_recording(path: str | Path, **choices: Any) -> Analysis:
    """What a cell's recording holds, and the `experiment` that it gives.

    The choices are the keys of [recording]; see docs/recording-options.md. If the file opens but
    gives no experiment, `problem` says why, and `experiment` raises it.
    """
    return _analysed(Path(path), choices)


def experiment_of_keys(path: Path, keys: Mapping[str, Any]) -> Experiment:
    return _analysed(path, keys).experiment


def _analysed(path: Path, keys: Mapping[str, Any]) -> Analysis:
    choices = Choices.parse(dict(keys))
    analysis = analyse(open_recording(path, choices.columns, choices.select), choices)
    if problem := analysis.problem:
        key = problem.field.removeprefix("target.")
        is_choice = key in Choices.model_fields
        analysis.problem = (
            InputError(problem.reason, key) if is_choice else InputError(f"{path}: {problem}")
        )
    return analysis
