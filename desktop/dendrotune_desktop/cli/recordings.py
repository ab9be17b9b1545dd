"""The options that describe a recording, for `inspect` and `--target`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.errors import InputError
from dendrotune_desktop.cli.help import Option
from dendrotune_desktop.cli.options import F, split_list, with_options

if TYPE_CHECKING:
    from dendrotune.targets.recordings import Analysis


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

    if reading["values"] or reading["divide_by"]:
        raise click.UsageError("--values and --divide-by are for tables, not for recordings")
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
