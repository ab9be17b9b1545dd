"""The command line. Commands import the model when they run, so that help appears at once."""

import os
import sys

import click

from dendrotune.errors import DendrotuneError, InputError
from dendrotune_desktop.cli import chip, reduce, search, setup, solutions, study, targets, workbench
from dendrotune_desktop.cli.options import Program

_TASKS = {
    "Tune a neuron": (search.run, search.resume, search.choose, search.touch_up, search.queue),
    "Make a target": (reduce.reduce, targets.inspect),
    "Use a solution": (
        solutions.stimulate,
        search.export,
        solutions.report,
        workbench.validate,
        setup.check,
    ),
    "Look at a neuron": (workbench.traces, workbench.measure, workbench.variation, workbench.sweep),
    "Fill a chip": (chip.survey, chip.replicate, chip.curves),
    "Compare many runs": (study.study, study.reproduce),
    "Open and set up": (setup.open_file, setup.doctor, setup.add_to_menu, setup.completion),
}


@click.group(
    cls=Program,
    tasks=_TASKS,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="dendrotune", message="%(package)s %(version)s")
@click.pass_context
def dendrotune(context: click.Context) -> int:
    """Tune multi-compartment neurons on BrainScaleS-2, or on a simulated chip.

    Without a command, the window opens. For a first search in the terminal, try 'dendrotune run
    length'. Each command has a --help of its own.
    """
    return 0 if context.invoked_subcommand else setup.show_window()


def main() -> None:
    # OpenBLAS starts its threads on import, and they would spin for a tenth of a second each.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    try:
        sys.exit(dendrotune.main(prog_name="dendrotune", standalone_mode=False))
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 1)
    except DendrotuneError as error:
        status = 2 if isinstance(error, InputError) else 1
        _fail(str(error), status, getattr(error, "__notes__", []))


def _fail(message: str, status: int, notes: list[str] | None = None) -> None:
    click.echo("\n".join([f"Error: {message}", *(notes or [])]), err=True)
    sys.exit(status)
