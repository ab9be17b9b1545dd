"""Experiment files (TOML) and presets."""

import math
import os
import pkgutil
import re
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Target
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.reshape import plausible_model
from dendrotune.experiment.sources import Dendrite, Reference, Source, SourceTable
from dendrotune.files.disk import reading, write_whole
from dendrotune.files.kinds import Kind, check_replaceable, identify, refusal
from dendrotune.files.toml import parse_toml
from dendrotune.neuron.circuit import DAC_MIDDLE

if TYPE_CHECKING:
    from dendrotune.targets.tables import Table


_LIST_OF_NUMBERS = re.compile(r"\[\n((?: +[-+.\w]+,\n)+) *\]")
"""A list as tomli-w writes it, with a line for each number."""
ORIGINS = {
    "cell": "dendrotune.storage.reductions:experiment_of_keys",
    "recording": "dendrotune.targets.recordings:experiment_of_keys",
}
"""Tables that make a whole experiment of a `file`. Each function takes it and the other keys."""


def preset(name: str) -> Experiment:
    """One of the experiments that come with Dendrotune."""
    folder = Path(str(files("dendrotune_resources"))) / "presets"
    found = parse_experiment((folder / f"{name}.toml").read_text("utf-8"), folder)
    # After an edit, the objective no longer counts as the user's, so a trace table may set it.
    usual, keys = Experiment(), ("neuron.tune", "search.strategy")
    suggested = found.suggested | {key for key in keys if found.value(key) != usual.value(key)}
    found = found.edited({"target.objective": found.target.objective})
    return found.with_suggested(suggested)


def read_experiment(path: Path) -> Experiment:
    with reading(path):
        if (kind := identify(path, limits.EXPERIMENT_BYTES)) not in (Kind.EXPERIMENT, Kind.OTHER):
            raise refusal(path, kind, "an experiment")
        return parse_experiment(path.read_text(encoding="utf-8-sig"), path.parent)


def parse_experiment(text: str, folder: Path) -> Experiment:
    """Parses an experiment's TOML. The files that it names are looked for in `folder`."""
    if not (data := parse_toml(text)):
        raise InputError("holds only comments, so it is not an experiment")
    for name, reader in ORIGINS.items():
        keys = _take(data, name)
        if keys is not None:
            return _from_origin(name, keys, reader, data, folder)
    target = _section(data, "target")
    given = {key: x for key in Target.file_keys if (x := _take(target, key)) is not None}
    if "table" in given:
        given["step_ms"] = _take(target, "step_ms")
        return _with_table(data, _read_named_table(folder, given))
    if given:
        stray = next(iter(given))
        raise InputError("describes a table; name it with table = ...", f"target.{stray}")
    experiment = Experiment.parse(data)
    stated = experiment.neuron.circuits or _take(_section(data, "protocol"), "sources")
    if isinstance(experiment.target.basis, CellModel) and not stated:
        from dendrotune.reduction.experiment import with_room_for_its_model

        return with_room_for_its_model(experiment)
    return experiment


def _from_origin(
    name: str, keys: object, reader: str, rest: dict[str, Any], folder: Path
) -> Experiment:
    """The experiment that a [cell] or a [recording] gives, changed by the other keys."""
    if not isinstance(keys, dict):
        raise InputError(f"must be a table, [{name}]", name)
    path = _named_file(folder, _take(keys, "file"), f"{name}.file", name == "recording")
    if (current := _take(keys, "current")) is not None:
        is_file = isinstance(current, str) and os.path.isfile(folder / current)  # noqa: PTH113
        keys["current"] = str(folder / current) if is_file else current
    for key in ("passive", "recording") if name == "cell" else ():
        if isinstance(table := _take(keys, key), dict):
            named = _named_file(folder, _take(table, "file"), f"cell.{key}.file", True)
            keys[key] = table | {"file": named}
        elif table is not None:
            keys[key] = _named_file(folder, table, f"cell.{key}", key == "recording")
    if str(_take(dict(_section(rest, "target")), "objective")).strip().lower() == "firing":
        keys["firing"] = _take(keys, "firing") or True
    try:
        experiment: Experiment = pkgutil.resolve_name(reader)(path, keys)
    except InputError as error:
        raise InputError(error.reason, f"{name}.{error.field or 'file'}") from None
    if _take(_section(rest, "target"), "table") is not None:
        raise InputError(f"cannot be combined with [{name}], which is the target", "target.table")
    return _with_keys(experiment, rest)


def _with_keys(experiment: Experiment, rest: dict[str, Any]) -> Experiment:
    changes: dict[str, Any] = {}
    for section, values in rest.items():
        if isinstance(values, dict):
            changes |= {f"{section}.{key}".lower(): value for key, value in values.items()}
        else:
            changes[section.lower()] = values
    return experiment.edited(changes)


def _named_file(folder: Path, name: object, field: str, may_be_folder: bool = False) -> Path:
    if not isinstance(name, str):
        raise InputError("must be a file's name, in quotes", field)
    # os.path's functions never raise, whatever the name.
    path = folder / os.path.expanduser(name.strip())  # noqa: PTH111
    if not (os.path.isfile(path) or (may_be_folder and os.path.isdir(path))):  # noqa: PTH112, PTH113
        raise InputError(f"there is no file {str(path)!r}", field)
    return path


def _section(data: dict[str, Any], name: str) -> dict[str, Any]:
    """Finds a section in any letter case. What is wrong with it is left to the validation."""
    key = next((key for key in data if key.lower() == name), name)
    section = data.setdefault(key, {})
    return section if isinstance(section, dict) else {}


def _take(section: dict[str, Any], name: str) -> Any:
    """Removes a key, in any letter case, and returns its value or None."""
    return section.pop(next((key for key in section if key.lower() == name), name), None)


def _read_named_table(folder: Path, given: dict[str, Any]) -> "Table":
    from dendrotune.targets.tables import read_table

    for key in {"table", "divide_by"} & given.keys():
        given[key] = _named_file(folder, given[key], f"target.{key}")
    try:
        return read_table(given.pop("table"), **given)
    except InputError as error:
        raise InputError(error.reason, f"target.{error.field or 'table'}") from None


def _with_table(data: dict[str, Any], table: "Table") -> Experiment:
    """Applies a table. It replaces the target's values, but no stated name, size or features."""
    from dendrotune.targets.tables import AmplitudeTable, RateTable, TraceTable

    if isinstance(table, RateTable):
        return _with_keys(table.applied_to(Experiment()), data)
    neuron, target = _section(data, "neuron"), _section(data, "target")
    for replaced in ("amplitudes", "amplitude_sd", "traces", "reference", "length_constant_um"):
        _take(target, replaced)
    features = _take(target, "features")
    size = 1  # Distances and the trace of a single site leave it open.
    if isinstance(table, AmplitudeTable):
        size = len(table.amplitudes)
    elif isinstance(table, TraceTable):
        size = table.compartments
    if size > 1 and not {"compartments", "parents"} & {key.lower() for key in neuron}:
        neuron["compartments"] = size
    experiment = Experiment.parse(data)
    if size not in (1, experiment.neuron.compartments):
        raise InputError(
            f"{table.source} has {size} compartments and the neuron "
            f"{experiment.neuron.compartments}",
            "target.table",
        )
    spacing = experiment.target.um_per_compartment
    applied = table.applied_to(experiment, spacing, features=features is None)
    stated = {"name": experiment.name or None, "target.features": features}
    kept = {key: value for key, value in stated.items() if value is not None}
    return applied.edited(kept) if kept else applied


@checked
def write_experiment(experiment: Experiment, path: str | Path) -> None:
    """Saves an experiment as TOML, with its defaults, so that later releases agree.

    Parameters
    ----------
    experiment : Experiment
    path : path

    Examples
    --------
    >>> dendrotune.write_experiment(dendrotune.load_experiment("cell"), "mine.toml")
    """
    check_replaceable(Path(path), Kind.EXPERIMENT)
    text = tomli_w.dumps(_as_toml(experiment.model_dump()))
    write_whole(Path(path), _LIST_OF_NUMBERS.sub(_on_one_line, text))


def _on_one_line(numbers: re.Match[str]) -> str:
    return f"[{' '.join(numbers[1].split()).removesuffix(',')}]"


def _as_toml(value: Any) -> Any:
    """Leaves out empty keys and writes nan for None, since TOML has no null."""
    if isinstance(value, dict):
        return {key: _as_toml(x) for key, x in value.items() if x not in (None, "", (), {})}
    if isinstance(value, tuple):
        return [math.nan if x is None else _as_toml(x) for x in value]
    return value


def with_source(source: type[Source], experiment: Experiment) -> Experiment:
    """The experiment with a target from another source, at values to begin with."""
    defaults = preset("berger").target if source is Dendrite else Target()
    keys = ("length_constant_um", "um_per_compartment", "shape_only", "fit")
    changes = {f"target.{key}": getattr(defaults, key) for key in keys}
    if source is Reference:
        changes["target.reference"] = (DAC_MIDDLE,)
    elif source is CellModel:
        changes["target.model"] = plausible_model(experiment.neuron.tree)
        changes["target.objective"] = "traces"
    elif issubclass(source, SourceTable):
        changes[f"target.{source.tag}"] = {}
    elif experiment.target.aim.needs_table or experiment.target.aim.fires:
        changes["target.objective"] = defaults.objective
    return experiment.retargeted(changes)
