"""inspect, and the options that take a command's target from a table or a recording."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dendrotune.errors import InputError
from dendrotune.registry import COLUMN_ROLES, VALUE_KINDS
from dendrotune_desktop.cli.options import (
    PATH,
    F,
    Option,
    command,
    field_option,
    overridden,
    split_list,
    with_options,
)

if TYPE_CHECKING:
    from dendrotune.experiment import Experiment
    from dendrotune.targets.recordings import Analysis
    from dendrotune.targets.tables import Table


def number(typed: str) -> float:
    """Reads an option's number, with a decimal point or a decimal comma."""
    from dendrotune.targets.tables import parse_number

    return parse_number(typed)


def _numbers(typed: str, form: str, counts: Sequence[int]) -> tuple[float, ...]:
    if len(parts := typed.split(":")) not in counts:
        raise ValueError(f"write it as {form}, not {typed!r:.40}")
    return tuple(map(number, parts))


def _span(typed: str) -> tuple[float, ...]:
    return _numbers(typed, "START:END", [2])


def _pulse(typed: str) -> tuple[float, ...]:
    return _numbers(typed, "START:END or START:END:PA", [2, 3])


def _currents(typed: str) -> tuple[float, ...]:
    return tuple(map(number, split_list(typed)))


def _sweeps(_context: object, _parameter: object, typed: Sequence[str]) -> list[int]:
    sweeps: list[int] = []
    for part in split_list(",".join(typed)):
        found = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part)
        if not (found and (span := range(int(found[1]), int(found[2] or found[1]) + 1))):
            raise click.BadParameter("must be numbers or ranges, such as 2,5-7")
        sweeps += span
    return sweeps


_OPTIONS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "is_recording": (
        "--recording",
        "Read a table of voltage against time as a cell's recording. The options below imply this.",
        {"is_flag": True, "default": None},
    ),
    "channels": (
        "--channel",
        "A voltage channel, by name or number. The first is compartment 0, the next 1, and so on.",
        {"multiple": True, "metavar": "CHANNEL"},
    ),
    "distances_um": (
        "--distance",
        "How far each channel's site is from the soma, in µm. Give it once for each.",
        {"type": number, "multiple": True, "metavar": "UM"},
    ),
    "current": (
        "--current",
        "The channel or the separate file that holds the injected current, or 'none'.",
        {"metavar": "CHANNEL"},
    ),
    "interval_ms": (
        "--interval",
        "The sampling interval, in ms, of a file that has no times.",
        {"type": number, "metavar": "MS"},
    ),
    "units": (
        "--unit",
        "A unit that the file lacks, as in time=s or Icmd=pA. May be given several times.",
        {"multiple": True, "metavar": "[NAME=]UNIT"},
    ),
    "input": (
        "--input-at",
        "The channel at whose site the stimulus enters.",
        {"metavar": "CHANNEL"},
    ),
    "baseline_ms": (
        "--baseline",
        "The span of each sweep, in ms, in which the cell is at rest.",
        {"type": _span, "metavar": "START:END"},
    ),
    "event_ms": (
        "--event",
        "When the synaptic event begins in each sweep, in ms.",
        {"type": number, "metavar": "MS"},
    ),
    "pulses": (
        "--pulse",
        "When a current pulse flows, in ms, and its size in pA. May be given several times.",
        {"type": _pulse, "multiple": True, "metavar": "START:END[:PA]"},
    ),
    "drop_sweeps": (
        "--drop-sweeps",
        "Leave out these sweeps, counted from 1.",
        {"multiple": True, "callback": _sweeps, "metavar": "2,5-7"},
    ),
    "firing": (
        "--firing",
        "Match the cell's spikes, in place of its EPSPs. An experiment that fires implies this.",
        {"is_flag": True, "default": None},
    ),
    "held_out": (
        "--hold-out",
        "Fit a model that fires without these sweeps, which then test it.",
        {"multiple": True, "callback": _sweeps, "metavar": "2,5-7"},
    ),
    "steps_pa": (
        "--steps-pa",
        "For firing, the current of each sweep's step, if no channel has it.",
        {"type": _currents, "metavar": "PA,PA,..."},
    ),
    "ignore_ms": (
        "--ignore",
        "Leave out an artefact, in ms. May be given several times.",
        {"type": _span, "multiple": True, "metavar": "START:END"},
    ),
    "tau_syn_ms": (
        "--tau-syn",
        "The synaptic time constant, in ms, to give a model that is fitted to current pulses.",
        {"type": number, "metavar": "MS"},
    ),
}


def recording_options(command: F) -> F:
    """Adds these options, which the command takes from its keywords with `taken_choices`."""
    options = (
        click.option(
            flag,
            f"recording_{key}",
            cls=Option,
            heading="Reading a recording",
            help=text,
            **attributes,
        )
        for key, (flag, text, attributes) in _OPTIONS.items()
    )
    return with_options(command, *options)


def taken_choices(given: dict[str, Any]) -> dict[str, Any]:
    """Removes these options from a command's keywords, and returns those that were typed."""
    values = {key: given.pop(f"recording_{key}") for key in _OPTIONS}
    return {key: value for key, value in values.items() if value not in (None, (), [])}


def is_recording(path: Path, choices: dict[str, Any]) -> bool:
    from dendrotune.files.kinds import Kind, identify

    # Whatever keeps it from being read is reported by the reader.
    with suppress(OSError):
        return bool(choices) or path.is_dir() or identify(path) is Kind.RECORDING
    return False


def analysed(
    path: Path, choices: dict[str, Any], reading: dict[str, Any], speed_up: float | None = None
) -> Analysis:
    """Reads and analyses a recording. `reading` holds the options for tables."""
    from dendrotune.targets.recordings import read_recording

    if reading["values"] or reading["divide_by"] or reading["step_ms"]:
        raise click.UsageError(
            "--values, --divide-by and --step-ms are for tables, not for recordings"
        )
    keys = {key: x for key, x in choices.items() if key != "is_recording"}
    keys |= {"columns": reading["columns"], "select": reading["select"], "speed_up": speed_up}
    try:
        analysis = read_recording(path, **keys)
    except InputError as error:
        raise _as_typed(error) from None
    analysis.problem = analysis.problem and _as_typed(analysis.problem)
    return analysis


def _as_typed(error: InputError) -> InputError:
    """The same error, naming the option in place of the key."""
    return InputError(error.reason, _OPTIONS[error.field][0]) if error.field in _OPTIONS else error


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
        option(
            "--step-ms",
            type=number,
            metavar="MS",
            help="How long each step of current lasts, in a table of spike counts or rates.",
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
@recording_options
@field_option("--speed-up", "target.speed_up", type=number)
@click.option("--out", type=PATH, help="Save the experiment that a recording gives (.toml).")
def inspect(file: Path, speed_up: float | None, out: Path | None, **reading: Any) -> None:
    """Show how a table or a recording is understood, as JSON.

    Use it to try out the options below before you give the file to 'run --target'.
    """
    from dendrotune.files.disk import json_document
    from dendrotune.storage.experiment import write_experiment

    choices = taken_choices(reading)
    if not is_recording(file, choices):
        if out or speed_up is not None:
            raise click.UsageError("--out and --speed-up are for recordings; add --recording")
        click.echo(json_document(opened_table(file, reading).facts()), nl=False)
        return
    analysis = analysed(file, choices, reading, speed_up)
    # A mistyped choice is an error, while a recording that gives no target is still described.
    if analysis.problem and analysis.problem.field:
        raise analysis.problem
    if out:
        write_experiment(analysis.experiment, out)
        click.echo(f"Saved {out}", err=True)
    click.echo(json_document(analysis.facts()), nl=False)


_HEADING = "Target"
_READING = ("values", "columns", "select", "divide_by", "step_ms")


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
        reading = {key: given.pop(key) for key in _READING}
        named = {key: given.pop(key) for key in TargetOptions._fields[:-2]}
        recording = taken_choices(given)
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
            help="Take the target from this table (CSV, TSV, text, xlsx), recording (ABF, NWB, "
            "Igor) or cell (SWC, ASC, H5).",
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
        recording_options,
    )


def with_target(experiment: Experiment, target: TargetOptions) -> Experiment:
    """The experiment with the target that the options give. How a file was read goes to stderr."""
    from dendrotune.validation.overall import model_error

    if target.table is None:
        experiment = _adjusted(experiment, target)
    elif _is_cell(target.table):
        experiment = _with_cell(experiment, target.table, target)
    elif is_recording(target.table, target.recording):
        experiment = _with_recording(experiment, target.table, target)
    else:
        experiment = _with_table(experiment, target.table, target)
    if target.error_limit is None:
        return experiment
    fires = experiment.target.firing_model
    if (fires.recording_error if fires else model_error(experiment)) is None:
        raise click.UsageError(
            "--error-limit is for a cell, or a recording that a passive model is fitted to, or one "
            "of fluctuating current. Any other target has a tolerance of its own"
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


def _is_cell(path: Path) -> bool:
    from dendrotune.files.kinds import Kind, identify

    with suppress(OSError):
        return path.is_file() and identify(path) in (Kind.MORPHOLOGY, Kind.POINT_NEURON)
    return False


def _with_cell(experiment: Experiment, path: Path, target: TargetOptions) -> Experiment:
    from dendrotune.storage.reductions import experiment_of_keys

    if any(target.reading.values()) or target.recording.keys() - {"firing"}:
        raise click.UsageError(f"{path.name} is a cell; 'dendrotune reduce' has its options")
    fires = experiment.target.aim.fires or "firing" in target.recording
    applied = experiment_of_keys(path, {"firing": fires}).with_search_of(experiment)
    click.echo(applied.target.source, err=True)
    return overridden(applied, {"target.speed_up": target.speed_up})


def _with_table(experiment: Experiment, path: Path, target: TargetOptions) -> Experiment:
    from dendrotune.targets.tables import Choices, RateTable, consequences, examine, is_over_time

    if experiment.target.aim.fires:
        reading = examine(path, Choices(**target.reading))
        if is_over_time(reading):
            return _with_recording(experiment, path, target)
        if not isinstance(table := reading.table, RateTable):
            raise reading.problem or InputError(f"{path} is no table of spikes against current")
    else:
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
    choices = {"firing": experiment.target.aim.fires} | target.recording
    analysis = analysed(path, choices, target.reading, target.speed_up)
    applied = analysis.applied_to(experiment)
    click.echo(f"{path.name}: {analysis.description}", err=True)
    click.echo("The recording sets the neuron, the protocol and the target.", err=True)
    return overridden(applied, {"target.um_per_compartment": target.um_per_compartment})
