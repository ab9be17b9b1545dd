"""inspect, and the options that take a command's target from a table."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dendrotune.registry import VALUE_KINDS
from dendrotune_desktop.cli.options import PATH, field_option, overridden

if TYPE_CHECKING:
    from dendrotune.experiment import Experiment

_values_option = click.option(
    "--values",
    type=click.Choice(VALUE_KINDS, case_sensitive=False),
    help="What a table against distance holds, unless its heading says so.",
)


class TargetOptions(NamedTuple):
    table: Path | None
    values: str | None
    um_per_compartment: float | None
    shape_only: bool | None


def number(typed: str) -> float:
    """A type for options: with a decimal point or a decimal comma."""
    from dendrotune.files.tables import parse_number

    return parse_number(typed)


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command receives them as one keyword, `target`, for `with_target`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        target = TargetOptions(*(given.pop(name) for name in TargetOptions._fields))
        command(target=target, **given)

    decorated: Callable[..., None] = gathered
    for option in (
        field_option("--shape-only", "target.shape_only", is_flag=True, default=None),
        field_option("--um-per-compartment", "target.um_per_compartment", type=number),
        _values_option,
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
        if target.values:
            raise click.UsageError("--values describes a table; name it with --target")
        changes = {
            "target.um_per_compartment": target.um_per_compartment,
            "target.shape_only": target.shape_only,
        }
        given = any(value is not None for value in changes.values())
        return overridden(experiment, changes) if given else experiment
    from dendrotune.files.tables import read_table

    table = read_table(target.table, target.values)
    applied = table.applied_to(experiment, target.um_per_compartment, target.shape_only)
    click.echo(f"{table.source}: {table.description}", err=True)
    if (site := applied.neuron.input_site) != experiment.neuron.input_site:
        click.echo(f"The table has no input at the input site, which moves to {site}.", err=True)
    return applied


@click.command()
@click.argument("table", type=PATH)
@_values_option
def inspect(table: Path, values: str | None) -> None:
    """Print what is understood of a target table, as JSON."""
    import msgspec

    from dendrotune.files.tables import read_table

    facts = read_table(table, values).facts()
    lines = (f'  "{key}": {msgspec.json.encode(value).decode()}' for key, value in facts.items())
    click.echo("{\n" + ",\n".join(lines) + "\n}")


COMMANDS = (inspect,)
