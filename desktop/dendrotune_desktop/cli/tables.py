"""inspect, and the options that take a command's target from a table."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dendrotune.registry import COLUMN_ROLES, VALUE_KINDS
from dendrotune_desktop.cli.options import PATH, F, field_option, overridden

if TYPE_CHECKING:
    from dendrotune.experiment import Experiment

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


def _with_reading_options(command: F) -> F:
    for option in _READING_OPTIONS:
        command = option(command)
    return command


def number(typed: str) -> float:
    """A type for options: with a decimal point or a decimal comma."""
    from dendrotune.files.tables import parse_number

    return parse_number(typed)


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command receives them as one keyword, `target`, for `with_target`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        reading = {key: given.pop(key) for key in ("values", "columns", "select", "divide_by")}
        named = {key: given.pop(key) for key in TargetOptions._fields[:-1]}
        command(target=TargetOptions(**named, reading=reading), **given)

    decorated: Callable[..., None] = gathered
    for option in (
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
            metavar="TABLE",
            help="Take the target from this CSV, TSV, text or xlsx file.",
        ),
    ):
        decorated = option(decorated)
    return decorated


def with_target(experiment: Experiment, target: TargetOptions) -> Experiment:
    """Says on stderr how a table was understood, before chip time is spent on it."""
    if target.table is None:
        if any(target.reading.values()):
            raise click.UsageError("these options describe a table; name it with --target")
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
    from dendrotune.files.tables import consequences, read_table

    table = read_table(target.table, **target.reading)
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


@click.command()
@click.argument("table", type=PATH)
@_with_reading_options
def inspect(table: Path, **reading: Any) -> None:
    """Print what is understood of a target table, as JSON."""
    from dendrotune.files.disk import json_document
    from dendrotune.files.tables import read_table

    click.echo(json_document(read_table(table, **reading).facts()), nl=False)


COMMANDS = (inspect,)
