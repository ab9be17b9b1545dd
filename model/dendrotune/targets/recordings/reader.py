"""Reads a recording with its choices in one go, for scripts and experiment files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.targets.recordings.analysis import Analysis, analyse
from dendrotune.targets.recordings.choices import Choices
from dendrotune.targets.recordings.opening import open_recording


@checked
def read_recording(path: str | Path | Sequence[str | Path], **choices: Any) -> Analysis:
    """What a cell's recording holds, and the `experiment` that it gives.

    `path` is a file, a folder of sweeps, or a list of their files.
    The choices are the keys of [recording]; see docs/recording-options.md. If the file opens but
    gives no experiment, `problem` says why, and `experiment` raises it.
    """
    if isinstance(path, str | os.PathLike):
        return _analysed(Path(path), choices)
    if not len(path):
        raise InputError("must name at least one file", "path")
    return _analysed(tuple(map(Path, path)), choices)


def experiment_of_keys(path: Path, keys: Mapping[str, Any]) -> Experiment:
    return _analysed(path, keys).experiment


def _analysed(path: Path | tuple[Path, ...], keys: Mapping[str, Any]) -> Analysis:
    choices = Choices.parse(dict(keys))
    analysis = analyse(open_recording(path, choices), choices)
    if problem := analysis.problem:
        key = problem.field.removeprefix("target.")
        place = path[0].parent if isinstance(path, tuple) else path
        is_choice = key in Choices.model_fields
        analysis.problem = (
            InputError(problem.reason, key) if is_choice else InputError(f"{place}: {problem}")
        )
    return analysis
