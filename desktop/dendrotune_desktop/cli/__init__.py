"""The command line. Commands import the model when they run, so that help appears at once."""

import sys

import click

from dendrotune.errors import DendrotuneError, InputError
from dendrotune_desktop.cli import (
    chip,
    doctor,
    queue,
    reduce,
    report,
    search,
    studies,
    tables,
    window,
    workbench,
)


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dendrotune", message="%(package)s %(version)s")
@click.pass_context
def dendrotune(context: click.Context) -> int:
    """Tune multi-compartment neurons on BrainScaleS-2, or on a simulated chip.

    Without a command, the window opens. EXPERIMENT is a TOML file, a solution, a journal or a
    preset, such as length, length-amplitude or amplitudes.
    """
    return 0 if context.invoked_subcommand else window.show_window()


for module in (search, queue, report, reduce, chip, tables, workbench, studies, doctor, window):
    for command in module.COMMANDS:
        dendrotune.add_command(command)


def main() -> None:
    try:
        sys.exit(dendrotune.main(prog_name="dendrotune", standalone_mode=False))
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 1)
    except DendrotuneError as error:
        _fail(
            str(error), 2 if isinstance(error, InputError) else 1, getattr(error, "__notes__", [])
        )


def _fail(message: str, status: int, notes: list[str] | None = None) -> None:
    click.echo("\n".join([f"Error: {message}", *(notes or [])]), err=True)
    sys.exit(status)
