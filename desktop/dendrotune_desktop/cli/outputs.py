"""The --out of workbench commands: data or a picture, as the name's ending says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from dendrotune.errors import InputError
from dendrotune_desktop.cli.options import PATH, F

PICTURES = (".png", ".svg", ".pdf")


def out_option(data: str) -> Callable[[F], F]:
    text = f"The data ({data}) or the plot (.png, .svg, .pdf). May be given several times."
    return click.option("--out", "outs", type=PATH, multiple=True, help=text)


def check_outputs(outs: Sequence[Path], data: Sequence[str]) -> None:
    """Before any chip time is spent."""
    from dendrotune.files.disk import check_writable

    for path in outs:
        if path.suffix.lower() not in (*data, *PICTURES):
            raise InputError(
                f"cannot write {path}: its name must end in {', '.join((*data, *PICTURES))}"
            )
        check_writable(path)
        if is_picture(path):
            start_drawing()


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def start_drawing() -> None:
    from dendrotune_desktop.qt import application

    application(offscreen=True)
