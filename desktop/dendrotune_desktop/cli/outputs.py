"""--out: data or a picture, as the name's ending says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dendrotune.errors import InputError
from dendrotune_desktop.cli.options import PATH, F

if TYPE_CHECKING:
    from dendrotune.experiment import Experiment
    from dendrotune.results import Run, Samples, Sweep

PICTURES = (".png", ".svg", ".pdf")


def out_option(data: str) -> Callable[[F], F]:
    text = f"{data}, or the plot (.png, .svg, .pdf). May be given several times."
    return click.option("--out", "outs", type=PATH, multiple=True, help=text)


def check_outputs(
    outs: Sequence[Path], data: Sequence[str], experiment: Experiment, journal: Path | None = None
) -> None:
    """Before any chip time is spent."""
    from dendrotune.files.export import check_destination

    for path in outs:
        check_destination((*data, *PICTURES), path, journal)
        if path.name == experiment.target.source and path.exists():
            raise InputError(f"cannot write {path}: it is the target's table")
        if _is_picture(path):
            start_drawing()


def write_outputs(result: Run | Sweep | Samples, outs: Sequence[Path], validates: bool) -> None:
    from dendrotune.files.export import save

    for path in sorted(outs, key=_is_picture):
        if _is_picture(path):
            _draw(result, path, validates)
        else:
            save(result, path)


def start_drawing() -> None:
    from dendrotune_desktop.qt import application

    application(offscreen=True)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def _draw(result: Run | Sweep | Samples, path: Path, validates: bool) -> None:
    from dendrotune.results import Run, Sweep
    from dendrotune_desktop.plots.export import save_figure
    from dendrotune_desktop.plots.fitness import FitnessFigure, Moment
    from dendrotune_desktop.plots.histograms import ValidationFigure, VariationFigure
    from dendrotune_desktop.plots.landscape import LandscapeFigure, Terrain

    if isinstance(result, Run):
        save_figure(FitnessFigure, Moment(result, len(result.generations) - 1), path)
    elif isinstance(result, Sweep):
        save_figure(LandscapeFigure, Terrain(result), path)
    else:
        save_figure(ValidationFigure if validates else VariationFigure, result, path)
