"""Options that several commands share."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.shell_completion import CompletionItem

from dendrotune.registry import BACKENDS, PRESETS

if TYPE_CHECKING:
    from dendrotune.backends.base import BackendChoice
    from dendrotune.experiment import Experiment
    from dendrotune.results import Run
    from dendrotune.units import System

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
_SECTIONS = {
    "neuron": "dendrotune.experiment:Neuron",
    "search": "dendrotune.experiment:Search",
    "protocol": "dendrotune.experiment:Protocol",
    "target": "dendrotune.experiment:Target",
    "cell": "dendrotune.files.cells:CellKeys",
    "backend": "dendrotune.backends.base:BackendChoice",
}


class _FieldOption(click.Option):
    """Takes its help from the model's field, once the help is asked for."""

    def __init__(self, *args: Any, key: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._key = key

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        section, name = self._key.split(".")
        self.help = pkgutil.resolve_name(_SECTIONS[section]).model_fields[name].description
        return super().get_help_record(ctx)


def field_option(flag: str, key: str, **attributes: Any) -> Callable[[F], F]:
    name = key.partition(".")[2]
    return click.option(flag, name, cls=_FieldOption, key=key, **attributes)


def _complete_experiment(_context: object, _parameter: object, typed: str) -> list[CompletionItem]:
    presets = [CompletionItem(name) for name in PRESETS if typed and name.startswith(typed)]
    return presets or [CompletionItem(typed, type="file")]


def _complete_backend(_context: object, _parameter: object, typed: str) -> list[str]:
    return [name for name in BACKENDS if name.startswith(typed)]


def experiment_argument(command: F) -> F:
    return click.argument("source", metavar="EXPERIMENT", shell_complete=_complete_experiment)(
        command
    )


def backend_options(command: F) -> F:
    """The command receives them as keywords for `backend_choice`."""
    for option in (
        field_option("--timeout", "backend.timeout", type=float, metavar="SECONDS"),
        field_option("--first-circuit", "backend.first_circuit", type=int),
        field_option("--calibration", "backend.calibration", metavar="FILE"),
        field_option("--launcher", "backend.launcher", metavar="COMMAND"),
        field_option("--chip", "backend.chip", type=int),
        field_option("--backend", "backend.name", shell_complete=_complete_backend),
    ):
        command = option(command)
    return command


def chip_model_option(command: F) -> F:
    """It is one of the keywords for `backend_choice`."""
    return field_option("--chip-model", "backend.chip_model", metavar="FILE")(command)


def seed_option(command: F) -> F:
    return field_option("--seed", "search.seed", type=int)(command)


def journal_option(command: F) -> F:
    text = "Where every measurement is appended. Default: a new file in your data folder."
    return click.option("--journal", type=PATH, help=text)(command)


def units_option(command: F) -> F:
    """Whatever prints or draws asks `chosen_units`."""

    def remember(context: click.Context, _parameter: object, system: str) -> None:
        context.meta["units"] = system

    return click.option(
        "--units",
        type=click.Choice(["chip", "cell"], False),
        default="chip",
        expose_value=False,
        callback=remember,
        help="Of the summary and the plots: chip (DAC, ADC steps, µs; the default) or cell "
        "(ms, mV, nS, pF, µm).",
    )(command)


def chosen_units() -> System:
    system: System = click.get_current_context().meta.get("units", "chip")
    return system


def tune_option(command: F) -> F:
    text = "The kinds of parameter to search: any of leak,coupling,capacitance,synapse,weight."
    return click.option("--tune", metavar="KINDS", help=text)(command)


def tuned(experiment: Experiment, kinds: str | None) -> Experiment:
    from dendrotune.experiment.reshape import with_tuned

    return experiment if kinds is None else with_tuned(experiment, kinds.replace(",", " ").split())


def overridden(experiment: Experiment, changes: dict[str, Any]) -> Experiment:
    return experiment.edited({key: value for key, value in changes.items() if value is not None})


def load_source(
    source: str, backend: dict[str, Any], in_place: bool = False
) -> tuple[Experiment, BackendChoice, Run | None]:
    """EXPERIMENT, the back end for it, and the solution that it holds.

    A stored result brings its virtual chip. To be measured `in_place`, it brings its back end,
    calibration and circuits too. Options win over all of these.
    """
    from dendrotune.api import load
    from dendrotune.experiment import Experiment
    from dendrotune.files.journal.reader import Journal
    from dendrotune.files.workstation import backend_choice
    from dendrotune.results import Run
    from dendrotune.runs.origin import choice_for

    loaded, named = load(source), dict(backend)
    if isinstance(loaded, Experiment):
        return loaded, backend_choice(**named), None
    solution = loaded if isinstance(loaded, Run) and loaded.estimate else None
    # A run is repeated with the chip model that it began with.
    if "chip_model" in named and named["chip_model"] is None and loaded.journal:
        named["chip_model"] = source if Journal(loaded.journal).chip_model else None
    if in_place:
        return loaded.experiment, choice_for(loaded.backend, **backend), solution
    if backend["chip"] is None and isinstance(loaded.backend.chip, int):
        named["chip"] = loaded.backend.chip
    return loaded.experiment, backend_choice(**named), solution
