"""Experiment files (TOML) and presets."""

import math
import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.disk import read_text, reading, write_whole


def preset(name: str) -> Experiment:
    text = files("dendrotune_resources").joinpath(f"presets/{name}.toml").read_text("utf-8")
    return parse_experiment(text, Path())


def read_experiment(path: Path) -> Experiment:
    text = read_text(path)
    with reading(path):
        return parse_experiment(text, path.parent)


def parse_experiment(text: str, folder: Path) -> Experiment:
    """`folder` is where a relative `table` is looked for."""
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        comma = re.search(r"=\s*(\d+,\d+)", text)
        hint = f"; write {comma[1]} with a decimal point" if comma else ""
        raise InputError(f"not valid TOML: {error}{hint}") from None
    return Experiment.parse(data)


def write_experiment(experiment: Experiment, path: Path) -> None:
    """Writes the defaults too, so that the file means the same in a later release."""
    write_whole(path, tomli_w.dumps(_as_toml(experiment.model_dump())))


def _as_toml(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_toml(x) for key, x in value.items() if x not in (None, "", (), {})}
    if isinstance(value, tuple):
        return [math.nan if x is None else _as_toml(x) for x in value]
    return value
