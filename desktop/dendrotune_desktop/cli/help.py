"""How --help is laid out: commands by task, and options by subject."""

import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from dendrotune.registry import PRESETS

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
            if section == "cell" and isinstance(self.type, click.types.FloatParamType):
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
