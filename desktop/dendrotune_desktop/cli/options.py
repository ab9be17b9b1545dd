"""The options that several commands share, and the layout of --help."""

from __future__ import annotations

import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.shell_completion import CompletionItem

from dendrotune.registry import BACKENDS, PRESETS, SHIPPED, STRATEGIES

if TYPE_CHECKING:
    from dendrotune.backends.base import BackendChoice
    from dendrotune.experiment import Experiment
    from dendrotune.results import Run, Snapshot
    from dendrotune.units import System

_MODELS = {
    "neuron": "dendrotune.experiment:Neuron",
    "search": "dendrotune.experiment:Search",
    "protocol": "dendrotune.experiment:Protocol",
    "target": "dendrotune.experiment:Target",
    "cell": "dendrotune.storage.reductions:CellKeys",
    "backend": "dendrotune.backends.base:BackendChoice",
}
_EXPERIMENT = (
    "EXPERIMENT describes a neuron and its target. It is a TOML file, an earlier solution or "
    f"journal, or one of the presets: {', '.join(PRESETS)}."
)


class Option(click.Option):
    """An option that is listed under a heading.

    With the `key` of a field of the model, its help is that field's description. The model is
    imported only once the help is asked for.
    """

    def __init__(self, *args: Any, heading: str = "Options", key: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading, self._key = heading, key

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        if self._key and not self.help:
            section, name = self._key.split(".")
            field = pkgutil.resolve_name(_MODELS[section]).model_fields[name]
            self.help = field.description
            # Elsewhere the default is whatever the experiment says.
            if section == "cell" and isinstance(field.default, float):
                self.help = f"{self.help}  [default: {field.default:g}]"
        return super().get_help_record(ctx)


class _Command(click.Command):
    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        if any("EXPERIMENT" in (each.metavar or "") for each in self.params):
            formatter.write_paragraph()
            with formatter.indentation():
                formatter.write_text(_EXPERIMENT)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, Options=[])
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx)):
                sections[each.heading if isinstance(each, Option) else "Options"].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def command(name: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    """Like `click.command`, with this layout of its help."""
    return click.command(name, cls=_Command)


class Program(click.Group):
    """A group that lists its commands under the task that each serves."""

    def __init__(
        self, *args: Any, tasks: Mapping[str, Sequence[click.Command]], **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._tasks = tasks
        for commands in tasks.values():
            for each in commands:
                self.add_command(each)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, commands in self._tasks.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(f"{each.name:<{width}}", each.get_short_help_str(200)) for each in commands]
                )


F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
_BACK_END = "Where to measure"


def field_option(flag: str, key: str, **attributes: Any) -> Callable[[F], F]:
    """An option that sets a field of the model, such as "search.seed"."""
    return click.option(flag, key.partition(".")[2], cls=Option, key=key, **attributes)


def with_options(command: F, *options: Callable[[F], F]) -> F:
    """Adds options to a command, in the order in which its help lists them."""
    for option in reversed(options):
        command = option(command)
    return command


def _complete_experiment(_context: object, _parameter: object, typed: str) -> list[CompletionItem]:
    presets = [CompletionItem(name) for name in SHIPPED if typed and name.startswith(typed)]
    return presets or [CompletionItem(typed, type="file")]


def _complete_backend(_context: object, _parameter: object, typed: str) -> list[str]:
    return [name for name in BACKENDS if name.startswith(typed)]


def experiment_argument(command: F) -> F:
    argument = click.argument("source", metavar="EXPERIMENT", shell_complete=_complete_experiment)
    return argument(command)


def backend_options(command: F) -> F:
    """Adds the options that choose a back end, which are the keywords of `backend_choice`."""
    option = partial(field_option, heading=_BACK_END)
    return with_options(
        command,
        option("--backend", "backend.name", metavar="NAME", shell_complete=_complete_backend),
        option("--chip", "backend.chip", type=int),
        option("--day", "backend.day", type=int),
        option("--first-circuit", "backend.first_circuit", type=int),
        option("--calibration", "backend.calibration", metavar="FILE"),
        option("--launcher", "backend.launcher", metavar="COMMAND"),
        option("--timeout", "backend.timeout", type=float, metavar="SECONDS"),
    )


def chip_model_option(command: F) -> F:
    """Adds --chip-model, which is one more keyword of `backend_choice`."""
    return field_option("--chip-model", "backend.chip_model", metavar="FILE")(command)


def seed_option(command: F) -> F:
    text = "The same seed repeats a simulated run. Default: the experiment's, or else a random one."
    return field_option("--seed", "search.seed", type=int, help=text)(command)


def strategy_option(command: F) -> F:
    names = "; ".join(f"{name}: {entry.label}" for name, entry in STRATEGIES.items())
    choices = click.Choice(list(STRATEGIES), case_sensitive=False)
    text = f"The search algorithm ({names})."
    return field_option("--strategy", "search.strategy", type=choices, help=text)(command)


def budget_option(command: F) -> F:
    return field_option("--budget", "search.budget", type=int)(command)


def validate_option(command: F) -> F:
    text = (
        "How often the solution is measured afresh for its verdict; 0 skips that. Default: 10, or "
        "for the guided search as often as the verdict needs."
    )
    return field_option("--validate", "search.validations", type=int, help=text)(command)


def journal_option(command: F) -> F:
    text = (
        "The file that logs every measurement, from which an interrupted job can be resumed. "
        "Default: a new file in your data folder."
    )
    return click.option("--journal", type=PATH, help=text)(command)


def units_option(command: F) -> F:
    """Adds --units, whose value `chosen_units` returns."""

    def remember(context: click.Context, _parameter: object, system: str | None) -> None:
        context.meta["units"] = system

    return click.option(
        "--units",
        type=click.Choice(["chip", "cell"], False),
        expose_value=False,
        callback=remember,
        help="The units of the summary and the plots: the chip's (DAC values, ADC steps, µs) or "
        "the cell's (nS, pF, mV, ms, µm). Only a neuron that fires has the cell's by default.",
    )(command)


def chosen_units(*results: Snapshot) -> System:
    stated: System | None = click.get_current_context().meta.get("units")
    return stated or ("cell" if any(x.experiment.target.aim.fires for x in results) else "chip")


def tune_option(command: F) -> F:
    text = (
        "The kinds of parameter to tune, with commas between: leak, coupling, capacitance, "
        "synapse, weight."
    )
    return click.option("--tune", metavar="KINDS", help=text)(command)


def split_list(typed: str) -> list[str]:
    """The parts of an option's value, between commas or spaces."""
    return typed.replace(",", " ").split()


def tuned(experiment: Experiment, kinds: str | None) -> Experiment:
    from dendrotune.experiment.reshape import with_tuned

    if kinds is None:
        return experiment
    experiment = with_tuned(experiment, split_list(kinds))
    # The usual kinds count as stated too.
    neuron = experiment.neuron.model_copy(update={"tune": experiment.neuron.tune})
    return experiment.model_copy(update={"neuron": neuron})


def overridden(experiment: Experiment, changes: dict[str, Any]) -> Experiment:
    """The experiment with those changes whose options were given."""
    return experiment.edited({key: value for key, value in changes.items() if value is not None})


def load_source(
    source: str, backend: dict[str, Any], in_place: bool = False
) -> tuple[Experiment, BackendChoice, Run | None]:
    """Reads EXPERIMENT, and returns it with its back end and the solution that it holds.

    A stored result brings its virtual chip and day. To be measured `in_place`, it brings its back
    end, calibration and circuits too. Options win over all of these.
    """
    from dendrotune.api import load
    from dendrotune.experiment import Experiment
    from dendrotune.jobs.loading import choice_for
    from dendrotune.results import Run
    from dendrotune.storage.journal.reader import Journal
    from dendrotune.storage.workstation import backend_choice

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
    if backend["day"] is None and backend["name"] in (None, loaded.backend.name):
        named["day"] = loaded.backend.day
    return loaded.experiment, backend_choice(**named), solution
