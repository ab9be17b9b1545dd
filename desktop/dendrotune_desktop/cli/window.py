"""open, add-to-menu and completion: the window, and the program's place in a desktop."""

import sys
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from dendrotune.errors import InputError
from dendrotune.registry import PRESETS
from dendrotune_desktop.cli.help import command


def show_window(source: str | None = None) -> int:
    from dendrotune_desktop.qt import application

    application()
    from dendrotune_desktop.window.start import run_window

    return run_window(source)


@command("open")
@click.argument("file", type=click.Path())
def open_file(file: str) -> int:
    """Open the window on an experiment, a result, a table, a recording or a cell."""
    if file.lower() not in PRESETS and not Path(file).exists():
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
