"""--out: data or a picture, as the name's ending says."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dendrotune_desktop.cli.options import PATH, F, chosen_units

if TYPE_CHECKING:
    from dendrotune.files.kinds import Kind
    from dendrotune.results import Run, Samples, Sweep

PICTURES = (".png", ".svg", ".pdf")


def out_option(data: str) -> Callable[[F], F]:
    text = f"{data}, or the plot (.png, .svg, .pdf). May be given several times."
    return click.option("--out", "outs", type=PATH, multiple=True, help=text)


def check_outputs(outs: Sequence[Path], data: Mapping[str, Kind]) -> None:
    """Before any chip time is spent. No output may replace a file that the command names."""
    from dendrotune.files.export import check_destination
    from dendrotune.files.kinds import Kind

    kinds, inputs = {**data, **dict.fromkeys(PICTURES, Kind.PLOT)}, _named_files()
    for path in outs:
        check_destination(path, kinds, inputs)
        if _is_picture(path):
            start_drawing()


def _named_files() -> list[Path]:
    given = click.get_current_context().params
    named = [
        given.get(key) for key in ("source", "table", "divide_by", "start", "journal", "chip_model")
    ]
    module, is_function, _ = (given.get("name") or "").partition(":")
    rig = f"{module.replace('.', '/')}.py" if is_function else None
    return [Path(each) for each in (*named, *given.get("solutions", ()), rig) if each]


def write_outputs(result: Run | Sweep | Samples, outs: Sequence[Path]) -> None:
    from dendrotune.files.export import save

    for path in sorted(outs, key=_is_picture):
        if _is_picture(path):
            _draw(result, path)
        else:
            save(result, path)


def start_drawing() -> None:
    from dendrotune_desktop.qt import application

    application(offscreen=True)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def _draw(result: Run | Sweep | Samples, path: Path) -> None:
    from dendrotune.results import Run, Sweep
    from dendrotune_desktop.plots.export import save_figure
    from dendrotune_desktop.plots.fitness import FitnessFigure, Moment
    from dendrotune_desktop.plots.histograms import ValidationFigure, VariationFigure
    from dendrotune_desktop.plots.landscape import LandscapeFigure, Terrain

    system = chosen_units()
    if isinstance(result, Run):
        save_figure(FitnessFigure, Moment(result, len(result.generations) - 1), path, system)
    elif isinstance(result, Sweep):
        save_figure(LandscapeFigure, Terrain(result), path, system)
    else:
        save_figure(ValidationFigure if result.validates else VariationFigure, result, path, system)
