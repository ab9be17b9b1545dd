"""The options that take a command's target from a table or a recording."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dendrotune_desktop.cli import recordings
from dendrotune_desktop.cli.help import Option
from dendrotune_desktop.cli.options import PATH, field_option, overridden, with_options
from dendrotune_desktop.cli.recordings import number
from dendrotune_desktop.cli.tables import opened_table, table_options

if TYPE_CHECKING:
    from dendrotune.experiment import Experiment

_HEADING = "Target"


class TargetOptions(NamedTuple):
    """What a command's options say about its target."""

    table: Path | None
    um_per_compartment: float | None
    shape_only: bool | None
    speed_up: float | None
    error_limit: float | None
    features: bool
    reading: dict[str, Any]
    """The keywords of `read_table`."""
    recording: dict[str, Any]


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds these options. The command receives them as one keyword, `target`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        reading = {key: given.pop(key) for key in ("values", "columns", "select", "divide_by")}
        named = {key: given.pop(key) for key in TargetOptions._fields[:-2]}
        recording = recordings.taken_choices(given)
        command(target=TargetOptions(**named, reading=reading, recording=recording), **given)

    field = functools.partial(field_option, heading=_HEADING)
    return with_options(
        gathered,
        click.option(
            "--target",
            "table",
            cls=Option,
            heading=_HEADING,
            type=PATH,
            metavar="FILE",
            help="Take the target from this table (CSV, TSV, text, xlsx) or recording (ABF, NWB, "
            "Igor).",
        ),
        field(
            "--um-per-compartment",
            "target.um_per_compartment",
            type=number,
            help="How many µm of dendrite one compartment stands for.",
        ),
        field(
            "--shape-only",
            "target.shape_only",
            is_flag=True,
            default=None,
            help="Compare peaks in % of the EPSP at the input, for data in units such as mV.",
        ),
        field("--speed-up", "target.speed_up", type=number),
        field("--error-limit", "target.error_limit", type=number, metavar="PERCENT"),
        click.option(
            "--no-features",
            "features",
            cls=Option,
            heading=_HEADING,
            is_flag=True,
            flag_value=False,
            default=True,
            help="Leave out the target's rise times, half-widths and other features.",
        ),
        table_options,
        recordings.recording_options,
    )


def with_target(experiment: Experiment, target: TargetOptions) -> Experiment:
    """The experiment with the target that the options give. How a file was read goes to stderr."""
    from dendrotune.validation.overall import model_error

    if target.table is None:
        experiment = _adjusted(experiment, target)
    elif recordings.is_recording(target.table, target.recording):
        experiment = _with_recording(experiment, target.table, target)
    else:
        experiment = _with_table(experiment, target.table, target)
    if target.error_limit is None:
        return experiment
    if model_error(experiment) is None:
        raise click.UsageError(
            "--error-limit is for a cell, or a recording of current steps. Any other target has "
            "only the tolerance that follows the noise"
        )
    return experiment.edited({"target.error_limit": target.error_limit})


def _adjusted(experiment: Experiment, target: TargetOptions) -> Experiment:
    """Applies the options to the experiment's own target."""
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


def _with_table(experiment: Experiment, path: Path, target: TargetOptions) -> Experiment:
    from dendrotune.targets.tables import consequences

    table = opened_table(path, target.reading)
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


def _with_recording(experiment: Experiment, path: Path, target: TargetOptions) -> Experiment:
    analysis = recordings.analysed(path, target.recording, target.reading, target.speed_up)
    applied = analysis.applied_to(experiment)
    click.echo(f"{path.name}: {analysis.description}", err=True)
    click.echo("The recording sets the neuron, the protocol and the target.", err=True)
    return overridden(applied, {"target.um_per_compartment": target.um_per_compartment})
