"""inspect, and the options that take a command's target from a table or a recording."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dendrotune.errors import InputError
from dendrotune.registry import COLUMN_ROLES, VALUE_KINDS
from dendrotune_desktop.cli import recordings
from dendrotune_desktop.cli.options import PATH, F, field_option, overridden
from dendrotune_desktop.cli.recordings import number

if TYPE_CHECKING:
    from dendrotune.experiment import Experiment
    from dendrotune.files.tables import Table

_READING_OPTIONS = (
    click.option(
        "--divide-by",
        type=PATH,
        metavar="TABLE",
        help="Divide the table's amplitudes by those at the same distances in this one.",
    ),
    click.option(
        "--select",
        multiple=True,
        metavar="NAME",
        help="The sheet, data set or group to read, or 'all' to pool data sets and groups.",
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="COLUMN=ROLE[:UNIT]",
        help=f"What a column is, by its heading, its number or *: {', '.join(COLUMN_ROLES)}.",
    ),
    click.option(
        "--values",
        type=click.Choice(VALUE_KINDS, case_sensitive=False),
        help="What a table against distance holds, unless its heading says so.",
    ),
)


class TargetOptions(NamedTuple):
    table: Path | None
    um_per_compartment: float | None
    shape_only: bool | None
    speed_up: float | None
    features: bool
    reading: dict[str, Any]
    """The keywords of `read_table`."""
    recording: dict[str, Any]


def _with_reading_options(command: F) -> F:
    for option in _READING_OPTIONS:
        command = option(command)
    return command


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command receives them as one keyword, `target`, for `with_target`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        reading = {key: given.pop(key) for key in ("values", "columns", "select", "divide_by")}
        named = {key: given.pop(key) for key in TargetOptions._fields[:-2]}
        recording = recordings.taken_choices(given)
        command(target=TargetOptions(**named, reading=reading, recording=recording), **given)

    decorated: Callable[..., None] = gathered
    for option in (
        recordings.recording_options,
        click.option(
            "--no-features",
            "features",
            is_flag=True,
            flag_value=False,
            default=True,
            help="Leave out the target's rise times, half-widths and other features.",
        ),
        field_option("--speed-up", "target.speed_up", type=number),
        field_option("--shape-only", "target.shape_only", is_flag=True, default=None),
        field_option("--um-per-compartment", "target.um_per_compartment", type=number),
        _with_reading_options,
        click.option(
            "--target",
            "table",
            type=PATH,
            metavar="FILE",
            help="Take the target from this table (CSV, TSV, text, xlsx) or recording (ABF, NWB, "
            "Igor).",
        ),
    ):
        decorated = option(decorated)
    return decorated


def with_target(experiment: Experiment, target: TargetOptions) -> Experiment:
    """Says on stderr how a table was understood, before chip time is spent on it."""
    if target.table is None:
        if any(target.reading.values()):
            raise click.UsageError("these options describe a table; name it with --target")
        if target.recording:
            raise click.UsageError("these options describe a recording; name it with --target")
        if target.speed_up is not None and experiment.target.traces is not None:
            raise click.UsageError(
                "these traces are already binned; give --speed-up with --target, "
                "or state speed_up beside table"
            )
        changes = {
            "target.speed_up": target.speed_up,
            "target.features": None if target.features else (),
            "target.um_per_compartment": target.um_per_compartment,
            "target.shape_only": target.shape_only,
        }
        given = any(value is not None for value in changes.values())
        return overridden(experiment, changes) if given else experiment
    if recordings.is_recording(target.table, target.recording):
        return _with_recording(experiment, target.table, target)
    from dendrotune.files.tables import consequences

    table = _table(target.table, target.reading)
    applied = table.applied_to(
        experiment,
        target.um_per_compartment,
        target.shape_only,
        speed_up=target.speed_up,
        features=target.features,
    )
    click.echo(f"{table.source}: {table.description}", err=True)
    if made := consequences(applied):
        click.echo(made, err=True)
    if (site := applied.neuron.input_site) != experiment.neuron.input_site:
        click.echo(f"The table has no input at the input site, which moves to {site}.", err=True)
    return applied


def _table(path: Path, reading: dict[str, Any]) -> Table:
    from dendrotune.files.tables import NoEpsp, read_table

    try:
        return read_table(path, **reading)
    except NoEpsp as error:
        raise InputError(f"{error}. If it is a cell's recording, add --recording") from None


def _with_recording(experiment: Experiment, path: Path, target: TargetOptions) -> Experiment:
    analysis = recordings.analysed(path, target.recording, target.reading, target.speed_up)
    applied = analysis.applied_to(experiment)
    click.echo(f"{path.name}: {analysis.description}", err=True)
    click.echo("The recording sets the neuron, the protocol and the target.", err=True)
    return overridden(applied, {"target.um_per_compartment": target.um_per_compartment})


@click.command()
@click.argument("file", type=PATH)
@_with_reading_options
@recordings.recording_options
@field_option("--speed-up", "target.speed_up", type=number)
@click.option("--out", type=PATH, help="Save the experiment that a recording gives (.toml).")
def inspect(file: Path, speed_up: float | None, out: Path | None, **reading: Any) -> None:
    """Print what is understood of a target table or a recording, as JSON."""
    from dendrotune.files.disk import json_document
    from dendrotune.files.experiment import write_experiment

    if not recordings.is_recording(file, choices := recordings.taken_choices(reading)):
        if out or speed_up is not None:
            raise click.UsageError("--out and --speed-up are for recordings; add --recording")
        click.echo(json_document(_table(file, reading).facts()), nl=False)
        return
    analysis = recordings.analysed(file, choices, reading, speed_up)
    # A mistyped choice is an error, while a recording that gives no target is still described.
    if analysis.problem and analysis.problem.field:
        raise analysis.problem
    if out:
        write_experiment(analysis.experiment, out)
        click.echo(f"Saved {out}", err=True)
    click.echo(json_document(analysis.facts()), nl=False)


COMMANDS = (inspect,)
