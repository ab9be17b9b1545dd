"""open, add-to-menu, completion, doctor and check: starting and testing the installation."""

import sys
from pathlib import Path
from typing import Any

import click
from click.shell_completion import get_completion_class

from dendrotune.errors import BackendError, DendrotuneError, InputError
from dendrotune.registry import BACKENDS, SHIPPED
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import command


def show_window(source: str | None = None) -> int:
    from dendrotune_desktop.qt import application

    application()
    from dendrotune_desktop.window.start import run_window

    return run_window(source)


@command("open")
@click.argument("file", type=click.Path())
def open_file(file: str) -> int:
    """Open the window on an experiment, a result, a table, a recording or a cell."""
    if file.lower() not in SHIPPED and not Path(file).exists():
        raise InputError(f"there is no file {file}")
    return show_window(file)


@command("add-to-menu")
@click.option("--remove", is_flag=True, help="Take the entry out again.")
def add_to_menu(remove: bool) -> None:
    """Add Dendrotune to the Linux application menu."""
    import re
    from importlib.resources import files

    import platformdirs

    from dendrotune.files.disk import write_whole, writing

    if sys.platform != "linux":
        raise InputError("only Linux has this kind of application menu")
    entry = platformdirs.user_data_path() / "applications" / "dendrotune.desktop"
    with writing(entry):
        if remove:
            entry.unlink(missing_ok=True)
            click.echo(f"Removed {entry}")
            return
        entry.parent.mkdir(parents=True, exist_ok=True)
    resources = files("dendrotune_resources")
    # The Desktop Entry Specification escapes once for the argument, and again for the file.
    python = re.sub(r'(["`$\\])', r"\\\1", sys.executable).replace("\\", "\\\\").replace("%", "%%")
    template = resources.joinpath("dendrotune.desktop").read_text("utf-8")
    write_whole(entry, template.format(python=f'"{python}"', icon=resources / "dendrotune.svg"))
    click.echo(f"Added {entry}")


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that lets a shell complete these commands.

    For bash, add this to ~/.bashrc: eval "$(dendrotune completion bash)"
    """
    kind = get_completion_class(shell)
    assert kind is not None
    click.echo(kind(context.find_root().command, {}, "dendrotune", "_DENDROTUNE_COMPLETE").source())


@command()
@click.argument("source", metavar="[EXPERIMENT]", default="length")
@click.option("--save", is_flag=True, help="If the back end works, keep these settings for it.")
@options.backend_options
def doctor(source: str, save: bool, name: str | None, **settings: Any) -> None:
    """Test which back ends work here, and say how to get the rest.

    Each takes one measurement, of the paper's neuron unless you name an experiment. With --backend,
    only that one is tested, and its failure is an error.
    """
    from dendrotune.api import load_experiment
    from dendrotune.backends.doctor import availability
    from dendrotune.jobs.spot_checks import ConnectionJob
    from dendrotune.jobs.suiting import suited
    from dendrotune.storage.workstation import backend_choice, remember, settings_file
    from dendrotune_desktop.cli.drive import drive

    experiment = load_experiment(source)
    if name is not None:
        choice = backend_choice(name, **settings)
        click.echo(drive(ConnectionJob(suited(experiment, choice), choice)).summary)
        if save:
            remember(choice)
            click.echo(f"Saved in {settings_file()}")
        return
    if save or any(value is not None for value in settings.values()):
        raise InputError("say which back end these settings are for, with --backend")
    for choice in map(backend_choice, BACKENDS):
        ready, text = availability(choice)
        state = "missing"
        if ready:
            try:
                state, text = "ok", ConnectionJob(experiment, choice).result().summary
            except (BackendError, InputError) as error:
                state, text = "failed", str(error)
        click.echo(f"{choice.name:<8} {state:<8} {text}")


@command()
@click.argument("solution", type=options.PATH)
@options.field_option("--launcher", "backend.launcher", metavar="COMMAND")
@options.field_option("--timeout", "backend.timeout", type=float, metavar="SECONDS")
def check(solution: Path, **settings: Any) -> None:
    """Check a simulated solution against the NEURON simulator.

    SOLUTION may also be a journal. If the two disagree, the exit status is 1.
    """
    from dendrotune.jobs.loading import load_run
    from dendrotune.jobs.spot_checks import CrossCheckJob, checking_choice
    from dendrotune_desktop.cli.drive import drive

    result = drive(CrossCheckJob(load_run(solution), checking_choice(**settings)))
    if not result.passed:
        raise DendrotuneError(result.summary)
    click.echo(result.summary)
