"""inspect, and the options that describe a table."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.errors import InputError
from dendrotune.registry import COLUMN_ROLES, VALUE_KINDS
from dendrotune_desktop.cli import recordings
from dendrotune_desktop.cli.help import Option, command
from dendrotune_desktop.cli.options import PATH, F, field_option, with_options
from dendrotune_desktop.cli.recordings import number

if TYPE_CHECKING:
    from dendrotune.targets.tables import Table


def table_options(command: F) -> F:
    """Adds the options that describe a table, which are the keywords of `read_table`."""
    option = functools.partial(click.option, cls=Option, heading="Reading a table")
    return with_options(
        command,
        option(
            "--values",
            type=click.Choice(VALUE_KINDS, case_sensitive=False),
            help="What a table against distance holds, unless its heading says so.",
        ),
        option(
            "--column",
            "columns",
            multiple=True,
            metavar="COLUMN=ROLE[:UNIT]",
            help="Say what a column holds, as in 1=distance:um. COLUMN is its heading, its number, "
            f"or * for the rest. ROLE is one of {', '.join(COLUMN_ROLES)}.",
        ),
        option(
            "--select",
            multiple=True,
            metavar="NAME",
            help="The sheet, data set or group to read, or 'all' to pool data sets and groups.",
        ),
        option(
            "--divide-by",
            type=PATH,
            metavar="TABLE",
            help="Divide the table's peaks by those at the same distances in this one.",
        ),
    )


def opened_table(path: Path, reading: dict[str, Any]) -> Table:
    from dendrotune.targets.tables import NoEpsp, read_table

    try:
        return read_table(path, **reading)
    except NoEpsp as error:
        raise InputError(f"{error}. If it is a cell's recording, add --recording") from None


@command()
@click.argument("file", type=PATH)
@table_options
@recordings.recording_options
@field_option("--speed-up", "target.speed_up", type=number)
@click.option("--out", type=PATH, help="Save the experiment that a recording gives (.toml).")
def inspect(file: Path, speed_up: float | None, out: Path | None, **reading: Any) -> None:
    """Show how a table or a recording is understood, as JSON.

    Use it to try out the options below before you give the file to 'run --target'.
    """
    from dendrotune.files.disk import json_document
    from dendrotune.storage.experiment import write_experiment

    choices = recordings.taken_choices(reading)
    if not recordings.is_recording(file, choices):
        if out or speed_up is not None:
            raise click.UsageError("--out and --speed-up are for recordings; add --recording")
        click.echo(json_document(opened_table(file, reading).facts()), nl=False)
        return
    analysis = recordings.analysed(file, choices, reading, speed_up)
    # A mistyped choice is an error, while a recording that gives no target is still described.
    if analysis.problem and analysis.problem.field:
        raise analysis.problem
    if out:
        write_experiment(analysis.experiment, out)
        click.echo(f"Saved {out}", err=True)
    click.echo(json_document(analysis.facts()), nl=False)
